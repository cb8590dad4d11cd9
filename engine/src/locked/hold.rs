//! The timeline while the table lock is held. Every change to it goes through here.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drawstring_kernel::timing::Now;

use super::owner;
use crate::config::SettingsFile;
use crate::context::Context;
use crate::env::{Decision, LockHold, PutMode, StoreError, join};
use crate::format::instant::InstantName;
use crate::options::Sharing;
use crate::timeline::{Action, DELETED_SAVEPOINTS, Instant, State, Timeline};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Result, takeover};

const PUT_TRIES: u32 = 3;

type Turn = (Arc<Context>, Timeline, &'static str);

pub(crate) struct Locked {
    pub context: Arc<Context>,
    /// Loaded under the lock, and kept in step with this holder's changes.
    pub timeline: Timeline,
    /// Read under the lock too.
    pub settings: SettingsFile,
    /// The partitions of the metadata table that this hold has counted on.
    pub indexes: BTreeSet<String>,
    hold: Box<dyn LockHold>,
    /// Where `context` is, relative to the table whose lock is held.
    folder: &'static str,
    /// A time that this hold has used in the metadata table.
    floor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose<'a> {
    /// With the time of the caller's own instant, if it has one.
    Change(Option<&'a str>),
    Undo,
    Alter,
}

fn altered() -> Error {
    Error::conflict("the table's settings were altered meanwhile")
}

/// What a new holder must know, and make sure of, before it changes anything.
async fn look_around(context: &Context, purpose: Purpose<'_>) -> Result<(Timeline, SettingsFile)> {
    let settings = SettingsFile::load(&context.env).await?;
    if !settings.is_same_as(&context.stored.file) {
        let now = context.under(settings.clone())?;
        now.check_writable()?;
        let is_misplaced = purpose != Purpose::Undo && now.differs_from(context, Sharing::Placement);
        if is_misplaced || now.differs_from(context, Sharing::Coordination) {
            context.env.mark("altered-under-writer");
            return Err(altered());
        }
    }
    let timeline = context.active_timeline().await?;
    if purpose != Purpose::Alter {
        takeover::find_clock(context).await?.settled(context)?;
    }
    if let Purpose::Change(own) = purpose {
        owner::refuse_to_race(context, &timeline, own).await?;
        takeover::timeline_ahead(context, &timeline).into_iter().for_each(|ahead| context.findings.warn_once(ahead));
    }
    Ok((timeline, settings))
}

impl Locked {
    /// For a new piece of work.
    pub(crate) async fn acquire(context: &Arc<Context>) -> Result<Self> {
        Self::acquire_to(context, Purpose::Change(None)).await
    }

    /// To go on with the instant at `time`.
    pub(crate) async fn acquire_for(context: &Arc<Context>, time: &str) -> Result<Self> {
        Self::acquire_to(context, Purpose::Change(Some(time))).await
    }

    /// To take back what can never commit, which harms no other writer.
    pub(crate) async fn acquire_to_undo(context: &Arc<Context>) -> Result<Self> {
        Self::acquire_to(context, Purpose::Undo).await
    }

    pub(crate) async fn acquire_to_alter(context: &Arc<Context>) -> Result<Self> {
        Self::acquire_to(context, Purpose::Alter).await
    }

    #[crate::boxed]
    async fn acquire_to<'a>(context: &'a Arc<Context>, purpose: Purpose<'a>) -> Result<Self> {
        context.finish_creation().await?;
        let hold = context.env.lock.acquire(Duration::from_millis(context.settings.lock_wait_ms)).await?;
        match look_around(context, purpose).await {
            Ok((timeline, settings)) => {
                let (context, indexes) = (context.clone(), BTreeSet::new());
                Ok(Self { context, timeline, settings, indexes, hold, folder: "", floor: None })
            }
            Err(error) => {
                hold.release().await;
                Err(error)
            }
        }
    }

    /// For a service, whose plan must follow the retention and the triggers that the table has now.
    pub(crate) fn refuse_if_altered(&self) -> Result<()> {
        if self.settings.is_same_as(&self.context.stored.file) { Ok(()) } else { Err(altered()) }
    }

    /// Gives the lock up, and passes on the result of what was done under it.
    pub(crate) async fn release<T>(mut self, mut result: Result<T>) -> Result<T> {
        if let Err(error) = &result
            && matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported)
            && let Some(interference) = self.interference().await
        {
            result = Err(Error::conflict(format!("{interference}, and then: {error}")));
        }
        self.hold.release().await;
        result
    }

    /// What another holder may have done during this hold. Its work can look like damage, or like Hudi's.
    async fn interference(&mut self) -> Option<String> {
        if self.hold.is_lost().await {
            return Some("the table lock may have been lost".to_owned());
        }
        let dropped = Box::pin(crate::metadata::first_dropped(&self.context, &self.indexes)).await?;
        Some(format!("a former holder of the table lock dropped {dropped}"))
    }

    /// Fails unless the lock has been held until now, so that nothing read so far is a successor's work.
    pub(crate) async fn confirm(&mut self) -> Result<()> {
        if self.hold.is_lost().await { Err(Error::conflict("the table lock may have been lost")) } else { Ok(()) }
    }

    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::of(&self.context, self.timeline.clone()).await?;
        snapshot.is_locked = true;
        Ok(snapshot)
    }

    pub(crate) fn refuse_during_restore(&self) -> Result<()> {
        match self.context.protocol().restore_since(&self.timeline, &self.timeline) {
            Some(restore) => Err(Error::conflict(format!(
                "the restore at {} has not ended; if its process died, run the restore again",
                restore.time
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) async fn next_time(&self) -> String {
        self.take_time(|now| now.next_time()).await
    }

    /// The time that `choose` gives. Once this returns, it is below any that another writer's clock can give.
    pub(crate) async fn take_time(&self, choose: impl FnOnce(Now<'_>) -> String) -> String {
        let clock_ms = self.context.wall_clock_ms();
        let time = choose(Now { timeline: &self.timeline, floor: self.floor.as_deref(), clock_ms });
        self.context.env.runtime.sleep(Duration::from_millis(self.context.clock_skew_ms())).await;
        time
    }

    /// Makes later times of this hold exceed `time` too.
    pub(crate) fn keep_times_above(&mut self, time: Option<String>) {
        self.floor = self.floor.take().max(time);
    }

    /// Turns this hold to the table in `folder`, which shares the lock. Returns the arguments that turn it back.
    pub(crate) fn turn_to(&mut self, (context, timeline, folder): Turn) -> Turn {
        use std::mem::replace;
        (replace(&mut self.context, context), replace(&mut self.timeline, timeline), replace(&mut self.folder, folder))
    }

    /// Publishes a requested instant under a new time.
    pub(crate) async fn request(&mut self, action: Action, plan: Vec<u8>) -> Result<Instant> {
        let time = self.next_time().await;
        self.request_at(&time, action, plan).await
    }

    /// A requested file that may yet appear commits nothing, so to the caller that is a plain failure.
    pub(crate) async fn request_at(&mut self, time: &str, action: Action, plan: Vec<u8>) -> Result<Instant> {
        self.decide_at(time, action, plan)
            .await
            .map_err(|error| error.unconfirmed(format_args!("that the {action} at {time} was requested")))
    }

    /// Publishes the first file of an instant, for one that takes effect by itself.
    pub(crate) async fn decide_at(&mut self, time: &str, action: Action, plan: Vec<u8>) -> Result<Instant> {
        // Hudi has no requested savepoint.
        let state = if action == Action::Savepoint { State::Inflight } else { State::Requested };
        let name = InstantName::pending(time, action, state);
        self.publish(&name, plan.into()).await?;
        let instant = Instant::of_file(name.clone(), name.to_string());
        self.timeline.insert(instant.clone());
        Ok(instant)
    }

    pub(crate) async fn mark_inflight(&mut self, instant: &Instant, content: Vec<u8>) -> Result<Instant> {
        let inflight = instant.inflight();
        let path = self.context.timeline_path(inflight.file(State::Inflight).unwrap_or_default());
        self.context.env.store.put(&path, content.into(), PutMode::Overwrite).await?;
        self.timeline.insert(inflight.clone());
        Ok(inflight)
    }

    /// Completes an instant under a new completion time.
    pub(crate) async fn complete(&mut self, instant: &Instant, content: Vec<u8>) -> Result<Instant> {
        let completion = self.next_time().await;
        self.complete_at(instant, &completion, content).await
    }

    pub(crate) async fn complete_at(&mut self, instant: &Instant, time: &str, content: Vec<u8>) -> Result<Instant> {
        self.publish(&InstantName::completed(&instant.time, Some(time), instant.action), content.into()).await?;
        let completed = instant.completed_at(time);
        self.timeline.insert(completed.clone());
        Ok(completed)
    }

    async fn publish(&mut self, name: &InstantName, bytes: Bytes) -> Result<()> {
        let path = self.context.timeline_path(&name.to_string());
        self.create(&path, bytes, &name.time).await
    }

    /// Creates a file on behalf of `instant`. An error of any kind but `UnknownOutcome` means that it never appears.
    #[crate::boxed]
    pub(crate) async fn create(&mut self, path: &str, bytes: Bytes, instant: &str) -> Result<()> {
        let env = &self.context.env;
        let recorded = match self.hold.decide(&join(self.folder, path), &bytes).await {
            Decision::Proceed => false,
            Decision::Recorded => true,
            Decision::Refused(error) => return Err(error),
            Decision::Unknown(error) => return Err(Error::unknown_outcome(instant, &error)),
        };
        let mut tries = 0;
        loop {
            let Err(failure) = env.store.put(path, bytes.clone(), PutMode::Create).await else { break };
            tries += 1;
            // Other bytes can be a bad read of our own, which an earlier try or the next holder of a lease has put.
            let is_anothers = tries == 1 && !recorded && matches!(failure, StoreError::Precondition(_));
            let is_absent = match env.store.find(path).await {
                Ok(Some(found)) if found == bytes && self.make_durable(path, &bytes, &failure).await => {
                    env.mark("lost-reply-resolved-by-reading-back");
                    break;
                }
                Ok(Some(found)) if found != bytes && is_anothers => {
                    self.hold.settle().await;
                    return Err(Error::conflict(failure));
                }
                found => found == Ok(None),
            };
            if tries == PUT_TRIES {
                let never_appears = is_absent && !recorded && env.store.is_local();
                return Err(if never_appears {
                    failure.into()
                } else {
                    Error::unknown_outcome(instant, &failure.into())
                });
            }
        }
        self.hold.settle().await;
        Ok(())
    }

    /// On disk a put can fail after the file has its name, while that name is being synced.
    async fn make_durable(&self, path: &str, bytes: &Bytes, failure: &StoreError) -> bool {
        let store = &self.context.env.store;
        !store.is_local()
            || matches!(failure, StoreError::Precondition(_)) && bytes.is_empty()
            || store.put(path, bytes.clone(), PutMode::Overwrite).await.is_ok()
    }

    /// Deletes the files of an instant from the furthest state down to `down_to`.
    pub(crate) async fn remove(&mut self, instant: &Instant, down_to: State) -> Result<()> {
        // No lease stops a put that is under way, so a savepoint is deleted by a record that outlasts its files.
        let may_return = instant.action == Action::Savepoint && !self.context.env.store.is_local();
        if let Some(name) = instant.file(State::Completed).filter(|_| may_return) {
            let recorded = self.create(&join(DELETED_SAVEPOINTS, name), Bytes::new(), &instant.time).await;
            recorded.map_err(|error| error.unconfirmed(format_args!("that {name} was deleted")))?;
        }
        let mut left = instant.clone();
        for state in [State::Completed, State::Inflight, State::Requested].into_iter().filter(|state| *state >= down_to)
        {
            if let Some(name) = left.files[state as usize].take() {
                self.context.env.store.delete(&self.context.timeline_path(&name)).await?;
            }
        }
        self.timeline.retain(|other| (&other.time, other.action) != (&instant.time, instant.action));
        left.requested_again().into_iter().for_each(|plan| self.timeline.insert(plan));
        Ok(())
    }

    /// The instant as it is now, if it is still pending.
    pub(crate) fn still_pending(&self, instant: &Instant) -> Option<Instant> {
        self.timeline.find(&instant.time, instant.action).filter(|found| !found.is_completed()).cloned()
    }
}
