//! Loads only what routing needs of staged rows, so that many of them fit in memory at once.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};

use crate::error::Result;
use crate::index::{Buckets, KeyTable, Query};
use crate::rows::precedence::{Contenders, Precedence};
use crate::rows::ranges::{self, Loaded, windows};
use crate::spool::{Chunk, Spool, batch_bytes, total_bytes, total_rows};

/// What routing holds for each row beside its key, ordering value and partition.
const ROW_OVERHEAD_BYTES: usize = 48;

/// The columns of staged rows that decide where they go.
#[derive(Clone)]
pub(super) struct Deciding {
    pub precedence: Precedence,
    pub has_paths: bool,
}

/// Those columns of one range of keys.
pub(super) struct Input {
    pub query: Arc<Query>,
    pub paths: Option<StringArray>,
}

impl Deciding {
    fn of(&self, rows: &Loaded) -> Result<Loaded> {
        let last = rows.columns() - 1;
        let is_needed = |(index, name): &(usize, &str)| {
            *index == 0
                || (*index == last && self.has_paths)
                || self.precedence.marks.reads(name)
                || self.precedence.reads(name)
        };
        rows.project(&rows.names().enumerate().filter(is_needed).map(|(index, _)| index).collect::<Vec<_>>())
    }

    /// Ranges of keys whose [`Input`] takes about `limit_bytes` at most.
    pub fn ranges(
        &self,
        spool: &Spool,
        chunks: Vec<Chunk>,
        limit_bytes: usize,
        window: usize,
    ) -> Result<Vec<Vec<Chunk>>> {
        let rows = total_rows(&chunks);
        if total_bytes(&chunks) + rows * ROW_OVERHEAD_BYTES <= limit_bytes {
            return Ok(vec![chunks]);
        }
        let sample = self.of(&Loaded::new(&chunks[..1])?)?.concat()?;
        let count =
            (rows * (batch_bytes(&sample) / sample.num_rows().max(1) + ROW_OVERHEAD_BYTES)).div_ceil(limit_bytes);
        if count <= 1 {
            return Ok(vec![chunks]);
        }
        let ranges = ranges::split_at(spool, &chunks, &[0], &ranges::sample_bounds(&chunks, &[0], count)?, 2 * window)?;
        Ok(ranges.into_iter().map(|range| range.chunks).collect())
    }

    pub fn load(&self, chunks: &[Chunk], buckets: Option<Buckets>, window_bytes: usize) -> Result<Input> {
        // Joining copies the columns, which lets go of the rest of a window that came from disk.
        let parts = windows(chunks, window_bytes).map(|window| self.of(&Loaded::new(window)?)?.concat());
        let rows = Loaded::of_batches(parts.collect::<Result<Vec<RecordBatch>>>()?);
        let text =
            |index: usize| rows.column(|batch| Ok(batch.column(index).clone())).map(|all| all.as_string().clone());
        let contenders: Contenders = self.precedence.contenders(&rows)?;
        let keys = KeyTable::new(text(0)?, |earlier, later| contenders.replaces(contenders.value(earlier), later));
        let paths = self.has_paths.then(|| text(rows.columns() - 1)).transpose()?;
        Ok(Input { query: Arc::new(Query { keys, contenders, buckets }), paths })
    }
}
