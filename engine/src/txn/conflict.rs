//! What a write is checked against before it commits.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Locked, rollback};
use crate::context::Context;
use crate::format::file_name::{FileKind, FileName, split_path};
use crate::format::payload::CommitMetadata;
use crate::options::{ClusterUpdates, Concurrency, IndexType};
use crate::rules::Rule;
use crate::timeline::{Action, GroupId, Instant};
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

#[derive(Clone, Copy, Default)]
pub(crate) struct Checks<'a> {
    /// Writes that completed after this time count as concurrent too.
    pub unchanged_since: Option<&'a str>,
    pub extra: Option<&'a dyn ConcurrentCheck>,
}

/// The parts of a table that a commit changes.
#[derive(Default)]
struct Footprint {
    logged: BTreeSet<GroupId>,
    /// Groups that get a new base file.
    based: BTreeSet<GroupId>,
    replaced: BTreeSet<GroupId>,
    partitions: BTreeSet<String>,
    /// Whether all that was in `partitions` is to go.
    overwrites: bool,
    overwrites_table: bool,
}

impl Footprint {
    fn of(context: &Context, metadata: &CommitMetadata) -> Self {
        let operation = metadata.operation_type.as_deref().unwrap_or_default();
        let mut footprint = Self {
            overwrites: matches!(operation, "INSERT_OVERWRITE" | "DELETE_PARTITION"),
            overwrites_table: operation == "INSERT_OVERWRITE_TABLE",
            ..Self::default()
        };
        for (partition, stats) in &metadata.partition_to_write_stats {
            for stat in stats {
                let is_base = FileName::parse(split_path(&stat.path).1)
                    .is_some_and(|name| matches!(name.kind, FileKind::Base(_)));
                let groups = if is_base { &mut footprint.based } else { &mut footprint.logged };
                groups.insert(unit(context, partition, &stat.file_id));
                footprint.partitions.insert(partition.clone());
            }
        }
        for (partition, ids) in &metadata.partition_to_replace_file_ids {
            footprint.replaced.extend(ids.iter().map(|id| unit(context, partition, id)));
            footprint.partitions.insert(partition.clone());
        }
        footprint
    }

    fn groups(&self) -> impl Iterator<Item = &GroupId> {
        self.logged.iter().chain(&self.based).chain(&self.replaced)
    }

    fn touches(&self, group: &GroupId) -> bool {
        self.logged.contains(group) || self.based.contains(group) || self.replaced.contains(group)
    }

    fn overwritten_partition<'a>(&self, other: &'a Self) -> Option<&'a String> {
        other
            .partitions
            .iter()
            .find(|partition| self.overwrites_table || (self.overwrites && self.partitions.contains(*partition)))
    }
}

/// Two writers can open the same bucket under different file ids, so under the bucket index buckets are compared.
fn unit(context: &Context, partition: &str, file_id: &str) -> GroupId {
    let bucket = file_id.get(..8).filter(|_| context.settings.index_type == IndexType::Bucket);
    (partition.to_owned(), bucket.unwrap_or(file_id).to_owned())
}

fn clash(other: &Instant, verb: &str, (partition, file_id): &GroupId) -> Error {
    let place = if partition.is_empty() { String::new() } else { format!(" of partition {partition}") };
    Error::conflict(format!("the concurrent {} at {} {verb} file group {file_id}{place}", other.action, other.time))
}

/// Fails if the write must abort. It may change the schema that `metadata` records.
pub(super) async fn check(
    locked: &mut Locked,
    snapshot: &Snapshot,
    write: &Instant,
    metadata: &mut CommitMetadata,
    checks: Checks<'_>,
) -> Result<()> {
    let context = locked.context.clone();
    check_restores(locked, snapshot)?;
    let ours = Footprint::of(&context, metadata);
    let concurrent = concurrent_commits(locked, snapshot, checks.unchanged_since).await?;
    let (services, writes): (Vec<_>, Vec<_>) =
        concurrent.into_iter().partition(|(other, _)| other.action.reorganises());
    let may_share_groups = context.settings.concurrency == Concurrency::NonBlocking && checks.unchanged_since.is_none();
    for (other, theirs) in &writes {
        check_sources(&context, metadata, other, theirs)?;
        check_write(&context, &ours, other, &Footprint::of(&context, theirs), may_share_groups)?;
    }
    for (service, theirs) in services.iter().filter(|(service, _)| !snapshot.has(service)) {
        let theirs = Footprint::of(&context, theirs);
        let groups =
            if service.action == Action::Clustering { theirs.replaced } else { &theirs.based | &theirs.logged };
        check_service(&context, &ours, write, service, &groups)?;
    }
    let mut doomed = Vec::new();
    for service in locked.timeline.pending().filter(|instant| instant.action.reorganises()) {
        let planned = context.planned_groups(service).await?;
        let groups = planned.iter().map(|(partition, file_id)| unit(&context, partition, file_id)).collect();
        match check_service(&context, &ours, write, service, &groups) {
            Err(_)
                if service.action == Action::Clustering
                    && context.settings.cluster_updates == ClusterUpdates::Allow =>
            {
                doomed.push(service.clone());
            }
            result => result?,
        }
    }
    if !writes.is_empty() {
        check_schema(snapshot, write, metadata, &writes).await?;
        if let Some(extra) = checks.extra {
            extra.check(&locked.snapshot().await?, &writes).await?;
        }
    }
    for clustering in doomed {
        context.env.mark("clustering-rolled-back-by-write");
        rollback::cancel_plan(locked, &clustering).await?;
    }
    Ok(())
}

fn check_restores(locked: &Locked, snapshot: &Snapshot) -> Result<()> {
    locked.refuse_during_restore()?;
    let is_new = |restore: &&Instant| snapshot.loaded.find(&restore.time, Action::Restore).is_none();
    match locked.timeline.of(Action::Restore).find(is_new) {
        Some(restore) if locked.context.rule(Rule::WriteAcrossRestore) => {
            Err(Error::conflict(format!("the table was restored at {}, after this write's snapshot", restore.time)))
        }
        _ => Ok(()),
    }
}

/// The commits that `snapshot` lacks, and those that completed after `since`.
async fn concurrent_commits(locked: &Locked, snapshot: &Snapshot, since: Option<&str>) -> Result<Vec<Concurrent>> {
    let context = &locked.context;
    let newest_known = snapshot.loaded.commits().next_back().map_or("", |commit| commit.time.as_str());
    let is_concurrent = |commit: &Instant| {
        let in_window = context.rule(Rule::ConflictWindowMissesOlderInstant) || commit.time.as_str() > newest_known;
        since.is_some_and(|since| commit.completed_after(since)) || (in_window && !snapshot.has(commit))
    };
    // Until its instant is published a write holds nothing back, so concurrent commits can already be archived.
    let oldest_unknown = snapshot.loaded.pending().map(|instant| instant.time.as_str()).fold(newest_known, Ord::min);
    let now = locked.snapshot().await?;
    let may_be_archived = since.is_some() || locked.timeline.start().is_some_and(|start| start > oldest_unknown);
    let timeline = if may_be_archived { Arc::new(now.with_history().await?) } else { now.timeline };
    let commits: Vec<_> = timeline.commits().filter(|commit| is_concurrent(commit)).collect();
    if commits.iter().any(|commit| commit.archived) {
        context.env.mark("concurrent-commit-already-archived");
    }
    context.with_metadata(&commits).await
}

/// Two writes that load one source have chosen their files without knowing of each other.
fn check_sources(context: &Context, ours: &CommitMetadata, other: &Instant, theirs: &CommitMetadata) -> Result<()> {
    let shared = ours.extra_metadata.keys().filter(|key| theirs.extra_metadata.contains_key(*key));
    match shared.filter_map(|key| key.strip_prefix(CHECKPOINT_PREFIX)).next() {
        Some(source) if context.rule(Rule::FileIngestedTwice) => {
            context.env.mark("conflict-on-source");
            Err(Error::conflict(format!("the concurrent write at {} loaded files of {source} too", other.time)))
        }
        _ => Ok(()),
    }
}

fn check_write(
    context: &Context,
    ours: &Footprint,
    other: &Instant,
    theirs: &Footprint,
    may_share: bool,
) -> Result<()> {
    let shared = ours.groups().find(|group| {
        if !may_share {
            return theirs.touches(group) && context.rule(Rule::NoConflictCheck);
        }
        // Logs commute. A base file or a replacement would hide the other side's log.
        let is_replaced =
            |one: &Footprint| one.replaced.contains(group) && context.strict_rule(Rule::ReplacedFileIdReused);
        theirs.touches(group) && [ours, theirs].into_iter().any(|one| one.based.contains(group) || is_replaced(one))
    });
    if let Some(group) = shared {
        context.env.mark("conflict-on-file-group");
        return Err(clash(other, "changed", group));
    }
    match ours.overwritten_partition(theirs).or_else(|| theirs.overwritten_partition(ours)) {
        Some(partition) if context.strict_rule(Rule::DoubleInsertOverwrite) => {
            context.env.mark("conflict-on-overwritten-partition");
            let time = &other.time;
            Err(Error::conflict(format!(
                "this write and the one at {time} both change partition {partition:?}, and one replaces it"
            )))
        }
        _ => Ok(()),
    }
}

/// `groups` are those that the service, pending or just completed, rewrites.
fn check_service(
    context: &Context,
    ours: &Footprint,
    write: &Instant,
    service: &Instant,
    groups: &BTreeSet<GroupId>,
) -> Result<()> {
    let (rule, shared) = match service.action {
        Action::Clustering => (Rule::UpdateLostToClustering, ours.groups().find(|group| groups.contains(group))),
        // The compaction's base file would be the newer one, without this write in it.
        Action::Compaction if service.time > write.time => {
            (Rule::LogStraddlesCompaction, ours.based.intersection(groups).next())
        }
        // The merged log would join this write's slice, and put older values over its base file.
        Action::LogCompaction => (Rule::LogCompactionReordersWrite, ours.based.intersection(groups).next()),
        _ => return Ok(()),
    };
    match shared {
        Some(group) if context.rule(rule) => {
            context.env.mark("conflict-with-service");
            Err(clash(service, "rewrites", group))
        }
        _ => Ok(()),
    }
}

/// The table's schema is that of the write with the greatest requested time, and it must cover what all others wrote.
async fn check_schema(
    snapshot: &Snapshot,
    write: &Instant,
    metadata: &mut CommitMetadata,
    writes: &[Concurrent],
) -> Result<()> {
    let context = &snapshot.context;
    let mut unseen = writes.iter().rev().filter(|(other, _)| !snapshot.has(other));
    let newest = unseen.find_map(|(other, theirs)| Some((other, TableSchema::of(theirs)?)));
    let (Some(ours), Some((other, theirs))) = (TableSchema::of(metadata), newest) else { return Ok(()) };
    if ours.is_same_as(&theirs) || !context.rule(Rule::ConcurrentSchemaChange) {
        return Ok(());
    }
    let before = snapshot.schema().await?;
    let is_unchanged = |schema: &TableSchema| before.as_ref().is_some_and(|before| before.is_same_as(schema));
    // The files that the other side has written hold such a column as text.
    let settles_type =
        before.as_ref().is_some_and(|before| ours.settles_type_of(before) || theirs.settles_type_of(before));
    if is_unchanged(&ours) && !settles_type {
        context.env.mark("concurrent-schema-adopted");
        theirs.store_in(metadata);
        return Ok(());
    }
    if is_unchanged(&theirs) && other.time < write.time && !settles_type {
        return Ok(());
    }
    context.env.mark("conflict-on-schema");
    Err(Error::conflict(format!("this write and the concurrent one at {} have different schemas", other.time)))
}
