//! One value as text or as JSON.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

type Result<T> = std::result::Result<T, ArrowError>;

/// Writes the values of one array.
pub struct Encoder {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    /// Values whose text needs no quotes in JSON.
    Bare(ArrayRef),
    Text(ArrayRef),
    /// The text in the float's own width, and the value as a double.
    Float(ArrayRef, ArrayRef),
    List(Vec<i32>, Box<Encoder>),
    Map(Vec<i32>, Box<Encoder>, Box<Encoder>),
    /// Each field's key, ready quoted.
    Struct(Vec<(String, Encoder)>),
}

fn as_text(array: &dyn Array, timestamp_format: Option<&str>) -> Result<ArrayRef> {
    let options = FormatOptions::new().with_display_error(false).with_timestamp_format(timestamp_format);
    let formatter = ArrayFormatter::try_new(array, &options)?;
    let mut texts = arrow::array::StringBuilder::with_capacity(array.len(), array.len() * 8);
    for row in 0..array.len() {
        formatter.value(row).write(&mut texts)?;
        texts.append_value("");
    }
    Ok(std::sync::Arc::new(texts.finish()))
}

fn push_quoted(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

fn push_all<T>(brackets: [char; 2], items: impl Iterator<Item = T>, out: &mut String, push: impl Fn(T, &mut String)) {
    out.push(brackets[0]);
    for (position, item) in items.enumerate() {
        if position > 0 {
            out.push(',');
        }
        push(item, out);
    }
    out.push(brackets[1]);
}

impl Encoder {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let boxed = |array: &ArrayRef| Self::new(array).map(Box::new);
        let shape = match array.data_type() {
            DataType::Utf8 => Shape::Text(array.slice(0, array.len())),
            DataType::Float16 | DataType::Float32 | DataType::Float64 => {
                Shape::Float(as_text(array, None)?, cast(array, &DataType::Float64)?)
            }
            DataType::Timestamp(unit, _) => {
                let is_fine = *unit == TimeUnit::Nanosecond;
                let format = if is_fine { "%Y-%m-%dT%H:%M:%S%.9f" } else { "%Y-%m-%dT%H:%M:%S%.6f" };
                let in_utc = array.to_data().into_builder().data_type(DataType::Timestamp(*unit, None)).build()?;
                Shape::Text(as_text(&arrow::array::make_array(in_utc), Some(format))?)
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Shape::List(list.offsets().to_vec(), boxed(list.values())?)
            }
            DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                return Self::new(&cast(array, &DataType::List(item.clone()))?);
            }
            DataType::Dictionary(_, values) => return Self::new(&cast(array, values)?),
            DataType::Map(..) => {
                let map = array.as_map();
                Shape::Map(map.offsets().to_vec(), boxed(map.keys())?, boxed(map.values())?)
            }
            DataType::Struct(fields) => {
                let keys = fields.iter().map(|field| format!("{}:", serde_json::Value::from(field.name().as_str())));
                let encoders = array.as_struct().columns().iter().map(|column| Self::new(column));
                Shape::Struct(keys.zip(encoders).map(|(key, encoder)| Ok((key, encoder?))).collect::<Result<_>>()?)
            }
            other if other.is_integer() || other == &DataType::Boolean => Shape::Bare(as_text(array, None)?),
            _ => Shape::Text(as_text(array, None)?),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value that is not null: a scalar as it reads, and anything nested as JSON.
    pub fn push_text(&self, row: usize, out: &mut String) {
        match &self.shape {
            Shape::Bare(texts) | Shape::Text(texts) | Shape::Float(texts, _) => {
                out.push_str(texts.as_string::<i32>().value(row));
            }
            _ => self.push_json(row, out),
        }
    }

    pub fn push_json(&self, row: usize, out: &mut String) {
        let range = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.shape {
            _ if self.is_null(row) => out.push_str("null"),
            Shape::Bare(_) => self.push_text(row, out),
            Shape::Text(texts) => push_quoted(texts.as_string::<i32>().value(row), out),
            Shape::Float(_, doubles) => match doubles.as_primitive::<Float64Type>().value(row) {
                value if value.is_nan() => out.push_str("\"NaN\""),
                f64::INFINITY => out.push_str("\"Infinity\""),
                f64::NEG_INFINITY => out.push_str("\"-Infinity\""),
                value => write!(out, "{value:?}").expect("a string takes any text"),
            },
            Shape::List(offsets, items) => {
                push_all(['[', ']'], range(offsets), out, |at, out| items.push_json(at, out))
            }
            Shape::Map(offsets, keys, values) => push_all(['{', '}'], range(offsets), out, |at, out| {
                let mut key = String::new();
                keys.push_text(at, &mut key);
                push_quoted(&key, out);
                out.push(':');
                values.push_json(at, out);
            }),
            Shape::Struct(fields) => push_all(['{', '}'], fields.iter(), out, |(key, field), out| {
                out.push_str(key);
                field.push_json(row, out);
            }),
        }
    }
}
