//! Transactions that overlap.

use drawstring::{Commit, Error, ErrorKind, Operation, Result, Table, TableType, Transaction};
use futures::{StreamExt, stream};

use crate::support::*;

const NO_FILLING: (&str, &str) = ("hoodie.parquet.small.file.limit", "0");

async fn pending(table: &Table, operation: Operation, rows: &[Row<'_>]) -> Transaction {
    let mut transaction = table.begin().await.unwrap();
    transaction.write(operation, input([batch(rows)])).await.unwrap();
    transaction
}

/// Upserts both on one snapshot, and returns how the second commit ends.
async fn race(fixture: &Fixture, first: &[Row<'_>], second: &[Row<'_>]) -> Result<Commit> {
    let first = pending(&fixture.table, Operation::Upsert, first).await;
    let second = pending(&fixture.table, Operation::Upsert, second).await;
    first.commit().await.unwrap();
    second.commit().await
}

#[track_caller]
fn assert_conflict(result: Result<Commit>) {
    assert_eq!(result.map_err(|error| error.kind()), Err(ErrorKind::Conflict));
}

#[tokio::test]
async fn the_second_write_to_a_file_group_aborts_and_leaves_no_file() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
        assert_conflict(race(&fixture, &[("a", "p", 2, "y")], &[("b", "p", 2, "y")]).await);
        assert_eq!(fixture.rows().await, ["a p 2 y", "b p 1 x"]);
        assert_eq!(fixture.data_files().len(), 2);
    }
}

#[tokio::test]
async fn only_strict_isolation_stops_two_upserts_of_one_new_key() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[NO_FILLING]).await;
        assert_conflict(race(&fixture, &[("a", "p", 1, "x")], &[("b", "p", 1, "y"), ("a", "p", 1, "y")]).await);
        race(&fixture, &[("c", "p", 1, "x"), ("e", "p", 1, "x")], &[("d", "p", 1, "y"), ("c", "q", 1, "y")])
            .await
            .unwrap();

        let global = Fixture::new(table_type, &[("hoodie.index.type", "GLOBAL_SIMPLE")]).await;
        assert_conflict(race(&global, &[("a", "p", 1, "x")], &[("a", "q", 1, "y")]).await);
        let buckets = Fixture::new(table_type, &NON_BLOCKING[1..]).await;
        assert_conflict(race(&buckets, &[("a", "p", 1, "x")], &[("b", "p", 1, "y")]).await);

        let lax = Fixture::new(table_type, &[("drawstring.isolation", "hudi")]).await;
        race(&lax, &[("a", "p", 1, "x")], &[("a", "p", 1, "y")]).await.unwrap();
        assert_eq!(lax.rows().await, ["a p 1 x", "a p 1 y"]);
    }
}

#[tokio::test]
async fn an_overwrite_conflicts_with_writes_to_its_partitions_only() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let overwrite = pending(&fixture.table, Operation::InsertOverwrite, &[("a", "p", 1, "x")]).await;
    let elsewhere = pending(&fixture.table, Operation::InsertOverwrite, &[("b", "q", 1, "x")]).await;
    fixture.write(Operation::Insert, batch(&[("c", "p", 1, "x")])).await;
    assert_conflict(overwrite.commit().await);
    elsewhere.commit().await.unwrap();
    assert_eq!(fixture.rows().await, ["b q 1 x", "c p 1 x"]);
}

#[tokio::test]
async fn a_blind_write_replays_its_input_on_the_schema_that_it_meets() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
    // The rival commits, and adds a column, while the input is being read.
    let rival = stream::once(async {
        fixture.upsert(&[("b", "p", 2, "-")]).await;
        Ok(batch(&[("a", "p", 2, "y")]))
    });
    assert_eq!(counts(&fixture.table.write(Operation::Upsert, rival).await.unwrap()), (0, 1, 0));
    assert_eq!(text(fixture.table.read()).await, ["a p 2 y null"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spawned_writers_of_the_same_keys_all_get_through() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    let write = |ts| {
        let table = fixture.table.clone();
        tokio::spawn(async move { table.write(Operation::Upsert, input([batch(&[("a", "p", ts, "x")])])).await })
    };
    for result in futures::future::join_all((1..=4).map(write)).await {
        result.unwrap().unwrap();
    }
    assert_eq!(fixture.rows().await, ["a p 4 x"]);
}

#[tokio::test]
async fn a_transaction_reads_its_snapshot_and_can_be_tied_to_an_earlier_one() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let seen = fixture.upsert(&[("a", "p", 1, "x"), ("b", "q", 1, "x")]).await;
    let reader = fixture.table.begin().await.unwrap();
    fixture.upsert(&[("a", "p", 2, "y")]).await;
    assert_eq!(sorted_text(reader.read()).await, ["a p 1 x", "b q 1 x"]);
    for (row, conflicts) in [(("a", "p", 3, "z"), true), (("b", "q", 3, "z"), false)] {
        let mut transaction = pending(&fixture.table, Operation::Upsert, &[row]).await;
        transaction.if_unchanged_since(&seen.completion).unwrap();
        assert_eq!(transaction.commit().await.is_err(), conflicts);
    }
    assert_eq!(fixture.rows().await, ["a p 2 y", "b q 3 z"]);
}

#[tokio::test]
async fn a_transaction_mixes_no_drop_with_other_writes_and_commits_none_that_failed() {
    let fixture = Fixture::new(TableType::CopyOnWrite, &[]).await;
    let mut transaction = pending(&fixture.table, Operation::Upsert, &[("a", "p", 1, "x")]).await;
    assert_mentions(&transaction.drop_partitions(["p"]).await.unwrap_err(), "only write");
    transaction.abort().await;
    assert!(fixture.data_files().is_empty());

    let mut transaction = fixture.table.begin().await.unwrap();
    let broken =
        input([batch(&[("a", "p", 1, "x")])]).chain(stream::iter([Err(Error::new(ErrorKind::InvalidInput, "line 7"))]));
    assert_mentions(&transaction.write(Operation::Upsert, broken).await.unwrap_err(), "line 7");
    assert_mentions(&transaction.commit().await.unwrap_err(), "failed");
    assert_eq!(fixture.table.read().count().await.unwrap(), 0);
}

#[tokio::test]
async fn extra_metadata_is_committed_even_without_rows() {
    let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    let mut transaction = fixture.table.begin().await.unwrap();
    assert!(transaction.set_metadata("schema", "{}").is_err());
    transaction.set_metadata("offset", "42").unwrap();
    transaction.commit().await.unwrap();
    let last = fixture.table.timeline().await.unwrap().pop().unwrap();
    assert_eq!(fixture.table.summary(&last).await.unwrap().unwrap().extra_metadata["offset"], "42");
    assert_eq!(fixture.rows().await, ["a p 1 x"]);
}

#[tokio::test]
async fn non_blocking_writers_share_a_bucket() {
    let fixture = Fixture::new(TableType::MergeOnRead, NON_BLOCKING).await;
    race(&fixture, &[("a", "p", 2, "x"), ("b", "p", 1, "x")], &[("a", "p", 1, "y"), ("c", "p", 1, "y")]).await.unwrap();
    fixture.write(Operation::Delete, batch(&[("b", "p", 0, "?")])).await;
    assert_eq!(fixture.rows().await, ["a p 2 x", "c p 1 y"]);
    let [slice] = &fixture.slices().await[..] else { panic!("a bucket has one group") };
    assert_eq!((slice.file_id.as_str(), slice.logs.len()), ("00000000-0000-0000-0000-000000000000-0", 3));
}

#[tokio::test]
async fn a_replaced_bucket_is_never_written_to_again() {
    let fixture = Fixture::new(TableType::MergeOnRead, NON_BLOCKING).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    fixture.table.drop_partitions(["p"]).await.unwrap();
    fixture.upsert(&[("b", "p", 1, "x")]).await;
    assert_eq!(fixture.rows().await, ["b p 1 x"]);
    fixture.write(Operation::InsertOverwrite, batch(&[("c", "p", 1, "x")])).await;
    fixture.upsert(&[("c", "p", 2, "y")]).await;
    assert_eq!(fixture.rows().await, ["c p 2 y"]);
}

#[tokio::test]
async fn a_non_blocking_delete_meets_the_tables_very_first_insert() {
    let fixture = Fixture::new(TableType::MergeOnRead, NON_BLOCKING).await;
    let insert = pending(&fixture.table, Operation::Upsert, &[("a", "p", 1, "x"), ("b", "p", 1, "x")]).await;
    let delete = pending(&fixture.table, Operation::Delete, &[("a", "p", 0, "?")]).await;
    delete.commit().await.unwrap();
    insert.commit().await.unwrap();
    assert_eq!(fixture.rows().await, ["b p 1 x"]);
}
