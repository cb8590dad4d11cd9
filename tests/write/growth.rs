//! A query of the past costs what its range holds, however much lies before it.

use drawstring::{ErrorKind, Operation, Options, Read, Service, TableType};
use drawstring_tests::counting::CountingStore;

use crate::support::*;

const SHORT_TIMELINE: Settings<'_> =
    &[("hoodie.keep.min.commits", "3"), ("hoodie.keep.max.commits", "4"), ("hoodie.clean.commits.retained", "2")];

/// The rows of a query from a new handle, and how often it reads a file whose path has `part`.
async fn rows_and_reads(fixture: &Fixture, part: &str, query: impl FnOnce(Read) -> Read) -> (Vec<String>, usize) {
    let (table, store) = CountingStore::open(fixture.path().to_str().unwrap(), Options::new()).await;
    let rows = sorted_text(query(table.read())).await;
    let is_counted =
        |(kind, path): &&(&str, String)| *kind == "get" && path.contains(part) && !path.contains("metadata");
    (rows, store.take().iter().filter(is_counted).count())
}

#[tokio::test]
async fn a_change_query_reads_each_log_a_few_times() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[("hoodie.table.cdc.enabled", "true")]).await;
    let first = fixture.upsert(&[("a", "p", 0, "x")]).await;
    for ts in 1..=40 {
        fixture.upsert(&[("a", "p", ts, "x")]).await;
    }
    let (changes, reads) = rows_and_reads(&fixture, ".log.", |read| read.cdc().since(&first.completion)).await;
    assert_eq!(changes.len(), 40);
    assert!((40..=4 * 40).contains(&reads), "{reads}");
}

#[tokio::test]
async fn time_travel_does_not_decode_the_history_before_its_time() {
    let fixture = Fixture::of(&spec(TableType::CopyOnWrite), SHORT_TIMELINE.iter().copied().collect()).await;
    let mut commits = Vec::new();
    for ts in 0..12 {
        commits.push(fixture.upsert(&[("a", "p", ts, "x")]).await);
    }
    let history = std::fs::read_dir(fixture.path().join(".hoodie/timeline/history")).unwrap();
    let files =
        history.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "parquet"));
    let oldest = files.min().unwrap();
    let mut bytes = std::fs::read(&oldest).unwrap();
    bytes[4..200].fill(0xff);
    std::fs::write(oldest, bytes).unwrap();

    let table = fixture.reopen(Options::new()).await;
    assert_eq!(sorted_text(table.read().as_of(&commits[10].instant).columns(["ts"])).await, ["10"]);
    assert_eq!(table.history().await.unwrap_err().kind(), ErrorKind::Damaged);
}

#[tokio::test]
async fn an_incremental_query_is_refused_if_a_pruned_write_completed_after_its_start() {
    let fixture = Fixture::new(TableType::CopyOnWrite, SHORT_TIMELINE).await;
    fixture.upsert(&[("first", "p0", 0, "x")]).await;
    let mut slow = fixture.table.begin().await.unwrap();
    slow.write(Operation::Upsert, input([batch(&[("slow", "p1", 0, "x")])])).await.unwrap();
    let start = fixture.upsert(&[("quick", "p2", 0, "x")]).await.completion;
    slow.commit().await.unwrap();
    for ts in 0..5 {
        fixture.upsert(&[("late", "p3", ts, "x")]).await;
    }
    fixture.table.run(&Service::Archive).await.unwrap();
    assert_eq!(sorted_text(fixture.table.read().since(&start).columns(["id"])).await, ["late", "slow"]);

    std::fs::remove_dir_all(fixture.path().join(".hoodie/timeline/history")).unwrap();
    let table = fixture.reopen(Options::new()).await;
    assert_eq!(table.read().since(&start).count().await.unwrap_err().kind(), ErrorKind::Cleaned);
    assert_eq!(table.read().since("earliest").count().await.unwrap(), 4);
}
