//! Instants and files as the public API lists them.

use drawstring_kernel::terms;

use crate::timeline::{Action, State};

/// One action on the timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instant {
    /// The requested time, which names the instant.
    pub time: String,
    /// The action as it was requested: a finished compaction is still a compaction.
    pub action: Action,
    /// The furthest state that it has reached.
    pub state: State,
    /// When it became visible. Hudi does not record this in table version 6, and the requested time stands in.
    pub completion: Option<String>,
    /// Whether it has moved from the active timeline to the history.
    pub archived: bool,
    pub(crate) stored: terms::Instant,
}

impl Instant {
    pub(crate) fn of(stored: &terms::Instant) -> Self {
        let &terms::Instant { time, action, state, completion, archived, .. } = stored;
        let (time, completion) = (time.into(), completion.map(Into::into));
        Self { time, action, state, completion, archived, stored: stored.clone() }
    }
}

/// A committed base file or log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DataFile {
    /// Relative to the table.
    pub path: String,
    /// In bytes, as storage lists it.
    pub size: u64,
    /// False if a commit names the file but storage does not list it: it was cleaned, or the table is damaged.
    pub present: bool,
    time: terms::InstantTime,
}

impl DataFile {
    /// The instant time in the file's name.
    pub fn time(&self) -> &str {
        &self.time
    }
}

/// A base file with the logs that apply to it. Either part may be absent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileSlice {
    /// The partition's path; empty if the table is unpartitioned.
    pub partition: String,
    /// The id of the file group.
    pub file_id: String,
    /// The requested time of the write or compaction that opened the slice.
    pub base_time: String,
    /// The base file.
    pub base: Option<DataFile>,
    /// The logs, in the order in which they apply.
    pub logs: Vec<DataFile>,
}

impl FileSlice {
    pub(crate) fn of(terms::FileSlice { partition, file_id, base_time, base, logs, .. }: terms::FileSlice) -> Self {
        let file =
            |it: terms::DataFile| DataFile { time: it.time(), path: it.path, size: it.size, present: it.present };
        let (base, logs) = (base.map(file), logs.into_iter().map(file).collect());
        Self { partition, file_id, base_time: base_time.into(), base, logs }
    }

    /// The base file, then the logs.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.base.iter().chain(&self.logs)
    }

    /// The size of all its files, in bytes.
    pub fn size(&self) -> u64 {
        self.files().map(|file| file.size).sum()
    }
}

/// The versions of one set of records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileGroup {
    /// The partition's path; empty if the table is unpartitioned.
    pub partition: String,
    /// Unique within the partition.
    pub file_id: String,
    /// Oldest first. A pending compaction opens a slice that has no base file yet.
    pub slices: Vec<FileSlice>,
    /// The requested time of the overwrite or clustering that replaced the group.
    pub replaced_by: Option<String>,
    /// The requested time of a compaction that is planned and not completed.
    pub pending_compaction: Option<String>,
    /// What a query reads, unless the group is replaced. Under a pending compaction it spans two slices.
    pub current: Option<FileSlice>,
}

impl FileGroup {
    pub(crate) fn of(group: terms::FileGroup) -> Self {
        let replaced_by = group.replaced_by.map(Into::into);
        let pending_compaction = group.pending_compaction.map(Into::into);
        let slices = group.slices.into_iter().map(FileSlice::of).collect();
        let current = group.current.map(FileSlice::of);
        Self { partition: group.partition, file_id: group.file_id, slices, replaced_by, pending_compaction, current }
    }
}
