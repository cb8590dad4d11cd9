//! The schedule of a seed. Processes are slow, so it is all races: in each round one stops at a chosen request, and
//! perhaps meets a fault there, while the others work.

use drawstring_model::meaning::{Isolation, MergeMode, TableType};
use fastrand::Rng;

use super::protocol;
use crate::schedule::{
    Action, Concurrency, Fault, Index, InputRow, Keys, Lock, Operation, Point, Read, Schedule, Service, Setup, Step,
    Storage, Timing, Verb, Write, WriteKind,
};

pub(super) const FAULTS: [Fault; 4] = [Fault::Crash, Fault::Error, Fault::LostReply, Fault::LatePut];
/// The first write has them all, so that few upserts insert one key at once, which is a limit of Hudi's protocol.
const KEYS: u32 = 4;

/// What all schedules of a campaign share.
#[derive(Clone, Debug)]
pub struct Draw {
    pub processes: u8,
    pub rounds: u32,
    /// The length of the lock's lease. A heartbeat lapses sooner.
    pub lease_seconds: u32,
    /// Only what needs no other is drawn.
    pub capabilities: Vec<String>,
}

struct Drawing<'a> {
    draw: &'a Draw,
    rng: Rng,
    setup: Setup,
    steps: Vec<Step>,
    values: u32,
}

fn pick<T: Clone>(rng: &mut Rng, weighted: &[(u32, T)]) -> T {
    let mut left = rng.u32(..weighted.iter().map(|(weight, _)| weight).sum::<u32>());
    let is_it = |(weight, _): &&(u32, T)| left.checked_sub(*weight).map(|rest| left = rest).is_none();
    weighted.iter().find(is_it).unwrap_or(&weighted[0]).1.clone()
}

fn moves(index: Index) -> bool {
    matches!(index, Index::GlobalSimple { .. } | Index::Record { .. })
}

impl Draw {
    pub fn schedule(&self, seed: u64) -> Schedule {
        let mut rng = Rng::with_seed(seed).fork();
        let mut drawing = Drawing { draw: self, setup: self.setup(seed, &mut rng), rng, steps: Vec::new(), values: 0 };
        let rows = (0..KEYS).map(|key| drawing.row(key)).collect();
        drawing.run(0, Some(Operation::Write(Write::new(WriteKind::Upsert, rows))), None);
        let second = drawing.write();
        drawing.run(0, Some(second), None);
        (0..self.rounds).for_each(|_| drawing.round());
        Schedule::new(drawing.setup, Vec::new(), drawing.steps)
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|it| it == capability)
    }

    fn setup(&self, seed: u64, rng: &mut Rng) -> Setup {
        let names = Vec::from_iter((1..=self.processes.max(2)).map(|number| format!("P{number}")));
        let mut setup = Setup::plain(&Vec::from_iter(names.iter().map(String::as_str)));
        let lease_ms = self.lease_seconds.saturating_mul(1000);
        setup.timing = Timing { max_skew_ms: 200, heartbeat_ms: lease_ms / 10 * 3, lease_ms, ..setup.timing };
        (setup.entropy, setup.keys, setup.isolation) = (seed, Keys::Simple, Isolation::Hudi);
        (setup.lock, setup.storage) = (Lock::Lease, Storage::ObjectStore);
        let has_logs = self.can("merge_on_read") && (rng.u32(..5) < 3 || !self.can("copy_on_write"));
        setup.table_type = if has_logs { TableType::MergeOnRead } else { TableType::CopyOnWrite };
        let mut set = |key: &str, value: &dyn ToString| _ = setup.options.insert(key.to_owned(), value.to_string());
        let has_metadata = self.can("metadata_table") && rng.bool();
        set("hoodie.metadata.enable", &has_metadata);
        if has_logs && self.can("non_blocking") && rng.u32(..3) == 0 {
            (setup.concurrency, setup.index) = (Concurrency::NonBlocking, Index::Bucket { buckets: 1 });
        } else {
            setup.merge_mode = pick(rng, &[(2, MergeMode::EventTime), (1, MergeMode::CommitTime)]);
            let global = u32::from(self.can("global_index"));
            let indexes = [
                (4, (Index::Simple, "SIMPLE")),
                (1, (Index::Bloom, "BLOOM")),
                (2, (Index::Bucket { buckets: 1 }, "BUCKET")),
                (global, (Index::GlobalSimple { moves: true }, "GLOBAL_SIMPLE")),
                (4 * global * u32::from(has_metadata), (Index::Record { moves: true }, "RECORD_INDEX")),
            ];
            let (index, name) = pick(rng, &indexes);
            setup.index = index;
            set("hoodie.index.type", &name);
            match index {
                Index::Bucket { buckets } => set("hoodie.bucket.index.num.buckets", &buckets),
                Index::Record { .. } => {
                    set("hoodie.metadata.record.index.enable", &true);
                    set("hoodie.metadata.record.index.min.filegroup.count", &1);
                    set("hoodie.record.index.update.partition.path", &true);
                }
                _ => {}
            }
        }
        if has_logs && self.can("compaction") && rng.u32(..3) == 0 {
            set("hoodie.compact.inline", &true);
            set("hoodie.compact.inline.max.delta.commits", &3);
        }
        let is_automatic = rng.bool();
        set("hoodie.clean.automatic", &is_automatic);
        set("hoodie.archive.automatic", &is_automatic);
        set("hoodie.parquet.small.file.limit", &pick(rng, &[(1, 0), (1, 100 << 20)]));
        set("hoodie.metadata.compact.max.delta.commits", &3);
        setup
    }
}

impl Drawing<'_> {
    fn name(&self, actor: usize) -> String {
        self.setup.actors[actor].name.clone()
    }

    fn run(&mut self, actor: usize, start: Option<Operation>, stop: Option<(Point, Option<Fault>)>) {
        let (through, fault) = stop.map_or((None, None), |(point, fault)| (Some(point), fault));
        self.steps.push(Step::Run { actor: self.name(actor), start, through, fault });
    }

    fn round(&mut self) {
        let count = self.setup.actors.len();
        let (first, millis) = (self.rng.usize(..count), self.setup.timing.expiry_ms());
        let operation = self.operation(1);
        let point = self.point(&operation);
        let is_change = point.action.is_visible();
        let [crash, error, lost, late] = FAULTS.map(Some);
        let changes = if is_change { 3 } else { 0 };
        let fault = pick(&mut self.rng, &[(12, None), (1, crash), (2, error), (changes, lost), (changes, late)]);
        self.run(first, Some(operation.clone()), Some((point, fault)));
        match fault {
            None if self.rng.bool() => self.steps.push(Step::Pause { actor: self.name(first), millis }),
            None => {}
            Some(fault) => {
                self.run(first, None, None);
                self.steps.extend((fault != Fault::LatePut && self.rng.bool()).then_some(Step::Wait { millis }));
            }
        }
        let mut stopped = vec![first];
        let others = self.rng.u32(1..=2);
        for turn in 1..=others {
            let other = (first + self.rng.usize(1..count)) % count;
            let operation = if turn == 1 { self.rival(&operation) } else { self.operation(3) };
            let stop = (turn == others && self.rng.u32(..3) == 0).then(|| (self.point(&operation), None));
            self.run(other, Some(operation), stop);
            stopped.push(other);
        }
        self.steps.extend((fault == late).then(|| Step::Land { actor: self.setup.actors[first].name.clone() }));
        stopped.dedup();
        stopped.into_iter().for_each(|actor| self.run(actor, None, None));
    }

    /// Mostly what could harm the stopped operation: a write to its file, its own double, or a clean that takes it for dead.
    fn rival(&mut self, stopped: &Operation) -> Operation {
        let has_waited = matches!(self.steps.last(), Some(Step::Pause { .. } | Step::Wait { .. }));
        let (key, double) = match stopped {
            Operation::Write(write) => (write.rows[0].key % KEYS, 0),
            _ => (self.rng.u32(..KEYS), 3),
        };
        let neighbour = vec![self.row(key ^ 2)];
        let rivals = [
            (4, Operation::Write(Write::new(WriteKind::Upsert, neighbour))),
            (double, stopped.clone()),
            (3 * u32::from(has_waited && self.draw.can("clean")), Operation::Service(Service::Clean)),
            (3, self.operation(3)),
        ];
        pick(&mut self.rng, &rivals)
    }

    /// `idle` weighs the operations that often change nothing.
    fn operation(&mut self, idle: u32) -> Operation {
        let logs = u32::from(self.setup.table_type == TableType::MergeOnRead);
        let services = [
            (4 * logs, Service::Compact),
            (logs, Service::ScheduleCompaction),
            (2 * logs, Service::CompactLogs),
            (if matches!(self.setup.index, Index::Bucket { .. }) { 0 } else { 3 }, Service::Cluster),
            (idle, Service::Clean),
            (1, Service::Archive),
        ];
        let mut all = vec![(14, self.write()), (idle, Operation::Read(Read::Snapshot))];
        all.extend(services.map(|(weight, service)| (weight, Operation::Service(service))));
        all.retain(|(_, it)| {
            it.kind() == "upsert" || protocol::request(it).is_some_and(|(need, _)| self.draw.can(need))
        });
        pick(&mut self.rng, &all)
    }

    fn write(&mut self) -> Operation {
        let is_blocking = self.setup.concurrency != Concurrency::NonBlocking;
        let replaces = u32::from(is_blocking && !moves(self.setup.index));
        let kinds = [
            (14, WriteKind::Upsert, "upsert"),
            (2, WriteKind::Delete, "delete"),
            (u32::from(is_blocking), WriteKind::Insert, "insert"),
            (replaces, WriteKind::Overwrite, "insert_overwrite"),
        ];
        let kinds = kinds.map(|(weight, kind, need)| (if self.draw.can(need) { weight } else { 0 }, kind));
        let kind = if self.draw.can("upsert") { pick(&mut self.rng, &kinds) } else { WriteKind::Upsert };
        let (old, new) = (self.rng.u32(..KEYS), KEYS + self.values);
        let keys = match kind {
            WriteKind::Insert => vec![new],
            WriteKind::Upsert => pick(&mut self.rng, &[(3, vec![old]), (2, vec![old, new]), (1, vec![old, old ^ 1])]),
            _ => vec![old],
        };
        let mut rows: Vec<_> = keys.into_iter().map(|key| self.row(key)).collect();
        if kind == WriteKind::Upsert && moves(self.setup.index) && self.rng.u32(..3) == 0 {
            rows[0].partition ^= 1;
        }
        Operation::Write(Write::new(kind, rows))
    }

    /// Ordering values differ, and mostly rise.
    fn row(&mut self, key: u32) -> InputRow {
        self.values += 1;
        let ordering = if self.rng.u32(..6) == 0 { self.values } else { 1000 + self.values };
        InputRow { key, partition: (key % 2) as u8, ordering, value: self.values, deleted: false }
    }

    /// A request that any implementation is likely to make in this operation.
    fn point(&mut self, operation: &Operation) -> Point {
        let has_logs = self.setup.table_type == TableType::MergeOnRead;
        let [base, log] = ["a base file", "a log file"];
        let (planned, completed, file) = match operation {
            Operation::Write(write) if write.kind.replaces() => ("replacecommit", "replacecommit", base),
            Operation::Write(_) if has_logs => ("deltacommit", "deltacommit", log),
            Operation::Write(_) => ("commit", "commit", base),
            Operation::Service(Service::Compact | Service::ScheduleCompaction) => ("compaction", "commit", base),
            Operation::Service(Service::CompactLogs) => ("logcompaction", "deltacommit", log),
            Operation::Service(Service::Cluster) => ("clustering", "replacecommit", base),
            _ => ("clean", "clean", base),
        };
        let at = |verb, object: &str, most| (Action(verb, object.to_owned()), most);
        let put = |object: String| at(Verb::Write, &object, 1);
        let mut points = vec![(2, at(Verb::List, "the timeline", 6))];
        let metadata = u32::from(self.setup.has_metadata_table());
        match operation {
            Operation::Read(_) => points.push((3, at(Verb::Read, base, 2))),
            Operation::Service(Service::Archive) => points.extend([
                (4, at(Verb::Write, "the history", 3)),
                (4, at(Verb::Delete, if has_logs { "a completed deltacommit" } else { "a completed commit" }, 2)),
            ]),
            _ => points.extend([
                (4, at(Verb::Read, "the lease", 3)),
                (1, at(Verb::Write, "the lease", 4)),
                (2, put(format!("a requested {planned}"))),
                (2, put(format!("an inflight {planned}"))),
                (4, if planned == "clean" { at(Verb::Delete, file, 1) } else { put(file.to_owned()) }),
                (4, put(format!("a completed {completed}"))),
                (1, at(Verb::Delete, "markers", 1)),
                (metadata, at(Verb::List, "the timeline of the metadata table", 20)),
                (metadata, put("a log file of the metadata table".to_owned())),
                (2 * metadata, put("a completed deltacommit of the metadata table".to_owned())),
            ]),
        }
        let (action, most) = pick(&mut self.rng, &points);
        Point { action, time: self.rng.u32(1..=most) }
    }
}
