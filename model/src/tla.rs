//! A separate, smaller model: Hudi's copy-on-write protocol of specification version 5, with the switches of Jack
//! Vanlightly's TLA+ analysis. It has no completion times, table services or lock expiry, and a write has one key.
//!
//! It is written from that analysis's description, and shares nothing with the rest of the crate.

use std::collections::BTreeMap;

use serde::Serialize;
use stateright::{Checker, HasDiscoveries, Model, Property};

const WRITERS: usize = 2;
const KEYS: usize = 2;
const VALUES: u8 = 2;
const GROUPS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Locking {
    /// Under the table's lock, a writer aborts if its file group has a newer commit than the one that it merged.
    Optimistic,
    /// A writer locks its file group before it reads it.
    Pessimistic,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Switches {
    pub monotonic_times: bool,
    pub locking: Locking,
    pub key_conflict_check: bool,
    pub put_if_absent: bool,
    /// Names of instants and files also carry a unique number.
    pub salt: bool,
}

/// The twelve configurations of the analysis, each with whether reads are consistent under it.
pub fn configurations() -> [(Switches, bool); 12] {
    use Locking::{None, Optimistic, Pessimistic};
    [
        (true, Optimistic, true, false, false, true),
        (true, Pessimistic, true, false, false, true),
        (true, Optimistic, false, false, false, false),
        (true, Pessimistic, false, false, false, false),
        (true, None, true, false, false, false),
        (true, None, true, true, false, false),
        (false, Optimistic, true, false, false, false),
        (false, Pessimistic, true, false, false, false),
        (false, Optimistic, true, true, false, true),
        (false, Pessimistic, true, true, false, true),
        (false, Optimistic, true, false, true, true),
        (false, Pessimistic, true, false, true, true),
    ]
    .map(|(monotonic_times, locking, key_conflict_check, put_if_absent, salt, holds)| {
        (Switches { monotonic_times, locking, key_conflict_check, put_if_absent, salt }, holds)
    })
}

/// A timestamp and its salt.
type Stamp = (u8, u8);
/// The value of each key in one base file.
type File = [Option<u8>; KEYS];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    LookUp,
    Read,
    Write,
    UpdateIndex,
    Check,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Operation {
    phase: Phase,
    stamp: Stamp,
    key: usize,
    value: u8,
    group: usize,
    /// The commit whose file it merged into, and that file.
    merged: (Option<Stamp>, File),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    clock: u8,
    started: u8,
    writers: [Option<Operation>; WRITERS],
    requested: Vec<Stamp>,
    /// The file group that each completed instant wrote.
    completed: BTreeMap<Stamp, usize>,
    files: BTreeMap<(usize, Stamp), File>,
    index: [Option<usize>; KEYS],
    /// What was acknowledged: for each key, its values in order of timestamp and then of commit.
    acknowledged: [Vec<(Stamp, u8)>; KEYS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Start {
        writer: usize,
        key: usize,
        value: u8,
        ticks: bool,
    },
    /// `group` is where a key goes that the index lacks.
    Advance {
        writer: usize,
        group: usize,
    },
}

impl State {
    fn newest(&self, group: usize, at: Stamp) -> Option<Stamp> {
        self.completed.range(..=at).rev().find(|(_, written)| **written == group).map(|(stamp, _)| *stamp)
    }

    fn file(&self, group: usize, stamp: Option<Stamp>) -> File {
        stamp.and_then(|stamp| self.files.get(&(group, stamp))).copied().unwrap_or_default()
    }

    /// A read at any timestamp returns the last committed value of a key, once, and no other.
    fn reads_consistently(&self) -> bool {
        self.requested.iter().all(|&at| {
            (0..KEYS).all(|key| {
                let read = (0..GROUPS).filter_map(|group| self.file(group, self.newest(group, at))[key]);
                read.eq(self.acknowledged[key].iter().rfind(|(stamp, _)| *stamp <= at).map(|(_, value)| *value))
            })
        })
    }
}

struct Version5 {
    switches: Switches,
    operations: u8,
}

impl Version5 {
    /// Whether another writer holds the lock that `operation` needs for its next phase.
    fn is_blocked(&self, state: &State, writer: usize, operation: &Operation) -> bool {
        let mut others = (0..WRITERS).filter(|other| *other != writer).filter_map(|other| state.writers[other]);
        match (self.switches.locking, operation.phase) {
            (Locking::Optimistic, Phase::UpdateIndex) => {
                others.any(|o| matches!(o.phase, Phase::Check | Phase::Commit))
            }
            (Locking::Pessimistic, Phase::Read) => others
                .any(|other| other.group == operation.group && !matches!(other.phase, Phase::LookUp | Phase::Read)),
            _ => false,
        }
    }

    /// The operation after its next phase, or `None` once it has committed or aborted.
    fn advance(&self, state: &mut State, mut op: Operation, new_group: usize) -> Option<Operation> {
        let newest = state.newest(op.group, (u8::MAX, u8::MAX));
        op.phase = match op.phase {
            Phase::LookUp => {
                op.group = state.index[op.key].unwrap_or(new_group);
                Phase::Read
            }
            // A file named after our instant would be hidden by a newer one.
            Phase::Read if newest > Some(op.stamp) => return None,
            Phase::Read => {
                op.merged = (newest, state.file(op.group, newest));
                Phase::Write
            }
            Phase::Write => {
                op.merged.1[op.key] = Some(op.value);
                state.files.insert((op.group, op.stamp), op.merged.1);
                Phase::UpdateIndex
            }
            Phase::UpdateIndex => {
                if self.switches.key_conflict_check && state.index[op.key].is_some_and(|group| group != op.group) {
                    return None;
                }
                state.index[op.key] = Some(op.group);
                Phase::Check
            }
            Phase::Check if self.switches.locking == Locking::Optimistic && newest > op.merged.0 => return None,
            Phase::Check => Phase::Commit,
            Phase::Commit => {
                state.completed.insert(op.stamp, op.group);
                let values = &mut state.acknowledged[op.key];
                values.insert(values.partition_point(|(stamp, _)| *stamp <= op.stamp), (op.stamp, op.value));
                return None;
            }
        };
        Some(op)
    }
}

impl Model for Version5 {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State::default()]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        for (writer, operation) in state.writers.iter().enumerate() {
            match operation {
                Some(operation) if self.is_blocked(state, writer, operation) => {}
                Some(operation) => {
                    let choices = if operation.phase == Phase::LookUp { GROUPS } else { 1 };
                    steps.extend((0..choices).map(|group| Step::Advance { writer, group }));
                }
                None if state.started < self.operations => {
                    for ticks in [true, false].into_iter().filter(|ticks| *ticks || !self.switches.monotonic_times) {
                        let start = |key| (0..VALUES).map(move |value| Step::Start { writer, key, value, ticks });
                        steps.extend((0..KEYS).flat_map(start));
                    }
                }
                None => {}
            }
        }
    }

    fn next_state(&self, before: &State, step: Step) -> Option<State> {
        let mut state = before.clone();
        match step {
            Step::Start { writer, key, value, ticks } => {
                state.started += 1;
                state.clock += u8::from(ticks);
                let stamp = (state.clock, if self.switches.salt { state.started } else { 0 });
                // With put-if-absent, the second to request a name aborts before it writes any file.
                if !(self.switches.put_if_absent && state.requested.contains(&stamp)) {
                    state.requested.push(stamp);
                    let merged = Default::default();
                    state.writers[writer] =
                        Some(Operation { phase: Phase::LookUp, stamp, key, value, group: 0, merged });
                }
            }
            Step::Advance { writer, group } => {
                state.writers[writer] = self.advance(&mut state, before.writers[writer]?, group)
            }
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("ConsistentRead", |_, state: &State| state.reads_consistently())]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub switches: Switches,
    pub states: usize,
    /// Whether every read was consistent.
    pub holds: bool,
}

/// Searches every run of 2 writers, 2 keys, 2 values, 2 file groups and that many `operations`.
pub fn verdict(switches: Switches, operations: u8) -> Verdict {
    let checker =
        Version5 { switches, operations }.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    Verdict { switches, states: checker.unique_state_count(), holds: checker.discoveries().is_empty() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_operations_give_the_twelve_verdicts() {
        for (switches, holds) in configurations() {
            assert_eq!(verdict(switches, 2).holds, holds, "{switches:?}");
        }
    }
}
