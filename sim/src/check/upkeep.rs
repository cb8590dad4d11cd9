//! Judging services by their policies. None may ever do more than those allow. One that ran alone, and reports
//! success, may not do less.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use drawstring_model::Time;
use drawstring_model::meaning::TableType;
use drawstring_model::stored::{self, Action, Instant, Keep, Retention, Timeline};

use super::aborts::must_be_run;
use super::policy::{Policy, shifted};
use super::{Call, Check, Finding, Judge};
use crate::rows::VALUE;
use crate::run::Going;
use crate::schedule::{Index, Operation, Service};
use crate::world::path::{self, Kind};
use crate::world::{Files, Lane};

/// More than any clock is behind the timeline.
const SKEW_MS: i64 = 2000;

fn active(timeline: &Timeline) -> usize {
    timeline.active_commits().count()
}

impl Judge {
    /// The call that makes the request which is being served, if that is certain. After a fault, anyone may finish it.
    fn author(&self, actor: usize) -> Option<&Call> {
        self.calls[actor].as_ref().filter(|_| self.is_calm && self.lane == Lane::Main)
    }

    fn least_retained(&self, actor: usize) -> usize {
        self.author(actor).map_or(Policy::of(&self.setup).retained, |call| call.least_retained)
    }

    /// What is wrong with a plan that has just appeared.
    pub(super) fn overreach(&self, actor: usize, before: &stored::Table, plan: &Instant) -> Option<Finding> {
        let detail = match plan.action {
            Action::Clean => {
                let is_erasure = self.erases && plan.detail.target.is_none();
                let retention = self.policy.retention(self.least_retained(actor), plan.requested);
                let allowed = before.timeline.keep(if is_erasure { Retention::Versions(1) } else { retention });
                let kept = plan.detail.target.map_or(allowed, Keep::From);
                let obsolete = before.obsolete(kept);
                let named = before.timeline.commits().flat_map(|commit| &commit.detail.written).map(|file| &file.name);
                let named = named.filter(|name| !is_erasure || name.kind != stored::Kind::Changes);
                let mut retained = named.filter(|name| before.files.contains_key(name) && !obsolete.contains(name));
                match (allowed, plan.detail.target) {
                    (Keep::From(most), Some(boundary)) if boundary > most => {
                        format!("{plan} keeps the commits from {boundary}, but its policy those from {most}")
                    }
                    (Keep::From(_), None) | (Keep::Versions(_), Some(_)) => format!("{plan} follows another policy"),
                    _ => format!(
                        "{plan} takes {}, which its policy retains",
                        retained.find(|it| plan.files().contains(it))?
                    ),
                }
            }
            action if action.has_plan() => {
                let is_asked = self.calls[actor]
                    .as_ref()
                    .is_some_and(|it| matches!(it.operation, Operation::Service(_)) || it.operation.kind() == "erase");
                let (last, writes) = Policy::counted(&before.timeline, action);
                let start = last.or(writes.first().copied()).map_or(0, |instant| instant.requested);
                let is_due = self.policy.follows_commit(action)
                    && self.policy.is_triggered(action, writes.len(), start, plan.requested);
                let detail = format!("{plan} was not asked for, nor due after {} write(s)", writes.len());
                Some(detail).filter(|_| self.is_calm && !is_asked && !is_due)?
            }
            _ => return None,
        };
        Some(Check::Upkeep.finding(detail))
    }

    /// What is wrong now that a commit has left the active timeline.
    pub(super) fn overarchival(&self, actor: usize) -> Option<Finding> {
        let (timeline, (least, most)) = (&self.table.timeline, self.policy.active_commits(self.least_retained(actor)));
        let was_short = self.author(actor).is_some_and(|call| !call.saw(|timeline| active(timeline) > most));
        let is_wrong = timeline.of(Action::Restore).next().is_none() && (active(timeline) < least || was_short);
        let detail =
            || format!("archival left {} commits, but is to leave {least} of more than {most}", active(timeline));
        is_wrong.then(|| Check::Upkeep.finding(detail()))
    }

    /// A restore can take nothing out of the history.
    pub(super) fn passed_savepoint(&self) -> Option<Finding> {
        let timeline = &self.table.timeline;
        let saved = timeline.of(Action::Savepoint).find(|savepoint| !savepoint.is_pending())?.requested;
        let commit = timeline.commits().find(|commit| commit.is_archived && commit.requested >= saved)?;
        Some(Check::Upkeep.finding(format!("{commit} was archived, though there is a savepoint at {saved}")))
    }

    /// Whether the history has no instant whose files are still on the timeline.
    pub fn is_archival_finished(&self, files: &Files) -> bool {
        let newest = self.lifter.newest_in_history();
        !files.iter().any(|(path, _)| {
            matches!(path::kind(path), Kind::Instant(file) if file.requested <= newest && file.action != "restore")
        })
    }

    /// The judge remembers the history, except for the groups that it replaced. Nothing is left of those, so their ids are free.
    pub fn note_pruning(&mut self) {
        self.pruned = self.table.timeline.iter().filter(|instant| instant.is_archived).cloned().collect();
        let gone: Vec<_> = self.pruned.iter().flat_map(|instant| instant.detail.replaced.clone()).collect();
        for instant in &mut self.pruned {
            let detail = Arc::make_mut(&mut instant.detail);
            detail.replaced.clear();
            detail.written.retain(|file| !gone.contains(&file.name.group));
            Arc::make_mut(&mut self.table).timeline.put(instant.clone());
        }
    }

    fn is_settled(&self, files: &Files) -> bool {
        self.table.timeline.pending().next().is_none() && self.is_archival_finished(files)
    }

    pub(super) fn check_service_done(&mut self, call: &Call, files: &Files) -> Going {
        let Operation::Service(service) = call.operation else { return Ok(()) };
        let undone = self.unkept_word(call, service);
        let undone = undone.or_else(|| call.is_alone().then(|| self.left_undone(call, service, files)).flatten());
        undone.map_or(Ok(()), |what| {
            self.fail(Check::Upkeep.finding(format!("{service} ended well, but {what}")), self.stray)
        })
    }

    /// What must have been so at some moment of a call that ended well, whoever else was at work.
    fn unkept_word(&self, call: &Call, service: Service) -> Option<String> {
        let target = call.target?;
        let savepoint = |timeline: &Timeline| timeline.of(Action::Savepoint).find(|it| it.requested == target).cloned();
        let restores = |timeline: &Timeline| {
            timeline.of(Action::Restore).filter(|it| !it.is_pending() && it.detail.target == Some(target)).count()
        };
        let is_kept = match service {
            Service::Savepoint { .. } => call.saw(|timeline| savepoint(timeline).is_some_and(|it| !it.is_pending())),
            Service::DeleteSavepoint => call.saw(|timeline| savepoint(timeline).is_none()),
            Service::Restore | Service::RestoreOldest | Service::RestoreCommit { .. } => {
                restores(&self.table.timeline) > restores(&call.states[0].timeline)
            }
            _ => true,
        };
        (!is_kept).then(|| format!("nothing came of it for {target}"))
    }

    fn left_undone(&self, call: &Call, service: Service, files: &Files) -> Option<String> {
        let unrun = |action| {
            let mut left = self.table.timeline.of(action).filter(|plan| plan.is_pending());
            let is_free = |time: Time| call.unclaimed.contains(&time) && !files.contains(&path::heartbeat(time));
            left.find(|plan| is_free(plan.requested)).map(|plan| format!("{plan} is left"))
        };
        let is_unchanged = |at: usize, path| self.is_calm && call.began_with[at].as_ref() == files.get(path);
        let untoggled = |name: &str| {
            let has = |bytes: Option<&Bytes>| {
                let lines = bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default().lines();
                let lists = lines.filter_map(|line| line.strip_prefix("hoodie.table.metadata.partitions="));
                lists.flat_map(|list| list.split(',')).any(|partition| partition == name)
            };
            let is_same = has(call.began_with[0].as_ref()) == has(files.get(path::PROPERTIES));
            (self.is_calm && is_same).then(|| format!("{name} is as it was"))
        };
        match service {
            Service::ScheduleCompaction => self.unplanned(call, Action::Compaction, 1),
            Service::ScheduleLogCompaction => self.unplanned(call, Action::LogCompaction, 2),
            Service::ScheduleClustering => self.unplanned(call, Action::Clustering, 2),
            Service::RunCompaction => unrun(Action::Compaction),
            Service::RunLogCompaction => unrun(Action::LogCompaction),
            Service::RunClustering => unrun(Action::Clustering),
            Service::Compact => unrun(Action::Compaction).or_else(|| self.unplanned(call, Action::Compaction, 1)),
            Service::CompactLogs => self.unplanned(call, Action::LogCompaction, 2),
            Service::Cluster => self.unplanned(call, Action::Clustering, 2),
            Service::RollBackNewest => {
                let (timeline, target) = (&self.table.timeline, call.target?);
                let left =
                    timeline.get(target).filter(|instant| instant.is_pending() && !must_be_run(timeline, target));
                left.map(|instant| format!("{instant} is left"))
            }
            Service::Clean if self.is_settled(files) => self.uncleaned(call),
            Service::Archive if self.is_settled(files) => self.unarchived(call),
            Service::ToggleIndex => untoggled("bloom_filters"),
            Service::ToggleSecondaryIndex => untoggled(&format!("secondary_index_{VALUE}")),
            Service::ToggleExpressionIndex => untoggled("expr_index_of_key"),
            Service::ToggleColumnIndex => untoggled(&format!("secondary_index_{}", self.shape.repeating_column())),
            Service::Alter if is_unchanged(1, path::SETTINGS) => Some("the settings are as they were".to_owned()),
            _ => None,
        }
    }

    /// Work that no plan has taken: a slice with `least` logs, or for clustering a partition with as many slices.
    fn unplanned(&self, call: &Call, action: Action, least: usize) -> Option<String> {
        let (table, first) = (&self.table, &call.states[0].timeline);
        let has_planned = table.timeline.of(action).any(|plan| first.get(plan.requested).is_none());
        let is_held_up = action == Action::LogCompaction
            && (table.timeline.earliest_pending_write().is_some()
                || self.shape.merging.blends()
                || self.shape.config.is_changelog);
        if is_held_up || (self.policy.limits(action) && (has_planned || action == Action::Clustering)) {
            return None;
        }
        let mut slices = table.free_slices();
        if action != Action::Clustering {
            slices.retain(|_, slice| table.unmerged_logs(slice) >= least);
            return slices.keys().next().map(|group| format!("no {action} has the logs of {group}"));
        }
        let mut counts = BTreeMap::new();
        for (group, slice) in slices.iter().filter(|_| !matches!(self.setup.index, Index::Bucket { .. })) {
            let writer = slice.base.and_then(|base| table.timeline.get(base.time));
            *counts.entry(&group.partition).or_insert(0) += usize::from(writer.is_none_or(|it| it.action != action));
        }
        let small = counts.into_iter().find(|(_, count)| *count >= least);
        small.map(|(partition, count)| format!("no clustering has the {count} small groups of {partition:?}"))
    }

    fn uncleaned(&self, call: &Call) -> Option<String> {
        let now = shifted(call.states[0].timeline.newest(), -SKEW_MS);
        let keep = self.table.timeline.keep(self.policy.retention(self.policy.retained, now));
        let left = self.table.obsolete(keep).into_iter().find(|name| !self.table.is_saved(name));
        left.map(|name| format!("{name} is left, which the retention gives up"))
    }

    fn unarchived(&self, call: &Call) -> Option<String> {
        let (timeline, (least, most)) = (&self.table.timeline, self.policy.active_commits(self.policy.retained));
        let is_by_hours = matches!(self.policy.retention(0, 0), Retention::Since(_));
        let may_wait_for_clean = timeline.active_commits().any(|commit| !commit.detail.replaced.is_empty());
        let may_wait = may_wait_for_clean || self.indexed_at == timeline.newest_completion();
        if is_by_hours || may_wait || call.began_in_archival || !call.saw(|timeline| active(timeline) > most) {
            return None;
        }
        let has_trigger =
            self.setup.table_type == TableType::MergeOnRead && self.policy.follows_commit(Action::Compaction);
        let counted = Policy::counted(timeline, Action::Compaction).1.into_iter().rev().filter(|_| has_trigger);
        let needed = counted.take(self.policy.compacts_after()).map(|write| write.requested).min().unwrap_or(Time::MAX);
        let (left, due) = (active(timeline), timeline.active_after_archival(least, needed));
        (left > due).then(|| format!("{left} commits are active, and not {due}"))
    }

    /// The services that follow a commit look only at what is recent, so they are not held to what a fault, a savepoint,
    /// a cancelled plan, a new retention or an archival by hand has left behind.
    pub(super) fn check_upkeep_after_write(&mut self, call: &Call, files: &Files) -> Going {
        let timeline = &self.table.timeline;
        if !(self.policy.runs_inline() && call.is_alone() && self.is_calm && self.is_settled(files)) {
            return Ok(());
        }
        let unplanned = |(action, least): (Action, usize)| {
            let (last, mut writes) = Policy::counted(timeline, action);
            writes.retain(|write| !write.is_archived);
            let start = last.iter().chain(writes.first()).map(|instant| instant.requested).max().unwrap_or(0);
            let is_due = self.policy.is_triggered(action, writes.len(), start, shifted(timeline.newest(), -SKEW_MS));
            let has_logs = writes.iter().flat_map(|write| &write.detail.written).any(|file| file.name.is_log());
            let is_owed = self.policy.follows_commit(action) && is_due && (has_logs || action == Action::Clustering);
            let was_taken = call.states[0].timeline.pending().any(|instant| instant.action.has_plan());
            (is_owed && !was_taken).then(|| self.unplanned(call, action, least)).flatten()
        };
        let plans =
            [(Action::Compaction, 1), (Action::LogCompaction, self.policy.logs_to_merge()), (Action::Clustering, 2)];
        let has_spared = self.published.iter().any(|path| path.contains(".savepoint") || path.contains(".rollback"));
        let waits = self.policy.lets_clean_wait() && !call.saw(|timeline| self.policy.is_archival_due(timeline));
        let is_excused = has_spared || waits || self.is_altered || self.is_archived_by_hand;
        let cleans = self.policy.follows_commit(Action::Clean) && !is_excused;
        let undone = (plans.into_iter().find_map(unplanned))
            .or_else(|| cleans.then(|| self.uncleaned(call)).flatten())
            .or_else(|| self.policy.archives_after_commit().then(|| self.unarchived(call)).flatten());
        undone.map_or(Ok(()), |what| self.fail(Check::Upkeep.finding(format!("after a commit, {what}")), self.stray))
    }
}
