//! Timeline: the time of a new instant, and what a listing of the timeline shows.

use std::collections::BTreeSet;

use crate::terms::{InstantName, InstantTime, State, Timeline};

/// What the holder of the lock knows of time.
#[derive(Clone, Copy)]
pub struct Now<'a> {
    /// Listed under the lock.
    pub timeline: &'a Timeline,
    /// A time that is spent and not on that timeline, such as one of the metadata table.
    pub floor: Option<InstantTime>,
    /// Milliseconds since 1970 on the timeline's clock.
    pub clock_ms: i64,
}

impl Now<'_> {
    /// A time above every one that is taken.
    pub fn next_time(self) -> InstantTime {
        InstantTime::above(self.timeline.newest_time().max(self.floor), self.clock_ms)
    }
}

pub trait Timing {
    /// T1: chosen in the hold of the lock that publishes it, and so after the write's snapshot. A time from before
    /// could be another's too, or be older than a base file that the write builds on, which would then hide it.
    fn requested_time(&self, now: Now<'_>) -> InstantTime {
        now.next_time()
    }

    /// T2: chosen in the hold that publishes it too. Otherwise a commit could appear behind a reader's checkpoint.
    fn completion_time(&self, now: Now<'_>) -> InstantTime {
        now.next_time()
    }
}

/// T2: a listing in pages can show a commit and miss one that completed before it. A `later` listing has everything up
/// to the newest time of an `earlier` one, provided that nothing was removed in between. `None` if something was, or if
/// something completed that has no completion time to cut at.
pub fn whole_prefix(earlier: &BTreeSet<String>, later: &BTreeSet<String>) -> Option<BTreeSet<String>> {
    let event_time = |file: &String| InstantName::parse(file).map(|name| name.completion.unwrap_or(name.time));
    let newest = earlier.iter().filter_map(event_time).max();
    let is_undated = |name: InstantName| name.state == State::Completed && name.completion.is_none();
    let can_cut = !later.difference(earlier).filter_map(|file| InstantName::parse(file)).any(is_undated);
    (can_cut && earlier.is_subset(later))
        .then(|| later.iter().filter(|file| event_time(file) <= newest).cloned().collect())
}
