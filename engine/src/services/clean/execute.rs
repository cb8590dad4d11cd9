//! Carrying out a clean plan. Deleting is repeatable, so any number of processes may do it at once.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::Result;
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::{FileName, PARTITION_METADATA};
use crate::format::payload::{CleanMetadata, CleanPartitionMetadata, CleanerPlan, Payload};
use crate::locked::{Locked, PlanFor, Purpose};
use crate::services::{Cause, ServiceReport, publish_plan};
use crate::timeline::{Action, Instant, Timeline, cleaned_files};

/// So many files are deleted in one round trip, which takes less than to give the lock up and take it again.
const FEW_FILES: usize = 100;

#[crate::boxed]
pub(super) async fn run_new_plan(context: &Arc<Context>, cause: Cause) -> Result<Option<ServiceReport>> {
    let begin = async |locked: &mut Locked| {
        let Some((clean, files)) = publish_plan(locked, Action::Clean, cause, PlanFor::Planner).await? else {
            return Ok(ControlFlow::Break(None));
        };
        if context.env.store.is_file_system() || files.len() > context.env.size(FEW_FILES, 1) {
            return Ok(ControlFlow::Continue(clean));
        }
        let plan = context.plan::<CleanerPlan>(&clean).await?;
        Box::pin(finish(locked, &clean, plan.as_deref(), files)).await.map(ControlFlow::Break)
    };
    match Locked::hold(context, Purpose::Begin, begin).await? {
        ControlFlow::Break(report) => Ok(report),
        ControlFlow::Continue(clean) => execute(context, &clean).await,
    }
}

pub(in crate::services) async fn execute(context: &Arc<Context>, clean: &Instant) -> Result<Option<ServiceReport>> {
    let plan = context.plan::<CleanerPlan>(clean).await?;
    context.delete_all(Vec::from_iter(plan.iter().flat_map(|plan| data_files(plan)))).await?;
    Locked::hold(context, Purpose::Begin, async |locked| finish(locked, clean, plan.as_deref(), Vec::new()).await).await
}

/// `left` are the files of the plan that have yet to be deleted.
async fn finish(
    locked: &mut Locked,
    clean: &Instant,
    plan: Option<&CleanerPlan>,
    left: Vec<String>,
) -> Result<Option<ServiceReport>> {
    locked.refuse_during_restore().await?;
    let Some(clean) = locked.timeline.still_pending(clean) else { return Ok(None) };
    let Some(plan) = plan else { return locked.discard_empty_plan(&clean).await.map(|()| None) };
    let clean = locked.change.start(&mut locked.timeline, &clean, plan.encode()?.into());
    let mut metadata = CleanMetadata {
        start_clean_time: clean.time.into(),
        total_files_deleted: cleaned_files(plan).count() as i32,
        earliest_commit_to_retain: plan.earliest_instant_to_retain.clone().unwrap_or_default().timestamp,
        last_completed_commit_timestamp: plan.last_completed_commit_timestamp.clone(),
        version: Some(2),
        extra_metadata: plan.extra_metadata.clone(),
        ..Default::default()
    };
    for (partition, name) in cleaned_files(plan) {
        let entry = partition_entry(&mut metadata, plan, partition);
        entry.delete_path_patterns.push(name.to_owned());
        entry.success_delete_files.push(name.to_owned());
    }
    let mut deleted = Vec::from_iter(data_files(plan));
    for partition in partitions_to_unmark(&locked.context, &locked.timeline, plan) {
        if let Some(marks) = marks_if_emptied(&locked.context, partition, &BTreeSet::new()).await? {
            locked.context.env.mark("dropped-partition-removed");
            locked.context.delete_all(marks.clone()).await?;
            locked.context.env.store.prune_folder(partition).await?;
            partition_entry(&mut metadata, plan, partition).is_partition_deleted = true;
            deleted.extend(marks);
        }
    }
    let (context, mirrored) = (locked.context.clone(), Box::pin(crate::mirror::mirror_clean(locked, &metadata)));
    let (gone, mirrored) = futures::future::join(context.delete_all(left), mirrored).await;
    let mirrored = gone.and(mirrored)?;
    let completed = locked.complete(&clean, metadata.encode()?).await?;
    crate::mirror::after_commit(locked, mirrored).await;
    deleted.sort_unstable();
    Ok(Some(ServiceReport::of(completed.time, completed.completion, deleted)))
}

fn partition_entry<'a>(
    metadata: &'a mut CleanMetadata,
    plan: &CleanerPlan,
    partition: &str,
) -> &'a mut CleanPartitionMetadata {
    metadata.partition_metadata.entry(partition.to_owned()).or_insert_with(|| CleanPartitionMetadata {
        partition_path: partition.to_owned(),
        policy: plan.policy.clone(),
        ..Default::default()
    })
}

pub(super) fn data_files(plan: &CleanerPlan) -> impl Iterator<Item = String> {
    cleaned_files(plan)
        .filter(|(_, name)| FileName::parse(name).is_some())
        .map(|(partition, name)| join(partition, name))
}

pub(super) fn partitions_to_unmark<'a>(context: &Context, timeline: &Timeline, plan: &'a CleanerPlan) -> &'a [String] {
    // A pending write may have seen the partition's metadata file, and be about to put its own files beside it. So may
    // a later one, unless the lock cannot expire under us, which only the operating system's promises.
    let keeps_lock = context.env.store.is_local();
    let is_written = timeline.pending().any(|instant| instant.action.writes_files());
    if keeps_lock && !is_written { &plan.partitions_to_be_deleted } else { &[] }
}

/// The partition's metadata files, if it holds nothing else but the files `gone`.
pub(super) async fn marks_if_emptied(
    context: &Context,
    partition: &str,
    gone: &BTreeSet<String>,
) -> Result<Option<Vec<String>>> {
    let listing = context.env.store.list(partition).await?;
    let left: Vec<_> = listing.files.iter().filter(|file| !gone.contains(&join(partition, &file.name))).collect();
    let is_emptied = !partition.is_empty()
        && listing.folders.is_empty()
        && left.iter().all(|file| file.name.starts_with(PARTITION_METADATA));
    Ok(is_emptied.then(|| left.iter().map(|file| join(partition, &file.name)).collect()))
}
