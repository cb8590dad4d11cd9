//! One type for a column on which Parquet or Arrow files differ, and the conversion of each file's values to it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit};
use arrow::error::ArrowError;
use drawstring::format::arrays::{cast_digits, with_items};

use super::builder::type_name;
use super::retype::retyped;

/// The digits of a long.
const LONG_DIGITS: i16 = 19;

/// A dictionary is only a way to store its values.
pub fn plain(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

fn items(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    let (List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _)) = data_type
    else {
        return None;
    };
    Some(item)
}

fn find(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

/// The type for the values of both, or why there is none. [`convert`] catches those that it cannot hold.
///
/// A field that `required` has must be in both or in neither, since nulls in its place would erase stored values.
pub fn of(earlier: &DataType, later: &DataType, required: Option<&DataType>) -> Result<DataType, String> {
    use DataType::*;
    let (earlier, later) = (plain(earlier), plain(later));
    Ok(match (earlier, later) {
        _ if earlier == later => earlier.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Struct(first), Struct(second)) => Struct(of_fields(first, second, required)?),
        (Map(first, sorted), Map(second, _))
            if let (Struct(old), Struct(new)) = (first.data_type(), second.data_type()) =>
        {
            let pair = old.iter().zip(new).map(|(old, new)| of_field(old, new, None));
            Map(retyped(first, Struct(pair.collect::<Result<_, _>>()?)), *sorted)
        }
        _ if let (Some(first), Some(second)) = (items(earlier), items(later)) => {
            List(of_field(first, second, required.and_then(items).map(|item| item.data_type()))?)
        }
        _ if earlier.is_integer() && later.is_integer() => wider_integer(earlier, later),
        _ if earlier.is_numeric() && later.is_numeric() && (earlier.is_floating() || later.is_floating()) => Float64,
        (text, other) | (other, text) if text.is_string() && are_alike(text, other) => text.clone(),
        (Timestamp(_, first), Timestamp(_, second)) => {
            Timestamp(TimeUnit::Microsecond, first.as_ref().or(second.as_ref()).map(|_| "+00:00".into()))
        }
        (time @ Timestamp(..), Date32 | Date64) | (Date32 | Date64, time @ Timestamp(..)) => time.clone(),
        _ if let (Some(first), Some(second)) = (digits(earlier), digits(later)) => {
            let scale = first.1.max(second.1);
            let precision = (first.0.max(second.0) + i16::from(scale)).clamp(1, DECIMAL128_MAX_PRECISION.into());
            Decimal128(precision as u8, scale)
        }
        _ if are_alike(earlier, later) => earlier.clone(),
        _ => return Err(format!("it is {} here, and {} in an earlier file", type_name(later), type_name(earlier))),
    })
}

fn wider_integer(first: &DataType, second: &DataType) -> DataType {
    match first.is_signed_integer() == second.is_signed_integer() {
        true => std::cmp::max_by_key(first, second, |it| it.primitive_width()).clone(),
        false => DataType::Int64,
    }
}

/// The type in which a table's column of the type `stored` takes files that differ, and have `common` as theirs.
/// Each file's values then fare as they would alone.
pub fn for_stored(stored: &DataType, common: &DataType) -> DataType {
    match (stored, common) {
        // The table's column can grow.
        _ if stored.is_integer() && common.is_integer() => wider_integer(stored, common),
        _ if are_alike(stored, common) && !stored.is_null() => stored.clone(),
        _ => common.clone(),
    }
}

/// How many there are before the point, and after it.
fn digits(data_type: &DataType) -> Option<(i16, i8)> {
    match data_type {
        DataType::Decimal128(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        other => other.is_integer().then_some((LONG_DIGITS, 0)),
    }
}

/// Arrow would also take a number for a time, or for a boolean.
fn are_alike(first: &DataType, second: &DataType) -> bool {
    let kind = |it: &DataType| (it.is_numeric(), it.is_temporal(), *it == DataType::Boolean);
    !first.is_nested()
        && !second.is_nested()
        && (kind(first) == kind(second) || first.is_string() || second.is_string())
}

fn of_field(earlier: &FieldRef, later: &FieldRef, required: Option<&DataType>) -> Result<FieldRef, String> {
    let data_type = of(earlier.data_type(), later.data_type(), required)?;
    Ok(Arc::new(Field::new(earlier.name(), data_type, earlier.is_nullable() || later.is_nullable())))
}

fn of_fields(earlier: &Fields, later: &Fields, required: Option<&DataType>) -> Result<Fields, String> {
    let required = |name: &str| match required {
        Some(DataType::Struct(fields)) => Some(fields[find(fields, name)?].data_type()),
        _ => None,
    };
    let alone = |field: &FieldRef| match required(field.name()) {
        Some(_) => Err(format!(
            "only some files have its field {}; --null-missing-columns writes null for the others",
            field.name()
        )),
        None => Ok(Arc::new(Field::clone(field).with_nullable(true))),
    };
    let known = earlier.iter().map(|field| match find(later, field.name()) {
        Some(at) => {
            of_field(field, &later[at], required(field.name())).map_err(|why| format!("{}: {why}", field.name()))
        }
        None => alone(field),
    });
    known.chain(later.iter().filter(|field| find(earlier, field.name()).is_none()).map(alone)).collect()
}

/// Casts, unless a value would change. Fields go by their names, where Arrow would fall back on their positions.
pub fn convert(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    use DataType::{List, Map, Struct};
    let refusal = |why: String| Err(ArrowError::CastError(why));
    match (array.data_type(), data_type) {
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(data_type, array.len())),
        (from, to) if plain(from) == to => arrow::compute::cast(array, to),
        (Struct(given), Struct(fields)) => {
            let places = Vec::from_iter(fields.iter().map(|field| find(given, field.name())));
            if let Some(left) = (0..given.len()).find(|at| !places.contains(&Some(*at))) {
                return refusal(format!("its field {} would be lost", given[left].name()));
            }
            let column = |(field, place): (&FieldRef, &Option<usize>)| match place {
                Some(at) => convert(array.as_struct().column(*at), field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let columns = fields.iter().zip(&places).map(column).collect::<Result<_, _>>()?;
            let nulls = array.nulls().cloned();
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?))
        }
        (List(_), List(_)) | (Map(..), Map(..)) => with_items(array, data_type, |error| error, convert),
        (from, List(_)) if let Some(item) = items(from) => {
            convert(&cast_digits(array, &List(item.clone()))?, data_type)
        }
        (from, _) => {
            let converted = cast_digits(array, data_type)?;
            if &cast_digits(&converted, from)? == array {
                Ok(converted)
            } else {
                refusal("a value would change".into())
            }
        }
    }
}
