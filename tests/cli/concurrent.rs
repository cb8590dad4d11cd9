//! Several processes on one table.

use std::io::{BufRead, BufReader};
use std::thread;

use serde_json::{Value, json};

use crate::support::{Scratch, column, text};

const WRITERS: usize = 4;

fn in_parallel(writer: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for number in 0..WRITERS {
            let writer = &writer;
            scope.spawn(move || writer(number));
        }
    });
}

#[test]
fn writers_that_race_to_create_a_table_lose_no_row_and_double_none() {
    for table_type in ["cow", "mor"] {
        let scratch = Scratch::new();
        in_parallel(|writer| {
            for round in 0..3 {
                let rows = format!("id,writer\n{},{writer}\n{},{writer}\n", 3 + writer * 3 + round, round);
                scratch.feed(&format!("write t - --key id --type {table_type}"), rows).succeeds();
            }
        });
        assert_eq!(column(&scratch.rows("t"), "id"), (0..3 + WRITERS * 3).collect::<Value>());
        scratch.run("check t").succeeds();
    }
}

#[test]
fn columns_that_others_add_meanwhile_fail_no_write_and_no_alteration() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id --partition-by part", "id,part\n0,0\n").succeeds();
    in_parallel(|writer| {
        for round in 0..3 {
            if writer < 2 {
                scratch.run(&format!("alter t --add-column c{writer}{round}=string")).succeeds();
            } else {
                let rows: String = (0..5000).map(|id| format!("{{\"id\":{id},\"part\":{writer}}}\n")).collect();
                scratch.feed("write t - --input-format jsonl --null-missing-columns", rows).succeeds();
            }
        }
    });
    let rows = scratch.rows("t");
    assert_eq!((rows.as_array().unwrap().len(), rows[0].as_object().unwrap().len()), (10_001, 8));
}

#[test]
fn guarded_increments_all_count() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", "id,count\n1,0\n").succeeds();
    let increment = || {
        let completed = column(&scratch.report("timeline t"), "completed");
        let seen = completed.as_array().unwrap().iter().filter_map(Value::as_str).max().unwrap();
        let count = scratch.rows("t")[0]["count"].as_i64().unwrap();
        let ran =
            scratch.feed(&format!("write t - --if-unchanged-since {seen}"), format!("id,count\n1,{}\n", count + 1));
        assert!(matches!(ran.0.status.code(), Some(0 | 3)), "{}", ran.stderr());
        ran.0.status.success()
    };
    in_parallel(|_| assert_eq!((0..200).filter(|_| increment()).take(2).count(), 2));
    assert_eq!(scratch.rows("t"), json!([{"id": 1, "count": WRITERS * 2}]));
}

#[test]
fn a_follower_resumes_from_its_checkpoint() {
    let scratch = Scratch::new();
    let line = "read t --follow --checkpoint at --poll-ms 10 --format jsonl";
    for id in 1..=2 {
        scratch.feed("write t - --key id", format!("id\n{id}\n")).succeeds();
        let mut follower = scratch.command(line).spawn().unwrap();
        let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
        let first = lines.next();
        let commit = scratch.feed("write t - --json", format!("id\n{}\n", id * 10)).json();
        let second = lines.next();
        let is_saved =
            || std::fs::read_to_string(scratch.path("at")).is_ok_and(|it| it.trim() == text(&commit["completed"]));
        let saved = (0..2000).any(|_| {
            thread::sleep(std::time::Duration::from_millis(5));
            is_saved()
        });
        follower.kill().unwrap();
        follower.wait().unwrap();
        assert_eq!([first, second], [id, id * 10].map(|id| Some(json!({"id": id}).to_string())));
        assert!(saved);
    }
}
