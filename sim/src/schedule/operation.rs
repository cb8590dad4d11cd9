//! What an actor can be asked to do. Times are relative, so an operation makes sense in any shrunk run.

use std::fmt;

use drawstring_model::Time;
use serde::{Deserialize, Serialize};

use super::Question;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Write(Write),
    Read(Read),
    Question(Question),
    Service(Service),
}

impl Operation {
    /// A name for operations like this one.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Write(Write { way: Way::Tasks, .. }) => "distributed-write",
            Self::Write(Write { way: Way::Ingest, .. }) => "ingest",
            Self::Write(Write { erases: true, .. }) => "erase",
            Self::Write(write) => match write.kind {
                WriteKind::Upsert => "upsert",
                WriteKind::Insert => "insert",
                WriteKind::BulkInsert => "bulk-insert",
                WriteKind::Delete => "delete",
                WriteKind::DeleteWhere(_) => "delete-where",
                WriteKind::Overwrite => "insert-overwrite",
                WriteKind::OverwriteTable => "insert-overwrite-table",
                WriteKind::DropPartition => "drop-partition",
                WriteKind::Update(_) => "update",
                WriteKind::Merge(_) => "merge",
                WriteKind::Reinstate { .. } => "reinstate",
            },
            Self::Read(_) | Self::Question(_) => "read",
            Self::Service(service) => match service {
                Service::ScheduleCompaction => "schedule-compaction",
                Service::RunCompaction | Service::Compact => "compaction",
                Service::CompactInTasks => "distributed-compaction",
                Service::ScheduleLogCompaction => "schedule-log-compaction",
                Service::RunLogCompaction | Service::CompactLogs => "log-compaction",
                Service::ScheduleClustering => "schedule-clustering",
                Service::RunClustering | Service::Cluster => "clustering",
                Service::Clean | Service::ScheduleClean => "clean",
                Service::Archive => "archive",
                Service::Repair => "repair",
                Service::WidenColumn => "widen-column",
                Service::ShiftColumns => "shift-columns",
                Service::RollBack | Service::RollBackNewest | Service::Recover => "rollback",
                Service::Savepoint { .. } => "savepoint",
                Service::DeleteSavepoint => "delete-savepoint",
                Service::Restore | Service::RestoreOldest | Service::RestoreCommit { .. } => "restore",
                Service::Alter | Service::AlterRetention | Service::AlterToBuckets => "alter",
                Service::ToggleIndex
                | Service::ToggleSecondaryIndex
                | Service::ToggleColumnIndex
                | Service::ToggleExpressionIndex
                | Service::CheckMetadata => "index",
            },
        }
    }
}

/// One transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    pub kind: WriteKind,
    pub rows: Vec<InputRow>,
    /// Whether it reads the table inside the transaction first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_first: bool,
    /// Whether it is a blind write that the engine retries by itself, in place of an explicit transaction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retries: bool,
    /// Whether its rows have one more column than the table began with.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_column: bool,
    /// Whether its ints are longs, and its structs have one more field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub widens: bool,
    /// Whether it is an upsert that leaves a column as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// It is to conflict also with what completed after this write, counted back from the newest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchanged_since: Option<u8>,
    /// Whether it makes each row a write of its own, and reads the table after the last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_steps: bool,
    /// If it is serializable: it first reads the rows whose value is below this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depends_on: Option<u32>,
    /// Whether it is a delete by a condition that goes on to remove every stored copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erases: bool,
    /// The version of the run's one application, if the write is to be idempotent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// Whether its input has one more row, which breaks a requirement and is to go to a quarantine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quarantines: bool,
    /// Whether it is given up in place of its commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aborts: bool,
    #[serde(default, skip_serializing_if = "Way::is_direct")]
    pub way: Way,
    /// What its validator says, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

/// How rows reach the engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    #[default]
    Direct,
    /// Through the tasks of a distributed write.
    Tasks,
    /// Each row is a file in a folder, and only those that the table has not loaded yet are written.
    Ingest,
}

impl Way {
    fn is_direct(&self) -> bool {
        *self == Self::Direct
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
}

impl Write {
    pub(crate) fn new(kind: WriteKind, rows: Vec<InputRow>) -> Self {
        Self {
            kind,
            rows,
            reads_first: false,
            retries: false,
            adds_column: false,
            widens: false,
            is_partial: false,
            unchanged_since: None,
            erases: false,
            in_steps: false,
            depends_on: None,
            version: None,
            quarantines: false,
            aborts: false,
            way: Way::Direct,
            verdict: None,
        }
    }

    /// Whether it names columns, which a table has only after its first write.
    pub(crate) fn needs_columns(&self) -> bool {
        matches!(self.kind, WriteKind::Update(_) | WriteKind::Merge(_)) || self.depends_on.is_some() || self.erases
    }

    pub(crate) fn evolves(&self) -> bool {
        self.adds_column || self.widens
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteKind {
    Upsert,
    Insert,
    BulkInsert,
    Delete,
    /// Deletes the rows that compare so with the one input row.
    DeleteWhere(Condition),
    Overwrite,
    OverwriteTable,
    /// Drops the partitions of the input rows.
    DropPartition,
    /// Writes again the rows that compare so with the one input row.
    Update(Condition),
    Merge(Clauses),
    /// Returns to a write, counted back from the newest, as a restore does past archival.
    Reinstate {
        back: u8,
        /// Its requested time, which the judge fills in.
        #[serde(skip)]
        to: Time,
    },
}

/// What a merge does. A stored row is old if its value is below half of the first input row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clauses {
    UpdateOrInsert,
    DeleteOrInsert,
    /// Deletes the matched rows that are old, and updates the others.
    DeleteOrUpdate,
    /// Updates, inserts, and deletes the old rows that the input lacks.
    Mirror,
}

impl WriteKind {
    /// Whether it stores its input.
    pub(crate) fn has_rows(self) -> bool {
        !matches!(
            self,
            Self::Delete | Self::DeleteWhere(_) | Self::DropPartition | Self::Update(_) | Self::Reinstate { .. }
        )
    }

    pub(crate) fn replaces(self) -> bool {
        matches!(self, Self::Overwrite | Self::OverwriteTable | Self::DropPartition | Self::Reinstate { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    OrderingBelow,
    ValueBelow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputRow {
    pub key: u32,
    pub partition: u8,
    pub ordering: u32,
    /// No two rows of a run have the same value, so a read tells which write it saw.
    pub value: u32,
    /// `_hoodie_is_deleted`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
}

/// `back` counts completed writes from the newest, which is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Read {
    Snapshot,
    /// The same, as the tasks of a distributed query.
    SnapshotInTasks,
    ReadOptimized,
    AsOf {
        back: u8,
    },
    /// As of an instant of any kind, pending or not, counted back from the newest.
    AsOfInstant {
        back: u8,
    },
    /// The `writes` that end with that one.
    Incremental {
        back: u8,
        writes: u8,
    },
    /// The next of a chain of incremental reads, from the checkpoint that the actor's last one gave.
    Follow,
    /// The rows of the actor's own table, once that has ingested this one's changes. Only for a [`Question`].
    Ingested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    ScheduleCompaction,
    RunCompaction,
    /// Runs one plan, pending or new, as distributed tasks.
    CompactInTasks,
    ScheduleLogCompaction,
    RunLogCompaction,
    ScheduleClustering,
    RunClustering,
    /// These three plan and run in one call.
    Compact,
    CompactLogs,
    Cluster,
    Clean,
    ScheduleClean,
    Archive,
    RollBack,
    /// Names the newest pending write, compaction or clustering, dead or not.
    RollBackNewest,
    Savepoint {
        back: u8,
    },
    DeleteSavepoint,
    Restore,
    RestoreOldest,
    /// To a write that need not have a savepoint.
    RestoreCommit {
        back: u8,
    },
    /// Adds bloom filters to the metadata table, or drops them.
    ToggleIndex,
    /// Adds a secondary index of the values, with the record index that it needs, or drops it.
    ToggleSecondaryIndex,
    /// The same for the first column of text or integers, or else the ordering values. Rows share those.
    ToggleColumnIndex,
    /// The same for an index of a function of the record key.
    ToggleExpressionIndex,
    /// Stores that two more commits are retained than at first, or as many as at first.
    AlterRetention,
    /// Stores the bucket index, which only a table without rows can take.
    AlterToBuckets,
    /// Stores the other of the bloom and the simple index, or with a third kind another size of the history's levels.
    Alter,
    /// Makes the first column of ints one of longs, through the schema history.
    WidenColumn,
    /// Drops a column, gives its name to another, and adds one under that other's name.
    ShiftColumns,
    /// No file is damaged, so it may only clear what dead processes left.
    Repair,
    /// Compares the metadata table with the data files.
    CheckMetadata,
    /// Finishes or undoes everything that dead processes left.
    Recover,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(write) => write.fmt(f),
            Self::Read(read) => read.fmt(f),
            Self::Question(question) => question.fmt(f),
            Self::Service(service) => service.fmt(f),
        }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |show: fn(&InputRow) -> String| self.rows.iter().map(show).collect::<Vec<_>>().join(", ");
        let rows = || list(InputRow::to_string);
        if self.reads_first {
            f.write_str("a read and then ")?;
        }
        match self.kind {
            WriteKind::Upsert => write!(f, "an upsert of {}", rows()),
            WriteKind::Insert => write!(f, "an insert of {}", rows()),
            WriteKind::BulkInsert => write!(f, "a bulk insert of {}", rows()),
            WriteKind::Delete => write!(f, "a delete of {}", list(|row| format!("p{}/k{}", row.partition, row.key))),
            WriteKind::DeleteWhere(Condition::OrderingBelow) => {
                write!(f, "a delete where ordering < {}", list(|row| row.ordering.to_string()))
            }
            WriteKind::DeleteWhere(Condition::ValueBelow) => {
                write!(f, "a delete where value < {}", list(|row| row.value.to_string()))
            }
            WriteKind::Overwrite => write!(f, "an overwrite of partitions with {}", rows()),
            WriteKind::OverwriteTable => write!(f, "an overwrite of the table with {}", rows()),
            WriteKind::DropPartition => write!(f, "a drop of {}", list(|row| format!("p{}", row.partition))),
            WriteKind::Update(condition) => write!(f, "an update where {condition:?} {}", rows()),
            WriteKind::Reinstate { back, .. } => write!(f, "an overwrite with the rows as of {}", write_back(back)),
            WriteKind::Merge(clauses) => write!(f, "a merge ({clauses:?}) of {}", rows()),
        }?;
        let notes = [
            (self.adds_column, " with a new column"),
            (self.is_partial, " in some columns"),
            (self.widens, " with wider types"),
            (self.unchanged_since.is_some(), " if nothing has changed since an earlier write"),
            (self.erases, " that is an erasure"),
            (self.in_steps, " row by row"),
            (self.depends_on.is_some(), " that is serializable"),
            (self.version.is_some(), " as a version of an application"),
            (self.quarantines, " with a bad row"),
            (self.aborts, " that it then gives up"),
            (self.retries, " with retries"),
            (self.way == Way::Tasks, " in distributed tasks"),
            (self.way == Way::Ingest, " as files to ingest"),
            (self.verdict == Some(Verdict::Pass), " that a validator passes"),
            (self.verdict == Some(Verdict::Fail), " that a validator fails"),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).try_for_each(|(_, note)| f.write_str(note))
    }
}

impl fmt::Display for InputRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = if self.deleted { "deleted".to_owned() } else { self.value.to_string() };
        write!(f, "p{}/k{}={value} (ordering {})", self.partition, self.key, self.ordering)
    }
}

fn write_back(back: u8) -> String {
    if back == 0 { "the newest write".to_owned() } else { format!("the write {back} before the newest") }
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Snapshot => f.write_str("a snapshot read"),
            Self::SnapshotInTasks => f.write_str("a snapshot read in distributed tasks"),
            Self::ReadOptimized => f.write_str("a read-optimized read"),
            Self::AsOf { back } => write!(f, "a read as of {}", write_back(back)),
            Self::AsOfInstant { back } => write!(f, "a read as of the instant {back} before the newest"),
            Self::Incremental { back, writes } => {
                write!(f, "an incremental read of {writes} write(s) up to {}", write_back(back))
            }
            Self::Follow => f.write_str("an incremental read from its checkpoint"),
            Self::Ingested => f.write_str("an ingestion into a table of its own, and a read of that"),
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::ScheduleCompaction => "the planning of a compaction",
            Self::RunCompaction => "the pending compactions",
            Self::CompactInTasks => "a compaction in distributed tasks",
            Self::ScheduleLogCompaction => "the planning of a log compaction",
            Self::RunLogCompaction => "the pending log compactions",
            Self::ScheduleClustering => "the planning of a clustering",
            Self::RunClustering => "the pending clusterings",
            Self::Compact => "a compaction",
            Self::CompactLogs => "a log compaction",
            Self::Cluster => "a clustering",
            Self::Clean => "a clean",
            Self::ScheduleClean => "the planning of a clean",
            Self::RollBackNewest => "a rollback of the newest pending instant",
            Self::AlterToBuckets => "a change to the bucket index",
            Self::Archive => "an archival",
            Self::RollBack => "a rollback of failed writes",
            Self::Savepoint { back } => return write!(f, "a savepoint of {}", write_back(back)),
            Self::DeleteSavepoint => "the deletion of the oldest savepoint",
            Self::Restore => "a restore to the newest savepoint",
            Self::RestoreOldest => "a restore to the oldest savepoint",
            Self::RestoreCommit { back } => return write!(f, "a restore to {}", write_back(back)),
            Self::ToggleIndex => "the creation or removal of bloom filters",
            Self::ToggleSecondaryIndex => "the creation or removal of a secondary index",
            Self::ToggleColumnIndex => "the creation or removal of an index on a column with repeats",
            Self::ToggleExpressionIndex => "the creation or removal of an expression index",
            Self::AlterRetention => "a change of the retention",
            Self::CheckMetadata => "a check of the metadata table",
            Self::Alter => "a change of settings",
            Self::Recover => "a recovery",
            Self::Repair => "a repair",
            Self::WidenColumn => "the widening of a column",
            Self::ShiftColumns => "a drop, a rename and an addition of columns",
        })
    }
}
