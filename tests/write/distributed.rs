//! The tasks of a distributed write, run by handles of their own.

use arrow::array::RecordBatch;
use drawstring::distributed::{DistributedWrite, WriteTask};
use drawstring::{ErrorKind, Operation, Result, Table};
use futures::{StreamExt, stream};

use crate::support::*;

const SHARDS: usize = 3;

/// A planned write, with each task's parcels.
async fn plan(table: &Table, blocks: &[RecordBatch]) -> (DistributedWrite, Vec<(WriteTask, Vec<Vec<u8>>)>) {
    let mut write = DistributedWrite::begin(table, Operation::Upsert, blocks[0].schema_ref(), SHARDS).await.unwrap();
    write.spread_like(input(blocks.to_vec())).await;
    let (job, mut parts, mut routings, mut parcels) = (write.job().clone(), Vec::new(), Vec::new(), Vec::new());
    for (number, block) in blocks.iter().enumerate() {
        parts.push(job.split(table, number, input([block.clone()])).await.unwrap());
    }
    for shard in 0..SHARDS {
        let of_shard: Vec<_> = parts.iter().map(|of_block| Ok(of_block[shard].clone())).collect();
        let (routing, routed) = job.route(table, stream::iter(of_shard)).await.unwrap();
        routings.push(routing);
        parcels.push(routed);
    }
    let with_parcels = |task: WriteTask| {
        let needed = task.parcels.iter().map(|&(shard, number)| parcels[shard][number].encode().unwrap()).collect();
        (task, needed)
    };
    let tasks = write.plan(routings).await.unwrap().into_iter().map(with_parcels).collect();
    (write, tasks)
}

async fn run(table: &Table, (task, parcels): (WriteTask, Vec<Vec<u8>>)) -> Result<Vec<u8>> {
    task.run(table, stream::iter(parcels).map(Ok).boxed()).await
}

#[tokio::test]
async fn tasks_that_run_twice_and_too_late_leave_what_one_process_does() {
    let mut random = fastrand::Rng::with_seed(7);
    for (table_type, index) in BOTH_TYPES.into_iter().flat_map(|it| [(it, "BLOOM"), (it, "GLOBAL_SIMPLE")]) {
        let settings = [
            ("hoodie.index.type", index),
            ("drawstring.memory.budget.bytes", "8000"),
            ("hoodie.metadata.enable", "false"),
        ];
        let (alone, shared) = (Fixture::new(table_type, &settings).await, Fixture::new(table_type, &settings).await);
        for round in 0..3 {
            let mut block = |number: usize| {
                let row = |_| {
                    (format!("k{}", random.u8(..90)), format!("p{}", random.u8(..5) / 4), random.i64(0..3) + 3 * round)
                };
                let (rows, payload): (Vec<_>, _) = ((0..40).map(row).collect(), format!("{round}.{number}"));
                batch(&rows.iter().map(|(key, part, ts)| (&**key, &**part, *ts, &*payload)).collect::<Vec<_>>())
            };
            let blocks = [block(0), block(1), block(2)];
            let expected = alone.table.write(Operation::Upsert, input(blocks.clone())).await.unwrap();
            let ((write, tasks), worker) =
                (plan(&shared.table, &blocks).await, shared.reopen(options(&settings)).await);
            let mut results = Vec::new();
            for task in &tasks {
                results.push(run(&worker, task.clone()).await.unwrap());
                run(&worker, task.clone()).await.unwrap();
            }
            assert_eq!(counts(&write.commit(&results).await.unwrap()), counts(&expected));
            assert_eq!(run(&worker, tasks[0].clone()).await.unwrap_err().kind(), ErrorKind::Conflict);
            assert_eq!(shared.rows().await, alone.rows().await);
            assert_eq!(shared.data_files().len(), alone.data_files().len());
        }
    }
}

#[tokio::test]
async fn a_missing_result_or_a_rival_insert_commits_nothing() {
    let fixture = Fixture::new(BOTH_TYPES[0], &[]).await;
    let (write, _) = plan(&fixture.table, &[batch(&[("a", "p", 1, "ours")])]).await;
    assert_mentions(&write.commit(&[]).await.unwrap_err(), "1 tasks were planned");

    let (write, mut tasks) = plan(&fixture.table, &[batch(&[("a", "p", 1, "ours")])]).await;
    let result = run(&fixture.table, tasks.remove(0)).await.unwrap();
    fixture.upsert(&[("a", "p", 1, "theirs")]).await;
    assert_eq!(write.commit(&[result]).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((fixture.rows().await, fixture.data_files().len()), (vec!["a p 1 theirs".to_owned()], 1));
}

#[tokio::test]
async fn a_large_partition_is_looked_up_by_several_shards_and_a_small_one_by_one() {
    let fixture = Fixture::new(BOTH_TYPES[0], &[]).await;
    let keys: Vec<_> =
        (0..100).map(|number| (format!("k{number}"), if number < 80 { "large" } else { "small" })).collect();
    let rows = batch(&keys.iter().map(|(key, part)| (key.as_str(), *part, 1, "x")).collect::<Vec<_>>());
    let (write, tasks) = plan(&fixture.table, &[rows]).await;
    assert_eq!(tasks.iter().map(|(task, _)| task.parcels.len()).collect::<Vec<_>>(), [2, 1]);
    write.abort().await;
}
