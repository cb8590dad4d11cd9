//! Random writes against a map, with budgets from ample to far below the input's size.

use std::collections::BTreeMap;

use drawstring::{ErrorKind, Operation, TableType};
use drawstring_tests::counting::CountingStore;

use crate::support::*;

const BUDGET: &str = "drawstring.memory.budget.bytes";

type OwnedRow = (String, String, i64, String);

fn random_rows(random: &mut fastrand::Rng, round: i64) -> Vec<OwnedRow> {
    let row = |number| {
        let payload = if random.u8(..8) == 0 { "-".to_owned() } else { format!("{round}.{number}") };
        // A delete is never older than the rows of its round, nor newer than later ones, so no tombstone matters.
        let ts = round * 10 + if payload == "-" { 9 } else { random.i64(0..9) };
        (format!("k{}", random.u32(..400)), format!("p{}", random.u8(..3)), ts, payload)
    };
    (0..300).map(row).collect()
}

async fn check_against_a_map(table_type: TableType, index: &str, budget: &str, seed: u64) {
    let settings = [
        ("hoodie.index.type", index),
        ("hoodie.bucket.index.num.buckets", "2"),
        ("hoodie.parquet.max.file.size", "12000"),
        ("drawstring.threads", "2"),
        (BUDGET, budget),
    ];
    let fixture = Fixture::new(table_type, &settings).await;
    let identity =
        |row: &OwnedRow| (row.0.clone(), if index.starts_with("GLOBAL") { String::new() } else { row.1.clone() });
    let (mut random, mut expected) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
    for round in 0..5 {
        let rows = random_rows(&mut random, round);
        let operation = if round == 2 { Operation::Delete } else { Operation::Upsert };
        for row in &rows {
            if operation == Operation::Delete {
                expected.remove(&identity(row));
            } else if expected.get(&identity(row)).is_none_or(|stored: &OwnedRow| stored.2 <= row.2) {
                expected.insert(identity(row), row.clone());
            }
        }
        expected.retain(|_, row| row.3 != "-");
        let borrowed: Vec<Row<'_>> =
            rows.iter().map(|row| (row.0.as_str(), row.1.as_str(), row.2, row.3.as_str())).collect();
        let batches = borrowed.chunks(random.usize(20..300)).map(batch);
        fixture.table.write(operation, input(batches)).await.unwrap();
        let mut lines: Vec<_> = expected.values().map(|(id, part, ts, v)| format!("{id} {part} {ts} {v}")).collect();
        lines.sort();
        assert_eq!(fixture.rows().await, lines, "{table_type:?} {index} budget {budget} round {round}");
    }
}

#[tokio::test]
async fn every_index_gives_the_same_rows_under_every_budget() {
    let mut seed = 0;
    for table_type in BOTH_TYPES {
        for index in ["BLOOM", "SIMPLE", "BUCKET", "GLOBAL_BLOOM"] {
            for budget in ["100000000", "6000"] {
                seed += 1;
                check_against_a_map(table_type, index, budget, seed).await;
            }
        }
    }
}

#[tokio::test]
async fn only_input_beyond_the_budget_needs_the_scratch_folder() {
    let rows: Vec<_> = (0..2000).map(|number| format!("k{number}")).collect();
    let rows: Vec<Row<'_>> = rows.iter().map(|key| (key.as_str(), "p", 1, "x")).collect();
    let nowhere = ("hoodie.memory.spillable.map.path", "/nonexistent/scratch");
    Fixture::new(TableType::CopyOnWrite, &[nowhere]).await.upsert(&rows).await;
    let small = Fixture::new(TableType::CopyOnWrite, &[nowhere, (BUDGET, "20000")]).await;
    let error = small.refusal(Operation::Upsert, batch(&rows)).await;
    assert_eq!(error.kind(), ErrorKind::Storage);
    assert_mentions(&error, "/nonexistent/scratch");
}

#[tokio::test]
async fn wide_rows_beyond_the_budget_are_located_in_one_search() {
    let (keys, wide): (Vec<_>, _) = ((0..300).map(|number| format!("k{number}")).collect(), "x".repeat(400));
    let rows = |ts| keys.iter().map(|key| (key.as_str(), "p", ts, wide.as_str())).collect::<Vec<Row<'_>>>();
    let mut base_reads = Vec::new();
    for budget in ["100000000", "60000", "6000"] {
        let fixture = Fixture::new(TableType::MergeOnRead, &[]).await;
        fixture.upsert(&rows(1)).await;
        let settings = [(BUDGET, budget), ("hoodie.index.type", "SIMPLE"), ("hoodie.parquet.small.file.limit", "0")];
        let (table, store) = CountingStore::open(fixture.path().to_str().unwrap(), options(&settings)).await;
        assert_eq!(counts(&table.write(Operation::Upsert, input([batch(&rows(2))])).await.unwrap()), (0, 300, 0));
        base_reads.push(store.take().iter().filter(|(_, path)| path.ends_with(".parquet")).count());
    }
    assert!(base_reads[0] == base_reads[1] && base_reads[1] < base_reads[2], "{base_reads:?}");
}
