//! Judging changes to storage.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring::env::join;
use drawstring::format::file_name::PARTITION_METADATA;
use drawstring_model::meaning::{self, Control, Event, Isolation, KeyScope, Moment, Query, Race};
use drawstring_model::stored::{self, Action, Flaw, Instant, Reader};
use drawstring_model::{Invariant, Time, Violation, invariant};

use super::{Check, Consumer, Failure, Finding, Judge, WrongRead};
use crate::Rule;
use crate::client::Outcome;
use crate::client::RETAINED;
use crate::run::Going;
use crate::schedule::{Index, Keys, Operation, Service, Way};
use crate::world::path::{self, DataFile, InstantFile, Kind, State};
use crate::world::{Files, Lane};

/// A put or a delete that had an effect.
pub(crate) struct Change<'a> {
    pub actor: usize,
    pub path: &'a str,
    pub kind: Kind<'a>,
    pub is_put: bool,
    /// Who has entered the lock since the turn in which the request was made.
    pub overtaken_by: Option<usize>,
}

impl Judge {
    pub fn created(&mut self, outcome: Outcome, files: &Files) -> Going {
        let actors = self.calls.len();
        if let Outcome::Failed(error) = outcome {
            return Err(Check::Explained.fails(format!("the table could not be created: {error}")));
        }
        self.table = self.lifter.lift(files.iter()).into();
        if self.setup.option("drawstring.services") == Some("background") {
            let upkeep = |_| self.new_call(Operation::Service(Service::Clean), files);
            self.backgrounds = (0..actors).map(upkeep).collect();
        }
        Ok(())
    }

    pub fn observe(&mut self, change: &Change, files: &Files) -> Going {
        self.check_change(change, files).inspect(|()| self.note_hudis_work(change, files))
    }

    fn check_change(&mut self, change: &Change, files: &Files) -> Going {
        if self.is_foreign(change.path) {
            return self.fail(
                Invariant::Durable.broken(format!("{} was none of the table's, and is gone", change.path)),
                None,
            );
        }
        if let Some(other) = change.overtaken_by.filter(|_| change.is_put && change.path == path::SETTINGS) {
            let detail =
                format!("{} replaced the settings after {} had the lock", self.name(change.actor), self.name(other));
            self.fail(Invariant::Mutex.broken(detail), None)?;
        }
        if let Some(settings) = files.get(change.path).filter(|_| change.path == path::SETTINGS) {
            self.check_alteration(settings)?;
        }
        self.note_change(change, files);
        let subject = match change.kind {
            Kind::Instant(file) => {
                // Hudi keeps no record of a deleted savepoint, so the next may have the same name.
                if self.setup.has_hudi() && change.is_put && file.action == "savepoint" {
                    self.gone.forget(change.path);
                }
                let is_news = change.is_put && file.state != State::Inflight && self.observe_publication(change)?;
                if is_news {
                    self.untouched.add(file);
                } else if !change.is_put {
                    return self.observe_removal(change, file, files);
                }
                Some(file.requested)
            }
            Kind::Data(file) if change.is_put => return self.observe_data_file(change, file, files),
            Kind::Data(_) | Kind::History => None,
            Kind::PartitionMarker if !change.is_put => None,
            Kind::Lease => {
                files.get(change.path).iter().for_each(|lease| self.observe_lease(change.actor, lease));
                return Ok(());
            }
            _ if let Some(file) = path::withdrawn(change.path, self.table.is_version_6) => {
                self.observe_publication(change)?;
                self.gone.add(&file);
                None
            }
            _ if let Some(file) = path::noted_savepoint(change.path).filter(|_| change.is_put) => {
                // It is made again under the name that it had before.
                if self.observe_publication(change)? {
                    self.gone.forget(&file);
                }
                return Ok(());
            }
            _ if change.is_put && path::completes_metadata_instant(change.path) => {
                return self.observe_publication(change).map(drop);
            }
            _ => return Ok(()),
        };
        self.check_state(change, subject, files)
    }

    /// No operation alters the retention together with anything else, so that would take another's alteration back.
    fn check_alteration(&mut self, settings: &[u8]) -> Going {
        let text = String::from_utf8_lossy(settings);
        let now: BTreeSet<_> = text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect();
        let before = self.settings.replace(now.clone()).unwrap_or_else(|| now.clone());
        let changed: Vec<_> = before.symmetric_difference(&now).collect();
        let retentions = changed.iter().filter(|line| line.starts_with(RETAINED)).count();
        if retentions == 0 || retentions == changed.len() {
            return Ok(());
        }
        self.fail(Invariant::Durable.broken(format!("one alteration changed all of {changed:?}")), None)
    }

    /// Tells the operations under way that they are not alone.
    fn note_change(&mut self, change: &Change, files: &Files) {
        if let Some(settings) = files.get(change.path).filter(|_| change.path == path::SETTINGS) {
            self.policy.alter(settings);
            if String::from_utf8_lossy(settings).contains("hoodie.index.type=BUCKET")
                && !matches!(self.setup.index, Index::Bucket { .. })
            {
                self.setup.index = Index::Bucket { buckets: 2 };
            }
        }
        if change.path == path::PROPERTIES {
            self.indexed_at = self.table.timeline.newest_completion();
        }
        let own = Some(change.actor).filter(|_| self.lane == Lane::Main);
        let calls = self.calls.iter_mut().enumerate().filter_map(|(actor, call)| Some((Some(actor), call.as_mut()?)));
        for (actor, call) in calls.chain(self.backgrounds.iter_mut().map(|call| (None, call))) {
            let is_by_another = actor.is_none() || actor != own;
            call.is_disturbed |= is_by_another && !matches!(change.kind, Kind::Lease | Kind::Heartbeat);
            call.met_metadata_clean |=
                is_by_another && !change.is_put && path::in_metadata_table(change.path).is_some();
            call.unerased.retain(|path| change.is_put || path != change.path);
            call.least_retained = call.least_retained.min(self.policy.retained);
            call.met.extend((change.path == path::PROPERTIES).then_some("index"));
            call.met.extend((change.path == path::SETTINGS).then_some("alter"));
        }
    }

    /// Says whether a timeline file exists for the first time. Only the holder of the lock may create such a one.
    fn observe_publication(&mut self, change: &Change) -> Going<bool> {
        // A fenced holder may repeat what its successor did for it. What comes of that is judged with the state.
        let is_news = self.published.insert(change.path.to_owned());
        if let Some(other) = change.overtaken_by.filter(|_| is_news) {
            let both = invariant::mutex([self.name(change.actor), self.name(other)]);
            let mut failure = Failure::default();
            failure.add(both.map(|both| both.invariant.broken(format!("{}: {} appeared", both.detail, change.path))));
            self.conclude(failure, None)?;
        }
        Ok(is_news)
    }

    fn observe_removal(&mut self, change: &Change, file: InstantFile, files: &Files) -> Going {
        self.gone.add(change.path);
        self.check_state(change, None, files)?;
        let is_archived = self.table.timeline.get(file.requested).is_some_and(|instant| instant.is_archived);
        match self.untouched.remove(file).filter(|_| is_archived) {
            Some(violation) => self.fail(violation, None),
            None => Ok(()),
        }
    }

    fn observe_data_file(&mut self, change: &Change, file: DataFile, files: &Files) -> Going {
        let (timeline, time) = (&self.table.timeline, file.written);
        let instant = timeline.get(time);
        let is_doomed = instant.is_none() || timeline.rollbacks_of(time).next().is_some();
        let is_late = instant.is_some_and(|instant| !instant.is_pending());
        if is_late || is_doomed || file.token.ends_with(path::SECOND_ATTEMPT) {
            self.stray = Some(if is_doomed { Rule::OrphanOutlivesRollback } else { Rule::TaskRetryLeavesStrayFile });
            self.stray_paths.push(change.path.to_owned());
        }
        if is_late { self.check_state(change, None, files) } else { Ok(()) }
    }

    /// Lifts storage into the model's terms, and checks the step to it and the state itself.
    fn check_state(&mut self, change: &Change, subject: Option<Time>, files: &Files) -> Going {
        self.tally.states_checked += 1;
        let counts = |path: &str| !self.gone.has(path, &self.table.timeline) && !self.foreign.contains(path);
        let mut table = self.lifter.lift(files.iter().filter(|(path, _)| counts(path)));
        self.pruned.iter().for_each(|instant| table.timeline.put(instant.clone()));
        let before = std::mem::replace(&mut self.table, Arc::new(table));
        let (mut failure, mut limit) = (Failure::default(), None);
        let is_arrival = subject.is_some_and(|time| before.timeline.get(time).is_none());
        match stored::illegal_step(&before.timeline, &self.table.timeline) {
            Some(late) if is_arrival && late.invariant == Invariant::Clock => {
                self.deferred.get_or_insert(late.into());
            }
            illegal => failure.add(illegal),
        }
        let arrival = subject.filter(|_| is_arrival).and_then(|time| self.table.timeline.get(time));
        let overreach = arrival.and_then(|plan| self.overreach(change.actor, &before, plan));
        self.deferred = self.deferred.take().or(overreach);
        let is_new = |instant: &&Instant| {
            let is_same = |old: &&Instant| old.action == instant.action && old.requested == instant.requested;
            !instant.is_pending() && before.timeline.iter().find(is_same).is_none_or(Instant::is_pending)
        };
        let is_subject = |instant: &&Instant| Some(instant.requested) == subject;
        let completed = self.table.timeline.iter().filter(is_subject).find(is_new).cloned();
        if let Some(instant) = completed {
            // A writer that lists can take a stray file for data, and pass its rows on.
            limit = self.complete(&instant, &mut failure).or(self.stray.filter(|_| instant.action != Action::Rollback));
        }
        if let (None, Some(to), Some(time)) =
            (before.timeline.restoring_to(), self.table.timeline.restoring_to(), subject)
        {
            // A restore takes effect when its plan appears, and no chain of incremental reads survives it.
            self.history.record(Event { requested: time, completed: time, change: meaning::Change::Restore { to } });
            for consumer in &mut self.consumers {
                let before_restore = consumer.before_restore.or(Some(consumer.checkpoint));
                *consumer = Consumer { before_restore, checkpoint: time, delivered: Vec::new() };
            }
        }
        let subject = subject.and_then(|time| self.table.timeline.get(time));
        let service = match subject {
            Some(instant) => Some(instant.to_string()).filter(|_| instant.action != Action::Write),
            None => Some(format!("the change to {}", change.path)),
        };
        // A write that has only begun changes nothing that the state's invariants look at.
        if subject.is_none_or(|instant| instant.action != Action::Write || !instant.is_pending()) {
            for defect in self.table.defects() {
                // A fenced process can put back the name of an instant that was rolled back. Its files are strays.
                let is_undone = |time: &Time| self.table.timeline.rollbacks_of(*time).any(|it| !it.is_pending());
                if defect.flaw == Flaw::PendingBeforeTimeline && defect.instants.iter().all(is_undone) {
                    continue;
                }
                // No archival can wait for a file that a paused run has yet to write.
                let was_archived = |time: &Time| before.timeline.get(*time).is_some_and(|it| it.is_archived);
                let is_stray =
                    |name: &stored::Name| self.stray_paths.iter().any(|path| name.path == path.as_str().into());
                if defect.flaw == Flaw::ReplacedGroupReturns
                    && defect.instants.iter().all(was_archived)
                    && defect.files.iter().all(is_stray)
                {
                    continue;
                }
                if defect.flaw == Flaw::WriteToReplacedGroup && self.shape.config.control == Control::NonBlocking {
                    limit = limit.or(Some(Rule::ReplacedFileIdReused));
                }
                failure.add([defect.violation]);
            }
            failure.add(self.misled_hudi(files));
            self.check_snapshot(&before, service.as_deref(), &mut failure);
        }
        let archived = |table: &stored::Table| table.timeline.commits().filter(|commit| commit.is_archived).count();
        if archived(&self.table) > archived(&before) {
            failure.add(self.overarchival(change.actor));
            self.deferred = self.deferred.take().or(self.passed_savepoint());
        }
        self.note_timeline(&before);
        self.unaudited = self.setup.audited.then_some(service);
        // A service that lists can take a stray file for data, and name it in a plan or a savepoint.
        let names_stray = |finding: &Finding| self.stray_paths.iter().any(|path| finding.detail.contains(path));
        let stray = self.stray.filter(|_| failure.findings.iter().any(names_stray));
        self.conclude(failure, limit.or(stray))
    }

    /// We read what commits name. Hudi lists folders, and takes one for a partition only if it has a certain file.
    fn misled_hudi(&self, files: &Files) -> Option<Violation> {
        let slices = self.table.slices(Reader::Named, self.horizon());
        // No writer can keep a listing from showing a stray file, or a write that is pending before the table's first commit.
        let timeline = &self.table.timeline;
        let is_early =
            |pending: &Instant| pending.action == Action::Write && Some(pending.requested) < timeline.first_active();
        let has_zombie = self.setup.repeats_tasks && self.attempts.values().any(|it| it.write.way == Way::Tasks);
        if self.stray.is_none() && !has_zombie && !timeline.pending().any(is_early) {
            let listed = self.table.slices(Reader::Listing, self.horizon());
            if let Some(group) = slices.keys().chain(listed.keys()).find(|it| slices.get(*it) != listed.get(*it)) {
                return Some(Invariant::NoDirty.broken(format!("a reader that lists finds other files of {group}")));
            }
        }
        let mut markers = slices.keys().map(|group| join(&group.partition.to_string(), PARTITION_METADATA));
        let missing = markers.find(|marker| !files.contains(marker))?;
        Some(Invariant::Present.broken(format!("{missing} is missing, so Hudi does not see that partition's rows")))
    }

    fn check_snapshot(&mut self, before: &stored::Table, service: Option<&str>, failure: &mut Failure) {
        let (rows, expected) = match self.table.rows(Reader::Named, self.horizon()) {
            Ok(rows) => (self.stamped(rows), self.history.snapshot()),
            Err(violation) => return failure.add([violation]),
        };
        if rows != expected {
            let observed = Ok(rows.clone());
            failure.add(invariant::judge_read(&self.history, Query::Snapshot, Moment::LATEST, &observed));
            if let (Some(service), Ok(before)) = (service, before.snapshot()) {
                failure.add(invariant::neutral(service, &self.stamped(before), &rows, &expected));
            }
            failure.read = Some(WrongRead { observed, expected: Ok(expected) });
        } else if self.deferred.is_none() {
            self.deferred = self.wrong_tombstone(self.horizon()).map(Finding::from);
        }
    }

    /// Adds a completed instant to the history. Gives the limit of Hudi's protocol that it ran into, if any.
    fn complete(&mut self, instant: &Instant, failure: &mut Failure) -> Option<Rule> {
        let (requested, completed, target) = (instant.requested, instant.completed()?, instant.detail.target);
        match instant.action {
            Action::Write => self.tally.commits += 1,
            Action::Rollback => self.tally.rollbacks += 1,
            service => *self.tally.services.entry(service.to_string()).or_default() += 1,
        }
        let folded = || self.table.folded(requested, requested);
        let change = match instant.action {
            Action::Write => return self.complete_write(requested, completed, failure),
            Action::Compaction | Action::Clustering => meaning::Change::Compact { folded: folded() },
            Action::LogCompaction => meaning::Change::CompactLogs { merged: folded() },
            Action::Clean => meaning::Change::Clean { boundary: target },
            Action::Restore | Action::Rollback | Action::Savepoint | Action::Indexing => return None,
        };
        self.history.record(Event { requested, completed, change });
        None
    }

    fn complete_write(&mut self, requested: Time, completed: Time, failure: &mut Failure) -> Option<Rule> {
        if self.table.timeline.get(requested).is_some_and(|instant| self.is_change_of_columns(instant)) {
            // A writer that took the lease over may have published it.
            self.attempts.remove(&requested);
            self.history.record(Event::write(
                completed - 1,
                requested,
                completed,
                meaning::Operation::Upsert(Vec::new()),
            ));
            return None;
        }
        let Some(attempt) = self.attempts.get(&requested) else {
            failure.add([Invariant::NoDirty.broken(format!("write {requested} completed, though nobody made it"))]);
            return None;
        };
        if attempt.is_aborted {
            let detail = format!("write {requested} completed after its client was told that it had aborted");
            failure.add([Invariant::NoDirty.broken(detail)]);
        }
        if self.attempts.iter().any(|(time, other)| other.call == attempt.call && self.has_completed(*time)) {
            failure.add([Invariant::NoDirty.broken(format!("write {requested} repeats one that had committed"))]);
        }
        let is_keyless = self.setup.keys == Keys::Keyless;
        let stored = if is_keyless { self.table.snapshot().unwrap_or_default() } else { Vec::new() };
        failure.add(invariant::unique(&stored, KeyScope::GlobalStaying, &BTreeSet::new()));
        let operation = self.shape.meaning(&attempt.write, stored.iter());
        let snapshot = attempt.notes.get().snapshot.unwrap_or(0);
        let folded = self.table.folded(requested, snapshot);
        self.history.record(Event::write(snapshot, requested, completed, operation).folding(folded));
        let (rows, scope) = (self.history.snapshot(), self.shape.config.key_scope);
        self.has_repeats |= !invariant::repeated(rows.iter().map(|row| &row.id), scope).is_empty();
        let anomalies = self.history.anomalies();
        failure.add(anomalies.iter().map(|anomaly| anomaly.violation()));
        failure.add(self.broken_promises(requested, attempt));
        let is_permitted = anomalies.iter().all(|anomaly| anomaly.is_permitted(Isolation::Hudi));
        let overwrites = |time: &Time| self.attempts.get(time).is_some_and(|attempt| attempt.write.kind.replaces());
        let raced = anomalies.first().filter(|_| is_permitted).map(|anomaly| match anomaly.race {
            Race::InsertedTwice if !anomaly.writes.iter().any(overwrites) => Rule::ConcurrentInsertSameKey,
            _ => Rule::DoubleInsertOverwrite,
        });
        raced.or(self.replaces_unseen_log(requested, snapshot).then_some(Rule::ReplacedFileIdReused))
    }

    /// Such a commit writes no file, and so changes no row.
    pub(super) fn is_change_of_columns(&self, write: &Instant) -> bool {
        self.changes_columns && write.detail.alters_schema && write.touched().next().is_none()
    }

    /// Whether a non-blocking write replaces a file group that another has written since its snapshot.
    fn replaces_unseen_log(&self, requested: Time, snapshot: Time) -> bool {
        let timeline = &self.table.timeline;
        let Some(ours) = timeline.get(requested).filter(|_| self.shape.config.control == Control::NonBlocking) else {
            return false;
        };
        let unseen =
            timeline.of(Action::Write).filter(|it| it.requested != requested && it.completed() > Some(snapshot));
        unseen.flat_map(Instant::touched).any(|group| ours.detail.replaced.contains(group))
    }

    /// Tells the operations under way what they are concurrent with.
    fn note_timeline(&mut self, before: &stored::Table) {
        let (moment, checkpoint, timeline) = (self.moment(), self.checkpoint(), &self.table.timeline);
        for call in self.calls.iter_mut().flatten().chain(&mut self.backgrounds) {
            call.states.push(self.table.clone());
            call.checkpoints.insert(checkpoint, moment.completed);
            if call.moments.last() != Some(&moment) {
                call.moments.push(moment);
            }
            for instant in timeline.iter().filter(|instant| instant.action != Action::Savepoint) {
                let known = call.concurrent.get(&instant.requested);
                // A plan that is being cancelled has lost its files by its last step.
                let says_less = known.is_some_and(|it| it.detail.files.is_some())
                    && instant.is_pending()
                    && instant.files().is_empty();
                if (instant.is_pending() || known.is_some()) && !says_less {
                    call.concurrent.insert(instant.requested, instant.clone());
                }
            }
        }
        let archived = |table: &stored::Table| table.timeline.iter().filter(|instant| instant.is_archived).count();
        if archived(&self.table) > archived(before) {
            *self.tally.services.entry("archival".to_owned()).or_default() += 1;
        }
        let gone = before.files.iter().filter(|(name, _)| !self.table.files.contains_key(name));
        self.deleted.extend(gone.map(|(name, file)| (name.clone(), file.clone())));
    }

    /// The last requested time that counts.
    fn horizon(&self) -> Time {
        self.table.timeline.restoring_to().unwrap_or(Time::MAX)
    }

    pub(super) fn checkpoint(&self) -> Time {
        let horizon = self.horizon();
        self.table
            .timeline
            .commits()
            .filter(|commit| commit.requested <= horizon)
            .filter_map(Instant::completed)
            .chain(self.table.timeline.of(Action::Restore).map(|restore| restore.requested))
            .max()
            .unwrap_or(0)
    }

    pub(super) fn moment(&self) -> Moment {
        let timeline = &self.table.timeline;
        Moment {
            completed: self.history.newest(),
            pending_write: timeline.earliest_pending_write().filter(|time| *time <= self.horizon()),
            is_cleaning: timeline.pending().any(|instant| matches!(instant.action, Action::Clean | Action::Restore)),
        }
    }

    pub fn check_tidy(&mut self, files: &Files) -> Going {
        // The last write may have left a plan for another process, as it was told to.
        let is_for_another = |it: &Instant| it.state == stored::State::Requested && self.policy.only_plans(it.action);
        if let Some(pending) = self.table.timeline.pending().find(|pending| !is_for_another(pending)) {
            return Err(Check::Tidy.fails(format!("{pending} outlived the recovery")));
        }
        let written = || self.table.timeline.commits().flat_map(|commit| &commit.detail.written);
        // Only its marker can name as dead a file that lands after the commit.
        let is_awaited = |(time, announced): (Time, Vec<&str>)| {
            self.table.timeline.commits().any(|commit| commit.requested == time)
                && announced.iter().any(|file| !files.contains(file))
        };
        let has_lost_proof = |time| {
            let undoes = |it: &Instant| it.action == Action::Rollback && it.detail.target == Some(time);
            self.pruned.iter().any(|it| it.requested == time || undoes(it))
        };
        let is_orphan = |path: &&str| match path::kind(path) {
            Kind::Data(file) => !written().any(|it| it.name.path == (*path).into()) && !has_lost_proof(file.written),
            Kind::Marker => !files.get(path).and_then(|content| path::announced(path, content)).is_some_and(is_awaited),
            kind => kind == Kind::Heartbeat,
        };
        match files.iter().map(|(path, _)| path).filter(|path| !self.is_foreign(path)).find(is_orphan) {
            Some(orphan) => self.fail(Check::Tidy.finding(format!("{orphan} outlived the recovery")), self.stray),
            None => Ok(()),
        }
    }
}
