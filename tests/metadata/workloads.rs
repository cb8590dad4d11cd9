//! Random writes and services, with every partition checked against the data after each.

use drawstring::{ErrorKind, Operation, Options, Service, Table, TableType, Transaction};
use fastrand::Rng;

use crate::support::{Fixture, batch, input, spec};
use crate::{EVERY_INDEX, assert_agrees, matching, plain, secondary};

const STEPS: usize = 32;

async fn begin_write(table: &Table, random: &mut Rng, moves_keys: bool) -> drawstring::Result<Transaction> {
    let mut row = |_| {
        let key = random.usize(..12);
        let part = if moves_keys { random.usize(..3) } else { key % 3 };
        (format!("k{key}"), format!("p{part}"), random.i64(..).rem_euclid(50), format!("v${}", random.usize(..6)))
    };
    let mut rows: Vec<_> = (0..3).map(&mut row).collect();
    rows.sort();
    rows.dedup_by(|a, b| a.0 == b.0);
    let rows: Vec<_> = rows.iter().map(|row| (row.0.as_str(), row.1.as_str(), row.2, row.3.as_str())).collect();
    let mut transaction = table.begin().await?;
    match random.usize(..12) {
        0 if !moves_keys => transaction.write(Operation::InsertOverwrite, input([batch(&rows)])).await?,
        1 => transaction.drop_partitions([rows[0].1]).await?,
        2 | 3 => transaction.write(Operation::Delete, input([batch(&rows)])).await?,
        _ => transaction.write(Operation::Upsert, input([batch(&rows)])).await?,
    }
    Ok(transaction)
}

async fn run(seed: u64, table_type: TableType, more: &[(&str, &str)]) {
    let eager_services = [
        ("hoodie.metadata.compact.max.delta.commits", "3"),
        ("hoodie.compact.inline.max.delta.commits", "4"),
        ("hoodie.clean.commits.retained", "3"),
        ("hoodie.keep.min.commits", "4"),
        ("hoodie.keep.max.commits", "6"),
    ];
    let options: Options = eager_services.iter().chain(&EVERY_INDEX).chain(more).copied().collect();
    let fixture = Fixture::of(&spec(table_type), options).await;
    let (table, listing) = (&fixture.table, plain(fixture.path().to_str().unwrap()).await);
    let moves_keys = more.contains(&("hoodie.index.type", "RECORD_INDEX"));
    let mut random = Rng::with_seed(seed);
    fixture.upsert(&[("k0", "p0", 0, "v$0")]).await;
    table.create_index(&secondary("v")).await.unwrap();
    let mut overtaken = None;
    let mut commits = 0;
    for step in 0..STEPS {
        let result = match random.usize(..10) {
            0 if !more.iter().any(|(_, value)| *value == "BUCKET") => table.run(&Service::Clustering).await.map(drop),
            1 | 2 => match overtaken.take() {
                Some(write) => Transaction::commit(write).await.map(drop),
                None => begin_write(table, &mut random, moves_keys).await.map(|write| overtaken = Some(write)),
            },
            _ => async { begin_write(table, &mut random, moves_keys).await?.commit().await.map(drop) }.await,
        };
        assert!(
            result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Conflict),
            "step {step}: {result:?}"
        );
        commits += usize::from(result.is_ok());
        assert_agrees(table, (seed, step)).await;
        let (key, value, bound) = (random.usize(..12), random.usize(..6), random.usize(..50));
        for filter in [format!("id IN ('k{key}', 'k1')"), format!("v = 'v${value}'"), format!("ts > {bound}")] {
            assert_eq!(
                matching(table.read(), &filter).await,
                matching(listing.read(), &filter).await,
                "{step}: {filter}"
            );
        }
    }
    assert!(commits > STEPS / 2);
    let stored =
        |folder: &str| std::fs::read_dir(fixture.path().join(".hoodie/metadata").join(folder)).unwrap().count();
    assert!(stored(".hoodie/timeline/history") > 0, "the metadata table was never archived");
    assert!(stored("files") < 16, "the metadata table was never cleaned");
}

#[tokio::test]
async fn copy_on_write() {
    run(1, TableType::CopyOnWrite, &[("hoodie.bloom.index.use.metadata", "true")]).await;
}

#[tokio::test]
async fn merge_on_read() {
    run(2, TableType::MergeOnRead, &[]).await;
}

#[tokio::test]
async fn upserts_that_locate_and_move_keys_by_the_record_index() {
    let settings = [("hoodie.index.type", "RECORD_INDEX"), ("hoodie.record.index.update.partition.path", "true")];
    run(3, TableType::MergeOnRead, &settings).await;
}

#[tokio::test]
async fn buckets_in_table_version_9() {
    let settings = [
        ("hoodie.index.type", "BUCKET"),
        ("hoodie.bucket.index.num.buckets", "2"),
        ("hoodie.write.table.version", "9"),
    ];
    run(4, TableType::MergeOnRead, &settings).await;
}
