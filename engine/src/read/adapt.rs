//! Brings a stored batch into the table's present schema.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray, UInt32Array,
    new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};

use super::promote::promote;
use super::renames::Renames;
use crate::{Error, Result};

/// Matches columns by name, fills added ones with nulls, and promotes types, at every depth.
pub(super) fn adapt(stored: &RecordBatch, target: &SchemaRef) -> Result<RecordBatch> {
    let (fields, rows, by_name) = (stored.schema_ref().fields(), stored.num_rows(), Renames::default());
    let columns = target.fields().iter().map(|field| adapt_column(fields, stored.columns(), rows, field, &by_name));
    batch_of(target, columns.collect::<Result<_>>()?, rows)
}

/// A batch that keeps its row count even without columns.
pub(super) fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(Error::damaged)
}

/// `field` with nulls allowed at every depth. Old files lack added columns, whatever the newest schema promises.
pub(super) fn nullable(field: &Field) -> Field {
    let all = |fields: &Fields| fields.iter().map(|field| nullable(field)).collect::<Fields>();
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(all(fields)),
        DataType::List(element) => DataType::List(Arc::new(nullable(element))),
        DataType::Map(entry, sorted) => match entry.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                let pair = DataType::Struct([pair[0].clone(), Arc::new(nullable(&pair[1]))].into());
                DataType::Map(Arc::new(Field::clone(entry).with_data_type(pair)), *sorted)
            }
            _ => field.data_type().clone(),
        },
        leaf => leaf.clone(),
    };
    Field::new(field.name(), data_type, true)
}

/// The column `wanted`, out of the `columns` of a stored batch or struct.
pub(super) fn adapt_column(
    stored: &Fields,
    columns: &[ArrayRef],
    rows: usize,
    wanted: &Field,
    renames: &Renames,
) -> Result<ArrayRef> {
    match renames.locate(wanted.name(), stored) {
        Some((index, below)) => adapt_array(&columns[index], wanted.data_type(), below)
            .map_err(|error| error.context(format_args!("column {}", wanted.name()))),
        None => match renames.default_of(wanted.name()) {
            Some(value) => {
                let value = adapt_array(value, wanted.data_type(), &Renames::default())?;
                take(&value, &UInt32Array::from_value(0, rows), None).map_err(Error::damaged)
            }
            None => Ok(new_null_array(wanted.data_type(), rows)),
        },
    }
}

fn adapt_array(stored: &ArrayRef, target: &DataType, renames: &Renames) -> Result<ArrayRef> {
    // Two struct types can be equal although their fields have swapped names.
    if stored.data_type() == target && (!target.is_nested() || renames.is_empty()) {
        return Ok(stored.clone());
    }
    let nulls = stored.nulls().cloned();
    let adapted: Result<ArrayRef, _> = match (stored.data_type(), target) {
        (DataType::Struct(stored_fields), DataType::Struct(fields)) => {
            let (children, rows) = (stored.as_struct().columns(), stored.len());
            let columns = fields.iter().map(|field| adapt_column(stored_fields, children, rows, field, renames));
            let columns = columns.collect::<Result<_>>()?;
            StructArray::try_new_with_length(fields.clone(), columns, nulls, rows).map(|a| Arc::new(a) as _)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = stored.as_list::<i32>();
            let values = adapt_array(list.values(), element.data_type(), renames)?;
            ListArray::try_new(element.clone(), list.offsets().clone(), values, nulls).map(|a| Arc::new(a) as _)
        }
        (DataType::Map(..), DataType::Map(entry, sorted)) => {
            let map = stored.as_map();
            let DataType::Struct(pair) = entry.data_type() else { return promote(stored, target) };
            let sides = [map.keys(), map.values()].into_iter().zip(pair);
            let sides = sides.map(|(side, field)| adapt_array(side, field.data_type(), renames));
            StructArray::try_new(pair.clone(), sides.collect::<Result<_>>()?, None)
                .and_then(|entries| MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, *sorted))
                .map(|a| Arc::new(a) as _)
        }
        _ => return promote(stored, target),
    };
    adapted.map_err(Error::damaged)
}
