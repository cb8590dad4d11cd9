//! An object store in memory on Tokio's paused clock, where the time that a call takes counts its round trips.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use drawstring::env::lock::{LeaseLock, LeaseTerms};
use drawstring::env::{Env, FileInfo, Listing, Object, PutMode, Runtime, SpillFile, Store, StoreResult, Upload};
use drawstring::object_store::memory::InMemory;
use drawstring::{Options, Result};
use futures::future::BoxFuture;
use tokio::time::Instant;

const LATENCY: Duration = Duration::from_millis(20);

pub struct DistantStore {
    near: Env,
    /// Present while a cost is being measured.
    requests: Mutex<Option<Vec<(Instant, String)>>>,
}

#[derive(Debug)]
pub struct Cost {
    /// Each with the round trip in which it was sent.
    pub requests: Vec<String>,
    pub in_a_row: u128,
}

impl DistantStore {
    pub fn new() -> Arc<Self> {
        let near = Env::connect("memory://lake/t", &Options::new().object_store(Arc::new(InMemory::new()))).unwrap();
        Arc::new(Self { near, requests: Mutex::default() })
    }

    pub fn env(self: &Arc<Self>) -> Env {
        let runtime = Arc::new(OneThread(self.near.runtime.clone(), Duration::ZERO));
        let [validity, renew_every] = [300, 1].map(Duration::from_secs);
        let terms = LeaseTerms { validity, renew_every, silence: None, is_numbered: false };
        let lock = Arc::new(LeaseLock::new(self.clone(), runtime.clone(), terms));
        Env { store: self.clone(), runtime, lock, ..self.near.clone() }
    }

    pub async fn cost_of(&self, work: impl Future) -> Cost {
        *self.requests.lock().unwrap() = Some(Vec::new());
        let start = Instant::now();
        work.await;
        let round = |time: Instant| (time - start).as_millis() / LATENCY.as_millis();
        let sent = self.requests.lock().unwrap().take().into_iter().flatten();
        let requests = sent.map(|(time, request)| format!("{} {request}", round(time))).collect();
        Cost { requests, in_a_row: round(Instant::now()) }
    }

    async fn reach(&self, verb: &str, path: &str) -> &dyn Store {
        if let Some(requests) = self.requests.lock().unwrap().as_mut() {
            requests.push((Instant::now(), format!("{verb} {path}")));
        }
        tokio::time::sleep(LATENCY).await;
        self.near.store.as_ref()
    }
}

#[async_trait::async_trait]
impl Store for DistantStore {
    fn location(&self) -> &str {
        self.near.store.location()
    }

    fn is_local(&self) -> bool {
        false
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        self.reach("get", path).await.get(path).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.reach("get_range", path).await.get_range(path, range).await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        self.reach("head", path).await.head(path).await
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        self.reach("put", path).await.put(path, bytes, mode).await
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        self.reach("upload", path).await.upload(path).await
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.reach("delete", path).await.delete(path).await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        Ok(Listing { atomic: true, ..self.reach("list", folder).await.list(folder).await? })
    }

    async fn list_flat(&self, folder: &str) -> StoreResult<Option<Listing>> {
        let mut paths = self.reach("list_deep", folder).await.list_deep(folder).await?;
        paths.sort_unstable();
        let files = paths.into_iter().map(|name| FileInfo { name, size: 0, modified_ms: 0 }).collect();
        Ok(Some(Listing { files, atomic: true, ..Listing::default() }))
    }
}

/// The same place, for a process whose clock is `ahead`.
pub fn later(env: &Env, ahead: Duration) -> Env {
    Env { runtime: Arc::new(OneThread(env.runtime.clone(), ahead)), ..env.clone() }
}

/// The paused clock would run on while another thread computes.
struct OneThread(Arc<dyn Runtime>, Duration);

impl Runtime for OneThread {
    fn now_ms(&self) -> i64 {
        self.0.now_ms() + self.1.as_millis() as i64
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.0.sleep(duration)
    }

    fn random(&self) -> u64 {
        self.0.random()
    }

    fn spawn(&self, work: BoxFuture<'static, ()>) {
        self.0.spawn(work);
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn parallelism(&self) -> usize {
        2
    }

    fn spill_file(&self) -> Result<Box<dyn SpillFile>> {
        self.0.spill_file()
    }
}
