//! Explains one file of a table, as JSON.

mod data;
mod values;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use crate::format::file_name::{BaseFormat, FileKind, FileName, PARTITION_METADATA};
use crate::format::history::{self, HistoryFileName, Manifest};
use crate::format::instant::{Action, InstantName, State};
use crate::format::payload::{
    CleanMetadata, CleanerPlan, CommitMetadata, CompactionPlan, IndexCommitMetadata, IndexPlan, Payload,
    RequestedReplaceMetadata, RestoreMetadata, RestorePlan, RollbackMetadata, RollbackPlan, SavepointMetadata,
};
use crate::format::{log, properties, schema_history};
use crate::timeline::SIGNATURE;
use crate::{Error, Result};

/// Explains any file of a table, with the first ten records of each part that holds some.
///
/// The result is an object whose `kind` says what the file is. Its other members are for people, and may change.
/// A log file's corrupt spans are listed. Damage to any other file is an error.
pub fn inspect(file_name: &str, bytes: Bytes) -> Result<Value> {
    inspect_records(file_name, bytes, 10)
}

/// [`inspect`], with up to `max_records` records of each part.
pub fn inspect_records(file_name: &str, bytes: Bytes, max_records: usize) -> Result<Value> {
    let name = file_name.rsplit('/').next().unwrap_or_default();
    let mut report = json!({"file": name, "size": bytes.len()});
    let data_file = FileName::parse(name);
    let content = explain(name, data_file.as_ref(), bytes, max_records).map_err(|error| error.context(file_name))?;
    report["kind"] = content["kind"].clone();
    if let Some(FileName { file_id, time, slice, write_token, kind }) = data_file {
        extend(&mut report, json!({"file_id": file_id, "time": time, "write_token": write_token}));
        if let FileKind::Log { version } | FileKind::Cdc { version } = kind {
            report["log_version"] = version.into();
        }
        if let Some(slice) = slice {
            report["slice_time"] = json!(slice);
        }
    }
    extend(&mut report, content);
    Ok(report)
}

fn explain(name: &str, data_file: Option<&FileName>, bytes: Bytes, max_records: usize) -> Result<Value> {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_log = data_file.is_some_and(|file| !file.is_base());
    if let Some(instant) = InstantName::parse(name) {
        let InstantName { time, completion, action, state } = &instant;
        let payload = payload(*action, *state, &bytes)?;
        Ok(json!({
            "kind": "instant", "time": time, "completion_time": completion, "action": action.name(),
            "state": state.to_string(), "payload": payload,
        }))
    } else if HistoryFileName::parse(name).is_some() {
        archived_instants(bytes, max_records)
    } else if history::manifest_version(name).is_some() {
        Ok(json!({"kind": "history_manifest", "files": Manifest::decode(&bytes)?.files}))
    } else if name == history::VERSION_FILE {
        Ok(json!({"kind": "history_version", "version": history::decode_version(&bytes)?}))
    } else if name == PARTITION_METADATA || name.contains(".properties") {
        Ok(json!({"kind": "properties", "properties": properties::parse(&bytes)?}))
    } else if is_log || bytes.starts_with(log::MAGIC) {
        Ok(data::log_file(bytes, max_records))
    } else if let Some(format) = BaseFormat::parse(extension) {
        match format {
            BaseFormat::Parquet => data::parquet(bytes, max_records),
            BaseFormat::HFile => data::hfile(&bytes, max_records),
            other => Err(Error::unsupported(format!("base files of the format {}", other.extension()))),
        }
    } else if let Some((file, kind)) = name.rsplit_once(".marker.") {
        Ok(json!({"kind": "marker", "data_file": file, "type": kind}))
    } else if bytes.is_empty() {
        Ok(json!({"kind": "empty"}))
    } else if bytes == SIGNATURE[..] {
        Ok(json!({"kind": "heartbeat"}))
    } else if extension == "schemacommit" {
        schema_history::parse_history(&bytes)?;
        Ok(json!({"kind": "schema_history", "schemas": json_file(&bytes)?["schemas"]}))
    } else if matches!(extension, "json" | "hashing_meta") {
        Ok(json!({"kind": "json", "content": json_file(&bytes)?}))
    } else if name.starts_with("MARKERS") {
        Ok(json!({"kind": "markers", "lines": String::from_utf8_lossy(&bytes).lines().collect::<Vec<_>>()}))
    } else {
        Err(Error::invalid("no file of a Hudi table has such a name"))
    }
}

fn json_file(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes).map_err(|error| Error::damaged(format!("bad JSON: {error}")))
}

fn extend(report: &mut Value, more: Value) {
    if let (Value::Object(report), Value::Object(more)) = (report, more) {
        report.extend(more);
    }
}

fn payload(action: Action, state: State, bytes: &[u8]) -> Result<Value> {
    fn decoded<T: Payload + Serialize>(bytes: &[u8]) -> Result<Value> {
        T::decode(bytes).map(|payload| json!(payload))
    }
    match (action, state) {
        _ if bytes.is_empty() || bytes.len() == SIGNATURE.len() && state == State::Requested => Ok(Value::Null),
        (Action::Compaction | Action::LogCompaction, State::Requested | State::Inflight) => {
            decoded::<CompactionPlan>(bytes)
        }
        (Action::ReplaceCommit | Action::Clustering, State::Requested) => decoded::<RequestedReplaceMetadata>(bytes),
        (Action::Clean, State::Completed) => decoded::<CleanMetadata>(bytes),
        (Action::Clean, _) => decoded::<CleanerPlan>(bytes),
        (Action::Rollback, State::Completed) => decoded::<RollbackMetadata>(bytes),
        (Action::Rollback, _) => decoded::<RollbackPlan>(bytes),
        (Action::Restore, State::Completed) => decoded::<RestoreMetadata>(bytes),
        (Action::Restore, _) => decoded::<RestorePlan>(bytes),
        (Action::Indexing, State::Completed) => decoded::<IndexCommitMetadata>(bytes),
        (Action::Indexing, _) => decoded::<IndexPlan>(bytes),
        (Action::Savepoint, _) => decoded::<SavepointMetadata>(bytes),
        _ => {
            let commit = CommitMetadata::decode(bytes)?;
            let mut json = json!(commit);
            if action == Action::ReplaceCommit {
                json["partitionToReplaceFileIds"] = json!(commit.partition_to_replace_file_ids);
            }
            Ok(json)
        }
    }
}

fn archived_instants(file: Bytes, max_payloads: usize) -> Result<Value> {
    let mut instants = Vec::new();
    for row in history::decode_rows(file, None, true)? {
        let mut json = json!({"time": row.instant_time, "completion_time": row.completion_time, "action": row.action});
        if let Some(action) = Action::parse(&row.action).filter(|_| instants.len() < max_payloads) {
            let payload = payload(action, State::Completed, &row.metadata.unwrap_or_default());
            json["payload"] = payload.map_err(|error| error.context(row.instant_time))?;
        }
        instants.push(json);
    }
    Ok(json!({"kind": "history", "instants": instants}))
}
