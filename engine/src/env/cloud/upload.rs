//! Writing a data file: in one put if it is small, and otherwise in parts as its bytes arrive.

use async_trait::async_trait;
use bytes::Bytes;
use object_store::{ObjectStoreExt, PutPayload, WriteMultipart};

use super::CloudStore;
use crate::env::{StoreResult, Upload};

/// S3 wants at least 5 MiB, and allows 10,000 parts.
const PART_SIZE: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 3;

pub(super) struct CloudUpload {
    store: CloudStore,
    path: String,
    /// What has not been handed to `parts` yet.
    held: Vec<Bytes>,
    size: usize,
    parts: Option<WriteMultipart>,
}

impl CloudUpload {
    pub fn new(store: CloudStore, path: &str) -> Self {
        Self { store, path: path.to_owned(), held: Vec::new(), size: 0, parts: None }
    }
}

#[async_trait]
impl Upload for CloudUpload {
    async fn write(&mut self, bytes: Bytes) -> StoreResult<()> {
        self.size += bytes.len();
        self.held.push(bytes);
        if self.size <= PART_SIZE {
            return Ok(());
        }
        let failed = |error| self.store.request_failed(&self.path, error);
        let parts = match &mut self.parts {
            Some(parts) => parts,
            unstarted => {
                let upload = self.store.client.put_multipart(&self.store.key(&self.path)?).await.map_err(failed)?;
                unstarted.insert(WriteMultipart::new_with_chunk_size(upload, PART_SIZE))
            }
        };
        for mut bytes in self.held.drain(..) {
            while !bytes.is_empty() {
                parts.wait_for_capacity(PARTS_IN_FLIGHT).await.map_err(failed)?;
                parts.put(bytes.split_to(bytes.len().min(PART_SIZE)));
            }
        }
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> StoreResult<()> {
        let finished = match self.parts.take() {
            Some(parts) => parts.finish().await,
            None => {
                let whole = PutPayload::from_iter(std::mem::take(&mut self.held));
                self.store.client.put(&self.store.key(&self.path)?, whole).await
            }
        };
        finished.map(drop).map_err(|error| self.store.request_failed(&self.path, error))
    }
}

impl Drop for CloudUpload {
    /// The parts of an unfinished upload are invisible, yet stored and billed until it is aborted.
    fn drop(&mut self) {
        if let (Some(parts), Ok(runtime)) = (self.parts.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(parts.abort());
        }
    }
}
