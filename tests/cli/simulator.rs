//! `sim`, and `report` on what it saves.

use serde_json::json;

use crate::support::{Scratch, column};

#[test]
fn a_failure_is_saved_replayed_and_drawn() {
    let scratch = Scratch::new();
    scratch.run("sim --without no-conflict-check --save failure.json").ends(1, &["--replay failure.json"]);
    let replayed = scratch.run("sim --replay failure.json");
    replayed.ends(1, &[]);
    assert!(String::from_utf8_lossy(&replayed.0.stdout).contains("DURABLE"));
    scratch.run("sim --replay failure.json --all-rules").succeeds();

    scratch.run("report failure.json --output failure.html").succeeds();
    assert!(std::fs::read_to_string(scratch.path("failure.html")).unwrap().contains("DURABLE"));
}

#[test]
fn the_hazard_table_has_rows_for_schedules_and_for_old_logs() {
    let (scratch, rules) = (Scratch::new(), ["no-conflict-check", "torn-block-swallows-good-block"]);
    let rows = scratch.report(&format!("sim --hazards --without {}", rules.join(" --without ")));
    assert_eq!(column(&rows, "hazard"), json!(rules));
    assert_eq!(column(&rows, "harmless_with_rule"), json!([true, true]));
    assert!(
        scratch.run(&format!("sim --hazards --without {}", rules[1])).text().contains("only part of that appended")
    );
}

#[test]
fn a_hazard_that_is_not_found_fails_the_table() {
    Scratch::new().run("sim --hazards --without rollback-block-not-applied --seeds 1").ends(1, &[]);
}

#[test]
fn a_campaign_refuses_a_rule_that_it_could_never_miss() {
    let hint = "sim --hazards --without rollback-block-not-applied";
    Scratch::new().run("sim --without rollback-block-not-applied").ends(2, &["version 6", hint]);
}

#[test]
fn no_command_switches_a_rule_off_on_a_real_table() {
    Scratch::new().run("conform adapter --without no-conflict-check").ends(2, &["unexpected argument"]);
}

#[test]
fn digests_come_in_order_however_many_threads_run() {
    let digests =
        |threads| Scratch::new().run(&format!("sim --digests --seeds 6 --shard 2/2 --threads {threads}")).text();
    let alone = digests(1);
    assert_eq!(Vec::from_iter(alone.lines().map(|line| &line[..6])), ["seed 1", "seed 3", "seed 5"]);
    assert_eq!(digests(2), alone);
}
