//! The lock of a real table: whichever the options and the table's settings choose.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::choose::Site;
use super::stopping::Busy;
use super::{Decision, LockHold, Record, TableLock};
use crate::env::location::Location;
use crate::env::{Runtime, Store};
use crate::options::Settings;
use crate::{Options, Result};

/// A wait that is longer than this is reported.
const QUIET_WAIT: Duration = Duration::from_secs(5);

pub(in crate::env) struct Place {
    /// The location as the user gave it.
    pub typed: String,
    pub location: Location,
    /// Absolute, for a table on local disk.
    pub local_folder: Option<PathBuf>,
    pub store: Arc<dyn Store>,
    pub runtime: Arc<dyn Runtime>,
}

pub(in crate::env) struct ChosenLock {
    place: Arc<Place>,
    /// A lock that this build or machine cannot take must not stop a query.
    lock: Result<Arc<dyn TableLock>>,
}

impl ChosenLock {
    pub fn new(place: Arc<Place>, options: &Options) -> Self {
        let Place { typed, location, local_folder, store, runtime } = place.as_ref();
        let lock = Settings::parse(options).and_then(|settings| {
            Site { typed, location, local_folder: local_folder.as_deref(), store, runtime, options, settings }.lock()
        });
        Self { place, lock }
    }
}

#[async_trait]
impl TableLock for ChosenLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let lock = self.lock.clone()?;
        drop(Busy::begin().await);
        let mut acquiring = pin!(lock.acquire(patience));
        let hold = match tokio::time::timeout(QUIET_WAIT, &mut acquiring).await {
            Ok(hold) => hold,
            Err(_) => {
                log::warn!("waiting for the table lock, for up to {} s", patience.as_secs());
                acquiring.await
            }
        };
        Ok(Box::new(Hold { inner: hold?, _busy: Busy::now() }))
    }

    fn for_options(&self, options: &Options) -> Option<Arc<dyn TableLock>> {
        Some(Arc::new(Self::new(self.place.clone(), options)))
    }

    fn check(&self) -> Result<()> {
        self.lock.clone().map(drop)
    }
}

struct Hold {
    inner: Box<dyn LockHold>,
    _busy: Busy,
}

#[async_trait]
impl LockHold for Hold {
    fn is_fenced(&self) -> bool {
        self.inner.is_fenced()
    }

    async fn unfinished(&self) -> Option<Record> {
        self.inner.unfinished().await
    }

    async fn decide(&mut self, record: &Record) -> Decision {
        self.inner.decide(record).await
    }

    async fn settle(&mut self) {
        self.inner.settle().await;
    }

    async fn is_lost(&mut self) -> bool {
        self.inner.is_lost().await
    }

    async fn release(self: Box<Self>) {
        let Self { inner, _busy } = *self;
        inner.release().await;
    }
}
