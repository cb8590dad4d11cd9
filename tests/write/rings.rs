//! The consistent-hashing bucket index.

use drawstring::{ErrorKind, Operation, Service, TableType};

use crate::support::*;

const RINGS: Settings<'_> = &[
    ("hoodie.index.type", "BUCKET"),
    ("hoodie.index.bucket.engine", "CONSISTENT_HASHING"),
    ("hoodie.bucket.index.num.buckets", "3"),
];
const SPLIT: Settings<'_> = &[("hoodie.bucket.index.max.num.buckets", "5"), ("hoodie.parquet.max.file.size", "100")];
const MERGE: Settings<'_> = &[("hoodie.bucket.index.min.num.buckets", "2")];

/// Upserts the keys from 0 up to `count`, and returns how many were new.
async fn upsert_all(fixture: &Fixture, count: usize, ts: i64) -> u64 {
    let keys: Vec<_> = (0..count).map(|key| key.to_string()).collect();
    let commit = fixture.upsert(&keys.iter().map(|key| (key.as_str(), "p0", ts, "x")).collect::<Vec<_>>()).await;
    assert_eq!(fixture.columns(&["ts"]).await, vec![ts.to_string(); count]);
    commit.inserted
}

async fn resize(fixture: &Fixture, settings: Settings<'_>) -> usize {
    fixture.reopen(options(settings)).await.run(&Service::Clustering).await.unwrap();
    fixture.slices().await.len()
}

#[tokio::test]
async fn keys_are_found_again_after_buckets_are_split_and_merged() {
    for has_meta in ["true", "false"] {
        let fixture =
            Fixture::new(TableType::MergeOnRead, &[RINGS, &[("hoodie.populate.meta.fields", has_meta)]].concat()).await;
        assert_eq!(upsert_all(&fixture, 40, 1).await, 40);
        assert_eq!(fixture.slices().await[0].file_id, "565562dc-a9d5-3845-9bd8-ff5c1599d18b-0");
        assert_eq!(resize(&fixture, &[]).await, 3);
        assert_eq!(upsert_all(&fixture, 50, 2).await, 10);
        assert_eq!(resize(&fixture, SPLIT).await, 5);
        assert_eq!(upsert_all(&fixture, 60, 3).await, 10);
        assert_eq!(resize(&fixture, MERGE).await, 2);
        assert_eq!(upsert_all(&fixture, 70, 4).await, 10);
    }
}

#[tokio::test]
async fn a_write_on_the_old_ring_does_not_commit() {
    let fixture = Fixture::new(TableType::MergeOnRead, RINGS).await;
    upsert_all(&fixture, 40, 1).await;
    let mut stale = fixture.table.begin().await.unwrap();
    resize(&fixture, &[("hoodie.bucket.index.min.num.buckets", "1")]).await;
    stale.write(Operation::Upsert, input([batch(&[("new", "p0", 1, "x")])])).await.unwrap();
    assert_eq!(stale.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn a_ring_outlives_an_overwrite() {
    let fixture = Fixture::new(TableType::MergeOnRead, RINGS).await;
    upsert_all(&fixture, 20, 1).await;
    fixture.write(Operation::InsertOverwrite, batch(&[("0", "p0", 1, "x")])).await;
    assert_eq!(upsert_all(&fixture, 20, 2).await, 19);
}
