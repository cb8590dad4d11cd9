//! A hold of the table's lock. Its holder draws up a change, and has it decided and applied as a whole.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drawstring_kernel::changes::{Effect, Transition};
use drawstring_kernel::timing::Now;
use futures::future::{BoxFuture, OptionFuture, join};
use futures::lock::Mutex;

use super::Glimpse;
use super::look::{Look, Purpose, altered};
use crate::change::{Applied, apply};
use crate::config::SettingsFile;
use crate::context::Context;
use crate::env::lock::{Content, Record};
use crate::env::{Decision, LockHold};
use crate::format::payload::{CommitMetadata, RestorePlan};
use crate::metadata::{Ahead, Opening};
use crate::timeline::{Action, Instant, InstantTime, State, Timeline};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Reason, Result};

pub(crate) struct Locked {
    pub context: Arc<Context>,
    /// Loaded under the lock, and kept in step with this holder's changes.
    pub timeline: Timeline,
    /// Read under the lock too.
    pub settings: SettingsFile,
    /// And so was this, which stands until the first change.
    opening: Option<Opening>,
    /// What is to be decided next.
    pub change: Transition<Content>,
    /// A commit that must still be active for anyone else to finish that change.
    pub needs: Option<InstantTime>,
    /// The commits of `change` with their tables, whose caches get them once they exist.
    commits: Commits,
    hold: Box<dyn LockHold>,
    /// The newest time that this hold has seen or used, in the metadata table too.
    floor: Option<InstantTime>,
    /// The newest time that storage has on the timeline.
    seen: InstantTime,
    /// When every other writer's clock has passed the last time that was taken.
    held_until_ms: i64,
    /// Work of this hold that its caller need not wait for.
    epilogue: Option<Epilogue>,
    /// Long work that follows from this hold, and is done once the lock is free.
    sequel: Option<Mutex<BoxFuture<'static, ()>>>,
}

type Commits = Vec<(Arc<Context>, Instant, CommitMetadata)>;

struct Decided {
    transition: Transition<Content>,
    is_recorded: bool,
    commits: Commits,
}

type Epilogue = fn(&mut Locked) -> BoxFuture<'_, ()>;

/// Gives the lock up, once it is polled.
pub(crate) type Release = BoxFuture<'static, ()>;

/// The work of a successor can look like damage, or like Hudi's.
async fn explain(hold: &mut dyn LockHold, error: Error) -> Error {
    let is_doubtful =
        matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported) || error.reason() == Some(Reason::Standing);
    if is_doubtful && hold.is_lost().await {
        return Error::conflict_for(Reason::LockLost, format!("the table lock may have been lost, and then: {error}"));
    }
    error
}

impl Locked {
    /// Does `work` in one hold of the lock.
    pub(crate) async fn hold<T>(
        context: &Arc<Context>,
        purpose: Purpose,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (value, release) = Self::hold_on(context, purpose, work).await?;
        release.await;
        Ok(value)
    }

    /// The same, for a caller that has requests to send beside the one that gives the lock up.
    pub(crate) async fn hold_on<T>(
        context: &Arc<Context>,
        purpose: Purpose,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Release)> {
        Self::acquire(context, purpose).await?.serve(work).await
    }

    /// The same for the request of a write, whose decision takes the lock. `None` if the lock has to be asked for.
    pub(crate) async fn hold_by_deciding<T>(
        context: &Arc<Context>,
        glimpse: Glimpse,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Option<Result<(T, Release)>> {
        let hold = glimpse.hold(context)?;
        glimpse.look.check(context, Purpose::Write).await.ok()?;
        let result = Self::new(context, glimpse.look, hold).serve(work).await;
        let is_overtaken = result.as_ref().is_err_and(|error| error.reason() == Some(Reason::LockLost));
        match is_overtaken {
            true => context.env.mark("glimpse-outdated"),
            false => context.env.mark("lock-taken-by-deciding"),
        }
        (!is_overtaken).then_some(result)
    }

    async fn serve<T>(mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<(T, Release)> {
        let result = match work(&mut self).await {
            Ok(value) => Ok(value),
            Err(error) => Err(explain(self.hold.as_mut(), error).await),
        };
        // A file system has no round trip to save.
        if result.is_ok() && !self.context.env.store.is_file_system() {
            return Ok((result?, Box::pin(self.release())));
        }
        self.release().await;
        Ok((result?, Box::pin(async {})))
    }

    /// For the failure of work in this hold that its caller can do without.
    pub(crate) async fn tolerate(&mut self, outcome: &str, error: Error) {
        let error = explain(self.hold.as_mut(), error).await;
        self.context.env.tolerate(outcome, &error);
    }

    async fn release(mut self) {
        OptionFuture::from(self.epilogue.map(|work| work(&mut self))).await;
        let runtime = &self.context.env.runtime;
        if let wait_ms @ 1.. = self.held_until_ms.saturating_sub(runtime.now_ms()) {
            runtime.sleep(Duration::from_millis(self.context.skew_to_wait_ms().min(wait_ms as u64))).await;
        }
        self.hold.release().await;
        OptionFuture::from(self.sequel.map(Mutex::into_inner)).await;
    }

    pub(crate) fn before_release(&mut self, work: Epilogue) {
        self.epilogue = Some(work);
    }

    pub(crate) fn after_release(&mut self, work: BoxFuture<'static, ()>) {
        self.sequel = Some(Mutex::new(work));
    }

    #[crate::boxed]
    async fn acquire(context: &Arc<Context>, purpose: Purpose) -> Result<Self> {
        context.finish_creation().await?;
        let (lock, patience) = (&context.env.lock, Duration::from_millis(context.settings.lock_wait_ms));
        let seen = lock.last_seen();
        let early = OptionFuture::from(seen.is_some().then(|| Look::take(context, purpose)));
        let (hold, early) = join(lock.acquire(patience), early).await;
        let mut hold = hold?;
        let early = early.filter(|_| seen.is_some_and(|seen| hold.follows(&seen)));
        match Look::around(context, hold.as_mut(), purpose, early).await {
            Ok(look) => Ok(Self::new(context, look, hold)),
            Err(error) => {
                let error = explain(hold.as_mut(), error).await;
                hold.release().await;
                Err(error)
            }
        }
    }

    fn new(context: &Arc<Context>, Look { timeline, settings, opening, .. }: Look, hold: Box<dyn LockHold>) -> Self {
        let floor = timeline.newest_time();
        Self {
            context: context.clone(),
            timeline,
            settings,
            opening,
            change: Transition::default(),
            needs: None,
            commits: Vec::new(),
            hold,
            floor,
            seen: floor.unwrap_or_default(),
            held_until_ms: i64::MIN,
            epilogue: None,
            sequel: None,
        }
    }

    /// For a service, whose plan must follow the retention and the triggers that the table has now.
    pub(crate) fn refuse_if_altered(&self) -> Result<()> {
        if self.settings.is_same_as(&self.context.stored.file) { Ok(()) } else { Err(altered()) }
    }

    pub(crate) async fn may_be_lost(&mut self) -> bool {
        self.hold.is_lost().await
    }

    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::locked(&self.context, self.timeline.clone(), self.opening.as_ref()).await
    }

    /// The metadata table as it is now.
    pub(crate) async fn opening(&self) -> Result<Opening> {
        match &self.opening {
            Some(opening) => Ok(opening.clone()),
            None => Opening::load(&self.context, Ahead::All).await,
        }
    }

    pub(crate) async fn refuse_during_restore(&self) -> Result<()> {
        let Some(restore) = self.context.protocol().restore_since(&self.timeline, &self.timeline) else {
            return Ok(());
        };
        let plan = Box::pin(self.context.plan::<RestorePlan>(restore)).await.ok().flatten();
        let target = plan.and_then(|plan| plan.savepoint_to_restore_timestamp.clone());
        Err(Error::conflict(format!(
            "the restore at {} has not ended; if its process died, run the restore{} again",
            restore.time,
            target.map(|target| format!(" to {target}")).unwrap_or_default()
        )))
    }

    pub(crate) fn next_time(&mut self) -> InstantTime {
        self.take_time(|now| now.next_time())
    }

    /// The time that `choose` gives. Once the lock is free, it is below any that another writer's clock can give.
    pub(crate) fn take_time(&mut self, choose: impl FnOnce(Now<'_>) -> InstantTime) -> InstantTime {
        let context = &self.context;
        self.held_until_ms = context.env.runtime.now_ms().saturating_add_unsigned(context.skew_to_wait_ms());
        choose(Now { timeline: &self.timeline, floor: self.floor, clock_ms: context.wall_clock_ms() })
    }

    /// Makes later times of this hold exceed `time` too.
    pub(crate) fn keep_times_above(&mut self, time: Option<InstantTime>) {
        self.floor = self.floor.max(time);
    }

    /// Publishes a plan under a new time. One that may yet appear commits nothing, so that is a plain failure.
    pub(crate) async fn request(&mut self, action: Action, plan: Vec<u8>) -> Result<Instant> {
        let time = self.next_time();
        let plan = Content::from(plan);
        // A plan alone leaves the metadata table as it is.
        let opening = self.opening.take().filter(|_| self.change.steps.is_empty());
        let instant = self.change.request(&mut self.timeline, time, action, plan.clone());
        self.apply(format!("that the {action} at {time} was requested")).await?;
        self.opening = opening;
        self.context.keep_plan(&instant, plan.0);
        Ok(instant)
    }

    /// Ends the change with the completion of a service, under a new time.
    pub(crate) async fn complete(&mut self, instant: &Instant, content: Vec<u8>) -> Result<Instant> {
        let completion = self.next_time();
        let completed = self.change.complete(&mut self.timeline, instant, completion, content.into());
        self.commit(instant.time).await.map(|()| completed)
    }

    /// An empty plan is what a crash of Hudi leaves of one, before anything was deleted.
    pub(crate) async fn discard_empty_plan(&mut self, instant: &Instant) -> Result<()> {
        self.change.remove(&mut self.timeline, instant, State::Requested);
        self.apply(format!("that the empty {} at {} was removed", instant.action, instant.time)).await
    }

    /// Adds to the change that the file at `path` gets these bytes.
    pub(crate) async fn replace(&mut self, path: &str, bytes: Bytes) -> Result<()> {
        let replacement = self.replacement(path, bytes).await?;
        self.change.then(replacement);
        Ok(())
    }

    /// The effect of [`Self::replace`], if it needs one.
    pub(super) async fn replacement(&self, path: &str, bytes: Bytes) -> Result<Option<Effect<Content>>> {
        let store = &self.context.env.store;
        // Reading back cannot tell whether such a rename is still to come, and then it would undo a later one.
        if self.hold.is_fenced() && store.is_file_system() && store.find(path).await?.as_ref() == Some(&bytes) {
            return Ok(None);
        }
        let version = if self.hold.is_fenced() { store.prepare_replacement(path, bytes.clone()).await? } else { None };
        Ok(Some(Effect::Replace { path: path.to_owned(), version, content: Content(bytes) }))
    }

    /// Saves reading a commit of the change back.
    pub(crate) fn remember(&mut self, table: &Arc<Context>, commit: Instant, metadata: CommitMetadata) {
        self.commits.push((table.clone(), commit, metadata));
    }

    /// [`Self::commit`], for a change whose outcome is not that of the caller's call.
    pub(crate) async fn apply(&mut self, claim: impl std::fmt::Display) -> Result<()> {
        self.commit(InstantTime::default()).await.map_err(|error| error.unconfirmed(format_args!("{claim}")))
    }

    /// [`Self::apply`], with `work` that is sent beside the effects. It is not begun unless the change has been decided.
    pub(crate) async fn apply_beside<T>(
        &mut self,
        claim: impl std::fmt::Display,
        work: impl Future<Output = T>,
    ) -> Result<(T, Result<()>)> {
        let (time, unconfirmed) = (InstantTime::default(), |error: Error| error.unconfirmed(format_args!("{claim}")));
        let decided = self.decide(time).await.map_err(unconfirmed)?;
        let (value, applied) = join(work, self.carry_out(decided, time)).await;
        Ok((value, applied.map_err(unconfirmed)))
    }

    /// Decides the change and applies it, on behalf of the instant at `time`. After an error of any kind but
    /// `UnknownOutcome`, its last step never takes place.
    #[crate::boxed]
    pub(crate) async fn commit(&mut self, time: InstantTime) -> Result<()> {
        if self.change.steps.is_empty() {
            return Ok(());
        }
        let decided = self.decide(time).await?;
        self.carry_out(decided, time).await
    }

    async fn decide(&mut self, time: InstantTime) -> Result<Decided> {
        let (transition, commits) = (std::mem::take(&mut self.change), std::mem::take(&mut self.commits));
        self.opening = None;
        self.keep_times_above(self.timeline.newest_time());
        let seen = std::mem::replace(&mut self.seen, self.timeline.newest_time().unwrap_or_default());
        let record = Record { transition, newest: self.floor, seen: Some(seen), needs: self.needs.take() };
        let is_recorded = match self.hold.decide(&record).await {
            Decision::Proceed => false,
            Decision::Recorded => true,
            Decision::Refused(error) => return Err(error),
            Decision::Unknown(error) => return Err(Error::unknown_outcome(&time, &error)),
        };
        Ok(Decided { transition: record.transition, is_recorded, commits })
    }

    async fn carry_out(
        &mut self,
        Decided { transition, is_recorded, commits }: Decided,
        time: InstantTime,
    ) -> Result<()> {
        match apply(&self.context.env, &transition, is_recorded).await {
            Ok(Applied::Wholly) => self.hold.settle().await,
            Err(error) | Ok(Applied::Superseded(error)) if !is_recorded => return Err(error),
            Err(error) | Ok(Applied::Superseded(error) | Applied::Perhaps(error)) => {
                return Err(Error::unknown_outcome(&time, &error));
            }
        }
        for (table, commit, metadata) in commits {
            table.cache.add_timeline_file(commit.file(State::Completed).unwrap_or_default(), Arc::new(metadata));
        }
        Ok(())
    }
}
