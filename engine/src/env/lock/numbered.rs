//! The lease's conditional puts on a file system, which can only create a file exclusively.
//!
//! Each version of the lease is a file named by its number, and the highest counts. Replacing version N is creating N+1.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::LEASE_PATH;
use crate::env::{FileInfo, Listing, Object, PutMode, Store, StoreError, StoreResult, Upload, join};

const FOLDER: &str = ".hoodie/.locks/drawstring.lease";
const READ_TRIES: u32 = 20;

/// A store in which the lease, and nothing else, has versions.
pub(super) struct NumberedLease(pub Arc<dyn Store>);

fn path_of(number: u64) -> String {
    join(FOLDER, &format!("{number:020}"))
}

fn failed(cause: &str) -> StoreError {
    StoreError::failed(FOLDER, cause)
}

impl NumberedLease {
    /// In ascending order. They are few enough for one page.
    async fn numbers(&self) -> StoreResult<Vec<u64>> {
        Ok(self.0.list(FOLDER).await?.files.iter().filter_map(|file| file.name.parse().ok()).collect())
    }

    async fn newest(&self) -> StoreResult<Object> {
        for _ in 0..READ_TRIES {
            let number = self.numbers().await?.pop().ok_or_else(|| StoreError::NotFound(LEASE_PATH.to_owned()))?;
            let found = self.0.find(&path_of(number)).await?;
            // Only while a number is the highest is its file sure to be the first that had it.
            if let Some(bytes) = found
                && self.numbers().await?.last() == Some(&number)
            {
                return Ok(Object { bytes, version: number.to_string() });
            }
        }
        Err(failed("the lease keeps changing"))
    }

    async fn replace(&self, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        let newest = self.numbers().await?.pop();
        let holds = match mode {
            PutMode::Overwrite => true,
            PutMode::Create => newest.is_none(),
            PutMode::Replace(version) => newest.is_some() && version.parse().ok() == newest,
        };
        if !holds {
            return Err(StoreError::Precondition(LEASE_PATH.to_owned()));
        }
        let number = newest.unwrap_or(0).saturating_add(1);
        self.0.put(&path_of(number), bytes, PutMode::Create).await?;
        // After a long pause the number may have been used and deleted, and only a higher one shows that.
        let numbers = self.numbers().await?;
        if numbers.last() != Some(&number) {
            return Err(failed("the lease moved on while it was written"));
        }
        for old in numbers.into_iter().filter(|old| *old < number) {
            _ = self.0.delete(&path_of(old)).await;
        }
        Ok(number.to_string())
    }
}

#[async_trait]
impl Store for NumberedLease {
    fn location(&self) -> &str {
        self.0.location()
    }

    fn is_local(&self) -> bool {
        self.0.is_local()
    }

    async fn get(&self, path: &str) -> StoreResult<Object> {
        if path == LEASE_PATH { self.newest().await } else { self.0.get(path).await }
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> StoreResult<Bytes> {
        self.0.get_range(path, range).await
    }

    async fn head(&self, path: &str) -> StoreResult<FileInfo> {
        self.0.head(path).await
    }

    async fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> StoreResult<String> {
        if path == LEASE_PATH { self.replace(bytes, mode).await } else { self.0.put(path, bytes, mode).await }
    }

    async fn upload(&self, path: &str) -> StoreResult<Box<dyn Upload>> {
        self.0.upload(path).await
    }

    async fn delete(&self, path: &str) -> StoreResult<()> {
        self.0.delete(path).await
    }

    async fn list(&self, folder: &str) -> StoreResult<Listing> {
        self.0.list(folder).await
    }
}
