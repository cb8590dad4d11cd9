//! A lock that was chosen, held together with the default one of the table's store.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Decision, LockHold, Record, TableLock};
use crate::Result;
use crate::env::Runtime;

pub struct BothLocks {
    /// Taken first.
    pub outer: Arc<dyn TableLock>,
    /// If either is a lease, this is.
    pub inner: Arc<dyn TableLock>,
    pub runtime: Arc<dyn Runtime>,
}

#[async_trait]
impl TableLock for BothLocks {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let started_ms = self.runtime.now_ms();
        let outer = self.outer.acquire(patience).await?;
        let waited = Duration::from_millis(self.runtime.now_ms().abs_diff(started_ms));
        match self.inner.acquire(patience.saturating_sub(waited)).await {
            Ok(inner) => Ok(Box::new(BothHolds { inner, outer })),
            Err(error) => {
                outer.release().await;
                Err(error)
            }
        }
    }

    async fn glance(&self) {
        self.inner.glance().await;
    }
}

/// `outer` is given up last, also when this is dropped.
pub(super) struct BothHolds {
    pub inner: Box<dyn LockHold>,
    pub outer: Box<dyn LockHold>,
}

#[async_trait]
impl LockHold for BothHolds {
    fn is_fenced(&self) -> bool {
        self.inner.is_fenced()
    }

    fn follows(&self, seen: &str) -> bool {
        self.inner.follows(seen)
    }

    async fn unfinished(&self) -> Option<Record> {
        self.inner.unfinished().await
    }

    async fn decide(&mut self, record: &Record) -> Decision {
        match self.outer.decide(record).await {
            Decision::Proceed => self.inner.decide(record).await,
            refusal => refusal,
        }
    }

    async fn settle(&mut self) {
        self.inner.settle().await;
    }

    async fn is_lost(&mut self) -> bool {
        self.inner.is_lost().await
    }

    async fn release(self: Box<Self>) {
        self.inner.release().await;
        self.outer.release().await;
    }
}
