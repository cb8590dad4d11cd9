//! Cleaning, archival, savepoints and the incremental reader.

use super::rules::Rule;
use super::scope::Scope;
use super::world::{Decision, Effect, Task, World};
use crate::meaning::{Change, Event};
use crate::stored::{Action, Detail, Instant, Kind, Name, Reader, State, Timeline};
use crate::{Time, invariant};

/// The completed commits that no pending one precedes, oldest first.
fn settled(timeline: &Timeline) -> impl Iterator<Item = &Instant> {
    timeline.iter().filter(|instant| instant.action.is_commit()).take_while(|commit| !commit.is_pending())
}

/// The boundaries that some retention policy would choose.
pub(super) fn clean_boundaries(world: &World) -> impl Iterator<Item = Time> {
    settled(&world.table.timeline).skip(1).map(|commit| commit.requested)
}

/// Under the lock: dooms what only snapshots before `boundary` need, unless a savepoint or a pending plan names it.
pub(super) fn plan_clean(scope: &Scope, world: &World, boundary: Time) -> Decision {
    let (table, timeline) = (&world.table, &world.table.timeline);
    let spares = |instant: &&Instant| match instant.action {
        Action::Savepoint => scope.has(Rule::CleanDeletesSavepoint),
        action => action.has_plan() && instant.is_pending() && scope.has(Rule::CleanDeletesCompactionInput),
    };
    let place = |name: &Name| match name.is_log() && scope.has(Rule::CleanDeletesCompactionInput) {
        true => table.log_place(name),
        false => name.time,
    };
    let replaced = table.replaced(Reader::Named);
    let mut doomed = Vec::new();
    for (group, files) in table.committed_files(Reader::Named) {
        let mut bases = files.iter().filter(|name| name.kind == Kind::Base).map(|name| name.time);
        let keeps_from = match replaced.get(group) {
            Some(time) if *time <= boundary => Time::MAX,
            _ if scope.has(Rule::CleanUnderReader) => bases.rfind(|time| *time <= boundary).unwrap_or(0),
            _ => bases.next_back().unwrap_or(0).min(boundary),
        };
        doomed.extend(files.into_iter().filter(|name| place(name) < keeps_from).cloned());
    }
    doomed.retain(|name| !timeline.iter().filter(spares).any(|holder| holder.files().contains(name)));
    let detail = Detail { files: Some(doomed), target: Some(boundary), ..Detail::default() };
    let instant = world.new_instant(Action::Clean, State::Inflight, detail);
    Decision { next: Task::Execute(instant.requested), locked: vec![Effect::Publish(instant, None)], unlocked: vec![] }
}

/// Under the lock: moves commits to the history, oldest first, for as long as a reader that lists can do without.
pub(super) fn archive(scope: &Scope, world: &World) -> Option<Decision> {
    let (table, timeline) = (&world.table, &world.table.timeline);
    let mut commits: Vec<&Instant> = settled(timeline).collect();
    // The last commit before the earliest pending one stays, or the pending one's files would pass for committed.
    if scope.has(Rule::ArchivePassesPendingInstant) || timeline.commits().count() == commits.len() {
        commits.pop();
    }
    let hides_files = |commit: &Instant| table.files.keys().any(|name| commit.detail.replaced.contains(&name.group));
    let may_go = |commit: &&Instant| {
        (!hides_files(commit) || !scope.has(Rule::ReplacecommitArchivedBeforeClean))
            && timeline.of(Action::Savepoint).all(|savepoint| savepoint.requested != commit.requested)
    };
    let leaving = commits.into_iter().take_while(may_go).filter(|commit| !commit.is_archived);
    let locked: Vec<_> = leaving.map(|c| Effect::Publish(Instant { is_archived: true, ..c.clone() }, None)).collect();
    (!locked.is_empty()).then(|| Decision { locked, ..Decision::default() })
}

/// Under the lock: lists the files of the newest snapshot that no pending commit can still change.
pub(super) fn savepoint(world: &World) -> Option<Decision> {
    let (table, completed) = (&world.table, world.new_time());
    let requested = settled(&table.timeline).last()?.requested;
    let files = table.slices(Reader::Named, requested).values().flat_map(|slice| slice.files()).cloned().collect();
    let detail = Detail { files: Some(files), ..Detail::default() };
    let instant = Instant { requested, ..world.new_instant(Action::Savepoint, State::Completed(completed), detail) };
    let event = Event { requested, completed, change: Change::Savepoint { of: requested } };
    Some(Decision { locked: vec![Effect::Publish(instant, Some(event))], ..Decision::default() })
}

/// An incremental read: the rows of the writes that completed since the checkpoint, which then moves on.
pub(super) fn consume(scope: &Scope, world: &mut World) {
    let timeline = &world.table.timeline;
    let position = |write: &Instant| match scope.has(Rule::IncrementalSkipsHollowCommit) {
        true => write.completed(),
        false => write.completed().and(Some(write.requested)),
    };
    let rows = world.table.snapshot().unwrap_or_default();
    world.feed.edit(|(checkpoint, delivered)| {
        let is_new = |written| timeline.get(written).and_then(position) > Some(*checkpoint);
        delivered.extend(rows.into_iter().filter(|row| is_new(row.written)));
        *checkpoint = timeline.commits().filter_map(position).max().unwrap_or(0);
    });
    world.misstep = invariant::feed(&world.history, 0, world.history.newest(), &world.feed.1);
}
