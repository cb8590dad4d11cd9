//! Refinement: in every state, each query over the files gives what the history means.

use std::collections::BTreeSet;

use super::rules::Rule;
use super::scope::Scope;
use super::world::{NAMES, World};
use crate::meaning::{Isolation, Moment, Query};
use crate::stored::{Action, Name, Reader, Slice, Table};
use crate::{Row, Time, Violation, invariant};

impl World {
    /// Every invariant that this state, or the step to it, breaks.
    pub fn violations(&self, scope: &Scope) -> Vec<Violation> {
        let inside = self.actors.iter().zip(NAMES).filter(|(actor, _)| actor.is_inside()).map(|(_, name)| name);
        let stored = self.verdict.violations.get_or_init(|| self.judge_storage(scope));
        stored.iter().cloned().chain(invariant::mutex(inside)).chain(self.misstep.clone()).collect()
    }

    fn judge_storage(&self, scope: &Scope) -> Vec<Violation> {
        let (table, timeline) = (&*self.table, &self.table.timeline);
        let moment = Moment { pending_write: timeline.earliest_pending_write(), ..Moment::LATEST };
        // Only reading by commit metadata closes the hazard of a file that lands after its rollback.
        let has_orphan = table.files.keys().any(|name| timeline.get(name.time).is_none());
        let can_list = !has_orphan || !scope.has(Rule::OrphanOutlivesRollback);
        let is_answerable =
            |time: &Time| *time >= timeline.clean_boundary() && moment.pending_write.is_none_or(|p| *time < p);
        let queries: Vec<(Query, Reader)> = match timeline.restoring_to() {
            // Half-way through a restore only the savepoint means anything.
            Some(savepoint) => {
                [savepoint].into_iter().filter(is_answerable).map(|t| (Query::AsOf(t), Reader::Named)).collect()
            }
            None => {
                let past = timeline.commits().map(|commit| commit.requested).filter(is_answerable).map(Query::AsOf);
                let named = [Query::Snapshot, Query::ReadOptimized].into_iter().chain(past).map(|q| (q, Reader::Named));
                named.chain(can_list.then_some((Query::Snapshot, Reader::Listing))).collect()
            }
        };
        let mut violations = Vec::new();
        for (query, reader) in queries {
            match read(scope, table, query, reader) {
                Err(violation) => violations.push(violation),
                Ok(rows) => {
                    if query == Query::Snapshot && self.verdict.changed_by_service {
                        let meant = self.history.snapshot();
                        violations.extend(invariant::neutral("a service", &meant, &rows, &meant));
                    }
                    violations.extend(invariant::judge_read(&self.history, query, moment, &Ok(rows)));
                }
            }
        }
        violations.extend(invariant::judge_commits(&self.history, Isolation::Strict));
        violations.extend(table.violations());
        let mut seen = BTreeSet::new();
        violations.retain(|violation| seen.insert(violation.invariant));
        violations
    }
}

fn read(scope: &Scope, table: &Table, query: Query, reader: Reader) -> Result<Vec<Row>, Violation> {
    let as_of = if let Query::AsOf(time) = query { time } else { Time::MAX };
    let mut rows = Vec::new();
    for mut slice in table.slices(reader, as_of).into_values() {
        misread(scope, table, &mut slice);
        if query == Query::ReadOptimized {
            slice.logs.clear();
        }
        rows.extend(table.merge(&slice, as_of)?);
    }
    rows.sort();
    Ok(rows)
}

/// What a reader makes of a slice when one of its rules is off.
fn misread(scope: &Scope, table: &Table, slice: &mut Slice) {
    let base_time = slice.base.map_or(0, |base| base.time);
    match scope.without {
        Some(Rule::LogStraddlesCompaction) => slice.logs.retain(|log| log.time >= base_time),
        Some(Rule::LogsMergedInWrongOrder) => slice.logs.reverse(),
        Some(Rule::PendingCompactionHidesData) => {
            let pending = table.timeline.of(Action::Compaction).filter(|compaction| compaction.is_pending());
            let planned: Vec<&Name> = pending.flat_map(|compaction| compaction.files()).collect();
            slice.base.take_if(|base| planned.contains(base));
            slice.logs.retain(|log| !planned.contains(log));
        }
        Some(Rule::FailedFirstLogHidesBucket) if slice.base.is_none() => {
            let is_anchored = |first: &&Name| table.files.keys().find(|name| name.group == first.group) == Some(first);
            if !slice.logs.first().is_some_and(is_anchored) {
                slice.logs.clear();
            }
        }
        _ => {}
    }
}
