//! Judging what clients are told.

use drawstring::{Commit, ErrorKind};
use drawstring_model::meaning::{Control, Moment, Query, TableType};
use drawstring_model::stored::{Action, State};
use drawstring_model::{Invariant, Time};
use drawstring_oracle::time_of;

use super::{Call, Check, Consumer, Judge};
use crate::client::{Job, Notes, Outcome};
use crate::run::Going;
use crate::schedule::{Operation, Read, Service, Way, Write, WriteKind};
use crate::world::{Files, Shared, path};

impl Judge {
    /// Notes an invocation, and turns its relative times into instants.
    pub fn invoke(&mut self, actor: usize, mut operation: Operation, files: &Files) -> Job {
        if let Operation::Write(Write { kind: WriteKind::Reinstate { back, to }, .. }) = &mut operation {
            *to = at(&self.writes(), *back).map_or(0, |(requested, _)| requested);
        }
        let mut call = self.new_call(operation.clone(), files);
        let job = match operation {
            Operation::Write(write) => {
                self.note_write(&write, &mut call);
                Job::Write(write, call.notes.clone())
            }
            Operation::Read(Read::SnapshotInTasks) => Job::QueryInTasks,
            Operation::Read(read) => Job::Query(self.query(actor, read)),
            Operation::Question(question) => {
                let query = self.query(actor, question.read);
                Job::Question(question, query)
            }
            Operation::Service(service) => Job::Service(service, self.target(service)),
        };
        match job {
            Job::Query(query) | Job::Question(_, query) => call.query = Some(query),
            Job::QueryInTasks => call.query = Some(Query::Snapshot),
            Job::Service(_, target) => call.target = target,
            Job::Write(Write { kind: WriteKind::Reinstate { to, .. }, .. }, _) => call.target = Some(to),
            Job::Write(..) | Job::Inspection => {}
        }
        self.is_altered |= call.operation.kind() == "alter";
        self.erases |= call.operation.kind() == "erase";
        self.changes_columns |=
            matches!(call.operation, Operation::Service(Service::WidenColumn | Service::ShiftColumns));
        self.is_archived_by_hand |= matches!(call.operation, Operation::Service(Service::Archive | Service::Recover));
        let rolls_back_by_name = |call: &Call| matches!(call.operation, Operation::Service(Service::RollBackNewest));
        let is_hudi = |actor: usize| self.setup.actors.get(actor).is_some_and(|it| it.is_hudi);
        call.may_be_cancelled = is_hudi(actor) && self.calls.iter().flatten().any(rolls_back_by_name);
        for other in self.calls.iter_mut().flatten() {
            other.met.insert(call.operation.kind());
            call.met.insert(other.operation.kind());
        }
        self.calls[actor] = Some(call);
        job
    }

    pub(super) fn new_call(&mut self, operation: Operation, files: &Files) -> Call {
        self.invocations += 1;
        let pending = || self.table.timeline.pending();
        // A plan is cancelled from when its note appears.
        let is_unclaimed = |time: &Time| !files.contains(&path::heartbeat(*time)) && !self.gone.has_request_of(*time);
        Call {
            number: self.invocations,
            query: None,
            target: None,
            moments: vec![self.moment()],
            states: vec![self.table.clone()],
            checkpoints: [(self.checkpoint(), self.history.newest())].into(),
            concurrent: pending().map(|instant| (instant.requested, instant.clone())).collect(),
            groups: Default::default(),
            suffered: Default::default(),
            has_cause_to_fail: false,
            was_paused: false,
            met: Default::default(),
            may_be_cancelled: false,
            is_disturbed: false,
            began_in_archival: !self.is_archival_finished(files),
            met_metadata_clean: false,
            met_unwatched_write: self.has_unwatched_write(files),
            least_retained: self.policy.retained,
            unclaimed: pending()
                .filter(|it| it.state == State::Requested)
                .map(|it| it.requested)
                .filter(is_unclaimed)
                .collect(),
            unerased: match operation.kind() {
                "erase" => files
                    .iter()
                    .map(|(path, _)| path)
                    .filter(|it| path::indexes_values(it))
                    .map(str::to_owned)
                    .collect(),
                _ => Default::default(),
            },
            began_with: [path::PROPERTIES, path::SETTINGS].map(|path| files.get(path).cloned()),
            notes: Shared::<Notes>::default(),
            operation,
        }
    }

    fn note_write(&mut self, write: &Write, call: &mut Call) {
        for row in write.rows.iter().filter(|_| write.kind.has_rows()) {
            self.inputs.entry(row.value).or_default().push((*row, write.into()));
        }
        let is_transaction = write.way == Way::Direct && !write.retries;
        let back = write.unchanged_since.filter(|_| is_transaction);
        if let Some((_, since)) = back.and_then(|back| self.writes().into_iter().nth(back.into())) {
            call.notes.get().unchanged_since = Some(since);
            let later = self.table.timeline.of(Action::Write).filter(|other| other.completed() > Some(since));
            call.concurrent.extend(later.map(|other| (other.requested, other.clone())));
        }
    }

    /// The requested and completion times of the completed writes, newest first.
    pub(super) fn writes(&self) -> Vec<(Time, Time)> {
        self.table.timeline.of(Action::Write).rev().filter_map(|it| Some((it.requested, it.completed()?))).collect()
    }

    fn query(&mut self, actor: usize, read: Read) -> Query {
        let mut writes = self.writes();
        match read {
            Read::Snapshot | Read::SnapshotInTasks | Read::Ingested => Query::Snapshot,
            Read::ReadOptimized => Query::ReadOptimized,
            Read::AsOf { back } => at(&writes, back).map_or(Query::Snapshot, |(requested, _)| Query::AsOf(requested)),
            Read::AsOfInstant { back } => {
                let instant = self.table.timeline.iter().rev().nth(back.into());
                instant.map_or(Query::Snapshot, |instant| Query::AsOf(instant.requested))
            }
            Read::Incremental { back, writes: count } => {
                writes.sort_by_key(|(_, completed)| std::cmp::Reverse(*completed));
                let since = writes.get(usize::from(back) + usize::from(count)).map_or(0, |(_, completed)| *completed);
                Query::Incremental { since, until: at(&writes, back).map(|(_, until)| until) }
            }
            Read::Follow => {
                let Consumer { checkpoint, before_restore, .. } = &mut self.consumers[actor];
                Query::Incremental { since: before_restore.take().unwrap_or(*checkpoint), until: None }
            }
        }
    }

    fn target(&self, service: Service) -> Option<Time> {
        let mut savepoints = self.table.timeline.of(Action::Savepoint).map(|savepoint| savepoint.requested);
        match service {
            Service::Savepoint { back } | Service::RestoreCommit { back } => {
                at(&self.writes(), back).map(|(requested, _)| requested)
            }
            Service::RollBackNewest => {
                let pending = self.table.timeline.pending().filter(|it| it.action.is_commit());
                pending.map(|it| it.requested).max().filter(|time| !self.may_be_running_in_hudi(*time))
            }
            Service::Restore => savepoints.next_back(),
            _ => savepoints.next(),
        }
    }

    pub fn returned(&mut self, actor: usize, outcome: Outcome, files: &Files) -> Going {
        let Some(call) = self.calls[actor].take() else { return Ok(()) };
        self.check_transaction_read(&call)?;
        match outcome {
            Outcome::Answered(reading) => self.check_answer(actor, &call, reading),
            Outcome::Committed(commit) => {
                self.check_all_ingested(&call)?;
                self.check_committed(actor, &call, time_of(&commit.instant).unwrap_or(0))?;
                self.check_report(&call, &commit)?;
                if commit.warnings.is_empty() { self.check_upkeep_after_write(&call, files) } else { Ok(()) }
            }
            Outcome::Done => {
                self.check_all_ingested(&call)?;
                self.check_service_done(&call, files)
            }
            Outcome::Erased { is_whole } => self.check_erased(&call, is_whole),
            Outcome::Inspected(_) => self.inspected(outcome),
            Outcome::Unchanged => self.check_unchanged(actor, &call),
            Outcome::Aborted => self.check_aborted(actor, &call),
            Outcome::Differences(differences) if differences.is_empty() || call.read_damaged_bytes() => Ok(()),
            Outcome::Differences(differences) => {
                let detail =
                    format!("the metadata table is not that of the committed files: {}", differences.join("; "));
                self.fail(Invariant::NoDirty.broken(detail), self.stray)
            }
            Outcome::Failed(error) => {
                self.tally.conflicts += u64::from(error.kind() == ErrorKind::Conflict);
                self.tally.unknown_outcomes += u64::from(error.kind() == ErrorKind::UnknownOutcome);
                // An erasure has steps after its commit.
                if error.kind() != ErrorKind::UnknownOutcome && call.operation.kind() != "erase" {
                    self.check_aborted(actor, &call)?;
                }
                self.check_explained(actor, &call, &error)
            }
        }
    }

    /// What a writer is told of its commit. A row that goes to a log counts even if it loses there.
    fn check_report(&mut self, call: &Call, commit: &Commit) -> Going {
        let (Operation::Write(write), config) = (&call.operation, self.shape.config) else { return Ok(()) };
        let (requested, completed) = (time_of(&commit.instant), time_of(&commit.completion).unwrap_or(0));
        if !self.history.events().any(|event| (Some(event.requested), event.completed) == (requested, completed)) {
            let detail = format!("write {} was said to have completed at {completed}", commit.instant);
            return self.fail(Invariant::Clock.broken(detail), None);
        }
        if self.has_repeats || config.control == Control::NonBlocking {
            return Ok(());
        }
        let changes = self.history.changes(completed - 1, None, Moment::at(completed));
        let count =
            |sides| changes.iter().filter(|it| (it.before.is_some(), it.after.is_some()) == sides).count() as u64;
        let made =
            [count((false, true)), count((true, true)), if write.kind.replaces() { 0 } else { count((true, false)) }];
        let told = [commit.inserted, commit.updated, commit.deleted];
        let is_at_least = || told[0] == made[0] && told[1] >= made[1] && told[2] >= made[2];
        if told == made || (config.table_type == TableType::MergeOnRead && is_at_least()) {
            return Ok(());
        }
        let detail = format!("write {} inserted, updated and deleted {made:?} rows, but said {told:?}", commit.instant);
        self.fail(Invariant::Model.broken(detail), self.stray)
    }

    fn check_committed(&mut self, actor: usize, call: &Call, instant: Time) -> Going {
        let name = self.name(actor);
        let violation = if self.attempts.get(&instant).is_some_and(|attempt| attempt.call != call.number) {
            Invariant::Clock.broken(format!("{name} committed as {instant}, which another write had taken"))
        } else if !self.has_completed(instant) {
            Invariant::Durable.broken(format!("{name} was told that {instant} committed, but it has not completed"))
        } else {
            return Ok(());
        };
        self.fail(violation, None)
    }

    fn check_unchanged(&mut self, actor: usize, call: &Call) -> Going {
        let Operation::Write(write) = &call.operation else { return Ok(()) };
        let snapshot = call.notes.get().snapshot.unwrap_or(0);
        let operation = self.shape.meaning(write, self.history.snapshot_at(snapshot).iter());
        let is_right = match write.version {
            // A rival may have reached the version during the call.
            Some(version) => self.versions(snapshot).chain(self.versions(Time::MAX)).any(|it| it >= version),
            None => self.history.is_unchanged_by(snapshot, operation),
        };
        if is_right {
            return self.check_aborted(actor, call);
        }
        let detail = format!("{} was told that {write} changes nothing, but it does", self.name(actor));
        self.fail(Invariant::Durable.broken(detail), self.stray)
    }

    pub(super) fn check_aborted(&mut self, actor: usize, call: &Call) -> Going {
        let own = self.attempts.iter_mut().filter(|(_, attempt)| attempt.call == call.number);
        let times: Vec<Time> = own.map(|(time, attempt)| (attempt.is_aborted = true, *time).1).collect();
        if let Some(left) = times.iter().find(|time| self.table.timeline.get(**time).is_some_and(|it| it.is_pending()))
            && self.is_calm
            && call.met.is_empty()
        {
            return self.fail(Check::Tidy.finding(format!("write {left} was given up, but is still pending")), None);
        }
        let Some(time) = times.into_iter().find(|time| self.has_completed(*time)) else { return Ok(()) };
        let detail = format!("{} was told that write {time} had aborted, but it has completed", self.name(actor));
        self.fail(Invariant::NoDirty.broken(detail), None)
    }

    pub(super) fn has_completed(&self, write: Time) -> bool {
        self.history.events().any(|event| event.is_write() && event.requested == write)
    }
}

/// The write that is `back` before the newest, or else the oldest.
fn at(writes: &[(Time, Time)], back: u8) -> Option<(Time, Time)> {
    writes.get(usize::from(back)).or(writes.last()).copied()
}
