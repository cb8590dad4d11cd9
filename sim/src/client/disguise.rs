//! The store of the actor that stands for Hudi. It runs the engine, and leaves on storage only what Hudi would.
//!
//! What Hudi does not write stays in the process, and dies with it. What it reads is made to look like Drawstring's,
//! so that it decides as Hudi does: it runs any pending plan, and takes an instant without a heartbeat for failed.

use std::collections::BTreeSet;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use drawstring::env::{FileInfo, Listing, Object, PutMode, Store, StoreResult, Upload, join};
use drawstring::format::payload::{CompactionPlan, Payload, RequestedReplaceMetadata};
use drawstring_kernel::returns::WITHDRAWN;
use drawstring_model::Time;

use crate::world::path::{self, InstantFile, Kind, State};
use crate::world::{GatedStore, Shared};

const PLANNED_FOR: &str = "drawstring.planned.for";
const SIGNATURE_BYTES: u64 = 11;

pub(super) struct Disguise {
    shared: GatedStore,
    private: GatedStore,
    /// The notes and the history of version 6 are left as ours, since Hudi's shared logs and archive are not simulated.
    keeps_records: bool,
    /// The instants that it has seen on the timeline. A heartbeat that starts later than its instant is a plan's.
    listed: Shared<BTreeSet<Time>>,
    own_writes: Shared<BTreeSet<Time>>,
}

/// `bytes` with or without our signature, if they are a plan.
fn signed(action: &str, bytes: &Bytes, is_signed: bool) -> Option<Bytes> {
    let sign = |extra: &mut std::collections::BTreeMap<String, String>| match is_signed {
        true => _ = extra.entry(PLANNED_FOR.to_owned()).or_insert_with(|| "anyone".to_owned()),
        false => _ = extra.remove(PLANNED_FOR),
    };
    let encoded = match action {
        "compaction" | "logcompaction" => CompactionPlan::decode(bytes).and_then(|mut plan| {
            sign(&mut plan.extra_metadata);
            plan.encode()
        }),
        "clustering" | "replacecommit" => RequestedReplaceMetadata::decode(bytes).and_then(|mut plan| {
            sign(&mut plan.extra_metadata);
            plan.encode()
        }),
        _ => return None,
    };
    encoded.ok().map(Bytes::from)
}

fn requested_action(path: &str) -> Option<&str> {
    match path::kind(path) {
        Kind::Instant(InstantFile { state: State::Requested, action, .. }) => Some(action),
        _ => None,
    }
}

fn is_plain_request(path: &str) -> bool {
    matches!(requested_action(path), Some("commit" | "deltacommit"))
}

impl Disguise {
    pub fn new(shared: GatedStore, keeps_records: bool) -> Self {
        let private = GatedStore { own: Some(Shared::default()), ..shared.clone() };
        Self { shared, private, keeps_records, listed: Shared::default(), own_writes: Shared::default() }
    }

    fn place_of(&self, path: &str) -> &GatedStore {
        let is_record = path.starts_with(path::RECORDS) && !self.keeps_records;
        if is_record || path == path::SETTINGS || path.ends_with(path::GIVEN_UP) { &self.private } else { &self.shared }
    }

    /// The same for a file that may be the heartbeat of a plan of its own.
    async fn place_holding(&self, path: &str) -> &GatedStore {
        let is_own = path::kind(path) == Kind::Heartbeat && self.private.head(path).await.is_ok();
        if is_own { &self.private } else { self.place_of(path) }
    }

    fn is_plan(&self, time: Time) -> bool {
        let mut writes = self.own_writes.get();
        writes.extend((!self.listed.get().contains(&time)).then_some(time));
        !writes.contains(&time)
    }

    fn note(&self, folder: &str, listing: &Listing) {
        let time = |file: &FileInfo| match path::kind(&join(folder, &file.name)) {
            Kind::Instant(file) => Some(file.requested),
            _ => None,
        };
        self.listed.get().extend(listing.files.iter().filter_map(time));
    }
}

#[async_trait]
impl Store for Disguise {
    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        match path::beating_for(path) {
            Some(time) if self.is_plan(time) => self.private.put(path, bytes, mode).await,
            Some(_) => self.shared.put(path, Bytes::new(), mode).await,
            None if is_plain_request(path) => self.shared.put(path, Bytes::new(), mode).await,
            None => {
                let unsigned = requested_action(path).and_then(|action| signed(action, &bytes, false));
                self.place_of(path).put(path, unsigned.unwrap_or(bytes), mode).await
            }
        }
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        let object = self.place_holding(path).await.get(path).await?;
        let plan = requested_action(path).and_then(|action| signed(action, &object.bytes, true));
        Ok(Object { bytes: plan.unwrap_or(object.bytes), ..object })
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        if path.ends_with(path::GIVEN_UP) {
            self.private.put(path, Bytes::new(), PutMode::Overwrite).await?;
        }
        let info = self.place_holding(path).await.head(path).await?;
        Ok(if is_plain_request(path) { FileInfo { size: SIGNATURE_BYTES, ..info } } else { info })
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.place_holding(path).await.delete(path).await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        // Hudi's clock does not give a deleted savepoint's time again. The engine avoids it by these notes.
        let place = if folder == WITHDRAWN { &self.shared } else { self.place_of(folder) };
        place.list(folder).await.inspect(|listing| self.note(folder, listing))
    }

    async fn list_flat(&self, folder: &str) -> StoreResult<Option<Listing>> {
        let listing = self.place_of(folder).list_flat(folder).await?;
        Ok(listing.inspect(|listing| self.note(folder, listing)))
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.place_of(path).get_range(path, range).await
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        self.place_of(path).upload(path).await
    }

    fn location(&self) -> &str {
        self.shared.location()
    }

    fn is_local(&self) -> bool {
        self.shared.is_local()
    }

    fn is_file_system(&self) -> bool {
        self.shared.is_file_system()
    }
}
