//! Clustering under the consistent-hashing index: large buckets are split, and small neighbours merged.

use std::collections::BTreeMap;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;

use super::inputs;
use super::plan::describe;
use crate::context::Context;
use crate::env::at_once;
use crate::files::{BaseWriter, new_file_id_prefix};
use crate::format::payload::{ClusteringGroup, WriteStat};
use crate::index::{BucketRule, Buckets, Node, Ring, Tag};
use crate::rows::stored_keys;
use crate::services::rewrite::Rewriter;
use crate::timeline::Action;
use crate::view::{FileSlice, Snapshot};
use crate::{Error, Result};

pub(super) const STRATEGY: &str =
    "org.apache.hudi.client.clustering.run.strategy.SparkConsistentBucketClusteringExecutionStrategy";
/// Keys of a group's extra metadata.
const PARTITION: &str = "clustering.group.partition";
const CHANGES: &str = "clustering.group.child.node";
const RING_NUMBER: &str = "clustering.group.sequence.no";

/// The groups that resize the buckets among `free`, each with its slices.
pub(super) async fn plan(snapshot: &Snapshot, free: &[FileSlice]) -> Result<Vec<(ClusteringGroup, Vec<FileSlice>)>> {
    let context = &snapshot.context;
    // Two resizes of one ring would each drop the other's changes.
    let mut busy = Vec::new();
    for pending in snapshot.timeline.pending_of(Action::Clustering) {
        busy.extend(context.planned_groups(pending).await?.into_iter().map(|(partition, _)| partition));
    }
    let mut groups = Vec::new();
    for slices in free.chunk_by(|a, b| a.partition == b.partition) {
        let partition = &slices[0].partition;
        let Some(ring) = Ring::load(snapshot, partition).await?.filter(|_| !busy.contains(partition)) else { continue };
        for (slices, changes) in resizes(context, &ring, slices) {
            let extra_metadata = BTreeMap::from([
                (PARTITION.to_owned(), partition.clone()),
                (CHANGES.to_owned(), serde_json::to_string(&changes).map_err(Error::invalid)?),
                (RING_NUMBER.to_owned(), ring.seq_no.to_string()),
            ]);
            let num_output_file_groups = changes.iter().filter(|node| node.tag == Tag::Replace).count() as i32;
            let group = ClusteringGroup { extra_metadata, num_output_file_groups, ..describe(context, &slices) };
            groups.push((group, slices));
        }
    }
    Ok(groups)
}

/// A bucket without a file group is left alone: a writer may be opening it, and would meet no conflict.
fn resizes(context: &Context, ring: &Ring, slices: &[FileSlice]) -> Vec<(Vec<FileSlice>, Vec<Node>)> {
    let settings = &context.settings;
    let [split_above, merge_below] = [settings.bucket_split_threshold, settings.bucket_merge_threshold]
        .map(|threshold| (threshold * settings.max_file_size as f64) as u64);
    let [fewest, most] = [settings.bucket_count_min, settings.bucket_count_max]
        .map(|limit| limit.unwrap_or(settings.bucket_count) as usize);
    let replacement = |value| Node { value, file_id_prefix: Some(new_file_id_prefix(&context.env)), tag: Tag::Replace };
    let mut free: BTreeMap<usize, &FileSlice> =
        slices.iter().filter_map(|slice| Some((ring.node_of_file(&slice.file_id)?, slice))).collect();
    let (mut resizes, mut count) = (Vec::new(), ring.nodes.len());

    free.retain(|&position, slice| {
        let Some(middle) = ring.middle(position).filter(|_| slice.size() > split_above && count < most) else {
            return true;
        };
        count += 1;
        resizes.push((vec![(*slice).clone()], vec![replacement(middle), replacement(ring.nodes[position].value)]));
        false
    });
    while let Some((first, slice)) = free.pop_first() {
        let (mut run, mut size) = (vec![slice.clone()], slice.size());
        while count > fewest.max(1)
            && let Some(next) = free.first_entry()
            && *next.key() == first + run.len()
            && size + next.get().size() < merge_below
        {
            size += next.get().size();
            run.push(next.remove().clone());
            count -= 1;
        }
        if let [gone @ .., last] = &ring.nodes[first..first + run.len()]
            && !gone.is_empty()
        {
            let gone = gone.iter().map(|node| Node { value: node.value, file_id_prefix: None, tag: Tag::Delete });
            resizes.push((run, gone.chain([replacement(last.value)]).collect()));
        }
    }
    resizes
}

/// Writes the new buckets and rings, and returns the statistics with the slices that were read.
pub(super) async fn execute(
    rewriter: &Rewriter<'_>,
    groups: &[ClusteringGroup],
) -> Result<(Vec<WriteStat>, Vec<Vec<FileSlice>>)> {
    let (snapshot, context, time) = (rewriter.snapshot, &rewriter.snapshot.context, rewriter.files.time);
    let rule = BucketRule::new(context)?;
    let mut by_partition: BTreeMap<&str, (Vec<Node>, Vec<&ClusteringGroup>)> = BTreeMap::new();
    for group in groups {
        let changes: Vec<Node> = serde_json::from_str(entry(group, CHANGES)?).map_err(Error::damaged)?;
        let (all_changes, members) = by_partition.entry(entry(group, PARTITION)?).or_default();
        all_changes.extend(changes);
        members.push(group);
    }
    let mut work = Vec::new();
    for (partition, (changes, members)) in by_partition {
        let is_planned_on = |ring: &Ring| {
            members.iter().all(|group| entry(group, RING_NUMBER).is_ok_and(|number| number == ring.seq_no.to_string()))
        };
        let Some(ring) = Ring::load(snapshot, partition).await?.filter(is_planned_on) else {
            return Err(Error::damaged(format!("the plan at {time} is not for the hash ring that {partition:?} has")));
        };
        let ring = ring.resized(time, &changes)?;
        ring.store(context).await?;
        let buckets = rule.on_ring(ring);
        for group in members {
            work.push((rewriter.slices(&inputs(group)).await?, buckets.clone(), changes.clone()));
        }
    }
    let tasks = work.iter().enumerate();
    let tasks = tasks.map(|(task, (slices, buckets, changes))| redistribute(rewriter, task, slices, buckets, changes));
    let stats = at_once(context.env.parallelism(), tasks.collect()).await?.concat();
    Ok((stats, work.into_iter().map(|(slices, ..)| slices).collect()))
}

fn entry<'a>(group: &'a ClusteringGroup, key: &str) -> Result<&'a str> {
    let value = group.extra_metadata.get(key).map(String::as_str);
    value.ok_or_else(|| Error::damaged(format!("a group of the clustering plan lacks {key}")))
}

async fn redistribute(
    rewriter: &Rewriter<'_>,
    task: usize,
    slices: &[FileSlice],
    buckets: &Buckets,
    changes: &[Node],
) -> Result<Vec<WriteStat>> {
    let (context, env) = (&rewriter.snapshot.context, &rewriter.snapshot.context.env);
    let mut files: BTreeMap<u32, BaseWriter> = BTreeMap::new();
    for slice in slices {
        let mut batches = rewriter.reader.read(slice);
        while let Some(rows) = batches.try_next().await? {
            let (context, ring) = (context.clone(), buckets.clone());
            for (bucket, rows) in env.compute(move || split_by_bucket(&context, &ring, &rows)).await? {
                let file = match files.remove(&bucket) {
                    Some(file) => file,
                    None => {
                        let file_id = buckets.fixed_file_id(bucket, 0);
                        if changes.iter().all(|node| node.file_id(0) != file_id) {
                            return Err(Error::invalid(format!(
                                "a key of file group {} hashes to another bucket; check hoodie.bucket.index.hash.field",
                                slice.file_id
                            )));
                        }
                        BaseWriter::create(&rewriter.output(task), &slice.partition, &file_id).await?
                    }
                };
                files.entry(bucket).or_insert(file).write(&rows).await?;
            }
        }
    }
    let mut stats = Vec::new();
    for file in files.into_values() {
        let stat = file.finish().await?;
        stats.push(WriteStat { num_inserts: stat.num_writes, ..stat });
    }
    Ok(stats)
}

fn split_by_bucket(context: &Context, buckets: &Buckets, rows: &RecordBatch) -> Result<Vec<(u32, RecordBatch)>> {
    let keys = stored_keys(&context.config, rows)?;
    let of_row: Vec<u32> = keys.iter().map(|key| buckets.of_key(key.unwrap_or_default())).collect();
    let distinct: std::collections::BTreeSet<u32> = of_row.iter().copied().collect();
    let select = |bucket: u32| {
        let is_member: BooleanArray = of_row.iter().map(|&own| own == bucket).collect();
        Ok((bucket, filter_record_batch(rows, &is_member).map_err(Error::invalid)?))
    };
    distinct.into_iter().map(select).collect()
}
