//! Compacting the metadata table: under the lock while it is small, and else with the lock only to publish the result.

use drawstring_kernel::mirror::may_compact_late;

use super::encode::Sizes;
use super::merge::merged_file;
use super::publish::Commit;
use crate::Result;
use crate::format::payload::{CompactionOperation, CompactionPlan, Payload, WriteStat};
use crate::locked::Locked;
use crate::metadata::inner::{Group, Reader};
use crate::timeline::{Action, InstantTime};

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

/// The new base files, which mean nothing yet.
pub(super) struct Merged(Commit, Vec<WriteStat>);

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
        let commit = Commit::start_own(locked, inner, self.time, Action::Compaction, OPERATION, plan).await?;
        let Merged(commit, files) = self.merge_for(commit).await?;
        commit.complete(locked, self.reader.timeline(), files)?;
        locked.apply("that the metadata table was compacted").await
    }

    /// Needs no lock. Files that are never published go with the next compaction.
    pub async fn merge(&self) -> Result<Merged> {
        self.merge_for(Commit::unannounced(&self.reader.inner, self.time, Action::Compaction, OPERATION)).await
    }

    async fn merge_for(&self, commit: Commit) -> Result<Merged> {
        commit.context.env.mark("metadata-compacted");
        let tasks = self.groups.iter().map(|(partition, group)| self.merge_group(&commit, partition, group)).collect();
        let files = commit.run(tasks, self.groups.iter().map(|(_, group)| group.size()).max().unwrap_or(0)).await?;
        Ok(Merged(commit, files))
    }

    async fn merge_group(&self, commit: &Commit, partition: &str, group: &Group) -> Result<WriteStat> {
        let env = &commit.context.env;
        let (runs, codec, sizes) = (self.reader.runs(group).await?, commit.codec.clone(), Sizes::of(env));
        let file = env.compute(move || merged_file(runs, &codec, sizes)).await?;
        let previous = group.files.first().map(|file| file.time()).unwrap_or_default();
        commit.put((partition, &group.file_id), None, &previous, file).await
    }

    /// Whether the metadata table has `now` only gained logs since this was planned.
    pub fn still_fits(&self, now: &Reader) -> bool {
        now.catalog.stamp() == self.reader.catalog.stamp()
            && may_compact_late(self.reader.timeline(), now.timeline(), self.time)
    }

    /// Requests and completes it in one change, unless a sweep of another's plan for its time has taken its files.
    pub async fn publish(&self, locked: &mut Locked, now: &Reader, Merged(commit, files): Merged) -> Result<bool> {
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        if commit.context.stored_among::<Vec<_>>(paths).await?.len() < files.len() {
            return Ok(false);
        }
        let mut timeline = now.timeline().clone();
        let requested = locked.change.request(&mut timeline, self.time, Action::Compaction, self.encode()?.into());
        locked.change.start(&mut timeline, &requested, Default::default());
        commit.complete(locked, &timeline, files)?;
        locked.apply("that the metadata table was compacted").await.map(|()| true)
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
