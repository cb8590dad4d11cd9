//! The table of a run in both languages: columns and options for the engine, and values for the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use drawstring::{Options, TableSpec};
use drawstring_model::keys::{KeyGenerator, PartitionField};
use drawstring_model::meaning::{Config, Control, Filter, Isolation, KeyScope, MergeMode, Operation, TableType};
use drawstring_model::{Record, Row, RowId, Value};
use serde_json::json;

use crate::schedule::{Concurrency, Condition, Index, InputRow, Keys, Setup, Write, WriteKind};

/// A workload uses at most this many.
pub(crate) const PARTITIONS: u8 = 3;
pub(crate) const VALUE: &str = "value";
pub(super) const ORDERING: &str = "ordering";
pub(super) const ADDED: &str = "added";
const KEY: &str = "key";
const PARITY: &str = "parity";
const PART: &str = "part";
const DAY: &str = "day";

#[derive(Clone)]
pub(crate) struct Shape {
    pub config: Config,
    generator: KeyGenerator,
    deletes_everywhere: bool,
}

impl Shape {
    pub fn new(setup: &Setup) -> Self {
        let (part, day) = (PartitionField::Simple(PART.into()), PartitionField::Day(DAY.into()));
        let (key_fields, partition_fields): (&[&str], _) = match setup.keys {
            Keys::NonPartitioned => (&[KEY], vec![]),
            Keys::Simple => (&[KEY], vec![part]),
            Keys::Complex => (&[KEY, PARITY], vec![part, PartitionField::Simple(DAY.into())]),
            Keys::Timestamp => (&[KEY], vec![day]),
            Keys::Custom => (&[KEY], vec![part, day]),
            Keys::Keyless => (&[], vec![part]),
        };
        let key_scope = match setup.index {
            Index::Simple | Index::Bloom | Index::Bucket { .. } => KeyScope::Partition,
            Index::GlobalSimple { moves } | Index::GlobalBloom { moves } | Index::Record { moves } => {
                if moves {
                    KeyScope::GlobalMoving
                } else {
                    KeyScope::GlobalStaying
                }
            }
        };
        let is_non_blocking = setup.concurrency == Concurrency::NonBlocking;
        let control = if is_non_blocking { Control::NonBlocking } else { Control::Optimistic };
        let key_fields = key_fields.iter().map(ToString::to_string).collect();
        Self {
            config: Config { table_type: setup.table_type, merge_mode: setup.merge_mode, control, key_scope },
            generator: KeyGenerator { key_fields, partition_fields, hive_style: setup.hive_style },
            deletes_everywhere: setup.deletes_everywhere(),
        }
    }

    pub(super) fn spec(&self) -> TableSpec {
        let levels = &self.generator.partition_fields;
        let is_custom = levels.len() > 1 && levels.iter().any(|level| matches!(level, PartitionField::Day(_)));
        let partition_fields = levels.iter().map(|level| match level {
            PartitionField::Simple(name) if is_custom => format!("{name}:SIMPLE"),
            PartitionField::Day(name) if is_custom => format!("{name}:TIMESTAMP"),
            PartitionField::Simple(name) | PartitionField::Day(name) => name.clone(),
        });
        let table_type = match self.config.table_type {
            TableType::CopyOnWrite => drawstring::TableType::CopyOnWrite,
            TableType::MergeOnRead => drawstring::TableType::MergeOnRead,
        };
        let spec = TableSpec::new("simulated").table_type(table_type).key(&self.generator.key_fields);
        let spec = spec.partition_by(partition_fields).ordering(ORDERING);
        // A blind delete is logged only if the table has a schema to log it in.
        if self.config.control == Control::NonBlocking { spec.avro_schema(self.avro_schema()) } else { spec }
    }

    fn avro_schema(&self) -> String {
        let schema = self.batch(&[InputRow::default()], false).schema();
        let fields = schema.fields().iter().map(|field| {
            let name = match field.data_type() {
                DataType::Utf8 => "string",
                DataType::Boolean => "boolean",
                _ => "long",
            };
            json!({"name": field.name(), "type": ["null", name], "default": null})
        });
        json!({"type": "record", "name": "simulated", "fields": fields.collect::<Vec<_>>()}).to_string()
    }

    /// The columns that keys and partition paths are made of.
    fn key_columns(&self, row: &InputRow) -> BTreeMap<String, Value> {
        let levels = self.generator.partition_fields.iter();
        let names = levels.map(|(PartitionField::Simple(name) | PartitionField::Day(name))| name);
        let value = |name: &str| match name {
            KEY => format!("k{}", row.key).into(),
            PARITY => i64::from(row.key % 2).into(),
            PART => format!("p{}", row.partition).into(),
            _ => (i64::from(row.partition) * 86_400 + 60).into(),
        };
        self.generator.key_fields.iter().chain(names).map(|name| (name.clone(), value(name))).collect()
    }

    fn identify(&self, row: &InputRow) -> RowId {
        self.generator.identify(&self.key_columns(row), 0, 0).expect("no key of a workload is blank")
    }

    pub fn partition(&self, row: &InputRow) -> Value {
        self.identify(row).partition
    }

    pub(super) fn batch(&self, rows: &[InputRow], adds_column: bool) -> RecordBatch {
        let cells: Vec<_> = rows.iter().map(|row| self.key_columns(row)).collect();
        let key_column = |(name, first): (&String, &Value)| {
            let texts = cells.iter().map(|row| row[name].to_string());
            let array: ArrayRef = match first {
                Value::Int(_) => Arc::new(texts.map(|text| text.parse().ok()).collect::<Int64Array>()),
                _ => Arc::new(StringArray::from_iter_values(texts)),
            };
            (name.clone(), array, true)
        };
        let numbers = |number: fn(&InputRow) -> u32| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| number(row).into())))
        };
        let deleted: ArrayRef = Arc::new(rows.iter().map(|row| Some(row.deleted)).collect::<BooleanArray>());
        let others = [
            (ORDERING, numbers(|row| row.ordering)),
            (VALUE, numbers(|row| row.value)),
            ("_hoodie_is_deleted", deleted),
        ];
        let others = others.into_iter().chain(adds_column.then(|| (ADDED, numbers(|row| row.value))));
        let others = others.map(|(name, array)| (name.to_owned(), array, true));
        RecordBatch::try_from_iter_with_nullable(cells.iter().take(1).flatten().map(key_column).chain(others))
            .expect("every column has a value for each row")
    }

    /// What a write means. A keyless table may give its rows any keys, so those are taken from what was `stored`.
    pub fn meaning<'a>(&self, write: &Write, stored: impl Iterator<Item = &'a Row> + Clone) -> Operation {
        let generated_key = |row: &InputRow| {
            let mut stored = stored.clone().filter(|_| self.generator.key_fields.is_empty());
            stored.find(|stored| stored.payload == i64::from(row.value).into()).map(|stored| stored.id.key.clone())
        };
        let id =
            |row| generated_key(row).map_or_else(|| self.identify(row), |key| RowId::new(self.partition(row), key));
        let ids = || write.rows.iter().map(id);
        let record = |(id, row): (RowId, &InputRow)| match row.deleted {
            true => Record::ordered_delete(id, i64::from(row.ordering)),
            false => Record::put(id, i64::from(row.ordering), i64::from(row.value)),
        };
        let records = || ids().zip(&write.rows).map(record).collect();
        match write.kind {
            WriteKind::Upsert => Operation::Upsert(records()),
            WriteKind::Insert | WriteKind::BulkInsert => Operation::Insert(records()),
            WriteKind::Delete if self.deletes_everywhere => {
                let everywhere = |row| (0..PARTITIONS).map(move |partition| InputRow { partition, ..row });
                let rows = write.rows.iter().copied().flat_map(everywhere);
                Operation::Delete(rows.map(|row| self.identify(&row)).collect())
            }
            WriteKind::Delete => Operation::Delete(ids().collect()),
            WriteKind::DeleteWhere(condition) => {
                let (column, bound) = comparison(condition, write);
                let below = if column == VALUE { Filter::PayloadBelow } else { Filter::OrderingBelow };
                Operation::DeleteWhere(below(bound.into()))
            }
            WriteKind::Overwrite => Operation::Overwrite(records()),
            WriteKind::OverwriteTable => Operation::OverwriteTable(records()),
            WriteKind::DropPartition => Operation::DropPartitions(ids().map(|id| id.partition).collect()),
        }
    }
}

/// The column of a delete-where, and the bound that it must be below.
pub(super) fn comparison(condition: Condition, write: &Write) -> (&'static str, i64) {
    let first = write.rows.first();
    match condition {
        Condition::OrderingBelow => (ORDERING, first.map_or(0, |row| row.ordering.into())),
        Condition::ValueBelow => (VALUE, first.map_or(0, |row| row.value.into())),
    }
}

/// The rows of a batch that was read with its meta columns. Whatever is missing is null, for the judge to find.
pub(super) fn rows(batch: &RecordBatch) -> impl Iterator<Item = Row> {
    let cell = |name: &str, row: usize| match batch.column_by_name(name).filter(|column| column.is_valid(row)) {
        Some(column) if let Some(texts) = column.as_string_opt::<i32>() => texts.value(row).into(),
        Some(column) if let Some(numbers) = column.as_primitive_opt::<Int64Type>() => numbers.value(row).into(),
        _ => Value::Null,
    };
    (0..batch.num_rows()).map(move |row| Row {
        id: RowId { partition: cell("_hoodie_partition_path", row), key: cell("_hoodie_record_key", row) },
        ordering: cell(ORDERING, row),
        payload: cell(VALUE, row),
        written: cell("_hoodie_commit_time", row).to_string().parse().unwrap_or(0),
    })
}

pub(super) fn options(setup: &Setup) -> Options {
    let pick = |holds: bool, yes, no| if holds { yes } else { no };
    let mode = match setup.concurrency {
        Concurrency::Optimistic => "OPTIMISTIC_CONCURRENCY_CONTROL",
        Concurrency::NonBlocking => "NON_BLOCKING_CONCURRENCY_CONTROL",
        Concurrency::SingleWriter => "SINGLE_WRITER",
    };
    let is_event_time = setup.merge_mode == MergeMode::EventTime;
    let mut options = Options::new()
        .set("drawstring.services", "off")
        .set("hoodie.metadata.enable", false)
        .set("hoodie.write.set.null.for.missing.columns", true)
        .set("hoodie.write.num.retries.on.conflict.failures", 2)
        .set("drawstring.isolation", pick(setup.isolation == Isolation::Strict, "strict", "hudi"))
        .set("hoodie.record.merge.mode", pick(is_event_time, "EVENT_TIME_ORDERING", "COMMIT_TIME_ORDERING"))
        .set("hoodie.write.concurrency.mode", mode)
        .set("hoodie.datasource.write.hive_style_partitioning", setup.hive_style)
        .set("hoodie.time.generator.max_expected_clock_skew_ms", setup.timing.max_skew_ms)
        .set("hoodie.client.heartbeat.interval_in_ms", setup.timing.heartbeat_ms)
        .set("hoodie.write.lock.wait_time_ms", setup.timing.patience_ms);
    if matches!(setup.keys, Keys::Timestamp | Keys::Custom) {
        options = options
            .set("hoodie.keygen.timebased.timestamp.type", "UNIX_TIMESTAMP")
            .set("hoodie.keygen.timebased.output.dateformat", "yyyy-MM-dd")
            .set("hoodie.keygen.timebased.timezone", "UTC");
    }
    let (index, setting) = match setup.index {
        Index::Simple => ("SIMPLE", None),
        Index::Bloom => ("BLOOM", None),
        Index::Bucket { buckets } => ("BUCKET", Some(("bucket.index.num.buckets", buckets.to_string()))),
        Index::GlobalSimple { moves } => {
            ("GLOBAL_SIMPLE", Some(("simple.index.update.partition.path", moves.to_string())))
        }
        Index::GlobalBloom { moves } => {
            ("GLOBAL_BLOOM", Some(("bloom.index.update.partition.path", moves.to_string())))
        }
        Index::Record { moves } => ("RECORD_INDEX", Some(("record.index.update.partition.path", moves.to_string()))),
    };
    let index_setting = setting.map(|(key, value)| (format!("hoodie.{key}"), value));
    let rest = index_setting.into_iter().chain(setup.options.clone());
    rest.fold(options.set("hoodie.index.type", index), |options, (key, value)| options.set(key, value))
}
