//! Rows in each output format.

use std::fs;

use serde_json::{Value, json};

use crate::support::Scratch;

const SCHEMA: &str = r#"{"type": "record", "name": "every_type", "fields": [
    {"name": "id", "type": "int"},
    {"name": "text", "type": ["null", "string"]},
    {"name": "single", "type": ["null", "float"]},
    {"name": "money", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}]},
    {"name": "day", "type": ["null", {"type": "int", "logicalType": "date"}]},
    {"name": "moment", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]},
    {"name": "blob", "type": ["null", "bytes"]},
    {"name": "counts", "type": ["null", {"type": "map", "values": ["null", "long"]}]},
    {"name": "tags", "type": ["null", {"type": "array", "items": "string"}]},
    {"name": "at", "type": ["null", {"type": "record", "name": "at", "fields": [{"name": "x", "type": "double"}]}]}
]}"#;

fn every_type() -> Value {
    let row = |id: i32, text: Option<&str>| {
        json!({"id": id, "text": text, "single": null, "money": null, "day": null, "moment": null, "blob": null,
               "counts": null, "tags": null, "at": null})
    };
    json!([
        {"id": 1, "text": " a,\"b\"\n\u{1b}[31m", "single": f64::from(0.1f32), "money": "-1234567890123456789012.50",
         "day": "1969-12-31", "moment": "2024-03-05T06:07:08.123000", "blob": "00ff", "counts": {"k": 1, "n": null},
         "tags": ["x", ""], "at": {"x": "-Infinity"}},
        row(2, Some("")),
        row(3, None),
    ])
}

fn table_of_every_type() -> Scratch {
    let scratch = Scratch::new();
    scratch.save("schema.avsc", SCHEMA);
    scratch.feed("write t - --key id --schema schema.avsc", every_type().to_string()).succeeds();
    scratch
}

#[test]
fn every_format_reads_back_to_the_same_rows() {
    let scratch = table_of_every_type();
    assert_eq!(scratch.rows("t"), every_type());
    for format in ["csv", "tsv", "jsonl", "parquet", "arrow"] {
        scratch.run(&format!("read t --meta --output out.{format}")).succeeds();
        scratch.run(&format!("write file-{format} out.{format} --key id --schema schema.avsc")).succeeds();
        assert_eq!(scratch.rows(&format!("file-{format}")), every_type(), "{format}");

        let piped = scratch.run(&format!("read t --format {format}")).0.stdout;
        scratch.feed(&format!("write pipe-{format} - --key id --schema schema.avsc"), piped).succeeds();
        assert_eq!(scratch.rows(&format!("pipe-{format}")), every_type(), "{format}");
    }
}

#[test]
fn a_table_for_people_is_not_taken_for_rows() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", "id,v\na,x\n").succeeds();
    let shown = scratch.run("read t").text();
    scratch.feed("write t -", shown).ends(2, &["underlines the header", "--skip-rows"]);
    scratch.feed("write t - --skip-rows 1", "id,v\n--,--\nb,y\n").succeeds();
    assert_eq!(scratch.csv("t"), "a,x b,y");
}

#[test]
fn a_table_escapes_control_characters() {
    let shown = table_of_every_type().run("read t --columns id,text").text();
    let expected = [
        r#"| id | text               |"#,
        r#"|----|--------------------|"#,
        r#"|  1 |  a,"b"\n\u{1b}[31m |"#,
        r#"|  2 |                    |"#,
        r#"|  3 | NULL               |"#,
    ];
    assert_eq!(shown.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_failed_read_leaves_the_output_file_as_it_was() {
    let scratch = table_of_every_type();
    let base_file = scratch.report("files t")[0]["base_file"].as_str().unwrap().to_owned();
    let size = fs::metadata(scratch.path(&format!("t/{base_file}"))).unwrap().len();
    scratch.save(&format!("t/{base_file}"), vec![0; size as usize]);
    scratch.save("out/rows.csv", "before");
    scratch.run("read t --output out/rows.csv").ends(4, &[&base_file]);
    assert_eq!(fs::read_to_string(scratch.path("out/rows.csv")).unwrap(), "before");
    assert_eq!(fs::read_dir(scratch.path("out")).unwrap().count(), 1);
}

#[test]
fn a_reader_that_leaves_is_no_failure() {
    let scratch = table_of_every_type();
    for format in ["table", "csv", "jsonl", "parquet", "arrow"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = scratch.command(&format!("read t --format {format}")).stdout(writer).output().unwrap();
        assert_eq!((ran.status.code(), String::from_utf8_lossy(&ran.stderr)), (Some(0), "".into()), "{format}");
    }
}

#[test]
fn inspect_takes_every_file_of_our_timeline() {
    let scratch = Scratch::new();
    scratch.put("t --key id", "id 1").succeeds();
    let files = scratch.data_files("t/.hoodie/timeline");
    assert_eq!(files.len(), 3);
    files.iter().for_each(|file| _ = scratch.run(&format!("inspect t/.hoodie/timeline/{file}")).succeeds());
}
