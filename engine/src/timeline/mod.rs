//! The timeline: which instants exist, how far each has come, and what they hold.

mod cache;
mod history;
mod load;
mod payloads;

pub(crate) use self::cache::Cache;
pub(crate) use self::history::History;
pub(crate) use self::payloads::{GroupId, action_of, cleaned_files};
pub use crate::format::instant::{Action, State};
use crate::format::instant::{InstantName, parse_user_time};
use crate::rules::{Rule, Rules};
use crate::{Error, Result};

/// One action on the timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instant {
    /// The requested time, which names the instant.
    pub time: String,
    /// The action as it was requested: a finished compaction is still a compaction.
    pub action: Action,
    /// The furthest state that it has reached.
    pub state: State,
    /// When it became visible. Table version 6 does not record this, and the requested time stands in.
    pub completion: Option<String>,
    /// Whether it has moved from the active timeline to the history.
    pub archived: bool,
    /// The names of its files on the active timeline, by state.
    pub(crate) files: [Option<String>; 3],
}

impl Instant {
    /// A pending instant that has a file for each state up to `state`.
    pub(crate) fn pending(time: &str, action: Action, state: State) -> Self {
        let file = |of| (of <= state).then(|| InstantName::pending(time, action, of).to_string());
        let files = [file(State::Requested), file(State::Inflight), None];
        Self { time: time.to_owned(), action, state, completion: None, archived: false, files }
    }

    pub(crate) fn is_completed(&self) -> bool {
        self.state == State::Completed
    }

    /// Whether it is a user's write, as opposed to a service.
    pub(crate) fn is_write(&self) -> bool {
        self.action.writes_files() && !self.action.reorganises()
    }

    pub(crate) fn completed_after(&self, time: &str) -> bool {
        self.completion.as_deref().is_some_and(|completion| completion > time)
    }

    pub(crate) fn file(&self, state: State) -> Option<&str> {
        self.files[state as usize].as_deref()
    }

    /// A savepoint shares its time with a commit, so the time alone does not identify an instant.
    fn order(&self) -> (&str, Action) {
        (&self.time, self.action.completes_as())
    }
}

/// Instants in order of requested time. The completed ones are a prefix of the table's life in completion order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    instants: Vec<Instant>,
    /// Files of instants that have been archived or restored away. An interrupted archival leaves them, and a put that
    /// lands late brings them back.
    pub leftovers: Vec<Instant>,
    rules: Rules,
}

impl Timeline {
    pub(crate) fn new(mut instants: Vec<Instant>) -> Self {
        instants.sort_by(|a, b| a.order().cmp(&b.order()));
        instants.dedup_by(|later, earlier| later.order() == earlier.order());
        Self { instants, ..Self::default() }
    }

    pub(crate) fn all(&self) -> &[Instant] {
        &self.instants
    }

    pub(crate) fn pending(&self) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(|instant| !instant.is_completed())
    }

    pub(crate) fn of(&self, action: Action) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(move |instant| instant.action == action)
    }

    /// Completed instants that wrote files: writes, compactions and clusterings.
    pub(crate) fn commits(&self) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(|instant| instant.is_completed() && instant.action.writes_files())
    }

    fn at(&self, time: &str) -> impl Iterator<Item = &Instant> {
        let first = self.instants.partition_point(|instant| instant.time.as_str() < time);
        let count = self.instants[first..].partition_point(|instant| instant.time == time);
        self.instants[first..first + count].iter()
    }

    pub(crate) fn find(&self, time: &str, action: Action) -> Option<&Instant> {
        self.at(time).find(|instant| instant.action.completes_as() == action.completes_as())
    }

    /// The instant, pending or completed, that writes the files named with `time`.
    pub(crate) fn writer_of(&self, time: &str) -> Option<&Instant> {
        self.at(time).find(|instant| instant.action.writes_files())
    }

    /// The requested times under which something may still complete. A savepoint only borrows its commit's time.
    pub(crate) fn open_times(&self) -> impl Iterator<Item = &str> {
        let borrows =
            |one: &Instant| one.action == Action::Savepoint && self.rules.on(Rule::PendingSavepointHidesItsCommit);
        self.pending().filter(move |instant| !borrows(instant)).map(|instant| instant.time.as_str())
    }

    /// The greatest time of any kind.
    pub(crate) fn newest_time(&self) -> Option<&str> {
        self.instants.iter().flat_map(|instant| [Some(instant.time.as_str()), instant.completion.as_deref()]).max()?
    }

    /// The completion time up to which this timeline has every commit.
    pub(crate) fn checkpoint(&self) -> Option<&str> {
        // After a restore the commit that completed last may be an archived one.
        let restores = self.of(Action::Restore).filter(|_| self.rules.on(Rule::RestoreTurnsCheckpointBack));
        let restores = restores.map(|restore| restore.time.as_str());
        self.commits().filter_map(|instant| instant.completion.as_deref()).chain(restores).max()
    }

    /// Hudi takes every file older than this for committed. Savepointed commits can outstay those around them.
    pub(crate) fn start(&self) -> Option<&str> {
        let mut commits = self.commits().map(|instant| instant.time.as_str());
        let oldest = commits.clone().next();
        commits.find(|time| self.find(time, Action::Savepoint).is_none()).or(oldest)
    }

    /// Adds an instant, or replaces the one that it continues.
    pub(crate) fn insert(&mut self, instant: Instant) {
        match self.instants.binary_search_by(|other| other.order().cmp(&instant.order())) {
            Ok(index) => self.instants[index] = instant,
            Err(index) => self.instants.insert(index, instant),
        }
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Instant) -> bool) {
        self.instants.retain(keep);
    }
}

/// Turns a time as a user gives it into an instant time.
pub(crate) fn user_time(text: &str) -> Result<String> {
    parse_user_time(text).ok_or_else(|| {
        Error::invalid(format!("{text:?} is neither an instant (20240305060708000) nor a time (2024-03-05 06:07:08)"))
    })
}
