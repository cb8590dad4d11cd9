//! Every way of merging orders values alike, and every query shows the same rows.

use std::collections::BTreeMap;

use arrow::array::*;
use arrow::compute::take;
use drawstring::{Operation, Read, Service, TableSpec, TableType};
use drawstring_tests::json;
use futures::TryStreamExt;
use serde_json::Value;

use crate::support::*;

/// For each type that can order rows: values, and the rank of each.
fn ladders() -> Vec<(ArrayRef, Vec<usize>)> {
    let rising = |values: ArrayRef| (values.clone(), (0..values.len()).collect());
    let decimals =
        |values: Vec<i128>, scale| array(Decimal128Array::from(values).with_precision_and_scale(38, scale).unwrap());
    let doubles = vec![f64::NEG_INFINITY, -0.0, 0.0, f64::MIN_POSITIVE, f64::INFINITY, f64::NAN, -f64::NAN];
    vec![
        rising(array(BooleanArray::from(vec![None, Some(false), Some(true)]))),
        rising(array(Int32Array::from(vec![None, Some(i32::MIN), Some(-1), Some(0), Some(i32::MAX)]))),
        rising(array(Int64Array::from(vec![i64::MIN, 0, 1 << 53, (1 << 53) + 1]))),
        (array(Float64Array::from(doubles)), vec![0, 1, 2, 3, 4, 5, 5]),
        (array(Float32Array::from(vec![-0.1, 0.1, f32::NAN, -f32::NAN])), vec![0, 1, 2, 2]),
        rising(texts(["", "10", "9", "Z", "a", "\u{ff5e}", "\u{1f600}"])),
        rising(array(BinaryArray::from_vec(vec![b"", b"\x7f", b"\x80", b"\xff"]))),
        rising(decimals(vec![-1, 0, 1, 2, 10_i128.pow(37)], 18)),
        rising(decimals(vec![-(10_i128.pow(37)), 1, 10_i128.pow(37)], 0)),
        rising(array(Date32Array::from(vec![-719_162, -1, 0, 2_932_896]))),
        rising(array(TimestampMicrosecondArray::from(vec![-1, 0, 1, 253_402_300_799_999_999]).with_timezone("UTC"))),
        rising(array(TimestampMillisecondArray::from(vec![-1, 0, 1]))),
    ]
}

/// A key gets a row with the value `first`, and then a row or a delete with the value `second`.
struct Contest {
    first: u32,
    second: u32,
    deletes: bool,
}

fn round(contests: &[Contest], values: &ArrayRef, is_second: bool) -> RecordBatch {
    let picks = UInt32Array::from_iter_values(contests.iter().map(|it| if is_second { it.second } else { it.first }));
    batch_of([
        ("id", array(Int32Array::from_iter_values(0..contests.len() as i32))),
        ("at", take(values, &picks, None).unwrap()),
        ("is_second", array(BooleanArray::from(vec![is_second; contests.len()]))),
        ("_hoodie_is_deleted", array(BooleanArray::from_iter(contests.iter().map(|it| Some(is_second && it.deletes))))),
    ])
}

async fn rows(query: Read) -> Vec<Value> {
    json::rows(&query.stream().await.unwrap().try_collect::<Vec<_>>().await.unwrap())
}

async fn by_id(query: Read) -> BTreeMap<u64, Value> {
    rows(query).await.into_iter().map(|row| (row["id"].as_u64().unwrap(), row)).collect()
}

async fn replayed(changes: Read) -> BTreeMap<u64, Value> {
    let mut table = BTreeMap::new();
    for change in rows(changes).await {
        let [before, after] = ["before", "after"].map(|image| Some(change[image].clone()).filter(|row| !row.is_null()));
        let id = before.as_ref().or(after.as_ref()).unwrap()["id"].as_u64().unwrap();
        assert_eq!(table.remove(&id), before);
        table.extend(after.map(|row| (id, row)));
    }
    table
}

#[tokio::test]
async fn the_greater_value_wins_on_every_path_and_in_every_query() {
    for (values, ranks) in ladders() {
        let count = values.len() as u32;
        let contests = (0..2 * count * count).map(|n| Contest {
            first: n / 2 / count,
            second: n / 2 % count,
            deletes: n % 2 == 1,
        });
        let contests: Vec<_> = contests.collect();
        let outcome = |(id, it): (u64, &Contest)| {
            let wins = ranks[it.second as usize] >= ranks[it.first as usize];
            (!(wins && it.deletes)).then_some((id, Value::from(wins)))
        };
        let expected: Vec<_> = (0..).zip(&contests).filter_map(outcome).collect();
        let rounds = [false, true].map(|is_second| round(&contests, &values, is_second));

        let paths = [(TableType::CopyOnWrite, 2), (TableType::CopyOnWrite, 1), (TableType::MergeOnRead, 1)];
        for (table_type, rounds_a_write) in paths {
            let spec = TableSpec::new("t").table_type(table_type).key(["id"]).ordering("at");
            let fixture = Fixture::of(&spec, options(&[("hoodie.table.cdc.enabled", "true")])).await;
            let (table, case) = (&fixture.table, format!("{} {table_type:?} {rounds_a_write}", values.data_type()));
            for batches in rounds.chunks(rounds_a_write) {
                table.write(Operation::Upsert, input(batches.to_vec())).await.unwrap();
            }
            let snapshot = by_id(table.read()).await;
            let winners: Vec<_> = snapshot.iter().map(|(id, row)| (*id, row["is_second"].clone())).collect();
            assert_eq!(winners, expected, "{case}");
            assert_eq!(by_id(table.read().since("earliest")).await, snapshot, "{case}");
            assert_eq!(replayed(table.read().since("earliest").cdc()).await, snapshot, "{case}");
            let mut halves = by_id(table.read().filter("at IS NULL OR is_second".parse().unwrap())).await;
            halves.extend(by_id(table.read().filter("at = at AND NOT is_second".parse().unwrap())).await);
            assert_eq!(halves, snapshot, "{case}");
            if table_type == TableType::MergeOnRead {
                table.run(&Service::Compaction).await.unwrap();
                assert_eq!(by_id(table.read().read_optimized()).await, snapshot, "{case}");
            }
        }
    }
}
