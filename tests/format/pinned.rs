//! Bytes that must not drift: vectors from Hudi, and snapshots of what we write.

use arrow::array::StringArray;
use bytes::Bytes;
use drawstring::format::bloom::BloomFilter;
use drawstring::format::hfile::Codec;
use drawstring::format::log::{self, Deletes, Header, OrderingValue};
use drawstring::format::properties::{self, PartitionMetadata};
use drawstring::format::{schema, schema_history};
use drawstring::inspect;

use crate::samples;

/// Printable text, with runs of zeros counted.
fn dump(bytes: &[u8]) -> String {
    let runs = bytes.chunk_by(|a, b| *a == 0 && *b == 0);
    let text: String = runs
        .map(|run| if run.len() > 8 { format!("<{} zeros>", run.len()) } else { run.escape_ascii().to_string() })
        .collect();
    text.as_bytes().chunks(120).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n")
}

#[test]
fn checksums_and_positions_match_hudis() {
    assert_eq!(properties::checksum("default", "trips"), 2_200_697_520);
    assert_eq!(properties::checksum("", "trips"), 3_761_586_722);
    let rows_two_and_three = "AQAAAAAAAAAAAAAAOjAAAAEAAAAAAAEAEAAAAAIAAwA=";
    assert_eq!(log::encode_positions([2, 3]), rows_two_and_three);
    assert_eq!(log::decode_positions(rows_two_and_three, 2).unwrap(), [2, 3]);
}

#[test]
fn a_default_bloom_filter_has_hudis_size() {
    let filter = BloomFilter::new(60_000, 1e-9);
    assert_eq!((filter.bits(), filter.hashes()), (2_587_966, 30));
}

#[test]
fn a_plain_delete_is_the_int_zero_and_a_long_zero_is_not() {
    let content = |ordering| {
        let deletes = Deletes::new(StringArray::from(vec!["k"]), "p", vec![ordering]);
        deletes.to_block(Header::default()).unwrap().content
    };
    assert_eq!(content(OrderingValue::Plain)[..], *b"\0\0\0\x03\0\0\0\x0a\x02\x02\x02k\x02\x02p\x04\0\0");
    assert!(content(OrderingValue::Long(0)).ends_with(b"\x06\0\0"));
}

#[test]
fn an_empty_delete_block_has_the_eighty_bytes_of_hudis() {
    let header = Header { instant_time: Some(samples::TIME.into()), ..Header::default() };
    let block = Deletes::new(StringArray::new_null(0), "", Vec::new()).to_block(header).unwrap();
    assert_eq!(samples::log_file(&[block]).len(), 80);
}

#[test]
fn properties_follow_javas_syntax() {
    let file = b"# comment \\\n  ! another\r\na = 1\rb:2\nc 3\nd=x\\\n   y\ne\\=f=\\u00e9\xe9\\uD83D\\uDE00\\t\ng\n";
    let expected = [("a", "1"), ("b", "2"), ("c", "3"), ("d", "xy"), ("e=f", "éé😀\t"), ("g", "")];
    assert_eq!(properties::parse(file).unwrap(), expected.map(|(key, value)| (key.into(), value.into())).into());
    insta::assert_snapshot!(String::from_utf8(properties::write(&properties::parse(file).unwrap())).unwrap());
    assert_eq!(PartitionMetadata::new("1", "a/b").encode(), b"#partition metadata\ncommitTime=1\npartitionDepth=2\n");
}

#[test]
fn timeline_payloads() {
    let explain =
        |(name, file): (String, Vec<u8>)| format!("{name} {}\n", inspect(&name, file.into()).unwrap()["payload"]);
    insta::assert_snapshot!(samples::timeline_files().into_iter().map(explain).collect::<String>());
}

#[test]
fn a_commit_file() {
    insta::assert_snapshot!(dump(&samples::timeline_files()[0].1));
}

#[test]
fn a_log_file() {
    let (avro, batch) = samples::all_types();
    let file = samples::log_file(&[samples::avro_block(&avro, &batch), samples::delete_block()]);
    insta::assert_snapshot!(dump(&file));
    insta::assert_snapshot!(format!("{:#}", inspect(".f-0_1.log.1_0-0-0", file).unwrap()));
}

#[test]
fn a_bloom_filter() {
    insta::assert_snapshot!(samples::bloom_filter().encode());
}

#[test]
fn an_hfile() {
    insta::assert_snapshot!(dump(&samples::hfile(Codec::None)));
}

#[test]
fn a_history_file() {
    let file: Bytes = samples::history_file();
    insta::assert_snapshot!(format!("{:#}", inspect("a_0-0-0_1.parquet", file).unwrap()["schema"]));
}

#[test]
fn meta_columns_leave_a_foreign_schema_as_it_is() {
    let foreign = r#"{"type":"record","name":"a.B","doc":"d","fields":[{"name":"x","type":"int","aliases":["y"]}]}"#;
    let with_meta = schema::add_meta_columns(foreign).unwrap();
    assert_eq!(schema::add_meta_columns(&with_meta).unwrap(), with_meta);
    assert_eq!(schema::strip_meta_columns(&with_meta).unwrap(), foreign);
    let expected = schema::arrow_with_meta_columns(&schema::avro_to_arrow(foreign).unwrap());
    assert_eq!(schema::avro_to_arrow(&with_meta).unwrap(), expected);
}

#[test]
fn new_columns_get_ids_above_every_earlier_one() {
    use arrow::datatypes::{DataType, Field, Schema};
    let history = schema_history::parse_history(samples::SCHEMA_HISTORY.as_bytes()).unwrap();
    assert_eq!(schema_history::write_history(&history).unwrap(), samples::SCHEMA_HISTORY.as_bytes());
    assert_eq!(history[0].evolve(&history[0].schema, 8, 9).unwrap(), history[0]);
    let mut fields = history[0].schema.fields().to_vec();
    fields.push(Field::new("more", schema::list_type(DataType::Int32, true), true).into());
    fields.push(Field::new("last", DataType::Utf8, true).into());
    let evolved = history[0].evolve(&Schema::new(fields), 8, 9).unwrap();
    let ids: Vec<_> = evolved.schema.fields().iter().filter_map(|field| schema_history::field_id(field)).collect();
    assert_eq!((ids, evolved.max_column_id, evolved.version_id), (vec![0, 1, 3, 10, 11], 12, 8));
}
