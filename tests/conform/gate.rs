//! `drawstring gate`: Drawstring passes it, and writers with planted bugs do not.

use drawstring_sim::Rule;
use serde_json::{Value, json};

use crate::planted::planted_adapter;
use crate::support::{Ran, Scratch, own_adapter};

const WRITER: [&str; 3] = ["copy_on_write", "snapshot", "upsert"];

fn gate(scratch: &Scratch, adapter: &str, line: &str) -> Ran {
    scratch.run(["gate", "--adapter", adapter].into_iter().chain(line.split_whitespace()))
}

fn upsert(keys: &[u32], value: u32) -> Value {
    let row = |key: &u32| json!({"key": key, "partition": 0, "ordering": value, "value": 10 * value + key});
    json!({"write": {"kind": "upsert", "rows": Vec::from_iter(keys.iter().map(row))}})
}

fn run(actor: &str, start: Value) -> Value {
    json!({"step": "run", "actor": actor, "start": start})
}

fn until(mut step: Value, object: &str, fault: Option<&str>) -> Value {
    (step["through"], step["fault"]) = (json!({"action": ["write", object], "time": 1}), json!(fault));
    step
}

/// Saves `race.json`: a copy-on-write table gets three rows in one file, and then these steps.
fn save(scratch: &Scratch, steps: &[Value]) {
    let setup = json!({
        "entropy": 0, "table_type": "copy_on_write", "merge_mode": "event_time", "keys": "simple", "index": "simple",
        "concurrency": "optimistic", "isolation": "hudi", "lock": "lease", "storage": "object_store",
        "timing": {"max_skew_ms": 200, "heartbeat_ms": 1000, "lease_ms": 2000, "patience_ms": 600_000},
        "options": {}, "hive_style": false, "parallelism": 1, "newest_first": false, "page_size": null,
        "repeats_tasks": false, "audited": false,
        "actors": [{"name": "A", "skew_ms": 0}, {"name": "B", "skew_ms": 0}],
    });
    let steps = [&[run("A", upsert(&[0, 1, 2], 1))], steps].concat();
    scratch.save("race.json", &json!({"version": 1, "without": [], "setup": setup, "steps": steps}).to_string());
}

fn overlapping_writes() -> [Value; 4] {
    let held = until(run("A", upsert(&[0], 3)), "a base file", None);
    [run("B", json!({"read": "snapshot"})), held, run("B", upsert(&[1, 2], 4)), run("A", Value::Null)]
}

#[test]
fn drawstring_passes_drawn_schedules() {
    let ran = gate(&Scratch::new(), "drawstring", "--seeds 3 --lease 2 --processes 3");
    assert_eq!(ran.status, 0, "{}", ran.stdout);
    assert!(ran.stdout.contains("3 schedules") && ran.stdout.contains("0 failed, 0 met a limit"), "{}", ran.stdout);
}

#[test]
fn a_lost_update_is_found_shrunk_drawn_and_replayed() {
    let (scratch, careless) = (Scratch::new(), planted_adapter(Rule::NoConflictCheck));
    save(&scratch, &overlapping_writes());
    let ran = gate(&scratch, &careless, "--replay race.json --shrink 60");
    assert_eq!(ran.status, 1, "{}{}", ran.stdout, ran.stderr);
    assert!(ran.stdout.contains("FAIL  race, with wrong rows") && ran.stdout.contains("DURABLE"), "{}", ran.stdout);

    let shrunk = scratch.load("drawstring-gate/race/race.json");
    assert!(!shrunk.contains("snapshot") && shrunk.matches("\"key\"").count() < 6, "{shrunk}");
    assert!(scratch.load("drawstring-gate/race/report.html").contains("The wrong read"));
    assert_eq!(scratch.run(["check", "drawstring-gate/race/table"]).status, 1);

    let replay = "--replay drawstring-gate/race/race.json --shrink 0 --save again";
    assert_eq!(gate(&scratch, &careless, replay).status, 1);
    let sound = gate(&scratch, "drawstring", replay);
    assert!(sound.status == 0 && sound.stdout.contains("1 conflicts"), "{}", sound.stdout);
}

#[test]
fn an_acknowledgement_without_a_commit_is_found() {
    let scratch = Scratch::new();
    save(&scratch, &overlapping_writes());
    let liar = format!("{} | sed -u 's/^{{\"conflict.*/{{}}/'", own_adapter(""));
    let ran = gate(&scratch, &liar, "--replay race.json --shrink 0");
    assert!(ran.status == 1 && ran.stdout.contains("had committed, but it has not completed"), "{}", ran.stdout);
}

#[test]
fn an_error_without_a_reason_is_found() {
    let scratch = Scratch::new();
    save(&scratch, &[run("B", json!({"read": "snapshot"}))]);
    let blind = format!("{} | sed -u 's/^{{\"rows.*/{{\"error\": \"blind\"}}/'", own_adapter(""));
    let line = ["gate", "--adapter", "drawstring", "--adapter", &blind, "--replay", "race.json", "--shrink", "0"];
    let ran = scratch.run(line);
    assert!(ran.status == 1 && ran.stdout.contains("alone and with no fault: blind"), "{}", ran.stdout);
}

#[test]
fn a_writer_that_commits_after_its_rollback_is_found() {
    let scratch = Scratch::new();
    let held = until(run("A", upsert(&[0], 2)), "a base file", None);
    let pause = json!({"step": "pause", "actor": "A", "millis": 4000});
    save(&scratch, &[held, pause, run("B", json!({"service": "clean"})), run("A", Value::Null)]);
    let ran = gate(&scratch, &planted_adapter(Rule::CommitDuringOwnRollback), "--replay race.json --shrink 0");
    assert!(ran.status == 1 && ran.stdout.contains("FAIL"), "{}", ran.stdout);
    let sound = gate(&scratch, "drawstring", "--replay race.json");
    assert!(sound.status == 0 && sound.stdout.contains("1 pauses"), "{}", sound.stdout);
}

#[test]
fn each_fault_strikes_where_its_step_says() {
    let scratch = Scratch::new();
    let struck = |value, fault| until(run("A", upsert(&[0], value)), "a completed commit", Some(fault));
    let land = json!({"step": "land", "actor": "A"});
    let steps = [struck(2, "lost_reply"), struck(3, "late_put"), run("A", Value::Null), land, struck(4, "crash")];
    save(&scratch, &[&steps[..], &[run("A", upsert(&[1], 5))]].concat());
    let ran = gate(&scratch, "drawstring", "--replay race.json --save-all");
    assert!(ran.status == 0 && ran.stdout.contains("1 kills, 0 pauses, 2 other faults"), "{}", ran.stdout);
    let log = scratch.load("drawstring-gate/race/requests.log");
    for told in ["is told that it failed", "bytes) lands", "dies just before writing a completed commit", "k1=51"] {
        assert!(log.contains(told), "{told} is not in {log}");
    }
}

#[test]
fn what_a_run_has_left_untested_is_told() {
    let scratch = Scratch::new();
    save(&scratch, &[until(run("A", upsert(&[0], 2)), "a poem", None)]);
    let ran = gate(&scratch, "drawstring", "--replay race.json");
    assert!(ran.status == 0 && ran.stdout.contains("but A never got as far as writing a poem"), "{}", ran.stdout);

    let declining = scratch.adapter("Mine", &WRITER, r#"echo '{"unsupported": "locks"}'"#);
    let ran = gate(&scratch, &format!("cd . && {declining}"), "--replay race.json");
    assert!(ran.status == 1 && ran.stdout.starts_with("unsupported race locks"), "{}", ran.stdout);
    let ran = gate(&scratch, scratch.reader("Mine", "echo {}"), "--replay race.json");
    assert!(ran.status == 2 && ran.stderr.contains("needs the capability upsert"), "{}", ran.stderr);
}

#[test]
fn bad_adapters_and_schedules_are_named() {
    let scratch = Scratch::new();
    let silent = gate(&scratch, "true", "");
    assert!(silent.status == 2 && silent.stderr.contains("the adapter has exited"), "{}", silent.stderr);
    let failing =
        gate(&scratch, scratch.adapter("Failing", &WRITER, r#"echo '{"error": "no store"}'"#), "--seeds 1 --shrink 0");
    assert!(
        failing.status == 1 && failing.stdout.contains("could not create the table: no store"),
        "{}",
        failing.stdout
    );
    let idle = gate(&scratch, scratch.adapter("Idle", &WRITER, "echo {}"), "--seeds 1 --shrink 0");
    assert!(idle.status == 1 && idle.stdout.contains("has not completed"), "{}", idle.stdout);
    save(&scratch, &[run("A", json!({"service": "repair"}))]);
    let foreign = gate(&scratch, "drawstring", "--replay race.json");
    assert!(foreign.status == 2 && foreign.stderr.contains("cannot take the step"), "{}", foreign.stderr);
}
