//! Keeping the HBase index: each commit puts its entries first, and whatever else has happened is mended.
//!
//! Our look-ups need only that each key has an entry. Hudi believes what one says, so wrong ones are put right too.

mod changes;
mod mend;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::changes::{KeyChanges, holders, state_of};
use self::mend::mend;
use super::held::HeldRows;
use crate::Result;
use crate::context::Context;
use crate::format::payload::CommitMetadata;
use crate::index::{Doubts, Entry, HBaseIndex, Head};
use crate::locked::{Locked, Purpose};
use crate::options::IndexType;
use crate::timeline::{GroupId, Instant, InstantTime};
use crate::view::{Partitions, Snapshot};

/// What is left for [`after_commit`].
pub(crate) enum Prepared {
    NoIndex,
    Put(HBaseIndex, Head),
    /// The commit salvages damaged groups or changes columns, so its keys cannot be compared before and after.
    PutOff(Known),
}

/// What a caller knows of the instant that it has just completed, beyond what that records.
#[derive(Default)]
pub(crate) struct Known {
    /// A rollback whose target never stood and removed no entry, so that no group needs a check.
    pub harmless: Option<InstantTime>,
    /// That target, if it may have put entries without saying so in the head.
    pub undone: Option<InstantTime>,
    /// Groups in which any key may be back.
    pub reverted: BTreeSet<GroupId>,
}

/// Puts the entries of a commit that is about to complete in this hold of the lock.
#[crate::boxed]
pub(crate) async fn before_commit(
    locked: &mut Locked,
    instant: &Instant,
    metadata: &CommitMetadata,
    held: &HeldRows,
) -> Result<Prepared> {
    let Some(index) = HBaseIndex::of(&locked.context)? else { return Ok(Prepared::NoIndex) };
    if held.starts_anew {
        let reverted = metadata.write_stats().map(|it| (it.partition_path.clone(), it.file_id.clone())).collect();
        return Ok(Prepared::PutOff(Known { reverted, ..Known::default() }));
    }
    let before = locked.snapshot().await?;
    let head = index.claim(&before).await?;
    let doubts = Doubts::since(&head, &before).await?;
    let head = mend(&index, &before, &head, &doubts).await?;

    let written = metadata.partition_to_write_stats.keys().chain(metadata.partition_to_replace_file_ids.keys());
    let partitions = written.cloned().collect();
    let after = before.as_if_completed(instant, metadata);
    let (old, _) = state_of(&before, Partitions::These(&partitions)).await?;
    let (new, _) = state_of(&after, Partitions::These(&partitions)).await?;
    let changes = KeyChanges::between(&old, &new, held).await?;
    if changes.is_empty() {
        return Ok(Prepared::Put(index, head));
    }
    index.store_head(&head.clone().putting(instant.time)).await?;
    let may_duplicate = super::commit::may_duplicate_keys(locked, metadata);
    for shard in changes.shards() {
        let sorted = shard.await?;
        let keys = changes.of(&sorted);
        // Where a key goes does not tell whether it is also elsewhere. Its entry tells whether it can be.
        let asked = keys.iter().filter(|it| it.group.is_none() || (may_duplicate && !it.has_moved));
        let known = index.get(&Vec::from_iter(asked.map(|it| it.key))).await?;
        let (mut entries, mut unsure) = (Vec::new(), Vec::new());
        for change in keys {
            let (entry, group) = (known.get(change.key), change.group.cloned());
            let is_sure = match group {
                Some(_) => change.has_moved || !may_duplicate || (entry.is_none() && !doubts.may_lose_entries),
                None => !entry.is_some_and(|entry| entry.has_copies),
            };
            match is_sure {
                true => {
                    entries.push((change.key, Entry { commit: instant.time, group, has_copies: change.has_copies }))
                }
                false => unsure.push(change.key),
            }
        }
        let found = holders(&after, &unsure).await?;
        entries.extend(found.into_iter().map(|(key, entry)| (key, Entry { commit: instant.time, ..entry })));
        index.put(&entries).await?;
    }
    Ok(Prepared::Put(index, head))
}

/// Notes that the commit stands. Without the note, its groups are searched and checked once more.
#[crate::boxed]
pub(crate) async fn after_commit(locked: &mut Locked, prepared: Prepared) {
    let noted = match prepared {
        Prepared::NoIndex => Ok(()),
        Prepared::Put(index, head) => index.store_head(&head.at(&locked.timeline)).await,
        Prepared::PutOff(known) => catch_up_with(locked, known).await,
    };
    if let Err(error) = noted {
        locked.tolerate("the next commit checks this one's entries in the HBase index", error).await;
    }
}

/// Makes the index, if the table has one, agree with `snapshot`. One that is new is filled.
#[crate::boxed]
pub(crate) async fn catch_up(snapshot: &Snapshot, known: Known) -> Result<()> {
    let Some(index) = HBaseIndex::of(&snapshot.context)? else { return Ok(()) };
    let head = index.claim(snapshot).await?;
    let mut unexplained = snapshot.clone();
    Arc::make_mut(&mut unexplained.timeline).retain(|instant| Some(instant.time) != known.harmless);
    let mut doubts = Doubts::since(&head, &unexplained).await?;
    doubts.undone.extend(known.undone);
    doubts.reverted.extend(known.reverted);
    index.store_head(&mend(&index, snapshot, &head, &doubts).await?).await
}

/// [`catch_up`], with the table as the holder of its lock has left it.
pub(crate) async fn catch_up_with(locked: &mut Locked, known: Known) -> Result<()> {
    match locked.context.settings.index_type {
        IndexType::HBase => catch_up(&locked.snapshot().await?, known).await,
        _ => Ok(()),
    }
}

/// [`catch_up`], in a hold of the lock of its own.
#[crate::boxed]
pub(crate) async fn catch_up_now(context: &Arc<Context>) -> Result<()> {
    if context.settings.index_type != IndexType::HBase {
        return Ok(());
    }
    Locked::hold(context, Purpose::Undo, async |locked| catch_up_with(locked, Known::default()).await).await
}
