//! The safety rules that the model can switch off, each named after the hazard that it prevents.

macro_rules! rules {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Rule {
            $($variant,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

rules! {
    NoConflictCheck "no-conflict-check"
    ConflictWindowMissesOlderInstant "conflict-window-misses-older-instant"
    ConcurrentInsertSameKey "concurrent-insert-same-key"
    DoubleInsertOverwrite "double-insert-overwrite"
    InstantTimeCollision "instant-time-collision"
    InstantPublishedLate "instant-published-late"
    CompletionTimeGoesBackwards "completion-time-goes-backwards"
    LockExpiresWhileHeld "lock-expires-while-held"
    LockReleasedByNonOwner "lock-released-by-non-owner"
    LiveWriterRolledBack "live-writer-rolled-back"
    CommitDuringOwnRollback "commit-during-own-rollback"
    OrphanOutlivesRollback "orphan-outlives-rollback"
    LogStraddlesCompaction "log-straddles-compaction"
    ArchivedCompletionTimeNotFound "archived-completion-time-not-found"
    PendingCompactionHidesData "pending-compaction-hides-data"
    CompactionPlanRunTwice "compaction-plan-run-twice"
    FailedFirstLogHidesBucket "failed-first-log-hides-bucket"
    ReplacedFileIdReused "replaced-file-id-reused"
    UpdateLostToClustering "update-lost-to-clustering"
    CleanDeletesCompactionInput "clean-deletes-compaction-input"
    CleanUnderReader "clean-under-reader"
    ArchivePassesPendingInstant "archive-passes-pending-instant"
    ReplacecommitArchivedBeforeClean "replacecommit-archived-before-clean"
    IncrementalSkipsHollowCommit "incremental-skips-hollow-commit"
    StaleDeleteWins "stale-delete-wins"
    LogsMergedInWrongOrder "logs-merged-in-wrong-order"
    LogCompactionReordersWrite "log-compaction-reorders-write"
    CleanDeletesSavepoint "clean-deletes-savepoint"
    WriteAcrossRestore "write-across-restore"
}

impl Rule {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }
}
