//! Reading the active timeline from a listing that may not be atomic.

use std::collections::BTreeSet;

use drawstring_kernel::timing::{perhaps_archived, whole_prefix};

use super::{Action, History, Instant, State, Timeline};
use crate::context::Context;
use crate::env::Listing;
use crate::format::instant::InstantName;
use crate::format::payload::RestorePlan;
use crate::{Error, Result};

/// Has an empty file for each savepoint that was deleted, with the name of its completed file.
pub(crate) const DELETED_SAVEPOINTS: &str = ".hoodie/.drawstring/deleted-savepoints";

const LISTINGS: usize = 20;

impl Context {
    #[crate::boxed]
    pub(crate) async fn active_timeline(&self) -> Result<Timeline> {
        let mut names = consistent_names(self).await?;
        let returned = take_deleted_savepoints(self, &mut names).await?;
        self.cache.keep_timeline_files(|name| names.contains(name));
        let mut timeline = self.timeline_of(names).await?;
        if self.config.version > 6 {
            let mut gone = archived_in_part(self, &timeline).await?;
            gone.extend(restored_away(self, &timeline).await?);
            timeline.set_aside(|instant| gone.contains(&instant.time));
        }
        timeline.leftovers.extend(returned);
        Ok(timeline)
    }

    /// The timeline that has just these files.
    pub(crate) async fn timeline_of(&self, names: BTreeSet<String>) -> Result<Timeline> {
        let mut timeline = Timeline::of_files(names);
        // Version 6 calls a pending clustering a replacecommit, and only its plan tells it from an overwrite.
        let is_suspect = |one: &&Instant| self.config.version == 6 && one.action == Action::ReplaceCommit;
        for mut instant in Vec::from_iter(timeline.pending().filter(is_suspect).cloned()) {
            if self.clustering_plan(&instant).await?.is_some() {
                instant.action = Action::Clustering;
                timeline.insert(instant);
            }
        }
        Ok(timeline)
    }
}

/// S5: takes out of `names` the savepoints that have been deleted. A put that lands late brings their files back.
async fn take_deleted_savepoints(context: &Context, names: &mut BTreeSet<String>) -> Result<Vec<Instant>> {
    let savepoint = |file: &str| {
        InstantName::parse(file).filter(|name| name.action == Action::Savepoint && name.state == State::Completed)
    };
    if !names.iter().any(|file| savepoint(file).is_some()) {
        return Ok(Vec::new());
    }
    let deleted = context.env.store.list_names(DELETED_SAVEPOINTS).await?.files.into_iter().map(|file| file.name);
    let returned = deleted.filter_map(|file| Some(Instant::of_file(savepoint(&file)?, names.take(&file)?)));
    Ok(returned.inspect(|_| context.env.mark("deleted-savepoint-set-aside")).collect())
}

/// The times of the instants that an interrupted archival has left on the timeline.
async fn archived_in_part(context: &Context, timeline: &Timeline) -> Result<BTreeSet<String>> {
    let suspects = perhaps_archived(timeline);
    let gone = if suspects.is_empty() { BTreeSet::new() } else { in_history(context, timeline, &suspects).await? };
    if gone.is_empty() {
        return Ok(gone);
    }
    // What was archived together goes together: a commit may name files that only an earlier one hides.
    let times: Vec<_> = timeline.all().iter().map(|instant| instant.time.as_str()).collect();
    let all = in_history(context, timeline, &times).await?;
    // Archival leaves the newest commit by either time, so a history that has one is from after this listing.
    let newest = [timeline.commits().next_back(), timeline.commits().max_by_key(|commit| &commit.completion)];
    let is_current = newest.iter().all(|newest| newest.is_some_and(|newest| !all.contains(&newest.time)));
    Ok(if is_current { all } else { gone })
}

/// Those of `times` that the history has, and that had completed when `timeline` was listed.
async fn in_history(context: &Context, timeline: &Timeline, times: &[&str]) -> Result<BTreeSet<String>> {
    let rows = History::rows(context, Some(times), false).await?.into_iter();
    let had_completed = rows.filter(|row| Some(row.completion_time.as_str()) <= timeline.newest_time());
    Ok(had_completed.map(|row| row.instant_time).collect())
}

/// The times that restores have undone for good. A put that lands late brings their files back.
async fn restored_away(context: &Context, timeline: &Timeline) -> Result<BTreeSet<String>> {
    let mut gone = BTreeSet::new();
    for restore in timeline.of(Action::Restore).filter(|restore| restore.is_completed()) {
        let plan = context.plan::<RestorePlan>(restore).await?.unwrap_or_default();
        gone.extend(plan.instants_to_rollback.iter().map(|undone| undone.commit_time.clone()));
        // The plan does not name a write that had been rolled back before it.
        let Some(savepoint) = &plan.savepoint_to_restore_timestamp else { continue };
        let is_undone = |one: &&Instant| one.action.writes_files() && *savepoint < one.time && one.time < restore.time;
        gone.extend(timeline.pending().filter(is_undone).map(|remnant| remnant.time.clone()));
    }
    Ok(gone)
}

fn instant_names(listing: Listing) -> BTreeSet<String> {
    listing.files.into_iter().map(|file| file.name).filter(|name| InstantName::parse(name).is_some()).collect()
}

async fn consistent_names(context: &Context) -> Result<BTreeSet<String>> {
    let folder = &context.config.timeline_folder;
    let listing = context.env.store.list_names(folder).await?;
    let atomic = listing.atomic;
    let mut earlier = instant_names(listing);
    if atomic {
        return Ok(earlier);
    }
    for _ in 0..LISTINGS {
        let listing = context.env.store.list_names(folder).await?;
        let atomic = listing.atomic;
        let later = instant_names(listing);
        if atomic || later == earlier {
            return Ok(later);
        }
        context.env.mark("timeline-changed-between-listings");
        // Version 6 has no completion times to cut at.
        if let Some(prefix) = whole_prefix(&earlier, &later).filter(|_| context.config.version > 6) {
            return Ok(prefix);
        }
        earlier = later;
    }
    Err(Error::conflict(format!("{folder} changed during each of {LISTINGS} listings")))
}
