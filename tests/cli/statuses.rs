//! The exit statuses that scripts rely on.

use std::fs;

use crate::orders::orders;
use crate::support::text;

#[test]
fn bad_usage_and_bad_input_are_2() {
    let (scratch, ..) = orders("");
    for (line, message) in [
        ("read nowhere", "nowhere"),
        ("read orders --format xml", "xml"),
        ("read orders --columns colour", "colour"),
        ("read orders --where price>>1", "at character 7"),
        ("read orders --as-of yesterday", "yesterday"),
        ("read orders --as-of 2024-01-01 --since 2023-01-01", "--since"),
        ("read orders --set hoodie.no.such.option=1", "hoodie.no.such.option"),
        ("write orders missing.csv", "missing.csv"),
        ("write orders first.csv --key item", "cannot be changed"),
        ("write orders first.csv --type mor", "cannot be changed"),
        ("write orders --where id=1", "--op delete"),
        ("write nowhere first.csv --op delete", "nowhere"),
        ("inspect first.csv", "first.csv"),
    ] {
        scratch.run(line).ends(2, &[message]);
    }
    assert!(!scratch.path("nowhere").exists());
}

#[test]
fn a_change_since_the_given_time_is_3() {
    let (scratch, first, second) = orders("");
    let write = |since: &str| scratch.run(&format!("write orders first.csv --if-unchanged-since {since}"));
    write(text(&first["completed"])).ends(3, &[text(&second["instant"])]);
    assert_eq!(scratch.rows("orders")[0]["price"], 45.8);
    write(text(&second["completed"])).succeeds();
    assert_eq!(scratch.rows("orders")[0]["price"], 39.9);
}

#[test]
fn a_lost_file_is_4_to_a_read_and_1_to_a_check() {
    let (scratch, ..) = orders("");
    let slices = scratch.report("files orders --current");
    let base_file = text(&slices[0]["base_file"]);
    fs::remove_file(scratch.path(&format!("orders/{base_file}"))).unwrap();
    scratch.run("read orders").ends(4, &[base_file]);
    scratch.run("check orders").ends(1, &[]);
}
