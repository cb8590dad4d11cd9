//! Choosing the real store, runtime and lock for a location.

use std::sync::Arc;

use super::location::Location;
use super::lock::{ChosenLock, Place};
use super::runtime::TokioRuntime;
use super::{Env, LocalStore, Runtime, Store};
use crate::options::{CatalogName, Settings};
use crate::{Options, Result};

impl Env {
    /// `location` is a path or a URL. Nothing is read or written yet.
    pub fn connect(location: &str, options: &Options) -> Result<Self> {
        if CatalogName::is_meant_by(location) {
            return Err(crate::Error::invalid(
                "a catalog's name stands only for a table that is listed there; create the table at a path or URL, and \
                 sync it to that name",
            ));
        }
        let options = &options.canonical()?;
        let runtime: Arc<dyn Runtime> = Arc::new(TokioRuntime::new(&Settings::parse(options)?));
        let parsed = match location {
            #[cfg(feature = "cloud")]
            _ if super::cloud::has_own_store(options) => Location::for_own_store(location)?,
            _ => Location::parse(location)?,
        };
        let (store, local_folder): (Arc<dyn Store>, _) = match &parsed {
            Location::Local(path) => {
                let local = LocalStore::new(path)?;
                let folder = local.root.clone();
                (Arc::new(local), Some(folder))
            }
            #[cfg(feature = "cloud")]
            Location::Bucket(url) => (Arc::new(super::cloud::CloudStore::new(url, options)?), None),
            #[cfg(not(feature = "cloud"))]
            Location::Bucket(url) => return Err(needs_feature(&format!("a table on {}://", url.scheme), "cloud")),
            #[cfg(feature = "hdfs")]
            Location::Hdfs(url) => (Arc::new(super::hdfs::HdfsStore::new(url, options, runtime.clone())?), None),
            #[cfg(not(feature = "hdfs"))]
            Location::Hdfs(_url) => return Err(needs_feature("a table on hdfs://", "hdfs")),
        };
        let place = Place { typed: location.to_owned(), location: parsed, local_folder, store, runtime };
        let (store, runtime) = (place.store.clone(), place.runtime.clone());
        let lock = Arc::new(ChosenLock::new(Arc::new(place), options));
        let hbase = super::hbase::connect(runtime.clone());
        Ok(Self { store, runtime, lock, hbase, protocol: <_>::default() })
    }
}

#[cfg_attr(feature = "hive", allow(dead_code, reason = "a build may have every feature"))]
pub(super) fn needs_feature(what: &str, feature: &str) -> crate::Error {
    crate::Error::unsupported(format!("{what} needs a build of Drawstring with the cargo feature `{feature}`"))
}
