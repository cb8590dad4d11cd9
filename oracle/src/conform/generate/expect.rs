//! The outcomes that the model allows after each step of a script.
//!
//! An implementation has four freedoms: it may pin its snapshot at `begin` or at `write`, it may abort a commit that
//! had company in its partitions, and on merge-on-read any write may fold a key's logs, and may forget deletes.

use std::collections::{BTreeMap, BTreeSet};

use drawstring_model::meaning::{self, Change, Control, Event, History, Race, TableType};
use drawstring_model::{Record, RowId, Time, Value};

use crate::conform::trace::{Action, Allowed, Operation, Row, Setup, Step};

/// One way in which the script may have gone so far.
#[derive(Clone)]
struct Run {
    pins_at_begin: bool,
    aborted: BTreeSet<String>,
    history: History,
}

/// The step at `index` is requested at this time, and completes just after.
fn time(index: usize) -> Time {
    2 * index as Time + 1
}

fn id(row: &Row) -> RowId {
    RowId::new(row.0.as_str(), row.1.as_str())
}

fn meaning_of(operation: Operation, rows: &[Row]) -> meaning::Operation {
    let record = |row: &Row| match (row.2, row.3) {
        (ord, Some(val)) => Record::put(id(row), ord.map_or(Value::Null, Value::Int), val),
        (ord, None) => Record::Delete { id: id(row), ordering: ord.map(Value::Int) },
    };
    let records = rows.iter().map(record).collect();
    match operation {
        Operation::Upsert => meaning::Operation::Upsert(records),
        Operation::Insert | Operation::BulkInsert => meaning::Operation::Insert(records),
        Operation::Delete => meaning::Operation::Delete(rows.iter().map(id).collect()),
        Operation::InsertOverwrite => meaning::Operation::Overwrite(records),
        Operation::InsertOverwriteTable => meaning::Operation::OverwriteTable(records),
        Operation::DeletePartition => {
            meaning::Operation::DropPartitions(rows.iter().map(|row| id(row).partition).collect())
        }
    }
}

/// A row of the model as a trace writes it.
pub(in crate::conform) fn row_of(row: &drawstring_model::Row) -> Row {
    let number = |value: &Value| if let Value::Int(number) = value { Some(*number) } else { None };
    Row(row.id.partition.to_string(), row.id.key.to_string(), number(&row.ordering), number(&row.payload))
}

struct Script<'a> {
    setup: Setup,
    actions: &'a [Action],
    every_key: BTreeSet<RowId>,
}

pub(super) fn steps(setup: Setup, actions: &[Action]) -> Vec<Step> {
    let rows =
        || actions.iter().flat_map(|action| if let Action::Write { rows, .. } = action { &rows[..] } else { &[] });
    // A global index may keep a key in a partition other than the one that a write names.
    let every_key = rows().flat_map(|one| rows().map(|other| RowId::new(one.0.as_str(), other.1.as_str()))).collect();
    let script = Script { setup, actions, every_key };
    let pins = [false, true].into_iter().filter(|at_begin| !at_begin || actions.iter().any(|a| a.txn().is_some()));
    let start = |pins_at_begin| Run { pins_at_begin, aborted: BTreeSet::new(), history: History::new(setup.config()) };
    let (mut runs, mut before): (Vec<Run>, _) = (pins.map(start).collect(), Vec::new());
    let mut steps = Vec::new();
    for (index, action) in actions.iter().enumerate() {
        runs = runs.iter().flat_map(|run| script.continuations(run, index)).collect();
        let mut allowed = outcomes(&runs);
        allowed.extend(script.with_ids_reused(&allowed, index));
        let is_new = allowed != std::mem::replace(&mut before, allowed.clone());
        steps.push(Step { action: action.clone(), allowed: if is_new { allowed } else { Vec::new() } });
    }
    steps
}

impl Script<'_> {
    fn continuations(&self, run: &Run, index: usize) -> Vec<Run> {
        match &self.actions[index] {
            Action::Write { txn: None, .. } => self.committed(run, index, index, index),
            Action::Commit { txn } => {
                let own: Vec<usize> = (0..index).filter(|earlier| self.actions[*earlier].txn() == Some(txn)).collect();
                let [.., begin, write] = own[..] else { return vec![run.clone()] };
                let mut runs = self.committed(run, if run.pins_at_begin { begin } else { write }, write, index);
                if self.may_abort(run, own[0], write, index) {
                    runs.push(Run { aborted: run.aborted.iter().chain([txn]).cloned().collect(), ..run.clone() });
                }
                runs
            }
            Action::Compact | Action::Cluster | Action::Finish => {
                let plans = [Action::ScheduleCompaction, Action::StartCompaction, Action::StartClustering];
                let last = self.last(index, &[&plans[..], &[Action::Compact, Action::Finish]].concat());
                let plan = last.filter(|plan| plans.contains(&self.actions[*plan]));
                let event = |requested| Event {
                    requested,
                    completed: time(index) + 1,
                    change: Change::Compact { folded: BTreeSet::new() },
                };
                plan.into_iter().chain([index]).flat_map(|plan| self.recorded(run, event(time(plan)), true)).collect()
            }
            Action::Restore => {
                let Some(savepoint) = self.last(index, &[Action::Savepoint]) else { return vec![run.clone()] };
                let change = Change::Restore { to: time(savepoint) };
                let restore = Event { requested: time(index), completed: time(index) + 1, change };
                let count = |is: fn(&Action) -> bool| self.actions[..index].iter().filter(|action| is(action)).count();
                let may_refuse =
                    count(|a| matches!(a, Action::Begin { .. })) > count(|a| matches!(a, Action::Commit { .. }));
                self.recorded(run, restore, false).into_iter().chain(may_refuse.then(|| run.clone())).collect()
            }
            _ => vec![run.clone()],
        }
    }

    fn last(&self, before: usize, among: &[Action]) -> Option<usize> {
        self.actions[..before].iter().rposition(|action| among.contains(action))
    }

    fn committed(&self, run: &Run, pinned: usize, write: usize, commit: usize) -> Vec<Run> {
        let Action::Write { operation, rows, .. } = &self.actions[write] else { return Vec::new() };
        if run.history.events().any(|e| matches!(e.change, Change::Restore { .. }) && e.requested > time(pinned)) {
            return Vec::new();
        }
        let event = Event::write(time(pinned) - 1, time(pinned), time(commit) + 1, meaning_of(*operation, rows));
        let has_ordered_delete = |action: &Action| matches!(action, Action::Write { rows, .. } if rows.iter().any(|row| row.2.is_some() && row.3.is_none()));
        let keeping = self.actions[..=write].iter().any(has_ordered_delete).then(|| event.clone());
        let events = [event.forgetting_deletes()].into_iter().chain(keeping);
        let may_fold = self.setup.control == Control::Optimistic;
        let mut runs: Vec<_> = events.flat_map(|event| self.recorded(run, event, may_fold)).collect();
        runs.retain(|run| run.history.anomalies().iter().all(|anomaly| anomaly.race != Race::LostUpdate));
        runs
    }

    /// The run after `event`, and also after `event` folding every key, where that can happen and matters.
    fn recorded(&self, run: &Run, event: Event, may_fold: bool) -> Vec<Run> {
        let may_fold = may_fold && self.setup.table_type == TableType::MergeOnRead;
        let folding = may_fold.then(|| event.clone().folding(self.every_key.iter().cloned()));
        let after = |event| {
            let mut run = run.clone();
            run.history.record(event);
            run
        };
        [event].into_iter().chain(folding).map(after).collect()
    }

    /// Non-blocking control gives a partition fixed file ids, so the protocol hides what follows its dropping.
    fn with_ids_reused(&self, allowed: &[Allowed], index: usize) -> Vec<Allowed> {
        let is_dropped = |row: &Row| {
            self.actions[..index].iter().any(|action| {
                matches!(action, Action::Write { operation: Operation::DeletePartition, rows, .. }
                    if self.setup.control == Control::NonBlocking && rows.iter().any(|dropped| dropped.0 == row.0))
            })
        };
        let hidden = |right: &Allowed| Allowed {
            rows: right.rows.as_ref().map(|rows| rows.iter().filter(|row| !is_dropped(row)).cloned().collect()),
            limit: Some("replaced-file-id-reused".into()),
            ..right.clone()
        };
        allowed.iter().filter(|right| right.rows.iter().flatten().any(is_dropped)).map(hidden).collect()
    }

    /// Any two keys of a partition may share a file group.
    fn may_abort(&self, run: &Run, begin: usize, write: usize, commit: usize) -> bool {
        let partitions = |action: &Action| match action {
            Action::Write { rows, .. } => rows.iter().map(|row| row.0.clone()).collect(),
            _ => BTreeSet::new(),
        };
        let ours = partitions(&self.actions[write]);
        let is_company = |action: &Action| match action {
            Action::Commit { txn } if !run.aborted.contains(txn) => {
                self.actions.iter().any(|theirs| theirs.txn() == Some(txn) && !partitions(theirs).is_disjoint(&ours))
            }
            Action::Write { txn: None, .. } => !partitions(action).is_disjoint(&ours),
            Action::ScheduleCompaction | Action::StartCompaction | Action::Compact | Action::CompactLogs => true,
            Action::StartClustering | Action::Cluster | Action::Finish | Action::Restore => true,
            _ => false,
        };
        self.setup.control == Control::Optimistic && self.actions[begin..commit].iter().any(is_company)
    }
}

/// The runs fold all keys or none, but each key may be folded on its own. So their outcomes combine key by key.
fn outcomes(runs: &[Run]) -> Vec<Allowed> {
    let mut alike: BTreeMap<_, Vec<Vec<Row>>> = BTreeMap::new();
    for run in runs {
        let limit = run.history.anomalies().first().map(|anomaly| match anomaly.race {
            Race::InsertedTwice => "concurrent-insert-same-key",
            _ => "double-insert-overwrite",
        });
        let rows = run.history.snapshot().iter().map(row_of).collect();
        alike.entry((limit, &run.aborted, run.pins_at_begin)).or_default().push(rows);
    }
    let mut allowed = BTreeSet::new();
    for ((limit, aborted, _), snapshots) in alike {
        let mut combined: Vec<Vec<Row>> = vec![Vec::new()];
        for key in snapshots.iter().flatten().map(|row| &row.1).collect::<BTreeSet<_>>() {
            let of_key = |rows: &Vec<Row>| rows.iter().filter(|row| row.1 == *key).cloned().collect();
            let choices: BTreeSet<Vec<Row>> = snapshots.iter().map(of_key).collect();
            combined =
                combined.iter().flat_map(|rows| choices.iter().map(move |more| [&rows[..], more].concat())).collect();
        }
        for mut rows in combined {
            rows.sort();
            let fine = Allowed { aborted: aborted.clone(), rows: Some(rows), limit: None };
            if !allowed.contains(&fine) {
                allowed.insert(Allowed { limit: limit.map(str::to_owned), ..fine });
            }
        }
    }
    allowed.into_iter().collect()
}
