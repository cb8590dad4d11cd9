//! Carrying out a compaction plan, one task for each slice.

use futures::TryStreamExt;

use crate::Result;
use crate::env::at_once;
use crate::files::{BaseWriter, LIGHT_TASK_BYTES, LogWriter};
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::services::rewrite::{Rewriter, paths_of, planned_slices};
use crate::services::texts;
use crate::timeline::Action;
use crate::txn::Claim;
use crate::view::FileSlice;

/// Returns what to commit, and the files that were read.
pub(in crate::services) async fn execute(claim: &Claim) -> Result<(CommitMetadata, Vec<String>)> {
    let rewriter = Rewriter::new(&claim.snapshot, &claim.output).await?;
    let slices = rewriter.slices(&planned_slices(&claim.snapshot.context, &claim.instant).await?).await?;
    let logs_only = claim.instant.action == Action::LogCompaction;
    let tasks: Vec<_> =
        slices.iter().enumerate().map(|(task, slice)| compact(&rewriter, task, slice, logs_only)).collect();
    let (context, env) = (&claim.snapshot.context, &claim.snapshot.context.env);
    let has_room = slices.iter().all(|slice| slice.size() as usize <= context.task_budget().max(LIGHT_TASK_BYTES));
    // One more can write its file out, while those that have their turn share the memory budget.
    let takes_turns = has_room && !logs_only && env.store.is_local() && env.parallelism() > 1;
    let width = context.width(env.parallelism() + usize::from(takes_turns), slices.iter().map(FileSlice::size));
    let stats = at_once(width, tasks).await?;
    Ok((metadata_of(&rewriter, stats, logs_only), paths_of(&slices)))
}

pub(super) fn metadata_of(rewriter: &Rewriter<'_>, stats: Vec<WriteStat>, logs_only: bool) -> CommitMetadata {
    CommitMetadata { compacted: true, ..rewriter.metadata(if logs_only { "LOG_COMPACT" } else { "COMPACT" }, stats) }
}

pub(super) async fn compact(
    rewriter: &Rewriter<'_>,
    task: usize,
    slice: &FileSlice,
    logs_only: bool,
) -> Result<WriteStat> {
    let stat =
        if logs_only { merge_logs(rewriter, task, slice).await? } else { merge_all(rewriter, task, slice).await? };
    Ok(WriteStat {
        total_log_files_compacted: slice.logs.len() as i64,
        total_log_size_compacted: slice.logs.iter().map(|log| log.size as i64).sum(),
        ..stat
    })
}

async fn merge_all(rewriter: &Rewriter<'_>, task: usize, slice: &FileSlice) -> Result<WriteStat> {
    let mut file = BaseWriter::replace(&rewriter.output(task).in_turn(slice.size() as usize).await, slice).await?;
    let mut rows = rewriter.reader.read(slice);
    while let Some(batch) = rows.try_next().await? {
        file.write(&batch).await?;
    }
    file.finish().await
}

/// Tombstones are kept, since the base rows that they delete are still there.
async fn merge_logs(rewriter: &Rewriter<'_>, task: usize, slice: &FileSlice) -> Result<WriteStat> {
    let logs = slice.with_files(None, slice.logs.clone());
    let superseded = texts(rewriter.reader.writers(&logs).await?);
    let output = rewriter.output(task);
    let mut file = LogWriter::create(&output, &slice.partition, &slice.file_id, Some(slice), superseded).await?;
    let mut rows = rewriter.reader.read(&logs);
    while let Some(batch) = rows.try_next().await? {
        file.write(&batch).await?;
    }
    for tombstones in rewriter.reader.whole_tombstones(&logs).await? {
        file.keep(&tombstones).await?;
    }
    file.finish().await
}
