//! What only a Rust program can hand over: its own object store, Arrow schemas, and typed filters and times.

use std::error::Error as _;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use drawstring::object_store::ObjectStore;
use drawstring::object_store::memory::InMemory;
use drawstring::{ErrorKind, Filter, Operation, Options, Service, Table, TableSpec, TableType, Time};
use futures::TryStreamExt;

use crate::support::*;

#[tokio::test]
async fn writers_share_a_table_in_their_own_object_store() {
    for table_type in BOTH_TYPES {
        let store: Arc<dyn ObjectStore> = Arc::new(InMemory::new());
        let skew = "hoodie.time.generator.max_expected_clock_skew_ms";
        let options = || Options::new().object_store(store.clone()).set(skew, 1);
        let table = Table::create("memory://lake/a b/t", &spec(table_type), options()).await.unwrap();
        let write = async |ts| {
            let other = Table::open("memory://lake/a b/t", options()).await.unwrap();
            other.write(Operation::Upsert, input([batch(&[("k", "p", ts, "x")])])).await.unwrap()
        };
        futures::future::join_all((1..=4).map(write)).await;
        table.run(&Service::Clean).await.unwrap();
        assert_eq!(sorted_text(table.read().columns(["id", "ts"])).await, ["k 4"]);
        assert_eq!(table.check_metadata().await.unwrap(), [""; 0]);
        let stored: Vec<_> = store.list(None).try_collect().await.unwrap();
        assert!(stored.iter().any(|file| file.location.as_ref() == "a b/t/.hoodie/hoodie.properties"));
    }
}

#[tokio::test]
async fn a_failure_of_the_disk_keeps_the_systems_error() {
    let folder = tempfile::tempdir().unwrap();
    let too_long = folder.path().join("x".repeat(300));
    let error = Table::open(too_long.to_str().unwrap(), Options::new()).await.unwrap_err();
    let cause = error.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert_eq!((error.kind(), cause.kind()), (ErrorKind::Storage, std::io::ErrorKind::InvalidFilename));
}

#[tokio::test]
async fn an_arrow_schema_gives_the_types_that_a_write_would() {
    let seen = |unit| Field::new("seen", DataType::Timestamp(unit, Some("UTC".into())), true);
    let given = Schema::new(vec![Field::new("id", DataType::Int16, false), seen(TimeUnit::Nanosecond)]);
    let made = Fixture::of(&TableSpec::new("t").key(["id"]).arrow_schema(&given), options(&[])).await;
    let types = |schema: &Schema| Vec::from_iter(schema.fields().iter().map(|it| it.data_type().clone()));
    let expected = Schema::new(vec![Field::new("id", DataType::Int32, false), seen(TimeUnit::Microsecond)]);
    assert_eq!(types(&made.table.schema().await.unwrap().unwrap()), types(&expected));

    let odd = TableSpec::new("t").arrow_schema(&Schema::new(vec![Field::new("a b", DataType::Utf8, true)]));
    let location = made.path().with_file_name("odd");
    assert_mentions(&Table::create(location.to_str().unwrap(), &odd, Options::new()).await.unwrap_err(), "a b");
    assert!(!location.exists());
}

#[tokio::test]
async fn a_value_in_a_filter_stays_a_value() {
    let made = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let sly = "x' OR 'a' = 'a";
    made.upsert(&[("a", "p", 1, sly), ("b", "p", 2, "x"), ("c", "p", 3, "y")]).await;
    let ids = async |filter| sorted_text(made.table.read().filter(filter).columns(["id"])).await;
    assert_eq!(ids(Filter::column("v").eq(sly)).await, ["a"]);
    assert_eq!(ids(Filter::column("ts").gt(2.5).or(!Filter::column("v").is_in(["x", "y"]))).await, ["a", "c"]);
}

#[tokio::test]
async fn a_typed_time_means_the_same_in_every_zone_of_the_timeline() {
    for zone in ["UTC", "Asia/Tokyo", "America/Los_Angeles"] {
        let made = Fixture::new(TableType::CopyOnWrite, &[("drawstring.timeline.zone", zone)]).await;
        made.upsert(&[("a", "p", 1, "x")]).await;
        let between = Time::from(std::time::SystemTime::now());
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        made.upsert(&[("b", "p", 1, "x")]).await;
        assert_eq!(sorted_text(made.table.read().as_of(between).columns(["id"])).await, ["a"], "{zone}");
        assert_eq!(sorted_text(made.table.read().since(between).columns(["id"])).await, ["b"], "{zone}");
    }
}
