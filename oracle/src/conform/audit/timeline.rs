//! A step adds the right instant at the right time, and changes nothing that was committed before.

use std::time::{SystemTime, UNIX_EPOCH};

use drawstring::env::join;
use drawstring::format::instant::{Action as Named, InstantName, State};
use drawstring_model::Time;
use drawstring_model::meaning::TableType;
use drawstring_model::stored::{Action as Kind, Instant};

use super::{Ledger, Look, broken};
use crate::check::Commit;
use crate::conform::trace::{Action, Class, Operation, word};
use crate::lift::PROPERTIES;

const MINUTE_MS: i64 = 60_000;
/// How far an instant may lie from the runner's clock. Zones differ from UTC by quarters of an hour, so UTC allows less.
const LEEWAY_IN_UTC_MS: i64 = 14 * MINUTE_MS;
const LEEWAY_MS: i64 = 15 * 60 * MINUTE_MS;

impl Ledger<'_> {
    pub(super) async fn audit_timeline(&mut self, look: &Look<'_>, action: &Action) -> Result<(), String> {
        let is_write = |time: &Time| look.table.timeline.get(*time).is_some_and(|it| it.action == Kind::Write);
        let new = Vec::from_iter(look.commits.iter().filter(|(_, commit)| !self.settled.contains_key(&commit.path)));
        let writes = Vec::from_iter(new.iter().filter(|(time, _)| is_write(time)));
        let (operation, txn) = match action {
            Action::Write { txn: None, operation, .. } => (Some(*operation), None),
            Action::Commit { txn } => (self.operations.get(txn).copied(), Some(txn)),
            _ => (None, None),
        };
        if let Some((_, commit)) = writes.get(usize::from(operation.is_some())) {
            return broken("T3", format!("{} is one write more than the step asked for", commit.path));
        }
        for (time, commit) in &new {
            self.audit_times(look, **time, commit)?;
        }
        if let Some((operation, (time, commit))) = operation.zip(writes.first()) {
            self.audit_write(look, operation, commit)?;
            let given = if let Action::Write { rows, .. } = action { rows.len() } else { self.inputs.len() };
            let own = self.inputs.iter_mut().rev().take(given).filter(|input| input.txn.as_ref() == txn);
            own.for_each(|input| input.commit = Some(**time));
        }
        let is_left = |instant: &&Instant| instant.action == Kind::Write && self.trace.class == Class::Writer;
        if let Some(pending) = look.table.timeline.pending().find(is_left) {
            return broken("T3", format!("a lone writer has left {pending}"));
        }
        self.newest_time = look.table.timeline.newest();
        self.newest_completion = look.table.timeline.newest_completion();
        self.settle(look).await
    }

    fn audit_times(&self, look: &Look, time: Time, commit: &Commit) -> Result<(), String> {
        let (path, InstantName { time: requested, completion, .. }) = (&commit.path, commit.name);
        if look.settings.version >= 8 && completion.is_none() {
            return broken("T2", format!("{path} has no completion time"));
        }
        let properties = drawstring::format::properties::parse(&look.fetched.contents[PROPERTIES]).unwrap_or_default();
        let is_utc = properties.get("hoodie.table.timeline.timezone").is_some_and(|zone| zone == "UTC");
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64);
        for stated in [requested].into_iter().chain(completion) {
            let is_now = |ms: i64| (ms - now_ms).abs() < if is_utc { LEEWAY_IN_UTC_MS } else { LEEWAY_MS };
            if stated.len() != 17 || !stated.wall_ms().is_some_and(is_now) {
                return broken("T1", format!("{stated} is not the present time in 17 digits, in the table's zone"));
            }
        }
        let instant = look.table.timeline.get(time);
        let is_lone_write = self.trace.class == Class::Writer && instant.is_some_and(|it| it.action == Kind::Write);
        if is_lone_write && time <= self.newest_time {
            return broken("T1", format!("{path} is not above {}, which was on the timeline", self.newest_time));
        }
        if completion.is_some() && instant.and_then(Instant::completed) <= Some(self.newest_completion) {
            return broken("T2", format!("{path} did not complete after {}", self.newest_completion));
        }
        Ok(())
    }

    fn audit_write(&self, look: &Look, operation: Operation, commit: &Commit) -> Result<(), String> {
        use Operation::*;
        let path = &commit.path;
        let named = match (operation, self.trace.table.table_type) {
            (InsertOverwrite | InsertOverwriteTable | DeletePartition, _) => Named::ReplaceCommit,
            (_, TableType::CopyOnWrite) => Named::Commit,
            (_, TableType::MergeOnRead) => Named::DeltaCommit,
        };
        if commit.name.action != named {
            return broken("T3", format!("{path} should be a {}", named.name()));
        }
        for state in [State::Requested, State::Inflight] {
            let pending =
                join(&look.settings.timeline_folder, &InstantName::pending(commit.name.time, named, state).to_string());
            if !look.fetched.contents.contains_key(&pending) {
                return broken("T3", format!("{pending} is missing"));
            }
        }
        let stated = commit.metadata.operation_type.as_deref().unwrap_or_default();
        if !stated.trim_end_matches("_PREPPED").eq_ignore_ascii_case(&word(operation)) {
            return broken("T3", format!("{path} has the operation {stated:?}, and was asked for {}", word(operation)));
        }
        if commit.schema.is_none() && !matches!(operation, Delete | DeletePartition) {
            return broken("F8", format!("{path} has no schema"));
        }
        Ok(())
    }

    /// Readers of the past rely on old files. Only a log of version 6 may grow.
    async fn settle(&mut self, look: &Look<'_>) -> Result<(), String> {
        for commit in look.commits.values() {
            for path in commit.metadata.write_stats().map(|stat| &stat.path).chain([&commit.path]) {
                let found = if path.is_empty() { Ok(None) } else { look.store.find(path).await };
                let Some(bytes) = found.map_err(|error| error.to_string())? else { continue };
                let may_grow = look.settings.version < 8 && path.contains(".log.");
                let before = self.settled.insert(path.clone(), bytes.clone());
                if before.is_some_and(|before| before != bytes && !(may_grow && bytes.starts_with(&before))) {
                    return broken("T3", format!("{path} has changed since it was committed"));
                }
            }
        }
        Ok(())
    }
}
