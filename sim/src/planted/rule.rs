//! The safety rules, each named after the hazard that it prevents.

use std::fmt;
use std::str::FromStr;

use crate::Error;

macro_rules! rules {
    ($($variant:ident $name:literal $summary:literal)*) => {
        /// A safety rule, whose hazard can be planted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule {
            $(#[doc = $summary] $variant,)*
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Rule::$variant => $name,)*
                }
            }

            pub fn summary(self) -> &'static str {
                match self {
                    $(Rule::$variant => $summary,)*
                }
            }
        }
    };
}

rules! {
    NoConflictCheck "no-conflict-check"
        "A write aborts if a concurrent commit touched one of its file groups."
    ConflictWindowMissesOlderInstant "conflict-window-misses-older-instant"
        "Every commit completed after a write's snapshot is concurrent, whenever it was requested."
    ConcurrentInsertSameKey "concurrent-insert-same-key"
        "An upsert aborts if a concurrent commit inserted one of its new keys."
    DoubleInsertOverwrite "double-insert-overwrite"
        "An overwrite conflicts with every concurrent write to its partitions."
    InstantTimeCollision "instant-time-collision"
        "A requested time is issued under the lock, above every time on the timeline."
    InstantPublishedLate "instant-published-late"
        "A requested time is chosen after the snapshot and published in the same hold of the lock."
    CompletionTimeGoesBackwards "completion-time-goes-backwards"
        "A completion time is chosen and published in one hold of the lock."
    LockExpiresWhileHeld "lock-expires-while-held"
        "A lease records each change before it is applied, and the next holder finishes it."
    LockReleasedByNonOwner "lock-released-by-non-owner"
        "Only the holder of the lock can release it."
    LiveWriterRolledBack "live-writer-rolled-back"
        "Another's write is rolled back only when its heartbeat has expired."
    CommitDuringOwnRollback "commit-during-own-rollback"
        "A write aborts if its heartbeat lapsed or a rollback aims at it."
    OrphanOutlivesRollback "orphan-outlives-rollback"
        "A reader opens only files that a commit names, and cleaning removes the others."
    TaskRetryLeavesStrayFile "task-retry-leaves-stray-file"
        "Files of a repeated task are deleted before the commit, and never read."
    LogStraddlesCompaction "log-straddles-compaction"
        "A log joins a slice by its completion time, and a base file yields to a later compaction."
    ArchivedCompletionTimeNotFound "archived-completion-time-not-found"
        "A completion time that is not on the active timeline is looked up in the history."
    PendingCompactionHidesData "pending-compaction-hides-data"
        "Under a pending compaction a reader takes the old base file and the logs of both slices."
    CompactionPlanRunTwice "compaction-plan-run-twice"
        "A plan is claimed under the lock by its heartbeat, and a claim that was taken over cannot commit."
    FailedFirstLogHidesBucket "failed-first-log-hides-bucket"
        "A slice without a base file starts at its earliest completed log."
    ReplacedFileIdReused "replaced-file-id-reused"
        "Nothing is written to a file group that has been replaced."
    UpdateLostToClustering "update-lost-to-clustering"
        "A write and a clustering of the same file group never both complete."
    CleanDeletesCompactionInput "clean-deletes-compaction-input"
        "Cleaning spares every file that a pending plan names."
    CleanUnderReader "clean-under-reader"
        "Cleaning keeps the newest slice before its boundary, and a read that needs a cleaned file fails."
    ArchivePassesPendingInstant "archive-passes-pending-instant"
        "Archival keeps the last commit before the earliest pending instant."
    ReplacecommitArchivedBeforeClean "replacecommit-archived-before-clean"
        "A replace commit stays active until the file groups it replaced are gone."
    IncrementalSkipsHollowCommit "incremental-skips-hollow-commit"
        "An incremental read selects commits, and checkpoints, by completion time."
    MetadataTableKeepsFailedCommit "metadata-table-keeps-failed-commit"
        "The metadata table honours and compacts only commits that completed on the table."
    StaleDeleteWins "stale-delete-wins"
        "A delete that has an ordering value competes like an update."
    LogsMergedInWrongOrder "logs-merged-in-wrong-order"
        "Readers and compaction apply the logs of a slice in order of requested time."
    RollbackBlockNotApplied "rollback-block-not-applied"
        "A rollback block cancels every block of its target in the slice."
    TornBlockSwallowsGoodBlock "torn-block-swallows-good-block"
        "A log block counts only if both of its lengths agree; otherwise the scan resumes just inside it."
    ConcurrentSchemaChange "concurrent-schema-change"
        "A commit never takes back a schema change that a concurrent commit made."
    LogCompactionReordersWrite "log-compaction-reorders-write"
        "Log compaction is not planned over a pending write, and a new base file yields to it."
    CleanDeletesSavepoint "clean-deletes-savepoint"
        "Cleaning spares what a savepoint needs, and a savepoint is refused if its files are being cleaned."
    ArchivePassesSavepoint "archive-passes-savepoint"
        "Archival stops at the earliest savepoint."
    WriteAcrossRestore "write-across-restore"
        "A restore is refused beside a live writer, and a write aborts if a restore followed its snapshot."
    FileIngestedTwice "file-ingested-twice"
        "Two concurrent writes that load files of one source conflict, whatever they write."
    ValidatedOnStaleSnapshot "validated-on-stale-snapshot"
        "If the table has changed since a write's snapshot, its validators run again under the lock."
    WriteSkew "write-skew"
        "A serializable transaction aborts if a concurrent commit has changed the rows that it read."
}

/// Names that saved schedules can hold, and whose guards cannot be taken out. Such a schedule runs with them in place.
pub(crate) const FIXED_GUARDS: &str = "\
    archival-copies-a-bad-read archived-commit-seems-concurrent archived-plan-taken-for-empty \
    bad-read-back-taken-for-conflict blind-delete-hides-increment cancellation-hides-lost-lock \
    cancelled-plan-put-back deleted-savepoint-returns equal-rings-conflict \
    half-removed-archival-shows history-newer-than-listing increment-loses-archived-log \
    increment-needs-cleaned-files increment-sees-later-commit metadata-time-taken-twice \
    newest-completion-archived overtaken-holder-reports-damage overtaken-holder-starts-savepoint \
    overtaken-holder-stops-heartbeat overtaken-holder-turns-history-back overtaken-holder-undefines-index \
    overtaken-holder-unmarks-partition pending-compaction-reorders-logs pending-savepoint-hides-its-commit \
    restore-passes-archived-commit restore-turns-checkpoint-back savepoint-of-archived-commit \
    table-created-with-global-delete takeover-outlasts-lease time-travel-passes-archived-clean \
    time-travel-skips-cleaned-partition undone-commit-returns validator-sees-pending-files";

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Rule::ALL.iter().find(|rule| rule.name() == name);
        known.copied().ok_or_else(|| Error::Invalid(format!("no safety rule is named {name:?}")))
    }
}
