//! Compaction, log compaction and clustering: plan, claim, rewrite, commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::rules::Rule;
use super::scope::Scope;
use super::world::{ActorId, Decision, Effect, Shared, Task, World, in_state};
use super::writer::{is_still_ours, keys_of, new_group};
use crate::meaning::{Change, Event};
use crate::stored::{Action, Block, Content, Detail, Group, Instant, Kind, Name, Reader, Slice, State, Table, Written};
use crate::{Time, Value};

/// Under the lock: a plan holds the current slice of each group that has work and is in no other pending plan.
pub(super) fn plan(scope: &Scope, world: &World, action: Action) -> Option<Decision> {
    let (table, timeline) = (&world.table, &world.table.timeline);
    let plans = || timeline.pending().filter(|instant| instant.action.has_plan());
    let mut files = Vec::new();
    for (group, mut slice) in table.slices(Reader::Named, Time::MAX) {
        if !scope.has(Rule::ArchivedCompletionTimeNotFound) {
            slice.logs.retain(|log| timeline.get(log.time).is_some_and(|writer| !writer.is_archived));
        }
        let has_work = action == Action::Clustering || !slice.logs.is_empty();
        if has_work && !plans().flat_map(Instant::files).any(|name| name.group == *group) {
            files.extend(slice.files().filter(|name| action != Action::LogCompaction || name.is_log()).cloned());
        }
    }
    let detail = (!files.is_empty()).then(|| Detail { files: Some(files), ..Detail::default() })?;
    let instant = world.new_instant(action, State::Requested, detail);
    Some(Decision { locked: vec![Effect::Publish(instant, None)], ..Decision::default() })
}

/// A plan that is waiting, that nobody is running and that no rollback is undoing.
pub(super) fn is_claimable(world: &World, plan: &Instant) -> bool {
    plan.action.has_plan()
        && plan.state == State::Requested
        && !world.heartbeats.contains_key(&plan.requested)
        && !world.table.timeline.rollbacks_of(plan.requested).any(Instant::is_pending)
}

fn inputs(plan: &Instant) -> BTreeMap<&Group, Slice<'_>> {
    let mut slices: BTreeMap<&Group, Slice> = BTreeMap::new();
    for name in plan.files() {
        let slice = slices.entry(&name.group).or_default();
        if name.is_log() { slice.logs.push(name) } else { slice.base = Some(name) }
    }
    slices
}

/// Under the lock: claims the plan by starting its heartbeat. Then writes its files, under a token of this attempt.
pub(super) fn claim(world: &mut World, me: ActorId, plan: &Instant) -> Decision {
    world.heartbeats.insert(plan.requested, me);
    let (table, time) = (&world.table, plan.requested);
    let attempt = Value::Int(table.timeline.rollbacks_of(time).count() as i64);
    let file = |group: &Group, kind, previous, content| {
        let name = Name { group: group.clone(), time, kind, path: attempt.clone() };
        (Written { name, size: 0, previous }, content)
    };
    let rows = |slice: &Slice| table.merge(slice, Time::MAX).unwrap_or_default();
    let (slices, mut detail) = (inputs(plan), Detail::clone(&plan.detail));
    let each = slices.iter();
    let outputs: Vec<(Written, Content)> = match plan.action {
        Action::Compaction => {
            each.map(|(g, s)| file(g, Kind::Base, s.base.map_or(0, |base| base.time), Content::Rows(rows(s)))).collect()
        }
        Action::LogCompaction => {
            each.map(|(g, s)| file(g, Kind::Log { version: 1 }, 0, one_log(table, s, time))).collect()
        }
        _ => {
            detail.replaced = slices.keys().copied().cloned().collect();
            vec![file(&new_group(time), Kind::Base, 0, Content::Rows(slices.values().flat_map(rows).collect()))]
        }
    };
    detail.written = outputs.iter().map(|(file, _)| file.clone()).collect();
    Decision {
        locked: vec![Effect::Publish(in_state(plan, State::Inflight), None)],
        unlocked: outputs.into_iter().map(|(file, content)| Effect::Put(file.name, Arc::new(content))).collect(),
        next: Task::CommitRewrite(Shared::new(Instant { detail: Arc::new(detail), ..plan.clone() })),
    }
}

fn one_log(table: &Table, slice: &Slice, instant: Time) -> Content {
    let records = table.log_records(slice, Time::MAX).unwrap_or_default().into_iter();
    let survivors = records.filter_map(|(id, all)| Some((id.clone(), table.config.merge_mode.survivor(all)?.clone())));
    let supersedes = slice.logs.iter().map(|log| log.time).collect();
    Content::Blocks(vec![Block::Records { instant, supersedes, records: survivors.collect() }])
}

/// Under the lock. There is no conflict to check: writers yield to plans.
pub(super) fn commit(scope: &Scope, world: &World, me: ActorId, done: &Instant) -> Decision {
    if !is_still_ours(scope, world, me, done.requested) {
        return Decision::default();
    }
    let keys: BTreeSet<_> = inputs(done).values().flat_map(|slice| keys_of(&world.table, slice)).collect();
    let change = match done.action {
        Action::LogCompaction => Change::CompactLogs { merged: keys },
        _ => Change::Compact { folded: keys },
    };
    let event = Event { requested: done.requested, completed: world.new_time(), change };
    Decision {
        locked: vec![Effect::Publish(in_state(done, State::Completed(event.completed)), Some(event))],
        ..Decision::default()
    }
}
