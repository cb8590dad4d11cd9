//! Building the lock that the options ask for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::both::BothLocks;
use super::file_system::FileSystemLock;
use super::in_process::InProcessLock;
use super::probed::ProbedLease;
use super::{LeaseLock, LeaseTerms, OsFileLock, TableLock};
use crate::env::location::Location;
use crate::env::{Runtime, Store};
use crate::options::{LockProvider, Settings};
use crate::{Error, Options, Result};

/// How long a dead holder of the lease keeps others waiting.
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
        let os_lock = self.local_folder.map(|folder| Arc::new(OsFileLock::new(folder)) as Arc<dyn TableLock>);
        let chosen: Arc<dyn TableLock> = match self.settings.lock_provider {
            // Nobody can hold a lease on disk, and a table keeps its settings when it is copied between disk and a bucket.
            LockProvider::Default | LockProvider::Lease => {
                return Ok(os_lock.unwrap_or_else(|| self.lease(false)));
            }
            LockProvider::InProcess => Arc::new(InProcessLock::new(self.store.location())),
            LockProvider::FileSystem => self.file_system()?,
            LockProvider::ZooKeeper | LockProvider::ZooKeeperByPath => self.zookeeper()?,
            LockProvider::DynamoDb | LockProvider::DynamoDbByPath => self.dynamodb()?,
        };
        Ok(Arc::new(match os_lock {
            // It comes first, so that waiting for a neighbour on this machine keeps nobody else out.
            Some(os_lock) => BothLocks { outer: os_lock, inner: chosen },
            None => BothLocks { outer: chosen, inner: self.lease(true) },
        }))
    }

    /// `is_inner` says that it is taken under another lock, for its fence.
    fn lease(&self, is_inner: bool) -> Arc<dyn TableLock> {
        let has_terms = self.options.iter().any(|(key, _)| key.starts_with("hoodie.write.lock.storage."));
        // Google allows about one write a second to an object.
        let is_throttled = matches!(self.location, Location::Bucket(url) if url.scheme == "gs");
        let renew_every = SILENCE / if is_throttled { 2 } else { 4 };
        let terms = LeaseTerms {
            validity: Duration::from_secs(self.settings.lease_validity_secs),
            renew_every: if has_terms { Duration::from_secs(self.settings.lease_renewal_secs) } else { renew_every },
            silence: (!has_terms).then_some(SILENCE),
            is_numbered: self.store.is_file_system() || (is_throttled && is_inner),
        };
        let lease = LeaseLock::new(self.store.clone(), self.runtime.clone(), terms);
        if terms.is_numbered {
            Arc::new(lease)
        } else {
            Arc::new(ProbedLease::new(self.store.clone(), lease, is_inner))
        }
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
