//! Record keys and partition paths.

use std::sync::Arc;

use arrow::array::{
    AsArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringArray, StructArray, TimestampMicrosecondArray,
};
use drawstring::{Filter, KeyGenerator, Operation, Result, TableSpec, TableType};

use crate::support::*;

const URL_ENCODE: (&str, &str) = ("hoodie.datasource.write.partitionpath.urlencode", "true");
const HIVE_STYLE: (&str, &str) = ("hoodie.datasource.write.hive_style_partitioning", "true");
const LOGICAL_TIMESTAMPS: (&str, &str) =
    ("hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled", "true");
const IDENTITY: &[&str] = &["_hoodie_record_key", "_hoodie_partition_path"];
/// 2024-03-05 06:07:08 UTC.
const MICROS: i64 = 1_709_618_828_000_000;

async fn identities(spec: TableSpec, settings: Settings<'_>, rows: RecordBatch) -> Vec<String> {
    let fixture = Fixture::of(&spec, options(settings)).await;
    fixture.write(Operation::Upsert, rows).await;
    fixture.columns(IDENTITY).await
}

fn timestamps(micros: i64) -> arrow::array::ArrayRef {
    array(TimestampMicrosecondArray::from(vec![micros]).with_timezone("UTC"))
}

#[tokio::test]
async fn a_key_has_one_text_on_every_path() {
    let decimal = Decimal128Array::from(vec![1250]).with_precision_and_scale(6, 2).unwrap();
    let cases = [
        (array(decimal), None, "12.50"),
        (timestamps(MICROS), None, "1709618828000000"),
        (timestamps(MICROS), Some(LOGICAL_TIMESTAMPS), "2024-03-05 06:07:08.0"),
        (array(Date32Array::from(vec![19787])), None, "2024-03-05"),
        (array(Float64Array::from(vec![1e10])), None, "1.0E10"),
        (array(BooleanArray::from(vec![true])), None, "true"),
    ];
    for (key, setting, expected) in cases {
        let spec = TableSpec::new("t").table_type(TableType::MergeOnRead).key(["k"]);
        let fixture = Fixture::of(&spec, options(setting.as_slice())).await;
        let rows = batch_of([("k", key)]);
        fixture.write(Operation::BulkInsert, rows.clone()).await;
        assert_eq!(counts(&fixture.write(Operation::Upsert, rows.clone()).await), (0, 1, 0));
        assert_eq!(fixture.columns(&IDENTITY[..1]).await, [expected]);
        assert_eq!(counts(&fixture.write(Operation::Delete, rows).await), (0, 0, 1));
    }
}

#[tokio::test]
async fn a_composite_key_names_its_fields_and_stands_in_for_missing_parts() {
    let rows = batch_of([
        ("b", array(Int32Array::from(vec![Some(1), None, Some(3)]))),
        ("a", texts(["x", "y", ""])),
        ("year", array(Int32Array::from(vec![2024; 3]))),
        ("city", texts(["Oslo"; 3])),
    ]);
    let spec = TableSpec::new("t").key(["a", "b"]).partition_by(["city", "year"]);
    let expected = ["a:__empty__,b:3", "a:x,b:1", "a:y,b:__null__"].map(|key| format!("{key} city=Oslo/year=2024"));
    assert_eq!(identities(spec, &[HIVE_STYLE], rows).await, expected);
}

#[tokio::test]
async fn keys_that_could_be_taken_for_one_another_are_refused() {
    let fixture = Fixture::of(&TableSpec::new("t").key(["a", "b"]), options(&[])).await;
    let rows = |a: &str, b: &str| batch_of([("a", texts([a])), ("b", texts([b]))]);
    fixture.write(Operation::Upsert, rows("x", "y,b:z")).await;
    assert_mentions(&fixture.refusal(Operation::Upsert, rows("x,b:y", "z")).await, "key column `a`");
    assert_mentions(&fixture.refusal(Operation::Upsert, rows("x", "__null__")).await, "key column `b`");
    assert_mentions(&fixture.refusal(Operation::Upsert, rows("", "")).await, "no record key");
}

#[tokio::test]
async fn a_row_without_a_key_is_named() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let batches = [batch(&[("a", "p", 1, "x"), ("b", "q", 1, "x")]), batch(&[("c", "q", 1, "x"), ("", "p", 1, "x")])];
    let error = fixture.table.write(Operation::Upsert, input(batches)).await.unwrap_err();
    assert_eq!(error.to_string(), "input row 4: a row has no record key: `id` is null or empty");
    assert!(fixture.table.timeline().await.unwrap().is_empty());
}

#[tokio::test]
async fn keys_and_ordering_values_may_be_nested() {
    let rows = |ts: i64| {
        let inner = batch_of([("id", texts(["k"])), ("ts", array(Int64Array::from(vec![ts])))]);
        batch_of([("head", array(StructArray::from(inner)))])
    };
    for table_type in BOTH_TYPES {
        let spec = TableSpec::new("t").table_type(table_type).key(["head.id"]).ordering("head.ts");
        let fixture = Fixture::of(&spec, options(&[])).await;
        for ts in [5, 7, 6] {
            fixture.write(Operation::Upsert, rows(ts)).await;
        }
        assert_eq!(fixture.columns(&["_hoodie_record_key", "head"]).await, ["k {id: k, ts: 7}"]);
    }
}

#[tokio::test]
async fn a_table_keeps_the_key_encoding_that_it_has() {
    const BARE: &str = "hoodie.write.complex.keygen.new.encoding";
    let spec = TableSpec::new("t").key(["id"]).partition_by(["part", "ts"]);
    // The second key starts as the other encoding would.
    for (bare, id, stored) in [("false", "42", "id:42"), ("true", "id:42", "id:42"), ("true", "42", "42")] {
        let fixture = Fixture::of(&spec, options(&[(BARE, bare)])).await;
        fixture.upsert(&[(id, "p", 1, "x")]).await;
        let other = fixture.reopen(options(&[(BARE, if bare == "true" { "false" } else { "true" })])).await;
        other.write(Operation::Upsert, input([batch(&[(id, "p", 1, "y")])])).await.unwrap();
        assert_eq!(fixture.columns(&["_hoodie_record_key", "v"]).await, [format!("{stored} y")]);
        other.write(Operation::Delete, input([batch(&[(id, "p", 1, "y")])])).await.unwrap();
        assert!(fixture.rows().await.is_empty());
    }
    let version_9 = [("hoodie.write.table.version", "9")];
    assert_eq!(identities(spec, &version_9, batch(&[("42", "p", 1, "x")])).await, ["id:42 p/1"]);
}

#[tokio::test]
async fn timestamp_partitions_take_each_kind_of_input() {
    let option = |name: &str| format!("hoodie.keygen.timebased.{name}");
    let cases: [(_, Settings<'_>, _); 6] = [
        (array(Int64Array::from(vec![MICROS / 1_000_000])), &[("timestamp.type", "UNIX_TIMESTAMP")], "2024/03/05/06"),
        (timestamps(MICROS), &[("timestamp.type", "EPOCHMICROSECONDS"), ("timezone", "GMT-8:00")], "2024/03/04/22"),
        (array(Int64Array::from(vec![None])), &[("timestamp.type", "EPOCHMILLISECONDS")], "1970/01/01/00"),
        (
            array(Date32Array::from(vec![19787])),
            &[("timestamp.type", "SCALAR"), ("timestamp.scalar.time.unit", "days")],
            "2024/03/05/00",
        ),
        (
            texts(["20240305"]),
            &[("timestamp.type", "DATE_STRING"), ("input.dateformat", "yyyy-MM-dd HH:mm,yyyyMMdd")],
            "2024/03/05/00",
        ),
        (
            texts(["2024-03-05T06:07:08-05:00"]),
            &[
                ("timestamp.type", "DATE_STRING"),
                ("input.dateformat", "yyyy-MM-dd'T'HH:mm:ssZ"),
                ("output.timezone", "UTC"),
            ],
            "2024/03/05/11",
        ),
    ];
    for (time, settings, expected) in cases {
        let settings = settings.iter().chain(&[("output.dateformat", "yyyy/MM/dd/HH")]);
        let settings: Vec<_> = settings.map(|(name, value)| (option(name), *value)).collect();
        let settings: Vec<_> = settings.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        let rows = batch_of([("id", texts(["k"])), ("city", texts(["Oslo"])), ("at", time)]);
        let spec = || TableSpec::new("t").key(["id"]);
        assert_eq!(identities(spec().partition_by(["at"]), &settings, rows.clone()).await, [format!("k {expected}")]);
        let custom = spec().partition_by(["city:SIMPLE", "at:TIMESTAMP"]);
        assert_eq!(identities(custom, &settings, rows).await, [format!("k Oslo/{expected}")]);
    }
}

#[tokio::test]
async fn escaped_partition_values_come_back_exactly() {
    let values = ["09:30", "ops", "ops/", "ops/eu", "x%2Fy", "x/y", "x=y", "../x", ".hoodie", "é +\t"];
    let rows: Vec<Row<'_>> = values.iter().map(|&value| ("k", value, 1, "x")).collect();
    for drops_columns in ["false", "true"] {
        let settings = [URL_ENCODE, HIVE_STYLE, ("hoodie.datasource.write.drop.partition.columns", drops_columns)];
        let fixture = Fixture::new(TableType::MergeOnRead, &settings).await;
        fixture.upsert(&rows).await;
        assert_eq!(counts(&fixture.upsert(&rows).await), (0, 10, 0));
        let mut expected = values.to_vec();
        expected.sort_unstable();
        assert_eq!(fixture.columns(&["part"]).await, expected);
        assert!(fixture.path().join("part=x%252Fy").is_dir());
    }
}

#[tokio::test]
async fn a_value_that_the_layout_cannot_hold_is_refused() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.upsert(&[("a", "ops", 1, "x"), ("a", "09.30", 1, "x"), ("a", "2024/01/15", 1, "x")]).await;
    for value in
        ["../x", "..", ".", "/x", "ops/", ".hoodie", ".hoodie/timeline", "a/../../b", "a\nb", "ops/eu", "2024", "09:30"]
    {
        let error = fixture.refusal(Operation::Upsert, batch(&[("b", "fine", 1, "x"), ("b", value, 1, "x")])).await;
        assert_mentions(&error, &format!("{value:?}"));
    }
    let both_new = batch(&[("b", "n", 1, "x"), ("b", "n/m", 1, "x")]);
    assert_mentions(&fixture.refusal(Operation::BulkInsert, both_new).await, "inside");
    assert_eq!(fixture.columns(&["part"]).await, ["09.30", "2024/01/15", "ops"]);
}

#[tokio::test]
async fn null_and_empty_values_share_the_default_partition() {
    let spec = TableSpec::new("t").key(["id"]).partition_by(["day"]);
    let fixture = Fixture::of(&spec, options(&[])).await;
    let days = array(Date32Array::from(vec![Some(19787), None]));
    fixture.write(Operation::Upsert, batch_of([("id", texts(["1", "2"])), ("day", days)])).await;
    assert_eq!(fixture.columns(IDENTITY).await, ["1 2024-03-05", "2 __HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(text(fixture.table.read().filter(Filter::parse("day IS NULL").unwrap())).await, ["2 null"]);
    let empty = batch_of([("id", texts(["3"])), ("day", texts([""]))]);
    assert_eq!(identities(spec, &[HIVE_STYLE], empty).await, ["3 day=__HIVE_DEFAULT_PARTITION__"]);
}

/// Ignores letter case, and files rows under their payload.
#[derive(Debug)]
struct Folded;

impl KeyGenerator for Folded {
    fn record_keys(&self, rows: &RecordBatch) -> Result<StringArray> {
        Ok(rows["id"].as_string::<i32>().iter().map(|id| id.map(str::to_lowercase)).collect())
    }

    fn partition_paths(&self, rows: &RecordBatch) -> Result<StringArray> {
        Ok(rows["v"].as_string().clone())
    }
}

#[tokio::test]
async fn a_generator_of_ones_own_makes_the_keys_and_is_checked_like_any() {
    let fixture = Fixture::of(&spec(TableType::CopyOnWrite), options(&[]).key_generator(Arc::new(Folded))).await;
    fixture.upsert(&[("Ab", "p", 1, "x"), ("c", "p", 1, "x")]).await;
    assert_eq!(counts(&fixture.upsert(&[("aB", "q", 2, "x")]).await), (0, 1, 0));
    fixture.write(Operation::Delete, batch(&[("C", "p", 1, "x")])).await;
    assert_eq!(fixture.columns(IDENTITY).await, ["ab x"]);
    assert_mentions(&fixture.refusal(Operation::Upsert, batch(&[("d", "p", 1, "../out")])).await, "would leave");
    assert_mentions(&fixture.refusal(Operation::Upsert, batch(&[("", "p", 1, "x")])).await, "empty");
}
