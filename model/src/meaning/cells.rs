//! The state of a table between events: one cell for each copy of a row.

use std::collections::BTreeMap;

use crate::merge::{MergeMode, Version};
use crate::{Row, RowId, Time};

/// Inserts may duplicate a key, so a copy is also named by the write and the input position that made it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CellId {
    pub row: RowId,
    pub origin: (Time, usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Logged {
    pub requested: Time,
    pub completed: Time,
    pub version: Version,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Cell {
    pub base: Option<Row>,
    /// In order of requested time.
    pub logs: Vec<Logged>,
}

impl Cell {
    pub fn merged(&self, mode: MergeMode) -> Option<Version> {
        mode.merge(self.base.as_ref(), self.logs.iter().map(|log| &log.version), &|time| self.completion(time))
    }

    pub fn visible(&self, mode: MergeMode) -> Option<Row> {
        self.merged(mode)?.row().cloned()
    }

    fn completion(&self, requested: Time) -> Option<Time> {
        self.logs.iter().find(|log| log.requested == requested).map(|log| log.completed)
    }

    fn add(&mut self, log: Logged) {
        let place = self.logs.partition_point(|earlier| earlier.requested <= log.requested);
        self.logs.insert(place, log);
    }

    fn take_logs(&mut self, before: Time) -> Vec<Logged> {
        self.logs.extract_if(.., |log| log.completed < before).collect()
    }
}

/// What an event does to one cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Effect {
    /// The cell holds this base row, or nothing, and no logs.
    Set(Option<Row>),
    Log(Logged),
    /// The logs that completed before this time go into the base row.
    Fold(Time),
    /// The logs that completed before this time become one, in the place of the last.
    MergeLogs(Time),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Cells(pub BTreeMap<CellId, Cell>);

impl Cells {
    pub fn apply(&mut self, mode: MergeMode, effects: &[(CellId, Effect)]) {
        for (id, effect) in effects {
            let cell = self.0.entry(id.clone()).or_default();
            match effect {
                Effect::Set(row) => *cell = Cell { base: row.clone(), logs: Vec::new() },
                Effect::Log(log) => cell.add(log.clone()),
                Effect::Fold(before) => {
                    let logs = cell.take_logs(*before);
                    cell.base = Cell { base: cell.base.take(), logs }.visible(mode);
                }
                Effect::MergeLogs(before) => {
                    let taken = Cell { base: None, logs: cell.take_logs(*before) };
                    if let (Some(last), Some(version)) = (taken.logs.last(), taken.merged(mode)) {
                        cell.add(Logged { version, ..last.clone() });
                    }
                }
            }
            if *cell == Cell::default() {
                self.0.remove(id);
            }
        }
    }

    /// Every live row, sorted.
    pub fn rows(&self, mode: MergeMode) -> Vec<Row> {
        let mut rows: Vec<Row> = self.0.values().filter_map(|cell| cell.visible(mode)).collect();
        rows.sort();
        rows
    }
}
