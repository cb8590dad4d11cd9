//! Refinement: in every state, each query gives what the history means. That holds for the kernel's reader, and for the
//! model's two.

use std::collections::BTreeSet;

use drawstring_kernel::terms::{Action, Instant, State};
use drawstring_model::meaning::{Answer, Isolation, Moment, Query};
use drawstring_model::stored::{self, Reader};
use drawstring_model::{Invariant, Time, Violation, invariant};

use crate::scope::{Scope, Store};
use crate::storage::{instant_time, model_time};
use crate::view::View;
use crate::world::{NAMES, World};
use crate::{index, lift};

impl World {
    /// Every invariant that this state, or the step to it, breaks.
    pub fn violations(&self, scope: &Scope) -> Vec<Violation> {
        let holders =
            self.actors.iter().zip(NAMES).filter(|(actor, _)| actor.hold.is_some() && scope.store == Store::Disk);
        let stored = self.derived.violations.get_or_init(|| self.judge_storage(scope));
        stored
            .iter()
            .cloned()
            .chain(invariant::mutex(holders.map(|(_, name)| name)))
            .chain(self.misstep.clone())
            .collect()
    }

    fn judge_storage(&self, scope: &Scope) -> Vec<Violation> {
        let (table, view) = (self.table(), &self.view(scope));
        let pending_write = view.timeline.pending().find(|one| one.is_write()).map(|write| model_time(write.time));
        let is_cleaning = table.timeline.of(stored::Action::Clean).any(stored::Instant::is_pending);
        let latest = table.timeline.restoring_to().unwrap_or(Time::MAX);
        let past = table.timeline.commits().map(|commit| commit.requested).filter(|time| *time <= latest);
        let mut answers: Vec<(Query, Result<Answer, Violation>)> = Vec::new();
        answers.push((Query::Snapshot, view.rows(false).map(Ok)));
        answers.push((Query::ReadOptimized, view.rows(true).map(Ok)));
        for time in past {
            let rows = view.as_of(instant_time(time)).map(|past| past.rows(false));
            answers.push((Query::AsOf(time), rows.map_or_else(|refusal| Ok(Err(refusal)), |rows| rows.map(Ok))));
        }
        answers.push((Query::Snapshot, table.rows(Reader::Named, latest).map(Ok)));
        // Only reading by commit metadata closes the hazard of a file that lands after its rollback.
        let named: BTreeSet<_> =
            table.timeline.commits().flat_map(|it| &it.detail.written).map(|it| &it.name).collect();
        let is_pending = |time| table.timeline.get(time).is_some_and(stored::Instant::is_pending);
        if table.files.keys().all(|name| named.contains(name) || is_pending(name.time)) {
            answers.push((Query::Snapshot, table.rows(Reader::Listing, latest).map(Ok)));
        }
        let mut violations = Vec::new();
        for (query, answer) in answers {
            if let (Query::Snapshot, Ok(Ok(rows)), true) = (query, &answer, self.derived.is_services) {
                let meant = self.history.snapshot();
                violations.extend(invariant::neutral("a service", &meant, rows, &meant));
            }
            let moment =
                Moment { pending_write, is_cleaning: is_cleaning && matches!(query, Query::AsOf(_)), ..Moment::LATEST };
            violations.extend(
                answer.map_or_else(|it| vec![it], |it| invariant::judge_read(&self.history, query, moment, &it)),
            );
        }
        if let Some(listed) = index::listing(view).filter(|_| latest == Time::MAX) {
            let extra = listed.iter().find(|name| !named.contains(name));
            violations.extend(extra.map(|name| {
                Invariant::NoDirty.broken(format!("the metadata table lists {name}, which no commit wrote"))
            }));
            let is_cleaned = |name| table.timeline.of(stored::Action::Clean).any(|clean| clean.files().contains(name));
            let lacking = named.iter().find(|name| !listed.contains(name) && !is_cleaned(name));
            violations
                .extend(lacking.map(|name| Invariant::Durable.broken(format!("the metadata table lacks {name}"))));
        }
        violations.extend(self.misjudged_instant(view));
        violations.extend(invariant::judge_commits(&self.history, Isolation::Strict));
        violations.extend(table.violations());
        let mut seen = BTreeSet::new();
        violations.retain(|violation| seen.insert(violation.invariant));
        violations
    }

    /// The kernel must see the active instants and no others, but for pending ones that can never complete.
    fn misjudged_instant(&self, view: &View) -> Option<Violation> {
        let truth = &self.table().timeline;
        let is_same = |seen: &Instant, real: &stored::Instant| {
            let is_savepoint = |action| action == stored::Action::Savepoint;
            (model_time(seen.time), seen.completion.map(model_time), is_savepoint(lift::action(seen.action)))
                == (real.requested, real.completed(), is_savepoint(real.action))
        };
        let active = || truth.iter().filter(|real| !real.is_archived);
        let is_void = |seen: &Instant| match seen.state {
            State::Completed => false,
            _ if seen.action == Action::Savepoint || seen.file(State::Requested).is_none() => true,
            _ => seen.is_write() && truth.rollbacks_of(model_time(seen.time)).next().is_some(),
        };
        let back = view.timeline.all().iter().find(|seen| !is_void(seen) && !active().any(|real| is_same(seen, real)));
        let mut standing = active().filter(|real| truth.restoring_to().is_none_or(|to| real.requested <= to));
        let lost = standing.find(|real| !view.loaded.all().iter().any(|seen| is_same(seen, real)));
        (back.map(|seen| {
            Invariant::NoDirty.broken(format!("{} {} was removed, but is back", seen.action, model_time(seen.time)))
        }))
        .or(lost.map(|real| Invariant::Durable.broken(format!("{real} is taken for removed"))))
    }
}
