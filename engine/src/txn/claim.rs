//! One process's turn at running a compaction or clustering plan.

use std::ops::ControlFlow;
use std::sync::Arc;

use drawstring_kernel::failure;
use futures::FutureExt;

use super::attempt::{check_still_owned, complete_commit, hold_to_commit, tidy_up};
use super::conflict::footprint;
use super::{Markers, Output, rollback};
use crate::context::Context;
use crate::format::payload::CommitMetadata;
use crate::locked::{Heartbeat, Locked, Purpose, Release};
use crate::timeline::{Action, Instant, InstantTime, State};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Claim {
    pub instant: Instant,
    pub output: Arc<Output>,
    /// The table when the plan was claimed.
    pub snapshot: Snapshot,
    heartbeat: Heartbeat,
}

impl Claim {
    /// `None` if the plan is no longer pending. A conflict if another live process is running it.
    #[crate::boxed]
    pub(crate) async fn take(context: &Arc<Context>, plan: &Instant) -> Result<Option<Self>> {
        loop {
            let try_take = async |locked: &mut Locked| Self::try_take(locked, plan).await;
            match Locked::hold(context, Purpose::Continue(plan.time), try_take).await? {
                ControlFlow::Break(claim) => return Ok(claim),
                ControlFlow::Continue(rollback) => drop(rollback::execute(context, &rollback).await?),
            }
        }
    }

    /// Continues with a rollback, if that must be carried out first.
    async fn try_take(locked: &mut Locked, plan: &Instant) -> Result<ControlFlow<Option<Self>, Instant>> {
        let context = locked.context.clone();
        locked.refuse_during_restore().await?;
        let Some(plan) = locked.timeline.still_pending(plan) else { return Ok(ControlFlow::Break(None)) };
        let owner = context.owner_of(&plan).await?;
        let rollback = rollback::aimed_at(locked, plan.time, plan.time).await?;
        let is_being_undone = rollback.is_some_and(|rollback| !rollback.is_completed());
        match context.protocol().claim(&plan, owner, is_being_undone) {
            failure::Claim::Take => {}
            failure::Claim::Unwatched => return Err(Error::lasting_conflict(context.unwatched(&plan))),
            failure::Claim::Running => {
                context.env.mark("plan-claimed-by-another");
                let Instant { action, time, .. } = plan;
                let message = format!("another process is running the {action} at {time}");
                return Err(Error::conflict_for(crate::Reason::Claimed, message));
            }
            failure::Claim::RollBackFirst => {
                context.env.mark("abandoned-plan-rolled-back");
                return Ok(ControlFlow::Continue(rollback::plan(locked, &plan).await?));
            }
        }
        Ok(ControlFlow::Break(Some(Self::start(locked, &plan).await?)))
    }

    /// For a plan that nobody is running and that has left nothing to roll back, such as one published in this hold.
    pub(crate) async fn start(locked: &mut Locked, plan: &Instant) -> Result<Self> {
        let context = locked.context.clone();
        let heartbeat = Heartbeat::start(&context, plan.time).await?;
        let instant = locked.change.start(&mut locked.timeline, plan, Default::default());
        let claim = format!("that the {} at {} was claimed", plan.action, plan.time);
        match locked.apply(claim).await.and(locked.snapshot().await) {
            Ok(mut snapshot) => {
                snapshot.is_locked = false;
                let output = Output::new(&context, plan.time);
                Ok(Self { instant, output, snapshot, heartbeat })
            }
            Err(error) => {
                heartbeat.give_up().await;
                Err(error)
            }
        }
    }

    /// Commits what was written, or gives the plan up if the work failed. Returns the completion time.
    #[crate::boxed]
    pub(crate) async fn finish(self, work: Result<CommitMetadata>) -> Result<InstantTime> {
        let context = &self.output.context;
        let error = match self.try_commit(work).await {
            Ok(((completion, markers), release)) => {
                tidy_up(context, release, markers, self.heartbeat).await;
                return Ok(completion);
            }
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => return Err(error),
            Err(error) => error,
        };
        if let Err(error) = self.output.discard().await {
            let Instant { action, time, .. } = self.instant;
            self.output
                .context
                .env
                .tolerate(format_args!("files of the {action} at {time} are left for its next run"), &error);
        }
        let plan = self.instant.file(State::Requested).map(|name| context.timeline_path(name)).unwrap_or_default();
        match context.env.store.find_info(&plan).await {
            Ok(None) => self.heartbeat.stop().await,
            // The run that is inflight by now may be Hudi's.
            _ if error.reason() == Some(crate::Reason::Disowned) && context.shares_lock_with_hudi() => {
                self.heartbeat.stop().await
            }
            _ => self.heartbeat.give_up().await,
        }
        Err(error)
    }

    async fn try_commit(&self, work: Result<CommitMetadata>) -> Result<((InstantTime, Markers), Release)> {
        let metadata = work?;
        let reconciled = self.output.reconcile(&metadata).shared();
        let complete = async |locked: &mut Locked| {
            locked.refuse_during_restore().await?;
            let claimed_at = self.snapshot.loaded.newest_time().unwrap_or_default();
            check_still_owned(locked, &self.instant, &self.heartbeat, claimed_at).await?;
            if self.instant.action == Action::Clustering {
                self.check_inputs_unchanged(locked).await?;
            }
            complete_commit(locked, &self.instant, metadata, &Default::default()).await
        };
        hold_to_commit(&self.output, reconciled, complete).await
    }

    /// Our writers yield to a pending clustering, but Hudi's can be told not to.
    async fn check_inputs_unchanged(&self, locked: &mut Locked) -> Result<()> {
        let context = locked.context.clone();
        let groups = context.planned_groups(&self.instant).await?;
        let now = locked.snapshot().await?;
        let is_held_back = now.timeline.start().is_some_and(|start| start < self.instant.time);
        let timeline = if is_held_back { now.timeline } else { Arc::new(now.with_history().await?) };
        let later: Vec<_> = timeline.commits().filter(|commit| commit.completed_after(self.instant.time)).collect();
        for (Instant { time, .. }, metadata) in context.with_metadata(&later).await? {
            let theirs = footprint(&metadata, str::to_owned);
            if context.protocol().taken_by(&self.instant, &groups, &theirs, time).is_some() {
                rollback::cancel_plan(locked, &self.instant).await?;
                return Err(Error::conflict(format!("the commit at {time} changed a file group being clustered")));
            }
        }
        Ok(())
    }
}
