//! Each runs small as a test, and at full size when ignored tests are asked for.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use arrow::array::Int64Array;
use drawstring::TableType::CopyOnWrite;
use drawstring::{Filter, Operation, Service, Table, TableSpec, TableType};
use drawstring_tests::counting::CountingStore;

use crate::support::{BOTH_TYPES, Fixture, array, batch, batch_of, input, options};

#[derive(Debug, Default)]
struct Cost {
    time: Duration,
    calls: usize,
}

/// The mean cost of opening and reading a table, and of a commit with its services, each from a new handle.
async fn costs(fixture: &Fixture, version: &mut i64, samples: usize) -> [Cost; 2] {
    let mut costs = [Cost::default(), Cost::default()];
    for _ in 0..samples {
        for (is_commit, cost) in [false, true].into_iter().zip(&mut costs) {
            let started = Instant::now();
            let settings = options(&[("drawstring.services", "inline")]);
            let (table, store) = CountingStore::open(fixture.path().to_str().unwrap(), settings).await;
            match is_commit {
                true => commit(&table, version).await,
                false => assert_eq!(table.read().count().await.unwrap(), 4),
            }
            cost.time += started.elapsed();
            cost.calls += store.take().len();
        }
    }
    costs.map(|cost| Cost { time: cost.time / samples as u32, calls: cost.calls / samples })
}

async fn commit(table: &Table, version: &mut i64) {
    *version += 1;
    let key = ["a", "b", "c"][*version as usize % 3];
    table.write(Operation::Upsert, input([batch(&[(key, key, *version, "x")])])).await.unwrap();
}

/// Key `old` is written once, so that its file is always one that only the history names.
async fn cost_after(table_type: TableType, commits: [i64; 2], samples: usize) -> Vec<[Cost; 2]> {
    let fixture = Fixture::new(table_type, &[("drawstring.services", "inline")]).await;
    fixture.upsert(&[("old", "old", 0, "x")]).await;
    let (mut version, mut all) = (0, Vec::new());
    for count in commits {
        while version < count {
            commit(&fixture.table, &mut version).await;
        }
        let [open, commit] = costs(&fixture, &mut version, samples).await;
        println!("{table_type:?} after {count} commits: open and count {open:?}, commit {commit:?}");
        all.push([open, commit]);
    }
    assert!(all[0].iter().zip(&all[1]).all(|(early, late)| late.calls <= 2 * early.calls));
    all
}

#[tokio::test]
async fn storage_calls_do_not_grow_with_the_number_of_commits() {
    cost_after(CopyOnWrite, [35, 90], 11).await;
}

#[tokio::test]
#[ignore = "benchmark"]
async fn ten_thousand_commits() {
    for table_type in BOTH_TYPES {
        let all = cost_after(table_type, [100, 10_000], 110).await;
        assert!(all[0].iter().zip(&all[1]).all(|(early, late)| late.time <= 2 * early.time));
    }
}

/// The mean share of files whose statistics meet a filter on a tenth of `x`, a tenth of `y`, and both.
async fn files_needed(fixture: &Fixture, side: i64) -> [f64; 3] {
    let groups = fixture.slices().await;
    let mut bounds = Vec::new();
    for slice in &groups {
        let file = std::fs::File::open(fixture.path().join(&slice.base.as_ref().unwrap().path)).unwrap();
        let footer = parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        let range = |name: &str| {
            let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
            let ends = chunks.filter(|chunk| chunk.column_path().string() == name).flat_map(|chunk| {
                let statistics = chunk.statistics().unwrap();
                [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
            });
            let ends: BTreeSet<_> = ends.map(|bytes| i64::from_le_bytes(bytes.unwrap().try_into().unwrap())).collect();
            (*ends.first().unwrap(), *ends.last().unwrap())
        };
        bounds.push([range("x"), range("y")]);
    }
    let tenth = |index: i64| (index * side / 10, (index + 1) * side / 10 - 1);
    let all = (0, side);
    let boxes: [Vec<_>; 3] = [
        (0..10).map(|x| [tenth(x), all]).collect(),
        (0..10).map(|y| [all, tenth(y)]).collect(),
        (0..100).map(|cell| [tenth(cell / 10), tenth(cell % 10)]).collect(),
    ];
    boxes.map(|queries| {
        let meets = |file: &[(i64, i64); 2], query: &[(i64, i64); 2]| {
            file.iter().zip(query).all(|(a, b)| a.0 <= b.1 && b.0 <= a.1)
        };
        let hits = queries.iter().map(|query| bounds.iter().filter(|file| meets(file, query)).count()).sum::<usize>();
        hits as f64 / (queries.len() * bounds.len()) as f64
    })
}

async fn compare_layouts(rows: i64, file_size: &str, memory: &str) {
    let mut needed = Vec::new();
    for layout in ["none", "LINEAR", "ZORDER", "HILBERT"] {
        let settings = [
            ("hoodie.parquet.max.file.size", file_size),
            ("hoodie.clustering.plan.strategy.target.file.max.bytes", file_size),
            ("hoodie.clustering.plan.strategy.sort.columns", "x,y"),
            ("hoodie.layout.optimize.strategy", if layout == "none" { "LINEAR" } else { layout }),
            ("drawstring.memory.budget.bytes", memory),
        ];
        let fixture = Fixture::of(&TableSpec::new("t").key(["id"]), options(&settings)).await;
        let mut random = fastrand::Rng::with_seed(1);
        let mut coordinates = || array(Int64Array::from_iter_values((0..rows).map(|_| random.i64(0..1000))));
        let columns =
            [("id", array(Int64Array::from_iter_values(0..rows))), ("x", coordinates()), ("y", coordinates())];
        fixture.write(Operation::BulkInsert, batch_of(columns)).await;
        let matching =
            async || fixture.table.read().filter(Filter::parse("x < 100 AND y >= 900").unwrap()).count().await.unwrap();
        let before = matching().await;
        if layout != "none" {
            fixture.run(Service::Clustering).await;
        }
        assert_eq!((matching().await, fixture.table.read().count().await.unwrap()), (before, rows as u64));
        let shares = files_needed(&fixture, 1000).await;
        let [x, y, both] = shares.map(|share| 100.0 * (1.0 - share));
        println!(
            "{layout}: of {} files, skipped by x {x:.0}%, by y {y:.0}%, by both {both:.0}%",
            fixture.slices().await.len()
        );
        needed.push(shares);
    }
    let [unsorted, linear, z_order, hilbert] = needed[..] else { unreachable!() };
    assert!(unsorted[2] > 0.9 && linear[0] < 0.25 && linear[1] > 0.9, "{needed:?}");
    assert!(z_order[1] < 0.6 && hilbert[1] < 0.6 && hilbert[2] < z_order[2], "{needed:?}");
}

#[tokio::test]
async fn curves_let_filters_on_either_column_skip_files() {
    compare_layouts(6_000, "12000", "400000").await;
}

#[tokio::test]
#[ignore = "benchmark"]
async fn files_skipped_by_layout() {
    compare_layouts(1_000_000, "400000", "33554432").await;
}
