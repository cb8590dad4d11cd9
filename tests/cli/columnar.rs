//! Parquet and Arrow input.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch};
use arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;
use serde_json::json;

use crate::support::Scratch;

fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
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
