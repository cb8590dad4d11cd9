//! Change data capture: the changes of each commit, with the row before and after.
//!
//! A change log that has both images is read as it is. Everything else is worked out by comparing a file group before
//! and after the commit, which needs the same files as looking up the missing images would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::adapt::batch_of;
use super::blocks::{self, LogFile, StoredBlock};
use super::diff::{Changes, Diff, Indirect};
use super::gather::gather;
use super::output::Output;
use super::partition::PathColumns;
use super::past_slices::{PastSlices, Rows};
use super::plan::Increment;
use super::schema::{Medium, ReadSchema};
use super::shape::Shape;
use super::stream::{computed, deferred};
use super::{BATCH_ROWS, Batches};
use crate::config::CdcMode;
use crate::format::file_name::split_path;
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::timeline::{GroupId, Instant, InstantTime};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Result};

const OP: &str = "op";
const BEFORE: &str = "before";
const AFTER: &str = "after";

pub(super) fn change_schema(table: &ReadSchema) -> Schema {
    let image = |name| Field::new(name, DataType::Struct(table.data_fields()), true);
    let text = |name| Field::new(name, DataType::Utf8, true);
    Schema::new(vec![text(OP), text("ts_ms"), image(BEFORE), image(AFTER)])
}

/// The changes of the range, one commit after another in order of completion.
pub(super) fn changes(snapshot: Snapshot, increment: Increment, table: ReadSchema, output: Output) -> Result<Batches> {
    let Increment { since, mut commits, lacks_commits, .. } = increment;
    if lacks_commits {
        let message = format!(
            "the changes since {since} start in an archive that cannot give them: it is pruned, or Hudi's of table version 6"
        );
        return Err(Error::new(ErrorKind::Cleaned, message));
    }
    let written = commits.iter().flat_map(|(_, it)| it.write_stats()).map(|stat| split_path(&stat.path).0);
    let replaced = commits.iter().flat_map(|(_, it)| it.partition_to_replace_file_ids.keys()).map(String::as_str);
    let partitions = written.chain(replaced).map(str::to_owned).collect();
    let (schema, table, slices) = (Arc::new(change_schema(&table)), Arc::new(table), OnceCell::new());
    let query = Arc::new(Query { snapshot, table, schema, output, since, partitions, slices });
    commits.sort_by_key(|(commit, _)| commit.completion);
    let mut previous = since;
    let each_commit = commits.into_iter().filter_map(move |(instant, metadata)| {
        let before = std::mem::replace(&mut previous, instant.completion?);
        let commit = Commit { query: query.clone(), before, after: previous, instant };
        commit.instant.is_write().then(|| deferred(Arc::new(commit).changes(metadata)))
    });
    Ok(stream::iter(each_commit).flatten().boxed())
}

struct Query {
    /// The table now.
    snapshot: Snapshot,
    table: Arc<ReadSchema>,
    /// All four columns.
    schema: SchemaRef,
    output: Output,
    since: InstantTime,
    /// Those that the commits of the range touch.
    partitions: BTreeSet<String>,
    slices: OnceCell<PastSlices>,
}

struct Commit {
    query: Arc<Query>,
    instant: Instant,
    /// The completion times that give the table just before and just after it.
    before: InstantTime,
    after: InstantTime,
}

impl Commit {
    async fn changes(self: Arc<Self>, metadata: Arc<CommitMetadata>) -> Result<Batches> {
        let context = &self.query.snapshot.context;
        let mut tasks = Vec::new();
        let mut compared = BTreeSet::new();
        for (partition, ids) in &metadata.partition_to_replace_file_ids {
            compared.extend(ids.iter().map(|id| (partition.clone(), id.clone())));
        }
        let group = |stat: &WriteStat| (split_path(&stat.path).0.to_owned(), stat.file_id.clone());
        let has_images = context.config.cdc == Some(CdcMode::BeforeAndAfter);
        compared.extend(metadata.write_stats().filter(|stat| !has_images || stat.cdc_stats.is_empty()).map(group));
        // A change log does not tell of the log that its write put on top of the same base file.
        for stat in metadata.write_stats().filter(|stat| !compared.contains(&group(stat))) {
            tasks.extend(stat.cdc_stats.iter().map(|(path, size)| deferred(self.clone().logged(path.clone(), *size))));
        }
        if !compared.is_empty() {
            if !context.config.populate_meta_fields {
                return Err(Error::unsupported(
                    "these changes need commit times, and hoodie.populate.meta.fields is false",
                ));
            }
            let mut before = self.rows_of(&compared, self.before).await?;
            let mut after = self.rows_of(&compared, self.after).await?;
            tasks.extend(compared.iter().map(|id| deferred(self.clone().compare(before.remove(id), after.remove(id)))));
        }
        Ok(gather(tasks.into_iter(), context.env.parallelism()))
    }

    /// The rows that each of `groups` had at a completion time, as [`Diff`] takes them.
    async fn rows_of(&self, groups: &BTreeSet<GroupId>, time: InstantTime) -> Result<BTreeMap<GroupId, Rows>> {
        let Query { snapshot, table, since, partitions, slices, .. } = self.query.as_ref();
        // The commits of table version 6 share logs, so each time takes a snapshot of its own.
        if snapshot.context.config.may_share_logs() {
            return PastSlices::of(snapshot.until(time).await?, partitions, table).await?.at(groups, time).await;
        }
        slices.get_or_try_init(|| PastSlices::since(snapshot, *since, partitions, table)).await?.at(groups, time).await
    }

    async fn compare(self: Arc<Self>, before: Option<Rows>, after: Option<Rows>) -> Result<Batches> {
        let env = self.query.snapshot.context.env.clone();
        let fields = self.query.table.data_fields();
        let read = |rows: &Option<Rows>| rows.as_ref().map(|(reader, slice)| reader.read(slice));
        let read_after = || read(&after).unwrap_or_else(|| stream::empty().boxed());
        // Nothing is read until a stream is polled, and the second seldom is.
        let (mut after, again) = (read_after(), read_after());
        let Some(before) = read(&before) else {
            return Ok(after.map(move |rows| self.result(Changes::inserts(&fields, &rows?)?)).boxed());
        };
        let mut diff = Diff::new(self.instant.time, &fields, self.query.snapshot.context.config.rule.blends());
        while let Some(rows) = after.try_next().await? {
            diff = env.compute(move || diff.add_after(&rows).map(|()| diff)).await?;
        }
        let rows = stream::try_unfold(Some((before, again, diff)), move |state| {
            let (commit, env) = (self.clone(), env.clone());
            async move {
                let Some((mut before, again, mut diff)) = state else { return Ok::<_, Error>(None) };
                let Some(rows) = before.try_next().await? else {
                    let indirect = diff.take_indirect().map(|indirect| commit.clone().complete(indirect, again));
                    let rest = diff.into_rest().map(move |changes| commit.result(changes?));
                    return Ok(Some((computed(&env, rest).chain(stream::iter(indirect).flatten()).boxed(), None)));
                };
                let (changes, diff) =
                    env.compute(move || Ok((commit.result(diff.compare_before(&rows)?), diff))).await?;
                Ok(Some((stream::iter([changes]).boxed(), Some((before, again, diff)))))
            }
        });
        Ok(rows.try_flatten().boxed())
    }

    fn complete(self: Arc<Self>, mut indirect: Indirect, after: Batches) -> Batches {
        let fields = self.query.table.data_fields();
        after.map(move |rows| self.result(indirect.among(&fields, &rows?)?)).boxed()
    }

    /// The records of a change log.
    async fn logged(self: Arc<Self>, path: String, size: i64) -> Result<Batches> {
        let snapshot = &self.query.snapshot;
        let size = size.max(0).unsigned_abs();
        let partition = split_path(&path).0.to_owned();
        let image = Arc::new(Schema::new(self.query.table.data_fields()));
        let shape =
            self.query.table.shape(&snapshot.context.config, &image, &partition, self.instant.time, Medium::Base)?;
        let file = LogFile { path, size, committed: std::iter::once(0..size).collect() };
        let memory = snapshot.context.settings.memory_budget / snapshot.context.env.parallelism();
        let blocks = blocks::list(snapshot, &[file], memory).await?;
        let path_columns = Arc::new(PathColumns::new(&snapshot.context.config, &partition, &image));
        let read = move |block| deferred(self.clone().logged_block(block, shape.clone(), path_columns.clone()));
        Ok(stream::iter(blocks).flat_map(read).boxed())
    }

    async fn logged_block(
        self: Arc<Self>,
        stored: StoredBlock,
        shape: Shape,
        path_columns: Arc<PathColumns>,
    ) -> Result<Batches> {
        let env = self.query.snapshot.context.env.clone();
        let stored = stored.load(&self.query.snapshot).await?;
        let records = stored
            .block
            .records(Some(&[OP, BEFORE, AFTER]), env.size(BATCH_ROWS, 1))
            .map_err(|error| stored.blame(error))?;
        let convert = move |records: RecordBatch| {
            let column = |name| records.column_by_name(name).ok_or_else(|| Error::damaged(format!("no column {name}")));
            let image =
                |name| path_columns.correct_struct(&shape.apply_to_struct(column(name)?)?).map_err(Error::damaged);
            self.result(Changes { ops: column(OP)?.clone(), before: image(BEFORE)?, after: image(AFTER)? })
        };
        Ok(computed(&env, records.map(move |records| records.and_then(&convert).map_err(|error| stored.blame(error)))))
    }

    fn result(&self, Changes { ops, before, after }: Changes) -> Result<RecordBatch> {
        let Query { schema, output, .. } = self.query.as_ref();
        let rows = ops.len();
        let times: ArrayRef = Arc::new(StringArray::new_repeated(self.instant.time, rows));
        let all = batch_of(schema, vec![ops, times, before, after], rows)?;
        let wanted = output.input.fields().iter().filter_map(|field| all.column_by_name(field.name()).cloned());
        output.apply(batch_of(&output.input, wanted.collect(), rows)?)
    }
}
