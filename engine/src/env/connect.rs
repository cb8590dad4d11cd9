//! Choosing the real store, runtime and lock for a location.

use std::sync::Arc;

use super::location::{BucketUrl, HdfsUrl, Location};
use super::lock::{ChosenLock, Place};
use super::{Env, LocalStore, Runtime, Store, TokioRuntime};
use crate::options::Settings;
use crate::{Options, Result};

impl Env {
    /// `location` is a path or a URL. Nothing is read or written yet.
    pub fn connect(location: &str, options: &Options) -> Result<Self> {
        let options = &options.canonical()?;
        let settings = Settings::parse(options)?;
        let spill_folder = settings.spill_folder.clone().map(Into::into);
        let runtime: Arc<dyn Runtime> = Arc::new(TokioRuntime::new(settings.threads, spill_folder));
        let parsed = match location {
            #[cfg(feature = "cloud")]
            _ if super::cloud::has_own_store(options) => Location::Bucket(BucketUrl::for_own_store(location)?),
            _ => Location::parse(location)?,
        };
        let (store, local_folder): (Arc<dyn Store>, _) = match &parsed {
            Location::Local(path) => {
                let local = LocalStore::new(path)?;
                let root = local.root().to_owned();
                (Arc::new(local), Some(root))
            }
            Location::Bucket(url) => (bucket_store(url, options)?, None),
            Location::Hdfs(url) => (hdfs_store(url, options, &runtime)?, None),
        };
        let place = Place { typed: location.to_owned(), location: parsed, local_folder, store, runtime };
        let (store, runtime) = (place.store.clone(), place.runtime.clone());
        let lock = Arc::new(ChosenLock::new(Arc::new(place), options));
        Ok(Self { store, runtime, lock, protocol: <_>::default() })
    }
}

#[cfg(feature = "cloud")]
fn bucket_store(url: &BucketUrl, options: &Options) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(super::cloud::CloudStore::new(url, options)?))
}

#[cfg(not(feature = "cloud"))]
fn bucket_store(url: &BucketUrl, _options: &Options) -> Result<Arc<dyn Store>> {
    Err(needs_feature(&format!("a table on {}://", url.scheme), "cloud"))
}

#[cfg(feature = "hdfs")]
fn hdfs_store(url: &HdfsUrl, options: &Options, runtime: &Arc<dyn Runtime>) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(super::hdfs::HdfsStore::new(url, options, runtime.clone())?))
}

#[cfg(not(feature = "hdfs"))]
fn hdfs_store(_url: &HdfsUrl, _options: &Options, _runtime: &Arc<dyn Runtime>) -> Result<Arc<dyn Store>> {
    Err(needs_feature("a table on hdfs://", "hdfs"))
}

#[cfg(not(all(feature = "zookeeper", feature = "dynamodb", feature = "hdfs")))]
pub(super) fn needs_feature(what: &str, feature: &str) -> crate::Error {
    crate::Error::unsupported(format!("{what} needs a build of Drawstring with the cargo feature `{feature}`"))
}
