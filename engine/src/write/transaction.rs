//! Reads and writes that commit together.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use super::Replacement;
use super::editing::{self, Request};
use super::intake::Guard;
use super::keying::Keying;
use super::pending::PendingWrite;
use super::stage::Staged;
use super::table_schema::FoundSchema;
use super::{Commit, Operation, late};
use crate::delete_files;
use crate::error::{Error, Result};
use crate::format::schema::{PARTITION_PATH, RECORD_KEY};
use crate::format::schema_history::LATEST_SCHEMA;
use crate::ledger::checkpoint::Loaded;
use crate::options::Concurrency;
use crate::read::ReadLog;
use crate::timeline::InstantTime;
use crate::txn;
use crate::view::{Snapshot, TableSchema};
use crate::{Assignments, Filter, Merge, Read, Reason, Table, WriteOptions};

impl Table {
    /// Starts a transaction on the table as it is now.
    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::on(self, txn::begin(self).await?).await
    }

    /// A handle whose next write may begin on the table as it is now, for a caller that needs its columns first.
    #[doc(hidden)]
    pub async fn primed(&self) -> Result<Self> {
        Ok(self.primed_with(txn::begin(self).await?))
    }

    /// The last version that the application `id` has [committed](WriteOptions::app_version).
    pub async fn app_version(&self, id: &str) -> Result<Option<u64>> {
        Ok(application(&Snapshot::latest(&self.context).await?, id).await?.1)
    }
}

async fn application(snapshot: &Snapshot, id: &str) -> Result<(Loaded, Option<u64>)> {
    let mut record = Loaded::of_application(id);
    record.catch_up(snapshot).await?;
    let version = record.position().map(|text| text.parse().map_err(Error::damaged)).transpose()?;
    Ok((record, version))
}

/// One write, in a form that can be tried again.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Rows(&'a Staged),
    DeleteWhere(&'a Filter),
    Update(&'a Merge),
    Merge(&'a Merge, Option<&'a Staged>),
    DropPartitions(&'a [String]),
    Slices(&'a Replacement),
}

/// Reads and writes on one snapshot, which commit together. Each sees the writes before it.
///
/// The commit fails with [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) if another write has changed what this one
/// changes since the snapshot. Rows that were only read are checked only if it is
/// [serializable](WriteOptions::serializable). A transaction that is dropped after a write is rolled back by a later
/// clean; [`abort`](Self::abort) does that at once.
#[must_use = "nothing is written until the transaction commits"]
pub struct Transaction {
    snapshot: Snapshot,
    state: State,
    options: Arc<WriteOptions>,
    metadata: BTreeMap<String, String>,
    unchanged_since: Option<InstantTime>,
    asked: ReadLog,
}

enum State {
    /// Nothing has been changed yet, so it has no instant.
    Open,
    Written(Box<PendingWrite>),
    /// Its application has committed this version before.
    Repeated,
    /// A write failed or was cancelled.
    Failed,
}

impl Transaction {
    #[crate::boxed]
    pub(super) async fn on(table: &Table, snapshot: Snapshot) -> Result<Self> {
        let (options, (metadata, unchanged_since, asked)) = (table.write_options.clone(), Default::default());
        if options.is_serializable && snapshot.context.settings.concurrency == Concurrency::NonBlocking {
            return Err(Error::unsupported("under non-blocking concurrency control no transaction is serializable"));
        }
        let mut transaction =
            Self { snapshot, state: State::Open, options: options.clone(), metadata, unchanged_since, asked };
        options.metadata.iter().try_for_each(|(key, value)| transaction.set_metadata(key, value))?;
        options.unchanged_since.iter().try_for_each(|time| transaction.if_unchanged_since(time))?;
        if let Some((id, version)) = &options.app_version {
            let (record, last) = application(&transaction.snapshot, id).await?;
            transaction.metadata.extend([record.checkpoint_at(&version.to_string(), &transaction.snapshot.context)?]);
            if let Some(last) = last.filter(|last| last >= version) {
                log::warn!("skipping the write: {id} has already committed version {last}");
                transaction.state = State::Repeated;
            }
        }
        Ok(transaction)
    }

    /// A query on the transaction's snapshot, with the writes that it has made so far.
    pub fn read(&self) -> Read {
        Read::new(self.seen()).noted_in(&self.asked)
    }

    /// Makes the commit also conflict with the writes that completed after `time`, an instant or a date and time.
    /// This ties the write to a read made earlier, at that [checkpoint](crate::BatchStream::checkpoint).
    pub fn if_unchanged_since(&mut self, time: &str) -> Result<()> {
        self.unchanged_since = Some(self.snapshot.context.user_time(time)?);
        Ok(())
    }

    /// Records a value in the commit's extra metadata.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) -> Result<()> {
        let key = key.into();
        if [TableSchema::KEY, TableSchema::NOTES_KEY, LATEST_SCHEMA, delete_files::NAMED].contains(&key.as_str()) {
            return Err(Error::invalid(format!("the commit metadata key {key:?} is the table's own")));
        }
        self.metadata.insert(key, value.into());
        Ok(())
    }

    /// Writes the files for `input`. Nothing is stored before all of it has been read and found to fit the table.
    ///
    /// If a write fails, the whole transaction has.
    pub async fn write(
        &mut self,
        operation: Operation,
        input: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<()> {
        let mut step = self.step()?;
        let staged = step.stage(operation, input.boxed(), false).await;
        let done = async { step.put(staged?).await }.await;
        self.end(step, done).await
    }

    /// Deletes the keys of the rows that pass `filter`.
    pub async fn delete_where(&mut self, filter: Filter) -> Result<()> {
        self.apply(Change::DeleteWhere(&filter)).await
    }

    /// As [`Table::update`].
    pub async fn update(&mut self, assignments: Assignments, filter: Option<Filter>) -> Result<()> {
        self.update_by(&Merge::new().when_not_matched_by_source_update(filter, assignments)).await
    }

    /// As [`Table::update_by`].
    #[doc(hidden)]
    pub async fn update_by(&mut self, clauses: &Merge) -> Result<()> {
        self.apply(Change::Update(clauses)).await
    }

    /// As [`Table::merge`].
    pub async fn merge(&mut self, merge: &Merge, input: impl Stream<Item = Result<RecordBatch>> + Send) -> Result<()> {
        let mut step = self.step()?;
        let source = step.stage_source(merge, input.boxed()).await;
        let done = async { step.make(Change::Merge(merge, source?.as_ref())).await }.await;
        self.end(step, done).await
    }

    /// Removes whole partitions, given by their paths such as `2024/03` or `city=Oslo`.
    pub async fn drop_partitions(&mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        self.apply(Change::DropPartitions(&Vec::from_iter(paths.into_iter().map(Into::into)))).await
    }

    /// Makes the writes visible, and then runs the table services that are due. If they changed nothing, it commits
    /// the metadata alone, and without that nothing.
    ///
    /// After [`ErrorKind::UnknownOutcome`](crate::ErrorKind::UnknownOutcome) the writes may or may not appear. After any
    /// other error they never will.
    pub async fn commit(self) -> Result<Commit> {
        let write = match self.state {
            State::Written(write) => *write,
            State::Failed => return Err(failed()),
            State::Open if !self.metadata.is_empty() => {
                PendingWrite::of_no_rows(&self.snapshot).await.map_err(Error::cleaned_as_conflict)?
            }
            State::Open | State::Repeated => return Commit::of_nothing(&self.snapshot).await,
        };
        let mut asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner).clone();
        asked.retain(|_| self.options.is_serializable);
        write.commit(self.metadata, self.unchanged_since, asked).await
    }

    /// Gives the writes up and removes their files. What storage refuses to remove is left for a later clean.
    pub async fn abort(self) {
        if let State::Written(write) = self.state {
            write.abort().await;
        }
    }

    /// The requested time, once a write has been made.
    #[doc(hidden)]
    pub fn instant(&self) -> Option<&str> {
        if let State::Written(write) = &self.state { Some(write.time()) } else { None }
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn seen(&self) -> Snapshot {
        if let State::Written(write) = &self.state { write.outcome() } else { self.snapshot.clone() }
    }

    /// Takes the state for one write, and leaves this transaction failed until that has [ended](Self::end).
    fn step(&mut self) -> Result<Self> {
        match std::mem::replace(&mut self.state, State::Failed) {
            State::Failed => Err(failed()),
            state => Ok(Self {
                snapshot: self.snapshot.clone(),
                state,
                options: self.options.clone(),
                metadata: self.metadata.clone(),
                unchanged_since: None,
                asked: self.asked.clone(),
            }),
        }
    }

    async fn end(&mut self, step: Self, done: Result<()>) -> Result<()> {
        match done {
            Ok(()) => self.state = step.state,
            Err(_) => step.abort().await,
        }
        done.map_err(Error::cleaned_as_conflict)
    }

    pub(super) async fn apply(&mut self, change: Change<'_>) -> Result<()> {
        let mut step = self.step()?;
        let done = step.make(change).await;
        self.end(step, done).await
    }

    #[crate::boxed]
    async fn make<'a>(&'a mut self, change: Change<'a>) -> Result<()> {
        let seen = self.seen();
        let schema = FoundSchema::load(&seen).await?;
        let by_row;
        let (merge, is_merge, source) = match change {
            _ if matches!(self.state, State::Repeated) => return Ok(()),
            Change::Rows(staged) => return self.put(staged.clone().adapted_to(&seen.context, &schema).await?).await,
            Change::DeleteWhere(filter) => {
                let keys = self.read().filter(filter.clone()).columns(identifying_columns(&seen)).stream().await?;
                let mut staged = self.stage(Operation::Delete, keys.boxed(), true).await?;
                staged.names_rows = true;
                match self.put(staged).await {
                    Err(error) if error.reason() == Some(Reason::SharedKey) => {}
                    by_key => return by_key,
                }
                seen.context.env.mark("deleted-row-by-row");
                by_row = Merge::new().when_not_matched_by_source_delete(Some(filter.clone()));
                (&by_row, false, None)
            }
            Change::DropPartitions(paths) => {
                if let State::Written(write) = &self.state {
                    write.check_takes(true)?;
                }
                let write = PendingWrite::of_dropped_partitions(&seen, paths, !self.metadata.is_empty()).await?;
                self.settle(write);
                return Ok(());
            }
            Change::Slices(Replacement { slices, beneath, .. }) => {
                // It makes no key, and the rows that would show how those are printed may be unreadable.
                let mut blank =
                    Staged::empty(&seen.context, Keying::configured(&seen.context)?, &schema, Operation::Delete)?;
                blank.beneath = beneath[..].into();
                let mut write = PendingWrite::of_slices(&seen, &schema, blank, slices.clone()).await?;
                write.starts_anew = true;
                self.settle(Some(write));
                return Ok(());
            }
            Change::Update(clauses) => (clauses, false, None),
            Change::Merge(merge, source) => (merge, true, source),
        };
        let mut blank = self.blank(&seen, &schema, Operation::Upsert, false).await?;
        if let Some(source) = source {
            blank.spool = source.spool.clone();
            self.note_keys_read(source);
        }
        let request = Request { clauses: &merge.clauses, is_merge, source };
        let staged = request.stage(&seen, &schema, blank, self.read()).await?;
        self.put(staged).await
    }

    #[crate::boxed]
    async fn put(&mut self, mut staged: Staged) -> Result<()> {
        let seen = self.seen();
        let schema = FoundSchema::load(&seen).await?;
        let can_delete = staged.schema.as_ref().is_some_and(|columns| seen.context.can_mark_deletes(columns));
        if staged.operation == Operation::Delete || can_delete {
            self.note_keys_read(&staged);
        }
        late::hold_off(&seen, &mut staged).await?;
        match &mut self.state {
            State::Written(write) => {
                write.check_takes(staged.operation.overwrites())?;
                write.add(&seen, &schema, staged).await
            }
            State::Open => {
                let write = PendingWrite::of_rows(&seen, &schema, staged, !self.metadata.is_empty()).await?;
                self.settle(write);
                Ok(())
            }
            State::Repeated | State::Failed => Ok(()),
        }
    }

    fn settle(&mut self, write: Option<PendingWrite>) {
        self.state = write.map_or(State::Open, |write| State::Written(Box::new(write)));
    }

    /// A delete or a merge may look a key up and then write nothing to its group.
    fn note_keys_read(&self, staged: &Staged) {
        if self.options.is_serializable && !staged.scopes.is_empty() {
            let partitions = Filter::column(PARTITION_PATH).is_in(staged.scopes.keys());
            let asked = if staged.is_global { Filter::everything() } else { partitions };
            self.asked.lock().unwrap_or_else(PoisonError::into_inner).push(asked);
        }
    }

    /// `is_from_table` says that the rows are the table's own.
    #[crate::boxed]
    pub(super) async fn stage<'a>(
        &'a self,
        operation: Operation,
        input: BoxStream<'a, Result<RecordBatch>>,
        is_from_table: bool,
    ) -> Result<Staged> {
        let seen = self.seen();
        if !is_from_table {
            operation.check_agrees_with(&seen.context)?;
        }
        let blank = self.blank(&seen, &FoundSchema::load(&seen).await?, operation, is_from_table).await?;
        if matches!(self.state, State::Repeated) { Ok(blank) } else { blank.filled(&seen.context, input).await }
    }

    #[crate::boxed]
    pub(super) async fn stage_source<'a>(
        &'a self,
        merge: &'a Merge,
        input: BoxStream<'a, Result<RecordBatch>>,
    ) -> Result<Option<Staged>> {
        let seen = self.seen();
        editing::stage_source(&seen, &FoundSchema::load(&seen).await?, merge, input, self.spool()).await
    }

    fn spool(&self) -> Option<crate::spool::Spool> {
        if let State::Written(write) = &self.state { write.spool() } else { None }
    }

    async fn blank(
        &self,
        seen: &Snapshot,
        schema: &FoundSchema,
        operation: Operation,
        is_from_table: bool,
    ) -> Result<Staged> {
        if operation.overwrites() && self.options.quarantine.is_some() {
            return Err(Error::invalid(
                "an overwrite takes no quarantine, since it would delete the rows that it sets aside",
            ));
        }
        let has_stored_keys = is_from_table && seen.context.config.populate_meta_fields;
        let meets_stored_keys = !has_stored_keys && operation != Operation::InsertOverwriteTable;
        let mut keying = Keying::new(seen, schema.columns.as_ref(), meets_stored_keys).await?;
        // The same key in another partition is another row, which the filter did not choose.
        keying.deletes_everywhere &= !is_from_table;
        let mut staged = Staged::empty(&seen.context, keying, schema, operation)?;
        staged.spool = self.spool().unwrap_or(staged.spool);
        staged.guard = Guard { required: self.options.required.clone(), quarantine: self.options.quarantine.clone() };
        Ok(staged)
    }
}

fn identifying_columns(snapshot: &Snapshot) -> Vec<String> {
    let config = &snapshot.context.config;
    if config.populate_meta_fields {
        return vec![RECORD_KEY.to_owned(), PARTITION_PATH.to_owned()];
    }
    let paths = config.key_fields.iter().chain(&config.partition_fields);
    paths.filter_map(|path| path.split('.').next()).map(str::to_owned).collect()
}

fn failed() -> Error {
    Error::invalid("a write of the transaction has failed, so it can neither go on nor commit")
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction")
            .field("snapshot", &self.snapshot.timeline.checkpoint())
            .field("instant", &self.instant())
            .finish()
    }
}
