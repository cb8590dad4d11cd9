//! Drawstring passes every trace, and not once a safety rule is off.

use drawstring_oracle::conform::trace::{Action, Class, Trace};
use drawstring_sim::Rule;
use serde_json::Value;

use crate::planted::planted_adapter;
use crate::support::{Scratch, corpus, own_adapter, typed_text};

/// The rules whose hazards need what no step can do.
const BEYOND_TRACES: [Rule; 12] = [
    // A pause inside one call.
    Rule::InstantTimeCollision,
    Rule::InstantPublishedLate,
    Rule::CompletionTimeGoesBackwards,
    Rule::LockExpiresWhileHeld,
    Rule::LockReleasedByNonOwner,
    Rule::CommitDuringOwnRollback,
    Rule::CompactionPlanRunTwice,
    Rule::MetadataTableKeepsFailedCommit,
    // A second schema.
    Rule::ConcurrentSchemaChange,
    // Ingestion and validators.
    Rule::FileIngestedTwice,
    Rule::ValidatedOnStaleSnapshot,
    Rule::WriteSkew,
];

fn assert_all_pass(outcomes: &[Value], count: usize) {
    let others: Vec<String> = outcomes.iter().filter(|it| it["verdict"] != "pass").map(Value::to_string).collect();
    assert!(others.is_empty(), "{}", others.join("\n"));
    assert_eq!(outcomes.len(), count);
}

fn assert_passes(class: Class) {
    let count = corpus().iter().filter(|trace| trace.class == class).count();
    assert_all_pass(&Scratch::new().outcomes("drawstring", class.name()), count);
}

#[test]
fn it_passes_every_reader_trace() {
    assert_passes(Class::Reader);
}

#[test]
fn it_passes_every_writer_trace() {
    assert_passes(Class::Writer);
}

#[test]
fn it_passes_every_typed_trace() {
    assert_all_pass(&Scratch::new().outcomes("drawstring", "typed"), typed_text().lines().count());
}

#[test]
fn it_passes_every_concurrent_trace() {
    assert_passes(Class::Concurrent);
}

#[test]
fn with_a_rule_off_it_fails_the_trace_named_after_that_rule() {
    let (scratch, corpus) = (Scratch::new(), corpus());
    let is_noticed = |rule: &Rule| {
        let named = corpus.iter().map(|trace| trace.id.as_str()).filter(|id| id.ends_with(rule.name()));
        let (named, adapter) = (Vec::from_iter(named).join(" "), planted_adapter(*rule));
        !named.is_empty() && scratch.outcomes(&adapter, &named).iter().any(|outcome| outcome["verdict"] == "fail")
    };
    let expressible = Rule::ALL.iter().filter(|rule| !BEYOND_TRACES.contains(rule));
    assert_eq!(Vec::from_iter(expressible.filter(|rule| !is_noticed(rule))), Vec::<&Rule>::new());
}

#[test]
fn under_hudis_isolation_it_meets_the_limits_of_the_protocol() {
    let traces = "concurrent-concurrent-insert concurrent-double-insert writer-replaced-file reader-orphan reader-task";
    let outcomes = Scratch::new().outcomes(&own_adapter("--isolation hudi"), traces);
    assert_eq!(Vec::from_iter(outcomes.iter().map(|outcome| &outcome["verdict"])), ["limit"; 5], "{outcomes:?}");
}

#[test]
fn it_passes_fresh_traces() {
    assert_all_pass(&Scratch::new().outcomes("drawstring", "--random 30 --seed 1000000"), 30);
}

#[test]
fn a_fresh_trace_that_fails_is_shrunk_to_one_that_replays() {
    let (scratch, faulty) = (Scratch::new(), planted_adapter(Rule::StaleDeleteWins));
    let outcomes = scratch.outcomes(&faulty, "--random 3 --seed 1020");
    let minimal = outcomes.iter().filter_map(|outcome| outcome.get("minimal")).find(|it| it["class"] == "writer");
    scratch.save("minimal.json", &minimal.expect("a writer trace fails").to_string());
    let trace = Trace::parse_all(&scratch.load("minimal.json")).unwrap().remove(0);
    let rows =
        trace.steps.iter().map(|step| if let Action::Write { rows, .. } = &step.action { rows.len() } else { 0 });
    assert_eq!(Vec::from_iter(rows), [1, 1], "a row, and its stale delete");
    assert_eq!(scratch.conform(&faulty, "minimal.json").status, 1);
    assert_eq!(scratch.conform("drawstring", "minimal.json").status, 0);
}
