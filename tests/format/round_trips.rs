//! Whatever is written reads back the same.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use bytes::Bytes;
use drawstring::format::bloom::{self, BloomFilter};
use drawstring::format::hfile::{Codec, HFile, HFileWriter, Keys};
use drawstring::format::history::{self, HistoryRow};
use drawstring::format::log::{self, Block, BlockDecoder, BlockKind, Deletes, Header, OrderingValue, RecordEncoder};
use drawstring::format::payload::{CommitMetadata, Payload, WriteStat};
use drawstring::format::{properties, schema};
use proptest::collection::{btree_map, btree_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quickcheck::{Gen, QuickCheck};

use crate::samples;

fn rows(block: &Block, columns: Option<&[&str]>, batch_rows: usize) -> RecordBatch {
    let records = block.records(columns, batch_rows).unwrap();
    let schema = records.schema().clone();
    let batches: Vec<_> = records.map(Result::unwrap).collect();
    assert!(batches.iter().all(|batch| batch.num_rows() <= batch_rows));
    concat_batches(&schema, &batches).unwrap()
}

fn write_stat() -> impl Strategy<Value = WriteStat> {
    let fields = (".*", any::<i64>(), option::of(".*"), vec(".*", 0..3), btree_map(".*", any::<i64>(), 0..3));
    fields.prop_map(|(path, num_writes, base_file, log_files, cdc_stats)| WriteStat {
        path,
        num_writes,
        base_file,
        log_files,
        cdc_stats,
        ..WriteStat::default()
    })
}

fn ordering_value() -> impl Strategy<Value = OrderingValue> {
    prop_oneof![
        Just(OrderingValue::Plain),
        Just(OrderingValue::Long(0)),
        any::<bool>().prop_map(OrderingValue::Boolean),
        (1..).prop_map(OrderingValue::Int),
        any::<i64>().prop_map(OrderingValue::Long),
        any::<f64>().prop_map(OrderingValue::Double),
        any::<Vec<u8>>().prop_map(OrderingValue::Bytes),
        ".*".prop_map(OrderingValue::String),
        any::<i32>().prop_map(OrderingValue::Date),
        (any::<i128>(), 0..128).prop_map(|(value, shift)| OrderingValue::Decimal(value >> shift)),
        any::<i64>().prop_map(OrderingValue::TimestampMicros),
        vec(any::<i32>().prop_map(OrderingValue::Int), 0..3).prop_map(OrderingValue::Array),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn commits(stats in btree_map(".*", vec(write_stat(), 0..3), 0..3), replaced in btree_map(".*", vec(".*", 0..3), 0..3)) {
        let commit = CommitMetadata { partition_to_write_stats: stats, ..samples::commit() };
        prop_assert_eq!(&CommitMetadata::decode(&commit.encode()?)?, &commit);
        prop_assert_eq!(&CommitMetadata::decode(&serde_json::to_vec(&commit)?)?, &commit);
        let replace = CommitMetadata { partition_to_replace_file_ids: replaced, ..commit };
        prop_assert_eq!(CommitMetadata::decode(&replace.encode_replace()?)?, replace);
    }

    #[test]
    fn deletes(entries in vec((".*", ordering_value()), 0..20), partition in ".*") {
        let (keys, ordering): (Vec<String>, _) = entries.into_iter().unzip();
        let deletes = Deletes::new(keys.into(), &partition, ordering);
        prop_assert_eq!(deletes.to_block(Header::default())?.deletes()?, deletes);
    }

    #[test]
    fn frames(parts in vec((option::of(".*"), vec("[0-9]+", 0..3), any::<bool>(), any::<Vec<u8>>()), 0..4)) {
        let block = |(schema, compacted_block_times, is_partial, content): (_, _, _, Vec<u8>)| {
            let header = Header { schema, compacted_block_times, is_partial, ..Header::default() };
            Block { kind: BlockKind::Cdc, header, content: [log::MAGIC, &content].concat().into() }
        };
        let blocks: Vec<Block> = parts.into_iter().map(block).collect();
        let read: Vec<Block> = log::scan(samples::log_file(&blocks)).map(|entry| entry.block.unwrap()).collect();
        prop_assert_eq!(read, blocks);
    }

    #[test]
    fn records(values in vec((".*", any::<Option<i64>>(), -1.0..1.0), 0..30), precision in 1..=38u8, batch_rows in 1..9usize) {
        let largest = 10i128.pow(precision.into()) - 1;
        let decimals = values.iter().map(|value| ((value.2 * 1.1 * largest as f64) as i128).clamp(-largest, largest));
        let batch = RecordBatch::try_from_iter([
            ("text", Arc::new(StringArray::from_iter_values(values.iter().map(|value| &value.0))) as ArrayRef),
            ("number", Arc::new(Int64Array::from_iter(values.iter().map(|value| value.1)))),
            ("decimal", Arc::new(Decimal128Array::from_iter_values(decimals).with_precision_and_scale(precision, 1)?)),
        ])?;
        let block = samples::avro_block(&schema::arrow_to_avro(batch.schema_ref(), "t")?, &batch);
        prop_assert_eq!(rows(&block, Some(&["decimal", "absent", "text"]), batch_rows), batch.project(&[0, 2])?);
        prop_assert_eq!(rows(&block, None, batch_rows), batch);
    }

    #[test]
    fn hfile_look_ups(
        cells in btree_map("[ab]{0,6}", any::<Vec<u8>>(), 0..60),
        wanted in vec("[abc]{0,5}", 2..6),
        block_length in 1..400usize,
        codec in prop_oneof![Just(Codec::Gzip), Just(Codec::None)],
    ) {
        let mut writer = HFileWriter::new(codec, block_length);
        cells.iter().try_for_each(|(key, value)| writer.push(key.as_bytes(), value))?;
        let bytes = Bytes::from(writer.finish(&[], &[])?);
        let file = HFile::open(&bytes)?;
        let check = |keys: Keys<'_>, is_wanted: &dyn Fn(&String) -> bool| {
            let found = file.cells(&bytes, &keys).unwrap().into_iter().map(|cell| (cell.key.to_vec(), cell.value.to_vec()));
            let expected = cells.clone().into_iter().filter(|(key, _)| is_wanted(key)).map(|(key, value)| (key.into_bytes(), value));
            assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{keys:?}");
        };
        check(Keys::all(), &|_| true);
        check(Keys::points(wanted.iter().map(String::as_str)), &|key| wanted.contains(key));
        check(Keys::prefixes(wanted.iter().map(String::as_str)), &|key| wanted.iter().any(|prefix| key.starts_with(prefix)));
        check(Keys::range(&wanted[0], Some(&wanted[1])), &|key| (&wanted[0]..&wanted[1]).contains(&key));
    }

    #[test]
    fn history_rows(times in btree_set("[0-9]{3}", 0..300), wanted in vec("[0-9]{3}", 0..20)) {
        let row = |time: String| HistoryRow {
            completion_time: format!("{time}1").into(),
            action: "clean".into(),
            metadata: Some(time.repeat(9).into()),
            plan: time.ends_with('1').then(|| "plan".into()),
            instant_time: time.into(),
        };
        let rows: Vec<HistoryRow> = times.into_iter().map(row).collect();
        let file = Bytes::from(history::encode_rows(&rows)?);
        prop_assert_eq!(&history::decode_rows(file.clone(), None, true)?, &rows);
        let wanted: Vec<_> = wanted.into_iter().map(Into::into).collect();
        let bare = rows.into_iter().filter(|row| wanted.contains(&row.instant_time));
        let bare: Vec<_> = bare.map(|row| HistoryRow { metadata: None, plan: None, ..row }).collect();
        prop_assert_eq!(history::decode_rows(file, Some(&wanted), false)?, bare);
    }
}

fn quickcheck(property: impl quickcheck::Testable) {
    QuickCheck::new().rng(Gen::from_size_and_seed(60, 4)).tests(60).quickcheck(property);
}

#[test]
fn properties_of_any_text() {
    fn holds(entries: BTreeMap<String, String>) -> bool {
        properties::parse(&properties::write(&entries)).unwrap() == entries
    }
    quickcheck(holds as fn(_) -> _);
}

#[test]
fn record_positions() {
    fn holds(positions: BTreeSet<u64>) -> bool {
        let text = log::encode_positions(positions.iter().copied());
        log::decode_positions(&text, positions.len()).unwrap().into_iter().eq(positions)
    }
    quickcheck(holds as fn(_) -> _);
}

#[test]
fn a_bloom_filter_is_the_same_whether_keys_come_together_or_alone() {
    fn holds(stems: Vec<Vec<u8>>) -> bool {
        let keys: Vec<Vec<u8>> =
            stems.iter().flat_map(|stem| (0..10).map(|n| [&stem[..], &[n, 200][..n as usize % 3]].concat())).collect();
        let mut together = BloomFilter::new(keys.len(), 1e-4);
        let mut alone = together.clone();
        together.extend(&keys);
        keys.iter().for_each(|key| alone.extend([key]));
        let read = BloomFilter::decode(together.encode(), Some(bloom::TYPE_CODE)).unwrap();
        read == alone && keys.iter().all(|key| read.may_contain(key))
    }
    quickcheck(holds as fn(_) -> _);
}

#[test]
fn a_bloom_filter_keeps_its_rate_of_false_positives() {
    let mut filter = BloomFilter::new(5000, 0.01);
    filter.extend((0..5000).map(|n| format!("in-{n}")));
    assert!((20..90).contains(&(0..5000).filter(|n| filter.may_contain(format!("out-{n}"))).count()));
}

#[test]
fn every_type_survives_avro_and_parquet_blocks() {
    let (avro, batch) = samples::all_types();
    let mut decoder = BlockDecoder::new(None, 10);
    for block in [samples::avro_block(&avro, &batch), samples::avro_block(&avro, &batch), samples::parquet_block()] {
        assert_eq!(decoder.decode(&block).unwrap(), std::slice::from_ref(&batch));
        assert_eq!(rows(&block, Some(&[]), 10).num_rows(), 2);
        for (index, field) in batch.schema_ref().fields().iter().enumerate() {
            assert_eq!(rows(&block, Some(&[field.name()]), 1), batch.project(&[index]).unwrap());
        }
    }
    assert_eq!(rows(&samples::avro_block(&avro, &batch.slice(1, 1)), None, 10), batch.slice(1, 1));
}

#[test]
fn enums_uuids_and_named_types_of_a_foreign_schema_are_text_and_copies() {
    let avro = r#"{"type":"record","name":"r","namespace":"n","fields":[
        {"name":"a","type":{"type":"enum","name":"Suit","symbols":["HEART","SPADE"]}},
        {"name":"b","type":["n.Suit","null"]},
        {"name":"c","type":{"type":"string","logicalType":"uuid"}}]}"#;
    let batch = |suit: &str| {
        let columns =
            [Some(suit), None, Some("any text")].map(|text| Arc::new(StringArray::from(vec![text])) as ArrayRef);
        RecordBatch::try_new(Arc::new(schema::avro_to_arrow(avro).unwrap()), columns.into()).unwrap()
    };
    let block = samples::avro_block(avro, &batch("SPADE"));
    assert_eq!(block.content[12..], *b"\x02\x02\x10any text");
    assert_eq!(rows(&block, None, 1), batch("SPADE"));
    assert_eq!(rows(&block, Some(&["b"]), 1), batch("SPADE").project(&[1]).unwrap());
    assert!(RecordEncoder::new(avro).unwrap().push(&batch("CLUB")).unwrap_err().to_string().contains("CLUB"));
}

#[test]
fn an_hfile_block_gets_its_key_column_from_the_cells() {
    let batch = rows(&samples::hfile_block(), None, 4);
    assert!(batch.column(0).as_string::<i32>().iter().flatten().eq((0..9).map(|n| format!("key-{n}"))));
}
