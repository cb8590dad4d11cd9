//! The table lock.

mod both;
mod choose;
#[cfg(feature = "dynamodb")]
mod dynamodb;
mod file_system;
mod in_process;
#[cfg(any(feature = "zookeeper", feature = "dynamodb"))]
mod key;
mod lease;
mod numbered;
mod os_file;
mod probed;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub(super) use self::choose::Site;
pub use self::lease::{LEASE_PATH, LeaseLock, LeaseTerms};
pub use self::os_file::OsFileLock;
use crate::{Error, Result};

#[async_trait]
pub trait TableLock: Send + Sync {
    /// Waits for the lock, for at most `patience`.
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>>;
}

/// What a lock says when its holder is about to create a timeline file.
#[derive(Debug)]
pub enum Decision {
    /// Go on. Whether the file appears depends on the holder alone.
    Proceed,
    /// Go on. The file will appear even if the holder fails, because the next holder creates it.
    Recorded,
    /// The lock was lost, and the file will not appear.
    Refused(Error),
    /// The file may have been recorded.
    Unknown(Error),
}

/// One hold of the lock. Dropping it gives the lock up too, though perhaps only when a lease ends.
#[async_trait]
pub trait LockHold: Send + Sync {
    async fn decide(&mut self, _path: &str, _bytes: &Bytes) -> Decision {
        Decision::Proceed
    }

    /// Notes that the file of the last decision now exists.
    async fn settle(&mut self) {}

    /// Whether the lock may have passed to another, as far as this kind of lock can tell.
    async fn is_lost(&mut self) -> bool {
        false
    }

    async fn release(self: Box<Self>);
}

/// The error for a lock that stayed taken.
pub fn timed_out(patience: Duration) -> Error {
    Error::conflict(format!("the table lock was not free within {} ms", patience.as_millis()))
}

/// The answer of a lock that cannot record a file, from a last look at whether it is still held.
fn proceed_if_held(is_held: Result<bool>) -> Decision {
    match is_held {
        Ok(true) => Decision::Proceed,
        Ok(false) => Decision::Refused(Error::conflict("the table lock was lost while it was held")),
        Err(error) => Decision::Refused(error),
    }
}
