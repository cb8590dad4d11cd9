use super::*;
use crate::Invariant::{self, *};

fn assert_clean(scope: &Scope) {
    let outcome = search(scope);
    assert_eq!(outcome.counterexample, None, "{scope}");
    assert!(outcome.states > 5, "{scope} has only {} states", outcome.states);
}

#[test]
fn the_protocol_implements_the_meaning_in_the_small_scopes() {
    Scope::all(Size::Small).iter().for_each(assert_clean);
}

/// The invariants that the hazard of each rule threatens.
fn threatened(rule: Rule) -> &'static [Invariant] {
    use Rule::*;
    match rule {
        ConcurrentInsertSameKey => &[Unique],
        DoubleInsertOverwrite => &[Model, Unique],
        InstantTimeCollision | InstantPublishedLate | CompletionTimeGoesBackwards => &[Clock],
        LockExpiresWhileHeld | LockReleasedByNonOwner => &[Mutex, Durable],
        ConflictWindowMissesOlderInstant => &[Durable, Unique],
        OrphanOutlivesRollback | ArchivePassesPendingInstant => &[NoDirty],
        ArchivedCompletionTimeNotFound | PendingCompactionHidesData | ReplacecommitArchivedBeforeClean => &[Neutral],
        CompactionPlanRunTwice | WriteAcrossRestore => &[Present, Durable, NoDirty],
        CleanDeletesCompactionInput | CleanUnderReader | CleanDeletesSavepoint => &[Present],
        IncrementalSkipsHollowCommit => &[Feed],
        StaleDeleteWins | LogsMergedInWrongOrder => &[Model],
        _ => &[Durable],
    }
}

#[test]
fn each_rule_is_needed_and_enough_against_its_hazard() {
    for &rule in Rule::ALL {
        let found = refute(rule).counterexample.unwrap_or_else(|| panic!("{} is not needed", rule.name()));
        let is_expected = found.violations.iter().any(|violation| threatened(rule).contains(&violation.invariant));
        assert!(is_expected, "{}: {found:#?}", rule.name());
        assert_clean(&Scope::exposing(rule));
    }
}

#[test]
fn a_counterexample_is_as_short_as_can_be() {
    let steps = refute(Rule::StaleDeleteWins).counterexample.unwrap().steps;
    let expected = [
        "writer A takes a snapshot, to delete k1 with a stale ordering value",
        "writer A locks and takes a requested time",
        "writer A publishes pending write 3",
        "writer A writes log 3 of g1",
        "writer A locks, checks and takes a completion time",
        "writer A completes write 3 at 4",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn the_reduced_search_still_refutes_every_rule_that_is_not_about_the_lock() {
    for &rule in Rule::ALL.iter().filter(|rule| !rule.name().starts_with("lock-")) {
        let scope = Scope { without: Some(rule), is_reduced: true, ..Scope::exposing(rule) };
        assert!(search(&scope).counterexample.is_some(), "{}", rule.name());
    }
}
