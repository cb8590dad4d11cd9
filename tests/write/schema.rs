//! What input fits a table, and how the table's schema follows it.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Decimal128Array, DictionaryArray, Float32Array, Float64Array, Int8Array, Int32Array, Int32Builder,
    Int64Array, LargeListArray, LargeStringArray, ListArray, MapBuilder, NullArray, RecordBatch, StringArray,
    StringBuilder, StructArray, TimestampMicrosecondArray, TimestampMillisecondArray,
};
use arrow::datatypes::{Field, Int32Type, Int64Type};
use drawstring::{ErrorKind, Operation, TableSpec, TableType};

use crate::support::*;

fn keyed(table_type: TableType) -> TableSpec {
    TableSpec::new("t").table_type(table_type).key(["id"])
}

fn row(id: &str, value: ArrayRef) -> RecordBatch {
    batch_of([("id", texts([id])), ("x", value)])
}

fn decimal(unscaled: i128, precision: u8, scale: i8) -> ArrayRef {
    array(Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, scale).unwrap())
}

fn int(value: i32) -> ArrayRef {
    array(Int32Array::from(vec![value]))
}

fn long(value: i64) -> ArrayRef {
    array(Int64Array::from(vec![value]))
}

fn record(fields: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> ArrayRef {
    array(StructArray::from(batch_of(fields)))
}

fn avro(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"r","fields":[{{"name":"id","type":"string"}},{fields}]}}"#)
}

#[tokio::test]
async fn a_column_takes_other_types_that_lose_nothing() {
    let ints = || array(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]));
    let longs = array(LargeListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1 << 40)])]));
    let words = array(DictionaryArray::new(Int8Array::from(vec![0]), texts(["w"])));
    let cases = [
        (int(1), long(1 << 40), ["a 1", "b 1099511627776"]),
        (long(1 << 40), array(Int8Array::from(vec![7])), ["a 1099511627776", "b 7"]),
        (long((1 << 60) + 1), double(2.0), ["a 1152921504606846977", "b 2"]),
        (array(Float32Array::from(vec![0.5])), double(0.1), ["a 0.5", "b 0.1"]),
        (decimal(-725, 6, 2), decimal(12500, 18, 4), ["a -7.25", "b 1.25"]),
        (array(LargeStringArray::from(vec!["s"])), words, ["a s", "b w"]),
        (int(1), array(NullArray::new(1)), ["a 1", "b null"]),
        (texts(["s"]), array(Float64Array::new_null(1)), ["a s", "b null"]),
        (array(NullArray::new(1)), record([("p", int(1))]), ["a null", "b {p: 1}"]),
        (ints(), longs, ["a [1, null]", "b [1099511627776]"]),
        (
            record([("p", int(1))]),
            record([("q", texts(["n"])), ("p", long(2))]),
            ["a {p: 1, q: null}", "b {p: 2, q: n}"],
        ),
    ];
    for (first, second, expected) in cases {
        for table_type in BOTH_TYPES {
            let fixture = Fixture::of(&keyed(table_type), options(&[])).await;
            fixture.write(Operation::Upsert, row("a", first.clone())).await;
            fixture.write(Operation::Upsert, row("b", first.clone())).await;
            fixture.write(Operation::Upsert, row("b", second.clone())).await;
            assert_eq!(fixture.columns(&["id", "x"]).await, expected);
        }
    }
}

fn double(value: f64) -> ArrayRef {
    array(Float64Array::from(vec![value]))
}

#[tokio::test]
async fn a_column_widens_only_for_a_long_that_needs_it_or_on_request() {
    use arrow::datatypes::DataType::{Float64, Int32, Int64};
    for (widens, second, expected) in [
        ("false", long(2), Int32),
        ("false", double(2.0), Int32),
        ("false", long(1 << 31), Int64),
        ("true", long(2), Int64),
        ("true", double(2.5), Float64),
    ] {
        let fixture =
            Fixture::of(&keyed(TableType::MergeOnRead), options(&[("drawstring.schema.widen", widens)])).await;
        fixture.write(Operation::Upsert, row("a", int(1))).await;
        fixture.write(Operation::Upsert, row("b", second)).await;
        let schema = fixture.table.schema().await.unwrap().unwrap();
        assert_eq!(schema.field_with_name("x").unwrap().data_type(), &expected);
    }
}

#[tokio::test]
async fn any_other_change_is_refused_by_name_before_a_file_is_written() {
    let millis = array(TimestampMillisecondArray::from(vec![1]).with_timezone("UTC"));
    let cases = [
        (int(1), texts(["1"]), "`x` is int in the table but string"),
        (texts(["1"]), int(1), "`x` is string in the table but int"),
        (int(1), double(2.5), "cannot hold 2.5 exactly; to make it a double"),
        (long(1), double(f64::NAN), "`x` is long"),
        (long(1), double(2_f64.powi(53)), "cannot hold"),
        (array(Float32Array::from(vec![0.5])), double(0.123456789012), "cannot hold"),
        (decimal(-725, 6, 2), decimal(12345, 18, 4), "`x` is decimal(6,2), which cannot hold 1.2345"),
        (decimal(-725, 6, 2), decimal(10_000_000_000, 18, 4), "column `x`"),
        (array(Float64Array::from(vec![0.5])), long((1 << 53) + 1), "cannot hold 9007199254740993"),
        (
            millis.clone(),
            array(arrow::array::TimestampNanosecondArray::from(vec![1500]).with_timezone("UTC")),
            "cannot hold",
        ),
        (array(TimestampMillisecondArray::from(vec![1])), millis, "`x` is timestamp"),
        (record([("p", int(1))]), record([("p", texts(["1"]))]), "`x.p`"),
        (record([("p", int(1)), ("q", int(1))]), record([("p", int(1))]), "lacks column `x.q`"),
        (record([("p", int(1))]), int(1), "`x`"),
        (decimal(1, 2, 0), decimal(100, 2, 0), "100 is too large"),
    ];
    for (first, second, words) in cases {
        let fixture = Fixture::of(&keyed(TableType::CopyOnWrite), options(&[])).await;
        fixture.write(Operation::Upsert, row("a", first)).await;
        let error = fixture.refusal(Operation::Upsert, row("b", second)).await;
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(&error, words);
    }
}

#[tokio::test]
async fn a_key_column_may_not_change_its_text() {
    let fixture = Fixture::of(&keyed(TableType::CopyOnWrite), options(&[("drawstring.schema.widen", "true")])).await;
    fixture.write(Operation::Upsert, batch_of([("id", int(1))])).await;
    assert_eq!(counts(&fixture.write(Operation::Upsert, batch_of([("id", long(1))])).await), (0, 1, 0));
    for operation in [Operation::Upsert, Operation::Delete] {
        let as_double = batch_of([("id", array(Float64Array::from(vec![1.0])))]);
        assert_mentions(&fixture.refusal(operation, as_double).await, "`id` cannot change");
    }
}

#[tokio::test]
async fn columns_match_by_name_in_any_order_and_case() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
    let shuffled = [("V", texts(["y"])), ("ts", int(2)), ("Part", texts(["p"])), ("ID", texts(["a"]))];
    fixture.write(Operation::Upsert, batch_of(shuffled.clone())).await;
    fixture.write(Operation::Delete, batch_of([("PART", texts(["p"])), ("Id", texts(["b"]))])).await;
    assert_eq!(text(fixture.table.read()).await, ["a p 2 y"]);
    let twice = batch_of(shuffled.into_iter().chain([("v", texts(["z"]))]));
    assert_mentions(&fixture.refusal(Operation::Upsert, twice).await, "twice");
}

#[tokio::test]
async fn a_missing_column_is_null_only_on_request() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    let partial = batch(&[("a", "p", 2, "?")]).project(&[0, 1, 2]).unwrap();
    assert_mentions(&fixture.refusal(Operation::Upsert, partial.clone()).await, "lacks column `v`");
    let filling = fixture.reopen(options(&[("hoodie.write.set.null.for.missing.columns", "true")])).await;
    filling.write(Operation::Upsert, input([partial])).await.unwrap();
    assert_eq!(fixture.rows().await, ["a p 2 null"]);
}

#[tokio::test]
async fn a_first_write_needs_the_tables_special_columns() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let rows = batch(&[("a", "p", 1, "x")]);
    for (kept, missing) in [([1, 2, 3], "`id`"), ([0, 2, 3], "`part`"), ([0, 1, 3], "`ts`")] {
        assert_mentions(&fixture.refusal(Operation::Upsert, rows.project(&kept).unwrap()).await, missing);
    }
}

#[tokio::test]
async fn a_later_batch_may_widen_the_schema_of_earlier_ones() {
    let fixture = Fixture::of(&keyed(TableType::CopyOnWrite), options(&[])).await;
    let wider = batch_of([("id", texts(["b"])), ("x", long(1 << 40)), ("y", texts(["new"]))]);
    fixture.table.write(Operation::Upsert, input([row("a", int(1)), wider])).await.unwrap();
    assert_eq!(sorted_text(fixture.table.read()).await, ["a 1 null", "b 1099511627776 new"]);
}

#[tokio::test]
async fn a_required_column_takes_no_null_and_keeps_its_spelling() {
    let schema = avro(r#"{"name":"x","type":"int","doc":"a count","default":7}"#);
    let fixture = Fixture::of(&keyed(TableType::MergeOnRead).avro_schema(schema), options(&[])).await;
    let null = array(Int32Array::from(vec![None]));
    assert_mentions(
        &fixture.refusal(Operation::Upsert, row("a", null)).await,
        "input row 1: column `x` cannot be null",
    );
    fixture.write(Operation::Upsert, row("a", int(1))).await;
    fixture.write(Operation::Upsert, batch_of([("id", texts(["a"])), ("x", int(2)), ("y", int(3))])).await;
    let last = fixture.table.timeline().await.unwrap().pop().unwrap();
    let recorded = &fixture.table.summary(&last).await.unwrap().unwrap().extra_metadata["schema"];
    assert!(recorded.contains(r#""doc":"a count","default":7},{"name":"y","type":["null","int"]"#), "{recorded}");
    assert_eq!(text(fixture.table.read()).await, ["a 2 3"]);
}

#[tokio::test]
async fn decimals_are_stored_at_their_declared_width() {
    let wide = r#"{"type":"fixed","name":"d","size":8,"logicalType":"decimal","precision":12,"scale":2}"#;
    let short = r#"{"type":"fixed","name":"e","size":2,"logicalType":"decimal","precision":4,"scale":1}"#;
    let schema =
        avro(&format!(r#"{{"name":"x","type":{wide}}},{{"name":"y","type":{{"type":"array","items":{short}}}}}"#));
    let rows = |x, y| {
        let item = Arc::new(Field::new("item", decimal(0, 4, 1).data_type().clone(), true));
        let list = ListArray::new(item, arrow::buffer::OffsetBuffer::from_lengths([1]), decimal(y, 4, 1), None);
        batch_of([("id", texts(["a"])), ("x", decimal(x, 12, 2)), ("y", array(list))])
    };
    for format in ["avro", "parquet"] {
        let spec = keyed(TableType::MergeOnRead).avro_schema(&schema);
        let fixture = Fixture::of(&spec, options(&[("hoodie.logfile.data.block.format", format)])).await;
        fixture.write(Operation::Upsert, rows(310, -9999)).await;
        assert_eq!(text(fixture.table.read()).await, ["a 3.10 [-999.9]"]);
        let stored = footer(&fixture.path().join(&fixture.data_files()[0])).file_metadata().schema_descr_ptr();
        assert_eq!([6, 7].map(|column| stored.column(column).type_length()), [8, 2]);
        fixture.write(Operation::Upsert, rows(-1, 5)).await;
        assert_eq!(text(fixture.table.read()).await, ["a -0.01 [0.5]"]);
    }
}

#[tokio::test]
async fn timestamps_compete_in_one_unit() {
    const MILLIS: i64 = 1_709_618_828_000;
    for table_type in BOTH_TYPES {
        let fixture = Fixture::of(&keyed(table_type).ordering("x"), options(&[])).await;
        let micros = |millis: i64| array(TimestampMicrosecondArray::from(vec![millis * 1000]).with_timezone("+02:00"));
        fixture
            .write(
                Operation::Upsert,
                row("a", array(TimestampMillisecondArray::from(vec![MILLIS]).with_timezone("UTC"))),
            )
            .await;
        fixture.write(Operation::Upsert, row("a", micros(MILLIS + 1000))).await;
        fixture.write(Operation::Upsert, row("a", micros(MILLIS - 1000))).await;
        assert_eq!(fixture.columns(&["x"]).await, ["2024-03-05T06:07:09Z"]);
    }
}

#[tokio::test]
async fn maps_survive_base_files_and_logs() {
    let map = |value: i32| {
        let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
        map.keys().append_value("k");
        map.values().append_value(value);
        map.append(true).unwrap();
        array(map.finish())
    };
    let fixture = Fixture::of(&keyed(TableType::MergeOnRead), options(&[])).await;
    for value in [1, 2] {
        fixture.write(Operation::Upsert, row("a", map(value))).await;
        assert_eq!(fixture.columns(&["x"]).await, [format!("{{k: {value}}}")]);
    }
}

#[tokio::test]
async fn meta_columns_in_the_input_are_replaced() {
    let fixture = Fixture::of(&keyed(TableType::CopyOnWrite), options(&[])).await;
    let stale = array(StringArray::from(vec!["stale"]));
    let rows = batch_of([("_hoodie_commit_time", stale.clone()), ("_hoodie_record_key", stale), ("id", texts(["a"]))]);
    let commit = fixture.write(Operation::Upsert, rows).await;
    assert_eq!(
        fixture.columns(&["_hoodie_commit_time", "_hoodie_record_key"]).await,
        [format!("{} a", commit.instant)]
    );
}

#[tokio::test]
async fn a_write_that_gives_a_column_its_type_conflicts_with_any_other() {
    let nulls = || array(NullArray::new(1));
    for (first, second) in [(int(1), nulls()), (nulls(), int(1)), (int(1), texts(["one"]))] {
        let fixture =
            Fixture::of(&keyed(TableType::CopyOnWrite), options(&[("hoodie.parquet.small.file.limit", "0")])).await;
        fixture.write(Operation::Upsert, row("a", nulls())).await;
        let mut slow = fixture.table.begin().await.unwrap();
        slow.write(Operation::Upsert, input([row("c", second)])).await.unwrap();
        fixture.write(Operation::Upsert, row("b", first)).await;
        assert_eq!(slow.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[tokio::test]
async fn a_dropped_partition_column_has_the_type_of_its_first_values() {
    let spec = keyed(TableType::CopyOnWrite).partition_by(["x"]);
    let fixture = Fixture::of(&spec, options(&[("hoodie.datasource.write.drop.partition.columns", "true")])).await;
    for (id, month) in [("a", 10), ("b", 2)] {
        fixture.write(Operation::Upsert, row(id, int(month))).await;
    }
    assert_eq!(text(fixture.table.read().filter("x < 3".parse().unwrap())).await, ["b 2"]);
}

#[tokio::test]
async fn times_without_a_zone_are_stored_as_hudi_1_0_reads_them_and_come_back_as_given() {
    use arrow::array::TimestampMillisecondArray;
    use arrow::datatypes::DataType;
    use arrow::datatypes::TimeUnit::Microsecond;
    for (table_type, version) in BOTH_TYPES.into_iter().flat_map(|it| [(it, "8"), (it, "9")]) {
        let spec = TableSpec::new("t").table_type(table_type).key(["id"]).ordering("at");
        let settings = [("hoodie.table.version", version), ("hoodie.table.cdc.enabled", "true")];
        let made = Fixture::of(&spec, options(&settings)).await;
        for (id, second) in [("a", 1), ("b", 2), ("a", 4), ("a", 3)] {
            let at = array(TimestampMillisecondArray::from(vec![second * 1000]));
            made.write(Operation::Upsert, batch_of(vec![("id", texts([id])), ("at", at)])).await;
        }
        for service in [None, Some(drawstring::Service::Compaction), Some(drawstring::Service::Clustering)] {
            if let Some(service) = service.filter(|_| table_type == drawstring::TableType::MergeOnRead) {
                made.table.run(&service).await.unwrap();
            }
            let late = made.table.read().filter("at > '1970-01-01 00:00:03'".parse().unwrap());
            assert_eq!(late.schema().await.unwrap().field(1).data_type(), &DataType::Timestamp(Microsecond, None));
            assert_eq!(sorted_text(late).await, ["a 1970-01-01T00:00:04"], "{table_type:?} {version}");
        }
        assert_eq!(made.table.read().cdc().count().await.unwrap(), 3);
        let last = made.table.timeline().await.unwrap().pop().unwrap();
        let stored = made.table.summary(&last).await.unwrap().unwrap().extra_metadata["schema"].clone();
        assert_eq!(stored.contains("local-timestamp-micros"), version == "9", "{stored}");
    }
}
