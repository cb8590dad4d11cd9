//! Compacting the metadata table: under the lock while it is small, and else with the lock only to publish the result.

use std::sync::Arc;

use drawstring_kernel::mirror::may_compact_late;
use futures::future::join;

use super::encode::Sizes;
use super::merge::merged_file;
use super::publish::Commit;
use crate::Result;
use crate::context::Context;
use crate::format::payload::{CompactionOperation, CompactionPlan, Payload, WriteStat};
use crate::locked::{Locked, Purpose};
use crate::metadata::inner::{Group, Reader};
use crate::metadata::unless_storage_failed;
use crate::timeline::{Action, InstantTime, Timeline};

/// Marks a plan that is requested and completed in one hold of the lock, so that one found pending has died.
pub(super) const RUN_UNDER_LOCK: &str = "drawstring.under.lock";
const OPERATION: &str = "COMPACT";
/// Merging less than this keeps other writers waiting no longer than a second hold of the lock would.
const LARGE_BYTES: usize = 2 << 20;

pub(super) struct Compaction {
    reader: Reader,
    time: InstantTime,
    /// Those that have logs, each with its partition.
    groups: Vec<(String, Group)>,
}

impl Compaction {
    pub async fn plan(reader: Reader, time: InstantTime) -> Result<Self> {
        let mut groups = Vec::new();
        for (partition, all) in reader.catalog.ready.iter().zip(reader.all_groups().await?) {
            let logged = all.iter().filter(|group| group.files.iter().any(|file| !file.name.is_base()));
            groups.extend(logged.map(|group| (partition.clone(), group.clone())));
        }
        Ok(Self { reader, time, groups })
    }

    /// In version 6 the logs of later commits would have to be named after it.
    pub fn should_leave_lock(&self) -> bool {
        let context = &self.reader.inner.context;
        let bytes: u64 = self.groups.iter().map(|(_, group)| group.size()).sum();
        !context.config.has_old_timeline() && bytes >= context.env.size(LARGE_BYTES, 20_000) as u64
    }

    pub async fn run_under(&self, locked: &mut Locked) -> Result<()> {
        let (inner, plan) = (&self.reader.inner, self.encode()?);
        let started = Commit::start_own(locked, inner, self.time, Action::Compaction, OPERATION, plan);
        let names = Vec::from_iter(self.groups.iter().map(|(partition, _)| partition.as_str()));
        let (commit, opened) = join(started, self.reader.open_files(&names)).await;
        let commit = commit.and_then(|commit| unless_storage_failed(opened).map(|_| commit))?;
        let files = self.merge(&commit).await?;
        commit.complete(locked, self.reader.timeline(), files)?;
        locked.apply("that the metadata table was compacted").await
    }

    /// Merges without the lock, and then publishes the result if it still fits. `then` follows in that hold.
    pub async fn run_beside_writers(
        &self,
        outer: &Arc<Context>,
        then: impl AsyncFnOnce(&mut Locked) -> Result<()>,
    ) -> Result<()> {
        let commit = Commit::unannounced(&self.reader.inner, self.time, Action::Compaction, OPERATION);
        let paths: Vec<_> = self.groups.iter().map(|(name, group)| commit.base_path(name, &group.file_id)).collect();
        let (inner, merged) = (commit.context.clone(), self.merge(&commit).await);
        let publish = async |locked: &mut Locked| {
            // What has overtaken it may also be why the merge failed.
            let Some(mut timeline) = self.timeline_if_it_fits(locked).await? else { return Ok(false) };
            let files = merged?;
            // A sweep of another's plan for this time takes these files too.
            if inner.stored_among::<Vec<_>>(paths.clone()).await?.len() < paths.len() {
                return Ok(false);
            }
            let requested = locked.change.request(&mut timeline, self.time, Action::Compaction, self.encode()?.into());
            locked.change.start(&mut timeline, &requested, Default::default());
            commit.complete(locked, &timeline, files)?;
            locked.apply("that the metadata table was compacted").await?;
            outer.env.mark("metadata-compacted-outside-the-lock");
            then(locked).await.map(|()| true)
        };
        // After an error the outcome may be open, so the files are left for the next compaction to remove.
        if Locked::hold(outer, Purpose::Begin, publish).await? { Ok(()) } else { inner.delete_all(paths).await }
    }

    async fn merge(&self, commit: &Commit) -> Result<Vec<WriteStat>> {
        commit.context.env.mark("metadata-compacted");
        let tasks = self.groups.iter().map(|(partition, group)| self.merge_group(commit, partition, group)).collect();
        commit.run(tasks, self.groups.iter().map(|(_, group)| group.size()).max().unwrap_or(0)).await
    }

    async fn merge_group(&self, commit: &Commit, partition: &str, group: &Group) -> Result<WriteStat> {
        let env = &commit.context.env;
        let (runs, codec, sizes) = (self.reader.runs(group).await?, commit.codec.clone(), Sizes::of(env));
        let file = env.compute(move || merged_file(runs, &codec, sizes)).await?;
        let previous = group.files.first().map(|file| file.time()).unwrap_or_default();
        commit.put((partition, &group.file_id), None, &previous, file).await
    }

    /// The metadata table's timeline, if it has only gained logs since this was planned.
    async fn timeline_if_it_fits(&self, locked: &Locked) -> Result<Option<Timeline>> {
        let opening = locked.opening().await?;
        if opening.catalog.stamp() != self.reader.catalog.stamp() {
            return Ok(None);
        }
        let now = opening.timeline(&locked.context).await?;
        Ok(may_compact_late(self.reader.timeline(), &now, self.time).then_some(now))
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let plan = CompactionPlan {
            operations: self.groups.iter().map(|(partition, group)| operation(partition, group)).collect(),
            extra_metadata: [(RUN_UNDER_LOCK.to_owned(), "true".to_owned())].into(),
            version: Some(2),
            ..CompactionPlan::default()
        };
        plan.encode()
    }
}

fn operation(partition: &str, group: &Group) -> CompactionOperation {
    let (base, logs): (Vec<_>, Vec<_>) = group.files.iter().partition(|file| file.name.is_base());
    CompactionOperation {
        base_instant_time: group.files.first().map(|file| file.name.slice_time().into()),
        delta_file_paths: logs.iter().map(|log| log.file_name().to_owned()).collect(),
        data_file_path: base.first().map(|base| base.file_name().to_owned()),
        file_id: Some(group.file_id.clone()),
        partition_path: Some(partition.to_owned()),
        ..CompactionOperation::default()
    }
}
