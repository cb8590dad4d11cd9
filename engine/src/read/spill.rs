//! Splits batches by the hash of their keys into scratch files, so that each part can merge alone.

use std::hash::BuildHasher;
use std::io::{BufReader, Seek};

use arrow::array::{RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use foldhash::quality::FixedState;

use crate::env::{Env, SpillFile};
use crate::{Error, Result};

/// Differs from the merge's own seed, or each part would crowd one corner of its hash table.
const SEED: u64 = 0x5b11;

/// Each part keeps a file open for its logs and one for its base rows.
pub(super) const MAX_PARTS: usize = 64;

/// Batches of one schema on their way to disk. Each stays in order within its part, together with a note `N`.
pub(super) struct Spill<N> {
    env: Env,
    parts: Vec<Part<N>>,
}

pub(super) struct Part<N> {
    writer: Option<StreamWriter<Box<dyn SpillFile>>>,
    notes: Vec<N>,
}

impl<N> Spill<N> {
    pub(super) fn new(env: &Env, parts: usize) -> Self {
        Self { env: env.clone(), parts: (0..parts).map(|_| Part { writer: None, notes: Vec::new() }).collect() }
    }

    pub(super) fn part_count(&self) -> usize {
        self.parts.len()
    }

    /// `note` is told which rows of `batch` go to a part.
    pub(super) fn push(&mut self, batch: &RecordBatch, keys: &StringArray, note: impl Fn(&[u32]) -> N) -> Result<()> {
        let mut members = vec![Vec::new(); self.parts.len()];
        for row in 0..batch.num_rows() {
            let hash = FixedState::with_seed(SEED).hash_one(keys.value(row));
            members[(hash % self.parts.len() as u64) as usize].push(row as u32);
        }
        for (part, rows) in self.parts.iter_mut().zip(members).filter(|(_, rows)| !rows.is_empty()) {
            let writer = match &mut part.writer {
                Some(writer) => writer,
                unopened => {
                    let file = self.env.runtime.spill_file()?;
                    unopened.insert(StreamWriter::try_new(file, batch.schema_ref()).map_err(failed)?)
                }
            };
            part.notes.push(note(&rows));
            let piece = take_record_batch(batch, &UInt32Array::from(rows)).map_err(failed)?;
            writer.write(&piece).map_err(failed)?;
        }
        Ok(())
    }

    pub(super) fn into_parts(self) -> Vec<Part<N>> {
        self.parts
    }
}

impl<N> Part<N> {
    pub(super) fn read(self) -> Result<impl Iterator<Item = Result<(RecordBatch, N)>>> {
        let reopen = |writer: StreamWriter<Box<dyn SpillFile>>| {
            let mut file = writer.into_inner().map_err(failed)?;
            file.rewind().map_err(failed)?;
            StreamReader::try_new(BufReader::new(file), None).map_err(failed)
        };
        let batches = self.writer.map(reopen).transpose()?.into_iter().flatten();
        Ok(batches.zip(self.notes).map(|(batch, note)| Ok((batch.map_err(failed)?, note))))
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::storage(format!("cannot use the spill folder: {error}"))
}
