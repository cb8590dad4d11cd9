//! The operating system's lock and another, held together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Decision, LockHold, OsFileLock, TableLock};
use crate::Result;

pub(super) struct BothLocks {
    /// Taken first, so that waiting for a neighbour on this machine keeps nobody else out.
    pub outer: OsFileLock,
    pub inner: Arc<dyn TableLock>,
}

#[async_trait]
impl TableLock for BothLocks {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let started = Instant::now();
        let outer = self.outer.acquire(patience).await?;
        match self.inner.acquire(patience.saturating_sub(started.elapsed())).await {
            Ok(inner) => Ok(Box::new(Hold { inner, outer })),
            Err(error) => {
                outer.release().await;
                Err(error)
            }
        }
    }
}

struct Hold {
    inner: Box<dyn LockHold>,
    outer: Box<dyn LockHold>,
}

#[async_trait]
impl LockHold for Hold {
    async fn decide(&mut self, path: &str, bytes: &Bytes) -> Decision {
        self.inner.decide(path, bytes).await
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
