//! What every store must do.

use std::sync::Arc;

use bytes::Bytes;
use drawstring::env::{PutMode, Store, StoreError};
use drawstring::{ErrorKind, Service, Table, TableType};
use futures::{StreamExt, future, stream};

use crate::ledger::{self, Row};
use crate::places::Place;

const ODD_NAMES: [&str; 9] = ["a b", "c+d", "09%3A30", "100%", "city=Zürich", "東京", "x#y?z", "<q>&'r'", "[*]{~}^|"];

#[tokio::test]
async fn disk() {
    contract(Place::disk).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn s3() {
    let address = peer!("S3");
    contract(|| Place::s3(&address)).await;
    lists_in_pages(Place::s3(&address).connect().store).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn azure() {
    let address = peer!("AZURE");
    contract(|| Place::azure(&address)).await;
}

#[cfg(feature = "hdfs")]
#[tokio::test]
#[ignore = "needs tests/extras/run"]
async fn hdfs() {
    let address = peer!("HDFS");
    contract(|| Place::hdfs(&address)).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn other_schemes_reach_the_same_bucket_by_its_endpoint() {
    let place = Place::s3(&peer!("S3"));
    place.connect().store.put("file", "one".into(), PutMode::Create).await.unwrap();
    for scheme in ["s3a", "oss", "cos", "bos"] {
        let location = place.location.replacen("s3", scheme, 1);
        let store = place.clone().at(&format!("{location}/")).connect().store;
        assert_eq!(store.get("file").await.unwrap().bytes, "one");
        assert_eq!(store.location(), location);
    }
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn a_missing_bucket_is_not_an_empty_table() {
    let place = Place::s3(&peer!("S3")).at("s3://misspelt/table");
    let error = Table::open(&place.location, place.options()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Storage && error.to_string().contains("NoSuchBucket"), "{error}");
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn without_conditional_puts_a_table_needs_another_lock() {
    let place = Place::s3(&peer!("S3")).storage("conditional_put", "disabled");
    holds_a_table(place.clone().lock("provider", "in-process"), TableType::CopyOnWrite).await;
    let error = place.connect().lock.acquire(Default::default()).await.err().unwrap();
    assert!(error.to_string().contains("lacks conditional puts"), "{error}");
}

/// The puts that try them are sent together, and MinIO takes a replacement of a file that is not there yet.
#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn the_conditions_are_found_to_hold_on_every_new_table() {
    for _ in 0..40 {
        Place::s3(&peer!("S3")).connect().lock.acquire(Default::default()).await.unwrap().release().await;
    }
}

async fn contract(new_place: impl Fn() -> Place) {
    let place = new_place();
    let store = place.connect().store;
    reads_what_was_put(store.as_ref()).await;
    knows_what_is_absent(store.as_ref()).await;
    lets_one_rival_win(store.as_ref()).await;
    uploads_files_of_any_size(store.as_ref()).await;
    lists_direct_children_by_their_own_names(store.as_ref()).await;
    stays_inside_the_table(store.as_ref()).await;
    holds_a_table(new_place(), TableType::CopyOnWrite).await;
    holds_a_table(new_place(), TableType::MergeOnRead).await;
}

async fn reads_what_was_put(store: &dyn Store) {
    store.put("read/file", "an older content".into(), PutMode::Overwrite).await.unwrap();
    let version = store.put("read/file", "0123456789".into(), PutMode::Overwrite).await.unwrap();
    let object = store.get("read/file").await.unwrap();
    assert_eq!((object.bytes, object.version), ("0123456789".into(), version));
    for (range, expected) in
        [(2..5, "234"), (8..99, "89"), (7..u64::MAX, "789"), (4..4, ""), (10..11, ""), (50..60, "")]
    {
        assert_eq!(store.get_range("read/file", range.clone()).await.unwrap(), expected, "{range:?}");
    }
    let info = store.head("read/file").await.unwrap();
    assert_eq!((info.name.as_str(), info.size), ("file", 10));
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    assert!((info.modified_ms - now_ms).abs() < 60_000, "{info:?}");

    store.put("read/empty", Bytes::new(), PutMode::Create).await.unwrap();
    assert_eq!(store.get("read/empty").await.unwrap().bytes, "");
    assert_eq!(store.get_range("read/empty", 0..8).await.unwrap(), "");
}

async fn knows_what_is_absent(store: &dyn Store) {
    store.put("gone/file", "x".into(), PutMode::Create).await.unwrap();
    store.delete("gone/file").await.unwrap();
    store.delete("gone/file").await.unwrap();
    let absent = StoreError::NotFound("gone/file".into());
    assert_eq!(store.get("gone/file").await.unwrap_err(), absent);
    assert_eq!(store.get_range("gone/file", 0..1).await.unwrap_err(), absent);
    assert_eq!(store.head("gone/file").await.unwrap_err(), absent);
    for folder in ["gone", "never/there"] {
        let listing = store.list(folder).await.unwrap();
        assert!(listing.files.is_empty() && listing.folders.is_empty(), "{listing:?}");
    }
}

/// Races eight puts under one condition, and returns the winner's version.
async fn race(store: &dyn Store, round: &str, mode: PutMode) -> String {
    let content = |rival: usize| Bytes::from(format!("{round} {rival}"));
    let outcomes = future::join_all((0..8).map(|rival| store.put("race/file", content(rival), mode.clone()))).await;
    let refusals = outcomes.iter().filter(|outcome| matches!(outcome, Err(StoreError::Precondition(_))));
    assert_eq!(refusals.count(), 7, "{outcomes:?}");
    let winner = outcomes.iter().position(Result::is_ok).unwrap();
    assert_eq!(store.get("race/file").await.unwrap().bytes, content(winner));
    outcomes[winner].clone().unwrap()
}

async fn lets_one_rival_win(store: &dyn Store) {
    let mut version = race(store, "create", PutMode::Create).await;
    if !store.is_file_system() {
        for round in ["first", "second", "third"] {
            version = race(store, round, PutMode::Replace(version)).await;
        }
    }
    if !store.is_local() {
        let mut modes = Vec::new();
        for content in ["older", "newer"] {
            modes
                .push(PutMode::Replace(store.prepare_replacement("race/file", content.into()).await.unwrap().unwrap()));
            store.put("race/file", content.into(), modes.last().unwrap().clone()).await.unwrap();
        }
        let late = store.put("race/file", "older".into(), modes.remove(0)).await;
        assert!(matches!(late, Err(StoreError::Precondition(_))), "{late:?}");
        assert_eq!(store.get("race/file").await.unwrap().bytes, "newer");
    }
}

async fn uploads_files_of_any_size(store: &dyn Store) {
    let mut content = vec![0; 17 << 20];
    fastrand::Rng::with_seed(1).fill(&mut content);
    let content = Bytes::from(content);
    for (size, step) in [(0, 1), (1000, 300), (content.len(), 3_000_001), (content.len(), content.len())] {
        let mut upload = store.upload("uploaded").await.unwrap();
        for start in (0..size).step_by(step) {
            upload.write(content.slice(start..size.min(start + step))).await.unwrap();
        }
        upload.finish().await.unwrap();
        assert!(store.get("uploaded").await.unwrap().bytes == content[..size], "{size} bytes in steps of {step}");
        store.delete("uploaded").await.unwrap();
    }
}

async fn lists_direct_children_by_their_own_names(store: &dyn Store) {
    store.put("list-neighbour/file", "x".into(), PutMode::Create).await.unwrap();
    for name in ODD_NAMES {
        store.put(&format!("list/{name}/{name}"), name.into(), PutMode::Create).await.unwrap();
        store.put(&format!("list/{name}.txt"), name.into(), PutMode::Create).await.unwrap();
        assert_eq!(store.get(&format!("list/{name}/{name}")).await.unwrap().bytes, name);
        assert_eq!(store.list_deep(&format!("list/{name}")).await.unwrap(), [name]);
    }
    let mut names = ODD_NAMES;
    names.sort_unstable();
    let listing = store.list("list").await.unwrap();
    assert_eq!(listing.folders, names);
    let files: Vec<_> = listing.files.into_iter().map(|file| (file.name, file.size)).collect();
    assert_eq!(files, names.map(|name| (format!("{name}.txt"), name.len() as u64)));
    assert!(store.list("").await.unwrap().folders.contains(&"list".to_owned()));
    for name in ODD_NAMES {
        store.delete(&format!("list/{name}.txt")).await.unwrap();
    }
    assert_eq!(store.list("list").await.unwrap().files, []);
}

async fn lists_in_pages(store: Arc<dyn Store>) {
    let names: Vec<_> = (0..1005).map(|number| format!("{number:04}")).collect();
    let put = async |name: &String| store.put(&format!("many/{name}"), Bytes::new(), PutMode::Overwrite).await.unwrap();
    put(&names[0]).await;
    assert!(store.list("many").await.unwrap().atomic);
    stream::iter(&names).map(put).buffer_unordered(8).count().await;
    let listing = store.list("many").await.unwrap();
    assert!(!listing.atomic);
    assert_eq!(listing.files.into_iter().map(|file| file.name).collect::<Vec<_>>(), names);
}

async fn stays_inside_the_table(store: &dyn Store) {
    for path in ["../outside", "inside/../../outside", "/outside"] {
        assert!(matches!(store.get(path).await, Err(StoreError::Failed { .. })), "{path}");
    }
}

async fn holds_a_table(place: Place, table_type: TableType) {
    let table = ledger::create(&place.clone().set("hoodie.clean.commits.retained", 1), table_type).await;
    let mut rows: Vec<_> = ODD_NAMES.iter().map(|name| Row::new(name, &format!("odd/{name}"), &[])).collect();
    rows.sort();
    for change in ["first", "second", "third"] {
        rows.iter_mut().for_each(|row| row.changes.push(change.into()));
        ledger::upsert(&table, &rows).await;
    }
    if table_type == TableType::MergeOnRead {
        assert_eq!(table.run(&Service::Compaction).await.unwrap().len(), 1);
    }
    table.run(&Service::Clean).await.unwrap();
    let reopened = Table::open(&place.location, place.options()).await.unwrap();
    assert_eq!(ledger::rows(reopened.read()).await.unwrap(), rows);
    ledger::assert_healthy(&reopened).await;
}
