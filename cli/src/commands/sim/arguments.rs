//! What `drawstring sim` can be asked for.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValue;
use drawstring_model::meaning::Isolation;
use drawstring_sim::Rule;
use drawstring_sim::{Campaign, Executor};

use crate::failure::{Failure, Result};

const DEFAULT_SEEDS: u64 = 200;
const DEFAULT_SWEEPS: u64 = 23;
const TIME_PER_HAZARD: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("mode").args(["replay", "hazards", "sweep", "enumerate", "digests"]))]
pub struct Args {
    /// How many seeds to run [default: 200; with --seed 1; with --for no limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
    /// The first seed
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Stop after this long, such as 60s, 5m or 1h
    #[arg(long = "for", value_name = "TIME", value_parser = duration, conflicts_with_all = ["log", "digests"])]
    time_limit: Option<Duration>,
    /// Run only the Ith of every N seeds, counting from 1
    #[arg(long, value_name = "I/N", value_parser = shard, default_value = "1/1")]
    shard: (u64, u64),
    /// What the engine promises
    #[arg(long, value_parser = [
        PossibleValue::new("hudi").help("The limits of Hudi's protocol are counted, and are no failure"),
        PossibleValue::new("strict").help("They are closed"),
    ], default_value = "strict")]
    isolation: String,
    /// Switch off a safety rule that `drawstring rules` lists
    #[arg(long, value_name = "RULE", value_parser = rule)]
    pub(super) without: Vec<Rule>,
    /// Run a saved schedule
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "seed", "time_limit", "shard", "isolation"])]
    pub(super) replay: Option<PathBuf>,
    /// Replay with every rule on
    #[arg(long, requires = "replay", conflicts_with = "without")]
    pub(super) all_rules: bool,
    /// Replay as much of each step as can still be taken
    #[arg(long, requires = "replay")]
    pub(super) loose: bool,
    /// Switch off each rule in turn, or each given with --without, and tabulate how soon its hazard is found
    #[arg(long)]
    pub(super) hazards: bool,
    /// Crash each kind of operation at every storage call, and then its recovery
    #[arg(long)]
    pub(super) sweep: bool,
    /// Run every interleaving of some pairs of operations
    #[arg(long, conflicts_with_all = ["seeds", "seed", "time_limit", "shard", "isolation"])]
    pub(super) enumerate: bool,
    /// Run only upserts, on one partition without a metadata table or faults, to measure the cost of a commit
    #[arg(long, conflicts_with_all = ["replay", "hazards", "enumerate"])]
    plain: bool,
    /// Fail if a rare path of the engine is never taken
    #[arg(long, conflicts_with = "mode")]
    pub(super) all_marks: bool,
    /// Print a hash of each seed's history and bytes
    #[arg(long, conflicts_with = "json")]
    pub(super) digests: bool,
    /// Print every request of each run
    #[arg(long, conflicts_with_all = ["json", "hazards", "sweep", "enumerate"])]
    pub(super) log: bool,
    /// Where to save a failing schedule; with --hazards, a folder [default: drawstring-failure-SEED.json]
    #[arg(long, value_name = "PATH")]
    pub(super) save: Option<PathBuf>,
    /// How many runs go on at once [default: all cores; with --hazards 1]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// madsim, if this build has it, or tokio
    #[arg(long, value_name = "NAME", value_parser = executor, default_value = Executor::default().name())]
    pub(super) executor: Executor,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Args {
    pub(super) fn campaign(&self) -> Result<Campaign> {
        let time_limit = self.time_limit.or(self.hazards.then_some(TIME_PER_HAZARD));
        let first = self.seed.unwrap_or(0);
        let count = match (self.seeds, time_limit, self.seed) {
            (Some(count), ..) => count,
            (None, Some(_), _) => u64::MAX - first,
            (None, None, Some(_)) => 1,
            (None, None, None) if self.sweep => DEFAULT_SWEEPS,
            (None, None, None) => DEFAULT_SEEDS,
        };
        let end = first.checked_add(count).ok_or_else(|| Failure::input("the last seed does not fit in 64 bits"))?;
        let defaults = Campaign::new(first..end);
        Ok(Campaign {
            shard: self.shard.0 - 1,
            shards: self.shard.1,
            threads: self.threads.map_or(if self.hazards { 1 } else { defaults.threads }, usize::from),
            isolation: if self.isolation == "hudi" { Isolation::Hudi } else { Isolation::Strict },
            without: self.without.clone(),
            executor: self.executor,
            is_plain: self.plain,
            time_limit,
            ..defaults
        })
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds = |(unit, length): (&str, f64)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * length);
    let duration = units.into_iter().find_map(seconds).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "expected a time such as 60s, 5m or 1h".to_owned())
}

fn shard(text: &str) -> Result<(u64, u64), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or_else(|| "expected I/N with I from 1 to N".to_owned())
}

fn rule(name: &str) -> Result<Rule, String> {
    name.parse().map_err(|error| format!("{error}; `drawstring rules` lists them"))
}

fn executor(name: &str) -> Result<Executor, String> {
    let names: Vec<_> = Executor::ALL.iter().map(|executor| executor.name()).collect();
    let known = Executor::ALL.iter().find(|executor| executor.name() == name);
    known.copied().ok_or_else(|| format!("this build has {}", names.join(" and ")))
}
