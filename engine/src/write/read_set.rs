//! C8: a serializable transaction commits only if its queries would still give the same rows.

use std::collections::BTreeSet;

use crate::format::schema::{COMMIT_TIME, PARTITION_PATH};
use crate::txn::Concurrent;
use crate::view::Snapshot;
use crate::{Error, Filter, Read, Result};

/// `then` is the transaction's snapshot, and `now` the table under the lock, after the concurrent `writes`.
#[crate::boxed]
pub(super) async fn check(asked: &[Filter], then: &Snapshot, now: &Snapshot, writes: &[Concurrent]) -> Result<()> {
    let context = &then.context;
    let Some(asked) = asked.iter().cloned().reduce(Filter::or).filter(|_| context.protocol().checks_reads()) else {
        return Ok(());
    };
    let written = writes.iter().flat_map(|(_, it)| it.partition_to_write_stats.keys());
    let replaced = writes.iter().flat_map(|(_, it)| it.partition_to_replace_file_ids.keys());
    let partitions: BTreeSet<&String> = written.chain(replaced).collect();
    // Without commit times a changed row cannot be told from the one that was read.
    let mut has_changed = !partitions.is_empty();
    if has_changed && context.config.populate_meta_fields {
        let asked = asked.and(Filter::column(PARTITION_PATH).is_in(partitions));
        let count = |snapshot: &Snapshot, filter: Filter| Read::new(snapshot.clone()).filter(filter).count();
        let theirs = Filter::column(COMMIT_TIME).is_in(writes.iter().map(|(write, _)| write.time.to_string()));
        // If none of their rows passes, rows can only have left.
        has_changed = count(now, asked.clone().and(theirs)).await? > 0
            || count(now, asked.clone()).await? != count(then, asked).await.map_err(Error::cleaned_as_conflict)?;
    }
    if has_changed {
        context.env.mark("conflict-on-read-rows");
        return Err(Error::conflict("a concurrent write has changed rows that this serializable transaction read"));
    }
    Ok(())
}
