//! Instants, active and archived.

use std::fmt;
use std::sync::Arc;

use super::files::{Group, Name};
use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    /// A commit, a deltacommit, an overwrite or a dropped partition.
    Write,
    Compaction,
    LogCompaction,
    Clustering,
    Clean,
    Rollback,
    Restore,
    Indexing,
    /// Shares its requested time with the commit that it saves.
    Savepoint,
}

impl Action {
    /// Whether it completes with a list of the data files that it wrote.
    pub fn is_commit(self) -> bool {
        self == Self::Write || self.has_plan()
    }

    /// Whether it is a service that rewrites the files named by its plan.
    pub fn has_plan(self) -> bool {
        matches!(self, Self::Compaction | Self::LogCompaction | Self::Clustering)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LogCompaction => f.write_str("log compaction"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Requested,
    Inflight,
    /// With its completion time. Hudi records none in version 6, and the requested time stands in.
    Completed(Time),
}

/// A file that a commit names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Written {
    pub name: Name,
    /// The size that the file has at least; 0 if unknown.
    pub size: u64,
    /// For a base file, the time of the one that it was made from, or 0.
    pub previous: Time,
}

/// What the files of an instant say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Detail {
    pub written: Vec<Written>,
    pub replaced: Vec<Group>,
    /// What a plan reads, a savepoint keeps or a clean deletes. `None` if that is not known.
    pub files: Option<Vec<Name>>,
    /// What a rollback undoes, a restore goes back to, or a clean keeps from.
    pub target: Option<Time>,
    /// Whether the write added rows without looking up their keys.
    pub is_unchecked_insert: bool,
    /// Whether the write overwrote or dropped partitions, even if they were empty.
    pub is_overwrite: bool,
    /// Whether it says that it only changed the schema.
    pub alters_schema: bool,
    /// Whether its commit metadata could not be decoded, so that `written` and `replaced` say nothing.
    pub is_unreadable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instant {
    pub requested: Time,
    pub action: Action,
    pub state: State,
    /// Whether only the history has it.
    pub is_archived: bool,
    pub detail: Arc<Detail>,
}

impl Instant {
    pub fn completed(&self) -> Option<Time> {
        if let State::Completed(time) = self.state { Some(time) } else { None }
    }

    pub fn is_pending(&self) -> bool {
        self.completed().is_none()
    }

    pub fn files(&self) -> &[Name] {
        self.detail.files.as_deref().unwrap_or_default()
    }

    /// The file groups that it wrote or replaced.
    pub fn touched(&self) -> impl Iterator<Item = &Group> {
        self.detail.written.iter().map(|file| &file.name.group).chain(&self.detail.replaced)
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {}", if self.is_pending() { "pending " } else { "" }, self.action, self.requested)
    }
}

/// Instants in order of requested time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timeline(Vec<Instant>);

impl FromIterator<Instant> for Timeline {
    fn from_iter<I: IntoIterator<Item = Instant>>(instants: I) -> Self {
        let mut instants: Vec<Instant> = instants.into_iter().collect();
        instants.sort_by_key(|instant| (instant.requested, instant.action));
        Self(instants)
    }
}

impl Timeline {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.0.iter()
    }

    /// The instant requested at `time`, other than a savepoint.
    pub fn get(&self, time: Time) -> Option<&Instant> {
        let instant = self.0.get(self.0.partition_point(|instant| instant.requested < time))?;
        (instant.requested == time && instant.action != Action::Savepoint).then_some(instant)
    }

    /// Adds an instant, in the place of the one with its time and action.
    pub fn put(&mut self, instant: Instant) {
        match self.0.binary_search_by_key(&(instant.requested, instant.action), |i| (i.requested, i.action)) {
            Ok(place) => self.0[place] = instant,
            Err(place) => self.0.insert(place, instant),
        }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Instant) -> bool) {
        self.0.retain(keep);
    }

    pub fn of(&self, action: Action) -> impl DoubleEndedIterator<Item = &Instant> {
        self.iter().filter(move |instant| instant.action == action)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Instant> {
        self.iter().filter(|instant| instant.is_pending())
    }

    /// The completed instants that wrote data files.
    pub fn commits(&self) -> impl DoubleEndedIterator<Item = &Instant> {
        self.iter().filter(|instant| instant.action.is_commit() && !instant.is_pending())
    }

    /// The newest time, requested or completion, or 0.
    pub fn newest(&self) -> Time {
        self.iter().map(|instant| instant.requested.max(instant.completed().unwrap_or(0))).max().unwrap_or(0)
    }

    /// The newest completion time, or 0.
    pub fn newest_completion(&self) -> Time {
        self.iter().filter_map(Instant::completed).max().unwrap_or(0)
    }

    /// The requested time of the earliest pending write.
    pub fn earliest_pending_write(&self) -> Option<Time> {
        self.of(Action::Write).find(|write| write.is_pending()).map(|write| write.requested)
    }

    /// The requested time of the first completed commit that is still active, savepointed ones aside. A reader that
    /// lists files takes everything older for committed.
    pub fn first_active(&self) -> Option<Time> {
        let active = || self.commits().filter(|commit| !commit.is_archived).map(|commit| commit.requested);
        let is_saved = |time: &Time| self.of(Action::Savepoint).any(|savepoint| savepoint.requested == *time);
        let last_archived = self.commits().rev().find(|commit| commit.is_archived).map_or(0, |c| c.requested);
        active().find(|time| *time > last_archived || !is_saved(time))
    }

    /// The earliest commit whose snapshot every clean, finished or not, promises to keep.
    pub fn clean_boundary(&self) -> Time {
        self.of(Action::Clean).filter_map(|clean| clean.detail.target).max().unwrap_or(0)
    }

    /// The savepoint that a pending restore is going back to.
    pub fn restoring_to(&self) -> Option<Time> {
        self.of(Action::Restore).find(|restore| restore.is_pending()).map(|r| r.detail.target.unwrap_or(0))
    }

    /// The rollbacks aimed at `time`.
    pub fn rollbacks_of(&self, time: Time) -> impl Iterator<Item = &Instant> {
        self.of(Action::Rollback).filter(move |rollback| rollback.detail.target == Some(time))
    }
}
