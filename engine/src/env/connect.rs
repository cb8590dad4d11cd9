//! Choosing the real store, runtime and lock for a location.

use std::sync::Arc;
use std::time::Duration;

use super::lock::{LeaseLock, LeaseTerms, OsFileLock};
use super::{Env, LocalStore, Runtime, Store, TableLock, TokioRuntime};
use crate::options::{LockProvider, Settings};
use crate::rules::Rules;
use crate::{Error, Options, Result};

impl Env {
    /// `location` is a path or a URL.
    pub fn connect(location: &str, options: &Options) -> Result<Self> {
        let settings = Settings::resolve(options, None)?;
        let spill_folder = settings.spill_folder.clone().map(Into::into);
        let runtime: Arc<dyn Runtime> = Arc::new(TokioRuntime::new(settings.threads, spill_folder));
        let path = match url::Url::parse(location) {
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().map_err(|()| Error::invalid(format!("{location} is not a local path")))?
            }
            Ok(url) if location.contains("://") => {
                return Err(Error::unsupported(format!("storage scheme {}:// is not supported", url.scheme())));
            }
            _ => location.into(),
        };
        let local = LocalStore::new(path)?;
        let os_lock = OsFileLock::new(local.root());
        let store: Arc<dyn Store> = Arc::new(local);
        let lock: Arc<dyn TableLock> = match settings.lock_provider {
            None | Some(LockProvider::OsFile) => Arc::new(os_lock),
            Some(LockProvider::Lease) if !store.is_local() => {
                Arc::new(LeaseLock::new(store.clone(), runtime.clone(), settings.lease_terms(), Rules::default()))
            }
            Some(other) => return Err(Error::unsupported(format!("the {other:?} lock does not work here"))),
        };
        Ok(Self { store, runtime, lock, rules: Rules::default() })
    }
}

impl Settings {
    fn lease_terms(&self) -> LeaseTerms {
        LeaseTerms {
            validity: Duration::from_secs(self.lease_validity_secs),
            renew_every: Duration::from_secs(self.lease_renewal_secs),
            fenced: self.is_strict(),
        }
    }
}
