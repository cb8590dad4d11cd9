//! What a write, a compaction or a clustering wrote.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::format::avro::or_default;

/// The payload of a commit, a deltacommit or a replacecommit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CommitMetadata {
    #[serde(deserialize_with = "or_default")]
    pub partition_to_write_stats: BTreeMap<String, Vec<WriteStat>>,
    #[serde(deserialize_with = "or_default")]
    pub compacted: bool,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
    pub version: Option<i32>,
    pub operation_type: Option<String>,
    /// Only [`CommitMetadata::encode_replace`] writes it.
    #[serde(skip_serializing, deserialize_with = "or_default")]
    pub partition_to_replace_file_ids: BTreeMap<String, Vec<String>>,
}

/// One file that a commit wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WriteStat {
    #[serde(deserialize_with = "or_default")]
    pub file_id: String,
    /// Relative to the table. Empty in an inflight file's estimate.
    #[serde(deserialize_with = "or_default")]
    pub path: String,
    /// The text `null` for a new file group.
    #[serde(deserialize_with = "or_default")]
    pub prev_commit: String,
    #[serde(deserialize_with = "or_default")]
    pub num_writes: i64,
    #[serde(deserialize_with = "or_default")]
    pub num_deletes: i64,
    #[serde(deserialize_with = "or_default")]
    pub num_update_writes: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_write_bytes: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_write_errors: i64,
    #[serde(deserialize_with = "or_default")]
    pub partition_path: String,
    #[serde(deserialize_with = "or_default")]
    pub total_log_records: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_log_files: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_updated_records_compacted: i64,
    #[serde(deserialize_with = "or_default")]
    pub num_inserts: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_log_blocks: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_corrupt_log_block: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_rollback_blocks: i64,
    #[serde(deserialize_with = "or_default")]
    pub file_size_in_bytes: i64,
    #[serde(deserialize_with = "or_default")]
    pub log_version: i32,
    #[serde(deserialize_with = "or_default")]
    pub log_offset: i64,
    pub base_file: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub log_files: Vec<String>,
    /// The size of each change log, by relative path.
    #[serde(serialize_with = "null_if_empty", deserialize_with = "or_default")]
    pub cdc_stats: BTreeMap<String, i64>,
    pub prev_base_file: Option<String>,
    pub min_event_time: Option<i64>,
    pub max_event_time: Option<i64>,
    pub runtime_stats: Option<RuntimeStats>,
    #[serde(deserialize_with = "or_default")]
    pub total_log_files_compacted: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_log_read_time_ms: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_log_size_compacted: i64,
    pub temp_path: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub num_updates: i64,
}

/// Milliseconds spent on one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeStats {
    #[serde(deserialize_with = "or_default")]
    pub total_scan_time: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_create_time: i64,
    #[serde(deserialize_with = "or_default")]
    pub total_upsert_time: i64,
}

/// Hudi tells a file without change logs by a null here.
fn null_if_empty<S: serde::Serializer>(map: &BTreeMap<String, i64>, serializer: S) -> Result<S::Ok, S::Error> {
    (!map.is_empty()).then_some(map).serialize(serializer)
}

/// The `prev_commit` of a group's first base file.
pub(crate) const NO_PREVIOUS_COMMIT: &str = "null";

impl WriteStat {
    /// Whether the file is known to have the table's columns after the five usual ones. Hudi gives every file runtime
    /// statistics, and Drawstring only a partial update or a file of a changelog.
    pub(crate) fn is_plain(&self) -> bool {
        self.runtime_stats.is_none()
    }
}

impl CommitMetadata {
    /// Every write statistic, in partition order.
    pub fn write_stats(&self) -> impl Iterator<Item = &WriteStat> {
        self.partition_to_write_stats.values().flatten()
    }
}

/// [`CommitMetadata`] with the field that only a replacecommit has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReplaceRecord<'a> {
    #[serde(flatten)]
    commit: &'a CommitMetadata,
    partition_to_replace_file_ids: &'a BTreeMap<String, Vec<String>>,
}

impl<'a> ReplaceRecord<'a> {
    pub(crate) fn of(commit: &'a CommitMetadata) -> Self {
        Self { commit, partition_to_replace_file_ids: &commit.partition_to_replace_file_ids }
    }
}
