//! A write whose files are stored and whose commit is still to come.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{OptionFuture, join};

use super::new_keys::NewKeys;
use super::plan::{Plan, live_groups, plan};
use super::route::Routes;
use super::sizing::Task;
use super::stage::Staged;
use super::table_schema::{FoundSchema, prune_history_files, write_history_file};
use super::tasks::{Runner, Written};
use super::{Commit, Operation};
use crate::config::TableType;
use crate::context::Context;
use crate::error::Result;
use crate::format::payload::NO_PREVIOUS_COMMIT;
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::keys::check_partition_path;
use crate::mirror::HeldRows;
use crate::spool::Chunk;
use crate::timeline::{Action, InstantTime};
use crate::txn::{Attempt, Checks, Committed, Concurrent, ConcurrentCheck, Output};
use crate::view::{Partitions, SchemaNotes, Snapshot, TableSchema};

pub(super) struct PendingWrite {
    attempt: Attempt,
    metadata: CommitMetadata,
    last_checks: LastChecks,
}

/// What is done under the lock if other writes have committed since the snapshot.
struct LastChecks {
    snapshot: Snapshot,
    time: InstantTime,
    new_keys: Option<NewKeys>,
    /// The schema with field ids, if the table has a schema history.
    with_ids: Option<String>,
}

#[async_trait]
impl ConcurrentCheck for LastChecks {
    async fn check(&self, now: &Snapshot, writes: &[Concurrent]) -> Result<()> {
        if let Some(new_keys) = &self.new_keys {
            new_keys.check(&self.snapshot, now, writes).await?;
        }
        // Our copy of the schema history may come to be the newest, and must have the versions that those added.
        let theirs = || writes.iter().rev().find_map(|(_, metadata)| TableSchema::of(metadata)?.with_ids);
        match self.with_ids.clone().or_else(theirs) {
            Some(with_ids) => write_history_file(now, self.time, &with_ids).await,
            None => Ok(()),
        }
    }
}

impl PendingWrite {
    /// Writes staged rows. `None` if they change nothing, unless it `must_commit` for the sake of its metadata.
    #[crate::boxed]
    pub async fn of_rows(
        snapshot: &Snapshot,
        schema: &FoundSchema,
        staged: Staged,
        must_commit: bool,
    ) -> Result<Option<Self>> {
        Ok(Self::plan(snapshot, schema, staged, None, must_commit).await?.map(|(write, _)| write))
    }

    /// For a commit that has nothing but its extra metadata.
    #[crate::boxed]
    pub async fn of_no_rows(snapshot: &Snapshot) -> Result<Self> {
        let schema = FoundSchema::load(snapshot).await?;
        let action = action_of(&snapshot.context, Operation::Upsert);
        let record = async |write: &mut Self| write.record_schema(&schema, None, schema.notes()).await;
        Self::start(snapshot, action, Operation::Upsert.hudi_name(), record).await
    }

    /// Starts the instant. All that can be refused is refused before. Runs its tasks too, unless the rows were `routed`
    /// by other processes, which then do that.
    #[crate::boxed]
    pub async fn plan(
        snapshot: &Snapshot,
        schema: &FoundSchema,
        staged: Staged,
        routed: Option<Routes>,
        must_commit: bool,
    ) -> Result<Option<(Self, Vec<Task>)>> {
        let context = &snapshot.context;
        let (avro, layout) = schema.layout_for(snapshot, staged.schema.as_ref()).await?;
        let (has_rows, retypes) = (routed.is_none(), schema.is_retyped_by(staged.schema.as_ref()));
        let glance = OptionFuture::from((!context.is_yet_to_be_created()).then(|| context.env.lock.glance()));
        let Plan { tasks, replaced } = join(glance, plan(snapshot, &staged, &layout, routed, retypes)).await.1?;
        let changes_no_rows = tasks.is_empty() && replaced.values().all(Vec::is_empty);
        if !must_commit && changes_no_rows && schema.is_kept_by(staged.schema.as_ref(), &staged.notes) {
            return Ok(None);
        }
        let (operation, notes) = (staged.operation, staged.notes.clone());
        let fill = async |write: &mut Self| {
            write.metadata.partition_to_replace_file_ids = replaced;
            write.last_checks.new_keys = Some(NewKeys { staged, layout, written: Vec::new() });
            write.record_schema(schema, avro.as_deref(), notes).await?;
            if has_rows {
                let written = write.run(&tasks).await?;
                write.accept(written);
            }
            Ok(())
        };
        Ok(Some((Self::start(snapshot, action_of(context, operation), operation.hudi_name(), fill).await?, tasks)))
    }

    async fn run(&self, tasks: &[Task]) -> Result<Vec<Written>> {
        let LastChecks { snapshot, new_keys: Some(NewKeys { staged, layout, .. }), .. } = &self.last_checks else {
            return Ok(Vec::new());
        };
        let runner = Runner::new(snapshot, self.output(), layout, staged, tasks).await?;
        let partitions = tasks.iter().map(|task| task.partition.as_str()).collect();
        let marking = self.output().mark_partitions(partitions, snapshot.timeline.commits().next().is_none());
        let (marked, written) = join(marking, runner.run_all(tasks)).await;
        marked.and(written)
    }

    pub fn output(&self) -> &Arc<Output> {
        &self.attempt.output
    }

    /// Makes the files of the planned tasks part of the commit.
    pub fn accept(&mut self, written: Vec<Written>) {
        for Written { stat, .. } in &written {
            self.metadata.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat.clone());
        }
        if let Some(new_keys) = &mut self.last_checks.new_keys {
            new_keys.written = written;
        }
    }

    /// Replaces every file group of `partitions` with nothing. `None` if they have none.
    #[crate::boxed]
    pub async fn of_dropped_partitions(
        snapshot: &Snapshot,
        partitions: &[String],
        must_commit: bool,
    ) -> Result<Option<Self>> {
        partitions.iter().try_for_each(|partition| check_partition_path(partition))?;
        let schema = FoundSchema::load(snapshot).await?;
        let mut replaced: BTreeMap<_, _> = partitions.iter().map(|partition| (partition.clone(), Vec::new())).collect();
        let distinct: Vec<String> = replaced.keys().cloned().collect();
        replaced.extend(live_groups(&snapshot.checked_view(Partitions::These(&distinct)).await?));
        if !must_commit && replaced.values().all(Vec::is_empty) {
            return Ok(None);
        }
        let fill = async |write: &mut Self| {
            write.metadata.partition_to_replace_file_ids = replaced;
            write.record_schema(&schema, None, schema.notes()).await
        };
        Self::start(snapshot, Action::ReplaceCommit, "DELETE_PARTITION", fill).await.map(Some)
    }

    /// Publishes the instant and lets `fill` store its files. If that fails, the write is aborted.
    async fn start(
        snapshot: &Snapshot,
        action: Action,
        operation: &str,
        fill: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let (attempt, release) = Attempt::start(snapshot, action).await?;
        let (snapshot, time) = (snapshot.clone(), attempt.output.time);
        let metadata = CommitMetadata { operation_type: Some(operation.to_owned()), ..CommitMetadata::default() };
        let last_checks = LastChecks { snapshot, time, new_keys: None, with_ids: None };
        let mut write = Self { attempt, metadata, last_checks };
        let ((), Err(error)) = join(release, fill(&mut write)).await else { return Ok(write) };
        write.abort().await;
        Err(error)
    }

    async fn record_schema(&mut self, found: &FoundSchema, avro: Option<&str>, notes: SchemaNotes) -> Result<()> {
        let LastChecks { snapshot, time, with_ids, .. } = &mut self.last_checks;
        let Some(schema) = found.to_record(snapshot, avro, notes, *time).await? else { return Ok(()) };
        schema.store_in(&mut self.metadata);
        if let Some(text) = &schema.with_ids {
            write_history_file(snapshot, *time, text).await?;
        }
        *with_ids = schema.with_ids;
        Ok(())
    }

    pub fn time(&self) -> &str {
        &self.last_checks.time
    }

    /// Then runs the table services that are due.
    #[crate::boxed]
    pub async fn commit(
        self,
        extra_metadata: BTreeMap<String, String>,
        unchanged_since: Option<InstantTime>,
    ) -> Result<Commit> {
        let Self { attempt, mut metadata, last_checks } = self;
        metadata.extra_metadata.extend(extra_metadata);
        let total = |count: fn(&WriteStat) -> i64| metadata.write_stats().map(count).sum::<i64>() as u64;
        let mut commit = Commit {
            instant: last_checks.time.into(),
            committed: true,
            inserted: total(|stat| stat.num_inserts),
            updated: total(|stat| stat.num_update_writes),
            deleted: last_checks.new_keys.iter().flat_map(|write| &write.written).map(|file| file.deleted).sum(),
            replaced_file_groups: metadata.partition_to_replace_file_ids.values().map(|ids| ids.len() as u64).sum(),
            ..Commit::default()
        };
        let context = &last_checks.snapshot.context.clone();
        let held = last_checks.new_keys.as_ref().map(|write| held_rows(context, write)).unwrap_or_default();
        let Committed { completion, timeline } =
            attempt.commit(metadata, Checks { unchanged_since, extra: &last_checks }, &held).await?;
        commit.completion = completion.into();
        if last_checks.with_ids.is_some()
            && let Err(error) = prune_history_files(context, last_checks.time).await
        {
            context.env.tolerate("old copies of the schema history are left for the next write", &error);
        }
        // The services need the memory that the rows have.
        drop((held, last_checks));
        Ok(Commit { warnings: crate::services::after_commit(context, timeline).await, ..commit })
    }

    #[crate::boxed]
    pub async fn abort(self) {
        self.attempt.abort().await;
    }
}

pub(super) fn action_of(context: &Context, operation: Operation) -> Action {
    match context.config.table_type {
        _ if operation.overwrites() => Action::ReplaceCommit,
        TableType::CopyOnWrite => Action::Commit,
        TableType::MergeOnRead => Action::DeltaCommit,
    }
}

/// The staged rows that are in memory, and are just what a reader would find in their files.
fn held_rows(context: &Context, NewKeys { staged, layout, written }: &NewKeys) -> HeldRows {
    let mut held = HeldRows::default();
    if !layout.has_meta
        || staged.keying.is_keyless()
        || staged.omits_columns()
        || context.can_mark_deletes(&layout.rows)
    {
        return held;
    }
    for Written { stat, inserts, logged_updates, .. } in written.iter().filter(|file| file.stat.num_deletes == 0) {
        let rows = [logged_updates.as_slice(), inserts].concat();
        let (is_exact, files) = match stat.log_version {
            0 => (staged.operation.looks_up(context) || stat.prev_commit == NO_PREVIOUS_COMMIT, &mut held.added),
            _ => (staged.deduplicates, &mut held.logged),
        };
        if is_exact && rows.iter().all(Chunk::is_in_memory) {
            files.insert(stat.path.clone(), rows);
        }
    }
    held
}
