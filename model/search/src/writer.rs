//! A write: begin from a snapshot, start an instant, write files, commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring_kernel::concurrency::{Footprint, clash, may_be_archived};
use drawstring_kernel::terms::{Action, FileSlice, Instant, InstantTime, Timeline};
use drawstring_kernel::timing::Now;
use drawstring_model::meaning::{Change, Control, Event, Operation, TableType};
use drawstring_model::merge::Version;
use drawstring_model::stored::{Block, Content, Detail, Group, Kind, Name, Written};
use drawstring_model::{Record, Row, RowId, Time, Value};

use crate::scope::{Service, Slip, Write};
use crate::shared::Shared;
use crate::storage::{CLOCK_MS, Payload, model_time};
use crate::view::{View, group, group_id, names_of};
use crate::world::{ActorId, Decision, Request, Task, World};
use crate::{index, recovery};

/// Stands for the requested time in what is planned before there is one.
const UNSTAMPED: Time = Time::MAX;

#[derive(Clone, Debug, PartialEq, Hash)]
enum Output {
    Base { rows: Vec<Row>, previous: Time },
    Log(RowId, Version),
}

/// A write, as planned from its snapshot.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Transaction {
    write: Write,
    seen: Shared<Timeline>,
    requested: Option<InstantTime>,
    /// The file to write, in a new group if none is named.
    output: Option<(Option<Group>, Output)>,
    replaced: Vec<Group>,
    inserted: Option<RowId>,
    folded: BTreeSet<RowId>,
}

/// The group that the instant requested at `time` opens.
pub(crate) fn new_group(time: Time) -> Group {
    group(&format!("g{time}"))
}

/// Pins a snapshot, without the lock, and plans the write from it.
pub(crate) fn begin(view: &View, world: &mut World, write: Write) -> Decision {
    world.operations_left -= 1;
    // To forget what no check looks at makes states equal.
    let (mut seen, archives) = (view.loaded.clone(), view.scope.services.contains(&Service::Archival));
    seen.retain(|one| one.action == Action::Restore || (one.action.writes_files() && (one.is_completed() || archives)));
    let mut plan = Transaction {
        write,
        seen: Shared::new(seen),
        requested: None,
        output: None,
        replaced: Vec::new(),
        inserted: None,
        folded: BTreeSet::new(),
    };
    let mut slices = view.slices();
    let record = match write.operation() {
        Operation::Delete(mut ids) => Record::delete(ids.remove(0)),
        Operation::Upsert(mut records) => records.remove(0),
        Operation::Overwrite(mut records) => {
            plan.replaced = slices.drain(..).map(|slice| group(&slice.file_id)).collect();
            records.remove(0)
        }
        other => unreachable!("no write of a scope is {other:?}"),
    };
    let version = Version::of(&record, record.id(), UNSTAMPED);
    match view.scope.config.control {
        Control::NonBlocking => plan.append_to_bucket(view, record.id(), version),
        Control::Optimistic => plan.look_up(view, &slices, record.id(), version),
    }
    if let Some(slip @ (Slip::TimeWithoutLock | Slip::TimePublishedLate)) = view.scope.slip {
        plan.requested = Some(Now { timeline: view.loaded, floor: world.issued, clock_ms: CLOCK_MS }.next_time());
        world.issued = plan.requested.filter(|_| slip == Slip::TimePublishedLate);
    }
    Decision::default().then(Task::StartWrite(Shared::new(plan)))
}

impl Transaction {
    /// Each key has a bucket. A bucket whose group was replaced goes on under the next file id.
    fn append_to_bucket(&mut self, view: &View, id: &RowId, version: Version) {
        let (replaced, bucket) = (view.replaced(), |generation| group(&format!("bucket-{}-{generation}", id.key)));
        let is_spent = |group: Group| replaced.contains_key(&group_id(&group)) || self.replaced.contains(&group);
        let generation = view.scope.protocol.first_unspent(&|generation| is_spent(bucket(generation)));
        self.output = Some((Some(bucket(generation)), Output::Log(id.clone(), version)));
    }

    fn look_up(&mut self, view: &View, slices: &[FileSlice], id: &RowId, version: Version) {
        let merged = |slice| view.merge(&names_of(slice)).unwrap_or_default();
        let find = |slice| Some((slice, merged(slice).into_iter().find(|(key, _)| key == id)?.1));
        let (holder, current) = slices.iter().find_map(find).unzip();
        let is_live = current.as_ref().is_some_and(|current| current.row().is_some());
        if !is_live && version.row().is_none() {
            return;
        }
        if let (Some(slice), true) = (holder, is_live && view.scope.config.table_type == TableType::MergeOnRead) {
            self.output = Some((Some(group(&slice.file_id)), Output::Log(id.clone(), version)));
            return;
        }
        // A copy-on-write update, an insert, or a key that hits a tombstone: each makes a base file.
        let small = || slices.iter().find(|slice| slice.logs.is_empty() && self.write == Write::FillWithSecond);
        let slice = holder.or_else(small);
        let stored = slice.map(merged).unwrap_or_default();
        let mut rows: Vec<Row> = stored.iter().filter_map(|(_, version)| version.row().cloned()).collect();
        if current.is_none_or(|current| !view.holds_off(&current, &version)) {
            rows.retain(|row| row.id != *id);
            rows.extend(version.row().cloned());
        }
        self.inserted = (!is_live && self.write != Write::OverwriteWithSecond).then(|| id.clone());
        self.folded = stored.into_iter().map(|(key, _)| key).chain([id.clone()]).collect();
        let previous = slice.and_then(|slice| slice.base.as_ref()).map_or(0, |base| model_time(base.time()));
        self.output = Some((slice.map(|slice| group(&slice.file_id)), Output::Base { rows, previous }));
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
        let name = Name {
            group: group.clone().unwrap_or_else(|| new_group(time)),
            time,
            kind,
            path: Value::Null,
            slice: None,
        };
        Some((Written { name, size: 0, previous }, content))
    }

    fn action(&self, view: &View) -> Action {
        match view.scope.config.table_type {
            _ if self.write == Write::OverwriteWithSecond => Action::ReplaceCommit,
            TableType::CopyOnWrite => Action::Commit,
            TableType::MergeOnRead => Action::DeltaCommit,
        }
    }
}

/// Under the lock: takes a time, starts the heartbeat and publishes the instant. Then the files.
pub(crate) fn start(view: &View, world: &mut World, me: ActorId, plan: &Transaction) -> Decision {
    let mut decision = Decision::on(view);
    let time = plan.requested.unwrap_or_else(|| view.scope.protocol.requested_time(decision.now()));
    world.heartbeats.insert(time, me);
    let Decision { change, timeline, .. } = &mut decision;
    let instant = change.request(timeline, time, plan.action(view), Shared::default());
    change.start(timeline, &instant, Shared::default());
    let file = plan.file(model_time(time));
    decision.unlocked.extend(file.map(|(file, content)| Request::Put(file.name, Arc::new(content))));
    decision.then(Task::CommitWrite(Shared::new(Transaction { requested: Some(time), ..plan.clone() })))
}

/// Under the lock: checks, takes a completion time and publishes it. A write that aborts leaves the rest to rollback.
pub(crate) fn commit(view: &View, world: &mut World, me: ActorId, plan: &Transaction) -> Decision {
    let (protocol, time) = (&view.scope.protocol, plan.requested.unwrap_or_default());
    let instant = Instant::pending(time, plan.action(view), drawstring_kernel::terms::State::Inflight);
    let written = plan.file(model_time(time)).map(|(file, _)| file).into_iter().collect();
    let detail = Detail { written, replaced: plan.replaced.clone(), ..Detail::default() };
    let mut decision = Decision::on(view);
    if !recovery::is_still_owned(view, world, me, &instant, time)
        || protocol.restore_since(&plan.seen, view.loaded).is_some()
        || has_conflict(view, plan, &footprint(&detail, plan.write == Write::OverwriteWithSecond))
    {
        return Decision::default();
    }
    let floor = index::mirror_commit(&mut decision, view, time, &detail).max(world.issued);
    let completion = protocol.completion_time(Now { floor, ..decision.now() });
    let snapshot = model_time(plan.seen.checkpoint().unwrap_or_default());
    let event = Event::write(snapshot, model_time(time), model_time(completion), plan.write.operation());
    let content = Payload::of(detail, Some(event.folding(plan.folded.clone()).forgetting_deletes()));
    decision.change.complete(&mut decision.timeline, &instant, completion, content);
    if view.scope.slip == Some(Slip::CompletionWithoutLock) {
        world.issued = Some(completion);
        decision.unlocked = decision.change.steps.drain(..).flatten().map(Request::Apply).collect();
    }
    decision
}

fn footprint(detail: &Detail, overwrites: bool) -> Footprint {
    let groups =
        |is_log| detail.written.iter().filter(move |it| it.name.is_log() == is_log).map(|it| group_id(&it.name.group));
    let planned = detail.files.iter().flatten().map(|name| group_id(&name.group));
    let mut footprint = Footprint {
        logged: groups(true).collect(),
        based: groups(false).chain(planned).collect(),
        replaced: detail.replaced.iter().map(group_id).collect(),
        overwrites,
        ..Footprint::default()
    };
    footprint.partitions = footprint.groups().map(|(partition, _)| partition.clone()).collect();
    footprint
}

fn has_conflict(view: &View, plan: &Transaction, ours: &Footprint) -> bool {
    let (protocol, control) = (view.scope.protocol.as_ref(), view.scope.control());
    let whole = if may_be_archived(&plan.seen, view.loaded) { view.with_history() } else { view.timeline.clone() };
    let concurrent = whole.commits().filter(|commit| protocol.is_concurrent(&plan.seen, commit));
    let plans = view.loaded.pending().filter(|one| one.is_pending_plan());
    concurrent.chain(plans).any(|other| {
        let theirs = if other.is_completed() { view.result(other) } else { view.plan(other) };
        let change = theirs.event.as_ref().map(|event| &event.change);
        let overwrites = matches!(change, Some(Change::Write { operation: Operation::Overwrite(_), .. }));
        let new_key = plan.inserted.as_ref().filter(|_| other.is_write() && protocol.compares_new_keys(control));
        let write = (plan.requested.unwrap_or_default(), ours);
        clash(protocol, write, (other, &footprint(&theirs.detail, overwrites)), control).is_some()
            || new_key.is_some_and(|id| has_inserted(view, &theirs.detail, id))
    })
}

/// Whether a base file of a commit has a row of its own for `id`. A file that was cleaned meanwhile may have had.
fn has_inserted(view: &View, commit: &Detail, id: &RowId) -> bool {
    commit.written.iter().map(|file| &file.name).filter(|name| name.kind == Kind::Base).any(|name| {
        let rows = view.live_rows(std::slice::from_ref(name)).ok();
        rows.is_none_or(|rows| rows.iter().any(|row| row.id == *id && row.written == name.time))
    })
}
