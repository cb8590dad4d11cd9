//! Time, entropy, threads and scratch files.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Local, Offset, TimeZone, Utc};
use futures::future::BoxFuture;

use super::workers;
use crate::options::Settings;
use crate::{Error, Result};

/// A scratch file that disappears when dropped.
pub trait SpillFile: Read + Write + Seek + Send {}

impl<T: Read + Write + Seek + Send> SpillFile for T {}

/// The process that the engine runs in.
pub trait Runtime: Send + Sync {
    /// Milliseconds since the Unix epoch.
    fn now_ms(&self) -> i64;

    /// Seconds by which the local zone is ahead of UTC at the given moment.
    fn utc_offset(&self, _epoch_ms: i64) -> i32 {
        0
    }

    /// The local zone's name in the time zone database, if it has one.
    fn zone_name(&self) -> Option<String> {
        None
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    fn random(&self) -> u64;

    fn spawn(&self, work: BoxFuture<'static, ()>);

    /// Starts `work` where it may block. It may also run before this call returns.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);

    fn parallelism(&self) -> usize;

    fn spill_file(&self) -> Result<Box<dyn SpillFile>>;

    /// Notes that a rare path was taken.
    fn mark(&self, _name: &'static str) {}

    /// Notes that a transaction begins, with every commit up to this completion time.
    fn began(&self, _checkpoint: Option<&str>) {}

    fn tolerated(&self, _error: &Error) {}

    fn size(&self, usual: usize, _tiny: usize) -> usize {
        usual
    }

    /// Whether to run the next task twice, as a cluster does when it retries one.
    fn duplicate_task(&self) -> bool {
        false
    }
}

/// The real process, inside a Tokio runtime.
pub(super) struct TokioRuntime {
    parallelism: usize,
    spill_folder: PathBuf,
}

impl TokioRuntime {
    pub fn new(settings: &Settings) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let spill_folder = settings.spill_folder.as_ref().map_or_else(std::env::temp_dir, PathBuf::from);
        Self { parallelism: settings.threads.unwrap_or_else(cores), spill_folder }
    }
}

impl Runtime for TokioRuntime {
    fn now_ms(&self) -> i64 {
        Utc::now().timestamp_millis()
    }

    fn utc_offset(&self, epoch_ms: i64) -> i32 {
        let moment = DateTime::from_timestamp_millis(epoch_ms).unwrap_or_default().naive_utc();
        Local.offset_from_utc_datetime(&moment).fix().local_minus_utc()
    }

    fn zone_name(&self) -> Option<String> {
        let name = std::env::var("TZ").ok().or_else(|| iana_time_zone::get_timezone().ok())?;
        crate::zone::Zone::parse(name.trim_start_matches(':')).ok().map(|zone| zone.to_string())
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn random(&self) -> u64 {
        // The standard hasher is keyed from the operating system, so processes that start together still differ.
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
    }

    fn spawn(&self, work: BoxFuture<'static, ()>) {
        // Without a runtime the process is ending; what the work would have tidied is left to lazy rollback.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(work);
        }
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        workers::run(self.parallelism, work);
    }

    fn parallelism(&self) -> usize {
        self.parallelism
    }

    fn spill_file(&self) -> Result<Box<dyn SpillFile>> {
        match tempfile::tempfile_in(&self.spill_folder) {
            Ok(file) => Ok(Box::new(file)),
            Err(error) => Err(Error::storage(format!("cannot spill to {}: {error}", self.spill_folder.display()))),
        }
    }
}
