//! A property test of the reader: whatever a log of version 6 holds, only commits show.
//!
//! Drawstring never writes such a log, so no simulated run meets its hazards. These tables are laid out on disk.

mod history;

use std::fmt::Write as _;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use drawstring::env::Env;
use drawstring::{Options, Table};
use drawstring_model::Invariant::{self, Durable, NoDirty, Present};
use drawstring_model::meaning::TableType;
use drawstring_oracle::conform::store;
use drawstring_oracle::conform::trace::Setup;
use fastrand::Rng;
use futures::TryStreamExt;

use self::history::{History, Step};
use super::{Campaign, Hazard, Hunt};
use crate::Rule;
use crate::plant;
use crate::{Error, Tally};

/// The hazards that [`Hazard::hunt_in_old_logs`] finds.
pub const OLD_LOG_HAZARDS: &[Hazard] = &[
    Hazard { rule: Rule::RollbackBlockNotApplied, breaks: &[NoDirty, Durable] },
    Hazard { rule: Rule::TornBlockSwallowsGoodBlock, breaks: &[Durable] },
];

/// A history whose table the engine reads wrongly.
#[derive(Debug)]
pub struct Misread {
    steps: Vec<Step>,
    pub invariant: Invariant,
    detail: String,
}

impl Misread {
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// What happened, in plain words.
    pub fn story(&self) -> String {
        let mut story =
            "A merge-on-read table of version 6 has one base file, whose one log every write joins.\n".to_owned();
        for (number, step) in (1..).zip(&self.steps) {
            let _ = writeln!(story, "{number:>3}. {step}");
        }
        story + &format!("{}: {}\n", self.invariant.name(), self.detail)
    }

    /// Drops steps for as long as the same invariant breaks.
    fn shrunk(self, without: &[Rule]) -> Result<Self, Error> {
        for dropped in 0..self.steps.len() {
            let fewer = [&self.steps[..dropped], &self.steps[dropped + 1..]].concat();
            if let Some(smaller) = judge(fewer, without)?.filter(|smaller| smaller.invariant == self.invariant) {
                return smaller.shrunk(without);
            }
        }
        Ok(self)
    }
}

impl Campaign {
    /// Reads the table of one random history for each seed, and shrinks the first that is misread.
    pub fn search_old_logs(&self) -> Result<Option<Hunt<Misread>>, Error> {
        let is_sought =
            |misread: &Misread| self.looking_for.is_empty() || self.looking_for.contains(&misread.invariant);
        let try_seed = |seed, _: &mut Tally| {
            let steps = Step::random_history(&mut Rng::with_seed(seed).fork());
            judge(steps, &self.without).map(|misread| misread.filter(is_sought)).transpose()
        };
        let summary = self.for_each_seed(|_| {}, try_seed);
        let Some((seed, misread)) = summary.failure else { return Ok(None) };
        let shrunk = misread?.shrunk(&self.without)?;
        Ok(Some(Hunt {
            seeds: self.seeds_through(seed),
            elapsed: summary.elapsed,
            invariant: shrunk.invariant,
            is_stopped_by_rule: judge(shrunk.steps.clone(), &[])?.is_none(),
            shrunk,
        }))
    }
}

impl Hazard {
    /// As [`hunt`](Self::hunt), for one of [`OLD_LOG_HAZARDS`].
    pub fn hunt_in_old_logs(&self, campaign: &Campaign) -> Result<Option<Hunt<Misread>>, Error> {
        self.aim(campaign).search_old_logs()
    }
}

fn judge(steps: Vec<Step>, without: &[Rule]) -> Result<Option<Misread>, Error> {
    let History { stored, expected, failed } = History::of(&steps);
    let folder = tempfile::tempdir().map_err(no_scratch)?;
    let setup = Setup { table_type: TableType::MergeOnRead, ..Setup::default() };
    store(folder.path(), setup, &stored).map_err(no_scratch)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_scratch)?;
    let expected = Vec::from_iter(expected);
    let (invariant, detail) = match runtime.block_on(read(&folder.path().to_string_lossy(), without)) {
        Ok(found) if found == expected => return Ok(None),
        Ok(found) => {
            let is_dirty = found.iter().any(|(_, value)| failed.contains(value));
            let detail = format!("the snapshot is {}, and should be {}", listed(&found), listed(&expected));
            (if is_dirty { NoDirty } else { Durable }, detail)
        }
        Err(error) => (Present, format!("the read fails: {error}")),
    };
    Ok(Some(Misread { steps, invariant, detail }))
}

/// Keys with their values, sorted.
async fn read(location: &str, without: &[Rule]) -> drawstring::Result<Vec<(String, i64)>> {
    let env = plant(Env::connect(location, &Options::new())?, without);
    let table = Table::open_in(env, Options::new()).await?;
    let batches: Vec<RecordBatch> = table.read().columns(["key", "val"]).stream().await?.try_collect().await?;
    let mut rows = Vec::new();
    for batch in &batches {
        let pairs = batch["key"].as_string::<i32>().iter().zip(batch["val"].as_primitive::<Int64Type>());
        rows.extend(pairs.map(|(key, value)| (key.unwrap_or_default().to_owned(), value.unwrap_or_default())));
    }
    rows.sort();
    Ok(rows)
}

fn listed(rows: &[(String, i64)]) -> String {
    let rows: Vec<_> = rows.iter().map(|(key, value)| format!("{key} = {value}")).collect();
    format!("[{}]", rows.join(", "))
}

fn no_scratch(cause: impl std::fmt::Display) -> Error {
    Error::Scratch(cause.to_string())
}
