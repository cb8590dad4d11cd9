//! Putting right the entries that are in doubt.

use std::collections::BTreeMap;

use super::changes::{KeyChanges, commit_of, holders, stands, state_of};
use crate::Result;
use crate::index::{Doubts, Entry, HBaseIndex, Head};
use crate::mirror::derive::TableState;
use crate::timeline::{Action, GroupId, InstantTime};
use crate::view::{FileGroup, FileSlice, Partitions, Snapshot, View};

/// Returns the head that may then be stored.
pub(super) async fn mend(index: &HBaseIndex, snapshot: &Snapshot, head: &Head, doubts: &Doubts) -> Result<Head> {
    let mut next = head.at(&snapshot.timeline);
    if doubts.is_total || !doubts.groups().is_empty() {
        check_groups(index, snapshot, head, doubts).await?;
        next = head.mended_at(&snapshot.timeline);
    }
    let mut after = None;
    loop {
        let keys = index.keys_put_by(&doubts.undone, after.as_deref()).await?;
        let Some(last) = keys.last() else { return Ok(next) };
        snapshot.context.env.mark("hbase-entries-of-undone-write-replaced");
        put_right(index, snapshot, &Vec::from_iter(keys.iter().map(String::as_str))).await?;
        after = Some(last.clone());
    }
}

async fn put_right(index: &HBaseIndex, snapshot: &Snapshot, keys: &[&str]) -> Result<()> {
    index.put(&Vec::from_iter(holders(snapshot, keys).await?)).await
}

/// Gives each key of the doubted groups an entry that leads to it.
async fn check_groups(index: &HBaseIndex, snapshot: &Snapshot, head: &Head, doubts: &Doubts) -> Result<()> {
    let groups = doubts.groups();
    let partitions = groups.iter().map(|(partition, _)| partition.clone()).collect();
    let partitions = if doubts.is_total { Partitions::All } else { Partitions::These(&partitions) };
    let (mut now, view) = state_of(snapshot, partitions).await?;
    now.slices.retain(|slice| doubts.is_total || groups.contains(&slice.group_id()));
    let mut checked = TableState::new(snapshot.clone(), &View::default()).await?;
    // A clean deletes its files without the lock.
    if !doubts.is_total && snapshot.loaded.pending_of(Action::Clean).next().is_none() {
        let only_written = &doubts.written - &doubts.reverted;
        let grown = view.groups.iter().filter(|group| only_written.contains(&group.id()));
        checked.slices = grown.filter_map(|group| checked_base(group, head)).collect();
    }
    let commits: BTreeMap<GroupId, InstantTime> =
        now.slices.iter().map(|slice| (slice.group_id(), commit_of(snapshot, slice))).collect();
    let changes = KeyChanges::between(&checked, &now, &Default::default()).await?;
    for shard in changes.shards() {
        let sorted = shard.await?;
        let mut keys = changes.of(&sorted);
        keys.retain(|change| change.group.is_some());
        let known = index.get(&Vec::from_iter(keys.iter().map(|change| change.key))).await?;
        let (mut entries, mut unsure) = (Vec::new(), Vec::new());
        for change in keys {
            let (entry, group, has_copies) = (known.get(change.key), change.group.cloned(), change.has_copies);
            match entry {
                Some(it) if it.group == group && stands(snapshot, it.commit) && it.has_copies >= has_copies => {}
                // It may also be in a group that is not in doubt.
                Some(_) if !doubts.is_total => unsure.push(change.key),
                _ => {
                    snapshot.context.env.mark("hbase-entry-filled-in");
                    let commit = change.group.and_then(|group| commits.get(group)).copied().unwrap_or_default();
                    entries.push((change.key, Entry { commit, group, has_copies }));
                }
            }
        }
        index.put(&entries).await?;
        put_right(index, snapshot, &unsure).await?;
    }
    Ok(())
}

/// The group's last base file whose keys are known to have entries.
fn checked_base(group: &FileGroup, head: &Head) -> Option<FileSlice> {
    let mut slices = group.slices.iter().rev();
    let slice =
        slices.find(|slice| slice.base.as_ref().is_some_and(|base| base.present && head.covers(base.time())))?;
    // A key that such a log has deleted may have none.
    let mut logs = group.slices.iter().filter(|it| it.base_time >= slice.base_time).flat_map(|it| &it.logs);
    (!logs.any(|log| head.covers(log.time()))).then(|| slice.with_files(slice.base.clone(), Vec::new()))
}
