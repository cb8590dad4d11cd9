//! The Avro defaults of columns that older files lack.
//!
//! Hudi decodes a log with the table's schema, which fills them in, and reads a base file without it.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray, MapArray,
    StringArray, StructArray, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, Fields};
use serde_json::{Map, Value};

use super::promote::cast;
use super::renames::{Renames, struct_within};
use crate::format::wrapper::unscaled_from_bytes;
use crate::{Error, Result};

/// Those of the Avro `record`, which has `fields`. In a base file only a column that cannot be null takes its default.
pub(super) fn of(record: &Value, fields: &Fields, in_base_file: bool) -> Renames {
    let mut found = Renames::default();
    for json in record["fields"].as_array().into_iter().flatten() {
        let Some((_, field)) = json["name"].as_str().and_then(|name| fields.find(name)) else { continue };
        let counts = !(json["default"].is_null() || in_base_file && json["type"].is_array());
        let inner = record_within(&json["type"]).zip(struct_within(field.data_type()));
        let below = inner.map(|(record, fields)| of(record, fields, in_base_file)).unwrap_or_default();
        found.add(field.name(), counts.then(|| value(&json["default"], field.data_type())).flatten(), below);
    }
    found
}

/// Those of the columns of a schema that are not null, by name.
pub(super) fn top_level(avro: &str) -> Result<Map<String, Value>> {
    let record: Value = serde_json::from_str(avro).map_err(Error::damaged)?;
    let fields = record["fields"].as_array().into_iter().flatten().filter(|field| !field["default"].is_null());
    Ok(fields.filter_map(|field| Some((field["name"].as_str()?.to_owned(), field["default"].clone()))).collect())
}

fn record_within(kind: &Value) -> Option<&Value> {
    match kind {
        Value::Array(branches) => branches.iter().find_map(record_within),
        _ if kind["type"] == "record" => Some(kind),
        _ => record_within(kind.get("items").or(kind.get("values"))?),
    }
}

/// An array of one value. As in Hudi, a default that does not fit its type counts for none.
pub(super) fn value(json: &Value, data_type: &DataType) -> Option<ArrayRef> {
    let bytes = || json.as_str()?.chars().map(|letter| u8::try_from(letter).ok()).collect::<Option<Vec<u8>>>();
    let all = |items: Vec<&Value>, data_type: &DataType| {
        let items = items.into_iter().map(|item| value(item, data_type)).collect::<Option<Vec<_>>>()?;
        let empty = new_empty_array(data_type);
        concat(&Vec::from_iter(items.iter().chain([&empty]).map(AsRef::as_ref))).ok()
    };
    let plain: ArrayRef = match data_type {
        _ if json.is_null() => new_null_array(data_type, 1),
        DataType::Boolean => Arc::new(BooleanArray::from(vec![json.as_bool()?])),
        DataType::Float32 | DataType::Float64 => Arc::new(Float64Array::from(vec![json.as_f64()?])),
        DataType::Utf8 => Arc::new(StringArray::from(vec![json.as_str()?])),
        DataType::Binary | DataType::FixedSizeBinary(_) => Arc::new(BinaryArray::from_iter_values([bytes()?])),
        DataType::Decimal128(..) => Arc::new(
            Decimal128Array::from(vec![unscaled_from_bytes(&bytes()?).ok()?]).with_data_type(data_type.clone()),
        ),
        DataType::List(item) => {
            let items = all(json.as_array()?.iter().collect(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), OffsetBuffer::from_lengths([items.len()]), items, None).ok()?)
        }
        DataType::Map(entry, sorted) => {
            let (DataType::Struct(pair), members) = (entry.data_type(), json.as_object()?) else { return None };
            let keys = Arc::new(StringArray::from_iter_values(members.keys()));
            let values = all(members.values().collect(), pair.get(1)?.data_type())?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None).ok()?;
            let offsets = OffsetBuffer::from_lengths([members.len()]);
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, None, *sorted).ok()?)
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().map(|field| value(&json[field.name()], field.data_type()));
            Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Option<_>>()?, None).ok()?)
        }
        _ => {
            let backing = if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
            cast(&Int64Array::from(vec![json.as_i64()?]), &backing).ok()?
        }
    };
    cast(&plain, data_type).ok()
}
