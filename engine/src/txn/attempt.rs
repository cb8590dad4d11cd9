//! A write from its requested time to its commit or abort.

use std::sync::Arc;

use drawstring_kernel::changes::Transition;
use drawstring_kernel::failure::{Forfeit, Standing};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared, join, join3};

use super::conflict::{self, Checks};
use super::validate::validate;
use super::{Markers, Output, rollback};
use crate::context::Context;
use crate::format::payload::{CommitMetadata, Payload, RequestedReplaceMetadata};
use crate::locked::{Glimpse, Heartbeat, Locked, PlanFor, Purpose, Release};
use crate::metadata::catalog::FILES;
use crate::mirror::{HeldRows, hbase};
use crate::options::Concurrency;
use crate::timeline::{Action, Instant, InstantTime, Sign, Timeline, request_signature};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Reason, Result, Table};

/// A write of so many tasks spends most of its round trips on its files.
const TASKS_OF_WIDE_WRITE: usize = 64;

/// The snapshot that a write reads, and is checked against when it commits.
#[crate::boxed]
pub(crate) async fn begin(table: &Table) -> Result<Snapshot> {
    if let Some(snapshot) = table.primed.take() {
        return Ok(snapshot);
    }
    let expected = table.last_seen();
    // A glimpse needs a state of the lock that was seen before it.
    let lock = &expected.env.lock;
    let asks = Glimpse::is_possible(&expected) && lock.last_seen().is_none() && !expected.is_yet_to_be_created();
    let (prepared, peek) = (Snapshot::prepared(&expected, &[FILES]), OptionFuture::from(asks.then(|| lock.peek())));
    let (context, snapshot, _) = join3(table.writable(), prepared, peek).await;
    let context = context?;
    let snapshot =
        if Arc::ptr_eq(&context, &expected) { snapshot? } else { Snapshot::prepared(&context, &[FILES]).await? };
    // Hudi would take the skeletons that an interrupted bootstrap has left for the files of an archived commit.
    if context.config.bootstrap_folder().is_some() && snapshot.timeline.commits().next().is_none() {
        return Err(Error::invalid("the table's bootstrap has not finished; run `drawstring bootstrap` again"));
    }
    context.env.runtime.began(snapshot.timeline.checkpoint().as_deref());
    Ok(snapshot)
}

pub(crate) struct Committed {
    pub completion: InstantTime,
    /// As the commit left it.
    pub timeline: Timeline,
}

/// What a write has found out while it was planned.
#[derive(Default)]
pub(crate) struct Outlook {
    /// The tasks that are about to run; 0 if other processes make the files.
    pub own_tasks: usize,
    pub glimpse: Option<Glimpse>,
}

/// A pending write that this process owns. If it is dropped, the write is left for lazy rollback.
pub(crate) struct Attempt {
    pub output: Arc<Output>,
    snapshot: Snapshot,
    pub instant: Instant,
    heartbeat: Heartbeat,
}

impl Attempt {
    /// Publishes the instant. `action` is a commit, a deltacommit or a replacecommit. The caller must await
    /// [`Output::started`] beside the release.
    pub(crate) async fn start(snapshot: &Snapshot, action: Action, outlook: Outlook) -> Result<(Self, Release)> {
        let context = &snapshot.context;
        context.check_writable()?;
        if context.settings.rolls_back_eagerly() && snapshot.loaded.pending().next().is_some() {
            rollback::failed_writes(context, rollback::Targets::AllPending).await?;
        }
        let is_wide = outlook.own_tasks >= context.env.size(TASKS_OF_WIDE_WRITE, 1);
        let publish =
            |is_held| async move |locked: &mut Locked| Self::publish(locked, snapshot, action, is_wide, is_held).await;
        if let Some(glimpse) = outlook.glimpse
            && let Some(result) = Box::pin(Locked::hold_by_deciding(context, glimpse, publish(false))).await
        {
            return result;
        }
        Locked::hold_on(context, Purpose::Write, publish(true)).await
    }

    /// Unless the lock `is_held` already, the time may prove to be another's.
    async fn publish(
        locked: &mut Locked,
        snapshot: &Snapshot,
        action: Action,
        is_wide: bool,
        is_held: bool,
    ) -> Result<Self> {
        let context = locked.context.clone();
        locked.refuse_during_restore().await?;
        let settings = &context.settings;
        let yields_early = settings.early_conflict_detection && settings.concurrency == Concurrency::Optimistic;
        let pending_writes = locked.timeline.pending().filter(|instant| yields_early && instant.is_write());
        let earlier_writes = pending_writes.map(|write| write.time).collect();
        let time = locked.take_time(|now| context.protocol().requested_time(now));
        let (requested, inflight) = match action {
            Action::ReplaceCommit => {
                let signed =
                    RequestedReplaceMetadata { extra_metadata: PlanFor::Planner.signature(), ..Default::default() };
                (signed.encode()?, CommitMetadata::default().encode_for(Action::Commit, context.config.layout())?)
            }
            _ => (request_signature(context.config.layout()).to_vec(), Vec::new()),
        };
        let instant = locked.change.request(&mut locked.timeline, time, action, requested.into());
        // On an object store the inflight file goes beside the markers, and keeps no other writer waiting.
        let mut start = Transition::default();
        let change = if context.env.store.is_file_system() { &mut locked.change } else { &mut start };
        let instant = change.start(&mut locked.timeline, &instant, inflight.into());
        // Nobody acts on the lack of a heartbeat before having the lock.
        let (claim, heartbeat) =
            (format!("that the {action} at {time} was requested"), Heartbeat::start(&context, time));
        let (heartbeat, published) = match is_held {
            true => join(heartbeat, locked.apply(claim)).await,
            false => locked.apply_beside(claim, heartbeat).await?,
        };
        let heartbeat = heartbeat?;
        if let Err(error) = published {
            // A holder that was overtaken may have chosen the time of its successor, and so share its heartbeat.
            if !locked.may_be_lost().await {
                heartbeat.stop().await;
            }
            return Err(error);
        }
        if is_wide && !context.env.store.is_file_system() && locked.timeline.commits().next().is_none() {
            locked.before_release(|locked| Box::pin(crate::mirror::build_ahead(locked)));
        }
        // Writers that yield early would read every list for each of their files.
        let output = Output::of_write(&context, time, earlier_writes, is_wide && !yields_early, start);
        Ok(Self { output, snapshot: snapshot.clone(), instant, heartbeat })
    }

    /// After any error but `UnknownOutcome` the write has been aborted.
    pub(crate) async fn commit(
        self,
        metadata: CommitMetadata,
        checks: Checks<'_>,
        held: HeldRows,
    ) -> Result<Committed> {
        match self.try_commit(metadata, checks, held).await {
            Ok(((committed, markers), release)) => {
                tidy_up(&self.output.context, release, markers, self.heartbeat).await;
                Ok(committed)
            }
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => {
                self.output.context.env.mark("commit-outcome-unknown");
                Err(error)
            }
            // A rollback would wait as long again, or race the writer that stood in the way.
            Err(error) if error.is_lasting_conflict() => {
                self.heartbeat.stop().await;
                _ = self.output.discard().await;
                Err(error)
            }
            Err(error) => Err(self.abort_for(error).await),
        }
    }

    async fn try_commit(
        &self,
        mut metadata: CommitMetadata,
        checks: Checks<'_>,
        mut held: HeldRows,
    ) -> Result<((Committed, Markers), Release)> {
        let (Self { snapshot, instant, .. }, context) = (self, &self.output.context);
        let reconciled = self.output.reconcile(&metadata).shared();
        if !context.options.validators().is_empty() {
            reconciled.clone().await?;
            validate(snapshot, instant, &metadata).await?;
        }
        let listed = crate::mirror::list_ahead(snapshot, &metadata).shared();
        let complete = async |locked: &mut Locked| {
            check_still_owned(locked, instant, &self.heartbeat, instant.time).await?;
            let is_alone = conflict::check(locked, snapshot, instant, &mut metadata, checks).await?;
            held.listed = listed.clone().await.filter(|_| is_alone);
            if !context.options.validators().is_empty() {
                let now = locked.snapshot().await?;
                if context.protocol().needs_validating_again(&snapshot.loaded, &now.loaded) {
                    context.env.mark("validated-again-under-lock");
                    validate(&now, instant, &metadata).await?;
                }
            }
            let completion = complete_commit(locked, instant, metadata, &held).await?;
            Ok(Committed { completion, timeline: locked.timeline.clone() })
        };
        join(hold_to_commit(&self.output, reconciled, complete), listed.clone()).await.0
    }

    /// Aborts, and returns what to report. No cause is worth a retry if the rollback has waited out the lock.
    pub(crate) async fn abort_for(self, cause: Error) -> Error {
        let busy = self.abort().await.filter(|error| error.reason() == Some(Reason::LockBusy));
        busy.filter(|_| matches!(cause.kind(), ErrorKind::Conflict | ErrorKind::Cleaned)).unwrap_or(cause)
    }

    /// Rolls the write back. It can never commit, whatever happens here; what an error leaves over, lazy rollback removes.
    pub(crate) async fn abort(self) -> Option<Error> {
        let context = &self.output.context;
        let undone = match rollback::own_write(context, &self.instant).await {
            Ok(true) => Ok(()),
            Ok(false) => self.output.discard().await,
            Err(error) => Err(error),
        };
        // Until now nobody had cause to take the write for failed.
        self.heartbeat.stop().await;
        let time = self.instant.time;
        undone.err().inspect(|error| {
            context.env.tolerate(format_args!("the aborted write at {time} is left for a later rollback"), error);
        })
    }
}

/// Does `work` under the lock, once the surplus files are gone. They are looked for beside the wait for it.
pub(super) async fn hold_to_commit<T>(
    output: &Output,
    reconciled: Shared<BoxFuture<'_, Result<Markers>>>,
    work: impl AsyncFnOnce(&mut Locked) -> Result<T>,
) -> Result<((T, Markers), Release)> {
    let work = async |locked: &mut Locked| {
        let markers = reconciled.clone().await?;
        Ok((work(locked).await?, markers))
    };
    join(reconciled.clone(), Locked::hold_on(&output.context, Purpose::Continue(output.time), work)).await.1
}

/// Refuses an instant that others have taken, or may take, for dead at some time after `owned_since`.
pub(super) async fn check_still_owned(
    locked: &Locked,
    instant: &Instant,
    heartbeat: &Heartbeat,
    owned_since: InstantTime,
) -> Result<()> {
    let (env, time) = (&locked.context.env, instant.time);
    let is_being_undone = locked.timeline.still_pending(instant).is_some()
        && rollback::aimed_at(locked, time, owned_since).await?.is_some();
    let standing = Standing { is_being_undone, has_lapsed: heartbeat.has_lapsed() };
    match env.protocol().forfeit(&locked.timeline, instant, standing) {
        None => Ok(()),
        Some(Forfeit::RolledBack) => {
            env.mark("commit-refused-after-rollback");
            Err(Error::conflict_for(
                Reason::Disowned,
                format!("instant {time} was rolled back or taken over by another process"),
            ))
        }
        Some(Forfeit::Lapsed) => {
            env.mark("commit-refused-after-lapsed-heartbeat");
            Err(Error::conflict_for(
                Reason::Disowned,
                format!("the heartbeat of instant {time} lapsed, so others may be rolling it back"),
            ))
        }
    }
}

/// Completes a write, a compaction or a clustering, and returns its completion time.
pub(crate) async fn complete_commit(
    locked: &mut Locked,
    instant: &Instant,
    metadata: CommitMetadata,
    held: &HeldRows,
) -> Result<InstantTime> {
    let content = metadata.encode_for(instant.action, locked.context.config.layout())?;
    let indexed = hbase::before_commit(locked, instant, &metadata, held).await?;
    if let Some(sign) = locked.context.overlap_sign(&locked.timeline, instant) {
        locked.context.put(sign, "").await?;
    }
    let context = locked.context.clone();
    let hiding = super::outer_folders::marks_that_hide(&context, instant.time, &metadata);
    let (hiding, mirrored) = join(hiding, crate::mirror::mirror_commit(locked, instant, &metadata, held)).await;
    let (hiding, mirrored) = (hiding?, mirrored?);
    let completion = locked.take_time(|now| context.protocol().completion_time(now));
    locked.change.then(Sign::of_straddle(&locked.timeline, &instant.completed_at(completion)).map(Sign::creation));
    // In the same change: once this has committed, nothing can be written to those partitions.
    locked.change.delete(hiding);
    let completed = locked.change.complete(&mut locked.timeline, instant, completion, content.into());
    locked.remember(&context, completed, metadata);
    locked.commit(instant.time).await?;
    match mirrored {
        Some(mirrored) => crate::mirror::after_commit(locked, mirrored).await,
        None => Box::pin(crate::mirror::resume(locked)).await,
    }
    hbase::after_commit(locked, indexed).await;
    Ok(completion)
}

/// The commit stands whether or not this succeeds; cleaning removes what is left.
pub(super) async fn tidy_up(context: &Context, release: Release, markers: Markers, heartbeat: Heartbeat) {
    if let ((), Err(error), ()) = join3(release, markers.delete(context), heartbeat.stop()).await {
        context.env.tolerate("markers are left for the next clean", &error);
    }
}
