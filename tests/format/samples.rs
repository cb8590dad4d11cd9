//! One value of each format, as the engine writes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int32Type, Schema};
use bytes::Bytes;
use drawstring::format::bloom::{self, BloomFilter};
use drawstring::format::hfile::{self, Codec, HFileWriter};
use drawstring::format::history::{self, HistoryRow};
use drawstring::format::log::{self, Block, BlockKind, Deletes, Header, OrderingValue, RecordEncoder};
use drawstring::format::payload::*;
use drawstring::format::schema;
use parquet::arrow::ArrowWriter;

pub const TIME: &str = "20240102030405006";
pub const KEY_SCHEMA: &str =
    r#"{"type":"record","name":"r","fields":[{"name":"key","type":"string"},{"name":"n","type":"int"}]}"#;

pub const SCHEMA_HISTORY: &str = concat!(
    r#"{"schemas":[{"max_column_id":6,"version_id":7,"type":"record","fields":["#,
    r#"{"id":0,"name":"price","optional":true,"type":"decimal(6, 2)","doc":"net"},"#,
    r#"{"id":1,"name":"tags","optional":true,"type":{"type":"array","element_id":4,"element":"fixed[3]","element_optional":false}},"#,
    r#"{"id":3,"name":"seen","optional":false,"type":"#,
    r#"{"type":"map","key_id":5,"key":"string","value_id":6,"value":"timestamp","value_optional":true}}]}]}"#
);

fn text(value: &str) -> Option<String> {
    Some(value.to_owned())
}

fn in_partition<T>(value: T) -> BTreeMap<String, T> {
    [("p".to_owned(), value)].into()
}

pub fn commit() -> CommitMetadata {
    let stat = WriteStat {
        file_id: "f-0".into(),
        path: format!("p/f-0_0-0-0_{TIME}.parquet"),
        prev_commit: "null".into(),
        partition_path: "p".into(),
        num_writes: 3,
        num_inserts: 3,
        file_size_in_bytes: 1234,
        ..Default::default()
    };
    CommitMetadata {
        partition_to_write_stats: in_partition(vec![stat]),
        extra_metadata: [("schema".into(), KEY_SCHEMA.into())].into(),
        operation_type: text("UPSERT"),
        ..Default::default()
    }
}

/// A file of every payload, by name.
pub fn timeline_files() -> Vec<(String, Vec<u8>)> {
    let names = || vec!["file".to_owned()];
    let instant = || InstantInfo { commit_time: TIME.into(), action: "commit".into() };
    let replace = CommitMetadata { partition_to_replace_file_ids: in_partition(names()), ..commit() };
    let operation = CompactionOperation { file_id: text("f-0"), delta_file_paths: names(), ..Default::default() };
    let compaction = CompactionPlan { operations: vec![operation], version: Some(2), ..Default::default() };
    let slices = vec![SliceInfo { file_id: text("f-0"), ..Default::default() }];
    let group = ClusteringGroup { slices, metrics: [("size".into(), 1.5)].into(), ..Default::default() };
    let plan = ClusteringPlan { input_groups: vec![group], strategy: Some(Default::default()), ..Default::default() };
    let clustering = RequestedReplaceMetadata { clustering_plan: Some(plan), ..Default::default() };
    let to_clean = in_partition(vec![CleanFileInfo { file_path: text("/t/p/file"), ..Default::default() }]);
    let clean_plan = CleanerPlan { file_paths_to_be_deleted_per_partition: to_clean, ..Default::default() };
    let cleaned = in_partition(CleanPartitionMetadata { success_delete_files: names(), ..Default::default() });
    let clean = CleanMetadata { partition_metadata: cleaned, total_files_deleted: 1, ..Default::default() };
    let rollback_requests = vec![RollbackRequest { files_to_be_deleted: names(), ..Default::default() }];
    let rollback_plan = RollbackPlan { instant_to_rollback: Some(instant()), rollback_requests, version: Some(1) };
    let partition_metadata = in_partition(RollbackPartitionMetadata::default());
    let rollback = RollbackMetadata { partition_metadata, instants_rollback: vec![instant()], ..Default::default() };
    let saved = in_partition(SavepointPartitionMetadata { partition_path: "p".into(), savepoint_data_file: names() });
    let savepoint = SavepointMetadata { partition_metadata: saved, ..Default::default() };
    let restore_plan = RestorePlan { instants_to_rollback: vec![instant()], ..Default::default() };
    let rollbacks = [(TIME.into(), vec![rollback.clone()])].into();
    let restore = RestoreMetadata { hoodie_restore_metadata: rollbacks, ..Default::default() };
    let indexes = || vec![IndexPartitionInfo { metadata_partition_path: text("files"), ..Default::default() }];
    let files = [
        ("1_2.commit", commit().encode()),
        ("1_2.replacecommit", replace.encode_replace()),
        ("1.compaction.requested", compaction.encode()),
        ("1.clustering.requested", clustering.encode()),
        ("1.clean.requested", clean_plan.encode()),
        ("1_2.clean", clean.encode()),
        ("1.rollback.requested", rollback_plan.encode()),
        ("1_2.rollback", rollback.encode()),
        ("1_2.savepoint", savepoint.encode()),
        ("1.restore.requested", restore_plan.encode()),
        ("1_2.restore", restore.encode()),
        ("1.indexing.requested", IndexPlan { version: Some(1), index_partition_infos: indexes() }.encode()),
        ("1_2.indexing", IndexCommitMetadata { index_partition_infos: indexes(), ..Default::default() }.encode()),
    ];
    files.into_iter().map(|(name, bytes)| (name.to_owned(), bytes.unwrap())).collect()
}

/// Two rows of every type, the second all null, with the types that a table stores.
pub fn all_types() -> (String, RecordBatch) {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    map.keys().append_value("k");
    map.values().append_value(7);
    map.append(true).unwrap();
    map.append(false).unwrap();
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None]), None]);
    let inner = vec![Field::new("x", DataType::Float32, false)];
    let nested = StructArray::new(
        inner.into(),
        vec![Arc::new(Float32Array::from(vec![1.5, 0.0]))],
        Some(vec![true, false].into()),
    );
    let fixed = FixedSizeBinaryArray::try_from_sparse_iter_with_size([Some(b"abc"), None].into_iter(), 3).unwrap();
    let columns: Vec<(&str, ArrayRef)> = vec![
        (schema::RECORD_KEY, Arc::new(StringArray::from(vec![Some("é"), None]))),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), None]))),
        ("small", Arc::new(Int8Array::from(vec![Some(-3), None]))),
        ("ratio", Arc::new(Float64Array::from(vec![Some(f64::NAN), None]))),
        ("price", Arc::new(Decimal128Array::from(vec![Some(-1), None]).with_precision_and_scale(12, 2).unwrap())),
        ("day", Arc::new(Date32Array::from(vec![Some(19787), None]))),
        ("clock", Arc::new(Time64MicrosecondArray::from(vec![Some(5), None]))),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![Some(1_709_618_828_000), None]).with_timezone("UTC"))),
        ("local", Arc::new(TimestampMicrosecondArray::from(vec![Some(-1), None]))),
        ("blob", Arc::new(BinaryArray::from(vec![Some(&b"\xff"[..]), None]))),
        ("code", Arc::new(fixed)),
        ("list", Arc::new(list)),
        ("map", Arc::new(map.finish())),
        ("nested", Arc::new(nested)),
    ];
    let input = RecordBatch::try_from_iter(columns).unwrap();
    let avro = schema::arrow_to_avro(input.schema_ref(), "all-types").unwrap();
    let stored: Schema = schema::avro_to_arrow(&avro).unwrap();
    let cast = |(column, field): (&ArrayRef, &Arc<Field>)| arrow::compute::cast(column, field.data_type()).unwrap();
    let columns = input.columns().iter().zip(stored.fields()).map(cast).collect();
    (avro, RecordBatch::try_new(Arc::new(stored), columns).unwrap())
}

pub fn avro_block(avro: &str, batch: &RecordBatch) -> Block {
    let mut encoder = RecordEncoder::new(avro).unwrap();
    encoder.push(batch).unwrap();
    encoder.finish(BlockKind::Avro, Header::new(TIME, avro)).unwrap()
}

pub fn parquet_block() -> Block {
    let (avro, batch) = all_types();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    Block { kind: BlockKind::Parquet, header: Header::new(TIME, avro), content: writer.into_inner().unwrap().into() }
}

pub fn delete_block() -> Block {
    use OrderingValue::*;
    let ordering = vec![Plain, Long(0), String("s".into()), Decimal(-129), Array(vec![Int(0), Date(3)])];
    let deletes = Deletes::new(StringArray::from(vec!["a", "b", "c", "d", "e"]), "p", ordering);
    let header = Header { record_positions: Some(log::encode_positions(2..7)), ..Header::new(TIME, KEY_SCHEMA) };
    deletes.to_block(header).unwrap()
}

pub fn hfile_block() -> Block {
    Block { kind: BlockKind::HFile, header: Header::new(TIME, KEY_SCHEMA), content: hfile(Codec::None) }
}

pub fn log_file(blocks: &[Block]) -> Bytes {
    let mut file = Vec::new();
    blocks.iter().for_each(|block| block.encode(&mut file).unwrap());
    file.into()
}

pub fn bloom_filter() -> BloomFilter {
    let mut filter = BloomFilter::new(3, bloom::DEFAULT_FALSE_POSITIVE_RATE);
    filter.extend(["a", "TXN-001", "é"]);
    filter
}

/// `key-0` to `key-8` in three blocks, with blank key columns.
pub fn hfile(codec: Codec) -> Bytes {
    let mut writer = HFileWriter::new(codec, 80);
    for n in 0..9 {
        writer.push(format!("key-{n}").as_bytes(), &[0, 2 * n]).unwrap();
    }
    let info = [(hfile::SCHEMA_INFO, KEY_SCHEMA.as_bytes()), (hfile::BLOOM_TYPE_INFO, bloom::TYPE_CODE.as_bytes())];
    writer.finish(&info, &[(hfile::BLOOM_FILTER_BLOCK, bloom_filter().encode().as_bytes())]).unwrap().into()
}

pub fn history_file() -> Bytes {
    let row = HistoryRow {
        instant_time: TIME.to_owned().into(),
        completion_time: "20240102030405007".to_owned().into(),
        action: "commit".into(),
        metadata: Some(commit().encode().unwrap().into()),
        plan: None,
    };
    history::encode_rows(&[row]).unwrap().into()
}
