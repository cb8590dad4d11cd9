//! Values keep their meaning when files differ from the table's schema.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Date32Array, Decimal128Array, Float32Array, Float64Array, ListArray, StructArray,
    TimestampMicrosecondArray, TimestampMillisecondArray, TimestampNanosecondArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use drawstring::ErrorKind;
use drawstring::format::schema::list_type;
use parquet::data_type::Int32Type as ParquetInt;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use crate::forge::{Forge, batch, ints, longs, texts};
use crate::support::{column, filtered, rows, sorted};

fn decimal(unscaled: i128, precision: u8, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, scale).unwrap())
}

/// A table with `stored` in a base row and in a log record, whose column `v` then changed to `target`.
fn evolved(stored: &ArrayRef, target: &DataType) -> Forge {
    let row = |id, value: &ArrayRef| batch([("id", ints(&[id])), ("v", value.clone())]);
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", row(1, stored))]);
    forge.commit_records(&row(2, stored));
    let mut change = forge.begin();
    change.set_schema(&row(0, &new_null_array(target, 1)));
    forge.complete(change);
    forge
}

#[tokio::test]
async fn promotions_give_what_java_gives() {
    let utc = |unit| DataType::Timestamp(unit, Some("UTC".into()));
    let cases: Vec<(ArrayRef, DataType, &str)> = vec![
        (ints(&[-7]), DataType::Int64, "-7"),
        (longs(&[Some(1 << 40)]), DataType::Float64, "1099511627776.0"),
        (Arc::new(Float32Array::from(vec![0.1])), DataType::Float64, "0.1"),
        (Arc::new(Float64Array::from(vec![1e7])), DataType::Utf8, "1.0E7"),
        (Arc::new(Float64Array::from(vec![1.005])), DataType::Decimal128(6, 2), "1.01"),
        (ints(&[12]), DataType::Decimal128(6, 2), "12.00"),
        (decimal(-725, 6, 2), DataType::Decimal128(18, 4), "-7.2500"),
        (decimal(1250, 6, 2), DataType::Utf8, "12.50"),
        (Arc::new(Date32Array::from(vec![19787])), DataType::Utf8, "2024-03-05"),
        (texts(&["2024-03-05"]), DataType::Date32, "2024-03-05"),
        (texts(&["hi"]), DataType::Binary, "6869"),
        (Arc::new(BinaryArray::from_vec(vec![b"hi"])), DataType::Utf8, "hi"),
        (
            Arc::new(TimestampMillisecondArray::from(vec![1_709_618_828_000]).with_timezone("UTC")),
            utc(TimeUnit::Microsecond),
            "2024-03-05T06:07:08.000000",
        ),
        (
            Arc::new(TimestampNanosecondArray::from(vec![1_709_618_828_000_001_000]).with_timezone("UTC")),
            utc(TimeUnit::Microsecond),
            "2024-03-05T06:07:08.000001",
        ),
        // Milliseconds under the wrong label, as Hudi wrote them before 1.1.
        (
            Arc::new(TimestampMicrosecondArray::from(vec![1_709_618_828_000]).with_timezone("UTC")),
            utc(TimeUnit::Millisecond),
            "2024-03-05T06:07:08.000000",
        ),
    ];
    for (stored, target, expected) in cases {
        let forge = evolved(&stored, &target);
        let table = forge.open(&[]).await;
        assert_eq!(
            column(table.read(), "v").await,
            format!("{expected} {expected}"),
            "{} as {target}",
            stored.data_type()
        );
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_an_error_and_never_a_null() {
    let cases = [
        (longs(&[Some(1 << 40)]), DataType::Int32),
        (decimal(999_999, 6, 2), DataType::Decimal128(4, 2)),
        (texts(&["soon"]), DataType::Date32),
        (ints(&[1]), DataType::Boolean),
    ];
    for (stored, target) in cases {
        let forge = evolved(&stored, &target);
        let error = rows(forge.open(&[]).await.read()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(error.to_string().contains("g-0_") && error.to_string().contains("column v"), "{error}");
    }
}

#[tokio::test]
async fn structs_evolve_inside_lists() {
    let item = StructArray::from(batch([("gone", ints(&[1, 2])), ("n", ints(&[3, 4]))]));
    let element = Arc::new(Field::new("item", DataType::Struct(item.fields().clone()), true));
    let stored: ArrayRef = Arc::new(ListArray::new(element, OffsetBuffer::from_lengths([2]), Arc::new(item), None));
    let later = vec![Field::new("added", DataType::Utf8, false), Field::new("n", DataType::Int64, true)];
    let forge = evolved(&stored, &list_type(DataType::Struct(later.into()), true));
    let expected = "[{added:null,n:3},{added:null,n:4}]";
    assert_eq!(column(forge.open(&[]).await.read(), "v").await, format!("{expected} {expected}"));
}

#[tokio::test]
async fn a_logged_decimal_may_be_bytes_or_a_wider_fixed() {
    let row = |id, unscaled| batch([("id", ints(&[id])), ("v", decimal(unscaled, 12, 2))]);
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", row(1, 310))]);
    for (id, mut backing) in [(1, json!({"type": "fixed", "name": "wide", "size": 8})), (2, json!({"type": "bytes"}))] {
        backing["logicalType"] = json!("decimal");
        backing["precision"] = json!(12);
        backing["scale"] = json!(2);
        let fields = json!([{"name": "id", "type": "int"}, {"name": "v", "type": backing}]);
        let avro = json!({"type": "record", "name": "forged", "fields": fields}).to_string();
        forge.commit_log(|write| vec![write.records_as(&avro, &row(id, -1))]);
    }
    assert_eq!(column(forge.open(&[]).await.read(), "v").await, "-0.01 -0.01");
}

#[tokio::test]
async fn a_two_level_list_is_a_list() {
    let message = parse_message_type("message m { optional group v (LIST) { repeated int32 array; } }").unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(message), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut values = group.next_column().unwrap().unwrap();
    values.typed::<ParquetInt>().write_batch(&[1, 2], Some(&[2, 2, 1, 0]), Some(&[0, 1, 0, 0])).unwrap();
    values.close().unwrap();
    group.close().unwrap();

    let mut forge = Forge::new(8, &[]);
    let mut write = forge.begin();
    write.set_schema(&batch([("v", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])])))]));
    forge.add_base_file(&mut write, "", "parquet", &file.into_inner().unwrap());
    forge.complete(write);
    assert_eq!(column(forge.open(&[]).await.read(), "v").await, "[1,2] [] null");
}

#[tokio::test]
async fn columns_follow_their_ids_through_a_drop_and_a_rename() {
    let text = |id, name| json!({"id": id, "name": name, "optional": true, "type": "string"});
    let version = |time: u64, columns: &[(i32, &'static str)], inner: [(i32, &'static str); 2]| {
        let mut fields = vec![json!({"id": 5, "name": "id", "optional": true, "type": "int"})];
        fields.extend(columns.iter().map(|(id, name)| text(*id, *name)));
        let inner = json!({"type": "record", "fields": inner.map(|(id, name)| text(id, name))});
        fields.push(json!({"id": 8, "name": "s", "optional": true, "type": inner}));
        json!({"max_column_id": 11, "version_id": time, "type": "record", "fields": fields})
    };
    let row = |id, nick, label| {
        let inner = Arc::new(StructArray::from(batch([("x", texts(&["x"])), ("y", texts(&["y"]))])));
        batch([("id", ints(&[id])), ("nick", texts(&[nick])), ("label", texts(&[label])), ("s", inner)])
    };
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", row(1, "kept", "gone"))]);
    forge.commit_records(&row(2, "kept", "gone"));

    // Drop `label`, rename `nick` to `label`, add a new `nick`, and swap the names in `s`.
    let mut change = forge.begin();
    let before = version(0, &[(6, "nick"), (7, "label")], [(9, "x"), (10, "y")]);
    let after = version(change.time.parse().unwrap(), &[(11, "nick"), (6, "label")], [(10, "x"), (9, "y")]);
    let history = json!({"schemas": [after, before]}).to_string();
    forge.append(&format!(".hoodie/.schema/{0}_{0}.schemacommit", change.time), history.as_bytes());
    change.set_schema(&row(0, "", ""));
    change.metadata.extra_metadata.insert("latest_schema".to_owned(), after.to_string());
    forge.complete(change);

    let table = forge.open(&[]).await;
    let expected = [1, 2].map(|id| format!(r#"{{"id":{id},"label":"kept","nick":null,"s":{{"x":"y","y":"x"}}}}"#));
    assert_eq!(sorted(table.read()).await.unwrap(), expected);
    assert_eq!(
        column(filtered(&table, "label = 'kept' AND nick IS NULL AND s.x = 'y'").read_optimized(), "id").await,
        "1"
    );
}

#[tokio::test]
async fn a_missing_column_has_its_default_in_logs_and_where_it_cannot_be_null() {
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", batch([("id", ints(&[1]))]))]);
    forge.commit_records(&batch([("id", ints(&[2]))]));
    let pair = json!({"type": "record", "name": "pair", "fields": [{"name": "on", "type": "boolean"}]});
    let money = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let fields = json!([
        {"name": "id", "type": "int"},
        {"name": "note", "type": ["string", "null"], "default": "none"},
        {"name": "count", "type": "long", "default": 7},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1},
        {"name": "cost", "type": money, "default": "\u{ff}"},
        {"name": "pairs", "type": {"type": "array", "items": pair}, "default": [{"on": true}]},
        {"name": "rates", "type": {"type": "map", "values": "float"}, "default": {"a": 0.5}},
    ]);
    let mut change = forge.begin();
    let schema = json!({"type": "record", "name": "forged", "fields": fields});
    change.metadata.extra_metadata.insert("schema".to_owned(), schema.to_string());
    forge.complete(change);

    let table = forge.open(&[]).await;
    for (id, note) in [(1, None), (2, Some("none"))] {
        let expected = json!({
            "id": id, "note": note, "count": 7, "day": "1970-01-02", "cost": "-0.01", "pairs": [{"on": true}],
            "rates": {"a": 0.5},
        });
        assert_eq!(rows(filtered(&table, &format!("id = {id} AND count = 7"))).await.unwrap(), [expected]);
    }
    assert_eq!(column(filtered(&table, "count = 7").read_optimized(), "id").await, "1");
}

#[tokio::test]
async fn one_value_proves_that_a_whole_file_has_microseconds() {
    let times = TimestampMicrosecondArray::from(vec![86_400_000_000, 1_709_618_828_000_000]).with_timezone("UTC");
    let mut forge = Forge::new(8, &[]);
    forge.rows_per_group = 1;
    forge.commit_bases(&[("", batch([("id", ints(&[1, 2])), ("v", Arc::new(times))]))]);
    let mut change = forge.begin();
    let millis = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
    change.set_schema(&batch([("id", ints(&[0])), ("v", new_null_array(&millis, 1))]));
    forge.complete(change);
    assert_eq!(column(filtered(&forge.open(&[]).await, "id = 1"), "v").await, "1970-01-02T00:00:00.000000");
}

#[tokio::test]
async fn of_two_overlapping_writes_either_may_add_a_column() {
    let (narrow, wide) = (batch([("id", ints(&[1]))]), batch([("id", ints(&[2])), ("note", texts(&["new"]))]));
    for (slow_rows, quick_rows) in [(&wide, &narrow), (&narrow, &wide)] {
        let mut forge = Forge::new(8, &[]);
        forge.commit_bases(&[("", narrow.clone())]);
        let (mut slow, mut quick) = (forge.begin(), forge.begin());
        let time = quick.time.clone();
        for (write, rows) in [(&mut slow, slow_rows), (&mut quick, quick_rows)] {
            let block = write.records(rows);
            forge.add_log(write, &crate::forge::encode(&[block]));
        }
        forge.complete(quick);
        forge.complete(slow);
        let expected = [r#"{"id":1,"note":null}"#, r#"{"id":2,"note":"new"}"#];
        assert_eq!(sorted(forge.open(&[]).await.read()).await.unwrap(), expected);
        forge.commit_records(&wide);
        assert_eq!(sorted(forge.open(&[]).await.read().as_of(&time)).await.unwrap(), expected);
    }
}
