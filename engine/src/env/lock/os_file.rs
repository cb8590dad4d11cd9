//! The operating system's lock on a file: held through a pause, freed when its holder dies.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::{LockHold, TableLock, timed_out};
use crate::env::local::create_folder;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(1);

pub(super) struct OsFileLock {
    folder: PathBuf,
}

impl OsFileLock {
    pub fn new(table: &Path) -> Self {
        Self { folder: table.join(".hoodie/.locks") }
    }
}

#[async_trait]
impl TableLock for OsFileLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let path = self.folder.join("drawstring.lock");
        let failed = |error| Error::storage(format!("cannot lock {}: {error}", path.display()));
        create_folder(&self.folder).map_err(failed)?;
        let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Box::new(Hold(file))),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) if started.elapsed() > patience => return Err(timed_out(patience)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            }
        }
    }
}

struct Hold(File);

#[async_trait]
impl LockHold for Hold {
    async fn release(self: Box<Self>) {
        // Closing would free it too, but not while a child forked by the host program shares the descriptor.
        _ = self.0.unlock();
    }
}
