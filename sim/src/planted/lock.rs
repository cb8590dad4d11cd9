//! The hazards of a lock that anybody may release, and of one that fences nobody.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drawstring::Result;
use drawstring::env::lock::LEASE_PATH;
use drawstring::env::{LockHold, PutMode, Store, TableLock};

const RELEASED: &str = r#"{"expired":true,"validUntil":0,"owner":""}"#;

/// A waiter that gives up releases the lease, whoever holds it, as with Hudi's file lock.
pub(crate) struct Careless {
    pub lock: Box<dyn TableLock>,
    pub store: Arc<dyn Store>,
}

#[async_trait]
impl TableLock for Careless {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let hold = self.lock.acquire(patience).await;
        if hold.is_err() {
            _ = self.store.put(LEASE_PATH, RELEASED.into(), PutMode::Overwrite).await;
        }
        hold
    }
}

/// A lease in which no change is recorded, as Hudi's.
pub(crate) struct Unfenced<L>(pub L);

#[async_trait]
impl TableLock for Unfenced<Box<dyn TableLock>> {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        Ok(Box::new(Unfenced(self.0.acquire(patience).await?)))
    }
}

#[async_trait]
impl LockHold for Unfenced<Box<dyn LockHold>> {
    async fn is_lost(&mut self) -> bool {
        self.0.is_lost().await
    }

    async fn release(self: Box<Self>) {
        self.0.release().await;
    }
}
