//! Arrow values as text and as JSON, for the command's output and for `inspect`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit, UInt64Type};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::{Serialize, Serializer};

type Result<T, E = ArrowError> = std::result::Result<T, E>;

/// Each value as it reads, and anything nested as JSON. Times are in UTC.
pub fn texts(array: &dyn Array) -> Result<StringArray> {
    let (array, timestamps) = match array.data_type() {
        DataType::Utf8 => return Ok(array.as_string().clone()),
        DataType::Dictionary(_, values) => return texts(&cast(array, values)?),
        nested if nested.is_nested() => {
            let json = Json::new(array)?;
            let text = |row| (!json.is_null(row)).then(|| serde_json::to_string(&json.at(row))).transpose();
            let texts: Result<_, _> = (0..array.len()).map(text).collect();
            return texts.map_err(|error| ArrowError::JsonError(error.to_string()));
        }
        &DataType::Timestamp(unit, _) => {
            let format = if unit == TimeUnit::Nanosecond { "%Y-%m-%dT%H:%M:%S%.9f" } else { "%Y-%m-%dT%H:%M:%S%.6f" };
            let zoneless = array.to_data().into_builder().data_type(DataType::Timestamp(unit, None));
            (make_array(zoneless.build()?), Some(format))
        }
        _ => (array.slice(0, array.len()), None),
    };
    let options = FormatOptions::new().with_display_error(false).with_timestamp_format(timestamps);
    let (formatter, nulls) = (ArrayFormatter::try_new(&array, &options)?, array.logical_nulls());
    let mut texts = StringBuilder::with_capacity(array.len(), array.len() * 8);
    for row in 0..array.len() {
        formatter.value(row).write(&mut texts)?;
        texts.append_option(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(""));
    }
    Ok(texts.finish())
}

/// An array whose values can be serialised.
pub struct Json {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    /// Booleans, text, or numbers of 64 bits.
    Scalars(ArrayRef),
    List(Vec<i32>, Box<Json>),
    Map(Vec<i32>, StringArray, Box<Json>),
    Struct(Vec<(String, Json)>),
}

impl Json {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let boxed = |array: &ArrayRef| Self::new(array).map(Box::new);
        let shape = match array.data_type() {
            DataType::List(_) => {
                Shape::List(array.as_list::<i32>().offsets().to_vec(), boxed(array.as_list::<i32>().values())?)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Shape::Map(map.offsets().to_vec(), texts(map.keys())?, boxed(map.values())?)
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let members = columns.map(|(field, column)| Ok((field.name().clone(), Self::new(column)?)));
                Shape::Struct(members.collect::<Result<_>>()?)
            }
            DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                return Self::new(&cast(array, &DataType::List(item.clone()))?);
            }
            DataType::Dictionary(_, values) => return Self::new(&cast(array, values)?),
            DataType::Boolean | DataType::UInt64 => Shape::Scalars(array.slice(0, array.len())),
            number if number.is_integer() => Shape::Scalars(cast(array, &DataType::Int64)?),
            number if number.is_floating() => Shape::Scalars(cast(array, &DataType::Float64)?),
            nested if nested.is_nested() => Shape::Scalars(cast(array, &DataType::Utf8)?),
            _ => Shape::Scalars(Arc::new(texts(array)?)),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn at(&self, row: usize) -> impl Serialize {
        Cell(self, row)
    }
}

struct Cell<'a>(&'a Json, usize);

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(json, row) = *self;
        let range = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &json.shape {
            _ if json.is_null(row) => out.serialize_none(),
            Shape::List(offsets, items) => out.collect_seq(range(offsets).map(|at| Cell(items, at))),
            Shape::Map(offsets, keys, values) => {
                out.collect_map(range(offsets).map(|at| (keys.value(at), Cell(values, at))))
            }
            Shape::Struct(fields) => out.collect_map(fields.iter().map(|(name, field)| (name, Cell(field, row)))),
            Shape::Scalars(values) => match values.data_type() {
                DataType::Boolean => out.serialize_bool(values.as_boolean().value(row)),
                DataType::Int64 => out.serialize_i64(values.as_primitive::<Int64Type>().value(row)),
                DataType::UInt64 => out.serialize_u64(values.as_primitive::<UInt64Type>().value(row)),
                DataType::Float64 => match values.as_primitive::<Float64Type>().value(row) {
                    value if value.is_nan() => out.serialize_str("NaN"),
                    f64::INFINITY => out.serialize_str("Infinity"),
                    f64::NEG_INFINITY => out.serialize_str("-Infinity"),
                    value => out.serialize_f64(value),
                },
                _ => out.serialize_str(values.as_string::<i32>().value(row)),
            },
        }
    }
}
