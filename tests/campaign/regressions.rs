//! Shrunk schedules that the simulator once found.

use drawstring_model::meaning::Isolation;
use drawstring_sim::{Check, Ending, Executor, Fidelity, HAZARDS};

use crate::{assert_no_failure, files_under, hazard_schedule, load, repository};

const REFRESH: &str = "`drawstring sim --hazards --save tests/campaign/schedules/hazards` finds a new schedule";

/// Loosely, so that a request more or less in the engine does not outdate a schedule that still shows its hazard.
#[test]
fn each_hazard_breaks_its_invariant_with_its_rule_off_and_not_with_it_on() {
    for hazard in HAZARDS {
        let mut schedule = hazard_schedule(hazard.rule.name());
        assert_eq!(schedule.without, [hazard.rule.name()]);
        assert!(schedule.steps.len() <= 25, "{}", hazard.rule);
        let record = schedule.replay(Executor::default(), Fidelity::Loose).unwrap();
        let is_broken = |invariant| record.failure().is_some_and(|failure| failure.breaks(Check::Holds(invariant)));
        assert!(hazard.breaks.iter().copied().any(is_broken), "{}{REFRESH}", record.story());
        schedule.without.clear();
        assert_no_failure(hazard.rule, schedule.replay(Executor::default(), Fidelity::Loose).ok());
    }
}

#[test]
fn hudi_isolation_reaches_each_of_the_five_limits_and_names_it() {
    for limit in [
        "concurrent-insert-same-key",
        "double-insert-overwrite",
        "orphan-outlives-rollback",
        "task-retry-leaves-stray-file",
        "replaced-file-id-reused",
    ] {
        assert_meets_limit(limit, limit);
    }
}

#[test]
fn hudi_isolation_puts_indirect_harm_down_to_its_limit() {
    assert_meets_limit("drop-hides-an-unseen-log", "replaced-file-id-reused");
    assert_meets_limit("orphan-is-no-bucket", "orphan-outlives-rollback");
    assert_meets_limit("plan-names-an-orphan", "orphan-outlives-rollback");
}

/// Strict isolation must come through the same schedule unharmed.
fn assert_meets_limit(name: &str, limit: &'static str) {
    let mut schedule = load(&repository().join(format!("tests/campaign/schedules/limits/{name}.json")));
    let record = schedule.replay(Executor::default(), Fidelity::Loose).unwrap();
    assert_eq!(record.ending, Ending::Limit(limit), "{}", record.story());
    schedule.setup.isolation = Isolation::Strict;
    assert_no_failure(name, schedule.replay(Executor::default(), Fidelity::Loose).ok());
}

#[test]
fn each_schedule_that_once_broke_the_engine_passes() {
    let paths = files_under(&repository().join("tests/campaign/schedules/fixed"));
    assert!(!paths.is_empty());
    for path in paths {
        assert_no_failure(path.display(), Some(load(&path).replay(Executor::default(), Fidelity::Loose).unwrap()));
    }
}

#[test]
fn a_schedule_that_names_a_fixed_guard_runs_with_it_in_place() {
    let mut schedule = load(&repository().join("tests/campaign/schedules/fixed/late-commit-lands-after-restore.json"));
    schedule.without = vec!["undone-commit-returns".to_owned()];
    assert_no_failure("it", Some(schedule.replay(Executor::default(), Fidelity::Loose).unwrap()));
    schedule.without = vec!["undone".to_owned()];
    assert!(schedule.replay(Executor::default(), Fidelity::Loose).is_err());
}

/// Exactly, since a schedule that has drifted from its corner would pass too.
#[test]
fn the_judge_accepts_what_is_rare_but_lawful() {
    let paths = files_under(&repository().join("tests/campaign/schedules/lawful"));
    assert!(!paths.is_empty());
    for path in paths {
        let replayed = load(&path).replay(Executor::default(), Fidelity::Exact);
        assert_no_failure(path.display(), Some(replayed.unwrap_or_else(|why| panic!("{}: {why}", path.display()))));
    }
}

#[test]
fn a_schedule_without_actors_is_refused() {
    let mut schedule = hazard_schedule("no-conflict-check");
    schedule.setup.actors.clear();
    schedule.steps.clear();
    let refusal = schedule.replay(Executor::default(), Fidelity::Loose).unwrap_err();
    assert!(refusal.to_string().contains("has no actor"), "{refusal}");
}
