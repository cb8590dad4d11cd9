//! What the services owe a table: which files a clean takes, and what there is to compact, cluster and archive.

use std::collections::{BTreeMap, BTreeSet};

use super::Table;
use super::files::{Group, Kind, Name};
use super::slices::{Reader, Slice};
use super::timeline::{Action, Instant, Timeline};
use crate::Time;

/// A cleaning policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    Commits(usize),
    /// The commits requested from this time on, or else the newest.
    Since(Time),
    Versions(usize),
}

/// What one clean keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The snapshots from just before this commit on.
    From(Time),
    /// This many slices of each live group.
    Versions(usize),
}

impl Timeline {
    pub fn active_commits(&self) -> impl DoubleEndedIterator<Item = &Instant> {
        self.commits().filter(|commit| !commit.is_archived)
    }

    /// What a clean that is planned now keeps. A boundary passes nothing pending, and never moves back.
    pub fn keep(&self, retention: Retention) -> Keep {
        let times: Vec<Time> = self.active_commits().map(|commit| commit.requested).collect();
        let first = match retention {
            Retention::Versions(count) => return Keep::Versions(count),
            Retention::Commits(count) => times.len().checked_sub(count).filter(|older| *older > 0).map(|at| &times[at]),
            Retention::Since(time) => times.iter().find(|commit| **commit >= time).or(times.last()),
        };
        // A late put can bring back the name of a write that was rolled back, which reads nothing.
        let may_read = |it: &&Instant| it.action.is_commit() && self.rollbacks_of(it.requested).next().is_none();
        let pending = self.pending().find(may_read).map_or(Time::MAX, |pending| pending.requested);
        let boundary = times.iter().rfind(|time| Some(*time) <= first && **time < pending);
        Keep::From(boundary.map_or(0, |time| self.clean_boundary().max(*time)))
    }

    /// The newest instant of `plans`, and the writes that completed after it was requested. The triggers count these.
    pub fn writes_since(&self, plans: &[Action]) -> (Option<&Instant>, Vec<&Instant>) {
        let plan = self.iter().rfind(|instant| plans.contains(&instant.action));
        let since = Some(plan.map_or(0, |plan| plan.requested));
        (plan, self.of(Action::Write).filter(|write| write.completed() > since).collect())
    }

    /// How many commits stay active after an archival that is to leave `least`, and everything from `needed` on.
    /// Nothing may be pending, and no replaced group may have a file left.
    pub fn active_after_archival(&self, least: usize, needed: Time) -> usize {
        let savepoint = self.of(Action::Savepoint).next().map_or(Time::MAX, |savepoint| savepoint.requested);
        let completed_last = |commits: bool| {
            let instants = self.iter().filter(|it| it.action != Action::Savepoint && it.action.is_commit() == commits);
            instants.max_by_key(|instant| instant.completed()).map_or(Time::MAX, |instant| instant.requested)
        };
        let newest = self.get(completed_last(false)).filter(|it| it.completed() == Some(self.newest_completion()));
        let stop = needed.min(savepoint).min(completed_last(true)).min(newest.map_or(Time::MAX, |it| it.requested));
        self.active_commits().filter(|commit| commit.requested >= stop).count().max(least)
    }
}

impl Table {
    /// The stored files of completed commits that `keep` gives up, if no savepoint or plan needs them.
    pub fn obsolete(&self, keep: Keep) -> BTreeSet<&Name> {
        let (groups, replaced) = (self.committed_files(Reader::Named), self.replaced(Reader::Named));
        let oldest_kept = |group: &Group| {
            let files = groups.get(group).into_iter().flatten();
            let mut bases = files.filter(|name| name.kind == Kind::Base).map(|name| name.time);
            match (keep, replaced.get(group)) {
                (Keep::Versions(_), Some(_)) => Time::MAX,
                (Keep::From(boundary), Some(time)) if *time < boundary => Time::MAX,
                (Keep::Versions(count), None) => bases.nth_back(count - 1).unwrap_or(0),
                (Keep::From(boundary), _) => bases.rfind(|time| *time < boundary).unwrap_or(0),
            }
        };
        let named = self.timeline.commits().flat_map(|commit| &commit.detail.written).map(|file| &file.name);
        named.filter(|name| self.files.contains_key(name) && self.place(name) < oldest_kept(&name.group)).collect()
    }

    /// Whether `name` is in the slice of its group that was current at a savepoint.
    pub fn is_saved(&self, name: &Name) -> bool {
        let files = self.committed_files(Reader::Named).remove(&name.group).unwrap_or_default();
        let next = files.iter().find(|base| base.kind == Kind::Base && base.time > self.place(name));
        let ends = next.map(|base| base.time).into_iter().chain(self.replaced(Reader::Named).get(&name.group).copied());
        let start = files.iter().rfind(|base| base.kind == Kind::Base && base.time <= self.place(name));
        let span = start.map_or(0, |base| base.time)..ends.min().unwrap_or(Time::MAX);
        self.timeline.of(Action::Savepoint).any(|it| span.contains(&it.requested) || it.files().contains(name))
    }

    fn place(&self, name: &Name) -> Time {
        if name.is_log() { self.log_place(name) } else { name.time }
    }

    /// The slices of the live groups that no pending plan has taken.
    pub fn free_slices(&self) -> BTreeMap<&Group, Slice<'_>> {
        let plans = self.timeline.pending().filter(|instant| instant.action.has_plan());
        let taken: BTreeSet<&Group> = plans.flat_map(Instant::files).map(|name| &name.group).collect();
        let mut slices = self.slices(Reader::Named, Time::MAX);
        slices.retain(|group, _| !taken.contains(group));
        slices
    }

    /// How many logs of a slice a log compaction would merge: its last merged one, and those after that.
    pub fn unmerged_logs(&self, slice: &Slice) -> usize {
        let is_merged = |log: &&Name| self.timeline.get(log.time).is_some_and(|it| it.action == Action::LogCompaction);
        slice.logs.len() - slice.logs.iter().rposition(is_merged).unwrap_or(0)
    }
}
