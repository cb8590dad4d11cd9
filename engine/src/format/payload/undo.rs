//! Rollbacks, savepoints and restores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::format::avro::or_default;
use crate::format::instant::InstantTime;

/// An instant, by requested time and action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstantInfo {
    pub commit_time: String,
    pub action: String,
}

/// The requested file of a rollback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackPlan {
    pub instant_to_rollback: Option<InstantInfo>,
    #[serde(rename = "RollbackRequests", deserialize_with = "or_default")]
    pub rollback_requests: Vec<RollbackRequest>,
    pub version: Option<i32>,
}

/// Files of one partition to delete. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackRequest {
    pub partition_path: String,
    pub file_id: Option<String>,
    pub latest_base_instant: Option<String>,
    pub files_to_be_deleted: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub log_blocks_to_be_deleted: BTreeMap<String, i64>,
}

/// The completed file of a rollback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackMetadata {
    pub start_rollback_time: String,
    pub time_taken_in_millis: i64,
    pub total_files_deleted: i32,
    pub commits_rollback: Vec<String>,
    pub partition_metadata: BTreeMap<String, RollbackPartitionMetadata>,
    pub version: Option<i32>,
    pub instants_rollback: Vec<InstantInfo>,
}

/// What a rollback did in one partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackPartitionMetadata {
    pub partition_path: String,
    pub success_delete_files: Vec<String>,
    pub failed_delete_files: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub rollback_log_files: BTreeMap<String, i64>,
    #[serde(deserialize_with = "or_default")]
    pub log_files_from_failed_commit: BTreeMap<String, i64>,
}

/// The completed file of a savepoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavepointMetadata {
    pub savepointed_by: String,
    pub savepointed_at: i64,
    pub comments: String,
    pub partition_metadata: BTreeMap<String, SavepointPartitionMetadata>,
    pub version: Option<i32>,
}

/// The names of the files that a savepoint keeps in one partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavepointPartitionMetadata {
    pub partition_path: String,
    pub savepoint_data_file: Vec<String>,
}

/// The requested file of a restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestorePlan {
    pub instants_to_rollback: Vec<InstantInfo>,
    pub version: Option<i32>,
    pub savepoint_to_restore_timestamp: Option<String>,
}

/// The completed file of a restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreMetadata {
    pub start_restore_time: String,
    pub time_taken_in_millis: i64,
    pub instants_to_rollback: Vec<String>,
    /// The rollbacks that undid each instant.
    #[serde(deserialize_with = "without_nulls")]
    pub hoodie_restore_metadata: BTreeMap<String, Vec<RollbackMetadata>>,
    pub version: Option<i32>,
    pub restore_instant_info: Vec<InstantInfo>,
}

fn without_nulls<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Vec<RollbackMetadata>>, D::Error> {
    let map = BTreeMap::<String, Vec<Option<RollbackMetadata>>>::deserialize(deserializer)?;
    Ok(map.into_iter().map(|(instant, rollbacks)| (instant, rollbacks.into_iter().flatten().collect())).collect())
}

impl RestorePlan {
    /// The requested times of what it undoes.
    pub fn undone(&self) -> Vec<InstantTime> {
        self.instants_to_rollback.iter().map(InstantInfo::time).collect()
    }
}

impl InstantInfo {
    pub fn time(&self) -> InstantTime {
        InstantTime::of(&self.commit_time)
    }
}

impl SavepointMetadata {
    pub(crate) const BY_DRAWSTRING: &str = "drawstring";
}
