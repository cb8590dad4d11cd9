//! Data files, and the groups and slices that they form.

use super::InstantTime;
use super::file_name::{FileName, split_path};

/// A partition and a file id.
pub type GroupId = (String, String);

/// A committed base file or log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataFile {
    /// Relative to the table.
    pub path: String,
    /// In bytes, as storage lists it.
    pub size: u64,
    /// False if a commit names the file but storage does not list it: it was cleaned, or the table is damaged.
    pub present: bool,
    pub name: FileName,
    /// When its instant completed. Only the archive of table version 6 leaves this unknown.
    pub completion: Option<InstantTime>,
    /// What the commit that wrote the file says about it, if that is known.
    pub written: Option<Written>,
}

/// A file's write statistics. For a log of table version 6 they are those of the last commit that wrote to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub size: u64,
    pub rows: u64,
    pub inserts: u64,
    pub deletes: u64,
    /// False if a log is known to hold no partial update.
    pub may_be_partial: bool,
}

impl DataFile {
    /// `listed_size` is absent if storage lacks the file.
    pub fn new(
        path: String,
        name: FileName,
        listed_size: Option<u64>,
        completion: Option<InstantTime>,
        written: Option<Written>,
    ) -> Self {
        let size = listed_size.or(written.map(|written| written.size)).unwrap_or_default();
        Self { path, size, present: listed_size.is_some(), name, completion, written }
    }

    /// The instant time in the file's name.
    pub fn time(&self) -> InstantTime {
        self.name.time
    }

    pub fn file_name(&self) -> &str {
        split_path(&self.path).1
    }
}

/// A base file with the logs that apply to it. Either part may be absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileSlice {
    /// The partition's path; empty if the table is unpartitioned.
    pub partition: String,
    /// The id of the file group.
    pub file_id: String,
    /// The requested time of the write or compaction that opened the slice.
    pub base_time: InstantTime,
    /// The base file.
    pub base: Option<DataFile>,
    /// The logs, in the order in which they apply.
    pub logs: Vec<DataFile>,
    /// The time of a pending compaction, if the slice is read together with the one which that opens.
    pub pending_compaction: Option<InstantTime>,
}

impl FileSlice {
    /// The base file, then the logs.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.base.iter().chain(&self.logs)
    }

    pub fn group_id(&self) -> GroupId {
        (self.partition.clone(), self.file_id.clone())
    }

    /// The same slice with only these files.
    pub fn with_files(&self, base: Option<DataFile>, logs: Vec<DataFile>) -> Self {
        Self { partition: self.partition.clone(), file_id: self.file_id.clone(), base, logs, ..*self }
    }

    /// The size of all its files, in bytes.
    pub fn size(&self) -> u64 {
        self.files().map(|file| file.size).sum()
    }
}

/// The versions of one set of records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileGroup {
    /// The partition's path; empty if the table is unpartitioned.
    pub partition: String,
    /// Unique within the partition.
    pub file_id: String,
    /// Oldest first. A pending compaction opens a slice that has no base file yet.
    pub slices: Vec<FileSlice>,
    /// The requested time of the overwrite or clustering that replaced the group.
    pub replaced_by: Option<InstantTime>,
    /// The requested time of a compaction that is planned and not completed.
    pub pending_compaction: Option<InstantTime>,
    /// What a query reads, unless the group is replaced. Under a pending compaction it spans two slices.
    pub current: Option<FileSlice>,
}

impl FileGroup {
    /// The files of all its slices.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.slices.iter().flat_map(FileSlice::files)
    }

    pub fn id(&self) -> GroupId {
        (self.partition.clone(), self.file_id.clone())
    }
}
