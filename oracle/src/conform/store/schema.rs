//! The columns of a table, and their history.

use std::collections::BTreeMap;

use drawstring::Result;
use drawstring::format::schema::{add_meta_columns, avro_to_arrow};
use drawstring::format::schema_history::{LATEST_SCHEMA, VersionedSchema, write_history};
use drawstring_model::Time;
use serde_json::{Value, json};

use super::{Builder, bad_trace, instant_time};
use crate::conform::trace::{Feature, Instant, Setup, word};

fn record(fields: &[(&str, Value)]) -> String {
    let fields = fields.iter().map(|(name, kind)| json!({"name": name, "type": ["null", kind], "default": null}));
    json!({"type": "record", "name": "trace_record", "namespace": "hoodie.trace", "fields": Vec::from_iter(fields)})
        .to_string()
}

fn fields(setup: Setup, val: (&str, Value)) -> [(&str, Value); 4] {
    [("part", json!("string")), ("key", json!("string")), ("ord", json!(word(setup.ordering_type))), val]
}

/// The Avro schema that a writer is given. Its last column marks the ordered deletes.
pub(in crate::conform) fn avro_schema(setup: Setup) -> String {
    record(&[&fields(setup, ("val", json!("long")))[..], &[("_hoodie_is_deleted", json!("boolean"))]].concat())
}

impl Builder<'_> {
    fn renaming(&self) -> Option<&Instant> {
        self.stored.timeline.last().filter(|_| self.has(Feature::RenamedColumn))
    }

    fn fields_at(&self, time: Time) -> [(&str, Value); 4] {
        let name = if self.renaming().is_some_and(|renaming| time < renaming.t) { "amount" } else { "val" };
        let decimal = json!({"type": "fixed", "name": "fixed", "namespace": "hoodie.trace.trace_record.val", "size": 5,
            "logicalType": "decimal", "precision": 10, "scale": 2});
        fields(self.setup, (name, if self.has(Feature::Decimal) { decimal } else { json!("long") }))
    }

    pub(super) fn avro_at(&self, time: Time) -> String {
        record(&self.fields_at(time))
    }

    pub(super) fn partial_avro(&self) -> String {
        record(&self.fields_at(Time::MAX)[2..])
    }

    /// The schema with field ids, which are positions.
    fn versioned_at(&self, time: Time) -> Result<VersionedSchema> {
        let since = self.renaming().filter(|renaming| renaming.t <= time);
        let version_id = since.map_or(Ok(0), |renaming| instant_time(renaming.t).parse()).map_err(bad_trace)?;
        let columns = avro_to_arrow(&add_meta_columns(&self.avro_at(time))?)?;
        let empty = VersionedSchema { version_id, max_column_id: -1, schema: arrow::datatypes::Schema::empty() };
        empty.evolve(&columns, version_id, -1)
    }

    /// What the commit at `time` says about its schema.
    pub(super) fn schema_metadata(&self, time: Time) -> Result<BTreeMap<String, String>> {
        let mut metadata = BTreeMap::from([("schema".into(), self.avro_at(time))]);
        if self.renaming().is_some() {
            metadata.insert(LATEST_SCHEMA.into(), self.versioned_at(time)?.to_text()?);
        }
        Ok(metadata)
    }

    pub(super) fn add_schema_history(&mut self) -> Result<()> {
        let Some(&Instant { t, c: Some(completed), .. }) = self.renaming() else { return Ok(()) };
        let history = write_history(&[self.versioned_at(t)?, self.versioned_at(0)?])?;
        let name = format!("{}_{}.schemacommit", instant_time(t), instant_time(completed));
        self.files.insert(format!(".hoodie/.schema/{name}"), history);
        Ok(())
    }
}
