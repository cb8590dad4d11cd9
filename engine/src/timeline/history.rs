//! Reading the archived timeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use drawstring_kernel::returns::perhaps_archived;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Action, Instant, InstantTime, Timeline};
use crate::context::Context;
use crate::env::{FileInfo, StoreError, at_once, join};
use crate::format::history::{self, HistoryFileName, HistoryRow, Manifest, ManifestEntry};
use crate::format::payload::{CommitMetadata, Payload};
use crate::{Error, Result};

/// The archiver may remove a file between our learning its name and reading it.
const TRIES: u32 = 5;

/// Enough for the footer of a file with some 20,000 instants.
const TAIL_BYTES: usize = 128 << 10;

/// One version of the history.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// 0 when nothing has been archived.
    pub version: u64,
    pub manifest: Manifest,
    /// Everything in the history's folder, live or not.
    pub folder: Vec<FileInfo>,
}

impl History {
    /// Takes the highest manifest, not the one in `_version_`: manifests are created exclusively, so they never regress.
    #[crate::boxed]
    pub(crate) async fn load(context: &Context) -> Result<Self> {
        let mut path = String::new();
        for tries_left in (0..TRIES).rev() {
            let folder = context.env.store.list(&context.config.history_folder).await?.files;
            let Some(version) = folder.iter().filter_map(|file| history::manifest_version(&file.name)).max() else {
                match folder.iter().any(|file| file.name == history::VERSION_FILE) {
                    true if tries_left > 0 => continue,
                    true => return Self::without_manifest(context, folder).await,
                    false => return Ok(Self { folder, ..Self::default() }),
                }
            };
            path = join(&context.config.history_folder, &history::manifest_name(version));
            let Some(bytes) = context.env.store.find(&path).await? else { continue };
            let manifest = Manifest::decode(&bytes).map_err(|error| error.context(&path))?;
            return Ok(Self { version, manifest, folder });
        }
        Err(Error::damaged(format!("{path} does not exist")))
    }

    /// What is left of a history whose manifests have been pruned.
    async fn without_manifest(context: &Context, folder: Vec<FileInfo>) -> Result<Self> {
        let version = Self::pointer(context).await?;
        let entries = folder.iter().filter(|file| HistoryFileName::parse(&file.name).is_some());
        let files = entries.map(|file| ManifestEntry { file_name: file.name.clone(), file_len: file.size }).collect();
        Ok(Self { version, manifest: Manifest { files }, folder })
    }

    /// False if the manifest that `_version_` names has been pruned, and with it perhaps the newest instants.
    pub(crate) async fn has_newest_manifest(&self, context: &Context) -> Result<bool> {
        let is_listed = self.folder.iter().any(|file| file.name == history::manifest_name(self.version));
        Ok(is_listed && Self::pointer(context).await? <= self.version)
    }

    /// The files that the manifest names and storage lacks. Pruning them is safe in Hudi, and so it is here.
    pub(crate) async fn pruned_files(&self, context: &Context) -> Result<Vec<HistoryFileName>> {
        let mut pruned = Vec::new();
        // A listing in pages can show a manifest and miss a file that was written just before it.
        for file in self.files().into_iter().filter(|file| self.folder.iter().all(|it| it.name != file.to_string())) {
            let path = join(&context.config.history_folder, &file.to_string());
            pruned.extend(context.env.store.find_info(&path).await?.is_none().then_some(file));
        }
        Ok(pruned)
    }

    /// The files that the manifest names, oldest first.
    pub(crate) fn files(&self) -> Vec<HistoryFileName> {
        let names = self.manifest.files.iter().filter_map(|file| HistoryFileName::parse(&file.file_name));
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    /// The rows with one of the requested times `only`, or all rows.
    pub(crate) async fn rows(
        context: &Context,
        only: Option<&[InstantTime]>,
        payloads: bool,
    ) -> Result<Vec<HistoryRow>> {
        Self::rows_after(context, None, only, payloads).await
    }

    /// With a time, passes over the files in which nothing completed after it.
    async fn rows_after(
        context: &Context,
        time: Option<InstantTime>,
        only: Option<&[InstantTime]>,
        payloads: bool,
    ) -> Result<Vec<HistoryRow>> {
        let mut version = None;
        loop {
            let history = Self::load(context).await?;
            let mut files = history.files();
            // A file that a merge has just replaced is missing too, but then the version has moved on.
            if version == Some(history.version) {
                let pruned = history.pruned_files(context).await?;
                files.retain(|file| !pruned.contains(file));
            }
            files.retain(|file| {
                let in_range = |time: &InstantTime| (file.min_time..=file.max_time).contains(time);
                only.is_none_or(|times| times.iter().any(in_range))
            });
            if let Some(time) = time {
                let looks = files.iter().map(|file| history.may_reach_past(context, file, time)).collect();
                let mut verdicts = at_once(context.env.io_parallelism(), looks).await?.into_iter();
                files.retain(|_| verdicts.next() == Some(true));
            }
            match Self::read_files(context, files, only, payloads).await {
                Err(error) if error.kind() == crate::ErrorKind::Damaged && version != Some(history.version) => {
                    version = Some(history.version);
                }
                result => return result,
            }
        }
    }

    /// A file's name has only requested times, and a write can complete long after it was requested.
    async fn may_reach_past(&self, context: &Context, file: &HistoryFileName, time: InstantTime) -> Result<bool> {
        let name = file.to_string();
        let Some(size) = self.folder.iter().find(|it| it.name == name && file.max_time <= time).map(|it| it.size)
        else {
            return Ok(true);
        };
        if let Some(newest) = context.cache.recent::<InstantTime>(&name) {
            return Ok(*newest > time);
        }
        let (path, tail) = (join(&context.config.history_folder, &name), context.env.size(TAIL_BYTES, 2000) as u64);
        let newest = match context.env.store.get_range(&path, size.saturating_sub(tail)..size).await {
            Err(StoreError::NotFound(_)) => None,
            tail => history::newest_completion(&tail?),
        };
        newest.into_iter().for_each(|newest| context.cache.add_recent(name.clone(), Arc::new(newest), name.len()));
        Ok(newest.is_none_or(|newest| newest > time))
    }

    pub(crate) async fn read_files(
        context: &Context,
        files: Vec<HistoryFileName>,
        only: Option<&[InstantTime]>,
        payloads: bool,
    ) -> Result<Vec<HistoryRow>> {
        let reads: Vec<_> = files.into_iter().map(|file| read_file(context, file, only, payloads)).collect();
        stream::iter(reads).buffered(context.env.io_parallelism()).try_concat().await
    }

    /// The newest time that the files with these names hold.
    pub(super) fn newest_among(names: impl Iterator<Item = String>) -> InstantTime {
        names.filter_map(|name| HistoryFileName::parse(&name)).map(|file| file.max_time).max().unwrap_or_default()
    }

    /// Its newest time, unless a listing has `shown` that.
    pub(super) async fn newest_time(context: &Context, shown: Option<InstantTime>) -> Result<InstantTime> {
        if let Some(time) = shown {
            return Ok(time);
        }
        let files = context.env.store.list_names(&context.config.history_folder).await?.files;
        Ok(Self::newest_among(files.into_iter().map(|file| file.name)))
    }

    /// Those of the instants on `timeline` that it has too, given its `newest` time.
    pub(super) async fn among(context: &Context, timeline: &Timeline, newest: InstantTime) -> Result<Vec<Instant>> {
        match perhaps_archived(timeline, newest).as_slice() {
            [] => Ok(Vec::new()),
            times => Ok(Self::rows(context, Some(times), false).await?.iter().filter_map(instant_of).collect()),
        }
    }

    /// The version that Hudi takes for the newest; 0 if there is none.
    pub(crate) async fn pointer(context: &Context) -> Result<u64> {
        let bytes = context.env.store.find(&join(&context.config.history_folder, history::VERSION_FILE)).await?;
        Ok(bytes.and_then(|bytes| history::decode_version(&bytes).ok()).unwrap_or_default())
    }

    /// Every archived instant.
    pub(crate) async fn instants(context: &Context) -> Result<Vec<Instant>> {
        Ok(Self::rows(context, None, false).await?.iter().filter_map(instant_of).collect())
    }

    /// The archived instants that completed after `time`.
    pub(crate) async fn completed_after(context: &Context, time: InstantTime) -> Result<Vec<Instant>> {
        let rows = Self::rows_after(context, Some(time), None, false).await?;
        Ok(rows.iter().filter_map(instant_of).filter(|instant| instant.completed_after(time)).collect())
    }

    /// The archived commits with the given requested times, or all of them.
    pub(crate) async fn commits(context: &Context, only: Option<&[InstantTime]>) -> Result<ArchivedCommits> {
        let mut found = ArchivedCommits::new();
        let mut unknown = Vec::new();
        for time in only.unwrap_or_default() {
            match context.cache.recent::<(Instant, Arc<CommitMetadata>)>(time) {
                Some(cached) => drop(found.insert(*time, cached.as_ref().clone())),
                None => unknown.push(*time),
            }
        }
        if only.is_some() && unknown.is_empty() {
            return Ok(found);
        }
        for row in Self::rows(context, only.map(|_| unknown.as_slice()), true).await? {
            let Some(mut instant) = instant_of(&row).filter(|instant| instant.action.writes_files()) else { continue };
            let bytes = row.metadata.unwrap_or_default();
            let metadata = match bytes.is_empty() {
                true => CommitMetadata::default(),
                false => CommitMetadata::decode(&bytes)
                    .map_err(|error| error.context(format!("archived instant {}", instant.time)))?,
            };
            instant.action = super::payloads::action_of(instant.action, &metadata);
            let entry = (instant, Arc::new(metadata));
            context.cache.add_recent(row.instant_time.into(), Arc::new(entry.clone()), bytes.len());
            found.insert(row.instant_time, entry);
        }
        Ok(found)
    }
}

/// By requested time.
pub(crate) type ArchivedCommits = BTreeMap<InstantTime, (Instant, Arc<CommitMetadata>)>;

async fn read_file(
    context: &Context,
    file: HistoryFileName,
    only: Option<&[InstantTime]>,
    payloads: bool,
) -> Result<Vec<HistoryRow>> {
    let name = file.to_string();
    let path = join(&context.config.history_folder, &name);
    let bytes = match context.cache.recent::<Bytes>(&name) {
        Some(bytes) => bytes,
        None => Arc::new(context.env.store.get(&path).await?.bytes),
    };
    let rows = history::decode_rows(Bytes::clone(&bytes), only, payloads).map_err(|error| error.context(&path))?;
    context.cache.add_recent(name, bytes.clone(), bytes.len());
    Ok(rows)
}

/// The history names only the completed action, so a compaction looks like a commit until its metadata is read.
fn instant_of(row: &HistoryRow) -> Option<Instant> {
    Some(Instant::in_history(row.instant_time, Action::parse(&row.action)?, row.completion_time))
}
