//! The contents of timeline files.
//!
//! Structs carry the names of Hudi's Avro records, less `Hoodie`. A null map, array, flag or counter reads as empty.

mod clean;
mod commit;
mod plans;
mod schemas;
mod undo;

use std::sync::LazyLock;

pub use clean::*;
pub(crate) use commit::NO_PREVIOUS_COMMIT;
pub(super) use commit::ReplaceRecord;
pub use commit::{CommitMetadata, RuntimeStats, WriteStat};
use drawstring_kernel::layout::Layout;
use drawstring_kernel::terms::Action;
pub use plans::*;
pub(super) use schemas::archived_entry as archived_entry_schema;
pub use undo::*;

use super::avro::{self, Container};
use crate::{Error, Result};

/// A value that is the whole content of a timeline file.
pub trait Payload: Sized {
    /// An Avro container file. Equal values give equal bytes.
    fn encode(&self) -> Result<Vec<u8>>;

    /// Reads a file of any Hudi release. An empty file is an error: the caller knows where one is legal.
    fn decode(bytes: &[u8]) -> Result<Self>;
}

/// Fails if a payload of any kind is cut short, for callers that copy one without decoding it.
pub(crate) fn check_whole(bytes: &[u8]) -> Result<()> {
    if is_json(bytes) { CommitMetadata::decode(bytes).map(drop) } else { avro::check_container(bytes) }
}

fn is_json(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"{")
}

macro_rules! avro_payloads {
    ($($name:ident: $schema:ident,)*) => {$(
        const _: () = {
            static CONTAINER: LazyLock<Container> = LazyLock::new(|| Container::new(&schemas::$schema()));

            impl Payload for $name {
                fn encode(&self) -> Result<Vec<u8>> {
                    CONTAINER.encode(self)
                }

                fn decode(bytes: &[u8]) -> Result<Self> {
                    let is_ours = |record: &str| record == concat!("Hoodie", stringify!($name));
                    CONTAINER.decode_own(bytes).unwrap_or_else(|| avro::decode_container(bytes, is_ours))
                }
            }
        };
    )*};
}

avro_payloads! {
    CleanMetadata: clean_metadata,
    CleanerPlan: cleaner_plan,
    CompactionPlan: compaction_plan,
    IndexCommitMetadata: index_commit_metadata,
    IndexPlan: index_plan,
    RequestedReplaceMetadata: requested_replace_metadata,
    RestoreMetadata: restore_metadata,
    RestorePlan: restore_plan,
    RollbackMetadata: rollback_metadata,
    RollbackPlan: rollback_plan,
    SavepointMetadata: savepoint_metadata,
}

static COMMIT: LazyLock<Container> = LazyLock::new(|| Container::new(&schemas::commit_metadata()));
static REPLACE: LazyLock<Container> = LazyLock::new(|| Container::new(&schemas::replace_commit_metadata()));

impl CommitMetadata {
    /// The completed file of `action`.
    pub(crate) fn encode_for(&self, action: Action, layout: Layout) -> Result<Vec<u8>> {
        match (action.completes_as() == Action::ReplaceCommit, layout) {
            (true, Layout::New) => self.encode_replace(),
            (false, Layout::New) => self.encode(),
            (true, Layout::Old) => serde_json::to_vec(&ReplaceRecord::of(self)).map_err(Error::invalid),
            (false, Layout::Old) => serde_json::to_vec(self).map_err(Error::invalid),
        }
    }

    /// The completed file of a replacecommit.
    pub fn encode_replace(&self) -> Result<Vec<u8>> {
        REPLACE.encode(&ReplaceRecord::of(self))
    }
}

impl Payload for CommitMetadata {
    fn encode(&self) -> Result<Vec<u8>> {
        COMMIT.encode(self)
    }

    /// Reads commit or replace metadata, in Avro or in the JSON of timeline layout 1.
    fn decode(bytes: &[u8]) -> Result<Self> {
        if is_json(bytes) {
            return serde_json::from_slice(bytes).map_err(|error| Error::damaged(format!("bad commit JSON: {error}")));
        }
        let is_ours = |record: &str| matches!(record, "HoodieCommitMetadata" | "HoodieReplaceCommitMetadata");
        COMMIT
            .decode_own(bytes)
            .or_else(|| REPLACE.decode_own(bytes))
            .unwrap_or_else(|| avro::decode_container(bytes, is_ours))
    }
}
