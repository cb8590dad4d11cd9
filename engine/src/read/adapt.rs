//! Brings stored columns into the table's present schema.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};

use super::promote::promote;
use super::renames::Renames;
use crate::format::arrays::{self, with_items};
use crate::{Error, Reason, Result};

pub(super) fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    arrays::batch_of(schema, columns, rows).map_err(Error::damaged)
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
///
/// Matches columns by name, fills added ones with nulls, and promotes types, at every depth.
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
    match (stored.data_type(), target) {
        (DataType::Struct(stored_fields), DataType::Struct(fields)) => {
            let (children, rows) = (stored.as_struct().columns(), stored.len());
            let columns = fields.iter().map(|field| adapt_column(stored_fields, children, rows, field, renames));
            let (columns, nulls) = (columns.collect::<Result<_>>()?, stored.nulls().cloned());
            let adapted = StructArray::try_new_with_length(fields.clone(), columns, nulls, rows);
            Ok(Arc::new(adapted.map_err(Error::damaged)?))
        }
        (DataType::List(_), DataType::List(_)) | (DataType::Map(..), DataType::Map(..)) => {
            with_items(stored, target, Error::damaged, |items, target| adapt_array(items, target, renames))
        }
        (own, _) => {
            // Hudi would skip that step, so `alter` leaves such files only in the past.
            let is_printed = own.is_numeric() && matches!(target, DataType::Utf8 | DataType::Binary);
            let step = renames.printed_as.as_ref().filter(|_| is_printed);
            let widened = step.map_or_else(|| Ok(stored.clone()), |step| promote(stored, step));
            widened.and_then(|values| promote(&values, target)).map_err(|error| error.because(Reason::OtherType))
        }
    }
}
