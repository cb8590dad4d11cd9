//! The hazard of a lock that anybody may release.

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
