//! Files that a snapshot needs and storage no longer has.

use std::collections::BTreeSet;

use super::{FileSlice, Partitions, Snapshot, Undone};
use crate::env::join;
use crate::format::file_name::{FileKind, FileName, split_path};
use crate::format::payload::CleanerPlan;
use crate::timeline::{Action, History, Instant, cleaned_files};
use crate::{Error, ErrorKind, Result};

impl Snapshot {
    /// The files that cleans have set out to delete since the snapshot was taken.
    ///
    /// A listing made afterwards lacks them, and if their commit is archived nothing else shows that they existed.
    pub(super) async fn removed_since(&self, partitions: Partitions<'_>) -> Result<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        if self.is_locked || self.loaded.commits().next().is_none() {
            return Ok(paths);
        }
        let now = self.context.active_timeline().await?;
        let newest = self.loaded.newest_time().unwrap_or_default();
        let too_old = || Error::new(ErrorKind::Cleaned, "the snapshot is so old that its instants have been archived");
        // Archival takes a prefix, so while the snapshot's newest commit is active, so is every later clean.
        if let Some(anchor) = self.loaded.commits().next_back()
            && now.starts_after(anchor.time)
        {
            self.context.env.mark("snapshot-outlived-by-archival");
            let archived = History::instants(&self.context).await?;
            if archived.iter().any(|instant| instant.action == Action::Clean && instant.time > newest) {
                return Err(too_old());
            }
        }
        for clean in now.of(Action::Clean).filter(|clean| clean.time > newest) {
            let plan = self.context.plan::<CleanerPlan>(clean).await?.ok_or_else(too_old)?;
            let files = cleaned_files(&plan).filter(|(partition, _)| partitions.contains(partition));
            paths.extend(files.map(|(partition, name)| join(partition, name)));
        }
        Ok(paths)
    }

    /// Passes slices on if every file of them is there.
    pub(crate) async fn readable(&self, slices: Vec<FileSlice>) -> Result<Vec<FileSlice>> {
        let missing = slices.iter().flat_map(FileSlice::files).find(|file| !file.present).map(|file| file.path.clone());
        match missing {
            Some(path) => Err(self.explain_missing(&path).await),
            None => Ok(slices),
        }
    }

    /// The error for a committed file that is not there: it was cleaned, it was restored away, or the table is damaged.
    #[crate::boxed]
    pub(crate) async fn explain_missing(&self, path: &str) -> Error {
        self.context.env.mark("needed-file-missing");
        self.find_remover(path).await.unwrap_or_else(|error| error.context(format!("{path} is missing")))
    }

    async fn find_remover(&self, path: &str) -> Result<Error> {
        let now = self.context.active_timeline().await?;
        let mut has_unread_plan = None;
        for clean in now.of(Action::Clean).rev() {
            match self.context.plan::<CleanerPlan>(clean).await? {
                Some(plan) if cleaned_files(&plan).any(|file| file == split_path(path)) => {
                    let by = plan.extra_metadata.get(CleanerPlan::REMOVER).map_or("clean", String::as_str);
                    let message = format!("{path} has been removed by the {by} at {}", clean.time);
                    return Ok(Error::new(ErrorKind::Cleaned, message));
                }
                Some(_) => {}
                None => has_unread_plan = Some(clean.time),
            }
        }
        let name = FileName::in_path(path);
        let written_at = name.as_ref().map(|name| name.time).unwrap_or_default();
        // The rollback of a transaction's own files may have been archived by now.
        let is_own = self.tentative.iter().flat_map(|commit| commit.write_stats()).any(|stat| stat.path == path);
        if is_own || Undone::on(&self.context, &now).await?.names(written_at) {
            let message = format!("{path} was removed by a restore or a rollback while it was being read");
            return Ok(Error::conflict_for(crate::Reason::Disowned, message));
        }
        // An archived clean can only be to blame for a file that the newest snapshot does not need.
        let is_change_log = name.is_some_and(|name| matches!(name.kind, FileKind::Cdc { .. }));
        let reaches_back =
            is_change_log || self.horizon.is_some() || self.timeline.all().iter().any(|instant| instant.archived);
        let has_archived_clean = self.loaded.of(Action::Clean).any(|it| now.find(it.time, Action::Clean).is_none());
        if reaches_back || has_archived_clean || now.checkpoint() != self.loaded.checkpoint() {
            let is_later_clean = |instant: &Instant| instant.action == Action::Clean && instant.time > written_at;
            let archived = History::instants(&self.context).await?.into_iter().rfind(is_later_clean);
            if let Some(time) = has_unread_plan.or(archived.map(|clean| clean.time)) {
                return Ok(Error::new(ErrorKind::Cleaned, format!("{path} has been cleaned, at or before {time}")));
            }
        }
        Ok(Error::damaged(format!("{path} is missing, though commit {written_at} wrote it and no clean removed it")))
    }
}
