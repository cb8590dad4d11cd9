//! Taking the lock and deciding a change by one put, on the strength of a look that was taken without the lock.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{OptionFuture, join};

use super::look::{Look, Purpose};
use crate::context::Context;
use crate::env::lock::Record;
use crate::env::{Decision, LockHold, TableLock};
use crate::{Error, Reason};

/// Writers that do not take the lock leave no trace in it, so they are looked for again after so long.
const FRESH_MS: i64 = 1000;

/// The table after the lock was seen free. It stands for as long as the lock stays in that state.
pub(crate) struct Glimpse {
    pub(super) look: Look,
    seen: String,
    taken_ms: i64,
}

impl Glimpse {
    pub(crate) fn is_possible(context: &Context) -> bool {
        context.env.lock.can_acquire_by_deciding() && !context.env.store.is_file_system()
    }

    /// For a write that is being planned. Whatever fails here fails again under the lock.
    #[crate::boxed]
    pub(crate) async fn take(context: &Context) -> Option<Self> {
        let (lock, taken_ms) = (&context.env.lock, context.env.runtime.now_ms());
        let seen = lock.last_seen().filter(|_| Self::is_possible(context));
        let look = OptionFuture::from(seen.is_some().then(|| Look::take(context, Purpose::Write)));
        let ((), look) = join(lock.glance(), look).await;
        Some(Self { look: look?.ok()?, seen: seen?, taken_ms })
    }

    /// `None` if it is known to be out of date.
    pub(super) fn hold(&self, context: &Context) -> Option<Box<dyn LockHold>> {
        let lock = context.env.lock.clone();
        let is_fresh = context.env.runtime.now_ms() - self.taken_ms <= FRESH_MS;
        let is_current = is_fresh && lock.last_seen().as_ref() == Some(&self.seen);
        is_current.then(|| Box::new(Presumed { lock, seen: self.seen.clone(), taken: None }) as _)
    }
}

/// A hold that begins with its first decision.
struct Presumed {
    lock: Arc<dyn TableLock>,
    seen: String,
    taken: Option<Box<dyn LockHold>>,
}

#[async_trait]
impl LockHold for Presumed {
    fn is_fenced(&self) -> bool {
        true
    }

    async fn decide(&mut self, record: &Record) -> Decision {
        if let Some(hold) = &mut self.taken {
            return hold.decide(record).await;
        }
        match self.lock.acquire_by_deciding(&self.seen, record).await {
            Ok(None) => Decision::Refused(Error::conflict_for(Reason::LockLost, "another has taken the table lock")),
            Ok(hold) => {
                self.taken = hold;
                Decision::Recorded
            }
            Err(error) => Decision::Refused(error),
        }
    }

    async fn settle(&mut self) {
        OptionFuture::from(self.taken.as_mut().map(|hold| hold.settle())).await;
    }

    async fn is_lost(&mut self) -> bool {
        OptionFuture::from(self.taken.as_mut().map(|hold| hold.is_lost())).await.unwrap_or(false)
    }

    async fn release(self: Box<Self>) {
        OptionFuture::from(self.taken.map(LockHold::release)).await;
    }
}
