//! Reading the active timeline from a listing that may not be atomic, and may show files that are gone for good.

use std::collections::BTreeSet;

use drawstring_kernel::returns::{self, WITHDRAWN};
use drawstring_kernel::timing::whole_prefix;

use super::{Action, History, Instant, InstantTime, Timeline};
use crate::context::Context;
use crate::env::{Listing, join};
use crate::format::instant::InstantName;
use crate::format::payload::RestorePlan;
use crate::{Error, Result};

const LISTINGS: usize = 20;

#[derive(PartialEq)]
struct Listed {
    names: BTreeSet<String>,
    may_have_history: bool,
}

impl Context {
    #[crate::boxed]
    pub(crate) async fn active_timeline(&self) -> Result<Timeline> {
        let mut listed = consistent_listing(self).await?;
        for _ in 0..LISTINGS {
            let mut timeline = self.timeline_of(listed.names.clone()).await?;
            if self.config.version > 6 && returns::may_have_withdrawn(&timeline) && self.folder.is_empty() {
                timeline = returns::without_withdrawn(&timeline.folder, &listed.names, &self.withdrawn().await?);
                timeline.leftovers.iter().for_each(|_| self.env.mark("withdrawn-instant-set-aside"));
            }
            let archived = if listed.may_have_history { History::among(self, &timeline).await? } else { Vec::new() };
            if returns::may_be_overtaken(&timeline, &archived) {
                let earlier = std::mem::replace(&mut listed, consistent_listing(self).await?);
                if earlier != listed {
                    continue;
                }
            }
            self.cache.keep_timeline_files(|name| listed.names.contains(name));
            returns::set_aside_archived(&mut timeline, &archived);
            let restores = timeline.of(Action::Restore).filter(|one| one.is_completed() && self.config.version > 6);
            for restore in Vec::from_iter(restores.cloned()) {
                let plan = self.plan::<RestorePlan>(&restore).await?.unwrap_or_default();
                let savepoint = plan.savepoint_to_restore_timestamp.as_deref().map_or(restore.time, InstantTime::of);
                returns::set_aside_restored(&mut timeline, restore.time, savepoint, &plan.undone());
            }
            return Ok(timeline);
        }
        Err(keeps_changing(self))
    }

    /// The names of the files of deleted savepoints and cancelled plans.
    pub(crate) async fn withdrawn(&self) -> Result<BTreeSet<String>> {
        Ok(self.env.store.list_names(WITHDRAWN).await?.files.into_iter().map(|file| file.name).collect())
    }

    /// The timeline that has just these files.
    pub(crate) async fn timeline_of(&self, names: BTreeSet<String>) -> Result<Timeline> {
        let mut timeline = Timeline::of_files(&join(self.folder, &self.config.timeline_folder), names);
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

fn keeps_changing(context: &Context) -> Error {
    Error::conflict(format!("{} changed during each of {LISTINGS} listings", context.config.timeline_folder))
}

/// Also says whether the listing shows one moment.
async fn list(context: &Context) -> Result<(Listed, bool)> {
    let config = &context.config;
    let Listing { files, folders, atomic, .. } = context.env.store.list_names(&config.timeline_folder).await?;
    let names = files.into_iter().map(|file| file.name).filter(|name| InstantName::parse(name).is_some()).collect();
    Ok((Listed { names, may_have_history: config.version > 6 && !folders.is_empty() }, atomic))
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
        // Version 6 has no completion times to cut at.
        if let Some(names) = whole_prefix(&earlier.names, &later.names).filter(|_| context.config.version > 6) {
            return Ok(Listed { names, ..later });
        }
        earlier = later;
    }
    Err(keeps_changing(context))
}
