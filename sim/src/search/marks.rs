//! The engine's rare paths. A test keeps this list equal to the marks in its source.

use crate::run::Tally;

/// Every coverage mark.
pub const MARKS: &[&str] = &[
    "abandoned-plan-rolled-back",
    "altered-under-writer",
    "archival-held-by-replacecommit",
    "base-file-rolled-over",
    "change-finished-by-next-holder",
    "clustering-rolled-back-by-write",
    "commit-outcome-unknown",
    "commit-refused-after-lapsed-heartbeat",
    "commit-refused-after-rollback",
    "concurrent-commit-already-archived",
    "concurrent-schema-adopted",
    "conflict-on-file-group",
    "conflict-on-inserted-key",
    "conflict-on-overwritten-partition",
    "conflict-on-schema",
    "conflict-on-source",
    "conflict-with-service",
    "delete-precedes-its-row",
    "dropped-partition-removed",
    "early-conflict",
    "failed-plan-cancelled",
    "failed-write-rolled-back",
    "file-of-archived-commit",
    "file-of-unknown-commit",
    "history-level-merged",
    "lease-taken-over",
    "located-by-record-index-alone",
    "lost-reply-resolved-by-reading-back",
    "merge-spilled",
    "metadata-archived",
    "metadata-commit-rolled-back",
    "metadata-compacted",
    "metadata-compaction-put-off",
    "metadata-leftovers-swept",
    "metadata-partition-built",
    "metadata-table-passed-over",
    "needed-file-missing",
    "plan-claimed-by-another",
    "planned-through-metadata-table",
    "record-index-met-duplicate-keys",
    "replaced-file-id-skipped",
    "restore-refused-beside-live-writer",
    "restore-resumed",
    "rewrite-in-several-passes",
    "rows-spilled",
    "silent-lease-taken-early",
    "small-file-filled",
    "snapshot-outlived-by-archival",
    "staged-input-recast",
    "stale-lock-holder-fenced",
    "stray-file-removed",
    "surplus-file-deleted-before-commit",
    "task-outlived-its-instant",
    "task-run-twice",
    "timeline-changed-between-listings",
    "tombstone-forces-rewrite",
    "tombstones-outlive-rewrite",
    "validated-again-under-lock",
    "withdrawn-instant-set-aside",
    "write-retried",
];

impl Tally {
    /// The rare paths that no run took.
    pub fn unreached_marks(&self) -> Vec<&'static str> {
        MARKS.iter().copied().filter(|mark| !self.marks.contains_key(*mark)).collect()
    }
}
