//! The bounds of column statistics: as stored, and as values of a column.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, StringArray,
};
use arrow::compute::{cast, max, max_binary, max_boolean, max_string, min, min_binary, min_boolean, min_string};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::format::wrapper::{DECIMAL_SCALE, Wrapper, rescale, unscaled_from_bytes, unscaled_to_bytes};

/// Version 1 statistics hold a decimal in 30 digits, 15 of them after the point.
const WHOLE_DIGITS: i16 = 15;
const DECIMAL_ORDINAL: i32 = 10;
const DATE_ORDINAL: i32 = 12;

/// The column's type, which version 2 statistics state beside plain values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ValueType {
    type_ordinal: i32,
    additional_info: Option<String>,
}

impl ValueType {
    /// `None` for a type that has no statistics.
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        let mut additional_info = None;
        let type_ordinal = match data_type {
            DataType::Boolean => 2,
            DataType::Int32 => 3,
            DataType::Int64 => 4,
            DataType::Float32 => 5,
            DataType::Float64 => 6,
            DataType::Utf8 => 7,
            DataType::Binary => 8,
            DataType::FixedSizeBinary(_) => 9,
            DataType::Decimal128(precision, scale) => {
                additional_info = Some(format!("{precision},{scale}"));
                DECIMAL_ORDINAL
            }
            DataType::Date32 => DATE_ORDINAL,
            DataType::Time32(_) => 13,
            DataType::Time64(_) => 14,
            DataType::Timestamp(unit, zone) => {
                let units = [TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
                units.iter().position(|of| of == unit)? as i32 + if zone.is_some() { 15 } else { 18 }
            }
            _ => return None,
        };
        Some(Self { type_ordinal, additional_info })
    }
}

/// Whether Hudi reads version 1 statistics of this type correctly. It takes every timestamp for microseconds.
pub(crate) fn fits_version_1(data_type: &DataType) -> bool {
    match data_type {
        DataType::Decimal128(precision, scale) => {
            *scale <= DECIMAL_SCALE && i16::from(*precision) - i16::from(*scale) <= WHOLE_DIGITS
        }
        DataType::Timestamp(unit, _) => *unit == TimeUnit::Microsecond,
        _ => true,
    }
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) enum Scalar {
    Boolean(bool),
    Int(i32),
    /// Also a time or a timestamp, in its column's unit.
    Long(i64),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
    Text(String),
    Date(i32),
    /// Unscaled, and the scale.
    Decimal(i128, i8),
}

impl Scalar {
    /// The order of two values of one column. As in Spark, NaN is the greatest.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or_else(|| self.is_nan().cmp(&other.is_nan()))
    }

    pub(crate) fn is_nan(&self) -> bool {
        self.partial_cmp(self).is_none()
    }

    /// The least and greatest of `values`, unless all are null.
    pub(crate) fn bounds_of(values: &dyn Array) -> Option<(Self, Self)> {
        fn both<T>(min: Option<T>, max: Option<T>, wrap: impl Fn(T) -> Scalar) -> Option<(Scalar, Scalar)> {
            Some((wrap(min?), wrap(max?)))
        }
        macro_rules! primitive {
            ($kind:ty, $wrap:expr) => {
                both(min(values.as_primitive::<$kind>()), max(values.as_primitive::<$kind>()), $wrap)
            };
        }
        let stored_as = |plain| Self::bounds_of(&cast(values, &plain).ok()?);
        match values.data_type() {
            DataType::Boolean => {
                both(min_boolean(values.as_boolean()), max_boolean(values.as_boolean()), Self::Boolean)
            }
            DataType::Int32 => primitive!(Int32Type, Self::Int),
            DataType::Int64 => primitive!(Int64Type, Self::Long),
            DataType::Date32 => primitive!(Date32Type, Self::Date),
            DataType::Decimal128(_, scale) => primitive!(Decimal128Type, |unscaled| Self::Decimal(unscaled, *scale)),
            DataType::Float32 | DataType::Float64 => {
                let doubles = cast(values, &DataType::Float64).ok()?;
                // Arrow puts a NaN with its sign bit set below every number.
                let doubles = doubles
                    .as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x });
                let is_double = *values.data_type() == DataType::Float64;
                both(min(&doubles), max(&doubles), |x| if is_double { Self::Double(x) } else { Self::Float(x as f32) })
            }
            DataType::Utf8 => {
                let texts = values.as_string::<i32>();
                both(min_string(texts), max_string(texts), |text| Self::Text(text.to_owned()))
            }
            DataType::Binary => {
                let bytes = values.as_binary::<i32>();
                both(min_binary(bytes), max_binary(bytes), |bytes| Self::Bytes(bytes.to_vec()))
            }
            DataType::FixedSizeBinary(_) => stored_as(DataType::Binary),
            DataType::Time32(_) => stored_as(DataType::Int32),
            DataType::Time64(_) | DataType::Timestamp(..) => stored_as(DataType::Int64),
            _ => None,
        }
    }

    /// The same value in a column of `data_type`, if that keeps its place in the order.
    pub(crate) fn as_type(&self, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match (self, data_type) {
            (Self::Int(value), Int64) => Self::Long((*value).into()),
            (Self::Decimal(unscaled, from), Decimal128(_, to)) => Self::Decimal(rescale(*unscaled, *from, *to)?, *to),
            (Self::Boolean(_), Boolean)
            | (Self::Int(_), Int32 | Time32(_))
            | (Self::Long(_), Int64 | Time64(_) | Timestamp(..))
            | (Self::Float(_), Float32)
            | (Self::Double(_), Float64)
            | (Self::Bytes(_), Binary | FixedSizeBinary(_))
            | (Self::Text(_), Utf8)
            | (Self::Date(_), Date32) => self.clone(),
            _ => return None,
        })
    }

    /// An array of this one value, which must be of `data_type` already.
    pub(crate) fn to_array(&self, data_type: &DataType) -> Option<ArrayRef> {
        let plain: ArrayRef = match self {
            Self::Boolean(value) => Arc::new(BooleanArray::from(vec![*value])),
            Self::Int(value) => Arc::new(Int32Array::from(vec![*value])),
            Self::Long(value) => Arc::new(Int64Array::from(vec![*value])),
            Self::Float(value) => Arc::new(Float32Array::from(vec![*value])),
            Self::Double(value) => Arc::new(Float64Array::from(vec![*value])),
            Self::Bytes(value) => Arc::new(BinaryArray::from(vec![&value[..]])),
            Self::Text(value) => Arc::new(StringArray::from(vec![&value[..]])),
            Self::Date(value) => Arc::new(Date32Array::from(vec![*value])),
            Self::Decimal(unscaled, _) => {
                Arc::new(Decimal128Array::from(vec![*unscaled]).with_data_type(data_type.clone()))
            }
        };
        cast(&plain, data_type).ok()
    }

    /// Version 2 stores plain values. For version 1, a decimal must be at [`DECIMAL_SCALE`] already.
    pub(crate) fn wrap(&self, is_v2: bool) -> Wrapper<'_> {
        match *self {
            Self::Boolean(value) => Wrapper::Boolean { value },
            Self::Int(value) => Wrapper::Int { value },
            Self::Long(value) => Wrapper::Long { value },
            Self::Float(value) => Wrapper::Float { value },
            Self::Double(value) => Wrapper::Double { value },
            Self::Bytes(ref value) => Wrapper::Bytes { value: value.clone().into() },
            Self::Text(ref value) => Wrapper::String { value },
            Self::Date(value) if is_v2 => Wrapper::Int { value },
            Self::Date(value) => Wrapper::Date { value },
            Self::Decimal(unscaled, _) if is_v2 => Wrapper::Bytes { value: unscaled_to_bytes(unscaled).into() },
            Self::Decimal(unscaled, _) => Wrapper::Decimal { value: unscaled_to_bytes(unscaled).into() },
        }
    }

    pub(crate) fn from_wrapper(wrapper: Wrapper<'_>, value_type: Option<&ValueType>) -> Option<Self> {
        let ordinal = value_type.map(|value_type| value_type.type_ordinal);
        Some(match wrapper {
            Wrapper::Int { value } if ordinal == Some(DATE_ORDINAL) => Self::Date(value),
            Wrapper::Bytes { value } if ordinal == Some(DECIMAL_ORDINAL) => {
                let (_, scale) = value_type?.additional_info.as_ref()?.split_once(',')?;
                Self::Decimal(unscaled_from_bytes(&value).ok()?, scale.trim().parse().ok()?)
            }
            Wrapper::Boolean { value } => Self::Boolean(value),
            Wrapper::Int { value } => Self::Int(value),
            Wrapper::Long { value } | Wrapper::TimeMicros { value } | Wrapper::TimestampMicros { value } => {
                Self::Long(value)
            }
            Wrapper::Float { value } => Self::Float(value),
            Wrapper::Double { value } => Self::Double(value),
            Wrapper::Bytes { value } => Self::Bytes(value.to_vec()),
            Wrapper::String { value } => Self::Text(value.to_owned()),
            Wrapper::Date { value } | Wrapper::LocalDate { value } => Self::Date(value),
            Wrapper::Decimal { value } => Self::Decimal(unscaled_from_bytes(&value).ok()?, DECIMAL_SCALE),
            Wrapper::Array { .. } => return None,
        })
    }
}
