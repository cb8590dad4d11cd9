//! Eight processes read, change and write overlapping keys, while they are killed and paused at random.
//!
//! `DRAWSTRING_STRESS_COMMITS` sets the number of acknowledged commits of each run.

mod journal;
mod worker;

use std::path::Path;
use std::time::{Duration, Instant};

use drawstring::{ErrorKind, Table, TableType};

use self::journal::{Journal, Outcome};
use self::worker::Job;
use crate::ledger;
use crate::places::Place;
use crate::process::{Process, job};

const WORKERS: usize = 8;
const DEFAULT_COMMITS: usize = 40;
const COMMITS_PER_FAULT: usize = 4;
const FAULTS_PER_AUDIT: usize = 5;

/// The faults follow in this cycle, so that a short run has each kind. Their moments and victims are random.
const CYCLE: [Fault; 8] = {
    use Fault::{Kill, LongPause, ShortPause};
    [ShortPause, Kill, LongPause, Kill, ShortPause, ShortPause, Kill, ShortPause]
};

/// Outlasts both the heartbeat and the lease.
const LONG_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_STALL: Duration = Duration::from_secs(180);

/// Also the test that a worker runs.
#[tokio::test]
async fn copy_on_write_on_disk() {
    match job() {
        Some(job) => worker::work(job).await,
        None => stress(Place::disk(), TableType::CopyOnWrite).await,
    }
}

#[tokio::test]
async fn merge_on_read_on_disk() {
    stress(Place::disk(), TableType::MergeOnRead).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn copy_on_write_on_s3() {
    stress(Place::s3(&peer!("S3")).with_short_lease(), TableType::CopyOnWrite).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn merge_on_read_on_s3() {
    stress(Place::s3(&peer!("S3")), TableType::MergeOnRead).await;
}

async fn stress(place: Place, table_type: TableType) {
    let commits = std::env::var("DRAWSTRING_STRESS_COMMITS").map_or(DEFAULT_COMMITS, |text| text.parse().unwrap());
    let place = place
        .set("hoodie.client.heartbeat.interval_in_ms", 1000)
        .set("hoodie.client.heartbeat.tolerable.misses", 3)
        // All share one clock.
        .set("hoodie.time.generator.max_expected_clock_skew_ms", 1)
        // Rival inserts of a key then go to different file groups, where only the check of keys stops them.
        .set("hoodie.parquet.small.file.limit", 0);
    let table = ledger::create(&place, table_type).await;
    ledger::upsert(&table, &[ledger::Row::new("schema", "apart", &[])]).await;
    let journals = tempfile::tempdir().unwrap();
    let mut crew = Crew::new(place.clone(), journals.path());
    let (started, mut committed) = (Instant::now(), 0);
    while committed < commits || crew.faults.len() < CYCLE.len() {
        // Faults keep pace with commits and not with the clock, so that a slow machine runs the same test.
        let (goal, waiting) = (committed + fastrand::usize(1..2 * COMMITS_PER_FAULT), Instant::now());
        while committed < goal {
            assert!(waiting.elapsed() < LONGEST_STALL, "the workers are stuck after commit {committed}");
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..500))).await;
            crew.tend();
            committed = Journal::read(journals.path()).count(Outcome::Committed);
        }
        crew.strike();
        if crew.faults.len().is_multiple_of(FAULTS_PER_AUDIT) {
            match judge(&table, journals.path()).await {
                Err(error) if !matches!(error.kind(), ErrorKind::Cleaned | ErrorKind::Conflict) => panic!("{error}"),
                _ => {}
            }
        }
    }
    let count = |kind| crew.faults.iter().filter(|fault| **fault == kind).count();
    let [kills, short_pauses, long_pauses] = [Fault::Kill, Fault::ShortPause, Fault::LongPause].map(count);
    drop(crew);
    let seconds = started.elapsed().as_secs();

    // Taking the lock finishes a commit that the last holder decided before it died.
    ledger::upsert(&table, &[ledger::Row::new("last", "apart", &[])]).await;
    let unacknowledged_visible = judge(&table, journals.path()).await.unwrap();
    ledger::assert_healthy(&table).await;
    let journal = Journal::read(journals.path());
    println!(
        "{table_type:?}: {} commits in {seconds} s, {} aborted, {} without an answer ({unacknowledged_visible} of them \
         visible); {kills} kills, {short_pauses} short and {long_pauses} long pauses",
        journal.count(Outcome::Committed),
        journal.count(Outcome::Aborted),
        journal.count(Outcome::Unknown),
    );
}

/// Holds beside live writers too. Returns how many unacknowledged transactions are visible.
async fn judge(table: &Table, journals: &Path) -> drawstring::Result<usize> {
    let before = Journal::read(journals);
    let rows = ledger::rows(table.read()).await?;
    Ok(Journal::read(journals).judge(&before, &rows).unwrap_or_else(|violation| panic!("{violation}")))
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    /// For up to half a second.
    ShortPause,
    LongPause,
}

struct Crew<'a> {
    place: Place,
    journals: &'a Path,
    /// Each with the end of its pause.
    workers: Vec<(Process, Option<Instant>)>,
    started: usize,
    faults: Vec<Fault>,
}

impl<'a> Crew<'a> {
    fn new(place: Place, journals: &'a Path) -> Self {
        let mut crew = Self { place, journals, workers: Vec::new(), started: 0, faults: Vec::new() };
        crew.tend();
        crew
    }

    /// Replaces the dead and wakes the paused.
    fn tend(&mut self) {
        while self.workers.len() < WORKERS {
            self.started += 1;
            let job = Job { place: self.place.clone(), journals: self.journals.to_owned(), number: self.started };
            self.workers.push((Process::start("stress::copy_on_write_on_disk", &job, &[]), None));
        }
        for (worker, paused_until) in &mut self.workers {
            assert_eq!(worker.exit_status(), None, "a worker failed");
            if paused_until.take_if(|until| *until <= Instant::now()).is_some() {
                worker.resume();
            }
        }
    }

    fn strike(&mut self) {
        let (victim, fault) = (fastrand::usize(..WORKERS), CYCLE[self.faults.len() % CYCLE.len()]);
        self.faults.push(fault);
        if fault == Fault::Kill {
            self.workers.swap_remove(victim);
            return self.tend();
        }
        let (worker, paused_until) = &mut self.workers[victim];
        worker.pause();
        let length = if fault == Fault::LongPause { LONG_PAUSE } else { Duration::ZERO };
        *paused_until = (*paused_until).max(Some(Instant::now() + length));
    }
}
