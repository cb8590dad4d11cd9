//! Cleaning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::format::avro::or_default;

/// The requested and inflight files of a clean.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanerPlan {
    pub earliest_instant_to_retain: Option<ActionInstant>,
    pub last_completed_commit_timestamp: String,
    pub policy: String,
    /// Bare file names, in version 1 only.
    #[serde(deserialize_with = "or_default")]
    pub files_to_be_deleted_per_partition: BTreeMap<String, Vec<String>>,
    pub version: Option<i32>,
    #[serde(deserialize_with = "or_default")]
    pub file_paths_to_be_deleted_per_partition: BTreeMap<String, Vec<CleanFileInfo>>,
    #[serde(deserialize_with = "or_default")]
    pub partitions_to_be_deleted: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
}

impl CleanerPlan {
    /// The key of `extra_metadata` that names the command whose plan this is, unless that is the cleaner.
    pub const REMOVER: &str = "drawstring.removed.by";
}

/// An instant with its state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ActionInstant {
    pub timestamp: String,
    pub action: String,
    pub state: String,
}

/// A file to delete, by absolute path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanFileInfo {
    pub file_path: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub is_bootstrap_base_file: bool,
}

/// The completed file of a clean.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanMetadata {
    pub start_clean_time: String,
    pub time_taken_in_millis: i64,
    pub total_files_deleted: i32,
    pub earliest_commit_to_retain: String,
    pub last_completed_commit_timestamp: String,
    pub partition_metadata: BTreeMap<String, CleanPartitionMetadata>,
    pub version: Option<i32>,
    #[serde(deserialize_with = "or_default")]
    pub bootstrap_partition_metadata: BTreeMap<String, CleanPartitionMetadata>,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
}

/// What a clean did in one partition. Version 2 holds bare file names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CleanPartitionMetadata {
    pub partition_path: String,
    pub policy: String,
    pub delete_path_patterns: Vec<String>,
    pub success_delete_files: Vec<String>,
    pub failed_delete_files: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub is_partition_deleted: bool,
}
