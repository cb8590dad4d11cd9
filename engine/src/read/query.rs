//! The builder of queries.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow::datatypes::{FieldRef, SchemaRef};
use futures::TryStreamExt;

use super::gather::gather;
use super::output::Output;
use super::plan::{self, BEGINNING, Increment};
use super::pruned::{refuse_if_unknown, refuse_unknown_changes};
use super::schema::ReadSchema;
use super::slice::{Instants, SliceReader};
use super::{BatchStream, Follow, cdc};
use crate::context::Context;
use crate::expr::{Column, Filter, Predicate};
use crate::format::schema::is_meta_column;
use crate::metadata::catalog::{COLUMN_STATS, FILES, PARTITION_STATS};
use crate::timeline::{GroupId, InstantTime};
use crate::view::{FileSlice, Snapshot, TableSchema};
use crate::{Error, Result};

/// A query. By default it gives every data column of every row that the table has when the query starts.
///
/// A time is an instant time such as `20240305060708000`, a date, or a date and time on the timeline's clock. With an
/// offset, as in `2024-03-05T06:07:08Z` or a [`Time`](crate::Time), it is converted to that clock.
#[derive(Clone)]
#[must_use]
pub struct Read {
    pub(super) context: Arc<Context>,
    pub(super) pinned: Option<Snapshot>,
    pub(super) as_of: Option<String>,
    pub(super) since: Option<String>,
    pub(super) until: Option<String>,
    pub(super) read_optimized: bool,
    pub(super) cdc: bool,
    pub(super) columns: Option<Vec<String>>,
    pub(super) filter: Option<Filter>,
    pub(super) with_meta_columns: bool,
    /// The one file group that a task reads.
    pub(super) group: Option<GroupId>,
    /// Whether changes are given even if the table logs none.
    pub(super) compares_slices: bool,
    /// Whether time travel gives the columns that the table has now.
    pub(super) past: Option<Arc<(Snapshot, Option<TableSchema>)>>,
    pub(super) limit: Option<usize>,
    /// Where a transaction notes what it has asked.
    pub(super) log: Option<ReadLog>,
}

/// The filters of a transaction's queries.
pub(crate) type ReadLog = Arc<Mutex<Vec<Filter>>>;

/// The slices to read, and what to make of their rows.
pub(super) struct Scan {
    pub snapshot: Snapshot,
    pub schema: ReadSchema,
    pub output: Output,
    pub slices: Vec<FileSlice>,
    written_by: Option<Instants>,
    checkpoint: Option<InstantTime>,
}

impl Read {
    /// Reads whatever is newest when the query starts.
    pub(crate) fn latest(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            pinned: None,
            as_of: None,
            since: None,
            until: None,
            read_optimized: false,
            cdc: false,
            columns: None,
            filter: None,
            with_meta_columns: false,
            group: None,
            compares_slices: false,
            past: None,
            limit: None,
            log: None,
        }
    }

    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { pinned: Some(snapshot.clone()), ..Self::latest(&snapshot.context) }
    }

    pub(crate) fn noted_in(self, log: &ReadLog) -> Self {
        Self { log: Some(log.clone()), ..self }
    }

    /// The rows of an earlier snapshot, in a later `schema`.
    pub(crate) fn of_past(self, past: Snapshot, schema: Option<TableSchema>) -> Self {
        Self { past: Some(Arc::new((past, schema))), ..self }
    }

    /// [`cdc`](Self::cdc), for any table.
    pub(crate) fn changes(self) -> Self {
        Self { compares_slices: true, ..self.cdc() }
    }

    /// Time travel: the table, in its schema of then, without the instants requested after `time`.
    ///
    /// Fails as [`Cleaned`](crate::ErrorKind::Cleaned) before what cleaning has kept, and as
    /// [`PendingWrite`](crate::ErrorKind::PendingWrite) at or after a write that has not ended.
    pub fn as_of(self, time: impl Into<String>) -> Self {
        Self { as_of: Some(time.into()), ..self }
    }

    /// An incremental query: the rows last changed by commits that completed after `time`, which may be `earliest`.
    ///
    /// Deletes do not show.
    pub fn since(self, time: impl Into<String>) -> Self {
        Self { since: Some(time.into()), ..self }
    }

    /// Ends an incremental or change query with the last commit that completed at or before `time`.
    pub fn until(self, time: impl Into<String>) -> Self {
        Self { until: Some(time.into()), ..self }
    }

    /// Reads base files only: faster on a merge-on-read table, and without the changes that are not compacted yet.
    pub fn read_optimized(self) -> Self {
        Self { read_optimized: true, ..self }
    }

    /// Change data capture: one row for each change, commit by commit.
    ///
    /// The columns are `op` (`i`, `u` or `d`), `ts_ms` (the commit's requested time), and the structs `before` and
    /// `after`. [`columns`](Self::columns) and [`filter`](Self::filter) refer to these.
    pub fn cdc(self) -> Self {
        Self { cdc: true, ..self }
    }

    /// Returns only these columns, in this order. A meta column may be among them.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Returns only the rows that pass `filter`, and any filter given earlier.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(both(self.filter, filter)), ..self }
    }

    /// Stops after this many rows, which may be any of the result's. The stream then has no checkpoint.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Puts Hudi's `_hoodie_*` columns first.
    pub fn with_meta_columns(self) -> Self {
        Self { with_meta_columns: true, ..self }
    }

    /// Fixes the query to the table as it is now, so that all its runs and clones agree. It holds no file back.
    pub async fn pin(self) -> Result<Self> {
        Ok(Self { pinned: Some(self.snapshot().await?), ..self })
    }

    /// The schema of the result. It has no columns until the table has a schema.
    pub async fn schema(&self) -> Result<SchemaRef> {
        Ok(self.clone().filter(Filter::parse("FALSE")?).stream().await?.schema())
    }

    /// Plans the query and starts it.
    pub async fn stream(self) -> Result<BatchStream> {
        let (limit, rows) = (self.limit, self.checked()?.run().await?);
        Ok(limit.into_iter().fold(rows, BatchStream::limited))
    }

    /// The number of rows. It decodes only what the merge and the filter need.
    pub async fn count(self) -> Result<u64> {
        let rows = Self { columns: Some(Vec::new()), with_meta_columns: false, ..self }.stream().await?;
        rows.try_fold(0, |count, batch| std::future::ready(Ok(count + batch.num_rows() as u64))).await
    }

    /// Follows the table from [`since`](Self::since), or from its beginning, looking for commits every `interval`.
    pub fn follow(self, interval: Duration) -> Result<Follow> {
        if self.pinned.is_some() {
            return Err(Error::invalid(
                "a transaction or a pinned query reads one snapshot, so it cannot follow the table",
            ));
        }
        if self.limit.is_some() {
            return Err(Error::invalid("a query with a limit would skip rows, so it cannot follow the table"));
        }
        let since = self.since.clone().unwrap_or_else(|| BEGINNING.to_owned());
        Ok(Follow { read: self.since(since).checked()?, interval })
    }

    /// The same query with its times as instant times, if its parts go together.
    pub(super) fn checked(self) -> Result<Self> {
        let context = self.context.clone();
        let user_time = |text: &str| context.user_time(text).map(String::from);
        let since = match &self.since {
            Some(text) if !text.eq_ignore_ascii_case("earliest") => Some(user_time(text)?),
            given => (given.is_some() || self.cdc || self.until.is_some()).then(|| BEGINNING.to_owned()),
        };
        let until = self.until.as_deref().map(user_time).transpose()?;
        if let Some(log) = &self.log {
            let is_plain = since.is_none() && self.as_of.is_none() && !self.read_optimized;
            let asked = self.filter.clone().filter(|_| is_plain).unwrap_or_else(Filter::everything);
            log.lock().unwrap_or_else(PoisonError::into_inner).push(asked);
        }
        match (&since, &until) {
            (Some(_), _) if self.as_of.is_some() || self.read_optimized => {
                Err(Error::invalid("an incremental or change query cannot also be as of a time, or read-optimized"))
            }
            (Some(since), Some(until)) if until < since => {
                Err(Error::invalid(format!("the range ends at {until}, before it starts at {since}")))
            }
            _ => Ok(Self { as_of: self.as_of.as_deref().map(user_time).transpose()?, since, until, ..self }),
        }
    }

    pub(super) async fn snapshot(&self) -> Result<Snapshot> {
        self.context.config.check_readable()?;
        match &self.pinned {
            Some(snapshot) => Ok(snapshot.clone()),
            None => Snapshot::latest(&self.context).await,
        }
    }

    async fn prepared_snapshot(&self) -> Result<Snapshot> {
        if self.pinned.is_some() || self.since.is_some() {
            return self.snapshot().await;
        }
        self.context.config.check_readable()?;
        let skips = self.filter.is_some() && self.context.settings.data_skipping;
        Snapshot::prepared(&self.context, if skips { &[FILES, COLUMN_STATS, PARTITION_STATS] } else { &[FILES] }).await
    }

    #[crate::boxed]
    pub(super) async fn run(self) -> Result<BatchStream> {
        let latest = self.prepared_snapshot().await?;
        let Some(since) = &self.since else { return scan(self.plan_scan(&latest).await?).await };
        let until = self.until.as_deref().map(InstantTime::of);
        let increment = Increment::new(&latest, InstantTime::of(since), until).await?;
        super::restored::refuse_if_salvaged(&increment)?;
        if !self.cdc && !self.context.config.populate_meta_fields {
            return Err(Error::unsupported(
                "an incremental query needs commit times, and hoodie.populate.meta.fields is false",
            ));
        }
        // As in Hudi, the result has the schema that the table has now.
        let (schema, checkpoint) = (ReadSchema::load(&latest).await?.for_queries(), increment.checkpoint);
        if self.cdc {
            let config = &self.context.config;
            // It may have been switched on since the table was opened.
            if !self.compares_slices
                && config.cdc.is_none()
                && config.check_version(&self.context.env).await?.cdc.is_none()
            {
                return Err(Error::invalid(
                    "the table does not capture changes; `alter` can set hoodie.table.cdc.enabled=true",
                ));
            }
            // A clean that keeps the first commit keeps the slices before it too.
            let first = increment.commits.first().filter(|_| !increment.lacks_commits && **since != *plan::BEGINNING);
            if let Some((first, _)) = first {
                refuse_unknown_changes(&latest, increment.since, first.time).await?;
            }
            let output = self.output(&schema, self.filter.as_ref())?;
            let (schema, batches) = (output.schema.clone(), cdc::changes(latest, increment, schema, output)?);
            return Ok(BatchStream { schema, checkpoint, batches });
        }
        super::restored::refuse_if_reinstated(&latest, &increment)?;
        let output = self.output(&schema, Some(&both(self.filter.clone(), increment.row_filter()?)))?;
        let (slices, written_by) = increment.slices(&output).await?;
        scan(Scan { snapshot: increment.snapshot, schema, output, slices, written_by, checkpoint }).await
    }

    /// For a snapshot or time-travel query.
    #[crate::boxed]
    pub(super) async fn plan_scan(&self, latest: &Snapshot) -> Result<Scan> {
        let (snapshot, checkpoint) = match self.as_of.as_deref().map(InstantTime::of) {
            _ if let Some((past, _)) = self.past.as_deref() => (past.clone(), None),
            Some(time) => {
                let past = latest.as_of(time).await?;
                refuse_if_unknown(latest, &past, time).await?;
                (past, None)
            }
            None => (latest.clone(), latest.timeline.checkpoint()),
        };
        let schema = match self.past.as_deref() {
            Some((_, later)) => ReadSchema::of(latest, later.clone()).await?.for_queries(),
            None => ReadSchema::load_as_of(&snapshot, latest).await?.for_queries(),
        };
        let output = self.output(&schema, self.filter.as_ref())?;
        let slices = plan::current_slices(&snapshot, &output, self.read_optimized, self.group.as_ref()).await?;
        Ok(Scan { snapshot, schema, output, slices, written_by: None, checkpoint })
    }

    /// A table without a schema has no rows, and nothing to check the names against.
    pub(super) fn output(&self, schema: &ReadSchema, filter: Option<&Filter>) -> Result<Output> {
        let table = if self.cdc { &cdc::change_schema(schema) } else { schema.columns.as_ref() };
        let (named, filter) = if schema.is_known { (self.columns.as_ref(), filter) } else { (None, None) };
        let is_implied =
            |field: &&FieldRef| if is_meta_column(field.name()) { self.with_meta_columns } else { named.is_none() };
        let mut columns: Vec<FieldRef> = table.fields().iter().filter(is_implied).cloned().collect();
        for name in named.into_iter().flatten() {
            let column = Column::find(table, std::slice::from_ref(name))?;
            let field = table.fields().iter().filter(|field| field.name() == &column.path[0]);
            let unseen: Vec<_> = field.filter(|field| !columns.contains(field)).cloned().collect();
            columns.extend(unseen);
        }
        let mut predicate = filter.map(|filter| Predicate::bind(filter, table)).transpose()?;
        predicate.iter_mut().for_each(|predicate| predicate.unprunable = schema.with_defaults());
        Ok(Output::new(table, columns, predicate.map(Arc::new)))
    }
}

impl fmt::Debug for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { as_of, since, until, .. } = self;
        f.debug_struct("Read").field("as_of", as_of).field("since", since).field("until", until).finish_non_exhaustive()
    }
}

fn both(first: Option<Filter>, second: Filter) -> Filter {
    match first {
        Some(first) => first.and(second),
        None => second,
    }
}

/// Reads slices side by side: as many as there are cores, unless they are small or their logs would then have to spill.
async fn scan(Scan { snapshot, schema, output, slices, written_by, checkpoint }: Scan) -> Result<BatchStream> {
    if let Some(file) = slices.iter().flat_map(FileSlice::files).next().filter(|_| !schema.is_known) {
        let message = format!("no commit records the table's schema, though it has the file {}", file.path);
        return Err(Error::damaged(message));
    }
    let context = &snapshot.context;
    if slices.iter().any(|slice| !slice.logs.is_empty()) {
        context.check_mergeable()?;
    }
    let budget = context.settings.memory_budget;
    let log_bytes = slices.iter().map(|slice| slice.logs.iter().map(|log| log.size).sum::<u64>()).max();
    let affordable = budget as u64 / log_bytes.unwrap_or(0).saturating_mul(2).max(1);
    let usual = (context.env.parallelism() as u64).min(affordable.max(2)) as usize;
    let width = context.width(usual, slices.iter().map(FileSlice::size)).min(slices.len().max(1));

    let result_schema = output.schema.clone();
    let mut reader = SliceReader::with_output(&snapshot, Arc::new(schema), output).await?;
    reader.memory = budget / width;
    let tasks = slices.into_iter().map(move |slice| reader.read_written_by(&slice, written_by.clone()));
    Ok(BatchStream { schema: result_schema, checkpoint, batches: gather(tasks, width) })
}
