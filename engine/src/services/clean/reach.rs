//! Which partitions a thorough clean looks at.

use std::collections::BTreeSet;

use crate::format::file_name::split_path;
use crate::format::payload::RollbackPlan;
use crate::services::Cause;
use crate::timeline::Action;
use crate::txn::Markers;
use crate::view::{Partitions, Snapshot};
use crate::{Result, metadata};

/// So many are listed in one round trip.
const SAMPLED_PARTITIONS: usize = 100;

/// `None` stands for all partitions.
pub(super) struct Reach(Option<BTreeSet<String>>);

impl Reach {
    /// On a large table an automatic clean takes the partitions of the active commits and rollbacks, those that
    /// `markers` name, and a run of the others from a random start. So it costs what the writes did, and in time reaches all.
    pub async fn of(snapshot: &Snapshot, cause: Cause, markers: &[Markers]) -> Result<Self> {
        let (context, timeline) = (&snapshot.context, &snapshot.timeline);
        let all = if cause == Cause::Asked { None } else { metadata::indexed_partitions(snapshot).await? };
        let Some(all) = all.filter(|all| all.len() > SAMPLED_PARTITIONS) else { return Ok(Self(None)) };
        let marked = markers.iter().flat_map(Markers::data_files);
        let mut chosen: BTreeSet<_> = marked.map(|path| split_path(path).0.to_owned()).collect();
        let start = context.env.runtime.random() as usize % all.len();
        chosen.extend(all.iter().cycle().skip(start).take(SAMPLED_PARTITIONS).cloned());
        for commit in context.commit_metadata_of(&Vec::from_iter(timeline.commits())).await? {
            chosen.extend(
                commit.partition_to_write_stats.keys().chain(commit.partition_to_replace_file_ids.keys()).cloned(),
            );
        }
        for rollback in timeline.of(Action::Rollback) {
            let plan = context.plan::<RollbackPlan>(rollback).await?.unwrap_or_default();
            chosen.extend(plan.rollback_requests.iter().map(|request| request.partition_path.clone()));
        }
        Ok(Self(Some(chosen)))
    }

    pub fn partitions(&self) -> Partitions<'_> {
        self.0.as_ref().map_or(Partitions::All, Partitions::These)
    }
}
