//! Judging an implementation in another process. It tells less than the engine does: not where a transaction began,
//! nor a commit's time, nor a row's meta columns. Its services keep their own policies.

use drawstring::{Error, ErrorKind};
use drawstring_model::meaning::{Event, Moment, Query};
use drawstring_model::{Invariant, Row, Time};
use drawstring_oracle::Lifter;

use super::reads::candidates;
use super::{Call, Change, Check, Judge};
use crate::client::{Outcome, Reading};
use crate::run::{Going, Stop};
use crate::schedule::{Operation, Setup};
use crate::world::Files;
use crate::world::path::{InstantFile, Kind, State};

impl Judge {
    /// For a table with the columns of the conformance traces.
    pub fn of_outsiders(setup: &Setup) -> Self {
        let mut judge = Self::new(setup);
        judge.lifter = Lifter::new(Some("val")).with_ordering("ord");
        judge.shape.has_meta_columns = false;
        judge
    }

    pub fn invoke_outside(&mut self, actor: usize, operation: Operation, files: &Files) {
        self.invoke(actor, operation, files);
        self.calls[actor].iter().for_each(|call| call.notes.get().snapshot = Some(self.history.newest()));
    }

    pub fn has_pending(&self) -> bool {
        self.table.timeline.pending().next().is_some()
    }

    /// Once a rule is broken, a file that landed late before that no longer excuses a wrong row.
    pub fn forget_strays(&mut self) {
        self.stray = None;
    }

    pub fn observe_outside(&mut self, change: &Change, files: &Files) -> Going {
        if let Kind::Instant(InstantFile { requested, state: State::Completed(completed), .. }) = change.kind
            && change.is_put
        {
            self.infer_snapshot(requested, completed, files);
            // The late file of a write that completes after its rollback is no orphan.
            if self.attempts.contains_key(&requested) && self.table.timeline.rollbacks_of(requested).next().is_some() {
                self.forget_strays();
            }
        }
        let going = self.observe(change, files);
        self.deferred.take_if(|finding| finding.check == Check::Upkeep);
        let going = without_policy(self.raise_deferred(going));
        // A finding about policy ends `observe` before it has noted a removal and checked its order.
        if let (Kind::Instant(file), false) = (change.kind, change.is_put)
            && let Some(violation) = self.untouched.remove(file)
            && self.table.timeline.get(file.requested).is_some_and(|instant| instant.is_archived)
        {
            return going.and_then(|()| self.fail(violation, None));
        }
        going
    }

    /// A write may have begun with any state since its call. It gets the newest that accounts for the rows it left.
    fn infer_snapshot(&mut self, requested: Time, completed: Time, files: &Files) {
        let Some(attempt) = self.attempts.get(&requested) else { return };
        let table = self.lifter.lift(files.iter());
        let values = |rows: Vec<Row>| {
            let mut values = Vec::from_iter(rows.into_iter().map(|row| (row.id, row.payload)));
            values.sort();
            values
        };
        let stored = values(table.snapshot().unwrap_or_default());
        let first = attempt.notes.get().snapshot.unwrap_or(0);
        let later = self.history.events().map(|event| event.completed).filter(|time| *time > first);
        let states = Vec::from_iter(std::iter::once(first).chain(later));
        let fits = |snapshot: &&Time| {
            let (mut history, operation) = (self.history.clone(), self.shape.meaning(&attempt.write, [].iter()));
            let folded = table.folded(requested, **snapshot);
            history.record(Event::write(**snapshot, requested, completed, operation).folding(folded));
            values(history.snapshot()) == stored
        };
        let at_request = || states.iter().rfind(|time| **time < requested);
        attempt.notes.get().snapshot = states.iter().rfind(fits).or_else(at_request).copied();
    }

    /// A conflict says that a write can never appear. Any other error leaves that open.
    pub fn returned_outside(&mut self, actor: usize, outcome: &Outcome) -> Going {
        let Some(call) = self.calls[actor].take() else { return Ok(()) };
        match outcome {
            Outcome::Answered(reading) => self.check_snapshot_read(&call, reading),
            Outcome::Failed(error) if error.kind() == ErrorKind::Conflict => {
                self.tally.conflicts += 1;
                without_policy(self.check_aborted(actor, &call))
            }
            Outcome::Failed(error) => {
                self.tally.unknown_outcomes += u64::from(matches!(call.operation, Operation::Write(_)));
                self.check_error(&call, error)
            }
            _ => self.check_acknowledged(actor, &call),
        }
    }

    /// A fault, another process or an unfinished instant excuses any error, since the reasons are not told.
    fn check_error(&mut self, call: &Call, error: &Error) -> Going {
        let began_settled = call.states.first().is_none_or(|table| table.timeline.pending().next().is_none());
        if !(call.is_alone() && call.met.is_empty() && began_settled) {
            return Ok(());
        }
        self.fail(Check::Explained.finding(format!("{} fails, alone and with no fault: {error}", call.operation)), None)
    }

    fn check_acknowledged(&mut self, actor: usize, call: &Call) -> Going {
        let Operation::Write(write) = &call.operation else { return Ok(()) };
        let has_committed = self.attempts.iter().any(|(time, it)| it.call == call.number && self.has_completed(*time));
        let is_idle = |at: &Moment| self.history.is_unchanged_by(at.completed, self.shape.meaning(write, [].iter()));
        if has_committed || call.moments.iter().any(is_idle) {
            return Ok(());
        }
        let detail = format!("{} was told that {write} had committed, but it has not completed", self.name(actor));
        self.fail(Invariant::Durable.broken(detail), None)
    }

    fn check_snapshot_read(&mut self, call: &Call, reading: &Reading) -> Going {
        self.tally.reads_checked += 1;
        let answer = self.answer_of(reading);
        if candidates(&call.moments).any(|at| self.history.answer(Query::Snapshot, at).allows(&answer)) {
            return Ok(());
        }
        let failure = self.wrong_read(Query::Snapshot, Moment::LATEST, &answer);
        self.conclude(failure, self.stray)
    }
}

/// When a service runs, and how soon a failed write is cleared away, is each implementation's own choice.
fn without_policy(going: Going) -> Going {
    let Err(Stop::Failed(mut failure)) = going else { return going };
    failure.findings.retain(|finding| !matches!(finding.check, Check::Upkeep | Check::Tidy));
    if failure.findings.is_empty() { Ok(()) } else { Err(Stop::Failed(failure)) }
}
