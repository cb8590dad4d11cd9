//! Text input as people save it.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Scratch, column};

const CLEAN: &str = "id,name,price,day,ok,zip\n1,Zoë,1234.5,2024-03-05,true,01234\n2,\"a, b\",-7,2024-03-15,false,\n";

fn clean_rows() -> Value {
    json!([
        {"id": 1, "name": "Zoë", "price": 1234.5, "day": "2024-03-05", "ok": true, "zip": "01234"},
        {"id": 2, "name": "a, b", "price": -7.0, "day": "2024-03-15", "ok": false, "zip": null},
    ])
}

fn with_delimiter(delimiter: &str) -> String {
    CLEAN.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ")
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// The rows of a new table made from `input`.
fn loaded(input: impl AsRef<[u8]>, flags: &str) -> Value {
    let scratch = Scratch::new();
    scratch.feed(&format!("write t - --key id {flags}"), input).succeeds();
    scratch.rows("t")
}

#[test]
fn resaved_files_give_the_same_table() {
    let pretty = serde_json::to_string_pretty(&clean_rows()).unwrap();
    let lines = format!("{}\n\n{}", clean_rows()[0], clean_rows()[1]);
    let variants: Vec<Vec<u8>> = vec![
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        CLEAN.replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{}", with_delimiter("\t")), u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        with_delimiter(";").into(),
        format!("sep=|\n{}", with_delimiter("|")).into(),
        with_delimiter(", ").into(),
        CLEAN.replace('\n', "\n\n  \n,,,,,\n").into(),
        CLEAN.replace('\n', ",\n").into(),
        format!("\"Orders\" of March,,,,,\nExported,2024-04-01\n\n{CLEAN}").into(),
        format!("```csv\n{CLEAN}```\n").into(),
        CLEAN.replacen("\n2,", "\nid,name,price,day,ok,zip\n2,", 1).into(),
        CLEAN.replace("2024-03-05", "05/03/2024").replace("2024-03-15", "15/03/2024").replace("true", "TRUE").into(),
        "\"id\",\"name\",\"price\",\"day\",\"ok\",\"zip\"\n\"1\",\"Zoë\",\"1.2345E+3\",\"5 Mar 2024\",\"true\",\"01234\"\n\
         \"2\",\"a, b\",\"-7\",\"2024/03/15\",\"false\",\"\""
            .into(),
        gzip(CLEAN),
        pretty.into(),
        utf16(&format!("\u{feff}{lines}"), u16::to_le_bytes),
        lines.into(),
    ];
    for variant in variants {
        assert_eq!(loaded(&variant, ""), clean_rows(), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn an_existing_table_decides_names_and_types() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key ID", CLEAN).succeeds();
    scratch.feed("write t -", "ZIP,Ok ,Day,PRICE,Name,Id\n90210,no,2024-01-02,3,17,3.0\n").succeeds();
    scratch.feed("write t -", r#"{"zip": 1, "ID": "4", "price": "2.5"}"#).ends(0, &["null", "name, day, ok"]);
    let rows = scratch.rows("t");
    assert_eq!(rows[2], json!({"id": 3, "name": "17", "price": 3.0, "day": "2024-01-02", "ok": false, "zip": "90210"}));
    assert_eq!(rows[3], json!({"id": 4, "name": null, "price": 2.5, "day": null, "ok": null, "zip": "1"}));
}

#[test]
fn new_columns_are_added_unless_declined() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", "id,a\n1,5\n").succeeds();
    scratch.feed("write t - --ignore-new-columns", "id,a,b\n2,6,x\n").succeeds();
    scratch.feed("write t -", "Unit price (€),id,a\n1.5,3,7\n").ends(0, &["Unit_price (double) is new"]);
    scratch.feed("write t - --null-missing-columns", "id,a\n4,0.5\n").ends(2, &["line 2, column a", "--column-type"]);
    scratch.feed("write t - --column-type a=double --null-missing-columns", "id,a\n4,0.5\n").succeeds();
    let rows = scratch.rows("t");
    assert_eq!(rows[2], json!({"id": 3, "a": 7.0, "Unit_price": 1.5}));
    assert_eq!(column(&rows, "a"), json!([5.0, 6.0, 7.0, 0.5]));
}

#[test]
fn inference_loses_nothing() {
    for (values, expected) in [
        (["007", "12"], json!(["007", "12"])),
        (["12345678901234567890", "1"], json!(["12345678901234567890", "1"])),
        (["9007199254740993", "1"], json!([9007199254740993i64, 1])),
        (["9007199254740993", "0.5"], json!(["9007199254740993.0", "0.5"])),
        (["0.1234567890123456789", "1"], json!(["0.1234567890123456789", "1.0000000000000000000"])),
        (["+4712345678", "4712345679"], json!(["+4712345678", "4712345679"])),
        (["12E3", "4E1"], json!(["12E3", "4E1"])),
        (["NA", "NO"], json!(["NA", "NO"])),
        (["n/a", "3"], json!([null, 3])),
        (["NaN", "3"], json!(["NaN", 3.0])),
        (["\"\"", "\" x \""], json!(["", " x "])),
        (["1.2.24", "1.3.24"], json!(["1.2.24", "1.3.24"])),
        (
            ["2024-03-05", "2024-03-05T11:37:08.5+05:30"],
            json!(["2024-03-05T00:00:00.000000", "2024-03-05T06:07:08.500000"]),
        ),
    ] {
        let rows = loaded(format!("id,v\n1,{}\n2,{}\n", values[0], values[1]), "");
        assert_eq!(column(&rows, "v"), expected, "{values:?}");
    }
}

#[test]
fn keys_that_are_equal_only_as_numbers_stay_apart() {
    assert_eq!(loaded("id\n1.1\n1.10\n", ""), json!([{"id": "1.1"}, {"id": "1.10"}]));
}

#[test]
fn inference_sees_the_last_row_of_the_last_file() {
    let scratch = Scratch::new();
    scratch.save("in/a.csv", (0..9000).fold("id,v,w\n".to_owned(), |text, id| text + &format!("{id},1,1\n")));
    scratch.save("in/b.jsonl", r#"{"id": 9000, "v": 0.5, "w": "x"}"#);
    scratch.run("write t in --key id").ends(0, &["b.jsonl: line 1, column w: \"x\" makes the column text"]);
    assert_eq!(
        scratch.rows("t --where id>8998"),
        json!([{"id": 8999, "v": 1.0, "w": "1"}, {"id": 9000, "v": 0.5, "w": "x"}])
    );
}

#[test]
fn folders_give_their_files_and_their_partition_values() {
    let scratch = Scratch::new();
    scratch.save("in/year=2023/city=a%2Fb/part.csv", "id\n1\n");
    scratch.save("in/year=2024/city=__HIVE_DEFAULT_PARTITION__/part.JSON", r#"[{"id": 2}]"#);
    scratch.save("in/_SUCCESS", "");
    scratch.save("in/notes.md", "id\n3\n");
    scratch.run("write t in --key id").ends(0, &["notes.md: left out"]);
    assert_eq!(
        scratch.rows("t"),
        json!([{"id": 1, "year": 2023, "city": "a/b"}, {"id": 2, "year": 2024, "city": null}])
    );
    scratch.run("write copy t").ends(2, &["is a Hudi table"]);
}

#[test]
fn nested_json_keeps_its_shape() {
    let input = "{\"id\":1,\"at\":{\"x\":1},\"tags\":[[1],[]],\"big\":123456789012345678901234567890}\n\
                 {\"id\":2,\"at\":{\"y\":\"\\ud83d\\ude00\",\"x\":0.5},\"tags\":null,}";
    let expected = json!([
        {"id": 1, "at": {"x": 1.0, "y": null}, "tags": [[1], []], "big": "123456789012345678901234567890"},
        {"id": 2, "at": {"x": 0.5, "y": "😀"}, "tags": null, "big": null},
    ]);
    assert_eq!(loaded(input, ""), expected);
}

#[test]
fn what_is_ambiguous_names_the_flag_that_settles_it() {
    let cases: [(&[u8], &str, Value); 10] = [
        (b"id,v\n1,01/02/2024\n", "--date-order dmy", json!(["2024-02-01"])),
        (b"id,v\n1,1/2/24\n", "--date-order mdy", json!(["2024-01-02"])),
        (b"id;v\n1;1.234,5\n2;7\n", "--decimal-comma", json!([1234.5, 7.0])),
        (b"id;v\n1;1.234\n", "--decimal-comma", json!([1234])),
        (b"id,v\n1,\"1,234\"\n2,(5)\n", "--decimal-point", json!([1234, -5])),
        (b"id,v\n1,\"1,2\"\n", "--column-type v=string", json!(["1,2"])),
        (b"id,v\n1,Zo\xeb\n", "--encoding windows-1252", json!(["Zoë"])),
        (b"id,v\n1,5\nTotal,5\n", "--skip-footer 1", json!([5])),
        (b"id,v\nno.,kg\n1,5\n2,6\n", "--skip-rows 1", json!([5, 6])),
        (b"1,5\n2,6\n", "--header id,v", json!([5, 6])),
    ];
    for (input, flags, expected) in cases {
        let scratch = Scratch::new();
        scratch.feed("write t - --key id", input).ends(2, &["stdin: line", flags.split(' ').next().unwrap()]);
        assert!(!scratch.path("t").exists());
        assert_eq!(column(&loaded(input, flags), "v"), expected, "{flags}");
    }
}

#[test]
fn times_without_an_offset_are_in_the_given_zone() {
    let rows = loaded("id,v\n1,2024-07-01 12:00\n2,2024-07-01 12:00Z\n", "--timezone Europe/Berlin");
    assert_eq!(column(&rows, "v"), json!(["2024-07-01T10:00:00.000000", "2024-07-01T12:00:00.000000"]));
    let repeated = "id,v\n1,2024-10-27 02:30\n";
    Scratch::new().feed("write t - --timezone Europe/Berlin", repeated).ends(2, &["line 2, column v", "clock change"]);
}

#[test]
fn a_bad_row_is_named_and_nothing_is_committed() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", CLEAN).succeeds();
    let good = "id,name,price,day,ok,zip\r\n5,\"two\r\nlines\",1,2024-01-01,true,1\r\n";
    for (name, content, message) in [
        ("a.csv", format!("{good}6,x,12 kg,,,\n"), "a.csv: line 4, column price: \"12 kg\" is not a number"),
        ("a.csv", format!("{good}6,x,1,45356,,\n"), "line 4, column day: \"45356\" is a number"),
        ("a.csv", format!("{good}6,x,1,2024-02-30,,\n"), "line 4, column day"),
        (
            "a.csv",
            format!("{good}99999999999999999999,x,1,,,\n"),
            "line 4, column id: \"99999999999999999999\" is out of",
        ),
        ("a.csv", format!("{good},x,1,,,\n"), "line 4, column id: the record key is empty"),
        ("a.csv", format!("{good}6,x,1\n"), "line 4: the row has 3 fields and the header 6"),
        ("a.csv", format!("{good}6,x,y,1,,,2\n"), "line 4: the row has 7 fields"),
        ("a.csv", format!("{good}6,\"x,1,,,\n7,y,1,,,\n"), "line 4: a quote is opened and never closed"),
        ("a.csv", "id,name,NAME\n1,a,b\n".into(), "name the same column"),
        ("a.csv", "id,name,price,day\n1,x,1,\n".into(), "lacks the table's columns ok, zip; `write --partial` keeps"),
        ("a.csv", "name,price\nx,1\n".into(), "there is no column id"),
        ("a.jsonl", "{\"id\":5}\n{\"id\":6,\"ok\":[1]}\n".into(), "a.jsonl: line 2, column ok"),
        ("a.jsonl", "{\"id\":5}\n{\"id\":6,\"id\":7}\n".into(), "line 2, column id: the object gives it twice"),
        ("a.jsonl", "{\"id\":5}\n{\"id\":6,\"na".into(), "line 2: not valid JSON"),
        ("a.json", "[{\"id\":5},\n".into(), "found the end of the file"),
        ("a.json", format!("{{\"id\":{}", "[".repeat(100_000)), "nested more than"),
        ("a.csv", "PK\u{3}\u{4}".into(), "save the sheet as CSV"),
    ] {
        scratch.save(name, content);
        scratch.run(&format!("write t {name}")).ends(2, &[message]);
    }
    assert_eq!(scratch.rows("t"), clean_rows());
    assert_eq!(scratch.timeline("t").iter().filter(|instant| instant.starts_with("commit")).count(), 1);
}

#[test]
fn bad_or_empty_first_input_leaves_no_table() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", "id,v\n1,a\n,b\n").ends(2, &["line 3, column id"]);
    scratch.feed("write t - --key id --column-type v=int", "id,v\n1,a\n").ends(2, &["line 2, column v"]);
    scratch.feed("write t - --key id --ordering when", "id,v\n1,a\n").ends(2, &["no column when"]);
    scratch.feed("write t - --key id", "id,v\n").ends(2, &["no rows"]);
    scratch.feed("write t - --key id", "").ends(2, &["empty"]);
    assert!(!scratch.path("t").exists());
}

#[test]
fn an_empty_export_does_not_empty_the_table() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id", CLEAN).succeeds();
    scratch.feed("write t - --op insert-overwrite-table", "").ends(2, &["empty"]);
    assert_eq!(scratch.rows("t"), clean_rows());
}

#[test]
fn no_partition_value_leaves_its_folder() {
    for value in ["../x", ".hoodie", "/x", "a/../../x"] {
        let scratch = Scratch::new();
        let ran = scratch.feed("write deep/t - --key id --partition-by p", format!("id,p\n1,{value}\n"));
        ran.ends(2, &[value]);
        assert!(!scratch.path("deep/x").exists(), "{value}");
    }
}
