//! SQL on tables, through the library.

mod edits;
mod push_down;
mod statements;
mod validators;
mod values;

use drawstring::arrow::util::display::{ArrayFormatter, FormatOptions};
use drawstring::{Options, Result, Rows, Table, TableSpec};
use drawstring_sql::Session;
use futures::TryStreamExt;
use tempfile::TempDir;

const ORDERS: &str = r#"{"type": "record", "name": "orders", "fields": [
    {"name": "id", "type": "long"}, {"name": "shop", "type": "string"}, {"name": "price", "type": ["null", "double"]}]}"#;

/// An empty table, and a session that calls it `orders`.
async fn orders(options: Options) -> (TempDir, Table, Session) {
    let (folder, spec) = (TempDir::new().unwrap(), TableSpec::new("orders").key(["id"]).partition_by(["shop"]));
    let table = Table::create(folder.path().to_str().unwrap(), &spec.avro_schema(ORDERS), options).await.unwrap();
    (folder, table.clone(), Session::new().table("Orders", table))
}

/// Each row's values with spaces between them, sorted.
async fn lines(mut rows: Rows) -> Result<Vec<String>> {
    let (mut lines, style) = (Vec::new(), FormatOptions::new().with_null("null"));
    while let Some(batch) = rows.try_next().await? {
        let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &style).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.sort();
    Ok(lines)
}

async fn run(session: &Session, sql: &str) -> Result<Vec<String>> {
    lines(session.run(sql).await?.1).await
}
