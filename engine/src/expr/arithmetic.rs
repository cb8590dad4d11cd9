//! The operators of an assignment's value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, Scalar, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::{cmp, concat_elements::concat_elements_utf8, numeric};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use arrow::error::ArrowError;

use crate::format::arrays::cast_digits;
use crate::format::schema::type_name;
use crate::{Error, Result};

/// The digits of a long.
const LONG_DIGITS: u8 = 19;
/// The places that a decimal quotient keeps, and so does what is worked out from it.
const QUOTIENT_SCALE: i8 = 24;

/// In which digits integers and decimals are divided.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Division {
    Decimal,
    Binary,
}

impl Division {
    pub(super) fn for_column(data_type: &DataType) -> Self {
        if data_type.is_decimal() || data_type.is_integer() { Self::Decimal } else { Self::Binary }
    }
}

fn scale(data_type: &DataType) -> i8 {
    if let DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) = data_type { *scale } else { 0 }
}

fn is_quotient(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Decimal256(..))
}

fn widest(scale: i8) -> DataType {
    DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale)
}

/// The type for the values of both.
pub(super) fn wider(first: DataType, second: DataType) -> DataType {
    match (&first, &second) {
        _ if first == second || !first.is_numeric() || !second.is_numeric() => first,
        _ if first.is_floating() || second.is_floating() => DataType::Float64,
        _ if first.is_integer() && second.is_integer() => DataType::Int64,
        _ if is_quotient(&first) || is_quotient(&second) => widest(scale(&first).max(scale(&second))),
        _ => DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale(&first).max(scale(&second))),
    }
}

/// `|` joins text.
pub(super) fn operate(left: &ArrayRef, sign: char, right: &ArrayRef, division: Division) -> Result<ArrayRef> {
    let types = [left.data_type(), right.data_type()];
    if sign == '|' {
        let text = |values| cast(values, &DataType::Utf8).map(|text| text.as_string::<i32>().clone());
        let joined: Result<StringArray, _> = text(left).and_then(|left| concat_elements_utf8(&left, &text(right)?));
        return Ok(Arc::new(joined.map_err(Error::invalid)?));
    }
    if let Some(other) = types.iter().find(|kind| !kind.is_numeric() && !kind.is_null()) {
        return Err(Error::invalid(format!("{sign} takes numbers, and not {}", type_name(other))));
    }
    let any = |is_so: fn(&DataType) -> bool| types.into_iter().any(is_so);
    let operand = |values: &ArrayRef, least_scale: i8| {
        let kind = match values.data_type() {
            _ if any(DataType::is_floating) || (sign == '/' && division == Division::Binary) => DataType::Float64,
            own if sign == '/' || any(is_quotient) => widest(scale(own).max(least_scale)),
            own if own.is_decimal() => own.clone(),
            _ if any(DataType::is_decimal) => DataType::Decimal128(LONG_DIGITS, 0),
            _ => DataType::Int64,
        };
        cast_digits(values, &kind)
    };
    let result = || {
        // Arrow cuts a quotient off four places after those of its dividend.
        let (left, right) = (operand(left, if sign == '/' { QUOTIENT_SCALE } else { 0 })?, operand(right, 0)?);
        let values = match sign {
            '+' => numeric::add(&left, &right),
            '-' => numeric::sub(&left, &right),
            '*' => numeric::mul(&left, &right),
            _ => divide(&left, &right),
        }?;
        let is_too_fine = is_quotient(values.data_type()) && scale(values.data_type()) > QUOTIENT_SCALE;
        if is_too_fine { cast_digits(&values, &widest(QUOTIENT_SCALE)) } else { Ok(values) }
    };
    result().map_err(|error| match error {
        ArrowError::DivideByZero => Error::invalid("a division by zero"),
        ArrowError::ArithmeticOverflow(_) => Error::invalid(format!("a result of {sign} is too large")),
        other => Error::invalid(other),
    })
}

/// A double would become infinite.
fn divide(left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let zero = Scalar::new(cast(&Int64Array::from(vec![0]), right.data_type())?);
    if cmp::eq(right, &zero)?.true_count() > 0 { Err(ArrowError::DivideByZero) } else { numeric::div(left, right) }
}
