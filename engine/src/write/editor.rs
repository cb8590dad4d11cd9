//! Applies an update or a merge to the stored rows of one slice.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take, take_record_batch};
use arrow::datatypes::Schema;

use super::cdc::Changes;
use super::edit::{Edit, Outcome, Sides, data_fields};
use super::rewrite::{Bounds, Pass};
use super::tasks::Job;
use crate::context::Context;
use crate::expr::Meeting;
use crate::files::layout::{FileLayout, KEY_COLUMN, Stamp};
use crate::index::KeyTable;
use crate::read::as_shown;
use crate::rows::precedence::DeleteMarks;
use crate::rows::ranges::Loaded;
use crate::rows::splice;
use crate::view::FileSlice;
use crate::{Error, Result};

pub(super) struct Editor {
    context: Arc<Context>,
    layout: Arc<FileLayout>,
    edit: Arc<Edit>,
    partition: String,
    /// The source rows whose keys the slice has.
    source: Option<(KeyTable, RecordBatch)>,
    bounds: Bounds,
}

/// What becomes of a stored row.
#[derive(Clone, Copy)]
enum Fate {
    Kept,
    Deleted,
    /// By this one of the new rows.
    Replaced(u32),
}

impl Editor {
    pub async fn new(job: &Job<'_>, edit: &Arc<Edit>, slice: &FileSlice, pass: Pass) -> Result<Arc<Self>> {
        let (context, Pass { updates, bounds, .. }) = (job.output.context.clone(), pass);
        let load = move || {
            let Some(mut rows) = (!updates.is_empty()).then(|| Loaded::new(&updates)?.concat()).transpose()? else {
                return Ok(None);
            };
            Ok(Some((KeyTable::new(rows.remove_column(0).as_string().clone(), |_, _| true), rows)))
        };
        let source = context.env.compute(load).await?;
        let (layout, edit, partition) = (job.output.layout.clone(), edit.clone(), slice.partition.clone());
        Ok(Arc::new(Self { context, layout, edit, partition, source, bounds }))
    }

    /// The rows that take the place of `read`, and how they differ.
    pub fn apply(&self, read: &RecordBatch, stamp: &mut Stamp) -> Result<(RecordBatch, Changes)> {
        let (before, is_covered) = (self.layout.select(read)?, self.bounds.test(read)?);
        let covered = || (0..read.num_rows()).filter(|row| is_covered(*row));
        let (mut fates, mut written, mut count) = (vec![Fate::Kept; read.num_rows()], Vec::new(), 0);
        for Outcome { positions, rows } in self.outcomes(read, covered())? {
            let Some(rows) = rows.filter(|rows| rows.num_rows() > 0) else {
                positions.values().iter().for_each(|row| fates[*row as usize] = Fate::Deleted);
                continue;
            };
            let marked = DeleteMarks::of(&self.context.config).deleted_rows(&rows)?;
            for (at, row) in positions.values().iter().enumerate() {
                let is_marked = marked.as_ref().is_some_and(|marked| marked.value(at));
                fates[*row as usize] = if is_marked { Fate::Deleted } else { Fate::Replaced(count + at as u32) };
            }
            count += positions.len() as u32;
            let keys = take(before.column(KEY_COLUMN), &positions, None).map_err(Error::invalid)?;
            written.push(stamp.apply(&self.as_staged(keys, &rows)?)?);
        }
        let after = concat_batches(&self.layout.rows, &written).map_err(Error::invalid)?;
        let (mut picks, mut pairs) = (Vec::with_capacity(fates.len()), Vec::new());
        for row in covered() {
            match fates[row] {
                Fate::Kept => picks.push((0, row)),
                Fate::Deleted => pairs.push((Some(row as u32), None)),
                Fate::Replaced(new) => {
                    picks.push((1, new as usize));
                    pairs.push((Some(row as u32), Some(new)));
                }
            }
        }
        let is_untouched = pairs.is_empty() && picks.len() == before.num_rows();
        let edited =
            if is_untouched { before.clone() } else { splice([&before, &after], &picks).map_err(Error::invalid)? };
        Ok((edited, Changes { before, after, pairs }))
    }

    fn outcomes(&self, read: &RecordBatch, covered: impl Iterator<Item = usize>) -> Result<Vec<Outcome>> {
        let pick = |rows: &RecordBatch, numbers: &UInt32Array| take_record_batch(rows, numbers).map_err(Error::invalid);
        let shown = |rows: RecordBatch| as_shown(&self.context.config, &self.partition, rows).map(Some);
        let (mut met, mut outcomes) = (Vec::new(), Vec::new());
        if let Some((keys, rows)) = &self.source {
            met = keys.find_all(read.column(KEY_COLUMN).as_string());
            let stored = UInt32Array::from_iter_values(met.iter().map(|(row, _)| *row as u32));
            let source = Some(pick(rows, &met.iter().map(|(_, row)| *row).collect())?);
            outcomes =
                self.edit.decide(Meeting::Matched, Sides { target: shown(pick(read, &stored)?)?, source }, stored)?;
        }
        if self.edit.has(Meeting::OnlyInTarget) {
            let unmatched = covered.filter(|row| met.binary_search_by_key(row, |(matched, _)| *matched).is_err());
            let stored = UInt32Array::from_iter_values(unmatched.map(|row| row as u32).collect::<Vec<_>>());
            let rows = if stored.len() == read.num_rows() { read.clone() } else { pick(read, &stored)? };
            outcomes.extend(self.edit.decide(
                Meeting::OnlyInTarget,
                Sides { target: shown(rows)?, source: None },
                stored,
            )?);
        }
        Ok(outcomes)
    }

    /// The keys, and then those of the columns of `rows` that files have.
    fn as_staged(&self, keys: ArrayRef, rows: &RecordBatch) -> Result<RecordBatch> {
        let data = data_fields(&self.layout.rows).filter_map(|field| rows.column_by_name(field.name()).cloned());
        let schema = Schema::new(self.layout.rows.fields()[KEY_COLUMN..].to_vec());
        RecordBatch::try_new(Arc::new(schema), [keys].into_iter().chain(data).collect()).map_err(Error::invalid)
    }
}
