//! Splits batches by the hash of their keys, through a scratch file, so that each part can merge alone.

use std::hash::BuildHasher;

use arrow::array::{RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use foldhash::quality::FixedState;

use crate::env::Env;
use crate::spool::{Chunk, Spool};
use crate::{Error, Result};

/// Differs from the merge's own seed, or each part would crowd one corner of its hash table.
const SEED: u64 = 0x5b11;

/// More would cut a batch into pieces that are too small to read back quickly.
pub(super) const MAX_PARTS: usize = 64;

/// Rows in their order, each piece with a note `N`.
pub(super) type Part<N> = Vec<(Chunk, N)>;

pub(super) struct Spill<N> {
    spool: Spool,
    pub parts: Vec<Part<N>>,
}

impl<N> Spill<N> {
    pub(super) fn new(env: &Env, parts: usize) -> Self {
        Self { spool: Spool::new(env.runtime.clone(), 0), parts: (0..parts).map(|_| Vec::new()).collect() }
    }

    /// `note` is told which rows of `batch` go to a part.
    pub(super) fn push(&mut self, batch: &RecordBatch, keys: &StringArray, note: impl Fn(&[u32]) -> N) -> Result<()> {
        let mut members = vec![Vec::new(); self.parts.len()];
        for row in 0..batch.num_rows() {
            let hash = FixedState::with_seed(SEED).hash_one(keys.value(row));
            members[(hash % self.parts.len() as u64) as usize].push(row as u32);
        }
        for (part, rows) in self.parts.iter_mut().zip(members).filter(|(_, rows)| !rows.is_empty()) {
            let (note, piece) = (note(&rows), take_record_batch(batch, &UInt32Array::from(rows)));
            part.push((self.spool.keep(piece.map_err(Error::damaged)?)?, note));
        }
        Ok(())
    }
}
