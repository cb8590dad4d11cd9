//! What must hold of a stored table at every moment, whatever was written to it.

use std::collections::{BTreeMap, BTreeSet};

use super::Table;
use super::files::{Block, Content, Group, Kind, Name};
use super::slices::Reader;
use super::timeline::{Action, Instant, Written};
use crate::meaning::Control;
use crate::{Invariant, Time, Violation, invariant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Flaw {
    SharedRequestedTime,
    CompletedBeforeRequested,
    SharedCompletionTime,
    MissingFile,
    TruncatedFile,
    UnreadableFile,
    TornBlock,
    OverlappingCommits,
    StaleRewrite,
    WriteToReplacedGroup,
    LogLeftOutOfPlan,
    CommitRolledBack,
    PendingBeforeTimeline,
    NoActiveCommit,
    ReplacedGroupReturns,
}

/// A violation, with the instants and files that show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Defect {
    pub flaw: Flaw,
    pub violation: Violation,
    pub instants: Vec<Time>,
    pub files: Vec<Name>,
}

impl Flaw {
    fn shown(self, violation: Violation, instants: &[Time], files: &[&Name]) -> Defect {
        Defect { flaw: self, violation, instants: instants.into(), files: files.iter().copied().cloned().collect() }
    }
}

/// A file as a completed commit names it.
type Commit<'a> = (&'a Instant, &'a Written);

impl Table {
    pub fn violations(&self) -> Vec<Violation> {
        self.defects().into_iter().map(|defect| defect.violation).collect()
    }

    pub fn defects(&self) -> Vec<Defect> {
        let mut groups: BTreeMap<&Group, Vec<Commit>> = BTreeMap::new();
        for commit in self.timeline.commits() {
            for file in commit.detail.written.iter().filter(|file| file.name.kind != Kind::Changes) {
                groups.entry(&file.name.group).or_default().push((commit, file));
            }
        }
        let mut defects = self.clock_defects();
        defects.extend(self.file_defects());
        for commits in groups.values() {
            defects.extend(self.overlaps(commits));
            defects.extend(stale_rewrites(commits));
        }
        defects.extend(self.writes_to_replaced_groups(&groups));
        defects.extend(self.logs_left_out(&groups));
        defects.extend(self.rolled_back_commits());
        defects.extend(self.archival_defects());
        defects
    }

    fn clock_defects(&self) -> Vec<Defect> {
        let instants: Vec<&Instant> = self.timeline.iter().filter(|i| i.action != Action::Savepoint).collect();
        let mut completions: Vec<(Time, Time)> =
            instants.iter().filter_map(|instant| Some((instant.requested, instant.completed()?))).collect();
        completions.sort_by_key(|(_, completed)| *completed);
        let shared_requested = instants.windows(2).filter_map(|pair| {
            let violation = invariant::clock(pair.iter().map(|instant| instant.requested), &[])?;
            Some(Flaw::SharedRequestedTime.shown(violation, &[pair[0].requested], &[]))
        });
        let backwards = completions.iter().filter_map(|times| {
            Some(Flaw::CompletedBeforeRequested.shown(invariant::clock([], &[*times])?, &[times.0], &[]))
        });
        let shared_completion = completions.windows(2).filter(|pair| pair[0].1 == pair[1].1).filter_map(|pair| {
            Some(Flaw::SharedCompletionTime.shown(invariant::clock([], pair)?, &[pair[0].0, pair[1].0], &[]))
        });
        shared_requested.chain(backwards).chain(shared_completion.filter(|_| !self.is_version_6)).collect()
    }

    /// Each file that a retained snapshot, a savepoint or a pending plan needs, with the instant that needs it.
    /// `None` stands for the latest snapshot.
    pub fn needed(&self) -> BTreeMap<&Name, Option<&Instant>> {
        let (latest, boundary) = (self.timeline.restoring_to().unwrap_or(Time::MAX), self.timeline.clean_boundary());
        // Cleaning by file versions promises no snapshot but the latest.
        let unbounded = self.timeline.of(Action::Clean).filter(|clean| clean.detail.target.is_none());
        let given_up: BTreeSet<&Name> = unbounded.flat_map(Instant::files).collect();
        let replaced = self.replaced(Reader::Named);
        let mut needed = BTreeMap::new();
        for (group, files) in self.committed_files(Reader::Named) {
            let lives_at = |time: Time| replaced.get(group).is_none_or(|replaced| *replaced > time);
            if lives_at(boundary) {
                let later = files.iter().copied().filter(|name| name.time > boundary);
                for name in self.slice(&files, boundary).files().chain(later) {
                    let writer = self.timeline.get(name.time).filter(|_| name.time <= latest);
                    if writer.is_some() && !given_up.contains(name) {
                        needed.insert(name, writer);
                    }
                }
            }
            if lives_at(latest) {
                needed.extend(self.slice(&files, latest).files().map(|name| (name, None)));
            }
        }
        let is_holding = |instant: &&Instant| match instant.action {
            Action::Savepoint => !instant.is_pending(),
            action => action.has_plan() && instant.is_pending(),
        };
        for holder in self.timeline.iter().filter(is_holding).filter(|holder| holder.requested <= latest) {
            for name in holder.files() {
                needed.entry(name).and_modify(|by| *by = by.and(Some(holder))).or_insert(Some(holder));
            }
        }
        needed
    }

    fn file_defects(&self) -> Vec<Defect> {
        let written = self.timeline.commits().flat_map(|commit| &commit.detail.written);
        let sizes: BTreeMap<&Name, u64> = written.map(|file| (&file.name, file.size)).collect();
        let defect = |(name, by): (&Name, Option<&Instant>)| {
            let need = || match by {
                None => "the latest snapshot".to_owned(),
                Some(commit) if commit.action.is_commit() && !commit.is_pending() => format!("time travel to {commit}"),
                Some(holder) => holder.to_string(),
            };
            let Some(file) = self.files.get(name) else {
                let violation = invariant::present([(name, need())], |_| false)?;
                return Some(Flaw::MissingFile.shown(violation, &[], &[name]));
            };
            let (flaw, what) = match (file.content.as_ref(), sizes.get(name)) {
                (_, Some(&size)) if file.size < size => {
                    (Flaw::TruncatedFile, format!("has {} of the {size} bytes that were committed", file.size))
                }
                (Content::Unreadable(why), _) => (Flaw::UnreadableFile, format!("does not decode ({why})")),
                // In version 6 a failed write may have left a torn block in a file that others then appended to.
                (Content::Blocks(blocks), Some(&size)) => {
                    let torn = |block: &Block| if let Block::Torn { offset } = block { Some(*offset) } else { None };
                    let is_last = |offset: &u64| blocks.last().and_then(torn) == Some(*offset) && *offset < size;
                    let offset = blocks.iter().filter_map(torn).find(|at| !self.is_version_6 || is_last(at))?;
                    (Flaw::TornBlock, format!("has a damaged block at offset {offset}"))
                }
                _ => return None,
            };
            Some(flaw.shown(Invariant::Present.broken(format!("{name} {what}, but {} needs it", need())), &[], &[name]))
        };
        self.needed().into_iter().filter_map(defect).collect()
    }

    /// Of two writes to one group, the second to complete must have begun after the first completed.
    fn overlaps(&self, commits: &[Commit]) -> Vec<Defect> {
        let mut writes: Vec<Commit> = commits.iter().copied().filter(|(i, _)| i.action == Action::Write).collect();
        writes.sort_by_key(|(write, _)| write.completed());
        let defect = |pair: &[Commit]| {
            let ((first, earlier), (second, later)) = (pair[0], pair[1]);
            let are_logs = earlier.name.is_log() && later.name.is_log();
            let is_harmless = first.requested == second.requested
                || (are_logs && self.config.control == Control::NonBlocking)
                || (later.name.kind == Kind::Base && later.previous == first.requested && !earlier.name.is_log());
            (first.completed() > Some(second.requested) && !is_harmless).then(|| {
                let detail = format!("{first} and {second} ran at once on {}, and both committed", later.name.group);
                let instants = [first.requested, second.requested];
                Flaw::OverlappingCommits.shown(
                    Invariant::Durable.broken(detail),
                    &instants,
                    &[&earlier.name, &later.name],
                )
            })
        };
        writes.windows(2).filter_map(defect).collect()
    }

    /// A write that completes after a replace began is neither carried over nor visible.
    fn writes_to_replaced_groups(&self, groups: &BTreeMap<&Group, Vec<Commit>>) -> Vec<Defect> {
        let mut defects = Vec::new();
        for (group, replaced_at) in self.replaced(Reader::Named) {
            for (write, file) in groups.get(group).into_iter().flatten() {
                if write.action == Action::Write
                    && write.requested != replaced_at
                    && write.completed() > Some(replaced_at)
                {
                    let detail = format!("{write} wrote to {group}, which {replaced_at} replaced without seeing it");
                    let (violation, instants) = (Invariant::Durable.broken(detail), [write.requested, replaced_at]);
                    defects.push(Flaw::WriteToReplacedGroup.shown(violation, &instants, &[&file.name]));
                }
            }
        }
        defects
    }

    /// A compaction's base file hides every log that completed before its instant, so its plan must hold them all.
    fn logs_left_out(&self, groups: &BTreeMap<&Group, Vec<Commit>>) -> Vec<Defect> {
        let mut defects = Vec::new();
        for compaction in self.timeline.of(Action::Compaction) {
            let planned: BTreeSet<&Name> = compaction.files().iter().collect();
            for group in planned.iter().map(|name| &name.group).collect::<BTreeSet<_>>() {
                let files = groups.get(group).into_iter().flatten().map(|(_, file)| &file.name);
                let is_judged = |name: &&Name| !self.is_version_6 || !name.is_log() || name.slice.is_some();
                let files = files.filter(|name| name.slice_time() < compaction.requested).filter(is_judged).collect();
                let is_hidden = |log: &Name| self.log_place(log) < compaction.requested && !planned.contains(log);
                for log in self.slice(&files, Time::MAX).logs.into_iter().filter(|log| is_hidden(log)) {
                    let detail = format!("{log} lies before {compaction}, whose plan leaves it out");
                    let violation = Invariant::Neutral.broken(detail);
                    defects.push(Flaw::LogLeftOutOfPlan.shown(violation, &[compaction.requested], &[log]));
                }
            }
        }
        defects
    }

    /// Only a service may complete after a rollback of itself, in a later attempt.
    fn rolled_back_commits(&self) -> Vec<Defect> {
        let defect = |rollback: &Instant| {
            let target = self.timeline.get(rollback.detail.target?).filter(|target| !target.is_pending())?;
            let is_retry = target.action != Action::Write && !rollback.is_pending();
            (!is_retry && self.timeline.restoring_to().is_none()).then(|| {
                let violation = Invariant::Durable.broken(format!("{target} has completed, but {rollback} undoes it"));
                Flaw::CommitRolledBack.shown(violation, &[target.requested, rollback.requested], &[])
            })
        };
        self.timeline.of(Action::Rollback).filter_map(defect).collect()
    }

    /// Archival must leave enough for a reader that lists files.
    fn archival_defects(&self) -> Vec<Defect> {
        let mut defects = Vec::new();
        let archived = || self.timeline.commits().filter(|commit| commit.is_archived);
        let first_active = self.timeline.first_active().filter(|_| archived().next().is_some());
        for pending in self.timeline.pending().filter(|i| i.action.is_commit() && Some(i.requested) < first_active) {
            let debris: Vec<&Name> = self.files.keys().filter(|name| name.time == pending.requested).collect();
            if archived().any(|commit| commit.requested < pending.requested) && !debris.is_empty() {
                let detail = format!("{pending} precedes every active commit, so its files pass for committed");
                defects.push(Flaw::PendingBeforeTimeline.shown(
                    Invariant::NoDirty.broken(detail),
                    &[pending.requested],
                    &debris,
                ));
            }
        }
        if let Some(last) = self.timeline.commits().next_back()
            && self.timeline.commits().all(|commit| commit.is_archived)
        {
            let detail = format!("no commit is active after {last}, so readers that list take the table for empty");
            defects.push(Flaw::NoActiveCommit.shown(Invariant::Durable.broken(detail), &[last.requested], &[]));
        }
        let mut replaced: BTreeMap<&Group, &Instant> =
            archived().flat_map(|commit| commit.detail.replaced.iter().map(move |group| (group, commit))).collect();
        // Non-blocking writers can replace one group twice, and either commit hides it.
        for group in self.timeline.commits().filter(|it| !it.is_archived).flat_map(|it| &it.detail.replaced) {
            replaced.remove(group);
        }
        let is_committed = |name: &Name| self.timeline.get(name.time).is_some_and(|instant| !instant.is_pending());
        for name in self.files.keys().filter(|name| name.kind != Kind::Changes) {
            if let Some(replace) = replaced.get(&name.group).filter(|_| is_committed(name)) {
                let detail = format!("{replace} is archived, so readers that list see {name}, which it replaced");
                defects.push(Flaw::ReplacedGroupReturns.shown(
                    Invariant::Neutral.broken(detail),
                    &[replace.requested],
                    &[name],
                ));
            }
        }
        defects
    }
}

/// A base file hides those before it, so it must descend from the last one that a write made.
fn stale_rewrites(commits: &[Commit]) -> Vec<Defect> {
    let mut defects = Vec::new();
    let mut last_write: Option<Commit> = None;
    for &(commit, file) in commits.iter().filter(|(_, file)| file.name.kind == Kind::Base) {
        if let Some((write, hidden)) = last_write
            && (file.previous < write.requested && write.requested < commit.requested)
        {
            let detail = format!("{commit} rewrote {} without the base file of {write}", file.name.group);
            let (violation, instants) = (Invariant::Durable.broken(detail), [write.requested, commit.requested]);
            defects.push(Flaw::StaleRewrite.shown(violation, &instants, &[&hidden.name, &file.name]));
        }
        if commit.action == Action::Write {
            last_write = Some((commit, file));
        }
    }
    defects
}
