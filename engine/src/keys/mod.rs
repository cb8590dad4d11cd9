//! Record keys and partition paths, made column by column.

mod builtin;
mod encodings;
mod index;
mod java_text;
mod joda;
mod order;
mod partition_path;
mod timestamp;

use std::fmt::Debug;

use arrow::array::{RecordBatch, StringArray};

pub(crate) use self::builtin::{BuiltinKeys, generator_kind};
pub(crate) use self::encodings::Doubts;
pub(crate) use self::index::KeyIndex;
pub(crate) use self::java_text::{TimestampText, column_at, java_text};
pub(crate) use self::order::{java_hash, java_order};
pub(crate) use self::partition_path::{DEFAULT_PARTITION, check_partition_path, escape};
use crate::error::Result;

/// Looks up a `hoodie.*` setting among a table's properties and a writer's options.
pub(crate) type Settings<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Gives each row its record key and its partition path.
///
/// Both must depend on the row alone, and every writer of a table must use the same generator.
pub trait KeyGenerator: Debug + Send + Sync {
    /// One key a row, neither null nor empty.
    fn record_keys(&self, rows: &RecordBatch) -> Result<StringArray>;

    /// One path a row, relative to the table's folder; empty in a table without partitions.
    /// The writer refuses a path that would leave the table.
    fn partition_paths(&self, rows: &RecordBatch) -> Result<StringArray>;
}
