use drawstring::{Options, Read, Result, Table};
use drawstring_sim::Rule;
use drawstring_tests::json;
use futures::TryStreamExt;
use serde_json::Value;

pub async fn rows(read: Read) -> Result<Vec<Value>> {
    let stream = read.stream().await?;
    let schema = stream.schema();
    let batches: Vec<_> = stream.try_collect().await?;
    assert!(batches.iter().all(|batch| batch.schema() == schema), "a batch is not in the stream's schema");
    Ok(json::rows(&batches))
}

pub async fn sorted(read: Read) -> Result<Vec<String>> {
    rows(read).await.map(json::canonical)
}

pub async fn open(location: &str, options: &[(&str, &str)]) -> Result<Table> {
    Table::open(location, options.iter().fold(Options::new(), |options, (key, value)| options.set(*key, value))).await
}

pub const NO_PRUNING: (&str, &str) = ("hoodie.enable.data.skipping", "false");
pub const NO_MEMORY: (&str, &str) = ("drawstring.memory.budget.bytes", "1");
pub const HUDI_ISOLATION: (&str, &str) = ("drawstring.isolation", "hudi");

/// The values of one column as JSON, sorted, with spaces between them.
pub async fn column(read: Read, name: &str) -> String {
    let values = rows(read.columns([name])).await.unwrap().into_iter().map(|row| row[name].clone());
    json::canonical(values).join(" ").replace('"', "")
}

pub fn filtered(table: &Table, condition: &str) -> Read {
    table.read().filter(condition.parse().unwrap())
}

pub async fn without_rule(table: &Table, rule: Rule) -> Table {
    Table::open_in(drawstring_sim::plant(table.env().clone(), &[rule]), Options::new()).await.unwrap()
}
