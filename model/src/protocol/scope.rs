//! The bounds of one search.

use std::fmt;

use super::rules::Rule;
use crate::meaning::{Config, Control, Operation, TableType};
use crate::{Record, RowId};

/// A write that a writer may choose. There are two keys, of which the table starts with the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    UpsertFirst,
    UpsertSecond,
    /// Like `UpsertSecond`, but an insert goes into an existing file group that has no logs.
    FillWithSecond,
    DeleteFirst,
    /// An ordered delete that must lose.
    StaleDeleteFirst,
    OverwriteWithSecond,
    /// With a lower ordering value than the others.
    LateUpsertFirst,
    /// An ordered delete that beats every row.
    OrderedDeleteFirst,
}

impl Write {
    pub(super) fn operation(self) -> Operation {
        let (first, second) = (RowId::new("", "k1"), RowId::new("", "k2"));
        // A row's commit time tells who wrote it, so payloads can be alike. So can ordering values: ties are hardest.
        let put = |id| vec![Record::put(id, 1, "v")];
        match self {
            Self::UpsertFirst => Operation::Upsert(put(first)),
            Self::UpsertSecond | Self::FillWithSecond => Operation::Upsert(put(second)),
            Self::DeleteFirst => Operation::Delete(vec![first]),
            Self::StaleDeleteFirst => Operation::Upsert(vec![Record::ordered_delete(first, 0)]),
            Self::LateUpsertFirst => Operation::Upsert(vec![Record::put(first, 0, "v")]),
            Self::OrderedDeleteFirst => Operation::Upsert(vec![Record::ordered_delete(first, 2)]),
            Self::OverwriteWithSecond => Operation::Overwrite(put(second)),
        }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UpsertFirst => "upsert k1",
            Self::UpsertSecond => "upsert k2",
            Self::FillWithSecond => "upsert k2 into a small file group",
            Self::DeleteFirst => "delete k1",
            Self::StaleDeleteFirst => "delete k1 with a stale ordering value",
            Self::OverwriteWithSecond => "overwrite with k2",
            Self::LateUpsertFirst => "upsert k1 with a stale ordering value",
            Self::OrderedDeleteFirst => "delete k1 with a high ordering value",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    Compaction,
    LogCompaction,
    Clustering,
    Clean,
    Archival,
    Savepoint,
    Restore,
    /// An incremental read from the last one's checkpoint.
    Feed,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LogCompaction => f.write_str("log compaction"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Two operations, and either a service or a fault.
    Small,
    /// Three operations, a service and a fault.
    Full,
}

/// Two writers and a rollback process work beside the services. All run under strict isolation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub config: Config,
    /// How many writes begin.
    pub operations: u8,
    /// What each of them may be.
    pub writes: Vec<Write>,
    /// These start in this order, once each, at any moment.
    pub services: Vec<Service>,
    /// How often an actor may crash, or pause until its heartbeat expires.
    pub faults: u8,
    /// The one rule that is switched off.
    pub without: Option<Rule>,
    /// Takes the lock and has the first effect under it in one step. While the lock excludes, this loses no outcome:
    /// between the two, others can only take a snapshot, which could as well come before, or have an unlocked effect
    /// or a fault, which could as well come after.
    pub is_reduced: bool,
}

const fn config(table_type: TableType, control: Control) -> Config {
    Config {
        table_type,
        control,
        merge_mode: crate::merge::MergeMode::EventTime,
        key_scope: crate::meaning::KeyScope::Partition,
    }
}

const COPY_ON_WRITE: Config = config(TableType::CopyOnWrite, Control::Optimistic);
const MERGE_ON_READ: Config = config(TableType::MergeOnRead, Control::Optimistic);
const NON_BLOCKING: Config = config(TableType::MergeOnRead, Control::NonBlocking);

impl Scope {
    pub(super) fn has(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    fn new(config: Config, operations: u8, writes: &[Write], services: &[Service], faults: u8) -> Self {
        Self {
            config,
            operations,
            writes: writes.into(),
            services: services.into(),
            faults,
            without: None,
            is_reduced: false,
        }
    }

    /// Each table type and kind of control: with every kind of write, and then with each service in turn.
    pub fn all(size: Size) -> Vec<Self> {
        use {Service::*, Write::*};
        let every = [UpsertFirst, UpsertSecond, FillWithSecond, DeleteFirst, StaleDeleteFirst, OverwriteWithSecond];
        let services: [&[Service]; 7] = [
            &[Compaction],
            &[LogCompaction],
            &[Clustering],
            &[Clean],
            &[Archival],
            &[Savepoint, Restore],
            &[Feed, Feed],
        ];
        let (operations, faults) = if size == Size::Full { (3, 1) } else { (2, 0) };
        let mut scopes = Vec::new();
        for config in [COPY_ON_WRITE, MERGE_ON_READ, NON_BLOCKING] {
            scopes.push(Self::new(config, operations, &every, &[], 1));
            let applies = |services: &&[Service]| match services[0] {
                Compaction | LogCompaction => config.table_type == TableType::MergeOnRead,
                // A bucket's file id is fixed, so it cannot be clustered away.
                Clustering => config.control == Control::Optimistic,
                _ => true,
            };
            let writes = [UpsertFirst, UpsertSecond, DeleteFirst];
            scopes.extend(
                services.into_iter().filter(applies).map(|s| Self::new(config, operations, &writes, s, faults)),
            );
        }
        scopes.into_iter().map(|scope| Self { is_reduced: size == Size::Full, ..scope }).collect()
    }

    /// A scope in which the hazard of `rule` can arise. The rule is still on.
    pub fn exposing(rule: Rule) -> Self {
        use {Rule::*, Service::*, Write::*};
        let (one, both): (&[Write], &[Write]) = (&[UpsertFirst], &[UpsertFirst, UpsertSecond]);
        match rule {
            NoConflictCheck | InstantTimeCollision | InstantPublishedLate => Self::new(COPY_ON_WRITE, 2, both, &[], 0),
            ConflictWindowMissesOlderInstant => Self::new(COPY_ON_WRITE, 3, both, &[], 0),
            ConcurrentInsertSameKey | LockReleasedByNonOwner | LiveWriterRolledBack => {
                Self::new(COPY_ON_WRITE, 2, both, &[], 0)
            }
            DoubleInsertOverwrite => Self::new(COPY_ON_WRITE, 2, &[UpsertSecond, OverwriteWithSecond], &[], 0),
            LockExpiresWhileHeld | CommitDuringOwnRollback => Self::new(COPY_ON_WRITE, 2, one, &[], 1),
            OrphanOutlivesRollback => Self::new(COPY_ON_WRITE, 2, both, &[Archival], 1),
            LogStraddlesCompaction | PendingCompactionHidesData => Self::new(MERGE_ON_READ, 2, one, &[Compaction], 0),
            ArchivedCompletionTimeNotFound => Self::new(MERGE_ON_READ, 2, one, &[Archival, Compaction], 0),
            CompactionPlanRunTwice => Self::new(MERGE_ON_READ, 1, one, &[Compaction], 1),
            CompletionTimeGoesBackwards | FailedFirstLogHidesBucket | LogsMergedInWrongOrder => {
                Self::new(NON_BLOCKING, 2, both, &[], 0)
            }
            ReplacedFileIdReused => Self::new(NON_BLOCKING, 2, &[UpsertFirst, OverwriteWithSecond], &[], 0),
            UpdateLostToClustering => Self::new(COPY_ON_WRITE, 1, one, &[Clustering], 0),
            CleanDeletesCompactionInput => Self::new(NON_BLOCKING, 2, one, &[Compaction, Clean], 0),
            CleanUnderReader => Self::new(COPY_ON_WRITE, 2, both, &[Clean], 0),
            ArchivePassesPendingInstant => Self::new(COPY_ON_WRITE, 2, both, &[Archival], 0),
            ReplacecommitArchivedBeforeClean => Self::new(COPY_ON_WRITE, 1, one, &[Clustering, Clean, Archival], 0),
            IncrementalSkipsHollowCommit => Self::new(COPY_ON_WRITE, 2, both, &[Feed, Feed], 0),
            StaleDeleteWins => Self::new(MERGE_ON_READ, 1, &[StaleDeleteFirst], &[], 0),
            LogCompactionReordersWrite => Self::new(MERGE_ON_READ, 2, &[UpsertFirst, DeleteFirst], &[LogCompaction], 0),
            CleanDeletesSavepoint => Self::new(COPY_ON_WRITE, 2, one, &[Savepoint, Clean, Restore], 0),
            WriteAcrossRestore => Self::new(COPY_ON_WRITE, 2, one, &[Savepoint, Restore], 0),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = match (self.config.table_type, self.config.control) {
            (TableType::CopyOnWrite, _) => "copy-on-write",
            (_, Control::Optimistic) => "merge-on-read",
            (_, Control::NonBlocking) => "non-blocking",
        };
        let services: String = self.services.iter().map(|service| format!(", {service}")).collect();
        let (operations, kinds, faults) = (self.operations, self.writes.len(), self.faults);
        f.pad(&format!("{table}: writes {operations} of {kinds} kinds, faults {faults}{services}"))
    }
}
