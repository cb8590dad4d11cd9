//! Distributed work, with one process as driver and workers. Every task and result passes through its wire form.

use drawstring::arrow::array::RecordBatch;
use drawstring::arrow::compute::concat_batches;
use drawstring::distributed::{Compaction, DistributedWrite, WriteTask};
use drawstring::{Commit, Operation, Read, Result, Table};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

const SHARDS: usize = 2;

fn sent<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::to_vec(value).and_then(|bytes| serde_json::from_slice(&bytes)).expect("a task is plain data")
}

/// Whether a cluster has lost track of a task, and runs it again.
fn is_repeated(table: &Table) -> bool {
    table.env().runtime.duplicate_task()
}

/// With `has_zombie`, a run of the first task that was given up for dead goes on beside the commit.
pub(super) async fn write(
    table: &Table,
    operation: Operation,
    input: Vec<RecordBatch>,
    has_zombie: bool,
) -> Result<Commit> {
    let rows = concat_batches(input[0].schema_ref(), &input).expect("the batches of one input have one schema");
    let mut write = DistributedWrite::begin(table, operation, rows.schema_ref(), SHARDS).await?;
    write.spread_like(stream::iter([Ok(rows.clone())])).await;
    let (job, half) = (sent(write.job()), rows.num_rows() / 2);
    let mut blocks = Vec::new();
    for (number, block) in [rows.slice(0, half), rows.slice(half, rows.num_rows() - half)].into_iter().enumerate() {
        blocks.push(job.split(table, number, stream::iter([Ok(block)])).await?);
    }
    let (mut routings, mut parcels) = (Vec::new(), Vec::new());
    for shard in 0..SHARDS {
        let parts: Vec<_> = blocks.iter().map(|shards| Ok(shards[shard].clone())).collect();
        let (routing, routed) = job.route(table, stream::iter(parts)).await?;
        routings.push(sent(&routing));
        parcels.push(routed.iter().map(|parcel| parcel.encode()).collect::<Result<Vec<_>>>()?);
    }
    let tasks = write.plan(routings).await?;
    let mut results = Vec::new();
    for task in &tasks {
        if is_repeated(table) {
            _ = run(table, task, &parcels).await;
        }
        match run(table, task, &parcels).await {
            Ok(result) => results.push(result),
            Err(error) => {
                write.abort().await;
                return Err(error);
            }
        }
    }
    match tasks.first().filter(|_| has_zombie) {
        Some(task) => futures::join!(write.commit(&results), run(table, task, &parcels)).0,
        None => write.commit(&results).await,
    }
}

async fn run(table: &Table, task: &WriteTask, parcels: &[Vec<Vec<u8>>]) -> Result<Vec<u8>> {
    let needed: Vec<_> = task.parcels.iter().map(|&(shard, number)| Ok(parcels[shard][number].clone())).collect();
    sent(task).run(table, stream::iter(needed).boxed()).await
}

pub(super) async fn compact(table: &Table) -> Result<()> {
    let Some(compaction) = Compaction::begin(table).await? else { return Ok(()) };
    let mut results = Vec::new();
    for task in compaction.tasks() {
        if is_repeated(table) {
            _ = sent(&task).run(table).await;
        }
        match sent(&task).run(table).await {
            Ok(result) => results.push(result),
            Err(error) => {
                compaction.abort().await;
                return Err(error);
            }
        }
    }
    compaction.commit(&results).await.map(drop)
}

/// The first batch is empty, and shows the schema.
pub(super) async fn read(table: &Table, query: Read) -> Result<Vec<RecordBatch>> {
    let (schema, tasks) = query.tasks().await?;
    let mut batches = vec![RecordBatch::new_empty(schema)];
    for task in tasks {
        batches.extend(sent(&task).run(table).await?.try_collect::<Vec<_>>().await?);
    }
    Ok(batches)
}
