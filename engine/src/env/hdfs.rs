//! A table on HDFS.
//!
//! The client stages every file beside its final name, where Hudi would misread what a crash leaves. So files are
//! written in the staging folder and renamed, as on local disk.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use hdfs_native_object_store::{HdfsObjectStore, HdfsObjectStoreBuilder};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::location::HdfsUrl;
use super::store::absent_as_none;
use super::{FileInfo, Listing, Object, PutMode, Runtime, STAGING_FOLDER, Store, StoreError, StoreResult, Upload};
use super::{join, random_uuid};
use crate::options::STORAGE_PREFIX;
use crate::{Error, Options, Result};

const READ_TRIES: u32 = 5;

#[derive(Clone)]
pub(super) struct HdfsStore {
    client: HdfsObjectStore,
    runtime: Arc<dyn Runtime>,
    folder: String,
    location: String,
}

impl HdfsStore {
    pub fn new(url: &HdfsUrl, options: &Options, runtime: Arc<dyn Runtime>) -> Result<Self> {
        let cluster = &url.cluster;
        let settings = options.iter().filter_map(|(key, value)| Some((key.strip_prefix(STORAGE_PREFIX)?, value)));
        let builder = HdfsObjectStoreBuilder::new().with_url(cluster).with_config(settings);
        let client = builder.build().map_err(|error| Error::invalid(format!("{cluster}: {error}")))?;
        Ok(Self { client, runtime, folder: url.folder.clone(), location: join(cluster, &url.folder) })
    }

    fn key(&self, path: &str) -> StoreResult<Path> {
        if path.starts_with('/') {
            return Err(self.failed(path, &"the path leaves the table"));
        }
        Path::parse(join(&self.folder, path)).map_err(|error| self.failed(path, &error))
    }

    fn staging_key(&self, folder: &str) -> StoreResult<Path> {
        self.key(&join(folder, &random_uuid(self.runtime.as_ref()).to_string()))
    }

    fn failed(&self, path: &str, cause: &dyn std::fmt::Display) -> StoreError {
        // A remote exception comes with its Java stack trace.
        let cause = cause.to_string().lines().next().unwrap_or_default().to_owned();
        StoreError::failed(join(&self.location, path), cause)
    }

    fn absent_or_failed(&self, path: &str, error: &object_store::Error) -> StoreError {
        match error {
            object_store::Error::NotFound { .. } => StoreError::NotFound(path.to_owned()),
            _ => self.failed(path, error),
        }
    }

    async fn status(&self, path: &str) -> StoreResult<ObjectMeta> {
        self.client.head(&self.key(path)?).await.map_err(|error| self.absent_or_failed(path, &error))
    }

    /// The client asks for a file's length and its blocks apart. If the file is replaced or deleted in between, it gives
    /// a wrong length, an error or a panic.
    async fn read(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        let (key, mut before) = (self.key(path)?, self.status(path).await?);
        for _ in 0..READ_TRIES {
            let range = range.start..range.end.min(before.size);
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            let read = AssertUnwindSafe(self.client.get_range(&key, range)).catch_unwind().await;
            let after = self.status(path).await?;
            if after == before {
                let read = read.map_err(|_| self.failed(path, &"the HDFS client failed"))?;
                return read.map_err(|error| self.absent_or_failed(path, &error));
            }
            before = after;
        }
        Err(self.failed(path, &"it keeps changing while it is read"))
    }

    async fn give_name(&self, staged: &Path, path: &str, is_exclusive: bool) -> StoreResult<()> {
        let key = self.key(path)?;
        let renamed = match is_exclusive {
            true => self.client.rename_if_not_exists(staged, &key).await,
            false => self.client.rename(staged, &key).await,
        };
        let Err(error) = renamed else { return Ok(()) };
        _ = self.client.delete(staged).await;
        Err(match error {
            object_store::Error::AlreadyExists { .. } => StoreError::Precondition(path.to_owned()),
            _ => self.failed(path, &error),
        })
    }
}

#[async_trait]
impl Store for HdfsStore {
    fn location(&self) -> &str {
        &self.location
    }

    fn is_local(&self) -> bool {
        false
    }

    fn is_file_system(&self) -> bool {
        true
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        Ok(Object { bytes: self.read(path, 0..u64::MAX).await?, version: String::new() })
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.read(path, range).await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        Ok(file_info(&self.status(path).await?))
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        if let PutMode::Replace(version) = mode {
            let staged = join(STAGING_FOLDER, &version);
            return match self.client.rename(&self.key(&staged)?, &self.key(path)?).await {
                Ok(()) => Ok(String::new()),
                Err(_) if absent_as_none(self.status(&staged).await)?.is_none() => {
                    Err(StoreError::Precondition(path.to_owned()))
                }
                Err(error) => Err(self.failed(path, &error)),
            };
        }
        let staged = self.staging_key(STAGING_FOLDER)?;
        self.client.put(&staged, bytes.into()).await.map_err(|error| self.failed(path, &error))?;
        self.give_name(&staged, path, mode == PutMode::Create).await.map(|()| String::new())
    }

    /// HDFS has no conditional replace, but a staged file can be renamed only once.
    async fn prepare_replacement(&self, path: &str, bytes: Bytes) -> StoreResult<Option<String>> {
        let staged = self.staging_key(STAGING_FOLDER)?;
        self.client.put(&staged, bytes.into()).await.map_err(|error| self.failed(path, &error))?;
        Ok(staged.filename().map(str::to_owned))
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        let staged = self.staging_key(STAGING_FOLDER)?;
        let parts = self.client.put_multipart(&staged).await.map_err(|error| self.failed(path, &error))?;
        Ok(Box::new(HdfsUpload { store: self.clone(), path: path.to_owned(), staged, parts }))
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        let deleted = self.client.delete(&self.key(path)?).await;
        absent_as_none(deleted.map_err(|error| self.absent_or_failed(path, &error))).map(drop)
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        let found = self.client.list_with_delimiter(Some(&self.key(folder)?)).await;
        let found = found.map_err(|error| self.failed(folder, &error))?;
        // The name node decides the size of a page, so no listing is known to be atomic.
        let mut listing = Listing {
            files: found.objects.iter().map(file_info).collect(),
            folders: found.common_prefixes.iter().filter_map(|folder| folder.filename().map(str::to_owned)).collect(),
            ..Listing::default()
        };
        listing.files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        listing.folders.sort_unstable();
        Ok(listing)
    }

    /// The client makes a folder only for a file.
    async fn create_folder(&self, folder: &str) -> StoreResult<()> {
        let passing = self.staging_key(folder)?;
        self.client.put(&passing, Bytes::new().into()).await.map_err(|error| self.failed(folder, &error))?;
        self.client.delete(&passing).await.map_err(|error| self.failed(folder, &error))
    }

    async fn prune_folder(&self, folder: &str) -> StoreResult<()> {
        for below in self.list(folder).await?.folders {
            self.prune_folder(&join(folder, &below)).await?;
        }
        // HDFS refuses to delete a folder that holds anything.
        _ = self.client.delete(&self.key(folder)?).await;
        Ok(())
    }
}

fn file_info(meta: &ObjectMeta) -> FileInfo {
    let name = meta.location.filename().unwrap_or_default().to_owned();
    FileInfo { name, size: meta.size, modified_ms: meta.last_modified.timestamp_millis() }
}

struct HdfsUpload {
    store: HdfsStore,
    path: String,
    staged: Path,
    parts: Box<dyn MultipartUpload>,
}

#[async_trait]
impl Upload for HdfsUpload {
    async fn write(&mut self, bytes: Bytes) -> StoreResult<()> {
        self.parts.put_part(bytes.into()).await.map_err(|error| self.store.failed(&self.path, &error))
    }

    async fn finish(mut self: Box<Self>) -> StoreResult<()> {
        self.parts.complete().await.map_err(|error| self.store.failed(&self.path, &error))?;
        self.store.give_name(&self.staged, &self.path, false).await
    }
}
