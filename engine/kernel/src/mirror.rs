//! The metadata table (S6): a merge-on-read table inside the table, which indexes its files.
//!
//! Its timeline changes only under the table's lock. Each commit and clean has a *mirror* there: a deltacommit with the same
//! requested time, which completes earlier in the same change. Its other instants are builds and compactions.

use crate::Protocol;
use crate::layout::Layout;
use crate::terms::{Action, Instant, InstantName, InstantTime, State, Timeline};

/// Ends the search for a time, should the record of the last one be nonsense.
const BUILDS_AT_ONE_TIME: usize = 100_000;

/// L4 for its timeline.
pub fn set_aside_returned(inner: &mut Timeline) {
    // What a late put brings back after the metadata table was dropped has lost its first file.
    inner.set_aside(|one| one.action == Action::DeltaCommit && one.file(State::Requested).is_none());
    // The plan of a compaction that failed can land after a build has taken its time, and owns none of its files.
    let built: Vec<_> = inner.of(Action::DeltaCommit).map(|one| one.time).collect();
    inner.retain(|one| one.action != Action::Compaction || one.is_completed() || !built.contains(&one.time));
}

/// Whether the deltacommit at `time` counts, for a reader of `table`. Without the lock the metadata table can be ahead.
pub fn counts(protocol: &dyn Protocol, table: &Timeline, time: InstantTime, is_locked: bool) -> bool {
    !protocol.is_unsettled_mirror(table.is_open(time) || (Some(time) > table.newest_time() && !is_locked))
}

/// A completion time above all on both timelines.
pub fn completion_time(table: &Timeline, inner: &Timeline, clock_ms: i64) -> InstantTime {
    let newest = [table, inner].into_iter().filter_map(Timeline::newest_time).max_by_key(|time| time.wall_ms());
    InstantTime::above(newest, clock_ms)
}

/// The time up to which its last compaction has folded in what completed, or one before all.
pub fn last_compaction(inner: &Timeline) -> InstantTime {
    let last = inner.commits().rfind(|one| one.action.completes_as() == Action::Commit);
    last.and_then(|one| if inner.layout == Layout::Old { one.completion } else { Some(one.time) }).unwrap_or_default()
}

/// The time for a compaction, unless that must wait. No instant of the table is ever requested at a completion time.
///
/// In version 6 Hudi fails unless it is the one that Hudi would choose.
pub fn compaction_time(protocol: &dyn Protocol, table: &Timeline, inner: &Timeline) -> Option<InstantTime> {
    let is_unsettled = |one: &Instant| protocol.is_unsettled_mirror(!table.has_ended(one.time));
    let is_blocked = inner.pending().any(Instant::is_pending_plan) || inner.commits().any(is_unsettled);
    let time = match inner.layout {
        Layout::New => table.newest_completion().filter(|time| inner.newest_time() < Some(*time)),
        Layout::Old => {
            let last = inner.commits().next_back().filter(|last| last.action == Action::DeltaCommit);
            last.and_then(|last| InstantTime::parse(&format!("{}001", last.time)))
        }
    };
    time.filter(|_| !is_blocked)
}

/// Whether a compaction that was planned for `time` on the timeline `then` may be published `now`. The logs that have
/// come since completed after that time, and so follow its base files. Any other change could have altered its input.
pub fn may_compact_late(then: &Timeline, now: &Timeline, time: InstantTime) -> bool {
    let is_later_mirror = |one: &Instant| {
        one.action == Action::DeltaCommit && one.time != time && (!one.is_completed() || one.completed_after(time))
    };
    then.commits().all(|commit| now.has(commit))
        && now.all().iter().all(|one| then.has(one) || is_later_mirror(one))
        && now.leftovers.iter().all(|one| one.time != time)
}

/// Whether it must be compacted before the table archives `instants`. Hudi trusts a log of the metadata table only while
/// the log's instant is active.
pub fn holds_back(inner: &Timeline, instants: &[Instant]) -> bool {
    let mut mirrors = instants.iter().filter_map(|one| inner.find(one.time, Action::DeltaCommit));
    mirrors.any(|mirror| mirror.completed_after(last_compaction(inner)))
}

/// A time for a build. No instant of the table is ever requested at a completion time, or at one with more digits.
///
/// The plain one comes first, since hudi-rs passes over a base file whose time is longer. It is above that of the `last`
/// build even if all its files have gone, since their deletes can come again.
pub fn build_time(table: &Timeline, last: InstantTime, is_used: impl Fn(InstantTime) -> bool) -> InstantTime {
    // A savepoint can be deleted, and its time is then free again.
    let lasting = table.all().iter().filter(|instant| instant.action != Action::Savepoint);
    let base = lasting.filter_map(|instant| instant.completion).max().max(last.wall_ms().map(InstantTime::at));
    let candidate = |number: usize| match base {
        Some(time) if number == 0 => time,
        Some(time) => InstantTime::of(&format!("{time}{number:03}")),
        None => InstantTime::of(&format!("{number:017}")),
    };
    let mut candidates = (0..BUILDS_AT_ONE_TIME).map(candidate).filter(|time| !is_used(*time)).peekable();
    let first = candidates.peek().copied();
    candidates.find(|time| *time > last).or(first).unwrap_or_default()
}

/// Whether a file of its timeline may be deleted. A delete can come again late, and the next run of a plan gives its
/// mirror's pending files the same names.
pub fn may_delete(table: &Timeline, file: &str) -> bool {
    InstantName::parse(file).is_none_or(|name| name.state == State::Completed || !table.is_open(name.time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compaction_may_be_published_late_only_over_later_mirrors() {
        let timeline = |files: &[&str]| Timeline::of_files("timeline", files.iter().map(ToString::to_string));
        let planned_on = "1_2.deltacommit";
        let fits = |files: &[&str]| may_compact_late(&timeline(&[planned_on]), &timeline(files), InstantTime::of("5"));
        assert!(fits(&[planned_on, "3_6.deltacommit", "7.deltacommit.requested"]));
        assert!(!fits(&["3_6.deltacommit"]));
        for other in ["3_4.deltacommit", "5_6.deltacommit", "5.compaction.requested", "7_8.commit"] {
            assert!(!fits(&[planned_on, other]), "{other}");
        }
    }
}
