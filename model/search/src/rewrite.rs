//! Compaction, log compaction and clustering: plan, claim, rewrite, commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring_kernel::failure::Claim;
use drawstring_kernel::terms::{Action, Instant, InstantTime, State};
use drawstring_kernel::timing::Now;
use drawstring_model::meaning::{Change, Event};
use drawstring_model::stored::{Block, Content, Detail, Group, Kind, Name, Written};
use drawstring_model::{RowId, Value};

use crate::shared::Shared;
use crate::storage::{Payload, model_time};
use crate::view::{View, names_of};
use crate::world::{ActorId, Decision, Request, Task, World};
use crate::writer::new_group;
use crate::{index, recovery};

/// One run of a plan, once it has written its files.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Run {
    instant: Instant,
    /// The newest time on the timeline when it was claimed.
    claimed_at: InstantTime,
    detail: Detail,
    keys: BTreeSet<RowId>,
}

/// Under the lock: a plan holds the current slice of each group that has work and is in no other pending plan.
pub(crate) fn plan(view: &View, action: Action) -> Option<Decision> {
    let (protocol, mut slices) = (&view.scope.protocol, view.slices());
    if action != Action::Clustering {
        slices = protocol.compaction_inputs(slices);
    }
    let plans: Vec<_> = view.loaded.pending().filter(|one| one.is_pending_plan()).map(|one| view.plan(one)).collect();
    let is_taken =
        |group: &Group| plans.iter().any(|plan| plan.detail.files.iter().flatten().any(|it| it.group == *group));
    let mut files: Vec<_> = slices.iter().flat_map(names_of).filter(|name| !is_taken(&name.group)).collect();
    if action == Action::LogCompaction {
        files.retain(|name| name.is_log() && protocol.may_compact_logs(view.loaded));
    }
    let detail = (!files.is_empty()).then(|| Detail { files: Some(files), ..Detail::default() })?;
    let mut decision = Decision::on(view);
    let time = decision.now().next_time();
    decision.change.request(&mut decision.timeline, time, action, Payload::of(detail, None));
    Some(decision)
}

/// Under the lock: claims the plan by starting its heartbeat. Then writes its files, under a token of this run.
pub(crate) fn claim(view: &View, world: &mut World, me: ActorId, plan: &Instant) -> Option<Decision> {
    plan.file(State::Requested)?;
    let is_being_undone = recovery::aimed_at(view, plan.time, plan.time).is_some_and(|it| !it.is_completed());
    match view.scope.protocol.claim(plan, world.owner_of(plan), is_being_undone) {
        Claim::Take => {}
        Claim::RollBackFirst if !is_being_undone => return Some(recovery::roll_back(view, plan, false)),
        _ => return None,
    }
    world.heartbeats.insert(plan.time, me);
    let run = world.runs.entry(plan.time).and_modify(|run| *run += 1).or_default();
    let (time, token) = (model_time(plan.time), Value::Int(i64::from(*run)));
    let file = |group: &Group, kind, previous, content| {
        (
            Written {
                name: Name { group: group.clone(), time, kind, path: token.clone(), slice: None },
                size: 0,
                previous,
            },
            content,
        )
    };
    let mut detail = Detail::clone(&view.plan(plan).detail);
    let inputs = detail.files.clone().unwrap_or_default();
    let slices = || inputs.chunk_by(|a, b| a.group == b.group);
    let (merged, rows) =
        (|files| view.merge(files).unwrap_or_default(), |files| view.live_rows(files).unwrap_or_default());
    let outputs: Vec<(Written, Content)> = match plan.action {
        Action::Compaction => {
            let previous = |first: &Name| if first.is_log() { 0 } else { first.time };
            slices().map(|it| file(&it[0].group, Kind::Base, previous(&it[0]), Content::Rows(rows(it)))).collect()
        }
        Action::LogCompaction => slices()
            .map(|logs| {
                let supersedes = logs.iter().map(|log| log.time).collect();
                let block = Block::Records { instant: time, supersedes, records: merged(logs) };
                file(&logs[0].group, Kind::Log { version: 1 }, 0, Content::Blocks(vec![block]))
            })
            .collect(),
        _ => {
            detail.replaced = slices().map(|files| files[0].group.clone()).collect();
            vec![file(&new_group(time), Kind::Base, 0, Content::Rows(slices().flat_map(rows).collect()))]
        }
    };
    detail.written = outputs.iter().map(|(file, _)| file.clone()).collect();
    let mut decision = Decision::on(view);
    let instant = decision.change.start(&mut decision.timeline, plan, Shared::default());
    decision.unlocked = outputs.into_iter().map(|(file, content)| Request::Put(file.name, Arc::new(content))).collect();
    let (claimed_at, keys) = (view.loaded.newest_time()?, slices().flat_map(merged).map(|(key, _)| key).collect());
    Some(decision.then(Task::CommitRewrite(Shared::new(Run { instant, claimed_at, detail, keys }))))
}

/// Under the lock. There is no conflict to check: writers yield to plans.
pub(crate) fn commit(view: &View, world: &World, me: ActorId, run: &Run) -> Decision {
    let Run { instant, claimed_at, detail, keys } = run.clone();
    if !recovery::is_still_owned(view, world, me, &instant, claimed_at) {
        return Decision::default();
    }
    let change = match instant.action {
        Action::LogCompaction => Change::CompactLogs { merged: keys },
        _ => Change::Compact { folded: keys },
    };
    let mut decision = Decision::on(view);
    let floor = index::mirror_commit(&mut decision, view, instant.time, &detail);
    let completion = view.scope.protocol.completion_time(Now { floor, ..decision.now() });
    let event = Event { requested: model_time(instant.time), completed: model_time(completion), change };
    decision.change.complete(&mut decision.timeline, &instant, completion, Payload::of(detail, Some(event)));
    decision
}
