//! What a query asks of storage.

use std::collections::BTreeSet;

use arrow::array::{Float64Array, Int64Array};
use drawstring::{Operation, TableType};
use drawstring_tests::counting::CountingStore;

use crate::support::{BOTH_TYPES, Fixture, array, batch, batch_of, input, options, texts};
use crate::{EVERY_INDEX, assert_agrees, matching, secondary};

/// The rows that pass, the number of requests, and the data folders that were touched. None of those may be listed.
async fn query(fixture: &Fixture, filter: &str) -> (Vec<String>, usize, Vec<String>) {
    let (table, store) = CountingStore::open(fixture.path().to_str().unwrap(), options(&[])).await;
    store.take();
    let rows = matching(table.read(), filter).await;
    let requests = store.take();
    let of_data = || requests.iter().filter(|(_, path)| !path.starts_with(".hoodie"));
    assert!(of_data().all(|(kind, _)| *kind == "get"), "{requests:?}");
    let folders: BTreeSet<_> = of_data().map(|(_, path)| path.split('/').next().unwrap().to_owned()).collect();
    (rows, requests.len(), folders.into_iter().collect())
}

#[tokio::test]
async fn statistics_and_indexes_open_only_the_groups_that_can_match() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture
            .upsert(&[
                ("a", "p", 1, "a"),
                ("z", "p", 2, "z"),
                ("b", "q", 5, "b"),
                ("y", "q", 6, "y"),
                ("m", "r", 9, "m"),
            ])
            .await;
        fixture.upsert(&[("b", "q", 20, "c")]).await;
        assert_eq!(query(&fixture, "ts > 10").await.2, ["q"]);
        assert_eq!(query(&fixture, "v < 'b' OR v IS NULL").await.2, ["p"]);
        assert_eq!(query(&fixture, "id = 'm'").await.2, ["p", "q", "r"]);
        fixture.table.create_index(&secondary("v")).await.unwrap();
        assert_eq!(query(&fixture, "id = 'm'").await.2, ["r"]);
        assert_eq!(query(&fixture, "v = 'c'").await.2, ["q"]);
        assert_eq!(query(&fixture, "v = 'b' AND ts > 0").await.2, [""; 0]);
    }
}

#[tokio::test]
async fn a_commit_reads_no_log_and_no_keys_that_it_still_holds() {
    let settings = [("hoodie.metadata.record.index.enable", "true"), ("hoodie.parquet.small.file.limit", "0")];
    let fixture = Fixture::new(TableType::MergeOnRead, &settings).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "y")]).await;
    let (table, store) = CountingStore::open(fixture.path().to_str().unwrap(), options(&settings)).await;
    let rows = batch(&[("a", "p", 3, "w"), ("a", "p", 2, "loses"), ("b", "p", 4, "z"), ("c", "q", 1, "new")]);
    let time = table.write(Operation::Upsert, input([rows])).await.unwrap().instant;
    let mut read_back = store.take();
    read_back.retain(|(kind, path)| *kind == "get" && path.contains(&time) && !path.starts_with(".hoodie"));
    // The new base file's footer has its statistics.
    assert!(matches!(&read_back[..], [(_, path)] if path.starts_with("q/")), "{read_back:?}");
    assert_agrees(&table, "after the upsert").await;
}

#[tokio::test]
async fn added_columns_nans_and_long_values_never_hide_a_row() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("old", "p", 1, "hi")]).await;
        let long = "z".repeat(10_000);
        for ts in [1, 2] {
            let rows = batch_of([
                ("id", texts(["a", "b"])),
                ("part", texts(["q", "q"])),
                ("ts", array(Int64Array::from(vec![ts, ts]))),
                ("v", texts(["hi", &long])),
                ("c", array(Float64Array::from(vec![8.5, f64::NAN]))),
            ]);
            fixture.write(Operation::Upsert, rows).await;
        }
        assert_agrees(&fixture.table, table_type).await;
        let exact = format!("v = '{long}'");
        for (filter, count) in [("c IS NULL", 1), ("c = 8.5", 1), ("c > 9", 1), ("v = 'hi'", 2), (&exact, 1)] {
            assert_eq!(query(&fixture, filter).await.0.len(), count, "{filter}");
        }
    }
}

/// `DRAWSTRING_PLANNING_FILES=10000` sets the larger table's size; `--nocapture` shows the counts.
#[tokio::test(flavor = "multi_thread")]
async fn planning_requests_do_not_grow_with_the_files() {
    let larger = std::env::var("DRAWSTRING_PLANNING_FILES").map_or(200, |files| files.parse().unwrap());
    let mut counts = Vec::new();
    for files in [larger / 10, larger] {
        let fixture = Fixture::new(TableType::CopyOnWrite, &EVERY_INDEX[..1]).await;
        let names: Vec<_> = (0..files).map(|n| (format!("k{n}"), format!("p{n}"))).collect();
        let rows: Vec<_> = names.iter().map(|(key, part)| (key.as_str(), part.as_str(), 1, "v")).collect();
        fixture.write(Operation::BulkInsert, batch(&rows)).await;
        for filter in ["part = 'p7'", "id = 'k7'"] {
            let (rows, requests, folders) = query(&fixture, filter).await;
            assert_eq!((rows, folders), (vec!["k7 p7 1 v".to_owned()], vec!["p7".to_owned()]));
            println!("{files} files, {filter}: {requests} requests");
            counts.push(requests);
        }
    }
    // A file that outgrows one request is read by ranges instead, which takes two more however large it gets.
    assert!(counts[..2].iter().zip(&counts[2..]).all(|(few, many)| *many <= few + 2), "{counts:?}");
}
