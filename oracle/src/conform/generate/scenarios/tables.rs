//! Scenarios for readers.

use drawstring_model::Time;

use super::story::{Story, base, late_log, log, plain_delete, story};
use super::{COW, LONG_ORDERING, MOR, NON_BLOCKING};
use crate::conform::trace::Query::{self, *};
use crate::conform::trace::{Feature, File, FileState, Image, InstantKind, InstantState, Trace};

const DAY: Time = 86_400;

fn since(since: Time) -> Query {
    Incremental { since, until: None }
}

fn torn(file: File) -> File {
    File { state: FileState::Torn, ..file }
}

fn two_keys(story: Story) -> Story {
    story.write(1, 2, [base(0, &[("a", 1), ("b", 1)])])
}

pub(super) fn pending_work() -> Vec<Trace> {
    let deleted = File { state: FileState::Deleted, ..base(0, &[("a", 1)]) };
    let under_compaction = |story, slice| {
        two_keys(story)
            .write(3, 4, [log(0, &[("a", 3)])])
            .instant(InstantKind::Compaction, 5, None, [])
            .which(|plan| (plan.state, plan.names) = (InstantState::Requested, vec![0, 1]))
            .write(6, 7, [File { previous: slice, ..plain_delete(0, "b") }])
    };
    vec![
        story(COW).pending(1, base(0, &[("a", 1)])).write(2, 3, [base(1, &[("b", 2)])]).named(
            "first-write-pending",
            &["F1", "T3", "Q1"],
            &[Snapshot],
        ),
        two_keys(story(COW)).pending(3, base(1, &[("c", 3)])).named(
            "time-travel-past-pending-write",
            &["Q2"],
            &[AsOf(3)],
        ),
        story(NON_BLOCKING)
            .write(1, 2, [log(0, &[("a", 1)])])
            .pending(3, log(1, &[("b", 3)]))
            .write(4, 5, [log(1, &[("c", 4)])])
            .named("failed-first-log-hides-bucket", &["F5", "Q1"], &[Snapshot]),
        under_compaction(story(MOR), 0).named("pending-compaction-hides-data", &["F3", "Q1"], &[Snapshot]),
        under_compaction(story(MOR).with(Feature::Version6), 5).named(
            "version-6-pending-compaction",
            &["F3", "Q1"],
            &[Snapshot],
        ),
        story(COW)
            .write(1, 2, [deleted, base(1, &[("b", 1)])])
            .write(3, 4, [base(0, &[("a", 3)])])
            .write(5, 6, [base(1, &[("b", 5)])])
            .instant(InstantKind::Clean, 7, None, [])
            .which(|clean| (clean.target, clean.names) = (Some(5), vec![0]))
            .named("clean-under-reader", &["S2", "Q2"], &[AsOf(1)]),
        two_keys(story(COW))
            .stray(1, File { attempt: 1, ..base(1, &[("a", 1)]) })
            .at_limit("task-retry-leaves-stray-file")
            .named("task-retry-leaves-stray-file", &["F1", "Q1"], &[Snapshot]),
    ]
}

pub(super) fn history() -> Vec<Trace> {
    vec![
        two_keys(story(COW))
            .archived()
            .stray(3, base(1, &[("c", 3)]))
            .write(6, 7, [base(2, &[("d", 6)])])
            .at_limit("orphan-outlives-rollback")
            .named("orphan-outlives-rollback", &["R3", "F7", "Q1"], &[Snapshot]),
        two_keys(story(COW)).write(3, 8, [base(1, &[("c", 3)])]).write(4, 5, [base(2, &[("d", 4)])]).named(
            "incremental-skips-hollow-commit",
            &["T2", "Q4"],
            &[since(5)],
        ),
        two_keys(story(COW))
            .archived()
            .write(3, 2 * DAY, [base(1, &[("c", 3)])])
            .archived()
            .write(2 * DAY + 1, 2 * DAY + 2, [base(2, &[("d", 2 * DAY as i64 + 1)])])
            .named("incremental-skips-long-write", &["F7", "Q4"], &[since(2 * DAY - 1)]),
        story(NON_BLOCKING).write(1, 2, [log(0, &[("a", 1)])]).archived().write(3, 4, [log(1, &[("b", 3)])]).named(
            "incremental-from-archive",
            &["F5", "F7", "Q4"],
            &[since(0)],
        ),
    ]
}

pub(super) fn merging() -> Vec<Trace> {
    let straddled = || {
        two_keys(story(NON_BLOCKING))
            .write(3, 4, [log(0, &[("a", 3)])])
            .write(5, 7, [log(0, &[("b", 5)])])
            .instant(InstantKind::Compaction, 6, Some(8), [base(0, &[("a", 3), ("b", 1)])])
            .which(|plan| plan.names = vec![0, 1])
    };
    let old = || two_keys(story(MOR).with(Feature::Version6));
    vec![
        two_keys(story(NON_BLOCKING)).write(3, 8, [log(0, &[("a", 3)])]).write(4, 5, [log(0, &[("a", 4)])]).named(
            "logs-merged-in-wrong-order",
            &["M4", "Q1"],
            &[Snapshot],
        ),
        straddled().named("time-travel-to-straddling-log", &["F2", "Q2"], &[AsOf(5)]),
        straddled().named("read-optimized", &["Q3"], &[ReadOptimized]),
        straddled().named("log-straddles-compaction", &["F2", "Q1"], &[Snapshot]),
        two_keys(story(LONG_ORDERING)).write(3, 4, [plain_delete(0, "a")]).write(5, 6, [log(0, &[("a", 5)])]).named(
            "deleted-then-reinserted",
            &["M3", "Q1"],
            &[Snapshot],
        ),
        two_keys(story(MOR)).write(3, 4, [late_log(0, "a", 3)]).named("late-record", &["M2", "Q4"], &[since(2)]),
        two_keys(story(MOR)).write(3, 4, [torn(log(0, &[("a", 3)]))]).named(
            "committed-block-torn",
            &["F6", "Q1"],
            &[Snapshot],
        ),
        old().pending(3, torn(log(0, &[("a", 3)]))).write(4, 5, [log(0, &[("b", 4)])]).named(
            "torn-block-swallows-good-block",
            &["F6", "Q1"],
            &[Snapshot],
        ),
        old()
            .archived()
            .stray(3, log(0, &[("a", 3)]))
            .write(4, 5, [log(0, &[("b", 4)])])
            .stray(6, File { cancels: Some(3), ..log(0, &[]) })
            .named("rollback-block-not-applied", &["R3", "Q1"], &[Snapshot]),
    ]
}

pub(super) fn features() -> Vec<Trace> {
    let updated = |story| two_keys(story).write(3, 4, [log(0, &[("a", 3)])]);
    let changes = [Image::After, Image::Before].map(|image| Changes { since: 2, image });
    vec![
        updated(story(MOR).with(Feature::Version6).with(Feature::Decimal)).named(
            "version-6-decimal",
            &["Q1", "Q4"],
            &[Snapshot, since(0)],
        ),
        updated(story(MOR).with(Feature::PartialUpdates)).named(
            "partial-update",
            &["M1", "Q1", "Q4"],
            &[Snapshot, since(2)],
        ),
        two_keys(story(COW).with(Feature::RenamedColumn)).write(3, 4, [base(1, &[("c", 3)])]).named(
            "renamed-column",
            &["F8", "Q1"],
            &[Snapshot],
        ),
        two_keys(story(COW).in_partition("09:30")).write(3, 4, [base(1, &[("c", 3)])]).named(
            "escaped-partition",
            &["F8", "Q1", "Q4"],
            &[Snapshot, since(2)],
        ),
        two_keys(story(COW).with(Feature::ChangeCapture))
            .write(3, 4, [base(1, &[("c", 3)])])
            .which(|overwrite| overwrite.replaced = vec![0])
            .named("changes-of-overwrite", &["Q5", "F4"], &changes),
    ]
}
