//! Arrow values as JSON, in the notation of the recorded answers of real tables.

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use arrow::temporal_conversions::timestamp_us_to_datetime;
use arrow::util::display::array_value_to_string;
use serde_json::{Value, json};

/// One object a row.
pub fn rows(batches: &[RecordBatch]) -> Vec<Value> {
    let structs = batches.iter().map(|batch| StructArray::from(batch.clone()));
    structs.flat_map(|rows| (0..rows.len()).map(move |row| value(&rows, row))).collect()
}

/// Each row as text with its keys in order, sorted, so that two results compare whatever their order.
pub fn canonical(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let text = |mut row: Value| {
        row.sort_all_objects();
        row.to_string()
    };
    let mut texts: Vec<String> = rows.into_iter().map(text).collect();
    texts.sort();
    texts
}

fn value(array: &dyn Array, row: usize) -> Value {
    if array.is_null(row) {
        return Value::Null;
    }
    let as_type = |data_type: DataType| cast(&array.slice(row, 1), &data_type).unwrap();
    match array.data_type() {
        DataType::Boolean => json!(array.as_boolean().value(row)),
        DataType::Int32 | DataType::Int64 => json!(as_type(DataType::Int64).as_primitive::<Int64Type>().value(0)),
        DataType::Float32 | DataType::Float64 => {
            let number = as_type(DataType::Float64).as_primitive::<Float64Type>().value(0);
            if number.is_finite() { json!(number) } else { json!(number.to_string()) }
        }
        DataType::Timestamp(_, zone) => {
            let micros = cast(&as_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())), &DataType::Int64);
            let time = timestamp_us_to_datetime(micros.unwrap().as_primitive::<Int64Type>().value(0));
            time.map_or(json!("out of range"), |time| json!(time.format("%Y-%m-%dT%H:%M:%S%.6f").to_string()))
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| value(&items, item)).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let entry =
                |index| (array_value_to_string(entries.column(0), index).unwrap(), value(entries.column(1), index));
            Value::Object((0..entries.len()).map(entry).collect())
        }
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            Value::Object(columns.map(|(field, column)| (field.name().clone(), value(column, row))).collect())
        }
        _ => json!(array_value_to_string(array, row).unwrap_or_else(|error| error.to_string())),
    }
}
