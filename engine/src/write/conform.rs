//! Casts input rows to the table's schema, by name and without changing a value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::and;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Field, Fields, Float64Type, SchemaRef};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;

use super::evolve::find_field;
use crate::error::{Error, Result};
use crate::format::arrays::{batch_of, cast_digits as cast, with_items};
use crate::format::schema::type_name;

const EXACT_DOUBLES_END: f64 = (1_u64 << 53) as f64;
const WIDENING_ADVICE: &str =
    "to make it a double, which can round stored values, upsert with drawstring.schema.widen=true";

/// `rows` with the columns of `schema`. Those it lacks are null, and those `schema` lacks are dropped.
pub(crate) fn conform(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if rows.schema_ref() == schema {
        return Ok(rows.clone());
    }
    let columns = conform_fields(&StructArray::from(rows.clone()), schema.fields(), "")?;
    batch_of(schema, columns, rows.num_rows()).map_err(Error::invalid)
}

fn conform_fields(given: &StructArray, fields: &Fields, parent: &str) -> Result<Vec<ArrayRef>> {
    let conform_field = |field: &Arc<Field>| {
        let path = format!("{parent}{}", field.name());
        let column = match find_field(given.fields(), field.name(), fields) {
            Some(index) => conform_column(given.column(index), field.data_type(), &path)?,
            None => new_null_array(field.data_type(), given.len()),
        };
        let is_masked = |nulls: &NullBuffer| given.nulls().is_some_and(|outer| outer.contains(nulls));
        if !field.is_nullable() && column.null_count() > 0 && !column.nulls().is_some_and(is_masked) {
            return Err(Error::invalid(format!("column `{path}` cannot be null")));
        }
        Ok(column)
    };
    fields.iter().map(conform_field).collect()
}

pub(super) fn conform_column(column: &ArrayRef, to: &DataType, path: &str) -> Result<ArrayRef> {
    use DataType::*;
    let failed = |error: ArrowError| Error::invalid(format!("column `{path}`: {error}"));
    Ok(match (column.data_type(), to) {
        (from, to) if from == to => column.clone(),
        _ if column.logical_null_count() == column.len() => new_null_array(to, column.len()),
        (Dictionary(_, values), _) => conform_column(&cast(column, values).map_err(failed)?, to, path)?,
        (RunEndEncoded(_, values), _) => conform_column(&cast(column, values.data_type()).map_err(failed)?, to, path)?,
        (Struct(_), Struct(fields)) => {
            let columns = conform_fields(column.as_struct(), fields, &format!("{path}."))?;
            Arc::new(StructArray::try_new(fields.clone(), columns, column.nulls().cloned()).map_err(failed)?)
        }
        (LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _), List(_)) => {
            conform_column(&cast(column, &List(item.clone())).map_err(failed)?, to, path)?
        }
        (List(_), List(_)) | (Map(..), Map(..)) => {
            with_items(column, to, failed, |items, to| conform_column(items, to, path))?
        }
        (from, _) => {
            let name = type_name(to);
            let converted = cast(column, to).map_err(|error| match from.is_floating() && !to.is_decimal() {
                true => Error::invalid(format!("column `{path}` is {name}: {error}; {WIDENING_ADVICE}")),
                false => {
                    let fails = |row: &usize| cast(&column.slice(*row, 1), to).is_err();
                    match (0..column.len()).find(fails).and_then(|row| array_value_to_string(column, row).ok()) {
                        Some(value) => {
                            Error::invalid(format!("column `{path}` is {name}, which cannot hold {value:?}"))
                        }
                        None => failed(error),
                    }
                }
            })?;
            if let Some(row) = first_changed(column, &converted).map_err(failed)? {
                let value = array_value_to_string(column, row).map_err(failed)?;
                let advice =
                    if from.is_floating() && !to.is_decimal() { format!("; {WIDENING_ADVICE}") } else { String::new() };
                return Err(Error::invalid(format!(
                    "column `{path}` is {name}, which cannot hold {value} exactly{advice}"
                )));
            }
            converted
        }
    })
}

/// Arrow rounds where a type is too coarse, so this converts back and compares.
fn first_changed(given: &ArrayRef, converted: &ArrayRef) -> Result<Option<usize>, ArrowError> {
    let (from, to) = (given.data_type(), converted.data_type());
    if !from.is_primitive() {
        return Ok(None);
    }
    let mut changed = distinct(given, &cast(converted, from)?)?;
    if to == &DataType::Float32 && from == &DataType::Float64 && changed.true_count() > 0 {
        // The double 0.1 is how Python and JSON give the float 0.1.
        changed = and(&changed, &distinct(given, &cast(&cast(converted, &DataType::Utf8)?, from)?)?)?;
    }
    let mut rounded = None;
    if let Some(doubles) = given.as_primitive_opt::<Float64Type>().filter(|_| to.is_integer()) {
        // Such a double stands for several integers, and pandas makes one of a long that is beside a null.
        rounded = doubles.iter().position(|value| value.is_some_and(|value| value.abs() >= EXACT_DOUBLES_END));
    }
    Ok(changed.values().set_indices().next().or(rounded))
}
