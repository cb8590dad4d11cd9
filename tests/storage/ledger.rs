//! The table that these tests write. Each row lists the transactions that changed it, so none can vanish unseen.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use drawstring::{Operation, Read, Result, Table, TableSpec, TableType};
use futures::{Stream, TryStreamExt};

use crate::places::Place;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub key: String,
    pub shelf: String,
    pub changes: Vec<String>,
}

impl Row {
    pub fn new(key: &str, shelf: &str, changes: &[&str]) -> Self {
        Self { key: key.into(), shelf: shelf.into(), changes: changes.iter().map(|&change| change.into()).collect() }
    }
}

pub async fn create(place: &Place, table_type: TableType) -> Table {
    let spec = TableSpec::new("ledger").table_type(table_type).key(["key"]).partition_by(["shelf"]);
    Table::create(&place.location, &spec, place.options()).await.unwrap()
}

pub fn input(rows: &[Row]) -> impl Stream<Item = Result<RecordBatch>> + Send + use<> {
    let column =
        |value: fn(&Row) -> String| Arc::new(StringArray::from_iter_values(rows.iter().map(value))) as ArrayRef;
    let batch = RecordBatch::try_from_iter([
        ("key", column(|row| row.key.clone())),
        ("shelf", column(|row| row.shelf.clone())),
        ("changes", column(|row| row.changes.join(" "))),
    ]);
    futures::stream::iter([Ok(batch.unwrap())])
}

pub async fn upsert(table: &Table, rows: &[Row]) {
    table.write(Operation::Upsert, input(rows)).await.unwrap();
}

/// Sorted by key.
pub async fn rows(query: Read) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in query.stream().await?.try_collect::<Vec<_>>().await? {
        let text = |name: &str, row| batch[name].as_string::<i32>().value(row);
        rows.extend((0..batch.num_rows()).map(|row| {
            Row::new(text("key", row), text("shelf", row), &text("changes", row).split_whitespace().collect::<Vec<_>>())
        }));
    }
    rows.sort();
    Ok(rows)
}

pub async fn assert_healthy(table: &Table) {
    let report = drawstring_oracle::check(table.env().store.as_ref(), &Default::default()).await.unwrap();
    assert!(report.is_healthy(), "{report}");
}
