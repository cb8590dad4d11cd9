//! Many seeds, on all cores.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use drawstring_model::Invariant;
use drawstring_model::meaning::Isolation;
use fastrand::Rng;

use super::random::RandomScheduler;
use super::swarm;
use crate::Executor;
use crate::Rule;
use crate::check::Check;
use crate::run::{Record, Run, Tally};
use crate::schedule::Setup;
use crate::world::Shared;

const SEEDS_FOR_HARM: u64 = 200;

/// A search through a range of seeds, which stops at the first failure.
#[derive(Clone, Debug)]
pub struct Campaign {
    pub seeds: Range<u64>,
    /// Of every `shards` seeds in a row, only the one at this place is run.
    pub shard: u64,
    pub shards: u64,
    pub time_limit: Option<Duration>,
    pub threads: usize,
    pub isolation: Isolation,
    pub without: Vec<Rule>,
    /// If not empty, a failure counts only if it breaks one of these.
    pub looking_for: Vec<Invariant>,
    pub executor: Executor,
    /// Runs only upserts, on one partition without a metadata table or faults, to measure the cost of a commit.
    pub is_plain: bool,
}

/// How a campaign went.
#[derive(Debug)]
pub struct Summary<Case = Record> {
    pub tally: Tally,
    pub elapsed: Duration,
    /// The lowest seed that failed, and its run.
    pub failure: Option<(u64, Case)>,
}

impl<Case> Default for Summary<Case> {
    fn default() -> Self {
        Self { tally: Tally::default(), elapsed: Duration::ZERO, failure: None }
    }
}

impl Campaign {
    /// Strict isolation with every rule on, on all cores.
    pub fn new(seeds: Range<u64>) -> Self {
        Self {
            seeds,
            shard: 0,
            shards: 1,
            time_limit: None,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            isolation: Isolation::Strict,
            without: Vec::new(),
            looking_for: Vec::new(),
            executor: Executor::default(),
            is_plain: false,
        }
    }

    /// The run of one seed. Which rules are off has no part in what the seed draws.
    pub fn run_seed(&self, seed: u64) -> Record {
        let (setup, mut scheduler) = self.draw(seed);
        Run::play(self.executor, &setup, &self.without, async |run| scheduler.drive(run).await)
    }

    pub(super) fn draw(&self, seed: u64) -> (Setup, RandomScheduler) {
        let mut rng = Rng::with_seed(seed).fork();
        if self.is_plain {
            let setup = Setup { entropy: seed, isolation: self.isolation, ..Setup::plain(&["writer-1", "writer-2"]) };
            let scheduler = RandomScheduler::new(rng, &setup).plain();
            return (setup, scheduler);
        }
        let setup = swarm::setup(&mut rng, self.isolation);
        let scheduler = RandomScheduler::new(rng, &setup);
        (setup, scheduler)
    }

    /// Runs the seeds, and shows `progress` the total after each.
    pub fn run(&self, progress: impl Fn(&Tally) + Sync) -> Summary {
        self.for_each_seed(progress, |seed, tally| {
            let record = self.run_seed(seed);
            *tally += &record.tally;
            self.counts(&record).then_some(record)
        })
    }

    /// A failure after `seed` that shows wrong rows, if one comes soon. Two deletes of one key that both commit break a
    /// rule, but teach nobody what it is for.
    pub fn harmful_after(&self, seed: u64) -> Option<(u64, Record)> {
        let seeds = seed.saturating_add(1)..self.seeds.end.min(seed.saturating_add(SEEDS_FOR_HARM));
        let later = Self { seeds, shard: 0, shards: 1, ..self.clone() };
        later.for_each_seed(|_| {}, |seed, _| Some(later.run_seed(seed)).filter(Record::shows_harm)).failure
    }

    pub(super) fn counts(&self, record: &Record) -> bool {
        let is_sought = |failure: &crate::Failure| {
            self.looking_for.is_empty() || self.looking_for.iter().any(|sought| failure.breaks(Check::Holds(*sought)))
        };
        record.failure().is_some_and(is_sought)
    }

    /// Runs the seeds, past any failure, and gives their records in order.
    pub fn records(&self) -> impl Iterator<Item = (u64, Record)> {
        let mut seeds = self.seeds.clone().skip(self.shard as usize).step_by(self.shards as usize);
        let next_round = move || {
            let round: Vec<u64> = seeds.by_ref().take(self.threads.max(1)).collect();
            let mut records: Vec<_> = round.iter().map(|_| None).collect();
            std::thread::scope(|scope| {
                for (&seed, record) in round.iter().zip(&mut records) {
                    scope.spawn(move || *record = Some((seed, self.run_seed(seed))));
                }
            });
            (!records.is_empty()).then_some(records)
        };
        std::iter::from_fn(next_round).flatten().flatten()
    }

    /// How many seeds this shard runs up to `seed`, which is included.
    pub(super) fn seeds_through(&self, seed: u64) -> u64 {
        (seed - self.seeds.start) / self.shards + 1
    }

    /// Seeds are handed out in order and finished once begun, so the failure reported does not depend on threads.
    pub(super) fn for_each_seed<Case: Send>(
        &self,
        progress: impl Fn(&Tally) + Sync,
        find_failure: impl Fn(u64, &mut Tally) -> Option<Case> + Sync,
    ) -> Summary<Case> {
        let (start, handed_out) = (Instant::now(), AtomicU64::new(0));
        let summary = Shared::<Summary<Case>>::default();
        let next_seed = || {
            let is_over =
                summary.get().failure.is_some() || self.time_limit.is_some_and(|limit| start.elapsed() > limit);
            let place = (!is_over).then(|| handed_out.fetch_add(1, Ordering::Relaxed))?;
            let seed = self.seeds.start.checked_add(place.checked_mul(self.shards)?.checked_add(self.shard)?)?;
            self.seeds.contains(&seed).then_some(seed)
        };
        let work = || {
            while let Some(seed) = next_seed() {
                let mut tally = Tally::default();
                let failure = find_failure(seed, &mut tally);
                let mut summary = summary.get();
                summary.tally += &tally;
                if failure.is_some() && summary.failure.as_ref().is_none_or(|(lowest, _)| seed < *lowest) {
                    summary.failure = failure.map(|record| (seed, record));
                }
                progress(&summary.tally);
            }
        };
        std::thread::scope(|scope| (0..self.threads.max(1)).for_each(|_| drop(scope.spawn(work))));
        let summary = std::mem::take(&mut *summary.get());
        Summary { elapsed: start.elapsed(), ..summary }
    }
}
