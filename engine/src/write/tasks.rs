//! Runs the tasks of a write, several at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::AsArray;

use super::append::append;
use super::base_writer::{BaseWriter, RollingWriter};
use super::keying::Keying;
use super::layout::{FileLayout, Stamp};
use super::offload::Offloaded;
use super::output::{TaskOutput, task_width};
use super::precedence::Precedence;
use super::rewrite::{rewrite, stamped};
use super::sizing::{Task, TaskKind};
use super::source::Source;
use super::spool::{Chunk, Spool, take_front, total_bytes};
use crate::env::all_to_the_end;
use crate::error::{Error, Result};
use crate::format::payload::WriteStat;
use crate::options::Concurrency;
use crate::txn::Output;

/// What one run of one task works with.
pub(super) struct Job<'a> {
    pub output: TaskOutput,
    pub stamp: Offloaded<Stamp>,
    pub precedence: &'a Precedence,
    pub spool: &'a Spool,
}

/// A file that a task wrote.
pub(super) struct Written {
    pub stat: WriteStat,
    /// The staged rows that it adds to its group.
    pub inserts: Vec<Chunk>,
    /// The other rows of a log.
    pub logged_updates: Vec<Chunk>,
}

impl Written {
    /// `files` are those of `task`, in the order in which it wrote them.
    pub fn of(task: &Task, files: Vec<WriteStat>) -> Vec<Self> {
        let mut left = task.load.inserts.clone();
        let written = |stat: WriteStat| {
            let inserts = take_front(&mut left, stat.num_inserts as usize);
            let is_log = matches!(task.kind, TaskKind::Append { .. });
            let logged_updates = if is_log { [task.load.updates.as_slice(), &left].concat() } else { Vec::new() };
            Self { stat, inserts, logged_updates }
        };
        files.into_iter().map(written).collect()
    }
}

impl Task {
    /// How much it reads and writes, roughly.
    fn bytes(&self) -> usize {
        let stored = if let TaskKind::Rewrite(slice) = &self.kind { slice.size() as usize } else { 0 };
        stored + total_bytes(&self.load.updates) + total_bytes(&self.load.inserts)
    }
}

pub(super) struct Runner<'a> {
    pub files: &'a Arc<Output>,
    pub layout: &'a Arc<FileLayout>,
    pub keying: &'a Keying,
    pub precedence: &'a Precedence,
    pub spool: &'a Spool,
    /// Reads whole rows. Absent if no task rewrites a slice.
    pub source: Option<&'a Source>,
}

impl Runner<'_> {
    /// After a failure the running tasks are let finish, so that none makes a file behind the rollback's back.
    pub async fn run_all(&self, tasks: &[Task]) -> Result<Vec<Written>> {
        let has_failed = &AtomicBool::new(false);
        let run = |(number, task)| async move {
            if has_failed.load(Ordering::Relaxed) {
                return Ok(Vec::new());
            }
            let result = self.run_and_index(number, task).await;
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            result
        };
        let width = task_width(&self.files.context.env, tasks.iter().map(Task::bytes));
        let runs: Vec<_> = tasks.iter().enumerate().map(run).collect();
        Ok(all_to_the_end(width, runs).await?.into_iter().flatten().collect())
    }

    pub async fn run_and_index(&self, number: usize, task: &Task) -> Result<Vec<Written>> {
        let env = &self.files.context.env;
        let mut run = 0;
        if env.runtime.duplicate_task() {
            // A cluster gives up on a run without knowing how far it got.
            env.mark("task-run-twice");
            _ = self.run(number, run, task).await;
            run += 1;
        }
        let written = Written::of(task, self.run(number, run, task).await?);
        if let Some(index) = self.keying.index.custom().filter(|_| !self.keying.is_keyless()) {
            for Written { stat, inserts, .. } in &written {
                for chunk in inserts.clone() {
                    let rows = env.compute(move || chunk.load()).await?;
                    index.add(&stat.partition_path, &stat.file_id, rows.column(0).as_string()).await?;
                }
            }
        }
        Ok(written)
    }

    async fn run(&self, number: usize, run: u32, task: &Task) -> Result<Vec<WriteStat>> {
        let Task { partition, kind, load } = task;
        let context = &self.files.context;
        let stamp = Stamp::new(self.layout.clone(), &self.files.time, number, self.keying.is_keyless());
        let job = Job {
            output: TaskOutput::new(self.files, self.layout, number, run).in_turn(task.bytes()).await,
            stamp: Offloaded::new(&context.env, stamp),
            precedence: self.precedence,
            spool: self.spool,
        };
        match kind {
            TaskKind::Fill { file_id_prefix } => {
                let mut files =
                    RollingWriter::new(&job.output, partition, file_id_prefix, context.settings.max_file_size);
                for chunk in &load.inserts {
                    files.write(&stamped(&job.stamp, chunk).await?).await?;
                }
                files.finish().await
            }
            TaskKind::Create { file_id } => {
                let mut file = BaseWriter::create(&job.output, partition, file_id).await?;
                for chunk in &load.inserts {
                    file.write(&stamped(&job.stamp, chunk).await?).await?;
                }
                let stat = file.finish().await?;
                Ok(vec![WriteStat { num_inserts: stat.num_writes, ..stat }])
            }
            TaskKind::Rewrite(slice) => {
                let source = self.source.ok_or_else(|| Error::invalid("a rewrite was planned without a reader"))?;
                Ok(vec![rewrite(&job, source, slice, load).await?])
            }
            TaskKind::Append { file_id, slice } => {
                let inserts_are_new = slice.is_none() || context.settings.concurrency != Concurrency::NonBlocking;
                Ok(vec![append(&job, partition, file_id, slice.as_ref(), load, inserts_are_new).await?])
            }
        }
    }
}
