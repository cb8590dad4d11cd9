//! The files of change feeds, under the payload classes that go with them.

use crate::support::Scratch;

const CLASS: &str = "--set hoodie.datasource.write.payload.class=org.apache.hudi.common.model";

#[test]
fn a_delete_marker_counts_in_any_letter_case() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        scratch.put(&format!("t --type {kind} --key id {CLASS}.AWSDmsAvroPayload"), "op,id,v I,1,a I,2,b").succeeds();
        scratch.put("t", "OP,id,v D,1,").succeeds();
        assert_eq!(scratch.csv("t"), "I,2,b");
    }
}

#[test]
fn a_delete_marker_is_neither_ignored_as_new_nor_needed_in_a_full_load() {
    for (rule, marker, delete) in
        [(format!("{CLASS}.AWSDmsAvroPayload"), "Op", "D"), (String::new(), "_hoodie_is_deleted", "true")]
    {
        let scratch = Scratch::new();
        scratch.put(&format!("t --key id {rule}"), "id,v 1,a 2,b").succeeds();
        scratch.put("t --ignore-new-columns", &format!("id,v,{marker} 1,,{delete} 2,c,")).succeeds();
        scratch.put("t", "id,v 3,d").succeeds();
        assert_eq!(scratch.csv("t --columns id,v"), "2,c 3,d");
    }
}

#[test]
fn a_full_load_comes_before_the_changes_in_its_folder() {
    let scratch = Scratch::new();
    scratch.save("in/LOAD00000001.csv", "id,v\n1,a\n2,b\n");
    scratch.save("in/20240101-1.csv", "Op,id,v\nD,1,\nU,2,c\n");
    scratch.run(&format!("write t in --key id {CLASS}.AWSDmsAvroPayload")).succeeds();
    assert_eq!(scratch.csv("t --columns id,v"), "2,c");
}

#[test]
fn an_upsert_may_leave_out_what_nulls_would_not_erase_but_not_its_partition() {
    let scratch = Scratch::new();
    let layout = format!("t --key id --partition-by p --ordering ts {CLASS}.PartialUpdateAvroPayload");
    scratch.put(&layout, "id,p,ts,name,city 1,x,5,Ann,Rome").succeeds();
    scratch.put("t", "id,p,ts,city 1,x,7,Oslo").succeeds();
    scratch.put("t", "id,ts,city 1,8,Bonn").ends(2, &["no column p"]);
    assert_eq!(scratch.csv("t"), "1,x,7,Ann,Oslo");
    assert_eq!(scratch.report("describe t")["merge_rule"], "the greater ts wins; nulls take the loser's values");
}

#[test]
fn the_order_of_lines_does_not_decide_what_fills_an_unavailable_value() {
    let (scratch, header) = (Scratch::new(), "_change_operation_type,_event_lsn,id,bio");
    scratch
        .put(&format!("t --key id {CLASS}.debezium.PostgresDebeziumAvroPayload"), &format!("{header} c,1,1,old"))
        .succeeds();
    scratch.put("t", &format!("{header} u,3,1,__debezium_unavailable_value u,2,1,new")).succeeds();
    assert_eq!(scratch.csv("t"), "u,3,1,new");
}

#[test]
fn a_place_in_the_binary_log_is_no_number() {
    let (scratch, header) = (Scratch::new(), "_change_operation_type,_event_seq,id");
    let layout = format!("t --key id {CLASS}.debezium.MySqlDebeziumAvroPayload");
    scratch.put(&layout, "__op,_event_seq,id d,1.900,1").ends(2, &["_change_operation_type"]);
    scratch.put(&layout, &format!("{header} c,1.900,1")).succeeds();
    scratch.put("t", &format!("{header} u,1.1000,1")).succeeds();
    assert_eq!(scratch.csv("t"), "u,1.1000,1");
    scratch.run("upgrade t --to 9").ends(2, &["_event_bin_file"]);
}

#[test]
fn a_class_in_the_wrong_package_is_named_rightly() {
    let line = format!("t --key id {CLASS}.PostgresDebeziumAvroPayload");
    Scratch::new().put(&line, "id 1").ends(2, &["model.debezium.PostgresDebeziumAvroPayload"]);
}
