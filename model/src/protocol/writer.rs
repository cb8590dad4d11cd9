//! A write: begin from a snapshot, start an instant, write files, commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::rules::Rule;
use super::scope::{Scope, Write};
use super::world::{ActorId, Decision, Effect, Shared, Task, World};
use crate::meaning::{Control, Event, Operation, TableType};
use crate::merge::Version;
use crate::stored::{Action, Block, Content, Detail, Group, Instant, Kind, Name, Reader, Slice, State, Table, Written};
use crate::{Record, Row, RowId, Time, Value};

/// Stands for the requested time in what is planned before there is one.
const UNSTAMPED: Time = Time::MAX;

#[derive(Clone, Debug, PartialEq, Hash)]
enum Output {
    Base { rows: Vec<Row>, previous: Time },
    Log(RowId, Version),
}

/// A write, as planned from its snapshot.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) struct Transaction {
    pub write: Write,
    /// The newest completion time in the snapshot.
    snapshot: Time,
    pub requested: Option<Time>,
    /// The file to write, in a new group if none is named.
    output: Option<(Option<Group>, Output)>,
    replaced: Vec<Group>,
    inserted: Option<RowId>,
    folded: BTreeSet<RowId>,
}

fn group(id: String) -> Group {
    Group { partition: "".into(), id: id.into() }
}

/// The group that the instant requested at `time` opens.
pub(super) fn new_group(time: Time) -> Group {
    group(format!("g{time}"))
}

/// Every key that the files of a slice mention.
pub(super) fn keys_of(table: &Table, slice: &Slice) -> BTreeSet<RowId> {
    let base = table.base_rows(slice).unwrap_or_default().iter().map(|row| &row.id);
    base.chain(table.log_records(slice, Time::MAX).unwrap_or_default().into_keys()).cloned().collect()
}

/// Pins a snapshot, without the lock, and plans the write from it.
pub(super) fn begin(scope: &Scope, world: &mut World, write: Write) -> Decision {
    let table = &world.table;
    let mut plan = Transaction {
        write,
        snapshot: table.timeline.newest_completion(),
        requested: None,
        output: None,
        replaced: Vec::new(),
        inserted: None,
        folded: BTreeSet::new(),
    };
    let record = match write.operation() {
        Operation::Delete(mut ids) => Record::delete(ids.remove(0)),
        Operation::Upsert(mut records) => records.remove(0),
        Operation::Overwrite(mut records) => {
            plan.replaced = table.slices(Reader::Named, Time::MAX).into_keys().cloned().collect();
            records.remove(0)
        }
        other => unreachable!("no write of a scope is {other:?}"),
    };
    let version = match Version::of(&record, record.id(), UNSTAMPED) {
        Version::Tombstone(_) if !scope.has(Rule::StaleDeleteWins) => Version::Tombstone(None),
        version => version,
    };
    match scope.config.control {
        Control::NonBlocking => plan.append_to_bucket(scope, table, record.id(), version),
        Control::Optimistic => plan.look_up(table, record.id(), version),
    }
    if !scope.has(Rule::InstantTimeCollision) || !scope.has(Rule::InstantPublishedLate) {
        plan.requested = Some(world.new_time());
        world.issued = if scope.has(Rule::InstantTimeCollision) { world.new_time() } else { 0 };
    }
    Decision { next: Task::StartWrite(Shared::new(plan)), ..Decision::default() }
}

impl Transaction {
    /// Each key has a bucket. A bucket whose group was replaced goes on under the next file id.
    fn append_to_bucket(&mut self, scope: &Scope, table: &Table, id: &RowId, version: Version) {
        let replaced = table.replaced(Reader::Named);
        let is_free = |group: &Group| !replaced.contains_key(group) && !self.replaced.contains(group);
        let mut groups = (0..).map(|generation| group(format!("bucket-{}-{generation}", id.key)));
        let bucket = groups.find(|group| is_free(group) || !scope.has(Rule::ReplacedFileIdReused));
        self.output = Some((bucket, Output::Log(id.clone(), version)));
    }

    fn look_up(&mut self, table: &Table, id: &RowId, version: Version) {
        let mode = table.config.merge_mode;
        let mut slices = table.slices(Reader::Named, Time::MAX);
        slices.retain(|group, _| !self.replaced.contains(group));
        let holder = slices.iter().find(|(_, slice)| keys_of(table, slice).contains(id));
        let current = holder.and_then(|(_, slice)| {
            let base = table.base_rows(slice).ok()?.iter().find(|row| row.id == *id);
            mode.merge(base, table.log_records(slice, Time::MAX).ok()?.remove(id).unwrap_or_default())
        });
        let is_live = current.as_ref().is_some_and(|current| current.row().is_some());
        if !is_live && version.row().is_none() {
            return;
        }
        if let (Some((group, _)), true) = (holder, is_live && table.config.table_type == TableType::MergeOnRead) {
            self.output = Some((Some(Group::clone(group)), Output::Log(id.clone(), version)));
            return;
        }
        // A copy-on-write update, an insert, or a key that hits a tombstone: each makes a base file.
        let small = || slices.iter().find(|(_, slice)| slice.logs.is_empty() && self.write == Write::FillWithSecond);
        let (group, slice) = holder.or_else(small).map(|(group, slice)| (Group::clone(group), slice.clone())).unzip();
        let slice = slice.unwrap_or_default();
        let mut rows = table.merge(&slice, Time::MAX).unwrap_or_default();
        if current.is_none_or(|current| mode.replaces(&current, &version)) {
            rows.retain(|row| row.id != *id);
            rows.extend(version.row().cloned());
        }
        self.inserted = (!is_live && self.write != Write::OverwriteWithSecond).then(|| id.clone());
        self.folded = keys_of(table, &slice).into_iter().chain([id.clone()]).collect();
        self.output = Some((group, Output::Base { rows, previous: slice.base.map_or(0, |base| base.time) }));
    }

    fn file(&self, time: Time) -> Option<(Written, Content)> {
        let (group, output) = self.output.as_ref()?;
        let stamped =
            |row: &Row| Row { written: if row.written == UNSTAMPED { time } else { row.written }, ..row.clone() };
        let (kind, previous, content) = match output {
            Output::Base { rows, previous } => {
                (Kind::Base, *previous, Content::Rows(rows.iter().map(stamped).collect()))
            }
            Output::Log(id, version) => {
                let version = version.row().map_or_else(|| version.clone(), |row| Version::Live(stamped(row)));
                let block = Block::Records { instant: time, supersedes: vec![], records: vec![(id.clone(), version)] };
                (Kind::Log { version: 1 }, 0, Content::Blocks(vec![block]))
            }
        };
        let name = Name { group: group.clone().unwrap_or_else(|| new_group(time)), time, kind, path: Value::Null };
        Some((Written { name, size: 0, previous }, content))
    }

    /// Whether a restore is under way, or has followed the snapshot.
    fn is_across_restore(&self, scope: &Scope, world: &World) -> bool {
        let mut restores = world.table.timeline.of(Action::Restore);
        scope.has(Rule::WriteAcrossRestore) && restores.any(|r| r.completed().is_none_or(|time| time > self.snapshot))
    }
}

/// Under the lock: takes a time above every other, starts the heartbeat and publishes the instant. Then the files.
pub(super) fn start(scope: &Scope, world: &mut World, me: ActorId, plan: &Transaction) -> Decision {
    if plan.is_across_restore(scope, world) {
        return Decision::default();
    }
    let time = plan.requested.unwrap_or_else(|| world.new_time());
    let instant = Instant { requested: time, ..world.new_instant(Action::Write, State::Inflight, Detail::default()) };
    world.heartbeats.insert(time, me);
    Decision {
        locked: vec![Effect::Publish(instant, None)],
        unlocked: plan
            .file(time)
            .into_iter()
            .map(|(file, content)| Effect::Put(file.name, Arc::new(content)))
            .collect(),
        next: Task::CommitWrite(Shared::new(Transaction { requested: Some(time), ..plan.clone() })),
    }
}

/// Under the lock: checks, takes a completion time and publishes it. A write that aborts leaves the rest to rollback.
pub(super) fn commit(scope: &Scope, world: &mut World, me: ActorId, plan: &Transaction) -> Decision {
    let time = plan.requested.expect("a write commits after it starts");
    let written = plan.file(time).map(|(file, _)| file).into_iter().collect();
    let detail = Arc::new(Detail { written, replaced: plan.replaced.clone(), ..Detail::default() });
    let completed = world.new_time();
    let instant = Instant {
        requested: time,
        action: Action::Write,
        state: State::Completed(completed),
        is_archived: false,
        detail,
    };
    let conflicts = |other: &Instant| other.requested != time && conflicts(scope, &world.table, plan, &instant, other);
    if !is_still_ours(scope, world, me, time)
        || plan.is_across_restore(scope, world)
        || world.table.timeline.iter().any(conflicts)
    {
        return Decision::default();
    }
    let event = Event::write(plan.snapshot, time, completed, plan.write.operation()).folding(plan.folded.clone());
    let effects = vec![Effect::Publish(instant, Some(event.forgetting_deletes()))];
    if scope.has(Rule::CompletionTimeGoesBackwards) {
        return Decision { locked: effects, ..Decision::default() };
    }
    world.issued = completed;
    Decision { unlocked: effects, ..Decision::default() }
}

/// An instant may complete only while it is pending, its heartbeat has never lapsed and no rollback is undoing it.
pub(super) fn is_still_ours(scope: &Scope, world: &World, me: ActorId, time: Time) -> bool {
    let timeline = &world.table.timeline;
    let Some(instant) = timeline.get(time).filter(|instant| instant.state == State::Inflight) else { return false };
    let guard =
        if instant.action == Action::Write { Rule::CommitDuringOwnRollback } else { Rule::CompactionPlanRunTwice };
    let is_undone = scope.has(Rule::LiveWriterRolledBack) && timeline.rollbacks_of(time).any(Instant::is_pending);
    !scope.has(guard) || (world.heartbeats.get(&time) == Some(&me) && !is_undone)
}

/// Whether `other` forbids the commit `ours`.
fn conflicts(scope: &Scope, table: &Table, plan: &Transaction, ours: &Instant, other: &Instant) -> bool {
    let is_concurrent = match other.completed() {
        None => other.action.has_plan(),
        Some(completed) if scope.has(Rule::ConflictWindowMissesOlderInstant) => completed > plan.snapshot,
        Some(_) => table
            .timeline
            .commits()
            .all(|seen| seen.completed() > Some(plan.snapshot) || seen.requested < other.requested),
    };
    let theirs = || other.touched().chain(other.files().iter().map(|name| &name.group));
    let meets = is_concurrent && ours.touched().any(|group| theirs().any(|their| their == group));
    let makes_base = ours.detail.written.iter().any(|file| file.name.kind == Kind::Base);
    match other.action {
        Action::Write if is_concurrent => {
            let replaces = !ours.detail.replaced.is_empty() || !other.detail.replaced.is_empty();
            let writes = |instant: &Instant| !instant.detail.written.is_empty();
            (meets && scope.config.control == Control::Optimistic && scope.has(Rule::NoConflictCheck))
                || (replaces && writes(ours) && writes(other) && scope.has(Rule::DoubleInsertOverwrite))
                || (plan.inserted.as_ref().is_some_and(|id| has_inserted(table, other, id))
                    && scope.has(Rule::ConcurrentInsertSameKey))
        }
        // A log lands in the right slice whenever it completes. A base file would be hidden by the compaction's.
        Action::Compaction => {
            meets && makes_base && other.requested > ours.requested && scope.has(Rule::LogStraddlesCompaction)
        }
        Action::LogCompaction => meets && makes_base && scope.has(Rule::LogCompactionReordersWrite),
        Action::Clustering => meets && scope.has(Rule::UpdateLostToClustering),
        _ => false,
    }
}

/// Whether a base file of `commit` has a row of its own for `id`. A file that was cleaned meanwhile may have had.
fn has_inserted(table: &Table, commit: &Instant, id: &RowId) -> bool {
    commit.detail.written.iter().filter(|file| file.name.kind == Kind::Base).any(|file| {
        let rows = table.base_rows(&Slice { base: Some(&file.name), logs: Vec::new() }).ok();
        rows.is_none_or(|rows| rows.iter().any(|row| row.id == *id && row.written == commit.requested))
    })
}
