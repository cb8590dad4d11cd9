//! From a timeline and a listing to file groups and slices.

mod assemble;
mod copies;
mod listing;
mod missing;
mod schema;
mod slicing;
mod snapshot;
mod tentative;
mod undone;
mod unexplained;

pub(crate) use self::assemble::files_of_commit;
pub(crate) use self::listing::{Listed, ListedPartition, Partitions, Source, inside_other_tables, list_storage};
pub(crate) use self::schema::{SCHEMA_FOLDER, SchemaNotes, TableSchema};
pub(crate) use self::snapshot::Snapshot;
pub(crate) use self::undone::Undone;
use crate::env::join;
use crate::format::file_name::FileName;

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
    pub(crate) name: FileName,
    /// When its instant completed. Only the archive of table version 6 leaves this unknown.
    pub(crate) completion: Option<String>,
    /// What the commit that wrote the file says about it, if that is known.
    pub(crate) written: Option<Written>,
}

/// A file's write statistics. For a log of table version 6 they are those of the last commit that wrote to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Written {
    pub size: u64,
    pub rows: u64,
    pub inserts: u64,
    pub deletes: u64,
}

impl DataFile {
    /// The instant time in the file's name.
    pub fn time(&self) -> &str {
        &self.name.time
    }

    pub(crate) fn file_name(&self) -> &str {
        crate::format::file_name::split_path(&self.path).1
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
    /// The base file, then the logs.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.base.iter().chain(&self.logs)
    }

    pub(crate) fn group_id(&self) -> crate::timeline::GroupId {
        (self.partition.clone(), self.file_id.clone())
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
    pub(crate) fn id(&self) -> crate::timeline::GroupId {
        (self.partition.clone(), self.file_id.clone())
    }
}

/// A file that looks like data but is no part of a slice.
#[derive(Clone, Debug)]
pub(crate) struct OtherFile {
    pub partition: String,
    pub name: FileName,
    /// True for the change log of a commit; false for the files of pending instants, and for strays.
    pub committed: bool,
    /// Whether its time is of the archived past, and the history has no commit with it.
    pub is_unexplained: bool,
}

impl OtherFile {
    pub(crate) fn path(&self) -> String {
        join(&self.partition, &self.name.to_string())
    }
}

/// The files of some partitions as one snapshot sees them.
#[derive(Clone, Debug, Default)]
pub(crate) struct View {
    /// By partition and file id.
    pub groups: Vec<FileGroup>,
    pub others: Vec<OtherFile>,
    /// The listed partitions that have their metadata file.
    pub partitions: Vec<String>,
    /// Folders that are not the table's own: other tables, copies of partitions, and what links lead to.
    pub foreign: std::collections::BTreeSet<String>,
    /// Every replaced group that the snapshot knows of, whether or not files of it are left.
    pub replaced: std::collections::BTreeSet<crate::timeline::GroupId>,
}
