//! A table at one moment.

use std::sync::Arc;

use drawstring_kernel::queries::unsettled_write;

use crate::context::Context;
use crate::format::payload::{CleanerPlan, CommitMetadata, Payload, RestorePlan};
use crate::timeline::{Action, History, Instant, InstantTime, Timeline};
use crate::{Error, ErrorKind, Result};

/// A pinned timeline, from which files and the schema follow. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub context: Arc<Context>,
    /// The instants that count. After [`Snapshot::as_of`] or [`Snapshot::until`] it has the archived ones too.
    pub timeline: Arc<Timeline>,
    /// The active timeline as it was loaded.
    pub loaded: Arc<Timeline>,
    /// The time after which instants have been cut off, if any were.
    pub(crate) horizon: Option<InstantTime>,
    /// Whether its user holds the table lock, so that no clean can start meanwhile.
    pub is_locked: bool,
    /// What its last commit wrote, if that has not been made yet. The cache has it for as long as this lives.
    pub tentative: Option<Arc<CommitMetadata>>,
}

fn boundary_of(plan: &CleanerPlan) -> Option<InstantTime> {
    plan.earliest_instant_to_retain.as_ref().and_then(|kept| InstantTime::parse(&kept.timestamp))
}

impl Snapshot {
    pub(crate) async fn latest(context: &Arc<Context>) -> Result<Self> {
        Self::of(context, context.active_timeline().await?).await
    }

    /// A restore takes effect for readers when its plan appears, so that they never see it half done.
    pub(crate) async fn of(context: &Arc<Context>, loaded: impl Into<Arc<Timeline>>) -> Result<Self> {
        let loaded: Arc<Timeline> = loaded.into();
        let mut timeline = loaded.clone();
        for restore in loaded.pending_of(Action::Restore) {
            let Some(plan) = context.plan::<RestorePlan>(restore).await? else { continue };
            let undone = plan.undone();
            Arc::make_mut(&mut timeline).retain(|instant| !undone.contains(&instant.time));
        }
        Ok(Self { context: context.clone(), timeline, loaded, horizon: None, is_locked: false, tentative: None })
    }

    /// The table as the instants requested at or before `time` left it.
    pub(crate) async fn as_of(&self, time: InstantTime) -> Result<Self> {
        if let Some(write) = unsettled_write(&self.timeline, time) {
            let message = format!("the table as of {time} is not settled: the write at {} has not ended", write.time);
            return Err(Error::new(ErrorKind::PendingWrite, message));
        }
        let is_archived = self.loaded.starts_after(time);
        let boundary = match self.loaded.of(Action::Clean).next() {
            None if is_archived => self.archived_clean_boundary().await?,
            _ => self.clean_boundary().await?,
        };
        if let Some(boundary) = boundary.filter(|boundary| self.context.protocol().is_cleaned(time, *boundary)) {
            let message = format!("the table as of {time} has been cleaned; the earliest commit kept is {boundary}");
            return Err(Error::new(ErrorKind::Cleaned, message));
        }
        self.cut(time, |instant| instant.time <= time).await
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
            let pending = Instant::pending(compaction.time, Action::Compaction, crate::timeline::State::Requested);
            Arc::make_mut(&mut past.timeline).insert(pending);
        }
        Ok(past)
    }

    /// For reading given slices in the schema that was in force at `time`. It cannot find the slices of that time.
    pub(crate) fn without_later_than(&self, time: InstantTime) -> Self {
        let mut earlier = self.clone();
        Arc::make_mut(&mut earlier.timeline).retain(|instant| instant.time <= time);
        earlier
    }

    /// The table with only the instants that `keep` accepts, which are none after `horizon`.
    pub(crate) async fn cut(&self, horizon: InstantTime, keep: impl Fn(&Instant) -> bool) -> Result<Self> {
        if self.timeline.all().iter().filter(|instant| instant.action.writes_files()).all(&keep) {
            return Ok(self.clone());
        }
        self.past(horizon, keep).await
    }

    /// The history comes along because only its commits can tell that a file of an earlier snapshot is gone.
    async fn past(&self, horizon: InstantTime, keep: impl Fn(&Instant) -> bool) -> Result<Self> {
        let mut instants = self.with_history().await?;
        instants.retain(keep);
        Ok(Self { timeline: Arc::new(instants), horizon: Some(horizon), ..self.clone() })
    }

    /// The snapshot's instants and those archived before it was taken.
    #[crate::boxed]
    pub(crate) async fn with_history(&self) -> Result<Timeline> {
        let mut instants = self.timeline.all().to_vec();
        if self.horizon.is_none() {
            instants.extend(History::instants(&self.context).await?.into_iter().filter(|one| self.loaded.follows(one)));
        }
        Ok(Timeline::new(instants))
    }

    /// The earliest commit that the last clean, finished or not, promises to keep readable.
    pub(crate) async fn clean_boundary(&self) -> Result<Option<InstantTime>> {
        let Some(clean) = self.loaded.of(Action::Clean).next_back() else { return Ok(None) };
        match self.context.plan::<CleanerPlan>(clean).await? {
            // It has been archived since the timeline was listed.
            None => self.boundary_in_history(clean.time).await,
            Some(plan) => Ok(boundary_of(&plan)),
        }
    }

    /// The same for the last clean in the history.
    pub(crate) async fn archived_clean_boundary(&self) -> Result<Option<InstantTime>> {
        let cleans = History::instants(&self.context).await?.into_iter().filter(|one| one.action == Action::Clean);
        let last = cleans.filter(|clean| self.loaded.follows(clean)).map(|clean| clean.time).max();
        let Some(time) = last else { return Ok(None) };
        self.boundary_in_history(time).await
    }

    async fn boundary_in_history(&self, time: InstantTime) -> Result<Option<InstantTime>> {
        let rows = History::rows(&self.context, Some(&[time]), true).await?;
        let Some(plan) = rows.into_iter().find_map(|row| row.plan) else { return Ok(None) };
        Ok(boundary_of(&CleanerPlan::decode(&plan).map_err(|error| error.context(format!("archived clean {time}")))?))
    }

    /// Commits of any age that completed after `since`, with what they wrote, in order of requested time.
    pub(crate) async fn commits_after(&self, since: InstantTime) -> Result<Vec<(Instant, Arc<CommitMetadata>)>> {
        let timeline = self.with_history().await?;
        let commits: Vec<_> =
            timeline.commits().filter(|commit| self.context.protocol().is_in_increment(commit, since)).collect();
        self.context.with_metadata(&commits).await
    }

    /// Whether a log block that `time` wrote counts, given that its file is in one of this snapshot's slices.
    pub(crate) fn is_visible(&self, time: InstantTime) -> bool {
        match (self.timeline.writer_of(time), self.loaded.writer_of(time)) {
            (Some(instant), _) => instant.is_completed(),
            (None, Some(_)) => false,
            // From version 8 on a file has the blocks of one instant, and the file has been judged.
            (None, None) => self.context.config.version > 6 || self.is_before_start(time),
        }
    }

    /// Hudi's rule for an instant that is not on the active timeline.
    pub(crate) fn is_before_start(&self, time: InstantTime) -> bool {
        self.loaded.starts_after(time) && self.horizon.is_none_or(|last| time <= last)
    }
}
