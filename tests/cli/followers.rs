//! `drawstring ingest` from a table to which something happens.

use std::fs;
use std::process::Command;

use crate::support::Scratch;

/// A source `s` with two rows, and its copy `c`.
fn copied(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.put(&format!("s --key id {options}"), "id,v 1,1 2,2").succeeds();
    scratch.run("ingest c s").succeeds();
    scratch
}

#[test]
fn a_source_that_has_moved_is_followed_with_its_deletes() {
    let scratch = copied("");
    for (from, to, id, left) in [("s", "moved", 1, "2,2"), ("moved", "s", 2, "")] {
        fs::rename(scratch.path(from), scratch.path(to)).unwrap();
        scratch.put(&format!("{to} --op delete"), &format!("id {id}")).succeeds();
        assert!(scratch.run(&format!("ingest c {to}")).succeeds().stderr().contains("going on from"));
        assert_eq!(scratch.csv("c"), left);
    }
    scratch.put("other --key id", "id,v 3,3").succeeds();
    assert_eq!(scratch.run("ingest c other").succeeds().stderr(), "");
    assert_eq!(scratch.csv("c"), "3,3");
}

#[test]
fn a_backup_or_a_new_table_in_place_of_the_source_stops_it() {
    let scratch = copied("");
    assert!(Command::new("cp").args(["-r", "s", "backup"]).current_dir(scratch.path("")).status().unwrap().success());
    scratch.put("s", "id,v 5,5").succeeds();
    scratch.run("ingest c s").succeeds();
    for has_backup in [true, false] {
        fs::remove_dir_all(scratch.path("s")).unwrap();
        if has_backup {
            fs::rename(scratch.path("backup"), scratch.path("s")).unwrap();
        }
        scratch.put("s --key id", "id,v 7,7").succeeds();
        scratch.run("ingest c s").ends(2, &["lacks the commit", "new table"]);
        if has_backup {
            fs::rename(scratch.path("s"), scratch.path("moved")).unwrap();
            scratch.run("ingest c moved").ends(2, &["lacks the commit", "new table"]);
            fs::rename(scratch.path("moved"), scratch.path("s")).unwrap();
        }
    }
    assert_eq!(scratch.csv("c"), "1,1 2,2 5,5");
}

#[test]
fn a_repair_stops_only_those_who_have_read_what_it_loses() {
    for table_type in ["cow", "mor"] {
        let scratch = copied(&format!("--type {table_type} --set hoodie.table.cdc.enabled=true"));
        scratch.run("read s --checkpoint early").succeeds();
        let before = scratch.data_files("s");
        scratch.put("s", "id,v 1,9").succeeds();
        scratch.run("ingest c s").succeeds();
        scratch.run("read s --checkpoint late").succeeds();
        let new = scratch.data_files("s").into_iter().find(|it| !before.contains(it) && !it.ends_with(".cdc"));
        scratch.save(&format!("s/{}", new.unwrap()), "junk");
        scratch.run("repair s").succeeds();
        for line in ["ingest c s", "read s --checkpoint late", "read s --cdc --checkpoint late"] {
            scratch.run(line).ends(2, &["has given up a damaged file"]);
        }
        assert_eq!(scratch.csv("s --checkpoint early"), "");
    }
}

#[test]
fn a_key_stays_while_the_source_has_another_row_of_it() {
    for options in ["--type cow", "--type mor --partition-by p"] {
        let scratch = Scratch::new();
        scratch.put(&format!("s --key id {options}"), "id,p,v 1,p,a 2,p,b").succeeds();
        scratch.put("s --op bulk-insert", "id,p,v 1,p,z").succeeds();
        scratch.run("ingest c s").succeeds();
        scratch.run("write s --op delete --where v<>'z'").succeeds();
        scratch.run("ingest c s").succeeds();
        assert_eq!(scratch.csv("c"), "1,p,z");
    }
}

#[test]
fn a_retyped_column_stops_it_before_a_row_is_set_aside() {
    let scratch = copied("");
    scratch.run("alter s --column-type v=decimal(22,2)").succeeds();
    scratch.put("s", "id,v 3,1.5").succeeds();
    scratch.run("ingest c s --quarantine bad").ends(2, &["has retyped `v`"]);
    scratch.run("alter c --column-type v=decimal(22,2)").succeeds();
    scratch.run("ingest c s --quarantine bad").succeeds();
    assert_eq!(scratch.csv("c"), "1,1.00 2,2.00 3,1.50");
}

#[test]
fn a_column_without_a_type_gets_the_one_that_its_source_gets() {
    let scratch = Scratch::new();
    scratch.put("s --key id", "id,shipped 1,").succeeds();
    scratch.run("ingest c s").succeeds();
    scratch.put("s", "id,shipped 2,2024-01-01").succeeds();
    scratch.run("ingest c s").succeeds();
    assert_eq!(scratch.csv("c"), "1, 2,2024-01-01");
}

#[test]
fn a_field_that_the_source_has_renamed_is_named() {
    let scratch = Scratch::new();
    scratch.feed("write s - --key id", r#"{"id": 1, "at": {"x": 1}}"#).succeeds();
    scratch.run("ingest c s").succeeds();
    scratch.run("alter s --rename-column at.x=y").succeeds();
    scratch.run("ingest c s").ends(2, &["renamed or dropped `at.x`"]);
}
