//! What the engine reports, as JSON with the fields of the package's data classes.

use drawstring::{Commit, CommitSummary, IndexInfo, Instant, Savepoint, ServiceReport};
use pyo3::PyResult;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{exception, invalid};

pub fn to_json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| exception(invalid(error)))
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|error| exception(invalid(format!("a task of another release: {error}"))))
}

pub fn commit(commit: Commit) -> String {
    let Commit { committed, instant, completion, inserted, updated, deleted, replaced_file_groups, warnings, .. } =
        commit;
    let report = json!({
        "instant": instant, "completion": completion, "inserted": inserted, "updated": updated, "deleted": deleted,
        "replaced_file_groups": replaced_file_groups, "committed": committed, "warnings": warnings,
    });
    report.to_string()
}

pub fn service(ServiceReport { instant, completion, files, instants, .. }: ServiceReport) -> String {
    json!({"instant": instant, "completion": completion, "files": files, "instants": instants}).to_string()
}

pub fn instant(Instant { time, action, state, completion, archived, .. }: Instant) -> String {
    let state: Value = state.to_string().to_lowercase().into();
    json!({"time": time, "action": action.name(), "state": state, "completion": completion, "archived": archived})
        .to_string()
}

pub fn history_entry(instant: &Instant, summary: &CommitSummary) -> String {
    let CommitSummary { operation, files, bytes, inserted, updated, deleted, replaced_groups, .. } = summary;
    let entry = json!({
        "instant": instant.time, "completion": instant.completion, "action": instant.action.name(),
        "timestamp": summary.completed_at.map(|time| drawstring::Time::from(time).to_string()),
        "operation": operation.to_lowercase(), "inserted": inserted, "updated": updated, "deleted": deleted,
        "files": files, "bytes": bytes, "replaced_file_groups": replaced_groups, "metadata": summary.metadata(),
    });
    entry.to_string()
}

pub fn index(IndexInfo { name, columns, function, is_ready, .. }: IndexInfo) -> String {
    json!({"name": name, "columns": columns, "function": function, "ready": is_ready}).to_string()
}

pub fn savepoint(Savepoint { instant, comment, .. }: Savepoint) -> String {
    json!({"instant": instant, "comment": comment}).to_string()
}
