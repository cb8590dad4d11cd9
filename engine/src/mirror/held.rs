//! Rows that a write still has in memory when it commits. They save reading its files back under the lock.

use std::collections::BTreeMap;

use crate::spool::Chunk;
use crate::view::Listed;

/// Staged rows, which are the record key and the data, by the path of their file. None is marked as deleted.
#[derive(Default)]
pub(crate) struct HeldRows {
    /// For a base file, the rows whose keys its group did not have.
    pub added: BTreeMap<String, Vec<Chunk>>,
    /// For a log, all its rows. No two have the same key.
    pub logged: BTreeMap<String, Vec<Chunk>>,
    /// Its partitions, if they were listed beside the wait for the lock and no other commit has changed them.
    pub listed: Option<Listed>,
    /// Whether the metadata table cannot follow this commit, and is built anew after it.
    pub starts_anew: bool,
}
