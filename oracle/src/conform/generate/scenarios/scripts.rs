//! Scenarios for writers.

use drawstring_model::meaning::{KeyScope, MergeMode};

use super::{COW, LONG_ORDERING, MOR, NON_BLOCKING};
use crate::conform::generate::{assemble, expect, writer};
use crate::conform::trace::Action::{self, *};
use crate::conform::trace::Operation::{self, *};
use crate::conform::trace::{Class, Row, Setup, Trace};

struct Script {
    setup: Setup,
    actions: Vec<Action>,
    values: i64,
}

/// Starts with an upsert of `ids`.
fn script(setup: Setup, ids: &str) -> Script {
    Script { setup, actions: Vec::new(), values: 0 }.upsert(ids)
}

impl Script {
    fn then(mut self, action: Action) -> Self {
        self.actions.push(action);
        self
    }

    /// `ids` is like `p/a q/b`. Ordering values are all alike, so the later write wins.
    fn add(mut self, txn: Option<&str>, operation: Operation, ids: &str) -> Self {
        let row = |id: &str| {
            let (part, key) = id.split_once('/').unwrap_or((id, ""));
            self.values += 1;
            let is_put = !matches!(operation, Delete | DeletePartition);
            Row(part.into(), key.into(), is_put.then_some(2), is_put.then_some(self.values))
        };
        let rows = ids.split(' ').map(row).collect();
        self.then(Write { txn: txn.map(str::to_owned), operation, rows })
    }

    fn upsert(self, ids: &str) -> Self {
        self.add(None, Upsert, ids)
    }

    /// An upsert of `p/a` with another ordering value, or an ordered delete.
    fn compete(mut self, ord: i64, is_put: bool) -> Self {
        self.values += 1;
        let rows = vec![Row("p".into(), "a".into(), Some(ord), is_put.then_some(self.values))];
        self.then(Write { txn: None, operation: Upsert, rows })
    }

    /// Commits that only move the timeline on.
    fn elsewhere(self, commits: usize) -> Self {
        (0..commits).fold(self, |script, _| script.upsert("q/b"))
    }

    fn begin(self, txn: &str, operation: Operation) -> Self {
        self.then(Begin { txn: txn.into(), operation })
    }

    fn stage(self, txn: &str, operation: Operation, ids: &str) -> Self {
        self.begin(txn, operation).add(Some(txn), operation, ids)
    }

    fn commit(self, txn: &str) -> Self {
        self.then(Commit { txn: txn.into() })
    }

    /// `rules` add to those that the steps imply.
    fn named(self, name: &str, rules: &[&'static str]) -> Trace {
        let overlaps = self.actions.iter().any(|action| action.txn().is_some() || *action == Finish);
        let class = if overlaps { Class::Concurrent } else { Class::Writer };
        let rules = writer::rules(self.setup, &self.actions).into_iter().chain(rules.iter().copied());
        assemble(format!("{}-{name}", class.name()), class, self.setup, expect::steps(self.setup, &self.actions), rules)
    }
}

pub(super) fn one_writer() -> Vec<Trace> {
    vec![
        script(COW, "p/a").compete(1, true).named("late-update-loses", &[]),
        script(Setup { merge_mode: MergeMode::CommitTime, ..COW }, "p/a")
            .compete(1, true)
            .named("late-update-wins", &[]),
        script(MOR, "p/a").compete(1, false).named("stale-delete-wins", &[]),
        script(NON_BLOCKING, "p/a")
            .compete(3, false)
            .then(Compact)
            .compete(1, true)
            .named("compaction-forgets-tombstone", &[]),
        script(COW, "p/a").add(None, Insert, "p/a").named("insert", &[]),
        script(Setup { key_scope: KeyScope::GlobalMoving, ..COW }, "p/a").upsert("q/a").named("key-moves", &[]),
        script(Setup { key_scope: KeyScope::GlobalStaying, ..MOR }, "p/a").upsert("q/a").named("key-stays", &[]),
        script(Setup { metadata_table: true, ..MOR }, "p/a").upsert("p/a").named("metadata-table", &[]),
        script(LONG_ORDERING, "p/a")
            .add(None, Delete, "p/a")
            .upsert("p/a")
            .then(Compact)
            .named("deleted-then-reinserted", &[]),
        script(NON_BLOCKING, "p/a q/b")
            .add(None, DeletePartition, "p")
            .upsert("p/c")
            .named("replaced-file-id-reused", &["F4"]),
        script(COW, "p/a")
            .add(None, InsertOverwrite, "p/c")
            .elsewhere(3)
            .then(Archive)
            .named("replacecommit-archived-before-clean", &["S4"]),
        script(MOR, "p/a p/c")
            .upsert("p/a")
            .elsewhere(2)
            .upsert("p/c")
            .then(Archive)
            .then(Compact)
            .named("archived-completion-time-not-found", &["F2"]),
        script(MOR, "p/a")
            .upsert("p/a")
            .then(ScheduleCompaction)
            .upsert("p/a")
            .elsewhere(1)
            .then(Clean)
            .then(Compact)
            .named("clean-deletes-compaction-input", &[]),
        script(COW, "p/a")
            .then(Savepoint)
            .upsert("p/a")
            .elsewhere(1)
            .then(Clean)
            .then(Restore)
            .named("clean-deletes-savepoint", &[]),
        script(COW, "p/a")
            .then(Savepoint)
            .elsewhere(3)
            .then(Archive)
            .then(Restore)
            .named("archive-passes-savepoint", &[]),
    ]
}

pub(super) fn races() -> Vec<Trace> {
    let race = |operation, ours, theirs| {
        script(COW, "p/a p/c").stage("A", operation, ours).stage("B", operation, theirs).commit("A").commit("B")
    };
    let overtaken =
        |by| script(COW, "p/a").stage("A", Upsert, "p/a").elsewhere(by).stage("B", Upsert, "p/a").commit("A");
    vec![
        race(Upsert, "p/a", "p/c").named("no-conflict-check", &["C1"]),
        race(Upsert, "q/b", "q/b").named("concurrent-insert-same-key", &["C3"]),
        race(InsertOverwrite, "q/b", "q/d").named("double-insert-overwrite", &[]),
        overtaken(1).commit("B").named("conflict-window-misses-older-instant", &["C2"]),
        overtaken(3).elsewhere(1).then(Archive).commit("B").named("conflict-window-misses-archived-instant", &["C2"]),
        script(COW, "p/a p/c")
            .then(ChooseTime { txn: "A".into() })
            .upsert("p/a")
            .stage("A", Upsert, "p/c")
            .commit("A")
            .named("instant-published-late", &[]),
        script(COW, "p/a p/c")
            .begin("A", Upsert)
            .upsert("p/a")
            .add(Some("A"), Upsert, "p/c")
            .commit("A")
            .named("snapshot-newer-than-instant", &[]),
    ]
}

pub(super) fn writers_and_services() -> Vec<Trace> {
    vec![
        script(COW, "p/a").stage("A", Upsert, "p/a").then(Clean).commit("A").named("live-writer-rolled-back", &[]),
        script(COW, "p/a")
            .upsert("p/c")
            .stage("A", Upsert, "p/a")
            .then(StartClustering)
            .commit("A")
            .then(Finish)
            .named("update-lost-to-clustering", &[]),
        script(MOR, "p/a")
            .upsert("p/a")
            .then(StartCompaction)
            .then(Compact)
            .then(Finish)
            .named("compaction-plan-run-twice", &["R4"]),
        script(NON_BLOCKING, "p/a")
            .stage("A", Upsert, "p/a")
            .then(ScheduleCompaction)
            .commit("A")
            .then(Compact)
            .upsert("p/c")
            .then(Compact)
            .named("log-straddles-compaction", &["F2"]),
        script(NON_BLOCKING, "p/a")
            .stage("A", Upsert, "p/a")
            .upsert("p/c")
            .then(CompactLogs)
            .commit("A")
            .named("log-compaction-reorders-write", &["M4"]),
        script(COW, "p/a")
            .stage("A", Upsert, "p/a")
            .elsewhere(3)
            .then(Archive)
            .commit("A")
            .named("archive-passes-pending-instant", &[]),
        script(COW, "p/a q/b")
            .then(Savepoint)
            .add(None, DeletePartition, "p")
            .begin("A", Upsert)
            .then(Restore)
            .add(Some("A"), Upsert, "p/a")
            .commit("A")
            .named("write-across-restore", &[]),
    ]
}
