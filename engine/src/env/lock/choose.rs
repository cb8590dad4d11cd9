//! Building the lock that the options ask for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::both::BothLocks;
use super::file_system::FileSystemLock;
use super::in_process::InProcessLock;
use super::numbered::NumberedLease;
use super::probed::ProbedLease;
use super::{LeaseLock, LeaseTerms, OsFileLock, TableLock};
use crate::env::location::Location;
use crate::env::{Runtime, Store};
use crate::options::{LockProvider, Settings};
use crate::{Error, Options, Result};

/// How long a dead holder of the default lease keeps others waiting.
const SILENCE: Duration = Duration::from_secs(4);

/// The table that a lock is for.
#[cfg_attr(not(feature = "dynamodb"), allow(dead_code))]
pub(in crate::env) struct Site<'a> {
    /// The location as the user gave it.
    pub typed: &'a str,
    pub location: &'a Location,
    /// Absolute, for a table on local disk.
    pub local_folder: Option<&'a Path>,
    pub store: &'a Arc<dyn Store>,
    pub runtime: &'a Arc<dyn Runtime>,
    pub options: &'a Options,
    pub settings: Settings,
}

impl Site<'_> {
    pub fn lock(&self) -> Result<Arc<dyn TableLock>> {
        let os_lock = self.local_folder.map(OsFileLock::new);
        let chosen: Arc<dyn TableLock> = match self.settings.lock_provider {
            // Nobody can hold a lease on disk, and a table keeps its settings when it is copied between disk and a bucket.
            LockProvider::Default | LockProvider::Lease => {
                return Ok(os_lock.map_or_else(|| self.lease(), |os_lock| Arc::new(os_lock)));
            }
            LockProvider::InProcess => Arc::new(InProcessLock::new(self.store.location())),
            LockProvider::FileSystem => self.file_system()?,
            LockProvider::ZooKeeper | LockProvider::ZooKeeperByPath => self.zookeeper()?,
            LockProvider::DynamoDb | LockProvider::DynamoDbByPath => self.dynamodb()?,
        };
        // Writers with no lock options take the operating system's lock alone, and must be kept out too.
        Ok(match os_lock {
            Some(os_lock) => Arc::new(BothLocks { outer: os_lock, inner: chosen }),
            None => chosen,
        })
    }

    fn lease(&self) -> Arc<dyn TableLock> {
        let silence = self.may_be_taken_early().then_some(SILENCE);
        let terms = LeaseTerms {
            validity: Duration::from_secs(self.settings.lease_validity_secs),
            renew_every: silence.map_or(Duration::from_secs(self.settings.lease_renewal_secs), |silence| silence / 4),
            fenced: self.settings.is_strict(),
            silence,
        };
        if self.store.is_file_system() {
            let store = Arc::new(NumberedLease(self.store.clone()));
            return Arc::new(LeaseLock::new(store, self.runtime.clone(), terms));
        }
        let lease = LeaseLock::new(self.store.clone(), self.runtime.clone(), terms);
        Arc::new(ProbedLease::new(self.store.clone(), lease))
    }

    /// Only where nobody has chosen terms, no Hudi shares the lease, and conditional puts fence an overtaken holder.
    fn may_be_taken_early(&self) -> bool {
        let has_terms = self.options.iter().any(|(key, _)| key.starts_with("hoodie.write.lock.storage."));
        // Google allows about one write a second to an object, so there a live holder can seem silent.
        let can_keep_up = matches!(self.location, Location::Bucket(url) if url.scheme != "gs");
        self.settings.lock_provider == LockProvider::Default && self.settings.is_strict() && !has_terms && can_keep_up
    }

    fn file_system(&self) -> Result<Arc<dyn TableLock>> {
        let folder: Option<PathBuf> = match self.settings.lock_folder.as_deref().map(Location::parse).transpose()? {
            Some(Location::Local(folder)) => Some(folder),
            Some(Location::Bucket(_) | Location::Hdfs(_)) => None,
            None => self.local_folder.map(|table| table.join(".hoodie")),
        };
        let folder = folder.ok_or_else(|| {
            Error::unsupported("the file-system lock needs hoodie.write.lock.filesystem.path on a mounted disk")
        })?;
        let minutes = u64::from(self.settings.lock_expiry_minutes);
        let expiry = (minutes > 0).then(|| Duration::from_secs(minutes * 60));
        Ok(Arc::new(FileSystemLock::new(folder, expiry, self.runtime.clone())))
    }

    fn zookeeper(&self) -> Result<Arc<dyn TableLock>> {
        #[cfg(feature = "zookeeper")]
        return Ok(Arc::new(super::zookeeper::ZooKeeperLock::new(self)?));
        #[cfg(not(feature = "zookeeper"))]
        Err(crate::env::connect::needs_feature("the ZooKeeper lock", "zookeeper"))
    }

    fn dynamodb(&self) -> Result<Arc<dyn TableLock>> {
        #[cfg(feature = "dynamodb")]
        return Ok(Arc::new(super::dynamodb::DynamoDbLock::new(self)?));
        #[cfg(not(feature = "dynamodb"))]
        Err(crate::env::connect::needs_feature("the DynamoDB lock", "dynamodb"))
    }
}
