//! Comparing each partition of the metadata table with the data that it describes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::util::display::array_value_to_string;

use super::derive::{TableState, bloom_filter};
use super::expressions::record_of;
use super::stats;
use crate::context::Context;
use crate::env::join;
use crate::expr::Column;
use crate::format::file_name::FileName;
use crate::format::hfile::Keys;
use crate::format::payload::CleanerPlan;
use crate::metadata::catalog::EXPRESSION_PREFIX;
use crate::metadata::catalog::{
    BLOOM_FILTERS, COLUMN_STATS, Definitions, FILES, PARTITION_STATS, RECORD_INDEX, SECONDARY_PREFIX,
};
use crate::metadata::expression::widest_bounds;
use crate::metadata::inner::Reader;
use crate::metadata::keys;
use crate::metadata::record::{Record, Stats};
use crate::metadata::scalar::Scalar;
use crate::timeline::{Action, cleaned_files};
use crate::view::{Listed, Partitions, Snapshot, View, list_storage};
use crate::{Error, ErrorKind, Result};

const TRIES: usize = 5;

/// One line for each difference. A difference counts only if the table stood still while it was found.
#[crate::boxed]
pub(super) async fn differences(context: &Arc<Context>) -> Result<Vec<String>> {
    for _ in 0..TRIES {
        let snapshot = Snapshot::latest(context).await?;
        let found = match compare(&snapshot).await {
            Ok(found) if found.is_empty() => return Ok(found),
            Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
            Err(error) if error.kind() == ErrorKind::Conflict => continue,
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(vec![error.to_string()]),
            found => found,
        };
        if context.active_timeline().await?.all() == snapshot.loaded.all() {
            return found;
        }
    }
    Err(Error::conflict(format!("the table changed during each of {TRIES} comparisons with its metadata table")))
}

async fn compare(snapshot: &Snapshot) -> Result<Vec<String>> {
    // A restore ends by building the metadata table again.
    let is_restoring = snapshot.loaded.pending_of(Action::Restore).next().is_some();
    let Some(reader) = Reader::open(snapshot).await?.filter(|_| !is_restoring) else { return Ok(Vec::new()) };
    let stored = list_storage(&snapshot.context, Partitions::All).await?;
    let view = snapshot.assemble(stored.clone(), Partitions::All).await?;
    let definitions = reader.definitions().await?.clone();
    let mut audit =
        Audit { state: TableState::new(snapshot.clone(), &view).await?, reader, definitions, found: Vec::new() };
    let outcome = audit.run(&stored, &view).await;
    audit.reader.confirm().await?;
    outcome.map(|()| audit.found)
}

struct Audit {
    reader: Reader,
    state: TableState,
    definitions: Definitions,
    found: Vec<String>,
}

impl Audit {
    async fn run(&mut self, stored: &Listed, view: &View) -> Result<()> {
        self.files(stored, view).await?;
        let context = &self.state.snapshot.context;
        if context.config.check_readable().and(context.check_mergeable()).is_err() {
            return Ok(());
        }
        for name in self.reader.catalog.ready.clone() {
            match name.as_str() {
                COLUMN_STATS if !self.state.has_column_ids => self.statistics().await?,
                BLOOM_FILTERS => self.bloom_filters().await?,
                _ if name.starts_with(EXPRESSION_PREFIX) && !self.state.has_column_ids => {
                    self.expression(&name).await?
                }
                _ if !self.reader.is_exact
                    || self.reader.catalog.has_duplicate_keys
                    || !self.definitions.is_understood(&name) => {}
                _ if name == RECORD_INDEX || name.starts_with(SECONDARY_PREFIX) => self.keys(&name).await?,
                _ => {}
            }
        }
        Ok(())
    }

    async fn files(&mut self, stored: &Listed, view: &View) -> Result<()> {
        let sizes = |listed: &Listed| -> BTreeMap<String, u64> {
            let files = listed.iter().flat_map(|(folder, it)| it.files.iter().map(move |file| (folder, file)));
            let data = files.filter(|(_, file)| FileName::parse(&file.name).is_some());
            data.map(|(folder, file)| (join(folder, &file.name), file.size)).collect()
        };
        let (stored, listed) = (sizes(stored), sizes(&self.reader.files(&self.reader.partitions().await?).await?));
        let in_slices = view.groups.iter().flat_map(|group| group.files()).filter(|file| file.present);
        let change_logs = view.others.iter().filter(|other| other.committed).map(|other| other.path());
        let committed: BTreeSet<String> = in_slices.map(|file| file.path.clone()).chain(change_logs).collect();
        let snapshot = &self.state.snapshot;
        let mut being_cleaned = BTreeSet::new();
        for clean in snapshot.loaded.pending_of(Action::Clean) {
            let plan = snapshot.context.plan::<CleanerPlan>(clean).await?.unwrap_or_default();
            being_cleaned.extend(cleaned_files(&plan).map(|(partition, name)| join(partition, name)));
        }
        // In version 6 the name of Hudi's log does not tell who wrote to it, so only its absence can be wrong.
        let is_hudis_log = |name: FileName| !name.is_base() && name.slice.is_none();
        let is_shared_log = |path: &str| {
            snapshot.context.config.has_old_timeline() && FileName::in_path(path).is_some_and(is_hudis_log)
        };
        for path in committed.iter().chain(listed.keys()).collect::<BTreeSet<_>>() {
            let problem = match (listed.get(path), stored.get(path)) {
                _ if being_cleaned.contains(path) => continue,
                (Some(_), None) => "is listed, but storage does not have it",
                _ if is_shared_log(path) => continue,
                (None, _) if snapshot.context.settings.is_strict() => "is committed, but not listed",
                (Some(_), _) if !committed.contains(path) => "is listed, but no commit completed it",
                (Some(listed), Some(stored)) if listed != stored => {
                    &format!("is listed with {listed} bytes, but has {stored}")
                }
                _ => continue,
            };
            self.found.push(format!("{FILES}: {path} {problem}"));
        }
        Ok(())
    }

    async fn statistics(&mut self) -> Result<()> {
        let columns = self.state.indexed_columns(&self.definitions);
        let names: Vec<String> = columns.iter().map(Column::to_string).collect();
        let mut totals: BTreeMap<(&str, usize), Stats> = BTreeMap::new();
        for (slice, file) in self.state.files().filter(|_| !columns.is_empty()) {
            let keys = keys::column_stats_of(&names, &slice.partition, file.file_name());
            let recorded = self.reader.statistics(COLUMN_STATS, &keys).await?;
            let actual = stats::from_rows(&self.state, slice, file, columns.clone()).await?;
            if recorded.is_empty() && file.name.is_base() && actual[0].values > 0 {
                self.found.push(format!("{COLUMN_STATS}: {} has no statistics", file.path));
            }
            for (index, (column, actual)) in columns.iter().zip(&actual).enumerate() {
                let claimed = recorded.get(&keys[index]);
                if let Some(problem) = claimed.and_then(|it| shortfall(column, it, actual, it.is_tight)) {
                    self.found.push(format!("{COLUMN_STATS}: column {column} of {} {problem}", file.path));
                }
                totals.entry((&slice.partition, index)).or_default().widen(actual);
            }
        }
        if self.reader.catalog.has(PARTITION_STATS) && self.reader.is_exact {
            let key = |&(partition, index): &(&str, usize)| keys::partition_stats(&names[index], partition);
            let keys: Vec<_> = totals.keys().map(key).collect();
            let recorded = self.reader.statistics(PARTITION_STATS, &keys).await?;
            let is_v2 = self.definitions.is_v2(COLUMN_STATS);
            for (id @ (partition, index), actual) in totals.into_iter().filter(|(_, actual)| actual.bounds.is_some()) {
                let column = &columns[index];
                let problem = match recorded.get(&key(&id)) {
                    Some(claimed) => shortfall(column, claimed, &actual, false),
                    None => actual.stored(&column.data_type, is_v2).map(|_| "has no statistics".to_owned()),
                };
                self.found.extend(problem.map(|it| format!("{PARTITION_STATS}: column {column} of {partition} {it}")));
            }
        }
        Ok(())
    }

    async fn bloom_filters(&mut self) -> Result<()> {
        let text = |record| if let Record::BloomFilter { text, .. } = record { Some(text) } else { None };
        for slice in &self.state.slices {
            let Some(base) = &slice.base else { continue };
            let key = keys::bloom_filter(&slice.partition, base.file_name());
            let recorded = self.reader.get(BLOOM_FILTERS, &[key]).await?.pop().and_then(|(_, record)| text(record));
            if recorded != bloom_filter(&self.state.snapshot, base).await?.and_then(text) {
                let problem = "is missing, or differs from the file's";
                self.found.push(format!("{BLOOM_FILTERS}: the filter of {} {problem}", base.path));
            }
        }
        Ok(())
    }

    /// Hudi's entries for logs go by other records than ours, so only those for base files are compared.
    async fn expression(&mut self, name: &str) -> Result<()> {
        let Some(expression) = self.definitions.expression(name) else { return Ok(()) };
        for (slice, file) in self.state.files().filter(|(_, file)| file.name.is_base()) {
            let key = keys::of_expression(&expression, &slice.partition, file.file_name());
            let recorded = self.reader.get(name, &[key]).await?.pop().map(|(_, record)| record);
            let actual = record_of(&self.state, &expression, slice, file, self.definitions.is_v2(name)).await?;
            let column = stats::find_column(&self.state.schema, &expression.column);
            let typed = column.and_then(|it| Some(Column { data_type: expression.data_type(&it.data_type)?, ..it }));
            let problem = match (recorded, actual, typed) {
                (None, Some(_), _) if file.written.is_some_and(|it| it.rows > 0) => Some("has no entry".to_owned()),
                (Some(Record::ColumnStats(claimed)), Some(Record::ColumnStats(actual)), Some(column)) => {
                    let actual =
                        actual.as_type(&column.data_type).filter(|it| it.bounds != widest_bounds(&column.data_type));
                    actual.and_then(|actual| shortfall(&column, &claimed, &actual, false))
                }
                _ => None,
            };
            self.found.extend(problem.map(|problem| format!("{name}: {} {problem}", file.path)));
        }
        Ok(())
    }

    async fn keys(&mut self, name: &str) -> Result<()> {
        let secondary = self.definitions.secondary(name);
        let is_partitioned = self.definitions.has_partitioned_keys();
        if is_partitioned && secondary.is_some() {
            return Ok(());
        }
        let scope = |partition: &str| if is_partitioned { keys::record_group_prefix(partition) } else { String::new() };
        let mut unseen = BTreeMap::new();
        for group in self.reader.groups(name).await?.iter() {
            let of_group = group.file_id.rsplitn(3, '-').last().filter(|_| is_partitioned).map(|id| format!("{id}-"));
            let records = self.reader.records(group, &Keys::all()).await?.into_iter();
            unseen.extend(records.map(|(key, record)| ((key, of_group.clone().unwrap_or_default()), record)));
        }
        let mut holders: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for slice in &self.state.slices {
            for key in self.state.index_keys(slice, secondary).await?.iter().flatten().flatten() {
                holders
                    .entry((key.to_owned(), scope(&slice.partition)))
                    .or_default()
                    .insert(join(&slice.partition, &slice.file_id));
            }
        }
        for (id @ (key, _), groups) in &holders {
            let problem = match unseen.remove(id) {
                Some(Record::Location(at)) if !groups.contains(&join(&at.partition, &at.file_id)) => {
                    &format!("indexed in {}", join(&at.partition, &at.file_id))
                }
                Some(_) => continue,
                None => "not indexed",
            };
            self.found.push(format!(
                "{name}: key {key:?} is in {}, but {problem}",
                Vec::from_iter(groups.iter().cloned()).join(", ")
            ));
        }
        self.found.extend(unseen.keys().map(|(key, _)| format!("{name}: key {key:?} is indexed, but no row has it")));
        Ok(())
    }
}

/// How `claimed` would rule out a value that is there.
fn shortfall(column: &Column, claimed: &Stats, actual: &Stats, counts_nulls: bool) -> Option<String> {
    let claimed = &claimed.as_type(&column.data_type)?;
    let covers = match (&claimed.bounds, &actual.bounds) {
        (_, None) => true,
        (None, Some(_)) => false,
        // Hudi leaves NaN out of its bounds, and readers allow for that.
        (Some((low, high)), Some((min, max))) => {
            (low.order(min).is_le() || min.is_nan()) && (high.order(max).is_ge() || max.is_nan())
        }
    };
    if !covers {
        let show = |bound: &Scalar| array_value_to_string(&bound.to_array(&column.data_type)?, 0).ok();
        let [actual, claimed] = [actual, claimed].map(|stats| {
            let bounds = stats.bounds.as_ref().and_then(|(low, high)| show(low).zip(show(high)));
            bounds.map_or_else(|| "none".to_owned(), |(low, high)| format!("{low} to {high}"))
        });
        return Some(format!("has the values {actual}, but its statistics say {claimed}"));
    }
    (counts_nulls && actual.nulls > 0 && claimed.nulls == 0).then(|| "has nulls that are not counted".to_owned())
}
