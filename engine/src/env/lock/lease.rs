//! Hudi's storage-based lock: a lease in a JSON file, changed only by conditional puts.
//!
//! A lease can end under a paused holder. So the holder first records each timeline file in the lease, which fails if
//! the lease has moved on, and whoever takes the lease over creates a recorded file before doing anything else.
//!
//! That makes it safe to take a lease over early. A holder may promise to write it every few seconds, and a waiter that has
//! watched it stay unchanged for longer then takes it. No two clocks are compared for that.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::lock::Mutex;
use serde::{Deserialize, Serialize};

use super::stopping::Busy;
use super::{Decision, LockHold, TableLock, timed_out};
use crate::env::store::absent_as_none;
use crate::env::{Background, PutMode, Runtime, Store, StoreError, back_off, random_uuid};
use crate::{Error, Result};

pub const LEASE_PATH: &str = ".hoodie/.locks/table_lock.json";

/// How long after its end a lease is still respected, as in Hudi.
const GRACE_MS: i64 = 500;
const PUT_TRIES: u32 = 3;
/// A holder whose link is at least this fast is not overtaken while it uploads a record.
const BYTES_PER_MS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct LeaseTerms {
    pub validity: Duration,
    pub renew_every: Duration,
    /// Whether timeline files are recorded in the lease, as strict isolation needs.
    pub fenced: bool,
    /// For how long the lease may stay unchanged before its holder counts as dead, though it is still valid.
    pub silence: Option<Duration>,
}

impl LeaseTerms {
    fn silence_ms(&self, record_bytes: usize) -> Option<i64> {
        let whole_seconds = (record_bytes / BYTES_PER_MS / 1000) as u64;
        self.silence.map(|silence| (silence + Duration::from_secs(whole_seconds)).as_millis() as i64)
    }
}

/// A version of the lease, and when a waiter first saw it.
type Sighting = Option<(String, i64)>;

/// Hudi reads the first three fields and ignores the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lease {
    expired: bool,
    valid_until: i64,
    owner: String,
    /// Makes every write differ, since some stores derive the version from the content.
    #[serde(default)]
    sequence: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decided: Option<Decided>,
    /// See [`LeaseTerms::silence`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    silence_ms: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Decided {
    path: String,
    base64: String,
}

#[derive(Clone)]
pub struct LeaseLock {
    store: Arc<dyn Store>,
    runtime: Arc<dyn Runtime>,
    terms: LeaseTerms,
}

enum Swap {
    Done(String),
    /// Someone else's lease is in place. If `doubtful`, ours may have been in between.
    Lost {
        doubtful: bool,
    },
}

impl LeaseLock {
    pub fn new(store: Arc<dyn Store>, runtime: Arc<dyn Runtime>, terms: LeaseTerms) -> Self {
        Self { store, runtime, terms }
    }

    fn valid_until(&self) -> i64 {
        self.runtime.now_ms().saturating_add(self.terms.validity.as_millis() as i64)
    }

    async fn read(&self) -> Result<Option<(Lease, String)>> {
        let Some(object) = absent_as_none(self.store.get(LEASE_PATH).await)? else { return Ok(None) };
        let lease = serde_json::from_slice(&object.bytes)
            .map_err(|error| Error::damaged(format!("{LEASE_PATH} is not a lease: {error}")))?;
        Ok(Some((lease, object.version)))
    }

    /// Puts `lease` in place, reading back to learn what became of a request that gave no answer.
    async fn swap(&self, lease: &Lease, mut mode: PutMode) -> Result<Swap> {
        let bytes = Bytes::from(serde_json::to_vec(lease).map_err(Error::storage)?);
        let mut failure = None;
        for _ in 0..PUT_TRIES {
            match self.store.put(LEASE_PATH, bytes.clone(), mode.clone()).await {
                Ok(version) => return Ok(Swap::Done(version)),
                // A client's own retry can be refused because its first request went through, so look here too.
                Err(StoreError::Precondition(_) | StoreError::NotFound(_)) => match self.read().await? {
                    Some((found, version)) if found == *lease => return Ok(Swap::Done(version)),
                    // An earlier renewal of ours landed without our learning of it.
                    Some((found, version)) if found.owner == lease.owner && !found.expired => {
                        mode = PutMode::Replace(version);
                    }
                    _ => return Ok(Swap::Lost { doubtful: failure.is_some() }),
                },
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.map_or_else(|| Error::storage(format!("{LEASE_PATH} keeps changing")), Error::from))
    }

    /// Takes the lease and creates the file that it records. `None` if another has the lease, or has it by then.
    async fn try_acquire(&self, owner: &str, seen: &mut Sighting) -> Result<Option<Held>> {
        let (mode, decided) = match self.read().await? {
            None => (PutMode::Create, None),
            Some((old, version)) => {
                let now = self.runtime.now_ms();
                seen.take_if(|(earlier, _)| *earlier != version);
                let unchanged_ms = now - seen.get_or_insert_with(|| (version.clone(), now)).1;
                let is_silent = old.silence_ms.is_some_and(|limit| unchanged_ms > limit);
                let lapsed = now > old.valid_until.saturating_add(GRACE_MS);
                if !old.expired && !lapsed && !is_silent && old.owner != owner {
                    return Ok(None);
                }
                if !old.expired && !lapsed && is_silent {
                    self.runtime.mark("silent-lease-taken-early");
                }
                if !old.expired {
                    self.runtime.mark("lease-taken-over");
                }
                (PutMode::Replace(version), old.decided)
            }
        };
        let silence_ms = self.terms.silence_ms(decided.as_ref().map_or(0, |decided| decided.base64.len()));
        let (valid_until, owner) = (self.valid_until(), owner.to_owned());
        let lease = Lease { expired: false, valid_until, owner, sequence: 0, decided, silence_ms };
        let Swap::Done(version) = self.swap(&lease, mode).await? else { return Ok(None) };
        let mut held = Held { lock: self.clone(), lease, version };
        match held.finish_decided().await {
            Ok(is_still_held) => Ok(is_still_held.then_some(held)),
            Err(error) => {
                held.release().await;
                Err(error)
            }
        }
    }
}

#[async_trait]
impl TableLock for LeaseLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let owner = random_uuid(self.runtime.as_ref()).to_string();
        let deadline = self.runtime.now_ms().saturating_add(patience.as_millis() as i64);
        let (mut tries, mut seen) = (0, None);
        let held = loop {
            let busy = Busy::begin().await;
            if let Some(held) = self.try_acquire(&owner, &mut seen).await? {
                break held;
            }
            drop(busy);
            if self.runtime.now_ms() > deadline {
                return Err(timed_out(patience));
            }
            back_off(self.runtime.as_ref(), tries, self.terms.renew_every / 10).await;
            tries += 1;
        };
        let held = Arc::new(Mutex::new(held));
        let renewal = Background::spawn(self.runtime.as_ref(), renew(self.clone(), held.clone()));
        Ok(Box::new(LeaseHold { held, renewal }))
    }
}

struct Held {
    lock: LeaseLock,
    lease: Lease,
    version: String,
}

impl Held {
    async fn write(&mut self) -> Result<Swap> {
        self.lease.sequence += 1;
        self.lease.valid_until = self.lock.valid_until();
        let swap = self.lock.swap(&self.lease, PutMode::Replace(self.version.clone())).await?;
        if let Swap::Done(version) = &swap {
            self.version.clone_from(version);
        }
        Ok(swap)
    }

    /// Says whether the lease is still ours. Nothing renews it meanwhile.
    async fn finish_decided(&mut self) -> Result<bool> {
        let Some(Decided { path, base64 }) = &self.lease.decided else { return Ok(true) };
        let bytes = BASE64_STANDARD.decode(base64).map_err(|error| Error::damaged(error).context(LEASE_PATH))?;
        if !path.starts_with(".hoodie/") {
            return Err(Error::damaged(format!("{LEASE_PATH} records {path}, which is no timeline file")));
        }
        match self.lock.store.put(path, bytes.into(), PutMode::Create).await {
            Ok(_) => self.lock.runtime.mark("decided-file-finished-by-next-holder"),
            Err(StoreError::Precondition(_)) => {}
            Err(error) => return Err(error.into()),
        }
        // The record must go before this holder can delete the file, or the holder after it would bring it back.
        self.lease.decided = None;
        Ok(matches!(self.write().await?, Swap::Done(_)))
    }

    /// A record leaves the lease only once its file exists, so look at the lease first.
    async fn may_have_been_recorded(&self, path: &str) -> Result<bool> {
        let recorded = self.lock.read().await?.and_then(|(lease, _)| lease.decided);
        Ok(recorded.is_some_and(|decided| decided.path == path) || self.lock.store.find_info(path).await?.is_some())
    }

    async fn release(&mut self) {
        self.lease.expired = true;
        if let Err(error) = self.write().await {
            log::warn!("the table lock stays taken until its lease ends: {error}");
        }
    }
}

fn lost() -> Error {
    Error::conflict("the lease on the table lock ended while it was held")
}

async fn renew(lock: LeaseLock, held: Arc<Mutex<Held>>) {
    loop {
        lock.runtime.sleep(lock.terms.renew_every).await;
        if let Ok(Swap::Lost { .. }) = held.lock().await.write().await {
            return;
        }
    }
}

struct LeaseHold {
    held: Arc<Mutex<Held>>,
    renewal: Background,
}

#[async_trait]
impl LockHold for LeaseHold {
    async fn decide(&mut self, path: &str, bytes: &Bytes) -> Decision {
        let mut held = self.held.lock().await;
        if !held.lock.terms.fenced {
            return Decision::Proceed;
        }
        if held.lease.decided.is_some() {
            return Decision::Refused(Error::storage("an earlier timeline file of this lock holder is unfinished"));
        }
        let base64 = BASE64_STANDARD.encode(bytes);
        let silence_ms = held.lock.terms.silence_ms(base64.len());
        if silence_ms > held.lease.silence_ms {
            // Waiters must know before the long upload starts.
            held.lease.silence_ms = silence_ms;
            _ = held.write().await;
        }
        held.lease.decided = Some(Decided { path: path.to_owned(), base64 });
        match held.write().await {
            Ok(Swap::Done(_)) => Decision::Recorded,
            Ok(Swap::Lost { doubtful }) => {
                held.lock.runtime.mark("stale-lock-holder-fenced");
                // The store's client retries by itself, so even a plain refusal may follow a request that landed.
                if doubtful || held.may_have_been_recorded(path).await.unwrap_or(true) {
                    Decision::Unknown(lost())
                } else {
                    Decision::Refused(lost())
                }
            }
            Err(error) => Decision::Unknown(error),
        }
    }

    async fn settle(&mut self) {
        self.held.lock().await.lease.decided = None;
    }

    async fn is_lost(&mut self) -> bool {
        !matches!(self.held.lock().await.write().await, Ok(Swap::Done(_)))
    }

    async fn release(self: Box<Self>) {
        let mut held = self.held.lock().await;
        drop(self.renewal);
        held.release().await;
    }
}
