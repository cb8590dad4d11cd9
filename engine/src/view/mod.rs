//! From a timeline and a listing to file groups and slices.

mod assemble;
mod copies;
mod listing;
mod missing;
mod past;
pub(crate) mod public;
mod schema;
mod snapshot;
mod tentative;
mod undone;
mod unexplained;

pub(crate) use drawstring_kernel::terms::{DataFile, FileGroup, FileSlice, Written};

pub(crate) use self::assemble::files_of_commit;
pub(crate) use self::listing::{Listed, ListedPartition, Partitions, Source, inside_other_tables, list_storage};
pub(crate) use self::schema::{SCHEMA_FOLDER, SchemaNotes, TableSchema};
pub(crate) use self::snapshot::Snapshot;
pub(crate) use self::undone::Undone;
use crate::env::join;
use crate::format::file_name::FileName;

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
