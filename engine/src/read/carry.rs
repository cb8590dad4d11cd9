//! What merging a slice's logs has left, for a query that reads the slice again after each new log.

use std::sync::Arc;

use super::merge::{LogRows, Merger};
use crate::Result;
use crate::context::Cache;
use crate::format::log::Header;
use crate::spool::batch_bytes;
use crate::view::FileSlice;

#[derive(Clone)]
pub(super) struct Carry(Arc<Cache>);

/// The records that survive among the first logs of a slice. Later records merge with them as with those logs.
pub(super) struct Carried {
    /// The slice with only those logs.
    pub slice: FileSlice,
    pub by_position: bool,
    pub rows: LogRows,
}

impl Carry {
    pub(super) fn within(bytes: usize) -> Self {
        Self(Arc::new(Cache::within(bytes)))
    }

    /// What is known of as many of the logs of `slice` as can be.
    pub(super) fn find(&self, slice: &FileSlice) -> Option<Arc<Carried>> {
        let starts_it = |it: &Arc<Carried>| it.slice.base == slice.base && slice.logs.starts_with(&it.slice.logs);
        slice.logs.iter().rev().find_map(|last| self.0.recent(&last.path).filter(starts_it))
    }

    pub(super) fn keep(&self, slice: FileSlice, by_position: bool, merged: &Merger) -> Result<()> {
        if let (Some(last), Some(rows)) = (slice.logs.last().map(|log| log.path.clone()), merged.surviving_rows()?) {
            let size = batch_bytes(&rows.batch) + slice.logs.len() * 4 * last.len();
            self.0.add_recent(last, Arc::new(Carried { slice, by_position, rows }), size);
        }
        Ok(())
    }
}

/// Whether a later block leaves the earlier ones as they were.
pub(super) fn only_adds(header: &Header) -> bool {
    !header.is_partial && header.compacted_block_times.is_empty()
}
