//! What a write is checked against before it commits.

use std::sync::Arc;

use async_trait::async_trait;
use drawstring_kernel::concurrency::{Clash, Footprint, SchemaOutcome, SchemaRace, clash, may_be_archived};
use drawstring_kernel::layout::cancelled_slice;

use super::rollback;
use crate::context::Context;
use crate::format::file_name::FileName;
use crate::format::payload::CommitMetadata;
use crate::format::streamer;
use crate::locked::Locked;
use crate::options::{ClusterUpdates, IndexType};
use crate::read::RESTORED_TO;
use crate::timeline::{Action, GroupId, Instant, InstantTime, Timeline};
use crate::view::{Snapshot, TableSchema};
use crate::{Error, Result};

/// Starts the keys of commit metadata that say how far a source has been loaded.
pub(crate) const CHECKPOINT_PREFIX: &str = "drawstring.ingest.";

/// A commit that completed after a write's snapshot, with what it wrote.
pub(crate) type Concurrent = (Instant, Arc<CommitMetadata>);

/// A check that needs more than the timeline, such as the keys in files.
#[async_trait]
pub(crate) trait ConcurrentCheck: Send + Sync {
    /// Runs under the lock, and only if there are concurrent writes. Services are left out.
    async fn check(&self, now: &Snapshot, writes: &[Concurrent]) -> Result<()>;
}

pub(crate) struct Checks<'a> {
    /// Writes that completed after this time count as concurrent too.
    pub unchanged_since: Option<InstantTime>,
    pub extra: &'a dyn ConcurrentCheck,
}

/// What a commit changes. `unit` gives the part of a file id by which groups are compared.
pub(super) fn footprint(metadata: &CommitMetadata, unit: impl Fn(&str) -> String) -> Footprint {
    let operation = metadata.operation_type.as_deref().unwrap_or_default();
    let sources = metadata.extra_metadata.keys().filter_map(|key| key.strip_prefix(CHECKPOINT_PREFIX));
    let mut footprint = Footprint {
        overwrites: matches!(operation, "INSERT_OVERWRITE" | "DELETE_PARTITION"),
        overwrites_table: operation == "INSERT_OVERWRITE_TABLE",
        sources: sources.map(str::to_owned).chain(streamer::source_in(&metadata.extra_metadata)).collect(),
        ..Footprint::default()
    };
    for (partition, stats) in &metadata.partition_to_write_stats {
        for stat in stats {
            let (name, group) = (FileName::in_path(&stat.path), (partition.clone(), unit(&stat.file_id)));
            footprint.slices.extend(name.as_ref().and_then(|name| Some((group.clone(), name.slice?))));
            if name.is_some_and(|name| name.is_base()) { &mut footprint.based } else { &mut footprint.logged }
                .insert(group);
            footprint.partitions.insert(partition.clone());
        }
    }
    for (partition, ids) in &metadata.partition_to_replace_file_ids {
        footprint.replaced.extend(ids.iter().map(|id| (partition.clone(), unit(id))));
        footprint.partitions.insert(partition.clone());
    }
    footprint
}

fn refusal(context: &Context, Instant { action, time, .. }: &Instant, clash: Clash) -> Error {
    let on_group = |verb, (partition, file_id): GroupId| {
        let place = if partition.is_empty() { String::new() } else { format!(" of partition {partition}") };
        format!("the concurrent {action} at {time} {verb} file group {file_id}{place}")
    };
    Error::conflict(match clash {
        Clash::Source(source) => {
            context.env.mark("conflict-on-source");
            format!("the concurrent write at {time} loaded from {source} too")
        }
        Clash::Group(group) => {
            context.env.mark("conflict-on-file-group");
            on_group("changed", group)
        }
        Clash::Partition(partition) => {
            context.env.mark("conflict-on-overwritten-partition");
            format!("this write and the one at {time} both change partition {partition:?}, and one replaces it")
        }
        Clash::Rewritten(group) => {
            context.env.mark("conflict-with-service");
            on_group("rewrites", group)
        }
    })
}

pub(crate) fn refuse_if_restored(snapshot: &Snapshot, now: &Timeline) -> Result<()> {
    match snapshot.context.protocol().restore_since(&snapshot.loaded, now) {
        Some(Instant { time, .. }) => {
            Err(Error::conflict(format!("the table was restored at {time}, after this write's snapshot")))
        }
        None => Ok(()),
    }
}

/// Fails if the write must abort. It may change the schema that `metadata` records.
/// Returns whether no other commit has changed its partitions since its snapshot.
pub(super) async fn check(
    locked: &mut Locked,
    snapshot: &Snapshot,
    write: &Instant,
    metadata: &mut CommitMetadata,
    checks: Checks<'_>,
) -> Result<bool> {
    let context = locked.context.clone();
    locked.refuse_during_restore().await?;
    refuse_if_restored(snapshot, &locked.timeline)?;
    // Two writers can open the same bucket under different file ids, so under the bucket index buckets are compared.
    let by_bucket = context.settings.index_type == IndexType::Bucket;
    let unit = |file_id: &str| file_id.get(..8).filter(|_| by_bucket).unwrap_or(file_id).to_owned();
    let mut ours = footprint(metadata, unit);
    if let Some(time) = cancelled_slice(&ours.slices, &snapshot.loaded, &locked.timeline) {
        return Err(Error::conflict(format!(
            "this write's logs follow the compaction at {time}, which has been cancelled"
        )));
    }
    let concurrent = concurrent_commits(locked, snapshot, checks.unchanged_since).await?;
    let (services, writes): (Vec<_>, Vec<_>) =
        concurrent.into_iter().partition(|(other, _)| other.action.reorganises());
    // A restore by rewrite sets every source back, which it cannot have done for one that it has not seen.
    for (_, theirs) in writes.iter().filter(|_| metadata.extra_metadata.contains_key(RESTORED_TO)) {
        ours.sources.extend(footprint(theirs, unit).sources);
    }
    let mut control = context.control();
    control.is_non_blocking &= checks.unchanged_since.is_none();
    let check = |other: &Instant, theirs: &Footprint| {
        let found = clash(context.protocol(), (write.time, &ours), (other, theirs), control);
        found.map_or(Ok(()), |clash| Err(refusal(&context, other, clash)))
    };
    for (other, theirs) in writes.iter().chain(services.iter().filter(|(service, _)| !snapshot.loaded.has(service))) {
        check(other, &footprint(theirs, unit))?;
    }
    let mut doomed = Vec::new();
    for service in locked.timeline.pending().filter(|instant| instant.action.reorganises()) {
        let planned = context.planned_groups(service).await?.into_iter();
        let based = planned.map(|(partition, file_id)| (partition, unit(&file_id))).collect();
        let yields = service.action == Action::Clustering && context.settings.cluster_updates == ClusterUpdates::Allow;
        match check(service, &Footprint { based, ..Footprint::default() }) {
            Err(_) if yields => doomed.push(service.clone()),
            result => result?,
        }
    }
    if !writes.is_empty() {
        check_schema(snapshot, write, metadata, &writes).await?;
        checks.extra.check(&locked.snapshot().await?, &writes).await?;
    }
    for clustering in doomed {
        context.env.mark("clustering-rolled-back-by-write");
        rollback::cancel_plan(locked, &clustering).await?;
    }
    Ok(writes
        .iter()
        .chain(&services)
        .all(|(_, theirs)| footprint(theirs, unit).partitions.is_disjoint(&ours.partitions)))
}

/// The commits that `snapshot` lacks, and those that completed after `since`.
async fn concurrent_commits(
    locked: &Locked,
    snapshot: &Snapshot,
    since: Option<InstantTime>,
) -> Result<Vec<Concurrent>> {
    let context = &locked.context;
    let is_concurrent = |commit: &Instant| {
        since.is_some_and(|since| commit.completed_after(since))
            || context.protocol().is_concurrent(&snapshot.loaded, commit)
    };
    let now = locked.snapshot().await?;
    let needs_history = since.is_some() || may_be_archived(&snapshot.loaded, &locked.timeline);
    let known_until = since
        .into_iter()
        .chain(snapshot.loaded.pending().map(|one| one.time))
        .chain(snapshot.loaded.commits().next_back().map(|one| one.time))
        .min();
    if needs_history && context.has_hudi_archived_after(&locked.timeline, known_until.unwrap_or_default()).await? {
        return Err(Error::conflict("Hudi may have archived a commit that this write has not seen"));
    }
    let timeline = if needs_history { Arc::new(now.with_history().await?) } else { now.timeline };
    let commits: Vec<_> = timeline.commits().filter(|commit| is_concurrent(commit)).collect();
    if commits.iter().any(|commit| commit.archived) {
        context.env.mark("concurrent-commit-already-archived");
    }
    context.with_metadata(&commits).await
}

async fn check_schema(
    snapshot: &Snapshot,
    write: &Instant,
    metadata: &mut CommitMetadata,
    writes: &[Concurrent],
) -> Result<()> {
    let context = &snapshot.context;
    let mut unseen = writes.iter().rev().filter(|(other, _)| !snapshot.loaded.has(other));
    let newest = unseen.find_map(|(other, theirs)| Some((other, TableSchema::of(theirs)?)));
    let (Some(ours), Some((other, theirs))) = (TableSchema::of(metadata), newest) else { return Ok(()) };
    if ours.is_same_as(&theirs) && ours.with_ids == theirs.with_ids {
        return Ok(());
    }
    let before = snapshot.schema().await?;
    // Readers take a file to be in the schema of its time.
    if before.as_ref().is_some_and(|before| theirs.moves_columns_of(before)) {
        return Err(Error::conflict(format!("the commit at {} renamed, dropped or retyped a column", other.time)));
    }
    let has_changed = |schema: &TableSchema| before.as_ref().is_none_or(|before| !before.is_same_as(schema));
    // Two writes that add one column to a schema history give it different ids or times, and it can keep only one's.
    if ours.is_same_as(&theirs) && !has_changed(&ours) {
        return Ok(());
    }
    let race = SchemaRace {
        we_changed: has_changed(&ours),
        they_changed: has_changed(&theirs),
        settles_type: before.as_ref().is_some_and(|it| ours.settles_type_of(it) || theirs.settles_type_of(it)),
        we_are_later: other.time < write.time,
    };
    match context.protocol().schema_to_record(race) {
        SchemaOutcome::Ours => Ok(()),
        SchemaOutcome::Theirs => {
            context.env.mark("concurrent-schema-adopted");
            theirs.store_in(metadata);
            Ok(())
        }
        SchemaOutcome::Conflict => {
            context.env.mark("conflict-on-schema");
            Err(Error::conflict(format!("this write and the concurrent one at {} have different schemas", other.time)))
        }
    }
}
