//! Results as text, JUnit and an HTML matrix.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::run::{Outcome, Verdict};
use super::trace::word;

/// The outcomes of one adapter.
#[derive(Clone, Debug, Serialize)]
pub struct Results {
    pub adapter: String,
    pub outcomes: Vec<Outcome>,
}

impl Results {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.verdict == verdict).count()
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [pass, fail, unsupported, limit] =
            [Verdict::Pass, Verdict::Fail, Verdict::Unsupported, Verdict::Limit].map(|v| self.count(v));
        write!(
            f,
            "{}: {pass} pass, {fail} fail, {unsupported} unsupported, {limit} at a limit of the protocol",
            self.adapter
        )
    }
}

/// The traces that are expected to fail: ids between spaces or lines, and `#` starts a comment. After a line `[NAME]` they are
/// expected only of the adapter with that name.
#[derive(Clone, Debug, Default)]
pub struct KnownFailures(BTreeSet<(Option<String>, String)>);

impl KnownFailures {
    pub fn parse(text: &str) -> Self {
        let (mut known, mut adapter) = (Self::default(), None);
        for line in text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('#').next()).map(str::trim)
        {
            match line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                Some(name) => adapter = Some(name.to_owned()),
                None => known.0.extend(line.split_whitespace().map(|id| (adapter.clone(), id.to_owned()))),
            }
        }
        known
    }

    /// Whether it fails without being listed, or is listed and no longer fails.
    pub fn is_surprised_by(&self, adapter: &str, outcome: &Outcome) -> bool {
        let is_listed =
            [None, Some(adapter.to_owned())].into_iter().any(|by| self.0.contains(&(by, outcome.id.clone())));
        is_listed != (outcome.verdict == Verdict::Fail)
    }
}

/// What an adapter prints stays text, in XML and in HTML.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(c)),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

/// A limit of the protocol counts as skipped.
pub fn junit(all: &[Results]) -> String {
    let suite = |results: &Results| {
        let name = escaped(&results.adapter);
        let case = |outcome: &Outcome| {
            let body = match (outcome.verdict, escaped(&outcome.detail)) {
                (Verdict::Pass, _) => String::new(),
                (Verdict::Fail, detail) => format!(r#"<failure message="{detail}"/>"#),
                (verdict, detail) => format!(r#"<skipped message="{}: {detail}"/>"#, word(verdict)),
            };
            format!("    <testcase classname=\"{name}\" name=\"{}\">{body}</testcase>\n", escaped(&outcome.id))
        };
        let (tests, failures, cases) = (
            results.outcomes.len(),
            results.count(Verdict::Fail),
            results.outcomes.iter().map(case).collect::<String>(),
        );
        let skipped = tests - failures - results.count(Verdict::Pass);
        format!(
            "  <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{failures}\" skipped=\"{skipped}\">\n{cases}  </testsuite>\n"
        )
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{}</testsuites>\n",
        all.iter().map(suite).collect::<String>()
    )
}

const PAGE_HEAD: &str = "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Hudi conformance</title>\n<style>\
    body{font:14px system-ui;margin:2em}table{border-collapse:collapse}th{position:sticky;top:0;background:#fff}\
    td,th{border:1px solid #ccc;padding:.3em .6em;text-align:left;vertical-align:top;max-width:36em;overflow-wrap:anywhere}\
    .pass{background:#dff5df}.fail{background:#fbdcdc}.limit{background:#fdf1c9}.unsupported{background:#eee}</style>\n";

/// A row for each trace and a column for each adapter. All must have run the same traces.
pub fn html(all: &[Results]) -> String {
    let cell = |outcome: &Outcome| match (word(outcome.verdict), escaped(&outcome.detail)) {
        (verdict, detail) if detail.is_empty() => format!("<td class=\"{verdict}\">{verdict}</td>"),
        (verdict, detail) => {
            format!("<td class=\"{verdict}\"><details><summary>{verdict}</summary>{detail}</details></td>")
        }
    };
    let row = |(index, first): (usize, &Outcome)| {
        let cells: String = all.iter().filter_map(|results| results.outcomes.get(index)).map(cell).collect();
        let rules = escaped(&Vec::from_iter(first.rules.clone()).join(" "));
        format!("<tr><td>{}</td><td>{rules}</td>{cells}</tr>\n", escaped(&first.id))
    };
    let totals: String = all.iter().map(|results| format!("<li>{}</li>", escaped(&results.to_string()))).collect();
    let heads: String = all.iter().map(|results| format!("<th>{}</th>", escaped(&results.adapter))).collect();
    let rows: String = all.iter().take(1).flat_map(|results| results.outcomes.iter().enumerate()).map(row).collect();
    format!(
        "{PAGE_HEAD}<h1>Hudi conformance</h1><ul>{totals}</ul>\n<table><tr><th>Trace</th><th>Rules</th>{heads}</tr>\n{rows}</table></html>\n"
    )
}
