//! Scripts for writers: one after another, or with transactions that overlap.

use std::collections::BTreeSet;

use drawstring_model::meaning::{Control, KeyScope, MergeMode, TableType};
use fastrand::Rng;

use super::{one_in, pick};
use crate::conform::trace::{Action, Operation, Row, Setup};

/// Makes writes in which every `val` is new, so that a row tells who wrote it.
struct Writes<'a> {
    rng: &'a mut Rng,
    setup: Setup,
    values: i64,
}

impl Writes<'_> {
    fn row(&mut self, part: &str, key: &str, ord: i64) -> Row {
        self.values += 1;
        Row(part.into(), key.into(), Some(ord), Some(self.values))
    }

    /// Both partitions get a file group, with the key `a` in one and `b` in the other.
    fn first(&mut self) -> Action {
        Action::Write {
            txn: None,
            operation: Operation::Upsert,
            rows: vec![self.row("p", "a", 2), self.row("q", "b", 2)],
        }
    }

    fn random(&mut self, txn: Option<String>, operation: Operation, may_be_late: bool) -> Action {
        let mut rows: Vec<Row> = Vec::new();
        for _ in 0..self.rng.u8(1..=if may_be_late { 3 } else { 2 }) {
            let (part, key) =
                pick(self.rng, &[("p", "a"), ("p", "a"), ("p", "a"), ("p", "c"), ("p", "c"), ("q", "b"), ("q", "a")]);
            let ord = if may_be_late { self.rng.i64(1..=3) } else { 2 };
            let mut row = self.row(part, key, ord);
            match operation {
                // Where duplicates of an insert land, and so which of them an update meets, is the writer's choice.
                Operation::Insert | Operation::BulkInsert => row.1 = format!("n{}", self.values),
                Operation::Delete => (row.2, row.3) = (None, None),
                Operation::DeletePartition => row = Row(row.0, String::new(), None, None),
                Operation::Upsert if may_be_late && one_in(self.rng, 5) => row.3 = None,
                _ => {}
            }
            // An input has no order, so only an ordering value can decide between two records of one key.
            let is_global = self.setup.key_scope != KeyScope::Partition;
            let decides = operation == Operation::Upsert && self.setup.merge_mode == MergeMode::EventTime;
            let clashes =
                |other: &Row| other.1 == row.1 && (other.0 == row.0 || is_global) && (!decides || other.2 == row.2);
            if !rows.iter().any(clashes) {
                rows.push(row);
            }
        }
        Action::Write { txn, operation, rows }
    }
}

fn services(setup: Setup) -> Vec<Action> {
    let compaction = [Action::ScheduleCompaction, Action::Compact]
        .into_iter()
        .filter(|_| setup.table_type == TableType::MergeOnRead);
    compaction.chain((setup.control == Control::Optimistic).then_some(Action::Cluster)).chain([Action::Clean]).collect()
}

pub(super) fn serial_script(setup: Setup, rng: &mut Rng) -> Vec<Action> {
    use Operation::*;
    let mut operations = vec![Upsert, Upsert, Upsert, Upsert, Delete, Delete, Insert];
    // Replacing file groups does not go with fixed file ids, nor inserting blindly with a global index.
    if setup.control == Control::Optimistic && setup.key_scope == KeyScope::Partition {
        operations.extend([BulkInsert, InsertOverwrite, InsertOverwriteTable, DeletePartition]);
    }
    let mut writes = Writes { rng, setup, values: 0 };
    let mut script = vec![writes.first()];
    for _ in 0..writes.rng.u8(2..=4) {
        let operation = pick(writes.rng, &operations);
        script.push(writes.random(None, operation, true));
        // Hudi refuses to replace a group that a compaction is waiting for, so none is left pending.
        match pick(writes.rng, &services(setup)) {
            service if service != Action::ScheduleCompaction && one_in(writes.rng, 4) => script.push(service),
            _ => {}
        }
    }
    script.extend(one_in(writes.rng, 8).then_some(Action::Archive));
    script
}

pub(super) fn concurrent_script(setup: Setup, rng: &mut Rng) -> Vec<Action> {
    use Operation::*;
    let mut writes = Writes { rng, setup, values: 0 };
    let mut script = vec![writes.first()];
    let service = one_in(writes.rng, 3).then(|| pick(writes.rng, &services(setup)));
    if matches!(service, Some(Action::ScheduleCompaction | Action::Compact)) {
        script.push(Action::Write { txn: None, operation: Upsert, rows: vec![writes.row("p", "a", 2)] });
    }
    let mut operations = vec![Upsert, Upsert, Upsert, Upsert, Delete];
    operations.extend((setup.control == Control::Optimistic && service.is_none()).then_some(InsertOverwrite));
    let mut lanes: Vec<Vec<Action>> = service.iter().map(|service| vec![service.clone()]).collect();
    for txn in ["A", "B", "C"].into_iter().take(if one_in(writes.rng, 3) { 3 } else { 2 }) {
        let operation = pick(writes.rng, &operations);
        let write = writes.random(Some(txn.into()), operation, false);
        lanes.push(vec![Action::Commit { txn: txn.into() }, write, Action::Begin { txn: txn.into(), operation }]);
    }
    while !lanes.is_empty() {
        let lane = writes.rng.u32(..lanes.len() as u32) as usize;
        script.extend(lanes[lane].pop());
        lanes.retain(|lane| !lane.is_empty());
    }
    script.extend((service == Some(Action::ScheduleCompaction)).then_some(Action::Compact));
    script
}

/// The script less one transaction, one other step or one row. The first write stays, since it gives the schema.
pub(super) fn smaller(script: &[Action]) -> Vec<Vec<Action>> {
    let without_step = (1..script.len()).rev().map(|cut| {
        let stays = |(index, action): &(usize, &Action)| {
            *index != cut && action.txn().is_none_or(|txn| Some(txn) != script[cut].txn())
        };
        script.iter().enumerate().filter(stays).map(|(_, action)| action.clone()).collect()
    });
    let mut smaller: Vec<Vec<Action>> = without_step.collect();
    for (index, action) in script.iter().enumerate() {
        let Action::Write { txn, operation, rows } = action else { continue };
        for cut in (0..rows.len()).filter(|_| rows.len() > 1) {
            let mut script = script.to_vec();
            script[index] = Action::Write {
                txn: txn.clone(),
                operation: *operation,
                rows: [&rows[..cut], &rows[cut + 1..]].concat(),
            };
            smaller.push(script);
        }
    }
    smaller
}

/// The rules that a script exercises. The audit after each step tests the timeline and the files of every one.
pub(super) fn rules(setup: Setup, script: &[Action]) -> BTreeSet<&'static str> {
    let mut rules = BTreeSet::from(["T1", "T2"]);
    rules.insert(if setup.merge_mode == MergeMode::EventTime { "M1" } else { "M2" });
    rules.extend((setup.key_scope != KeyScope::Partition).then_some("W5"));
    rules.extend(setup.metadata_table.then_some("S6"));
    // The transactions that have written and not committed, in order, with what they wrote.
    let mut open: Vec<(&String, Operation, &[Row])> = Vec::new();
    let mut has_deleted = false;
    for action in script {
        match action {
            Action::Write { txn, operation, rows } => {
                has_deleted |= rows.iter().any(|row| row.3.is_none());
                rules.extend(
                    (*operation == Operation::Upsert && rows.iter().any(|row| row.3.is_none())).then_some("M3"),
                );
                rules.insert(match operation {
                    Operation::Upsert => "W1",
                    Operation::Insert | Operation::BulkInsert => "W2",
                    Operation::Delete => "W3",
                    _ => "W4",
                });
                for (_, other_operation, others) in &open {
                    rules.extend(["R1"].into_iter().chain(race_rule(
                        setup,
                        [*operation, *other_operation],
                        rows,
                        others,
                    )));
                }
                open.extend(txn.as_ref().map(|txn| (txn, *operation, rows.as_slice())));
            }
            Action::Commit { txn } => {
                rules.extend(open.first().filter(|(first, ..)| *first != txn).map(|_| "C2"));
                open.retain(|(other, ..)| *other != txn);
            }
            Action::Clean if open.is_empty() => rules.extend(["S2"]),
            Action::Clean => rules.extend(["R1", "R2"]),
            Action::Archive => rules.extend([if open.is_empty() { "F7" } else { "S3" }]),
            Action::Savepoint | Action::Restore => rules.extend(["S5"]),
            Action::Cluster | Action::StartClustering => rules.extend([if open.is_empty() { "F4" } else { "C6" }]),
            Action::ScheduleCompaction | Action::StartCompaction | Action::Compact | Action::CompactLogs => {
                rules.extend(
                    ["S1"].into_iter().chain((!open.is_empty()).then_some("C5")).chain(has_deleted.then_some("M5")),
                );
            }
            _ => {}
        }
    }
    rules
}

fn race_rule(setup: Setup, operations: [Operation; 2], ours: &[Row], theirs: &[Row]) -> Option<&'static str> {
    let shared = ours.iter().find(|row| theirs.iter().any(|other| (&other.0, &other.1) == (&row.0, &row.1)));
    let is_old = |row: &Row| [("p", "a"), ("q", "b")].contains(&(&row.0, &row.1));
    match shared {
        _ if setup.control == Control::NonBlocking => Some("C7"),
        _ if operations.contains(&Operation::InsertOverwrite) => Some("C4"),
        shared => shared.map(|row| if is_old(row) { "C1" } else { "C3" }),
    }
}
