//! What every conversion of Arrow arrays needs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray, StringBuilder, make_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use arrow::error::ArrowError;

/// A cast that fails where Arrow's default would give null.
pub fn cast_exactly(values: &dyn Array, target: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The same, but between binary and decimal fractions by way of their text, which alone is exact.
pub fn cast_digits(values: &dyn Array, target: &DataType) -> Result<ArrayRef, ArrowError> {
    let own = values.data_type();
    match (own.is_floating() && target.is_decimal()) || (own.is_decimal() && target.is_floating()) {
        true => cast_exactly(&cast_exactly(values, &DataType::Utf8)?, target),
        false => cast_exactly(values, target),
    }
}

/// A batch that keeps its row count even without columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(schema.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

/// `texts` for keeping: a copy, if their buffers have grown by doubling or are shared with other rows.
pub(crate) fn without_slack(texts: &StringArray) -> Result<StringArray, ArrowError> {
    let offsets = texts.value_offsets();
    let bytes = (offsets[texts.len()] - offsets[0]) as usize;
    if texts.get_buffer_memory_size() <= (bytes + size_of_val(offsets)) * 9 / 8 + 8192 {
        return Ok(texts.clone());
    }
    let mut copy = StringBuilder::with_capacity(texts.len(), bytes);
    copy.append_array(texts)?;
    Ok(copy.finish())
}

/// The elements of a list, or the keys and values of a map.
pub(crate) fn item_fields(nested: &DataType) -> &[FieldRef] {
    match nested {
        DataType::List(item) => std::slice::from_ref(item),
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => pair,
        _ => &[],
    }
}

/// The list or map `nested` as one of the type `target`, with what `convert` makes of each of its [`item_fields`].
pub fn with_items<E>(
    nested: &dyn Array,
    target: &DataType,
    failed: impl Fn(ArrowError) -> E,
    convert: impl Fn(&ArrayRef, &DataType) -> Result<ArrayRef, E>,
) -> Result<ArrayRef, E> {
    let data = nested.to_data();
    let holder = if let DataType::Map(..) = target { &data.child_data()[0] } else { &data };
    let items = holder.child_data().iter().zip(item_fields(target));
    let mut children = items
        .map(|(it, field)| Ok(convert(&make_array(it.clone()), field.data_type())?.to_data()))
        .collect::<Result<_, E>>()?;
    if let DataType::Map(entry, _) = target {
        let entries = holder.clone().into_builder().data_type(entry.data_type().clone()).child_data(children);
        children = vec![entries.build().map_err(&failed)?];
    }
    data.into_builder().data_type(target.clone()).child_data(children).build().map(make_array).map_err(failed)
}

/// `field` with other types at its leaves, in the order of Parquet's columns.
pub(crate) fn with_leaves(field: &FieldRef, retype: &mut dyn FnMut(&DataType) -> Option<DataType>) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        Struct(fields) => Struct(fields.iter().map(|field| with_leaves(field, retype)).collect()),
        List(item) => List(with_leaves(item, retype)),
        LargeList(item) => LargeList(with_leaves(item, retype)),
        FixedSizeList(item, size) => FixedSizeList(with_leaves(item, retype), *size),
        Map(entry, sorted) => Map(with_leaves(entry, retype), *sorted),
        leaf => retype(leaf).unwrap_or_else(|| leaf.clone()),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// Whether Hudi lets a column go `from` one type `to` another, and no stored value can fail or lose by that.
pub(crate) fn holds_every(to: &DataType, from: &DataType) -> bool {
    use DataType::{Binary, Date32, Decimal128, Float32, Float64, Int32, Int64, Utf8};
    let digits = |precision: &u8, scale: &i8| i16::from(*precision) - i16::from(*scale);
    match (from, to) {
        (Int32, Int64 | Float64) | (Float32, Float64) | (Utf8, Binary) => true,
        (Int32 | Int64 | Float32 | Float64 | Decimal128(..) | Date32, Utf8) => true,
        (Int32, Decimal128(precision, scale)) => digits(precision, scale) >= 10,
        (Int64, Decimal128(precision, scale)) => digits(precision, scale) >= 19,
        (Decimal128(old, old_scale), Decimal128(new, scale)) => {
            scale >= old_scale && digits(new, scale) >= digits(old, old_scale)
        }
        _ => from == to,
    }
}

pub fn nanos_per(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The bytes that hexadecimal digits stand for.
pub fn from_hex(digits: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    digits.as_bytes().chunks(2).map(|pair| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8)).collect()
}
