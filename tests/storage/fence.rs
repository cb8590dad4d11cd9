//! The record in the lease: who finishes it, and when nobody may.

use std::sync::Arc;
use std::time::Duration;

use drawstring::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use drawstring::env::lock::{LEASE_PATH, Record};
use drawstring::env::{Decision, PutMode};
use drawstring::format::instant::InstantTime;
use drawstring::object_store::memory::InMemory;
use drawstring::{Commit, ErrorKind, Operation, Options, Result, Table, TableSpec};
use futures::stream;
use serde_json::{Value, json};

const NOTE: &str = ".hoodie/note";

pub fn record_of(path: &str, bytes: Vec<u8>) -> Record {
    let mut record = Record { transition: Default::default(), newest: None, seen: None, needs: None };
    record.transition.create(path.to_owned(), bytes.into());
    record
}

async fn table(options: Options) -> Table {
    let options = options.object_store(Arc::new(InMemory::new()));
    Table::create("s3://lake/t", &TableSpec::new("t").key(["id"]), options).await.unwrap()
}

async fn write(table: &Table) -> Result<Commit> {
    let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    table.write(Operation::Upsert, stream::iter([Ok(rows)])).await
}

async fn leave_lease(table: &Table, decided: Value) {
    let lease = json!({"expired": false, "validUntil": 0, "owner": "dead", "sequence": 3, "decided": decided});
    table.env().store.put(LEASE_PATH, lease.to_string().into(), PutMode::Overwrite).await.unwrap();
}

async fn has_note(table: &Table) -> bool {
    table.env().store.find(NOTE).await.unwrap().is_some_and(|bytes| bytes == "hi")
}

#[tokio::test]
async fn the_next_writer_finishes_a_change_under_any_provider() {
    for provider in ["default", "storage", "in-process"] {
        let table = table(Options::new().set("hoodie.write.lock.provider", provider)).await;
        let mut held = table.env().lock.acquire(Duration::ZERO).await.unwrap();
        assert!(matches!(held.decide(&record_of(NOTE, b"hi".into())).await, Decision::Recorded), "{provider}");
        held.release().await;
        assert!(!has_note(&table).await);
        write(&table).await.unwrap();
        assert!(has_note(&table).await, "{provider}");
    }
}

#[tokio::test]
async fn a_change_is_void_once_another_engine_has_gone_on_without_it() {
    let table = table(Options::new()).await;
    let earlier = write(&table).await.unwrap();
    let later = write(&table).await.unwrap();
    for (newest, stands) in [(Some(earlier.completion), false), (None, true)] {
        let now = table.timeline().await.unwrap().into_iter().filter_map(|instant| instant.completion).max();
        assert!(now >= Some(later.completion.clone()));
        let record = Record { newest: newest.or(now).map(InstantTime::from), ..record_of(NOTE, b"hi".into()) };
        leave_lease(&table, json!(record)).await;
        write(&table).await.unwrap();
        assert_eq!(has_note(&table).await, stands);
    }
}

#[tokio::test]
async fn the_file_that_the_first_release_recorded_is_created() {
    let table = table(Options::new()).await;
    leave_lease(&table, json!({"path": NOTE, "base64": "aGk="})).await;
    write(&table).await.unwrap();
    assert!(has_note(&table).await);
}

#[tokio::test]
async fn a_record_that_reaches_outside_the_tables_own_folder_is_damage() {
    for path in ["data.parquet", ".hoodie/../data.parquet"] {
        let table = table(Options::new()).await;
        leave_lease(&table, json!({"steps": [[{"delete": {"path": path}}]]})).await;
        let error = write(&table).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Damaged && error.to_string().contains(path), "{error}");
    }
}
