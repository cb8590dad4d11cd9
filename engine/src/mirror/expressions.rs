//! The entries of expression indexes. Where a value cannot be computed as Spark would, they rule nothing out.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use futures::TryStreamExt;

use super::derive::{Change, TableState};
use super::entries::Entries;
use super::stats;
use crate::Result;
use crate::format::bloom::{self, BloomFilter};
use crate::keys::{TimestampText, column_at, java_text};
use crate::metadata::expression::{Expression, widest_bounds};
use crate::metadata::keys;
use crate::metadata::record::{Record, Stats};
use crate::view::{DataFile, FileSlice};

const FALSE_POSITIVE_RATE: f64 = 1e-4;

impl Change<'_> {
    pub(super) async fn expression_entries(&self, expression: &Expression, is_v2: bool) -> Result<Entries> {
        let files: Vec<_> = self.after.files().filter(|(_, file)| self.is_new(file)).collect();
        let tasks = files.iter().map(|(slice, file)| record_of(self.after, expression, slice, file, is_v2)).collect();
        let (mut entries, mut totals) = (Entries::default(), BTreeMap::<&str, Stats>::new());
        for ((slice, file), record) in files.iter().zip(self.run_all(tasks).await?) {
            if let Some(Record::ColumnStats(stats)) = &record {
                // Not being tight, it widens what the partition has.
                let first = || Stats { subject: slice.partition.clone(), is_tight: false, ..stats.clone() };
                totals.entry(&slice.partition).and_modify(|total| total.widen(stats)).or_insert_with(first);
            }
            record
                .into_iter()
                .for_each(|it| entries.put(&keys::of_expression(expression, &slice.partition, file.file_name()), it));
        }
        for (partition, total) in totals {
            entries
                .put(&keys::expression_partition_stats(&expression.column, partition), Record::PartitionStats(total));
        }
        Ok(entries)
    }
}

/// `None` if the table has lost the column, or the index has no room for its type.
pub(super) async fn record_of(
    state: &TableState,
    expression: &Expression,
    slice: &FileSlice,
    file: &DataFile,
    is_v2: bool,
) -> Result<Option<Record>> {
    let Some(column) = stats::find_column(&state.schema, &expression.column) else { return Ok(None) };
    let data_type = expression.data_type(&column.data_type).unwrap_or(DataType::Null);
    let values = values_in(state, expression, slice, file).await?;
    if expression.has_bloom_filters {
        // Hudi adds each value as Java prints it, which for other types depends on the session.
        let prints_alike = matches!(data_type, DataType::Utf8 | DataType::Int32 | DataType::Int64);
        let filter =
            values.filter(|_| prints_alike).map_or_else(|| Ok(BloomFilter::of_everything()), |it| filter_of(&it))?;
        let (type_code, time) = (bloom::TYPE_CODE.to_owned(), file.time().into());
        return Ok(Some(Record::BloomFilter { type_code, time, text: filter.encode().into() }));
    }
    let mut total =
        Stats { subject: file.file_name().to_owned(), column: expression.column.clone(), ..Stats::default() };
    total.is_tight = true;
    match values {
        Some(values) => values.iter().for_each(|values| total.widen(&stats::measure(values))),
        None => total.widen(&Stats { bounds: widest_bounds(&data_type), values: 2, nulls: 1, ..Stats::default() }),
    }
    Ok(total.stored(&data_type, is_v2).map(Record::ColumnStats))
}

async fn values_in(
    state: &TableState,
    expression: &Expression,
    slice: &FileSlice,
    file: &DataFile,
) -> Result<Option<Vec<ArrayRef>>> {
    let root = expression.column.split('.').next().unwrap_or_default();
    let (mut batches, mut all) = (state.rows_of_file(slice, file, [root].into()).await?, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        let expression = expression.clone();
        let compute = move || Ok(expression.values(&column_at(&batch, &expression.column)?));
        let Some(values) = state.snapshot.context.env.compute(compute).await? else { return Ok(None) };
        all.push(values);
    }
    Ok(Some(all))
}

fn filter_of(values: &[ArrayRef]) -> Result<BloomFilter> {
    let mut filter = BloomFilter::quick(values.iter().map(|values| values.len()).sum(), FALSE_POSITIVE_RATE);
    for values in values {
        filter.extend(java_text(values, TimestampText::Number)?.iter().flatten());
    }
    Ok(filter)
}
