//! The table lock.

mod both;
mod choose;
#[cfg(feature = "dynamodb")]
mod dynamodb;
mod file_system;
#[cfg(feature = "hive")]
mod hive;
mod in_process;
#[cfg(any(feature = "zookeeper", feature = "dynamodb"))]
mod key;
mod lease;
mod numbered;
mod os_file;
mod probed;
mod record;
mod stopping;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::both::BothLocks;
#[cfg(any(feature = "zookeeper", feature = "dynamodb", feature = "hive"))]
use self::choose::Site;
pub(super) use self::choose::{ChosenLock, Place};
pub use self::lease::{LEASE_PATH, LeaseLock, LeaseTerms};
#[cfg(feature = "cloud")]
pub(super) use self::probed::PROBE_PATH;
pub(crate) use self::record::decode_lease;
pub use self::record::{Content, Record};
pub use self::stopping::{is_any_held, stop_locking};
use crate::{Error, Options, Reason, Result};

#[async_trait]
pub trait TableLock: Send + Sync {
    /// Waits for the lock, for at most `patience`.
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>>;

    /// Finds out ahead of need what [`Self::acquire`] would have to ask first. That meets any failure again.
    async fn glance(&self) {}

    /// The part of [`Self::glance`] that stores nothing, for a call that may yet be refused.
    async fn peek(&self) {}

    /// Names the state in which the lock was last seen free, for [`LockHold::follows`].
    fn last_seen(&self) -> Option<String> {
        None
    }

    fn can_acquire_by_deciding(&self) -> bool {
        false
    }

    /// Takes the lock and records a change by one request, if the lock is still in the state `seen`. After `None` the
    /// change may yet have been recorded, so it must be one that does no harm then.
    async fn acquire_by_deciding(&self, _seen: &str, _record: &Record) -> Result<Option<Box<dyn LockHold>>> {
        Ok(None)
    }

    /// The lock that `options` choose for the same table. `None` if this one does not depend on options.
    fn for_options(&self, _options: &Options) -> Option<Arc<dyn TableLock>> {
        None
    }

    /// Fails if the lock cannot be used here, as far as that shows without a request.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// What a lock says when its holder is about to apply a change.
#[derive(Debug)]
pub enum Decision {
    /// Go on. Whether the change takes effect depends on the holder alone.
    Proceed,
    /// Go on. The change takes effect even if the holder fails, because the next holder finishes it.
    Recorded,
    /// The lock was lost, and the change will not take effect.
    Refused(Error),
    /// The change may have been recorded.
    Unknown(Error),
}

/// One hold of the lock. Dropping it gives the lock up too, though perhaps only when a lease ends.
#[async_trait]
pub trait LockHold: Send + Sync {
    /// Whether it records changes.
    fn is_fenced(&self) -> bool {
        false
    }

    /// Whether nobody has had the lock between the state `seen` and this hold. What was read since then still stands.
    fn follows(&self, _seen: &str) -> bool {
        false
    }

    /// A change that was recorded, and that is not known to have been applied.
    async fn unfinished(&self) -> Option<Record> {
        None
    }

    async fn decide(&mut self, _record: &Record) -> Decision {
        Decision::Proceed
    }

    /// Notes that the recorded change has been applied.
    async fn settle(&mut self) {}

    /// Whether the lock may have passed to another, as far as this kind of lock can tell.
    async fn is_lost(&mut self) -> bool {
        false
    }

    async fn release(self: Box<Self>) {}
}

/// The error for a lock that stayed taken.
pub fn timed_out(patience: Duration) -> Error {
    Error::conflict_for(Reason::LockBusy, format!("the table lock was not free within {} ms", patience.as_millis()))
}

/// The answer of a lock that cannot record a change, from a last look at whether it is still held.
fn proceed_if_held(is_held: Result<bool>) -> Decision {
    match is_held {
        Ok(true) => Decision::Proceed,
        Ok(false) => {
            Decision::Refused(Error::conflict_for(Reason::LockLost, "the table lock was lost while it was held"))
        }
        Err(error) => Decision::Refused(error),
    }
}
