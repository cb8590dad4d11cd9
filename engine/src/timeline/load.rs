//! Reading the active timeline from a listing that may not be atomic, and may show files that are gone for good.

use std::collections::BTreeSet;

use drawstring_kernel::returns::{self, WITHDRAWN};
use drawstring_kernel::timing::whole_prefix;

use super::{Action, History, Instant, InstantTime, State, Timeline};
use crate::context::Context;
use crate::env::{at_once, join};
use crate::format::instant::InstantName;
use crate::format::payload::{RestorePlan, SavepointMetadata};
use crate::{Error, Result};

const LISTINGS: usize = 20;
/// Left in the timeline's folder by a downgrade to version 6, or an open handle would take the table for empty.
pub(crate) const DOWNGRADED: &str = "downgraded";

#[derive(PartialEq)]
struct Listed {
    names: BTreeSet<String>,
    stray_notes: BTreeSet<String>,
    /// The newest time in the history, if the listing shows that.
    archived_until: Option<InstantTime>,
}

impl Context {
    #[crate::boxed]
    pub(crate) async fn active_timeline(&self) -> Result<Timeline> {
        let mut listed = consistent_listing(self).await?;
        for _ in 0..LISTINGS {
            let mut timeline = self.timeline_of(listed.names.clone()).await?;
            timeline.stray_notes.clone_from(&listed.stray_notes);
            if returns::may_have_withdrawn(&timeline) && self.folder.is_empty() {
                let withdrawn = self.withdrawn_from(&timeline).await?;
                timeline =
                    self.with_clusterings(returns::without_withdrawn(timeline, &listed.names, &withdrawn)).await?;
                timeline.leftovers.iter().for_each(|_| self.env.mark("withdrawn-instant-set-aside"));
            }
            let archived_until = History::newest_time(self, listed.archived_until).await?;
            let archived = History::among(self, &timeline, archived_until).await?;
            let is_bare = timeline.commits().next().is_none() && archived_until != InstantTime::default();
            if is_bare || returns::may_be_overtaken(&timeline, &archived) {
                let earlier = std::mem::replace(&mut listed, consistent_listing(self).await?);
                if earlier != listed {
                    continue;
                }
            }
            if is_bare && self.folder.is_empty() {
                self.refuse_lost_commits().await?;
            }
            self.cache.keep_timeline_files(|name| listed.names.contains(name));
            returns::set_aside_archived(&mut timeline, &archived);
            // Before version 6 its plan did not say what it went back to.
            let restores = timeline.of(Action::Restore).filter(|one| one.is_completed() && self.config.version >= 6);
            for restore in Vec::from_iter(restores.cloned()) {
                let plan = self.plan::<RestorePlan>(&restore).await?.unwrap_or_default();
                let savepoint = plan.savepoint_to_restore_timestamp.as_deref().map_or(restore.time, InstantTime::of);
                returns::set_aside_restored(&mut timeline, restore.time, savepoint, &plan.undone());
            }
            return Ok(timeline);
        }
        Err(keeps_changing(self))
    }

    /// S3: archival leaves the newest commit. Without it the table would pass for empty.
    async fn refuse_lost_commits(&self) -> Result<()> {
        match History::instants(self).await?.into_iter().rfind(|instant| instant.action.writes_files()) {
            Some(Instant { time, .. }) => Err(Error::damaged(format!(
                "{} has lost the commits after {time}, the newest of its history; put their files back from a backup",
                self.config.timeline_folder
            ))),
            None => Ok(()),
        }
    }

    /// The names of the files of deleted savepoints and cancelled plans.
    pub(crate) async fn withdrawn(&self) -> Result<BTreeSet<String>> {
        Ok(self.env.store.list_names(WITHDRAWN).await?.files.into_iter().map(|file| file.name).collect())
    }

    /// Also a savepoint of version 6 that a late put has brought back without its note, and so without its full name.
    async fn withdrawn_from(&self, timeline: &Timeline) -> Result<BTreeSet<String>> {
        let mut withdrawn = self.withdrawn().await?;
        for savepoint in timeline.of(Action::Savepoint).filter(|one| one.lacks_completion_time()) {
            let is_its_own = |name: InstantName| (name.time, name.action) == savepoint.id();
            if withdrawn.iter().filter_map(|file| InstantName::parse(file)).any(is_its_own)
                && let Some(saved) = self.payload::<SavepointMetadata>(savepoint, State::Completed).await?
                && saved.savepointed_by == SavepointMetadata::BY_DRAWSTRING
            {
                withdrawn.extend(savepoint.file(State::Completed).map(str::to_owned));
            }
        }
        Ok(withdrawn)
    }

    /// The timeline that has just these files.
    pub(crate) async fn timeline_of(&self, names: BTreeSet<String>) -> Result<Timeline> {
        let mut timeline = Timeline::of_files(&join(self.folder, &self.config.timeline_folder), names);
        timeline.layout = self.config.layout();
        self.with_clusterings(timeline).await
    }

    /// Version 6 calls a clustering a replacecommit, and only its plan tells it from an overwrite.
    async fn with_clusterings(&self, mut timeline: Timeline) -> Result<Timeline> {
        let suspects: Vec<_> =
            timeline.of(Action::ReplaceCommit).filter(|_| self.config.has_old_timeline()).cloned().collect();
        let plans = suspects.iter().map(|instant| self.clustering_plan(instant)).collect();
        let plans = at_once(self.env.io_parallelism(), plans).await?;
        for (instant, _) in suspects.into_iter().zip(plans).filter(|(_, plan)| plan.is_some()) {
            timeline.insert(Instant { action: Action::Clustering, ..instant });
        }
        Ok(timeline)
    }
}

fn keeps_changing(context: &Context) -> Error {
    Error::conflict(format!("{} changed during each of {LISTINGS} listings", context.config.timeline_folder))
}

/// Also says whether the listing shows one moment.
async fn list(context: &Context) -> Result<(Listed, bool)> {
    let (config, store) = (&context.config, &context.env.store);
    let folder = &config.timeline_folder;
    // The timeline of version 6 is `.hoodie` itself, with all that lies below that.
    let flat = if !config.has_old_timeline() { store.list_flat(folder).await? } else { None };
    let (listing, archived_until) = match flat {
        Some(flat) => {
            let paths = flat.files.iter().map(|file| join(folder, &file.name));
            let names =
                paths.filter_map(|path| Some(path.strip_prefix(&config.history_folder)?.strip_prefix('/')?.to_owned()));
            let newest = flat.atomic.then(|| History::newest_among(names));
            (flat, newest)
        }
        None => {
            let listing = store.list_names(folder).await?;
            if config.has_old_timeline() && listing.folders.iter().any(|name| name == "timeline") {
                config.check_version(&context.env).await?;
                if config.version == 0 {
                    return Err(Error::damaged(
                        "hoodie.properties gives no table version, but the table has a newer timeline",
                    ));
                }
            }
            let leads_to_history = |name: &String| config.history_folder.starts_with(&join(folder, name));
            let has_none = !listing.folders.iter().any(leads_to_history);
            (listing, has_none.then(InstantTime::default))
        }
    };
    if listing.files.iter().any(|file| file.name == DOWNGRADED) {
        config.check_version(&context.env).await?;
    }
    let (names, stray_notes) = config.layout().read(listing.files.into_iter().map(|file| file.name));
    Ok((Listed { names, stray_notes, archived_until }, listing.atomic))
}

async fn consistent_listing(context: &Context) -> Result<Listed> {
    let (mut earlier, is_atomic) = list(context).await?;
    if is_atomic {
        return Ok(earlier);
    }
    for _ in 0..LISTINGS {
        let (later, is_atomic) = list(context).await?;
        if is_atomic || later == earlier {
            return Ok(later);
        }
        context.env.mark("timeline-changed-between-listings");
        if let Some(names) = whole_prefix(&earlier.names, &later.names) {
            return Ok(Listed { names, ..later });
        }
        earlier = later;
    }
    Err(keeps_changing(context))
}
