//! The judge, who compares a run with the model. It sees storage and clients, and never which rules are on.
//!
//! Storage is the truth about what committed: when a completed instant appears, the operation that made it joins the
//! model's history. What clients are told, and what they read, must then agree with that history.

mod aborts;
mod calls;
mod failure;
mod promises;
mod removal;
mod returns;
mod storage;

use std::collections::{BTreeMap, BTreeSet};

use drawstring_model::meaning::{History, Isolation, Moment, Query};
use drawstring_model::stored::{self, Group, Instant};
use drawstring_model::{Row, Time};
use drawstring_oracle::Lifter;

pub use self::failure::{Check, Failure, Finding, WrongRead};
pub(crate) use self::storage::Change;
use crate::Rule;
use crate::client::{Notes, Shape, VALUE};
use crate::run::{Going, Stop, Tally};
use crate::schedule::{Fault, InputRow, Keys, Operation, Read, Service, Setup, Write, WriteKind};
use crate::world::Shared;

/// An operation that has been invoked and has not returned.
struct Call {
    number: u64,
    operation: Operation,
    query: Option<Query>,
    notes: Shared<Notes>,
    /// Each state of the timeline since the invocation.
    moments: Vec<Moment>,
    /// For each commit that was the newest in that time, by its completion, the last moment at which it was.
    checkpoints: BTreeMap<Time, Time>,
    /// The instants that were pending at some time since then, in their latest state.
    concurrent: BTreeMap<Time, Instant>,
    /// The file groups that it tried to write to.
    groups: BTreeSet<Group>,
    suffered: BTreeSet<Fault>,
    was_paused: bool,
}

/// The transaction behind an instant time.
struct Attempt {
    call: u64,
    write: Write,
    notes: Shared<Notes>,
    /// Whether its client was told that it can never appear.
    is_aborted: bool,
}

/// A chain of incremental reads.
#[derive(Clone, Default)]
struct Consumer {
    checkpoint: Time,
    delivered: Vec<Row>,
}

pub(crate) struct Judge {
    pub tally: Tally,
    setup: Setup,
    shape: Shape,
    lifter: Lifter,
    table: stored::Table,
    /// Data files that storage no longer holds, for the report.
    deleted: BTreeMap<stored::Name, stored::DataFile>,
    history: History,
    calls: Vec<Option<Call>>,
    invocations: u64,
    attempts: BTreeMap<Time, Attempt>,
    consumers: Vec<Consumer>,
    /// The limit of Hudi's protocol that left a stray file, if one did.
    stray: Option<Rule>,
    stray_paths: Vec<String>,
    /// Every timeline file that has ever existed.
    published: BTreeSet<String>,
    gone: returns::Gone,
    untouched: removal::Untouched,
    /// What changed the timeline since the last audit: a service by name, or else a write.
    unaudited: Option<Option<String>>,
    /// What the last audit read.
    audited: Vec<Row>,
    /// An instant that was published out of order. The run goes on, to show what harm comes of it.
    deferred: Option<Finding>,
    /// Whether faults have stopped and nothing is concurrent, so that no operation has a reason to fail.
    demands_success: bool,
    /// Whether anyone has set out to change the table's settings.
    is_altered: bool,
}

impl Judge {
    pub fn new(setup: &Setup) -> Self {
        let shape = Shape::new(setup);
        Self {
            tally: Tally { runs: 1, ..Tally::default() },
            lifter: Lifter::new(Some(VALUE)),
            table: stored::Table::default(),
            deleted: BTreeMap::new(),
            history: History::new(shape.config),
            calls: setup.actors.iter().map(|_| None).collect(),
            invocations: 0,
            attempts: BTreeMap::new(),
            consumers: vec![Consumer::default(); setup.actors.len()],
            stray: None,
            stray_paths: Vec::new(),
            gone: returns::Gone::default(),
            published: BTreeSet::new(),
            untouched: removal::Untouched::default(),
            unaudited: None,
            audited: Vec::new(),
            deferred: None,
            demands_success: false,
            is_altered: false,
            setup: setup.clone(),
            shape,
        }
    }

    pub fn suffer(&mut self, actor: usize, fault: Fault) {
        *self.tally.faults.entry(fault.to_string()).or_default() += 1;
        if fault.kills() {
            self.tally.crashes += 1;
            self.calls[actor] = None;
        }
        self.calls[actor].iter_mut().for_each(|call| _ = call.suffered.insert(fault));
    }

    pub fn pause(&mut self, actor: usize) {
        self.calls[actor].iter_mut().for_each(|call| call.was_paused = true);
    }

    pub fn demand_success(&mut self) {
        self.demands_success = true;
    }

    /// A recovery, and what the table must then still be able to do.
    pub fn closing_operations(&self) -> Vec<Operation> {
        let kind = if self.setup.keys == Keys::Keyless { WriteKind::Insert } else { WriteKind::Upsert };
        let row = InputRow { key: 9999, partition: 0, ordering: 0, value: 999_999, deleted: false };
        let check = self.setup.has_metadata_table().then_some(Operation::Service(Service::CheckMetadata));
        let (recover, write) = (Operation::Service(Service::Recover), Operation::Write(Write::new(kind, vec![row])));
        let all = [check.clone(), Some(recover), Some(write), Some(Operation::Read(Read::Snapshot)), check];
        all.into_iter().flatten().collect()
    }

    /// Fails a run that has a deferred finding, together with whatever else it has come to.
    pub fn raise_deferred(&mut self, going: Going) -> Going {
        let Some(finding) = self.deferred.take() else { return going };
        let mut failure = match going {
            Err(Stop::Failed(failure)) => failure,
            Err(Stop::Astray(_)) => return going,
            Ok(()) | Err(Stop::Limit(_) | Stop::Seen) => Box::default(),
        };
        failure.findings.insert(0, finding);
        Err(Stop::Failed(failure))
    }

    pub fn finish(mut self) -> (Tally, stored::Table, BTreeSet<stored::Name>) {
        self.deleted.retain(|name, _| !self.table.files.contains_key(name));
        let deleted = self.deleted.keys().cloned().collect();
        self.table.files.append(&mut self.deleted);
        (self.tally, self.table, deleted)
    }

    fn name(&self, actor: usize) -> &str {
        &self.setup.actors[actor].name
    }

    /// Ends the run if anything was found. Under `hudi` isolation, what `limit` accounts for is no failure.
    fn conclude(&mut self, failure: Failure, limit: Option<Rule>) -> Going {
        match limit.filter(|_| self.setup.isolation == Isolation::Hudi) {
            _ if failure.findings.is_empty() => Ok(()),
            Some(limit) => {
                *self.tally.limits.entry(limit.name().to_owned()).or_default() += 1;
                Err(Stop::Limit(limit.name()))
            }
            None => Err(Stop::Failed(Box::new(failure))),
        }
    }

    fn fail(&mut self, finding: impl Into<Finding>, limit: Option<Rule>) -> Going {
        self.conclude(Failure { findings: vec![finding.into()], read: None }, limit)
    }
}
