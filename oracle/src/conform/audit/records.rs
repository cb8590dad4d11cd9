//! Each live row has every value that the writer was given, and the commit time of its own write.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use drawstring::format::log::{self, BlockKind};
use drawstring::format::parquet_file::ParquetFile;
use drawstring::format::printer::Json;
use drawstring::format::schema::{COMMIT_SEQNO, IS_DELETED, avro_to_arrow, is_meta_column};
use drawstring_model::meaning::KeyScope;
use drawstring_model::stored::{Action, Group, Reader};
use drawstring_model::{Row, Value as Payload};
use serde_json::{Value, json};

use super::properties::PARTITION_FIELDS;
use super::{Ledger, Look, broken};
use crate::conform::form::{Record, batch_of};
use crate::conform::trace::Class;
use crate::damaged;

const BATCH_ROWS: usize = 1024;
pub(super) const BUCKETS: &str = "hoodie.bucket.index.num.buckets";

fn records_of(batch: &RecordBatch) -> drawstring::Result<Vec<Record>> {
    let columns =
        batch.columns().iter().map(|column| Json::new(column)).collect::<Result<Vec<_>, _>>().map_err(damaged)?;
    let names = || batch.schema_ref().fields().iter().map(|field| field.name().clone());
    Ok((0..batch.num_rows()).map(|row| names().zip(columns.iter().map(|it| json!(it.at(row)))).collect()).collect())
}

/// The values are the same either way, but a reader shifts those that are marked as UTC into its zone.
fn other_zone<'a>(stored: &Schema, wanted: &'a Schema) -> Option<&'a String> {
    let is_local =
        |field: &Field| if let DataType::Timestamp(_, zone) = field.data_type() { Some(zone.is_none()) } else { None };
    let differs = |field: &Field| Some(is_local(field)? != is_local(stored.field_with_name(field.name()).ok()?)?);
    wanted.fields().iter().find(|field| differs(field) == Some(true)).map(|field| field.name())
}

/// The newest stored copy of each record of the latest snapshot, by its `val`.
async fn stored_records<'a>(
    look: &Look<'a>,
    wanted: &Schema,
) -> drawstring::Result<BTreeMap<i64, (&'a Group, Record)>> {
    let mut stored = BTreeMap::new();
    for (group, slice) in look.table.slices(Reader::Named, u64::MAX) {
        for name in slice.files() {
            let bytes = look.store.find(&name.to_string()).await?.unwrap_or_default();
            let mut batches = Vec::new();
            if name.is_log() {
                let blocks = log::scan(bytes).filter_map(|entry| entry.block.ok());
                for block in blocks.filter(|block| matches!(block.kind, BlockKind::Avro | BlockKind::Parquet)) {
                    batches.extend(block.records(None, BATCH_ROWS)?);
                }
            } else {
                batches.extend(ParquetFile::open(bytes)?.read(None, None, BATCH_ROWS)?);
            }
            for batch in batches {
                let batch = batch?;
                if let Some(column) = other_zone(batch.schema_ref(), wanted) {
                    return Err(damaged(format!("{name} mistakes whether the times in {column} are local")));
                }
                let records = records_of(&batch)?.into_iter();
                stored.extend(records.filter_map(|record| Some((record.get("val")?.as_i64()?, (group, record)))));
            }
        }
    }
    Ok(stored)
}

/// The bucket of a key of one field, as `docs/format/keys.md` gives it.
fn bucket(key: &str, buckets: i32) -> i32 {
    let hash = key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (hash.wrapping_add(31) & i32::MAX) % buckets
}

impl Ledger<'_> {
    pub(super) async fn audit_records(&mut self, look: &Look<'_>) -> Result<(), String> {
        let wanted = avro_to_arrow(&self.trace.schema(self.newest_val())).map_err(|error| error.to_string())?;
        let stored = stored_records(look, &wanted).await.or_else(|error| broken("F6", error))?;
        for row in look.table.snapshot().map_err(|violation| violation.to_string())? {
            let Payload::Int(val) = row.payload else { continue };
            let at = self.inputs.iter().position(|input| input.row.3 == Some(val));
            let Some((at, (group, record))) = at.zip(stored.get(&val)) else { continue };
            self.audit_values(at, record)?;
            self.audit_bucket(&row, group)?;
            if look.settings.has_meta_columns {
                self.audit_stamp(look, at, &row, &record[COMMIT_SEQNO])?;
            }
        }
        Ok(())
    }

    fn audit_values(&self, at: usize, stored: &Record) -> Result<(), String> {
        let input = &self.inputs[at];
        let given = batch_of(&self.trace.schema(input.newest_val), &[self.trace.record(&input.row, input.newest_val)]);
        let given = given.and_then(|batch| records_of(&batch)).map_err(|error| error.to_string())?.remove(0);
        let properties = self.wanted_properties();
        let has_path_only = properties["hoodie.datasource.write.drop.partition.columns"] == "true"
            || self.trace.table.key_scope == KeyScope::GlobalStaying;
        let in_path =
            |name: &str| properties.get(PARTITION_FIELDS).is_some_and(|all| all.split(',').any(|it| it == name));
        let is_compared =
            |name: &&String| !(is_meta_column(name) || *name == IS_DELETED || has_path_only && in_path(name));
        for name in given.keys().chain(stored.keys()).filter(is_compared) {
            let [wanted, found] = [&given, stored].map(|record| record.get(name).unwrap_or(&Value::Null));
            if wanted != found {
                return broken(
                    "W1",
                    format!("the row {} has {found} in {name}, and was given {wanted}", json!(input.row)),
                );
            }
        }
        Ok(())
    }

    fn audit_bucket(&self, row: &Row, group: &Group) -> Result<(), String> {
        let buckets = self.trace.form.as_ref().and_then(|form| form.options.get(BUCKETS)?.parse().ok());
        let Some(buckets) = buckets.filter(|buckets| *buckets > 0) else { return Ok(()) };
        let bucket = bucket(&row.id.key.to_string(), buckets);
        match group.id.to_string().starts_with(&format!("{bucket:08}")) {
            true => Ok(()),
            false => broken("W1", format!("{} belongs in the bucket {bucket}, and lies in {group}", row.id)),
        }
    }

    /// An incremental query misses a row with an older commit time than its write's, and repeats one with a newer.
    fn audit_stamp(&mut self, look: &Look, at: usize, row: &Row, sequence_number: &Value) -> Result<(), String> {
        let (input, is_lone) = (&self.inputs[at], self.trace.class == Class::Writer);
        let Some(own) = input.commit else { return Ok(()) };
        // Hudi stamps a row anew when it beats an update. So does a log compaction of Hudi 1.2.
        let mut rivals = self.inputs.iter().enumerate().filter(|(other, it)| *other != at && it.row.1 == input.row.1);
        let is_log_compaction =
            look.table.timeline.get(row.written).is_some_and(|it| it.action == Action::LogCompaction);
        let may_be_newer =
            rivals.any(|(other, it)| (other > at && it.commit != input.commit) || !is_lone || is_log_compaction);
        let shown = json!(input.row);
        if row.written < own || (row.written > own && !may_be_newer) {
            return broken(
                "Q4",
                format!("the row {shown} was written at {own}, and has the commit time {}", row.written),
            );
        }
        let first = self.inputs[at].sequence_number.get_or_insert_with(|| sequence_number.clone());
        match first == sequence_number || may_be_newer {
            true => Ok(()),
            false => {
                broken("Q4", format!("the row {shown} had the sequence number {first}, and now has {sequence_number}"))
            }
        }
    }
}
