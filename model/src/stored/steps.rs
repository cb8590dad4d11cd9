//! How a timeline may change.

use super::timeline::{Action, Instant, State, Timeline};
use crate::{Invariant, Violation, invariant};

/// Why the protocol does not allow one change to storage to turn `before` into `after`, if it does not.
pub fn illegal_step(before: &Timeline, after: &Timeline) -> Option<Violation> {
    let find = |timeline: &'_ Timeline, like: &Instant| match like.action {
        Action::Savepoint => timeline.of(like.action).find(|other| other.requested == like.requested).cloned(),
        _ => timeline.get(like.requested).cloned(),
    };
    let changed = after.iter().find_map(|new| match find(before, new) {
        None => illegal_arrival(before, new),
        Some(old) if (old.state, old.is_archived, old.action) == (new.state, new.is_archived, new.action) => {
            illegal_edit(&old, new)
        }
        Some(old) => illegal_transition(before, &old, new),
    });
    changed
        .or_else(|| before.iter().filter(|old| find(after, old).is_none()).find_map(|old| illegal_removal(before, old)))
}

/// An instant arrives pending, with a time above every other.
fn illegal_arrival(before: &Timeline, new: &Instant) -> Option<Violation> {
    if new.action == Action::Savepoint {
        let is_of_commit = before.commits().any(|commit| commit.requested == new.requested);
        return (!is_of_commit).then(|| Invariant::Present.broken(format!("{new} saves no completed commit")));
    }
    if !new.is_pending() {
        return Some(Invariant::NoDirty.broken(format!("{new} completed, though it was not pending")));
    }
    // A put that lands after its instant was rolled back leaves an instant that can never complete.
    let is_remnant = before.rollbacks_of(new.requested).next().is_some();
    let newest = before.newest();
    (new.requested <= newest && !is_remnant)
        .then(|| Invariant::Clock.broken(format!("{new} appeared when the timeline had reached {newest}")))
}

/// What a commit wrote never changes.
fn illegal_edit(old: &Instant, new: &Instant) -> Option<Violation> {
    let is_same = (&old.detail.written, &old.detail.replaced) == (&new.detail.written, &new.detail.replaced);
    (!is_same).then(|| Invariant::Durable.broken(format!("the metadata of {old} was overwritten")))
}

fn illegal_transition(before: &Timeline, old: &Instant, new: &Instant) -> Option<Violation> {
    match (old.state, new.state) {
        _ if old.action != new.action && !is_restored(before, old) => {
            invariant::clock([old.requested, new.requested], &[])
        }
        (State::Completed(first), State::Completed(second)) if first != second => {
            Some(Invariant::Clock.broken(format!("{old} completed twice, at {first} and at {second}")))
        }
        (State::Completed(_), State::Completed(_)) => illegal_archival(before, old),
        (State::Completed(_), _) => illegal_removal(before, old),
        (_, State::Completed(_)) if new.action == Action::Savepoint => None,
        (_, State::Completed(completed)) => {
            let is_undone = |rollback: &&Instant| rollback.is_pending() || new.action == Action::Write;
            if let Some(rollback) = before.rollbacks_of(new.requested).find(is_undone) {
                return Some(Invariant::Durable.broken(format!("{new} completed, though {rollback} undoes it")));
            }
            let others = before.iter().filter(|other| other.action != Action::Savepoint);
            let latest = others.filter_map(|other| Some((other.requested, other.completed()?))).max_by_key(|t| t.1);
            invariant::clock([], &latest.into_iter().chain([(new.requested, completed)]).collect::<Vec<_>>())
        }
        (State::Inflight, State::Requested) if !is_being_undone(before, old) => illegal_removal(before, old),
        _ => None,
    }
}

/// Archival takes commits oldest first, and passes no pending one.
fn illegal_archival(before: &Timeline, old: &Instant) -> Option<Violation> {
    let passed = before.pending().find(|pending| pending.action.is_commit() && pending.requested < old.requested);
    let is_remnant = |pending: &Instant| before.rollbacks_of(pending.requested).any(|rollback| !rollback.is_pending());
    let passed = passed.filter(|pending| old.action.is_commit() && !is_remnant(pending))?;
    Some(Invariant::NoDirty.broken(format!("{old} was archived past {passed}")))
}

/// Only a restore removes a completed commit, and only a rollback or a restore one that may have written files.
fn illegal_removal(before: &Timeline, old: &Instant) -> Option<Violation> {
    match old.state {
        _ if !old.action.is_commit() || is_restored(before, old) => None,
        State::Completed(_) => Some(Invariant::Durable.broken(format!("{old} was taken off the timeline"))),
        State::Inflight if !is_being_undone(before, old) => {
            Some(Invariant::NoDirty.broken(format!("{old} was taken off the timeline without a rollback")))
        }
        State::Inflight | State::Requested => None,
    }
}

fn is_restored(timeline: &Timeline, instant: &Instant) -> bool {
    timeline.restoring_to().is_some_and(|savepoint| instant.requested > savepoint || instant.is_pending())
}

fn is_being_undone(timeline: &Timeline, instant: &Instant) -> bool {
    timeline.rollbacks_of(instant.requested).next().is_some()
}
