//! Adapters that misbehave.

use serde_json::Value;

use crate::support::Scratch;

/// Two traces of one query each, and the right answer to the second.
const TRACES: &str = "reader-task-retry-leaves-stray-file reader-first-write-pending";
const RIGHT: &str = r#"echo '{"rows": [["p", "b", 2, 2]]}'"#;

/// The outcome of the first trace, after checking that the second passes all the same.
fn outcome_of(misdeed: &str) -> Value {
    let scratch = Scratch::new();
    let adapter = scratch.reader("fake", &format!("case $request in *stray*) {misdeed};; *) {RIGHT};; esac"));
    let mut outcomes = scratch.outcomes(adapter, &format!("{TRACES} --timeout 3"));
    assert_eq!(outcomes[1]["verdict"], "pass", "{outcomes:?}");
    outcomes.remove(0)
}

#[track_caller]
fn assert_fails(misdeed: &str, why: &str) {
    let outcome = outcome_of(misdeed);
    assert_eq!(outcome["verdict"], "fail");
    assert!(outcome["detail"].as_str().unwrap().contains(why), "{outcome}");
}

#[test]
fn a_hang_fails_that_trace_alone() {
    assert_fails("exec sleep 600", "did not answer within 3 s");
}

#[test]
fn an_adapter_is_any_line_of_the_shell() {
    let scratch = Scratch::new();
    let line = format!("cd . && exec {}", scratch.reader("fake", RIGHT));
    assert_eq!(scratch.conform(&line, "reader-first-write-pending").status, 0);
}

#[test]
fn a_crash_fails_that_trace_alone() {
    assert_fails("exit 1", "has exited");
    assert_fails("printf '{\"rows'; kill -9 $$", "which is no reply");
}

#[test]
fn garbage_fails_that_trace_alone() {
    for garbage in ["echo hello; echo more", r"printf '\377\n'", r#"echo '{"rows": 3}'"#, "echo", "exec cat /dev/zero"]
    {
        assert_fails(garbage, "which is no reply");
    }
    assert_fails("echo {}", "neither rows nor an error");
}

#[test]
fn wrong_rows_and_errors_fail() {
    assert_fails(r#"echo '{"rows": []}'"#, r#"it read [], not [["p","a",2,1],["p","b",2,1]]"#);
    assert_fails(r#"echo '{"error": "no such file"}'"#, "failed with no such file");
}

#[test]
fn a_limit_of_the_protocol_is_no_failure() {
    let outcome = outcome_of(r#"echo '{"rows": [["p", "b", 2, 1], ["p", "a", 2, 1], ["p", "a", 2, 1]]}'"#);
    assert_eq!([&outcome["verdict"], &outcome["detail"]], ["limit", "task-retry-leaves-stray-file"]);
}

#[test]
fn what_an_adapter_lacks_or_declines_is_unsupported() {
    assert_eq!(outcome_of(r#"echo '{"unsupported": "strays"}'"#)["verdict"], "unsupported");
    let scratch = Scratch::new();
    let outcomes = scratch.outcomes(scratch.reader("fake", "exit 1"), "concurrent-no-conflict-check");
    assert_eq!([&outcomes[0]["verdict"], &outcomes[0]["detail"]], ["unsupported", "needs transactions"]);
}

#[test]
fn an_adapter_that_never_starts_is_bad_usage() {
    let ran = Scratch::new().conform("./absent", TRACES);
    assert_eq!(ran.status, 2);
    assert!(ran.stderr.contains("./absent: the adapter has exited"), "{}", ran.stderr);
}

#[test]
fn a_writer_that_only_says_it_wrote_fails() {
    let scratch = Scratch::new();
    let adapter = scratch.reader("idle", "echo {}");
    scratch.save("hello.json", "{\"name\": \"idle\", \"capabilities\": [\"merge_on_read\", \"upsert\"]}\n");
    let outcome = scratch.outcomes(adapter, "writer-stale-delete-wins").remove(0);
    assert!(outcome["detail"].as_str().unwrap().contains("the table holds [], not"), "{outcome}");
}

#[test]
fn a_run_that_tests_nothing_fails() {
    let scratch = Scratch::new();
    let adapter = scratch.reader("fake", RIGHT);
    assert_eq!(scratch.conform(adapter, "concurrent-no-conflict-check").status, 1);
    scratch.save("hello.json", "{\"name\": \"typo\", \"capabilities\": [\"copy-on-write\", \"snapshot\"]}\n");
    let ran = scratch.conform(adapter, TRACES);
    assert!(ran.status == 2 && ran.stderr.contains("\"copy-on-write\""), "{}", ran.stderr);
}

#[test]
fn a_failure_gives_the_rows_that_differ_the_rules_and_the_table() {
    let scratch = Scratch::new();
    let ran = scratch.conform(scratch.reader("fake", RIGHT), TRACES);
    assert!(ran.stdout.contains(r#"missing [["p","a",2,1],["p","b",2,1]], surplus [["p","b",2,2]]"#), "{}", ran.stdout);
    let (rules, table) = ran.stdout.lines().find_map(|line| line.split_once("; its table is ")).unwrap();
    assert!(rules.contains("F1") && std::path::Path::new(table).join(".hoodie").is_dir(), "{}", ran.stdout);
}
