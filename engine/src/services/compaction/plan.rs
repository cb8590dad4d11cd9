//! When to compact, and which slices.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::datatypes::Schema;

use crate::config::TableType;
use crate::format::payload::{CompactionOperation, CompactionPlan, CompactionStrategy, Payload};
use crate::locked::PlanFor;
use crate::options::CompactionTrigger;
use crate::read::{SliceReader, source_of};
use crate::services::rewrite::{free_and_taken_slices, io_metrics, partitions_of, paths_of};
use crate::services::{Cause, Draft};
use crate::timeline::{Action, Instant};
use crate::view::{FileSlice, Snapshot};
use crate::{Error, Result};

const LOG_COMPACTOR: &str = "org.apache.hudi.table.action.compact.LogCompactionExecutionHelper";

/// Whether the writes since the last plan have reached the trigger.
pub(in crate::services) async fn is_due(snapshot: &Snapshot, action: Action) -> Result<bool> {
    let (context, timeline) = (&snapshot.context, &snapshot.timeline);
    let settings = &context.settings;
    let last = timeline.all().iter().rfind(|instant| instant.action == Action::Compaction || instant.action == action);
    let since = last.map(|plan| plan.time).unwrap_or_default();
    let writes: Vec<&Instant> = timeline.of(Action::DeltaCommit).filter(|write| write.completed_after(since)).collect();
    let Some(start) = last.or(writes.first().copied()).filter(|_| !writes.is_empty()) else { return Ok(false) };
    let elapsed_ms = start.time.wall_ms().map_or(i64::MAX, |start| context.wall_clock_ms() - start);
    let by_time = u64::try_from(elapsed_ms / 1000).is_ok_and(|seconds| seconds >= settings.compact_after_seconds);
    let by_count = writes.len() >= settings.compact_after_commits;
    let is_triggered = match settings.compact_trigger {
        _ if action == Action::LogCompaction => writes.len() >= settings.log_compact_threshold,
        CompactionTrigger::Commits => by_count,
        CompactionTrigger::Time => by_time,
        CompactionTrigger::CommitsAndTime => by_count && by_time,
        CompactionTrigger::CommitsOrTime => by_count || by_time,
    };
    if !is_triggered {
        return Ok(false);
    }
    // A table that only takes inserts has no logs, and is not listed after every commit to learn that.
    let metadata = context.commit_metadata_of(&writes).await?;
    if metadata.iter().flat_map(|write| write.write_stats()).any(|stat| stat.path.contains(".log.")) {
        return Ok(true);
    }
    let plan = if let Some(last) = last { context.plan::<CompactionPlan>(last).await? } else { None };
    Ok(plan.is_some_and(|plan| !plan.missing_schedule_partitions.is_empty()))
}

pub(in crate::services) async fn plan(
    snapshot: &Snapshot,
    action: Action,
    cause: Cause,
    runner: PlanFor,
) -> Result<Option<Draft>> {
    let context = &snapshot.context;
    if context.config.table_type == TableType::CopyOnWrite {
        return Err(Error::invalid("a copy-on-write table has no logs to compact"));
    }
    if cause == Cause::Automatic && !is_due(snapshot, action).await? {
        return Ok(None);
    }
    let (free, mut left) = free_and_taken_slices(snapshot).await?;
    let mut slices = context.protocol().compaction_inputs(free);
    if action == Action::LogCompaction {
        slices = worth_log_compaction(snapshot, slices, cause).await?;
    }
    left.retain(|slice| !slice.logs.is_empty());
    left.extend(split_off_beyond(&mut slices, context.settings.compact_target_io_mb));
    if slices.is_empty() {
        return Ok(None);
    }
    let is_log_compaction = action == Action::LogCompaction;
    let mut operations = Vec::new();
    for slice in &slices {
        operations
            .push(CompactionOperation { bootstrap_file_path: source_of(context, slice).await?, ..operation(slice) });
    }
    let plan = CompactionPlan {
        operations,
        extra_metadata: runner.signature(),
        version: Some(2),
        strategy: is_log_compaction.then(|| CompactionStrategy {
            compactor_class_name: Some(LOG_COMPACTOR.to_owned()),
            version: Some(1),
            ..Default::default()
        }),
        preserve_hoodie_metadata: is_log_compaction,
        missing_schedule_partitions: partitions_of(&left),
    };
    Ok(Some(Draft { content: plan.encode()?, files: paths_of(&slices) }))
}

async fn worth_log_compaction(snapshot: &Snapshot, slices: Vec<FileSlice>, cause: Cause) -> Result<Vec<FileSlice>> {
    let context = &snapshot.context;
    if !context.protocol().may_compact_logs(&snapshot.timeline) {
        log::info!("log compaction waits until no write is pending");
        return Ok(Vec::new());
    }
    let threshold = if cause == Cause::Asked { 2 } else { context.settings.log_compact_threshold.max(2) };
    let last_merged = snapshot.timeline.of(Action::LogCompaction).map(|merged| merged.time).collect::<Vec<_>>();
    let reader = SliceReader::new(snapshot, Arc::new(Schema::empty())).await?;
    let mut chosen = Vec::new();
    for slice in slices {
        let from = slice.logs.iter().rposition(|log| last_merged.contains(&log.time())).unwrap_or(0);
        if slice.logs.len() - from >= threshold && !reader.needs_every_record(&slice).await? {
            chosen.push(slice);
        }
    }
    Ok(chosen)
}

/// Keeps the slices with the largest logs until their I/O reaches the target, and returns the others.
fn split_off_beyond(slices: &mut Vec<FileSlice>, target_mb: f64) -> Vec<FileSlice> {
    slices.sort_by_key(|slice| Reverse(slice.logs.iter().map(|log| log.size).sum::<u64>()));
    let mut spent_mb = 0.0;
    let last = slices.iter().position(|slice| {
        spent_mb += io_metrics(std::slice::from_ref(slice))["TOTAL_IO_MB"];
        spent_mb >= target_mb
    });
    last.map(|last| slices.split_off(last + 1)).unwrap_or_default()
}

fn operation(slice: &FileSlice) -> CompactionOperation {
    CompactionOperation {
        base_instant_time: Some(slice.base_time.into()),
        delta_file_paths: slice.logs.iter().map(|log| log.file_name().to_owned()).collect(),
        data_file_path: slice.base.as_ref().map(|base| base.file_name().to_owned()),
        file_id: Some(slice.file_id.clone()),
        partition_path: Some(slice.partition.clone()),
        metrics: io_metrics(std::slice::from_ref(slice)),
        bootstrap_file_path: None,
    }
}
