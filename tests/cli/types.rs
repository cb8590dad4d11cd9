//! A column's type comes from its first values, and its schema holds on both table types.

use serde_json::json;

use crate::support::Scratch;

const BUCKETS: &str = "--type mor --set hoodie.index.type=BUCKET --set hoodie.bucket.index.num.buckets=2";
const NON_BLOCKING: &str = "--set hoodie.write.concurrency.mode=NON_BLOCKING_CONCURRENCY_CONTROL";

#[test]
fn a_column_of_nulls_or_empty_lists_takes_the_first_type_that_comes() {
    let blank =
        |id| json!({"id": id, "p": id % 2, "n": null, "s": null, "t": null, "a": [], "in": {"x": null, "l": [[]]}});
    let full =
        json!({"id": 3, "p": 1, "n": 5, "s": {"k": true}, "t": "a", "a": [{"k": 1}], "in": {"x": 2.5, "l": [[1]]}});
    let non_blocking = format!("{BUCKETS} {NON_BLOCKING}");
    let dropping = "--set hoodie.datasource.write.drop.partition.columns=true";
    for options in ["", "--type mor --set hoodie.table.cdc.enabled=true", BUCKETS, &non_blocking, dropping] {
        let scratch = Scratch::new();
        for row in [blank(1), blank(2), blank(2), blank(3), full.clone(), blank(4)] {
            scratch.feed(&format!("write t - --key id --partition-by p {options}"), row.to_string()).succeeds();
        }
        let rows = json!([blank(1), blank(2), full, blank(4)]);
        assert_eq!(scratch.rows("t"), rows, "{options}");
        assert_eq!(scratch.rows("t --since earliest"), rows, "{options}");
        assert_eq!(scratch.csv("t --columns id --where n>4"), "3");
        scratch.feed("write t -", json!({"id": 5, "p": 1, "n": "five"}).to_string()).ends(2, &["type is long"]);
        scratch.run("check t").succeeds();
    }
}

#[test]
fn a_first_type_follows_its_column_through_an_alteration_that_is_made_whole_or_not_at_all() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", r#"{"id": 1, "a": null, "b": 2}"#).succeeds();
    let before = scratch.timeline("t");
    for refused in [
        "--drop-column id",
        "--drop-column nothing",
        "--add-column b=long",
        "--rename-column b=_tmp_metadata_row_index",
        "--set hoodie.table.type=x",
        "--set hoodie.table.cdc.enabled=yes",
        "--set hoodie.table.cdc.supplemental.logging.mode=x",
    ] {
        scratch.run(&format!("alter t --column-type a=long {refused}")).ends(2, &[]);
        assert_eq!(scratch.timeline("t"), before, "{refused}");
    }
    scratch
        .run("alter t --rename-column a=c --rename-column b=a --column-type a=string --column-type c=boolean")
        .succeeds();
    scratch.feed("write t -", r#"{"id": 2, "c": true, "a": "x"}"#).succeeds();
    assert_eq!(scratch.rows("t"), json!([{"id": 1, "c": null, "a": "2"}, {"id": 2, "c": true, "a": "x"}]));
}

#[test]
fn csv_gives_an_empty_column_its_type_later_unless_one_was_named() {
    for (options, first, expected) in [
        ("", "", json!(7)),
        ("--column-type n=string", "", json!("7")),
        ("", "NULL", json!(7)),
        ("--null NA", "NA", json!(7)),
    ] {
        let scratch = Scratch::new();
        scratch.put(&format!("t --key id {options}"), &format!("id,n 1,{first}")).succeeds();
        scratch.put("t", "id,n 2,7").succeeds();
        assert_eq!(scratch.rows("t --where id=2")[0]["n"], expected);
    }
    let scratch = Scratch::new();
    scratch.put("t", "id,n 1,NA").ends(2, &["only value", "--null \"NA\"", "n=string"]);
    scratch.feed("write t -", r#"{"id": 1, "s": {}}"#).succeeds();
    scratch.feed("write t -", r#"{"id": 2, "s": {"a": 1}}"#).succeeds();
    assert_eq!(scratch.rows("t"), json!([{"id": 1, "s": null}, {"id": 2, "s": {"a": 1}}]));
}

#[test]
fn text_is_not_rounded_to_fit_a_float_or_a_double() {
    let held = ["0.1", "16777216", "1e30", "1.000000014901161194e-01"];
    for (kind, also_held, rounded) in [
        ("double", ["9007199254740992", "0.12345678901234567"], ["9007199254740993", "0.123456789012345678901"]),
        ("float", ["0.123456789", "0.10000000149011612"], ["16777217", "123456789.123"]),
    ] {
        let (scratch, write) = (Scratch::new(), format!("t --column-type x={kind}"));
        scratch.put(&write, &format!("x {} {}", held.join(" "), also_held.join(" "))).succeeds();
        rounded.iter().for_each(|text| scratch.put("t", &format!("x {text}")).ends(2, &["has more digits"]));
    }
}

#[test]
fn an_enum_holds_on_both_table_types_and_after_its_struct_has_grown() {
    let state = json!({"type": "enum", "name": "state", "symbols": ["on", "off"]});
    let inner = json!({"type": "record", "name": "inner", "fields": [{"name": "all", "type": {"type": "array", "items": state}}]});
    let fields = json!([{"name": "id", "type": "long"}, {"name": "s", "type": ["null", inner]}]);
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        scratch.save("s.avsc", json!({"type": "record", "name": "r", "fields": fields}).to_string());
        let create = format!("write t - --key id --type {kind} --schema s.avsc");
        let wrong = r#"{"id": 1, "s": {"all": ["on", "dim"]}}"#;
        scratch.feed(&create, wrong).ends(2, &["input row 1", "\"dim\" is none of on, off"]);
        scratch.feed(&create, r#"{"id": 1, "s": {"all": ["on"]}} {"id": 2, "s": null}"#).succeeds();
        scratch.feed("write t -", r#"{"id": 1, "s": {"all": ["off"], "more": 1}}"#).succeeds();
        scratch.feed("write t -", wrong).ends(2, &["is none of on, off"]);
    }
}

#[test]
fn names_that_mean_something_to_hudi_do_so_in_any_case_or_are_refused() {
    let scratch = Scratch::new();
    scratch.put("t --key id", "id,_HOODIE_RECORD_KEY,_Hoodie_Is_Deleted 1,x,false 2,y,true").succeeds();
    assert_eq!(scratch.rows("t"), json!([{"id": 1, "_hoodie_is_deleted": false}]));
    for (row, cause) in [
        (json!({"id": 1, "_tmp_metadata_row_index": 1}), "Spark keeps the name"),
        (json!({"id": 1, "a": [{"member0": 1, "member1": "x"}]}), "for a union"),
    ] {
        scratch.feed("write t -", row.to_string()).ends(2, &[cause]);
    }
}

#[test]
fn a_partition_value_that_spark_would_misread_is_refused_unless_it_is_escaped() {
    for (fields, value) in [("p", "09:30"), ("p", "x=y"), ("p", "a%2Fb"), ("p,id", "a/b")] {
        let (scratch, rows) = (Scratch::new(), format!("id,p 1,{value}"));
        let write = format!("t --key id --partition-by {fields}");
        scratch.put(&write, &rows).ends(2, &["Spark would misread", "urlencode"]);
        scratch.put(&format!("{write} --set hoodie.datasource.write.partitionpath.urlencode=true"), &rows).succeeds();
        assert_eq!(scratch.csv("t"), format!("1,{value}"));
    }
    let scratch = Scratch::new();
    scratch.put("t --key id --partition-by p", "id,p 1,__HIVE_DEFAULT_PARTITION__").ends(2, &["reads as null"]);
    scratch.put("t --key id --partition-by p", "id,p 1,50% 2,a/b").succeeds();
}

#[test]
fn a_nested_field_is_widened_by_its_dotted_name() {
    let (scratch, fraction) = (Scratch::new(), r#"{"id": 2, "geo": {"lat": 1.5}}"#);
    scratch.feed("write t - --key id", r#"{"id": 1, "geo": {"lat": 0}}"#).succeeds();
    scratch.feed("write t -", fraction).ends(2, &["column geo.lat", "--column-type"]);
    scratch.feed("write t - --column-type geo.lon=double", fraction).ends(2, &["\"geo.lon\", which is not a column"]);
    scratch.feed("write t - --column-type geo.lat=double", fraction).succeeds();
    assert_eq!(scratch.rows("t"), json!([{"id": 1, "geo": {"lat": 0.0}}, {"id": 2, "geo": {"lat": 1.5}}]));
}
