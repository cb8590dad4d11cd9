//! Each kind of search finds what is there to find, and nothing else.

use drawstring_sim::Rule;
use drawstring_sim::{Campaign, Enumeration, Executor, Fidelity, HAZARDS, OLD_LOG_HAZARDS, Tally};

use crate::{assert_no_failure, seeds};

#[test]
fn random_search_finds_a_hazard_and_shrinks_it() {
    for rule in [Rule::NoConflictCheck, Rule::ConcurrentInsertSameKey, Rule::LiveWriterRolledBack] {
        let hazard = HAZARDS.iter().find(|hazard| hazard.rule == rule).unwrap();
        let hunt = hazard.hunt(&Campaign::new(seeds(2000))).unwrap().unwrap_or_else(|| panic!("{rule} was not found"));
        assert!(hunt.shrunk.schedule.steps.len() <= 25 && hunt.is_stopped_by_rule, "{}", hunt.shrunk.story());
        assert!(hunt.shrunk.story().contains(hunt.invariant.name()));
        let replayed = hunt.shrunk.schedule.replay(Executor::default(), Fidelity::Exact).unwrap();
        assert_eq!(replayed.ending, hunt.shrunk.ending);
    }
}

#[test]
fn every_rule_has_its_hazard() {
    let hunted: Vec<Rule> = HAZARDS.iter().chain(OLD_LOG_HAZARDS).map(|hazard| hazard.rule).collect();
    assert_eq!(Vec::from_iter(Rule::ALL.iter().copied().filter(|rule| !hunted.contains(rule))), []);
}

#[test]
fn only_committed_blocks_of_an_old_log_show() {
    let misread = Campaign::new(seeds(300)).search_old_logs().unwrap();
    assert_eq!(misread.map(|hunt| hunt.shrunk.story()), None);
}

#[test]
fn the_search_of_old_logs_finds_each_hazard_and_shrinks_it() {
    for hazard in OLD_LOG_HAZARDS {
        let hunt = hazard.hunt_in_old_logs(&Campaign::new(seeds(2000))).unwrap();
        let hunt = hunt.unwrap_or_else(|| panic!("{} was not found", hazard.rule));
        assert!(hunt.shrunk.steps() <= 5 && hunt.is_stopped_by_rule, "{}", hunt.shrunk.story());
    }
}

#[test]
fn shards_together_run_the_whole_campaign() {
    let shard = |shard, shards| Campaign { shard, shards, ..Campaign::new(seeds(5)) }.run(|_| {}).tally;
    let mut together = shard(0, 2);
    together += &shard(1, 2);
    assert_eq!(together, shard(0, 1));
}

/// Crashes an operation at every call, and then its recovery.
fn sweep(kind: &str) -> Tally {
    let (campaign, mut tally) = (Campaign::new(0..0), Tally::default());
    let mut offered = seeds(500).flat_map(|seed| campaign.sweeps(seed));
    let sweep = offered.find(|sweep| sweep.kind == kind && sweep.steps() <= 7).unwrap();
    assert_no_failure(kind, sweep.run(8, &mut tally));
    assert!(tally.crashes > 20, "{tally:?}");
    tally
}

#[test]
fn an_upsert_survives_every_crash() {
    assert!(sweep("upsert").rollbacks > 0);
}

#[test]
fn a_compaction_survives_every_crash() {
    sweep("compaction");
}

fn pair(name: &str) -> Enumeration {
    Enumeration::standard().into_iter().find(|pair| pair.name == name).unwrap()
}

#[test]
fn some_interleaving_of_two_inserts_needs_the_key_check() {
    assert!(pair("insert against insert").run(Executor::default(), &[Rule::ConcurrentInsertSameKey]).failure.is_some());
}

#[test]
fn every_interleaving_of_an_update_and_a_read_is_safe() {
    let coverage = pair("update against read").run(Executor::default(), &[]);
    assert!(coverage.tally.reads_checked > 1 && coverage.interleavings > coverage.states as u128, "{coverage:?}");
    assert_no_failure("update against read", coverage.failure);
}
