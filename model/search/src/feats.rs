//! What some run must achieve. A kernel that refuses everything breaks no invariant.

use drawstring_model::meaning::Change;
use drawstring_model::stored::Action;
use serde::Serialize;

use crate::scope::Scope;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feat {
    EveryWriteCommits,
    /// Two writes commit, of which neither saw the other.
    WritesOverlap,
    Compacts,
    CompactsLogs,
    CompactsIndexBesideCommit,
    Clusters,
    CleansAFile,
    Archives,
    Restores,
    RollsBack,
}

impl Feat {
    pub const ALL: [Self; 10] = [
        Self::EveryWriteCommits,
        Self::WritesOverlap,
        Self::Compacts,
        Self::CompactsLogs,
        Self::CompactsIndexBesideCommit,
        Self::Clusters,
        Self::CleansAFile,
        Self::Archives,
        Self::Restores,
        Self::RollsBack,
    ];
}

impl World {
    pub(crate) fn feats(&self, scope: &Scope) -> impl Iterator<Item = Feat> {
        let timeline = &self.table().timeline;
        let completed = move |action| timeline.of(action).filter(|instant| !instant.is_pending());
        let has_completed = move |action| completed(action).next().is_some();
        let writes = || self.history.events().filter(|event| event.is_write());
        Feat::ALL.into_iter().filter(move |feat| match feat {
            // The table starts with one write.
            Feat::EveryWriteCommits => writes().count() > scope.operations.into(),
            Feat::WritesOverlap => writes().zip(writes().skip(1)).any(
                |(first, next)| matches!(next.change, Change::Write { snapshot, .. } if snapshot < first.completed),
            ),
            Feat::Compacts => has_completed(Action::Compaction),
            Feat::CompactsLogs => has_completed(Action::LogCompaction),
            Feat::CompactsIndexBesideCommit => crate::index::was_compacted_beside_a_commit(&self.view(scope)),
            Feat::Clusters => has_completed(Action::Clustering),
            Feat::CleansAFile => completed(Action::Clean).any(|clean| !clean.files().is_empty()),
            Feat::Archives => timeline.iter().any(|it| it.is_archived) && self.timeline().leftovers.is_empty(),
            Feat::Restores => has_completed(Action::Restore),
            Feat::RollsBack => has_completed(Action::Rollback),
        })
    }
}
