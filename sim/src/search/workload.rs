//! The operations that a seed draws, with their rows.

use drawstring_model::meaning::{MergeMode, TableType};
use fastrand::Rng;

use super::mix::{Kind, Mix, mix};
use super::questions::Questions;
use super::swarm::{chance, weighted};
use crate::rows::{DELETES_HOURS, PARTITIONS};
use crate::schedule::{
    CHANGELOG, Concurrency, Condition, Index, InputRow, Keys, Operation, OrderingValues, Question, Read, Service,
    Setup, Verdict, Way, Write, WriteKind,
};

/// Keys from here on are each inserted once, so that an insert need not duplicate a key.
const FIRST_FRESH_KEY: u32 = 10;

const PROBED_KEYS: usize = 8;

/// Older files leave the folder that is ingested.
const FILES_KEPT: usize = 5;

pub(super) struct Workload {
    mix: Mix,
    keys: u32,
    partitions: u8,
    /// The share of writes whose rows are all in one partition. Two such writes can overlap and both commit.
    huddles: f64,
    /// The share of rows that meet a recent one. By chance alone few would, and the rules of merging are about those that do.
    echoes: f64,
    recent: Vec<InputRow>,
    /// The share of upserted rows with a key that is new, or nearly so. The usual keys are all there after a few writes.
    arrivals: f64,
    arrived: Vec<u32>,
    most_rows: u8,
    /// How many ordering values are in use at a time. With one, the order of merging decides.
    orderings: u32,
    /// Otherwise they stay near 0, which some blocks take for none.
    orderings_rise: bool,
    /// Whether inserts take keys that the table may have.
    duplicates: bool,
    /// Whether overwrites can take such keys without duplicating one in another partition.
    is_index_local: bool,
    ordered_deletes: f64,
    reads_first: f64,
    retries: f64,
    adds_column: f64,
    widens: f64,
    /// Whether most writes keep a column that an earlier one has added, since they are refused without it.
    keeps_columns: bool,
    /// Whether no column is added or widened for now. That happens once, and matters most beside other writes.
    pub holds_columns: bool,
    /// The share of upserts that are partial.
    partials: f64,
    shifts: bool,
    /// Otherwise only a value that needs it widens a column, which no single task can decide.
    widens_by_type: bool,
    /// The share of transactions that are tied to an earlier write, and of those that are given up.
    guards: f64,
    aborts: f64,
    /// The share of transactions that write row by row, and of those that are serializable.
    steps: f64,
    serializes: f64,
    /// There a delete leaves a tombstone if it is logged (M7), and the model does not know which steps are.
    is_changelog: bool,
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
    reuses_file_names: bool,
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
        let duplicates = may_duplicate && chance(rng, 0.12);
        let (adds_column, is_wide) = (chance(rng, 0.4) && !setup.content.has_omitted_column, chance(rng, 0.4));
        let may_get_buckets = matches!(setup.index, Index::Simple | Index::Bloom)
            && has_keys
            && !duplicates
            && !setup.has_hudi()
            && !setup.has_virtual_keys()
            && !setup.deletes_everywhere()
            && !setup.options.keys().any(|key| key.starts_with("hoodie.clustering.") && key.ends_with("inline"));
        let gets_buckets = may_get_buckets && chance(rng, 0.05);
        let mut mix = mix(rng, setup);
        mix.leave_out(|kind| gets_buckets && matches!(kind, Kind::Service(Service::Alter)));
        // A repair takes the duplicates of inserts for a fault, and an ingestion makes one row of them.
        mix.leave_out(|kind| duplicates && matches!(kind, Kind::Service(Service::Repair) | Kind::Read(Read::Ingested)));
        // A merge keeps what its input lacks, so its rows would be no one write's.
        let merges = mix.usual.iter().any(|(_, kind)| matches!(kind, Kind::Write(WriteKind::Merge(_))));
        let (adds_column, is_blocking) = (adds_column && !merges, setup.concurrency != Concurrency::NonBlocking);
        let has_changes = setup.is_on("hoodie.table.cdc.enabled");
        // A partial update is logged as such only if its group gets no delete and no new row.
        let only_updates = setup.content.has_omitted_column && rng.bool();
        let takes_steps = is_blocking && has_keys && !duplicates && !setup.has_virtual_keys();
        // An index that comes early lives through most of the run.
        let index = weighted(rng, &[(1, Service::ToggleSecondaryIndex), (1, Service::ToggleColumnIndex)]);
        let gets_index = setup.has_metadata_table() && has_keys && chance(rng, 0.3);
        let first = if gets_buckets { Some(Service::AlterToBuckets) } else { gets_index.then_some(index) };
        Self {
            mix,
            queued: Vec::from_iter(first.map(Operation::Service)),
            keys: if is_wide { rng.u32(6..=FIRST_FRESH_KEY) } else { rng.u32(1..=5) },
            partitions: if setup.keys == Keys::NonPartitioned { 1 } else { rng.u8(1..=PARTITIONS + 1).min(PARTITIONS) },
            huddles: weighted(rng, &[(3, 0.0), (2, 0.8)]),
            echoes: weighted(rng, &[(1, 0.0), (2, 0.4), (1, 0.7)]),
            recent: Vec::new(),
            arrivals: if only_updates { 0.0 } else { weighted(rng, &[(2, 0.0), (2, 0.15), (1, 0.35)]) },
            arrived: Vec::new(),
            most_rows: if is_wide { rng.u8(4..=10) } else { rng.u8(1..=4) },
            orderings: weighted(rng, &[(1, 1), (3, 4), (1, 6)]),
            orderings_rise: chance(rng, if setup.content.ordering == OrderingValues::Ints { 0.3 } else { 0.75 }),
            duplicates,
            is_index_local: matches!(setup.index, Index::Simple | Index::Bloom | Index::Bucket { .. }),
            ordered_deletes: if has_keys
                && !duplicates
                && !only_updates
                && !setup.content.lacks_delete_mark
                && chance(rng, 0.85)
            {
                weighted(rng, &[(2, 0.25), (1, 0.45)])
            } else {
                0.0
            },
            reads_first: if rng.bool() { 0.4 } else { 0.0 },
            retries: if chance(rng, 0.3) { 0.5 } else { 0.0 },
            adds_column: if adds_column { 0.25 } else { 0.0 },
            widens: if !setup.content.columns.is_empty() && !merges && chance(rng, 0.4) { 0.25 } else { 0.0 },
            keeps_columns: !setup.fills_missing_columns(),
            holds_columns: chance(rng, 0.6),
            partials: if only_updates { 0.9 } else { 0.6 * f64::from(setup.content.has_omitted_column) },
            shifts: setup.content.has_shifting_columns,
            widens_by_type: setup.is_on("drawstring.schema.widen"),
            guards: if chance(rng, 0.25) { 0.35 } else { 0.0 },
            aborts: if chance(rng, 0.1) { 0.2 } else { 0.0 },
            is_changelog: setup.is_on(CHANGELOG),
            steps: if takes_steps && chance(rng, if has_changes { 0.5 } else { 0.2 }) { 0.5 } else { 0.0 },
            serializes: if is_blocking && chance(rng, 0.2) { 0.6 } else { 0.0 },
            versions: if chance(rng, 0.12) { 0.6 } else { 0.0 },
            quarantines: if chance(rng, 0.12) { 0.4 } else { 0.0 },
            questions: Questions::new(setup, adds_column),
            has_times: !setup.has_virtual_keys(),
            has_logs: setup.table_type == TableType::MergeOnRead,
            increments: if has_changes || !is_blocking { 8 } else { 2 },
            in_tasks: if chance(rng, 0.16) && setup.option(DELETES_HOURS).is_none() { 0.5 } else { 0.0 },
            validates: if chance(rng, 0.1) { 0.5 } else { 0.0 },
            folder: Vec::new(),
            reuses_file_names: setup.content.reuses_file_names,
            has_savepoint: false,
            fresh_key: FIRST_FRESH_KEY,
            value: 0,
        }
    }

    /// The same rows, in plain upserts alone.
    pub fn only_upserts(self) -> Self {
        let mix = Mix { usual: vec![(1, Kind::Write(WriteKind::Upsert))], intruders: Vec::new() };
        let (keys, most_rows) = (self.keys.min(5), self.most_rows.min(4));
        let plain =
            Self { mix, keys, most_rows, queued: Vec::new(), reads_first: 0.0, in_tasks: 0.0, validates: 0.0, ..self };
        let plain = Self { arrivals: 0.0, versions: 0.0, quarantines: 0.0, ..plain };
        Self { adds_column: 0.0, widens: 0.0, guards: 0.0, aborts: 0.0, steps: 0.0, serializes: 0.0, ..plain }
    }

    /// Whether it has writes whose promises are about concurrent ones.
    pub fn needs_rivals(&self) -> bool {
        self.serializes + self.validates + self.guards > 0.0
    }

    /// Whether its first operations are to meet an empty table.
    pub fn starts_empty(&self) -> bool {
        self.queued == [Operation::Service(Service::AlterToBuckets)]
    }

    /// A write of the run's commonest kind.
    pub fn next_plain(&mut self, rng: &mut Rng) -> Operation {
        match self.mix.usual[0].1 {
            Kind::Write(kind) => Operation::Write(self.write(rng, kind)),
            _ => self.next(rng),
        }
    }

    /// An upsert of the recent keys, each a little older than its last record or as old. What an earlier operation has
    /// lost of a delete or of an index shows only once such a record meets it.
    pub fn probe(&mut self, rng: &mut Rng) -> Operation {
        let Operation::Write(mut write) = self.next_plain(rng) else { return self.next(rng) };
        let mut latest: Vec<InputRow> = Vec::new();
        for row in self.recent.iter().rev() {
            let is_same = |it: &InputRow| {
                it.key == row.key && (it.partition == row.partition || !self.is_index_local || write.in_steps)
            };
            if latest.len() < PROBED_KEYS && !latest.iter().chain(&write.rows).any(is_same) {
                latest.push(*row);
            }
        }
        for row in latest.into_iter().filter(|_| write.kind == WriteKind::Upsert) {
            self.value += 1;
            let ordering = row.ordering.saturating_sub(u32::from(chance(rng, 0.75)));
            let row = InputRow { ordering, value: self.value, deleted: false, ..row };
            self.questions.written.push(row);
            write.rows.push(row);
        }
        Operation::Write(write)
    }

    /// A read of the present, or of any point or stretch of a history that has this many writes.
    /// `overtakers` says how far back those lie that completed before an earlier one.
    pub fn look_back(&self, rng: &mut Rng, writes: u8, overtakers: &[u8]) -> Operation {
        // What is recent is less likely to have been cleaned.
        let back = rng.u8(..writes.max(1)).min(rng.u8(..writes.max(1)));
        let is_long = chance(rng, 0.3);
        let back = if is_long && rng.bool() { 0 } else { back };
        let increment = Read::Incremental { back, writes: rng.u8(1..=if is_long { writes.max(1) } else { 4 }) };
        let (back, increment) = match rng.choice(overtakers).filter(|_| chance(rng, 0.4)) {
            Some(&since @ 1..) => {
                let back = rng.u8(..since);
                (since - rng.u8(..2), Read::Incremental { back, writes: since - back })
            }
            _ => (back, increment),
        };
        let reads = [
            (3, Read::Snapshot),
            (2 * u32::from(self.has_logs), Read::ReadOptimized),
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
        let kind = weighted(rng, &self.mix.usual);
        self.of_kind(rng, kind)
    }

    pub fn intruder(&mut self, rng: &mut Rng) -> Operation {
        match rng.choice(&self.mix.intruders).copied() {
            Some(kind) => self.of_kind(rng, kind),
            None => self.next(rng),
        }
    }

    fn of_kind(&mut self, rng: &mut Rng, kind: Kind) -> Operation {
        let back = weighted(rng, &[(3, 0), (3, 1), (2, 2), (1, 3), (1, 5)]);
        match kind {
            Kind::Write(WriteKind::Reinstate { to, .. }) => {
                Operation::Write(Write::new(WriteKind::Reinstate { back: back * rng.u8(1..=2), to }, Vec::new()))
            }
            Kind::Write(WriteKind::Upsert) if chance(rng, 0.1) => self.probe(rng),
            Kind::Write(kind) => Operation::Write(self.write(rng, kind)),
            Kind::Erase => {
                let kind = WriteKind::DeleteWhere(Condition::ValueBelow);
                Operation::Write(Write { erases: true, ..Write::new(kind, vec![self.row(rng, kind)]) })
            }
            Kind::Ingest(kind) => {
                for _ in 0..rng.u8(u8::from(self.folder.is_empty())..=2) {
                    let file = self.row(rng, kind);
                    self.folder.retain(|other| !self.reuses_file_names || other.key != file.key);
                    self.folder.push(file);
                }
                self.folder.drain(..self.folder.len().saturating_sub(FILES_KEPT));
                Operation::Write(Write { way: Way::Ingest, ..Write::new(kind, self.folder.clone()) })
            }
            Kind::Read(Read::Snapshot) if chance(rng, self.in_tasks) => self.read(rng, Read::SnapshotInTasks),
            Kind::Service(Service::RunCompaction | Service::Compact) if chance(rng, self.in_tasks) => {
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
                // A plan is then run under other columns than it was made for.
                if sequel.is_some() && self.shifts && rng.bool() {
                    self.queued.push(Operation::Service(Service::ShiftColumns));
                }
                // Until the next write, every file has the old columns.
                for _ in (0..3).filter(|_| service == Service::ShiftColumns) {
                    self.queued.push(Operation::Question(self.questions.about(rng, Read::Snapshot, self.duplicates)));
                }
                Operation::Service(service)
            }
        }
    }

    fn write(&mut self, rng: &mut Rng, kind: WriteKind) -> Write {
        let is_one = matches!(kind, WriteKind::DeleteWhere(_) | WriteKind::DropPartition | WriteKind::Update(_));
        let is_merge = matches!(kind, WriteKind::Merge(_));
        let takes_steps = kind == WriteKind::Upsert || (kind == WriteKind::Delete && !self.is_changelog);
        let in_steps = takes_steps && chance(rng, self.steps);
        let count = if is_one { 1 } else { rng.u8(1..=self.most_rows) };
        let mut rows: Vec<InputRow> = Vec::new();
        let place = chance(rng, self.huddles).then(|| rng.u8(..self.partitions));
        for _ in 0..count {
            let row = self.row_in(rng, kind, place);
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
        let may_evolve = kind.has_rows() && !self.holds_columns;
        let [adds_column, widens] = [self.adds_column, self.widens].map(|share| may_evolve && chance(rng, share));
        for (share, is_drawn) in [(&mut self.adds_column, adds_column), (&mut self.widens, widens)] {
            *share = if is_drawn && self.keeps_columns { 0.85 } else { *share };
        }
        let verdict = chance(rng, self.validates).then(|| weighted(rng, &[(4, Verdict::Pass), (1, Verdict::Fail)]));
        let is_partial = kind == WriteKind::Upsert && chance(rng, self.partials);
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
        self.row_in(rng, kind, None)
    }

    fn row_in(&mut self, rng: &mut Rng, kind: WriteKind, partition: Option<u8>) -> InputRow {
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
            partition: partition.unwrap_or_else(|| rng.u8(..self.partitions)),
            ordering: rng.u32(..self.orderings) + if self.orderings_rise { self.value / 16 } else { 0 },
            value: if matches!(kind, WriteKind::DeleteWhere(_) | WriteKind::Update(_)) {
                rng.u32(..=self.value)
            } else {
                self.value
            },
            deleted: kind == WriteKind::Upsert && chance(rng, self.ordered_deletes),
        };
        let may_echo = matches!(kind, WriteKind::Upsert | WriteKind::Delete | WriteKind::Merge(_));
        let row = if kind == WriteKind::Upsert && chance(rng, self.arrivals) {
            InputRow { key: self.arrival(rng), ..row }
        } else if may_echo && chance(rng, self.echoes) {
            self.echo(rng, row, partition)
        } else {
            row
        };
        let is_never_inserted = row.key < FIRST_FRESH_KEY || self.arrived.contains(&row.key);
        self.recent.extend((may_echo && is_never_inserted).then_some(row));
        self.questions.written.extend((kind.has_rows() || kind == WriteKind::Delete).then_some(row));
        row
    }

    /// Gives a row the key of a recent one, and an ordering value next to that one's.
    fn echo(&self, rng: &mut Rng, row: InputRow, partition: Option<u8>) -> InputRow {
        let fitting = self.recent.iter().rev().filter(|it| partition.is_none_or(|only| it.partition == only));
        let recent = Vec::from_iter(fitting.take(usize::from(2 * self.most_rows)));
        let Some(earlier) = rng.choice(recent) else { return row };
        let partition = if self.is_index_local || rng.bool() { earlier.partition } else { row.partition };
        let step = if self.orderings == 1 { 0 } else { weighted(rng, &[(3, -1), (1, 0), (2, 1)]) };
        InputRow { key: earlier.key, partition, ordering: earlier.ordering.saturating_add_signed(step), ..row }
    }

    /// Half of the time the last one, so that overlapping writes both bring it.
    fn arrival(&mut self, rng: &mut Rng) -> u32 {
        if self.arrived.is_empty() || rng.bool() {
            let key = self.fresh_key();
            self.arrived.push(key);
        }
        self.arrived[self.arrived.len() - 1]
    }

    fn fresh_key(&mut self) -> u32 {
        self.fresh_key += 1;
        self.fresh_key - 1
    }
}
