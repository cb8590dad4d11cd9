//! Rollback and restore, and how anyone finishes one of these or a clean.

use super::rules::Rule;
use super::scope::Scope;
use super::world::{Decision, Effect, Task, World, in_state};
use crate::Time;
use crate::meaning::{Change, Event};
use crate::stored::{Action, Detail, Instant, State};

/// Under the lock: aims a rollback at an inflight commit whose heartbeat has expired.
pub(super) fn plan_rollback(scope: &Scope, world: &World) -> Option<Decision> {
    let is_dead = |instant: &Instant| {
        let is_eager = instant.action == Action::Write && !scope.has(Rule::LiveWriterRolledBack);
        is_eager || !world.heartbeats.contains_key(&instant.requested)
    };
    let mut inflight = world.table.timeline.iter().filter(|i| i.action.is_commit() && i.state == State::Inflight);
    Some(announce(world, Action::Rollback, inflight.find(|instant| is_dead(instant))?.requested))
}

/// Under the lock: aims a restore at the savepoint, unless anything else is at work.
pub(super) fn plan_restore(scope: &Scope, world: &World) -> Option<Decision> {
    let timeline = &world.table.timeline;
    let is_busy = timeline.pending().any(|instant| !instant.action.is_commit())
        || (!world.heartbeats.is_empty() && scope.has(Rule::WriteAcrossRestore));
    let savepoint = timeline.of(Action::Savepoint).next().filter(|_| !is_busy)?;
    Some(announce(world, Action::Restore, savepoint.requested))
}

fn announce(world: &World, action: Action, target: Time) -> Decision {
    let instant = world.new_instant(action, State::Inflight, Detail { target: Some(target), ..Detail::default() });
    Decision { next: Task::Execute(instant.requested), locked: vec![Effect::Publish(instant, None)], unlocked: vec![] }
}

/// Deletes what a clean, a rollback or a restore dooms. It may run again after a crash.
pub(super) fn execute(world: &World, instant: &Instant) -> Decision {
    let (table, target) = (&world.table, instant.detail.target.unwrap_or(0));
    let files_of = |time| table.files.keys().filter(move |name| name.time == time).cloned().map(Effect::Delete);
    // A commit stops being completed before it loses a file, and loses its files before it leaves the timeline.
    let undo = |commit: &Instant| {
        let reopened = in_state(commit, State::Inflight);
        let reopen = (!commit.is_pending()).then(|| Effect::Publish(reopened.clone(), None));
        reopen.into_iter().chain(files_of(commit.requested)).chain([Effect::Remove(reopened)])
    };
    let unlocked = match instant.action {
        Action::Clean => {
            instant.files().iter().filter(|name| table.files.contains_key(name)).cloned().map(Effect::Delete).collect()
        }
        Action::Rollback => files_of(target).collect(),
        _ => table
            .timeline
            .iter()
            .rev()
            .filter(|i| i.action.is_commit() && i.requested > target)
            .flat_map(undo)
            .collect(),
    };
    Decision { locked: vec![], unlocked, next: Task::Complete(instant.requested) }
}

/// Under the lock. A rollback first takes a write off the timeline, or puts a plan back to wait.
pub(super) fn complete(world: &World, instant: &Instant) -> Decision {
    let (target, completed) = (instant.detail.target, world.new_time());
    let mut locked = Vec::new();
    let change = match instant.action {
        Action::Clean => Some(Change::Clean { boundary: target }),
        Action::Restore => target.map(|to| Change::Restore { to }),
        _ => {
            locked.extend(target.and_then(|time| world.table.timeline.get(time)).map(|undone| match undone.action {
                Action::Write => Effect::Remove(undone.clone()),
                _ => Effect::Publish(in_state(undone, State::Requested), None),
            }));
            None
        }
    };
    let event = change.map(|change| Event { requested: instant.requested, completed, change });
    locked.push(Effect::Publish(in_state(instant, State::Completed(completed)), event));
    Decision { locked, ..Decision::default() }
}
