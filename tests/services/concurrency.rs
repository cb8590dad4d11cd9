use arrow::array::Int64Array;
use drawstring::TableType::{CopyOnWrite, MergeOnRead};
use drawstring::{ErrorKind, Operation, Transaction};

use crate::pending;
use crate::support::{
    BOTH_TYPES, Fixture, NON_BLOCKING, array, assert_mentions, batch, batch_of, input, sorted_text, texts,
};

async fn is_refused(transaction: Transaction) -> bool {
    transaction.commit().await.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict, "{error}")).is_err()
}

#[tokio::test]
async fn of_two_writes_to_one_group_the_first_to_commit_wins() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::new(table_type, &[]).await;
        fixture.upsert(&[("a", "p", 0, "x"), ("b", "q", 0, "x")]).await;
        let older = fixture.pending(&[("a", "p", 1, "older")]).await;
        fixture.upsert(&[("b", "q", 1, "elsewhere")]).await;
        let newer = fixture.pending(&[("a", "p", 2, "newer")]).await;
        assert!(!is_refused(older).await);
        assert!(is_refused(newer).await);
        assert_eq!(fixture.rows().await, ["a p 1 older", "b q 1 elsewhere"]);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn strict_isolation_refuses_what_hudi_isolation_lets_through() {
    for (first, second) in [
        (Operation::Upsert, Operation::Upsert),
        (Operation::InsertOverwrite, Operation::InsertOverwrite),
        (Operation::Insert, Operation::InsertOverwriteTable),
        (Operation::InsertOverwrite, Operation::Insert),
    ] {
        for (isolation, rows) in [("strict", 1), ("hudi", 2)] {
            let fixture = Fixture::new(CopyOnWrite, &[("drawstring.isolation", isolation)]).await;
            let one = pending(&fixture.table, first, &[("a", "p", 1, "one")]).await;
            let other = pending(&fixture.table, second, &[("a", "p", 2, "other")]).await;
            one.commit().await.unwrap();
            assert_eq!(is_refused(other).await, rows == 1, "{isolation} {first:?} {second:?}");
            assert_eq!(fixture.rows().await.len(), rows);
        }
    }
}

#[tokio::test]
async fn a_feed_delivers_a_write_that_completes_out_of_order() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    let slow = fixture.pending(&[("a", "p", 0, "slow")]).await;
    let quick = fixture.upsert(&[("b", "q", 0, "quick")]).await;
    assert_eq!(fixture.table.read().as_of(&quick.instant).count().await.unwrap_err().kind(), ErrorKind::PendingWrite);
    slow.commit().await.unwrap();
    assert_eq!(sorted_text(fixture.table.read().since(&quick.completion).columns(["v"])).await, ["slow"]);
}

#[tokio::test]
async fn with_early_detection_the_later_starter_yields_before_it_writes() {
    let fixture =
        Fixture::new(CopyOnWrite, &[("hoodie.write.concurrency.early.conflict.detection.enable", "true")]).await;
    fixture.versions(0..1).await;
    let earlier = fixture.pending(&[("a", "p", 1, "earlier")]).await;
    let mut later = fixture.table.begin().await.unwrap();
    let error = later.write(Operation::Upsert, input([batch(&[("a", "p", 2, "later")])])).await.unwrap_err();
    assert_mentions(&error, "the earlier write");
    earlier.commit().await.unwrap();
}

#[tokio::test]
async fn non_blocking_writes_to_one_bucket_both_commit() {
    let fixture = Fixture::new(MergeOnRead, NON_BLOCKING).await;
    let _never_ends = fixture.pending(&[("z", "p", 0, "dirty")]).await;
    let one = fixture.pending(&[("a", "p", 2, "one"), ("b", "p", 1, "one")]).await;
    let other = fixture.pending(&[("a", "p", 1, "other"), ("b", "p", 1, "other")]).await;
    other.commit().await.unwrap();
    one.commit().await.unwrap();
    assert_eq!(fixture.rows().await, ["a p 2 one", "b p 1 other"]);
}

#[tokio::test]
async fn a_concurrent_commit_never_takes_back_a_new_column() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    fixture.versions(0..1).await;
    let adding = async |column: &str, partition: &str| {
        let ts = array(Int64Array::from(vec![0]));
        let columns = [
            ("id", texts(["k"])),
            ("part", texts([partition])),
            ("ts", ts),
            ("v", texts(["x"])),
            (column, texts(["new"])),
        ];
        let mut transaction = fixture.table.begin().await.unwrap();
        transaction.write(Operation::Upsert, input([batch_of(columns)])).await.unwrap();
        transaction
    };
    let (widening, rival) = (adding("extra", "q").await, adding("other", "r").await);
    let unaware = fixture.pending(&[("a", "p", 1, "x")]).await;
    widening.commit().await.unwrap();
    unaware.commit().await.unwrap();
    assert!(is_refused(rival).await);
    assert_eq!(fixture.columns(&["part", "extra"]).await, ["p null", "q new"]);
}
