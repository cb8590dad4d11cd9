//! The trace format. `spec-traces/trace.schema.json` describes the same.

use std::collections::BTreeSet;

use drawstring_model::Time;
use drawstring_model::meaning::{self, Config, Control, KeyScope, MergeMode, TableType};
use serde::{Deserialize, Serialize};

use super::form::Form;

/// That of the protocol, and of a trace with the four plain columns.
pub const VERSION: u32 = 1;
/// That of a trace with a [`Form`].
pub const VERSION_WITH_FORM: u32 = 2;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trace {
    pub version: u32,
    pub id: String,
    pub class: Class,
    /// The capabilities that an adapter must have.
    pub needs: BTreeSet<String>,
    /// The rules of `docs/spec.md` that it tests.
    pub rules: BTreeSet<String>,
    pub table: Setup,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Option<Form>,
    pub steps: Vec<Step>,
}

impl Trace {
    /// Reads a file of one or more traces.
    ///
    /// # Errors
    /// Says where the text stops being traces of this version.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let checked = |trace: serde_json::Result<Self>| {
            let trace = trace.map_err(|error| error.to_string())?;
            let is_plain =
                |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
            let (id, has_form) = (&trace.id, trace.form.is_some());
            match trace.version {
                _ if !is_plain(id) => Err(format!("the id {id:?} is not letters, digits and hyphens")),
                VERSION if !has_form => Ok(trace),
                VERSION_WITH_FORM if has_form && trace.class != Class::Reader => Ok(trace),
                VERSION | VERSION_WITH_FORM => {
                    Err(format!("{id}: a form goes with version 2, and with a trace that writes"))
                }
                other => Err(format!("{id} has version {other}; this release reads versions 1 and 2")),
            }
        };
        serde_json::Deserializer::from_str(text).into_iter().map(checked).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// We store the table and the implementation reads it.
    Reader,
    /// The implementation writes, and we read and audit after each step.
    Writer,
    /// The same, with transactions that overlap.
    Concurrent,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Reader, Self::Writer, Self::Concurrent];

    pub fn name(self) -> &'static str {
        ["reader", "writer", "concurrent"][self as usize]
    }
}

/// Without a form, a table has the columns `part` (partition), `key`, `ord` (ordering) and `val`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    #[serde(rename = "type")]
    pub table_type: TableType,
    pub merge_mode: MergeMode,
    pub control: Control,
    pub key_scope: KeyScope,
    pub ordering_type: OrderingType,
    pub metadata_table: bool,
}

impl Setup {
    pub fn config(self) -> Config {
        let Self { table_type, merge_mode, control, key_scope, .. } = self;
        Config { table_type, merge_mode, control, key_scope, ..Config::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderingType {
    #[default]
    Int,
    Long,
}

/// `part`, `key`, `ord`, `val`. In input and in logs, no `val` makes an ordered delete and no `ord` a plain one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row(pub String, pub String, pub Option<i64>, pub Option<i64>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    /// Empty where the step before allows the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed: Vec<Allowed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Action {
    /// The runner's own step: it writes these files.
    Store(Stored),
    Read {
        query: Query,
    },
    /// An implementation that chooses a requested time and publishes it in two steps takes the first.
    ChooseTime {
        txn: String,
    },
    /// Hudi needs to know the operation this early, to name the instant's action.
    Begin {
        txn: String,
        operation: Operation,
    },
    /// Without a transaction, it commits at once.
    Write {
        #[serde(default, skip_serializing_if = "is_default")]
        txn: Option<String>,
        operation: Operation,
        rows: Vec<Row>,
    },
    Commit {
        txn: String,
    },
    ScheduleCompaction,
    /// Runs the pending compaction, or else plans one and runs it.
    Compact,
    CompactLogs,
    Cluster,
    /// A second process plans the service and takes it as far as it can without completing it.
    StartCompaction,
    StartClustering,
    /// That process completes what it started, or gives it up.
    Finish,
    /// Rolls back dead writes, and keeps what the newest commit needs.
    Clean,
    /// Leaves two commits active, if there are more than three.
    Archive,
    /// Of the newest commit.
    Savepoint,
    /// To the savepoint.
    Restore,
}

impl Action {
    pub fn txn(&self) -> Option<&String> {
        match self {
            Self::ChooseTime { txn } | Self::Begin { txn, .. } | Self::Commit { txn } => Some(txn),
            Self::Write { txn, .. } => txn.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Query {
    Snapshot,
    AsOf(Time),
    ReadOptimized,
    /// The rows last changed by writes with `since < completion time <= until`.
    Incremental {
        since: Time,
        until: Option<Time>,
    },
    /// One image of each change that was captured after `since`, where it has that image.
    Changes {
        since: Time,
        image: Image,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Image {
    Before,
    After,
}

impl From<meaning::Query> for Query {
    fn from(query: meaning::Query) -> Self {
        match query {
            meaning::Query::Snapshot => Self::Snapshot,
            meaning::Query::AsOf(time) => Self::AsOf(time),
            meaning::Query::ReadOptimized => Self::ReadOptimized,
            meaning::Query::Incremental { since, until } => Self::Incremental { since, until },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Upsert,
    Insert,
    BulkInsert,
    /// Only `part` and `key` count.
    Delete,
    InsertOverwrite,
    InsertOverwriteTable,
    /// Only `part` counts.
    DeletePartition,
}

/// One outcome that the model allows.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allowed {
    /// The transactions whose commits have been refused so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aborted: BTreeSet<String>,
    /// The query's answer, or the snapshot after the step, sorted. `None` means that the query fails.
    pub rows: Option<Vec<Row>>,
    /// The hazard, if this outcome is wrong but within the limits of Hudi's protocol.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
}

/// A table with one partition. Time `t` stands for `t` seconds into the year 2024, in UTC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub partition: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub features: BTreeSet<Feature>,
    pub timeline: Vec<Instant>,
    pub files: Vec<File>,
}

/// A departure from the plain table of version 8. Each is also the capability that a reader needs for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    /// No completion time or history is stored, and the logs of a slice are appended to one file.
    #[serde(rename = "version_6")]
    Version6,
    /// `val` is a decimal, and log blocks are Parquet, which stores it as an integer.
    Decimal,
    /// `val` has another name before the last instant, and a schema history says so.
    RenamedColumn,
    /// Log records hold only `ord` and `val`.
    PartialUpdates,
    ChangeCapture,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstantKind {
    Write,
    Compaction,
    LogCompaction,
    Clustering,
    Clean,
    Rollback,
    Savepoint,
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstantState {
    Requested,
    Inflight,
    Completed,
    /// In the history, with its completed file still on the timeline.
    HalfArchived,
    Archived,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Instant {
    pub t: Time,
    pub action: InstantKind,
    pub state: InstantState,
    /// The completion time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub c: Option<Time>,
    /// Positions in [`Stored::files`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub wrote: Vec<usize>,
    /// The files that it plans to read, keeps or cleans, likewise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub names: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced: Vec<u32>,
    /// What a rollback undoes, a restore goes back to or a clean keeps from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    #[default]
    Whole,
    /// Only its first half was written.
    Torn,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub group: u32,
    pub t: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The time of the base file that this one was made from, or of the slice that a log of version 6 joins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: Time,
    /// The instants whose blocks a log compaction's block replaces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub supersedes: Vec<Time>,
    /// Makes the log a rollback command, aimed at this instant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancels: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: FileState,
    /// Cuts a torn file here, modulo its length, and not in the middle. No trace holds this.
    #[serde(skip)]
    pub torn_at: Option<usize>,
    /// A row's `val` is also its commit time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows: Vec<Row>,
}

/// The name that a unit variant has in JSON.
pub(crate) fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}
