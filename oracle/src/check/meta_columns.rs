//! Findings about the meta columns of a base file or a block. Readers and indexes believe them, and not the data columns.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use drawstring::Result;
use drawstring::format::file_name::split_path;
use drawstring::format::schema::{
    COMMIT_SEQNO, COMMIT_TIME, FILE_NAME, META_COLUMNS, OPERATION, PARTITION_PATH, RECORD_KEY,
};
use drawstring_model::keys::{KeyGenerator, PartitionField, key_part};
use drawstring_model::stored::{Action, Name};
use drawstring_model::{Time, Value};

use super::{Audit, Cause, Faults};
use crate::lift::{column_at, marked_as_deleted, time_of, values};

pub(super) fn texts<'a>(rows: &'a RecordBatch, column: &str) -> impl Iterator<Item = Option<&'a str>> {
    let texts = rows.column_by_name(column).and_then(|column| column.as_string_opt::<i32>());
    (0..rows.num_rows()).map(move |row| texts.filter(|it| it.is_valid(row)).map(|it| it.value(row)))
}

/// The values of `fields`, if it is certain how each of them prints.
fn printed(rows: &RecordBatch, fields: &[String]) -> Result<Option<Vec<Vec<Value>>>> {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let is_plain = |column: &&ArrayRef| matches!(column.data_type(), Utf8 | Int32 | Int64 | Boolean);
    let columns: Option<Vec<_>> = fields.iter().map(|field| column_at(rows, field).filter(is_plain)).collect();
    let columns = columns.filter(|columns| !columns.is_empty());
    columns.map(|all| all.into_iter().map(|column| values(Some(column), rows.num_rows())).collect()).transpose()
}

/// One base file or block, as its batches go by.
pub(super) struct MetaColumns<'a> {
    audit: &'a Audit<'a>,
    name: &'a Name,
    /// The instant that stored the rows.
    instant: Time,
    /// With their keys.
    sequence_numbers: HashMap<String, String>,
}

impl<'a> MetaColumns<'a> {
    pub fn new(audit: &'a Audit<'a>, name: &'a Name, instant: Time) -> Self {
        Self { audit, name, instant, sequence_numbers: HashMap::new() }
    }

    pub fn check(&mut self, rows: &RecordBatch, faults: &mut Faults) -> Result<()> {
        // A delete goes to its row's partition under a global index, and a write can log an earlier one again (M5).
        let mut marked = marked_as_deleted(rows, self.audit.settings.delete_marker.as_ref());
        marked.iter_mut().for_each(|is_marked| *is_marked &= self.name.is_log());
        let live = filter_record_batch(rows, &marked.iter().map(|it| !it).collect()).map_err(crate::damaged)?;
        faults.add(Cause::MisfiledRow, self.other_partition(&live)?);
        if self.audit.settings.has_meta_columns {
            faults.add(Cause::WrongMetaColumn, self.wrong_place_or_time(rows, &marked).or(self.wrong_key(rows)?));
            faults.add(Cause::StaleMetaColumn, self.wrong_file_name(rows));
            faults.add(Cause::StaleMetaColumn, self.wrong_sequence_number(rows));
        }
        Ok(())
    }

    fn wrong_place_or_time(&self, rows: &RecordBatch, marked: &[bool]) -> Option<String> {
        let fields = rows.schema_ref().fields().iter().take(META_COLUMNS.len());
        if !fields.filter(|field| *field.data_type() == DataType::Utf8).map(|field| field.name()).eq(META_COLUMNS) {
            return Some("does not start with the five meta columns as text, which Hudi takes by position".into());
        }
        // Only a write is sure to log nothing but its own records. A changelog also logs the rows that it replaces.
        let is_write = self.audit.table.timeline.get(self.instant).is_some_and(|it| it.action == Action::Write);
        let are_all_new = self.name.is_log() && is_write;
        let is_possible = |(time, is_marked): &(Option<&str>, &bool)| {
            let may_be_older = !are_all_new || **is_marked;
            time.and_then(time_of).is_some_and(|time| time == self.instant || (time < self.instant && may_be_older))
        };
        if let Some((time, _)) = texts(rows, COMMIT_TIME).zip(marked).find(|row| !is_possible(row)) {
            return Some(format!("is of the instant {}, and has a row with the commit time {time:?}", self.instant));
        }
        let partition = self.name.group.partition.to_string();
        let path = texts(rows, PARTITION_PATH).find(|path| path.unwrap_or_default() != partition)?;
        Some(format!("has a row with the partition path {path:?}"))
    }

    fn wrong_key(&self, rows: &RecordBatch) -> Result<Option<String>> {
        let settings = &self.audit.settings;
        let parts = printed(rows, &settings.key_fields)?.filter(|_| !settings.has_own_key_generator);
        let parts = parts.unwrap_or_default();
        Ok(texts(rows, RECORD_KEY).enumerate().find_map(|(row, key)| {
            let named = settings.key_fields.iter().zip(&parts).map(|(field, part)| key_part(field, &part[row]));
            let is_right = |key: &str| match parts.as_slice() {
                [] => !key.is_empty(),
                [only] if only[row].to_string() == key => true,
                _ => Vec::from_iter(named).join(",") == key,
            };
            (!key.is_some_and(is_right))
                .then(|| format!("has a row with the record key {key:?}, which is not that of its fields"))
        }))
    }

    /// Only under the two generators that print values as they are.
    fn other_partition(&self, rows: &RecordBatch) -> Result<Option<String>> {
        let audit = self.audit;
        let generator = audit.property("table.keygenerator.class").or(audit.property("table.keygenerator.type"));
        let generator = generator.unwrap_or("simple").trim_start_matches("org.apache.hudi.keygen.").to_lowercase();
        let fields = audit.partition_fields();
        let is_plain = (generator.starts_with("simple") || generator.starts_with("complex"))
            && !audit.settings.has_slashed_dates
            // Hudi 1.2 fills a dropped column with nulls when it deletes.
            && !audit.is_set("datasource.write.drop.partition.columns");
        let Some(columns) = printed(rows, &fields)?.filter(|_| is_plain) else { return Ok(None) };
        let generator = KeyGenerator {
            key_fields: Vec::new(),
            partition_fields: fields.iter().cloned().map(PartitionField::Simple).collect(),
            hive_style: audit.is_set("datasource.write.hive_style_partitioning"),
            is_escaped: audit.is_set("datasource.write.partitionpath.urlencode"),
        };
        let is_like_previous = |row: &usize| *row > 0 && columns.iter().all(|it| it[*row] == it[*row - 1]);
        Ok((0..rows.num_rows()).filter(|row| !is_like_previous(row)).find_map(|row| {
            let fields: BTreeMap<_, _> = fields.iter().cloned().zip(columns.iter().map(|it| it[row].clone())).collect();
            let path = generator.identify(&fields, 0, 0)?.partition;
            (path != self.name.group.partition).then(|| format!("has a row whose columns put it in {path}"))
        }))
    }

    fn wrong_file_name(&self, rows: &RecordBatch) -> Option<String> {
        let own = if self.name.is_log() { self.name.group.id.to_string() } else { self.name.to_string() };
        let other = texts(rows, FILE_NAME).find(|name| *name != Some(split_path(&own).1))?;
        Some(format!("has a row with the file name {:?}", other.unwrap_or_default()))
    }

    fn wrong_sequence_number(&mut self, rows: &RecordBatch) -> Option<String> {
        // A changelog's copy of a replaced row keeps that row's number.
        if rows.column_by_name(OPERATION).is_some() {
            return None;
        }
        let numbers = texts(rows, COMMIT_SEQNO).zip(texts(rows, COMMIT_TIME));
        numbers.zip(texts(rows, RECORD_KEY)).find_map(|((number, time), key)| {
            let (own, key) = (number.filter(|number| number.split('_').next() == time), key.unwrap_or_default());
            // One record updates every copy of its key.
            match own.map(|number| self.sequence_numbers.entry(number.to_owned()).or_insert_with(|| key.into()) == key)
            {
                Some(true) => None,
                Some(false) => Some(format!("has two rows with the sequence number {number:?}")),
                None => Some(format!("has a row with the commit time {time:?} and the sequence number {number:?}")),
            }
        })
    }
}
