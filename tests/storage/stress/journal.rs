//! What the workers meant to write and what they were told, and whether the table agrees.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::ledger::Row;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Committed,
    Aborted,
    /// Also that of a transaction whose process was killed.
    Unknown,
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Intent(String, Vec<String>),
    Answer(String, Outcome),
}

/// Unbuffered, so that a line outlives its writer.
pub struct JournalWriter(File);

impl JournalWriter {
    pub fn create(folder: &Path, worker: usize) -> Self {
        Self(File::create_new(folder.join(worker.to_string())).unwrap())
    }

    pub fn intend(&mut self, transaction: &str, keys: &[String]) {
        self.append(&Entry::Intent(transaction.into(), keys.into()));
    }

    pub fn conclude(&mut self, transaction: &str, outcome: Outcome) {
        self.append(&Entry::Answer(transaction.into(), outcome));
    }

    fn append(&mut self, entry: &Entry) {
        self.0.write_all((serde_json::to_string(entry).unwrap() + "\n").as_bytes()).unwrap();
    }
}

/// The sorted keys and the outcome of each transaction of every worker.
#[derive(Default)]
pub struct Journal(BTreeMap<String, (Vec<String>, Outcome)>);

impl Journal {
    pub fn read(folder: &Path) -> Self {
        let mut journal = Self::default();
        for file in fs::read_dir(folder).unwrap() {
            let text = fs::read_to_string(file.unwrap().path()).unwrap();
            for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
                match serde_json::from_str(line).unwrap() {
                    Entry::Intent(name, mut keys) => {
                        keys.sort();
                        journal.0.insert(name, (keys, Outcome::Unknown));
                    }
                    Entry::Answer(name, outcome) => journal.0.get_mut(&name).unwrap().1 = outcome,
                }
            }
        }
        journal
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.0.values().filter(|(_, found)| *found == outcome).count()
    }

    /// Judges `rows`, sorted by key and read between `before` and this journal. Returns how many transactions without
    /// an answer are visible.
    pub fn judge(&self, before: &Self, rows: &[Row]) -> Result<usize, String> {
        if let Some(pair) = rows.windows(2).find(|pair| pair[0].key == pair[1].key) {
            return Err(format!("key {} appears twice", pair[0].key));
        }
        let mut visible = BTreeMap::<&str, Vec<String>>::new();
        for row in rows {
            row.changes.iter().for_each(|name| visible.entry(name).or_default().push(row.key.clone()));
        }
        let mut acknowledged = before.0.iter().filter(|(_, (_, outcome))| *outcome == Outcome::Committed);
        if let Some((name, _)) = acknowledged.find(|(name, _)| !visible.contains_key(name.as_str())) {
            return Err(format!("acknowledged transaction {name} is lost"));
        }
        let mut unanswered = 0;
        for (name, found) in visible {
            match self.0.get(name) {
                None => return Err(format!("nobody wrote transaction {name}")),
                Some((_, Outcome::Aborted)) => return Err(format!("aborted transaction {name} is visible")),
                Some((keys, _)) if *keys != found => {
                    return Err(format!("transaction {name} wrote {keys:?}, but shows in {found:?}"));
                }
                Some((_, outcome)) => unanswered += usize::from(*outcome == Outcome::Unknown),
            }
        }
        Ok(unanswered)
    }
}

#[test]
fn the_judge_finds_each_violation() {
    let outcomes = [("acked", Outcome::Committed), ("failed", Outcome::Aborted), ("killed", Outcome::Unknown)];
    let journal =
        Journal(outcomes.map(|(name, outcome)| (name.into(), (vec!["a".into(), "b".into()], outcome))).into());
    let judge = |a: &[&str], b: &[&str]| journal.judge(&journal, &[Row::new("a", "", a), Row::new("b", "", b)]);
    assert_eq!(judge(&["acked"], &["acked"]), Ok(0));
    assert_eq!(judge(&["acked", "killed"], &["acked", "killed"]), Ok(1));
    for (verdict, words) in [
        (judge(&[], &[]), "is lost"),
        (judge(&["acked"], &[]), "shows in"),
        (judge(&["acked", "acked"], &["acked"]), "shows in"),
        (judge(&["acked", "killed"], &["acked"]), "shows in"),
        (judge(&["acked", "failed"], &["acked", "failed"]), "is visible"),
        (judge(&["acked", "stray"], &["acked"]), "nobody"),
        (journal.judge(&journal, &[Row::new("a", "", &[]), Row::new("a", "", &[])]), "twice"),
    ] {
        assert!(verdict.as_ref().is_err_and(|violation| violation.contains(words)), "{verdict:?}");
    }
}
