//! A table as the events that made it, and the races among them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cells::{Cells, Effect};
use super::event::{Change, Config, Control, Event, Filter, Isolation, Operation, TableType};
use super::resolve::{Resolved, Write};
use crate::merge::Version;
use crate::{Invariant, Row, RowId, Time, Violation};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    pub event: Event,
    pub resolved: Resolved,
    pub after: Cells,
}

/// The completed events of one table, in order of completion.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct History {
    config: Config,
    entries: Vec<Entry>,
}

/// How two writes that both committed, neither seeing the other, got in each other's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Race {
    /// Both changed one row.
    LostUpdate,
    /// An upsert inserted a key that the other had inserted meanwhile, and so left it with two rows.
    InsertedTwice,
    /// One replaced a partition that the other wrote to.
    Overwritten,
}

/// A pair of commits of which the second should have aborted, at least under strict isolation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anomaly {
    pub race: Race,
    /// Requested times, in order of completion.
    pub writes: [Time; 2],
    pub row: RowId,
}

impl Anomaly {
    pub fn is_permitted(&self, isolation: Isolation) -> bool {
        isolation == Isolation::Hudi && self.race != Race::LostUpdate
    }

    pub fn violation(&self) -> Violation {
        let ([first, second], row) = (self.writes, &self.row);
        let (invariant, what) = match self.race {
            Race::LostUpdate => (Invariant::Durable, format!("both changed {row}")),
            Race::InsertedTwice => (Invariant::Unique, format!("both inserted {row}")),
            Race::Overwritten => (Invariant::Model, format!("one replaced the partition where the other wrote {row}")),
        };
        invariant.broken(format!("writes {first} and {second} committed without seeing each other, and {what}"))
    }
}

impl History {
    pub fn new(config: Config) -> Self {
        Self { config, entries: Vec::new() }
    }

    pub fn config(&self) -> Config {
        self.config
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries.iter().map(|entry| &entry.event)
    }

    /// The newest completion time, or 0.
    pub fn newest(&self) -> Time {
        self.entries.last().map_or(0, |entry| entry.event.completed)
    }

    /// Adds an event. They may come in any order, though order of completion is cheapest.
    pub fn record(&mut self, event: Event) {
        let later = self.entries.split_off(self.prefix(event.completed).len());
        for event in std::iter::once(event).chain(later.into_iter().map(|entry| entry.event)) {
            self.append(event);
        }
    }

    /// The live rows, sorted.
    pub fn snapshot(&self) -> Vec<Row> {
        self.snapshot_at(Time::MAX)
    }

    /// The live rows, sorted, once everything up to a completion time had completed.
    pub fn snapshot_at(&self, completed: Time) -> Vec<Row> {
        self.cells_at(completed).rows(self.config.merge_mode)
    }

    /// What stands of each copy of a row, tombstones included.
    pub fn versions(&self) -> Vec<(RowId, Version)> {
        let cells = self.cells_at(Time::MAX).0.iter();
        cells.filter_map(|(id, cell)| Some((id.row.clone(), cell.merged(self.config.merge_mode)?))).collect()
    }

    /// Whether a write that began with everything up to `snapshot` changes no row and holds off none, and so needs no commit.
    pub fn is_unchanged_by(&self, snapshot: Time, operation: Operation) -> bool {
        let after = self.with_write(snapshot, operation, []);
        let holds_off_none =
            |write: &Entry| write.resolved.inserted.is_empty() && self.config.remembered(&write.event).is_empty();
        after.snapshot() == self.snapshot_at(snapshot) && after.entries.last().is_some_and(holds_off_none)
    }

    /// What a transaction that began with everything up to `snapshot` reads once it has made `operation`.
    pub fn foreseen(&self, snapshot: Time, operation: Operation) -> Vec<Row> {
        self.with_write(snapshot, operation, self.cells_at(snapshot).0.keys().map(|id| id.row.clone())).snapshot()
    }

    fn with_write(&self, snapshot: Time, operation: Operation, folded: impl IntoIterator<Item = RowId>) -> Self {
        let mut seen = Self { config: self.config, entries: self.prefix(snapshot).to_vec() };
        let time = seen.newest() + 1;
        seen.record(Event::write(snapshot, time, time + 1, operation).folding(folded));
        seen
    }

    /// C8: the rows that a serializable write read at its snapshot must still be those that pass `read` as it completes.
    pub fn skew(&self, write: &Event, read: &Filter) -> Option<Violation> {
        let Change::Write { snapshot, .. } = write.change else { return None };
        let passing = |time| Vec::from_iter(self.snapshot_at(time).into_iter().filter(|row| read.matches(row)));
        let detail =
            || format!("write {} is serializable, and committed after what it read had changed", write.requested);
        (passing(snapshot) != passing(write.completed - 1)).then(|| Invariant::Model.broken(detail()))
    }

    /// One history for each way in which the `unknown` commits may have ended.
    pub fn possibilities(&self, unknown: &[Event]) -> Vec<Self> {
        unknown.iter().fold(vec![self.clone()], |mut histories, event| {
            let mut committed = histories.clone();
            committed.iter_mut().for_each(|history| history.record(event.clone()));
            histories.append(&mut committed);
            histories
        })
    }

    /// Every pair of commits that raced. Non-blocking writes never do.
    pub fn anomalies(&self) -> Vec<Anomaly> {
        (0..self.entries.len()).flat_map(|index| self.anomalies_of(index)).collect()
    }

    fn anomalies_of(&self, index: usize) -> Vec<Anomaly> {
        let second = &self.entries[index];
        let (Change::Write { snapshot, operation, .. }, Control::Optimistic) =
            (&second.event.change, self.config.control)
        else {
            return Vec::new();
        };
        let concurrent = self.entries[..index].iter().rev().take_while(|first| first.event.completed > *snapshot);
        let anomaly = |first: &Entry| {
            // An ordered delete that one of the two has left stands for a row: it would have met the other's.
            let is_copy = |origin: Time, version: Version| match version {
                Version::Live(_) => true,
                Version::Tombstone(ordering) => {
                    ordering.is_some()
                        && self.config.merge_mode.is_ordered()
                        && [first, second].iter().any(|write| write.event.requested == origin)
                }
            };
            let is_duplicate = |identity: &RowId| {
                let cells =
                    second.after.0.iter().filter(|(id, _)| self.config.key_scope.identity(&id.row) == *identity);
                let copies = cells.filter(|(id, cell)| {
                    cell.merged(self.config.merge_mode).is_some_and(|it| is_copy(id.origin.0, it))
                });
                matches!(operation, Operation::Upsert(_) | Operation::Merge(..)) && copies.count() > 1
            };
            let (race, row) = race(&first.resolved, &second.resolved, is_duplicate)?;
            Some(Anomaly { race, writes: [first.event.requested, second.event.requested], row: row.clone() })
        };
        concurrent.filter_map(anomaly).collect()
    }

    /// Identities that may have several rows: those that an insert added without looking.
    pub fn may_repeat(&self) -> BTreeSet<RowId> {
        self.entries.iter().flat_map(|entry| entry.resolved.unchecked.iter().cloned()).collect()
    }

    /// The requested times of the writes that had completed by then and that no restore had undone.
    pub fn committed(&self, completed: Time) -> BTreeSet<Time> {
        let writes = standing(self.prefix(completed)).into_iter().filter(|entry| entry.event.is_write());
        writes.map(|entry| entry.event.requested).collect()
    }

    pub(super) fn prefix(&self, completed: Time) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.event.completed <= completed)]
    }

    pub(super) fn cells_at(&self, completed: Time) -> &Cells {
        static EMPTY: Cells = Cells(std::collections::BTreeMap::new());
        self.prefix(completed).last().map_or(&EMPTY, |entry| &entry.after)
    }

    /// The state had only those of the `standing` entries happened that `keep` accepts.
    pub(super) fn replay(&self, entries: &[Entry], keep: impl Fn(&Event) -> bool) -> Cells {
        let mut cells = Cells::default();
        for entry in standing(entries).into_iter().filter(|entry| keep(&entry.event)) {
            cells.apply(self.config.merge_mode, &entry.resolved.effects);
        }
        cells
    }

    fn append(&mut self, event: Event) {
        let Event { requested, completed, .. } = event;
        let mut after = self.cells_at(Time::MAX).clone();
        let on_each = |keys: &BTreeSet<RowId>, effect: Effect| {
            // Also on rows that were replaced meanwhile, which a restore or a query of the past brings back.
            let meanwhile = &self.entries[self.prefix(requested).len().saturating_sub(1)..];
            let cells = meanwhile.iter().flat_map(|entry| entry.after.0.keys()).filter(|id| keys.contains(&id.row));
            let cells = BTreeSet::from_iter(cells).into_iter();
            Resolved { effects: cells.map(|id| (id.clone(), effect.clone())).collect(), ..Resolved::default() }
        };
        let resolved = match &event.change {
            &Change::Write { snapshot, ref operation, ref folded, forgets_deletes } => {
                let (config, seen, out) = (self.config, self.cells_at(snapshot), Resolved::default());
                let keeps_deletes =
                    !forgets_deletes && config.table_type == TableType::MergeOnRead && config.merge_mode.is_ordered();
                let timely = match operation {
                    Operation::Reinstate(to) => Some(self.overwrite_as_of(*to, snapshot)),
                    _ => config.remembers_deletes.then(|| {
                        config.without_late(operation, standing(&self.entries).into_iter().map(|entry| &entry.event))
                    }),
                };
                let write = Write { config, seen, snapshot, requested, completed, folded, keeps_deletes, out };
                write.resolve(timely.as_ref().unwrap_or(operation))
            }
            Change::Compact { folded } => on_each(folded, Effect::Fold(requested)),
            Change::CompactLogs { merged } => on_each(merged, Effect::MergeLogs(requested)),
            Change::Clean { .. } | Change::Savepoint { .. } => Resolved::default(),
            Change::Restore { to } => {
                after = self.replay(&self.entries, |event| event.requested <= *to);
                Resolved::default()
            }
        };
        after.apply(self.config.merge_mode, &resolved.effects);
        self.entries.push(Entry { event, resolved, after });
    }
}

/// The entries that no restore among them has undone.
fn standing(entries: &[Entry]) -> Vec<&Entry> {
    let mut standing: Vec<&Entry> = Vec::new();
    for entry in entries {
        match entry.event.change {
            Change::Restore { to } => standing.retain(|earlier| earlier.event.requested <= to),
            _ => standing.push(entry),
        }
    }
    standing
}

fn race<'a>(
    first: &'a Resolved,
    second: &'a Resolved,
    is_duplicate: impl Fn(&RowId) -> bool,
) -> Option<(Race, &'a RowId)> {
    let overwritten = |by: &Resolved, other: &'a Resolved| {
        other.changed.iter().map(|cell| &cell.row).find(|row| by.replaced.covers(&row.partition))
    };
    if let Some(cell) = first.changed.intersection(&second.changed).next() {
        return Some((Race::LostUpdate, &cell.row));
    }
    if let Some(row) = first.inserted.intersection(&second.inserted).find(|identity| is_duplicate(identity)) {
        return Some((Race::InsertedTwice, row));
    }
    overwritten(first, second).or_else(|| overwritten(second, first)).map(|row| (Race::Overwritten, row))
}
