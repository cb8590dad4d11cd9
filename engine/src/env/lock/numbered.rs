//! The lease's conditional puts on a store that cannot replace a file conditionally, or not often enough.
//!
//! Each version of the lease is a file named by its number, and the highest counts. Replacing version N is creating N+1.

use bytes::Bytes;

use super::LEASE_PATH;
use crate::env::{Object, PutMode, Store, StoreError, StoreResult, join};

const FOLDER: &str = ".hoodie/.locks/drawstring.lease";
const READ_TRIES: u32 = 20;

pub(super) struct NumberedLease<'a>(pub &'a dyn Store);

fn path_of(number: u64) -> String {
    join(FOLDER, &format!("{number:020}"))
}

impl NumberedLease<'_> {
    /// In ascending order. They are few enough for one page.
    async fn numbers(&self) -> StoreResult<Vec<u64>> {
        Ok(self.0.list(FOLDER).await?.files.iter().filter_map(|file| file.name.parse().ok()).collect())
    }

    pub async fn newest(&self) -> StoreResult<Option<Object>> {
        for _ in 0..READ_TRIES {
            let Some(number) = self.numbers().await?.pop() else { return Ok(None) };
            let found = self.0.find(&path_of(number)).await?;
            // Only while a number is the highest is its file sure to be the first that had it.
            if let Some(bytes) = found
                && self.numbers().await?.last() == Some(&number)
            {
                return Ok(Some(Object { bytes, version: number.to_string() }));
            }
        }
        Err(StoreError::failed(FOLDER, "the lease keeps changing"))
    }

    /// The new version. `None` if a later one is in place already, which may or may not have followed this one.
    pub async fn replace(&self, bytes: Bytes, mode: PutMode) -> StoreResult<Option<String>> {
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
            return Ok(None);
        }
        for old in numbers.into_iter().filter(|old| *old < number) {
            _ = self.0.delete(&path_of(old)).await;
        }
        Ok(Some(number.to_string()))
    }
}
