//! The instants of a table at one moment.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Instant, InstantName, InstantTime};
use crate::layout::Layout;

/// Instants in order of requested time. The completed ones are a prefix of the table's life in completion order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timeline {
    instants: Vec<Instant>,
    /// Files of instants that are gone for good. An interrupted archival leaves them, and a late put brings them back.
    pub leftovers: Vec<Instant>,
    /// Where its files are, if it was listed.
    pub folder: String,
    pub layout: Layout,
    /// Notes of completion times whose instants have no completed file.
    pub stray_notes: BTreeSet<String>,
}

impl Timeline {
    pub fn new(mut instants: Vec<Instant>) -> Self {
        instants.sort_by_key(Instant::id);
        instants.dedup_by_key(|instant| instant.id());
        Self { instants, ..Self::default() }
    }

    /// The timeline that has these files in `folder`. Other names are passed over.
    pub fn of_files(folder: &str, files: impl IntoIterator<Item = String>) -> Self {
        let mut instants = BTreeMap::new();
        for file in files {
            let Some(name) = InstantName::parse(&file) else { continue };
            let mut found = Instant::of_file(name, file);
            let file = found.files[name.state as usize].take();
            let instant = instants.entry(found.id()).or_insert_with(|| found.clone());
            // The completed file of a compaction or a clustering does not say what it was.
            if found.action.reorganises() {
                instant.action = found.action;
            }
            instant.completion = found.completion.or(instant.completion);
            instant.state = instant.state.max(found.state);
            instant.files[name.state as usize] = file;
        }
        Self { instants: instants.into_values().collect(), folder: folder.to_owned(), ..Self::default() }
    }

    pub fn all(&self) -> &[Instant] {
        &self.instants
    }

    pub fn pending(&self) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(|instant| !instant.is_completed())
    }

    pub fn of(&self, action: Action) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(move |instant| instant.action == action)
    }

    pub fn pending_of(&self, action: Action) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.of(action).filter(|instant| !instant.is_completed())
    }

    /// Completed instants that wrote files: writes, compactions and clusterings.
    pub fn commits(&self) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(|instant| instant.is_completed() && instant.action.writes_files())
    }

    fn at(&self, time: InstantTime) -> impl Iterator<Item = &Instant> {
        let first = self.instants.partition_point(|instant| instant.time < time);
        self.instants[first..].iter().take_while(move |instant| instant.time == time)
    }

    pub fn find(&self, time: InstantTime, action: Action) -> Option<&Instant> {
        self.at(time).find(|instant| instant.action.completes_as() == action.completes_as())
    }

    /// An instant as it is here, if it is still pending.
    pub fn still_pending(&self, instant: &Instant) -> Option<Instant> {
        self.find(instant.time, instant.action).filter(|found| !found.is_completed()).cloned()
    }

    /// The instant, pending or completed, that writes the files named with `time`.
    pub fn writer_of(&self, time: InstantTime) -> Option<&Instant> {
        self.at(time).find(|instant| instant.action.writes_files())
    }

    /// Whether something that was requested at `time` may still complete. A savepoint only borrows its commit's time.
    pub fn is_open(&self, time: InstantTime) -> bool {
        self.at(time).any(|one| !one.is_completed() && one.action != Action::Savepoint)
    }

    /// Whether nothing can complete under `time` any more.
    pub fn has_ended(&self, time: InstantTime) -> bool {
        Some(time) <= self.newest_time() && !self.is_open(time)
    }

    /// The greatest time of any kind.
    pub fn newest_time(&self) -> Option<InstantTime> {
        self.instants.last().map(|instant| instant.time).max(self.newest_completion())
    }

    pub fn newest_completion(&self) -> Option<InstantTime> {
        self.instants.iter().filter_map(|instant| instant.completion).max()
    }

    /// When the last instant of this kind was requested, or a time before all.
    pub fn last_time_of(&self, action: Action) -> InstantTime {
        self.of(action).next_back().map(|last| last.time).unwrap_or_default()
    }

    /// The completion time up to which this timeline has every commit.
    pub fn checkpoint(&self) -> Option<InstantTime> {
        // After a restore the commit that completed last may be an archived one.
        let restores = self.of(Action::Restore).map(|restore| restore.time);
        self.commits().filter_map(|instant| instant.completion).chain(restores).max()
    }

    /// Hudi takes every file older than this for committed. Savepointed commits can outstay those around them.
    pub fn start(&self) -> Option<InstantTime> {
        let mut commits = self.commits().map(|instant| instant.time);
        let oldest = commits.clone().next();
        commits.find(|time| self.find(*time, Action::Savepoint).is_none()).or(oldest)
    }

    pub fn starts_after(&self, time: InstantTime) -> bool {
        self.start() > Some(time)
    }

    /// Whether an archived instant had completed, and left the active timeline, when this one was listed.
    pub fn follows(&self, archived: &Instant) -> bool {
        self.find(archived.time, archived.action).is_none()
            && (self.starts_after(archived.time) || self.newest_time().is_some_and(|it| !archived.completed_after(it)))
    }

    /// Whether a commit, seen later and perhaps archived by then, had completed when this timeline was listed.
    pub fn has(&self, commit: &Instant) -> bool {
        match self.find(commit.time, commit.action) {
            Some(seen) => seen.is_completed(),
            // One that an archival had begun to remove can look active again, once the rest of its batch has gone.
            None if self.leftovers.iter().any(|leftover| leftover.time == commit.time) => true,
            None => commit.archived && self.follows(commit),
        }
    }

    /// The last commit that was requested before `time`.
    pub fn commit_before(&self, time: InstantTime) -> Option<&Instant> {
        self.commits().rfind(|commit| commit.time < time)
    }

    /// Makes leftovers of the instants that `is_gone` accepts.
    pub fn set_aside(&mut self, is_gone: impl Fn(&Instant) -> bool) {
        self.leftovers.extend(self.instants.extract_if(.., |instant| is_gone(instant)));
    }

    /// Adds an instant, or replaces the one that it continues.
    pub fn insert(&mut self, instant: Instant) {
        match self.instants.binary_search_by_key(&instant.id(), Instant::id) {
            Ok(index) => self.instants[index] = instant,
            Err(index) => self.instants.insert(index, instant),
        }
        debug_assert!(self.instants.is_sorted_by(|a, b| a.id() < b.id()));
    }

    pub fn retain(&mut self, keep: impl FnMut(&Instant) -> bool) {
        self.instants.retain(keep);
    }
}
