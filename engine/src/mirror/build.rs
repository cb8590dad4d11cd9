//! Building and dropping partitions of the metadata table.
//!
//! No name that is deleted here is used again, so a delete that comes late harms no later build.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::Schema;
use drawstring_kernel::mirror::{build_time, may_delete};

use super::commit::{locked_reader, new_file_entries};
use super::derive::{Change, Memo, TableState};
use super::encode::{Sizes, base_file};
use super::entries::{Entries, Shard};
use super::publish::{Commit, ENTRY_BYTES};
use super::stats;
use crate::context::Context;
use crate::env::{all_to_the_end, join};
use crate::format::file_name::{PARTITION_METADATA, split_path};
use crate::format::payload::NO_PREVIOUS_COMMIT;
use crate::format::payload::WriteStat;
use crate::format::properties::{self, PROPERTIES_PATH, PartitionMetadata};
use crate::locked::Locked;
use crate::metadata::catalog::{
    BLOOM_FILTERS, COLUMN_STATS, Catalog, Definitions, EXPRESSION_PREFIX, FILES, PARTITION_STATS, RECORD_INDEX,
    SECONDARY_PREFIX,
};
use crate::metadata::inner::{BUILD, COVERS, Inner};
use crate::metadata::record::Names;
use crate::metadata::{FOLDER, keys};
use crate::options::IndexType;
use crate::read::ReadSchema;
use crate::timeline::{Action, InstantTime};
use crate::view::{Partitions, Snapshot};
use crate::{Error, Result};

/// A group of an index of keys starts with no more than this many, since a compaction holds it in memory.
const KEYS_PER_GROUP: usize = 1 << 19;
const COLUMN_STATS_OPTION: &str = "hoodie.metadata.index.column.stats.enable";

/// The partitions that the options or an unfinished build ask for, and that are not ready.
pub(super) fn wanted(context: &Context, catalog: &Catalog) -> BTreeSet<String> {
    if context.config.version < 6 {
        return BTreeSet::new();
    }
    let settings = &context.settings;
    // In version 6 a writer of Hudi's deletes them unless it is told to keep them.
    // Nor does it keep any for a bootstrapped table.
    let is_usual = !context.config.has_old_timeline() && context.config.bootstrap_folder().is_none();
    let is_default = is_usual || context.options.get(COLUMN_STATS_OPTION).is_some();
    let has_stats = settings.column_stats_index && is_default && !catalog.dropped.contains(COLUMN_STATS);
    let by_option = [
        (FILES, true),
        (COLUMN_STATS, has_stats),
        (PARTITION_STATS, has_stats && settings.partition_stats_index && !context.config.partition_fields.is_empty()),
        (BLOOM_FILTERS, settings.bloom_filter_index),
        (
            RECORD_INDEX,
            settings.record_index || wants_partitioned_keys(context) || settings.index_type == IndexType::Record,
        ),
    ];
    let is_enabled = settings.metadata_enable && !catalog.dropped.contains(FILES);
    let by_option =
        by_option.into_iter().filter(|(name, is_on)| *is_on && is_enabled && !catalog.dropped.contains(*name));
    missing(context, catalog, by_option.map(|(name, _)| name.to_owned()))
}

fn wants_partitioned_keys(context: &Context) -> bool {
    let settings = &context.settings;
    settings.partitioned_record_index && context.config.version >= 9 && !settings.index_type.is_global()
}

/// Whether the table's version has such a partition.
pub(super) fn can_have(context: &Context, name: &str) -> bool {
    !context.config.has_old_timeline() || [FILES, COLUMN_STATS, BLOOM_FILTERS, RECORD_INDEX].contains(&name)
}

/// Those that are not ready among `names`, the partitions of an unfinished build, and all that they need.
pub(super) fn missing(
    context: &Context,
    catalog: &Catalog,
    names: impl IntoIterator<Item = String>,
) -> BTreeSet<String> {
    let asked = with_prerequisites(names.into_iter().chain(catalog.pending.iter().cloned()));
    asked.into_iter().filter(|name| !catalog.has(name) && can_have(context, name)).collect()
}

fn prerequisite(name: &str) -> Option<&'static str> {
    match name {
        FILES => None,
        PARTITION_STATS => Some(COLUMN_STATS),
        _ if name.starts_with(SECONDARY_PREFIX) => Some(RECORD_INDEX),
        _ => Some(FILES),
    }
}

fn with_prerequisites(names: impl IntoIterator<Item = String>) -> BTreeSet<String> {
    let chain = |name| std::iter::successors(Some(name), |name: &String| prerequisite(name).map(str::to_owned));
    names.into_iter().flat_map(chain).collect()
}

/// Builds `names` from the table as it is under the lock, with room for the `coming_keys` of the commit under way.
#[crate::boxed]
pub(super) async fn build(
    locked: &mut Locked,
    catalog: &mut Catalog,
    definitions: &mut Definitions,
    mut names: BTreeSet<String>,
    memo: &Memo,
    coming_keys: usize,
) -> Result<()> {
    let context = locked.context.clone();
    locked.refuse_during_restore().await?;
    context.env.mark("metadata-partition-built");
    let is_fresh = names.contains(FILES);
    let stale = stored_files(locked, &names).await?;
    Box::pin(give_up_without_column(locked, catalog, definitions, &mut names)).await?;
    catalog.ready.retain(|_| !is_fresh);
    catalog.pending = names.clone();
    let timeline = match is_fresh {
        true => Inner::of(&context, catalog)?.context.timeline_of(BTreeSet::new()).await?,
        false => Inner::of(&context, catalog)?.timeline().await?,
    };
    let is_used = |time: InstantTime| {
        timeline
            .all()
            .iter()
            .chain(&timeline.leftovers)
            .chain(locked.timeline.all())
            .any(|instant| instant.time == time)
            || stale.iter().any(|path| path.contains(&*time))
    };
    let time = build_time(&locked.timeline, catalog.last_build, is_used);
    catalog.last_build = time;
    catalog.store(locked).await?;
    locked.change.delete(stale);
    locked.apply("that a build of the metadata table has begun").await?;

    let inner = Inner::of(&context, catalog)?;
    let reader = if is_fresh { None } else { Some(locked_reader(locked, locked.opening().await?).await?) };
    let known_stats = reader.as_ref().filter(|reader| reader.catalog.has(COLUMN_STATS));
    let entries = derive_all(locked.snapshot().await?, definitions, &names, known_stats, memo).await?;
    let has_checked_keys = match &reader {
        Some(reader) if !names.contains(RECORD_INDEX) => reader.has_checked_keys().await?,
        _ => names.contains(RECORD_INDEX),
    };

    let mark = |name: &String| (join(name, PARTITION_METADATA), PartitionMetadata::new(time, name).encode());
    let mut fixtures: Vec<_> = entries.keys().map(mark).collect();
    if is_fresh {
        inner.context.env.store.create_folder(&inner.context.config.hudis_history_folder()).await?;
        fixtures.push((PROPERTIES_PATH.to_owned(), properties::write(&inner.context.config.properties)));
    }
    let puts = fixtures.iter().map(|(path, bytes)| inner.context.put(path, bytes.clone())).collect();
    let started = Commit::start_own(locked, &inner, time, Action::DeltaCommit, BUILD, Vec::new());
    let (stored, started) = futures::future::join(all_to_the_end(context.env.io_parallelism(), puts), started).await;
    let mut commit = stored.and(started)?;
    let covers = locked.timeline.newest_completion().unwrap_or_default();
    commit.metadata.extra_metadata.insert(COVERS.to_owned(), covers.into());
    commit.vouch_for_keys(has_checked_keys);
    let (mut tasks, bytes) = (Vec::new(), entries.values().map(Entries::len).max().unwrap_or(0) as u64 * ENTRY_BYTES);
    for (name, entries) in entries {
        for (scope, entries) in entries.into_scopes() {
            let count = match scope {
                Some(_) => entries.len().div_ceil(KEYS_PER_GROUP).max(1),
                None => group_count(&context, &name, entries.len() + coming_keys),
            };
            let shards = entries.shard(&context, &commit.codec, count).await?.into_iter().enumerate();
            let groups = shards.map(|(index, shard)| (file_id(&name, scope.as_deref(), index), shard));
            tasks.extend(groups.map(|(file_id, shard)| first_file(&commit, name.clone(), file_id, shard)));
        }
    }
    let files = commit.run(tasks, bytes).await?;
    if names.contains(RECORD_INDEX) {
        catalog.has_duplicate_keys =
            files.iter().any(|(stat, clashes)| *clashes && stat.partition_path == RECORD_INDEX);
    }
    commit.complete(locked, &timeline, files.into_iter().map(|(stat, _)| stat).collect())?;

    if names.iter().any(|name| definitions.by_name.contains_key(name)) {
        catalog.store_definitions(locked, definitions).await?;
    }
    catalog.dropped.retain(|name| !names.contains(name));
    catalog.ready.append(&mut catalog.pending);
    catalog.store(locked).await?;
    locked.apply("that the metadata table was built").await
}

/// A restore can take an indexed column away. No commit could then be mirrored.
async fn give_up_without_column(
    locked: &mut Locked,
    catalog: &mut Catalog,
    definitions: &mut Definitions,
    names: &mut BTreeSet<String>,
) -> Result<()> {
    if definitions.indexed_values(names).next().is_none() {
        return Ok(());
    }
    let columns = ReadSchema::load(&locked.snapshot().await?).await?.columns;
    let lost = definitions.indexed_values(names).filter(|(_, column)| stats::find_column(&columns, column).is_none());
    let lost = Vec::from_iter(lost.map(|(name, column)| (name.to_owned(), column.to_owned())));
    for (name, column) in &lost {
        log::warn!("{name} is dropped, since the table no longer has the column `{column}`");
        names.remove(name);
        definitions.by_name.remove(name);
    }
    if lost.is_empty() { Ok(()) } else { catalog.store_definitions(locked, definitions).await }
}

/// Writes the base file of one group. Also says whether a key had two values.
async fn first_file(commit: &Commit, name: String, file_id: String, shard: Shard) -> Result<(WriteStat, bool)> {
    let (codec, sizes) = (commit.codec.clone(), Sizes::of(&commit.context.env));
    let encode = move || shard.sort().and_then(|entries| Ok((base_file(&codec, &entries, sizes)?, entries.has_clash)));
    let (file, has_clash) = commit.context.env.compute(encode).await?;
    let stat = commit.put((&name, &file_id), None, NO_PREVIOUS_COMMIT, file).await?;
    Ok((stat, has_clash))
}

/// Every entry of `names` at `snapshot`. Adds the definitions that they lack.
#[crate::boxed]
pub(super) async fn derive_all(
    snapshot: Snapshot,
    definitions: &mut Definitions,
    names: &BTreeSet<String>,
    known_stats: Option<&crate::metadata::Reader>,
    memo: &Memo,
) -> Result<BTreeMap<String, Entries>> {
    let version = snapshot.context.config.version;
    let has_commits = snapshot.timeline.commits().next().is_some();
    let view = if has_commits { snapshot.view(Partitions::All).await? } else { Default::default() };
    let after = TableState::new(snapshot, &view).await?;
    if names.contains(COLUMN_STATS) {
        let columns =
            stats::columns_to_index(&after, definitions.columns(COLUMN_STATS), &Schema::empty(), version >= 9);
        definitions.define(COLUMN_STATS, columns, version);
    }
    if names.contains(RECORD_INDEX) && version >= 9 {
        let is_defined = definitions.by_name.contains_key(RECORD_INDEX);
        let is_partitioned = if is_defined {
            definitions.has_partitioned_keys()
        } else {
            wants_partitioned_keys(&after.snapshot.context)
        };
        definitions.define_record_index(is_partitioned, version);
    }
    let mut partitions: BTreeSet<String> = after.slices.iter().map(|slice| slice.partition.clone()).collect();
    partitions.extend(view.partitions.iter().filter(|_| definitions.has_partitioned_keys()).cloned());
    let change = Change {
        before: None,
        after: &after,
        partitions: &partitions,
        time: None,
        may_be_overtaken: false,
        definitions,
        known_stats,
        memo,
        held: &Default::default(),
    };
    let mut entries = change.entries(names).await?;
    if names.contains(FILES) {
        let mut files: BTreeMap<&str, Names> =
            view.partitions.iter().map(|partition| (partition.as_str(), Names::new())).collect();
        for file in view.groups.iter().flat_map(|group| group.files()).filter(|file| file.present) {
            files.entry(split_path(&file.path).0).or_default().insert(file.file_name().to_owned(), Some(file.size));
        }
        for change_log in view.others.iter().filter(|other| other.committed) {
            let size = after.snapshot.context.env.store.find_info(&change_log.path()).await?.map(|info| info.size);
            let names = files.entry(&change_log.partition).or_default();
            names.extend(size.map(|size| (change_log.name.to_string(), Some(size))));
        }
        // Hudi takes a listed file of no bytes for damage to the metadata table.
        files.values_mut().for_each(|names| names.retain(|_, size| *size != Some(0)));
        entries.insert(FILES.to_owned(), new_file_entries(files));
    }
    Ok(entries)
}

fn group_count(context: &Context, name: &str, keys: usize) -> usize {
    let settings = &context.settings;
    match name {
        FILES | PARTITION_STATS | BLOOM_FILTERS => 1,
        _ if name == COLUMN_STATS || name.starts_with(EXPRESSION_PREFIX) => settings.column_stats_groups.max(1),
        _ => settings.record_index_groups.max(keys.div_ceil(KEYS_PER_GROUP)).max(1),
    }
}

/// `scope` is the table's partition that the group of a partitioned record index is for.
pub(super) fn file_id(name: &str, scope: Option<&str>, index: usize) -> String {
    let prefix = match scope {
        Some(partition) => keys::record_group_prefix(partition),
        None if name == COLUMN_STATS => "col-stats-".to_owned(),
        None => name.replace('_', "-") + "-",
    };
    format!("{prefix}{index:04}-0")
}

/// The files of these partitions, or with `files` among them, of the whole metadata table. Files whose names a later
/// build would use again are left out.
async fn stored_files(locked: &Locked, names: &BTreeSet<String>) -> Result<Vec<String>> {
    let folders: Vec<String> = match names.contains(FILES) {
        true => vec![FOLDER.to_owned()],
        false => names.iter().map(|name| join(FOLDER, name)).collect(),
    };
    let mut paths = Vec::new();
    for folder in folders {
        paths.extend(locked.context.env.store.list_deep(&folder).await?.iter().map(|path| join(&folder, path)));
    }
    paths.retain(|path| ![PARTITION_METADATA, split_path(PROPERTIES_PATH).1].contains(&split_path(path).1));
    paths.retain(|path| may_delete(&locked.timeline, split_path(path).1));
    Ok(paths)
}

/// Drops `name` and every partition that needs it. Returns their names.
#[crate::boxed]
pub(super) async fn drop_partition(locked: &mut Locked, name: &str) -> Result<Vec<String>> {
    let context = &locked.context.clone();
    let mut catalog = Catalog::load(context).await?;
    let present = catalog.ready.iter().chain(&catalog.pending).cloned().chain(catalog.inflight());
    let names: BTreeSet<String> = present.filter(|other| with_prerequisites([other.clone()]).contains(name)).collect();
    if !names.is_empty() {
        catalog.pending.retain(|other| !names.contains(other));
        catalog.dropped.insert(name.to_owned());
        let mut definitions = catalog.definitions(&context.env).await?;
        remove(locked, &mut catalog, &names).await?;
        if definitions.by_name.extract_if(.., |other, _| names.contains(other)).count() > 0 {
            catalog.store_definitions(locked, &definitions).await?;
        }
        locked.apply(format!("that {name} was dropped")).await?;
    }
    Ok(names.into_iter().collect())
}

/// Adds to the change of a restore that the metadata table goes, and notes its partitions as ones to build again.
pub(crate) async fn suspend(locked: &mut Locked) -> Result<()> {
    let mut catalog = Catalog::load(&locked.context).await?;
    suspend_in(locked, &mut catalog).await
}

async fn suspend_in(locked: &mut Locked, catalog: &mut Catalog) -> Result<()> {
    let names: BTreeSet<String> = catalog.ready.union(&catalog.pending).cloned().collect();
    if names.is_empty() {
        return Ok(());
    }
    let definitions = catalog.definitions(&locked.context.env).await?;
    catalog.pending = names.iter().filter(|name| definitions.is_understood(name)).cloned().collect();
    remove(locked, catalog, &with_prerequisites(names)).await
}

/// [`suspend`], with a free choice of the columns that get statistics.
pub(super) async fn start_anew(locked: &mut Locked) -> Result<()> {
    let mut catalog = Catalog::load(&locked.context).await?;
    let mut definitions = catalog.definitions(&locked.context.env).await?;
    suspend_in(locked, &mut catalog).await?;
    if definitions.by_name.remove(COLUMN_STATS).is_some() {
        catalog.store_definitions(locked, &definitions).await?;
    }
    Ok(())
}

/// Removes the metadata table, and defines its partitions as the next build is to make them in a table of `version`.
pub(crate) async fn suspend_for(locked: &mut Locked, version: u32) -> Result<()> {
    suspend(locked).await?;
    locked.apply("that the metadata table was removed").await?;
    let mut catalog = Catalog::load(&locked.context).await?;
    let mut definitions = catalog.definitions(&locked.context.env).await?;
    if !definitions.by_name.is_empty() {
        definitions.restate(version);
        catalog.store_definitions(locked, &definitions).await?;
    }
    locked.apply("that its indexes were defined anew").await
}

/// Refuses a table with a partition that [`suspend_for`] would lose.
pub(crate) async fn check_rebuildable(context: &Context, version: u32) -> Result<()> {
    let catalog = Catalog::load(context).await?;
    let definitions = catalog.definitions(&context.env).await?;
    let is_too_new = |name: &str| match name {
        RECORD_INDEX => version < 9 && definitions.has_partitioned_keys(),
        _ => version == 6 && (name.starts_with(SECONDARY_PREFIX) || name.starts_with(EXPRESSION_PREFIX)),
    };
    catalog.ready.iter().find(|name| !definitions.is_understood(name) || is_too_new(name)).map_or(Ok(()), |name| {
        Err(Error::unsupported(format!(
            "Drawstring cannot build the index {name} in version {version}; `drawstring index drop` removes it"
        )))
    })
}

async fn remove(locked: &mut Locked, catalog: &mut Catalog, names: &BTreeSet<String>) -> Result<()> {
    let files = stored_files(locked, names).await?;
    catalog.ready.retain(|name| !names.contains(name));
    catalog.forget_inflight(|name| names.contains(name));
    catalog.store(locked).await?;
    locked.change.delete(files);
    Ok(())
}
