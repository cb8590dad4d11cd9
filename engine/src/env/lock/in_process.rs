//! A lock among the handles that one process has on a table.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{LockHold, TableLock, timed_out};
use crate::Result;

/// By table location. Handles that were opened apart have nothing else in common.
static LOCKS: std::sync::Mutex<BTreeMap<String, Weak<Mutex<()>>>> = std::sync::Mutex::new(BTreeMap::new());

pub(super) struct InProcessLock(Arc<Mutex<()>>);

impl InProcessLock {
    pub fn new(location: &str) -> Self {
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let entry = locks.entry(location.replacen("s3a://", "s3://", 1)).or_default();
        let lock = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&lock);
        Self(lock)
    }
}

#[async_trait]
impl TableLock for InProcessLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let guard = tokio::time::timeout(patience, self.0.clone().lock_owned()).await;
        Ok(Box::new(guard.map_err(|_| timed_out(patience))?))
    }
}

impl LockHold for OwnedMutexGuard<()> {}
