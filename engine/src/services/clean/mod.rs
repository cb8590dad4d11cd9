//! Cleaning deletes the slices that the retention policy no longer needs, and what failed attempts left behind.

mod execute;
mod plan;
mod reach;
mod sweep;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join;

pub(super) use self::execute::execute;
pub(super) use self::plan::{hours_ago, plan};
use self::sweep::Litter;
use super::{Cause, ServiceReport, archive, execute_pending, roll_back, texts};
use crate::Result;
use crate::context::Context;
use crate::format::payload::{CleanerPlan, Payload};
use crate::locked::{Locked, Purpose};
use crate::options::CleanPolicy;
use crate::timeline::Action;
use crate::txn::rollback::{self, Targets};
use crate::view::Snapshot;

/// A clean may wait while the active commits have rewritten less than this.
const WAITING_BYTES: i64 = 256 << 20;

/// Looking beyond the last commits' partitions after each would cost too much, so an automatic clean does it before archival.
fn is_thorough(snapshot: &Snapshot, cause: Cause) -> bool {
    cause == Cause::Asked || archive::is_due(snapshot)
}

/// On an object store a clean takes as many round trips as a commit. So under the default retention it waits for
/// archival, as long as it could free only a little.
async fn can_wait(snapshot: &Snapshot) -> Result<bool> {
    let (context, settings) = (&snapshot.context, &snapshot.context.settings);
    if context.env.store.is_file_system() || !settings.has_default_retention() || !settings.archive_automatic {
        return Ok(false);
    }
    let commits = context.commit_metadata_of(&snapshot.timeline.commits().collect::<Vec<_>>()).await?;
    let rewritten = commits.iter().flat_map(|commit| plan::rewrites(commit)).map(|stat| stat.file_size_in_bytes);
    let replaces = commits.iter().any(|commit| !commit.partition_to_replace_file_ids.is_empty());
    Ok(!replaces && rewritten.fold(0, i64::saturating_add) < WAITING_BYTES)
}

pub(super) async fn is_due(snapshot: &Snapshot) -> Result<bool> {
    let timeline = &snapshot.loaded;
    Ok(timeline.pending().any(|instant| matches!(instant.action, Action::Clean | Action::Rollback))
        || is_thorough(snapshot, Cause::Automatic)
        || (snapshot.context.has_retention()
            && !can_wait(snapshot).await?
            && !plan::recently_superseded(snapshot).await?.is_empty())
        || !rollback::find(&snapshot.context, timeline, Targets::Expired).await?.is_empty())
}

#[crate::boxed]
pub(super) async fn run(snapshot: &Snapshot, cause: Cause) -> Result<Vec<ServiceReport>> {
    let (context, mut reports) = (&snapshot.context, Vec::new());
    if cause == Cause::Asked || snapshot.loaded.pending().next().is_some() {
        reports.extend(roll_back(context, Targets::Expired, cause).await?);
        reports.extend(execute_pending(context, &context.active_timeline().await?, Action::Clean, cause).await?);
    }
    let clean = execute::run_new_plan(context, cause);
    let sweep = Box::pin(async {
        match is_thorough(snapshot, cause) {
            true => Litter::find(&Snapshot::latest(context).await?, cause, &[]).await?.delete(context).await,
            false => Ok(Vec::new()),
        }
    });
    // They delete different files, and on an object store the writer would wait as long for each.
    let (cleaned, files) = match cause == Cause::Automatic && !context.env.store.is_file_system() {
        true => join(clean, sweep).await,
        false => (Ok(clean.await?), sweep.await),
    };
    reports.extend(cleaned?);
    reports.extend(Some(files?).filter(|it| !it.is_empty()).map(|files| ServiceReport { files, ..Default::default() }));
    Ok(reports)
}

/// Deletes committed files that no current slice needs, whatever the retention says. Readers that miss one are
/// told of the `command`.
#[crate::boxed]
pub(crate) async fn remove_files(context: &Arc<Context>, files: &[String], command: &str) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let publish = async |locked: &mut Locked| {
        locked.refuse_during_restore().await?;
        let mut plan = plan::of_files(&locked.snapshot().await?, files, CleanPolicy::FileVersions);
        plan.extra_metadata.insert(CleanerPlan::REMOVER.to_owned(), command.to_owned());
        locked.request(Action::Clean, plan.encode()?).await
    };
    execute(context, &Locked::hold(context, Purpose::Begin, publish).await?).await.map(drop)
}

/// What [`run`] would roll back and delete, by taking its steps on a copy of the timeline.
#[crate::boxed]
pub(super) async fn preview(snapshot: &Snapshot) -> Result<ServiceReport> {
    let context = &snapshot.context;
    let undone = rollback::preview(context, &snapshot.loaded, Targets::Expired).await?;
    let instants: Vec<_> = undone.keys().cloned().collect();
    let mut files: BTreeSet<_> = undone.into_values().flatten().collect();
    files.extend(Litter::find(snapshot, Cause::Asked, &instants).await?.data_files);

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
