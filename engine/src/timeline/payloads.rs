//! Fetching what the files of an instant hold.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Action, GroupId, History, Instant, State};
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::split_path;
use crate::format::payload::{
    CleanerPlan, ClusteringPlan, CommitMetadata, CompactionPlan, Payload, RequestedReplaceMetadata,
};
use crate::{Error, Result};

/// Tells a service from a write where the requested file is not there to say.
pub(crate) fn action_of(completed_as: Action, metadata: &CommitMetadata) -> Action {
    match (completed_as, metadata.operation_type.as_deref()) {
        (Action::Commit, Some("COMPACT")) => Action::Compaction,
        (Action::DeltaCommit, Some("LOG_COMPACT")) => Action::LogCompaction,
        (Action::ReplaceCommit, Some("CLUSTER")) => Action::Clustering,
        _ => completed_as,
    }
}

enum Fetched<T> {
    Value(Arc<T>),
    Empty,
    Gone,
}

/// The content of a requested file that this handle has written.
struct OwnPlan(Bytes);

impl Context {
    /// Saves reading it back.
    pub(crate) fn keep_plan(&self, instant: &Instant, content: Bytes) {
        if let Some(name) = instant.file(State::Requested).filter(|_| self.keeps(content.len())) {
            self.cache.add_recent(name.to_owned(), Arc::new(OwnPlan(content.clone())), content.len());
        }
    }

    pub(crate) fn timeline_path(&self, name: &str) -> String {
        join(&self.config.timeline_folder, &self.config.layout().stored(name))
    }

    async fn fetch<T: Payload + Any + Send + Sync>(&self, instant: &Instant, state: State) -> Result<Fetched<T>> {
        let Some(name) = instant.file(state) else { return Ok(Fetched::Gone) };
        if let Some(cached) = self.cache.timeline_file(name) {
            return Ok(Fetched::Value(cached));
        }
        let path = self.timeline_path(name);
        let bytes = match self.cache.recent::<OwnPlan>(name) {
            Some(plan) => Some(plan.0.clone()),
            None => self.env.store.find(&path).await?,
        };
        Ok(match bytes {
            None => Fetched::Gone,
            Some(bytes) if bytes.is_empty() => Fetched::Empty,
            Some(bytes) => {
                let payload = Arc::new(T::decode(&bytes).map_err(|error| error.context(&path))?);
                self.cache.add_timeline_file(name, payload.clone());
                Fetched::Value(payload)
            }
        })
    }

    /// The content of an active instant's file; `None` if the file is empty, or has been removed since it was listed.
    pub(crate) async fn payload<T: Payload + Any + Send + Sync>(
        &self,
        instant: &Instant,
        state: State,
    ) -> Result<Option<Arc<T>>> {
        Ok(match self.fetch(instant, state).await? {
            Fetched::Value(payload) => Some(payload),
            Fetched::Empty | Fetched::Gone => None,
        })
    }

    /// The content of an instant's requested file.
    pub(crate) async fn plan<T: Payload + Any + Send + Sync>(&self, instant: &Instant) -> Result<Option<Arc<T>>> {
        self.payload(instant, State::Requested).await
    }

    pub(crate) async fn clustering_plan(&self, instant: &Instant) -> Result<Option<ClusteringPlan>> {
        let requested = self.plan::<RequestedReplaceMetadata>(instant).await?;
        Ok(requested.and_then(|requested| requested.clustering_plan.clone()))
    }

    /// The file groups that a compaction, log compaction or clustering sets out to rewrite.
    pub(crate) async fn planned_groups(&self, instant: &Instant) -> Result<BTreeSet<GroupId>> {
        let id = |partition: &Option<String>, file_id: &Option<String>| {
            (partition.clone().unwrap_or_default(), file_id.clone().unwrap_or_default())
        };
        if instant.action == Action::Clustering {
            let groups = self.clustering_plan(instant).await?.unwrap_or_default().input_groups;
            let slices = groups.iter().flat_map(|group| &group.slices);
            return Ok(slices.map(|slice| id(&slice.partition_path, &slice.file_id)).collect());
        }
        let plan = self.plan::<CompactionPlan>(instant).await?.unwrap_or_default();
        Ok(plan.operations.iter().map(|operation| id(&operation.partition_path, &operation.file_id)).collect())
    }

    /// What a completed write, compaction or clustering wrote, wherever the instant is by now.
    #[crate::boxed]
    pub(crate) async fn commit_metadata(&self, instant: &Instant) -> Result<Arc<CommitMetadata>> {
        match self.fetch(instant, State::Completed).await? {
            Fetched::Value(metadata) => Ok(metadata),
            // Hudi reads this as a commit of nothing and then trusts the files that it lists; a crash is the likelier cause.
            Fetched::Empty => {
                let path = self.timeline_path(instant.file(State::Completed).unwrap_or_default());
                Err(Error::damaged(format!("{path} is empty, so the files of that commit are unknown")))
            }
            Fetched::Gone => match History::commits(self, Some(&[instant.time])).await?.remove(&instant.time) {
                Some((_, metadata)) => Ok(metadata),
                None => Err(Error::conflict(format!("commit {} was undone while it was being read", instant.time))),
            },
        }
    }

    /// [`Self::commit_metadata`] for many instants, in their order.
    pub(crate) async fn commit_metadata_of(&self, instants: &[&Instant]) -> Result<Vec<Arc<CommitMetadata>>> {
        let archived: Vec<_> = instants.iter().filter(|one| one.archived).map(|one| one.time).collect();
        let archived = &History::commits(self, Some(&archived)).await?;
        let fetch = async |instant: &Instant| match archived.get(&instant.time) {
            Some((_, metadata)) => Ok(metadata.clone()),
            None => self.commit_metadata(instant).await,
        };
        let fetches: Vec<_> = instants.iter().map(|instant| fetch(instant)).collect();
        stream::iter(fetches).buffered(self.env.io_parallelism()).try_collect().await
    }

    /// Pairs commits with their metadata, which also tells the archived services from writes.
    pub(crate) async fn with_metadata(&self, commits: &[&Instant]) -> Result<Vec<(Instant, Arc<CommitMetadata>)>> {
        let metadata = self.commit_metadata_of(commits).await?;
        let pair = |(&one, wrote): (&&Instant, Arc<CommitMetadata>)| {
            (Instant { action: action_of(one.action, &wrote), ..one.clone() }, wrote)
        };
        Ok(commits.iter().zip(metadata).map(pair).collect())
    }
}

/// The files that a clean deletes, by partition and name. The plan's absolute paths are stale once a table has moved.
pub(crate) fn cleaned_files(plan: &CleanerPlan) -> impl Iterator<Item = (&str, &str)> {
    let current = plan.file_paths_to_be_deleted_per_partition.iter().flat_map(|(partition, files)| {
        files.iter().filter_map(move |file| Some((partition.as_str(), split_path(file.file_path.as_ref()?).1)))
    });
    let old = plan.files_to_be_deleted_per_partition.iter();
    current.chain(old.flat_map(|(partition, names)| names.iter().map(move |name| (partition.as_str(), name.as_str()))))
}
