//! What many writers and a large table cost on an object store. It lies in memory, and each request takes 20 ms of a
//! paused clock, so the figures do not depend on the machine.
//!
//!     cargo bench --bench scale -- [COMMITS]

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use drawstring::{Filter, Operation, Options, Table, TableSpec, TableType};
use drawstring_tests::distant::DistantStore;
use futures::future::join_all;
use futures::{TryStreamExt, stream};
use peak_alloc::PeakAlloc;
use tokio::time::Instant;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const WRITERS: i64 = 8;
const WRITING: Duration = Duration::from_secs(120);
const ROWS_OF_COMMIT: i64 = 100;
const FILES_OF_COMMIT: i64 = 10;
const FILES_OF_PARTITION: i64 = 100;
const SMALL_TABLE_COMMITS: i64 = 100;
/// Each service falls due once in so many.
const UPSERTS: usize = 11;

async fn create(store: &Arc<DistantStore>, table_type: TableType) -> Table {
    let spec = TableSpec::new("t").table_type(table_type).key(["id"]).partition_by(["part"]);
    Table::create_in(store.env(), &spec, Options::new()).await.unwrap()
}

async fn open(store: &Arc<DistantStore>) -> Table {
    Table::open_in(store.env(), Options::new()).await.unwrap()
}

async fn write(table: &Table, operation: Operation, first_key: i64, partition: impl Fn(i64) -> i64) {
    let keys = first_key..first_key + ROWS_OF_COMMIT;
    let column =
        |value: &dyn Fn(i64) -> i64| Arc::new(Int64Array::from_iter_values(keys.clone().map(value))) as ArrayRef;
    let columns = [("id", column(&|key| key)), ("part", column(&partition)), ("value", column(&|key| key % 7))];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let commit = table.write(operation, stream::iter([Ok(rows)])).await.unwrap();
    assert!(commit.committed && commit.warnings.is_empty(), "{commit:?}");
}

async fn many_writers(table_type: TableType) {
    let store = DistantStore::new();
    write(&create(&store, table_type).await, Operation::Upsert, 0, |_| 0).await;
    let start = Instant::now();
    let writer = async |number: i64| {
        let (table, mut waits) = (open(&store).await, Vec::new());
        while start.elapsed() < WRITING {
            let began = Instant::now();
            write(&table, Operation::Upsert, 0, |_| number).await;
            waits.push(began.elapsed());
        }
        waits
    };
    let waits = join_all((0..WRITERS).map(writer)).await;
    let counts: Vec<_> = waits.iter().map(Vec::len).collect();
    let rate = counts.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64();
    let longest = waits.iter().flatten().max().unwrap();
    println!("{table_type:?}: {rate:.1} commits a second, {counts:?} by each writer, the longest in {longest:.1?}");
}

/// The requests, how many of them were in a row, and the megabytes of heap.
async fn measure(store: &DistantStore, work: impl Future) -> [f32; 3] {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage_as_mb();
    let cost = store.cost_of(work).await;
    [cost.requests.len() as f32, cost.in_a_row as f32, HEAP.peak_usage_as_mb() - before]
}

fn report(what: &str, [requests, in_a_row, heap]: [f32; 3]) {
    println!("  {what}: {requests:.0} requests, {in_a_row:.0} in a row, {heap:.1} MB of heap");
}

/// Each commit adds a file to some partitions, which fill up in turn, as days do.
async fn growth(commits: i64) {
    let store = DistantStore::new();
    let table = create(&store, TableType::CopyOnWrite).await;
    let partition = |key: i64| key / ROWS_OF_COMMIT / FILES_OF_PARTITION * FILES_OF_COMMIT + key % FILES_OF_COMMIT;
    for number in 1..=commits {
        write(&table, Operation::BulkInsert, (number - 1) * ROWS_OF_COMMIT, partition).await;
        if number != SMALL_TABLE_COMMITS && number != commits {
            continue;
        }
        println!("{number} commits, {} files", number * FILES_OF_COMMIT);
        let read = async {
            let query = open(&store).await.read().filter(Filter::parse("id = 7").unwrap());
            let batches: Vec<RecordBatch> = query.stream().await.unwrap().try_collect().await.unwrap();
            assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 1);
        };
        report("read one key", measure(&store, read).await);
        let mut upserts = Vec::new();
        for _ in 0..UPSERTS {
            let upsert = async { write(&open(&store).await, Operation::Upsert, ROWS_OF_COMMIT, partition).await };
            upserts.push(measure(&store, upsert).await);
        }
        let each = |figure: usize| upserts.iter().map(move |upsert| upsert[figure]);
        report("upsert, mean", [0, 1, 2].map(|figure| each(figure).sum::<f32>() / UPSERTS as f32));
        report("upsert, most", [0, 1, 2].map(|figure| each(figure).fold(0.0, f32::max)));
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    for table_type in [TableType::CopyOnWrite, TableType::MergeOnRead] {
        many_writers(table_type).await;
    }
    growth(std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(10_000)).await;
}
