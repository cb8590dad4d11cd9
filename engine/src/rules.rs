//! The safety rules, each named after the hazard that it prevents.

use std::fmt;
use std::str::FromStr;

use crate::Error;

macro_rules! rules {
    ($($broad:ident $name:literal $summary:literal)* ; $($narrow:ident $its_name:literal $its_summary:literal)*) => {
        rules! { $($broad $name $summary)* $($narrow $its_name $its_summary)* }

        impl Rule {
            /// Those that guard a corner so rare that a saved schedule, not a search, shows why they are needed.
            pub const NARROW: &[Rule] = &[$(Rule::$narrow),*];
        }
    };
    ($($variant:ident $name:literal $summary:literal)*) => {
        /// A safety rule. Only the simulator switches one off.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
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
        "A lease records each timeline file before it is written, and the next holder finishes it."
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
    ; // Narrow rules.
    ArchivalCopiesABadRead "archival-copies-a-bad-read"
        "Archival checks that an instant's file is whole before the history takes its place."
    BadReadBackTakenForConflict "bad-read-back-taken-for-conflict"
        "After a put that may have landed, other bytes in its file prove no conflict."
    BlindDeleteHidesIncrement "blind-delete-hides-increment"
        "An increment merges whole slices where a delete could hide a later record, or an older row defeat one."
    IncrementLosesArchivedLog "increment-loses-archived-log"
        "An increment that ends in the past learns from the history which files it needs."
    IncrementSeesLaterCommit "increment-sees-later-commit"
        "A snapshot of the past leaves out an archived commit that completed after it."
    TimeTravelPassesArchivedClean "time-travel-passes-archived-clean"
        "A clean's boundary binds time travel even after the clean is archived."
    TimeTravelSkipsCleanedPartition "time-travel-skips-cleaned-partition"
        "Time travel fails if it needs a partition that the metadata table no longer lists."
    ArchivedPlanTakenForEmpty "archived-plan-taken-for-empty"
        "A plan that is archived while a query runs still binds that query."
    PendingCompactionReordersLogs "pending-compaction-reorders-logs"
        "A log that straddles a compaction's plan keeps its place until that completes."
    ValidatorSeesPendingFiles "validator-sees-pending-files"
        "A validator's view of an unfinished write trusts no more files than its snapshot does."
    CancelledPlanPutBack "cancelled-plan-put-back"
        "On an object store a plan is cancelled by a rollback, which outlasts a late put of it."
    CancellationHidesLostLock "cancellation-hides-lost-lock"
        "A lock that is lost while a plan is cancelled is reported as a conflict."
    RestoreTurnsCheckpointBack "restore-turns-checkpoint-back"
        "A restore counts towards the checkpoint, since the newest commit left may be archived."
    UndoneCommitReturns "undone-commit-returns"
        "A timeline file that lands after a restore has undone its instant is ignored."
    PendingSavepointHidesItsCommit "pending-savepoint-hides-its-commit"
        "A pending savepoint does not make the commit whose time it borrows look pending."
    SavepointOfArchivedCommit "savepoint-of-archived-commit"
        "A commit that the history already has cannot be savepointed."
    RestorePassesArchivedCommit "restore-passes-archived-commit"
        "A restore is refused once its savepoint's commit, or a later one, has been archived."
    DeletedSavepointReturns "deleted-savepoint-returns"
        "Deleting a savepoint also deletes an earlier one of that commit which landed late."
    HalfRemovedArchivalShows "half-removed-archival-shows"
        "Instants that were archived together leave a reader's timeline together."
    ArchivedCommitSeemsConcurrent "archived-commit-seems-concurrent"
        "A commit that a write's snapshot set aside as archived is not concurrent with that write."
    HistoryNewerThanListing "history-newer-than-listing"
        "Only what had completed when the timeline was listed is set aside as archived."
    NewestCompletionArchived "newest-completion-archived"
        "Archival keeps the instant that completed last, whatever its action."
    TableCreatedWithGlobalDelete "table-created-with-global-delete"
        "The global-delete key generator belongs to a handle, and is never stored as the table's own."
    EqualRingsConflict "equal-rings-conflict"
        "Two writers that store the same first hash ring do not conflict."
    MetadataTimeTakenTwice "metadata-time-taken-twice"
        "A compaction of the metadata table, failed or overtaken, never harms a build that has its time."
    TakeoverOutlastsLease "takeover-outlasts-lease"
        "A waiter whose lease ends while it finishes its predecessor's file waits again."
    OvertakenHolderReportsDamage "overtaken-holder-reports-damage"
        "A holder that another has interfered with reports a conflict, not a damaged table."
    OvertakenHolderStartsSavepoint "overtaken-holder-starts-savepoint"
        "A savepoint's first file goes through the lease."
    OvertakenHolderTurnsHistoryBack "overtaken-holder-turns-history-back"
        "Under a lease the history's version is only replaced by a greater one."
    OvertakenHolderStopsHeartbeat "overtaken-holder-stops-heartbeat"
        "A writer that has lost the lock leaves a heartbeat that may be its successor's."
    OvertakenHolderUndefinesIndex "overtaken-holder-undefines-index"
        "Under a lease no two puts of the index definitions have the same bytes."
    OvertakenHolderUnmarksPartition "overtaken-holder-unmarks-partition"
        "Only under a lock that cannot expire does a clean delete a partition's metadata file."
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Rule::ALL.iter().find(|rule| rule.name() == name);
        known.copied().ok_or_else(|| Error::invalid(format!("no safety rule is named {name:?}")))
    }
}

/// Which rules are in force. The default is all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    switched_off: u128,
}

impl Rules {
    #[must_use]
    pub fn without(self, rule: Rule) -> Self {
        Self { switched_off: self.switched_off | 1 << rule as u32 }
    }

    pub fn on(self, rule: Rule) -> bool {
        self.switched_off & 1 << rule as u32 == 0
    }

    /// For a guard that defends against several hazards: switching off any of their rules removes it.
    pub fn all_on(self, rules: &[Rule]) -> bool {
        rules.iter().all(|rule| self.on(*rule))
    }
}
