//! Files with the index of a pandas frame.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use crate::support::Scratch;

/// A Parquet file whose note has `index` as its `index_columns`.
pub fn frame(columns: &[(&str, &[i64])], index: &str) -> Vec<u8> {
    let columns = columns.iter().map(|(name, values)| (name, Arc::new(Int64Array::from(values.to_vec())) as ArrayRef));
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let note = KeyValue::new("pandas".to_owned(), format!(r#"{{"index_columns": {index}}}"#));
    let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![note])).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_named_range_is_a_column() {
    let scratch = Scratch::new();
    let range = r#"[{"kind": "range", "name": "id", "start": 7, "stop": 0, "step": -3}]"#;
    scratch.save("whole/a.parquet", frame(&[("n", &[10, 20, 30])], range));
    scratch.run("write t whole --key id").succeeds();
    assert_eq!(scratch.csv("t --columns id,n"), "1,30 4,20 7,10");
    scratch.save("part.parquet", frame(&[("n", &[10, 20])], range));
    scratch.run("write t part.parquet").ends(2, &["reset_index()"]);
    scratch.run("bootstrap b whole").ends(2, &["`id` as an index of pandas"]);
}

#[test]
fn row_numbers_are_no_column() {
    let scratch = Scratch::new();
    let filtered = frame(&[("id", &[1, 2]), ("__index_level_0__", &[5, 9])], r#"["__index_level_0__"]"#);
    scratch.save("source/a.parquet", &filtered);
    for (table, line) in [("t", "write t source --key id"), ("b", "bootstrap b source --key id")] {
        scratch.run(line).succeeds();
        assert_eq!(scratch.csv(table), "1 2");
    }
}
