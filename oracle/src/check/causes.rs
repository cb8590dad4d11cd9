//! Everything that `check` can find, with the rule that it breaks and what to do about it.

use drawstring_model::stored::Flaw;
use serde::Serialize;

use crate::lift::DamageKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Some reader gets a wrong answer or an error, or soon will.
    Violation,
    /// The table is legal, but wants attention.
    Warning,
}

macro_rules! kinds {
    ($($variant:ident $name:literal $severity:ident $rule:literal $remedy:literal)*) => {
        /// The cause of a finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        #[non_exhaustive]
        pub enum Cause {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }

            /// Its rule in `docs/spec.md`.
            pub fn rule(self) -> &'static str {
                match self { $(Self::$variant => $rule,)* }
            }

            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy,)* }
            }
        }
    };
}

kinds! {
    DamagedProperties "damaged-properties" Violation "F8"
        "Put back hoodie.properties from a backup, or from a table created with the same options."
    PropertiesInBackup "properties-in-backup" Warning "F8"
        "If no writer is running, copy hoodie.properties.backup over hoodie.properties."
    WrongProperty "wrong-property" Violation "F8"
        "Stop all writers, and correct the line in hoodie.properties."
    WrongPartitionMetadata "wrong-partition-metadata" Warning "F8"
        "Give the file the depth of its folder, and remove any from the folders above. Hive and listings rely on both."
    MissingPartitionMetadata "missing-partition-metadata" Violation "F8"
        "Copy .hoodie_partition_metadata from another partition. Until then readers that list skip this one."
    UnreadableInstant "unreadable-instant" Violation "T3"
        "Put the file back from a backup. If it is the newest commit, remove it and roll the instant back."
    UnreadablePlan "unreadable-plan" Violation "T3"
        "Stop the service, delete any files of this instant, remove it from the timeline and schedule it again."
    CompletedTwice "completed-twice" Violation "T3"
        "Keep the completed file whose data files exist and remove the other. Give all writers one lock."
    WrongTableType "wrong-table-type" Violation "F8"
        "Set hoodie.table.type back to MERGE_ON_READ, or compact every log before changing it."
    DamagedHistory "damaged-history" Violation "F7"
        "Put the file back from a backup, or point _version_ at an older manifest whose files exist."
    SharedRequestedTime "shared-requested-time" Violation "T1"
        "Restore to a savepoint before this time and repeat the later writes. Give all writers one lock."
    CompletedBeforeRequested "completed-before-requested" Violation "T2"
        "Put all writers in one time zone, and read incrementally again from before this instant."
    SharedCompletionTime "shared-completion-time" Violation "T2"
        "Give all writers one lock, and read incrementally again from before these instants."
    MissingFile "missing-file" Violation "F6"
        "Put the file back from a backup, restore to a commit that does not need it, or do without it by `repair`."
    TruncatedFile "truncated-file" Violation "F6"
        "Put the whole file back from a backup, restore to a commit that does not need it, or do without it by `repair`."
    UnreadableFile "unreadable-file" Violation "F6"
        "Put the file back from a backup, restore to a commit that does not need it, or do without it by `repair`."
    TornBlock "torn-block" Violation "F6"
        "Put the log back from a backup, or repeat its write. Hudi's reader skips the block in silence."
    FooterHidesKey "footer-hides-key" Violation "W1"
        "Rewrite the file with `cluster`. Until then write with the simple index, or an upsert may duplicate the key."
    WrongMetaColumn "wrong-meta-column" Violation "F8"
        "Mend the writer, and write the file's rows again with an overwrite."
    StaleMetaColumn "stale-meta-column" Warning "F8"
        "Mend the writer. Queries give the right rows, but Spark SQL's updates find a row's group by its file name."
    MisfiledRow "misfiled-row" Warning "F8"
        "Nothing, if a global index leaves rows where they are. Otherwise mend the writer, and write the rows again."
    WrongColumnType "wrong-column-type" Violation "F8"
        "Mend the writer, and widen the column with `alter`, or write the file's rows again with an overwrite."
    WrongBlock "wrong-block" Violation "F6"
        "Mend the writer, and fold the log into a base file with `compact`."
    WrongWriteStat "wrong-write-stat" Violation "F1"
        "Mend the writer, and write the commit's metadata again with the true names and sizes of its files."
    WrongCounts "wrong-counts" Warning "Q5"
        "Mend the writer. Hudi's change queries and its sizing of files go by these numbers."
    WrongStatistics "wrong-statistics" Violation "F8"
        "Rewrite the file with `cluster`. Until then a query with a filter can miss rows."
    ColumnNotInSchema "column-not-in-schema" Violation "F8"
        "Mend the writer, and make the column visible with `alter --add-column`."
    WrongEncoding "wrong-encoding" Violation "T3"
        "Mend the writer, and write the commit's metadata again in the encoding of the table's version."
    StrayFile "stray-file" Violation "F1"
        "Move the file out of the table, unless its commit was cut out of the history. Readers that list files read it."
    PrunedHistory "pruned-history" Warning "F7"
        "Nothing, if it was pruned on purpose. Old files count by their times alone, so a stray among them cannot be told."
    OrphanFile "orphan-file" Warning "R3"
        "Move the file out before archival passes its time, when readers that list would take it for committed."
    UncommittedRows "uncommitted-rows" Violation "F1"
        "If the instant's completed file was lost, put it back. Otherwise restore to a savepoint before it."
    OverlappingCommits "overlapping-commits" Violation "C1"
        "Repeat both writes in order. Run all writers with optimistic concurrency control and one lock."
    StaleRewrite "stale-rewrite" Violation "C1"
        "Repeat the hidden write. Run all writers with optimistic concurrency control and one lock."
    WriteToReplacedGroup "write-to-replaced-group" Violation "C6"
        "Repeat the write. Give writers and services one lock, and do not reuse a replaced file id."
    GroupInTwoPlans "group-in-two-plans" Violation "C6"
        "Remove the later plan from the timeline before either of them runs."
    LogLeftOutOfPlan "log-left-out-of-plan" Violation "S1"
        "Remove the plan if it is pending. Otherwise repeat the write of the log, before a clean takes it."
    CommitRolledBack "commit-rolled-back" Violation "R2"
        "Finish the rollback and repeat the write. With several writers, roll back lazily."
    StuckInstant "stuck-instant" Warning "R1"
        "If its process is gone, run `drawstring rollback` for a write, or the service again for a plan."
    LeftoverMarkers "leftover-markers" Warning "R3"
        "Delete the folder. Its instant is no longer pending."
    UnmarkedFile "unmarked-file" Warning "R3"
        "If the write fails, roll it back with `drawstring rollback`. Hudi goes by markers, and would leave the file."
    PendingBeforeTimeline "pending-before-timeline" Violation "S3"
        "Roll the instant back, or finish it if it is a service."
    NoActiveCommit "no-active-commit" Violation "S3"
        "Put the files of the timeline back from a backup."
    UndoneCommitReturns "undone-commit-returns" Violation "S5"
        "Run `drawstring archive`, or delete the file. Until then Hudi takes it for a commit whose files are missing."
    ReplacedGroupReturns "replaced-group-returns" Violation "S4"
        "Move the replaced files out of the table."
    DuplicateKey "duplicate-key" Violation "W1"
        "Delete the key and write it again. Concurrent writers need the bucket index or strict isolation."
    InsertedDuplicate "inserted-duplicate" Warning "W2"
        "Inserts do not look for existing keys. If keys should be unique, delete this one and upsert it."
    MetadataTableBehind "metadata-table-behind" Violation "S6"
        "Run `drawstring index drop TABLE files`, then `drawstring index create` for each index."
    MetadataTableDisagrees "metadata-table-disagrees" Violation "S6"
        "Run `drawstring index drop TABLE files`, then `drawstring index create` for each index."
}

impl From<Flaw> for Cause {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::SharedRequestedTime => Self::SharedRequestedTime,
            Flaw::CompletedBeforeRequested => Self::CompletedBeforeRequested,
            Flaw::SharedCompletionTime => Self::SharedCompletionTime,
            Flaw::MissingFile => Self::MissingFile,
            Flaw::TruncatedFile => Self::TruncatedFile,
            Flaw::UnreadableFile => Self::UnreadableFile,
            Flaw::TornBlock => Self::TornBlock,
            Flaw::OverlappingCommits => Self::OverlappingCommits,
            Flaw::StaleRewrite => Self::StaleRewrite,
            Flaw::WriteToReplacedGroup => Self::WriteToReplacedGroup,
            Flaw::LogLeftOutOfPlan => Self::LogLeftOutOfPlan,
            Flaw::CommitRolledBack => Self::CommitRolledBack,
            Flaw::PendingBeforeTimeline => Self::PendingBeforeTimeline,
            Flaw::NoActiveCommit => Self::NoActiveCommit,
            Flaw::ReplacedGroupReturns => Self::ReplacedGroupReturns,
        }
    }
}

impl From<DamageKind> for Cause {
    fn from(kind: DamageKind) -> Self {
        match kind {
            DamageKind::Properties => Self::DamagedProperties,
            DamageKind::Instant => Self::UnreadableInstant,
            DamageKind::Plan => Self::UnreadablePlan,
            DamageKind::CompletedTwice => Self::CompletedTwice,
            DamageKind::History => Self::DamagedHistory,
            DamageKind::Pruned => Self::PrunedHistory,
            DamageKind::Returned => Self::UndoneCommitReturns,
        }
    }
}
