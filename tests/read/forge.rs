//! Lays out a table file by file, for states that Drawstring's own writer never leaves.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use drawstring::Table;
use drawstring::env::join;
use drawstring::format::log::{Block, BlockKind, Deletes, Header, OrderingValue, RecordEncoder};
use drawstring::format::payload::{CommitMetadata, Payload, WriteStat};
use drawstring::format::properties::{self, PartitionMetadata};
use drawstring::format::schema::{META_COLUMNS, add_meta_columns, arrow_to_avro};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use crate::support::open;

/// A merge-on-read table keyed by `id` and ordered by `ts`, with one file group in each partition.
pub struct Forge {
    folder: TempDir,
    version: u32,
    clock: u64,
    base_times: BTreeMap<String, String>,
    pub rows_per_group: usize,
}

/// A write that has begun.
pub struct Pending {
    pub time: String,
    pub metadata: CommitMetadata,
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

pub fn ints(values: &[i32]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

pub fn longs(values: &[Option<i64>]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

pub fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

/// Rows of `id`, `ts` and `name`.
pub fn named(rows: &[(i32, i64, &str)]) -> RecordBatch {
    let (ids, names): (Vec<_>, Vec<_>) = rows.iter().map(|(id, _, name)| (*id, *name)).unzip();
    let times: Vec<_> = rows.iter().map(|(_, ts, _)| Some(*ts)).collect();
    batch([("id", ints(&ids)), ("ts", longs(&times)), ("name", texts(&names))])
}

impl Forge {
    /// `settings` lack their `hoodie.` prefix.
    pub fn new(version: u32, settings: &[(&str, &str)]) -> Self {
        let version_text = version.to_string();
        let defaults = [
            ("table.name", "forged"),
            ("table.type", "MERGE_ON_READ"),
            ("table.version", &version_text),
            ("table.recordkey.fields", "id"),
            ("table.keygenerator.type", "SIMPLE"),
            ("table.precombine.field", "ts"),
            ("compaction.payload.class", "org.apache.hudi.common.model.DefaultHoodieRecordPayload"),
        ];
        let all = defaults.iter().chain(settings).map(|(key, value)| (format!("hoodie.{key}"), (*value).to_owned()));
        let folder = TempDir::new().unwrap();
        let forge = Self { folder, version, clock: 0, base_times: BTreeMap::new(), rows_per_group: 1 << 20 };
        forge.append(".hoodie/hoodie.properties", &properties::write(&all.collect()));
        forge
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub async fn open(&self, options: &[(&str, &str)]) -> Table {
        open(self.folder.path().to_str().unwrap(), options).await.unwrap()
    }

    pub fn tick(&mut self) -> String {
        self.clock += 1;
        format!("202401010000{:05}", self.clock)
    }

    pub fn begin(&mut self) -> Pending {
        let time = self.tick();
        for state in ["requested", "inflight"] {
            self.append(&self.timeline_path(&format!("{time}.deltacommit.{state}")), b"");
        }
        Pending { time, metadata: CommitMetadata::default() }
    }

    /// Returns the time that incremental queries go by.
    pub fn complete(&mut self, write: Pending) -> String {
        let Pending { time, metadata } = write;
        if self.version == 6 {
            self.append(&self.timeline_path(&format!("{time}.deltacommit")), &serde_json::to_vec(&metadata).unwrap());
            return time;
        }
        let completion = self.tick();
        self.append(&self.timeline_path(&format!("{time}_{completion}.deltacommit")), &metadata.encode().unwrap());
        completion
    }

    /// Takes an instant off the timeline, as a rollback or version 6's archiver does.
    pub fn forget(&self, time: &str) {
        for entry in fs::read_dir(self.path(&self.timeline_path(""))).unwrap().map(Result::unwrap) {
            if entry.file_name().to_str().unwrap().starts_with(time) {
                fs::remove_file(entry.path()).unwrap();
            }
        }
    }

    /// Commits a base file for each partition.
    pub fn commit_bases(&mut self, partitions: &[(&str, RecordBatch)]) -> String {
        let mut write = self.begin();
        partitions.iter().for_each(|(partition, rows)| drop(self.add_base(&mut write, partition, rows)));
        self.complete(write)
    }

    /// Commits a log in the unnamed partition.
    pub fn commit_log(&mut self, blocks: impl FnOnce(&mut Pending) -> Vec<Block>) -> String {
        let mut write = self.begin();
        let blocks = blocks(&mut write);
        self.add_log(&mut write, &encode(&blocks));
        self.complete(write)
    }

    pub fn commit_records(&mut self, rows: &RecordBatch) -> String {
        self.commit_log(|write| vec![write.records(rows)])
    }

    /// Returns the file's path.
    pub fn add_base(&mut self, write: &mut Pending, partition: &str, rows: &RecordBatch) -> String {
        write.set_schema(rows);
        let file = write.parquet(partition, rows, self.rows_per_group);
        self.add_base_file(write, partition, "parquet", &file)
    }

    pub fn add_base_file(&mut self, write: &mut Pending, partition: &str, extension: &str, file: &[u8]) -> String {
        self.base_times.insert(partition.to_owned(), write.time.clone());
        self.add_file(write, partition, &format!("g-0_0-0-0_{}.{extension}", write.time), file)
    }

    /// In version 6 this appends to the slice's one log. Returns the file's path.
    pub fn add_log(&mut self, write: &mut Pending, bytes: &[u8]) -> String {
        let time = if self.version == 6 { &self.base_times[""] } else { &write.time };
        self.add_file(write, "", &format!(".g-0_{time}.log.1_0-0-0"), bytes)
    }

    fn add_file(&self, write: &mut Pending, partition: &str, name: &str, bytes: &[u8]) -> String {
        let marker = join(partition, ".hoodie_partition_metadata");
        if !self.path(&marker).exists() {
            self.append(&marker, &PartitionMetadata::new(&write.time, partition).encode());
        }
        let path = join(partition, name);
        let end = self.append(&path, bytes) as i64;
        write.metadata.partition_to_write_stats.entry(partition.to_owned()).or_default().push(WriteStat {
            file_id: "g-0".to_owned(),
            path: path.clone(),
            partition_path: partition.to_owned(),
            log_offset: end - bytes.len() as i64,
            file_size_in_bytes: end,
            ..WriteStat::default()
        });
        path
    }

    /// Returns the file's new size.
    pub fn append(&self, relative: &str, bytes: &[u8]) -> u64 {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
        file.write_all(bytes).unwrap();
        file.metadata().unwrap().len()
    }

    fn timeline_path(&self, name: &str) -> String {
        join(if self.version == 6 { ".hoodie" } else { ".hoodie/timeline" }, name)
    }
}

impl Pending {
    /// Makes the schema of `rows` the table's.
    pub fn set_schema(&mut self, rows: &RecordBatch) {
        self.metadata.extra_metadata.insert("schema".to_owned(), avro_schema(rows));
    }

    pub fn records(&mut self, rows: &RecordBatch) -> Block {
        self.set_schema(rows);
        self.records_as(&avro_schema(rows), rows)
    }

    /// A data block in the Avro schema `avro`, which leaves the table's schema alone.
    pub fn records_as(&self, avro: &str, rows: &RecordBatch) -> Block {
        let avro = add_meta_columns(avro).unwrap();
        let mut encoder = RecordEncoder::new(&avro).unwrap();
        encoder.push(&self.with_meta_columns("", rows)).unwrap();
        encoder.finish(BlockKind::Avro, Header::new(&self.time, avro)).unwrap()
    }

    pub fn partial_records(&self, rows: &RecordBatch) -> Block {
        let mut block = self.records_as(&avro_schema(rows), rows);
        block.header.is_partial = true;
        block
    }

    pub fn deletes(&self, deletes: &[(i32, OrderingValue)]) -> Block {
        let keys = deletes.iter().map(|(id, _)| Some(id.to_string())).collect();
        let ordering = deletes.iter().map(|(_, value)| value.clone()).collect();
        Deletes::new(keys, "", ordering).to_block(Header::new(&self.time, "")).unwrap()
    }

    pub fn parquet(&self, partition: &str, rows: &RecordBatch, rows_per_group: usize) -> Vec<u8> {
        let stored = self.with_meta_columns(partition, rows);
        let options = WriterProperties::builder().set_max_row_group_row_count(Some(rows_per_group)).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), stored.schema(), Some(options)).unwrap();
        writer.write(&stored).unwrap();
        writer.into_inner().unwrap()
    }

    fn with_meta_columns(&self, partition: &str, rows: &RecordBatch) -> RecordBatch {
        let repeated = |text: &str| Arc::new(StringArray::new_repeated(text, rows.num_rows())) as ArrayRef;
        let keys = cast(&rows["id"], &DataType::Utf8).unwrap();
        let meta = [repeated(&self.time), repeated(""), keys, repeated(partition), repeated("")];
        let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
        let columns = META_COLUMNS.into_iter().chain(names).zip(meta.iter().chain(rows.columns()));
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values.clone(), true))).unwrap()
    }
}

pub fn avro_schema(rows: &RecordBatch) -> String {
    arrow_to_avro(&rows.schema(), "forged").unwrap()
}

pub fn encode(blocks: &[Block]) -> Vec<u8> {
    let mut bytes = Vec::new();
    blocks.iter().for_each(|block| block.encode(&mut bytes).unwrap());
    bytes
}
