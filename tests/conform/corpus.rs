//! The committed traces.

use std::collections::{BTreeMap, BTreeSet};

use drawstring_oracle::conform::corpus_files;
use drawstring_oracle::conform::trace::{Class, Trace};
use serde_json::{Value, json};

use crate::support::{corpus, source, typed_text};

#[test]
fn it_is_what_the_model_generates() {
    for (name, text) in corpus_files() {
        let is_fresh = source(&format!("spec-traces/{name}")) == text;
        assert!(is_fresh, "{name} is stale: run `drawstring conform generate spec-traces`");
    }
}

#[test]
fn it_has_300_traces_and_60_of_each_class() {
    let corpus = corpus();
    assert!(corpus.iter().map(|trace| &trace.id).collect::<BTreeSet<_>>().len() >= 300);
    for class in Class::ALL {
        assert!(corpus.iter().filter(|trace| trace.class == class).count() >= 60, "{class:?}");
    }
}

/// Numbers the names of each kind in order of appearance.
#[derive(Default)]
struct Renamer(BTreeMap<String, Vec<Value>>);

impl Renamer {
    fn name(&mut self, kind: &str, value: &Value) -> Value {
        let seen = self.0.entry(kind.into()).or_default();
        if !value.is_null() && !seen.contains(value) {
            seen.push(value.clone());
        }
        json!(seen.iter().position(|known| known == value))
    }

    fn renamed(&mut self, member: &str, value: &Value) -> Value {
        match (member, value) {
            ("partition", _) => self.name("part", value),
            ("txn" | "group", _) => self.name(member, value),
            ("t" | "c" | "previous" | "target" | "cancels" | "as_of" | "since" | "until", _) => {
                self.name("time", value)
            }
            ("rows", Value::Array(rows)) => {
                let kinds = ["part", "key", "ord", "val"];
                rows.iter().map(|row| json!([0, 1, 2, 3].map(|at| self.name(kinds[at], &row[at])))).collect()
            }
            ("supersedes", Value::Array(times)) => times.iter().map(|time| self.name("time", time)).collect(),
            ("replaced", Value::Array(groups)) => groups.iter().map(|group| self.name("group", group)).collect(),
            (_, Value::Array(items)) => items.iter().map(|item| self.renamed(member, item)).collect(),
            (_, Value::Object(members)) => {
                let members = members.iter().filter(|(name, _)| *name != "allowed");
                members.map(|(name, value)| (name.clone(), self.renamed(name, value))).collect()
            }
            _ => value.clone(),
        }
    }
}

fn canonical(trace: &Trace) -> String {
    json!([trace.table, Renamer::default().renamed("steps", &json!(trace.steps))]).to_string()
}

#[test]
fn no_two_are_alike_once_renamed() {
    let mut seen = BTreeMap::new();
    for trace in corpus() {
        let twin = json!(trace).to_string().replace("\"p\"", "\"x\"").replace("\"a\"", "\"y\"");
        assert_eq!(canonical(&Trace::parse_all(&twin).unwrap()[0]), canonical(&trace));
        assert_eq!(seen.insert(canonical(&trace), trace.id.clone()), None, "{} repeats it", trace.id);
    }
}

#[test]
fn the_known_failures_are_traces() {
    let typed = Trace::parse_all(&typed_text()).unwrap();
    let ids: BTreeSet<String> = corpus().into_iter().chain(typed).map(|trace| trace.id).collect();
    let text = source("spec-traces/known-failures.txt");
    let listed: Vec<&str> =
        text.lines().filter(|line| !line.starts_with(['#', '['])).flat_map(str::split_whitespace).collect();
    assert!(!listed.is_empty());
    assert_eq!(listed.into_iter().find(|id| !ids.contains(*id)), None);
}
