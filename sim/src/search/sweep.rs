//! Crashing one operation at each of its actions, and then the recovery at each of its own.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Campaign, Summary};
use crate::Executor;
use crate::run::{Ending, Fidelity, Record, Run, Tally};
use crate::schedule::{Fault, Operation, Point, Schedule, Service, Step};

/// Every [`Operation::kind`] that changes storage.
const KINDS: [&str; 24] = [
    "upsert",
    "insert",
    "bulk-insert",
    "delete",
    "delete-where",
    "insert-overwrite",
    "insert-overwrite-table",
    "drop-partition",
    "distributed-write",
    "ingest",
    "schedule-compaction",
    "compaction",
    "distributed-compaction",
    "schedule-log-compaction",
    "log-compaction",
    "schedule-clustering",
    "clustering",
    "clean",
    "archive",
    "savepoint",
    "delete-savepoint",
    "restore",
    "reinstate",
    "index",
];

const WORKLOADS_SEARCHED: usize = 10_000;

/// Every run of a sweep repeats the steps before its operation.
const MOST_STEPS: usize = 10;

/// An operation that changes storage, at the end of a run in which nothing else goes wrong.
#[derive(Debug)]
pub struct Sweep {
    /// Such as `upsert` or `clean`.
    pub kind: &'static str,
    schedule: Schedule,
    executor: Executor,
}

impl Campaign {
    /// The sweeps that a seed offers: the last of each kind of operation in its workload that changes storage.
    pub fn sweeps(&self, seed: u64) -> Vec<Sweep> {
        let (setup, scheduler) = self.draw(seed);
        let record = Run::play(self.executor, &setup, &self.without, async |run| scheduler.serial().drive(run).await);
        let mut last_of_kind = BTreeMap::new();
        for (index, step) in record.schedule.steps.iter().enumerate() {
            if let Step::Run { start: Some(operation), through: None, .. } = step
                && record.points_of_operation(index).iter().any(|(_, point)| point.action.changes_timeline())
            {
                last_of_kind.insert(operation.kind(), index);
            }
        }
        let sweep = |(kind, index): (&'static str, usize)| {
            let mut schedule = record.schedule.clone();
            schedule.steps.truncate(index + 1);
            Sweep { kind, schedule, executor: self.executor }
        };
        last_of_kind.into_iter().map(sweep).collect()
    }

    /// Runs one sweep for each seed. Successive seeds take the kinds of operation in turn.
    pub fn sweep(&self, progress: impl Fn(&Tally) + Sync) -> Summary {
        self.for_each_seed(progress, |seed, tally| {
            let (kind, mut rng) = (KINDS[(seed % KINDS.len() as u64) as usize], Rng::with_seed(seed));
            let mut offered = (0..WORKLOADS_SEARCHED).flat_map(|_| self.sweeps(rng.u64(..)));
            offered.find(|sweep| sweep.kind == kind && sweep.steps() <= MOST_STEPS)?.run(1, tally)
        })
    }
}

impl Sweep {
    /// How many steps each of its runs repeats.
    pub fn steps(&self) -> usize {
        self.schedule.steps.len()
    }

    /// Crashes the operation before each of its actions. After every `stride`th crash that leaves storage in a new
    /// state, also crashes the recovery. Returns the first run that fails.
    pub fn run(&self, stride: usize, tally: &mut Tally) -> Option<Record> {
        *tally.swept.entry(self.kind.to_owned()).or_default() += 1;
        self.crash_everywhere(stride, tally).err().map(|record| *record)
    }

    fn crash_everywhere(&self, stride: usize, tally: &mut Tally) -> Result<(), Box<Record>> {
        let mut new_states = Vec::new();
        for point in self.play(&self.schedule, tally)? {
            let is_new_state = point.action.is_visible();
            let crashed = crashed_at(&self.schedule, point);
            self.play(&crashed, tally)?;
            new_states.extend(is_new_state.then_some(crashed));
        }
        for mut schedule in new_states.into_iter().rev().step_by(stride) {
            let (actor, start) = (schedule.setup.actors[0].name.clone(), Some(Operation::Service(Service::Recover)));
            schedule.steps.push(Step::Wait { millis: schedule.setup.timing.expiry_ms() });
            schedule.steps.push(Step::Run { actor, start, through: None, fault: None });
            // A crash before a read leaves what a crash before the next visible action leaves.
            for point in self.play(&schedule, tally)?.into_iter().filter(|point| point.action.is_visible()) {
                self.play(&crashed_at(&schedule, point), tally)?;
            }
        }
        Ok(())
    }

    /// The actions of the schedule's last operation, if the run is clean.
    fn play(&self, schedule: &Schedule, tally: &mut Tally) -> Result<Vec<Point>, Box<Record>> {
        let record = schedule.replay(self.executor, Fidelity::Exact).expect("a run repeats up to its first crash");
        *tally += &record.tally;
        match record.ending {
            Ending::Failed(_) => Err(Box::new(record)),
            _ if record.schedule.steps.len() < schedule.steps.len() => Ok(Vec::new()),
            _ => Ok(record.points_of_operation(schedule.steps.len() - 1).into_iter().map(|(_, point)| point).collect()),
        }
    }
}

fn crashed_at(schedule: &Schedule, point: Point) -> Schedule {
    let mut crashed = schedule.clone();
    if let Some(Step::Run { through, fault, .. }) = crashed.steps.last_mut() {
        (*through, *fault) = (Some(point), Some(Fault::Crash));
    }
    crashed
}
