//! Timeline: the time of a new instant, and what a listing of the timeline shows.

use std::collections::BTreeSet;

use crate::terms::time::{format_time, parse_time};
use crate::terms::{Action, Instant, InstantName, Timeline};

/// What the holder of the lock knows of time.
#[derive(Clone, Copy)]
pub struct Now<'a> {
    /// Listed under the lock.
    pub timeline: &'a Timeline,
    /// A time that this hold has used in the metadata table.
    pub floor: Option<&'a str>,
    /// Milliseconds since 1970 on the timeline's clock.
    pub clock_ms: i64,
}

impl Now<'_> {
    /// The clock, unless that is not above every time that is taken. So a clock that lags costs no safety.
    pub fn next_time(self) -> String {
        let newest = self.timeline.newest_time().max(self.floor).and_then(parse_time);
        let time = format_time(newest.map_or(self.clock_ms, |newest| self.clock_ms.max(newest + 1)));
        debug_assert!(parse_time(&time) > newest, "{time} is not a new time");
        time
    }
}

pub trait Timing {
    /// T1: chosen in the hold of the lock that publishes it, and so after the write's snapshot. A time from before
    /// could be another's too, or be older than a base file that the write builds on, which would then hide it.
    fn requested_time(&self, now: Now<'_>) -> String {
        now.next_time()
    }

    /// T2: chosen in the hold that publishes it too. Otherwise a commit could appear behind a reader's checkpoint.
    fn completion_time(&self, now: Now<'_>) -> String {
        now.next_time()
    }
}

/// T2: a listing in pages can show a commit and miss one that completed before it. A `later` listing has everything up
/// to the newest time of an `earlier` one, provided that nothing was removed in between. `None` if something was.
pub fn whole_prefix(earlier: &BTreeSet<String>, later: &BTreeSet<String>) -> Option<BTreeSet<String>> {
    let event_time = |file: &String| InstantName::parse(file).map(|name| name.completion.unwrap_or(name.time));
    let newest = earlier.iter().filter_map(event_time).max();
    earlier.is_subset(later).then(|| later.iter().filter(|file| event_time(file) <= newest).cloned().collect())
}

/// F7: the times of the instants that may be in the history already. Archival deletes an instant's files one by one,
/// oldest instant first, so these lack a file and precede every commit that has all three.
pub fn perhaps_archived(timeline: &Timeline) -> Vec<&str> {
    let is_whole_commit = |one: &Instant| one.action.writes_files() && one.files.iter().all(Option::is_some);
    let leading = timeline.all().iter().take_while(|instant| !is_whole_commit(instant));
    let is_partial = |one: &&Instant| one.action != Action::Savepoint && one.files.iter().any(Option::is_none);
    leading.filter(is_partial).map(|instant| instant.time.as_str()).collect()
}
