//! The hazards that the exhaustive search can show, each with a scope in which it arises.

use std::sync::Arc;

use drawstring_search::{COPY_ON_WRITE, MERGE_ON_READ, NON_BLOCKING, Outcome, Scope, Service, Slip, Write, search};

use super::Rule;
use super::protocol::Planted;

/// A search that should go wrong without one rule.
#[derive(Clone, Debug)]
pub struct Refutation {
    pub rule: Rule,
    /// With the rule still on.
    pub scope: Scope,
}

impl Refutation {
    /// `None` for a rule about something that the search leaves out, such as schemas or bytes.
    pub fn of(rule: Rule) -> Option<Self> {
        use {Rule::*, Service::*, Write::*};
        let (one, both): (&[Write], &[Write]) = (&[UpsertFirst], &[UpsertFirst, UpsertSecond]);
        let scope = match rule {
            NoConflictCheck | InstantTimeCollision | InstantPublishedLate => Scope::new(COPY_ON_WRITE, 2, both, &[], 0),
            ConflictWindowMissesOlderInstant => Scope::new(COPY_ON_WRITE, 3, both, &[], 0),
            ConcurrentInsertSameKey | LockReleasedByNonOwner | LiveWriterRolledBack => {
                Scope::new(COPY_ON_WRITE, 2, both, &[], 0)
            }
            DoubleInsertOverwrite => Scope::new(COPY_ON_WRITE, 2, &[UpsertSecond, OverwriteWithSecond], &[], 0),
            LockExpiresWhileHeld => Scope::new(COPY_ON_WRITE, 2, one, &[], 1).leased(),
            CommitDuringOwnRollback => Scope::new(COPY_ON_WRITE, 1, one, &[], 1),
            OrphanOutlivesRollback => Scope::new(COPY_ON_WRITE, 2, both, &[Archival], 1),
            LogStraddlesCompaction | PendingCompactionHidesData => Scope::new(MERGE_ON_READ, 2, one, &[Compaction], 0),
            ArchivedCompletionTimeNotFound => Scope::new(MERGE_ON_READ, 2, one, &[Archival, Compaction], 0),
            CompactionPlanRunTwice => Scope::new(MERGE_ON_READ, 1, one, &[Compaction], 1),
            CompletionTimeGoesBackwards | FailedFirstLogHidesBucket | LogsMergedInWrongOrder => {
                Scope::new(NON_BLOCKING, 2, both, &[], 0)
            }
            ReplacedFileIdReused => Scope::new(NON_BLOCKING, 2, &[UpsertFirst, OverwriteWithSecond], &[], 0),
            UpdateLostToClustering => Scope::new(COPY_ON_WRITE, 1, one, &[Clustering], 0),
            CleanDeletesCompactionInput => Scope::new(NON_BLOCKING, 2, one, &[Compaction, Clean], 0),
            CleanUnderReader => Scope::new(COPY_ON_WRITE, 2, one, &[Clean], 0),
            ArchivePassesPendingInstant => Scope::new(COPY_ON_WRITE, 2, both, &[Archival], 0),
            ReplacecommitArchivedBeforeClean => Scope::new(COPY_ON_WRITE, 1, one, &[Clustering, Archival], 0),
            IncrementalSkipsHollowCommit => Scope::new(COPY_ON_WRITE, 2, both, &[Feed, Feed], 0),
            MetadataTableKeepsFailedCommit => Scope::new(COPY_ON_WRITE, 1, one, &[], 0).with_metadata_table(),
            StaleDeleteWins => Scope::new(MERGE_ON_READ, 1, &[StaleDeleteFirst], &[], 0),
            LogCompactionReordersWrite => {
                Scope::new(MERGE_ON_READ, 2, &[UpsertFirst, DeleteFirst], &[LogCompaction], 0)
            }
            CleanDeletesSavepoint => Scope::new(COPY_ON_WRITE, 2, one, &[Savepoint, Clean], 0),
            ArchivePassesSavepoint => Scope::new(COPY_ON_WRITE, 2, one, &[Savepoint, Archival, Restore], 0),
            WriteAcrossRestore => Scope::new(COPY_ON_WRITE, 2, one, &[Savepoint, Restore], 0),
            TaskRetryLeavesStrayFile
            | RollbackBlockNotApplied
            | TornBlockSwallowsGoodBlock
            | ConcurrentSchemaChange
            | FileIngestedTwice
            | ValidatedOnStaleSnapshot
            | WriteSkew => return None,
        };
        Some(Self { rule, scope })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Rule::ALL.iter().copied().filter_map(Self::of)
    }

    /// Searches with the hazard planted, as the simulator plants it.
    pub fn search(&self) -> Outcome {
        let slip = match self.rule {
            Rule::InstantTimeCollision => Some(Slip::TimeWithoutLock),
            Rule::InstantPublishedLate => Some(Slip::TimePublishedLate),
            Rule::CompletionTimeGoesBackwards => Some(Slip::CompletionWithoutLock),
            Rule::LockExpiresWhileHeld => Some(Slip::Unfenced),
            Rule::LockReleasedByNonOwner => Some(Slip::CarelessRelease),
            _ => None,
        };
        let protocol = Arc::new(Planted { without: vec![self.rule], process: None });
        search(&Scope { protocol, slip, ..self.scope.clone() })
    }
}

#[cfg(test)]
mod tests {
    use drawstring_model::Invariant;

    use super::*;
    use crate::HAZARDS;

    #[test]
    fn each_rule_is_needed_and_enough_against_its_hazard() {
        let mut unexpected = Vec::new();
        for refutation in Refutation::all() {
            let (rule, found) = (refutation.rule, refutation.search().counterexample);
            let breaks: &[Invariant] = match rule {
                // The search stops at the first step that is out of order.
                Rule::InstantPublishedLate => &[Invariant::Clock],
                Rule::ConflictWindowMissesOlderInstant => &[Invariant::Durable, Invariant::Unique],
                Rule::CompactionPlanRunTwice => &[Invariant::Durable],
                _ => HAZARDS.iter().find(|hazard| hazard.rule == rule).unwrap().breaks,
            };
            if !found.iter().flat_map(|found| &found.violations).any(|it| breaks.contains(&it.invariant)) {
                unexpected.push((rule, found));
            }
            assert_eq!(search(&refutation.scope).counterexample, None, "{rule}");
        }
        assert!(unexpected.is_empty(), "{unexpected:#?}");
    }

    #[test]
    fn a_counterexample_is_as_short_as_can_be() {
        let steps = Refutation::of(Rule::StaleDeleteWins).unwrap().search().counterexample.unwrap().steps;
        let expected = [
            "writer A takes a snapshot, to delete k1 with a stale ordering value",
            "writer A locks and takes a requested time",
            "writer A requests deltacommit 3",
            "writer A marks deltacommit 3 inflight",
            "writer A writes log 3 of g1",
            "writer A locks, checks and takes a completion time",
            "writer A completes deltacommit 3 at 4",
        ];
        assert_eq!(steps, expected);
    }
}
