//! Reports, known failures, choosing traces, and export.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Scratch, corpus, source};

const FAILS: &str = "reader-task-retry-leaves-stray-file";
const PASSES: &str = "reader-first-write-pending";
const UNSUPPORTED: &str = "writer-stale-delete-wins";
const MARKUP: &str = "<script>\"&\u{1b}[2J";

/// It calls itself `name`, and passes `PASSES`.
fn adapter(scratch: &Scratch, name: &str) -> &'static str {
    scratch.save("error.json", &format!("{}\n", json!({"error": MARKUP})));
    scratch.reader(name, r#"case $request in *stray*) cat error.json;; *) echo '{"rows": [["p", "b", 2, 2]]}';; esac"#)
}

#[test]
fn every_report_has_the_verdicts_and_keeps_an_adapters_words_as_text() {
    let scratch = Scratch::new();
    let flags = format!("{FAILS} {PASSES} {UNSUPPORTED} --adapter drawstring --junit out.xml --html out.html");
    let ran = scratch.conform(adapter(&scratch, MARKUP), &flags);
    assert_eq!(ran.status, 1);
    assert!(ran.stdout.starts_with(&format!("FAIL  {FAILS} step 2")), "{}", ran.stdout);
    assert!(ran.stdout.contains("1 pass, 1 fail, 1 unsupported") && ran.stdout.contains("3 pass, 0 fail"));
    let (junit, html) = (scratch.load("out.xml"), scratch.load("out.html"));
    assert!(junit.contains(r#"tests="3" failures="1" skipped="1""#), "{junit}");
    assert_eq!(["<testsuite ", "<testcase ", "<failure "].map(|tag| junit.matches(tag).count()), [2, 6, 1]);
    assert_eq!(["pass", "fail", "unsupported"].map(|it| html.matches(&format!("class=\"{it}\"")).count()), [4, 1, 1]);
    for page in [&junit, &html] {
        assert!(!page.contains("<script") && page.contains("failed with &#60;script&#62;&#34;&#38;"), "{page}");
    }
    assert!([&ran.stdout, &junit, &html].iter().all(|text| !text.contains('\u{1b}')));
    assert!(scratch.outcomes(adapter(&scratch, "fake"), FAILS)[0]["detail"].as_str().unwrap().contains(MARKUP));
}

#[test]
fn known_failures_must_fail_and_no_others_may() {
    let scratch = Scratch::new();
    let run = |known: String| {
        scratch.save("known.txt", &known);
        scratch.conform(adapter(&scratch, "fake"), &format!("{FAILS} {PASSES} --known-failures known.txt"))
    };
    assert_eq!(run(format!("# why\n{FAILS} # and why not\n")).status, 0);
    assert_eq!(run(format!("[other]\n{PASSES}\n[fake]\n{FAILS}\n")).status, 0);
    assert_eq!(run(format!("[other]\n{FAILS}\n")).status, 1);
    let ran = run(format!("{FAILS} {PASSES}"));
    assert!(ran.status == 1 && ran.stdout.contains(&format!("NO LONGER FAILS {PASSES}")), "{}", ran.stdout);
}

#[test]
fn traces_are_chosen_by_rule_by_id_or_by_file() {
    let scratch = Scratch::new();
    let first = source("spec-traces/reader.jsonl").lines().next().unwrap().to_owned();
    scratch.save("mine.json", &first.replace(PASSES, "mine"));
    let outcomes = scratch.outcomes("drawstring", "Q5 reader-version-6-d mine.json");
    let ids: Vec<&Value> = outcomes.iter().map(|outcome| &outcome["id"]).collect();
    assert_eq!(ids, ["reader-changes-of-overwrite", "reader-version-6-decimal", "mine"]);
    let spoilt = [
        ("\"version\":1", "\"version\":2"),
        (PASSES, "../up"),
        ("\"wrote\":[1]", "\"wrote\":[9]"),
        ("\"p\"", "\"..\""),
    ];
    for (right, wrong) in spoilt {
        scratch.save("bad.json", &first.replace(right, wrong));
        assert_eq!(scratch.conform("drawstring", "bad.json").status, 2, "{wrong}");
    }
    assert_eq!(scratch.conform("drawstring", "Z9").status, 2);
}

#[test]
fn exported_tables_read_as_their_files_of_rows_say() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(["conform", "export", "out"]).status, 0);
    let readers = corpus().into_iter().filter(|trace| trace.id.starts_with("reader-"));
    assert_eq!(std::fs::read_dir(scratch.path("out")).unwrap().count(), 2 * readers.count());
    for id in ["reader-escaped-partition", "reader-version-6-pending-compaction", "reader-renamed-column"] {
        let expected: Value = serde_json::from_str(&scratch.load(&format!("out/{id}.json"))).unwrap();
        for case in expected["queries"].as_array().unwrap() {
            let since = case["query"]["since"].as_str().map(|time| format!("--since {time}")).unwrap_or_default();
            let line = format!("read out/{id} --columns part,key,ord,val --format jsonl {since}");
            let rows: BTreeSet<String> = scratch.run(line.split_whitespace()).stdout.lines().map(Into::into).collect();
            assert_eq!(rows, case["allowed"][0]["rows"].as_array().unwrap().iter().map(Value::to_string).collect());
        }
    }
    assert_eq!(scratch.run(["conform", "export", "out"]).status, 2, "it overwrites no table");
}
