//! Runs one trace against one adapter.

use std::collections::BTreeSet;
use std::path::Path;

use drawstring::env::LocalStore;
use drawstring_model::meaning::MergeMode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::adapter::{Adapter, Reply};
use super::audit::Ledger;
use super::generate::expect::row_of;
use super::store::{query_flags, store};
use super::trace::{Action, Allowed, Class, Operation, Row, Step, Trace};
use crate::lift;

/// The capability of closing the limits of Hudi's protocol, which makes each of them a failure.
const STRICT: &str = "strict";
/// Of more rows than this a message gives the number, and those that differ.
const ROWS_SHOWN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    Unsupported,
    /// Wrong, in a way that Hudi's protocol does not prevent.
    Limit,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub id: String,
    pub rules: BTreeSet<String>,
    pub verdict: Verdict,
    /// Why it did not pass.
    pub detail: String,
    /// For a trace that fails, the smallest one made from it that fails too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minimal: Option<Trace>,
}

impl Outcome {
    /// The first words of why it failed, which a smaller trace with the same fault shares.
    pub fn symptom(&self) -> &str {
        let why = self.detail.split_once("}: ").map_or(&*self.detail, |(_, why)| why);
        why.split([':', '[']).next().unwrap_or_default()
    }
}

/// Why a trace ended early.
struct Stop(Verdict, String);

impl From<String> for Stop {
    fn from(why: String) -> Self {
        Self(Verdict::Fail, why)
    }
}

struct Session<'a> {
    adapter: &'a mut Adapter,
    trace: &'a Trace,
    root: &'a Path,
    runtime: &'a tokio::runtime::Runtime,
    /// Transactions that met a conflict, some perhaps before their commit step.
    doomed: BTreeSet<String>,
    aborted: BTreeSet<String>,
    allowed: &'a [Allowed],
    limit: Option<String>,
    ledger: Ledger<'a>,
}

/// Runs `trace` on a table in `folder/ID`, which must not exist.
///
/// # Errors
/// Only for faults of the runner or of the trace. Whatever the adapter does is a verdict.
pub fn run(adapter: &mut Adapter, trace: &Trace, folder: &Path) -> std::io::Result<Outcome> {
    let outcome =
        |verdict, detail| Outcome { id: trace.id.clone(), rules: trace.rules.clone(), verdict, detail, minimal: None };
    if let Some(need) = trace.needs.difference(adapter.capabilities()).next() {
        return Ok(outcome(Verdict::Unsupported, format!("needs {need}")));
    }
    let root = &std::path::absolute(folder.join(&trace.id))?;
    std::fs::create_dir(root).map_err(|error| std::io::Error::other(format!("{}: {error}", root.display())))?;
    let runtime = &tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ((doomed, aborted), ledger) = (Default::default(), Ledger::new(trace, root));
    let mut session = Session { adapter, trace, root, runtime, doomed, aborted, allowed: &[], limit: None, ledger };
    let mut create = json!({"do": "create", "table": trace.table, "schema": trace.schema(0)});
    if let Some(form) = &trace.form {
        (create["properties"], create["options"]) = (json!(form.properties), json!(form.options));
    }
    if trace.class != Class::Reader
        && let Err(Stop(verdict, why)) = session.tell(create)
    {
        return Ok(outcome(verdict, format!("create: {why}")));
    }
    for (index, step) in trace.steps.iter().enumerate() {
        if let Action::Store(stored) = &step.action {
            store(root, trace.table, stored)
                .map_err(|error| std::io::Error::other(format!("{}: {error}", trace.id)))?;
        } else if let Err(Stop(verdict, why)) = session.take(step) {
            let mut action = json!(step.action);
            if let Action::Write { rows, .. } = &step.action
                && rows.len() > ROWS_SHOWN
            {
                action["rows"] = json!(rows.len());
            }
            return Ok(outcome(verdict, format!("step {}, {action}: {why}", index + 1)));
        }
    }
    Ok(session.limit.map_or(outcome(Verdict::Pass, String::new()), |hazard| outcome(Verdict::Limit, hazard)))
}

impl<'a> Session<'a> {
    fn ask(&mut self, mut request: Value) -> Result<Reply, Stop> {
        request["path"] = json!(self.root.to_string_lossy());
        let mut reply = self.adapter.ask(&request)?;
        reply.unsupported.take().map_or(Ok(reply), |what| Err(Stop(Verdict::Unsupported, what)))
    }

    /// Sends a request that must not fail, and returns the conflict that it met, if any.
    fn tell(&mut self, request: Value) -> Result<Option<String>, Stop> {
        let reply = self.ask(request)?;
        reply.error.map_or(Ok(reply.conflict), |error| Err(format!("failed with {error}").into()))
    }

    fn take(&mut self, step: &'a Step) -> Result<(), Stop> {
        if !step.allowed.is_empty() {
            self.allowed = &step.allowed;
        }
        if let Action::Read { query } = step.action {
            return match self.ask(json!({"do": "read", "query": query_flags(query)}))? {
                Reply { rows: Some(rows), .. } => {
                    let rows = Value::from(rows);
                    let typed =
                        Vec::deserialize(&rows).map_err(|why| format!("it read {rows}, which are not rows: {why}"))?;
                    self.compare(Ok(typed), "it read")
                }
                Reply { error: Some(error), .. } => self.compare(Err(error), "it read"),
                _ => Err("the reply has neither rows nor an error".to_owned().into()),
            };
        }
        let txn = step.action.txn();
        self.ledger.note(&step.action);
        if txn.is_none_or(|txn| !self.doomed.contains(txn)) {
            match (self.tell(self.request(&step.action))?, txn) {
                (Some(_), Some(txn)) => _ = self.doomed.insert(txn.clone()),
                (Some(conflict), None) if self.trace.class == Class::Writer => {
                    return Err(format!("a lone writer met {conflict}").into());
                }
                // A service may yield to a writer.
                _ => {}
            }
        }
        if let Action::Commit { txn } = &step.action {
            self.aborted.extend(self.doomed.take(txn));
        }
        self.audit(&step.action)
    }

    /// With a form the writer gets records, and must make their keys and paths itself.
    fn request(&self, action: &Action) -> Value {
        let (Action::Write { txn, operation, rows }, Some(_)) = (action, &self.trace.form) else {
            return json!(action);
        };
        let val = self.ledger.newest_val();
        let mut request = json!({"do": "write", "operation": operation, "schema": self.trace.schema(val)});
        match operation {
            Operation::DeletePartition => request["partitions"] = rows.iter().map(|row| row.0.clone()).collect(),
            _ => request["records"] = rows.iter().map(|row| self.trace.record(row, val)).collect(),
        }
        txn.iter().for_each(|txn| request["txn"] = json!(txn));
        request
    }

    /// Reads the table with the model, and audits it.
    fn audit(&mut self, action: &Action) -> Result<(), Stop> {
        let store = LocalStore::new(self.root).map_err(|error| error.to_string())?;
        let table = self.runtime.block_on(lift(&store, Some("val"))).map_err(|error| error.to_string())?;
        let rows = table.snapshot().map_err(|violation| violation.to_string())?;
        self.compare(Ok(rows.iter().map(row_of).map(|row| self.with_ordering(row)).collect()), "the table holds")?;
        match self.limit {
            None => Ok(self.runtime.block_on(self.ledger.audit(&store, &table, action))?),
            Some(_) => Ok(()),
        }
    }

    /// Under commit-time ordering a table need not name an ordering field, and the model then reads none. With a form
    /// a row has only a rank, and the audit compares the value.
    fn with_ordering(&self, row: Row) -> Row {
        let mut expected = self.allowed.iter().flat_map(|allowed| allowed.rows.iter().flatten());
        let is_unread = row.2.is_none() && self.trace.table.merge_mode == MergeMode::CommitTime;
        let ord = expected.find(|other| (is_unread || self.trace.form.is_some()) && other.3 == row.3);
        Row(row.0, row.1, ord.map_or(row.2, |other| other.2), row.3)
    }

    /// `observed` is rows, or the error that the adapter reported.
    fn compare(&mut self, observed: Result<Vec<Row>, String>, verb: &str) -> Result<(), Stop> {
        let (rows, shown) = match observed {
            Ok(mut rows) => {
                rows.sort();
                let shown = format!("{verb} {}", in_short(&rows));
                (Some(rows), shown)
            }
            Err(error) => (None, format!("failed with {error}")),
        };
        let candidates = || self.allowed.iter().filter(|allowed| allowed.aborted == self.aborted);
        if let Some(allowed) = candidates().find(|allowed| allowed.rows == rows) {
            if let Some(hazard) = allowed.limit.as_ref().filter(|_| self.adapter.capabilities().contains(STRICT)) {
                return Err(format!("{shown}, which is {hazard}, though it claims to be strict").into());
            }
            self.limit = self.limit.take().or(allowed.limit.clone());
            return Ok(());
        }
        let show = |allowed: &Allowed| allowed.rows.as_deref().map_or("an error".into(), in_short);
        let right: Vec<String> = candidates().filter(|allowed| allowed.limit.is_none()).map(show).collect();
        if right.is_empty() {
            let sets: BTreeSet<_> =
                self.allowed.iter().filter(|allowed| allowed.limit.is_none()).map(|allowed| &allowed.aborted).collect();
            return Err(format!(
                "the aborted transactions are {}, not one of {}; {shown}",
                json!(self.aborted),
                json!(sets)
            )
            .into());
        }
        let nearest = rows.as_ref().and_then(|rows| {
            let answers = candidates().filter(|allowed| allowed.limit.is_none()).filter_map(|it| it.rows.as_ref());
            answers
                .map(|answer| [surplus(answer, rows), surplus(rows, answer)])
                .min_by_key(|it| it[0].len() + it[1].len())
        });
        let differences =
            nearest.map(|[lacking, extra]| format!("; missing {}, surplus {}", json!(lacking), json!(extra)));
        Err(format!("{shown}, not {}{}", right.join(" or "), differences.unwrap_or_default()).into())
    }
}

fn in_short(rows: &[Row]) -> String {
    if rows.len() > ROWS_SHOWN { format!("[{} rows]", rows.len()) } else { json!(rows).to_string() }
}

/// What is left of `rows` when one copy of each of `others` is taken out.
fn surplus(rows: &[Row], others: &[Row]) -> Vec<Row> {
    let mut rows = rows.to_vec();
    others.iter().for_each(|other| _ = rows.iter().position(|row| row == other).map(|at| rows.remove(at)));
    rows
}
