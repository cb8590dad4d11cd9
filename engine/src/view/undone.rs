//! The instants that rollbacks and restores have named as dead.

use std::collections::BTreeSet;

use crate::Result;
use crate::config::TableType;
use crate::context::Context;
use crate::format::instant::InstantName;
use crate::format::payload::{InstantInfo, Payload, RestoreMetadata, RestorePlan, RollbackMetadata, RollbackPlan};
use crate::timeline::{Action, History, InstantTime, Meaning, Sign, Timeline};

#[derive(Default)]
pub(crate) struct Undone {
    for_good: BTreeSet<InstantTime>,
    /// Plans of which one run was rolled back. Another run may have completed under the same time.
    runs: BTreeSet<InstantTime>,
}

impl Undone {
    /// By the instants of the active timeline.
    pub(crate) async fn on(context: &Context, timeline: &Timeline) -> Result<Self> {
        let mut undone = Self::default();
        for rollback in timeline.of(Action::Rollback) {
            let plan = context.plan::<RollbackPlan>(rollback).await?.unwrap_or_default();
            plan.instant_to_rollback.iter().for_each(|target| undone.add(context, target));
        }
        for restore in timeline.of(Action::Restore) {
            let plan = context.plan::<RestorePlan>(restore).await?.unwrap_or_default();
            undone.for_good.extend(plan.undone());
        }
        Ok(undone)
    }

    /// Also by the archived ones, as far as they can be about `times`.
    pub(crate) async fn ever(context: &Context, timeline: &Timeline, times: &BTreeSet<InstantTime>) -> Result<Self> {
        // The history comes second, since archival may take a plan away before it is read.
        let mut undone = Self::on(context, timeline).await?;
        let Some(first) = times.iter().find(|time| !undone.for_good.contains(*time)) else { return Ok(undone) };
        let mut archived = History::instants(context).await?;
        archived.retain(|one| matches!(one.action, Action::Rollback | Action::Restore) && one.time > *first);
        if archived.is_empty() {
            return Ok(undone);
        }
        let wanted: Vec<_> = archived.iter().map(|instant| instant.time).collect();
        for row in History::rows(context, Some(&wanted), true).await? {
            let in_row = |error: crate::Error| error.context(format!("archived instant {}", row.instant_time));
            match (Action::parse(&row.action), row.metadata.as_ref().filter(|bytes| !bytes.is_empty())) {
                (Some(Action::Rollback), Some(bytes)) => {
                    let targets = RollbackMetadata::decode(bytes).map_err(in_row)?.instants_rollback;
                    targets.iter().for_each(|target| undone.add(context, target));
                }
                (Some(Action::Restore), Some(bytes)) => {
                    let targets = RestoreMetadata::decode(bytes).map_err(in_row)?.instants_to_rollback;
                    undone.for_good.extend(targets.into_iter().map(InstantTime::from));
                }
                _ => {}
            }
        }
        Ok(undone)
    }

    fn add(&mut self, context: &Context, target: &InstantInfo) {
        // Hudi can name a plan by the action that it completes as.
        let is_write = match Action::parse(&target.action) {
            Some(Action::Commit) => context.config.table_type == TableType::CopyOnWrite,
            Some(Action::ReplaceCommit) => !context.config.began_before_version_8(),
            action => action == Some(Action::DeltaCommit),
        };
        if is_write { &mut self.for_good } else { &mut self.runs }.insert(target.time());
    }

    pub(crate) fn by_rollback_of(context: &Context, target: &InstantInfo) -> Self {
        let mut undone = Self::default();
        undone.add(context, target);
        undone
    }

    pub(crate) fn signs(&self) -> impl Iterator<Item = Sign> {
        self.for_good.iter().map(|time| Meaning::Undone.at(*time))
    }

    /// Whether nothing under `time` counts, whatever it had completed.
    pub(crate) fn is_for_good(&self, time: InstantTime) -> bool {
        self.for_good.contains(&time)
    }

    /// Whether any attempt at `time` was undone.
    pub(crate) fn names(&self, time: InstantTime) -> bool {
        self.for_good.contains(&time) || self.runs.contains(&time)
    }

    /// Of old `times` that the history has no commit for, those under which there never was one.
    pub(crate) async fn never_completed(
        &self,
        context: &Context,
        timeline: &Timeline,
        times: &BTreeSet<InstantTime>,
    ) -> Result<BTreeSet<InstantTime>> {
        let mut dead = times & &self.for_good;
        if dead.len() == times.len() {
            return Ok(dead);
        }
        let signs = Meaning::Undone.signs(context).await?;
        dead.extend(signs.iter().map(|sign| sign.time).filter(|time| times.contains(time)));
        // A plan that was cancelled has no later run.
        let withdrawn = context.withdrawn().await?;
        let plans =
            withdrawn.iter().filter_map(|file| InstantName::parse(file)).filter(|name| name.completion.is_none());
        dead.extend(plans.map(|name| name.time).filter(|time| self.runs.contains(time) && times.contains(time)));
        let rest = times - &dead;
        let history = History::load(context).await?;
        if history.has_newest_manifest(context).await?
            && !context.has_hudi_archived_after(timeline, InstantTime::default()).await?
        {
            let pruned = history.pruned_files(context).await?;
            let archived = Timeline::new(History::instants(context).await?);
            let (oldest, newest) = (archived.commits().next(), archived.commits().next_back());
            // A gap that was cut out of the manifest leaves no sign, so among the commits it takes a rollback too.
            let would_be_there = |time: &InstantTime| {
                if self.runs.contains(time) { oldest } else { newest }.is_some_and(|commit| commit.time < *time)
                    && !pruned.iter().any(|file| (file.min_time..=file.max_time).contains(time))
            };
            dead.extend(rest.into_iter().filter(would_be_there));
        }
        Ok(dead)
    }
}
