//! Judging which rows a query gives.

use drawstring_model::meaning::{Answer, Change, Event, Expected, Moment, Query, Refusal, TableType};
use drawstring_model::stored::{self, Reader};
use drawstring_model::{Invariant, Row, Time, invariant};

use super::{Call, Check, Consumer, Failure, Judge, WrongRead};
use crate::client::{Notes, Outcome, Reading};
use crate::run::Going;
use crate::schedule::{Operation, Read};

impl Judge {
    pub(super) fn check_answer(&mut self, actor: usize, call: &Call, reading: Reading) -> Going {
        let Some(query) = call.query else { return Ok(()) };
        self.tally.reads_checked += 1;
        if reading.rows == Err(Refusal::Cleaned) && self.may_need_pruned(query) {
            return self.check_feed(actor, call, query, Err(Refusal::Cleaned), None);
        }
        self.check_checkpoint(query, &reading)?;
        let mut verdict = Ok(());
        for meant in self.as_cut_by_hudi(call, query) {
            verdict = match meant {
                Some(meant) => self.check_answer_to(actor, call, query, meant, &reading),
                None if reading.rows == Err(Refusal::PendingWrite) => Ok(()),
                None => self.fail(Invariant::Feed.broken(format!("{query:?} passed a pending write of Hudi's")), None),
            };
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    /// `meant` is the query whose answer `asked` must have.
    fn check_answer_to(&mut self, actor: usize, call: &Call, asked: Query, meant: Query, reading: &Reading) -> Going {
        if let Operation::Question(question) = &call.operation {
            return self.check_question(call, question, meant, reading);
        }
        let answer = self.check_read(call, meant, &call.moments, reading)?;
        match asked {
            _ if answer.is_err() => {}
            Query::Snapshot if !reading.has_added_column() => self.check_no_column_was_added(call)?,
            Query::AsOf(time) if reading.has_added_column() => self.check_column_was_added_by(time)?,
            _ => {}
        }
        self.check_feed(actor, call, asked, answer, reading.checkpoint)
    }

    /// The next increment starts at the checkpoint, so no write may lie between that and the end of this one.
    fn check_checkpoint(&mut self, query: Query, reading: &Reading) -> Going {
        let (Query::Incremental { until: Some(until), .. }, Some(checkpoint)) = (query, reading.checkpoint) else {
            return Ok(());
        };
        let is_skipped = |completed: &Time| until < *completed && *completed <= checkpoint;
        let skipped =
            self.history.events().filter(|event| event.is_write()).map(|event| event.completed).find(is_skipped);
        let detail =
            |time| format!("an increment until {until} gave the checkpoint {checkpoint}, past a write at {time}");
        skipped.map_or(Ok(()), |time| self.fail(Invariant::Feed.broken(detail(time)), None))
    }

    fn may_need_pruned(&self, query: Query) -> bool {
        let first_known = self.table.timeline.commits().find(|commit| !self.pruned.contains(commit));
        self.pruned.iter().any(|instant| match query {
            Query::AsOf(time) => time <= instant.requested || first_known.is_some_and(|first| time < first.requested),
            Query::Incremental { since, .. } => instant.completed() >= Some(since),
            Query::Snapshot | Query::ReadOptimized => false,
        })
    }

    /// A transaction must begin with a state that the table had during the call.
    pub fn place_snapshot(&mut self, actor: usize, checkpoint: Time) -> Going {
        // A question's transactions are on a table of the actor's own.
        let is_on_this = |call: &&Call| !matches!(call.operation, Operation::Question(_));
        let Some(call) = self.calls[actor].as_ref().filter(is_on_this) else { return Ok(()) };
        let moment = call.checkpoints.get(&checkpoint).copied();
        let first = call.notes.get().first_snapshot.or(moment);
        call.notes.get().first_snapshot = first;
        call.notes.get().snapshot = moment;
        let detail =
            || format!("{} began a transaction at {checkpoint}, which was not the newest commit", self.name(actor));
        if moment.is_some() { Ok(()) } else { self.fail(Invariant::Durable.broken(detail()), None) }
    }

    pub(super) fn check_transaction_read(&mut self, call: &Call) -> Going {
        self.check_own_read(call)?;
        let Notes { snapshot: Some(snapshot), seen: Some(reading), .. } = call.notes.get().clone() else {
            return Ok(());
        };
        self.tally.reads_checked += 1;
        let is_cleaning = call.moments.iter().any(|moment| moment.is_cleaning);
        self.check_read(call, Query::Snapshot, &[Moment { is_cleaning, ..Moment::at(snapshot) }], &reading).map(drop)
    }

    fn check_own_read(&mut self, call: &Call) -> Going {
        let notes = call.notes.get().clone();
        let (Operation::Write(write), Some(snapshot), Some(Reading { rows: Ok(rows), .. })) =
            (&call.operation, notes.snapshot, notes.own)
        else {
            return Ok(());
        };
        let values = |rows: Vec<Row>| Vec::from_iter(rows.into_iter().map(|row| (row.id, row.payload, row.fillable)));
        let operation = self.shape.meaning(write, [].iter());
        let [mut read, mut due] = [self.model_rows(&rows), self.history.foreseen(snapshot, operation)].map(values);
        read.sort();
        due.sort();
        let detail = || format!("after {write}, its transaction read {read:?} in place of {due:?}");
        if read == due { Ok(()) } else { self.fail(Invariant::Model.broken(detail()), self.stray) }
    }

    /// What the model says that `query` gives at `moment`. Which copy of a repeated key is in a base file it does not
    /// know, so there the files of each state have the word.
    pub(super) fn expected(&self, call: &Call, query: Query, moment: Moment) -> Vec<Expected> {
        let mut expected = self.history.answer_minding_restores(query, moment);
        let open = std::mem::take(&mut expected.open);
        match query {
            Query::ReadOptimized if !open.is_empty() => {}
            // A clean without a boundary lifts the last one as soon as its plan is there. The rows must still be right.
            Query::AsOf(_) if call.saw(|timeline| timeline.pending().any(is_unbounded_clean)) => {
                let (mut history, time) = (self.history.clone(), moment.completed);
                history.record(Event { requested: time, completed: time, change: Change::Clean { boundary: None } });
                return vec![expected, history.answer(query, moment)];
            }
            // One log record that has updated several copies in a file group may stand for them all.
            Query::Incremental { .. } if !open.is_empty() && self.setup.table_type == TableType::MergeOnRead => {
                let Ok(rows) = &expected.answer else { return vec![expected] };
                let answers = rows.chunk_by(PartialEq::eq).fold(vec![Vec::new()], |starts: Vec<Vec<Row>>, copies| {
                    let extended =
                        |count| starts.iter().map(move |start| [start.as_slice(), &copies[..count]].concat());
                    (1..=copies.len()).rev().flat_map(extended).collect()
                });
                return answers.into_iter().map(|rows| Expected { answer: Ok(rows), ..expected.clone() }).collect();
            }
            _ => return vec![expected],
        }
        let known = || expected.answer.iter().flatten().filter(|row| !open.contains(&row.id)).cloned();
        let in_state = |state: &stored::Table| {
            let slices = state.slices(Reader::Named, state.timeline.restoring_to().unwrap_or(Time::MAX));
            let stored = slices.values().flat_map(|slice| state.base_rows(slice).unwrap_or_default());
            let rows = known().chain(stored.filter(|row| open.contains(&row.id)).cloned()).collect();
            Expected { answer: Ok(self.stamped(rows)), ..expected.clone() }
        };
        call.states.iter().map(|state| in_state(state)).collect()
    }

    fn check_read(&mut self, call: &Call, query: Query, moments: &[Moment], reading: &Reading) -> Going<Answer> {
        let answer = self.answer_of(reading);
        let allows = |moment| self.expected(call, query, moment).iter().any(|expected| expected.allows(&answer));
        if !candidates(moments).any(allows) {
            let failure = self.wrong_read(query, candidates(moments).next().unwrap_or(Moment::LATEST), &answer);
            self.conclude(failure, self.stray)?;
        }
        self.check_cells(reading.rows.as_deref().unwrap_or_default(), query, moments).map(|()| answer)
    }

    pub(super) fn answer_of(&self, reading: &Reading) -> Answer {
        reading.rows.as_ref().map(|rows| self.model_rows(rows)).map_err(|refusal| *refusal)
    }

    pub(super) fn wrong_read(&self, query: Query, moment: Moment, observed: &Answer) -> Failure {
        let expected = Expected { open: Default::default(), ..self.history.answer_minding_restores(query, moment) };
        let mut failure = Failure::default();
        failure.add(invariant::judge_read(&self.history, query, moment, observed));
        if failure.findings.is_empty() {
            failure.add(invariant::model(query, &expected, observed));
        }
        Failure { read: Some(WrongRead { observed: observed.clone(), expected: expected.answer }), ..failure }
    }

    /// The writes that had committed when the call began, and have not been undone.
    pub(super) fn standing_throughout(&self, call: &Call) -> impl Iterator<Item = Time> {
        (&self.history.committed(call.moments[0].completed) & &self.history.committed(Time::MAX)).into_iter()
    }

    /// One of those that added a column.
    pub(super) fn column_adder(&self, call: &Call) -> Option<Time> {
        self.standing_throughout(call).find(|time| self.attempts.get(time).is_some_and(|it| it.write.adds_column))
    }

    fn check_no_column_was_added(&mut self, call: &Call) -> Going {
        let lost = |time| Invariant::Durable.broken(format!("the column that write {time} added is gone"));
        self.column_adder(call).map_or(Ok(()), |time| self.fail(lost(time), None))
    }

    /// A write takes over the columns of those that complete before it, though they may have begun later.
    fn check_column_was_added_by(&mut self, time: Time) -> Going {
        let writes = || self.history.events().filter(|event| event.is_write());
        let end = writes().filter(|write| write.requested <= time).map(|write| write.completed).max();
        let adds = |requested| self.attempts.get(&requested).is_some_and(|it| it.write.adds_column);
        // Before its first write a table has no columns of its own, and no rows.
        if end.is_none() || writes().any(|write| Some(write.completed) <= end && adds(write.requested)) {
            return Ok(());
        }
        self.fail(Invariant::Model.broken(format!("the table as of {time} has a column that was added later")), None)
    }

    fn check_feed(
        &mut self,
        actor: usize,
        call: &Call,
        query: Query,
        answer: Answer,
        checkpoint: Option<Time>,
    ) -> Going {
        let consumer = &mut self.consumers[actor];
        match answer {
            _ if call.operation != Operation::Read(Read::Follow) => Ok(()),
            // A restore has started the chain anew meanwhile.
            _ if query != (Query::Incremental { since: consumer.checkpoint, until: None }) => Ok(()),
            Ok(rows) => {
                consumer.delivered.extend(rows);
                let since = consumer.checkpoint;
                consumer.checkpoint = checkpoint.unwrap_or(since);
                let skipped = invariant::feed(&self.history, since, consumer.checkpoint, &consumer.delivered);
                skipped.map_or(Ok(()), |violation| self.fail(violation, self.stray))
            }
            Err(_) => {
                self.consumers[actor] = Consumer { checkpoint: self.checkpoint(), ..Consumer::default() };
                Ok(())
            }
        }
    }

    pub fn wants_audit(&self) -> bool {
        self.unaudited.is_some()
    }

    /// An audit follows each change at once, so a wrong answer is the doing of that change.
    pub fn audited(&mut self, outcome: Outcome) -> Going {
        let service = self.unaudited.take().flatten();
        self.tally.reads_checked += 1;
        let expected = self.history.snapshot();
        let failure = match outcome {
            Outcome::Answered(reading) => {
                let answer = self.answer_of(&reading);
                if answer.as_ref() == Ok(&expected) {
                    self.audited = expected;
                    return self.check_cells(&reading.rows.unwrap_or_default(), Query::Snapshot, &[Moment::LATEST]);
                }
                let mut failure = self.wrong_read(Query::Snapshot, Moment::LATEST, &answer);
                if let (Some(service), Ok(rows)) = (service, answer) {
                    failure.add(invariant::neutral(&service, &self.audited, &rows, &expected));
                }
                failure
            }
            other => {
                let findings = vec![Check::Holds(Invariant::Model).finding(format!("a snapshot read {other}"))];
                Failure { findings, ..Failure::default() }
            }
        };
        self.conclude(failure, self.stray)
    }
}

fn is_unbounded_clean(instant: &stored::Instant) -> bool {
    instant.action == stored::Action::Clean && instant.detail.target.is_none()
}

/// The moments that a reader may have seen. A listing may show what was pending at another of them.
pub(super) fn candidates(moments: &[Moment]) -> impl Iterator<Item = Moment> {
    let is_cleaning = moments.iter().any(|moment| moment.is_cleaning);
    let at = move |seen: &Moment, other: &Moment| Moment { pending_write: other.pending_write, is_cleaning, ..*seen };
    moments.iter().flat_map(move |seen| moments.iter().map(move |other| at(seen, other)))
}
