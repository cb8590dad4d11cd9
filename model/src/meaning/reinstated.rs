//! S7: a restore past archival is a write, which leaves the commits that it undoes in the history.

use std::collections::BTreeSet;

use super::event::{Change, Event, Operation};
use super::history::History;
use crate::{Record, Row, Time};

impl Event {
    /// The time that it returns the table to, if it is such a write.
    fn reinstates(&self) -> Option<Time> {
        if let Change::Write { operation: Operation::Reinstate(to), .. } = self.change { Some(to) } else { None }
    }
}

impl History {
    /// The write that gives the table the rows that time travel to `time` finds at `snapshot`.
    pub(super) fn overwrite_as_of(&self, time: Time, snapshot: Time) -> Operation {
        let rows = self.replay(self.prefix(snapshot), |event| event.requested <= time).rows(self.config().merge_mode);
        let record = |row: Row| Record::put(row.id, row.ordering, row.payload).with_fillable(row.fillable);
        Operation::OverwriteTable(rows.into_iter().map(record).collect())
    }

    /// Those of the [committed](Self::committed) writes that no such write has undone. Only their sources count as loaded.
    pub fn in_effect(&self, completed: Time) -> BTreeSet<Time> {
        let (committed, mut horizon) = (self.committed(completed), Time::MAX);
        let writes = self.prefix(completed).iter().rev().map(|entry| &entry.event).filter(|event| event.is_write());
        let mut counts = |write: &Event| {
            let counts = committed.contains(&write.requested) && write.requested <= horizon;
            horizon = write.reinstates().filter(|_| counts).unwrap_or(horizon);
            counts
        };
        writes.filter(|write| counts(write)).map(|write| write.requested).collect()
    }

    /// Whether such a write with `since < completion time <= until` undoes one that had completed by `since`.
    pub(super) fn reinstates_across(&self, since: Time, until: Time, standing: &BTreeSet<Time>) -> bool {
        let later = self.prefix(until).iter().map(|entry| &entry.event).filter(|event| event.completed > since);
        let newest_read = self.committed(since).intersection(standing).max().copied();
        later
            .filter(|event| standing.contains(&event.requested))
            .filter_map(Event::reinstates)
            .any(|to| newest_read > Some(to))
    }
}
