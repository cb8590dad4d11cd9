//! What a change query must answer (Q5).

use std::collections::BTreeSet;

use super::event::Change;
use super::history::History;
use super::query::Moment;
use crate::{Row, Time};

/// An insert has no row before it, and a delete none after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowChange {
    /// The requested time of the write.
    pub commit: Time,
    pub before: Option<Row>,
    pub after: Option<Row>,
}

impl History {
    /// The changes of the writes with `since < completion time <= until`, in order of completion. An overwrite
    /// updates nothing: it deletes and inserts.
    pub fn changes(&self, since: Time, until: Option<Time>, moment: Moment) -> Vec<RowChange> {
        let (entries, mode) = (self.prefix(moment.completed), self.config().merge_mode);
        let standing = self.committed(moment.completed);
        let in_range = entries.iter().map(|entry| (&entry.event, &entry.resolved.replaced)).filter(|(event, _)| {
            let is_write = event.is_write() && standing.contains(&event.requested);
            is_write && since < event.completed && event.completed <= until.unwrap_or(Time::MAX)
        });
        let mut changes = Vec::new();
        for (write, replaced) in in_range {
            let before = self.replay(entries, |event| event.completed < write.completed);
            let after = self.replay(entries, |event| event.completed <= write.completed);
            for id in before.0.keys().chain(after.0.keys()).collect::<BTreeSet<_>>() {
                let [before, after] = [&before, &after].map(|cells| cells.0.get(id)?.visible(mode));
                let pairs = match replaced.covers(&id.row.partition) {
                    true if before != after => vec![(before, None), (None, after)],
                    _ => vec![(before, after)],
                };
                let differing = pairs.into_iter().filter(|(before, after)| before != after);
                changes.extend(differing.map(|(before, after)| RowChange { commit: write.requested, before, after }));
            }
        }
        changes
    }

    /// Whether a clean may have taken a file that those changes are worked out from: one from before their first
    /// commit, or one that a compaction was still folding then.
    pub fn may_have_cleaned_changes(&self, since: Time, moment: Moment) -> bool {
        let later = self.prefix(moment.completed).iter().map(|entry| &entry.event).filter(|it| it.completed > since);
        let rewrites = later.filter(|event| event.is_write() || matches!(event.change, Change::Compact { .. }));
        let oldest = rewrites.map(|event| event.requested).min();
        let is_cleaned = |boundary: &Option<Time>| oldest.is_some_and(|time| boundary.is_none_or(|it| time < it));
        moment.is_cleaning || self.clean_boundaries(moment).iter().any(is_cleaned)
    }
}
