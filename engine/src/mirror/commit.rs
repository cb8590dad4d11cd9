//! Mirroring the table's commits and cleans in deltacommits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, join};

use super::bypass::remove_if_bypassed;
use super::derive::{Change, Memo, TableState};
use super::encode::{Sizes, base_file, log_file};
use super::entries::{Entries, Shard};
use super::held::HeldRows;
use super::publish::{Commit, ENTRY_BYTES, announce_mirror};
use super::{build, maintain, stats};
use crate::env::FileInfo;
use crate::format::file_name::{LogPlace, split_path};
use crate::format::payload::NO_PREVIOUS_COMMIT;
use crate::format::payload::{CleanMetadata, CommitMetadata, WriteStat};
use crate::format::properties::PROPERTIES_PATH;
use crate::index::TableIndex;
use crate::locked::Locked;
use crate::metadata::catalog::{
    BLOOM_FILTERS, COLUMN_STATS, Catalog, Definitions, FILES, RECORD_INDEX, SECONDARY_PREFIX,
};
use crate::metadata::inner::{Group, Reader};
use crate::metadata::record::{Codec, Names, Record};
use crate::metadata::{Opening, keys, unless_storage_failed};
use crate::read::ReadSchema;
use crate::timeline::{Action, Instant, InstantTime, State};
use crate::view::{Listed, Partitions, Snapshot, list_storage};
use crate::{Error, Result};

/// Proof that an instant has been mirrored, for [`super::after_commit`].
#[must_use]
pub(crate) struct Mirrored {
    pub(super) needs_upkeep: bool,
}

/// Records a write, compaction or clustering that is about to complete in this hold of the lock. `None` if the metadata
/// table cannot follow it, and is to be built anew by [`resume`].
#[crate::boxed]
pub(crate) async fn mirror_commit(
    locked: &mut Locked,
    instant: &Instant,
    metadata: &CommitMetadata,
    held: &HeldRows,
) -> Result<Option<Mirrored>> {
    if held.starts_anew {
        return Box::pin(build::start_anew(locked)).await.map(|()| None);
    }
    let inserts = metadata.write_stats().map(|stat| stat.num_inserts.max(0) as usize).sum();
    let Some((mut reader, mut definitions)) = open(locked, inserts).await? else {
        return Ok(Some(Mirrored { needs_upkeep: false }));
    };
    let indexed = Vec::from_iter(definitions.indexed_values(&reader.catalog.ready).map(|(_, column)| column));
    if !indexed.is_empty() && Box::pin(changes_text_of(&indexed, locked, instant, metadata)).await? {
        return Box::pin(build::start_anew(locked)).await.map(|()| None);
    }
    let mut added: BTreeMap<&str, Names> = BTreeMap::new();
    for stat in metadata.write_stats() {
        let change_logs = stat.cdc_stats.iter().map(|(path, size)| (path, *size));
        for (path, size) in change_logs.chain([(&stat.path, stat.file_size_in_bytes)]) {
            let (partition, name) = split_path(path);
            added.entry(partition).or_default().insert(name.to_owned(), Some(size.max(0) as u64));
        }
    }
    let partitions = touched_by(metadata);
    let mut entries = BTreeMap::from([(FILES.to_owned(), new_file_entries(added))]);
    let (inner, has_indexes) = (reader.inner.clone(), reader.catalog.ready.len() > 1);
    let (commit, announced) = (Commit::of_mirror(&inner, instant.time), announce_mirror(&inner, instant.time));
    // A plan runs again under its time, and would then take in a log that no pending instant had told a rollback of.
    let logs_go_beside = instant.is_write() && !inner.context.env.store.is_file_system();
    let announced = announced.boxed().shared();
    let written = async {
        let derived = derive(locked, &mut reader, &mut definitions, instant, metadata, held, &partitions);
        entries.extend(OptionFuture::from(has_indexes.then_some(derived)).await.transpose()?.unwrap_or_default());
        if !logs_go_beside {
            announced.clone().await?;
        }
        let looks_up_keys = entries.contains_key(RECORD_INDEX) && may_duplicate_keys(locked, metadata);
        mirror(locked, reader, commit, entries, looks_up_keys).await
    };
    let (announced, mirrored) = join(announced.clone(), written).await;
    announced.and(mirrored).map(Some)
}

fn touched_by(commit: &CommitMetadata) -> BTreeSet<String> {
    let written = commit.write_stats().map(|stat| split_path(&stat.path).0);
    written.chain(commit.partition_to_replace_file_ids.keys().map(String::as_str)).map(str::to_owned).collect()
}

/// Lists the partitions of a write that began on `seen`, if its mirror will need them and a request takes time.
pub(crate) fn list_ahead<'a>(seen: &'a Snapshot, wrote: &CommitMetadata) -> BoxFuture<'a, Option<Listed>> {
    let (context, partitions) = (&seen.context, touched_by(wrote));
    let has_indexes = Catalog::last_seen(context).ready.len() > 1;
    if !has_indexes || context.env.store.is_file_system() || seen.timeline.commits().next().is_none() {
        return Box::pin(async { None });
    }
    Box::pin(async move { list_storage(context, Partitions::These(&partitions)).await.ok() })
}

/// Whether a commit widens one of `columns` so that the rows which it leaves alone have other entries.
async fn changes_text_of(columns: &[&str], locked: &Locked, instant: &Instant, wrote: &CommitMetadata) -> Result<bool> {
    let earlier = locked.snapshot().await?;
    let later = earlier.as_if_completed(instant, wrote);
    let (before, after) = (ReadSchema::load(&earlier).await?, ReadSchema::load(&later).await?);
    let types =
        |name: &str| Some([stats::find_column(&before.columns, name)?, stats::find_column(&after.columns, name)?]);
    let mut types = columns.iter().filter_map(|name| types(name)).map(|both| both.map(|column| column.data_type));
    Ok(types.any(|[old, new]| old != new && !(old.is_integer() && new.is_integer())))
}

/// Records a clean that is about to complete in this hold of the lock.
pub(crate) async fn mirror_clean(locked: &mut Locked, clean: &CleanMetadata) -> Result<Mirrored> {
    let time = InstantTime::of(&clean.start_clean_time);
    let Some((reader, definitions)) = open(locked, 0).await? else { return Ok(Mirrored { needs_upkeep: false }) };
    if let Some(done) = reader.timeline().find(time, Action::DeltaCommit).filter(|found| found.is_completed()) {
        locked.keep_times_above(done.completion);
        return Ok(Mirrored { needs_upkeep: false });
    }
    let mut removed: BTreeMap<&str, Names> = BTreeMap::new();
    let (mut statistics, mut filters) = (Entries::default(), Entries::default());
    let mut emptied = Names::new();
    for (partition, cleaned) in &clean.partition_metadata {
        emptied.extend(cleaned.is_partition_deleted.then(|| (keys::partition_id(partition).to_owned(), None)));
        for name in &cleaned.success_delete_files {
            removed.entry(partition).or_default().insert(name.to_owned(), None);
            for column in definitions.columns(COLUMN_STATS) {
                statistics.delete(&keys::column_stats(column, partition, name));
            }
            if !name.starts_with('.') {
                filters.delete(&keys::bloom_filter(partition, name));
            }
        }
    }
    let all = [(FILES, file_entries(removed, emptied)), (COLUMN_STATS, statistics), (BLOOM_FILTERS, filters)];
    let mut entries = BTreeMap::from(all.map(|(name, entries)| (name.to_owned(), entries)));
    for (name, expression) in definitions.by_name.keys().filter_map(|name| Some((name, definitions.expression(name)?)))
    {
        let of_index = entries.entry(name.clone()).or_default();
        for (partition, cleaned) in &clean.partition_metadata {
            cleaned
                .success_delete_files
                .iter()
                .for_each(|file| of_index.delete(&keys::of_expression(&expression, partition, file)));
        }
    }
    entries.retain(|name, _| reader.catalog.has(name));
    announce_mirror(&reader.inner, time).await?;
    let commit = Commit::of_mirror(&reader.inner, time);
    mirror(locked, reader, commit, entries, false).await
}

/// The entries of `files` that add these files, and their partitions.
pub(super) fn new_file_entries(by_partition: BTreeMap<&str, Names>) -> Entries {
    let partitions = by_partition.keys().map(|partition| (keys::partition_id(partition).to_owned(), Some(0))).collect();
    file_entries(by_partition, partitions)
}

fn file_entries(by_partition: BTreeMap<&str, Names>, partitions: Names) -> Entries {
    let mut entries = Entries::default();
    for (partition, names) in by_partition {
        entries.put(keys::partition_id(partition), Record::Files(names));
    }
    entries.put(keys::ALL_PARTITIONS, Record::Partitions(partitions));
    entries
}

/// The metadata table with every partition built that should be. `None` if there is to be none.
async fn open(locked: &mut Locked, coming_keys: usize) -> Result<Option<(Reader, Definitions)>> {
    let context = locked.context.clone();
    let mut opening = locked.opening().await?;
    if Box::pin(remove_if_bypassed(locked, &opening)).await? {
        opening = locked.opening().await?;
    }
    let mut catalog = opening.catalog.clone();
    let wanted = build::wanted(&context, &catalog);
    if wanted.is_empty() && !catalog.has(FILES) {
        return Ok(None);
    }
    let reader = OptionFuture::from(wanted.is_empty().then(|| locked_reader(locked, opening.clone())));
    let (definitions, reader) = join(opening.definitions(&context), reader).await;
    let mut definitions = definitions?;
    let foreign = catalog.ready.iter().find(|name| !definitions.is_understood(name));
    if let Some(partition) = foreign.or(catalog.inflight().first()) {
        return Err(Error::unsupported(format!(
            "the table's metadata table has a partition that Drawstring cannot maintain, or that Hudi is still \
             building: {partition}; `drawstring index drop` removes it"
        )));
    }
    if let Some(reader) = reader {
        let reader = reader?;
        if !(maintain::has_urgent_leftovers(&reader) && maintain::sweep(&reader, locked).await?) {
            return Ok(Some((reader, definitions)));
        }
    } else {
        build::build(locked, &mut catalog, &mut definitions, wanted, &Memo::default(), coming_keys).await?;
    }
    Ok(Some((locked_reader(locked, locked.opening().await?).await?, definitions)))
}

/// Builds again what [`super::suspend`] removed. If that fails, the next commit does it.
pub(crate) async fn resume(locked: &mut Locked) {
    if let Err(error) = open(locked, 0).await {
        locked.tolerate("the metadata table is left for the next commit to build", error).await;
    }
}

/// Builds the metadata table of a table without commits, beside the tasks of its first write.
pub(crate) async fn build_ahead(locked: &mut Locked) {
    let built = async {
        let mut catalog = locked.opening().await?.catalog;
        let wanted = build::wanted(&locked.context, &catalog);
        // An index of keys is sized for those of the commit, which are not counted yet.
        if !wanted.contains(FILES) || wanted.contains(RECORD_INDEX) || !catalog.inflight().is_empty() {
            return Ok(());
        }
        locked.context.env.mark("metadata-built-beside-first-write");
        let mut definitions = catalog.definitions(&locked.context.env).await?;
        build::build(locked, &mut catalog, &mut definitions, wanted, &Memo::default(), 0).await
    };
    if let Err(error) = built.await {
        locked.tolerate("the metadata table is left for the commit to build", error).await;
    }
}

pub(super) async fn locked_reader(locked: &Locked, opening: Opening) -> Result<Reader> {
    Reader::new(&locked.context, Arc::new(locked.timeline.clone()), opening, true).await
}

/// The entries of every partition but `files`, from the touched partitions as they are and as they will be.
async fn derive(
    locked: &mut Locked,
    reader: &mut Reader,
    definitions: &mut Definitions,
    instant: &Instant,
    metadata: &CommitMetadata,
    held: &HeldRows,
    partitions: &BTreeSet<String>,
) -> Result<BTreeMap<String, Entries>> {
    let context = &locked.context.clone();
    let chosen = Partitions::These(partitions);
    let is_first = locked.timeline.commits().next().is_none();
    let known = held.listed.clone().or_else(|| is_first.then(|| as_listed(metadata)));
    let listed = async { if let Some(known) = known { Ok(known) } else { list_storage(context, chosen).await } };
    let groups = async { reader.all_groups().await.and(reader.open_files(&[COLUMN_STATS]).await) };
    let (listed, groups) = join(listed, groups).await;
    let listed = unless_storage_failed(groups).and(listed)?;
    let earlier = locked.snapshot().await?;
    let indexes_keys =
        reader.catalog.ready.iter().any(|name| name == RECORD_INDEX || name.starts_with(SECONDARY_PREFIX));
    let view = if indexes_keys { earlier.assemble(listed.clone(), chosen).await? } else { Default::default() };
    let before = TableState::new(earlier, &view).await?;
    let later = before.snapshot.as_if_completed(instant, metadata);
    let view = later.assemble(listed, chosen).await?;
    let after = TableState::new(later, &view).await?;

    if reader.catalog.has(COLUMN_STATS) {
        let indexed = definitions.columns(COLUMN_STATS);
        let columns = stats::columns_to_index(&after, indexed, &before.schema, definitions.is_v2(COLUMN_STATS));
        if columns != indexed {
            let is_undefined = !definitions.by_name.contains_key(COLUMN_STATS);
            definitions.set_columns(COLUMN_STATS, columns, context.config.version);
            reader.catalog.store_definitions(locked, definitions).await?;
            if is_undefined {
                reader.catalog.store(locked).await?;
                locked.apply("that columns are indexed").await?;
            }
        }
    }
    let change = Change {
        before: Some(&before),
        after: &after,
        partitions,
        time: Some(instant.time),
        may_be_overtaken: locked.timeline.pending().any(|it| it.action.writes_files() && it.time < instant.time),
        definitions,
        known_stats: reader.catalog.has(COLUMN_STATS).then_some(reader),
        memo: &Memo::default(),
        held,
    };
    change.entries(&reader.catalog.ready).await
}

/// The files of a commit, as a listing of a table that has no others would show them.
fn as_listed(metadata: &CommitMetadata) -> Listed {
    let mut listed = Listed::new();
    for stat in metadata.write_stats() {
        let ((partition, name), size) = (split_path(&stat.path), stat.file_size_in_bytes.max(0) as u64);
        let folder = listed.entry(partition.to_owned()).or_default();
        folder.has_metadata_file = true;
        folder.files.push(FileInfo { name: name.to_owned(), size, modified_ms: 0 });
    }
    listed
}

/// Whether the keys that a commit adds may be in another file group too, for all that its write has found out.
pub(super) fn may_duplicate_keys(locked: &Locked, metadata: &CommitMetadata) -> bool {
    let context = &locked.context;
    let has_looked_everywhere = metadata.operation_type.as_deref() == Some("UPSERT")
        && context.protocol().compares_new_keys(context.control())
        && TableIndex::new(context).is_ok_and(|index| index.is_global() && index.custom().is_none());
    !has_looked_everywhere && locked.timeline.commits().next().is_some()
}

/// `looks_up_keys` says to ask the record index about the keys that are added to it.
async fn mirror(
    locked: &mut Locked,
    mut reader: Reader,
    mut commit: Commit,
    mut entries: BTreeMap<String, Entries>,
    looks_up_keys: bool,
) -> Result<Mirrored> {
    let context = locked.context.clone();
    let has_checked_keys = reader.has_checked_keys().await?;
    let mut logs = Vec::new();
    entries.retain(|_, entries| !entries.is_empty());
    let bytes = entries.values().map(Entries::len).sum::<usize>() as u64 * ENTRY_BYTES;
    let groups = reader.groups_of(entries.keys().cloned().collect()).await?;
    for ((partition, entries), all) in entries.into_iter().zip(groups) {
        for (scope, entries) in entries.into_scopes() {
            let mut groups = scope.as_ref().map_or(&all[..], |scope| Group::of_partition(&all, scope)).to_vec();
            // Hudi expects a group for each partition that is listed, even without keys.
            if groups.is_empty() {
                groups.push(Group { file_id: build::file_id(&partition, scope.as_deref(), 0), ..Group::default() });
            }
            let shards = entries.shard(&context, &Codec::of_table(context.config.version), groups.len()).await?;
            for (group, shard) in groups.into_iter().zip(shards) {
                let is_new = scope.is_some() && group.files.is_empty();
                let place = (!is_new).then(|| context.config.layout().next_log(group.slice.as_ref(), commit.time));
                if is_new || !shard.is_empty() {
                    logs.push(GroupChange { partition: partition.clone(), group, place, shard });
                }
            }
        }
    }
    // An earlier run of a plan can have left one, whose put landed after its rollback.
    if let Some(earlier) = reader.timeline().find(commit.time, Action::DeltaCommit) {
        locked.change.remove(&mut reader.timeline().clone(), earlier, State::Completed);
        // In version 6 the new one has its name.
        if earlier.is_completed() && context.config.has_old_timeline() {
            locked.apply("that an earlier run's commit was removed from the metadata table").await?;
        }
    }
    commit.vouch_for_keys(has_checked_keys);
    let tasks = logs.into_iter().map(|log| write_log(&commit, &reader, log, looks_up_keys)).collect();
    let (files, duplicates): (Vec<_>, Vec<_>) = commit.run(tasks, bytes).await?.into_iter().unzip();
    if duplicates.contains(&true) {
        context.env.mark("record-index-met-duplicate-keys");
        reader.catalog.has_duplicate_keys = true;
        reader.catalog.store(locked).await?;
    }
    commit.complete(locked, reader.timeline(), files)?;
    Ok(Mirrored { needs_upkeep: maintain::is_due(&reader) })
}

/// What a deltacommit has for one file group.
struct GroupChange {
    partition: String,
    group: Group,
    /// Absent if the group is new, and so gets a base file.
    place: Option<LogPlace>,
    shard: Shard,
}

/// Also says whether it is the first sign of a key in two groups.
async fn write_log(commit: &Commit, reader: &Reader, change: GroupChange, looks_up: bool) -> Result<(WriteStat, bool)> {
    let GroupChange { partition, group, place, shard } = change;
    let (codec, name, time) = (commit.codec.clone(), partition.clone(), commit.time);
    let sizes = Sizes::of(&commit.context.env);
    let encode = move || {
        let entries = shard.sort()?;
        let file = if place.is_some() {
            log_file(&codec, &entries, &name, time, sizes)
        } else {
            base_file(&codec, &entries, sizes)
        };
        Ok((file?, entries))
    };
    let (file, entries) = commit.context.env.compute(encode).await?;
    let previous = place.map_or(NO_PREVIOUS_COMMIT.to_owned(), |place| place.slice.unwrap_or(time).into());
    let stat = commit.put((&partition, &group.file_id), place, &previous, file).await?;
    if partition != RECORD_INDEX || reader.catalog.has_duplicate_keys {
        return Ok((stat, false));
    }
    let arrivals = if looks_up { entries.arrivals() } else { Vec::new() };
    Ok((stat, entries.has_clash || !reader.get_among(&[group], &arrivals).await?.is_empty()))
}

/// These add to the holder's change.
impl Catalog {
    pub(super) async fn store(&mut self, locked: &mut Locked) -> Result<()> {
        let bytes = self.encode(&locked.context);
        locked.replace(PROPERTIES_PATH, bytes).await
    }

    pub(super) async fn store_definitions(&mut self, locked: &mut Locked, definitions: &Definitions) -> Result<()> {
        let (path, bytes) = self.encode_definitions(&locked.context, definitions)?;
        locked.replace(&path, bytes).await
    }
}
