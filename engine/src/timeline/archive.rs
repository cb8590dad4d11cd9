//! Hudi's archive of table version 6. We add to it, and look only at the names of its files.

use super::{Instant, InstantTime, Timeline};
use crate::Result;
use crate::context::Context;
use crate::env::join;
use crate::format::archive::{self, ArchiveFileName};
use crate::format::history::HistoryRow;

/// What a downgrade leaves of the history.
const LATER_HISTORY: &str = ".hoodie/timeline/history";
/// Says that a write of ours has completed after a later one, so that a range of requested times can lack it.
const OVERLAPPED: &str = ".hoodie/.drawstring/overlapped";

impl Context {
    async fn archive_files(&self) -> Result<Vec<ArchiveFileName>> {
        let files = self.env.store.list(&self.config.hudis_history_folder()).await?.files;
        let named = files.iter().filter_map(|file| Some((ArchiveFileName::parse(&file.name)?, file.size)));
        let as_it_is = |(name, size): (ArchiveFileName, u64)| ArchiveFileName {
            ours: name.ours.filter(|(_, written)| *written == size),
            ..name
        };
        Ok(named.map(as_it_is).collect())
    }

    /// The path and the content of the file that adds `rows` to the archive.
    pub(crate) async fn next_archive_file(&self, rows: &[HistoryRow]) -> Result<(String, Vec<u8>)> {
        let last = self.archive_files().await?.iter().map(|file| file.number).max().unwrap_or(0);
        let (bytes, newest) = (archive::encode(rows)?, rows.iter().map(|row| row.instant_time).max());
        let name = ArchiveFileName { number: last.saturating_add(1), ours: newest.zip(Some(bytes.len() as u64)) };
        Ok((join(&self.config.hudis_history_folder(), &name.to_string()), bytes))
    }

    /// Whether a commit requested after `time` may have left the active `timeline` by Hudi's hand, so that our history
    /// lacks it.
    pub(crate) async fn has_hudi_archived_after(&self, timeline: &Timeline, time: InstantTime) -> Result<bool> {
        if !self.config.has_old_timeline() || !timeline.starts_after(time) {
            return Ok(false);
        }
        let files = self.archive_files().await?;
        let earlier = files.iter().filter(|file| file.ours.is_some_and(|(newest, _)| newest <= time));
        let last_before = earlier.map(|file| file.number).max();
        Ok(files.iter().any(|file| file.ours.is_none() && Some(file.number) >= last_before)
            || (last_before.is_none() && !self.env.store.list_names(LATER_HISTORY).await?.files.is_empty()))
    }

    /// The file that must exist before `write` completes on `timeline`, if any must.
    pub(crate) fn overlap_sign(&self, timeline: &Timeline, write: &Instant) -> Option<&'static str> {
        let is_overlapped = write.is_write() && timeline.checkpoint() > Some(write.time);
        (is_overlapped && self.config.has_old_timeline()).then_some(OVERLAPPED)
    }

    /// Whether writes of ours have ever completed out of order. Hudi's archive does not say which.
    pub(crate) async fn has_overlapped(&self) -> Result<bool> {
        Ok(self.env.store.find_info(OVERLAPPED).await?.is_some())
    }
}
