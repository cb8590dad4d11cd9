//! The public ways to write.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::{Stream, StreamExt};

use super::keying::Keying;
use super::pending::PendingWrite;
use super::stage::Staged;
use super::table_schema::FoundSchema;
use super::{Commit, Operation};
use crate::error::{Error, ErrorKind, Result};
use crate::format::schema::{PARTITION_PATH, RECORD_KEY};
use crate::format::schema_history::LATEST_SCHEMA;
use crate::options::Sharing;
use crate::timeline::InstantTime;
use crate::txn;
use crate::view::{Snapshot, TableSchema};
use crate::{Filter, Read, Table};

/// The longest wait before a write is tried again.
const BACKOFF_LIMIT: Duration = Duration::from_secs(5);

impl Table {
    /// Starts a transaction on the table as it is now.
    pub async fn begin(&self) -> Result<Transaction> {
        let snapshot = txn::begin(self).await?;
        Ok(Transaction { snapshot, state: State::Open, metadata: BTreeMap::new(), unchanged_since: None })
    }

    /// Writes `input` in one commit, and then runs the table services that are due.
    ///
    /// The rows must not depend on what the table holds: after a conflict they are written again on a new snapshot.
    /// To write what follows from a read, use [`Table::begin`].
    pub async fn write(
        &self,
        operation: Operation,
        input: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<Commit> {
        let first = self.begin().await?;
        let schema = FoundSchema::load(&first.snapshot).await?;
        let staged =
            first.stage(&schema, operation, input, Origin::Caller).await.map_err(Error::cleaned_as_conflict)?;
        self.commit_with_retries(first, Change::Rows(&staged)).await
    }

    /// Deletes the rows that pass `filter`, looking for them again after a conflict.
    pub async fn delete_where(&self, filter: Filter) -> Result<Commit> {
        self.commit_with_retries(self.begin().await?, Change::DeleteWhere(&filter)).await
    }

    /// Removes whole partitions, given by their paths, trying again after a conflict.
    pub async fn drop_partitions(&self, paths: impl IntoIterator<Item = impl Into<String>>) -> Result<Commit> {
        let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
        self.commit_with_retries(self.begin().await?, Change::DropPartitions(&paths)).await
    }

    async fn commit_with_retries(&self, mut transaction: Transaction, change: Change<'_>) -> Result<Commit> {
        let (mut retries, first) = (0, transaction.snapshot().context.clone());
        loop {
            if matches!(change, Change::Rows(_))
                && transaction.snapshot().context.differs_from(&first, Sharing::Placement)
            {
                return Err(Error::conflict_for(
                    crate::Reason::Altered,
                    "the table's settings were altered after the rows had been given their keys",
                ));
            }
            let result = match transaction.apply(change).await {
                Ok(()) => transaction.commit().await,
                Err(error) => Err(error),
            };
            match result {
                Err(error) => self.wait_to_retry(error, &mut retries).await?,
                result => return result,
            }
            transaction = self.begin().await?;
        }
    }

    /// Passes `error` on, unless it is a conflict and retries are left.
    pub(crate) async fn wait_to_retry(&self, error: Error, retries: &mut u32) -> Result<()> {
        let is_transient = error.kind() == ErrorKind::Conflict && !error.is_lasting_conflict();
        if !is_transient || *retries >= self.context.settings.conflict_retries {
            return Err(error);
        }
        log::info!("trying again: {error}");
        self.context.env.mark("write-retried");
        self.context.env.back_off(*retries, BACKOFF_LIMIT).await;
        *retries += 1;
        Ok(())
    }
}

/// Where a write's rows come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Caller,
    Table,
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Rows(&'a Staged),
    DeleteWhere(&'a Filter),
    DropPartitions(&'a [String]),
}

/// Reads and one write on one snapshot.
///
/// The commit fails with [`ErrorKind::Conflict`] if another write has changed what this one changes since the snapshot.
/// Rows that were only read are not checked. A transaction that is dropped after its write is rolled back by a later
/// clean; [`abort`](Self::abort) does that at once.
#[must_use = "nothing is written until the transaction commits"]
pub struct Transaction {
    snapshot: Snapshot,
    state: State,
    metadata: BTreeMap<String, String>,
    unchanged_since: Option<InstantTime>,
}

enum State {
    Open,
    Written(Box<PendingWrite>),
    /// The write changed nothing, and has no instant.
    Unchanged,
    /// The write failed or was cancelled.
    Failed,
}

impl Transaction {
    /// A query on the transaction's snapshot. It does not see the transaction's own write.
    pub fn read(&self) -> Read {
        Read::new(self.snapshot.clone())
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
        if [TableSchema::KEY, TableSchema::NOTES_KEY, LATEST_SCHEMA].contains(&key.as_str()) {
            return Err(Error::invalid(format!("the commit metadata key {key:?} holds the table's schema")));
        }
        self.metadata.insert(key, value.into());
        Ok(())
    }

    /// Writes the files for `input`. Nothing is stored before all of it has been read and found to fit the table.
    pub async fn write(
        &mut self,
        operation: Operation,
        input: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<()> {
        self.write_from(Origin::Caller, operation, input).await
    }

    async fn write_from(
        &mut self,
        origin: Origin,
        operation: Operation,
        input: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<()> {
        self.claim_write()?;
        let schema = FoundSchema::load(&self.snapshot).await?;
        let staged = self.stage(&schema, operation, input, origin).await.map_err(Error::cleaned_as_conflict)?;
        self.settle(PendingWrite::of_rows(&self.snapshot, &schema, staged, !self.metadata.is_empty()).await)
    }

    /// Deletes the keys of the snapshot's rows that pass `filter`.
    pub async fn delete_where(&mut self, filter: Filter) -> Result<()> {
        let config = &self.snapshot.context.config;
        let mut columns = vec![RECORD_KEY, PARTITION_PATH];
        if !config.populate_meta_fields {
            let paths = config.key_fields.iter().chain(&config.partition_fields);
            columns = paths.filter_map(|path| path.split('.').next()).collect();
            columns.sort_unstable();
            columns.dedup();
        }
        let query = self.read().filter(filter).columns(columns);
        match query.stream().await {
            Ok(rows) => self.write_from(Origin::Table, Operation::Delete, rows).await,
            Err(error) => self.claim_write().and(Err(error.cleaned_as_conflict())),
        }
    }

    /// Removes whole partitions, given by their paths such as `2024/03` or `city=Oslo`.
    pub async fn drop_partitions(&mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        self.claim_write()?;
        let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
        self.settle(PendingWrite::of_dropped_partitions(&self.snapshot, &paths, !self.metadata.is_empty()).await)
    }

    /// Makes the write visible, and then runs the table services that are due. If the write changed nothing, it commits
    /// the metadata alone, and without that nothing.
    ///
    /// After [`ErrorKind::UnknownOutcome`] the write may or may not appear. After any other error it never will.
    pub async fn commit(self) -> Result<Commit> {
        let write = match self.state {
            State::Written(write) => *write,
            State::Failed => return Err(Error::invalid("the transaction's write failed, so it cannot commit")),
            _ if self.metadata.is_empty() => return Commit::of_nothing(&self.snapshot).await,
            _ => PendingWrite::of_no_rows(&self.snapshot).await.map_err(Error::cleaned_as_conflict)?,
        };
        write.commit(self.metadata, self.unchanged_since).await
    }

    /// Gives the write up and removes its files. What storage refuses to remove is left for a later clean.
    pub async fn abort(self) {
        if let State::Written(write) = self.state {
            write.abort().await;
        }
    }

    /// The requested time, once the write has been made.
    #[doc(hidden)]
    pub fn instant(&self) -> Option<&str> {
        if let State::Written(write) = &self.state { Some(write.time()) } else { None }
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Leaves the transaction failed until its write succeeds.
    fn claim_write(&mut self) -> Result<()> {
        if !matches!(self.state, State::Open) {
            return Err(Error::invalid("a transaction takes one write"));
        }
        self.state = State::Failed;
        Ok(())
    }

    fn settle(&mut self, write: Result<Option<PendingWrite>>) -> Result<()> {
        self.state =
            write.map_err(Error::cleaned_as_conflict)?.map_or(State::Unchanged, |it| State::Written(Box::new(it)));
        Ok(())
    }

    async fn stage(
        &self,
        schema: &FoundSchema,
        operation: Operation,
        input: impl Stream<Item = Result<RecordBatch>> + Send,
        origin: Origin,
    ) -> Result<Staged> {
        let snapshot = &self.snapshot;
        if origin == Origin::Caller {
            operation.check_agrees_with(&snapshot.context)?;
        }
        let has_stored_keys = origin == Origin::Table && snapshot.context.config.populate_meta_fields;
        let meets_stored_keys = !has_stored_keys && operation != Operation::InsertOverwriteTable;
        let mut keying = Keying::new(snapshot, schema.columns.as_ref(), meets_stored_keys).await?;
        // The same key in another partition is another row, which the filter did not choose.
        keying.deletes_everywhere &= origin == Origin::Caller;
        Staged::read(&snapshot.context, keying, schema, operation, input.boxed()).await
    }

    async fn apply(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(staged) => {
                let schema = FoundSchema::load(&self.snapshot).await?;
                let staged = staged.clone().adapted_to(&self.snapshot.context, &schema).await?;
                self.settle(PendingWrite::of_rows(&self.snapshot, &schema, staged, !self.metadata.is_empty()).await)
            }
            Change::DeleteWhere(filter) => self.delete_where(filter.clone()).await,
            Change::DropPartitions(paths) => self.drop_partitions(paths.to_vec()).await,
        }
    }
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction")
            .field("snapshot", &self.snapshot.timeline.checkpoint())
            .field("instant", &self.instant())
            .finish()
    }
}
