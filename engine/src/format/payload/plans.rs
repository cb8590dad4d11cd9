//! Plans of compaction, clustering and indexing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::format::avro::or_default;

/// The requested file of a compaction or a log compaction. Version 2 holds bare file names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionPlan {
    #[serde(deserialize_with = "or_default")]
    pub operations: Vec<CompactionOperation>,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
    pub version: Option<i32>,
    pub strategy: Option<CompactionStrategy>,
    #[serde(deserialize_with = "or_default")]
    pub preserve_hoodie_metadata: bool,
    #[serde(deserialize_with = "or_default")]
    pub missing_schedule_partitions: Vec<String>,
}

/// One slice to compact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionOperation {
    pub base_instant_time: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub delta_file_paths: Vec<String>,
    pub data_file_path: Option<String>,
    pub file_id: Option<String>,
    pub partition_path: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub metrics: BTreeMap<String, f64>,
    pub bootstrap_file_path: Option<String>,
}

/// The Java class that runs a compaction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompactionStrategy {
    pub compactor_class_name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub strategy_params: BTreeMap<String, String>,
    pub version: Option<i32>,
}

/// The requested file of a clustering or an overwrite.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestedReplaceMetadata {
    pub operation_type: Option<String>,
    pub clustering_plan: Option<ClusteringPlan>,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
    pub version: Option<i32>,
}

/// The slices that a clustering rewrites. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusteringPlan {
    #[serde(deserialize_with = "or_default")]
    pub input_groups: Vec<ClusteringGroup>,
    pub strategy: Option<ClusteringStrategy>,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
    pub version: Option<i32>,
    #[serde(deserialize_with = "or_default")]
    pub preserve_hoodie_metadata: bool,
    #[serde(deserialize_with = "or_default")]
    pub missing_schedule_partitions: Vec<String>,
}

/// Slices that are rewritten together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusteringGroup {
    #[serde(deserialize_with = "or_default")]
    pub slices: Vec<SliceInfo>,
    #[serde(deserialize_with = "or_default")]
    pub metrics: BTreeMap<String, f64>,
    #[serde(deserialize_with = "or_default")]
    pub num_output_file_groups: i32,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
    pub version: Option<i32>,
}

/// One input of a clustering.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceInfo {
    pub data_file_path: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub delta_file_paths: Vec<String>,
    pub file_id: Option<String>,
    pub partition_path: Option<String>,
    pub bootstrap_file_path: Option<String>,
    pub version: Option<i32>,
}

/// The Java class that runs a clustering, and its settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusteringStrategy {
    pub strategy_class_name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub strategy_params: BTreeMap<String, String>,
    pub version: Option<i32>,
}

/// The requested file of an indexing action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexPlan {
    pub version: Option<i32>,
    #[serde(deserialize_with = "or_default")]
    pub index_partition_infos: Vec<IndexPartitionInfo>,
}

/// The completed file of an indexing action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexCommitMetadata {
    pub version: Option<i32>,
    pub operation_type: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub index_partition_infos: Vec<IndexPartitionInfo>,
}

/// One partition of the metadata table to build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexPartitionInfo {
    pub version: Option<i32>,
    pub metadata_partition_path: Option<String>,
    pub index_upto_instant: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub extra_metadata: BTreeMap<String, String>,
}
