//! Clustering rewrites file groups as new ones, larger and optionally sorted.

mod curve;
mod execute;
mod plan;
mod resize;

pub(super) use self::execute::execute;
pub(super) use self::plan::{is_due, plan};
use super::rewrite::PlannedSlice;
use crate::format::payload::ClusteringGroup;

/// Keys of a plan's strategy parameters. Spark takes these two from its own settings instead.
const LAYOUT: &str = "hoodie.layout.optimize.strategy";
const TARGET_FILE_SIZE: &str = "hoodie.clustering.plan.strategy.target.file.max.bytes";

pub(super) fn inputs(group: &ClusteringGroup) -> Vec<PlannedSlice> {
    let slices = group.slices.iter();
    slices
        .map(|one| PlannedSlice::new(&one.partition_path, &one.file_id, &one.data_file_path, &one.delta_file_paths))
        .collect()
}
