//! Making a failure smaller. A candidate that fails only now and then may be passed over, so the result is small
//! and not least.

use std::time::{Duration, Instant};

use super::Gate;
use crate::schedule::{Operation, Schedule, Step};
use crate::{Error, Record};

impl Gate {
    /// Tries smaller schedules for about `budget`, and keeps each that breaks the same check, with wrong rows if there
    /// were any. `keep` is called while the gate still has the table of such a run.
    ///
    /// # Errors
    /// As for [`Self::run`].
    pub fn shrink(
        &mut self,
        mut best: Record,
        budget: Duration,
        mut keep: impl FnMut(&Self, &Record),
    ) -> Result<Record, Error> {
        let Some(check) = best.failure().and_then(|it| it.findings.last()).map(|finding| finding.check) else {
            return Ok(best);
        };
        let (began, mut next, mut has_shrunk) = (Instant::now(), 0, false);
        while began.elapsed() < budget {
            let Some(candidate) = candidates(&best.schedule).into_iter().nth(next) else {
                if !std::mem::take(&mut has_shrunk) {
                    break;
                }
                next = 0;
                continue;
            };
            let record = self.run(&candidate)?;
            let is_same =
                record.failure().is_some_and(|it| it.breaks(check)) && record.shows_harm() >= best.shows_harm();
            if is_same && size(&record.schedule) < size(&best.schedule) {
                keep(self, &record);
                (best, has_shrunk) = (record, true);
            } else {
                next += 1;
            }
        }
        Ok(best)
    }
}

fn size(schedule: &Schedule) -> (usize, usize) {
    (schedule.steps.len(), schedule.to_json().len())
}

/// Without runs of steps, the longest first; then without one fault, stop or row. The first step makes the table.
fn candidates(schedule: &Schedule) -> Vec<Schedule> {
    let (count, mut all) = (schedule.steps.len(), Vec::new());
    let mut edit = |change: &dyn Fn(&mut Vec<Step>)| {
        let mut candidate = schedule.clone();
        change(&mut candidate.steps);
        all.extend((candidate != *schedule).then_some(candidate));
    };
    for length in std::iter::successors(Some(count / 2), |length| Some(length / 2)).take_while(|length| *length > 0) {
        (1..count).step_by(length).for_each(|at| edit(&|steps| _ = steps.drain(at..count.min(at + length))));
    }
    for at in 0..count {
        edit(&|steps| {
            if let Step::Run { through, fault, .. } = &mut steps[at] {
                (*through, *fault) = (None, None);
            }
        });
        for row in 0..4 {
            edit(&|steps| match &mut steps[at] {
                Step::Run { start: Some(Operation::Write(write)), .. } if write.rows.len() > row.max(1) => {
                    write.rows.remove(row);
                }
                _ => {}
            });
        }
    }
    all
}
