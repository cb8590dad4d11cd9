//! The lease, on a store that has first shown that it honours conditional puts.
//!
//! Some stores that speak S3's protocol ignore the conditions. There every writer would believe that it holds the lease.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::OnceCell;

use super::{LeaseLock, LockHold, Record, TableLock};
use crate::env::{PutMode, Store, StoreError};
use crate::{Error, Result};

pub(in crate::env) const PROBE_PATH: &str = ".hoodie/.locks/drawstring.probe";

/// A well-formed version on every service, which no file has.
const NO_FILES_VERSION: &str = "1000000001";

pub(super) struct ProbedLease {
    store: Arc<dyn Store>,
    lease: LeaseLock,
    /// Whether another lock excludes the writers, so that a store without conditions only goes unfenced.
    is_optional: bool,
    honours_conditions: OnceCell<bool>,
}

impl ProbedLease {
    pub fn new(store: Arc<dyn Store>, lease: LeaseLock, is_optional: bool) -> Self {
        Self { store, lease, is_optional, honours_conditions: OnceCell::new() }
    }

    async fn is_refused(&self, mode: PutMode) -> Result<bool> {
        // A replacement that finds its own bytes in place can pass for one that has landed.
        let content = Bytes::from(if mode == PutMode::Create { "probe" } else { "replaced" });
        let put = || self.store.put(PROBE_PATH, content.clone(), mode.clone());
        let outcome = match put().await {
            // A refusal that follows a lost reply is reported as a failure.
            Err(StoreError::Failed { .. }) => put().await,
            outcome => outcome,
        };
        match outcome {
            Ok(_) | Err(StoreError::NoConditions) => Ok(false),
            Err(StoreError::Precondition(_)) => Ok(true),
            Err(error) => Err(Error::from(error)
                .context("cannot write to the table, to try the conditional puts that its lock needs")),
        }
    }

    async fn probe(&self) -> Result<bool> {
        let replace = || self.is_refused(PutMode::Replace(NO_FILES_VERSION.into()));
        let create = || self.is_refused(PutMode::Create);
        if let (Ok(true), Ok(true)) = futures::future::join(create(), replace()).await {
            return Ok(true);
        }
        // Either may have come before there was a file. MinIO then takes a replacement too.
        Ok((create().await? || create().await?) && replace().await?)
    }
}

#[async_trait]
impl TableLock for ProbedLease {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        match self.honours_conditions.get_or_try_init(|| self.probe()).await? {
            true => self.lease.acquire(patience).await,
            false if self.is_optional => Ok(Box::new(Unfenced)),
            false => Err(Error::unsupported(
                "this store lacks conditional puts or ignores the conditions, so the storage lock would exclude nobody; \
                 set hoodie.write.lock.provider to zookeeper, dynamodb or, if there is one writing process, in-process",
            )),
        }
    }

    async fn glance(&self) {
        _ = futures::future::join(self.honours_conditions.get_or_try_init(|| self.probe()), self.lease.glance()).await;
    }

    async fn peek(&self) {
        self.lease.peek().await;
    }

    fn last_seen(&self) -> Option<String> {
        self.lease.last_seen()
    }

    fn can_acquire_by_deciding(&self) -> bool {
        self.honours_conditions.get() != Some(&false)
    }

    async fn acquire_by_deciding(&self, seen: &str, record: &Record) -> Result<Option<Box<dyn LockHold>>> {
        match self.honours_conditions.get() {
            Some(true) => self.lease.acquire_by_deciding(seen, record).await,
            _ => Ok(None),
        }
    }
}

struct Unfenced;

impl LockHold for Unfenced {}
