//! Returns: timeline files that are gone for good, and that a listing shows all the same (L4).
//!
//! No fence stops a put that is under way, so a file can come back at any time after it was deleted. For each way of
//! removing an instant, something that stays proves it void. One that was rolled back needs no proof: it comes back
//! pending, with no owner, and is rolled back again.

use std::collections::BTreeSet;

use crate::layout::Layout;
use crate::terms::{Action, Instant, InstantName, InstantTime, State, Timeline};

/// Has an empty file for each savepoint that was deleted and each plan that was cancelled, with the name of its file.
pub const WITHDRAWN: &str = ".hoodie/.drawstring/withdrawn";

/// Whether a timeline with these files has anything that [`WITHDRAWN`] could name.
pub fn may_have_withdrawn(timeline: &Timeline) -> bool {
    let may_be_plan = |one: &Instant| one.action == Action::ReplaceCommit && timeline.layout == Layout::Old;
    timeline.of(Action::Savepoint).next().is_some()
        || timeline.pending().any(|one| one.is_pending_plan() || may_be_plan(one))
}

/// `listed`, which has `files`, less those that have been `withdrawn`.
pub fn without_withdrawn(listed: Timeline, files: &BTreeSet<String>, withdrawn: &BTreeSet<String>) -> Timeline {
    let mut timeline = Timeline::of_files(&listed.folder, files - withdrawn);
    (timeline.layout, timeline.stray_notes) = (listed.layout, listed.stray_notes);
    let returned = |file: &String| Some(Instant::of_file(InstantName::parse(file)?, file.clone()));
    timeline.leftovers.extend(files.intersection(withdrawn).filter_map(returned));
    // Version 6 calls a clustering a replacecommit. Without its plan, what is left of one would pass for a write.
    for name in withdrawn.iter().filter_map(|file| InstantName::parse(file)) {
        let left = timeline.find(name.time, Action::ReplaceCommit).filter(|one| !one.is_completed());
        if let Some(left) = left.filter(|_| name.action == Action::ReplaceCommit).cloned() {
            timeline.insert(Instant { action: Action::Clustering, ..left });
        }
    }
    timeline
}

/// The newest time in the names of `withdrawn` files. A new savepoint completes above it, or it could have such a name.
pub fn newest_withdrawn(withdrawn: &BTreeSet<String>) -> Option<InstantTime> {
    withdrawn.iter().filter_map(|file| InstantName::parse(file)?.completion).max()
}

/// F7: the times to look up in a history that reaches to `newest_archived`. An interrupted archival leaves some too.
pub fn perhaps_archived(timeline: &Timeline, newest_archived: InstantTime) -> Vec<InstantTime> {
    let stays = |one: &&Instant| matches!(one.action, Action::Restore | Action::Indexing | Action::Savepoint);
    let old = timeline.all().iter().take_while(|instant| instant.time <= newest_archived);
    old.filter(|instant| !stays(instant)).map(|instant| instant.time).collect()
}

/// F7: whether a history that has `archived` may be from after `timeline` was listed. Archival leaves the newest commit
/// by either time, so otherwise the timeline without them is one that the table has had.
pub fn may_be_overtaken(timeline: &Timeline, archived: &[Instant]) -> bool {
    let newest = [timeline.commits().next_back(), timeline.commits().max_by_key(|commit| commit.completion)];
    archived.iter().any(|one| {
        one.completion > timeline.newest_time() || newest.iter().flatten().any(|commit| commit.time == one.time)
    })
}

/// F7: an instant that is both active and archived counts once, as archived.
pub fn set_aside_archived(timeline: &mut Timeline, archived: &[Instant]) {
    timeline.set_aside(|instant| archived.iter().any(|one| one.time == instant.time));
}

/// S5: a completed restore stays on the timeline, and its plan proves void what it has `undone`.
pub fn set_aside_restored(
    timeline: &mut Timeline,
    restore: InstantTime,
    savepoint: InstantTime,
    undone: &[InstantTime],
) {
    // The plan does not name a write that had been rolled back before it.
    let was_passed = |one: &Instant| {
        one.state != State::Completed && one.action.writes_files() && savepoint < one.time && one.time < restore
    };
    timeline.set_aside(|instant| undone.contains(&instant.time) || was_passed(instant));
}
