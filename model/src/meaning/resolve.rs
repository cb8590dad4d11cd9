//! What a write does, decided from its snapshot alone.

use std::collections::{BTreeMap, BTreeSet};

use super::cells::{CellId, Cells, Effect, Logged};
use super::event::{Clause, Config, Control, KeyScope, Operation, TableType};
use crate::merge::Version;
use crate::{Record, Row, RowId, Time, Value};

/// The effects of an event, and what it would be a race to do at the same time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Resolved {
    pub effects: Vec<(CellId, Effect)>,
    /// Cells whose visible row changed.
    pub changed: BTreeSet<CellId>,
    /// Identities that got a new copy, or an ordered delete in place of one.
    pub inserted: BTreeSet<RowId>,
    /// Identities that got a copy without being looked up, which may thus have several.
    pub unchecked: BTreeSet<RowId>,
    pub replaced: Replaced,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Replaced {
    #[default]
    Nothing,
    Partitions(BTreeSet<Value>),
    Table,
}

impl Replaced {
    pub fn covers(&self, partition: &Value) -> bool {
        match self {
            Self::Nothing => false,
            Self::Partitions(partitions) => partitions.contains(partition),
            Self::Table => true,
        }
    }
}

impl Config {
    /// M5: for each identity without a row, the greatest ordering value among its tombstones. A record must reach that.
    pub fn barriers(self, versions: Vec<(RowId, Version)>) -> BTreeMap<RowId, Value> {
        let (mut barriers, mut live) = (BTreeMap::new(), BTreeSet::new());
        for (id, version) in versions {
            match (self.key_scope.identity(&id), version) {
                (id, Version::Live(_)) => _ = live.insert(id),
                (id, Version::Tombstone(Some(ordering))) if barriers.get(&id) < Some(&ordering) => {
                    barriers.insert(id, ordering);
                }
                _ => {}
            }
        }
        barriers.retain(|id, _| !live.contains(id));
        barriers
    }
}

pub(super) struct Write<'a> {
    pub config: Config,
    pub seen: &'a Cells,
    pub snapshot: Time,
    pub requested: Time,
    pub completed: Time,
    pub folded: &'a BTreeSet<RowId>,
    /// Whether an ordered delete holds off older rows until a service folds it (M5).
    pub keeps_deletes: bool,
    pub out: Resolved,
}

impl Write<'_> {
    pub fn resolve(mut self, operation: &Operation) -> Resolved {
        let (seen, keys) = (self.seen, self.folded);
        let folded = seen.0.iter().filter(|(id, cell)| !cell.logs.is_empty() && keys.contains(&id.row));
        for (id, cell) in folded {
            self.out.effects.push((id.clone(), Effect::Fold(self.snapshot.saturating_add(1))));
            if let Some(kept) = cell.merged(self.config.merge_mode).filter(|version| self.keeps(version)) {
                self.log(id.clone(), kept);
            }
        }
        match operation {
            Operation::Upsert(records) => self.upsert(records),
            Operation::Insert(records) => self.insert(records),
            Operation::Delete(ids) => self.upsert(&ids.iter().cloned().map(Record::delete).collect::<Vec<_>>()),
            Operation::DeleteWhere(filter) => {
                let (doomed, others): (Vec<_>, Vec<_>) =
                    self.seen.rows(self.config.merge_mode).into_iter().partition(|row| filter.matches(row));
                let scope = self.config.key_scope;
                let keys: BTreeSet<_> = doomed.iter().map(|row| scope.identity(&row.id)).collect();
                match others.iter().any(|row| keys.contains(&scope.identity(&row.id))) {
                    true => self.merge(&[], &[Clause::DeleteUnmatched(filter.clone())]),
                    false => self.upsert(&doomed.into_iter().map(|row| Record::delete(row.id)).collect::<Vec<_>>()),
                }
            }
            Operation::Overwrite(records) => {
                self.replace(Replaced::Partitions(records.iter().map(|r| r.id().partition.clone()).collect()));
                self.insert(records);
            }
            Operation::OverwriteTable(records) => {
                self.replace(Replaced::Table);
                self.insert(records);
            }
            Operation::DropPartitions(names) => self.replace(Replaced::Partitions(names.iter().cloned().collect())),
            Operation::Merge(source, clauses) => self.merge(source, clauses),
            Operation::Reinstate(_) => unreachable!("the history turns it into an overwrite"),
        }
        self.out
    }

    fn merge(&mut self, source: &[Record], clauses: &[Clause]) {
        let (Config { merge_mode, key_scope, .. }, written) = (self.config, self.requested);
        let meets = |record: &Record, id: &RowId| key_scope.identity(record.id()) == key_scope.identity(id);
        let mut unmatched = source.to_vec();
        for (id, row) in self.seen.0.iter().filter_map(|(id, cell)| Some((id, cell.visible(merge_mode)?))) {
            let partner = source.iter().find(|record| meets(record, &id.row));
            unmatched.retain(|record| !meets(record, &id.row));
            let successor = |clause: &Clause| match (clause, partner) {
                (Clause::UpdateMatched, Some(record)) => Some(Version::of(record, &id.row, written).row().cloned()),
                (Clause::DeleteMatched(filter), Some(_)) if filter.as_ref().is_none_or(|it| it.matches(&row)) => {
                    Some(None)
                }
                (Clause::UpdateUnmatched(filter), None) if filter.matches(&row) => {
                    Some(Some(Row { written, ..row.clone() }))
                }
                (Clause::DeleteUnmatched(filter), None) if filter.matches(&row) => Some(None),
                _ => None,
            };
            if let Some(successor) = clauses.iter().find_map(successor) {
                self.out.changed.insert(id.clone());
                self.out.effects.push((id.clone(), Effect::Set(successor)));
            }
        }
        for (position, record) in unmatched.iter().enumerate().filter(|_| clauses.contains(&Clause::Insert)) {
            let tombstones = self.seen.0.keys().filter(|id| id.row == *record.id());
            self.out.effects.extend(tombstones.map(|id| (id.clone(), Effect::Set(None))));
            self.create(record, position);
        }
    }

    fn replace(&mut self, replaced: Replaced) {
        for (id, cell) in self.seen.0.iter().filter(|(id, _)| replaced.covers(&id.row.partition)) {
            self.out.effects.push((id.clone(), Effect::Set(None)));
            if cell.visible(self.config.merge_mode).is_some() {
                self.out.changed.insert(id.clone());
            }
        }
        self.out.replaced = replaced;
    }

    fn insert(&mut self, records: &[Record]) {
        for (position, record) in records.iter().enumerate().filter(|(_, r)| matches!(r, Record::Put { .. })) {
            if self.config.control == Control::NonBlocking {
                self.append_blindly(record);
            } else {
                self.out.unchecked.insert(self.config.key_scope.identity(record.id()));
                self.create(record, position);
            }
        }
    }

    fn upsert(&mut self, records: &[Record]) {
        for (position, record) in self.config.combine(records).iter().enumerate() {
            match self.config.control {
                Control::NonBlocking => self.append_blindly(record),
                Control::Optimistic => self.upsert_one(record, position),
            }
        }
    }

    fn upsert_one(&mut self, record: &Record, position: usize) {
        let Config { merge_mode, key_scope, .. } = self.config;
        let same_row =
            |id: &RowId| id.key == record.id().key && (key_scope != KeyScope::Partition || id == record.id());
        let copies = self.seen.0.iter().filter(|(id, _)| same_row(&id.row));
        let (live, dead): (Vec<_>, Vec<_>) = copies
            .filter_map(|(id, cell)| Some((id, cell.merged(merge_mode)?)))
            .partition(|(_, version)| version.row().is_some());
        let is_put = matches!(record, Record::Put { .. });
        if live.is_empty() {
            let incoming = Version::of(record, record.id(), self.requested);
            let holds_off = |tombstone: &Version| self.keeps(tombstone) && !merge_mode.replaces(tombstone, &incoming);
            match dead.iter().rfind(|(id, _)| id.row == *record.id()) {
                _ if dead.iter().any(|(_, tombstone)| holds_off(tombstone)) => {}
                Some((id, _)) if self.keeps(&incoming) => self.store((*id).clone(), incoming),
                None if self.keeps(&incoming) => {
                    self.out.inserted.insert(key_scope.identity(record.id()));
                    self.store(CellId { row: record.id().clone(), origin: (self.requested, position) }, incoming);
                }
                _ if !is_put => {}
                Some((id, tombstone)) => self.update(id, tombstone, incoming),
                None => self.create(record, position),
            }
            return;
        }
        let mut has_moved = false;
        for (id, current) in &live {
            let incoming = Version::of(record, &id.row, self.requested);
            if !is_put || key_scope != KeyScope::GlobalMoving || id.row == *record.id() {
                self.update(id, current, incoming);
            } else if merge_mode.replaces(current, &incoming) {
                self.update(id, current, Version::Tombstone(None));
                has_moved = true;
            }
        }
        if has_moved && live.iter().all(|(id, _)| id.row != *record.id()) {
            // As any later row does, it takes the place of the tombstone that its key has there.
            match dead.iter().rfind(|(id, tombstone)| id.row == *record.id() && self.keeps(tombstone)) {
                Some((id, _)) => self.put((*id).clone(), record),
                None => self.create(record, position),
            }
        }
    }

    /// A tombstone still holds off a lower ordering value in the very write that folds it.
    fn update(&mut self, id: &CellId, current: &Version, incoming: Version) {
        let is_logged_as_row = self.config.is_changelog && !self.writes_base(&id.row);
        let incoming = match (incoming, current.row()) {
            (Version::Tombstone(None), Some(row)) if is_logged_as_row => Version::Tombstone(Some(row.ordering.clone())),
            (incoming, _) => incoming,
        };
        let merged = self.config.merge_mode.meet(current, &incoming);
        let changes = self.config.merge_mode.replaces(current, &incoming) || merged != *current;
        if changes {
            self.out.changed.insert(id.clone());
            if current.row().is_none() {
                self.out.inserted.insert(self.config.key_scope.identity(&id.row));
            }
        }
        // In a log, a loser would fill the gaps of the next record ahead of the base row (M6).
        let is_late = !self.config.merge_mode.replaces(current, &incoming);
        if !(self.writes_base(&id.row) || (is_late && incoming.row().is_some_and(|row| !row.fillable.is_empty()))) {
            self.store(id.clone(), incoming);
        } else if changes {
            self.store(id.clone(), merged);
        }
    }

    fn create(&mut self, record: &Record, position: usize) {
        self.put(CellId { row: record.id().clone(), origin: (self.requested, position) }, record);
    }

    fn put(&mut self, id: CellId, record: &Record) {
        self.out.inserted.insert(self.config.key_scope.identity(record.id()));
        self.out.changed.insert(id.clone());
        self.store(id, Version::of(record, record.id(), self.requested));
    }

    /// Without a look-up a key has one cell, and even the delete of an absent key leaves a tombstone.
    fn append_blindly(&mut self, record: &Record) {
        let id = CellId { row: record.id().clone(), origin: (0, 0) };
        self.store(id, Version::of(record, record.id(), self.requested));
    }

    fn writes_base(&self, id: &RowId) -> bool {
        self.config.table_type == TableType::CopyOnWrite || self.folded.contains(id)
    }

    fn keeps(&self, version: &Version) -> bool {
        self.keeps_deletes && matches!(version, Version::Tombstone(Some(_)))
    }

    fn store(&mut self, id: CellId, version: Version) {
        let writes_base = self.writes_base(&id.row);
        if writes_base {
            self.out.effects.push((id.clone(), Effect::Set(version.row().cloned())));
        }
        if !writes_base || self.keeps(&version) {
            self.log(id, version);
        }
    }

    fn log(&mut self, id: CellId, version: Version) {
        let logged = Logged { requested: self.requested, completed: self.completed, version };
        self.out.effects.push((id, Effect::Log(logged)));
    }
}
