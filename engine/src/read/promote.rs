//! Converts stored values to a column's later type, with the results that Hudi's Java code gives.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit::{Microsecond, Millisecond};
use arrow::datatypes::{FieldRef, TimestampMicrosecondType};

use crate::format::arrays::cast_exactly;
use crate::format::schema::type_name;
use crate::keys::{TimestampText, java_text};
use crate::{Error, Result};

/// The years 1 to 9999, give or take a day, in milliseconds.
pub(super) const MILLIS: std::ops::Range<i64> = -62_135_900_000_000..253_402_400_000_000;

/// Fails on a change of type that Hudi does not allow, and on a value that does not fit.
pub(super) fn promote(stored: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let text = || java_text(stored, TimestampText::Number).map(|text| Arc::new(text) as ArrayRef);
    let is_decimal = |data_type: &DataType| matches!(data_type, Decimal128(..) | Decimal256(..));
    match (stored.data_type(), target) {
        (from, to) if from == to => Ok(stored.clone()),
        // A column that has no type yet is stored as text.
        (Null | Utf8, _) if stored.logical_null_count() == stored.len() => Ok(new_null_array(target, stored.len())),
        // Java goes through the shortest text, so the float 0.1 becomes the double 0.1.
        (Float32, Float64) => cast(&cast(stored, &Utf8)?, target),
        (Float32 | Float64, to) if is_decimal(to) => cast(&cast(stored, &Utf8)?, target),
        (from, Utf8) if from.is_numeric() || from.is_temporal() => text(),
        // By way of text, in files from before two changes.
        (from, Binary) if from.is_numeric() || from.is_temporal() => cast(&text()?, target),
        // Hudi before 1.1 labels its files' times as microseconds, whether it has converted them or not.
        (Timestamp(Microsecond, _), Timestamp(Millisecond, _)) if could_be_millis(stored) => {
            cast(&cast(stored, &Int64)?, target)
        }
        // The zone is only a label here, and Arrow would shift a value that gains one.
        (Timestamp(unit, _), Timestamp(_, zone)) => {
            cast(&cast(&cast(stored, &Int64)?, &Timestamp(*unit, zone.clone()))?, target)
        }
        (from, to) if from.is_integer() && to.is_numeric() => cast(stored, target),
        (from, to) if is_decimal(from) && is_decimal(to) => cast(stored, target),
        (Utf8, to) if is_decimal(to) => cast(stored, target),
        (Utf8, Date32 | Binary)
        | (Binary, Utf8 | FixedSizeBinary(_))
        | (FixedSizeBinary(_), Binary)
        | (Time32(_), Time64(_))
        | (Int32, Date32 | Time32(_))
        | (Int64, Timestamp(..) | Time64(_))
        | (Date32 | Time32(_), Int32)
        | (Timestamp(..) | Time64(_), Int64)
        | (Dictionary(..), Utf8) => cast(stored, target),
        (from, to) => Err(Error::damaged(format!(
            "it is stored as {}, which cannot be read as the table's {}",
            type_name(from),
            type_name(to)
        ))),
    }
}

/// Whether the promotion keeps values in order, so that a stored minimum and maximum stay bounds.
pub(super) fn keeps_order(stored: &DataType, target: &DataType) -> bool {
    stored == target
        || (stored.is_signed_integer() && target.is_numeric())
        || match (stored, target) {
            (Timestamp(Microsecond, _), Timestamp(Millisecond, _)) => false,
            pair => matches!(pair, (Decimal128(..), Decimal128(..)) | (Timestamp(..), Timestamp(..))),
        }
}

fn could_be_millis(stored: &ArrayRef) -> bool {
    stored.as_primitive::<TimestampMicrosecondType>().iter().flatten().all(|number| MILLIS.contains(&number))
}

pub(super) fn cast(values: &dyn Array, target: &DataType) -> Result<ArrayRef> {
    cast_exactly(values, target).map_err(Error::damaged)
}

/// `stored` with the timestamp columns `names` scaled to milliseconds.
pub(super) fn in_millis(stored: RecordBatch, names: &[String]) -> Result<RecordBatch> {
    if names.is_empty() {
        return Ok(stored);
    }
    let scale = |(field, column): (&FieldRef, &ArrayRef)| match field.data_type() {
        Timestamp(_, zone) if names.contains(field.name()) => {
            Ok((field.name().clone(), cast(column, &Timestamp(Millisecond, zone.clone()))?))
        }
        _ => Ok((field.name().clone(), column.clone())),
    };
    let columns = stored.schema_ref().fields().iter().zip(stored.columns()).map(scale).collect::<Result<Vec<_>>>()?;
    RecordBatch::try_from_iter(columns).map_err(Error::damaged)
}
