//! A table at an earlier moment, and how far back cleaning lets that be.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring_kernel::queries::unsettled_write;

use super::{Snapshot, Undone};
use crate::env::{at_once, join};
use crate::format::file_name::FileName;
use crate::format::payload::{CleanerPlan, Payload, RestorePlan};
use crate::options::command_line;
use crate::timeline::{Action, History, Instant, InstantTime, State, Timeline, cleaned_files};
use crate::{Error, ErrorKind, Result};

/// What stands in for the early part of the history, so that the past costs what lies between it and now.
pub(super) struct Abridged {
    /// Archived instants that completed before this time are left out.
    floor: InstantTime,
    /// The paths that cleans have removed since. Nothing else would show that the instants left out wrote them.
    pub removed: BTreeSet<String>,
}

impl Snapshot {
    /// Fails if a write that is still pending could change the table as of `time`.
    pub(crate) fn check_settled(&self, time: InstantTime) -> Result<()> {
        if let Some(write) = unsettled_write(&self.timeline, time) {
            let message = format!(
                "the table as of {time} is not settled: the write at {} has not ended. Try again once it has or, if its \
                 process has died, run:\n  {} {0}",
                write.time,
                command_line("rollback", self.context.env.store.location())
            );
            return Err(Error::new(ErrorKind::PendingWrite, message));
        }
        Ok(())
    }

    /// The table as the instants requested at or before `time` left it.
    pub(crate) async fn as_of(&self, time: InstantTime) -> Result<Self> {
        self.check_settled(time)?;
        let boundary = self.clean_boundary_for(time).await?;
        let is_cleaned = |boundary: &InstantTime| self.context.protocol().is_cleaned(time, *boundary);
        if let Some(boundary) = boundary.filter(is_cleaned)
            && let Some(kept) = Some(self.standing_for(boundary).await?).filter(is_cleaned)
        {
            let message = format!("the table as of {time} has been cleaned; the earliest commit kept is {kept}");
            return Err(Error::new(ErrorKind::Cleaned, message));
        }
        self.cut(time, |instant| instant.time <= time).await
    }

    /// Q2: `commit`, or if a restore has undone it, the one whose rows the table now has at its time.
    async fn standing_for(&self, mut commit: InstantTime) -> Result<InstantTime> {
        for restore in self.loaded.of(Action::Restore) {
            if restore.time > commit
                && let Some(plan) = self.context.plan::<RestorePlan>(restore).await?
            {
                let target = plan.savepoint_to_restore_timestamp.as_deref().and_then(InstantTime::parse);
                commit = target.map_or(commit, |target| target.min(commit));
            }
        }
        Ok(commit)
    }

    /// The table as it was when the instants completed at or before `time` were all there were.
    pub(crate) async fn until(&self, time: InstantTime) -> Result<Self> {
        // A compaction's plan decides the order of logs from the moment it is requested.
        let existed = |instant: &Instant| instant.action == Action::Compaction && instant.time <= time;
        let keep = |instant: &Instant| existed(instant) || (instant.is_completed() && !instant.completed_after(time));
        let is_present = self.timeline.checkpoint() <= Some(time);
        let mut past = if is_present { self.cut(time, keep).await? } else { self.past(time, keep).await? };
        let unfinished: Vec<_> = past.timeline.commits().filter(|one| one.completed_after(time)).cloned().collect();
        for compaction in unfinished {
            let pending = Instant::pending(compaction.time, Action::Compaction, State::Requested);
            Arc::make_mut(&mut past.timeline).insert(pending);
        }
        Ok(past)
    }

    /// The table with only the instants that `keep` accepts: none after `horizon`, and all that had completed by then.
    pub(crate) async fn cut(&self, horizon: InstantTime, keep: impl Fn(&Instant) -> bool) -> Result<Self> {
        if self.timeline.all().iter().filter(|instant| instant.action.writes_files()).all(&keep) {
            return Ok(self.clone());
        }
        self.past(horizon, keep).await
    }

    async fn past(&self, horizon: InstantTime, keep: impl Fn(&Instant) -> bool) -> Result<Self> {
        let mut past = Self { horizon: Some(horizon), ..self.reaching_back(horizon).await? };
        Arc::make_mut(&mut past.timeline).retain(keep);
        Ok(past)
    }

    /// This snapshot, with all that it takes to know every file that the table has had from `time` on.
    #[crate::boxed]
    pub(crate) async fn reaching_back(&self, time: InstantTime) -> Result<Self> {
        let last_write = |instants: &[Instant]| {
            let earlier = instants.iter().filter(|one| one.is_write() && !one.completed_after(time));
            earlier.filter_map(|one| one.completion).max()
        };
        if !self.can_be_abridged().await? {
            return self.unabridged().await;
        }
        let active = last_write(self.timeline.all());
        let mut instants = self.completed_after(active.unwrap_or_default()).await?;
        let floor = active.or_else(|| last_write(&instants)).unwrap_or_default();
        instants.retain(|one| one.completion >= Some(floor));
        instants.extend_from_slice(self.timeline.all());
        let timeline = Arc::new(Timeline::new(instants));

        let cleans: Vec<_> = timeline.of(Action::Clean).filter(|clean| clean.time > floor).collect();
        let Some(plans) = self.plans_of(&cleans).await?.into_iter().collect::<Option<Vec<_>>>() else {
            return self.unabridged().await;
        };
        let restores = Timeline::new(Vec::from_iter(self.loaded.of(Action::Restore).cloned()));
        let undone = Undone::on(&self.context, &restores).await?;
        let is_undone = |name: &str| FileName::parse(name).is_some_and(|name| undone.is_for_good(name.time));
        let cleaned = plans.iter().flat_map(|plan| cleaned_files(plan));
        let removed = cleaned.filter(|(_, name)| !is_undone(name)).map(|(folder, name)| join(folder, name));
        Ok(Self { timeline, abridged: Some(Arc::new(Abridged { floor, removed: removed.collect() })), ..self.clone() })
    }

    /// Without a metadata table only its commit shows that a file was lost, and a pruned clean no longer says what it took.
    async fn can_be_abridged(&self) -> Result<bool> {
        let context = &self.context;
        let is_indexed = context.settings.metadata_enable && context.config.has_metadata_table();
        if self.horizon.is_some() || context.config.began_before_version_8() || !is_indexed {
            return Ok(false);
        }
        Ok(History::load(context).await?.pruned_files(context).await?.is_empty())
    }

    pub(super) async fn unabridged(&self) -> Result<Self> {
        Ok(Self { timeline: Arc::new(self.with_history().await?), abridged: None, ..self.clone() })
    }

    /// Whether an `archived` instant is off the timeline only because it is so old.
    pub(super) fn is_abridged_away(&self, archived: &Instant) -> bool {
        self.abridged.as_ref().is_some_and(|abridged| archived.completion < Some(abridged.floor))
    }

    /// The earliest commit that the last active clean, finished or not, promises to keep readable.
    pub(crate) async fn clean_boundary(&self) -> Result<Option<InstantTime>> {
        self.boundary_of(self.loaded.of(Action::Clean).next_back()).await
    }

    /// The same for the last clean that can bear on the table at `time`, wherever that is.
    pub(crate) async fn clean_boundary_for(&self, time: InstantTime) -> Result<Option<InstantTime>> {
        if self.loaded.of(Action::Clean).next().is_some() || !self.loaded.starts_after(time) {
            return self.clean_boundary().await;
        }
        let later = self.completed_after(time).await?;
        self.boundary_of(later.iter().filter(|one| one.action == Action::Clean).max_by_key(|clean| clean.time)).await
    }

    async fn boundary_of(&self, clean: Option<&Instant>) -> Result<Option<InstantTime>> {
        let plan = self.plans_of(clean.as_slice()).await?.pop().flatten();
        Ok(plan.and_then(|plan| InstantTime::parse(&plan.earliest_instant_to_retain.as_ref()?.timestamp)))
    }

    /// The plan of each of `cleans`. One that was active may have been archived since.
    async fn plans_of(&self, cleans: &[&Instant]) -> Result<Vec<Option<Arc<CleanerPlan>>>> {
        let context = &self.context;
        let fetches = cleans.iter().map(|clean| context.plan::<CleanerPlan>(clean)).collect();
        let mut plans = at_once(context.env.io_parallelism(), fetches).await?;
        let rest: Vec<_> =
            cleans.iter().zip(&plans).filter(|(_, plan)| plan.is_none()).map(|(it, _)| it.time).collect();
        if rest.is_empty() {
            return Ok(plans);
        }
        for row in History::rows(context, Some(&rest), true).await? {
            let place = cleans.binary_search_by_key(&row.instant_time, |clean| clean.time);
            let (Ok(place), Some(bytes)) = (place, row.plan) else { continue };
            let in_row = |error: Error| error.context(format!("archived clean {}", row.instant_time));
            plans[place] = Some(Arc::new(CleanerPlan::decode(&bytes).map_err(in_row)?));
        }
        Ok(plans)
    }
}
