//! The lock of a real table: whichever the options and the table's settings choose.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::both::{BothHolds, BothLocks};
use super::file_system::FileSystemLock;
use super::in_process::InProcessLock;
use super::os_file::OsFileLock;
use super::probed::ProbedLease;
use super::stopping::Busy;
use super::{LeaseLock, LeaseTerms, LockHold, Record, TableLock};
use crate::env::location::Location;
use crate::env::{Runtime, Store};
use crate::options::{LockProvider, Settings};
use crate::{Error, Options, Result};

/// How long a dead holder of the lease keeps others waiting.
const SILENCE: Duration = Duration::from_secs(4);
/// A wait that is longer than this is reported.
const QUIET_WAIT: Duration = Duration::from_secs(5);

/// The table that a lock is for.
#[cfg_attr(not(feature = "dynamodb"), allow(dead_code))]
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
        let lock = Settings::parse(options).and_then(|settings| Site { place: &place, options, settings }.lock());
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
        Ok(Box::new(BothHolds { inner: hold?, outer: Box::new(Busy::now()) }))
    }

    async fn glance(&self) {
        if let Ok(lock) = &self.lock {
            lock.glance().await;
        }
    }

    async fn peek(&self) {
        if let Ok(lock) = &self.lock {
            lock.peek().await;
        }
    }

    fn last_seen(&self) -> Option<String> {
        self.lock.as_ref().ok()?.last_seen()
    }

    fn can_acquire_by_deciding(&self) -> bool {
        self.lock.as_ref().is_ok_and(|lock| lock.can_acquire_by_deciding())
    }

    async fn acquire_by_deciding(&self, seen: &str, record: &Record) -> Result<Option<Box<dyn LockHold>>> {
        let hold = self.lock.clone()?.acquire_by_deciding(seen, record).await?;
        Ok(hold.map(|inner| Box::new(BothHolds { inner, outer: Box::new(Busy::now()) }) as _))
    }

    fn for_options(&self, options: &Options) -> Option<Arc<dyn TableLock>> {
        Some(Arc::new(Self::new(self.place.clone(), options)))
    }

    fn check(&self) -> Result<()> {
        self.lock.clone().map(drop)
    }
}

/// What a lock is built from.
pub(super) struct Site<'a> {
    pub place: &'a Place,
    pub options: &'a Options,
    pub settings: Settings,
}

impl Site<'_> {
    fn lock(&self) -> Result<Arc<dyn TableLock>> {
        use LockProvider::*;
        let os_lock =
            self.place.local_folder.as_ref().map(|folder| Arc::new(OsFileLock::new(folder)) as Arc<dyn TableLock>);
        let chosen: Arc<dyn TableLock> = match self.settings.lock_provider {
            // Nobody can hold a lease on disk, and a table keeps its settings when it is copied between disk and a bucket.
            Default | Lease => return Ok(os_lock.unwrap_or_else(|| self.lease(false))),
            InProcess => Arc::new(InProcessLock::new(self.place.store.location())),
            FileSystem => self.file_system()?,
            #[cfg(feature = "zookeeper")]
            ZooKeeper | ZooKeeperByPath => Arc::new(super::zookeeper::ZooKeeperLock::new(self)?),
            #[cfg(not(feature = "zookeeper"))]
            ZooKeeper | ZooKeeperByPath => {
                return Err(crate::env::connect::needs_feature("the ZooKeeper lock", "zookeeper"));
            }
            #[cfg(feature = "dynamodb")]
            DynamoDb | DynamoDbByPath => Arc::new(super::dynamodb::DynamoDbLock::new(self)?),
            #[cfg(not(feature = "dynamodb"))]
            DynamoDb | DynamoDbByPath => {
                return Err(crate::env::connect::needs_feature("the DynamoDB lock", "dynamodb"));
            }
            #[cfg(feature = "hive")]
            HiveMetastore => Arc::new(super::hive::HiveLock::new(self)?),
            #[cfg(not(feature = "hive"))]
            HiveMetastore => return Err(crate::env::connect::needs_feature("the Hive Metastore lock", "hive")),
        };
        let runtime = self.place.runtime.clone();
        Ok(Arc::new(match os_lock {
            // It comes first, so that waiting for a neighbour on this machine keeps nobody else out.
            Some(os_lock) => BothLocks { outer: os_lock, inner: chosen, runtime },
            None => BothLocks { outer: chosen, inner: self.lease(true), runtime },
        }))
    }

    /// `is_inner` says that it is taken under another lock, for its fence.
    fn lease(&self, is_inner: bool) -> Arc<dyn TableLock> {
        let Place { location, store, runtime, .. } = self.place;
        let has_terms = self.options.iter().any(|(key, _)| key.starts_with("hoodie.write.lock.storage."));
        // Google allows about one write a second to an object.
        let is_throttled = matches!(location, Location::Bucket(url) if url.scheme == "gs");
        let renew_every = SILENCE / if is_throttled { 2 } else { 4 };
        let terms = LeaseTerms {
            validity: Duration::from_secs(self.settings.lease_validity_secs),
            renew_every: if has_terms { Duration::from_secs(self.settings.lease_renewal_secs) } else { renew_every },
            silence: (!has_terms).then_some(SILENCE),
            is_numbered: store.is_file_system() || (is_throttled && is_inner),
        };
        let lease = LeaseLock::new(store.clone(), runtime.clone(), terms);
        if terms.is_numbered { Arc::new(lease) } else { Arc::new(ProbedLease::new(store.clone(), lease, is_inner)) }
    }

    fn file_system(&self) -> Result<Arc<dyn TableLock>> {
        let folder: Option<PathBuf> = match self.settings.lock_folder.as_deref().map(Location::parse).transpose()? {
            Some(Location::Local(folder)) => Some(folder),
            Some(Location::Bucket(_) | Location::Hdfs(_)) => None,
            None => self.place.local_folder.as_ref().map(|table| table.join(".hoodie")),
        };
        let folder = folder.ok_or_else(|| {
            Error::unsupported("the file-system lock needs hoodie.write.lock.filesystem.path on a mounted disk")
        })?;
        let minutes = u64::from(self.settings.lock_expiry_minutes);
        let expiry = (minutes > 0).then(|| Duration::from_secs(minutes * 60));
        Ok(Arc::new(FileSystemLock { folder, expiry, runtime: self.place.runtime.clone() }))
    }
}
