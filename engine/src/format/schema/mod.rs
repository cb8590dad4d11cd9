//! Table schemas: Avro's JSON text, and the one Arrow type that stands for each Avro type.
//!
//! | Avro | Arrow |
//! |---|---|
//! | `string`, `enum`, `uuid` | `Utf8` |
//! | `bytes`, `fixed` | `Binary`, `FixedSizeBinary` |
//! | `decimal` | `Decimal128`, or `Decimal256` above 38 digits |
//! | `date`, `time-millis`, `time-micros` | `Date32`, `Time32`, `Time64` |
//! | `timestamp-*`, `local-timestamp-*` | `Timestamp` in that unit, with the zone `UTC` or with none |
//! | `array`, `map`, `record` | [`list_type`], [`map_type`], `Struct` |

mod avro_type;
mod from_arrow;
pub mod untyped;
pub(crate) mod zoneless;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
pub(crate) use avro_type::AvroType;
pub use from_arrow::{arrow_to_avro, for_spark, is_avro_name};
use serde_json::{Value, json};

use crate::{Error, Result};

/// The requested time of a row's last change.
pub const COMMIT_TIME: &str = "_hoodie_commit_time";
/// A number unique to the row within its commit.
pub const COMMIT_SEQNO: &str = "_hoodie_commit_seqno";
/// The row's key, as text.
pub const RECORD_KEY: &str = "_hoodie_record_key";
/// The row's partition folder.
pub const PARTITION_PATH: &str = "_hoodie_partition_path";
/// The base file's name, or the file id in a log.
pub const FILE_NAME: &str = "_hoodie_file_name";
/// The columns that lead every stored row, in order.
pub const META_COLUMNS: [&str; 5] = [COMMIT_TIME, COMMIT_SEQNO, RECORD_KEY, PARTITION_PATH, FILE_NAME];
/// An optional sixth meta column, with the kind of change.
pub const OPERATION: &str = "_hoodie_operation";
/// Its values for an insert, the row before and after an update, and a delete.
pub mod operation {
    pub const INSERT: &str = "I";
    pub const BEFORE: &str = "-U";
    pub const AFTER: &str = "U";
    pub const DELETE: &str = "D";
}
/// An optional data column: a row where it is true is a delete.
pub const IS_DELETED: &str = "_hoodie_is_deleted";

/// Whether Hudi, not the user, fills the column.
pub fn is_meta_column(name: &str) -> bool {
    META_COLUMNS.contains(&name) || name == OPERATION
}

/// The Arrow type of an Avro array. Its field has the name that Parquet prescribes.
pub fn list_type(element: DataType, nullable: bool) -> DataType {
    DataType::List(Arc::new(Field::new("element", element, nullable)))
}

/// The Arrow type of an Avro map. Its fields have the names that Parquet prescribes.
pub fn map_type(value: DataType, nullable: bool) -> DataType {
    let entry = vec![Field::new("key", DataType::Utf8, false), Field::new("value", value, nullable)];
    DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(entry.into()), false)), false)
}

/// The Arrow schema of an Avro record. No field has metadata.
pub fn avro_to_arrow(avro: &str) -> Result<Schema> {
    AvroType::parse(avro)?.arrow_schema()
}

/// `schema` led by the five meta columns.
pub fn arrow_with_meta_columns(schema: &Schema) -> Schema {
    let meta = META_COLUMNS.map(|name| Arc::new(Field::new(name, DataType::Utf8, true)));
    let data = schema.fields().iter().filter(|field| !META_COLUMNS.contains(&field.name().as_str()));
    Schema::new(meta.into_iter().chain(data.cloned()).collect::<Vec<_>>())
}

/// The Avro record led by the five meta columns. All else stays as it is.
pub fn add_meta_columns(avro: &str) -> Result<String> {
    edit_fields(avro, |fields| {
        fields.retain(|field| !field["name"].as_str().is_some_and(|name| META_COLUMNS.contains(&name)));
        fields.splice(0..0, META_COLUMNS.map(meta_field));
    })
}

/// The Avro record led by the column of a changelog.
pub(crate) fn add_operation(avro: &str) -> Result<String> {
    edit_fields(avro, |fields| fields.insert(0, meta_field(OPERATION)))
}

fn meta_field(name: &str) -> Value {
    json!({"name": name, "type": ["null", "string"], "doc": "", "default": null})
}

/// The Avro record without meta columns. All else stays as it is.
pub fn strip_meta_columns(avro: &str) -> Result<String> {
    edit_fields(avro, |fields| fields.retain(|field| !field["name"].as_str().is_some_and(is_meta_column)))
}

fn edit_fields(avro: &str, edit: impl FnOnce(&mut Vec<Value>)) -> Result<String> {
    let mut record = parse_json(avro)?;
    let fields = record.get_mut("fields").and_then(Value::as_array_mut);
    edit(fields.ok_or_else(|| Error::damaged("the Avro schema is not a record"))?);
    Ok(record.to_string())
}

fn parse_json(avro: &str) -> Result<Value> {
    serde_json::from_str(avro).map_err(|error| Error::damaged(format!("the Avro schema is not JSON: {error}")))
}

/// A type in the words of Hudi and Spark.
pub fn type_name(data_type: &arrow::datatypes::DataType) -> String {
    use arrow::datatypes::DataType;
    let word = match data_type {
        DataType::Decimal128(precision, scale) => return format!("decimal({precision},{scale})"),
        DataType::List(item) => return format!("list of {}", type_name(item.data_type())),
        DataType::Null => "none yet",
        DataType::Utf8 => "string",
        DataType::Int32 => "int",
        DataType::Int64 => "long",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Date32 => "date",
        DataType::Timestamp(..) => "timestamp",
        DataType::Duration(_) => "duration",
        DataType::Interval(_) => "interval",
        DataType::Struct(_) => "struct",
        DataType::Map(..) => "map",
        other => return other.to_string().to_lowercase(),
    };
    word.to_owned()
}
