//! Rewrites a file slice into a new base file, with a write's changes merged in.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::compute::interleave_record_batch;
use futures::TryStreamExt;

use super::base_writer::BaseWriter;
use super::cdc::{CdcWriter, Changes};
use super::layout::{KEY_COLUMN, Stamp};
use super::offload::Offloaded;
use super::precedence::{Contenders, Precedence};
use super::ranges::Loaded;
use super::route::{Load, Piece};
use super::source::Source;
use super::spool::{Chunk, total_bytes};
use super::tasks::Job;
use crate::error::{Error, Result};
use crate::format::payload::WriteStat;
use crate::index::KeyTable;
use crate::read::OrderingValues;
use crate::view::FileSlice;

pub(super) async fn rewrite(job: &Job<'_>, source: &Source, slice: &FileSlice, load: &Load) -> Result<WriteStat> {
    let (output, context) = (&job.output, &job.output.context);
    let mut base = BaseWriter::replace(output, slice).await?;
    let mut cdc = match context.config.cdc {
        Some(mode) => Some(CdcWriter::create(output, mode, &slice.partition, &slice.file_id).await?),
        None => None,
    };
    let (mut updated, mut deleted, mut inserted) = (0, 0, 0);

    let passes = passes(&load.pieces, context.task_budget());
    if passes.len() > 1 {
        context.env.mark("rewrite-in-several-passes");
    }
    for pass in passes {
        let precedence = job.precedence.clone();
        let merger = Arc::new(job.stamp.run(move |stamp| Merger::new(pass, precedence, stamp)).await?);
        let mut stored = source.rows(slice);
        while let Some(rows) = stored.try_next().await? {
            let merger = merger.clone();
            let changes = base.write_with(move || merger.merge(rows)).await?;
            let deletes = changes.pairs.iter().filter(|(_, after)| after.is_none()).count();
            (updated, deleted) = (updated + changes.pairs.len() - deletes, deleted + deletes);
            if let Some(cdc) = &mut cdc {
                cdc.write(changes).await?;
            }
        }
    }
    for chunk in &load.inserts {
        let rows = stamped(&job.stamp, chunk).await?;
        base.write(&rows).await?;
        inserted += rows.num_rows();
        if let Some(cdc) = &mut cdc {
            cdc.write(Changes::inserts(rows)).await?;
        }
    }

    let mut stat = WriteStat {
        num_inserts: inserted as i64,
        num_update_writes: updated as i64,
        num_deletes: deleted as i64,
        ..base.finish().await?
    };
    if let Some(cdc) = cdc {
        cdc.finish(&mut stat).await?;
    }
    Ok(stat)
}

/// Loads staged rows and makes them rows of this commit.
pub(super) async fn stamped(stamp: &Offloaded<Stamp>, chunk: &Chunk) -> Result<RecordBatch> {
    let chunk = chunk.clone();
    stamp.run(move |stamp| stamp.apply(&chunk.load()?)).await
}

/// The changes to one range of keys. Changes beyond the memory budget take several passes over the slice.
#[derive(Default)]
struct Pass {
    updates: Vec<Chunk>,
    deletes: Vec<Chunk>,
    /// Exclusive.
    lower_bound: Option<Vec<u8>>,
    upper_bound: Option<Vec<u8>>,
}

/// At least one pass. Together they cover every key.
fn passes(pieces: &[Piece], limit_bytes: usize) -> Vec<Pass> {
    let (mut passes, mut pass, mut bytes) = (Vec::new(), Pass::default(), 0);
    for piece in pieces {
        let size = total_bytes(&piece.updates) + total_bytes(&piece.deletes);
        if bytes > 0 && bytes + size > limit_bytes {
            let next = Pass { lower_bound: pass.upper_bound.clone(), ..Pass::default() };
            passes.push(std::mem::replace(&mut pass, next));
            bytes = 0;
        }
        bytes += size;
        pass.updates.extend_from_slice(&piece.updates);
        pass.deletes.extend_from_slice(&piece.deletes);
        pass.upper_bound.clone_from(&piece.upper_bound);
    }
    passes.push(Pass { upper_bound: None, ..pass });
    passes
}

struct Merger {
    precedence: Precedence,
    updates: Option<Updates>,
    deletes: Option<KeyTable>,
    lower_bound: Option<Vec<u8>>,
    upper_bound: Option<Vec<u8>>,
}

struct Updates {
    rows: RecordBatch,
    keys: KeyTable,
    contenders: Contenders,
}

impl Merger {
    fn new(pass: Pass, precedence: Precedence, stamp: &mut Stamp) -> Result<Self> {
        let table = |keys: &StringArray| KeyTable::new(keys.clone(), |_, _| true);
        let mut merger = Self {
            precedence,
            updates: None,
            deletes: None,
            lower_bound: pass.lower_bound,
            upper_bound: pass.upper_bound,
        };
        if !pass.updates.is_empty() {
            let staged = Loaded::new(&pass.updates)?;
            let rows = stamp.apply(&staged.concat()?)?;
            let (keys, contenders) =
                (table(rows.column(KEY_COLUMN).as_string()), merger.precedence.contenders(&staged)?);
            merger.updates = Some(Updates { rows, keys, contenders });
        }
        if !pass.deletes.is_empty() {
            merger.deletes = Some(table(Loaded::new(&pass.deletes)?.concat()?.column(0).as_string()));
        }
        Ok(merger)
    }

    /// The rows that take the place of `stored`, and how they differ. A row that does not lose keeps its commit time.
    fn merge(&self, stored: RecordBatch) -> Result<(RecordBatch, Changes)> {
        const STORED: usize = 0;
        const UPDATES: usize = 1;
        let keys = stored.column(KEY_COLUMN).as_string::<i32>();
        let is_bounded = self.lower_bound.is_some() || self.upper_bound.is_some();
        let sort_keys = is_bounded.then(|| OrderingValues::new(&[stored.column(KEY_COLUMN).clone()])).transpose()?;
        let mut ordering = None;
        let (mut picks, mut pairs) = (Vec::with_capacity(stored.num_rows()), Vec::new());
        for row in 0..stored.num_rows() {
            if sort_keys.as_ref().is_some_and(|sort_keys| !self.covers(sort_keys.get(row))) {
                continue;
            }
            let key = keys.value(row);
            if self.deletes.as_ref().is_some_and(|deletes| deletes.find(key).is_some()) {
                pairs.push((Some(row as u32), None));
                continue;
            }
            if let Some(updates) = &self.updates
                && let Some(update) = updates.keys.find(key)
            {
                let values = match &ordering {
                    Some(values) => values,
                    None => ordering.insert(self.precedence.values(&stored)?),
                };
                if updates.contenders.replaces(values.as_ref().map(|values| values.get(row)), update as usize) {
                    let after = (!updates.contenders.is_delete(update as usize)).then_some(update);
                    picks.extend(after.map(|update| (UPDATES, update as usize)));
                    pairs.push((Some(row as u32), after));
                    continue;
                }
            }
            picks.push((STORED, row));
        }
        let after = self.updates.as_ref().map_or(&stored, |updates| &updates.rows).clone();
        let merged = match pairs.is_empty() && picks.len() == stored.num_rows() {
            true => stored.clone(),
            false => interleave_record_batch(&[&stored, &after], &picks).map_err(Error::invalid)?,
        };
        Ok((merged, Changes { before: stored, after, pairs }))
    }

    fn covers(&self, key: &[u8]) -> bool {
        self.lower_bound.as_deref().is_none_or(|bound| key > bound)
            && self.upper_bound.as_deref().is_none_or(|bound| key <= bound)
    }
}
