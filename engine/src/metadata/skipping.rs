//! Planning through the metadata table: files without a listing, and skipping by statistics and indexes.
//!
//! Storage has the last word. Whatever the metadata table cannot tell for certain is listed, or kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, StringArray};
use arrow::datatypes::{DataType, TimeUnit};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::asking::ask;
use super::catalog::{BLOOM_FILTERS, COLUMN_STATS, FILES, PARTITION_STATS, RECORD_INDEX, SECONDARY_PREFIX};
use super::inner::Reader;
use super::keys;
use super::record::{Record, Stats};
use super::scalar::Scalar;
use crate::Result;
use crate::config::{TableConfig, TableType};
use crate::env::FileInfo;
use crate::expr::{Column, ColumnStats, Predicate};
use crate::format::bloom::BloomFilter;
use crate::format::file_name::split_path;
use crate::format::hfile::Keys;
use crate::format::payload::CleanerPlan;
use crate::format::schema::RECORD_KEY;
use crate::format::schema_history::ambiguous_columns;
use crate::keys::{TimestampText, java_text};
use crate::timeline::{Action, GroupId, cleaned_files};
use crate::view::{DataFile, Listed, ListedPartition, Partitions, Snapshot, Source, View};

/// A composite key is looked up only while its fields' values make at most this many combinations.
const MAX_KEY_COMBINATIONS: usize = 10_000;

/// [`Snapshot::view`] without a listing of data folders. It lacks the files that no commit completed.
pub(crate) async fn listed_view(snapshot: &Snapshot, partitions: Partitions<'_>) -> Result<View> {
    pruned_view(snapshot, partitions, None, false).await
}

/// [`listed_view`] without the groups whose current slice has no row that passes `predicate`.
///
/// `is_read_optimized` says that the base files will be read without their logs.
pub(crate) async fn pruned_view(
    snapshot: &Snapshot,
    partitions: Partitions<'_>,
    predicate: Option<&Predicate>,
    is_read_optimized: bool,
) -> Result<View> {
    let config = &snapshot.context.config;
    // A custom merge can give values that no file has, and so can the source of a bootstrapped table.
    let is_opaque = config.rule.is_custom() && config.table_type == TableType::MergeOnRead && !is_read_optimized;
    let is_opaque = is_opaque || config.bootstrap_folder().is_some();
    let predicate = predicate.filter(|_| snapshot.context.settings.data_skipping && !is_opaque);
    match ask(snapshot, |reader| plan(reader, snapshot, partitions, predicate, is_read_optimized)).await? {
        Some(view) => Ok(view),
        None => snapshot.view(partitions).await,
    }
}

/// The committed files that the metadata table lists. `None` if there is none to ask.
pub(crate) fn indexed_files<'a>(
    snapshot: &'a Snapshot,
    partitions: Partitions<'a>,
) -> BoxFuture<'a, Result<Option<Listed>>> {
    indexed_files_in_step(snapshot, partitions).map_ok(|found| found.map(|(listed, _)| listed)).boxed()
}

/// The partitions that the metadata table lists. `None` if there is none to ask.
pub(crate) async fn indexed_partitions(snapshot: &Snapshot) -> Result<Option<BTreeSet<String>>> {
    ask(snapshot, |reader: Arc<Reader>| async move { reader.partitions().await.map(Some) }).await
}

/// Also says whether they are just those of the snapshot, with none that a later clean has taken left out.
pub(super) async fn indexed_files_in_step(
    snapshot: &Snapshot,
    partitions: Partitions<'_>,
) -> Result<Option<(Listed, bool)>> {
    let question = |reader: Arc<Reader>| async move {
        let chosen = match partitions {
            Partitions::These(named) => named.iter().cloned().collect(),
            _ => reader.partitions().await?.into_iter().filter(|partition| partitions.contains(partition)).collect(),
        };
        Ok(Some((uncleaned_files(&reader, snapshot, &chosen).await?, is_in_step(&reader, snapshot))))
    };
    ask(snapshot, question).await
}

/// What the record index says about some keys.
pub(crate) struct Locations {
    /// The keys that each file group has a live row of.
    pub by_group: BTreeMap<GroupId, Vec<String>>,
    /// Whether every commit since the index was built has derived it from the rows, as only ours do.
    pub is_vouched_for: bool,
}

/// `None` if the record index cannot tell.
pub(crate) async fn locations_of(snapshot: &Snapshot, keys: &StringArray) -> Result<Option<Locations>> {
    let question = |reader: Arc<Reader>| async move {
        if !knows_keys(&reader, snapshot).await? || reader.definitions().await?.has_partitioned_keys() {
            return Ok(None);
        }
        let by_group = locate(&reader, &keys.iter().flatten().collect::<Vec<_>>()).await?;
        Ok(Some(Locations { by_group, is_vouched_for: reader.has_checked_keys().await? }))
    };
    ask(snapshot, question).await
}

/// The bloom filter of each of `files`, where the metadata table has it.
pub(crate) async fn bloom_filters(snapshot: &Snapshot, files: &[&DataFile]) -> Result<Vec<Option<BloomFilter>>> {
    let key = |file: &&DataFile| keys::bloom_filter(split_path(&file.path).0, file.file_name());
    let keys: &Vec<String> = &files.iter().map(key).collect();
    let question = |reader: Arc<Reader>| async move {
        if reader.catalog.has(BLOOM_FILTERS) { reader.get(BLOOM_FILTERS, keys).await.map(Some) } else { Ok(None) }
    };
    let found: BTreeMap<_, _> = ask(snapshot, question).await?.into_iter().flatten().collect();
    let filter = |key| match found.get(key)? {
        Record::BloomFilter { type_code, text, .. } => BloomFilter::decode(text, Some(type_code)).ok(),
        _ => None,
    };
    Ok(keys.iter().map(filter).collect())
}

/// The least and the greatest record key of each of `files`, where our own statistics have them.
pub(crate) async fn key_ranges(snapshot: &Snapshot, files: &[&DataFile]) -> Result<Vec<Option<(String, String)>>> {
    let key = |file: &&DataFile| keys::column_stats(RECORD_KEY, split_path(&file.path).0, file.file_name());
    let keys: &Vec<String> = &files.iter().map(key).collect();
    let question = |reader: Arc<Reader>| async move {
        if !reader.catalog.has(COLUMN_STATS) {
            return Ok(None);
        }
        reader.opened_statistics.get_or_try_init(|| reader.open_files(&[COLUMN_STATS])).await?;
        reader.statistics(COLUMN_STATS, keys).await.map(Some)
    };
    let mut found = ask(snapshot, question).await?.unwrap_or_default();
    let range = |key| match found.remove(key).filter(|stats| stats.is_tight)?.bounds? {
        (Scalar::Text(least), Scalar::Text(greatest)) => Some((least, greatest)),
        _ => None,
    };
    Ok(keys.iter().map(range).collect())
}

/// Whether the metadata table describes just this snapshot's rows, and not an earlier or a later state.
fn is_in_step(reader: &Reader, snapshot: &Snapshot) -> bool {
    reader.is_exact && Arc::ptr_eq(&snapshot.timeline, &snapshot.loaded)
}

/// The record index has one group for a key, so it is of use only where a key is in one group.
async fn knows_keys(reader: &Reader, snapshot: &Snapshot) -> Result<bool> {
    let context = &snapshot.context;
    // On merge-on-read Hudi leaves out a key that is deleted and written again in the logs of one slice.
    let is_promised = context.settings.index_type.is_global() && context.config.table_type == TableType::CopyOnWrite;
    let is_usable =
        is_in_step(reader, snapshot) && reader.catalog.has(RECORD_INDEX) && !reader.catalog.has_duplicate_keys;
    // On virtual keys an index may have been built from the empty key column.
    let is_usable = is_usable && context.config.populate_meta_fields;
    Ok(is_usable && (is_promised || reader.has_checked_keys().await?))
}

async fn plan(
    reader: Arc<Reader>,
    snapshot: &Snapshot,
    partitions: Partitions<'_>,
    predicate: Option<&Predicate>,
    is_read_optimized: bool,
) -> Result<Option<View>> {
    let (reader, config) = (&*reader, &snapshot.context.config);
    // Statistics and indexes go by name, and under a schema history a name can pass to another column. If they are from
    // after the snapshot, its history does not show that.
    let mut predicate = predicate.filter(|_| reader.is_exact).cloned();
    if let Some(predicate) = &mut predicate
        && (!is_in_step(reader, snapshot) || snapshot.schema().await?.is_some_and(|schema| schema.with_ids.is_some()))
    {
        predicate.unprunable.extend(ambiguous_columns(&snapshot.schema_history().await?));
    }
    let predicate = predicate.as_ref();
    let by_key = match predicate {
        Some(predicate) if !is_read_optimized && knows_keys(reader, snapshot).await? => {
            groups_by_index(reader, config, predicate).await?
        }
        _ => None,
    };
    let mut known = None;
    let mut chosen: BTreeSet<String> = match (&by_key, partitions) {
        (Some(groups), _) => groups.iter().map(|(partition, _)| partition.clone()).collect(),
        (None, Partitions::These(named)) => named.clone(),
        (None, _) => known.insert(reader.partitions().await?).clone(),
    };
    chosen.retain(|partition| partitions.contains(partition));
    // Under a pending compaction Hudi sums a partition up from its newest files alone, and leaves no sign of that.
    let has_sound_sums = config.table_type == TableType::CopyOnWrite
        && is_in_step(reader, snapshot)
        && reader.catalog.has(PARTITION_STATS);
    if let Some(predicate) = predicate.filter(|_| chosen.len() > 1 && has_sound_sums) {
        prune_partitions(reader, config, predicate, &mut chosen).await?;
    }
    let listed = uncleaned_files(reader, snapshot, &chosen).await?;
    // An earlier snapshot may need a partition that has been cleaned away, and must then fail.
    let is_gone = |name: &str| known.as_ref().is_some_and(|known| !known.contains(name)) && partitions.contains(name);
    let wanted = |name: &str| chosen.contains(name) || is_gone(name);
    let (wanted, is_in_step) = (Partitions::Matching(&wanted), is_in_step(reader, snapshot));
    let mut view = snapshot.assemble_expecting(listed, BTreeSet::new(), is_in_step, wanted, indexed_files).await?;
    view.groups.retain(|group| by_key.as_ref().is_none_or(|groups| groups.contains(&group.id())));
    if let Some(predicate) = predicate.filter(|_| reader.catalog.has(COLUMN_STATS)) {
        prune_groups(reader, config, predicate, &mut view).await?;
    }
    snapshot.context.env.mark("planned-through-metadata-table");
    Ok(Some(view))
}

async fn uncleaned_files(reader: &Reader, snapshot: &Snapshot, chosen: &BTreeSet<String>) -> Result<Listed> {
    let mut listed = reader.files(chosen).await?;
    // A pending clean has its deltacommit still to come.
    for clean in snapshot.loaded.pending_of(Action::Clean) {
        let plan = snapshot.context.plan::<CleanerPlan>(clean).await?.unwrap_or_default();
        let doomed: BTreeSet<_> = cleaned_files(&plan).collect();
        for (partition, listed) in &mut listed {
            listed.files.retain(|file| !doomed.contains(&(partition, &file.name)));
        }
    }
    Ok(listed)
}

impl Reader {
    pub(crate) async fn partitions(&self) -> Result<BTreeSet<String>> {
        Ok(match self.get(FILES, &[keys::ALL_PARTITIONS]).await?.pop() {
            Some((_, Record::Partitions(names))) => {
                names.keys().map(|id| keys::partition_path(id).to_owned()).collect()
            }
            _ => BTreeSet::new(),
        })
    }

    pub(crate) async fn files(&self, partitions: &BTreeSet<String>) -> Result<Listed> {
        let ids: Vec<&str> = partitions.iter().map(|partition| keys::partition_id(partition)).collect();
        let mut listed = Listed::new();
        for (id, record) in self.get(FILES, &ids).await? {
            let Record::Files(names) = record else { continue };
            let files =
                names.into_iter().map(|(name, size)| FileInfo { name, size: size.unwrap_or(0), modified_ms: 0 });
            let content = ListedPartition { has_metadata_file: true, files: files.collect(), source: Source::Index };
            listed.insert(keys::partition_path(&id).to_owned(), content);
        }
        Ok(listed)
    }

    /// The statistics under `keys`, by key.
    pub(crate) async fn statistics(&self, partition: &str, keys: &[String]) -> Result<BTreeMap<String, Stats>> {
        let stats = |(key, record)| match record {
            Record::ColumnStats(stats) | Record::PartitionStats(stats) => Some((key, stats)),
            _ => None,
        };
        Ok(self.get(partition, keys).await?.into_iter().filter_map(stats).collect())
    }
}

async fn locate(reader: &Reader, keys: &[impl AsRef<str>]) -> Result<BTreeMap<GroupId, Vec<String>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, record) in reader.get(RECORD_INDEX, keys).await? {
        if let Record::Location(at) = record {
            groups.entry((at.partition, at.file_id)).or_default().push(key);
        }
    }
    Ok(groups)
}

/// The groups with the rows that `predicate` names by record key, or by a column that has a secondary index.
async fn groups_by_index(
    reader: &Reader,
    config: &TableConfig,
    predicate: &Predicate,
) -> Result<Option<BTreeSet<GroupId>>> {
    let mut keys = record_keys(config, predicate);
    let secondary: Vec<_> = reader.catalog.ready.iter().filter(|name| name.starts_with(SECONDARY_PREFIX)).collect();
    if keys.is_none() && secondary.is_empty() {
        return Ok(None);
    }
    let definitions = reader.definitions().await?;
    for name in secondary {
        if let ([column], None) = (definitions.columns(name), &keys)
            && is_shown_as_stored(config, column)
            && let Some(values) = required_texts(predicate, column)
        {
            let prefixes: Vec<_> =
                values.iter().map(|value| keys::secondary_prefix(Some(value), definitions.is_v2(name))).collect();
            let records = reader.scan(name, &Keys::prefixes(prefixes.iter().map(String::as_str))).await?;
            keys = Some(records.iter().map(|(key, _)| keys::record_key_of_secondary(key)).collect());
        }
    }
    let Some(keys) = keys.filter(|_| !definitions.has_partitioned_keys()) else { return Ok(None) };
    Ok(Some(locate(reader, &keys).await?.into_keys().collect()))
}

/// A query shows a partition column with its path's value, which under a global index a row may not have.
fn is_shown_as_stored(config: &TableConfig, column: &str) -> bool {
    config.partition_fields.iter().all(|field| field != column)
}

/// The columns of `predicate` whose statistics describe what a query sees.
fn stored_columns<'a>(config: &TableConfig, predicate: &'a Predicate) -> Vec<&'a Column> {
    predicate.columns().iter().filter(|column| is_shown_as_stored(config, &column.to_string())).collect()
}

/// The values, one of which `column` has in every row that passes. Only for types that every writer prints alike.
fn required_texts(predicate: &Predicate, column: &str) -> Option<Vec<String>> {
    let mut texts = Vec::new();
    for values in predicate.required_values(column)? {
        matches!(values.data_type(), DataType::Utf8 | DataType::Int32 | DataType::Int64).then_some(())?;
        texts.extend(java_text(&values, TimestampText::Number).ok()?.iter().flatten().map(str::to_owned));
    }
    Some(texts)
}

fn record_keys(config: &TableConfig, predicate: &Predicate) -> Option<Vec<String>> {
    if let Some(keys) = required_texts(predicate, RECORD_KEY) {
        return Some(keys);
    }
    let class = config.get("hoodie.table.keygenerator.class");
    let is_custom = config.get("hoodie.table.keygenerator.type") == Some("USER_PROVIDED")
        || class.is_some_and(|class| !class.starts_with("org.apache.hudi.keygen."));
    let fields = Some(&config.key_fields).filter(|fields| !fields.is_empty() && !is_custom)?;
    let mut keys = vec![String::new()];
    for field in fields {
        let values = required_texts(predicate, field)
            .filter(|values| keys.len() == 1 || values.len() * keys.len() <= MAX_KEY_COMBINATIONS)?;
        let part = |key: &String, value: &String| {
            let comma = if key.is_empty() { "" } else { "," };
            format!("{key}{comma}{field}:{}", if value.is_empty() { "__empty__" } else { value })
        };
        keys = keys.iter().flat_map(|key| values.iter().map(|value| part(key, value))).collect();
        // A single field's name is in its key or not, by generator and by release.
        keys.extend(values.into_iter().filter(|_| fields.len() == 1));
        if keys.is_empty() {
            break;
        }
    }
    Some(keys)
}

async fn prune_partitions(
    reader: &Reader,
    config: &TableConfig,
    predicate: &Predicate,
    partitions: &mut BTreeSet<String>,
) -> Result<()> {
    // Hudi sums a partition up without the files whose long values or NaNs left them with no bounds.
    let is_reliable = |column: &Column| {
        !column.data_type.is_floating() && !matches!(column.data_type, DataType::Utf8 | DataType::Binary)
    };
    let key = |column: &Column, partition: &str| keys::partition_stats(&column.to_string(), partition);
    let columns = stored_columns(config, predicate).into_iter().filter(|column| is_reliable(column));
    let wanted: Vec<_> = columns.flat_map(|column| partitions.iter().map(|partition| key(column, partition))).collect();
    let known = reader.statistics(PARTITION_STATS, &wanted).await?;
    partitions.retain(|partition| {
        predicate.may_match(&|column| {
            // Nor does it count the nulls of files from before a column was added.
            let stats = known.get(&key(column, partition)).filter(|stats| stats.bounds.is_some());
            ColumnStats { may_hold_null: true, may_hold_nan: true, ..summary([stats], column).unwrap_or_default() }
        })
    });
    Ok(())
}

async fn prune_groups(reader: &Reader, config: &TableConfig, predicate: &Predicate, view: &mut View) -> Result<()> {
    let keys_of = |slice: &crate::view::FileSlice, column: &Column| -> Vec<String> {
        slice.files().map(|file| keys::column_stats(&column.to_string(), &slice.partition, file.file_name())).collect()
    };
    let columns = stored_columns(config, predicate);
    let slices = view.groups.iter().filter_map(|group| group.current.as_ref());
    let wanted: Vec<_> = slices.flat_map(|slice| columns.iter().flat_map(|column| keys_of(slice, column))).collect();
    let known = reader.statistics(COLUMN_STATS, &wanted).await?;
    view.groups.retain(|group| {
        // A merged row can take each column from another file, so the files are summed up column by column.
        let stats = |slice, column: &Column| {
            summary(keys_of(slice, column).iter().map(|key| known.get(key)), column).unwrap_or_default()
        };
        group.current.as_ref().is_none_or(|slice| predicate.may_match(&|column| stats(slice, column)))
    });
    Ok(())
}

/// What several sets of statistics say together. `None` unless each can be trusted.
fn summary<'a>(parts: impl IntoIterator<Item = Option<&'a Stats>>, column: &Column) -> Option<ColumnStats> {
    let data_type = &column.data_type;
    let (mut total, mut are_ours) = (Stats::default(), true);
    for stats in parts {
        let stats = stats?.as_type(data_type)?;
        are_ours &= stats.is_tight;
        // Hudi orders a log's text by UTF-16, which differs from U+E000 on.
        let is_doubtful = |bound: &Scalar| matches!(bound, Scalar::Text(text) if text.bytes().any(|byte| byte >= 0xEE));
        let has_doubtful_unit = stats.value_type.is_none()
            && matches!(data_type, DataType::Timestamp(unit, _) if *unit != TimeUnit::Microsecond);
        // Parquet has no bounds for floats among which is a NaN, and Hudi then records zeros.
        let may_be_made_up = |bounds: &(Scalar, Scalar)| match *bounds {
            (Scalar::Float(min), Scalar::Float(max)) => (min..=max).contains(&0.0),
            (Scalar::Double(min), Scalar::Double(max)) => (min..=max).contains(&0.0),
            _ => false,
        };
        let foreign = stats.bounds.as_ref().filter(|_| !stats.is_tight);
        if has_doubtful_unit || foreign.is_some_and(|it| is_doubtful(&it.0) || is_doubtful(&it.1) || may_be_made_up(it))
        {
            return None;
        }
        total.widen(&stats);
    }
    let Some((min, max)) = &total.bounds else { return Some(ColumnStats::all_null()) };
    let (may_hold_null, may_hold_nan) = (total.nulls > 0, max.is_nan() || !are_ours);
    let (min, max) = (min.to_array(data_type), max.to_array(data_type));
    Some(ColumnStats { min, max, may_hold_null, may_hold_value: true, may_hold_nan })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_writers_bounds_of_floats_count_only_if_they_leave_zero_out() {
        let column = Column { path: vec!["c".to_owned()], data_type: DataType::Float64 };
        let is_trusted = |min, max, is_tight| {
            let bounds = Some((Scalar::Double(min), Scalar::Double(max)));
            summary([Some(&Stats { bounds, values: 2, is_tight, ..Stats::default() })], &column).is_some()
        };
        let foreign = [(0.0, 0.0), (0.0, 5.0), (-1.0, 5.0), (1.0, 5.0)].map(|(min, max)| is_trusted(min, max, false));
        assert_eq!((foreign, is_trusted(0.0, 0.0, true)), ([false, false, false, true], true));
    }
}
