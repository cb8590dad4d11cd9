//! Cuts spooled rows into key ranges that each fit in memory, and sorts by way of them.
//!
//! Every call may block, so it belongs inside `Env::compute`.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, concat_batches, interleave_record_batch, take_record_batch};

use crate::error::{Error, Result};
use crate::read::OrderingValues;
use crate::spool::{Chunk, Spool, total_bytes, total_rows};

const SAMPLES_PER_RANGE: usize = 64;
/// Rows in a batch that this module makes.
const BATCH_ROWS: usize = 8192;

/// The rows whose values lie in one range, in their original order.
pub(crate) struct KeyRange {
    pub chunks: Vec<Chunk>,
    /// The greatest value that belongs here, as [`OrderingValues`] has it. The last range has none.
    pub upper_bound: Option<Vec<u8>>,
}

/// Ascending ranges of the values in `columns`, each of about `limit_bytes` at most. Equal values stay together.
pub(crate) fn split(spool: &Spool, chunks: Vec<Chunk>, columns: &[usize], limit_bytes: usize) -> Result<Vec<KeyRange>> {
    let count = total_bytes(&chunks).div_ceil(limit_bytes.max(1));
    if count <= 1 {
        return Ok(vec![KeyRange { chunks, upper_bound: None }]);
    }
    split_at(spool, &chunks, columns, &sample_bounds(&chunks, columns, count)?, limit_bytes)
}

/// One range up to each of the ascending `bounds`, and one beyond them.
pub(crate) fn split_at(
    spool: &Spool,
    chunks: &[Chunk],
    columns: &[usize],
    bounds: &[Vec<u8>],
    limit_bytes: usize,
) -> Result<Vec<KeyRange>> {
    let bounds = bounds.iter().cloned().map(Some).chain([None]);
    let mut ranges: Vec<_> = bounds.map(|upper_bound| KeyRange { chunks: Vec::new(), upper_bound }).collect();
    // Small chunks go through together, or their parts would be smaller still.
    for window in windows(chunks, limit_bytes / 2) {
        let rows = Loaded::new(window)?;
        let values = rows.values(columns)?;
        let mut members = vec![Vec::new(); ranges.len()];
        for row in 0..rows.len() {
            let is_below = |range: &KeyRange| range.upper_bound.as_deref().is_some_and(|bound| bound < values.get(row));
            members[ranges.partition_point(is_below)].push(row as u32);
        }
        for (range, members) in ranges.iter_mut().zip(members) {
            range.chunks.extend(rows.keep(spool, &members)?);
        }
    }
    Ok(ranges)
}

/// The rows in ascending order of `columns`, with nulls first. The sort is stable.
pub(crate) fn sort(spool: &Spool, chunks: Vec<Chunk>, columns: &[usize], limit_bytes: usize) -> Result<Vec<Chunk>> {
    let mut sorted = Vec::new();
    for range in split(spool, chunks, columns, limit_bytes)?.iter().filter(|range| !range.chunks.is_empty()) {
        let rows = Loaded::new(&range.chunks)?;
        let values = rows.values(columns)?;
        let mut order: Vec<u32> = (0..rows.len() as u32).collect();
        order.sort_by_key(|&row| values.get(row as usize));
        sorted.extend(rows.keep(spool, &order)?);
    }
    Ok(sorted)
}

/// Bounds for `count` ranges of about equal size.
pub(crate) fn sample_bounds(chunks: &[Chunk], columns: &[usize], count: usize) -> Result<Vec<Vec<u8>>> {
    let step = (total_rows(chunks) / (count * SAMPLES_PER_RANGE)).max(1);
    let mut samples = Vec::new();
    for chunk in chunks {
        let rows = UInt32Array::from_iter_values((0..chunk.rows() as u32).step_by(step));
        let sampled = chunk.load()?.project(columns).and_then(|keys| take_record_batch(&keys, &rows));
        let values = OrderingValues::new(sampled.map_err(Error::invalid)?.columns())?;
        samples.extend((0..rows.len()).map(|row| values.get(row).to_vec()));
    }
    samples.sort_unstable();
    let mut bounds: Vec<_> = (1..count).map(|range| samples[range * samples.len() / count].clone()).collect();
    bounds.dedup();
    Ok(bounds)
}

/// Runs of chunks, each of at most `limit_bytes` unless it is a single chunk.
pub(crate) fn windows(mut chunks: &[Chunk], limit_bytes: usize) -> impl Iterator<Item = &[Chunk]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |chunk: &&Chunk| {
            bytes += chunk.bytes();
            bytes <= limit_bytes
        };
        let window;
        (window, chunks) = chunks.split_at_checked(chunks.iter().take_while(fits).count().max(1))?;
        Some(window)
    })
}

/// Chunks in memory, with their rows numbered straight through.
pub(crate) struct Loaded {
    chunks: Vec<Chunk>,
    batches: Vec<RecordBatch>,
    /// The number of each batch's first row, then the number of rows.
    starts: Vec<u32>,
}

impl Loaded {
    pub fn new(chunks: &[Chunk]) -> Result<Self> {
        let batches = chunks.iter().map(Chunk::load).collect::<Result<_>>()?;
        Ok(Self { chunks: chunks.to_vec(), ..Self::of_batches(batches) })
    }

    pub fn of_batches(batches: Vec<RecordBatch>) -> Self {
        let mut starts = vec![0];
        for batch in &batches {
            starts.push(starts[starts.len() - 1] + batch.num_rows() as u32);
        }
        Self { chunks: Vec::new(), batches, starts }
    }

    pub fn len(&self) -> usize {
        self.starts[self.batches.len()] as usize
    }

    pub fn columns(&self) -> usize {
        self.batches.first().map_or(0, RecordBatch::num_columns)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.batches.iter().take(1).flat_map(|batch| batch.schema_ref().fields()).map(|field| field.name().as_str())
    }

    /// What `pick` finds in each batch, joined end to end.
    pub fn column(&self, pick: impl Fn(&RecordBatch) -> Result<ArrayRef>) -> Result<ArrayRef> {
        let parts = self.batches.iter().map(pick).collect::<Result<Vec<_>>>()?;
        concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(Error::invalid)
    }

    fn values(&self, columns: &[usize]) -> Result<OrderingValues> {
        let joined = columns.iter().map(|&index| self.column(|batch| Ok(batch.column(index).clone())));
        OrderingValues::new(&joined.collect::<Result<Vec<_>>>()?)
    }

    /// The same rows with only some of their columns.
    pub fn project(&self, columns: &[usize]) -> Result<Self> {
        let batches = self.batches.iter().map(|batch| batch.project(columns).map_err(Error::invalid));
        Ok(Self::of_batches(batches.collect::<Result<_>>()?))
    }

    /// All the rows as one batch.
    pub fn concat(&self) -> Result<RecordBatch> {
        match self.batches.as_slice() {
            [] => Err(Error::invalid("there are no rows to join")),
            [batch] => Ok(batch.clone()),
            batches => concat_batches(batches[0].schema_ref(), batches).map_err(Error::invalid),
        }
    }

    /// A copy of the given rows, in that order.
    pub fn gather(&self, rows: &[u32]) -> Result<RecordBatch> {
        if let [batch] = self.batches.as_slice() {
            return take_record_batch(batch, &UInt32Array::from(rows.to_vec())).map_err(Error::invalid);
        }
        let mut batch = 0;
        let place = |&row: &u32| {
            if !(self.starts[batch]..self.starts[batch + 1]).contains(&row) {
                batch = self.starts.partition_point(|&start| start <= row) - 1;
            }
            (batch, (row - self.starts[batch]) as usize)
        };
        let places: Vec<_> = rows.iter().map(place).collect();
        interleave_record_batch(&self.batches.iter().collect::<Vec<_>>(), &places).map_err(Error::invalid)
    }

    /// The given rows as chunks. Nothing is copied if they are all the rows, in order.
    pub fn keep(&self, spool: &Spool, rows: &[u32]) -> Result<Vec<Chunk>> {
        if !self.chunks.is_empty() && rows.iter().copied().eq(0..self.len() as u32) {
            return Ok(self.chunks.clone());
        }
        rows.chunks(BATCH_ROWS).map(|rows| spool.keep(self.gather(rows)?)).collect()
    }
}
