//! Creating the data files of one attempt at an instant.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use drawstring_kernel::changes::Transition;
use futures::future::{BoxFuture, OptionFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::Markers;
use super::marker_lists::MarkerLists;
use super::markers::{marker_name, marker_path};
use crate::context::Context;
use crate::env::lock::Content;
use crate::env::{Upload, all_to_the_end, join};
use crate::format::file_name::{FileKind, FileName, LogPlace, PARTITION_METADATA, dated_token, split_path, token_date};
use crate::format::payload::CommitMetadata;
use crate::format::properties::PartitionMetadata;
use crate::locked::Heartbeat;
use crate::timeline::InstantTime;
use crate::{Error, Result};

/// What lets another process write files for an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    time: InstantTime,
    /// The middle part of the write token. It keeps apart two runs of one plan, which share a requested time.
    attempt: u64,
    /// Writes that were pending when this one started, if it is to yield to them early.
    earlier_writes: Vec<InstantTime>,
}

/// What the tasks of an attempt share.
pub(crate) struct Output {
    pub context: Arc<Context>,
    /// The requested time.
    pub time: InstantTime,
    /// A permit for each task that may be encoding.
    pub cores: Arc<Semaphore>,
    pub ticket: Ticket,
    /// Where the last part of the write token starts. Processes that run the same task cannot count together.
    first_run: u64,
    known_partitions: Mutex<BTreeSet<String>>,
    /// The files that it has opened, with their markers. Another's rollback can remove a marker before its file appears.
    created: Mutex<BTreeMap<String, String>>,
    /// Hudi reads one form of markers for an instant, so these take all or none.
    lists: Option<MarkerLists>,
    start: Option<Shared<BoxFuture<'static, Result<()>>>>,
}

/// Java parses each part of a write token as an int.
fn token_part(context: &Context) -> u64 {
    context.env.runtime.random() % 1_000_000_000
}

impl Ticket {
    fn new(context: &Context, time: InstantTime, earlier_writes: Vec<InstantTime>) -> Self {
        Self { time, attempt: token_part(context), earlier_writes }
    }
}

impl Output {
    pub(crate) fn new(context: &Arc<Context>, time: InstantTime) -> Arc<Self> {
        Arc::new(Self::starting_at(context, Ticket::new(context, time, Vec::new()), 0))
    }

    /// For a write, which `start` marks as inflight. `has_lists` is for one of many files, all of which this process makes.
    pub(super) fn of_write(
        context: &Arc<Context>,
        time: InstantTime,
        earlier_writes: Vec<InstantTime>,
        has_lists: bool,
        start: Transition<Content>,
    ) -> Arc<Self> {
        let (plain, context) =
            (Self::starting_at(context, Ticket::new(context, time, earlier_writes), 0), context.clone());
        let start = Some(async move { context.mark_inflight(&start).await }.boxed().shared());
        Arc::new(Self { lists: has_lists.then(MarkerLists::default), start, ..plain })
    }

    /// Ends once the instant is inflight. Hudi rolls back one that is only requested without looking for its files.
    pub(crate) async fn started(&self) -> Result<()> {
        OptionFuture::from(self.start.clone()).await.unwrap_or(Ok(()))
    }

    /// For one run of a task, outside the process that will commit.
    pub(crate) fn of(context: &Arc<Context>, ticket: Ticket) -> Arc<Self> {
        Arc::new(Self::starting_at(context, ticket, token_part(context)))
    }

    fn starting_at(context: &Arc<Context>, ticket: Ticket, first_run: u64) -> Self {
        let (env, (known_partitions, created)) = (&context.env, Default::default());
        // On an object store a task also waits while it reads.
        let permits = if env.store.is_local() { env.parallelism() } else { env.overlapping_tasks() };
        let (context, cores) = (context.clone(), Arc::new(Semaphore::new(permits)));
        Self {
            context,
            time: ticket.time,
            cores,
            ticket,
            first_run,
            known_partitions,
            created,
            lists: None,
            start: None,
        }
    }

    /// Runs a task whose driver may have given up on it. If the instant ends meanwhile, no commit can name its files.
    pub(crate) async fn while_pending<T>(&self, task: impl Future<Output = Result<T>>) -> Result<T> {
        if self.is_pending().await? {
            let result = task.await;
            if self.is_pending().await? {
                return result;
            }
        }
        self.context.env.mark("task-outlived-its-instant");
        let (files, markers): (Vec<_>, Vec<_>) = self.created().clone().into_iter().unzip();
        self.context.delete_all(files).await?;
        self.context.delete_all(markers).await?;
        Err(Error::conflict_for(
            crate::Reason::Disowned,
            format!("instant {} has ended, so this task's files are not needed", self.time),
        ))
    }

    async fn is_pending(&self) -> Result<bool> {
        Ok(self.context.active_timeline().await?.writer_of(self.time).is_some_and(|instant| !instant.is_completed()))
    }

    fn created(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.created.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `run` counts the times that task number `task` has been run before in this process.
    pub(crate) fn file_name(&self, file_id: &str, task: usize, run: u32, kind: FileKind) -> FileName {
        let write_token = format!("{task}-{}-{}", self.ticket.attempt, self.first_run + u64::from(run));
        FileName { file_id: file_id.to_owned(), time: self.time, slice: None, write_token, kind }
    }

    /// The same for a log.
    pub(crate) fn log_name(&self, file_id: &str, task: usize, run: u32, place: LogPlace) -> FileName {
        let name = self.file_name(file_id, task, run, FileKind::Log { version: place.version });
        let numbers = format!("{:09}{task:06}{}", self.ticket.attempt, self.first_run + u64::from(run));
        match place.slice {
            Some(_) => FileName { slice: place.slice, write_token: dated_token(self.time, &numbers), ..name },
            None => name,
        }
    }

    /// Whether this attempt made the file at `path`.
    pub(super) fn owns(&self, path: &str) -> bool {
        let attempt = |FileName { write_token, .. }| match token_date(&write_token) {
            Some((_, numbers)) => numbers.get(..9)?.parse().ok(),
            None => write_token.split('-').nth(1)?.parse().ok(),
        };
        FileName::in_path(path).and_then(attempt) == Some(self.ticket.attempt)
    }

    /// Announces a file with a marker and opens it. `is_rewrite` is for a new version of an existing base file.
    pub(crate) async fn create(&self, partition: &str, name: &FileName, is_rewrite: bool) -> Result<Box<dyn Upload>> {
        self.yield_to_earlier_writes(partition, &name.file_id).await?;
        let path = join(partition, &name.to_string());
        let name = marker_name(&path, is_rewrite);
        let marker = marker_path(self.time, &name);
        let announce = async {
            match &self.lists {
                Some(lists) => lists.announce(&self.context, self.time, name).await,
                None => self.context.put(&marker, "").await,
            }
        };
        let (announced, is_marked) = futures::future::join(announce, self.ensure_partition(partition)).await;
        announced?;
        self.created().insert(path.clone(), marker);
        is_marked.and(self.started().await)?;
        self.context.upload(&path).await
    }

    fn known_partitions(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.known_partitions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes on to give `partitions` their metadata files, so that no task waits for that. The commit must wait.
    /// `are_new` says that none is likely to have one.
    pub(crate) fn mark_partitions<'a>(
        &'a self,
        partitions: BTreeSet<&'a str>,
        are_new: bool,
    ) -> BoxFuture<'a, Result<()>> {
        self.known_partitions().extend(partitions.iter().map(ToString::to_string));
        let marks = partitions.into_iter().map(|partition| self.mark_partition(partition, are_new)).collect();
        Box::pin(all_to_the_end(self.context.env.io_parallelism(), marks).map_ok(drop))
    }

    async fn ensure_partition(&self, partition: &str) -> Result<()> {
        if !self.known_partitions().contains(partition) {
            self.mark_partition(partition, false).await?;
            self.known_partitions().insert(partition.to_owned());
        }
        Ok(())
    }

    async fn mark_partition(&self, partition: &str, is_new: bool) -> Result<()> {
        let (store, path) = (&self.context.env.store, join(partition, PARTITION_METADATA));
        let in_base_format = self.context.config.get("hoodie.partition.metafile.use.base.format") == Some("true");
        let is_marked = (!is_new && store.find_info(&path).await?.is_some())
            || (in_base_format && store.find_info(&format!("{path}.parquet")).await?.is_some());
        if !is_marked {
            self.context.put_once(&path, PartitionMetadata::new(self.time, partition).encode().into()).await?;
        }
        Ok(())
    }

    async fn yield_to_earlier_writes(&self, partition: &str, file_id: &str) -> Result<()> {
        for &write in &self.ticket.earlier_writes {
            let is_same_group = |path: &String| {
                let (folder, name) = split_path(path);
                folder == partition && FileName::parse(name).is_some_and(|name| name.file_id == file_id)
            };
            if Markers::read(&self.context, write).await?.data_files().any(is_same_group)
                && Heartbeat::is_live(&self.context, write).await?
            {
                self.context.env.mark("early-conflict");
                return Err(Error::conflict(format!("the earlier write at {write} is writing file group {file_id}")));
            }
        }
        Ok(())
    }

    /// Deletes the files that this attempt announced and `metadata` does not name: those of tasks that ran twice.
    /// Returns the markers that are not needed after the commit.
    pub(super) fn reconcile<'a>(&'a self, metadata: &CommitMetadata) -> BoxFuture<'a, Result<Markers>> {
        let mut named = BTreeSet::new();
        for stat in metadata.write_stats() {
            named.extend(stat.log_files.iter().map(|log| join(&stat.partition_path, log)));
            named.extend(stat.cdc_stats.keys().chain([&stat.path]).cloned());
        }
        Box::pin(self.delete_all_but(named))
    }

    async fn own_markers(&self) -> Result<Markers> {
        let known = OptionFuture::from(self.lists.as_ref().map(MarkerLists::stored)).await.unwrap_or_default();
        Ok(Markers::read_beside(&self.context, self.time, &known).await?.only(|path| self.owns(path)))
    }

    async fn delete_all_but(&self, named: BTreeSet<String>) -> Result<Markers> {
        let markers = self.own_markers().await?;
        let surplus = self.context.protocol().surplus(&mut markers.data_files(), &named);
        if !surplus.is_empty() {
            self.context.env.mark("surplus-file-deleted-before-commit");
            let stored: BTreeSet<_> = self.context.stored_among(surplus.clone()).await?;
            self.context.delete_all(surplus).await?;
            // A file that is still to land can be deleted only as long as its marker is there.
            return Ok(markers.only(|path| named.contains(path) || stored.contains(path)));
        }
        Ok(markers)
    }

    /// Deletes all that this attempt wrote. Only for an attempt that can no longer commit.
    pub(crate) async fn discard(&self) -> Result<()> {
        let markers = self.own_markers().await?;
        let mut files: BTreeSet<_> = self.created().keys().cloned().collect();
        files.extend(markers.data_files().cloned());
        self.context.delete_all(files).await?;
        markers.delete(&self.context).await
    }
}
