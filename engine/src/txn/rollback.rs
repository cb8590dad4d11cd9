//! Undoing an instant that will not complete.
//!
//! Publishing the plan decides the rollback. Any process may then carry it out, and several may at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drawstring_kernel::failure::lowest_state_undone;

use super::{Markers, shared_logs};
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::{FileName, split_path};
use crate::format::payload::{
    InstantInfo, Payload, RollbackMetadata, RollbackPartitionMetadata, RollbackPlan, RollbackRequest,
};
use crate::locked::{HEARTBEAT_FOLDER, Heartbeat, Locked, Purpose};
use crate::mirror::hbase::{self, Known};
use crate::options::command_line;
use crate::timeline::{Action, Instant, InstantTime, Meaning, Sign, State, Timeline};
use crate::view::Undone;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(crate) enum Targets {
    /// Pending writes and clusterings whose owners are known to be dead.
    Expired,
    /// Also every pending write of ours: the user has promised that there is no other writer.
    AllPending,
    /// One write, compaction or clustering, whose heartbeat, if it has one, must have expired. A service loses its plan,
    /// unless logs depend on that.
    One(InstantTime),
}

/// The instants that [`failed_writes`] would roll back.
pub(crate) async fn find(context: &Context, timeline: &Timeline, targets: Targets) -> Result<Vec<Instant>> {
    if let Targets::One(time) = targets {
        let target =
            timeline.writer_of(time).ok_or_else(|| Error::invalid(format!("no write is pending at {time}")))?;
        if target.is_completed() {
            return Err(Error::invalid(format!(
                "instant {time} has completed; to undo it, restore the commit before it"
            )));
        }
        if Heartbeat::is_live(context, time).await? {
            let seconds = context.settings.heartbeat_timeout_ms() / 1000;
            return Err(Error::conflict(format!(
                "the owner of instant {time} is alive, or has died within the {seconds} s that its heartbeat lasts"
            )));
        }
        if target.state == State::Requested && is_followed_by_logs(context, timeline, target).await? {
            return Err(Error::invalid(format!(
                "later writes have logs that are named after the compaction at {time}, so it cannot be cancelled; run it with `{}`",
                command_line("compact", context.env.store.location())
            )));
        }
        return Ok(vec![target.clone()]);
    }
    let is_alone = matches!(targets, Targets::AllPending);
    let mut failed = Vec::new();
    for instant in timeline.pending().rev() {
        let has_failed = match instant.action {
            _ if instant.is_write() => context.protocol().has_failed(context.owner_of(instant).await?, is_alone),
            // A service without its plan is what a late put leaves of a cancelled one.
            action if action.reorganises() && instant.file(State::Requested).is_none() => {
                is_alone || !Heartbeat::is_live(context, instant.time).await?
            }
            // Unlike a compaction it bars writes to its file groups.
            Action::Clustering => context.is_abandoned(instant).await?,
            _ => false,
        };
        failed.extend(has_failed.then(|| instant.clone()));
    }
    Ok(failed)
}

/// V3: without its plan, the logs that name the slice of a compaction would hide the slice before it.
async fn is_followed_by_logs(context: &Context, timeline: &Timeline, plan: &Instant) -> Result<bool> {
    if plan.action != Action::Compaction || !context.config.has_old_timeline() {
        return Ok(false);
    }
    let later: Vec<_> = timeline.commits().filter(|commit| commit.time > plan.time).collect();
    let wrote = context.commit_metadata_of(&later).await?;
    let mut names =
        wrote.iter().flat_map(|commit| commit.write_stats()).filter_map(|stat| FileName::in_path(&stat.path));
    Ok(names.any(|name| name.slice_time() == plan.time))
}

/// The instants that [`failed_writes`] would undo, each with the stored files that it would delete.
pub(crate) async fn preview(
    context: &Context,
    timeline: &Timeline,
    targets: Targets,
) -> Result<BTreeMap<InstantTime, BTreeSet<String>>> {
    let mut undone: BTreeMap<InstantTime, BTreeSet<String>> = BTreeMap::new();
    for target in find(context, timeline, targets).await? {
        undone.insert(target.time, Markers::read(context, target.time).await?.all_files(context).await?);
    }
    for interrupted in timeline.pending_of(Action::Rollback) {
        if let Some((Deleted { target, paths }, _)) = doomed(context, interrupted).await? {
            undone.entry(target.time()).or_default().extend(paths);
        }
    }
    for paths in undone.values_mut() {
        *paths = context.stored_among(std::mem::take(paths)).await?;
    }
    Ok(undone)
}

/// Finishes interrupted rollbacks, then rolls back `targets`. Returns the times of all that it undid.
pub(crate) async fn failed_writes(context: &Arc<Context>, targets: Targets) -> Result<Vec<InstantTime>> {
    let timeline = context.active_timeline().await?;
    let has_interrupted = timeline.pending().any(|instant| instant.action == Action::Rollback);
    if !has_interrupted && find(context, &timeline, targets).await?.is_empty() {
        return Ok(Vec::new());
    }
    let (mut undone, rollbacks) =
        Locked::hold(context, Purpose::Undo, async |locked| plan_all(locked, targets).await).await?;
    for rollback in rollbacks {
        undone.extend(execute(context, &rollback).await?);
    }
    Ok(undone)
}

async fn plan_all(locked: &mut Locked, targets: Targets) -> Result<(Vec<InstantTime>, Vec<Instant>)> {
    locked.refuse_during_restore().await?;
    let mut cancelled = Vec::new();
    for target in find(&locked.context, &locked.timeline, targets).await? {
        let is_planned = target.file(State::Requested).is_some();
        let must_stay = is_planned && is_followed_by_logs(&locked.context, &locked.timeline, &target).await?;
        if target.action.reorganises() && !must_stay {
            locked.context.env.mark("failed-plan-cancelled");
            cancel_plan(locked, &target).await?;
            cancelled.push(target.time);
        } else {
            locked.context.env.mark("failed-write-rolled-back");
            plan(locked, &target).await?;
        }
    }
    let rollbacks: Vec<_> = locked.timeline.pending_of(Action::Rollback).cloned().collect();
    for rollback in &rollbacks {
        withdraw_completed_target(locked, rollback).await?;
    }
    Ok((cancelled, rollbacks))
}

/// Hudi can also roll back a completed write. That must stop counting before it loses a file.
async fn withdraw_completed_target(locked: &mut Locked, rollback: &Instant) -> Result<()> {
    let plan = locked.context.plan::<RollbackPlan>(rollback).await?.unwrap_or_default();
    let aim = plan.instant_to_rollback.as_ref();
    let aim = aim.filter(|aim| Action::parse(&aim.action).is_some_and(|action| !action.reorganises()));
    let completed = aim.and_then(|aim| locked.timeline.writer_of(aim.time())).filter(|it| it.is_completed());
    let Some(write) = completed.cloned() else { return Ok(()) };
    locked.change.remove(&mut locked.timeline, &write, State::Completed);
    locked.apply(format!("that the commit at {} was withdrawn", write.time)).await
}

/// Rolls back a write for its owner. False if it is no longer on the timeline.
pub(super) async fn own_write(context: &Arc<Context>, write: &Instant) -> Result<bool> {
    let publish = async |locked: &mut Locked| match locked.timeline.still_pending(write) {
        Some(write) if locked.refuse_during_restore().await.is_ok() => plan(locked, &write).await.map(Some),
        _ => Ok(None),
    };
    let Some(rollback) = Locked::hold(context, Purpose::Undo, publish).await? else { return Ok(false) };
    execute_as(context, &rollback, Ending::Abort).await?;
    Ok(true)
}

/// The newest rollback of `target` that was requested after `since`.
pub(super) async fn aimed_at(locked: &Locked, target: InstantTime, since: InstantTime) -> Result<Option<Instant>> {
    for rollback in locked.timeline.of(Action::Rollback).rev().take_while(|rollback| rollback.time > since) {
        let plan = locked.context.plan::<RollbackPlan>(rollback).await?.unwrap_or_default();
        if plan.instant_to_rollback.as_ref().is_some_and(|aim| aim.time() == target) {
            return Ok(Some(rollback.clone()));
        }
    }
    Ok(None)
}

/// Publishes a rollback of `target`, or returns the one that is already pending.
pub(super) async fn plan(locked: &mut Locked, target: &Instant) -> Result<Instant> {
    if let Some(pending) = aimed_at(locked, target.time, target.time).await?.filter(|found| !found.is_completed()) {
        return Ok(pending);
    }
    let markers = Markers::read(&locked.context, target.time).await?;
    let request = |path: &String| {
        let (partition, name) = split_path(path);
        RollbackRequest {
            partition_path: partition.to_owned(),
            file_id: FileName::parse(name).map(|name| name.file_id),
            latest_base_instant: Some(target.time.into()),
            files_to_be_deleted: vec![locked.context.absolute(path)],
            ..Default::default()
        }
    };
    let plan = RollbackPlan {
        instant_to_rollback: Some(InstantInfo { commit_time: target.time.into(), action: target.action.to_string() }),
        rollback_requests: markers.all_files(&locked.context).await?.iter().map(request).collect(),
        version: Some(1),
    };
    locked.request(Action::Rollback, plan.encode()?).await
}

/// Carries out a published rollback, and returns the time of its target.
pub(super) async fn execute(context: &Arc<Context>, rollback: &Instant) -> Result<Option<InstantTime>> {
    execute_as(context, rollback, Ending::Failure).await
}

#[crate::boxed]
async fn execute_as(context: &Arc<Context>, rollback: &Instant, ending: Ending) -> Result<Option<InstantTime>> {
    let deleted = delete_files(context, rollback).await?;
    Locked::hold(context, Purpose::Undo, async |locked| finish(locked, rollback, deleted, ending).await).await
}

/// Rolls back whatever a service has written, and takes its plan off the timeline, in one hold of the lock.
pub(crate) async fn cancel_plan(locked: &mut Locked, service: &Instant) -> Result<()> {
    // Even for a plan that never ran: the rollback keeps the plan's time from being chosen again.
    let rollback = plan(locked, service).await?;
    let deleted = delete_files(&locked.context, &rollback).await?;
    // The rollback's completion is not the caller's commit, whose outcome is certain.
    let finished = finish(locked, &rollback, deleted, Ending::Cancellation).await;
    finished.map(drop).map_err(|error| error.unconfirmed(format_args!("the rollback at {}", rollback.time)))
}

/// Why an instant is rolled back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Failure,
    /// Its owner has given it up.
    Abort,
    /// It is a plan, and is not to run again.
    Cancellation,
}

struct Deleted {
    target: InstantInfo,
    paths: Vec<String>,
}

/// `None` if the plan is empty or gone.
async fn delete_files(context: &Context, rollback: &Instant) -> Result<Option<Deleted>> {
    let Some((deleted, markers)) = doomed(context, rollback).await? else { return Ok(None) };
    if !Action::parse(&deleted.target.action).is_some_and(Action::reorganises) {
        context.delete_all([join(HEARTBEAT_FOLDER, &deleted.target.commit_time)]).await?;
    }
    context.delete_all(deleted.paths.clone()).await?;
    markers.delete(context).await?;
    Ok(Some(deleted))
}

async fn doomed(context: &Context, rollback: &Instant) -> Result<Option<(Deleted, Markers)>> {
    let Some(plan) = context.plan::<RollbackPlan>(rollback).await? else { return Ok(None) };
    let Some(target) = plan.instant_to_rollback.clone() else { return Ok(None) };
    let mut paths = BTreeSet::new();
    for request in &plan.rollback_requests {
        let files = request.files_to_be_deleted.iter().chain(request.log_blocks_to_be_deleted.keys());
        let names = files.map(|path| split_path(path).1);
        let of_target = names.filter(|name| FileName::parse(name).is_some_and(|name| name.time == target.time()));
        paths.extend(of_target.map(|name| join(&request.partition_path, name)));
    }
    let groups = plan.rollback_requests.iter().filter_map(|it| Some((it.partition_path.clone(), it.file_id.clone()?)));
    let mut markers = Markers::read(context, target.time()).await?;
    let groups = groups.chain(markers.appended.iter().cloned()).filter(|_| context.config.has_old_timeline()).collect();
    paths.extend(shared_logs::written_by(context, &groups, &[target.time()]).await?);
    if Action::parse(&target.action).is_some_and(Action::reorganises) {
        // The plan may be running again by now, under the same time.
        markers = markers.only(|path| paths.contains(path));
    } else {
        paths.extend(markers.data_files().cloned());
    }
    Ok(Some((Deleted { target, paths: Vec::from_iter(paths) }, markers)))
}

async fn finish(
    locked: &mut Locked,
    rollback: &Instant,
    deleted: Option<Deleted>,
    ending: Ending,
) -> Result<Option<InstantTime>> {
    let Some(rollback) = locked.timeline.still_pending(rollback) else { return Ok(None) };
    let Some(Deleted { target, paths }) = deleted else {
        // Its target is still pending, and is found again.
        return locked.discard_empty_plan(&rollback).await.map(|()| None);
    };
    let rollback = locked.change.start(&mut locked.timeline, &rollback, Default::default());
    let pending = locked.timeline.writer_of(target.time()).filter(|found| !found.is_completed()).cloned();
    let plan = pending.as_ref().filter(|undone| undone.action.reorganises()).map(|plan| plan.time);
    let harmless = (ending == Ending::Abort || plan.is_some()).then_some(rollback.time);
    let mut signs = Vec::from_iter(Undone::by_rollback_of(&locked.context, &target).signs());
    // Hudi would run a plan whose cancellation was cut short.
    let void = locked.timeline.leftovers.iter().filter(|one| one.time == target.time() && !one.is_completed());
    let void = Vec::from_iter(void.cloned());
    if let Some(undone) = pending {
        // In version 6 the rollback's own record does not tell an overwrite from a clustering, which may run again.
        if signs.is_empty() && undone.is_write() && undone.file(State::Requested).is_some() {
            signs.push(Meaning::Undone.at(undone.time));
        }
        Box::pin(crate::mirror::roll_back(locked, &undone)).await?;
        match ending == Ending::Cancellation {
            true => locked.change.withdraw(&mut locked.timeline, &undone),
            false => locked.change.remove(&mut locked.timeline, &undone, lowest_state_undone(undone.action)),
        }
    }
    void.iter().for_each(|left| locked.change.remove(&mut locked.timeline.clone(), left, State::Requested));
    locked.change.then(signs.into_iter().map(Sign::creation));
    let metadata = describe(&locked.context, rollback.time, &target, &paths);
    locked.complete(&rollback, metadata.encode()?).await?;
    let mended = hbase::catch_up_with(locked, Known { harmless, undone: plan, ..Known::default() }).await;
    // An index that is refused has nothing of this table's to mend.
    if let Some(error) = mended.err().filter(|error| error.kind() != ErrorKind::InvalidInput) {
        locked.tolerate("the HBase index is left for the next commit or rollback to mend", error).await;
    }
    Ok(Some(target.time()))
}

/// The record of a rollback that deleted `paths`.
pub(crate) fn describe(
    context: &Context,
    time: InstantTime,
    target: &InstantInfo,
    paths: &[String],
) -> RollbackMetadata {
    let mut partitions: BTreeMap<String, RollbackPartitionMetadata> = BTreeMap::new();
    for path in paths {
        let partition = split_path(path).0;
        let entry = partitions.entry(partition.to_owned()).or_default();
        partition.clone_into(&mut entry.partition_path);
        entry.success_delete_files.push(context.absolute(path));
    }
    RollbackMetadata {
        start_rollback_time: time.into(),
        total_files_deleted: paths.len() as i32,
        commits_rollback: vec![target.commit_time.clone()],
        partition_metadata: partitions,
        version: Some(1),
        instants_rollback: vec![target.clone()],
        ..Default::default()
    }
}
