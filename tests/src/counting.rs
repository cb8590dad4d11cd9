//! A store that records the requests made of it, and can refuse all from some point on.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use drawstring::env::{Env, FileInfo, Listing, Object, PutMode, Store, StoreError, StoreResult, Upload};
use drawstring::{Options, Table};

pub struct CountingStore {
    inner: Arc<dyn Store>,
    requests: Mutex<Vec<(&'static str, String)>>,
    limit: AtomicUsize,
}

impl CountingStore {
    /// Opens a table through a store that has recorded the opening too.
    pub async fn open(location: &str, options: Options) -> (Table, Arc<Self>) {
        let env = Env::connect(location, &options).unwrap();
        let store = Arc::new(Self { inner: env.store.clone(), requests: Mutex::default(), limit: usize::MAX.into() });
        (Table::open_in(Env { store: store.clone(), ..env }, options).await.unwrap(), store)
    }

    /// The kind and path of each request since the last call.
    pub fn take(&self) -> Vec<(&'static str, String)> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// Lets only so many of the recorded requests through, as if the process were then killed.
    pub fn die_after(&self, requests: usize) {
        self.limit.store(requests, Ordering::Relaxed);
    }

    fn note(&self, kind: &'static str, path: &str) -> StoreResult<&dyn Store> {
        let mut requests = self.requests.lock().unwrap();
        requests.push((kind, path.to_owned()));
        let is_alive = requests.len() <= self.limit.load(Ordering::Relaxed);
        is_alive.then_some(self.inner.as_ref()).ok_or_else(|| StoreError::failed(path, "the process is dead"))
    }
}

#[async_trait::async_trait]
impl Store for CountingStore {
    fn location(&self) -> &str {
        self.inner.location()
    }

    fn is_local(&self) -> bool {
        self.inner.is_local()
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        self.note("get", path)?.get(path).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.note("get", path)?.get_range(path, range).await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        self.note("head", path)?.head(path).await
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        self.note("put", path)?.put(path, bytes, mode).await
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        self.note("put", path)?.upload(path).await
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.note("delete", path)?.delete(path).await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        self.note("list", folder)?.list(folder).await
    }

    async fn create_folder(&self, folder: &str) -> StoreResult<()> {
        self.inner.create_folder(folder).await
    }

    async fn prune_folder(&self, folder: &str) -> StoreResult<()> {
        self.inner.prune_folder(folder).await
    }
}
