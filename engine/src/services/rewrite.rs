//! What compaction and clustering have in common: choosing free slices, and reading those of a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::files::{FileLayout, TaskOutput};
use crate::format::file_name::split_path;
use crate::format::payload::{CommitMetadata, CompactionOperation, CompactionPlan, WriteStat};
use crate::format::schema::strip_meta_columns;
use crate::read::SliceReader;
use crate::timeline::{Action, GroupId, Instant};
use crate::txn::Output;
use crate::view::{FileSlice, Partitions, Snapshot, TableSchema};
use crate::{Error, Result, env};

pub(super) const MEGABYTE: f64 = 1024.0 * 1024.0;

/// The current slices, split into those that no pending plan has taken and the others.
pub(super) async fn free_and_taken_slices(snapshot: &Snapshot) -> Result<(Vec<FileSlice>, Vec<FileSlice>)> {
    let mut taken = BTreeSet::new();
    for plan in snapshot.timeline.pending().filter(|instant| instant.action.reorganises()) {
        taken.extend(snapshot.context.planned_groups(plan).await?);
    }
    let slices = snapshot.slices(Partitions::All).await?;
    Ok(slices.into_iter().partition(|slice| !taken.contains(&slice.group_id())))
}

/// Spark plans only over the partitions written since the last plan, and those that the last plan names as left undone.
pub(super) fn partitions_of<'a>(slices: impl IntoIterator<Item = &'a FileSlice>) -> Vec<String> {
    Vec::from_iter(slices.into_iter().map(|slice| slice.partition.clone()).collect::<BTreeSet<_>>())
}

pub(super) fn paths_of<'a>(slices: impl IntoIterator<Item = &'a FileSlice>) -> Vec<String> {
    slices.into_iter().flat_map(FileSlice::files).map(|file| file.path.clone()).collect()
}

/// What rewriting the slices costs, under the names that Spark reads back from a plan.
pub(super) fn io_metrics(slices: &[FileSlice]) -> BTreeMap<String, f64> {
    let logs = || slices.iter().flat_map(|slice| &slice.logs);
    let log_bytes = logs().map(|log| log.size as f64).sum::<f64>();
    let read = slices.iter().map(|slice| slice.size() as f64).sum::<f64>() / MEGABYTE;
    let written =
        slices.iter().map(|slice| slice.base.as_ref().map_or(slice.size(), |base| base.size) as f64).sum::<f64>()
            / MEGABYTE;
    let metrics = [
        ("TOTAL_IO_READ_MB", read),
        ("TOTAL_IO_WRITE_MB", written),
        ("TOTAL_IO_MB", read + written),
        ("TOTAL_LOG_FILES_SIZE", log_bytes),
        ("TOTAL_LOG_FILES", logs().count() as f64),
    ];
    metrics.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// One input of a plan, as the plan names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PlannedSlice {
    pub group: GroupId,
    /// Bare names or absolute paths.
    pub files: Vec<String>,
}

impl PlannedSlice {
    pub(super) fn new(
        partition: &Option<String>,
        file_id: &Option<String>,
        base: &Option<String>,
        logs: &[String],
    ) -> Self {
        let files = base.iter().chain(logs).filter(|name| !name.is_empty()).cloned().collect();
        Self { group: (partition.clone().unwrap_or_default(), file_id.clone().unwrap_or_default()), files }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|file| env::join(&self.group.0, split_path(file).1))
    }
}

/// Reads and writes rows on behalf of a claimed plan.
pub(super) struct Rewriter<'a> {
    /// The table when the plan was claimed.
    pub snapshot: &'a Snapshot,
    pub files: &'a Arc<Output>,
    schema: TableSchema,
    pub layout: Arc<FileLayout>,
    pub reader: SliceReader,
}

impl<'a> Rewriter<'a> {
    /// Output carries the plan's time, and readers take a file to be in the schema of its time.
    pub(super) async fn new(snapshot: &'a Snapshot, files: &'a Arc<Output>) -> Result<Self> {
        let planned = snapshot.without_later_than(files.time);
        let schema = planned.schema().await?.ok_or_else(|| Error::damaged("no commit records the table's schema"))?;
        let layout = FileLayout::after(snapshot, &strip_meta_columns(&schema.avro)?).await?;
        let reader = SliceReader::new(&planned, layout.rows.clone()).await?;
        Ok(Self { snapshot, files, schema, layout, reader })
    }

    pub(super) fn output(&self, task: usize) -> TaskOutput {
        TaskOutput::new(self.files, &self.layout, task, 0)
    }

    /// Finds exactly the files that the plan names.
    pub(super) async fn slices(&self, planned: &[PlannedSlice]) -> Result<Vec<FileSlice>> {
        let snapshot = self.snapshot;
        let partitions = planned.iter().map(|one| one.group.0.clone()).collect();
        let view = snapshot.view(Partitions::These(&partitions)).await?;
        let groups: BTreeMap<_, _> = view.groups.iter().map(|group| (group.id(), &group.slices)).collect();
        let is_compaction = snapshot.timeline.find(self.files.time, Action::Compaction).is_some();
        let mut slices = Vec::new();
        for input in planned.iter().filter(|input| !input.files.is_empty()) {
            let mut wanted: BTreeSet<_> = input.paths().collect();
            let mut found: Option<FileSlice> = None;
            for mut slice in groups.get(&input.group).into_iter().copied().flatten().cloned() {
                slice.base.take_if(|base| !wanted.remove(&base.path));
                slice.logs.retain(|log| wanted.remove(&log.path));
                match &mut found {
                    Some(earlier) => earlier.logs.append(&mut slice.logs),
                    None => found = Some(slice).filter(|slice| slice.files().next().is_some()),
                }
            }
            // A repair has written the group anew since, without a file that was damaged.
            let is_whole = wanted.is_empty() && found.iter().flat_map(FileSlice::files).all(|file| file.present);
            let newest = groups.get(&input.group).and_then(|slices| slices.last()?.base.as_ref());
            if is_compaction && !is_whole && newest.is_some_and(|base| base.time() > self.files.time) {
                continue;
            }
            if let Some(path) = wanted.first() {
                return Err(snapshot.explain_missing(path).await.context(format!("plan {}", self.files.time)));
            }
            slices.extend(found);
        }
        snapshot.readable(slices).await
    }

    pub(super) fn metadata(&self, operation: &str, stats: Vec<WriteStat>) -> CommitMetadata {
        let mut metadata = CommitMetadata { operation_type: Some(operation.to_owned()), ..Default::default() };
        for stat in stats {
            metadata.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat);
        }
        self.schema.store_in(&mut metadata);
        metadata
    }
}

/// The files that a pending compaction, log compaction or clustering is going to read.
pub(super) async fn planned_slices(context: &Context, plan: &Instant) -> Result<Vec<PlannedSlice>> {
    if plan.action == Action::Clustering {
        let plan = context.clustering_plan(plan).await?.unwrap_or_default();
        return Ok(plan.input_groups.iter().flat_map(super::clustering::inputs).collect());
    }
    let input = |one: &CompactionOperation| {
        PlannedSlice::new(&one.partition_path, &one.file_id, &one.data_file_path, &one.delta_file_paths)
    };
    Ok(context.plan::<CompactionPlan>(plan).await?.unwrap_or_default().operations.iter().map(input).collect())
}
