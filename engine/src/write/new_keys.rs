//! The checks that a write adds to its commit: no concurrent write may have brought one of its new keys elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::AsArray;

use super::plan::{by_partition, locator};
use super::stage::Staged;
use super::tasks::Written;
use crate::error::{Error, Result};
use crate::files::layout::FileLayout;
use crate::format::payload::WriteStat;
use crate::index::{KeyTable, Query, bucket_of_file};
use crate::options::Concurrency;
use crate::rows::precedence::Precedence;
use crate::rows::ranges::{Loaded, windows};
use crate::spool::Chunk;
use crate::txn::Concurrent;
use crate::view::{DataFile, FileSlice, Partitions, Snapshot};

pub(super) struct NewKeys {
    pub staged: Staged,
    pub layout: Arc<FileLayout>,
    pub written: Vec<Written>,
}

impl NewKeys {
    /// `then` is the write's snapshot, and `now` the table under the lock.
    pub async fn check(&self, then: &Snapshot, now: &Snapshot, writes: &[Concurrent]) -> Result<()> {
        let context = &then.context;
        let theirs: Vec<&WriteStat> = writes.iter().flat_map(|(_, metadata)| metadata.write_stats()).collect();
        if context.settings.concurrency == Concurrency::NonBlocking {
            return self.check_fixed_ids(&theirs);
        }
        // Under the bucket index equal keys meet in one bucket, and that is a conflict already.
        let is_needed = self.staged.operation.looks_up(context) && self.staged.keying.index.buckets().is_none();
        if !is_needed || !context.protocol().compares_new_keys(context.control()) {
            return Ok(());
        }
        let mut ours: BTreeMap<&str, Vec<Chunk>> = BTreeMap::new();
        for file in self.written.iter().filter(|file| !file.inserts.is_empty() || !file.tombstones.is_empty()) {
            let scope = if self.staged.is_global { "" } else { &file.stat.partition_path };
            ours.entry(scope).or_default().extend(file.inserts.iter().chain(&file.tombstones).cloned());
        }
        let is_in_scope = |partition: &str| ours.contains_key(if self.staged.is_global { "" } else { partition });
        let may_add_keys = |stat: &WriteStat| {
            stat.num_inserts > 0 || (stat.num_deletes > 0 && stat.log_version > 0 && context.keeps_ordered_deletes())
        };
        let grown = theirs.iter().filter(|stat| may_add_keys(stat) && is_in_scope(&stat.partition_path));
        let grown = BTreeSet::from_iter(grown.map(|stat| stat.partition_path.clone()));
        let Some(first) = grown.first() else { return Ok(()) };
        // The keys of a distributed write are not here to compare.
        if ours.values().flatten().any(|chunk| chunk.origin().is_some()) {
            return Err(Error::conflict(format!("a concurrent write also added keys to partition {first:?}")));
        }

        // Their rows may have been compacted or clustered since, so every group with a new file is searched.
        let is_new = |file: &DataFile| file.completion > then.timeline.checkpoint();
        let mut slices = now.slices(Partitions::These(&grown)).await?;
        slices.retain(|slice| slice.files().any(is_new));
        let (all, partitions): (Vec<&FileSlice>, _) = (slices.iter().collect(), by_partition(&slices));
        let locator = locator(now, &self.staged, &self.layout, &Precedence::default()).await?;
        for (scope, chunks) in &ours {
            let Some(slices) = (if self.staged.is_global { Some(&all) } else { partitions.get(scope) }) else {
                continue;
            };
            let windows: Vec<Vec<Chunk>> = windows(chunks, context.task_budget()).map(<[Chunk]>::to_vec).collect();
            for window in windows {
                let query = context.env.compute(move || query_of(&window)).await?;
                // A key that moves is still live in the group that we take it out of.
                let mut found = locator.locate(&query, slices).await?;
                found.retain(|group| !self.writes_to(&group.partition, &group.file_id));
                let hit = found.iter().find_map(|group| {
                    let tombstones = group.tombstones.iter().filter(|it| {
                        (!it.is_plain_delete && context.keeps_ordered_deletes()) || self.inserts_into(&group.partition)
                    });
                    Some((group, group.live.iter().chain(tombstones).next()?.row))
                });
                if let Some((group, row)) = hit {
                    context.env.mark("conflict-on-inserted-key");
                    let (key, file_id) = (query.keys.key(row), &group.file_id);
                    return Err(Error::conflict(format!(
                        "a concurrent write inserted key {key:?} into file group {file_id}"
                    )));
                }
            }
        }
        Ok(())
    }

    fn writes_to(&self, partition: &str, file_id: &str) -> bool {
        self.written.iter().any(|file| file.stat.partition_path == partition && file.stat.file_id == file_id)
    }

    fn inserts_into(&self, partition: &str) -> bool {
        self.written.iter().any(|file| {
            file.stat.partition_path == partition && !(file.inserts.is_empty() && file.tombstones.is_empty())
        })
    }

    /// Non-blocking writers share a bucket's group. Snapshots on either side of a replacement disagree on its id.
    fn check_fixed_ids(&self, theirs: &[&WriteStat]) -> Result<()> {
        let bucket = |stat: &WriteStat| (stat.partition_path.clone(), bucket_of_file(&stat.file_id));
        let ours: BTreeMap<_, _> = self.written.iter().map(|file| (bucket(&file.stat), &file.stat.file_id)).collect();
        let differs = |stat: &&&WriteStat| ours.get(&bucket(stat)).is_some_and(|file_id| **file_id != stat.file_id);
        let Some(stat) = theirs.iter().find(differs) else { return Ok(()) };
        Err(Error::conflict(format!("a concurrent write opened the same bucket as {}", stat.file_id)))
    }
}

fn query_of(chunks: &[Chunk]) -> Result<Arc<Query>> {
    let keys = Loaded::new(chunks)?.project(&[0])?;
    let contenders = Precedence::default().contenders(&keys)?;
    let keys = KeyTable::new(keys.concat()?.column(0).as_string().clone(), |_, _| false);
    Ok(Arc::new(Query { keys, contenders, buckets: None }))
}
