//! The bounds of one search.

use std::fmt;
use std::sync::Arc;

use drawstring_kernel::{Protocol, Shipped, concurrency};
use drawstring_model::meaning::{Config, Control, KeyScope, MergeMode, Operation, TableType};
use drawstring_model::{Record, RowId};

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
    pub(crate) fn operation(self) -> Operation {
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
    DeleteSavepoint,
    Restore,
    /// Takes a plan off the timeline.
    Cancellation,
    /// These four are the metadata table's.
    IndexCompaction,
    UnlockedIndexCompaction,
    IndexDrop,
    IndexBuild,
    /// An incremental read from the last one's checkpoint.
    Feed,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spaced: String =
            format!("{self:?}").chars().flat_map(|c| [c.is_uppercase().then_some(' '), Some(c)]).flatten().collect();
        f.write_str(&spaced.trim_start().to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Two writes, or a write and a fault.
    Small,
    /// Three writes, two and a fault, or one and two faults.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// The lock lasts as long as its process, and a crash can leave a change half applied.
    Disk,
    /// The lock is the lease. It can be taken from a holder that is paused, and a request can land at any later time.
    Leased,
}

/// A hazard that is no wrong decision of the kernel, but a right one at the wrong moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slip {
    /// A write chooses its time with its snapshot.
    TimeWithoutLock,
    /// The same, though no two choose alike.
    TimePublishedLate,
    /// A commit appears after the lock is given up.
    CompletionWithoutLock,
    /// Changes are not recorded in the lease.
    Unfenced,
    /// A waiter releases the lock of another.
    CarelessRelease,
}

/// Two writers, two services, a rollback process and whoever takes a lease over. All run under strict isolation.
#[derive(Clone)]
pub struct Scope {
    pub config: Config,
    pub store: Store,
    pub has_metadata_table: bool,
    /// How many writes begin.
    pub operations: u8,
    /// What each of them may be.
    pub writes: Vec<Write>,
    /// These start in this order, once each, at any moment. Two can be at work at once.
    pub services: Vec<Service>,
    /// How often an actor may crash or pause, or a request be delayed.
    pub faults: u8,
    pub protocol: Arc<dyn Protocol>,
    pub slip: Option<Slip>,
}

const fn config(table_type: TableType, control: Control) -> Config {
    Config {
        table_type,
        control,
        merge_mode: MergeMode::EventTime,
        key_scope: KeyScope::Partition,
        is_changelog: false,
        remembers_deletes: false,
    }
}

pub const COPY_ON_WRITE: Config = config(TableType::CopyOnWrite, Control::Optimistic);
pub const MERGE_ON_READ: Config = config(TableType::MergeOnRead, Control::Optimistic);
pub const NON_BLOCKING: Config = config(TableType::MergeOnRead, Control::NonBlocking);

impl Scope {
    /// The shipped kernel, on disk, without a metadata table.
    pub fn new(config: Config, operations: u8, writes: &[Write], services: &[Service], faults: u8) -> Self {
        Self {
            config,
            store: Store::Disk,
            has_metadata_table: false,
            operations,
            writes: writes.into(),
            services: services.into(),
            faults,
            protocol: Arc::new(Shipped),
            slip: None,
        }
    }

    pub fn leased(self) -> Self {
        Self { store: Store::Leased, ..self }
    }

    pub fn with_metadata_table(self) -> Self {
        Self { has_metadata_table: true, ..self }
    }

    pub(crate) fn control(&self) -> concurrency::Control {
        concurrency::Control { is_non_blocking: self.config.control == Control::NonBlocking, is_strict: true }
    }

    /// Each kind of table with every kind of write, and with services in pairs. Then the metadata table and the services
    /// that remove instants, with faults.
    pub fn all(size: Size) -> Vec<Self> {
        use {Service::*, Write::*};
        let every = [UpsertFirst, UpsertSecond, FillWithSecond, DeleteFirst, StaleDeleteFirst, OverwriteWithSecond];
        let pairs: [&[Service]; 7] = [
            &[Compaction, Clean],
            &[Compaction, Archival],
            &[LogCompaction, Compaction],
            &[Clustering, Clean],
            &[Clean, Archival],
            &[Savepoint, Restore],
            &[Feed, Feed],
        ];
        let removing: [&[Service]; 6] = [
            &[Compaction, Cancellation],
            &[IndexCompaction, Archival],
            &[UnlockedIndexCompaction, IndexCompaction],
            &[Savepoint, Restore, IndexBuild],
            &[Savepoint, DeleteSavepoint, Savepoint],
            &[Compaction, IndexDrop, IndexBuild],
        ];
        // How many writes and faults each of the three has.
        let [alone, paired, troubled]: [&[(u8, u8)]; 3] = match size {
            Size::Small => [&[(2, 0)], &[(1, 0)], &[(1, 1)]],
            Size::Full => [&[(3, 0), (2, 1)], &[(2, 0), (1, 1)], &[(2, 1), (1, 2)]],
        };
        let mut scopes = Vec::new();
        let mut add = |config, sizes: &[(u8, u8)], writes: &[Write], services: &[Service], has_metadata_table| {
            for &(operations, faults) in sizes {
                let scope = Self { has_metadata_table, ..Self::new(config, operations, writes, services, faults) };
                scopes.extend((faults > 0).then(|| scope.clone()).into_iter().chain([scope.leased()]));
            }
        };
        for config in [COPY_ON_WRITE, MERGE_ON_READ, NON_BLOCKING] {
            add(config, alone, &every, &[], false);
            let applies = |services: &&[Service]| match services[0] {
                Compaction | LogCompaction => config.table_type == TableType::MergeOnRead,
                // A bucket's file id is fixed, so it cannot be clustered away.
                Clustering => config.control == Control::Optimistic,
                _ => true,
            };
            for pair in pairs.into_iter().filter(applies) {
                add(config, paired, &[UpsertFirst, UpsertSecond, DeleteFirst], pair, false);
            }
        }
        removing.into_iter().for_each(|services| add(MERGE_ON_READ, troubled, &[UpsertFirst], services, true));
        add(COPY_ON_WRITE, troubled, &[UpsertFirst], &[Clean, IndexCompaction], true);
        // It takes two more versions of a row before a clean has one to take.
        add(COPY_ON_WRITE, &[(2, 0)], &[UpsertFirst], &[Savepoint, Clean], false);
        add(COPY_ON_WRITE, &[(2, 0)], &[UpsertFirst], &[Clustering, Clean, Archival], false);
        add(MERGE_ON_READ, &[(2, 0)], &[UpsertFirst], &[Compaction, Compaction, Clean], false);
        scopes
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}: {:?}", self.writes)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = match (self.config.table_type, self.config.control) {
            (TableType::CopyOnWrite, _) => "copy-on-write",
            (_, Control::Optimistic) => "merge-on-read",
            (_, Control::NonBlocking) => "non-blocking",
        };
        let store = if self.store == Store::Disk { "on disk" } else { "under a lease" };
        let index = if self.has_metadata_table { ", metadata table" } else { "" };
        let services: String = self.services.iter().map(|service| format!(", {service}")).collect();
        let (operations, kinds, faults) = (self.operations, self.writes.len(), self.faults);
        f.pad(&format!("{table} {store}: writes {operations} of {kinds} kinds, faults {faults}{index}{services}"))
    }
}
