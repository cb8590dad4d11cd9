//! Hudi's file-system lock: whoever creates the file `lock` holds it, until the file is deleted or expires.
//!
//! Hudi leaves the file empty and deletes whichever it finds. We write our name in it and delete only our own.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;

use super::{Decision, LockHold, Record, TableLock, proceed_if_held, timed_out};
use crate::env::local::{create_folder, ignore_absent};
use crate::env::{Background, Runtime, back_off, random_uuid};
use crate::{Error, Result};

const LONGEST_POLL: Duration = Duration::from_millis(100);

/// Well within the shortest expiry that a rival can have, which is a minute.
const RENEW_EVERY: Duration = Duration::from_secs(10);

pub(super) struct FileSystemLock {
    pub folder: PathBuf,
    pub expiry: Option<Duration>,
    pub runtime: Arc<dyn Runtime>,
}

impl FileSystemLock {
    fn try_acquire(&self, path: &Path) -> io::Result<Option<Claim>> {
        create_folder(&self.folder)?;
        if let Some(expiry) = self.expiry {
            ignore_absent(break_if_expired(path, expiry))?;
        }
        let mut file = match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => created?,
        };
        let owner = format!("drawstring process {} hold {}\n", std::process::id(), random_uuid(self.runtime.as_ref()));
        if let Err(error) = file.write_all(owner.as_bytes()) {
            _ = fs::remove_file(path);
            return Err(error);
        }
        // Tells our own waiters that the holder is alive, even if paused. Elsewhere this would also bar readers.
        if cfg!(unix) {
            _ = file.try_lock();
        }
        Ok(Some(Claim { path: path.to_owned(), file, owner }))
    }
}

#[async_trait]
impl TableLock for FileSystemLock {
    async fn acquire(&self, patience: Duration) -> Result<Box<dyn LockHold>> {
        let (path, started, mut tries) = (self.folder.join("lock"), Instant::now(), 0);
        loop {
            if let Some(claim) = self.try_acquire(&path).map_err(|error| failed(&path, &error))? {
                let claim = Arc::new(claim);
                let renewal = renew(claim.clone(), self.runtime.clone());
                return Ok(Box::new(Hold { claim, _renewal: Background::spawn(self.runtime.as_ref(), renewal) }));
            }
            if started.elapsed() > patience {
                return Err(timed_out(patience).context(path.display()));
            }
            back_off(self.runtime.as_ref(), tries, LONGEST_POLL).await;
            tries += 1;
        }
    }
}

fn break_if_expired(path: &Path, expiry: Duration) -> io::Result<()> {
    let has_expired = || fs::metadata(path)?.modified().map(|time| time.elapsed().is_ok_and(|age| age > expiry));
    if !has_expired()? {
        return Ok(());
    }
    // Of two waiters that both find it expired, the second must not delete the file that the first goes on to create.
    let file = File::open(path)?;
    if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && has_expired()? {
        fs::remove_file(path)?;
        log::warn!("broke the expired lock {}", path.display());
    }
    Ok(())
}

fn failed(path: &Path, error: &io::Error) -> Error {
    Error::storage(format!("cannot use the lock {}: {error}", path.display()))
}

struct Claim {
    path: PathBuf,
    file: File,
    owner: String,
}

impl Claim {
    /// Makes the file young again, so that it cannot expire just after this look, and says whether it is still ours.
    fn renew(&self) -> io::Result<bool> {
        self.file.set_modified(SystemTime::now())?;
        ignore_absent(fs::read(&self.path).map(|found| found == self.owner.as_bytes()))
    }
}

async fn renew(claim: Arc<Claim>, runtime: Arc<dyn Runtime>) {
    loop {
        runtime.sleep(RENEW_EVERY).await;
        // A failure shows in `decide`.
        _ = claim.renew();
    }
}

struct Hold {
    claim: Arc<Claim>,
    _renewal: Background,
}

#[async_trait]
impl LockHold for Hold {
    async fn decide(&mut self, _record: &Record) -> Decision {
        proceed_if_held(self.claim.renew().map_err(|error| failed(&self.claim.path, &error)))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let path = &self.claim.path;
        let released = self.claim.renew().and_then(|is_ours| if is_ours { fs::remove_file(path) } else { Ok(()) });
        if let Err(error) = ignore_absent(released) {
            log::warn!("the lock {} stays taken: {error}", path.display());
        }
    }
}
