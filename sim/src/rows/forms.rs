//! The same rows, in the other forms that Arrow's producers give them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use drawstring::format::arrays::cast_exactly;

use super::shape::VALUE;

/// `choice` picks the form. Only a table whose schema `is_declared` keeps its types whatever its first input has.
pub(super) fn varied(batch: RecordBatch, choice: u32, is_declared: bool) -> Vec<RecordBatch> {
    let texts_as =
        |form: DataType| recast(&batch, |field| (*field.data_type() == DataType::Utf8).then(|| form.clone()));
    vec![match choice % 6 {
        0 | 1 => return (0..batch.num_rows()).map(|row| batch.slice(row, 1)).collect(),
        2 => texts_as(DataType::Utf8View),
        3 => texts_as(DataType::Dictionary(DataType::Int8.into(), DataType::LargeUtf8.into())),
        4 if is_declared => recast(&batch, as_in_pandas),
        5 if is_declared => tightened(&batch.into()).into(),
        _ => recast(&batch, as_in_polars),
    }]
}

fn as_in_pandas(field: &Field) -> Option<DataType> {
    match field.data_type() {
        DataType::Int32 => Some(DataType::Int64),
        _ => (field.name() == VALUE).then_some(DataType::Float64),
    }
}

fn as_in_polars(field: &Field) -> Option<DataType> {
    match field.data_type() {
        DataType::Utf8 => Some(DataType::LargeUtf8),
        DataType::Timestamp(_, zone) => Some(DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())),
        DataType::Binary => Some(DataType::BinaryView),
        DataType::List(item) => Some(DataType::LargeList(item.clone())),
        _ => None,
    }
}

/// The columns are reversed too.
fn recast(batch: &RecordBatch, form_of: impl Fn(&Field) -> Option<DataType>) -> RecordBatch {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).rev().map(|(field, column)| {
        let other = form_of(field).and_then(|form| cast_exactly(column, &form).ok());
        (field.name(), other.unwrap_or_else(|| column.clone()), field.is_nullable())
    });
    RecordBatch::try_from_iter_with_nullable(columns).expect("a cast keeps the length")
}

/// Every field that has no null is required.
fn tightened(rows: &StructArray) -> StructArray {
    let tighten = |(field, column): (&FieldRef, &ArrayRef)| {
        let column = column.as_struct_opt().map_or(column.clone(), |inner| Arc::new(tightened(inner)));
        let is_nullable = column.null_count() > rows.null_count();
        (Field::new(field.name(), column.data_type().clone(), is_nullable), column)
    };
    let (fields, columns): (Vec<_>, Vec<_>) = rows.fields().iter().zip(rows.columns()).map(tighten).unzip();
    StructArray::new(fields.into(), columns, rows.nulls().cloned())
}
