//! An operation may fail only for a reason that the run gave it. An engine that aborted everything would be safe.

use std::collections::BTreeSet;

use drawstring::{Error, ErrorKind, Reason};
use drawstring_model::meaning::{KeyScope, Moment, Query};
use drawstring_model::stored::{Action, Instant, Name, State, Timeline};
use drawstring_model::{Invariant, Time, Value};

use super::{Call, Check, Failure, Judge};
use crate::rows::{ADDED, BACK, FRONT};
use crate::run::Going;
use crate::schedule::{
    Clauses, Concurrency, Fault, Index, InputRow, Operation, PARTITIONED_KEYS, Read, Service, Storage, Verdict, Way,
    Write, WriteKind,
};
use crate::world::path::{self, Kind};
use crate::world::{Injected, Lane};

const EARLY_DETECTION: &str = "hoodie.write.concurrency.early.conflict.detection.enable";

/// What a fault happened to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Struck {
    Lease,
    Heartbeat,
    Other,
}

impl Struck {
    pub fn at(path: Option<&str>) -> Self {
        match path.map(path::kind) {
            Some(Kind::Lease) => Self::Lease,
            Some(Kind::Heartbeat) => Self::Heartbeat,
            _ => Self::Other,
        }
    }
}

impl Call {
    /// Whether a pause, or a fault of that file, may have let it run out.
    fn may_have_lost(&self, file: Struck) -> bool {
        self.was_paused || self.suffered.iter().any(|(_, struck)| *struck == file)
    }

    pub(super) fn read_damaged_bytes(&self) -> bool {
        self.suffered.iter().any(|(fault, _)| *fault == Fault::Corruption)
    }

    fn met_pending(&self, action: Action) -> bool {
        self.concurrent.values().any(|instant| instant.action == action)
    }
}

/// V3: whether a compaction waits to be run, and logs are named after it.
pub(super) fn must_be_run(timeline: &Timeline, plan: Time) -> bool {
    timeline.get(plan).is_some_and(|it| it.state == State::Requested)
        && timeline.commits().flat_map(|it| &it.detail.written).any(|file| file.name.slice == Some(plan))
}

fn has_no_schema(timeline: &Timeline) -> bool {
    let last = timeline.restoring_to().unwrap_or(Time::MAX);
    timeline.commits().all(|commit| commit.detail.written.is_empty() || commit.requested > last)
}

impl Judge {
    pub(super) fn check_explained(&mut self, actor: usize, call: &Call, error: &Error) -> Going {
        if !self.demands_success && self.is_explained(call, error, Self::had_rival) {
            return Ok(());
        }
        let failure = self.unexplained(format!("{} failed in {}", self.name(actor), call.operation), call, error);
        let is_named =
            |path: &String| matches!(path::kind(path), Kind::Data(it) if error.to_string().contains(it.file_id));
        // The stray file of a resize is in a group that the ring lacks.
        let is_no_bucket = self.setup.has_ring() && self.stray_paths.iter().any(is_named);
        let names_stray = failure.findings[0].check != Check::Explained || is_no_bucket;
        self.conclude(failure, self.stray.filter(|_| names_stray))
    }

    /// An error that the engine passed over, such as that of a service after a commit, needs a cause like any other.
    pub fn tolerated(&mut self, actor: usize, lane: Lane, error: &Error) -> Going {
        let call = if lane == Lane::Main { self.calls[actor].as_ref() } else { self.backgrounds.get(actor) };
        // The call itself may have applied another's restore, from the lease's record.
        let had_company = |_: &Self, call: &Call| {
            call.is_disturbed || call.met_pending(Action::Restore) || call.states[0].timeline.pending().next().is_some()
        };
        // The metadata table keeps no files for slow readers. One that misses a file there lists storage.
        let is_outrun = |call: &Call| error.kind() == ErrorKind::Damaged && call.met_metadata_clean;
        let is_explained = |call: &&Call| is_outrun(call) || self.is_explained(call, error, had_company);
        let Some(call) = call.filter(|call| !is_explained(call)) else { return Ok(()) };
        let failure = self.unexplained(format!("{} passed over an error", self.name(actor)), call, error);
        let names_stray = failure.findings[0].check != Check::Explained;
        self.conclude(failure, self.stray.filter(|_| names_stray))
    }

    fn unexplained(&self, what: String, call: &Call, error: &Error) -> Failure {
        let mut failure = Failure { error: Some(error.kind()), ..Failure::default() };
        let stray = self.stray_paths.iter().find(|path| error.to_string().contains(*path));
        failure.add(stray.map(|path| Invariant::NoDirty.broken(format!("{path} was read, though no commit names it"))));
        failure.add([Check::Explained.finding(format!("{what}, with no conflict or fault to explain it: {error}"))]);
        if call.query.is_some() {
            failure.add([Invariant::Model.broken(format!("a read gave an error that the model does not: {error}"))]);
        }
        failure
    }

    fn is_explained(&self, call: &Call, error: &Error, had_rival: fn(&Self, &Call) -> bool) -> bool {
        let is_injected = std::error::Error::source(error).is_some_and(|source| source.is::<Injected>());
        let is_from_fault = is_injected && (call.has_cause_to_fail || (call.was_paused && !call.suffered.is_empty()));
        let may_have_lost_lock = call.may_have_lost(Struck::Lease);
        let saved = call.target.filter(|target| match call.operation {
            Operation::Write(_) | Operation::Service(Service::Savepoint { .. } | Service::RestoreCommit { .. }) => true,
            // A savepoint holds nothing back until it has completed.
            Operation::Service(Service::Restore | Service::RestoreOldest) => {
                call.saw(|timeline| timeline.of(Action::Savepoint).any(|it| it.requested == *target && it.is_pending()))
            }
            _ => false,
        });
        match (error.kind(), error.reason()) {
            // A holder whose lease has ended cannot always tell whether its last change was recorded.
            (ErrorKind::UnknownOutcome, _) | (_, Some(Reason::Unconfirmed)) => is_from_fault || may_have_lost_lock,
            (ErrorKind::Damaged, _) | (_, Some(Reason::ShortReply)) => call.read_damaged_bytes(),
            (ErrorKind::Storage, _) => is_from_fault,
            (_, Some(Reason::LockLost)) => may_have_lost_lock,
            (_, Some(Reason::LockBusy)) => !self.is_calm || !call.met.is_empty() || !self.backgrounds.is_empty(),
            (_, Some(Reason::Altered)) => call.met.contains("alter") || (self.is_altered && !self.is_calm),
            (_, Some(Reason::Disowned)) => {
                let is_cancelled = (call.met_pending(Action::Clustering) || call.may_be_cancelled) && call.is_disturbed;
                call.may_have_lost(Struck::Heartbeat) || is_cancelled || call.met_pending(Action::Restore)
            }
            (ErrorKind::Conflict, _) if call.query.is_some() => call.met_pending(Action::Restore),
            (ErrorKind::Conflict, _) => call.met_unwatched_write || had_rival(self, call),
            (ErrorKind::Cleaned, _) => {
                let is_past_it =
                    |clean: &Instant| saved.is_some_and(|time| clean.detail.target.is_none_or(|it| time < it));
                let met = call.met_pending(Action::Clean) || call.met_pending(Action::Restore);
                met || self.table.timeline.of(Action::Clean).any(is_past_it)
            }
            (ErrorKind::PendingWrite, _) => {
                call.saw(|timeline| timeline.earliest_pending_write().is_some_and(|pending| Some(pending) <= saved))
            }
            (ErrorKind::Rejected, _) => {
                matches!(&call.operation, Operation::Write(it) if it.verdict == Some(Verdict::Fail))
            }
            (ErrorKind::InvalidInput | ErrorKind::Unsupported, _) => self.may_be_refused(call),
            _ => false,
        }
    }

    /// Requests are drawn without a look at the table, so some of them do not fit it.
    fn may_be_refused(&self, call: &Call) -> bool {
        let target = call.target.unwrap_or(Time::MAX);
        let savepoint = |timeline: &Timeline| timeline.of(Action::Savepoint).find(|it| it.requested == target).cloned();
        let is_gone = |it: &Timeline| it.get(target).is_none() || it.restoring_to().is_some_and(|to| to < target);
        match &call.operation {
            Operation::Service(service) if self.table.is_version_6 && self.is_beyond_version_6(call, *service) => true,
            Operation::Write(Write { kind: WriteKind::Reinstate { .. }, .. }) => {
                let deletes =
                    |time: &Time| self.attempts.get(time).is_some_and(|it| it.write.rows.iter().any(|row| row.deleted));
                let remembers = self.shape.config.remembers_deletes
                    && self.history.committed(Time::MAX).range(target..).any(deletes);
                let has_source =
                    self.attempts.values().any(|it| it.write.way == Way::Ingest || it.write.version.is_some());
                let is_pruned = self.pruned.iter().any(|instant| instant.requested == target || has_source);
                let is_name_taken = |moment: &Moment| {
                    let (earlier, later): (Vec<_>, Vec<_>) =
                        self.standing_shifts(*moment).partition(|it| *it <= target);
                    self.setup.content.blocks_return(earlier.len(), later.len())
                };
                remembers
                    || is_pruned
                    || call.moments.iter().any(is_name_taken)
                    || call.saw(|timeline| is_gone(timeline) || has_no_schema(timeline))
            }
            Operation::Write(write) if self.may_lack_columns(write) => true,
            Operation::Write(write) if write.needs_columns() && call.saw(has_no_schema) => true,
            Operation::Write(write) if write.erases => {
                call.saw(|timeline| timeline.of(Action::Savepoint).next().is_some())
            }
            Operation::Service(Service::WidenColumn | Service::ShiftColumns) => {
                let logs_partial =
                    |name: &Name| name.is_log() && self.attempts.get(&name.time).is_some_and(|it| it.write.is_partial);
                // Which columns a shift names depends on those that the table had as it began.
                let has_raced = self.setup.content.shifts_to.is_some() && (call.is_disturbed || call.moments.len() > 1);
                // The write that took the name again may have given it longs, which a shift cannot retype.
                let may_be_long = self.has_freed_name() && self.setup.content.varies_form;
                has_raced
                    || may_be_long
                    || self.may_lack_front(call)
                    || call.saw(has_no_schema)
                    || call.states.iter().any(|table| table.files.keys().any(logs_partial))
            }
            Operation::Write(write) if write.kind == WriteKind::Upsert => self.has_delete_without_partition(write),
            Operation::Write(write) => write.kind.replaces() && self.setup.concurrency == Concurrency::NonBlocking,
            Operation::Question(question) if question.read == Read::Ingested && self.may_fail_to_ingest(call) => true,
            Operation::Question(question) => {
                let is_past = matches!(call.query, Some(Query::AsOf(_)));
                let is_present = matches!(call.query, Some(Query::Snapshot | Query::ReadOptimized));
                let names = |column| question.filter.as_ref().is_some_and(|filter| filter.names(column));
                let may_be_unshifted =
                    || is_past || self.standing_throughout(call).all(|it| self.attempts.contains_key(&it));
                let wants_front = names(FRONT) || question.columns.iter().any(|column| column == FRONT);
                (wants_front && (self.may_lack_front(call) || (!is_present && self.has_freed_name())))
                    || (names(ADDED) && (is_past || self.column_adder(call).is_none()))
                    || (names(BACK) && self.setup.content.shifts_to.is_some() && may_be_unshifted())
            }
            Operation::Service(Service::Savepoint { .. }) => {
                target <= self.lifter.newest_in_history() || call.saw(|timeline| timeline.get(target).is_none())
            }
            Operation::Service(Service::RestoreCommit { .. }) => {
                let is_past_it = |commit: &Instant| commit.is_archived && commit.requested >= target;
                target <= self.lifter.newest_in_history()
                    || call.saw(|timeline| is_gone(timeline) || timeline.commits().any(is_past_it))
            }
            Operation::Service(Service::DeleteSavepoint) => call.saw(|timeline| savepoint(timeline).is_none()),
            Operation::Service(Service::Restore | Service::RestoreOldest) => {
                call.saw(|timeline| is_gone(timeline) || savepoint(timeline).is_none_or(|it| it.is_pending()))
            }
            Operation::Service(Service::ToggleSecondaryIndex | Service::ToggleColumnIndex)
                if self.setup.is_on(PARTITIONED_KEYS) =>
            {
                true
            }
            Operation::Service(
                Service::ToggleIndex
                | Service::ToggleSecondaryIndex
                | Service::ToggleColumnIndex
                | Service::ToggleExpressionIndex,
            ) => call.met.contains("index") || call.saw(has_no_schema) || !self.setup.has_metadata_table(),
            Operation::Service(Service::RollBackNewest) => {
                call.saw(|timeline| timeline.get(target).is_none_or(|instant| !instant.is_pending()))
            }
            Operation::Service(Service::AlterToBuckets) => !call.states.iter().all(|it| has_no_schema(&it.timeline)),
            Operation::Service(Service::ScheduleClustering | Service::Cluster) => {
                matches!(self.setup.index, Index::Bucket { .. }) && !self.setup.has_ring()
            }
            _ => false,
        }
    }

    fn has_freed_name(&self) -> bool {
        self.setup.content.frees_name && self.changes_columns
    }

    /// Whether at some moment of the call no write had added the column since the last shift freed its name.
    fn may_lack_front(&self, call: &Call) -> bool {
        let is_lacking = |moment: &Moment| {
            let gives_all = |write: &Write| {
                write.kind.has_rows() && !write.is_partial && !matches!(write.kind, WriteKind::Merge(_))
            };
            let attempts = self.standing_writes(*moment).into_iter().map(|requested| self.attempts.get(&requested));
            attempts.rev().find(|it| it.is_none_or(|it| gives_all(&it.write))).is_some_and(|it| it.is_none())
        };
        self.has_freed_name() && call.moments.iter().any(is_lacking)
    }

    fn may_lack_columns(&self, write: &Write) -> bool {
        let has_more = |other: &Write| (other.adds_column && !write.adds_column) || (other.widens && !write.widens);
        let mut wider = self.attempts.iter().filter(|(_, other)| has_more(&other.write));
        write.kind.has_rows() && !self.setup.fills_missing_columns() && wider.any(|(time, _)| self.has_completed(*time))
    }

    /// Even a first load fails if the files that it reads go.
    fn may_fail_to_ingest(&self, call: &Call) -> bool {
        let loses_files = call.met_pending(Action::Clean) || call.met_pending(Action::Restore);
        loses_files || call.saw(has_no_schema) || self.has_freed_name()
    }

    /// Whether a delete with a null partition value has a key that was written to another partition.
    fn has_delete_without_partition(&self, write: &Write) -> bool {
        let is_null = |row: &InputRow| self.shape.partition(row).to_string().contains("__HIVE_DEFAULT_PARTITION__");
        let is_elsewhere = |key: u32| self.inputs.values().flatten().any(|(row, _)| row.key == key && !is_null(row));
        self.shape.config.key_scope == KeyScope::Partition
            && write.rows.iter().any(|row| row.deleted && is_null(row) && is_elsewhere(row.key))
    }

    fn is_beyond_version_6(&self, call: &Call, service: Service) -> bool {
        match service {
            Service::ToggleSecondaryIndex | Service::ToggleColumnIndex | Service::ToggleExpressionIndex => true,
            Service::Savepoint { .. } => {
                self.setup.storage != Storage::Disk && call.target.is_some_and(|time| self.gone.had_old_savepoint(time))
            }
            Service::RollBackNewest => call.saw(|timeline| call.target.is_some_and(|it| must_be_run(timeline, it))),
            _ => false,
        }
    }

    fn had_rival(&self, call: &Call) -> bool {
        let is_own = |other: &Instant| {
            other.action == Action::Write
                && self.attempts.get(&other.requested).is_some_and(|it| it.call == call.number)
        };
        let mut others = call.concurrent.values().filter(|other| !is_own(other));
        match &call.operation {
            Operation::Write(write) if !write.erases => others.any(|other| self.gets_in_the_way(other, call, write)),
            _ => others.next().is_some(),
        }
    }

    fn gets_in_the_way(&self, other: &Instant, call: &Call, write: &Write) -> bool {
        let ours = self.partitions(write);
        let is_ours = |partition: &Value| ours.as_ref().is_none_or(|ours| ours.contains(partition));
        match other.action {
            Action::Write => {
                let Some(theirs) = self.attempts.get(&other.requested).map(|attempt| &attempt.write) else {
                    return self.is_change_of_columns(other);
                };
                let share_partition = self.partitions(theirs).is_none_or(|theirs| theirs.iter().any(is_ours));
                let share_key = theirs.rows.iter().any(|row| write.rows.iter().any(|own| own.key == row.key));
                let by_partition = write.kind.replaces() || theirs.kind.replaces();
                if share_partition && self.setup.options.contains_key(EARLY_DETECTION) {
                    return true;
                }
                if other.is_pending() {
                    return false;
                }
                if write.depends_on.is_some() {
                    return true;
                }
                let deletes = [write, theirs].iter().any(|it| it.rows.iter().any(|row| row.deleted));
                if (write.version.and(theirs.version)).is_some()
                    || (self.shape.config.remembers_deletes && deletes && share_partition)
                {
                    return true;
                }
                // Two first writes may give the columns in different orders.
                let is_first = self.setup.content.varies_form && call.saw(has_no_schema);
                let evolves = write.evolves() || theirs.evolves() || self.may_lack_front(call);
                if evolves || is_first || [write.way, theirs.way] == [Way::Ingest; 2] {
                    return true;
                }
                if self.setup.concurrency == Concurrency::NonBlocking && write.unchanged_since.is_none() {
                    return share_partition && by_partition;
                }
                // Two writers that each open the same bucket give it different file ids.
                let by_bucket = matches!(self.setup.index, Index::Bucket { .. });
                other.touched().any(|group| call.groups.contains(group))
                    || (share_partition && (share_key || by_partition || by_bucket || write.way == Way::Tasks))
            }
            Action::Clustering
                if self.are_runners_dead
                    && other.is_pending()
                    && call.states[0].timeline.get(other.requested).is_some_and(|it| it.state == State::Inflight) =>
            {
                false
            }
            Action::Compaction | Action::LogCompaction | Action::Clustering => {
                // A write keeps new keys out of the groups of a plan that it can see.
                let was_seen = call.states[0].timeline.get(other.requested).is_some();
                let must_meet = |name: &Name| !was_seen || self.may_need_group_of(write, name);
                other.files().iter().any(|name| is_ours(&name.group.partition) && must_meet(name))
            }
            Action::Clean | Action::Restore => true,
            Action::Rollback | Action::Savepoint | Action::Indexing => false,
        }
    }

    fn may_need_group_of(&self, write: &Write, name: &Name) -> bool {
        let is_by_key =
            matches!(write.kind, WriteKind::Upsert | WriteKind::Delete | WriteKind::Insert | WriteKind::BulkInsert);
        let keys: Vec<_> = write.rows.iter().map(|row| self.shape.identify(row).key).collect();
        let mut files = self.table.files.iter().chain(&self.deleted).filter(|(other, _)| other.group == name.group);
        let has_key = files.any(|(_, file)| file.content.ids().any(|id| keys.contains(&id.key)));
        let has_one_place =
            matches!(self.setup.index, Index::Bucket { .. }) || write.rows.iter().any(|row| row.deleted);
        !is_by_key || has_key || has_one_place
    }

    /// The partitions that a write may touch. `None` stands for all.
    fn partitions(&self, write: &Write) -> Option<BTreeSet<Value>> {
        let is_anywhere = self.shape.config.key_scope != KeyScope::Partition
            || (write.kind == WriteKind::Delete && self.setup.deletes_everywhere())
            || matches!(
                write.kind,
                WriteKind::OverwriteTable
                    | WriteKind::Reinstate { .. }
                    | WriteKind::DeleteWhere(_)
                    | WriteKind::Update(_)
                    | WriteKind::Merge(Clauses::Mirror)
            );
        (!is_anywhere).then(|| write.rows.iter().map(|row| self.shape.partition(row)).collect())
    }
}
