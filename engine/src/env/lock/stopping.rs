//! Stopping at a moment when this process holds no table lock, so that nobody has to wait for a lease to end.
//!
//! A hold is finished and not cut short: a request of it that is still on its way could land under the next holder.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::LockHold;

static BUSY: AtomicUsize = AtomicUsize::new(0);
static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Lives while a lock is held, or a request that may take one is under way.
pub(super) struct Busy(());

impl Busy {
    /// Never returns once the process is stopping.
    pub async fn begin() -> Self {
        let busy = Self::now();
        if IS_STOPPING.load(SeqCst) {
            drop(busy);
            return std::future::pending().await;
        }
        busy
    }

    pub fn now() -> Self {
        BUSY.fetch_add(1, SeqCst);
        Self(())
    }
}

impl LockHold for Busy {}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}

/// Whether any handle of this process holds a table lock.
pub fn is_any_held() -> bool {
    BUSY.load(SeqCst) > 0
}

/// Lets no new hold begin, for good, and waits for those under way to end.
pub async fn stop_locking() {
    IS_STOPPING.store(true, SeqCst);
    while is_any_held() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
