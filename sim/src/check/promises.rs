//! Judging what ingestion, validators and `if_unchanged_since` promise beyond a plain write.

use std::collections::BTreeSet;

use drawstring_model::stored::{Action, Instant};
use drawstring_model::{Invariant, Time, Violation, invariant};

use super::{Attempt, Call, Judge};
use crate::run::Going;
use crate::schedule::{Operation, Verdict, Way, Write};

fn files_of(write: &Write) -> impl Iterator<Item = u32> {
    write.rows.iter().filter(|_| write.way == Way::Ingest).map(|row| row.value)
}

impl Judge {
    /// The files of each write that stood at the moment `completed`.
    fn ingested(&self, completed: Time) -> impl Iterator<Item = u32> {
        let writes = self.history.committed(completed).into_iter().filter_map(|time| self.attempts.get(&time));
        writes.flat_map(|attempt| files_of(&attempt.write))
    }

    /// For a write that has just joined the history.
    pub(super) fn broken_promises(&self, requested: Time, attempt: &Attempt) -> Vec<Violation> {
        let Attempt { write, notes, .. } = attempt;
        let twice = (write.way == Way::Ingest).then(|| invariant::loaded_once(self.ingested(Time::MAX)));
        let unchecked = write.verdict.map(|verdict| {
            let passed = notes.get().foreseen.clone().filter(|_| verdict == Verdict::Pass);
            invariant::validated(
                requested,
                passed.map(|rows| self.model_rows(&rows)).as_deref(),
                &self.history.snapshot(),
            )
        });
        let unguarded = notes.get().unchanged_since.map(|since| self.changed_since(requested, since));
        [twice, unchecked, unguarded].into_iter().flatten().flatten().collect()
    }

    /// A write that is tied to an earlier read may share no file group with one that completed after that.
    fn changed_since(&self, requested: Time, since: Time) -> Option<Violation> {
        let ours = self.table.timeline.get(requested)?;
        let is_later = |other: &&Instant| other.requested != requested && other.completed() > Some(since);
        let mut later = self.table.timeline.of(Action::Write).filter(is_later).filter(|it| !self.pruned.contains(it));
        let other = later.find(|other| other.touched().any(|group| ours.touched().any(|own| own == group)))?;
        Some(Invariant::Durable.broken(format!("{ours} committed, though {other} had changed its files since {since}")))
    }

    /// An ingestion that ends well has left no file out.
    pub(super) fn check_all_ingested(&mut self, call: &Call) -> Going {
        let Operation::Write(write @ Write { way: Way::Ingest, .. }) = &call.operation else { return Ok(()) };
        let loaded: BTreeSet<u32> = call.moments.iter().flat_map(|moment| self.ingested(moment.completed)).collect();
        invariant::all_loaded(files_of(write), &loaded).map_or(Ok(()), |violation| self.fail(violation, None))
    }
}
