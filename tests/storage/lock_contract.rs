//! What every lock must do.
//!
//! A table on disk always has the operating system's lock too. So that it cannot mask the lock under test, the rivals
//! for a lock that lives outside the table have a table each.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use drawstring::ErrorKind;
use drawstring::env::{Decision, LockHold};
use tokio::time::sleep;

use crate::mock::{Mock, status};
use crate::places::Place;
use crate::process::{Process, job, say};

pub const LONG: Duration = Duration::from_secs(60);

/// Longer than any lease or session in these tests.
const BEYOND_A_LEASE: Duration = Duration::from_secs(4);

/// Also the test that a holding process runs.
#[tokio::test]
async fn os_file() {
    if let Some(place) = job() {
        return hold_until_told(place).await;
    }
    let place = Place::disk();
    excludes(|| place.clone()).await;
    stays_with_a_paused_holder(|| place.clone(), || ()).await;
    is_freed_by_death(|| place.clone(), || ()).await;
}

#[tokio::test]
async fn in_process() {
    // A store that ignores conditions has no lease, so only the lock in memory excludes.
    let mock = Mock::replying(&[status(200)]);
    let place = Place::s3(&mock.address).lock("provider", "in-process");
    let held = acquire(&place).await;
    acquire(&place.clone().at("s3://tables/another")).await.release().await;
    held.release().await;
    excludes(|| place.clone()).await;
}

#[tokio::test]
async fn file_system() {
    let folder = tempfile::tempdir().unwrap();
    let rival = || {
        let place = Place::disk().lock("provider", "file-system").lock("filesystem.expire", 1);
        place.lock("filesystem.path", folder.path().display())
    };
    let let_time_pass = || crate::lock_layouts::make_old(&folder.path().join("lock"));
    excludes(rival).await;
    stays_with_a_paused_holder(rival, let_time_pass).await;
    is_freed_by_death(rival, let_time_pass).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn lease_on_s3() {
    let place = Place::s3(&peer!("S3")).with_short_lease();
    expiring_contract(|| place.clone()).await;
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn lease_on_azure() {
    let place = Place::azure(&peer!("AZURE")).with_short_lease();
    expiring_contract(|| place.clone()).await;
}

#[cfg(feature = "hdfs")]
#[tokio::test]
#[ignore = "needs tests/extras/run"]
async fn lease_on_hdfs() {
    let place = Place::hdfs(&peer!("HDFS")).with_short_lease();
    expiring_contract(|| place.clone()).await;
}

#[cfg(feature = "zookeeper")]
#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn zookeeper() {
    let (address, key) = (peer!("ZOOKEEPER"), crate::places::unique_name());
    let place = || Place::disk().with_zookeeper(&address).lock("zookeeper.session_timeout_ms", 3000);
    expiring_contract(|| place().lock("zookeeper.lock_key", &key)).await;
}

#[cfg(feature = "dynamodb")]
#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn dynamodb() {
    let (address, table) = (peer!("DYNAMODB"), crate::places::unique_name());
    let place = || Place::disk().with_dynamodb(&address).set("drawstring.lock.dynamodb.lease.ms", 3000);
    expiring_contract(|| place().lock("dynamodb.table", &table).lock("dynamodb.partition_key", "key")).await;
}

async fn expiring_contract(rival: impl Fn() -> Place) {
    excludes(&rival).await;
    is_renewed(&rival).await;
    is_freed_by_death(&rival, || ()).await;
    is_lost_by_a_paused_holder(&rival).await;
}

/// Keeps its place alive, since a temporary table disappears with it.
pub struct Held(Box<dyn LockHold>, #[expect(dead_code)] Place);

impl Held {
    /// Whether a change may be applied.
    pub async fn may_commit(&mut self) -> bool {
        let decision = self.0.decide(&crate::fence::record_of(".hoodie/timeline/decided", Vec::new())).await;
        self.0.settle().await;
        match decision {
            Decision::Proceed | Decision::Recorded => true,
            Decision::Refused(error) if error.kind() == ErrorKind::Conflict => false,
            other => panic!("{other:?}"),
        }
    }

    pub async fn release(self) {
        self.0.release().await;
    }
}

pub async fn acquire(place: &Place) -> Held {
    Held(place.connect().lock.acquire(LONG).await.unwrap(), place.clone())
}

pub async fn assert_taken(place: &Place, patience: Duration) {
    let error = place.connect().lock.acquire(patience).await.err().expect("two hold the lock");
    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
}

async fn excludes(rival: impl Fn() -> Place) {
    let mut held = acquire(&rival()).await;
    // The second shows that the first, in giving up, freed nothing.
    assert_taken(&rival(), Duration::from_millis(50)).await;
    assert_taken(&rival(), Duration::ZERO).await;
    assert!(held.may_commit().await);
    held.release().await;

    let counter = AtomicU32::new(0);
    let count = async |place: Place| {
        let lock = place.connect().lock;
        for _ in 0..5 {
            let hold = lock.acquire(LONG).await.unwrap();
            let seen = counter.load(Ordering::SeqCst);
            sleep(Duration::from_millis(5)).await;
            counter.store(seen + 1, Ordering::SeqCst);
            hold.release().await;
        }
    };
    futures::future::join_all((0..4).map(|_| count(rival()))).await;
    assert_eq!(counter.into_inner(), 20);
}

async fn is_renewed(rival: impl Fn() -> Place) {
    let mut held = acquire(&rival()).await;
    assert_taken(&rival(), BEYOND_A_LEASE).await;
    assert!(held.may_commit().await);
    held.release().await;
}

async fn hold_until_told(place: Place) {
    let mut held = acquire(&place).await;
    say("holding");
    tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await.unwrap().unwrap();
    let may_commit = held.may_commit().await;
    held.release().await;
    say(if may_commit { "kept" } else { "lost" });
}

fn holding_process(place: &Place) -> Process {
    let mut holder = Process::start("lock_contract::os_file", place, &[]);
    assert_eq!(holder.hear(), "holding");
    holder
}

async fn is_freed_by_death(rival: impl Fn() -> Place, let_time_pass: impl Fn()) {
    let place = rival();
    let holder = holding_process(&place);
    assert_taken(&rival(), Duration::ZERO).await;
    drop(holder);
    let_time_pass();
    acquire(&rival()).await.release().await;
}

async fn stays_with_a_paused_holder(rival: impl Fn() -> Place, let_time_pass: impl Fn()) {
    let place = rival();
    let mut holder = holding_process(&place);
    holder.pause();
    let_time_pass();
    assert_taken(&rival(), Duration::from_millis(200)).await;
    holder.resume();
    holder.tell_to_go_on();
    assert_eq!(holder.hear(), "kept");
}

async fn is_lost_by_a_paused_holder(rival: impl Fn() -> Place) {
    let place = rival();
    let mut holder = holding_process(&place);
    holder.pause();
    let mut successor = acquire(&rival()).await;
    holder.resume();
    holder.tell_to_go_on();
    assert_eq!(tokio::task::spawn_blocking(move || holder.hear()).await.unwrap(), "lost");
    // The old holder has released by now, which must not have freed its successor's lock.
    assert_taken(&rival(), Duration::ZERO).await;
    assert!(successor.may_commit().await);
    successor.release().await;
}
