//! Gives a literal the type of its column, without rounding.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use chrono::NaiveTime;

use super::{Literal, lex};
use crate::format::arrays::{from_hex, nanos_per};
use crate::format::moment::{Moment, parse_time};

/// Where a literal falls among the values of a type. An array holds one value of that type.
pub(super) enum Position {
    At(ArrayRef),
    /// Between this value and the next, as 2.5 is for an integer.
    JustAbove(ArrayRef),
    BelowAll,
    AboveAll,
}

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// `None` if the literal is not a value of this kind of type.
pub(super) fn position(literal: &Literal, data_type: &DataType) -> Option<Position> {
    let at = |array: ArrayRef| Some(Position::At(array));
    let text = match literal {
        Literal::Boolean(value) if data_type == &DataType::Boolean => return at(boolean(*value)),
        Literal::Null | Literal::Boolean(_) => return None,
        // A bare 2024 must not pass for a date, nor 1234 for two bytes.
        Literal::Number(_) if !data_type.is_numeric() && data_type != &DataType::Utf8 => return None,
        Literal::Number(text) | Literal::Text(text) => text.as_str(),
    };
    let int32 = i128::from(i32::MIN)..=i128::from(i32::MAX);
    let int64 = i128::from(i64::MIN)..=i128::from(i64::MAX);
    let (steps, range) = match data_type {
        DataType::Utf8 => return at(Arc::new(StringArray::from(vec![text]))),
        DataType::Boolean => return at(boolean(text.to_ascii_lowercase().parse().ok()?)),
        DataType::Float32 => return at(Arc::new(Float32Array::from(vec![text.parse::<f32>().ok()?]))),
        DataType::Float64 => return at(Arc::new(Float64Array::from(vec![text.parse::<f64>().ok()?]))),
        DataType::Binary => return at(Arc::new(BinaryArray::from_vec(vec![&from_hex(text)?]))),
        DataType::Int32 => (scaled(text, 0)?, int32),
        DataType::Int64 => (scaled(text, 0)?, int64),
        DataType::Decimal128(precision, scale) => {
            let largest = 10_i128.checked_pow(u32::from(*precision))? - 1;
            (scaled(text, i64::from(*scale))?, -largest..=largest)
        }
        DataType::Date32 => (divided(epoch_nanos(text)?, 86_400 * NANOS_PER_SECOND), int32),
        DataType::Timestamp(unit, _) => (divided(epoch_nanos(text)?, nanos_per(*unit).into()), int64),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            (divided((parse_time(text)? - NaiveTime::MIN).num_nanoseconds()?.into(), nanos_per(*unit).into()), int64)
        }
        _ => return None,
    };
    place(steps, &range, data_type)
}

/// A quantity as a whole number of a type's smallest steps, rounded down.
struct Steps {
    floor: i128,
    exact: bool,
}

fn place(steps: Steps, range: &RangeInclusive<i128>, data_type: &DataType) -> Option<Position> {
    if steps.floor < *range.start() {
        return Some(Position::BelowAll);
    }
    if steps.floor > *range.end() {
        return Some(Position::AboveAll);
    }
    let array: ArrayRef = if let DataType::Decimal128(..) = data_type {
        Arc::new(Decimal128Array::from(vec![steps.floor]).with_data_type(data_type.clone()))
    } else {
        let backing = if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
        let whole = cast(&Int64Array::from(vec![i64::try_from(steps.floor).ok()?]), &backing).ok()?;
        arrow::array::make_array(whole.to_data().into_builder().data_type(data_type.clone()).build().ok()?)
    };
    Some(if steps.exact { Position::At(array) } else { Position::JustAbove(array) })
}

/// The decimal number `text` times ten to the power `scale`. Too large a result saturates.
fn scaled(text: &str, scale: i64) -> Option<Steps> {
    if lex::number_length(text) != Some(text.len()) {
        return None;
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = whole.trim_start_matches(['+', '-']);
    let point = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + scale;
    let mut digits = whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let magnitude = (0..point).fold(0_i128, |sum, _| sum.saturating_mul(10).saturating_add(digits.next().unwrap_or(0)));
    let exact = digits.all(|digit| digit == 0);
    let floor = if text.starts_with('-') { -magnitude - i128::from(!exact) } else { magnitude };
    Some(Steps { floor, exact })
}

fn divided(nanos: i128, step: i128) -> Steps {
    Steps { floor: nanos.div_euclid(step), exact: nanos % step == 0 }
}

/// A date or a date and time, in UTC unless it gives an offset.
fn epoch_nanos(text: &str) -> Option<i128> {
    let time = Moment::parse(text.trim())?.utc()?.and_utc();
    Some(i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos()))
}

fn boolean(value: bool) -> ArrayRef {
    Arc::new(BooleanArray::from(vec![value]))
}
