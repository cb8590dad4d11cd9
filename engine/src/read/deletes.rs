//! Gives the ordering values of a delete block the types of the table's ordering columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::format::arrays::nanos_per;
use crate::format::log::OrderingValue as Value;
use crate::format::schema::type_name;
use crate::{Error, Result};

/// The column for ordering field number `field`. It is null where a delete has no value, or one of another kind.
pub(super) fn ordering_column(deletes: &[Value], field: usize, data_type: &DataType) -> Result<ArrayRef> {
    let values = deletes.iter().map(|value| match value {
        Value::Array(values) => values.get(field),
        single => (field == 0).then_some(single),
    });
    let column: ArrayRef = match data_type {
        DataType::Boolean => Arc::new(BooleanArray::from_iter(values.map(|value| match value? {
            Value::Boolean(value) => Some(*value),
            _ => None,
        }))),
        DataType::Utf8 => Arc::new(StringArray::from_iter(values.map(|value| match value? {
            Value::String(text) => Some(text),
            _ => None,
        }))),
        DataType::Binary | DataType::FixedSizeBinary(_) => Arc::new(BinaryArray::from_iter(values.map(|v| match v? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }))),
        DataType::Float32 | DataType::Float64 => Arc::new(Float64Array::from_iter(values.map(|value| match *value? {
            Value::Double(value) => Some(value),
            Value::Float(value) if data_type == &DataType::Float32 => Some(value.into()),
            // As a stored float is promoted.
            Value::Float(value) => value.to_string().parse().ok(),
            ref other => whole_number(other, data_type).map(|value| value as f64),
        }))),
        DataType::Decimal128(..) | DataType::Decimal256(..) => {
            let unscaled = values.map(|value| match *value? {
                Value::Decimal(unscaled) => Some(unscaled),
                ref other => {
                    Some(i128::from(whole_number(other, data_type)?) * 10_i128.pow(Value::DECIMAL_SCALE as u32))
                }
            });
            Arc::new(
                Decimal128Array::from_iter(unscaled).with_data_type(DataType::Decimal128(38, Value::DECIMAL_SCALE)),
            )
        }
        _ => {
            let whole = Int64Array::from_iter(values.map(|value| whole_number(value?, data_type)));
            let backing = if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
            cast(&whole, &backing).map_err(Error::damaged)?
        }
    };
    cast(&column, data_type)
        .map_err(|_| Error::unsupported(format!("an ordering field of type {}", type_name(data_type))))
}

/// The number that a column of `data_type` stores for `value`.
fn whole_number(value: &Value, data_type: &DataType) -> Option<i64> {
    match (value, data_type) {
        (&Value::Int(value) | &Value::Date(value), _) => Some(value.into()),
        (&Value::Long(value), _) => Some(value),
        (
            &Value::TimeMicros(micros) | &Value::TimestampMicros(micros),
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _),
        ) => (i128::from(micros) * 1000).div_euclid(nanos_per(*unit).into()).try_into().ok(),
        _ => None,
    }
}
