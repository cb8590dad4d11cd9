//! Logs a file group's changes as Flink's changelog has them: an update takes back its row, and a delete is that row.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use drawstring_kernel::merging::Tie;
use futures::TryStreamExt;

use super::cdc::Changes;
use super::rewrite::{Pass, stamped};
use super::route::Load;
use super::stage::Staged;
use super::tasks::Job;
use super::tombstones;
use crate::context::Context;
use crate::files::LogWriter;
use crate::format::payload::WriteStat;
use crate::format::schema::operation::{AFTER, BEFORE, DELETE, INSERT};
use crate::rows::Source;
use crate::spool::total_rows;
use crate::view::FileSlice;
use crate::{Error, Result};

/// M7: whether a row's copy deletes it, and loses to the whole row that follows.
pub(super) fn can_retract(context: &Context, staged: &Staged) -> bool {
    let rule = &context.config.rule;
    !staged.omits_columns()
        && !rule.blends()
        && rule.ranking.tie == Tie::ToLater
        && rule.ordering_in_logs == rule.ordering
}

pub(super) async fn append(job: &Job<'_>, source: &Source, slice: &FileSlice, load: &Load) -> Result<WriteStat> {
    let env = &job.output.context.env;
    env.mark("changelog-retracts-rows");
    let mut log = LogWriter::create(&job.output, &slice.partition, &slice.file_id, Some(slice), Vec::new()).await?;
    let (mut updated, mut deleted) = (0, 0);
    let passes =
        if load.updates.is_empty() && load.deletes.is_empty() { Vec::new() } else { Pass::all(job, load).await? };
    for pass in passes {
        let (merger, mut stored, mut new_rows) = (pass.merger(job).await?, source.rows(slice), Vec::new());
        while let Some(rows) = stored.try_next().await? {
            let (merger, time, spool) = (merger.clone(), job.output.time(), job.spool.clone());
            let sort = move || {
                let [gone, before, after] = by_operation(&merger.merge(rows)?.1, &time)?;
                Ok((gone, before, after.num_rows(), spool.keep(after)?))
            };
            let (gone, before, count, after) = env.compute(sort).await?;
            log.write_as(DELETE, &gone).await?;
            log.write_as(BEFORE, &before).await?;
            (updated, deleted) = (updated + count, deleted + gone.num_rows());
            new_rows.push(after);
        }
        // They come last, since a later batch may take back another copy of their key.
        for chunk in new_rows {
            log.write_as(AFTER, &env.compute(move || chunk.load()).await?).await?;
        }
    }
    let (mut inserted, ordered_deletes) = (0, tombstones::new(job, load).await?);
    for chunk in &load.inserts {
        let rows = stamped(&job.stamp, chunk).await?;
        log.write_as(INSERT, &rows).await?;
        inserted += rows.num_rows();
    }
    for chunk in &ordered_deletes {
        log.write_as(DELETE, &stamped(&job.stamp, chunk).await?).await?;
    }
    Ok(WriteStat {
        num_writes: (inserted + updated) as i64,
        num_inserts: inserted as i64,
        num_update_writes: updated as i64,
        // As in any log, a delete counts even if it loses.
        num_deletes: (deleted + total_rows(&load.tombstones)).max(total_rows(&ordered_deletes)) as i64,
        ..log.finish().await?
    })
}

/// The deleted rows, and the updated ones before and after, all with the commit's `time`.
fn by_operation(changes: &Changes, time: &str) -> Result<[RecordBatch; 3]> {
    let select = |rows: &RecordBatch, positions: UInt32Array| {
        let (schema, mut columns, count) = take_record_batch(rows, &positions).map_err(Error::invalid)?.into_parts();
        columns[0] = Arc::new(StringArray::new_repeated(time, count));
        RecordBatch::try_new(schema, columns).map_err(Error::invalid)
    };
    let old = |is_updated: bool| {
        let pairs = changes.pairs.iter().filter(|(_, after)| after.is_some() == is_updated);
        select(&changes.before, pairs.filter_map(|(before, _)| *before).collect())
    };
    Ok([
        old(false)?,
        old(true)?,
        select(&changes.after, changes.pairs.iter().filter_map(|(_, after)| *after).collect())?,
    ])
}
