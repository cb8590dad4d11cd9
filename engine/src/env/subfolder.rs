//! A store for a table that lives inside another, as the metadata table does.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::{FileInfo, Listing, Object, PutMode, Store, StoreResult, Upload, join};

pub struct Subfolder {
    parent: Arc<dyn Store>,
    folder: String,
    location: String,
}

impl Subfolder {
    pub fn new(parent: Arc<dyn Store>, folder: &str) -> Self {
        Self { location: join(parent.location(), folder), folder: folder.to_owned(), parent }
    }
}

#[async_trait]
impl Store for Subfolder {
    fn location(&self) -> &str {
        &self.location
    }

    fn is_local(&self) -> bool {
        self.parent.is_local()
    }

    fn is_file_system(&self) -> bool {
        self.parent.is_file_system()
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        self.parent.get(&join(&self.folder, path)).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.parent.get_range(&join(&self.folder, path), range).await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        self.parent.head(&join(&self.folder, path)).await
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        self.parent.put(&join(&self.folder, path), bytes, mode).await
    }

    async fn prepare_replacement(&self, path: &str, bytes: Bytes) -> StoreResult<Option<String>> {
        self.parent.prepare_replacement(&join(&self.folder, path), bytes).await
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        self.parent.upload(&join(&self.folder, path)).await
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.parent.delete(&join(&self.folder, path)).await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        self.parent.list(&join(&self.folder, folder)).await
    }

    async fn list_names(&self, folder: &str) -> StoreResult<Listing> {
        self.parent.list_names(&join(&self.folder, folder)).await
    }

    async fn list_flat(&self, folder: &str) -> StoreResult<Option<Listing>> {
        self.parent.list_flat(&join(&self.folder, folder)).await
    }

    async fn create_folder(&self, folder: &str) -> StoreResult<()> {
        self.parent.create_folder(&join(&self.folder, folder)).await
    }

    async fn prune_folder(&self, folder: &str) -> StoreResult<()> {
        self.parent.prune_folder(&join(&self.folder, folder)).await
    }
}
