//! Queries: what one of the past reads, and when it must fail.

use std::collections::BTreeSet;

use crate::Protocol;
use crate::files::{GroupFacts, slice_group};
use crate::layout::Layout;
use crate::terms::{DataFile, FileGroup, FileSlice, Instant, InstantTime, Timeline};

pub trait Queries {
    /// S2: whether a query of the table at `time` is too late. A clean that is still pending binds too.
    fn is_cleaned(&self, time: InstantTime, boundary: InstantTime) -> bool {
        time < boundary
    }

    /// F6 and S2: a file that counts stays in its slice when storage has lost it, so that a query which needs it fails.
    /// Otherwise an older slice would pass for the answer.
    fn takes_part(&self, _file: &DataFile) -> bool {
        true
    }

    /// Q4: increments go by completion time. A write that was requested early and completes late is in none by its
    /// requested time, once a checkpoint has passed that.
    fn is_in_increment(&self, commit: &Instant, since: InstantTime) -> bool {
        commit.completed_after(since)
    }

    /// Q4: where the next increment starts.
    fn checkpoint(&self, timeline: &Timeline) -> Option<InstantTime> {
        timeline.checkpoint()
    }

    /// V4: the range stops before a `pending` write of Hudi's in table version 6, since that will seem to have completed
    /// when it was requested.
    fn end_by_requested_time(
        &self,
        timeline: &Timeline,
        pending: InstantTime,
        since: InstantTime,
        until: Option<InstantTime>,
    ) -> Option<InstantTime> {
        let earlier = timeline.commits().filter_map(|commit| commit.completion).filter(|time| *time < pending);
        until.filter(|until| *until < pending).or(earlier.max().max(Some(since)))
    }
}

/// Q2: a write that could still change the table as of `time`.
pub fn unsettled_write(timeline: &Timeline, time: InstantTime) -> Option<&Instant> {
    timeline.pending().find(|instant| instant.is_write() && instant.time <= time)
}

/// What a query read of `group` when the commits completed by `time` were all there were, unless one had replaced it.
pub fn slice_until(protocol: &dyn Protocol, group: &FileGroup, time: InstantTime) -> Option<FileSlice> {
    let files = group.files().filter(|file| file.completion <= Some(time)).cloned().collect();
    slice_group(protocol, group.id(), GroupFacts { files, ..GroupFacts::default() }, Layout::New).current
}

/// Q4: whether a record that `instants` logged in `slice` can lose to one from outside the range, or take values from it,
/// so that the whole slice must be merged. Hudi returns such a record all the same.
pub fn may_lose(slice: &FileSlice, instants: &BTreeSet<InstantTime>, meets_older: bool, by_completion: bool) -> bool {
    // A non-blocking write that completes last may still merge first.
    let mut from_first = slice.logs.iter().map(|log| instants.contains(&log.time())).skip_while(|is_new| !is_new);
    (meets_older && !slice.logs.is_empty()) || (by_completion && from_first.any(|is_new| !is_new))
}
