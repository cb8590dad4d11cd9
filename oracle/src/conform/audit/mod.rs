//! What a writer's step must leave behind, beyond the right rows. Unlike `check`, this knows what was asked for and what
//! was there before.

mod files;
mod properties;
mod records;
mod timeline;

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use drawstring::env::{LocalStore, Store};
use drawstring_model::Time;
use drawstring_model::meaning::KeyScope;
use drawstring_model::stored::Table;

use super::trace::{Action, Class, Operation, Row, Trace};
use crate::check::{self, Cause, Commit, Finding, Severity};
use crate::lift::{Fetched, Settings, fetch};

/// Warnings of `check` that mean a faulty writer, though a table can live with them.
const UNTIDY: [Cause; 4] =
    [Cause::StaleMetaColumn, Cause::WrongCounts, Cause::WrongPartitionMetadata, Cause::UnmarkedFile];
/// What holds of a metadata table as of any other. Its first logs belong to no commit.
const IN_METADATA_TABLE: [Cause; 8] = [
    Cause::WrongProperty,
    Cause::WrongTableType,
    Cause::WrongEncoding,
    Cause::WrongWriteStat,
    Cause::MissingFile,
    Cause::TruncatedFile,
    Cause::MissingPartitionMetadata,
    Cause::CompletedBeforeRequested,
];

/// A rule of `docs/spec.md`, and how it is broken.
fn broken<T>(rule: &str, how: impl std::fmt::Display) -> Result<T, String> {
    Err(format!("it breaks {rule}: {how}"))
}

fn found(finding: Option<&Finding>, place: &str) -> Result<(), String> {
    let describe =
        |it: &Finding| format!("check finds {}{place}, against {}: {}", it.cause.name(), it.rule, it.message);
    finding.map(describe).map_or(Ok(()), Err)
}

/// A row that the writer was given.
struct Input {
    row: Row,
    txn: Option<String>,
    /// The greatest `val` so far, which fixes its schema.
    newest_val: i64,
    /// The requested time of its write, once that has completed.
    commit: Option<Time>,
    /// The sequence number that it had when it was first live.
    sequence_number: Option<serde_json::Value>,
}

/// The table after a step.
struct Look<'a> {
    store: &'a dyn Store,
    table: &'a Table,
    settings: Settings,
    fetched: Fetched,
    commits: BTreeMap<Time, Commit>,
}

/// What the steps of a trace have asked for and stored so far.
pub(super) struct Ledger<'a> {
    trace: &'a Trace,
    root: &'a Path,
    inputs: Vec<Input>,
    operations: BTreeMap<String, Operation>,
    /// Completed files of the timeline, and the data files that they name.
    settled: BTreeMap<String, Bytes>,
    newest_time: Time,
    newest_completion: Time,
}

impl<'a> Ledger<'a> {
    pub fn new(trace: &'a Trace, root: &'a Path) -> Self {
        let (inputs, operations, settled) = Default::default();
        Self { trace, root, inputs, operations, settled, newest_time: 0, newest_completion: 0 }
    }

    pub fn newest_val(&self) -> i64 {
        self.inputs.last().map_or(0, |input| input.newest_val)
    }

    /// Call it before the step is taken.
    pub fn note(&mut self, action: &Action) {
        let Action::Write { txn, operation, rows } = action else { return };
        let newest_val = rows.iter().filter_map(|row| row.3).fold(self.newest_val(), i64::max);
        let input =
            |row: &Row| Input { row: row.clone(), txn: txn.clone(), newest_val, commit: None, sequence_number: None };
        self.inputs.extend(rows.iter().map(input));
        self.operations.extend(txn.clone().map(|txn| (txn, *operation)));
    }

    /// The first fault of the table after `action`.
    pub async fn audit(&mut self, store: &LocalStore, table: &Table, action: &Action) -> Result<(), String> {
        self.run_check(store).await?;
        let fetched = fetch(store, "", true).await.map_err(|error| error.to_string())?;
        let settings = Settings::find(&fetched.borrowed())?;
        let look = Look { store, table, commits: Commit::all_active(&settings, &fetched), settings, fetched };
        self.audit_properties(&look)?;
        self.audit_timeline(&look, action).await?;
        self.audit_schema(&look)?;
        self.audit_files(&look)?;
        self.audit_records(&look).await?;
        self.audit_metadata_table(&look).await
    }

    async fn run_check(&self, store: &LocalStore) -> Result<(), String> {
        let key_scope = self.trace.table.key_scope;
        let options = check::Options { global_keys: key_scope != KeyScope::Partition, ..Default::default() };
        let report = check::check(store, &options).await.map_err(|error| error.to_string())?;
        let is_fault = |finding: &&Finding| match finding.cause {
            // `check` takes a write's requested time for the time of its snapshot. The rows tell better.
            Cause::OverlappingCommits | Cause::WriteToReplacedGroup => !may_pin_late(self.trace),
            Cause::MisfiledRow => key_scope != KeyScope::GlobalStaying,
            Cause::LeftoverMarkers | Cause::OrphanFile => self.trace.class == Class::Writer,
            cause => finding.severity == Severity::Violation || UNTIDY.contains(&cause),
        };
        found(report.findings.iter().find(is_fault), "")?;
        match report.skipped.first() {
            Some(what) => broken("F6", format!("it stores what Hudi 1.x does not write: check skips {what}")),
            None => Ok(()),
        }
    }

    async fn audit_metadata_table(&self, look: &Look<'_>) -> Result<(), String> {
        if look.settings.metadata_partitions.is_empty() {
            return Ok(());
        }
        let is_there = |name: &&String| self.root.join(".hoodie/metadata").join(name).is_dir();
        if let Some(name) = look.settings.metadata_partitions.iter().find(|name| !is_there(name)) {
            return broken("S6", format!("the properties name {name}, which the metadata table lacks"));
        }
        let audit = async {
            let store = LocalStore::new(self.root.join(".hoodie/metadata"))?;
            let report = check::check(&store, &check::Options { quick: true, ..Default::default() }).await?;
            // The oracle decodes only the list of files, and leaves the other indexes to the engine.
            let table = drawstring::Table::open(&self.root.to_string_lossy(), drawstring::Options::new()).await?;
            Ok::<_, drawstring::Error>((report, table.check_metadata().await?))
        };
        let (report, differences) = audit.await.or_else(|error| broken("S6", error))?;
        found(report.findings.iter().find(|it| IN_METADATA_TABLE.contains(&it.cause)), " in the metadata table")?;
        differences.first().map_or(Ok(()), |difference| broken("S6", difference))
    }
}

/// Whether something may complete between a transaction's `begin` and its `write`.
fn may_pin_late(trace: &Trace) -> bool {
    let mut unwritten = 0;
    trace.steps.iter().any(|step| {
        match step.action {
            Action::Begin { .. } => unwritten += 1,
            Action::Write { txn: Some(_), .. } => unwritten -= 1,
            _ => return unwritten > 0,
        }
        false
    })
}
