//! When to cluster, and which slices go together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{LAYOUT, TARGET_FILE_SIZE, curve, resize};
use crate::context::Context;
use crate::files::FileLayout;
use crate::format::bootstrap::is_skeleton;
use crate::format::payload::{
    ClusteringGroup, ClusteringPlan, ClusteringStrategy, Payload, RequestedReplaceMetadata, SliceInfo,
};
use crate::format::schema::strip_meta_columns;
use crate::locked::PlanFor;
use crate::options::{BucketEngine, IndexType, SORT_COLUMNS, Settings};
use crate::services::rewrite::{free_and_taken_slices, io_metrics, partitions_of, paths_of};
use crate::services::{Cause, Draft};
use crate::timeline::{Action, InstantTime};
use crate::view::{FileSlice, Snapshot};
use crate::{Error, Result, takeover};

const SPARK_STRATEGY: &str = "org.apache.hudi.client.clustering.run.strategy.SparkSortAndSizeExecutionStrategy";

pub(in crate::services) fn is_due(snapshot: &Snapshot) -> bool {
    let since = snapshot.timeline.last_time_of(Action::Clustering);
    let writes = snapshot.timeline.commits().filter(|commit| commit.is_write() && commit.completed_after(since));
    writes.count() >= snapshot.context.settings.cluster_after_commits.max(1)
}

pub(in crate::services) async fn plan(snapshot: &Snapshot, cause: Cause, runner: PlanFor) -> Result<Option<Draft>> {
    let context = &snapshot.context;
    let settings = &context.settings;
    takeover::find_buckets(snapshot).await?.settled(context)?;
    let has_buckets = settings.index_type == IndexType::Bucket;
    if has_buckets && settings.bucket_engine == BucketEngine::Simple {
        return Err(Error::unsupported(
            "a table with the simple bucket index cannot be clustered: its keys fix their file groups",
        ));
    }
    let Some(schema) = snapshot.schema().await?.filter(|_| cause == Cause::Asked || is_due(snapshot)) else {
        return Ok(None);
    };
    // A plan that cannot be executed would block writes to its groups, so it is refused before it is published.
    let layout = FileLayout::new(context, &strip_meta_columns(&schema.avro)?)?;
    curve::sort_columns(&layout.rows, &settings.cluster_sort_columns, settings.cluster_layout)?;

    let (free, mut left) = free_and_taken_slices(snapshot).await?;
    let (input_groups, groups): (Vec<_>, Vec<_>) = if has_buckets {
        resize::plan(snapshot, &free).await?.into_iter().unzip()
    } else {
        let mut groups = small_slices_in_groups(settings, free);
        let sorted = sorted_alike(snapshot).await?;
        groups.retain(|group| gains_from_clustering(snapshot, group, cause, &sorted));
        left.extend(groups.split_off(groups.len().min(settings.cluster_max_groups)).into_iter().flatten());
        (groups.iter().map(|group| describe(context, group)).collect(), groups)
    };
    if groups.is_empty() {
        return Ok(None);
    }
    let plan = ClusteringPlan {
        input_groups,
        strategy: Some(strategy(settings, if has_buckets { resize::STRATEGY } else { SPARK_STRATEGY })),
        version: Some(1),
        preserve_hoodie_metadata: true,
        missing_schedule_partitions: partitions_of(&left),
        ..Default::default()
    };
    let requested = RequestedReplaceMetadata {
        operation_type: Some("CLUSTER".to_owned()),
        clustering_plan: Some(plan),
        extra_metadata: runner.signature(),
        version: Some(1),
    };
    Ok(Some(Draft { content: requested.encode()?, files: paths_of(groups.iter().flatten()) }))
}

fn small_slices_in_groups(settings: &Settings, mut slices: Vec<FileSlice>) -> Vec<Vec<FileSlice>> {
    slices.retain(|slice| slice.size() < settings.cluster_small_file_limit && !is_skeleton(slice));
    slices.sort_by_key(|slice| (slice.partition.clone(), Reverse(slice.size())));
    let mut groups: Vec<Vec<FileSlice>> = Vec::new();
    let mut size = 0;
    for slice in slices {
        size += slice.size();
        match groups.last_mut() {
            Some(group) if group[0].partition == slice.partition && size <= settings.cluster_group_size => {
                group.push(slice)
            }
            _ => {
                size = slice.size();
                groups.push(vec![slice]);
            }
        }
    }
    groups
}

/// The active clusterings that have sorted and sized their files as a new one would.
async fn sorted_alike(snapshot: &Snapshot) -> Result<Vec<InstantTime>> {
    let (context, mut times) = (&snapshot.context, Vec::new());
    let (wanted, sorts) = (strategy(&context.settings, ""), !context.settings.cluster_sort_columns.is_empty());
    for clustering in snapshot.timeline.of(Action::Clustering).filter(|one| sorts && one.is_completed()) {
        let used = context.clustering_plan(clustering).await?.and_then(|plan| plan.strategy.clone());
        times.extend(used.filter(|used| used.strategy_params == wanted.strategy_params).map(|_| clustering.time));
    }
    Ok(times)
}

fn gains_from_clustering(snapshot: &Snapshot, group: &[FileSlice], cause: Cause, sorted: &[InstantTime]) -> bool {
    let is_fresh_output = |slice: &FileSlice| {
        let clustered =
            snapshot.timeline.writer_of(slice.base_time).is_some_and(|one| one.action == Action::Clustering);
        clustered && slice.logs.is_empty() && slice.base_time == group[0].base_time
    };
    let settings = &snapshot.context.settings;
    let changes_something = group.len() > 1
        || !settings.cluster_sort_columns.is_empty()
        || group[0].size() > settings.cluster_target_file_size;
    let is_asked_anew = cause == Cause::Asked && !sorted.contains(&group[0].base_time);
    changes_something && (is_asked_anew || !group.iter().all(is_fresh_output))
}

pub(super) fn describe(context: &Context, group: &[FileSlice]) -> ClusteringGroup {
    let slice_info = |slice: &FileSlice| SliceInfo {
        data_file_path: Some(slice.base.as_ref().map(|base| context.absolute(&base.path)).unwrap_or_default()),
        delta_file_paths: slice.logs.iter().map(|log| context.absolute(&log.path)).collect(),
        file_id: Some(slice.file_id.clone()),
        partition_path: Some(slice.partition.clone()),
        bootstrap_file_path: Some(String::new()),
        version: Some(1),
    };
    let outputs = group.iter().map(FileSlice::size).sum::<u64>().div_ceil(context.settings.cluster_target_file_size);
    ClusteringGroup {
        slices: group.iter().map(slice_info).collect(),
        metrics: io_metrics(group),
        num_output_file_groups: outputs.clamp(1, i32::MAX as u64) as i32,
        version: Some(1),
        ..Default::default()
    }
}

fn strategy(settings: &Settings, class: &str) -> ClusteringStrategy {
    let mut parameters = BTreeMap::from([(TARGET_FILE_SIZE.to_owned(), settings.cluster_target_file_size.to_string())]);
    if !settings.cluster_sort_columns.is_empty() {
        parameters.insert(SORT_COLUMNS.to_owned(), settings.cluster_sort_columns.join(","));
        parameters.insert(LAYOUT.to_owned(), settings.cluster_layout.to_string());
    }
    ClusteringStrategy { strategy_class_name: Some(class.to_owned()), strategy_params: parameters, version: Some(1) }
}
