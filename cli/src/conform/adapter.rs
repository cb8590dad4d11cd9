//! Drawstring's own adapter, over the public API.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use drawstring::env::Env;
use drawstring::{Error, ErrorKind, Options, Service, Table, TableSpec, TableType, Transaction};
use drawstring_model::meaning::{self, Control, KeyScope, MergeMode};
use drawstring_oracle::conform::form::{Record, batch_of};
use drawstring_oracle::conform::trace::{Action, Operation, OrderingType, Row, Setup};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};

pub const CAPABILITIES: &str = "copy_on_write merge_on_read snapshot as_of read_optimized incremental upsert insert \
    bulk_insert delete insert_overwrite insert_overwrite_table delete_partition transactions compaction clustering \
    log_compaction clean archive restore non_blocking global_index metadata_table version_6 decimal renamed_column \
    partial_updates change_capture any_schema";
/// The thresholds that the steps of a trace assume. With inserts in file groups of their own, only the rules about
/// keys and partitions can stop a race.
const OPTIONS: [(&str, &str); 6] = [
    ("drawstring.services", "off"),
    ("hoodie.compact.inline", "false"),
    ("hoodie.parquet.small.file.limit", "0"),
    ("hoodie.clean.commits.retained", "1"),
    ("hoodie.keep.min.commits", "2"),
    ("hoodie.keep.max.commits", "3"),
];
const COLUMNS: [&str; 4] = ["part", "key", "ord", "val"];

/// Gives a table's store, clock and lock.
pub type Connect = Box<dyn Fn(&str, &Options) -> drawstring::Result<Env>>;

struct Adapter {
    isolation: String,
    connect: Connect,
    /// The options that came with the table.
    given: BTreeMap<String, String>,
    /// The table of the current trace.
    created: Option<(Table, Setup)>,
    transactions: BTreeMap<String, Transaction>,
    started: Option<Service>,
    savepoint: Option<String>,
}

/// Answers the requests on stdin.
pub async fn serve(isolation: String, connect: Connect) -> std::io::Result<()> {
    let (given, created, transactions, started, savepoint) = Default::default();
    let mut adapter = Adapter { isolation, connect, given, created, transactions, started, savepoint };
    for line in std::io::stdin().lines() {
        let reply = adapter.answer(&line?).await.unwrap_or_else(|error| match error.kind() {
            ErrorKind::Conflict => json!({"conflict": error.to_string()}),
            _ => json!({"error": error.to_string()}),
        });
        writeln!(std::io::stdout(), "{reply}")?;
    }
    Ok(())
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, why)
}

impl Adapter {
    async fn answer(&mut self, line: &str) -> drawstring::Result<Value> {
        let request: Value = serde_json::from_str(line).map_err(invalid)?;
        let path = request["path"].as_str().unwrap_or_default();
        match request["do"].as_str() {
            Some("hello") => {
                let name = concat!("Drawstring ", env!("CARGO_PKG_VERSION"));
                let strict = (self.isolation == "strict").then_some("strict");
                return Ok(
                    json!({"name": name, "capabilities": Vec::from_iter(CAPABILITIES.split(' ').chain(strict))}),
                );
            }
            Some("read") => return Ok(json!({"rows": self.read(path, &request["query"]).await?})),
            Some(verb @ ("create" | "open")) => {
                let setup = Setup::deserialize(&request["table"]).map_err(invalid)?;
                self.given = Option::deserialize(&request["options"]).map_err(invalid)?.unwrap_or_default();
                self.create(path, setup, &request, verb == "open").await?;
            }
            Some("write") if request.get("rows").is_none() => self.write_records(&request).await?,
            _ => self.act(Action::deserialize(&request).map_err(invalid)?).await?,
        }
        Ok(json!({}))
    }

    fn options(&self) -> Options {
        let options = Options::new().set("drawstring.isolation", &self.isolation);
        let given = self.given.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        OPTIONS.into_iter().chain(given).fold(options, |options, (key, value)| options.set(key, value))
    }

    async fn read(&self, path: &str, query: &Value) -> drawstring::Result<Vec<Row>> {
        let table = Table::open_in((self.connect)(path, &self.options())?, self.options()).await?;
        let mut read = table.read();
        for (flag, value) in query.as_object().into_iter().flatten() {
            read = match (flag.as_str(), value.as_str()) {
                ("as_of", Some(time)) => read.as_of(time),
                ("since", Some(time)) => read.since(time),
                ("until", Some(time)) => read.until(time),
                ("changes", _) => read.cdc(),
                ("read_optimized", _) => read.read_optimized(),
                _ => return Err(invalid(format!("a query with {flag}"))),
            };
        }
        let mut rows = Vec::new();
        for batch in read.stream().await?.try_collect::<Vec<_>>().await? {
            let batch = query["changes"].as_str().map_or(Ok(batch.clone()), |image| images(&batch, image))?;
            let column = |index: usize, kind| arrow::compute::cast(&batch[COLUMNS[index]], &kind).map_err(invalid);
            let texts = [column(0, DataType::Utf8)?, column(1, DataType::Utf8)?];
            let numbers = [column(2, DataType::Int64)?, column(3, DataType::Int64)?];
            rows.extend((0..batch.num_rows()).map(|row| {
                let [part, key] = texts.each_ref().map(|column| column.as_string::<i32>().value(row).to_owned());
                let [ord, val] =
                    numbers.each_ref().map(|column| column.as_primitive::<Int64Type>().iter().nth(row).flatten());
                Row(part, key, ord, val)
            }));
        }
        Ok(rows)
    }

    /// Opens the table instead, if another process has created it.
    async fn create(&mut self, path: &str, setup: Setup, request: &Value, exists: bool) -> drawstring::Result<()> {
        let mode =
            if setup.merge_mode == MergeMode::EventTime { "EVENT_TIME_ORDERING" } else { "COMMIT_TIME_ORDERING" };
        let mut options =
            self.options().set("hoodie.record.merge.mode", mode).set("hoodie.metadata.enable", setup.metadata_table);
        if setup.control == Control::NonBlocking {
            options = options.set("hoodie.write.concurrency.mode", "NON_BLOCKING_CONCURRENCY_CONTROL");
            options = options.set("hoodie.index.type", "BUCKET").set("hoodie.bucket.index.num.buckets", 1);
        } else if setup.key_scope != KeyScope::Partition {
            options = options.set("hoodie.index.type", "GLOBAL_SIMPLE");
            options =
                options.set("hoodie.simple.index.update.partition.path", setup.key_scope == KeyScope::GlobalMoving);
        }
        let table_type = if setup.table_type == meaning::TableType::CopyOnWrite {
            TableType::CopyOnWrite
        } else {
            TableType::MergeOnRead
        };
        let mut fields = [("recordkey", "key"), ("partition", "part"), ("ordering", "ord")];
        // They come last, and so also override what the table's setup implies.
        let given = ["properties", "options"].into_iter().filter_map(|member| request[member].as_object()).flatten();
        for (key, value) in given.filter_map(|(key, value)| Some((key, value.as_str()?))) {
            match fields.iter_mut().find(|(kind, _)| *key == format!("hoodie.table.{kind}.fields")) {
                Some((_, names)) => *names = value,
                None => options = options.set(key, value),
            }
        }
        let [(_, key), (_, partition), (_, ordering)] = fields;
        let spec = TableSpec::new("trace")
            .table_type(table_type)
            .key(key.split(','))
            .partition_by(partition.split_terminator(','))
            .ordering(ordering)
            .avro_schema(request["schema"].as_str().unwrap_or_default());
        (self.transactions, self.started, self.savepoint) = Default::default();
        let env = (self.connect)(path, &options)?;
        let table =
            if exists { Table::open_in(env, options).await? } else { Table::create_in(env, &spec, options).await? };
        self.created = Some((table, setup));
        Ok(())
    }

    /// A write of a trace of version 2.
    async fn write_records(&mut self, request: &Value) -> drawstring::Result<()> {
        let (table, _) = self.created.as_ref().ok_or_else(|| invalid("no table has been created"))?;
        let txn = request["txn"].as_str();
        let mut transaction = match txn {
            Some(txn) => self.transactions.remove(txn).ok_or_else(|| invalid(format!("{txn} has not begun")))?,
            None => table.begin().await?,
        };
        match of_rows(Operation::deserialize(&request["operation"]).map_err(invalid)?) {
            None => {
                transaction
                    .drop_partitions(Vec::<String>::deserialize(&request["partitions"]).map_err(invalid)?)
                    .await?
            }
            Some(operation) => {
                let records = Vec::<Record>::deserialize(&request["records"]).map_err(invalid)?;
                let batch = batch_of(request["schema"].as_str().unwrap_or_default(), &records);
                transaction.write(operation, futures::stream::iter([batch])).await?;
            }
        }
        match txn {
            Some(txn) => _ = self.transactions.insert(txn.to_owned(), transaction),
            None => _ = transaction.commit().await?,
        }
        Ok(())
    }

    async fn act(&mut self, action: Action) -> drawstring::Result<()> {
        let (table, setup) = self.created.as_ref().ok_or_else(|| invalid("no table has been created"))?;
        let mut take =
            |txn: &String| self.transactions.remove(txn).ok_or_else(|| invalid(format!("{txn} has not begun")));
        match action {
            // A time is chosen and published in one hold of the lock.
            Action::ChooseTime { .. } => {}
            Action::Begin { txn, .. } => _ = self.transactions.insert(txn, table.begin().await?),
            Action::Write { txn: Some(txn), operation, rows } => {
                let written = write(take(&txn)?, *setup, operation, &rows).await?;
                self.transactions.insert(txn, written);
            }
            Action::Write { txn: None, operation, rows } => {
                _ = write(table.begin().await?, *setup, operation, &rows).await?.commit().await?
            }
            Action::Commit { txn } => _ = take(&txn)?.commit().await?,
            Action::ScheduleCompaction => _ = table.schedule(&Service::Compaction).await?,
            Action::Compact if !table.execute(&Service::Compaction).await?.is_empty() => {}
            Action::Compact => _ = table.run(&Service::Compaction).await?,
            Action::CompactLogs => _ = table.run(&Service::LogCompaction).await?,
            Action::Cluster => _ = table.run(&Service::Clustering).await?,
            // Executing a plan also completes it, so this goes no further than the plan.
            Action::StartCompaction => _ = table.schedule(self.started.insert(Service::Compaction)).await?,
            Action::StartClustering => _ = table.schedule(self.started.insert(Service::Clustering)).await?,
            Action::Finish => {
                _ = table.execute(&self.started.take().ok_or_else(|| invalid("nothing has started"))?).await?
            }
            Action::Clean => _ = table.run(&Service::Clean).await?,
            Action::Archive => _ = table.run(&Service::Archive).await?,
            Action::Savepoint => {
                let mut reports = table.run(&Service::Savepoint { instant: None, comment: String::new() }).await?;
                self.savepoint = reports.pop().and_then(|report| report.instant);
            }
            Action::Restore => {
                let savepoint = self.savepoint.clone().ok_or_else(|| invalid("there is no savepoint"))?;
                table.run(&Service::Restore(savepoint)).await?;
            }
            Action::Store(_) | Action::Read { .. } => return Err(invalid("that step is not a request")),
        }
        Ok(())
    }
}

/// The rows in the `before` or `after` column of some changes.
fn images(changes: &RecordBatch, image: &str) -> drawstring::Result<RecordBatch> {
    let column = changes.column_by_name(image).ok_or_else(|| invalid(format!("changes have no {image}")))?;
    let present =
        arrow::compute::is_not_null(column).and_then(|is_present| arrow::compute::filter(column, &is_present));
    Ok(present.map_err(invalid)?.as_struct().into())
}

/// `None` for the one operation that takes no rows.
fn of_rows(operation: Operation) -> Option<drawstring::Operation> {
    Some(match operation {
        Operation::Upsert => drawstring::Operation::Upsert,
        Operation::Insert => drawstring::Operation::Insert,
        Operation::BulkInsert => drawstring::Operation::BulkInsert,
        Operation::Delete => drawstring::Operation::Delete,
        Operation::InsertOverwrite => drawstring::Operation::InsertOverwrite,
        Operation::InsertOverwriteTable => drawstring::Operation::InsertOverwriteTable,
        Operation::DeletePartition => return None,
    })
}

async fn write(
    mut transaction: Transaction,
    setup: Setup,
    operation: Operation,
    rows: &[Row],
) -> drawstring::Result<Transaction> {
    let Some(operation) = of_rows(operation) else {
        return transaction.drop_partitions(rows.iter().map(|row| &row.0)).await.map(|()| transaction);
    };
    let ordering_type = if setup.ordering_type == OrderingType::Int { DataType::Int32 } else { DataType::Int64 };
    let ordering =
        arrow::compute::cast(&rows.iter().map(|row| row.2).collect::<Int64Array>(), &ordering_type).map_err(invalid)?;
    let columns: [(&str, ArrayRef); 5] = [
        ("part", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0)))),
        ("key", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.1)))),
        ("ord", ordering),
        ("val", Arc::new(rows.iter().map(|row| row.3).collect::<Int64Array>())),
        ("_hoodie_is_deleted", Arc::new(rows.iter().map(|row| Some(row.3.is_none())).collect::<BooleanArray>())),
    ];
    transaction.write(operation, futures::stream::iter([RecordBatch::try_from_iter(columns).map_err(invalid)])).await?;
    Ok(transaction)
}
