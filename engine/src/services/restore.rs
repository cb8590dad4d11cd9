//! A restore undoes every instant after a commit. It takes effect when its plan is published.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring_kernel::services::undone_by_restore;

use super::{ServiceReport, savepoint, texts};
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::{FileName, split_path};
use crate::format::payload::{CommitMetadata, InstantInfo, Payload, RestoreMetadata, RestorePlan};
use crate::index::Ring;
use crate::locked::{HEARTBEAT_FOLDER, Locked, Owner, Purpose};
use crate::timeline::{Action, History, Instant, InstantTime, Meaning, State, Timeline};
use crate::txn::rollback::{self, Targets};
use crate::txn::{Markers, shared_logs};
use crate::view::{Partitions, Snapshot, files_of_commit};
use crate::{Error, Result};

#[crate::boxed]
pub(super) async fn preview(snapshot: &Snapshot, savepoint: InstantTime) -> Result<ServiceReport> {
    let (context, timeline) = (&snapshot.context, &snapshot.loaded);
    let failed = rollback::preview(context, timeline, Targets::Expired).await?;
    let mut instants = plan(snapshot, savepoint).await?.undone();
    for interrupted in timeline.pending_of(Action::Restore) {
        instants.extend(context.plan::<RestorePlan>(interrupted).await?.unwrap_or_default().undone());
    }
    let mut files: BTreeSet<_> = context.stored_among(files_of(context, timeline, &instants).await?).await?;
    files.extend(failed.into_values().flatten());
    Ok(ServiceReport { files: Vec::from_iter(files), instants: texts(instants), ..Default::default() })
}

/// Finishes an interrupted restore first, whichever savepoint that was to.
#[crate::boxed]
pub(super) async fn run(context: &Arc<Context>, savepoint: InstantTime) -> Result<ServiceReport> {
    if let Some(interrupted) = context.active_timeline().await?.pending_of(Action::Restore).next() {
        context.env.mark("restore-resumed");
        let plan = context.plan::<RestorePlan>(interrupted).await?.unwrap_or_default();
        let report = execute(context, interrupted, &plan).await?;
        if plan.savepoint_to_restore_timestamp.as_deref() == Some(&savepoint) {
            return Ok(report);
        }
    }
    check_is_commit(&Snapshot::latest(context).await?, savepoint).await?;
    rollback::failed_writes(context, Targets::Expired).await?;
    let (restore, plan) = Locked::hold(context, Purpose::Begin, async |locked| {
        locked.refuse_during_restore().await?;
        let plan = plan(&locked.snapshot().await?, savepoint).await?;
        let time = locked.next_time();
        locked.needs = Some(savepoint);
        // Unlike other plans this one is the commit point, so a put that may yet land is an unknown outcome.
        let restore = locked.change.request(&mut locked.timeline, time, Action::Restore, plan.encode()?.into());
        locked.commit(time).await.map(|()| (restore, plan))
    })
    .await?;
    execute(context, &restore, &plan).await.map_err(|error| {
        error.context(format!("the restore at {} is in force but unfinished; run it again", restore.time))
    })
}

async fn plan(snapshot: &Snapshot, savepoint: InstantTime) -> Result<RestorePlan> {
    let (context, timeline) = (&snapshot.context, &snapshot.timeline);
    check_is_commit(snapshot, savepoint).await?;
    for pending in timeline.pending() {
        let owner = context.owner_of(pending).await?;
        if owner == Owner::Unwatched {
            return Err(Error::lasting_conflict(context.unwatched(pending)));
        }
        if context.protocol().delays_restore(pending, owner) {
            context.env.mark("restore-refused-beside-live-writer");
            return Err(Error::conflict(format!("cannot restore while {}", context.running(pending))));
        }
    }
    if let Some(Instant { time, .. }) =
        context.protocol().archived_beyond(&History::instants(context).await?, savepoint)
    {
        let message = format!(
            "cannot restore to {savepoint}: the commit at {time} has been archived, so only `Table::restore` or a new \
             run of `restore` can return to it"
        );
        return Err(Error::invalid(message));
    }
    // Nothing is undone unless the snapshot to return to is whole.
    if timeline.find(savepoint, Action::Savepoint).is_some_and(Instant::is_completed) {
        snapshot.cut(savepoint, |instant| instant.time <= savepoint).await?.slices(Partitions::All).await?;
    } else {
        context.env.mark("restored-without-savepoint");
        savepoint::unprotected_files(snapshot, savepoint).await?;
    }
    let info = |instant: &Instant| InstantInfo {
        commit_time: instant.time.into(),
        action: if instant.is_completed() { instant.action.completes_as() } else { instant.action }.to_string(),
    };
    let plan = RestorePlan {
        instants_to_rollback: undone_by_restore(timeline, savepoint).map(info).collect(),
        version: Some(2),
        savepoint_to_restore_timestamp: Some(savepoint.into()),
    };
    // Nor unless all of it can be.
    if context.config.has_old_timeline() || context.config.may_share_logs() {
        files_of(context, timeline, &plan.undone()).await?;
    }
    Ok(plan)
}

/// The commit that a user's `time` stands for: itself if it is an instant time, and otherwise the last one by then.
pub(super) async fn target(context: &Arc<Context>, time: &str) -> Result<InstantTime> {
    if let Some(instant) = InstantTime::parse(time) {
        return Ok(instant);
    }
    let (time, whole) = (context.user_time(time)?, Snapshot::latest(context).await?.with_history().await?);
    let last = whole.commits().rfind(|commit| commit.time <= time).map(|commit| commit.time);
    last.ok_or_else(|| Error::invalid(format!("the table had no commit by {time}")))
}

/// The requested time of the commit that `target` stands for.
pub(crate) async fn commit_to_restore(latest: &Snapshot, target: &str) -> Result<InstantTime> {
    let time = self::target(&latest.context, target).await?;
    check_is_commit(latest, time).await.map(|()| time)
}

/// The same, if that commit or a later one has left the active timeline. An interrupted restore is finished first.
pub(crate) async fn archived_commit_to_restore(latest: &Snapshot, target: &str) -> Result<Option<InstantTime>> {
    if latest.loaded.pending_of(Action::Restore).next().is_some() {
        return Ok(None);
    }
    let (time, history) = (commit_to_restore(latest, target).await?, History::instants(&latest.context).await?);
    Ok(latest.context.protocol().archived_beyond(&history, time).map(|_| time))
}

async fn check_is_commit(snapshot: &Snapshot, time: InstantTime) -> Result<()> {
    let has_it = |timeline: &Timeline| timeline.commits().any(|commit| commit.time == time);
    if has_it(&snapshot.timeline) || has_it(&snapshot.with_history().await?) {
        return Ok(());
    }
    Err(Error::invalid(format!("the table has no commit that was requested at {time}; `history` lists them")))
}

fn is_of(path: &str, time: InstantTime) -> bool {
    FileName::in_path(path).is_some_and(|name| name.time == time)
}

/// The files that the commits at `times`, or their markers, name. They need not be stored.
async fn files_of(context: &Context, timeline: &Timeline, times: &[InstantTime]) -> Result<Vec<String>> {
    let (mut paths, mut appended) = (BTreeSet::new(), BTreeSet::new());
    for &time in times {
        let markers = Markers::read(context, time).await?;
        paths.extend(markers.data_files().cloned());
        appended.extend(markers.appended);
        if let Some(commit) = timeline.writer_of(time)
            && let Some(metadata) = context.payload::<CommitMetadata>(commit, State::Completed).await?
        {
            paths.extend(files_of_commit(commit, &metadata).filter(|path| is_of(path, time)));
            let shared = metadata.write_stats().filter(|stat| !is_of(&stat.path, time));
            appended.extend(shared.map(|stat| (split_path(&stat.path).0.to_owned(), stat.file_id.clone())));
        }
    }
    paths.extend(shared_logs::written_by(context, &appended, times).await?);
    Ok(Vec::from_iter(paths))
}

async fn execute(context: &Arc<Context>, restore: &Instant, plan: &RestorePlan) -> Result<ServiceReport> {
    let instants = plan.undone();
    // Its record also has those that an earlier run has deleted, since it tells which groups have gone back.
    let named = files_of(context, &context.active_timeline().await?, &instants).await?;
    let files: Vec<_> = context.stored_among(named.clone()).await?;
    context.delete_all(files.clone()).await?;
    // Hudi would go on using the ring of an undone resize.
    context.delete_all(Ring::files_of(context, &instants).await?).await?;
    for &time in &instants {
        Markers::read(context, time).await?.delete(context).await?;
        context.delete_all([join(HEARTBEAT_FOLDER, &time)]).await?;
    }
    let finish = async |locked: &mut Locked| finish(locked, restore, plan, &named).await;
    let completion = Locked::hold(context, Purpose::Undo, finish).await?;
    Ok(ServiceReport { instants: texts(instants), ..ServiceReport::of(restore.time, completion, files) })
}

async fn finish(
    locked: &mut Locked,
    restore: &Instant,
    plan: &RestorePlan,
    files: &[String],
) -> Result<Option<InstantTime>> {
    let Some(restore) = locked.timeline.still_pending(restore) else {
        return Ok(locked.timeline.find(restore.time, Action::Restore).and_then(|done| done.completion));
    };
    if *plan == RestorePlan::default() {
        return locked.discard_empty_plan(&restore).await.map(|()| None);
    }
    let restore = locked.change.start(&mut locked.timeline, &restore, Default::default());
    crate::mirror::suspend(locked).await?;
    let mut metadata = RestoreMetadata {
        start_restore_time: restore.time.into(),
        instants_to_rollback: texts(plan.undone()),
        version: Some(1),
        restore_instant_info: plan.instants_to_rollback.clone(),
        ..Default::default()
    };
    for target in &plan.instants_to_rollback {
        let time = target.time();
        locked.change.restore_away(&mut locked.timeline, time);
        let paths: Vec<_> = files.iter().filter(|path| is_of(path, time)).cloned().collect();
        let rollback = rollback::describe(&locked.context, restore.time, target, &paths);
        metadata.hoodie_restore_metadata.insert(time.into(), vec![rollback]);
    }
    locked.change.then(plan.undone().into_iter().map(|time| Meaning::Undone.at(time).creation()));
    let completed = locked.complete(&restore, metadata.encode()?).await?;
    Box::pin(crate::mirror::resume(locked)).await;
    crate::mirror::hbase::catch_up_with(locked, Default::default()).await?;
    Ok(completed.completion)
}
