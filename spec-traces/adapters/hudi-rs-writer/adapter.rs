//! Conformance adapter for the writer of hudi-rs, the `hudi` crate.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use hudi::config::table::TableTypeValue;
use hudi::table::{HoodieKey, Table};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Row = (String, String, Option<i64>, Option<i64>);

const CAPABILITIES: &str = "copy_on_write merge_on_read upsert insert bulk_insert delete insert_overwrite \
    insert_overwrite_table compaction global_index metadata_table";

struct Trace {
    table: Table,
    setup: Value,
    /// Where each key was last written.
    partitions: HashMap<String, String>,
}

async fn create(request: &Value) -> Result<Trace> {
    let setup = request["table"].clone();
    let is_cow = setup["type"] == "copy_on_write";
    let table = Table::create(request["path"].as_str().ok_or("no path")?)
        .with_table_name("trace")
        .with_table_type(if is_cow { TableTypeValue::CopyOnWrite } else { TableTypeValue::MergeOnRead })
        .with_record_key_fields(["key"])
        .with_partition_fields(["part"])
        .with_ordering_fields((setup["merge_mode"] == "event_time").then_some("ord"))
        .with_hive_style_partitioning(false)
        .with_metadata_table_enabled(setup["metadata_table"] == true)
        .create()
        .await?;
    Ok(Trace { table, setup, partitions: HashMap::new() })
}

fn batch(rows: &[Row], setup: &Value) -> Result<RecordBatch> {
    let ordering_type = if setup["ordering_type"] == "int" { DataType::Int32 } else { DataType::Int64 };
    let columns: [(&str, ArrayRef); 5] = [
        ("part", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0)))),
        ("key", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.1)))),
        ("ord", arrow::compute::cast(&Int64Array::from_iter(rows.iter().map(|row| row.2)), &ordering_type)?),
        ("val", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.3)))),
        ("_hoodie_is_deleted", Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.3.is_none()))))),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
}

async fn write(Trace { table, setup, partitions }: &mut Trace, request: &Value) -> Result<Value> {
    let rows: Vec<Row> = serde_json::from_value(request["rows"].clone())?;
    let changes_partition = |row: &Row| partitions.insert(row.1.clone(), row.0.clone()).is_some_and(|old| old != row.0);
    if rows.iter().any(changes_partition) && setup["key_scope"] != "global_moving" {
        return Ok(json!({"unsupported": "its index is always global, and moves rows"}));
    }
    let (input, is_global) = ([batch(&rows, setup)?], setup["key_scope"] != "partition");
    let key = |row: Row| HoodieKey { record_key: row.1, partition_path: if is_global { String::new() } else { row.0 } };
    match request["operation"].as_str() {
        Some("upsert") => table.upsert(input).await?,
        Some("insert" | "bulk_insert") => table.append(input).await?,
        Some("delete") => table.delete_keys(rows.into_iter().map(key)).await?,
        Some("insert_overwrite") => table.dynamic_partition_overwrite(input).await?,
        Some("insert_overwrite_table") => table.overwrite(input).await?,
        _ => return Ok(json!({"unsupported": request["operation"]})),
    };
    Ok(json!({}))
}

async fn answer(current: &mut Option<Trace>, line: &str) -> Result<Value> {
    let request: Value = serde_json::from_str(line)?;
    match (request["do"].as_str(), current.as_mut()) {
        (Some("hello"), _) => {
            return Ok(json!({"name": "hudi-rs 0.6.0-rc.1", "capabilities": Vec::from_iter(CAPABILITIES.split(' '))}));
        }
        (Some("create"), _) => *current = Some(create(&request).await?),
        (Some("write"), Some(trace)) => return write(trace, &request).await,
        (Some("compact"), Some(trace)) => _ = trace.table.compact().await?,
        _ => return Ok(json!({"unsupported": request["do"]})),
    }
    Ok(json!({}))
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut current = None;
    for line in std::io::stdin().lines() {
        let reply = answer(&mut current, &line?).await;
        println!("{}", reply.unwrap_or_else(|error| json!({"error": error.to_string()})));
    }
    Ok(())
}
