//! The test of the tester: with a safety rule off, random search must find what the rule prevents.

use std::time::Duration;

use drawstring_model::Invariant::{self, *};

use super::{Campaign, shrink};
use crate::Error;
use crate::Rule;
use crate::check::Check;
use crate::run::{Fidelity, Record};

/// A safety rule, and the invariants that break without it.
#[derive(Clone, Copy, Debug)]
pub struct Hazard {
    pub rule: Rule,
    pub breaks: &'static [Invariant],
}

macro_rules! hazards {
    ($($rule:ident: $($invariant:ident)+,)*) => { &[$(Hazard { rule: Rule::$rule, breaks: &[$($invariant),+] }),*] };
}

/// The hazards that a simulated run can meet. The others are [`OLD_LOG_HAZARDS`](super::OLD_LOG_HAZARDS).
pub const HAZARDS: &[Hazard] = hazards![
    NoConflictCheck: Durable,
    ConflictWindowMissesOlderInstant: Durable,
    ConcurrentInsertSameKey: Unique,
    DoubleInsertOverwrite: Model Unique,
    InstantTimeCollision: Clock Durable NoDirty,
    InstantPublishedLate: Durable,
    CompletionTimeGoesBackwards: Clock Feed,
    LockExpiresWhileHeld: Mutex Durable,
    LockReleasedByNonOwner: Mutex Durable,
    LiveWriterRolledBack: Present Durable,
    CommitDuringOwnRollback: Present Durable,
    OrphanOutlivesRollback: NoDirty Neutral,
    TaskRetryLeavesStrayFile: Unique NoDirty,
    LogStraddlesCompaction: Durable Neutral,
    ArchivedCompletionTimeNotFound: Durable Neutral,
    PendingCompactionHidesData: Neutral,
    CompactionPlanRunTwice: Present Neutral,
    FailedFirstLogHidesBucket: Durable,
    ReplacedFileIdReused: Durable,
    UpdateLostToClustering: Durable Neutral,
    CleanDeletesCompactionInput: Present,
    CleanUnderReader: Present Model,
    ArchivePassesPendingInstant: NoDirty Neutral,
    ReplacecommitArchivedBeforeClean: Unique Neutral,
    IncrementalSkipsHollowCommit: Feed,
    MetadataTableKeepsFailedCommit: NoDirty,
    StaleDeleteWins: Model,
    LogsMergedInWrongOrder: Model,
    ConcurrentSchemaChange: Durable,
    LogCompactionReordersWrite: Durable Neutral,
    CleanDeletesSavepoint: Present,
    ArchivePassesSavepoint: Present Durable Model,
    WriteAcrossRestore: Present Durable NoDirty Model,
    FileIngestedTwice: Unique,
    ValidatedOnStaleSnapshot: Model,
    WriteSkew: Model,
];

/// How a hazard was found.
#[derive(Debug)]
pub struct Hunt<Case = Record> {
    /// How many seeds were run, the failing one included.
    pub seeds: u64,
    /// The time until then, without shrinking.
    pub elapsed: Duration,
    pub invariant: Invariant,
    pub shrunk: Case,
    /// Whether the shrunk schedule does no harm once the rule is back on.
    pub is_stopped_by_rule: bool,
}

impl Hazard {
    /// Runs `campaign` without the rule until one of the hazard's invariants breaks, and shrinks that run.
    pub fn hunt(&self, campaign: &Campaign) -> Result<Option<Hunt>, Error> {
        let campaign = self.aim(campaign);
        let summary = campaign.run(|_| {});
        let Some((seed, record)) = summary.failure else { return Ok(None) };
        let is_broken =
            |invariant: &&Invariant| record.failure().is_some_and(|it| it.breaks(Check::Holds(**invariant)));
        let Some(&invariant) = self.breaks.iter().find(is_broken) else { return Ok(None) };
        let shrunk = shrink(record, Check::Holds(invariant), campaign.executor);
        let mut guarded = shrunk.schedule.clone();
        guarded.without.clear();
        let is_stopped_by_rule = guarded.replay(campaign.executor, Fidelity::Loose)?.failure().is_none();
        let seeds = campaign.seeds_through(seed);
        Ok(Some(Hunt { seeds, elapsed: summary.elapsed, invariant, shrunk, is_stopped_by_rule }))
    }

    pub(super) fn aim(&self, campaign: &Campaign) -> Campaign {
        Campaign { without: vec![self.rule], looking_for: self.breaks.to_vec(), ..campaign.clone() }
    }
}
