//! The operating system's lock, and a wrapper that tells the world who believes that they have a lock.

use std::time::Duration;

use async_trait::async_trait;
use drawstring::env::lock::{Record, timed_out};
use drawstring::env::{Decision, LockHold, TableLock};
use drawstring::{Reason, Result};

use super::process::Process;
use super::request::{Request, Response};

/// Held through a pause, and freed when its holder drops it or dies.
pub(crate) struct OsLock(pub Process);

#[async_trait]
impl TableLock for OsLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        match self.0.ask(Request::Lock { deadline: self.0.after(patience) }).await? {
            Response::TimedOut => Err(timed_out(patience)),
            _ => Ok(Box::new(OsHold(self.0.clone()))),
        }
    }
}

struct OsHold(Process);

#[async_trait]
impl LockHold for OsHold {
    async fn release(self: Box<Self>) {
        _ = self.0.ask(Request::Unlock).await;
    }
}

impl Drop for OsHold {
    fn drop(&mut self) {
        self.0.free_os_lock();
    }
}

pub(crate) struct Watched {
    pub lock: Box<dyn TableLock>,
    pub process: Process,
    pub acquires_by_deciding: bool,
}

impl Watched {
    fn begin_turn(&self) -> Turn {
        Turn { number: self.process.begin_turn(), process: self.process.clone() }
    }
}

#[async_trait]
impl TableLock for Watched {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        self.process.note_asking_for_lock();
        let hold = self.lock.acquire(patience).await;
        if hold.as_ref().is_err_and(|error| error.reason() == Some(Reason::LockBusy)) {
            self.process.note_lock_timeout();
        }
        let hold = hold?;
        let turn = self.begin_turn();
        if hold.unfinished().await.is_none() {
            self.process.enter(turn.number);
        }
        Ok(Box::new(WatchedHold { hold, turn }))
    }

    async fn glance(&self) {
        self.lock.glance().await;
    }

    async fn peek(&self) {
        self.lock.peek().await;
    }

    fn last_seen(&self) -> Option<String> {
        self.lock.last_seen()
    }

    fn can_acquire_by_deciding(&self) -> bool {
        self.acquires_by_deciding && self.lock.can_acquire_by_deciding()
    }

    async fn acquire_by_deciding(&self, seen: &str, record: &Record) -> Result<Option<Box<dyn LockHold>>> {
        self.process.note_asking_for_lock();
        let Some(hold) = self.lock.acquire_by_deciding(seen, record).await? else { return Ok(None) };
        let turn = self.begin_turn();
        self.process.enter(turn.number);
        Ok(Some(Box::new(WatchedHold { hold, turn })))
    }
}

struct Turn {
    number: u64,
    process: Process,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.process.end_turn(self.number);
    }
}

struct WatchedHold {
    hold: Box<dyn LockHold>,
    turn: Turn,
}

#[async_trait]
impl LockHold for WatchedHold {
    fn is_fenced(&self) -> bool {
        self.hold.is_fenced()
    }

    fn follows(&self, seen: &str) -> bool {
        self.hold.follows(seen)
    }

    async fn unfinished(&self) -> Option<Record> {
        self.hold.unfinished().await
    }

    async fn decide(&mut self, record: &Record) -> Decision {
        self.hold.decide(record).await
    }

    async fn settle(&mut self) {
        self.hold.settle().await;
        self.turn.process.enter(self.turn.number);
    }

    async fn is_lost(&mut self) -> bool {
        self.hold.is_lost().await
    }

    async fn release(self: Box<Self>) {
        self.hold.release().await;
        drop(self.turn);
    }
}
