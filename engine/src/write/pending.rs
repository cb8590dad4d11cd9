//! A write whose files are stored and whose commit is still to come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{OptionFuture, join, join4};

use super::last_checks::LastChecks;
use super::net_changes::{group_of, in_place_of};
use super::new_keys::NewKeys;
use super::plan::{Plan, live_groups, plan};
use super::route::Routes;
use super::sizing::{Task, TaskKind};
use super::stage::Staged;
use super::table_schema::{FoundSchema, prune_history_files, write_history_file};
use super::tasks::{Runner, Written};
use super::{Commit, Operation, late, net_changes, tidy_deletes};
use crate::config::TableType;
use crate::context::Context;
use crate::delete_files;
use crate::error::{Error, Result};
use crate::expr::Filter;
use crate::files::{FileLayout, TaskOutput};
use crate::format::payload::NO_PREVIOUS_COMMIT;
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::keys::check_partition_path;
use crate::locked::Glimpse;
use crate::mirror::HeldRows;
use crate::options::Concurrency;
use crate::read::SliceReader;
use crate::spool::{Chunk, Spool};
use crate::timeline::{Action, GroupId, InstantTime};
use crate::txn::{Attempt, Checks, Committed, Outlook, Output};
use crate::view::{FileSlice, Partitions, SchemaNotes, Snapshot};

pub(super) struct PendingWrite {
    attempt: Attempt,
    metadata: CommitMetadata,
    last_checks: LastChecks,
    /// What its writes have done, added up.
    counts: Commit,
    /// How many task numbers have been given out.
    tasks: usize,
    /// Whether the metadata table must be built anew.
    pub starts_anew: bool,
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
        Self::start(snapshot, action, Operation::Upsert.hudi_name(), Outlook::default(), record).await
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
        let glimpse = OptionFuture::from((!context.is_yet_to_be_created()).then(|| Glimpse::take(context)));
        let (glimpse, plan) = join(glimpse, plan(snapshot, &staged, &layout, routed, retypes)).await;
        let Plan { tasks, replaced } = plan?;
        let changes_no_rows = tasks.is_empty() && replaced.values().all(Vec::is_empty);
        let deletes = late::deletes(context, &staged)?;
        let must_commit =
            must_commit || !deletes.is_empty() || !schema.is_kept_by(staged.schema.as_ref(), &staged.notes);
        if !must_commit && changes_no_rows {
            return Ok(None);
        }
        let (operation, notes) = (staged.operation, staged.notes.clone());
        let fill = async |write: &mut Self| {
            write.metadata.partition_to_replace_file_ids = replaced;
            write.remember(&staged, deletes).await?;
            write.last_checks.new_keys.push(NewKeys { staged, layout, written: Vec::new() });
            write.record_schema(schema, avro.as_deref(), notes).await?;
            if has_rows {
                let written = write.run(snapshot, &tasks, retypes).await?;
                write.accept(written);
            }
            Ok(())
        };
        let outlook = Outlook { own_tasks: if has_rows { tasks.len() } else { 0 }, glimpse: glimpse.flatten() };
        let write = Self::start(snapshot, action_of(context, operation), operation.hudi_name(), outlook, fill).await?;
        // No row has met a clause of its merge.
        if has_rows && !must_commit && !tasks.is_empty() && write.metadata.write_stats().next().is_none() {
            write.abort().await;
            return Ok(None);
        }
        Ok(Some((write, tasks)))
    }

    /// Gives each of the groups of `slices` a base file with just the rows of that slice. `staged` has no rows.
    #[crate::boxed]
    pub async fn of_slices(
        snapshot: &Snapshot,
        schema: &FoundSchema,
        staged: Staged,
        slices: Vec<FileSlice>,
    ) -> Result<Self> {
        let layout = schema.layout_for(snapshot, staged.schema.as_ref()).await?.1;
        let bases: Vec<_> = slices.iter().map(|slice| (slice.group_id(), slice.base_time)).collect();
        let task = |slice: FileSlice| Task {
            partition: slice.partition.clone(),
            kind: TaskKind::Rewrite(slice),
            load: <_>::default(),
        };
        let tasks: Vec<_> = slices.into_iter().map(task).collect();
        let fill = async |write: &mut Self| {
            write.last_checks.new_keys.push(NewKeys { staged, layout, written: Vec::new() });
            write.record_schema(schema, None, schema.notes()).await?;
            let mut written = write.run(snapshot, &tasks, true).await?;
            // The new file knowingly succeeds the group's newest, even if it has an older one's rows.
            for Written { stat, .. } in &mut written {
                let own = bases.iter().find(|(group, _)| *group == group_of(stat));
                own.into_iter().for_each(|(_, time)| stat.prev_commit = time.to_string());
            }
            write.accept(written);
            Ok(())
        };
        Self::start(
            snapshot,
            action_of(&snapshot.context, Operation::Upsert),
            Operation::Upsert.hudi_name(),
            Outlook::default(),
            fill,
        )
        .await
    }

    /// The table as the writes so far would leave it.
    pub fn outcome(&self) -> Snapshot {
        self.last_checks.snapshot.as_if_completed(&self.attempt.instant, &self.metadata)
    }

    /// The one that its writes share, so that together they stay within the memory budget.
    pub fn spool(&self) -> Option<Spool> {
        self.last_checks.new_keys.first().map(|write| write.staged.spool.clone())
    }

    /// Refuses a further write where one instant cannot hold two.
    pub fn check_takes(&self, replaces: bool) -> Result<()> {
        if replaces || self.attempt.instant.action == Action::ReplaceCommit {
            return Err(Error::invalid(
                "an overwrite or a drop of partitions must be its transaction's only write; delete by a condition instead",
            ));
        }
        if self.last_checks.snapshot.context.settings.concurrency == Concurrency::NonBlocking {
            return Err(Error::unsupported("under non-blocking concurrency control a transaction takes one write"));
        }
        Ok(())
    }

    /// Adds a further write, staged on the [`outcome`](Self::outcome) `seen`. A commit has one version of each file
    /// group, so one that has been written already is rewritten.
    #[crate::boxed]
    pub async fn add(&mut self, seen: &Snapshot, schema: &FoundSchema, staged: Staged) -> Result<()> {
        let (avro, layout) = schema.layout_for(seen, staged.schema.as_ref()).await?;
        let retypes = schema.is_retyped_by(staged.schema.as_ref());
        let mut tasks = plan(seen, &staged, &layout, None, retypes).await?.tasks;
        let ours: BTreeSet<_> = self.metadata.write_stats().map(group_of).collect();
        let is_ours = |task: &&mut Task| task.slice().is_some_and(|slice| ours.contains(&slice.group_id()));
        tasks.iter_mut().filter(is_ours).for_each(Task::make_rewrite);
        if !tasks.is_empty() && self.metadata.operation_type.as_deref() != Some(staged.operation.hudi_name()) {
            self.metadata.operation_type = Some(Operation::Upsert.hudi_name().to_owned());
        }
        self.record_schema(schema, avro.as_deref(), staged.notes.clone()).await?;
        self.remember(&staged, late::deletes(&seen.context, &staged)?).await?;
        self.last_checks.new_keys.push(NewKeys { staged, layout: layout.clone(), written: Vec::new() });
        let written = self.run(seen, &tasks, retypes).await?;
        let again: BTreeSet<_> =
            written.iter().map(|file| group_of(&file.stat)).filter(|it| ours.contains(it)).collect();
        self.accept(written);
        if !again.is_empty() {
            seen.context.env.mark("group-written-again");
            Box::pin(self.log_net_changes(&again, &layout)).await?;
        }
        Ok(())
    }

    async fn remember(&mut self, staged: &Staged, deletes: BTreeMap<String, Vec<Chunk>>) -> Result<()> {
        if deletes.is_empty() {
            return Ok(());
        }
        let LastChecks { snapshot, time, deletes_in, .. } = &mut self.last_checks;
        let file = Box::pin(late::remember(&snapshot.context, *time, staged, &deletes)).await?;
        deletes_in.extend(deletes.into_keys());
        let names = self.metadata.extra_metadata.entry(delete_files::NAMED.to_owned());
        names.and_modify(|names| *names += &format!(",{file}")).or_insert_with(|| file.to_string());
        Ok(())
    }

    async fn log_net_changes(&mut self, groups: &BTreeSet<GroupId>, layout: &Arc<FileLayout>) -> Result<()> {
        let (before, after) = (self.last_checks.snapshot.clone(), self.outcome());
        let Some(mode) = before.context.config.cdc else { return Ok(()) };
        if !layout.has_meta {
            return Err(Error::unsupported(
                "with change capture and no meta columns, a transaction can write a file group once",
            ));
        }
        let partitions = groups.iter().map(|(partition, _)| partition.clone()).collect();
        let (old, new) =
            (before.slices(Partitions::These(&partitions)).await?, after.slices(Partitions::These(&partitions)).await?);
        let reader = SliceReader::new(&after, layout.rows.clone()).await?;
        for base in self.metadata.partition_to_write_stats.values_mut().flatten() {
            let group = group_of(base);
            if base.log_version == 0 && groups.contains(&group) {
                base.cdc_stats.clear();
                // All rows of a new group are inserts, which need no log.
                if let [Some(old), Some(new)] = [&old, &new].map(|all| all.iter().find(|it| it.group_id() == group)) {
                    let output = TaskOutput::new(&self.attempt.output, layout, self.tasks, 0);
                    self.tasks += 1;
                    net_changes::log(&output, mode, [reader.read(old), reader.read(new)], base).await?;
                }
            }
        }
        Ok(())
    }

    /// Runs the tasks of the last write. Unless it `keeps_all`, an edit leaves out the groups in which it changed no row.
    async fn run(&mut self, snapshot: &Snapshot, tasks: &[Task], keeps_all: bool) -> Result<Vec<Written>> {
        let first_number = self.tasks;
        self.tasks += tasks.len();
        let Some(NewKeys { staged, layout, .. }) = self.last_checks.new_keys.last() else { return Ok(Vec::new()) };
        let runner = Runner::new(snapshot, self.output(), layout, staged, tasks).await?;
        let partitions = tasks.iter().map(|task| task.partition.as_str()).collect();
        let marking = self.output().mark_partitions(partitions, snapshot.timeline.commits().next().is_none());
        let (marked, written) = join(marking, runner.run_all(tasks, first_number)).await;
        let mut written = marked.and(written)?;
        if staged.edit.is_some() && !keeps_all {
            let is_changed = |stat: &&WriteStat| {
                stat.log_version == 0 && stat.num_inserts + stat.num_update_writes + stat.num_deletes > 0
            };
            let changed: BTreeSet<_> = written.iter().map(|file| &file.stat).filter(is_changed).map(group_of).collect();
            written.retain(|file| changed.contains(&group_of(&file.stat)));
        }
        Ok(written)
    }

    pub fn output(&self) -> &Arc<Output> {
        &self.attempt.output
    }

    /// Makes the files of the planned tasks part of the commit.
    pub fn accept(&mut self, written: Vec<Written>) {
        let groups: BTreeSet<_> = written.iter().map(|file| group_of(&file.stat)).collect();
        let stats = &mut self.metadata.partition_to_write_stats;
        let superseded: Vec<_> =
            stats.values_mut().flat_map(|all| all.extract_if(.., |stat| groups.contains(&group_of(stat)))).collect();
        for Written { stat, deleted, .. } in &written {
            self.counts.inserted += stat.num_inserts as u64;
            self.counts.updated += stat.num_update_writes as u64;
            self.counts.deleted += deleted;
            stats.entry(stat.partition_path.clone()).or_default().push(in_place_of(
                stat.clone(),
                &superseded,
                self.attempt.instant.time,
            ));
        }
        if let Some(new_keys) = self.last_checks.new_keys.last_mut() {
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
        let distinct = replaced.keys().cloned().collect();
        replaced.extend(live_groups(&snapshot.checked_view(Partitions::These(&distinct)).await?));
        if !must_commit && replaced.values().all(Vec::is_empty) {
            return Ok(None);
        }
        let fill = async |write: &mut Self| {
            write.metadata.partition_to_replace_file_ids = replaced;
            write.record_schema(&schema, None, schema.notes()).await
        };
        Self::start(snapshot, Action::ReplaceCommit, "DELETE_PARTITION", Outlook::default(), fill).await.map(Some)
    }

    /// Publishes the instant and lets `fill` store its files. If that fails, the write is aborted.
    async fn start(
        snapshot: &Snapshot,
        action: Action,
        operation: &str,
        outlook: Outlook,
        fill: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let (attempt, release) = Attempt::start(snapshot, action, outlook).await?;
        let (snapshot, time) = (snapshot.clone(), attempt.output.time);
        let metadata = CommitMetadata { operation_type: Some(operation.to_owned()), ..CommitMetadata::default() };
        let last_checks = LastChecks::new(snapshot, time);
        let mut write =
            Self { attempt, metadata, last_checks, counts: Commit::default(), tasks: 0, starts_anew: false };
        let (output, seen) = (write.output().clone(), write.last_checks.snapshot.clone());
        let (started, (), filled, ()) =
            join4(output.started(), release, fill(&mut write), seen.fetch_statistics()).await;
        let Err(error) = started.and(filled) else { return Ok(write) };
        Err(Box::pin(write.attempt.abort_for(error)).await)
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
        asked: Vec<Filter>,
    ) -> Result<Commit> {
        let Self { attempt, mut metadata, mut last_checks, counts, starts_anew, .. } = self;
        last_checks.asked = asked;
        metadata.extra_metadata.extend(extra_metadata);
        let mut commit = Commit {
            instant: last_checks.time.into(),
            committed: true,
            replaced_file_groups: metadata.partition_to_replace_file_ids.values().map(|ids| ids.len() as u64).sum(),
            ..counts
        };
        let context = &last_checks.snapshot.context.clone();
        let held = match &last_checks.new_keys[..] {
            [only] if only.staged.edit.is_none() && !starts_anew => held_rows(context, only),
            _ => HeldRows { starts_anew, ..HeldRows::default() },
        };
        let Committed { completion, timeline } =
            attempt.commit(metadata, Checks { unchanged_since, extra: &last_checks }, held).await?;
        commit.completion = completion.into();
        if last_checks.with_ids.is_some()
            && let Err(error) = prune_history_files(context, last_checks.time).await
        {
            context.env.tolerate("old copies of the schema history are left for the next write", &error);
        }
        if context.settings.deletes_hours > 0
            && let Err(error) = Box::pin(tidy_deletes::run(&last_checks.snapshot)).await
        {
            context.env.tolerate("old files of remembered deletes are left for the next write", &error);
        }
        // The services need the memory that the rows have.
        let seen = last_checks.snapshot.loaded.clone();
        drop(last_checks);
        Ok(Commit { warnings: crate::services::after_commit(context, &seen, timeline).await, ..commit })
    }

    #[crate::boxed]
    pub async fn abort(self) {
        self.attempt.abort().await;
    }
}

pub(crate) fn action_of(context: &Context, operation: Operation) -> Action {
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
