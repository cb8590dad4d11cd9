//! The operations that a seed draws from. Each run leaves some kinds out and weights the others unevenly, since an
//! even mix seldom builds the backlogs in which bugs hide.

use drawstring_model::meaning::{Isolation, KeyScope, MergeMode, TableType};
use fastrand::Rng;

use super::questions::Questions;
use super::swarm::{chance, weighted};
use crate::rows::{DELETES_HOURS, PARTITIONS, Shape};
use crate::schedule::{
    Clauses, Concurrency, Condition, Index, InputRow, Keys, Operation, OrderingValues, Question, Read, Service, Setup,
    Type, Verdict, Way, Write, WriteKind,
};

/// Keys from here on are each inserted once, so that an insert need not duplicate a key.
const FIRST_FRESH_KEY: u32 = 10;

/// Older files leave the folder that is ingested.
const FILES_KEPT: usize = 5;

#[derive(Clone, Copy)]
enum Kind {
    Write(WriteKind),
    Ingest(WriteKind),
    Erase,
    Read(Read),
    Service(Service),
}

pub(super) struct Workload {
    mix: Vec<(u32, Kind)>,
    keys: u32,
    partitions: u8,
    most_rows: u8,
    /// How many ordering values are in use at a time. With one, the order of merging decides.
    orderings: u32,
    /// Whether inserts take keys that the table may have.
    duplicates: bool,
    /// Whether overwrites can take such keys without duplicating one in another partition.
    is_index_local: bool,
    ordered_deletes: f64,
    reads_first: f64,
    retries: f64,
    adds_column: f64,
    widens: f64,
    has_partial_upserts: bool,
    /// Otherwise only a value that needs it widens a column, which no single task can decide.
    widens_by_type: bool,
    /// The share of transactions that are tied to an earlier write, and of those that are given up.
    guards: f64,
    aborts: f64,
    /// The share of transactions that write row by row, and of those that are serializable.
    steps: f64,
    serializes: f64,
    /// The share of writes that have a version, and of those that have a bad row.
    versions: f64,
    quarantines: f64,
    questions: Questions,
    /// Whether rows have the commit times that an incremental read goes by.
    has_times: bool,
    has_logs: bool,
    /// The weight of incremental reads among those of the past.
    increments: u32,
    in_tasks: f64,
    validates: f64,
    /// The files that are there to ingest.
    folder: Vec<InputRow>,
    /// Whether one has been asked for. Until then a restore would only be refused.
    has_savepoint: bool,
    /// Operations that come next, the last first.
    queued: Vec<Operation>,
    fresh_key: u32,
    value: u32,
}

impl Workload {
    pub fn new(rng: &mut Rng, setup: &Setup) -> Self {
        let has_keys = setup.keys != Keys::Keyless;
        let may_duplicate = match setup.index {
            Index::Bucket { .. } | Index::Record { .. } => false,
            // Which copies a moving row displaces depends on their file groups, which the model does not have.
            Index::GlobalBloom { moves: true }
            | Index::GlobalSimple { moves: true }
            | Index::HBase { moves: true, .. } => setup.merge_mode == MergeMode::CommitTime,
            _ => true,
        };
        let duplicates = may_duplicate && chance(rng, 0.1);
        let (adds_column, is_wide) = (chance(rng, 0.3) && !setup.content.has_omitted_column, chance(rng, 0.35));
        let may_get_buckets = matches!(setup.index, Index::Simple | Index::Bloom)
            && has_keys
            && !duplicates
            && !setup.has_hudi()
            && !setup.has_virtual_keys()
            && !setup.deletes_everywhere()
            && !setup.options.keys().any(|key| key.starts_with("hoodie.clustering.") && key.ends_with("inline"));
        let gets_buckets = may_get_buckets && chance(rng, 0.05);
        let mut mix = mix(rng, setup);
        mix.retain(|(_, kind)| !(gets_buckets && matches!(kind, Kind::Service(Service::Alter))));
        // A repair takes the duplicates of inserts for a fault, and an ingestion makes one row of them.
        mix.retain(|(_, kind)| !(duplicates && matches!(kind, Kind::Service(Service::Repair))));
        mix.retain(|(_, kind)| !(duplicates && matches!(kind, Kind::Read(Read::Ingested))));
        // A merge keeps what its input lacks, so its rows would be no one write's.
        let merges = mix.iter().any(|(_, kind)| matches!(kind, Kind::Write(WriteKind::Merge(_))));
        let (adds_column, is_blocking) = (adds_column && !merges, setup.concurrency != Concurrency::NonBlocking);
        let takes_steps = is_blocking && has_keys && !duplicates && !setup.has_virtual_keys();
        // An index that comes early lives through most of the run.
        let index = weighted(rng, &[(1, Service::ToggleSecondaryIndex), (1, Service::ToggleColumnIndex)]);
        let gets_index = setup.has_metadata_table() && has_keys && chance(rng, 0.25);
        let first = if gets_buckets { Some(Service::AlterToBuckets) } else { gets_index.then_some(index) };
        Self {
            mix,
            queued: Vec::from_iter(first.map(Operation::Service)),
            keys: if is_wide { rng.u32(6..=FIRST_FRESH_KEY) } else { rng.u32(1..=5) },
            partitions: if setup.keys == Keys::NonPartitioned { 1 } else { rng.u8(1..=PARTITIONS) },
            most_rows: if is_wide { rng.u8(4..=10) } else { rng.u8(1..=4) },
            orderings: weighted(rng, &[(1, 1), (2, 4)]),
            duplicates,
            is_index_local: matches!(setup.index, Index::Simple | Index::Bloom | Index::Bucket { .. }),
            ordered_deletes: if has_keys && !duplicates && !setup.content.lacks_delete_mark && chance(rng, 0.85) {
                0.25
            } else {
                0.0
            },
            reads_first: if rng.bool() { 0.4 } else { 0.0 },
            retries: if chance(rng, 0.2) { 0.5 } else { 0.0 },
            adds_column: if adds_column { 0.25 } else { 0.0 },
            widens: if !setup.content.columns.is_empty() && !merges && chance(rng, 0.3) { 0.25 } else { 0.0 },
            has_partial_upserts: setup.content.has_omitted_column,
            widens_by_type: setup.is_on("drawstring.schema.widen"),
            guards: if chance(rng, 0.15) { 0.3 } else { 0.0 },
            aborts: if chance(rng, 0.1) { 0.2 } else { 0.0 },
            steps: if takes_steps && chance(rng, 0.15) { 0.5 } else { 0.0 },
            serializes: if is_blocking && chance(rng, 0.1) { 0.6 } else { 0.0 },
            versions: if chance(rng, 0.08) { 0.6 } else { 0.0 },
            quarantines: if chance(rng, 0.08) { 0.4 } else { 0.0 },
            questions: Questions::new(setup, adds_column),
            has_times: !setup.has_virtual_keys(),
            has_logs: setup.table_type == TableType::MergeOnRead,
            increments: if setup.is_on("hoodie.table.cdc.enabled") || !is_blocking { 8 } else { 2 },
            in_tasks: if chance(rng, 0.08) && setup.option(DELETES_HOURS).is_none() { 0.5 } else { 0.0 },
            validates: if chance(rng, 0.08) { 0.5 } else { 0.0 },
            folder: Vec::new(),
            has_savepoint: false,
            fresh_key: FIRST_FRESH_KEY,
            value: 0,
        }
    }

    /// The same rows, in plain upserts alone.
    pub fn only_upserts(self) -> Self {
        let mix = vec![(1, Kind::Write(WriteKind::Upsert))];
        let (keys, most_rows) = (self.keys.min(5), self.most_rows.min(4));
        let plain =
            Self { mix, keys, most_rows, queued: Vec::new(), reads_first: 0.0, in_tasks: 0.0, validates: 0.0, ..self };
        let plain = Self { versions: 0.0, quarantines: 0.0, ..plain };
        Self { adds_column: 0.0, widens: 0.0, guards: 0.0, aborts: 0.0, steps: 0.0, serializes: 0.0, ..plain }
    }

    /// Whether its first operations are to meet an empty table.
    pub fn starts_empty(&self) -> bool {
        self.queued == [Operation::Service(Service::AlterToBuckets)]
    }

    /// A write of the run's commonest kind.
    pub fn next_plain(&mut self, rng: &mut Rng) -> Operation {
        match self.mix[0].1 {
            Kind::Write(kind) => Operation::Write(self.write(rng, kind)),
            _ => self.next(rng),
        }
    }

    /// A read of the present, or of any point or stretch of a history that has this many writes.
    pub fn look_back(&self, rng: &mut Rng, writes: u8) -> Operation {
        // What is recent is less likely to have been cleaned.
        let back = rng.u8(..writes.max(1)).min(rng.u8(..writes.max(1)));
        let increment = Read::Incremental { back, writes: rng.u8(1..=4) };
        let reads = [
            (3, Read::Snapshot),
            (u32::from(self.has_logs), Read::ReadOptimized),
            (2, Read::AsOf { back }),
            (1, Read::AsOfInstant { back }),
            (self.increments, increment),
        ];
        match weighted(rng, &reads) {
            read if !matches!(read, Read::Incremental { .. }) && chance(rng, 0.8) => {
                Operation::Question(self.questions.about(rng, read, self.duplicates))
            }
            read => self.read(rng, read),
        }
    }

    fn read(&self, rng: &mut Rng, read: Read) -> Operation {
        match read {
            Read::Incremental { .. } | Read::Follow if !self.has_times => self.read(rng, Read::Snapshot),
            // The meta columns are those of the other table.
            Read::Ingested => Operation::Question(Question::whole(read)),
            _ if read == Read::Follow || rng.bool() => Operation::Read(read),
            _ => Operation::Question(self.questions.about(rng, read, self.duplicates)),
        }
    }

    pub fn next(&mut self, rng: &mut Rng) -> Operation {
        if let Some(operation) = rng.bool().then(|| self.queued.pop()).flatten() {
            return operation;
        }
        let back = weighted(rng, &[(3, 0), (3, 1), (2, 2), (1, 3), (1, 5)]);
        match weighted(rng, &self.mix) {
            Kind::Write(WriteKind::Reinstate { to, .. }) => {
                Operation::Write(Write::new(WriteKind::Reinstate { back: back * rng.u8(1..=2), to }, Vec::new()))
            }
            Kind::Write(kind) => Operation::Write(self.write(rng, kind)),
            Kind::Erase => {
                let kind = WriteKind::DeleteWhere(Condition::ValueBelow);
                Operation::Write(Write { erases: true, ..Write::new(kind, vec![self.row(rng, kind)]) })
            }
            Kind::Ingest(kind) => {
                for _ in 0..rng.u8(u8::from(self.folder.is_empty())..=2) {
                    let file = self.row(rng, kind);
                    self.folder.push(file);
                }
                self.folder.drain(..self.folder.len().saturating_sub(FILES_KEPT));
                Operation::Write(Write { way: Way::Ingest, ..Write::new(kind, self.folder.clone()) })
            }
            Kind::Read(Read::Snapshot) if chance(rng, self.in_tasks) => self.read(rng, Read::SnapshotInTasks),
            Kind::Service(Service::RunCompaction) if chance(rng, self.in_tasks) => {
                Operation::Service(Service::CompactInTasks)
            }
            Kind::Read(Read::AsOf { .. }) if rng.bool() => self.read(rng, Read::AsOfInstant { back }),
            Kind::Read(Read::AsOf { .. }) => self.read(rng, Read::AsOf { back }),
            Kind::Read(Read::Incremental { .. }) => {
                let writes = rng.u8(1..=4);
                self.read(rng, Read::Incremental { back, writes })
            }
            Kind::Read(read) => self.read(rng, read),
            Kind::Service(Service::ToggleIndex) if self.value % 2 == 1 && self.has_times => {
                Operation::Service(Service::ToggleExpressionIndex)
            }
            Kind::Service(Service::RestoreCommit { .. }) => Operation::Service(Service::RestoreCommit { back }),
            Kind::Service(Service::Restore) if self.has_savepoint && rng.bool() => {
                Operation::Service(Service::RestoreOldest)
            }
            Kind::Service(service @ (Service::Restore | Service::DeleteSavepoint)) if self.has_savepoint => {
                self.has_savepoint = service == Service::Restore;
                Operation::Service(service)
            }
            Kind::Service(Service::Savepoint { .. } | Service::Restore | Service::DeleteSavepoint) => {
                self.has_savepoint = true;
                Operation::Service(Service::Savepoint { back })
            }
            Kind::Service(service) => {
                let sequel = match service {
                    Service::ScheduleCompaction => Some(Service::RunCompaction),
                    Service::ScheduleLogCompaction => Some(Service::RunLogCompaction),
                    Service::ScheduleClustering => Some(Service::RunClustering),
                    _ => None,
                };
                let sequel = sequel
                    .and_then(|run| weighted(rng, &[(4, None), (3, Some(run)), (1, Some(Service::RollBackNewest))]));
                self.queued.extend(sequel.map(Operation::Service));
                Operation::Service(service)
            }
        }
    }

    fn write(&mut self, rng: &mut Rng, kind: WriteKind) -> Write {
        let is_one = matches!(kind, WriteKind::DeleteWhere(_) | WriteKind::DropPartition | WriteKind::Update(_));
        let is_merge = matches!(kind, WriteKind::Merge(_));
        let in_steps = matches!(kind, WriteKind::Upsert | WriteKind::Delete) && chance(rng, self.steps);
        let count = if is_one { 1 } else { rng.u8(1..=self.most_rows) };
        let mut rows: Vec<InputRow> = Vec::new();
        for _ in 0..count {
            let row = self.row(rng, kind);
            let is_repeat = rows.iter().any(|other| (other.key, other.partition) == (row.key, row.partition));
            if (is_merge || in_steps) && rows.iter().any(|other| other.key == row.key) {
                continue;
            }
            if !is_repeat || self.duplicates || kind == WriteKind::Upsert {
                rows.push(row);
            }
        }
        // Only beside a live row, so that the write has the same partitions without it.
        if let [first, .., last] = rows.as_mut_slice()
            && kind.has_rows()
            && !is_merge
            && first.partition == last.partition
        {
            last.deleted |= kind != WriteKind::Upsert && chance(rng, 2.0 * self.ordered_deletes);
        }
        let retries = chance(rng, self.retries);
        let [adds_column, widens] = [self.adds_column, self.widens].map(|share| kind.has_rows() && chance(rng, share));
        let verdict = chance(rng, self.validates).then(|| weighted(rng, &[(4, Verdict::Pass), (1, Verdict::Fail)]));
        let is_partial = self.has_partial_upserts && kind == WriteKind::Upsert && chance(rng, 0.6);
        let write = Write { adds_column, widens, is_partial, verdict, ..Write::new(kind, rows) };
        if !is_one && !is_merge && chance(rng, self.in_tasks) {
            return Write { way: Way::Tasks, widens: widens && self.widens_by_type, ..write };
        }
        // Versions mostly rise, and some come twice or late.
        let version = (!in_steps && chance(rng, self.versions)).then(|| self.value / 4 + rng.u32(..2));
        let takes_bad_row = !in_steps && matches!(kind, WriteKind::Upsert | WriteKind::Insert | WriteKind::BulkInsert);
        let write = Write { version, quarantines: takes_bad_row && chance(rng, self.quarantines), ..write };
        match retries {
            true => Write { retries, ..write },
            false => Write {
                reads_first: chance(rng, self.reads_first),
                unchanged_since: chance(rng, self.guards).then(|| rng.u8(..4)),
                in_steps,
                depends_on: chance(rng, self.serializes).then(|| rng.u32(self.value / 2..self.value + 8)),
                aborts: chance(rng, self.aborts),
                ..write
            },
        }
    }

    fn row(&mut self, rng: &mut Rng, kind: WriteKind) -> InputRow {
        self.value += 1;
        let key = match kind {
            _ if self.duplicates => rng.u32(..self.keys),
            WriteKind::Insert | WriteKind::BulkInsert => self.fresh_key(),
            WriteKind::Overwrite | WriteKind::OverwriteTable if !self.is_index_local => self.fresh_key(),
            WriteKind::Delete if self.fresh_key > FIRST_FRESH_KEY && rng.bool() => {
                rng.u32(FIRST_FRESH_KEY..self.fresh_key)
            }
            _ => rng.u32(..self.keys),
        };
        let row = InputRow {
            key,
            partition: rng.u8(..self.partitions),
            ordering: rng.u32(..self.orderings) + self.value / 16,
            value: if matches!(kind, WriteKind::DeleteWhere(_) | WriteKind::Update(_)) {
                rng.u32(..=self.value)
            } else {
                self.value
            },
            deleted: kind == WriteKind::Upsert && chance(rng, self.ordered_deletes),
        };
        self.questions.written.extend(kind.has_rows().then_some(row));
        row
    }

    fn fresh_key(&mut self) -> u32 {
        self.fresh_key += 1;
        self.fresh_key - 1
    }
}

/// How many families of operations a run has.
#[derive(Clone, Copy)]
enum Breadth {
    /// It dwells on a few, so that each combination of them meets often.
    Few,
    Some,
    /// Deep states need several services in turn.
    Most,
}

/// How likely a run is to have some kinds at all, the most that each then weighs, and the kinds.
type Family<'a> = (f64, u32, &'a [Kind]);

fn mix(rng: &mut Rng, setup: &Setup) -> Vec<(u32, Kind)> {
    use Service::*;
    let when = |holds: bool, probability: f64| if holds { probability } else { 0.0 };
    let (has_keys, has_logs) = (setup.keys != Keys::Keyless, setup.table_type == TableType::MergeOnRead);
    let clustering = if setup.has_ring() { 1.0 } else { when(!matches!(setup.index, Index::Bucket { .. }), 0.3) };
    let is_blocking = setup.concurrency != Concurrency::NonBlocking;
    let (write, read, service) = (Kind::Write, Kind::Read, Kind::Service);
    let savepoints = [service(Savepoint { back: 0 }), service(Restore), service(DeleteSavepoint)];
    // Under a global index the input may name another partition, and an update moves no row.
    let is_local = matches!(setup.index, Index::Simple | Index::Bloom | Index::Bucket { .. });
    let merges = [Clauses::DeleteOrInsert, Clauses::UpdateOrInsert, Clauses::DeleteOrUpdate, Clauses::Mirror];
    let merges = merges.map(|clauses| write(WriteKind::Merge(clauses)));
    let shifts = setup.content.has_shifting_columns;
    // Merging these without their base file is hardest.
    let has_delicate_logs = !is_blocking
        || setup.content.has_omitted_column
        || matches!(setup.content.ordering, OrderingValues::Sparse | OrderingValues::Ints);
    let can_be_ingested = matches!(setup.keys, Keys::NonPartitioned | Keys::Simple | Keys::Complex)
        && !setup.has_virtual_keys()
        && setup.isolation == Isolation::Strict
        // By V4 it would wait for Hudi's pending writes.
        && !(setup.has_hudi() && setup.is_version_6());
    // Rows that are written again get new generated keys, and go to the partition that their columns name.
    let keeps_identities =
        has_keys && !setup.has_virtual_keys() && Shape::new(setup).config.key_scope != KeyScope::GlobalStaying;
    let families: [Family; 37] = [
        (1.0, 24, &[write(if has_keys { WriteKind::Upsert } else { WriteKind::Insert })]),
        (
            when(!setup.has_virtual_keys(), 0.08),
            18,
            &[Kind::Ingest(if has_keys { WriteKind::Upsert } else { WriteKind::Insert })],
        ),
        (when(has_keys, 0.6), 9, &[write(WriteKind::Delete)]),
        (0.2, 6, &[write(WriteKind::Insert)]),
        (0.1, 4, &[write(WriteKind::BulkInsert)]),
        (0.08, 3, &[write(WriteKind::DeleteWhere(Condition::OrderingBelow))]),
        (0.08, 3, &[write(WriteKind::DeleteWhere(Condition::ValueBelow))]),
        (if is_blocking { 0.25 } else { 0.1 }, 6, &[write(WriteKind::Overwrite)]),
        (0.08, 3, &[write(WriteKind::OverwriteTable)]),
        (when(setup.keys != Keys::NonPartitioned, 0.2), 3, &[write(WriteKind::DropPartition)]),
        // It changes only commit times.
        (when(is_blocking && !setup.has_virtual_keys(), 0.1), 3, &[write(WriteKind::Update(Condition::ValueBelow))]),
        (when(is_blocking && has_keys, 0.15), 3, &merges[..if is_local { 4 } else { 1 }]),
        (1.0, 4, &[read(Read::Snapshot)]),
        (when(has_logs, 0.3), 2, &[read(Read::ReadOptimized)]),
        (0.5, 4, &[read(Read::AsOf { back: 0 }), read(Read::Incremental { back: 0, writes: 0 })]),
        (0.4, 8, &[read(Read::Follow)]),
        (when(can_be_ingested, 0.08), 8, &[read(Read::Ingested)]),
        (
            when(has_logs, if shifts { 1.0 } else { 0.7 }),
            4,
            &[service(ScheduleCompaction), service(RunCompaction), service(Compact)],
        ),
        (
            when(has_logs, if has_delicate_logs { 1.0 } else { 0.35 }),
            if has_delicate_logs { 6 } else { 4 },
            &[service(ScheduleLogCompaction), service(RunLogCompaction), service(CompactLogs)],
        ),
        (clustering, 4, &[service(ScheduleClustering), service(RunClustering), service(Cluster)]),
        (when(setup.has_metadata_table(), 0.3), 2, &[service(ToggleIndex)]),
        (when(setup.has_metadata_table() && has_keys, 0.3), 3, &[service(ToggleSecondaryIndex)]),
        (when(setup.has_metadata_table() && has_keys, 0.2), 3, &[service(ToggleColumnIndex)]),
        (0.5, 6, &[service(Clean)]),
        (0.5, 6, &[service(Archive)]),
        (0.4, 3, &[service(RollBack)]),
        (0.15, 3, &[service(RollBackNewest)]),
        (0.15, 3, &[service(ScheduleClean)]),
        (when(setup.has_metadata_table(), 0.15), 2, &[service(CheckMetadata)]),
        // Hudi would go on with the options of its job.
        (when(!setup.has_hudi(), 0.1), 3, &[service(Alter), service(AlterRetention)]),
        // After a drop it makes a second commit, which the judge has no operation for.
        (when(!shifts, 0.08), 2, &[Kind::Erase]),
        (when(setup.isolation == Isolation::Strict, 0.08), 2, &[service(Repair)]),
        (when(setup.content.columns.contains(&Type::Int) && !shifts, 0.4), 2, &[service(WidenColumn)]),
        (when(shifts, 1.0), 3, &[service(ShiftColumns)]),
        (0.08, 2, &[service(RestoreCommit { back: 0 })]),
        (when(is_blocking && keeps_identities, 0.12), 2, &[write(WriteKind::Reinstate { back: 0, to: 0 })]),
        (0.2, 3, &savepoints[..rng.usize(2..=3)]),
    ];
    let is_optional = |(probability, ..): &&Family| 0.0 < *probability && *probability < 1.0;
    let is_service = |kinds: &[Kind]| matches!(kinds[0], Kind::Service(_));
    let places = |services: bool| {
        let found = families.iter().enumerate().filter(move |(_, it)| is_optional(it) && is_service(it.2) == services);
        found.map(|(at, _)| at)
    };
    let breadth = weighted(rng, &[(2, Breadth::Few), (1, Breadth::Some), (2, Breadth::Most)]);
    let (services, others) = (rng.usize(2..=3), rng.usize(0..=2));
    let mut dwelt_on = rng.choose_multiple(places(true), services);
    dwelt_on.extend(rng.choose_multiple(places(false), others));
    let upkeep = weighted(rng, &[(1, 1), (2, 2)]);
    let mut mix = Vec::new();
    for (at, (probability, most, kinds)) in families.into_iter().enumerate() {
        let (probability, most) = match breadth {
            Breadth::Few if dwelt_on.contains(&at) => (1.0, 2 * most),
            Breadth::Few if probability < 1.0 => (probability / 4.0, most),
            Breadth::Most => (probability * 2.0, most),
            _ => (probability, most),
        };
        let most = if matches!(kinds[0], Kind::Write(_) | Kind::Ingest(_)) { most } else { most * upkeep };
        if chance(rng, probability) {
            mix.extend(kinds.iter().map(|kind| (rng.u32(most.div_ceil(3)..=most), *kind)));
        }
    }
    mix
}
