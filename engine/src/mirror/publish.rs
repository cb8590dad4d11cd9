//! Writing one instant of the metadata table.

use std::sync::Arc;

use bytes::Bytes;

use super::encode::Encoded;
use crate::Result;
use crate::context::Context;
use crate::env::{PutMode, all_to_the_end, join};
use crate::format::file_name::{FileKind, FileName};
use crate::format::instant::{InstantName, format_time, parse_time};
use crate::format::payload::{CommitMetadata, Payload, WriteStat};
use crate::locked::Locked;
use crate::metadata::FOLDER;
use crate::metadata::inner::{Inner, KEYS_CHECKED};
use crate::metadata::record::Codec;
use crate::timeline::{Action, State, Timeline};
use crate::view::TableSchema;

/// A time above all on both timelines. The table's own completion, which comes later, waits out the clock skew.
fn time_after(locked: &Locked, inner: &Timeline) -> String {
    let newest =
        [locked.timeline.newest_time(), inner.newest_time()].into_iter().flatten().filter_map(parse_time).max();
    format_time(locked.context.wall_clock_ms().max(newest.map_or(0, |newest| newest + 1)))
}

fn pending_path(inner: &Context, time: &str, action: Action, state: State) -> String {
    inner.timeline_path(&InstantName::pending(time, action, state).to_string())
}

/// Creates a timeline file of the metadata table through the lock's fence.
async fn create(locked: &mut Locked, path: &str, bytes: Vec<u8>, time: &str) -> Result<()> {
    let path = join(FOLDER, path);
    let created = locked.create(&path, bytes.into(), time).await;
    created.map_err(|error| error.unconfirmed(format_args!("that {path} was written")))
}

/// A pending instant. Its files are not fenced: they mean nothing without the completed file, which is.
pub(super) struct Commit {
    pub codec: Arc<Codec>,
    pub metadata: CommitMetadata,
    context: Arc<Context>,
    time: String,
    action: Action,
    write_token: String,
}

impl Commit {
    /// Starts the deltacommit of the table's instant at `time`, which nothing else can use.
    pub(super) async fn start_mirror(inner: &Inner, time: &str) -> Result<Self> {
        let path = pending_path(&inner.context, time, Action::DeltaCommit, State::Requested);
        inner.context.env.store.put(&path, Bytes::new(), PutMode::Overwrite).await?;
        Self::after_request(inner, time, Action::DeltaCommit, "UPSERT_PREPPED").await
    }

    /// Starts a build or a compaction. The next holder of the lock could choose the same time, so this is fenced.
    pub(super) async fn start_own(
        locked: &mut Locked,
        inner: &Inner,
        time: &str,
        action: Action,
        operation: &str,
        plan: Vec<u8>,
    ) -> Result<Self> {
        let path = pending_path(&inner.context, time, action, State::Requested);
        create(locked, &path, plan, time).await?;
        Self::after_request(inner, time, action, operation).await
    }

    async fn after_request(inner: &Inner, time: &str, action: Action, operation: &str) -> Result<Self> {
        let context = inner.context.clone();
        let path = pending_path(&context, time, action, State::Inflight);
        context.env.store.put(&path, Bytes::new(), PutMode::Overwrite).await?;
        let codec = Codec::of_table(context.config.version);
        let metadata = CommitMetadata {
            compacted: action == Action::Compaction,
            extra_metadata: [(TableSchema::KEY.to_owned(), codec.text.clone())].into(),
            operation_type: Some(operation.to_owned()),
            ..CommitMetadata::default()
        };
        let write_token = format!("0-{}-0", context.env.runtime.random() % 1_000_000_000);
        Ok(Self { codec, metadata, context, time: time.to_owned(), action, write_token })
    }

    pub(super) fn vouch_for_keys(&mut self, are_checked: bool) {
        self.metadata.extra_metadata.extend(are_checked.then(|| (KEYS_CHECKED.to_owned(), "true".to_owned())));
    }

    /// Stores a file of the group `file_id`. `previous` names the slice that it follows or joins.
    pub(super) async fn put(
        &self,
        (partition, file_id): (&str, &str),
        kind: FileKind,
        previous: &str,
        file: Encoded,
    ) -> Result<WriteStat> {
        let name = FileName {
            file_id: file_id.to_owned(),
            time: self.time.clone(),
            write_token: self.write_token.clone(),
            kind,
        };
        let (path, size) = (join(partition, &name.to_string()), file.bytes.len() as i64);
        self.context.env.store.put(&path, file.bytes.into(), PutMode::Overwrite).await?;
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
        if let FileKind::Log { version } = kind {
            (stat.log_version, stat.base_file, stat.log_files) =
                (version as i32, Some(String::new()), vec![name.to_string()]);
        }
        Ok(stat)
    }

    /// Runs tasks that each make a file. All end before an error is passed on, so that a rollback finds every file.
    pub(super) async fn run<T>(&self, tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
        all_to_the_end(self.context.env.parallelism(), tasks).await
    }

    /// `timeline` is the metadata table's.
    pub(super) async fn complete(
        mut self,
        locked: &mut Locked,
        timeline: &Timeline,
        files: Vec<WriteStat>,
    ) -> Result<()> {
        for stat in files {
            self.metadata.partition_to_write_stats.entry(stat.partition_path.clone()).or_default().push(stat);
        }
        let completion = time_after(locked, timeline);
        let name = InstantName::completed(&self.time, Some(&completion), self.action).to_string();
        create(locked, &self.context.timeline_path(&name), self.metadata.encode()?, &self.time).await?;
        self.context.cache.add_timeline_file(&name, Arc::new(self.metadata));
        locked.keep_times_above(Some(completion));
        Ok(())
    }
}
