//! What a trace of version 2 adds: a table of any schema, and the records that its rows stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use drawstring::format::schema::{IS_DELETED, avro_to_arrow};
use drawstring::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::store::avro_schema;
use super::trace::{Row, Trace};

/// Columns and their values, in the JSON of `docs/corpus.md`.
pub type Record = Map<String, Value>;

/// A row `[part, key, ord, val]` is a partition path, a record key, a rank and a serial number. This makes a record of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Form {
    pub about: String,
    /// What `hoodie.properties` must say.
    pub properties: BTreeMap<String, String>,
    /// Hudi's options for the writer, which a table need not record.
    pub options: BTreeMap<String, String>,
    /// Avro records, each with the least `val` that is written in it.
    pub schemas: Vec<(i64, Value)>,
    pub partitions: BTreeMap<String, Record>,
    pub keys: BTreeMap<String, Record>,
    /// Ascending, for the ranks from 1 on.
    pub orderings: Vec<Record>,
    /// The values of the other columns, among which `val` picks.
    pub samples: BTreeMap<String, Vec<Value>>,
}

impl Trace {
    /// The Avro schema once `val` has been written.
    pub(super) fn schema(&self, val: i64) -> String {
        let schemas = self.form.iter().flat_map(|form| &form.schemas);
        let current = schemas.enumerate().filter(|(at, (from, _))| *at == 0 || *from <= val).last();
        current.map_or_else(|| avro_schema(self.table), |(_, (_, schema))| schema.to_string())
    }

    /// The record of `row`, in the schema once `val` has been written. It lacks what the form does not give.
    pub(super) fn record(&self, row: &Row, val: i64) -> Record {
        let Some(form) = &self.form else {
            let values = [("part", json!(row.0)), ("key", json!(row.1)), ("ord", json!(row.2)), ("val", json!(row.3))];
            return values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        };
        let (serial, rank) = (row.3.unwrap_or(0).unsigned_abs() as usize, row.2.unwrap_or(1).unsigned_abs() as usize);
        let given = [form.partitions.get(&row.0), form.keys.get(&row.1), form.orderings.get(rank.wrapping_sub(1))];
        let value = |name: &str| match name {
            "val" => Some(json!(row.3)),
            IS_DELETED => Some(json!(row.3.is_none())),
            _ => {
                let sample = || form.samples.get(name).and_then(|all| all.get(serial.checked_rem(all.len())?));
                given.into_iter().flatten().find_map(|record| record.get(name)).or_else(sample).cloned()
            }
        };
        let schema: Value = serde_json::from_str(&self.schema(val)).unwrap_or_default();
        let names = schema["fields"].as_array().into_iter().flatten().filter_map(|field| field["name"].as_str());
        names.filter_map(|name| Some((name.to_owned(), value(name)?))).collect()
    }
}

/// The records of a request, typed by its Avro schema.
///
/// # Errors
/// If they do not fit it.
pub fn batch_of(avro: &str, records: &[Record]) -> Result<RecordBatch> {
    let schema = Arc::new(avro_to_arrow(avro)?);
    let text = records.iter().map(|record| json!(record).to_string() + "\n").collect::<String>();
    let reader = arrow::json::ReaderBuilder::new(schema.clone()).with_batch_size(records.len().max(1));
    let batch = reader.build(text.as_bytes()).and_then(|mut batches| batches.next().transpose());
    let batch = batch.map_err(|error| Error::new(ErrorKind::InvalidInput, error))?;
    Ok(batch.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}
