//! Moves money between two accounts in one transaction. The argument is the table's path or URL.

use std::sync::Arc;

use drawstring::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use drawstring::{ErrorKind, Filter, Operation, Options, Table, TableSpec, WriteOptions};
use futures::stream;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let location = std::env::args().nth(1).ok_or("give the table's location")?;
    let table = match Table::create(&location, &TableSpec::new("accounts").key(["name"]), Options::new()).await {
        Err(error) if error.kind() == ErrorKind::TableExists => Table::open(&location, Options::new()).await?,
        created => created?,
    };
    let names: ArrayRef = Arc::new(StringArray::from(vec!["checking", "savings"]));
    let opening = RecordBatch::try_from_iter([("name", names), ("balance", Arc::new(Int64Array::from(vec![100, 0])))])?;
    // A second run finds this version committed, and leaves the balances as they are.
    let once = table.with(WriteOptions::new().app_version("opening", 1));
    once.write(Operation::Upsert, stream::iter([Ok(opening)])).await?;

    let mut transaction = table.with(WriteOptions::new().serializable()).begin().await?;
    transaction.update("balance = balance - 60".parse()?, Some(Filter::column("name").eq("checking"))).await?;
    transaction.update("balance = balance + 60".parse()?, Some(Filter::column("name").eq("savings"))).await?;
    if transaction.read().filter("balance < 0".parse()?).count().await? > 0 {
        transaction.abort().await;
        println!("refused: an account would be overdrawn");
    } else {
        println!("moved 60 in commit {}", transaction.commit().await?.instant);
    }
    Ok(())
}
