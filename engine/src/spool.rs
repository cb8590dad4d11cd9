//! Holds batches in memory up to a limit, and in a scratch file beyond it.
//!
//! Every call may block, so it belongs inside `Env::compute`.

use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::env::{Runtime, SpillFile};
use crate::error::{Error, Result};

/// Roughly what an Arrow array costs beside its values.
const COLUMN_OVERHEAD_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct Spool(Arc<Shared>);

struct Shared {
    runtime: Arc<dyn Runtime>,
    limit_bytes: usize,
    held_bytes: AtomicUsize,
    file: Mutex<Option<Box<dyn SpillFile>>>,
}

/// Consecutive rows of a spooled batch. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Chunk {
    stored: Arc<Stored>,
    rows: Range<usize>,
}

struct Stored {
    spool: Spool,
    place: Place,
    rows: usize,
    bytes: usize,
}

enum Place {
    Memory(RecordBatch),
    File {
        offset: u64,
        length: usize,
    },
    /// In a parcel of another process, named by its shard and its number there.
    Elsewhere((usize, usize)),
}

impl Spool {
    pub fn new(runtime: Arc<dyn Runtime>, limit_bytes: usize) -> Self {
        Self(Arc::new(Shared { runtime, limit_bytes, held_bytes: AtomicUsize::new(0), file: Mutex::new(None) }))
    }

    pub fn keep(&self, batch: RecordBatch) -> Result<Chunk> {
        let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch));
        let cost = memory_cost(&batch, bytes);
        let place = if self.0.held_bytes.fetch_add(cost, Ordering::Relaxed) + cost <= self.0.limit_bytes {
            Place::Memory(batch)
        } else {
            self.0.held_bytes.fetch_sub(cost, Ordering::Relaxed);
            self.spill(&batch, bytes)?
        };
        Ok(Chunk { stored: Arc::new(Stored { spool: self.clone(), place, rows, bytes }), rows: 0..rows })
    }

    /// Stands for the rows of a parcel in another process. It can be counted and cut, but not loaded.
    pub fn stand_in(&self, parcel: (usize, usize), rows: usize, bytes: usize) -> Chunk {
        let stored = Stored { spool: self.clone(), place: Place::Elsewhere(parcel), rows, bytes };
        Chunk { stored: Arc::new(stored), rows: 0..rows }
    }

    fn spill(&self, batch: &RecordBatch, bytes: usize) -> Result<Place> {
        self.0.runtime.mark("rows-spilled");
        let mut encoder =
            StreamWriter::try_new(Vec::with_capacity(bytes + 4096), batch.schema_ref()).map_err(failed)?;
        encoder.write(batch).map_err(failed)?;
        let encoded = encoder.into_inner().map_err(failed)?;
        self.with_file(|file| {
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(&encoded)?;
            Ok(Place::File { offset, length: encoded.len() })
        })
    }

    fn fetch(&self, offset: u64, length: usize) -> Result<RecordBatch> {
        let mut encoded = MutableBuffer::from_len_zeroed(length);
        self.with_file(|file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(encoded.as_slice_mut())
        })?;
        StreamDecoder::new()
            .decode(&mut Buffer::from(encoded))
            .map_err(failed)?
            .ok_or_else(|| failed("it is cut short"))
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut Box<dyn SpillFile>) -> std::io::Result<T>) -> Result<T> {
        let mut slot = self.0.file.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match &mut *slot {
            Some(file) => file,
            empty => empty.insert(self.0.runtime.spill_file()?),
        };
        work(file).map_err(failed)
    }
}

impl Chunk {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The size of these rows once loaded.
    pub fn bytes(&self) -> usize {
        self.stored.bytes * self.rows() / self.stored.rows.max(1)
    }

    pub fn load(&self) -> Result<RecordBatch> {
        let cut = |batch: &RecordBatch| batch.slice(self.rows.start, self.rows.len());
        match self.stored.place {
            Place::Memory(ref batch) if self.rows() == batch.num_rows() => Ok(batch.clone()),
            Place::Memory(ref batch) => Ok(cut(batch)),
            Place::File { offset, length } => Ok(cut(&self.stored.spool.fetch(offset, length)?)),
            Place::Elsewhere(_) => Err(Error::invalid("the rows are in another process")),
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.stored.place, Place::Memory(_))
    }

    /// The parcel that this stands in for, and which of its rows.
    pub fn origin(&self) -> Option<((usize, usize), Range<usize>)> {
        if let Place::Elsewhere(parcel) = self.stored.place { Some((parcel, self.rows.clone())) } else { None }
    }

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        let start = self.rows.start + offset;
        Self { stored: self.stored.clone(), rows: start..start + rows }
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        if let Place::Memory(batch) = &self.place {
            self.spool.0.held_bytes.fetch_sub(memory_cost(batch, self.bytes), Ordering::Relaxed);
        }
    }
}

pub(crate) fn total_rows(chunks: &[Chunk]) -> usize {
    chunks.iter().map(Chunk::rows).sum()
}

pub(crate) fn total_bytes(chunks: &[Chunk]) -> usize {
    chunks.iter().map(Chunk::bytes).sum()
}

/// Removes and returns the first `rows` rows.
pub(crate) fn take_front(chunks: &mut Vec<Chunk>, mut rows: usize) -> Vec<Chunk> {
    let mut whole = 0;
    while let Some(chunk) = chunks.get(whole).filter(|chunk| chunk.rows() <= rows) {
        rows -= chunk.rows();
        whole += 1;
    }
    let mut front: Vec<Chunk> = chunks.drain(..whole).collect();
    if let Some(next) = chunks.first_mut().filter(|_| rows > 0) {
        front.push(next.slice(0, rows));
        *next = next.slice(rows, next.rows() - rows);
    }
    front
}

/// The bytes of `batch`'s own rows, not of the buffers that it may be a slice of.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    let size = |column: &arrow::array::ArrayRef| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size())
    };
    batch.columns().iter().map(size).sum()
}

fn memory_cost(batch: &RecordBatch, bytes: usize) -> usize {
    bytes + batch.num_columns() * COLUMN_OVERHEAD_BYTES
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::storage(format!("the scratch file for rows beyond the memory budget failed: {cause}"))
}
