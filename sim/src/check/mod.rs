//! The judge, who compares a run with the model. It sees storage and clients, and never which rules are on.
//!
//! Storage is the truth about what committed: when a completed instant appears, the operation that made it joins the
//! model's history. What clients are told, and what they read, must then agree with that history.

mod aborts;
mod attempts;
mod backlog;
mod calls;
mod cells;
mod failure;
mod hbase;
mod hudi;
mod latent;
#[cfg(all(feature = "gate", unix))]
mod outside;
mod policy;
mod promises;
mod reads;
mod removal;
mod returns;
mod salvage;
mod storage;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use drawstring_model::meaning::{History, Isolation, Moment, Query};
use drawstring_model::stored::{self, Group, Instant};
use drawstring_model::{Row, Time};
use drawstring_oracle::Lifter;

use self::aborts::Struck;
pub use self::failure::{Check, Failure, Finding, WrongRead};
use self::policy::Policy;
pub(crate) use self::storage::Change;
use crate::Rule;
use crate::client::Notes;
use crate::rows::{Evolution, Shape, VALUE};
use crate::run::{Going, Stop, Tally};
use crate::schedule::{Fault, InputRow, Keys, Operation, Read, Service, Setup, Write, WriteKind};
use crate::world::{Lane, Request, Shared};

/// An operation that has been invoked and has not returned.
struct Call {
    number: u64,
    operation: Operation,
    query: Option<Query>,
    /// The commit or savepoint that a service is about.
    target: Option<Time>,
    notes: Shared<Notes>,
    /// Each state of the timeline since the invocation.
    moments: Vec<Moment>,
    /// Each state of the table since then.
    states: Vec<Arc<stored::Table>>,
    /// For each commit that was the newest in that time, by its completion, the last moment at which it was.
    checkpoints: BTreeMap<Time, Time>,
    /// The instants that were pending at some time since then, in their latest state.
    concurrent: BTreeMap<Time, Instant>,
    /// The file groups that it tried to write to.
    groups: BTreeSet<Group>,
    suffered: BTreeSet<(Fault, Struck)>,
    /// Whether one of those was more than the lost reply to a conditional put, which a read settles.
    has_cause_to_fail: bool,
    was_paused: bool,
    /// The kinds of the operations that it overlapped with.
    met: BTreeSet<&'static str>,
    /// Whether it is Hudi's, and began during a rollback by name, to which no heartbeat shows its plan to be running.
    may_be_cancelled: bool,
    /// Whether anything but itself has changed the table meanwhile.
    is_disturbed: bool,
    /// Whether another has deleted a file of the metadata table meanwhile.
    met_metadata_clean: bool,
    /// Whether a write of Hudi's was pending at some time, with nothing to show that it had failed.
    met_unwatched_write: bool,
    /// The fewest commits that the table has been told to retain meanwhile.
    least_retained: usize,
    /// Whether commits that the history has were still on the timeline when it began.
    began_in_archival: bool,
    /// The pending plans that nobody had taken when it began.
    unclaimed: BTreeSet<Time>,
    /// For an erasure, the files of statistics and indexes that it found, and has not deleted.
    unerased: BTreeSet<String>,
    /// The table's properties and settings when it began.
    began_with: [Option<Bytes>; 2],
}

impl Call {
    fn is_alone(&self) -> bool {
        !self.is_disturbed && !self.was_paused && self.suffered.is_empty()
    }

    fn saw(&self, holds: impl Fn(&stored::Timeline) -> bool) -> bool {
        self.states.iter().any(|state| holds(&state.timeline))
    }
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
    /// Its checkpoint when a restore came, from which it reads once more.
    before_restore: Option<Time>,
    checkpoint: Time,
    delivered: Vec<Row>,
}

pub(crate) struct Judge {
    pub tally: Tally,
    setup: Setup,
    shape: Shape,
    lifter: Lifter,
    policy: Policy,
    table: Arc<stored::Table>,
    /// Data files that storage no longer holds, for the report.
    deleted: BTreeMap<stored::Name, stored::DataFile>,
    history: History,
    calls: Vec<Option<Call>>,
    /// For each actor, all that its services in the background have been through.
    backgrounds: Vec<Call>,
    invocations: u64,
    /// The lane of the request that is being served.
    lane: Lane,
    /// The rows that writes were given, by their values.
    inputs: BTreeMap<u32, Vec<(InputRow, Evolution)>>,
    attempts: BTreeMap<Time, Attempt>,
    /// The new instant that the record in the lease requests.
    recorded: Option<Time>,
    consumers: Vec<Consumer>,
    /// The limit of Hudi's protocol that left a stray file, if one did.
    stray: Option<Rule>,
    stray_paths: Vec<String>,
    /// The newest completion when the metadata table's indexes last changed.
    indexed_at: Time,
    /// The lines of the settings, since the first alteration.
    settings: Option<BTreeSet<String>>,
    /// Every timeline file that has ever existed.
    published: BTreeSet<String>,
    gone: returns::Gone,
    untouched: removal::Untouched,
    /// What changed the timeline since the last audit: a service by name, or else a write.
    unaudited: Option<Option<String>>,
    /// What the last audit read.
    audited: Vec<Row>,
    /// An instant that was published out of order, or a plan that takes too much. The run goes on, to show what harm comes of it.
    deferred: Option<Finding>,
    /// Whether faults have stopped and nothing is concurrent, so that no operation has a reason to fail.
    demands_success: bool,
    /// Whether anyone has set out to change the table's settings.
    is_altered: bool,
    /// Whether an erasure, and whether a change of columns, has been asked for. Anyone may publish what they decided.
    erases: bool,
    changes_columns: bool,
    /// Whether anyone has asked for an archival, which no clean need precede.
    is_archived_by_hand: bool,
    /// Whether no fault and no pause has happened yet.
    is_calm: bool,
    /// Whether a key has ever had two rows.
    has_repeats: bool,
    /// Files that are none of the table's.
    foreign: BTreeSet<String>,
    /// The archived instants that storage has forgotten.
    pruned: Vec<Instant>,
    /// Whether whoever has begun a plan is gone, and its heartbeat with it.
    are_runners_dead: bool,
    /// The instants that the actor which stands for Hudi has requested.
    by_hudi: BTreeSet<Time>,
}

impl Judge {
    pub fn new(setup: &Setup) -> Self {
        let shape = Shape::new(setup);
        Self {
            tally: Tally { runs: 1, ..Tally::default() },
            lifter: Lifter::new(Some(VALUE))
                .with_ordering(crate::rows::ORDERING)
                .with_fillable(shape.merging.fillable.clone(), setup.content.has_omitted_column),
            policy: Policy::of(setup),
            table: Arc::default(),
            deleted: BTreeMap::new(),
            history: History::new(shape.config),
            calls: setup.actors.iter().map(|_| None).collect(),
            backgrounds: Vec::new(),
            invocations: 0,
            lane: Lane::Main,
            inputs: BTreeMap::new(),
            attempts: BTreeMap::new(),
            recorded: None,
            consumers: vec![Consumer::default(); setup.actors.len()],
            stray: None,
            stray_paths: Vec::new(),
            indexed_at: 0,
            settings: None,
            gone: returns::Gone::default(),
            published: BTreeSet::new(),
            untouched: removal::Untouched::default(),
            unaudited: None,
            audited: Vec::new(),
            deferred: None,
            demands_success: false,
            is_altered: false,
            erases: false,
            changes_columns: false,
            is_archived_by_hand: false,
            is_calm: true,
            has_repeats: false,
            foreign: BTreeSet::new(),
            pruned: Vec::new(),
            are_runners_dead: false,
            by_hudi: BTreeSet::new(),
            setup: setup.clone(),
            shape,
        }
    }

    /// The operation of an actor, and its services in the background.
    fn work_of(&mut self, actor: usize) -> impl Iterator<Item = &mut Call> {
        self.calls[actor].iter_mut().chain(self.backgrounds.get_mut(actor))
    }

    pub fn suffer(&mut self, actor: usize, fault: Fault, request: Option<&Request>) {
        *self.tally.faults.entry(fault.to_string()).or_default() += 1;
        self.is_calm = false;
        if fault.kills() {
            self.tally.crashes += 1;
            self.calls[actor] = None;
        }
        let reads_back =
            !self.setup.actors[actor].is_hudi && request.is_some_and(|it| it.can_be_read_back(&self.setup));
        let is_harmless = fault == Fault::LostReply && reads_back;
        for call in self.work_of(actor) {
            call.suffered.insert((fault, Struck::at(request.and_then(Request::path))));
            call.has_cause_to_fail |= !is_harmless;
        }
    }

    pub fn pause(&mut self, actor: usize) {
        self.is_calm = false;
        self.work_of(actor).for_each(|call| call.was_paused = true);
    }

    pub fn serves(&mut self, lane: Lane) {
        self.lane = lane;
    }

    pub fn add_foreign(&mut self, path: &str) {
        self.foreign.insert(path.to_owned());
    }

    pub fn is_foreign(&self, path: &str) -> bool {
        self.foreign.contains(path)
    }

    pub fn demand_success(&mut self) {
        self.demands_success = true;
    }

    /// Nobody recovers a table by hand while its writers can go on. This updates stored keys, once the dead have expired.
    pub fn write_before_recovery(&mut self) -> Option<Operation> {
        let is_begun = |plan: &Instant| plan.state == stored::State::Inflight;
        let is_due = self.table.timeline.of(stored::Action::Clustering).any(is_begun);
        self.are_runners_dead = is_due && self.setup.keys != Keys::Keyless && !self.setup.has_hudi();
        let latest: BTreeMap<_, _> = self.inputs.values().flatten().map(|(row, _)| (row.key, *row)).collect();
        let rows = latest.into_values().zip(999_000..).map(|(row, value)| InputRow { value, deleted: false, ..row });
        let write = self.with_all_columns(Write::new(WriteKind::Upsert, rows.take(4).collect()));
        self.are_runners_dead.then_some(Operation::Write(write))
    }

    /// Gives a write every column that the table may have gained, unless nulls stand for those that it lacks.
    fn with_all_columns(&self, mut write: Write) -> Write {
        for (_, evolution) in self.inputs.values().flatten().filter(|_| !self.setup.fills_missing_columns()) {
            write.adds_column |= evolution.adds_column;
            write.widens |= evolution.widens;
        }
        write
    }

    /// A recovery, and what the table must then still be able to do.
    pub fn closing_operations(&self) -> Vec<Operation> {
        let kind = if self.setup.keys == Keys::Keyless { WriteKind::Insert } else { WriteKind::Upsert };
        let row = InputRow { key: 9999, partition: 0, ordering: 0, value: 999_999, deleted: false };
        let check = self.setup.has_metadata_table().then_some(Operation::Service(Service::CheckMetadata));
        let write = Operation::Write(self.with_all_columns(Write::new(kind, vec![row])));
        let recover = Operation::Service(Service::Recover);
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
        let mut table = Arc::unwrap_or_clone(self.table);
        table.files.append(&mut self.deleted);
        (self.tally, table, deleted)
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
        self.conclude(Failure { findings: vec![finding.into()], ..Failure::default() }, limit)
    }
}
