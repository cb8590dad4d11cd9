//! The storage contract.
//!
//! Paths are relative to the table's folder, separated by `/`; the folder itself is `""`.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::{Error, Source};

pub type StoreResult<T> = Result<T, StoreError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("{0} does not exist")]
    NotFound(String),
    /// The condition of a put did not hold, so this request had no effect.
    #[error("{0} was written by someone else")]
    Precondition(String),
    #[error("conditional puts are switched off")]
    NoConditions,
    /// The request may or may not have had its effect.
    #[error("{path}: {cause}")]
    Failed { path: String, cause: String, behind: Source },
}

impl StoreError {
    pub fn failed(path: impl Into<String>, cause: impl ToString) -> Self {
        Self::Failed { path: path.into(), cause: cause.to_string(), behind: Source::default() }
    }

    #[must_use]
    pub fn with_source(mut self, error: impl std::error::Error + Send + Sync + 'static) -> Self {
        if let Self::Failed { behind, .. } = &mut self {
            *behind = Source::of(error);
        }
        self
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match &error {
            StoreError::NotFound(_) => Error::damaged(error),
            StoreError::Precondition(_) | StoreError::NoConditions => Error::storage(error),
            StoreError::Failed { behind, .. } => Error::storage(&error).caused_by(behind.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileInfo {
    /// The last part of the path.
    pub name: String,
    pub size: u64,
    pub modified_ms: i64,
}

/// The direct children of a folder, each list sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub files: Vec<FileInfo>,
    pub folders: Vec<String>,
    /// Those of the folders that are symbolic links.
    pub links: Vec<String>,
    /// Whether the folder itself is reached through one.
    pub is_linked: bool,
    /// Whether the whole listing shows one moment. Otherwise only each page does.
    pub atomic: bool,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub bytes: Bytes,
    /// For [`PutMode::Replace`], except on a file system.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PutMode {
    Overwrite,
    /// Only if there is no such file.
    Create,
    /// Only if the file still has this version.
    Replace(String),
}

/// A data file being written. Until `finish` returns, readers may find it absent or torn.
#[async_trait]
pub trait Upload: Send {
    async fn write(&mut self, bytes: Bytes) -> StoreResult<()>;

    /// Makes the file whole and durable.
    async fn finish(self: Box<Self>) -> StoreResult<()>;
}

#[async_trait]
pub trait Store: Send + Sync {
    /// The absolute location of the table as plans record it, without credentials or a trailing `/`.
    fn location(&self) -> &str;

    /// Whether this is a disk of this machine, where a request that has returned has no further effect.
    fn is_local(&self) -> bool;

    /// Whether files take their names by a rename out of the staging folder, and have no versions to replace.
    fn is_file_system(&self) -> bool {
        self.is_local()
    }

    async fn get(&self, path: &str) -> StoreResult<Object>;

    /// Returns fewer bytes than asked for if the file ends early.
    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes>;

    async fn head(&self, path: &str) -> StoreResult<FileInfo>;

    /// Writes a whole file atomically and durably, and returns its version.
    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String>;

    /// A version with which [`PutMode::Replace`] puts `bytes` at `path` at most once, whoever tries and however late.
    /// `None` if [`PutMode::Create`] does that.
    async fn prepare_replacement(&self, path: &str, _bytes: Bytes) -> StoreResult<Option<String>> {
        Ok(absent_as_none(self.get(path).await)?.map(|object| object.version))
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>>;

    /// Succeeds if the file is already gone.
    async fn delete(&self, path: &str) -> StoreResult<()>;

    /// A folder that does not exist is empty.
    async fn list(&self, folder: &str) -> StoreResult<Listing>;

    /// Like [`Self::list`], but sizes and times may be 0 where each would cost a request.
    async fn list_names(&self, folder: &str) -> StoreResult<Listing> {
        self.list(folder).await
    }

    /// The files at any depth, named by their paths within `folder`. `None` where each folder would cost a request.
    async fn list_flat(&self, _folder: &str) -> StoreResult<Option<Listing>> {
        Ok(None)
    }

    /// Does nothing where folders exist only through their files.
    async fn create_folder(&self, _folder: &str) -> StoreResult<()> {
        Ok(())
    }

    /// Removes a folder, and those below it, as far as they hold no file.
    async fn prune_folder(&self, _folder: &str) -> StoreResult<()> {
        Ok(())
    }
}

impl dyn Store + '_ {
    /// The content of a file that may not exist.
    pub async fn find(&self, path: &str) -> StoreResult<Option<Bytes>> {
        Ok(absent_as_none(self.get(path).await)?.map(|object| object.bytes))
    }

    /// The content and version of a file that may not exist.
    pub async fn find_object(&self, path: &str) -> StoreResult<Option<Object>> {
        absent_as_none(self.get(path).await)
    }

    /// The size and age of a file that may not exist.
    pub async fn find_info(&self, path: &str) -> StoreResult<Option<FileInfo>> {
        absent_as_none(self.head(path).await)
    }

    /// The paths of all files at any depth, relative to `folder`. It follows no link.
    pub async fn list_deep(&self, folder: &str) -> StoreResult<Vec<String>> {
        if let Some(flat) = self.list_flat(folder).await? {
            return Ok(flat.files.into_iter().map(|file| file.name).collect());
        }
        let (mut paths, mut unvisited) = (Vec::new(), vec![String::new()]);
        while let Some(below) = unvisited.pop() {
            let listing = self.list_names(&join(folder, &below)).await?;
            paths.extend(listing.files.iter().map(|file| join(&below, &file.name)));
            let own = listing.folders.iter().filter(|name| !listing.links.contains(name));
            unvisited.extend(own.map(|name| join(&below, name)));
        }
        Ok(paths)
    }
}

pub(super) fn absent_as_none<T>(result: StoreResult<T>) -> StoreResult<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(StoreError::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Joins two parts of a path, either of which may be empty.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}
