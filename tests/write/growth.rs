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
    let is_counted = |(kind, path): &&(&str, String)| *kind == "get" && path.contains(part) && !path.contains("metadata");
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
async fn time_travel_within_the_active_timeline_does_not_grow_with_the_history() {
    let unmerged = [SHORT_TIMELINE, &[("hoodie.timeline.compaction.batch.size", "1000")]].concat();
    let fixture = Fixture::of(&spec(TableType::CopyOnWrite), unmerged.into_iter().collect()).await;
    let mut reads = Vec::new();
    for round in 0..3 {
        let mut commits = Vec::new();
        for ts in 20 * round..20 * (round + 1) {
            commits.push(fixture.upsert(&[("a", "p", ts, "x")]).await);
        }
        let past = |read: Read| read.as_of(&commits[18].instant).columns(["ts"]);
        let (rows, count) = rows_and_reads(&fixture, "history/2", past).await;
        assert_eq!(rows, [(20 * round + 18).to_string()]);
        reads.push(count);
    }
    assert!(reads[2] <= reads[0], "{reads:?}");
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
