//! Where one run of one task puts its files.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::layout::FileLayout;
use crate::context::Context;
use crate::env::{Env, Upload, join};
use crate::error::Result;
use crate::format::file_name::{FileKind, FileName, LogPlace};
use crate::format::payload::{RuntimeStats, WriteStat};
use crate::index::looks_like_bucket;
use crate::timeline::InstantTime;
use crate::txn::Output;

/// A task that handles less than this mostly waits for storage.
pub(crate) const LIGHT_TASK_BYTES: usize = 1 << 20;

/// A task's right to a core.
type Turn = Arc<Mutex<Option<OwnedSemaphorePermit>>>;

/// How many tasks of these sizes to run at once: more than threads, so that one's wait is another's time to compute.
pub(crate) fn task_width(context: &Context, bytes: impl Iterator<Item = usize>) -> usize {
    let (threads, most) = (context.env.parallelism(), bytes.max().unwrap_or(0));
    let usual = if threads > 1 && most < LIGHT_TASK_BYTES { threads * 4 } else { context.env.overlapping_tasks() };
    context.width(usual, [most as u64])
}

#[derive(Clone)]
pub(crate) struct TaskOutput {
    pub(crate) context: Arc<Context>,
    pub(crate) layout: Arc<FileLayout>,
    files: Arc<Output>,
    task: usize,
    run: u32,
    turn: Turn,
}

impl TaskOutput {
    /// `run` counts the times that task number `task` has been run before.
    pub fn new(files: &Arc<Output>, layout: &Arc<FileLayout>, task: usize, run: u32) -> Self {
        let (context, layout, files) = (files.context.clone(), layout.clone(), files.clone());
        Self { context, layout, files, task, run, turn: Turn::default() }
    }

    /// Waits for a core, if the task handles many `bytes`, and keeps it until a file is encoded. Tasks that shared the
    /// cores evenly would take more memory, and then all wait for the disk at the same moment.
    pub async fn in_turn(mut self, bytes: usize) -> Self {
        if bytes >= LIGHT_TASK_BYTES {
            self.turn = Arc::new(Mutex::new(self.files.cores.clone().acquire_owned().await.ok()));
        }
        self
    }

    /// The requested time.
    pub(crate) fn time(&self) -> InstantTime {
        self.files.time
    }

    pub(crate) async fn create(
        &self,
        partition: &str,
        file_id: &str,
        kind: FileKind,
        is_rewrite: bool,
    ) -> Result<FileSink> {
        self.open(partition, self.files.file_name(file_id, self.task, self.run, kind), is_rewrite).await
    }

    pub(crate) async fn create_log(&self, partition: &str, file_id: &str, place: LogPlace) -> Result<FileSink> {
        self.open(partition, self.files.log_name(file_id, self.task, self.run, place), false).await
    }

    async fn open(&self, partition: &str, name: FileName, is_rewrite: bool) -> Result<FileSink> {
        let upload = self.files.create(partition, &name, is_rewrite).await?;
        Ok(FileSink {
            name: name.to_string(),
            partition: partition.to_owned(),
            file_id: name.file_id,
            upload,
            size: 0,
            context: self.context.clone(),
            small: Vec::new(),
            turn: self.turn.clone(),
            is_plain: !self.layout.is_partial && !self.layout.is_changelog,
        })
    }
}

/// A data file on its way to storage.
pub(crate) struct FileSink {
    pub name: String,
    partition: String,
    file_id: String,
    upload: Box<dyn Upload>,
    size: usize,
    context: Arc<Context>,
    /// All its bytes, while they are few enough for the cache. The commit reads its footer.
    small: Vec<Bytes>,
    turn: Turn,
    is_plain: bool,
}

impl FileSink {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        if !bytes.is_empty() {
            self.size += bytes.len();
            if self.context.keeps(self.size) {
                self.small.push(bytes.clone())
            } else {
                self.small.clear()
            }
            self.upload.write(bytes).await?;
        }
        Ok(())
    }

    /// Makes the file durable. The statistic says where it is and how large.
    pub async fn finish(mut self, last: impl IntoIterator<Item = Bytes>) -> Result<WriteStat> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner).take();
        for bytes in last {
            self.write(bytes).await?;
        }
        self.upload.finish().await?;
        let path = join(&self.partition, &self.name);
        if !self.small.is_empty() {
            self.context.keep_range(&path, 0, &self.small.concat());
        }
        Ok(WriteStat {
            path,
            file_id: self.file_id,
            partition_path: self.partition,
            total_write_bytes: self.size as i64,
            file_size_in_bytes: self.size as i64,
            runtime_stats: (!self.is_plain).then(RuntimeStats::default),
            ..WriteStat::default()
        })
    }
}

/// A UUID to which `-<number>` is added to name new file groups. It is never one that could pass for a bucket's.
pub(crate) fn new_file_id_prefix(env: &Env) -> String {
    let mut id = env.uuid().to_string();
    if looks_like_bucket(&id) {
        id.replace_range(..1, "f");
    }
    id
}
