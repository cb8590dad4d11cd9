//! What the guide's jobs do beyond its examples.

use serde_json::json;

use crate::support::{Scratch, column, text};

#[test]
fn fields_change_at_any_depth_and_filters_still_skip_files() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        let rows =
            r#"{"id":1,"p":"a","n":1,"m":50,"at":{"x":1,"y":2}} {"id":2,"p":"b","n":50,"m":1,"at":{"x":3,"y":4}}"#;
        scratch.put(&format!("t --key id --partition-by p --type {kind}"), rows).succeeds();
        scratch.run("alter t --drop-column at.y --rename-column at.x=z --add-column at.y=string").succeeds();
        scratch.run("alter t --rename-column n=k --rename-column m=n").ends(0, &["schema.on.read"]);
        let first = json!([{"id": 1, "p": "a", "k": 1, "n": 50, "at": {"z": 1, "y": null}}]);
        assert_eq!(scratch.rows("t --where n=50"), first);
        scratch.run("alter t --column-type at.z=decimal(22,2)").succeeds();
        scratch.run("update t k=k+1 --where at.z=3").succeeds();
        assert_eq!(scratch.csv("t --columns id,k,n"), "1,1,50 2,51,1");
        let plan = scratch.run("read t --where k<10 --explain --format jsonl").json();
        assert_eq!((&plan["read"]["file_groups"], &plan["unfiltered"]["file_groups"]), (&json!(1), &json!(2)));
        scratch.run("check t").succeeds();
    }
}

#[test]
fn change_capture_starts_when_it_is_switched_on() {
    let scratch = Scratch::new();
    scratch.put("t --key id", "id,v 1,a").succeeds();
    let since = text(&scratch.report("history t")[0]["completed"]).to_owned();
    scratch.run("alter t --set hoodie.table.cdc.enabled=true").succeeds();
    scratch.put("t", "id,v 1,b").succeeds();
    assert_eq!(column(&scratch.rows(&format!("t --cdc --since {since}")), "before"), json!([{"id": 1, "v": "a"}]));
}

#[test]
fn a_merge_finds_keys_in_any_partition_and_mirrors_its_input() {
    let scratch = Scratch::new();
    scratch.put("t --key id --partition-by p --type mor", "id,p,v 1,a,x 2,b,x 3,b,x").succeeds();
    scratch.save("in.csv", "\u{feff}ID,V,typo\r\n1,y,0\r\n2,z,0\r\n");
    let clauses = ["--when", "matched then update set *", "--when", "WHEN NOT MATCHED BY SOURCE THEN DELETE"];
    scratch.run_with("merge t in.csv", &clauses).ends(0, &["typo is left out"]);
    assert_eq!(scratch.csv("t"), "1,a,y 2,b,z");
    scratch.run_with("merge t in.csv --when", &["MATCHED THEN INSERT *"]).ends(2, &["UPDATE or DELETE"]);
}

#[test]
fn repair_resolves_duplicates_and_rebuilds_the_metadata_table() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        scratch.put(&format!("t --key id --ordering ts --type {kind}"), "id,ts 1,5 2,1").succeeds();
        scratch.put("t --op bulk-insert", "id,ts 1,3 2,2").succeeds();
        for file in scratch.data_files("t/.hoodie/metadata/files").iter().filter(|name| name.contains(".log.")) {
            scratch.save(&format!("t/.hoodie/metadata/files/{file}"), "junk");
        }
        assert_eq!(scratch.report("repair t --dry-run").as_array().unwrap().len(), 2);
        assert_eq!(scratch.csv("t"), "1,3 1,5 2,1 2,2");
        scratch.run("repair t").succeeds();
        assert_eq!(scratch.csv("t"), "1,5 2,2");
        assert_eq!(scratch.report("repair t"), json!([]));
        scratch.run("check t").succeeds();
    }
}

#[test]
fn a_copy_follows_moves_deletes_and_lowered_ordering_values() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        let layout =
            format!("--key id --ordering ts --partition-by p --type {kind} --set hoodie.index.type=GLOBAL_SIMPLE");
        scratch.put(&format!("s {layout}"), "id,p,ts 1,a,5 2,a,5 3,a,5").succeeds();
        scratch.run("ingest t s").succeeds();
        scratch.put("s", "id,p,ts 1,b,6 4,b,1").succeeds();
        scratch.run("update s ts=1 --where id=2").succeeds();
        scratch.put("s --op delete", "id,p 3,a").succeeds();
        scratch.run("ingest t s").succeeds();
        assert_eq!(scratch.csv("t"), "1,b,6 2,a,1 4,b,1");
        assert_eq!(scratch.run("ingest t s").text(), "No new commits.\n");
    }
}

#[test]
fn an_ingestion_goes_on_past_bad_rows() {
    let scratch = Scratch::new();
    scratch.put("t --key id", "id,n 1,1").succeeds();
    scratch.save("in/a.jsonl", "{\"id\":2,\"n\":\"x\"}\n{\"id\":3,\"n\":3}\n");
    scratch.save("in/b.csv", "id,n\n4,y\n");
    scratch.run("ingest t in --settle-ms 0").ends(2, &["is not a number"]);
    (0..2).for_each(|_| _ = scratch.run("ingest t in --settle-ms 0 --quarantine bad").succeeds());
    assert_eq!(scratch.csv("t"), "1,1 3,3");
    assert_eq!(std::fs::read_to_string(scratch.path("bad")).unwrap().lines().count(), 2);
}

#[test]
fn a_restore_past_archival_brings_dropped_columns_back() {
    let scratch = Scratch::new();
    let keeps = "--set hoodie.clean.commits.retained=1 --set hoodie.keep.min.commits=2 --set hoodie.keep.max.commits=3";
    let first = r#"{"id":0,"n":1,"gone":"a","again":2,"taken":3,"nest":[{"x":4,"y":5}]}"#;
    scratch.save("first.jsonl", first);
    scratch.run(&format!("write t first.jsonl --key id --partition-by id {keeps}")).succeeds();
    let time = text(&scratch.report("history t")[0]["requested"]).to_owned();
    scratch.run("alter t --drop-column gone --drop-column again --drop-column taken --drop-column nest.y").succeeds();
    scratch.run("alter t --add-column again=long --rename-column n=taken").succeeds();
    scratch.save("later.jsonl", r#"{"id":1,"taken":0,"again":0,"nest":[]}"#);
    (1..6).for_each(|_| _ = scratch.run("write t later.jsonl --op bulk-insert").succeeds());

    scratch.run(&format!("restore t {time}")).ends(2, &["`taken` has been dropped", "rename that one first"]);
    scratch.run("alter t --rename-column taken=n").succeeds();
    for _ in 0..2 {
        scratch.run(&format!("restore t {time}")).succeeds();
        assert_eq!(scratch.rows("t")[0], serde_json::from_str::<serde_json::Value>(first).unwrap());
    }
    scratch.run("check t").succeeds();
}

#[test]
fn a_restore_past_archival_goes_behind_a_clean_that_has_left_its_files() {
    let scratch = Scratch::new();
    let keeps = "--set hoodie.clean.commits.retained=1 --set hoodie.keep.min.commits=2 --set hoodie.keep.max.commits=3";
    (1..3).for_each(|n| _ = scratch.put(&format!("t --key id {keeps}"), &format!("id,n,open 1,{n},")).succeeds());
    let times = scratch.report("history t");
    let mut times = [0, 1].map(|at| text(&times[at]["requested"]).to_owned());
    times.sort();
    scratch.run("alter t --drop-column open").succeeds();
    (2..8).for_each(|id| _ = scratch.put("t --op bulk-insert", &format!("id,n {id},0")).succeeds());
    scratch.run(&format!("restore t {}", times[0])).ends(2, &["clean"]);
    scratch.run(&format!("restore t {}", times[1])).succeeds();
    scratch.put("t", "id,n,open 2,0,5").succeeds();
    let rows = serde_json::json!([{"id": 1, "n": 2, "open": null}, {"id": 2, "n": 0, "open": 5}]);
    assert_eq!(scratch.rows("t"), rows);
}

#[test]
fn a_restore_to_cleaned_files_undoes_nothing() {
    let scratch = Scratch::new();
    (1..4).for_each(|n| _ = scratch.put("t --key id", &format!("id,n 1,{n}")).succeeds());
    let first = text(&scratch.report("history t")[0]["requested"]).to_owned();
    scratch.run("clean t --keep-versions 1").succeeds();
    scratch.run(&format!("restore t {first}")).ends(2, &["clean"]);
    assert_eq!(scratch.csv("t"), "1,3");
}

#[test]
fn describe_advises_a_clustering_that_is_then_not_repeated() {
    let scratch = Scratch::new();
    (0..21).for_each(|n| _ = scratch.put("t --key id --op bulk-insert", &format!("id {n}")).succeeds());
    assert!(scratch.run("describe t").text().contains("drawstring cluster"));
    assert_eq!(scratch.report("cluster t --sort-by id").as_array().unwrap().len(), 1);
    assert_eq!(scratch.report("cluster t --sort-by id"), json!([]));
    assert!(!scratch.run("describe t").text().contains("drawstring cluster"));
}

#[test]
fn completions_know_the_flags() {
    assert!(Scratch::new().run("completions bash").text().contains("--rename-column"));
}

#[test]
fn an_overwrite_does_not_delete_what_a_quarantine_takes() {
    let scratch = Scratch::new();
    scratch.put("t --key id", "id,n 1,1").succeeds();
    scratch.put("t --op insert-overwrite-table --quarantine bad", "id,n 1,x").ends(2, &["quarantine"]);
    assert_eq!(scratch.csv("t"), "1,1");
}

#[test]
fn a_copy_follows_changes_of_columns() {
    let scratch = Scratch::new();
    scratch.put("s --key id", "id,v,n 1,a,5 2,b,6 3,c,7").succeeds();
    scratch.run("ingest t s").succeeds();
    scratch.run("alter s --drop-column n --add-column n=long --rename-column v=w").succeeds();
    scratch.put("s --op delete", "id 3").succeeds();
    scratch.run("ingest t s").ends(2, &["renamed or dropped `v`"]);
    scratch.run("alter t --rename-column v=w").succeeds();
    scratch.run("ingest t s").succeeds();
    assert_eq!(scratch.csv("t"), "1,a, 2,b,");
}

#[test]
fn a_copy_has_the_partition_paths_of_its_source() {
    let scratch = Scratch::new();
    let time = "--set hoodie.keygen.timebased";
    let by_year = format!(
        "--partition-by at:TIMESTAMP {time}.timestamp.type=UNIX_TIMESTAMP {time}.output.dateformat=yyyy {time}.timezone=UTC"
    );
    scratch.put(&format!("s --key id {by_year}"), "id,at 1,1705311000").succeeds();
    scratch.run("ingest t s").succeeds();
    assert_eq!(column(&scratch.report("files t"), "partition"), json!(["2024"]));
}

#[test]
fn repair_gives_up_a_lost_file_of_the_past_and_no_cleaned_one() {
    let scratch = Scratch::new();
    (1..5).for_each(|n| _ = scratch.put("t --key id", &format!("id,n 1,{n}")).succeeds());
    scratch.run("clean t --keep-versions 3").succeeds();
    assert_eq!(scratch.report("repair t"), json!([]));
    let third = text(&scratch.report("history t")[2]["requested"]).to_owned();
    let lost = scratch.data_files("t").into_iter().find(|name| name.contains(&third)).unwrap();
    std::fs::remove_file(scratch.path(&format!("t/{lost}"))).unwrap();
    scratch.run("check t").ends(1, &[]);
    assert_eq!(column(&scratch.report("repair t"), "files"), json!([[]]));
    scratch.run("check t").succeeds();
    assert_eq!(scratch.csv("t"), "1,4");
}

#[test]
fn json_that_lacks_a_nested_field_erases_no_stored_value() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        let rows = r#"{"id":1,"at":{"x":1,"in":{"y":2}}} {"id":2,"at":{"x":3}}"#;
        scratch.put(&format!("t --key id --type {kind}"), rows).succeeds();
        let before = scratch.rows("t");
        scratch.save("in.json", r#"{"id":1,"at":{"x":5,"in":{}}}"#);
        scratch.save("in.csv", "id,at\n1,\"{\"\"x\"\":5}\"\n");
        for command in ["write t", "write t --partial", "merge t"] {
            scratch.run(&format!("{command} in.json")).ends(2, &["lacks field at.in.y"]);
            scratch.run(&format!("{command} in.csv")).ends(2, &["lacks field at.in,"]);
        }
        assert_eq!(scratch.rows("t"), before);
        scratch.put("t", r#"{"id":2,"at":{"x":4}} {"id":3,"at":{"x":4}}"#).succeeds();
        scratch.run("merge t in.json --null-missing-columns").succeeds();
        assert_eq!(scratch.rows("t")[0]["at"], json!({"x": 5, "in": {"y": null}}));
        scratch.put("t", r#"{"id":1,"at":null}"#).succeeds();
    }
}

#[test]
fn a_ragged_row_goes_to_the_quarantine() {
    let scratch = Scratch::new();
    scratch.save("in.csv", "id,n\n1,1\n2,x,y\n3\n4,4\n5,5\n");
    scratch.run("write t in.csv --key id").ends(2, &["line 3: the row has 3 fields"]);
    scratch.run("write t in.csv --key id --quarantine bad.jsonl").succeeds();
    assert_eq!(column(&scratch.rows("t"), "n"), json!([1, 4, 5]));
    let lines = std::fs::read_to_string(scratch.path("bad.jsonl")).unwrap();
    let bad: serde_json::Value = lines.lines().map(|line| line.parse::<serde_json::Value>().unwrap()).collect();
    assert_eq!(column(&bad, "row"), json!([["2", "x", "y"], ["3"]]));
}

#[test]
fn the_row_numbers_that_pandas_saves_are_left_out() {
    let scratch = Scratch::new();
    scratch.put("t --key id", ",id,v 0,7,a 3,8,b").ends(0, &["first column has no name"]);
    assert_eq!(scratch.csv("t"), "7,a 8,b");
    scratch.put("t", ",id,v x,7,a").ends(2, &["gives it no name"]);
}

#[test]
fn a_write_that_takes_up_a_former_name_does_not_bring_its_values_back() {
    let cases = [
        ("--drop-column a", r#""a": "y""#, "/0/a"),
        ("--drop-column a", r#""a": 5"#, "/0/a"),
        ("--rename-column a=b", r#""a": "y""#, "/0/a"),
        ("--drop-column s.c", r#""s": {"c": "y"}"#, "/0/s/c"),
    ];
    for ((change, member, place), kind) in cases.into_iter().flat_map(|case| [(case, "cow"), (case, "mor")]) {
        let scratch = Scratch::new();
        scratch
            .feed(&format!("write t - --key id --type {kind}"), r#"{"id": 1, "a": "x", "s": {"c": "x", "d": 1}}"#)
            .succeeds();
        scratch.run(&format!("alter t {change}")).succeeds();
        scratch.feed("write t -", format!(r#"{{"id": 2, {member}}}"#)).succeeds();
        let rows = scratch.rows("t");
        assert_eq!(rows.pointer(place), Some(&json!(null)), "{change} on {kind}: {rows}");
    }
}

#[test]
fn a_table_has_one_location_from_any_folder() {
    let scratch = Scratch::new();
    scratch.save("job/in.csv", "id\n1\n");
    scratch.run("write job/../t job/in.csv --key id").succeeds();
    assert_eq!(scratch.report("describe job/../t")["location"], json!(scratch.path("t").canonicalize().unwrap()));
}

#[test]
fn a_repair_of_a_compacted_file_brings_back_no_delete_that_it_had_forgotten() {
    let scratch = Scratch::new();
    let layout =
        "--key id --ordering ts --type mor --set hoodie.index.type=BUCKET --set hoodie.bucket.index.num.buckets=1";
    scratch.put(&format!("t {layout}"), "id,ts,_hoodie_is_deleted 1,1,false 2,1,false").succeeds();
    scratch.put("t", "id,ts,_hoodie_is_deleted 1,5,true").succeeds();
    let before = scratch.data_files("t");
    scratch.run("compact t").succeeds();
    let compacted = scratch.data_files("t").into_iter().find(|file| !before.contains(file)).unwrap();
    scratch.put("t", "id,ts,_hoodie_is_deleted 1,2,false").succeeds();
    assert_eq!(scratch.csv("t"), "1,2,false 2,1,false");
    scratch.save(&format!("t/{compacted}"), "junk");
    scratch.run("repair t").succeeds();
    assert_eq!(scratch.csv("t"), "1,2,false 2,1,false");
}
