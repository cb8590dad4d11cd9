//! Rollback and restore, and how anyone finishes one of these or a clean.

use std::sync::Arc;

use drawstring_kernel::failure::{Owner, Standing, lowest_state_undone};
use drawstring_kernel::services::undone_by_restore;
use drawstring_kernel::terms::{Action, Instant, InstantTime, State};
use drawstring_kernel::timing::Now;
use drawstring_model::meaning::{Change, Event};
use drawstring_model::stored::{Detail, Name};

use crate::index;
use crate::shared::Shared;
use crate::storage::{Payload, instant_time, model_time};
use crate::view::View;
use crate::world::{ActorId, Decision, Request, Task, World};

fn target_of(view: &View, instant: &Instant) -> InstantTime {
    instant_time(view.plan(instant).detail.target.unwrap_or_default())
}

fn files_at<'a>(view: &'a View, time: InstantTime) -> impl Iterator<Item = &'a Name> {
    view.storage.data.keys().filter(move |name| name.time == model_time(time))
}

/// The newest rollback of `target` that was requested after `since`.
pub(crate) fn aimed_at<'a>(view: &'a View, target: InstantTime, since: InstantTime) -> Option<&'a Instant> {
    view.loaded.of(Action::Rollback).rfind(|rollback| rollback.time > since && target_of(view, rollback) == target)
}

pub(crate) fn is_still_owned(view: &View, world: &World, me: ActorId, instant: &Instant, since: InstantTime) -> bool {
    let is_being_undone = aimed_at(view, instant.time, since).is_some();
    let standing = Standing { is_being_undone, has_lapsed: world.heartbeats.get(&instant.time) != Some(&me) };
    view.scope.protocol.forfeit(view.loaded, instant, standing).is_none()
}

/// Under the lock: aims a rollback at a write whose owner is dead, or at what a late put has left of a plan.
pub(crate) fn plan_rollback(view: &View, world: &World) -> Option<Decision> {
    let has_failed = |one: &&Instant| {
        (one.is_write() || (one.is_pending_plan() && one.file(State::Requested).is_none()))
            && view.scope.protocol.has_failed(world.owner_of(one), false)
    };
    view.loaded.pending().find(has_failed).map(|target| roll_back(view, target, target.is_pending_plan()))
}

pub(crate) fn cancel_plan(view: &View, world: &World) -> Option<Decision> {
    let is_unclaimed = |one: &&Instant| one.is_pending_plan() && !matches!(world.owner_of(one), Owner::Alive { .. });
    let is_quiet = view.loaded.pending_of(Action::Rollback).next().is_none();
    view.loaded.pending().find(is_unclaimed).filter(|_| is_quiet).map(|plan| roll_back(view, plan, true))
}

pub(crate) fn roll_back(view: &View, target: &Instant, cancels: bool) -> Decision {
    let detail = Arc::new(Detail { target: Some(model_time(target.time)), ..Detail::default() });
    let entries = files_at(view, target.time).map(|name| (name.clone(), false)).collect();
    announce(view, Action::Rollback, |_| Payload { detail, entries, ..Payload::default() }, cancels)
}

/// Under the lock: aims a restore at the savepoint. It takes effect when its plan appears.
pub(crate) fn plan_restore(view: &View, world: &World) -> Option<Decision> {
    let (protocol, timeline) = (&view.scope.protocol, view.loaded);
    let savepoint = timeline.of(Action::Savepoint).find(|one| one.is_completed())?.time;
    let history: Vec<_> = view.storage.history().iter().map(|(old, _)| old.clone()).collect();
    if timeline.pending().any(|pending| protocol.delays_restore(pending, world.owner_of(pending)))
        || protocol.archived_beyond(&history, savepoint).is_some()
    {
        return None;
    }
    let to = model_time(savepoint);
    let plan = |time| Payload {
        detail: Arc::new(Detail { target: Some(to), ..Detail::default() }),
        event: Some(Event { requested: model_time(time), completed: model_time(time), change: Change::Restore { to } }),
        undone: undone_by_restore(timeline, savepoint).map(|instant| instant.time).collect(),
        ..Payload::default()
    };
    Some(announce(view, Action::Restore, plan, false))
}

pub(crate) fn announce(
    view: &View,
    action: Action,
    plan: impl FnOnce(InstantTime) -> Payload,
    cancels: bool,
) -> Decision {
    let mut decision = Decision::on(view);
    let time = decision.now().next_time();
    decision.change.request(&mut decision.timeline, time, action, Shared::new(plan(time)));
    decision.then(Task::Execute(time, cancels))
}

/// Deletes what a clean, a rollback or a restore dooms. It may run again after a crash, and at any later time.
pub(crate) fn execute(view: &View, time: InstantTime, cancels: bool) -> Decision {
    let Some(instant) = view.loaded.pending().find(|one| one.time == time) else { return Decision::default() };
    let (plan, target) = (view.plan(instant), target_of(view, instant));
    let doomed: Vec<&Name> = match instant.action {
        Action::Clean => plan.detail.files.iter().flatten().collect(),
        Action::Restore => plan.undone.iter().flat_map(|time| files_at(view, *time)).collect(),
        _ if view.loaded.writer_of(target).is_some_and(Instant::is_write) => files_at(view, target).collect(),
        _ => plan.entries.keys().collect(),
    };
    let stored = doomed.into_iter().filter(|name| view.storage.data.contains_key(name));
    let unlocked = stored.cloned().map(Request::Delete).collect();
    Decision { unlocked, ..Decision::default() }.then(Task::Complete(time, cancels))
}

/// Under the lock, as one change. A rollback takes a write off the timeline, or puts a plan back to wait.
pub(crate) fn complete(view: &View, instant: &Instant, cancels: bool) -> Decision {
    let (plan, mut decision, mut floor) = (view.plan(instant), Decision::on(view), None);
    let instant = decision.change.start(&mut decision.timeline, instant, Shared::default());
    let target = view.loaded.writer_of(target_of(view, &instant)).filter(|target| !target.is_completed());
    match (instant.action, target) {
        (Action::Clean, _) => floor = index::mirror_clean(&mut decision, view, instant.time, &plan.detail),
        (Action::Restore, _) => {
            decision = index::remove(decision, view);
            plan.undone.iter().for_each(|time| decision.change.restore_away(&mut decision.timeline, *time));
        }
        (_, Some(target)) => {
            index::roll_back(&mut decision, view, target);
            match cancels {
                true => decision.change.withdraw(&mut decision.timeline, target),
                false => decision.change.remove(&mut decision.timeline, target, lowest_state_undone(target.action)),
            }
        }
        _ => {}
    }
    let completion = Now { floor, ..decision.now() }.next_time();
    let change = (instant.action == Action::Clean).then_some(Change::Clean { boundary: plan.detail.target });
    let event =
        change.map(|change| Event { requested: model_time(instant.time), completed: model_time(completion), change });
    decision.change.complete(
        &mut decision.timeline,
        &instant,
        completion,
        Payload::of(Detail::clone(&plan.detail), event),
    );
    decision
}
