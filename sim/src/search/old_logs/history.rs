//! What happens to one log of version 6, which every write appends to, failed ones too.

use std::collections::BTreeMap;
use std::fmt;

use drawstring_model::Time;
use drawstring_oracle::conform::trace::{Feature, File, FileState, Instant, InstantKind, InstantState, Row, Stored};
use fastrand::Rng;

const PARTITION: &str = "p";
const KEYS: u8 = 4;
/// When the base file is written. Each step takes one tick more.
const LOADED: Time = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Upsert(u8),
    Delete(u8),
    /// Appends an upsert of this key and a delete of the first, in two blocks, and never commits.
    Fail {
        key: u8,
        torn_at: Option<usize>,
    },
    /// Rolls back the oldest failed write, however much has been appended since.
    RollBack,
    /// Archives every commit but the newest, if no write is pending.
    Archive,
}

impl Step {
    pub fn random_history(rng: &mut Rng) -> Vec<Self> {
        let length = rng.u8(1..12);
        let step = |_| match rng.u8(..10) {
            0..3 => Self::Upsert(rng.u8(..KEYS)),
            3 => Self::Delete(rng.u8(..KEYS)),
            4..6 => Self::Fail { key: rng.u8(..KEYS), torn_at: rng.bool().then(|| rng.u16(..).into()) },
            6..8 => Self::RollBack,
            _ => Self::Archive,
        };
        (0..length).map(step).collect()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Upsert(key) => write!(f, "A write upserts {}, and commits.", key_text(key)),
            Self::Delete(key) => write!(f, "A write deletes {}, and commits.", key_text(key)),
            Self::Fail { key, torn_at } => {
                let when = if torn_at.is_some() { "with only part of that appended" } else { "before it commits" };
                write!(f, "A write upserts {} and deletes {}, and dies {when}.", key_text(key), key_text(0))
            }
            Self::RollBack => f.write_str("A rollback appends a command that cancels the oldest dead write."),
            Self::Archive => f.write_str("Every commit but the newest is archived."),
        }
    }
}

/// A block's magic inside a value must not pass for the start of a block.
fn key_text(key: u8) -> String {
    format!("#HUDI#{key}")
}

/// The table that some steps leave.
pub(super) struct History {
    pub stored: Stored,
    /// Each live key, with the time of its last committed write, which is also its value.
    pub expected: BTreeMap<String, i64>,
    /// The times of the writes that never committed.
    pub failed: Vec<i64>,
}

impl History {
    pub fn of(steps: &[Step]) -> Self {
        let stored = Stored { partition: PARTITION.into(), features: [Feature::Version6].into(), ..Stored::default() };
        let mut history = Self { stored, expected: BTreeMap::new(), failed: Vec::new() };
        history.commit(File { t: LOADED, rows: vec![upsert(0, LOADED)], ..File::default() });
        (LOADED + 1..).zip(steps).for_each(|(time, step)| history.take(*step, time));
        history
    }

    fn take(&mut self, step: Step, t: Time) {
        let log = |rows| File { t, log: true, previous: LOADED, rows, ..File::default() };
        let timeline = &mut self.stored.timeline;
        let oldest_pending = timeline.iter().position(|instant| instant.state == InstantState::Inflight);
        match (step, oldest_pending) {
            (Step::Upsert(key), _) => self.commit(log(vec![upsert(key, t)])),
            (Step::Delete(key), _) => self.commit(log(vec![delete(key)])),
            (Step::Fail { key, torn_at }, _) => {
                let state = if torn_at.is_some() { FileState::Torn } else { FileState::Whole };
                self.stored.files.push(File { state, torn_at, ..log(vec![upsert(key, t), delete(0)]) });
                timeline.push(pending_write(t));
                self.failed.push(t as i64);
            }
            (Step::RollBack, Some(position)) => {
                self.stored.files.push(File { cancels: Some(timeline.remove(position).t), ..log(Vec::new()) });
            }
            (Step::Archive, None) => {
                timeline.iter_mut().rev().skip(1).for_each(|instant| instant.state = InstantState::Archived);
            }
            (Step::RollBack, None) | (Step::Archive, Some(_)) => {}
        }
    }

    fn commit(&mut self, file: File) {
        for Row(_, key, _, value) in &file.rows {
            match value {
                Some(value) => self.expected.insert(key.clone(), *value),
                None => self.expected.remove(key),
            };
        }
        let (state, wrote) = (InstantState::Completed, vec![self.stored.files.len()]);
        self.stored.timeline.push(Instant { state, c: Some(file.t), wrote, ..pending_write(file.t) });
        self.stored.files.push(file);
    }
}

fn upsert(key: u8, time: Time) -> Row {
    Row(PARTITION.into(), key_text(key), Some(time as i64), Some(time as i64))
}

fn delete(key: u8) -> Row {
    Row(PARTITION.into(), key_text(key), None, None)
}

fn pending_write(t: Time) -> Instant {
    let (action, state) = (InstantKind::Write, InstantState::Inflight);
    Instant { t, action, state, c: None, wrote: vec![], names: vec![], replaced: vec![], target: None }
}
