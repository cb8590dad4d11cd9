//! Carrying out a clustering plan, one task for each group of slices.

use futures::TryStreamExt;

use super::curve::{self, Curve};
use super::{LAYOUT, TARGET_FILE_SIZE, inputs, resize};
use crate::env::at_once;
use crate::files::{RollingWriter, new_file_id_prefix};
use crate::format::payload::{ClusteringStrategy, CommitMetadata, WriteStat};
use crate::options::{ClusterLayout, SORT_COLUMNS, split_list};
use crate::rows::ranges::sort;
use crate::services::rewrite::{Rewriter, paths_of};
use crate::spool::{Chunk, Spool};
use crate::txn::Claim;
use crate::view::FileSlice;
use crate::{Error, Result};

/// How a plan wants its output.
#[derive(Clone)]
struct Shape {
    sort_columns: Vec<usize>,
    layout: ClusterLayout,
    file_size: u64,
}

impl Shape {
    fn of(rewriter: &Rewriter<'_>, strategy: &ClusteringStrategy) -> Result<Self> {
        let settings = &rewriter.snapshot.context.settings;
        let parameter = |key: &str| strategy.strategy_params.get(key).map(String::as_str);
        let layout = match parameter(LAYOUT) {
            Some("LINEAR") => ClusterLayout::Linear,
            Some("ZORDER") => ClusterLayout::ZOrder,
            Some("HILBERT") => ClusterLayout::Hilbert,
            _ => settings.cluster_layout,
        };
        let mut names = split_list(parameter(SORT_COLUMNS).unwrap_or_default());
        // One may have been renamed or dropped since, and a plan that cannot run would bar writes to its groups.
        names.retain(|name| rewriter.layout.rows.column_with_name(name).is_some());
        let file_size = parameter(TARGET_FILE_SIZE).and_then(|size| size.parse().ok());
        Ok(Self {
            sort_columns: curve::sort_columns(&rewriter.layout.rows, &names, layout)?,
            layout,
            file_size: file_size.unwrap_or(settings.cluster_target_file_size),
        })
    }
}

/// Returns what to commit, and the files that were read.
pub(in crate::services) async fn execute(claim: &Claim) -> Result<(CommitMetadata, Vec<String>)> {
    let context = &claim.snapshot.context;
    let Some(plan) = context.clustering_plan(&claim.instant).await? else {
        return Err(Error::conflict(format!("the plan of the clustering at {} is gone", claim.instant.time)));
    };
    let rewriter = Rewriter::new(&claim.snapshot, &claim.output).await?;
    let strategy = plan.strategy.unwrap_or_default();
    let resizes = strategy.strategy_class_name.as_ref().is_some_and(|class| class.contains("ConsistentBucket"));
    let (stats, groups) = if resizes {
        resize::execute(&rewriter, &plan.input_groups).await?
    } else {
        let shape = Shape::of(&rewriter, &strategy)?;
        let mut groups = Vec::new();
        for group in &plan.input_groups {
            let slices = rewriter.slices(&inputs(group)).await?;
            groups.extend(slices.chunk_by(|a, b| a.partition == b.partition).map(<[_]>::to_vec));
        }
        let tasks: Vec<_> =
            groups.iter().enumerate().map(|(task, slices)| cluster(&rewriter, &shape, task, slices)).collect();
        (at_once(context.env.parallelism(), tasks).await?.concat(), groups)
    };
    let mut metadata = rewriter.metadata("CLUSTER", stats);
    for slice in groups.iter().flatten() {
        metadata.partition_to_replace_file_ids.entry(slice.partition.clone()).or_default().push(slice.file_id.clone());
    }
    Ok((metadata, paths_of(groups.iter().flatten())))
}

async fn cluster(rewriter: &Rewriter<'_>, shape: &Shape, task: usize, slices: &[FileSlice]) -> Result<Vec<WriteStat>> {
    let (env, settings) = (&rewriter.snapshot.context.env, &rewriter.snapshot.context.settings);
    let mut files =
        RollingWriter::new(&rewriter.output(task), &slices[0].partition, &new_file_id_prefix(env), shape.file_size);
    // A third each for the rows held, the range being sorted, and reading and writing.
    let share = settings.memory_budget / env.parallelism() / 3;
    let spool = Spool::new(env.runtime.clone(), share);
    let mut chunks = Vec::new();
    for slice in slices {
        let mut rows = rewriter.reader.read(slice);
        while let Some(batch) = rows.try_next().await? {
            if shape.sort_columns.is_empty() {
                files.write(&batch).await?;
            } else if batch.num_rows() > 0 {
                let spool = spool.clone();
                chunks.push(env.compute(move || spool.keep(batch)).await?);
            }
        }
    }
    let shape = shape.clone();
    for chunk in env.compute(move || put_in_order(&spool, chunks, &shape, share)).await? {
        files.write(&env.compute(move || chunk.load()).await?).await?;
    }
    files.finish().await
}

fn put_in_order(spool: &Spool, chunks: Vec<Chunk>, shape: &Shape, limit: usize) -> Result<Vec<Chunk>> {
    let (columns, layout) = (&shape.sort_columns, shape.layout);
    if layout == ClusterLayout::Linear || columns.len() < 2 || chunks.is_empty() {
        return sort(spool, chunks, columns, limit);
    }
    let curve = Curve::fit(&chunks, columns, layout)?;
    let mut position_column = 0;
    let mut placed = Vec::new();
    for chunk in chunks {
        let rows = chunk.load()?;
        drop(chunk);
        position_column = rows.num_columns();
        placed.push(spool.keep(curve.with_positions(&rows)?)?);
    }
    sort(spool, placed, &[position_column], limit)
}
