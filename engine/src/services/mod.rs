//! Table services. Each works out a plan, publishes it on the timeline, and executes it as a separate step.

mod archive;
mod automatic;
mod clean;
mod clustering;
mod compaction;
mod overdue;
mod restore;
mod rewrite;
mod savepoint;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join;

pub(crate) use self::automatic::after_commit;
pub(crate) use self::clean::remove_files;
pub use self::compaction::{Compaction, CompactionTask};
pub(crate) use self::overdue::{overdue, slowness};
pub(crate) use self::restore::{archived_commit_to_restore, commit_to_restore};
pub use self::savepoint::Savepoint;
use crate::context::Context;
use crate::locked::{Locked, Owner, PlanFor, Purpose, Release, is_for_automatic_runs};
use crate::sync::{self, Change};
use crate::timeline::{Action, Instant, InstantTime, Timeline};
use crate::txn::{Claim, rollback};
use crate::view::Snapshot;
use crate::{Error, Reason, Result, Table, takeover};

/// Maintenance work on a table. Its thresholds and limits are [`Options`](crate::Options).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Service {
    /// Merges the logs of a merge-on-read table into new base files.
    Compaction,
    /// Merges the logs of each slice into one log.
    LogCompaction,
    /// Rewrites small file groups as larger, optionally sorted, ones.
    Clustering,
    /// Rolls back failed writes, and deletes old slices and what failed attempts left behind.
    Clean,
    /// Moves old instants to the history.
    Archive,
    /// Protects the snapshot at a commit from cleaning and archival.
    Savepoint {
        /// The commit's requested time; the newest commit if absent.
        instant: Option<String>,
        /// Stored with the savepoint.
        comment: String,
    },
    /// Removes the savepoint at this requested time.
    DeleteSavepoint(String),
    /// Removes every commit after the one at this requested time, or after the last one by this date and time. Unlike
    /// [`Table::restore`], it refuses a commit that archival has passed.
    Restore(String),
    /// Undoes the pending instant at this requested time, or every write and clustering whose owner is known to be dead.
    Rollback(Option<String>),
}

/// What a service did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceReport {
    /// The requested time of the service's instant, if it has one.
    pub instant: Option<String>,
    /// Its completion time, once it has completed.
    pub completion: Option<String>,
    /// The files that it rewrites, deletes or protects, relative to the table.
    pub files: Vec<String>,
    /// The instants that it archives or undoes.
    pub instants: Vec<String>,
}

impl ServiceReport {
    fn of(instant: InstantTime, completion: Option<InstantTime>, files: Vec<String>) -> Self {
        Self { instant: Some(instant.into()), completion: completion.map(Into::into), files, instants: Vec::new() }
    }
}

fn texts(times: impl IntoIterator<Item = InstantTime>) -> Vec<String> {
    times.into_iter().map(Into::into).collect()
}

/// The instant that a user names.
fn named(text: &str) -> Result<InstantTime> {
    InstantTime::parse(text)
        .ok_or_else(|| Error::invalid(format!("{text:?} is no instant time, such as 20240305060708000")))
}

/// Who wants a plan. Automatic runs obey the triggers and may look at only part of the table.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Asked,
    Automatic,
}

/// A plan that is not on the timeline yet.
struct Draft {
    content: Vec<u8>,
    files: Vec<String>,
}

impl Service {
    /// The action of the services that can be scheduled.
    fn planned_action(&self) -> Result<Action> {
        match self {
            Self::Compaction => Ok(Action::Compaction),
            Self::LogCompaction => Ok(Action::LogCompaction),
            Self::Clustering => Ok(Action::Clustering),
            Self::Clean => Ok(Action::Clean),
            _ => Err(Error::invalid("only compaction, log compaction, clustering and cleaning can be scheduled")),
        }
    }
}

impl Table {
    /// Runs a service: first any plans of it that are pending and unclaimed, then a new one, whatever its triggers say.
    ///
    /// Returns one report for each piece of work, so none if there was nothing to do.
    pub async fn run(&self, service: &Service) -> Result<Vec<ServiceReport>> {
        let context = &self.ready_for(service).await?;
        let report = match service {
            Service::Archive => archive::run(context).await?,
            Service::Savepoint { instant, comment } => {
                Some(savepoint::create(context, instant.as_deref().map(named).transpose()?, comment).await?)
            }
            Service::DeleteSavepoint(time) => Some(savepoint::delete(context, named(time)?).await?),
            Service::Restore(time) => {
                let report = restore::run(context, restore::target(context, time).await?).await?;
                sync::after(context, Change::Rows).await;
                Some(report)
            }
            Service::Rollback(time) => {
                roll_back(context, rollback_targets(context, time.as_deref())?, Cause::Asked).await?
            }
            Service::Clean => return clean::run(&Snapshot::latest(context).await?, Cause::Asked).await,
            planned => return run_planned(context, planned.planned_action()?).await,
        };
        Ok(Vec::from_iter(report))
    }

    /// Publishes a plan for any process to [`execute`](Self::execute). `None` if there is nothing to do.
    #[crate::boxed]
    pub async fn schedule(&self, service: &Service) -> Result<Option<ServiceReport>> {
        let context = &self.ready_for(service).await?;
        let scheduled = schedule(context, service.planned_action()?, Cause::Asked, PlanFor::Anyone).await?;
        Ok(scheduled.map(|(instant, files)| ServiceReport::of(instant.time, None, files)))
    }

    /// Executes the pending plans of a service, oldest first, leaving out those that a live process has claimed.
    #[crate::boxed]
    pub async fn execute(&self, service: &Service) -> Result<Vec<ServiceReport>> {
        let context = &self.writable().await?;
        execute_pending(context, &context.active_timeline().await?, service.planned_action()?, Cause::Asked).await
    }

    /// What [`run`](Self::run) would do now, as one report. Changes nothing, and takes no lock.
    pub async fn preview(&self, service: &Service) -> Result<Option<ServiceReport>> {
        let context = &self.ready_for(service).await?;
        let snapshot = Snapshot::latest(context).await?;
        let report = match service {
            Service::Archive => ServiceReport { instants: archive::preview(&snapshot).await?, ..Default::default() },
            Service::Savepoint { instant, .. } => {
                let (time, files) = savepoint::plan(&snapshot, instant.as_deref().map(named).transpose()?).await?;
                ServiceReport::of(time, None, files)
            }
            Service::DeleteSavepoint(time) => savepoint::describe(&snapshot, named(time)?).await?,
            Service::Restore(time) => {
                return restore::preview(&snapshot, restore::target(context, time).await?).await.map(Some);
            }
            Service::Rollback(time) => {
                let undone =
                    rollback::preview(context, &snapshot.loaded, rollback_targets(context, time.as_deref())?).await?;
                let instants = texts(undone.keys().copied());
                ServiceReport { instants, files: undone.into_values().flatten().collect(), ..Default::default() }
            }
            Service::Clean => clean::preview(&snapshot).await?,
            planned => {
                let action = planned.planned_action()?;
                let mut files = Vec::new();
                for plan in snapshot.loaded.pending_of(action) {
                    if matches!(context.owner_of(plan).await?, Owner::Nobody | Owner::Dead) {
                        files.extend(rewrite::planned_slices(context, plan).await?.iter().flat_map(|it| it.paths()));
                    }
                }
                let drafted = draft(&snapshot, action, Cause::Asked, PlanFor::Anyone).await?;
                files.extend(drafted.into_iter().flat_map(|it| it.files));
                ServiceReport { files, ..Default::default() }
            }
        };
        Ok((report != ServiceReport::default()).then_some(report))
    }

    /// Refuses a service whose outcome depends on something that the table does not say.
    async fn ready_for(&self, service: &Service) -> Result<Arc<Context>> {
        let context = self.writable().await?;
        let mut open = takeover::find_clock(&context).await?;
        match service {
            Service::Clean | Service::Archive => open = open.and(takeover::find_retention(&context)),
            Service::Clustering => open = open.and(takeover::find_buckets(&Snapshot::latest(&context).await?).await?),
            _ => {}
        }
        open.settled(&context).map(|()| context)
    }
}

fn rollback_targets(context: &Context, time: Option<&str>) -> Result<rollback::Targets> {
    Ok(match time {
        Some(time) => rollback::Targets::One(named(time)?),
        None if context.settings.rolls_back_eagerly() => rollback::Targets::AllPending,
        None => rollback::Targets::Expired,
    })
}

#[crate::boxed]
async fn roll_back(context: &Arc<Context>, targets: rollback::Targets, cause: Cause) -> Result<Option<ServiceReport>> {
    let mut doomed = Default::default();
    if cause == Cause::Asked {
        // A change that was decided and not applied shows only once the lock has been taken.
        Locked::hold(context, Purpose::Undo, async |_| Ok(())).await?;
        let timeline = context.active_timeline().await?;
        doomed = rollback::preview(context, &timeline, targets).await?;
        for (other, owner) in context.pending_owners(&timeline).await? {
            match owner {
                _ if doomed.contains_key(&other.time) => {}
                Owner::Unwatched => log::warn!("{}", context.unwatched(other)),
                Owner::Alive { .. } if doomed.is_empty() => log::warn!("{}", context.running(other)),
                _ => {}
            }
        }
    }
    let instants = rollback::failed_writes(context, targets).await?;
    if cause == Cause::Asked {
        match crate::mirror::hbase::catch_up_now(context).await {
            Err(error) if error.kind() == crate::ErrorKind::Damaged => {
                context.env.tolerate("the HBase index is left for a repair to mend", &error);
            }
            mended => mended?,
        }
    }
    let files = instants.iter().filter_map(|time| doomed.remove(time)).flatten().collect();
    Ok((!instants.is_empty()).then(|| ServiceReport { instants: texts(instants), files, ..Default::default() }))
}

#[crate::boxed]
async fn draft(snapshot: &Snapshot, action: Action, cause: Cause, runner: PlanFor) -> Result<Option<Draft>> {
    match action {
        Action::Clustering => clustering::plan(snapshot, cause, runner).await,
        Action::Clean => clean::plan(snapshot, cause, &Default::default()).await,
        _ => compaction::plan(snapshot, action, cause, runner).await,
    }
}

/// Plans under the lock, so that a plan holds exactly what had completed before its requested time.
async fn publish_plan(
    locked: &mut Locked,
    action: Action,
    cause: Cause,
    runner: PlanFor,
) -> Result<Option<(Instant, Vec<String>)>> {
    locked.refuse_during_restore().await?;
    locked.refuse_if_altered()?;
    let Some(Draft { content, files }) = draft(&locked.snapshot().await?, action, cause, runner).await? else {
        return Ok(None);
    };
    Ok(Some((locked.request(action, content).await?, files)))
}

async fn schedule(
    context: &Arc<Context>,
    action: Action,
    cause: Cause,
    runner: PlanFor,
) -> Result<Option<(Instant, Vec<String>)>> {
    Locked::hold(context, Purpose::Begin, async |locked| publish_plan(locked, action, cause, runner).await).await
}

/// `None` if another process has the plan, or has finished it.
async fn claim(context: &Arc<Context>, plan: &Instant) -> Result<Option<Claim>> {
    match Claim::take(context, plan).await {
        Err(error) if error.reason() == Some(Reason::Claimed) => {
            log::info!("{error}");
            Ok(None)
        }
        result => result,
    }
}

/// `None` if another process has the plan, or has finished it.
async fn execute(context: &Arc<Context>, plan: &Instant) -> Result<Option<ServiceReport>> {
    if plan.action == Action::Clean {
        return clean::execute(context, plan).await;
    }
    let Some(claim) = claim(context, plan).await? else { return Ok(None) };
    carry_out(claim, Box::pin(async {})).await.map(Some)
}

/// The lock in which the plan was claimed is given up beside the work.
#[crate::boxed]
async fn carry_out(claim: Claim, release: Release) -> Result<ServiceReport> {
    let (context, time) = (claim.snapshot.context.clone(), claim.instant.time);
    let work = async {
        match claim.instant.action {
            Action::Clustering => clustering::execute(&claim).await,
            _ => compaction::execute(&claim).await,
        }
    };
    let ((), work) = join(release, work).await;
    let files = work.as_ref().map(|(_, inputs)| inputs.clone()).unwrap_or_default();
    let completion = claim.finish(work.map(|(metadata, _)| metadata)).await?;
    sync::after(&context, Change::Files).await;
    Ok(ServiceReport::of(time, Some(completion), files))
}

async fn execute_pending(
    context: &Arc<Context>,
    timeline: &Timeline,
    action: Action,
    cause: Cause,
) -> Result<Vec<ServiceReport>> {
    let mut reports = Vec::new();
    for plan in timeline.pending_of(action) {
        if cause == Cause::Asked || action == Action::Clean || is_for_automatic_runs(context, plan).await? {
            reports.extend(execute(context, plan).await?);
        }
    }
    Ok(reports)
}

async fn run_planned(context: &Arc<Context>, action: Action) -> Result<Vec<ServiceReport>> {
    let mut reports = execute_pending(context, &context.active_timeline().await?, action, Cause::Asked).await?;
    reports.extend(run_new_plan(context, action, Cause::Asked).await?);
    Ok(reports)
}

#[crate::boxed]
async fn run_new_plan(context: &Arc<Context>, action: Action, cause: Cause) -> Result<Option<ServiceReport>> {
    let plan_and_claim = async |locked: &mut Locked| {
        let Some((plan, _)) = publish_plan(locked, action, cause, PlanFor::Planner).await? else { return Ok(None) };
        Claim::start(locked, &plan).await.map(Some)
    };
    match Locked::hold_on(context, Purpose::Begin, plan_and_claim).await? {
        (Some(claim), release) => carry_out(claim, release).await.map(Some),
        (None, release) => Ok(release.map(|()| None).await),
    }
}
