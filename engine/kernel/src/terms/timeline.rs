//! The instants of a table at one moment.

use std::collections::BTreeMap;

use super::{Action, Instant, InstantName, State};

/// Instants in order of requested time. The completed ones are a prefix of the table's life in completion order.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    instants: Vec<Instant>,
    /// Files of instants that have been archived or restored away. An interrupted archival leaves them, and a put that
    /// lands late brings them back.
    pub leftovers: Vec<Instant>,
}

impl Timeline {
    pub fn new(mut instants: Vec<Instant>) -> Self {
        instants.sort_by(|a, b| a.order().cmp(&b.order()));
        instants.dedup_by(|later, earlier| later.order() == earlier.order());
        Self { instants, ..Self::default() }
    }

    /// The timeline that has these files. Other names are passed over.
    pub fn of_files(files: impl IntoIterator<Item = String>) -> Self {
        let mut instants = BTreeMap::new();
        for file in files {
            let Some(name) = InstantName::parse(&file) else { continue };
            let found = Instant::of_file(name, file);
            let key = (found.time.clone(), found.action.completes_as());
            let instant = instants.entry(key).or_insert_with(|| found.clone());
            // The completed file of a compaction or a clustering does not say what it was.
            if found.action.reorganises() {
                instant.action = found.action;
            }
            if found.state == State::Completed {
                instant.completion = found.completion;
            }
            instant.state = instant.state.max(found.state);
            instant.files[found.state as usize].clone_from(&found.files[found.state as usize]);
        }
        Self { instants: instants.into_values().collect(), ..Self::default() }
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

    /// Completed instants that wrote files: writes, compactions and clusterings.
    pub fn commits(&self) -> impl DoubleEndedIterator<Item = &Instant> + Clone {
        self.instants.iter().filter(|instant| instant.is_completed() && instant.action.writes_files())
    }

    fn at(&self, time: &str) -> impl Iterator<Item = &Instant> {
        let first = self.instants.partition_point(|instant| instant.time.as_str() < time);
        let count = self.instants[first..].partition_point(|instant| instant.time == time);
        self.instants[first..first + count].iter()
    }

    pub fn find(&self, time: &str, action: Action) -> Option<&Instant> {
        self.at(time).find(|instant| instant.action.completes_as() == action.completes_as())
    }

    /// The instant, pending or completed, that writes the files named with `time`.
    pub fn writer_of(&self, time: &str) -> Option<&Instant> {
        self.at(time).find(|instant| instant.action.writes_files())
    }

    /// The requested times under which something may still complete. A savepoint only borrows its commit's time.
    pub fn open_times(&self) -> impl Iterator<Item = &str> {
        self.pending().filter(|one| one.action != Action::Savepoint).map(|one| one.time.as_str())
    }

    /// The greatest time of any kind.
    pub fn newest_time(&self) -> Option<&str> {
        self.instants.iter().flat_map(|instant| [Some(instant.time.as_str()), instant.completion.as_deref()]).max()?
    }

    /// The completion time up to which this timeline has every commit.
    pub fn checkpoint(&self) -> Option<&str> {
        // After a restore the commit that completed last may be an archived one.
        let restores = self.of(Action::Restore).map(|restore| restore.time.as_str());
        self.commits().filter_map(|instant| instant.completion.as_deref()).chain(restores).max()
    }

    /// Hudi takes every file older than this for committed. Savepointed commits can outstay those around them.
    pub fn start(&self) -> Option<&str> {
        let mut commits = self.commits().map(|instant| instant.time.as_str());
        let oldest = commits.clone().next();
        commits.find(|time| self.find(time, Action::Savepoint).is_none()).or(oldest)
    }

    /// Whether an archived instant had completed, and left the active timeline, when this one was listed.
    pub fn follows(&self, archived: &Instant) -> bool {
        let is_older = self.start().is_some_and(|start| archived.time.as_str() < start);
        self.find(&archived.time, archived.action).is_none()
            && (is_older || self.newest_time().is_some_and(|newest| !archived.completed_after(newest)))
    }

    /// Whether a commit, seen later and perhaps archived by then, had completed when this timeline was listed.
    pub fn has(&self, commit: &Instant) -> bool {
        match self.find(&commit.time, commit.action) {
            Some(seen) => seen.is_completed(),
            // One that an archival had begun to remove can look active again, once the rest of its batch has gone.
            None if self.leftovers.iter().any(|leftover| leftover.time == commit.time) => true,
            None => commit.archived && self.follows(commit),
        }
    }

    /// The last commit that was requested before `time`.
    pub fn commit_before(&self, time: &str) -> Option<&Instant> {
        self.commits().rfind(|commit| commit.time.as_str() < time)
    }

    /// Makes leftovers of the instants that `is_gone` accepts.
    pub fn set_aside(&mut self, is_gone: impl Fn(&Instant) -> bool) {
        self.leftovers.extend(self.instants.extract_if(.., |instant| is_gone(instant)));
    }

    /// Adds an instant, or replaces the one that it continues.
    pub fn insert(&mut self, instant: Instant) {
        match self.instants.binary_search_by(|other| other.order().cmp(&instant.order())) {
            Ok(index) => self.instants[index] = instant,
            Err(index) => self.instants.insert(index, instant),
        }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Instant) -> bool) {
        self.instants.retain(keep);
    }
}
