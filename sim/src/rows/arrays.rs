//! Cells as Arrow arrays, and back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, ListArray, MapArray, RecordBatch, StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};

use super::cell::{Cell, Cells};
use crate::schedule::Type;

fn field(name: impl Into<String>, array: &dyn Array, is_nullable: bool) -> Arc<Field> {
    Arc::new(Field::new(name, array.data_type().clone(), is_nullable))
}

/// A cell of another type is null.
pub(super) fn array(kind: &Type, cells: &[&Cell]) -> ArrayRef {
    macro_rules! each {
        ($pattern:pat => $value:expr) => {
            cells.iter().map(|cell| if let $pattern = cell { Some($value) } else { None })
        };
    }
    let nulls = || Some(cells.iter().map(|cell| **cell != Cell::Null).collect::<NullBuffer>());
    match kind {
        Type::Boolean => Arc::new(BooleanArray::from_iter(each!(Cell::Boolean(value) => *value))),
        Type::Int => Arc::new(Int32Array::from_iter(each!(Cell::Number(number) => *number as i32))),
        Type::Long => Arc::new(Int64Array::from_iter(each!(Cell::Number(number) => *number as i64))),
        Type::Float => Arc::new(Float32Array::from_iter(each!(Cell::Real(bits) => f64::from_bits(*bits) as f32))),
        Type::Double => Arc::new(Float64Array::from_iter(each!(Cell::Real(bits) => f64::from_bits(*bits)))),
        Type::Decimal(precision, scale) => Arc::new(
            Decimal128Array::from_iter(each!(Cell::Number(number) => *number))
                .with_data_type(DataType::Decimal128(*precision, scale.cast_signed())),
        ),
        Type::Text => Arc::new(StringArray::from_iter(each!(Cell::Text(text) => text))),
        Type::Binary => Arc::new(BinaryArray::from_iter(each!(Cell::Bytes(bytes) => bytes))),
        Type::Date => Arc::new(Date32Array::from_iter(each!(Cell::Number(days) => *days as i32))),
        Type::Timestamp => Arc::new(
            TimestampMicrosecondArray::from_iter(each!(Cell::Number(micros) => *micros as i64)).with_timezone_utc(),
        ),
        Type::List(item) => {
            let lists = || each!(Cell::List(items) => items);
            let items = array(item, &lists().flatten().flatten().collect::<Vec<_>>());
            let offsets = OffsetBuffer::from_lengths(lists().map(|items| items.map_or(0, Vec::len)));
            Arc::new(ListArray::new(field("item", &items, true), offsets, items, nulls()))
        }
        Type::Map(value) => {
            let maps = || each!(Cell::Map(entries) => entries);
            let (keys, values): (Vec<_>, Vec<_>) = maps().flatten().flatten().unzip();
            let (keys, values): (ArrayRef, _) = (Arc::new(StringArray::from_iter_values(keys)), array(value, &values));
            let entries =
                StructArray::from(vec![(field("key", &keys, false), keys), (field("value", &values, true), values)]);
            let offsets = OffsetBuffer::from_lengths(maps().map(|entries| entries.map_or(0, Cells::len)));
            Arc::new(MapArray::new(field("entries", &entries, false), offsets, entries, nulls(), false))
        }
        Type::Struct(kinds) => {
            let column = |(at, kind)| {
                let name = format!("f{at}");
                let cells = each!(Cell::Struct(fields) => Cell::at(fields, &name)).map(|it| it.unwrap_or(&Cell::Null));
                let column = array(kind, &cells.collect::<Vec<_>>());
                (field(name, &column, true), column)
            };
            let (fields, columns): (Vec<_>, Vec<_>) = kinds.iter().enumerate().map(column).unzip();
            Arc::new(StructArray::new(fields.into(), columns, nulls()))
        }
    }
}

/// The rows of a result.
pub(crate) fn cells_of(batch: &RecordBatch) -> impl Iterator<Item = Cells> {
    (0..batch.num_rows()).map(|row| named(batch.schema_ref().fields(), batch.columns(), row))
}

fn named(fields: &[Arc<Field>], columns: &[ArrayRef], row: usize) -> Cells {
    let valid = fields.iter().zip(columns).filter(|(_, column)| column.is_valid(row));
    valid.map(|(field, column)| (field.name().clone(), cell(column, row))).collect()
}

/// A type that no column was written with gives its name, for the judge to find.
fn cell(column: &dyn Array, row: usize) -> Cell {
    let all = |array: &dyn Array| (0..array.len()).map(|row| cell(array, row)).collect::<Vec<_>>();
    match column.data_type() {
        _ if column.is_null(row) => Cell::Null,
        DataType::Boolean => Cell::Boolean(column.as_boolean().value(row)),
        DataType::Int32 => Cell::Number(column.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Cell::Number(column.as_primitive::<Int64Type>().value(row).into()),
        DataType::Float32 => Cell::real(column.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => Cell::real(column.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => Cell::Number(column.as_primitive::<Decimal128Type>().value(row)),
        DataType::Utf8 => Cell::Text(column.as_string::<i32>().value(row).to_owned()),
        DataType::Binary => Cell::Bytes(column.as_binary::<i32>().value(row).to_vec()),
        DataType::Date32 => Cell::Number(column.as_primitive::<Date32Type>().value(row).into()),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            Cell::Number(column.as_primitive::<TimestampMicrosecondType>().value(row).into())
        }
        DataType::List(_) => Cell::List(all(&column.as_list::<i32>().value(row))),
        DataType::Map(..) => {
            let entries = column.as_map().value(row);
            let key = |key| if let Cell::Text(text) = key { text } else { key.to_string() };
            Cell::Map(all(entries.column(0)).into_iter().map(key).zip(all(entries.column(1))).collect())
        }
        DataType::Struct(fields) => Cell::Struct(named(fields, column.as_struct().columns(), row)),
        other => Cell::Text(format!("a value of type {other}")),
    }
}
