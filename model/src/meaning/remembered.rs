//! M8: a table may remember its ordered deletes, whatever becomes of the files that held them.

use super::event::{Change, Config, Control, Event, Operation};
use super::history::History;
use crate::merge::Version;
use crate::{Invariant, Record, Row, RowId, Violation};

impl Config {
    /// The identity and the tombstone of each delete that `event` has the table remember.
    pub(super) fn remembered(self, event: &Event) -> Vec<(RowId, Version)> {
        let Change::Write { operation: Operation::Upsert(records), .. } = &event.change else { return Vec::new() };
        let counts = self.remembers_deletes && self.merge_mode.is_ordered();
        let ordered = records.iter().filter(|it| counts && matches!(it, Record::Delete { ordering: Some(_), .. }));
        ordered.map(|delete| (self.key_scope.identity(delete.id()), Version::of(delete, delete.id(), 0))).collect()
    }

    /// An upsert leaves out each record that loses to a delete of the `earlier` events.
    pub(super) fn without_late<'a>(self, operation: &Operation, earlier: impl Iterator<Item = &'a Event>) -> Operation {
        let Operation::Upsert(records) = operation else { return operation.clone() };
        let deletes: Vec<_> = earlier.flat_map(|event| self.remembered(event)).collect();
        let is_late = |record: &Record| {
            let (identity, version) = (self.key_scope.identity(record.id()), Version::of(record, record.id(), 0));
            let mut own = deletes.iter().filter(|(deleted, _)| *deleted == identity);
            version.row().is_some() && own.any(|(_, tombstone)| !self.merge_mode.replaces(tombstone, &version))
        };
        Operation::Upsert(records.iter().filter(|record| !is_late(record)).cloned().collect())
    }
}

impl History {
    /// No row that a concurrent write brought may outlive a remembered delete of `write` that is newer.
    pub fn missed_by_delete(&self, write: &Event) -> Option<Violation> {
        let (config, Change::Write { snapshot, .. }) = (self.config(), &write.change) else { return None };
        let (deletes, seen) = (config.remembered(write), self.committed(*snapshot));
        let is_missed = |row: &Row| {
            let mut own = deletes.iter().filter(|(deleted, _)| *deleted == config.key_scope.identity(&row.id));
            let is_concurrent = row.written != write.requested && !seen.contains(&row.written);
            // Non-blocking writes take effect in order of requested time (C7), which settles a tie.
            let comes_after = config.control == Control::NonBlocking && row.written > write.requested;
            let (mode, row) = (config.merge_mode, Version::Live(row.clone()));
            let loses = |delete| if comes_after { !mode.replaces(delete, &row) } else { mode.replaces(&row, delete) };
            is_concurrent && own.any(|(_, tombstone)| loses(tombstone))
        };
        let row = self.snapshot_at(write.completed).into_iter().find(is_missed)?;
        Some(Invariant::Model.broken(format!("{row} has outlived a newer delete of write {}", write.requested)))
    }
}
