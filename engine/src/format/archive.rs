//! Hudi's archive up to table version 6: log files with one record for each archived file of the timeline.

use std::fmt;
use std::sync::LazyLock;

use drawstring_kernel::terms::file_name::{dated_token, token_date};
use serde::Serialize;
use serde_avro_fast::Schema;

use super::avro::{compile, encode_datum};
use super::history::HistoryRow;
use super::instant::{Action, InstantTime};
use super::log::{Block, Header};
use super::payload::{
    CleanMetadata, CommitMetadata, CompactionPlan, Payload, ReplaceRecord, RollbackMetadata, archived_entry_schema,
};
use crate::Result;

const PREFIX: &str = ".commits_.archive.";

static SCHEMA: LazyLock<(String, Schema)> = LazyLock::new(|| {
    let schema = archived_entry_schema();
    (schema.to_string(), compile(&schema))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ArchiveFileName {
    pub number: u32,
    /// If Drawstring wrote it: its greatest requested time, and the size that it had then. Hudi can append to it.
    pub ours: Option<(InstantTime, u64)>,
}

impl ArchiveFileName {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(PREFIX)?;
        let (number, token) = rest.split_once('_').unwrap_or((rest, ""));
        let ours = token_date(token).and_then(|(time, size)| Some((time, size.parse().ok()?)));
        Some(Self { number: number.parse().ok()?, ours })
    }
}

impl fmt::Display for ArchiveFileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", self.number)?;
        self.ours.map_or(Ok(()), |(time, size)| write!(f, "_{}", dated_token(time, &size.to_string())))
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    hoodie_commit_metadata: Option<&'a CommitMetadata>,
    hoodie_clean_metadata: Option<CleanMetadata>,
    hoodie_rollback_metadata: Option<RollbackMetadata>,
    commit_time: &'a str,
    action_type: &'a str,
    hoodie_compaction_plan: Option<CompactionPlan>,
    action_state: &'a str,
    hoodie_replace_commit_metadata: Option<ReplaceRecord<'a>>,
    state_transition_time: &'a str,
}

/// A file with the completed state of each of `rows`, and the plan of each compaction.
pub(crate) fn encode(rows: &[HistoryRow]) -> Result<Vec<u8>> {
    let (text, schema) = &*SCHEMA;
    let mut datums = Vec::new();
    let mut add = |entry: Entry<'_>| encode_datum(&entry, schema, datums.push_mut(Vec::new()));
    for row in rows {
        let entry = |action_type, action_state, state_transition_time| Entry {
            commit_time: &row.instant_time,
            action_type,
            action_state,
            state_transition_time,
            ..Entry::default()
        };
        let (action, mut completed) =
            (Action::parse(&row.action), entry(&row.action, "COMPLETED", &row.completion_time));
        if let (Some(Action::Commit), Some(plan)) = (action, &row.plan) {
            let requested = entry(Action::Compaction.name(), "REQUESTED", &row.instant_time);
            add(Entry { hoodie_compaction_plan: Some(CompactionPlan::decode(plan)?), ..requested })?;
        }
        let wrote = row.metadata.as_deref().filter(|_| action.is_some_and(Action::writes_files));
        let wrote = wrote.map(CommitMetadata::decode).transpose()?;
        match (action, &row.metadata) {
            (Some(Action::Clean), Some(bytes)) => completed.hoodie_clean_metadata = Some(Payload::decode(bytes)?),
            (Some(Action::Rollback), Some(bytes)) => completed.hoodie_rollback_metadata = Some(Payload::decode(bytes)?),
            (Some(Action::ReplaceCommit), _) => {
                completed.hoodie_replace_commit_metadata = wrote.as_ref().map(ReplaceRecord::of);
            }
            _ => completed.hoodie_commit_metadata = wrote.as_ref(),
        }
        add(completed)?;
    }
    let mut file = Vec::new();
    Block::of_datums(Header { schema: Some(text.clone()), ..Header::default() }, &datums)?.encode(&mut file)?;
    Ok(file)
}
