//! The hazards that are a wrong decision. Each method gives what [`Shipped`] does, unless its rule is off.

use std::collections::BTreeSet;

use drawstring_kernel::concurrency::{Concurrency, Control, Footprint, SchemaOutcome, SchemaRace};
use drawstring_kernel::failure::{Claim, Failure, Forfeit, Owner, Standing};
use drawstring_kernel::files::{Files, Unnamed};
use drawstring_kernel::merging::{Kind, Merging};
use drawstring_kernel::queries::Queries;
use drawstring_kernel::services::{Retention, Services, Window};
use drawstring_kernel::terms::{Action, DataFile, FileGroup, FileSlice, GroupId, Instant, InstantTime, Timeline};
use drawstring_kernel::timing::{Now, Timing};
use drawstring_kernel::{Protocol, Shipped};

use super::Rule::{self, *};
use crate::world::Process;

pub(super) struct Planted {
    pub without: Vec<Rule>,
    /// Remembers what its clock showed earlier.
    pub process: Option<Process>,
}

impl Planted {
    fn lacks(&self, rule: Rule) -> bool {
        self.without.contains(&rule)
    }
}

fn less(timeline: &Timeline, is_overlooked: impl Fn(&Instant) -> bool) -> Timeline {
    let mut rest = timeline.clone();
    rest.retain(|instant| !is_overlooked(instant));
    rest
}

impl Protocol for Planted {}

impl Timing for Planted {
    fn requested_time(&self, now: Now<'_>) -> InstantTime {
        let is_taken = |time: &InstantTime| {
            now.timeline.all().iter().any(|one| one.time == *time || one.completion.as_ref() == Some(time))
        };
        match self.process.as_ref().and_then(Process::take_invoked_at) {
            Some(early) if self.lacks(InstantTimeCollision) => InstantTime::at(early),
            Some(early) if self.lacks(InstantPublishedLate) => {
                (early..).map(InstantTime::at).find(|time| !is_taken(time)).unwrap_or_default()
            }
            _ => Shipped.requested_time(now),
        }
    }

    fn completion_time(&self, now: Now<'_>) -> InstantTime {
        match &self.process {
            Some(process) if self.lacks(CompletionTimeGoesBackwards) => InstantTime::at(process.asked_for_lock_at()),
            _ => Shipped.completion_time(now),
        }
    }
}

impl Files for Planted {
    fn counts(&self, file: Unnamed<'_>, is_strict: bool) -> bool {
        let rule = if file.writer.is_some() { TaskRetryLeavesStrayFile } else { OrphanOutlivesRollback };
        Shipped.counts(file, is_strict && !self.lacks(rule))
    }

    fn completion_of(&self, active: Option<&Instant>, recorded: Option<InstantTime>) -> Option<InstantTime> {
        Shipped
            .completion_of(active, recorded)
            .filter(|_| active.is_some() || !self.lacks(ArchivedCompletionTimeNotFound))
    }

    fn joins_at(&self, log: &DataFile) -> InstantTime {
        if self.lacks(LogStraddlesCompaction) { log.time() } else { Shipped.joins_at(log) }
    }

    fn is_read(&self, slice: &FileSlice, uncommitted_logs: &[InstantTime]) -> bool {
        let starts_with_failure = slice.base.is_none() && uncommitted_logs.iter().any(|log| *log < slice.base_time);
        Shipped.is_read(slice, uncommitted_logs) && !(starts_with_failure && self.lacks(FailedFirstLogHidesBucket))
    }

    fn spanning(&self, input: &FileSlice, output: &FileSlice) -> FileSlice {
        if self.lacks(PendingCompactionHidesData) { output.clone() } else { Shipped.spanning(input, output) }
    }

    fn first_unspent(&self, is_spent: &dyn Fn(u32) -> bool) -> u32 {
        if self.lacks(ReplacedFileIdReused) { 0 } else { Shipped.first_unspent(is_spent) }
    }
}

impl Merging for Planted {
    fn delete_with_value(&self) -> Kind {
        if self.lacks(StaleDeleteWins) { Kind::PlainDelete } else { Shipped.delete_with_value() }
    }

    fn log_order<'a>(&self, log: &'a DataFile) -> (InstantTime, u32, &'a str) {
        let (time, version, token) = Shipped.log_order(log);
        (log.completion.filter(|_| self.lacks(LogsMergedInWrongOrder)).unwrap_or(time), version, token)
    }

    fn cancel(&self, earlier: &mut Vec<(usize, InstantTime)>, target: InstantTime) {
        match self.lacks(RollbackBlockNotApplied) {
            true => _ = earlier.pop_if(|(_, adjacent)| *adjacent == target),
            false => Shipped.cancel(earlier, target),
        }
    }
}

impl Concurrency for Planted {
    fn checks_reads(&self) -> bool {
        Shipped.checks_reads() && !self.lacks(WriteSkew)
    }

    fn is_concurrent(&self, seen: &Timeline, commit: &Instant) -> bool {
        let is_older = seen.commits().any(|known| known.time >= commit.time);
        Shipped.is_concurrent(seen, commit) && !(is_older && self.lacks(ConflictWindowMissesOlderInstant))
    }

    fn contested_group<'a>(&self, ours: &'a Footprint, theirs: &Footprint, control: Control) -> Option<&'a GroupId> {
        let control = Control { is_strict: control.is_strict && !self.lacks(ReplacedFileIdReused), ..control };
        Shipped
            .contested_group(ours, theirs, control)
            .filter(|_| control.is_non_blocking || !self.lacks(NoConflictCheck))
    }

    fn compares_new_keys(&self, control: Control) -> bool {
        Shipped.compares_new_keys(control) && !self.lacks(ConcurrentInsertSameKey)
    }

    fn contested_partition<'a>(
        &self,
        ours: &'a Footprint,
        theirs: &'a Footprint,
        control: Control,
    ) -> Option<&'a String> {
        Shipped.contested_partition(ours, theirs, control).filter(|_| !self.lacks(DoubleInsertOverwrite))
    }

    fn contested_source<'a>(&self, ours: &'a Footprint, theirs: &Footprint) -> Option<&'a String> {
        Shipped.contested_source(ours, theirs).filter(|_| !self.lacks(FileIngestedTwice))
    }

    fn taken_by<'a>(
        &self,
        service: &Instant,
        groups: &BTreeSet<GroupId>,
        ours: &'a Footprint,
        time: InstantTime,
    ) -> Option<&'a GroupId> {
        let rule = match service.action {
            Action::Clustering => UpdateLostToClustering,
            Action::Compaction => LogStraddlesCompaction,
            _ => LogCompactionReordersWrite,
        };
        Shipped.taken_by(service, groups, ours, time).filter(|_| !self.lacks(rule))
    }

    fn schema_to_record(&self, race: SchemaRace) -> SchemaOutcome {
        if self.lacks(ConcurrentSchemaChange) { SchemaOutcome::Ours } else { Shipped.schema_to_record(race) }
    }

    fn needs_validating_again(&self, seen: &Timeline, now: &Timeline) -> bool {
        Shipped.needs_validating_again(seen, now) && !self.lacks(ValidatedOnStaleSnapshot)
    }
}

impl Failure for Planted {
    fn has_failed(&self, owner: Owner, is_alone: bool) -> bool {
        Shipped.has_failed(owner, is_alone || self.lacks(LiveWriterRolledBack))
    }

    fn forfeit(&self, timeline: &Timeline, instant: &Instant, standing: Standing) -> Option<Forfeit> {
        match instant.is_write() {
            // A live writer that noticed its rollback would only abort.
            true if self.lacks(CommitDuringOwnRollback) || self.lacks(LiveWriterRolledBack) => None,
            false if self.lacks(CompactionPlanRunTwice) => {
                Shipped.forfeit(timeline, instant, Standing { is_being_undone: false, has_lapsed: false })
            }
            _ => Shipped.forfeit(timeline, instant, standing),
        }
    }

    fn claim(&self, plan: &Instant, owner: Owner, is_being_undone: bool) -> Claim {
        let is_overlooked = matches!(owner, Owner::Alive { .. }) && self.lacks(CompactionPlanRunTwice);
        Shipped.claim(plan, if is_overlooked { Owner::Dead } else { owner }, is_being_undone)
    }

    fn surplus(&self, announced: &mut dyn Iterator<Item = &String>, named: &BTreeSet<String>) -> Vec<String> {
        if self.lacks(TaskRetryLeavesStrayFile) { Vec::new() } else { Shipped.surplus(announced, named) }
    }
}

impl Services for Planted {
    fn compaction_inputs(&self, mut slices: Vec<FileSlice>) -> Vec<FileSlice> {
        if self.lacks(ArchivedCompletionTimeNotFound) {
            slices.iter_mut().for_each(|slice| slice.logs.retain(|log| log.completion.is_some()));
        }
        Shipped.compaction_inputs(slices)
    }

    fn may_compact_logs(&self, timeline: &Timeline) -> bool {
        Shipped.may_compact_logs(timeline) || self.lacks(LogCompactionReordersWrite)
    }

    fn clean_boundary<'a>(&self, timeline: &'a Timeline, window: Window) -> Option<&'a Instant> {
        let seen = less(timeline, |one| one.is_pending_plan() && self.lacks(CleanDeletesCompactionInput));
        timeline.writer_of(Shipped.clean_boundary(&seen, window)?.time)
    }

    fn protects_files(&self, instant: &Instant) -> bool {
        let rule =
            if instant.action == Action::Savepoint { CleanDeletesSavepoint } else { CleanDeletesCompactionInput };
        Shipped.protects_files(instant) && !self.lacks(rule)
    }

    fn obsolete_slices(&self, group: &FileGroup, retention: Retention) -> usize {
        let mut seen = group.clone();
        seen.pending_compaction.take_if(|_| self.lacks(CleanDeletesCompactionInput));
        Shipped.obsolete_slices(&seen, retention)
    }

    fn first_to_keep(&self, timeline: &Timeline) -> Option<InstantTime> {
        Shipped.first_to_keep(&less(timeline, |one| match one.action {
            Action::Savepoint => self.lacks(ArchivePassesSavepoint),
            _ => !one.is_completed() && self.lacks(ArchivePassesPendingInstant),
        }))
    }

    fn archivable(&self, commits: &[&Instant], count: usize, groups: &[FileGroup]) -> usize {
        if self.lacks(ReplacecommitArchivedBeforeClean) { count } else { Shipped.archivable(commits, count, groups) }
    }

    fn archived_beyond<'a>(&self, history: &'a [Instant], savepoint: InstantTime) -> Option<&'a Instant> {
        Shipped.archived_beyond(history, savepoint).filter(|_| !self.lacks(ArchivePassesSavepoint))
    }

    fn delays_restore(&self, pending: &Instant, owner: Owner) -> bool {
        Shipped.delays_restore(pending, owner) && !self.lacks(WriteAcrossRestore)
    }

    fn restore_since<'a>(&self, seen: &Timeline, now: &'a Timeline) -> Option<&'a Instant> {
        Shipped.restore_since(seen, now).filter(|_| !self.lacks(WriteAcrossRestore))
    }

    fn is_unsettled_mirror(&self, is_open_on_table: bool) -> bool {
        Shipped.is_unsettled_mirror(is_open_on_table) && !self.lacks(MetadataTableKeepsFailedCommit)
    }
}

impl Queries for Planted {
    fn is_cleaned(&self, time: InstantTime, boundary: InstantTime) -> bool {
        Shipped.is_cleaned(time, boundary) && !self.lacks(CleanUnderReader)
    }

    fn takes_part(&self, file: &DataFile) -> bool {
        Shipped.takes_part(file) && (file.present || !self.lacks(CleanUnderReader))
    }

    fn is_in_increment(&self, commit: &Instant, since: InstantTime) -> bool {
        Shipped.is_in_increment(commit, since) && (commit.time > since || !self.lacks(IncrementalSkipsHollowCommit))
    }

    fn checkpoint(&self, timeline: &Timeline) -> Option<InstantTime> {
        match self.lacks(IncrementalSkipsHollowCommit) {
            true => timeline.commits().next_back().map(|commit| commit.time),
            false => Shipped.checkpoint(timeline),
        }
    }

    fn end_by_requested_time(
        &self,
        timeline: &Timeline,
        pending: InstantTime,
        since: InstantTime,
        until: Option<InstantTime>,
    ) -> Option<InstantTime> {
        if self.lacks(IncrementalSkipsHollowCommit) {
            until
        } else {
            Shipped.end_by_requested_time(timeline, pending, since, until)
        }
    }
}
