//! Reading the active timeline from a listing that may not be atomic.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, History, Instant, State, Timeline};
use crate::context::Context;
use crate::env::Listing;
use crate::format::instant::InstantName;
use crate::format::payload::RestorePlan;
use crate::rules::Rule;
use crate::{Error, Result};

const LISTINGS: usize = 20;

impl Timeline {
    #[crate::boxed]
    pub(crate) async fn load(context: &Context) -> Result<Self> {
        let names = consistent_names(context).await?;
        context.cache.keep_timeline_files(|name| names.contains(name));
        let mut timeline = Self::listed_as(context, names).await?;
        if context.config.version > 6 {
            timeline.set_leftovers_aside(context).await?;
        }
        Ok(timeline)
    }

    /// The timeline that has just these files.
    pub(crate) async fn listed_as(context: &Context, names: BTreeSet<String>) -> Result<Self> {
        let mut timeline = Self { rules: context.env.rules, ..Self::from_names(names) };
        if context.config.version == 6 {
            timeline.recognise_clusterings(context).await?;
        }
        Ok(timeline)
    }

    fn from_names(names: BTreeSet<String>) -> Self {
        let mut instants = BTreeMap::new();
        for file in names {
            let Some(InstantName { time, completion, action, state }) = InstantName::parse(&file) else { continue };
            let instant = instants.entry((time.clone(), action.completes_as())).or_insert_with(|| Instant {
                time: time.clone(),
                action,
                state,
                completion: None,
                archived: false,
                files: Default::default(),
            });
            if action.reorganises() {
                instant.action = action;
            }
            if state == State::Completed {
                instant.completion = completion.or(Some(time));
            }
            instant.state = instant.state.max(state);
            instant.files[state as usize] = Some(file);
        }
        Self { instants: instants.into_values().collect(), ..Self::default() }
    }

    async fn set_leftovers_aside(&mut self, context: &Context) -> Result<()> {
        // What is archived is older than every commit that still has all its files.
        let is_whole_commit = |one: &Instant| one.action.writes_files() && one.files.iter().all(Option::is_some);
        let leading = self.instants.iter().take_while(|instant| !is_whole_commit(instant));
        let is_partial = |one: &&Instant| one.action != Action::Savepoint && one.files.iter().any(Option::is_none);
        let suspects: Vec<_> = leading.filter(is_partial).map(|instant| instant.time.as_str()).collect();
        let mut gone = BTreeSet::new();
        if !suspects.is_empty() {
            gone = self.already_archived(context, &suspects).await?;
        }
        if !gone.is_empty() && context.rule(Rule::HalfRemovedArchivalShows) {
            // What was archived together goes together: a commit may name files that only an earlier one hides.
            let times: Vec<_> = self.instants.iter().map(|instant| instant.time.as_str()).collect();
            let all = self.already_archived(context, &times).await?;
            // Archival leaves the newest commit, so a history that has it is from after this listing.
            let is_current = self.commits().next_back().is_some_and(|newest| !all.contains(&newest.time));
            if is_current || !context.rule(Rule::HistoryNewerThanListing) {
                gone = all;
            }
        }
        let restores = self.of(Action::Restore).filter(|_| context.rule(Rule::UndoneCommitReturns));
        for restore in restores.filter(|restore| restore.is_completed()) {
            let plan = context.plan::<RestorePlan>(restore).await?.unwrap_or_default();
            gone.extend(plan.instants_to_rollback.iter().map(|undone| undone.commit_time.clone()));
            // The plan does not name a write that had been rolled back before it.
            let Some(savepoint) = &plan.savepoint_to_restore_timestamp else { continue };
            let is_undone =
                |one: &&Instant| one.action.writes_files() && *savepoint < one.time && one.time < restore.time;
            gone.extend(self.pending().filter(is_undone).map(|remnant| remnant.time.clone()));
        }
        if !gone.is_empty() {
            self.leftovers = self.instants.extract_if(.., |instant| gone.contains(&instant.time)).collect();
        }
        Ok(())
    }

    /// Those of `times` that the history has, and that had completed when this timeline was listed.
    async fn already_archived(&self, context: &Context, times: &[&str]) -> Result<BTreeSet<String>> {
        let rows = History::rows(context, Some(times), false).await?.into_iter();
        let takes_all = !context.rule(Rule::HistoryNewerThanListing);
        let had_completed = rows.filter(|row| takes_all || Some(row.completion_time.as_str()) <= self.newest_time());
        Ok(had_completed.map(|row| row.instant_time).collect())
    }

    /// Version 6 calls a pending clustering a replacecommit, and only its plan tells it from an overwrite.
    async fn recognise_clusterings(&mut self, context: &Context) -> Result<()> {
        for instant in &mut self.instants {
            if instant.action == Action::ReplaceCommit
                && !instant.is_completed()
                && context.clustering_plan(instant).await?.is_some()
            {
                instant.action = Action::Clustering;
            }
        }
        Ok(())
    }
}

fn instant_names(listing: Listing) -> BTreeSet<String> {
    listing.files.into_iter().map(|file| file.name).filter(|name| InstantName::parse(name).is_some()).collect()
}

/// A listing in pages can show a commit and miss one that completed before it. A second listing has everything up to
/// the newest time of the first, provided that nothing was removed in between.
async fn consistent_names(context: &Context) -> Result<BTreeSet<String>> {
    let folder = &context.config.timeline_folder;
    let listing = context.env.store.list_names(folder).await?;
    let atomic = listing.atomic;
    let mut earlier = instant_names(listing);
    if atomic {
        return Ok(earlier);
    }
    let event_time = |name: &String| InstantName::parse(name).map(|name| name.completion.unwrap_or(name.time));
    for _ in 0..LISTINGS {
        let listing = context.env.store.list_names(folder).await?;
        let atomic = listing.atomic;
        let mut later = instant_names(listing);
        if atomic || later == earlier {
            return Ok(later);
        }
        context.env.mark("timeline-changed-between-listings");
        // Version 6 has no completion times to cut at.
        if earlier.is_subset(&later) && context.config.version > 6 {
            let newest = earlier.iter().filter_map(event_time).max();
            later.retain(|name| event_time(name) <= newest);
            return Ok(later);
        }
        earlier = later;
    }
    Err(Error::conflict(format!("{folder} changed during each of {LISTINGS} listings")))
}
