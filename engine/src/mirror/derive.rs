//! What each partition of the metadata table must learn from the data: all of it for a build, a change for a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::TryStreamExt;

use super::entries::Entries;
use super::held::HeldRows;
use super::stats;
use crate::env::at_once;
use crate::expr::Column;
use crate::format::bloom::{FILTER_KEY, TYPE_CODE_KEY};
use crate::format::schema::RECORD_KEY;
use crate::keys::{TimestampText, column_at, java_text};
use crate::metadata::catalog::{
    BLOOM_FILTERS, COLUMN_STATS, Definitions, PARTITION_STATS, RECORD_INDEX, SECONDARY_PREFIX,
};
use crate::metadata::inner::Reader;
use crate::metadata::keys;
use crate::metadata::record::{Record, Stats};
use crate::read::{Batches, OpenBase, ReadSchema, SliceReader};
use crate::rows::stored_keys;
use crate::timeline::InstantTime;
use crate::view::{DataFile, FileSlice, Snapshot, View};
use crate::{Error, Result};

/// Some partitions of the table at one snapshot.
pub(super) struct TableState {
    pub snapshot: Snapshot,
    /// With the meta columns. Empty if the table has no schema yet.
    pub schema: SchemaRef,
    pub has_column_ids: bool,
    pub read: ReadSchema,
    /// The current slice of each group, by partition and file id.
    pub slices: Vec<FileSlice>,
}

impl TableState {
    pub(super) async fn new(snapshot: Snapshot, view: &View) -> Result<Self> {
        let read = ReadSchema::load(&snapshot).await?;
        let schema = if read.is_known { read.columns.clone() } else { Arc::new(Schema::empty()) };
        let has_column_ids = snapshot.schema().await?.is_some_and(|schema| schema.with_ids.is_some());
        let slices = view.groups.iter().filter_map(|group| group.current.clone()).collect();
        Ok(Self { snapshot, schema, has_column_ids, read, slices })
    }

    /// The columns that have statistics, as far as the table still has them.
    pub(super) fn indexed_columns(&self, definitions: &Definitions) -> Vec<Column> {
        definitions.columns(COLUMN_STATS).iter().filter_map(|name| stats::find_column(&self.schema, name)).collect()
    }

    /// The merged rows of a slice, with those of `columns` that the table has.
    pub(super) async fn rows(&self, slice: &FileSlice, columns: BTreeSet<&str>) -> Result<Batches> {
        let fields = self.schema.fields().iter().filter(|field| columns.contains(field.name().as_str()));
        // A partial update that is read alone lacks even required columns.
        let output = Arc::new(Schema::new(fields.map(|it| Field::clone(it).with_nullable(true)).collect::<Vec<_>>()));
        Ok(SliceReader::new(&self.snapshot, output).await?.read(slice))
    }

    /// Reads the file as a slice of its own. Of a log that keeps just the records that can win.
    pub(super) async fn rows_of_file(
        &self,
        slice: &FileSlice,
        file: &DataFile,
        columns: BTreeSet<&str>,
    ) -> Result<Batches> {
        let (base, logs) =
            if file.name.is_base() { (Some(file.clone()), Vec::new()) } else { (None, vec![file.clone()]) };
        self.rows(&slice.with_files(base, logs), columns).await
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&FileSlice, &DataFile)> {
        self.slices.iter().flat_map(|slice| slice.files().map(move |file| (slice, file)))
    }

    /// The keys that the rows of `slice` have in the record index, or in the secondary index of a column.
    pub(super) async fn index_keys(
        &self,
        slice: &FileSlice,
        secondary: Option<(&str, bool)>,
    ) -> Result<Vec<StringArray>> {
        let root = secondary.and_then(|(column, _)| column.split('.').next());
        let config = &self.snapshot.context.config;
        let key_fields = config.key_fields.iter().filter(|_| !config.populate_meta_fields);
        let key_roots = key_fields.filter_map(|field| field.split('.').next());
        let mut batches = self.rows(slice, key_roots.chain(root).chain([RECORD_KEY]).collect()).await?;
        let mut found = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let keys = stored_keys(config, &batch)?;
            found.push(match secondary {
                None => keys,
                Some((column, is_v2)) => {
                    let column = column.to_owned();
                    self.snapshot.context.env.compute(move || secondary_keys(&batch, &keys, &column, is_v2)).await?
                }
            });
        }
        Ok(found)
    }
}

fn secondary_keys(batch: &RecordBatch, record_keys: &StringArray, column: &str, is_v2: bool) -> Result<StringArray> {
    let values = column_at(batch, column)?;
    // Version 2 prints a date as its stored number.
    let values = match values.data_type() {
        DataType::Date32 if is_v2 => arrow::compute::cast(&values, &DataType::Int32).map_err(Error::damaged)?,
        _ => values,
    };
    let values = java_text(&values, TimestampText::Number)?;
    let rows = values.iter().zip(record_keys).filter(|(value, _)| value.is_some() || is_v2);
    Ok(rows.map(|(value, key)| Some(keys::secondary(value, key?, is_v2))).collect())
}

/// A partition of the metadata table, and the paths of a slice.
type SliceInIndex = (String, Vec<String>);

/// What has been read from the data ahead of time, so that a build holds the lock only for what has changed since.
#[derive(Default)]
pub(super) struct Memo {
    /// By path, column and type.
    stats: Mutex<BTreeMap<(String, String), Vec<Stats>>>,
    pub keys: Mutex<BTreeMap<SliceInIndex, Vec<StringArray>>>,
    is_filling: bool,
}

impl Memo {
    pub(super) fn filling() -> Self {
        Self { is_filling: true, ..Self::default() }
    }

    pub(super) fn filled(self) -> Self {
        Self { is_filling: false, ..self }
    }

    pub(super) async fn recall<K: Ord, V: Clone>(
        &self,
        memo: &Mutex<BTreeMap<K, V>>,
        key: K,
        read: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let known = || memo.lock().unwrap_or_else(PoisonError::into_inner);
        let remembered = known().remove(&key);
        let value = match remembered {
            Some(value) => value,
            None => read.await?,
        };
        if self.is_filling {
            known().insert(key, value.clone());
        }
        Ok(value)
    }
}

/// A step from one state of some partitions to the next.
pub(super) struct Change<'a> {
    /// Absent for a build, and where no index of keys needs it.
    pub before: Option<&'a TableState>,
    pub after: &'a TableState,
    pub partitions: &'a BTreeSet<String>,
    /// The requested time of the commit; absent for a build, to which every file is new.
    pub time: Option<InstantTime>,
    /// Whether a commit with an earlier requested time may still come. Hudi merges by that time, so it would have
    /// this commit's partition statistics replace ones that know more.
    pub may_be_overtaken: bool,
    pub definitions: &'a Definitions,
    /// The metadata table before the change, if it has column statistics.
    pub known_stats: Option<&'a Reader>,
    pub memo: &'a Memo,
    pub held: &'a HeldRows,
}

impl Change<'_> {
    /// The entries for each of `names`, other than `files`.
    pub(super) async fn entries(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, Entries>> {
        let mut all = BTreeMap::new();
        if names.contains(COLUMN_STATS) || names.contains(PARTITION_STATS) {
            let (of_files, of_partitions) = self.statistics(names.contains(PARTITION_STATS)).await?;
            all.extend([(COLUMN_STATS.to_owned(), of_files), (PARTITION_STATS.to_owned(), of_partitions)]);
            all.retain(|name, _| names.contains(name));
        }
        for name in names {
            if name == BLOOM_FILTERS {
                all.insert(name.clone(), self.bloom_filters().await?);
            } else if name == RECORD_INDEX || name.starts_with(SECONDARY_PREFIX) {
                all.insert(name.clone(), self.key_changes(name).await?);
            } else if let Some(expression) = self.definitions.expression(name) {
                all.insert(name.clone(), self.expression_entries(&expression, self.definitions.is_v2(name)).await?);
            }
        }
        Ok(all)
    }

    pub(super) fn is_new(&self, file: &DataFile) -> bool {
        self.time.is_none_or(|time| file.time() == time)
    }

    pub(super) async fn run_all<T>(&self, tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
        let (context, before) = (&self.after.snapshot.context, self.before.iter().flat_map(|before| &before.slices));
        let width = context.width(context.env.parallelism(), before.chain(&self.after.slices).map(FileSlice::size));
        at_once(width, tasks).await
    }

    async fn statistics(&self, with_partitions: bool) -> Result<(Entries, Entries)> {
        let is_v2 = self.definitions.is_v2(COLUMN_STATS);
        let columns = self.after.indexed_columns(self.definitions);
        let names: Vec<String> = columns.iter().map(Column::to_string).collect();
        let keys_of =
            |slice: &FileSlice, file: &DataFile| keys::column_stats_of(&names, &slice.partition, file.file_name());
        let is_partial = |file: &DataFile| {
            !file.name.is_base() && self.is_new(file) && file.written.is_some_and(|it| it.may_be_partial)
        };
        let files = self
            .after
            .files()
            .filter(|(slice, file)| with_partitions || self.is_new(file) || slice.logs.iter().any(is_partial));
        let files: Vec<_> = files.map(|(slice, file)| (slice, file, keys_of(slice, file))).collect();
        let mut known = BTreeMap::new();
        if let Some(reader) = self.known_stats {
            let old = files.iter().filter(|(_, file, _)| self.time != Some(file.time()));
            let wanted: Vec<&str> = old.flat_map(|(.., keys)| keys).map(String::as_str).collect();
            known.extend(reader.get(COLUMN_STATS, &wanted).await?);
        }
        let tasks =
            files.iter().map(|(slice, file, keys)| self.stats_of(slice, file, keys, &columns, &known)).collect();
        let measured: Vec<(Vec<Stats>, bool)> = self.run_all(tasks).await?;

        let (mut of_files, mut of_partitions) = (Entries::default(), Entries::default());
        let mut totals: BTreeMap<(&str, usize), Stats> = BTreeMap::new();
        let mut beneath: BTreeMap<(&str, &str, usize), Stats> = BTreeMap::new();
        for ((slice, file, keys), (stats, is_fresh)) in files.iter().zip(measured) {
            for (index, mut stats) in stats.into_iter().enumerate() {
                totals.entry((&slice.partition, index)).or_default().widen(&stats);
                if slice.logs.iter().any(is_partial) {
                    let (so_far, own) =
                        (beneath.entry((&slice.partition, &slice.file_id, index)).or_default(), stats.clone());
                    // Hudi tests a filter on each file alone, so a partial update's must cover the rows that it joins.
                    if is_partial(file) {
                        stats.widen(so_far);
                        stats.is_tight = false;
                    }
                    so_far.widen(&own);
                }
                if let Some(stored) = stats.stored(&columns[index].data_type, is_v2).filter(|_| is_fresh) {
                    of_files.put(&keys[index], Record::ColumnStats(stored));
                }
            }
        }
        for partition in self.partitions.iter().filter(|_| with_partitions) {
            for (index, (column, name)) in columns.iter().zip(&names).enumerate() {
                let named = |total| Stats { subject: partition.clone(), column: name.clone(), is_tight: true, ..total };
                let total = totals.remove(&(partition, index)).map(named);
                let (key, is_tight) = (keys::partition_stats(name, partition), !self.may_be_overtaken);
                match total.and_then(|total| total.stored(&column.data_type, is_v2)) {
                    Some(total) => of_partitions.put(&key, Record::PartitionStats(Stats { is_tight, ..total })),
                    None if self.may_be_overtaken => {}
                    None => of_partitions.delete(&key),
                }
            }
        }
        Ok((of_files, of_partitions))
    }

    /// A file's statistics, and whether they had to be read from it.
    async fn stats_of(
        &self,
        slice: &FileSlice,
        file: &DataFile,
        keys: &[String],
        columns: &[Column],
        known: &BTreeMap<String, Record>,
    ) -> Result<(Vec<Stats>, bool)> {
        let usable = |(key, column): (&String, &Column)| match known.get(key)? {
            Record::ColumnStats(stats) => stats.as_type(&column.data_type),
            _ => None,
        };
        if let Some(stats) = keys.iter().zip(columns).map(usable).collect() {
            return Ok((stats, false));
        }
        if let Some(rows) = self.held.logged.get(&file.path)
            && let Some(stats) = stats::of_held_log(self.after, slice, file, columns, rows).await?
        {
            return Ok((stats, true));
        }
        let key = (file.path.clone(), format!("{columns:?}"));
        Ok((self.memo.recall(&self.memo.stats, key, stats::of_file(self.after, slice, file, columns)).await?, true))
    }

    async fn bloom_filters(&self) -> Result<Entries> {
        let bases: Vec<_> = self.after.files().filter(|(_, file)| file.name.is_base() && self.is_new(file)).collect();
        let tasks = bases.iter().map(|(_, base)| bloom_filter(&self.after.snapshot, base)).collect();
        let filters: Vec<_> = self.run_all(tasks).await?;
        let mut entries = Entries::default();
        for ((slice, base), filter) in bases.into_iter().zip(filters) {
            if let Some(filter) = filter {
                entries.put(&keys::bloom_filter(&slice.partition, base.file_name()), filter);
            }
        }
        Ok(entries)
    }
}

/// The record for a base file's bloom filter, if it has one.
pub(super) async fn bloom_filter(snapshot: &Snapshot, file: &DataFile) -> Result<Option<Record>> {
    let base = OpenBase::open(snapshot, file).await?;
    let type_code = base.footer_value(TYPE_CODE_KEY).unwrap_or("SIMPLE").to_owned();
    let time = file.time().into();
    Ok(base.footer_value(FILTER_KEY).map(|text| Record::BloomFilter { type_code, time, text: text.into() }))
}
