//! The simulator's fixed campaign, and the tests of the simulator itself. `DRAWSTRING_SEED` picks other seeds.

mod determinism;
mod pages;
mod regressions;
mod searches;

use std::ops::Range;
use std::path::{Path, PathBuf};

use drawstring_model::meaning::Isolation;
use drawstring_sim::schedule::{Fault, Schedule};
use drawstring_sim::{Campaign, Executor, MARKS, Record, Tally, shrink};

fn seeds(count: u64) -> Range<u64> {
    let first = std::env::var("DRAWSTRING_SEED").map_or(0, |text| text.parse().expect("DRAWSTRING_SEED is a number"));
    first..first + count
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn load(path: &Path) -> Schedule {
    Schedule::from_json(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn hazard_schedule(rule: &str) -> Schedule {
    load(&repository().join(format!("tests/campaign/schedules/hazards/{rule}.json")))
}

#[track_caller]
fn assert_no_failure(what: impl std::fmt::Display, record: Option<Record>) {
    if let Some((check, record)) = record.and_then(|record| Some((record.failure()?.findings[0].check, record))) {
        let shrunk = shrink(record, check, Executor::default());
        panic!("{what} failed:\n{}\n{}", shrunk.story(), shrunk.schedule.to_json());
    }
}

fn run_clean(campaign: Campaign) -> Tally {
    let summary = campaign.run(|_| {});
    if let Some((seed, record)) = summary.failure {
        assert_no_failure(format_args!("seed {seed}"), Some(record));
    }
    summary.tally
}

#[test]
fn the_campaign_is_clean_under_strict_isolation() {
    let tally = run_clean(Campaign::new(seeds(100)));
    assert_eq!(tally.runs, 100);
    let exercised = [tally.commits, tally.conflicts, tally.crashes, tally.pauses, tally.rollbacks, tally.reads_checked];
    assert!(exercised.iter().all(|count| *count > 0), "{tally:?}");
    assert!(tally.faults.len() > Fault::ALL.len() / 2 && tally.services.contains_key("compaction"), "{tally:?}");
    assert!(tally.limits.is_empty(), "{tally:?}");
}

#[test]
fn hudi_isolation_meets_its_limits_and_nothing_else() {
    let tally = run_clean(Campaign { isolation: Isolation::Hudi, ..Campaign::new(seeds(40)) });
    assert!(tally.commits > 0, "{tally:?}");
}

#[test]
fn the_list_of_marks_is_that_of_the_engine() {
    let mut in_source = Vec::new();
    for path in files_under(&repository().join("engine/src")) {
        let source = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        in_source.extend(source.split(".mark(\"").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()));
    }
    in_source.sort();
    in_source.dedup();
    assert_eq!(MARKS, in_source);
}
