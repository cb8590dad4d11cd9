//! Hudi's storage-based lock: a lease in a JSON file, changed only by conditional puts.
//!
//! It also [fences](drawstring_kernel::fencing) its holder, which makes it safe to take a lease over early. A holder may
//! promise to write it every few seconds, and a waiter that has watched it stay unchanged for longer then takes it.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use drawstring_kernel::changes::Effect;
use futures::lock::Mutex;

use super::numbered::NumberedLease;
use super::record::decode_lease;
use super::stopping::Busy;
use super::{Decision, LockHold, Record, TableLock, timed_out};
use crate::env::{Background, PutMode, Runtime, Store, StoreError, back_off, random_uuid};
use crate::{Error, Reason, Result};

type Lease = drawstring_kernel::fencing::Lease<Record>;

pub const LEASE_PATH: &str = ".hoodie/.locks/table_lock.json";

const PUT_TRIES: u32 = 3;
/// A holder whose link is at least this fast is not overtaken while it uploads a record.
const BYTES_PER_MS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct LeaseTerms {
    pub validity: Duration,
    pub renew_every: Duration,
    /// For how long the lease may stay unchanged before its holder counts as dead, though it is still valid.
    pub silence: Option<Duration>,
    /// Whether each version is a file of its own.
    pub is_numbered: bool,
}

impl LeaseTerms {
    fn silence_ms(&self, record: Option<&Record>) -> Option<i64> {
        let record_bytes = record.and_then(|record| serde_json::to_vec(record).ok()).map_or(0, |json| json.len());
        let whole_seconds = (record_bytes / BYTES_PER_MS / 1000) as u64;
        self.silence.map(|silence| (silence + Duration::from_secs(whole_seconds)).as_millis() as i64)
    }
}

/// The lease and its version. `None` until the lock is first taken.
type Found = Option<(Lease, String)>;

/// A version of the lease, and when a waiter first saw it.
type Sighting = Option<(String, i64)>;

#[derive(Clone)]
pub struct LeaseLock {
    store: Arc<dyn Store>,
    runtime: Arc<dyn Runtime>,
    terms: LeaseTerms,
    /// What was last seen, if the lock was free then. One put then takes it, unless another has since.
    free: Arc<std::sync::Mutex<Option<Found>>>,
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
        Self { store, runtime, terms, free: Arc::default() }
    }

    fn free(&self) -> MutexGuard<'_, Option<Found>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn valid_until(&self) -> i64 {
        self.runtime.now_ms().saturating_add(self.terms.validity.as_millis() as i64)
    }

    async fn read(&self) -> Result<Found> {
        let found = match self.terms.is_numbered {
            true => NumberedLease(self.store.as_ref()).newest().await?,
            false => self.store.find_object(LEASE_PATH).await?,
        };
        let found = found.map(|object| decode_lease(&object.bytes).map(|lease| (lease, object.version))).transpose()?;
        // Old numbered versions are deleted, so there the first could be created twice.
        let is_free = found.as_ref().map_or(!self.terms.is_numbered, |(lease, _)| lease.expired);
        *self.free() = is_free.then(|| found.clone());
        Ok(found)
    }

    /// Puts `lease` in place, reading back to learn what became of a request that gave no answer.
    async fn swap(&self, lease: &Lease, mut mode: PutMode) -> Result<Swap> {
        let bytes = Bytes::from(serde_json::to_vec(lease).map_err(Error::storage)?);
        let mut failure = None;
        for _ in 0..PUT_TRIES {
            let put = match self.terms.is_numbered {
                true => NumberedLease(self.store.as_ref()).replace(bytes.clone(), mode.clone()).await,
                false => self.store.put(LEASE_PATH, bytes.clone(), mode.clone()).await.map(Some),
            };
            match put {
                Ok(version) => return Ok(version.map_or(Swap::Lost { doubtful: true }, Swap::Done)),
                // A client's own retry can be refused because its first request went through, so look here too.
                Err(StoreError::Precondition(_) | StoreError::NotFound(_)) => match self.read().await? {
                    Some((found, version)) if found == *lease => return Ok(Swap::Done(version)),
                    // An earlier renewal of ours landed without our learning of it.
                    Some((found, version)) if found.owner == lease.owner && !found.expired => {
                        mode = PutMode::Replace(version);
                    }
                    _ => return Ok(Swap::Lost { doubtful: failure.is_some() }),
                },
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let Some(failure) = failure else { return Err(Error::storage(format!("{LEASE_PATH} keeps changing"))) };
        match self.read().await {
            Ok(Some((found, version))) if found == *lease => Ok(Swap::Done(version)),
            Ok(Some((found, version))) if found.owner != lease.owner && mode != PutMode::Replace(version.clone()) => {
                Ok(Swap::Lost { doubtful: true })
            }
            _ => Err(failure.into()),
        }
    }

    /// `None` if another has the lease, or has it by then.
    async fn try_acquire(&self, owner: &str, seen: &mut Sighting) -> Result<Option<LeaseHold>> {
        let known = self.free().clone();
        let (old, version) = if let Some(found) = known { found } else { self.read().await? }.unzip();
        *self.free() = None;
        if let (Some(old), Some(version)) = (old.as_ref().filter(|old| !old.expired), &version) {
            let now = self.runtime.now_ms();
            seen.take_if(|(earlier, _)| earlier != version);
            let unchanged_ms = now - seen.get_or_insert_with(|| (version.clone(), now)).1;
            if !old.is_free(now, unchanged_ms) && old.owner != owner {
                return Ok(None);
            }
            match old.is_free(now, 0) {
                true => self.runtime.mark("lease-taken-over"),
                false => self.runtime.mark("silent-lease-taken-early"),
            }
        }
        self.take(Lease::taken(old, owner.to_owned()), version).await
    }

    /// Puts a new holder's `lease` in the place of `version`.
    async fn take(&self, mut lease: Lease, version: Option<String>) -> Result<Option<LeaseHold>> {
        (lease.valid_until, lease.silence_ms) = (self.valid_until(), self.terms.silence_ms(lease.decided.as_ref()));
        let swap = self.swap(&lease, version.clone().map_or(PutMode::Create, PutMode::Replace)).await?;
        let Swap::Done(ours) = swap else { return Ok(None) };
        let held = Arc::new(Mutex::new(Held { lock: self.clone(), lease, version: ours }));
        let renewal = Background::spawn(self.runtime.as_ref(), renew(self.clone(), held.clone()));
        Ok(Some(LeaseHold { held, renewal, predecessor: version.unwrap_or_default() }))
    }
}

#[async_trait]
impl TableLock for LeaseLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let owner = random_uuid(self.runtime.as_ref()).to_string();
        let deadline = self.runtime.now_ms().saturating_add(patience.as_millis() as i64);
        let (mut tries, mut seen) = (0, None);
        loop {
            let busy = Busy::begin().await;
            if let Some(hold) = self.try_acquire(&owner, &mut seen).await? {
                return Ok(Box::new(hold));
            }
            drop(busy);
            if self.runtime.now_ms() > deadline {
                return Err(timed_out(patience));
            }
            if self.last_seen().is_none() {
                back_off(self.runtime.as_ref(), tries, self.terms.renew_every / 10).await;
                tries += 1;
            }
        }
    }

    async fn glance(&self) {
        self.peek().await;
    }

    async fn peek(&self) {
        _ = self.read().await;
    }

    fn last_seen(&self) -> Option<String> {
        self.free().clone().map(|found| found.unzip().1.unwrap_or_default())
    }

    fn can_acquire_by_deciding(&self) -> bool {
        true
    }

    async fn acquire_by_deciding(&self, seen: &str, record: &Record) -> Result<Option<Box<dyn LockHold>>> {
        let _busy = Busy::begin().await;
        let is_as_seen = |found: &mut Found| found.as_ref().map_or("", |(_, version)| version) == seen;
        let Some((old, version)) = self.free().take_if(is_as_seen).map(Option::unzip) else { return Ok(None) };
        let mut lease = Lease::taken(old, random_uuid(self.runtime.as_ref()).to_string());
        if !lease.decide(record.clone()) {
            return Ok(None);
        }
        Ok(self.take(lease, version).await?.map(|hold| Box::new(hold) as _))
    }
}

struct Held {
    lock: LeaseLock,
    lease: Lease,
    version: String,
}

impl Held {
    async fn write(&mut self) -> Result<Swap> {
        self.lease.renew(self.lock.valid_until());
        let swap = self.lock.swap(&self.lease, PutMode::Replace(self.version.clone())).await?;
        if let Swap::Done(version) = &swap {
            self.version.clone_from(version);
        }
        Ok(swap)
    }

    /// A record leaves the lease only once its files exist, so look at the lease first.
    async fn may_have_been_recorded(&self, record: &Record) -> Result<bool> {
        let last_file = record.transition.effects().rfind(|effect| !matches!(effect, Effect::Delete { .. }));
        let Some(Effect::Create { path, .. }) = last_file else { return Ok(true) };
        let recorded = self.lock.read().await?.and_then(|(lease, _)| lease.decided);
        Ok(recorded.as_ref() == Some(record) || self.lock.store.find_info(path).await?.is_some())
    }

    async fn release(&mut self) {
        self.lease.expired = true;
        match self.write().await {
            Ok(Swap::Done(version)) => *self.lock.free() = Some(Some((self.lease.clone(), version))),
            Ok(Swap::Lost { .. }) => {}
            Err(error) => log::warn!("the table lock stays taken until its lease ends: {error}"),
        }
    }
}

fn lost() -> Error {
    Error::conflict_for(Reason::LockLost, "the lease on the table lock ended while it was held")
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
    /// The version of the lease that this hold replaced. Empty if there was none.
    predecessor: String,
}

#[async_trait]
impl LockHold for LeaseHold {
    fn is_fenced(&self) -> bool {
        true
    }

    fn follows(&self, seen: &str) -> bool {
        self.predecessor == seen
    }

    async fn unfinished(&self) -> Option<Record> {
        self.held.lock().await.lease.decided.clone()
    }

    async fn decide(&mut self, record: &Record) -> Decision {
        let mut held = self.held.lock().await;
        let silence_ms = held.lock.terms.silence_ms(Some(record));
        if silence_ms > held.lease.silence_ms {
            // Waiters must know before the long upload starts.
            held.lease.silence_ms = silence_ms;
            _ = held.write().await;
        }
        if !held.lease.decide(record.clone()) {
            return Decision::Refused(Error::storage("an earlier change of this lock holder is unfinished"));
        }
        match held.write().await {
            Ok(Swap::Done(_)) => Decision::Recorded,
            Ok(Swap::Lost { doubtful }) => {
                held.lock.runtime.mark("stale-lock-holder-fenced");
                // The store's client retries by itself, so even a plain refusal may follow a request that landed.
                if doubtful || held.may_have_been_recorded(record).await.unwrap_or(true) {
                    Decision::Unknown(lost())
                } else {
                    Decision::Refused(lost())
                }
            }
            Err(error) => Decision::Unknown(error),
        }
    }

    async fn settle(&mut self) {
        self.held.lock().await.lease.settle();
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
