//! Parquet and Arrow input.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, DictionaryArray, Float64Array, Int8Array, Int32Array, Int64Array,
    RecordBatch, StructArray, Time64MicrosecondArray, TimestampMicrosecondArray, TimestampNanosecondArray, UInt8Array,
};
use arrow::datatypes::Int8Type;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use crate::support::Scratch;

fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    parquet_with(columns, WriterProperties::builder())
}

fn parquet_with<const N: usize>(columns: [(&str, ArrayRef); N], properties: WriterPropertiesBuilder) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn longs<const N: usize>(values: [Option<i64>; N]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

#[test]
fn files_that_differ_in_order_case_and_width_make_one_table() {
    let scratch = Scratch::new();
    let tags = Arc::new(DictionaryArray::<Int8Type>::from_iter(["x"]));
    scratch.save("in/a.parquet", parquet([("id", Arc::new(Int32Array::from(vec![1]))), ("tag", tags)]));
    scratch.save("in/b.parquet", parquet([("v", longs([Some(7)])), ("ID", longs([Some(1 << 40)]))]));
    scratch.save("in/c.csv", "id,tag\n2,y\n");
    scratch.run("write t in --key id").succeeds();
    let row = |id: i64, tag: Option<&str>, v: Option<i64>| json!({"id": id, "tag": tag, "v": v});
    assert_eq!(
        scratch.rows("t"),
        json!([row(1, Some("x"), None), row(2, Some("y"), None), row(1 << 40, None, Some(7))])
    );
}

fn record<const N: usize>(fields: [(&str, i64); N]) -> ArrayRef {
    let columns = fields.map(|(name, value)| (name, longs([Some(value)]), true));
    Arc::new(StructArray::from(RecordBatch::try_from_iter_with_nullable(columns).unwrap()))
}

fn with_two_files(first: ArrayRef, second: ArrayRef) -> Scratch {
    let scratch = Scratch::new();
    scratch.save("in/a.parquet", parquet([("id", longs([Some(1)])), ("c", first)]));
    scratch.save("in/b.parquet", parquet([("id", longs([Some(2)])), ("c", second)]));
    scratch
}

#[test]
fn files_whose_types_differ_keep_every_value_under_its_name() {
    let decimal = |units, digits, scale| -> ArrayRef {
        Arc::new(Decimal128Array::from(vec![units]).with_precision_and_scale(digits, scale).unwrap())
    };
    let cases = [
        (record([("x", 1), ("y", 2)]), record([("Y", 20), ("X", 10)]), json!([{"x": 1, "y": 2}, {"x": 10, "y": 20}])),
        (record([("x", 1)]), record([("z", 3)]), json!([{"x": 1, "z": null}, {"x": null, "z": 3}])),
        (Arc::new(UInt8Array::from(vec![200])), Arc::new(Int8Array::from(vec![-1])), json!([200, -1])),
        (decimal(15, 2, 1), Arc::new(Float64Array::from(vec![0.125])), json!([1.5, 0.125])),
        (longs([None]), Arc::new(Date32Array::from(vec![0])), json!([null, "1970-01-01"])),
        (decimal(15, 2, 1), decimal(1026, 4, 2), json!(["1.50", "10.26"])),
    ];
    for (first, second, values) in cases {
        let scratch = with_two_files(first, second);
        scratch.run("write t in --key id").succeeds();
        assert_eq!(scratch.rows("t"), json!([{"id": 1, "c": values[0]}, {"id": 2, "c": values[1]}]));
    }
}

#[test]
fn a_file_fares_beside_others_as_it_does_alone() {
    let scratch = with_two_files(longs([Some(1)]), Arc::new(Float64Array::from(vec![16.74])));
    scratch.save("more.csv", "id,c\n3,2.5\n");
    scratch.put("text --key id --column-type c=string", "id,c 0,0").succeeds();
    scratch.run("write text in").succeeds();
    assert_eq!(scratch.csv("text"), "0,0 1,1 2,16.74");
    scratch.put("money --key id --column-type c=decimal(20,18)", "id,c 0,0").succeeds();
    scratch.run("write money in/b.parquet").succeeds();
    assert!(scratch.csv("money").ends_with(" 2,16.740000000000000000"));
    scratch.run("write new in/a.parquet more.csv --key id").succeeds();
    assert_eq!(scratch.csv("new"), "1,1.0 3,2.5");
}

#[test]
fn files_whose_types_cannot_agree_are_refused() {
    let scratch = with_two_files(longs([Some(1)]), Arc::new(TimestampMicrosecondArray::from(vec![1])));
    scratch.run("write t in --key id").ends(2, &["b.parquet: column c", "long in an earlier file"]);

    let scratch = with_two_files(record([("x", 1), ("y", 2)]), record([("x", 1)]));
    scratch.run("write t in/a.parquet --key id").succeeds();
    scratch.run("write t in").ends(2, &["only some files have its field y"]);
    scratch.run("write t in --null-missing-columns").succeeds();
}

#[test]
fn a_cast_that_would_change_a_value_is_refused() {
    let scratch = Scratch::new();
    scratch.save("a.parquet", parquet([("id", Arc::new(Float64Array::from(vec![1.5])))]));
    scratch.run("write t a.parquet --key id --column-type id=long").ends(2, &["a.parquet: column id", "would change"]);
}

#[test]
fn a_missing_key_or_a_damaged_file_is_named() {
    let scratch = Scratch::new();
    let whole = parquet([("id", longs([Some(1), None]))]);
    scratch.save("a.parquet", &whole);
    scratch.run("write t a.parquet --key id").ends(2, &["a.parquet: row 2, column id: the record key is empty"]);
    scratch.save("a.parquet", &whole[..whole.len() / 2]);
    scratch.run("write t a.parquet --key id").ends(2, &["a.parquet: cannot be read"]);
}

#[test]
fn every_codec_loads() {
    let scratch = Scratch::new();
    let codecs = [Compression::BROTLI(Default::default()), Compression::LZ4_RAW, Compression::ZSTD(Default::default())];
    for (id, codec) in codecs.into_iter().enumerate() {
        let properties = WriterProperties::builder().set_compression(codec);
        scratch.save(&format!("in/{id}.parquet"), parquet_with([("id", longs([Some(id as i64)]))], properties));
    }
    for (id, codec) in [(3, CompressionType::LZ4_FRAME), (4, CompressionType::ZSTD)] {
        let batch = RecordBatch::try_from_iter([("id", longs([Some(id); 100]))]).unwrap();
        let options = IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
        let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        writer.write(&batch).unwrap();
        scratch.save(&format!("in/{id}.feather"), writer.into_inner().unwrap());
    }
    scratch.run("write t in --key id").succeeds();
    assert_eq!(scratch.csv("t"), "0 1 2 3 4");
}

/// One column `at`, of one time: a Julian day number and the nanoseconds since its midnight.
fn int96(day: u32, nanos: u32) -> Vec<u8> {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![nanos, 0, day])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn int96_keeps_every_year_and_is_never_rounded() {
    let scratch = Scratch::new();
    scratch.put("t", "at 2024-01-01T00:00:00Z").succeeds();
    for (name, day, nanos) in [("in/first", 1_721_426, 0), ("in/last", 5_373_484, 1000), ("fine", 2_460_000, 1)] {
        scratch.save(&format!("{name}.parquet"), int96(day, nanos));
    }
    scratch.run("write t in").succeeds();
    let rows = scratch.csv("t");
    assert!(rows.starts_with("0001-01-01T00:00:00") && rows.contains(" 9999-12-31T00:00:00.000001"), "{rows}");
    scratch.run("write t fine.parquet").ends(2, &["column at", "finer than a microsecond"]);
}

#[test]
fn sparks_legacy_calendar_keeps_its_dates() {
    let file = |zone: &str| {
        let entries = [("version", "3.5.3"), ("legacyDateTime", ""), ("timeZone", zone)];
        let entries = entries.map(|(key, value)| KeyValue::new(format!("org.apache.spark.{key}"), value.to_owned()));
        let at = TimestampMicrosecondArray::from(vec![-719_164 * 86_400_000_000 + 5]).with_timezone("UTC");
        let columns = [("day", Arc::new(Date32Array::from(vec![-719_164])) as ArrayRef), ("at", Arc::new(at))];
        parquet_with(columns, WriterProperties::builder().set_key_value_metadata(Some(entries.into())))
    };
    let scratch = Scratch::new();
    scratch.feed("write t -", file("UTC")).succeeds();
    assert!(scratch.csv("t").starts_with("0001-01-01,0001-01-01T00:00:00.000005"));
    scratch.feed("write t -", file("Asia/Tokyo")).ends(2, &["column at", "before 1900"]);
}

#[test]
fn types_that_spark_cannot_open_are_stored_as_ones_that_it_can() {
    let file = |nanos| {
        let at = Arc::new(TimestampNanosecondArray::from(vec![nanos]).with_timezone("UTC"));
        parquet([("at", at), ("time", Arc::new(Time64MicrosecondArray::from(vec![3_600_000_001])))])
    };
    let scratch = Scratch::new();
    (0..2).for_each(|_| _ = scratch.feed("write t -", file(1000)).succeeds());
    assert_eq!(scratch.rows("t")[1]["time"], "01:00:00.000001");
    let schema = scratch.report("describe t")["schema"].to_string();
    assert!(
        !schema.to_lowercase().contains("nano") && !schema.contains("ns,") && !schema.contains("time64"),
        "{schema}"
    );
    scratch.feed("write t -", file(1001)).ends(2, &["`at`", "cannot hold"]);
}
