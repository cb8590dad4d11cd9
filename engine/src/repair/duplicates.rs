//! Leaving one row of each key that has several.

use std::collections::{BTreeSet, HashSet};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take_record_batch};
use futures::{TryStreamExt, stream};

use super::Remedy;
use crate::format::schema::{COMMIT_SEQNO, COMMIT_TIME, PARTITION_PATH, RECORD_KEY};
use crate::index::TableIndex;
use crate::view::Partitions;
use crate::{Error, Filter, Operation, Read, Result, Table};

/// Deletes each such key and upserts its rows in the order in which they were written, so that the merge rule decides.
pub(super) async fn resolve(table: &Table, acts: bool) -> Result<Vec<Remedy>> {
    let config = &table.context.config;
    if config.key_fields.is_empty() || !config.populate_meta_fields {
        return Ok(Vec::new());
    }
    let mut transaction = table.begin().await?;
    let slices = transaction.snapshot().slices(Partitions::All).await?;
    let partitions: BTreeSet<_> = slices.iter().map(|slice| slice.partition.as_str()).collect();
    let scopes: Vec<_> = match TableIndex::new(&table.context)?.is_global() {
        true => vec![("", Filter::everything())],
        false => partitions.into_iter().map(|path| (path, Filter::column(PARTITION_PATH).eq(path))).collect(),
    };
    let (mut remedies, mut copies, mut filters) = (Vec::new(), Vec::new(), Vec::new());
    for (partition, scope) in scopes {
        let keys = repeated_keys(transaction.read().filter(scope.clone())).await?;
        let Some(first) = keys.first() else { continue };
        let repeated = scope.and(Filter::column(RECORD_KEY).is_in(&keys));
        let rows = in_written_order(transaction.read().filter(repeated.clone())).await?;
        let place = if partition.is_empty() { String::new() } else { format!(" in partition {partition}") };
        remedies.push(Remedy::new(
            format!("{} keys{place} have more than one row, such as {first:?}", keys.len()),
            format!("the merge rule leaves one row of each, which costs {} rows", rows.num_rows() - keys.len()),
        ));
        copies.push(rows);
        filters.push(repeated);
    }
    if acts && !copies.is_empty() {
        // Under the global-delete generator, a delete of the keys would take their rows in other partitions too.
        for filter in filters {
            transaction.delete_where(filter).await?;
        }
        transaction.write(Operation::Upsert, stream::iter(copies.into_iter().map(Ok))).await?;
        transaction.commit().await?;
    }
    Ok(remedies)
}

async fn repeated_keys(query: Read) -> Result<BTreeSet<String>> {
    let (mut batches, mut seen, mut repeated) =
        (query.columns([RECORD_KEY]).stream().await?, HashSet::new(), BTreeSet::new());
    while let Some(batch) = batches.try_next().await? {
        let keys = batch.column(0).as_string::<i32>().iter().flatten();
        repeated.extend(keys.filter(|key| !seen.insert(Box::<str>::from(*key))).map(str::to_owned));
    }
    Ok(repeated)
}

async fn in_written_order(query: Read) -> Result<RecordBatch> {
    let batches = query.with_meta_columns().stream().await?;
    let (schema, batches): (_, Vec<_>) = (batches.schema(), batches.try_collect().await?);
    let rows = concat_batches(&schema, &batches).map_err(Error::invalid)?;
    // A longer sequence number is a later one.
    let [time, number] = [COMMIT_TIME, COMMIT_SEQNO].map(|name| rows[name].clone());
    let length = arrow::compute::kernels::length::length(&number).map_err(Error::invalid)?;
    let order = lexsort_to_indices(&[time, length, number].map(|values| SortColumn { values, options: None }), None);
    order.and_then(|order| take_record_batch(&rows, &order)).map_err(Error::invalid)
}
