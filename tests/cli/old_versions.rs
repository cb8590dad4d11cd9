//! Tables of version 6 as Hudi leaves them, and Flink's changelog.

use std::fs;

use crate::support::{Scratch, text};

const VERSION_6: &str = "t --key id --ordering ts --set hoodie.table.version=6";
const PAYLOAD: &str = "hoodie.compaction.payload.class";

fn names_in(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn without_stated_rule(rows: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.put(VERSION_6, rows).succeeds();
    let properties = fs::read_to_string(scratch.path("t/.hoodie/hoodie.properties")).unwrap();
    let kept = properties.lines().filter(|line| !line.starts_with(PAYLOAD) && !line.contains("merge"));
    scratch.save("t/.hoodie/hoodie.properties", kept.collect::<Vec<_>>().join("\n"));
    scratch
}

#[test]
fn a_late_row_is_not_merged_by_a_guess() {
    for (class, expected) in [("DefaultHoodieRecordPayload", "1,6,new"), ("OverwriteWithLatestAvroPayload", "1,2,late")]
    {
        let scratch = without_stated_rule("id,ts,note 1,5,old");
        scratch.put("t", "id,ts,note 1,6,new").succeeds();
        scratch.run("upgrade t --to 8").ends(2, &["which payload class"]);
        let refused = scratch.put("t", "id,ts,note 1,2,late");
        refused.ends(2, &["key \"1\" comes with a lower ordering value"]);
        scratch
            .put(&format!("t --set {PAYLOAD}=org.apache.hudi.common.model.{class}"), "id,ts,note 1,2,late")
            .succeeds();
        assert_eq!(scratch.csv("t"), expected);
        scratch.run(&refused.advice()).ends(2, &["CLASS"]);
        scratch.run(&refused.advice().replace("CLASS", class)).succeeds();
        scratch.put("t", "id,ts,note 1,2,late").succeeds();
        assert_eq!(scratch.csv("t"), expected);
        scratch.run(&format!("alter t --set {PAYLOAD}=other")).ends(2, &["fixed"]);
        scratch.run("upgrade t --to 8").succeeds();
    }
}

#[test]
fn a_delete_of_change_capture_is_not_stored_as_a_row() {
    let scratch = without_stated_rule("Op,id,ts I,1,5 I,2,5 I,3,5");
    let refused = scratch.put("t", "Op,id,ts D,1,6");
    refused.ends(2, &["AWSDmsAvroPayload"]);
    let class = "org.apache.hudi.common.model.AWSDmsAvroPayload";
    scratch.put(&format!("t --set hoodie.datasource.write.payload.class={class}"), "Op,id,ts D,1,6").succeeds();
    scratch.run(&refused.advice()).succeeds();
    scratch.put("t", "Op,id,ts D,2,6").succeeds();
    assert_eq!(scratch.csv("t"), "I,3,5");
}

#[test]
fn the_ordering_field_ranks_the_rows_of_one_write_under_hudis_default_class() {
    let scratch = without_stated_rule("id,ts,note 1,5,old");
    let class = format!("t --set {PAYLOAD}=org.apache.hudi.common.model.OverwriteWithLatestAvroPayload");
    scratch.put(&class, "id,ts,note 1,3,greater 1,2,later").succeeds();
    assert_eq!(scratch.csv("t"), "1,3,greater");
}

#[test]
fn a_metadata_table_that_a_compaction_has_passed_by_is_built_anew() {
    let scratch = Scratch::new();
    scratch.put(&format!("{VERSION_6} --type mor"), "id,ts 1,1").succeeds();
    scratch.put("t", "id,ts 1,2").succeeds();
    let folders = ["t/.hoodie", "t/.hoodie/metadata/.hoodie", "t/.hoodie/metadata/files"];
    let before = folders.map(|folder| names_in(&scratch, folder));
    scratch.run("compact t").succeeds();
    for (folder, before) in folders.iter().zip(before) {
        let is_ours = |name: &String| folder.contains("metadata") || name.starts_with("drawstring-");
        for name in names_in(&scratch, folder).into_iter().filter(|name| !before.contains(name) && is_ours(name)) {
            fs::remove_file(scratch.path(&format!("{folder}/{name}"))).unwrap();
        }
    }
    scratch.run("check t").ends(1, &[]);
    scratch.put("t", "id,ts 2,1").ends(0, &["is built anew"]);
    assert!(!scratch.put("t", "id,ts 3,1").succeeds().stderr().contains("anew"));
    scratch.run("check t").succeeds();
    assert_eq!(scratch.csv("t --read-optimized"), "1,2 2,1 3,1");
}

/// The operation, id and ordering value of each record in the files of the newest commit.
fn last_changes(scratch: &Scratch) -> String {
    let timeline = scratch.report("timeline t");
    let time = text(&timeline.as_array().unwrap().last().unwrap()["requested"]).to_owned();
    let files = scratch.data_files("t").into_iter().filter(|name| name.replace('-', "").contains(&time));
    let mut changes = Vec::new();
    for report in files.map(|name| scratch.report(&format!("inspect t/{name}"))) {
        let blocks = report["blocks"].as_array().cloned().unwrap_or_else(|| vec![report]);
        for row in blocks.iter().flat_map(|block| block["records"].as_array()).flatten() {
            changes.push(format!("{}{}@{}", text(&row["_hoodie_operation"]), row["id"], row["ts"]));
        }
    }
    changes.join(" ")
}

#[test]
fn a_changelog_stays_one_without_its_option() {
    for version in [6, 8] {
        let scratch = Scratch::new();
        let options = format!("--set hoodie.table.version={version} --set hoodie.allow.operation.metadata.field=true");
        scratch.put(&format!("t --type mor --key id --ordering ts {options}"), "id,ts 1,5 2,5 3,5").succeeds();
        scratch.run("alter t --set hoodie.compact.inline=false").succeeds();
        scratch.put("t", "id,ts 1,6 2,4").succeeds();
        assert_eq!(last_changes(&scratch), "-U1@5 U1@6");
        scratch.put("t --op delete", "id 2").succeeds();
        assert_eq!(last_changes(&scratch), "D2@5");
        scratch.put("t", "id,ts 2,4 3,4").succeeds();
        assert_eq!(scratch.csv("t"), "1,6 3,5");
        scratch.put("t", "id,ts 2,7").succeeds();
        assert_eq!(last_changes(&scratch), "I2@7");
        scratch.run("compact t").succeeds();
        assert_eq!(last_changes(&scratch), "I1@6 I2@7 I3@5");
        scratch.put("t", "id,ts 3,8").succeeds();
        assert_eq!(last_changes(&scratch), "-U3@5 U3@8");
        assert_eq!(scratch.csv("t"), "1,6 2,7 3,8");
        scratch.run("check t").succeeds();
    }
}
