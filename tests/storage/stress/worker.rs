//! One writing process.

use std::path::PathBuf;
use std::time::Duration;

use drawstring::{ErrorKind, Filter, Operation, Result, Table};
use serde::{Deserialize, Serialize};

use super::journal::{JournalWriter, Outcome};
use crate::ledger::{self, Row};
use crate::places::Place;

const SHELVES: usize = 12;
const KEYS_PER_SHELF: usize = 4;
const COMMITS_PER_MAINTENANCE: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub place: Place,
    pub journals: PathBuf,
    pub number: usize,
}

/// Works until it is killed.
pub async fn work(job: Job) {
    // The pipe closes if the test dies first.
    std::thread::spawn(|| {
        _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(1)
    });
    let open = async |services| {
        Table::open(&job.place.location, job.place.options().set("drawstring.services", services)).await.unwrap()
    };
    let (maintaining, plain) = (open("inline").await, open("off").await);
    let mut journal = JournalWriter::create(&job.journals, job.number);
    let mut failures = 0;
    for sequence in 0_u64.. {
        let name = format!("{}.{sequence}", job.number);
        let keys = choose_keys();
        let table = if fastrand::usize(..COMMITS_PER_MAINTENANCE) == 0 { &maintaining } else { &plain };
        journal.intend(&name, &keys);
        let outcome = match change(table, &name, &keys).await.map_err(|error| (error.kind(), error)) {
            Ok(()) => Outcome::Committed,
            Err((ErrorKind::UnknownOutcome, _)) => Outcome::Unknown,
            Err((ErrorKind::Conflict | ErrorKind::Cleaned, _)) => Outcome::Aborted,
            // A pause can cost a request or the lease, but no fault of this test may damage the table.
            Err((ErrorKind::Storage, error)) if !table.env().store.is_local() => {
                eprintln!("{name}: {error}");
                Outcome::Aborted
            }
            Err((_, error)) => panic!("{name}: {error:?}"),
        };
        journal.conclude(&name, outcome);
        failures = if outcome == Outcome::Committed { 0 } else { failures + 1 };
        table.env().back_off(failures * 3, Duration::from_secs(1)).await;
    }
}

/// Two keys on different shelves, and so in different files. A key's shelf is the part before its hyphen.
fn choose_keys() -> [String; 2] {
    let first = fastrand::usize(..SHELVES);
    let second = (first + fastrand::usize(1..SHELVES)) % SHELVES;
    [first, second].map(|shelf| format!("s{shelf}-{}", fastrand::usize(..KEYS_PER_SHELF)))
}

/// Appends `name` to the rows of both keys, inserting those that are absent.
async fn change(table: &Table, name: &str, keys: &[String; 2]) -> Result<()> {
    let shelves = keys.each_ref().map(|key| key.split_once('-').unwrap().0);
    let filter = format!("shelf IN ('{}') AND \"key\" IN ('{}')", shelves.join("', '"), keys.join("', '"));
    let mut transaction = table.begin().await?;
    let found = ledger::rows(transaction.read().filter(filter.parse::<Filter>()?)).await?;
    let changed = std::iter::zip(keys, shelves).map(|(key, shelf)| {
        let mut versions = found.iter().filter(|row| row.key == *key);
        let mut row = versions.next().cloned().unwrap_or_else(|| Row::new(key, shelf, &[]));
        assert_eq!(versions.next(), None, "key {key} appears twice");
        row.changes.push(name.to_owned());
        row
    });
    transaction.write(Operation::Upsert, ledger::input(&changed.collect::<Vec<_>>())).await?;
    transaction.commit().await.map(drop)
}
