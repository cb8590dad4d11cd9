//! The kinds of write, and what a commit reports.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::config::TableType;
use crate::context::Context;
use crate::options::{Concurrency, IndexType};
use crate::view::Snapshot;

/// What a write does with its input rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Updates the rows whose keys exist and inserts the others. A row with `_hoodie_is_deleted` true deletes its key,
    /// unless the stored row has a greater ordering value.
    #[default]
    Upsert,
    /// An upsert that changes only the columns that the input has. A new row is null in the others.
    PartialUpsert,
    /// Adds the rows without looking their keys up, filling small files first. It can duplicate a key.
    Insert,
    /// Like `Insert`, but into new files only, sorted by key if `hoodie.bulkinsert.sort.mode` says so.
    BulkInsert,
    /// Deletes the rows' keys, whatever their ordering values. Only key and partition columns are needed.
    Delete,
    /// Replaces the partitions that the input has rows for.
    InsertOverwrite,
    /// Replaces the whole table.
    InsertOverwriteTable,
}

impl Operation {
    /// The name in commit metadata.
    pub(super) fn hudi_name(self) -> &'static str {
        match self {
            Self::Upsert | Self::PartialUpsert => "UPSERT",
            Self::Insert => "INSERT",
            Self::BulkInsert => "BULK_INSERT",
            Self::Delete => "DELETE",
            Self::InsertOverwrite => "INSERT_OVERWRITE",
            Self::InsertOverwriteTable => "INSERT_OVERWRITE_TABLE",
        }
    }

    /// A Spark job's options name its operation. They must not seem to choose one here and have no effect.
    pub(super) fn check_agrees_with(self, context: &Context) -> Result<(), Error> {
        match context
            .settings
            .operation
            .as_ref()
            .filter(|named| !named.replace('-', "_").eq_ignore_ascii_case(self.hudi_name()))
        {
            Some(named) => {
                Err(Error::invalid(format!("hoodie.datasource.write.operation is {named}, but this write is {self}")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn overwrites(self) -> bool {
        matches!(self, Self::InsertOverwrite | Self::InsertOverwriteTable)
    }

    /// Whether rows are matched with the stored ones by key.
    pub(super) fn looks_up(self, context: &Context) -> bool {
        let settings = &context.settings;
        settings.concurrency != Concurrency::NonBlocking
            && match self {
                Self::Upsert | Self::PartialUpsert | Self::Delete => true,
                // A bucket's log keeps one row a key, so a row added to it is an upsert.
                Self::Insert | Self::BulkInsert => {
                    settings.index_type == IndexType::Bucket && context.config.table_type == TableType::MergeOnRead
                }
                Self::InsertOverwrite | Self::InsertOverwriteTable => false,
            }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if *self == Self::PartialUpsert { "partial-" } else { "" };
        write!(f, "{kind}{}", self.hudi_name().to_ascii_lowercase().replace('_', "-"))
    }
}

/// Reads the names that [`Display`](fmt::Display) gives, such as `bulk-insert`.
impl FromStr for Operation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        use Operation::*;
        let all = [Upsert, PartialUpsert, Insert, BulkInsert, Delete, InsertOverwrite, InsertOverwriteTable];
        all.into_iter().find(|operation| operation.to_string() == name.replace('_', "-")).ok_or_else(|| {
            Error::invalid(format!(
                "{name:?} is not an operation; those are {}",
                all.map(|it| it.to_string()).join(", ")
            ))
        })
    }
}

/// What a write did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// False if the write changed nothing, as with no rows. It then makes no commit, which would age history out, and
    /// the times are those of the table's newest commit, or empty if it has none.
    pub committed: bool,
    /// The requested time, which names the commit and stands in its rows' `_hoodie_commit_time`.
    pub instant: String,
    /// When the commit became visible.
    pub completion: String,
    /// Rows added. A row that moves between partitions counts here and in `deleted`.
    pub inserted: u64,
    /// Rows changed. A row written to a log counts even if a greater ordering value hides it.
    pub updated: u64,
    /// Rows deleted by key. Those in replaced file groups are not counted.
    pub deleted: u64,
    /// File groups that an overwrite or a dropped partition replaced.
    pub replaced_file_groups: u64,
    /// What kept the services that follow a commit from their work. The commit stands.
    pub warnings: Vec<String>,
}

impl Commit {
    pub(super) async fn of_nothing(snapshot: &Snapshot) -> Result<Self, Error> {
        snapshot.context.finish_creation().await?;
        let newest = snapshot.timeline.commits().max_by_key(|commit| commit.completion);
        Ok(Self {
            instant: newest.map(|commit| commit.time).unwrap_or_default().into(),
            completion: newest.and_then(|commit| commit.completion).unwrap_or_default().into(),
            ..Self::default()
        })
    }
}
