//! The table services.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::orders::orders;
use crate::support::{Scratch, column, text};

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    paths.flat_map(read).collect()
}

/// Checks that a dry run changes nothing and foretells the real one, whose report it gives.
#[track_caller]
fn rehearse_and_run(scratch: &Scratch, line: &str) -> Value {
    let before = contents(&scratch.path("orders"));
    let foretold = scratch.report(&format!("{line} --dry-run"));
    assert!(contents(&scratch.path("orders")) == before);
    let done = scratch.report(line);
    assert_eq!(column(&foretold, "files"), column(&done, "files"));
    assert_eq!(column(&foretold, "instants"), column(&done, "instants"));
    assert!(contents(&scratch.path("orders")) != before);
    done[0].clone()
}

fn orders_with_a_log() -> Scratch {
    let (scratch, ..) = orders("--type mor");
    scratch.feed("write orders -", "id,item,price\n2,pen,3.75\n").succeeds();
    scratch
}

#[test]
fn compaction_is_scheduled_and_executed_apart() {
    let scratch = orders_with_a_log();
    let rows = scratch.rows("orders");
    let plan = scratch.report("compact orders --schedule-only");
    assert_eq!(scratch.timeline("orders").last().unwrap(), "compaction requested");
    assert_ne!(scratch.rows("orders --read-optimized"), rows);
    assert_eq!(scratch.report("compact orders --execute-only")[0]["instant"], plan[0]["instant"]);
    assert_eq!(scratch.rows("orders --read-optimized"), rows);
    assert_eq!(scratch.run("compact orders").text(), "compaction: nothing to do\n");
}

#[test]
fn services_do_what_their_dry_runs_say_and_keep_the_rows() {
    let scratch = orders_with_a_log();
    scratch.feed("write orders - --op bulk-insert", "id,item,price\n4,ink,1\n").succeeds();
    let rows = scratch.rows("orders");
    rehearse_and_run(&scratch, "compact orders");
    rehearse_and_run(&scratch, "cluster orders --sort-by price");
    assert_eq!(scratch.run("read orders --columns id --format csv").text(), "id\n4\n2\n3\n1\n");
    let cleaned = rehearse_and_run(&scratch, "clean orders --keep-versions 1");
    assert!(!scratch.path("orders").join(text(&cleaned["files"][0])).exists());
    assert_eq!(column(&scratch.report("files orders"), "state"), json!(["current"]));
    assert_eq!(scratch.rows("orders"), rows);
    scratch.run("check orders").succeeds();
}

#[test]
fn the_timeline_shows_archived_instants() {
    let (scratch, first, _) = orders("--set hoodie.metadata.enable=false");
    for _ in 0..3 {
        scratch.run("write orders second.csv --set hoodie.metadata.enable=false").succeeds();
    }
    let limits =
        "--set hoodie.keep.min.commits=2 --set hoodie.keep.max.commits=3 --set hoodie.clean.commits.retained=1";
    assert_eq!(rehearse_and_run(&scratch, &format!("archive orders {limits}"))["instants"][0], first["instant"]);
    let oldest = &scratch.report("timeline orders")[0];
    assert_eq!(
        [&oldest["requested"], &oldest["archived"], &oldest["inserted"]],
        [&first["instant"], &json!(true), &json!(2)]
    );
    assert_ne!(scratch.report("timeline orders --active")[0]["requested"], first["instant"]);
}

#[test]
fn a_restore_returns_to_a_savepoint() {
    let (scratch, _, second) = orders("");
    let (rows, saved) = (scratch.rows("orders"), text(&second["instant"]));
    scratch.run("restore orders 20200101000000000").ends(2, &["no commit"]);
    rehearse_and_run(&scratch, "savepoint orders create --comment audited");
    assert_eq!(scratch.report("savepoint orders list"), json!([{"instant": saved, "comment": "audited"}]));
    let later = scratch.report("write orders first.csv");
    assert_eq!(rehearse_and_run(&scratch, &format!("restore orders {saved}"))["instants"], json!([later["instant"]]));
    assert_eq!(scratch.rows("orders"), rows);
    rehearse_and_run(&scratch, &format!("savepoint orders delete {saved}"));
    assert_eq!(scratch.report("savepoint orders list"), json!([]));
}

#[test]
fn a_rollback_undoes_a_write_whose_writer_is_gone() {
    let (scratch, ..) = orders("");
    scratch.save("orders/.hoodie/timeline/29990101000000000.commit.requested", "drawstring\n");
    assert_eq!(rehearse_and_run(&scratch, "rollback orders")["instants"], json!(["29990101000000000"]));
    assert_eq!(scratch.timeline("orders"), ["commit completed", "commit completed", "rollback completed"]);
}
