//! An operation may fail only for a reason that the run gave it. An engine that aborted everything would be safe.

use std::collections::BTreeSet;

use drawstring::{Error, ErrorKind};
use drawstring_model::meaning::KeyScope;
use drawstring_model::stored::{Action, Instant};
use drawstring_model::{Invariant, Value};

use super::{Call, Check, Failure, Judge};
use crate::run::Going;
use crate::schedule::{Concurrency, Fault, Index, Operation, Service, Verdict, Way, Write, WriteKind};

const EARLY_DETECTION: &str = "hoodie.write.concurrency.early.conflict.detection.enable";

impl Judge {
    pub(super) fn check_explained(&mut self, actor: usize, call: &Call, error: &Error) -> Going {
        if self.is_explained(call, error) {
            return Ok(());
        }
        let detail = format!(
            "{} failed in {}, with no conflict or fault to explain it: {error}",
            self.name(actor),
            call.operation
        );
        let mut failure = Failure::default();
        let stray = self.stray_paths.iter().find(|path| error.to_string().contains(*path));
        failure.add(stray.map(|path| Invariant::NoDirty.broken(format!("{path} was read, though no commit names it"))));
        failure.add([Check::Explained.finding(&detail)]);
        if call.query.is_some() {
            failure.add([Invariant::Model.broken(format!("a read gave an error that the model does not: {error}"))]);
        }
        self.conclude(failure, stray.and(self.stray))
    }

    fn is_explained(&self, call: &Call, error: &Error) -> bool {
        let met = |action| call.concurrent.values().any(|instant| instant.action == action);
        let had_fault = call.suffered.iter().any(|fault| *fault != Fault::DuplicateTask);
        match error.kind() {
            _ if self.demands_success => false,
            // A holder whose lease has ended cannot always tell whether its last change was recorded.
            ErrorKind::Storage => had_fault || (call.was_paused && error.to_string().contains("could not confirm")),
            ErrorKind::Damaged => call.suffered.contains(&Fault::Corruption),
            ErrorKind::UnknownOutcome => had_fault || call.was_paused,
            ErrorKind::Cleaned => met(Action::Clean) || met(Action::Restore) || is_savepoint(call),
            ErrorKind::PendingWrite => is_savepoint(call) && met(Action::Write),
            ErrorKind::Conflict if call.query.is_some() => met(Action::Restore),
            ErrorKind::Conflict if self.is_altered && error.to_string().contains("settings were altered") => true,
            ErrorKind::Conflict => had_fault || call.was_paused || self.was_locked_out(error) || self.had_rival(call),
            ErrorKind::Rejected => matches!(&call.operation, Operation::Write(it) if it.verdict == Some(Verdict::Fail)),
            ErrorKind::InvalidInput | ErrorKind::Unsupported => self.may_be_refused(call),
            _ => false,
        }
    }

    fn was_locked_out(&self, error: &Error) -> bool {
        let patience = std::time::Duration::from_millis(self.setup.timing.patience_ms.into());
        error.to_string().contains(&drawstring::env::lock::timed_out(patience).to_string())
    }

    /// Requests that are drawn without a look at the table, and that the engine may rightly turn down.
    fn may_be_refused(&self, call: &Call) -> bool {
        match &call.operation {
            Operation::Write(write) => write.kind.replaces() && self.setup.concurrency == Concurrency::NonBlocking,
            Operation::Service(
                Service::Restore | Service::DeleteSavepoint | Service::ToggleIndex | Service::ToggleSecondaryIndex,
            ) => true,
            Operation::Service(Service::ScheduleClustering) => {
                matches!(self.setup.index, Index::Bucket { .. }) && !self.setup.has_ring()
            }
            _ => is_savepoint(call),
        }
    }

    fn had_rival(&self, call: &Call) -> bool {
        let is_own = |other: &Instant| {
            other.action == Action::Write
                && self.attempts.get(&other.requested).is_some_and(|it| it.call == call.number)
        };
        let mut others = call.concurrent.values().filter(|other| !is_own(other));
        match &call.operation {
            Operation::Write(write) => others.any(|other| self.gets_in_the_way(other, call, write)),
            _ => others.next().is_some(),
        }
    }

    fn gets_in_the_way(&self, other: &Instant, call: &Call, write: &Write) -> bool {
        let ours = self.partitions(write);
        let is_ours = |partition: &Value| ours.as_ref().is_none_or(|ours| ours.contains(partition));
        match other.action {
            Action::Write => {
                let Some(theirs) = self.attempts.get(&other.requested).map(|attempt| &attempt.write) else {
                    return false;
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
                if write.adds_column || theirs.adds_column || [write.way, theirs.way] == [Way::Ingest; 2] {
                    return true;
                }
                if self.setup.concurrency == Concurrency::NonBlocking {
                    return share_partition && by_partition;
                }
                // Two writers that each open the same bucket give it different file ids.
                let by_bucket = matches!(self.setup.index, Index::Bucket { .. });
                other.touched().any(|group| call.groups.contains(group))
                    || (share_partition && (share_key || by_partition || by_bucket || write.way == Way::Tasks))
            }
            Action::Compaction | Action::LogCompaction | Action::Clustering => {
                other.files().iter().any(|name| is_ours(&name.group.partition))
            }
            Action::Clean | Action::Restore => true,
            Action::Rollback | Action::Savepoint | Action::Indexing => false,
        }
    }

    /// The partitions that a write may touch. `None` stands for all.
    fn partitions(&self, write: &Write) -> Option<BTreeSet<Value>> {
        let is_anywhere = self.shape.config.key_scope != KeyScope::Partition
            || (write.kind == WriteKind::Delete && self.setup.deletes_everywhere())
            || matches!(write.kind, WriteKind::OverwriteTable | WriteKind::DeleteWhere(_));
        (!is_anywhere).then(|| write.rows.iter().map(|row| self.shape.partition(row)).collect())
    }
}

fn is_savepoint(call: &Call) -> bool {
    matches!(call.operation, Operation::Service(Service::Savepoint { .. }))
}
