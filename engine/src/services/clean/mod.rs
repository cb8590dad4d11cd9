//! Cleaning deletes the slices that the retention policy no longer needs, and what failed attempts left behind.

mod execute;
mod plan;
mod sweep;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) use self::execute::execute;
pub(super) use self::plan::{hours_ago, plan};
use self::sweep::Litter;
use super::{Cause, ServiceReport, archive, roll_back, run_planned, texts};
use crate::Result;
use crate::context::Context;
use crate::format::payload::{CleanerPlan, Payload};
use crate::timeline::Action;
use crate::txn::rollback::{self, Targets};
use crate::view::Snapshot;

/// Looking at every partition after every commit would cost too much, so an automatic clean does it before archival.
fn is_thorough(snapshot: &Snapshot, cause: Cause) -> bool {
    cause == Cause::Asked || archive::is_due(snapshot)
}

/// Whether an automatic clean has nothing to resume, roll back or sweep, and no archival follows it.
pub(super) fn is_routine(snapshot: &Snapshot) -> bool {
    snapshot.loaded.pending().next().is_none() && !is_thorough(snapshot, Cause::Automatic)
}

pub(super) async fn is_due(snapshot: &Snapshot) -> Result<bool> {
    let timeline = &snapshot.loaded;
    Ok(timeline.pending().any(|instant| matches!(instant.action, Action::Clean | Action::Rollback))
        || is_thorough(snapshot, Cause::Automatic)
        || (snapshot.context.has_retention() && !plan::recently_superseded(snapshot).await?.is_empty())
        || !rollback::find(&snapshot.context, timeline, Targets::Expired).await?.is_empty())
}

#[crate::boxed]
pub(super) async fn run(context: &Arc<Context>, cause: Cause) -> Result<Vec<ServiceReport>> {
    let mut reports = Vec::from_iter(roll_back(context, Targets::Expired, cause).await?);
    reports.extend(run_planned(context, Action::Clean, cause).await?);
    let snapshot = Snapshot::latest(context).await?;
    if is_thorough(&snapshot, cause) {
        let files = Litter::find(&snapshot, &[]).await?.delete(context).await?;
        reports.extend((!files.is_empty()).then(|| ServiceReport { files, ..Default::default() }));
    }
    Ok(reports)
}

/// What [`run`] would roll back and delete, by taking its steps on a copy of the timeline.
#[crate::boxed]
pub(super) async fn preview(snapshot: &Snapshot) -> Result<ServiceReport> {
    let context = &snapshot.context;
    let undone = rollback::preview(context, &snapshot.loaded, Targets::Expired).await?;
    let instants: Vec<_> = undone.keys().cloned().collect();
    let mut files: BTreeSet<_> = undone.into_values().flatten().collect();
    files.extend(Litter::find(snapshot, &instants).await?.data_files);

    let mut after = snapshot.clone();
    let is_resumed = |action| matches!(action, Action::Compaction | Action::LogCompaction);
    Arc::make_mut(&mut after.timeline)
        .retain(|one| one.is_completed() || is_resumed(one.action) || !instants.contains(&one.time));
    let mut plans = Vec::new();
    for pending in snapshot.loaded.pending_of(Action::Clean) {
        plans.extend(context.plan::<CleanerPlan>(pending).await?);
    }
    if let Some(draft) = plan(&after, Cause::Asked, &files).await? {
        plans.push(Arc::new(CleanerPlan::decode(&draft.content)?));
    }
    for plan in plans {
        files.extend(execute::data_files(&plan));
        for partition in execute::partitions_to_unmark(context, &after.timeline, &plan) {
            files.extend(execute::marks_if_emptied(context, partition, &files).await?.unwrap_or_default());
        }
    }
    Ok(ServiceReport { instants: texts(instants), files: context.stored_among(files).await?, ..Default::default() })
}
