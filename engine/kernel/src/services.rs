//! Services: what may be compacted, cleaned, archived and restored.

use std::collections::BTreeMap;

use crate::Protocol;
use crate::failure::Owner;
use crate::terms::{Action, DataFile, FileGroup, FileSlice, Instant, InstantTime, Timeline};

/// How much of the past a clean keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// The snapshots of the commits from this time on.
    Since(InstantTime),
    /// This many slices of each group.
    Versions(usize),
}

/// How a clean's boundary follows from the timeline.
#[derive(Clone, Copy, Debug)]
pub enum Window {
    Commits(usize),
    /// The commits from this time on, or else the newest.
    After(InstantTime),
}

impl Window {
    /// Its first commit. `None` if it leaves none out.
    pub fn first(self, timeline: &Timeline) -> Option<&Instant> {
        let mut commits = timeline.commits();
        match self {
            Self::Commits(count) if commits.clone().count() <= count => None,
            Self::Commits(count) => commits.nth_back(count - 1),
            Self::After(time) => commits.clone().find(|commit| commit.time >= time).or(commits.next_back()),
        }
    }
}

pub trait Services {
    /// S1: a compaction holds every log that has completed. One that it left out would lie beneath its base file.
    fn compaction_inputs(&self, mut slices: Vec<FileSlice>) -> Vec<FileSlice> {
        slices.retain(|slice| !slice.logs.is_empty());
        slices
    }

    /// S1: a pending write's log would sort before the merged log, which lacks it and may hold older records.
    fn may_compact_logs(&self, timeline: &Timeline) -> bool {
        !timeline.pending().any(Instant::is_write)
    }

    /// S2: the earliest commit whose snapshot stays readable. It passes nothing pending, which reads an older one.
    fn clean_boundary<'a>(&self, timeline: &'a Timeline, window: Window) -> Option<&'a Instant> {
        let first = window.first(timeline)?;
        match timeline.pending().find(|pending| pending.action.writes_files()) {
            Some(pending) if pending.time < first.time => timeline.commit_before(pending.time),
            _ => Some(first),
        }
    }

    /// S2 and S5: whether a clean spares the files that an instant names.
    fn protects_files(&self, instant: &Instant) -> bool {
        instant.is_pending_plan() || (instant.action == Action::Savepoint && instant.is_completed())
    }

    /// S2: how many of a group's oldest slices a clean gives up.
    fn obsolete_slices(&self, group: &FileGroup, retention: Retention) -> usize {
        // A pending compaction's slice has no base file yet, so it supersedes nothing.
        let is_settled = |slice: &&FileSlice| group.pending_compaction != Some(slice.base_time);
        let settled = group.slices.iter().take_while(is_settled).count();
        match (retention, group.replaced_by) {
            // If a current file is lost, the older slices are all that the group's rows could be recovered from.
            _ if group.current.iter().flat_map(FileSlice::files).any(|file| !file.present) => 0,
            (Retention::Versions(_), Some(_)) => group.slices.len(),
            (Retention::Versions(count), None) => settled.saturating_sub(count),
            (Retention::Since(boundary), Some(replaced)) if replaced < boundary => group.slices.len(),
            // The newest slice before the boundary is the one that the boundary's snapshot reads.
            (Retention::Since(boundary), _) => {
                group.slices[..settled].partition_point(|slice| slice.base_time < boundary).saturating_sub(1)
            }
        }
    }

    /// S3 and S5: the earliest time that must stay on the active timeline.
    fn first_to_keep(&self, timeline: &Timeline) -> Option<InstantTime> {
        // To a reader that lists, whatever is older than the first active commit has been committed.
        let pending = timeline.pending().find(|instant| instant.action != Action::Savepoint);
        let before_pending = pending.map(|pending| timeline.commit_before(pending.time).unwrap_or(pending));
        // A restore cannot take anything out of the history.
        let savepoint = timeline.of(Action::Savepoint).find(|savepoint| savepoint.is_completed());
        // Readers take their checkpoint, and writers their next time, from the newest completion.
        let newest_commit = timeline.commits().max_by_key(|commit| commit.completion);
        let archivable = timeline.all().iter().filter(|instant| instant.action != Action::Savepoint);
        let newest = archivable.max_by_key(|instant| instant.completion);
        [before_pending, savepoint, newest_commit, newest].into_iter().flatten().map(|one| one.time).min()
    }

    /// S4: how many of the first `count` of `commits` can be archived. Only its commit hides a replaced group, so that
    /// stays while one of `groups` that it replaced has a file on storage, or one that a commit which stays names.
    fn archivable(&self, commits: &[&Instant], mut count: usize, groups: &[FileGroup]) -> usize {
        let mut remains: BTreeMap<InstantTime, (bool, InstantTime)> = BTreeMap::new();
        for group in groups {
            let Some(replaced_by) = group.replaced_by else { continue };
            let (is_stored, newest_writer) = remains.entry(replaced_by).or_default();
            *is_stored |= group.pending_compaction.is_some();
            for file in group.files() {
                *is_stored |= file.present;
                *newest_writer = file.time().max(*newest_writer);
            }
        }
        for index in (0..count).rev() {
            let left = remains.get(&commits[index].time);
            if left.is_some_and(|(is_stored, newest_writer)| *is_stored || *newest_writer >= commits[count].time) {
                count = index;
            }
        }
        count
    }

    /// S5: a commit in `history` that a restore to `savepoint` would have to undo. Hudi can archive beyond a savepoint.
    fn archived_beyond<'a>(&self, history: &'a [Instant], savepoint: InstantTime) -> Option<&'a Instant> {
        history.iter().find(|instant| instant.action.writes_files() && instant.time >= savepoint)
    }

    /// S5: whether a restore must wait for a `pending` instant, whose files it would delete as they are written.
    fn delays_restore(&self, pending: &Instant, owner: Owner) -> bool {
        pending.action == Action::Rollback || matches!(owner, Owner::Alive { .. })
    }

    /// S5: the restores that `now` has, and that had not completed in `seen`. Nothing may be built on the rows that they
    /// undo.
    fn restore_since<'a>(&self, seen: &Timeline, now: &'a Timeline) -> Option<&'a Instant> {
        now.of(Action::Restore)
            .find(|restore| !restore.is_completed() || seen.find(restore.time, restore.action).is_none())
    }

    /// S6: a commit goes to the metadata table first. Until it completes on the table it may fail, so there it neither
    /// counts nor is compacted into a base file, from which it could not be taken back.
    fn is_unsettled_mirror(&self, is_open_on_table: bool) -> bool {
        is_open_on_table
    }
}

/// S2 and S5: the files of the first `obsolete` slices of `group` that no savepoint needs.
pub fn doomed_files<'a>(group: &'a FileGroup, obsolete: usize, savepoints: &[InstantTime]) -> Vec<&'a DataFile> {
    // A service requested before a savepoint can complete after it, and then a restore ends on its output.
    let was_current = |index: usize, time: InstantTime| {
        let until = group.slices.get(index + 1).map(|next| next.base_time).into_iter().chain(group.replaced_by).min();
        group.slices[index].base_time <= time && until.is_none_or(|until| time < until)
    };
    let unneeded = (0..obsolete).filter(|&index| !savepoints.iter().any(|time| was_current(index, *time)));
    debug_assert!(obsolete < group.slices.len() || group.current.is_none(), "a clean gives up a live group");
    unneeded.flat_map(|index| group.slices[index].files()).filter(|file| file.present).collect()
}

/// S3: how many of the oldest commits may be archived, if `least` are to stay, and all from `needed` on.
pub fn commits_to_archive(
    protocol: &dyn Protocol,
    timeline: &Timeline,
    least: usize,
    needed: Option<InstantTime>,
) -> usize {
    let stop = needed.into_iter().chain(protocol.first_to_keep(timeline)).min();
    let may_go = timeline.commits().take_while(|commit| Some(commit.time) < stop).count();
    may_go.min(timeline.commits().count().saturating_sub(least))
}

/// S3: what is archived with the commits up to `last`.
pub fn archived_with<'a>(timeline: &'a Timeline, last: &'a Instant) -> impl Iterator<Item = &'a Instant> {
    let goes = |instant: &&Instant| match instant.action {
        // S5: its plan tells a late put from a commit, for good.
        Action::Restore | Action::Indexing => false,
        // What a crash left of one. It protects nothing.
        Action::Savepoint => !instant.is_completed(),
        _ => instant.is_completed(),
    };
    timeline.all().iter().take_while(|instant| instant.time <= last.time).filter(goes)
}

/// S5: what a restore to `savepoint` undoes, newest first, so that a reader never finds a commit without those before it.
pub fn undone_by_restore(timeline: &Timeline, savepoint: InstantTime) -> impl Iterator<Item = &Instant> {
    timeline.all().iter().rev().filter(move |instant| instant.action.writes_files() && instant.time > savepoint)
}
