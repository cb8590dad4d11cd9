//! `docs/spec.md` against the model and the corpus.

use std::collections::BTreeSet;

use drawstring_oracle::check::Cause;
use regex_lite::Regex;

use crate::support::{corpus, source};

/// Each rule's number and row.
fn rules() -> Vec<(String, String)> {
    let row = Regex::new(r"(?m)^\| ([A-Z][0-9]+) \|.*$").unwrap();
    row.captures_iter(&source("docs/spec.md")).map(|found| (found[1].to_owned(), found[0].to_owned())).collect()
}

/// The rules about what is logged or remembered, version 6, changes, merges, columns, serializability, followers and restores past archival are Drawstring's own.
fn traced_rules() -> impl Iterator<Item = (String, String)> {
    rules().into_iter().filter(|(number, _)| {
        !number.starts_with(['L', 'V']) && !["M6", "M7", "M8", "W6", "W7", "C8", "Q6", "S7"].contains(&&**number)
    })
}

#[test]
fn traces_test_every_rule_and_name_no_other() {
    let stated: BTreeSet<String> = traced_rules().map(|(number, _)| number).collect();
    assert_eq!(stated, corpus().into_iter().flat_map(|trace| trace.rules).collect());
    assert_eq!(Cause::ALL.iter().find(|cause| !stated.contains(cause.rule())), None);
}

#[test]
fn each_rule_links_to_functions_that_exist() {
    let link = Regex::new(r"\[`(\w+)`\]\(\.\./([^)]+)\)").unwrap();
    for (number, row) in rules() {
        assert!(row.contains("](../model/") && row.contains("](../engine/"), "{number} lacks a link");
        for (_, [function, path]) in link.captures_iter(&row).map(|found| found.extract()) {
            let text = source(path);
            assert!(
                ['(', '<'].iter().any(|next| text.contains(&format!("fn {function}{next}"))),
                "{number}: {function}"
            );
        }
    }
}

#[test]
fn each_rule_names_traces_that_test_it() {
    let (id, corpus) = (Regex::new(r"`((?:reader|writer|concurrent)-[a-z0-9-]+)`").unwrap(), corpus());
    for (number, row) in traced_rules() {
        assert!(id.is_match(&row), "{number} names no trace");
        for (_, [id]) in id.captures_iter(&row).map(|found| found.extract()) {
            assert!(corpus.iter().any(|trace| trace.id == id && trace.rules.contains(&number)), "{number}: {id}");
        }
    }
    for (_, [id]) in id.captures_iter(&source("docs/conformance.md")).map(|found| found.extract()) {
        assert!(corpus.iter().any(|trace| trace.id == id), "conformance.md names {id}");
    }
}
