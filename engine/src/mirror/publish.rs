//! Writing one instant of the metadata table.

use std::sync::Arc;

use bytes::Bytes;
use drawstring_kernel::mirror::completion_time;

use super::encode::Encoded;
use crate::Result;
use crate::context::Context;
use crate::env::{all_to_the_end, join};
use crate::format::file_name::{BaseFormat, FileKind, FileName, LogPlace, dated_token};
use crate::format::instant::InstantName;
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::locked::Locked;
use crate::metadata::FOLDER;
use crate::metadata::inner::{Inner, KEYS_CHECKED};
use crate::metadata::record::Codec;
use crate::timeline::{Action, Instant, InstantTime, State, Timeline};
use crate::view::TableSchema;

/// About what a record takes in a file.
pub(super) const ENTRY_BYTES: u64 = 100;

async fn announce(inner: &Inner, time: InstantTime, action: Action, state: State) -> Result<()> {
    inner.context.put(&inner.context.timeline_path(&InstantName::pending(time, action, state).to_string()), "").await
}

/// Starts the deltacommit of the table's instant at `time`, which nothing else can use.
pub(super) async fn announce_mirror(inner: &Inner, time: InstantTime) -> Result<()> {
    let [requested, inflight] =
        [State::Requested, State::Inflight].map(|it| announce(inner, time, Action::DeltaCommit, it));
    let (requested, inflight) = futures::future::join(requested, inflight).await;
    requested.and(inflight)
}

/// A pending instant. Its files are not fenced: they mean nothing without the completed file, which is.
pub(super) struct Commit {
    pub codec: Arc<Codec>,
    pub metadata: CommitMetadata,
    pub context: Arc<Context>,
    pub time: InstantTime,
    action: Action,
    attempt: u64,
}

impl Commit {
    pub(super) fn of_mirror(inner: &Inner, time: InstantTime) -> Self {
        Self::unannounced(inner, time, Action::DeltaCommit, "UPSERT_PREPPED")
    }

    /// Starts a build or a compaction. The next holder of the lock could choose the same time, so this is fenced.
    pub(super) async fn start_own(
        locked: &mut Locked,
        inner: &Inner,
        time: InstantTime,
        action: Action,
        operation: &str,
        plan: Vec<u8>,
    ) -> Result<Self> {
        let name = InstantName::pending(time, action, State::Requested).to_string();
        locked.change.create(join(FOLDER, &inner.context.timeline_path(&name)), plan.into());
        locked.apply(format!("that the metadata table's {action} at {time} was requested")).await?;
        announce(inner, time, action, State::Inflight).await?;
        Ok(Self::unannounced(inner, time, action, operation))
    }

    /// One that has no file on the timeline yet.
    pub(super) fn unannounced(inner: &Inner, time: InstantTime, action: Action, operation: &str) -> Self {
        let context = inner.context.clone();
        let codec = Codec::of_table(context.config.version);
        let metadata = CommitMetadata {
            compacted: action == Action::Compaction,
            extra_metadata: [(TableSchema::KEY.to_owned(), codec.text.clone())].into(),
            operation_type: Some(operation.to_owned()),
            ..CommitMetadata::default()
        };
        let attempt = context.env.runtime.random() % 1_000_000_000;
        Self { codec, metadata, context, time, action, attempt }
    }

    pub(super) fn vouch_for_keys(&mut self, are_checked: bool) {
        self.metadata.extra_metadata.extend(are_checked.then(|| (KEYS_CHECKED.to_owned(), "true".to_owned())));
    }

    fn file_name(&self, file_id: &str, log: Option<LogPlace>) -> FileName {
        let kind = log.map_or(FileKind::Base(BaseFormat::HFile), |log| FileKind::Log { version: log.version });
        let slice = log.and_then(|log| log.slice);
        let write_token = match slice {
            Some(_) => dated_token(self.time, &self.attempt.to_string()),
            None => format!("0-{}-0", self.attempt),
        };
        FileName { file_id: file_id.to_owned(), time: self.time, slice, write_token, kind }
    }

    pub(super) fn base_path(&self, partition: &str, file_id: &str) -> String {
        join(partition, &self.file_name(file_id, None).to_string())
    }

    /// Stores a `log`, or else a base file, of the group `file_id`. `previous` names the slice that it follows or joins.
    pub(super) async fn put(
        &self,
        (partition, file_id): (&str, &str),
        log: Option<LogPlace>,
        previous: &str,
        file: Encoded,
    ) -> Result<WriteStat> {
        let name = self.file_name(file_id, log);
        let (path, size) = (join(partition, &name.to_string()), file.bytes.len() as i64);
        let bytes = Bytes::from(file.bytes);
        self.context.put(&path, bytes.clone()).await?;
        self.context.keep_range(&path, 0, &bytes);
        let mut stat = WriteStat {
            file_id: file_id.to_owned(),
            path,
            prev_commit: previous.to_owned(),
            partition_path: partition.to_owned(),
            num_writes: file.records as i64,
            num_deletes: file.deletes as i64,
            total_write_bytes: size,
            file_size_in_bytes: size,
            ..WriteStat::default()
        };
        if let FileKind::Log { version } = name.kind {
            (stat.log_version, stat.base_file, stat.log_files) =
                (version as i32, Some(String::new()), vec![name.to_string()]);
        }
        Ok(stat)
    }

    /// Runs tasks that each make a file of at most about `bytes`. All end before an error is passed on, so that a
    /// rollback finds every file.
    pub(super) async fn run<T>(&self, tasks: Vec<impl Future<Output = Result<T>>>, bytes: u64) -> Result<Vec<T>> {
        all_to_the_end(self.context.width(self.context.env.parallelism(), [bytes]), tasks).await
    }

    /// Adds its completion to the holder's change. `timeline` is the metadata table's.
    pub(super) fn complete(mut self, locked: &mut Locked, timeline: &Timeline, files: Vec<WriteStat>) -> Result<()> {
        for stat in files {
            self.metadata.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat);
        }
        // The table's own completion, which comes later, waits out the clock skew.
        let completion = completion_time(&locked.timeline, timeline, locked.context.wall_clock_ms());
        let (instant, content) = (
            Instant::pending(self.time, self.action, State::Inflight),
            self.metadata.encode_for(self.action, timeline.layout)?,
        );
        let completed = locked.change.complete(&mut timeline.clone(), &instant, completion, content.into());
        locked.remember(&self.context, completed, self.metadata);
        locked.keep_times_above(Some(completion));
        Ok(())
    }
}
