//! What everyday work costs on an object store, and that what a handle keeps to save requests is never stale.

use std::sync::Arc;

use drawstring::env::PutMode;
use drawstring::{Filter, MetadataIndex, Operation, Options, Service, Table, TableType};
use drawstring_tests::distant::{Cost, DistantStore};

use crate::support::*;

async fn create(store: &Arc<DistantStore>, table_type: TableType) -> Table {
    Table::create_in(store.env(), &spec(table_type), Options::new()).await.unwrap()
}

async fn open(store: &Arc<DistantStore>) -> Table {
    Table::open_in(store.env(), Options::new()).await.unwrap()
}

/// Writes a row into each partition.
async fn upsert(table: &Table, partitions: usize, ts: i64) {
    let names: Vec<_> = (0..partitions).map(|number| (format!("k{number}"), format!("p{number}"))).collect();
    let rows: Vec<Row<'_>> = names.iter().map(|(key, part)| (key.as_str(), part.as_str(), ts, "x")).collect();
    table.write(Operation::Upsert, input([batch(&rows)])).await.unwrap();
}

async fn expect_key(table: &Table, ts: i64) {
    let query = table.read().filter(Filter::parse("id = 'k1'").unwrap()).columns(["id", "ts"]);
    assert_eq!(sorted_text(query).await, [format!("k1 {ts}")]);
}

#[track_caller]
fn assert_within(cost: Cost, requests: usize, in_a_row: u128) {
    assert!(cost.requests.len() <= requests && cost.in_a_row <= in_a_row, "{cost:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_key_is_read_and_written_in_few_round_trips() {
    for table_type in BOTH_TYPES {
        let store = DistantStore::new();
        let table = create(&store, table_type).await;
        for ts in 1..=32 {
            upsert(&table, 4, ts).await;
        }
        assert_within(store.cost_of(async { expect_key(&open(&store).await, 32).await }).await, 81, 6);
        expect_key(&table, 32).await;
        assert_within(store.cost_of(expect_key(&table, 32)).await, 2, 1);
        assert_within(store.cost_of(upsert(&table, 4, 33)).await, 63, 12);
        assert_within(store.cost_of(async { upsert(&open(&store).await, 4, 34).await }).await, 143, 15);
    }
}

#[tokio::test(start_paused = true)]
async fn the_services_add_few_round_trips_to_an_upsert() {
    for (table_type, mean) in BOTH_TYPES.into_iter().zip([20, 27]) {
        let store = DistantStore::new();
        let table = create(&store, table_type).await;
        for ts in 1..=31 {
            upsert(&table, 4, ts).await;
        }
        let upserts = async {
            for ts in 32..42 {
                upsert(&open(&store).await, 4, ts).await;
            }
        };
        assert_within(store.cost_of(upserts).await, 2000, 10 * mean);
    }
}

#[tokio::test(start_paused = true)]
async fn large_files_are_fetched_once_if_the_cache_on_disk_has_room() {
    let (store, mut rng) = (DistantStore::new(), fastrand::Rng::with_seed(0));
    let mut noise = || String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(3000));
    let texts: Vec<_> = (0..1000).map(|number| (format!("k{number:03}"), noise())).collect();
    let rows: Vec<Row<'_>> = texts.iter().map(|(key, text)| (key.as_str(), "p", 1, text.as_str())).collect();
    create(&store, TableType::CopyOnWrite).await.write(Operation::Upsert, input([batch(&rows)])).await.unwrap();
    let expected: Vec<_> = texts.iter().map(|(key, text)| format!("{key} {text}")).collect();

    for (bytes, has_room) in [(0, false), (1 << 20, false), (4 << 20, true)] {
        let options = Options::new().set("drawstring.cache.disk.bytes", bytes);
        let table = Table::open_in(store.env(), options).await.unwrap();
        let scan = async || assert!(sorted_text(table.read().columns(["id", "v"])).await == expected);
        scan().await;
        assert_eq!(store.cost_of(scan()).await.requests.len() == 2, has_room, "{bytes} bytes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_clean_waits_for_archival_unless_a_retention_was_chosen() {
    for (retained, files_after_twenty) in [("10", 20), ("9", 10)] {
        let store = DistantStore::new();
        let retention = Options::from_iter([("hoodie.clean.commits.retained", retained)]);
        let table = Table::create_in(store.env(), &spec(TableType::CopyOnWrite), retention).await.unwrap();
        let mut counts = Vec::new();
        for ts in 1..=31 {
            upsert(&table, 1, ts).await;
            let files = store.env().store.list("p0").await.unwrap().files;
            counts.push(files.iter().filter(|file| file.name.ends_with(".parquet")).count());
        }
        assert_eq!(counts[19], files_after_twenty);
        assert_eq!(counts[30], retained.parse::<usize>().unwrap() + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn many_partitions_are_loaded_and_scanned_side_by_side() {
    for table_type in BOTH_TYPES {
        let store = DistantStore::new();
        assert_within(store.cost_of(async { upsert(&create(&store, table_type).await, 200, 1).await }).await, 473, 35);
        let scan = async { assert_eq!(sorted_text(open(&store).await.read()).await.len(), 200) };
        assert_within(store.cost_of(scan).await, 212, 8);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_sees_what_others_commit_restore_and_create_anew() {
    for table_type in BOTH_TYPES {
        let store = DistantStore::new();
        let (writer, reader) = (create(&store, table_type).await, open(&store).await);
        upsert(&writer, 2, 1).await;
        expect_key(&reader, 1).await;
        let saved = writer.run(&Service::Savepoint { instant: None, comment: String::new() }).await.unwrap();
        upsert(&writer, 2, 2).await;
        expect_key(&reader, 2).await;
        writer.run(&Service::Restore(saved[0].instant.clone().unwrap())).await.unwrap();
        expect_key(&reader, 1).await;

        writer.drop_index("column_stats").await.unwrap();
        expect_key(&reader, 1).await;
        writer.create_index(&MetadataIndex::ColumnStats).await.unwrap();
        expect_key(&reader, 1).await;

        let files = store.env().store;
        for path in files.list_deep("").await.unwrap() {
            files.delete(&path).await.unwrap();
        }
        upsert(&create(&store, table_type).await, 2, 3).await;
        expect_key(&reader, 3).await;
    }
}

#[tokio::test(start_paused = true)]
async fn eight_writers_take_turns_at_the_services_and_warn_of_nothing() {
    for (table_type, in_a_row) in BOTH_TYPES.into_iter().zip([28, 33]) {
        let store = DistantStore::new();
        upsert(&create(&store, table_type).await, 8, 0).await;
        let writer = async |number: usize| {
            let (table, key, partition) = (open(&store).await, format!("k{number}"), format!("p{number}"));
            for ts in 1..=8 {
                let commit = table.write(Operation::Upsert, input([batch(&[(&key, &partition, ts, "x")])])).await;
                assert_eq!(commit.unwrap().warnings, [""; 0]);
            }
        };
        let cost = store.cost_of(futures::future::join_all((0..8).map(writer))).await;
        assert!(cost.in_a_row <= 64 * in_a_row, "{}", cost.in_a_row);
        let table = open(&store).await;
        assert_eq!(sorted_text(table.read().columns(["ts"])).await, ["8"; 8]);
        assert!(store.env().store.list(".hoodie/timeline/history").await.unwrap().files.len() > 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_upsert_opens_only_the_files_whose_keys_reach_its_own() {
    let store = DistantStore::new();
    let table = create(&store, TableType::CopyOnWrite).await;
    for number in 10..50 {
        table.write(Operation::BulkInsert, input([batch(&[(&format!("k{number}"), "p", 1, "x")])])).await.unwrap();
    }
    let update = async {
        let commit = open(&store).await.write(Operation::Upsert, input([batch(&[("k20", "p", 2, "y")])])).await;
        assert_eq!(counts(&commit.unwrap()), (0, 1, 0));
    };
    let requests = store.cost_of(update).await.requests;
    assert_eq!(requests.iter().filter(|request| request.contains("get_range p/")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_clean_before_archival_lists_recent_partitions_and_a_sample_of_the_others() {
    let store = DistantStore::new();
    let (table, files) = (create(&store, TableType::CopyOnWrite).await, store.env().store);
    upsert(&table, 300, 0).await;
    for ts in 1..=36 {
        upsert(&table, 1, ts).await;
    }
    let mut given_up = table.begin().await.unwrap();
    given_up.write(Operation::Upsert, input([batch(&[("k", "new", 1, "x")])])).await.unwrap();
    let late = format!("new/{}", files.list("new").await.unwrap().files.pop().unwrap().name);
    let bytes = files.get(&late).await.unwrap().bytes;
    given_up.abort().await;
    files.put(&late, bytes, PutMode::Create).await.unwrap();

    let until_archival = async {
        for ts in 37..=41 {
            upsert(&table, 1, ts).await;
        }
    };
    let requests = store.cost_of(until_archival).await.requests;
    assert!((200..220).contains(&requests.iter().filter(|request| request.contains("list p")).count()));
    assert_eq!(files.list("p0").await.unwrap().files.iter().filter(|it| it.name.ends_with(".parquet")).count(), 11);
    assert!(late.ends_with(".parquet") && files.find(&late).await.unwrap().is_none());
}

#[tokio::test]
async fn a_refused_write_does_not_even_try_the_stores_conditions() {
    let options = Options::new().object_store(Arc::new(drawstring::object_store::memory::InMemory::new()));
    let created = Table::create("memory://lake/t", &spec(TableType::CopyOnWrite), options.clone()).await.unwrap();
    let files = &created.env().store;
    files.delete(".hoodie/.locks/drawstring.probe").await.unwrap();
    let table = Table::open("memory://lake/t", options).await.unwrap();
    let keyless = batch(&[("k", "p", 1, "x")]).project(&[1, 2, 3]).unwrap();
    table.write(Operation::Upsert, input([keyless])).await.unwrap_err();
    assert_eq!(files.list_deep(".hoodie/.locks").await.unwrap(), [""; 0]);
    upsert(&table, 1, 1).await;
    assert!(files.find(".hoodie/.locks/drawstring.probe").await.unwrap().is_some());
}
