//! Mirroring the table's commits and cleans in deltacommits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::catalog::{BLOOM_FILTERS, COLUMN_STATS, Catalog, Definitions, FILES, RECORD_INDEX};
use super::derive::{Change, Memo, TableState, has_duplicate_keys};
use super::entries::{Encoded, Entries};
use super::inner::{Inner, KEYS_CHECKED, Reader};
use super::record::{Codec, Names, Record};
use super::{FOLDER, build, keys, maintain, stats};
use crate::env::{PutMode, join};
use crate::format::file_name::{FileKind, FileName, split_path};
use crate::format::instant::{InstantName, format_time, parse_time};
use crate::format::payload::{CleanMetadata, CommitMetadata, Payload, WriteStat};
use crate::timeline::{Action, Instant, State, Timeline};
use crate::txn::Locked;
use crate::view::{Partitions, Snapshot, TableSchema, list_storage};
use crate::{Error, Result};

/// Proof that an instant has been mirrored, for [`super::after_commit`].
#[must_use]
pub(crate) struct Mirrored {
    pub(super) needs_upkeep: bool,
}

/// Records a write, compaction or clustering that is about to complete in this hold of the lock.
pub(crate) async fn mirror_commit(
    locked: &mut Locked,
    instant: &Instant,
    metadata: &CommitMetadata,
) -> Result<Mirrored> {
    let Some((mut reader, mut definitions)) = open(locked).await? else { return Ok(Mirrored { needs_upkeep: false }) };
    let mut added: BTreeMap<&str, Names> = BTreeMap::new();
    for stat in metadata.write_stats() {
        let change_logs = stat.cdc_stats.iter().map(|(path, size)| (path, *size));
        for (path, size) in change_logs.chain([(&stat.path, stat.file_size_in_bytes)]) {
            let (partition, name) = split_path(path);
            added.entry(partition).or_default().insert(name.to_owned(), Some(size.max(0) as u64));
        }
    }
    let touched = added.keys().copied().chain(metadata.partition_to_replace_file_ids.keys().map(String::as_str));
    let partitions: Vec<String> = touched.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect();
    let mut entries = BTreeMap::from([(FILES.to_owned(), new_file_entries(added))]);
    if reader.catalog.ready.len() > 1 {
        entries.extend(derive(locked, &mut reader, &mut definitions, instant, metadata, &partitions).await?);
    }
    mirror(locked, &reader, &instant.time, entries).await
}

/// Records a clean that is about to complete in this hold of the lock.
pub(crate) async fn mirror_clean(locked: &mut Locked, clean: &CleanMetadata) -> Result<Mirrored> {
    let time = &clean.start_clean_time;
    let Some((reader, definitions)) = open(locked).await? else { return Ok(Mirrored { needs_upkeep: false }) };
    if let Some(done) = reader.timeline().find(time, Action::DeltaCommit).filter(|found| found.is_completed()) {
        locked.keep_times_above(done.completion.clone());
        return Ok(Mirrored { needs_upkeep: false });
    }
    let mut removed: BTreeMap<&str, Names> = BTreeMap::new();
    let (mut statistics, mut filters) = (Entries::default(), Entries::default());
    let files = clean
        .partition_metadata
        .iter()
        .flat_map(|(partition, cleaned)| cleaned.success_delete_files.iter().map(move |name| (partition, name)));
    for (partition, name) in files {
        removed.entry(partition).or_default().insert(name.to_owned(), None);
        for column in definitions.columns(COLUMN_STATS) {
            statistics.delete(&keys::column_stats(column, partition, name));
        }
        if !name.starts_with('.') {
            filters.delete(&keys::bloom_filter(partition, name));
        }
    }
    let mut files = file_entries(removed);
    let emptied = clean.partition_metadata.iter().filter(|(_, cleaned)| cleaned.is_partition_deleted);
    files.put(
        keys::ALL_PARTITIONS,
        Record::Partitions(emptied.map(|(partition, _)| (keys::partition_id(partition).to_owned(), None)).collect()),
    );
    let entries = [(FILES, files), (COLUMN_STATS, statistics), (BLOOM_FILTERS, filters)];
    let entries = entries
        .into_iter()
        .filter(|(name, _)| reader.catalog.has(name))
        .map(|(name, entries)| (name.to_owned(), entries));
    mirror(locked, &reader, time, entries.collect()).await
}

/// The entries of `files` that add these files, and their partitions.
pub(super) fn new_file_entries(by_partition: BTreeMap<&str, Names>) -> Entries {
    let partitions = by_partition.keys().map(|partition| (keys::partition_id(partition).to_owned(), Some(0))).collect();
    let mut entries = file_entries(by_partition);
    entries.put(keys::ALL_PARTITIONS, Record::Partitions(partitions));
    entries
}

fn file_entries(by_partition: BTreeMap<&str, Names>) -> Entries {
    let mut entries = Entries::default();
    for (partition, names) in by_partition {
        entries.put(keys::partition_id(partition), Record::Files(names));
    }
    entries
}

/// The metadata table with every partition built that should be. `None` if there is to be none.
async fn open(locked: &mut Locked) -> Result<Option<(Reader, Definitions)>> {
    let context = locked.context.clone();
    let mut catalog = Catalog::load(&context).await?;
    let wanted = build::wanted(&context, &catalog);
    if wanted.is_empty() && !catalog.has(FILES) {
        return Ok(None);
    }
    let mut definitions = catalog.definitions(&context).await?;
    let mut foreign =
        catalog.ready.iter().filter(|name| !definitions.is_understood(name)).cloned().chain(catalog.inflight());
    if let Some(name) = foreign.next() {
        return Err(cannot_maintain(&name));
    }
    if !wanted.is_empty() {
        build::build(locked, &mut catalog, &mut definitions, wanted, &Memo::default()).await?;
    }
    Ok(Some((locked_reader(locked, catalog).await?, definitions)))
}

/// Builds again what [`super::suspend`] removed. If that fails, the next commit does it.
pub(crate) async fn resume(locked: &mut Locked) {
    if let Err(error) = open(locked).await {
        log::warn!("the metadata table is left for the next commit to build: {error}");
    }
}

fn cannot_maintain(partition: &str) -> Error {
    Error::unsupported(format!(
        "the table's metadata table has a partition that Drawstring cannot maintain, or that Hudi is still building: \
         {partition}; `drawstring index drop` removes it"
    ))
}

pub(super) async fn locked_reader(locked: &Locked, catalog: Catalog) -> Result<Reader> {
    let timeline = Inner::of(&locked.context, &catalog)?.timeline().await?;
    Reader::new(&locked.context, &Arc::new(locked.timeline.clone()), catalog, timeline, true).await
}

/// The entries of every partition but `files`, from the touched partitions as they are and as they will be.
async fn derive(
    locked: &Locked,
    reader: &mut Reader,
    definitions: &mut Definitions,
    instant: &Instant,
    metadata: &CommitMetadata,
    partitions: &[String],
) -> Result<BTreeMap<String, Entries>> {
    let context = &locked.context;
    let chosen = Partitions::These(partitions);
    let listed = list_storage(context, chosen).await?;
    let earlier = locked.snapshot().await?;
    let indexes_keys = reader.catalog.ready.iter().any(|name| name.contains("_index"));
    let view = if indexes_keys { earlier.assemble(listed.clone(), chosen).await? } else { Default::default() };
    let before = TableState::new(earlier, &view).await?;
    // The cache keeps the metadata for as long as this reference lives.
    let pinned = Arc::new(metadata.clone());
    let later = as_if_completed(locked, instant, pinned.clone()).await?;
    let view = later.assemble(listed, chosen).await?;
    let after = TableState::new(later, &view).await?;

    if reader.catalog.has(COLUMN_STATS) {
        let indexed = definitions.columns(COLUMN_STATS);
        let columns = stats::columns_to_index(&after, indexed, &before.schema, definitions.is_v2(COLUMN_STATS));
        if columns != indexed {
            let is_first = !definitions.by_name.contains_key(COLUMN_STATS);
            definitions.set_columns(COLUMN_STATS, columns, context.config.version);
            reader.catalog.store_definitions(context, definitions).await?;
            if is_first {
                reader.catalog.store(context).await?;
            }
        }
    }
    let change = Change {
        before: Some(&before),
        after: &after,
        partitions,
        time: Some(&instant.time),
        may_be_overtaken: locked
            .timeline
            .pending()
            .any(|other| other.action.writes_files() && other.time < instant.time),
        definitions,
        known_stats: reader.catalog.has(COLUMN_STATS).then_some(reader),
        memo: &Memo::default(),
    };
    let mut entries = change.entries(&reader.catalog.ready).await?;
    drop(pinned);
    if let Some(locations) = entries.get_mut(RECORD_INDEX).filter(|_| !reader.catalog.has_duplicate_keys)
        && has_duplicate_keys(locations, locked.timeline.commits().next().map(|_| &*reader)).await?
    {
        context.env.mark("record-index-met-duplicate-keys");
        reader.catalog.has_duplicate_keys = true;
        reader.catalog.store(context).await?;
    }
    Ok(entries)
}

async fn as_if_completed(locked: &Locked, instant: &Instant, metadata: Arc<CommitMetadata>) -> Result<Snapshot> {
    let completion = time_after(locked, &Timeline::default());
    // No file has this name, so the cache cannot pass it off as the real commit.
    let name = format!(
        "{}.{}",
        InstantName::completed(&instant.time, Some(&completion), instant.action),
        locked.context.env.uuid()
    );
    locked.context.cache.add_timeline_file(&name, metadata);
    let mut completed = Instant { state: State::Completed, completion: Some(completion), ..instant.clone() };
    completed.files[State::Completed as usize] = Some(name);
    let mut snapshot = locked.snapshot().await?;
    Arc::make_mut(&mut snapshot.timeline).insert(completed.clone());
    Arc::make_mut(&mut snapshot.loaded).insert(completed);
    Ok(snapshot)
}

async fn mirror(
    locked: &mut Locked,
    reader: &Reader,
    time: &str,
    entries: BTreeMap<String, Entries>,
) -> Result<Mirrored> {
    let mut deltacommit = Commit::new(locked, time, Action::DeltaCommit, "UPSERT_PREPPED");
    deltacommit.vouch_for_keys(reader.has_checked_keys().await?);
    for (partition, entries) in entries.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        let groups = reader.groups(&partition).await?;
        let (codec, count, name, log_time) =
            (deltacommit.codec.clone(), groups.len(), partition.clone(), time.to_owned());
        let logs = locked.context.env.compute(move || entries.encode(&codec, count, &name, Some(&log_time))).await?;
        for (group, log) in groups.iter().zip(logs) {
            if let Some(log) = log {
                deltacommit.add(&partition, &group.file_id, FileKind::Log { version: 1 }, time, log);
            }
        }
    }
    // An earlier run of a plan can leave this behind, through a put that lands after its rollback.
    if let Some(name) = reader.timeline().find(time, Action::DeltaCommit).and_then(|found| found.file(State::Completed))
    {
        reader.inner.context.env.store.delete(&reader.inner.context.timeline_path(name)).await?;
    }
    deltacommit.publish(locked, &reader.inner, reader.timeline(), Vec::new()).await?;
    Ok(Mirrored { needs_upkeep: maintain::is_due(reader, 1) })
}

/// A time above all on both timelines. The table's own completion, which comes later, waits out the clock skew.
fn time_after(locked: &Locked, inner: &Timeline) -> String {
    let newest =
        [locked.timeline.newest_time(), inner.newest_time()].into_iter().flatten().filter_map(parse_time).max();
    format_time(locked.context.wall_clock_ms().max(newest.map_or(0, |newest| newest + 1)))
}

/// An instant of the metadata table, with its files in memory.
pub(super) struct Commit {
    pub codec: Arc<Codec>,
    pub metadata: CommitMetadata,
    time: String,
    action: Action,
    write_token: String,
    files: Vec<(String, Bytes)>,
}

impl Commit {
    pub(super) fn new(locked: &Locked, time: &str, action: Action, operation: &str) -> Self {
        let codec = Codec::of_table(locked.context.config.version);
        let metadata = CommitMetadata {
            compacted: action == Action::Compaction,
            extra_metadata: [(TableSchema::KEY.to_owned(), codec.text.clone())].into(),
            operation_type: Some(operation.to_owned()),
            ..CommitMetadata::default()
        };
        let write_token = format!("0-{}-0", locked.context.env.runtime.random() % 1_000_000_000);
        Self { codec, metadata, time: time.to_owned(), action, write_token, files: Vec::new() }
    }

    pub(super) fn vouch_for_keys(&mut self, are_checked: bool) {
        self.metadata.extra_metadata.extend(are_checked.then(|| (KEYS_CHECKED.to_owned(), "true".to_owned())));
    }

    pub(super) fn add(&mut self, partition: &str, file_id: &str, kind: FileKind, previous: &str, file: Encoded) {
        let name = FileName {
            file_id: file_id.to_owned(),
            time: self.time.clone(),
            write_token: self.write_token.clone(),
            kind,
        };
        let (path, size) = (join(partition, &name.to_string()), file.bytes.len() as i64);
        let mut stat = WriteStat {
            file_id: file_id.to_owned(),
            path: path.clone(),
            prev_commit: previous.to_owned(),
            partition_path: partition.to_owned(),
            num_writes: file.records as i64,
            num_deletes: file.deletes as i64,
            total_write_bytes: size,
            file_size_in_bytes: size,
            ..WriteStat::default()
        };
        if let FileKind::Log { version } = kind {
            (stat.log_version, stat.base_file, stat.log_files) =
                (version as i32, Some(String::new()), vec![name.to_string()]);
        }
        self.metadata.partition_to_write_stats.entry(partition.to_owned()).or_default().push(stat);
        self.files.push((path, file.bytes.into()));
    }

    /// Writes everything. Only the completed file goes through the lock's fence: the rest means nothing without it.
    pub(super) async fn publish(
        mut self,
        locked: &mut Locked,
        inner: &Inner,
        timeline: &Timeline,
        plan: Vec<u8>,
    ) -> Result<()> {
        let (context, time) = (&inner.context, &self.time);
        let pending = |state| context.timeline_path(&InstantName::pending(time, self.action, state).to_string());
        context.env.store.put(&pending(State::Requested), plan.into(), PutMode::Overwrite).await?;
        self.files.insert(0, (pending(State::Inflight), Bytes::new()));
        let puts: Vec<_> = self
            .files
            .iter()
            .map(|(path, bytes)| context.env.store.put(path, bytes.clone(), PutMode::Overwrite))
            .collect();
        // Every put has ended before an error is passed on, so that a rollback finds all that was written.
        let results: Vec<_> = stream::iter(puts).buffered(context.env.io_parallelism()).collect().await;
        results.into_iter().collect::<Result<Vec<_>, _>>()?;

        let completion = time_after(locked, timeline);
        let name = InstantName::completed(time, Some(&completion), self.action).to_string();
        let path = join(FOLDER, &context.timeline_path(&name));
        locked
            .create(&path, self.metadata.encode()?.into(), time)
            .await
            .map_err(|error| error.unconfirmed(format_args!("that {path} was written")))?;
        context.cache.add_timeline_file(&name, Arc::new(self.metadata));
        locked.keep_times_above(Some(completion));
        Ok(())
    }
}
