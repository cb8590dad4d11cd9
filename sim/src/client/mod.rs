//! An actor's side of a run: a process that calls the engine's public API.

mod services;
mod shape;
mod tasks;
mod validator;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use drawstring::env::lock::{LeaseLock, LeaseTerms};
use drawstring::env::{Env, TableLock};
use drawstring::{Commit, Error, ErrorKind, Filter, Ingest, Operation, Options, SourceFile, Table};
use drawstring_model::meaning::{Answer, Isolation, Query, Refusal};
use drawstring_model::{Row, Time};
use drawstring_oracle::time_of;
use futures::{StreamExt, TryStreamExt, stream};

pub(crate) use self::shape::{PARTITIONS, Shape, VALUE};
use self::validator::Witness;
use crate::Executor;
use crate::Rule;
use crate::planted::{Careless, Unfenced, plant_in};
use crate::schedule::{InputRow, Lock, Service, Setup, Storage, Way, Write, WriteKind};
use crate::world::{GatedStore, Lane, OsLock, Process, Shared, Watched, World};

/// An operation with its times made absolute.
pub(crate) enum Job {
    Write(Write, Shared<Notes>),
    Query(Query),
    /// A snapshot query, one task for each file group.
    QueryInTasks,
    /// With the commit or savepoint that it is about.
    Service(Service, Option<Time>),
}

/// What a transaction has seen so far.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// The moment of the history at which its latest try began.
    pub snapshot: Option<Time>,
    pub seen: Option<Answer>,
    /// The rows that its validator was last shown.
    pub foreseen: Option<Vec<Row>>,
    /// The files that its latest try chose to ingest.
    pub chosen: Option<Vec<InputRow>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// With the requested time.
    Committed(Time),
    /// A write made no commit, since it changed nothing.
    Unchanged,
    Answered(Reading),
    /// Where the metadata table and the data files disagree.
    Differences(Vec<String>),
    Done,
    Failed(Error),
}

/// What a query gave.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    /// The sorted rows, or the named refusal.
    pub answer: Answer,
    pub checkpoint: Option<Time>,
    pub has_added_column: bool,
}

#[derive(Clone)]
pub(crate) struct Client {
    pub process: Process,
    session: Arc<Session>,
}

struct Session {
    env: Env,
    options: Options,
    shape: Shape,
    /// Kept between operations, as a long-lived process keeps its handle and what that has cached.
    table: Shared<Option<Table>>,
    ingest: Shared<Option<Ingest>>,
    /// Only strict isolation keeps the late file of a task out of sight.
    has_zombies: bool,
    outcome: Shared<Option<Outcome>>,
}

impl Client {
    pub fn new(
        world: &Shared<World>,
        executor: Executor,
        setup: &Setup,
        without: &[Rule],
        actor: usize,
        life: u64,
    ) -> Self {
        let process = Process::new(world, executor, setup, actor, life);
        let store = Arc::new(GatedStore { process: process.clone(), storage: setup.storage });
        let runtime = Arc::new(process.clone());
        let lock: Box<dyn TableLock> = match setup.lock {
            Lock::OperatingSystem => Box::new(OsLock(process.clone())),
            Lock::Lease => {
                let length = Duration::from_millis(setup.timing.lease_ms.into());
                let silence = Some(length).filter(|_| setup.timing.is_watched);
                let validity = if silence.is_some() { 75 * length } else { length };
                let terms = LeaseTerms {
                    validity,
                    renew_every: length / 2,
                    silence,
                    is_numbered: setup.storage == Storage::Hdfs,
                };
                let lock: Box<dyn TableLock> = Box::new(LeaseLock::new(store.clone(), runtime.clone(), terms));
                if without.contains(&Rule::LockReleasedByNonOwner) {
                    Box::new(Careless { lock, store: store.clone() })
                } else if without.contains(&Rule::LockExpiresWhileHeld) {
                    Box::new(Unfenced(lock))
                } else {
                    lock
                }
            }
        };
        let lock = Arc::new(Watched { lock, process: process.clone() });
        let session = Session {
            env: plant_in(Env { store, runtime, lock, protocol: <_>::default() }, without, Some(process.clone())),
            options: shape::options(setup),
            shape: Shape::new(setup),
            table: Shared::default(),
            ingest: Shared::default(),
            has_zombies: setup.repeats_tasks && setup.isolation == Isolation::Strict,
            outcome: Shared::default(),
        };
        Self { process, session: Arc::new(session) }
    }

    pub fn create(&self) {
        self.launch(|session| async move {
            Table::create_in(session.env.clone(), &session.shape.spec(), session.options.clone()).await?;
            Ok(Outcome::Done)
        });
    }

    pub fn start(&self, job: Job) {
        self.process.note_invocation();
        self.launch(|session| async move {
            let table = session.open().await?;
            match job {
                Job::Write(write, notes) => {
                    let commit = match write.way {
                        Way::Ingest => Box::pin(session.ingest(&table, &write, &notes)).await?,
                        _ => Some(Box::pin(session.write(table, &write, &notes)).await?),
                    };
                    Ok(match commit {
                        Some(commit) if commit.committed => Outcome::Committed(time_of(&commit.instant).unwrap_or(0)),
                        Some(_) => Outcome::Unchanged,
                        None => Outcome::Done,
                    })
                }
                Job::QueryInTasks => {
                    let batches = tasks::read(&table, table.read().with_meta_columns()).await;
                    reading(batches.map(|batches| (batches, None))).map(Outcome::Answered)
                }
                Job::Query(query) => read(narrow(table.read(), query)).await.map(Outcome::Answered),
                Job::Service(Service::CheckMetadata, _) => table.check_metadata().await.map(Outcome::Differences),
                Job::Service(service, target) => services::run(&table, service, target).await.map(|()| Outcome::Done),
            }
        });
    }

    pub fn take_outcome(&self) -> Option<Outcome> {
        self.session.outcome.get().take()
    }

    fn launch<F>(&self, work: impl FnOnce(Arc<Session>) -> F)
    where
        F: Future<Output = drawstring::Result<Outcome>> + Send + 'static,
    {
        let (work, slot) = (work(self.session.clone()), self.session.outcome.clone());
        let task = async move {
            let outcome = work.await.unwrap_or_else(Outcome::Failed);
            *slot.get() = Some(outcome);
        };
        self.process.start(Lane::Main, Box::pin(task));
    }
}

impl Session {
    /// Only the table's creator gives the settings that the table stores.
    fn later_options(&self) -> Options {
        self.options.of_this_run()
    }

    async fn open(&self) -> drawstring::Result<Table> {
        if let Some(table) = self.table.get().clone() {
            return Ok(table);
        }
        let table = Table::open_in(self.env.clone(), self.later_options()).await?;
        Ok(self.table.get().insert(table).clone())
    }

    /// Each row is a file, named by its value.
    async fn ingest(&self, table: &Table, write: &Write, notes: &Shared<Notes>) -> drawstring::Result<Option<Commit>> {
        let Change::Rows(operation) = self.change(write)? else { return Ok(None) };
        let file = |row: &InputRow| SourceFile::new(row.value.to_string(), 1);
        let read = |files: &[SourceFile]| {
            let rows: Vec<_> = write.rows.iter().copied().filter(|row| files.contains(&file(row))).collect();
            let batch = self.shape.batch(&rows, write.adds_column);
            notes.get().chosen = Some(rows);
            stream::iter([Ok(batch)]).boxed()
        };
        let kept = self.ingest.get().take();
        let mut ingest = kept.unwrap_or_else(|| table.ingest("folder")).operation(operation);
        let loaded = ingest.load(&write.rows.iter().map(file).collect::<Vec<_>>(), read).await;
        *self.ingest.get() = Some(ingest);
        Ok(loaded?.map(|loaded| loaded.commit))
    }

    async fn write(&self, mut table: Table, write: &Write, notes: &Shared<Notes>) -> drawstring::Result<Commit> {
        if let Some(verdict) = write.verdict {
            let options = self.later_options().validator(Arc::new(Witness { verdict, notes: notes.clone() }));
            table = Table::open_in(self.env.clone(), options).await?;
        }
        let (batch, change) = (self.shape.batch(&write.rows, write.adds_column), self.change(write)?);
        if let (Way::Tasks, Change::Rows(operation)) = (write.way, &change) {
            return Box::pin(tasks::write(&table, *operation, batch, self.has_zombies)).await;
        }
        let rows = stream::iter([Ok(batch)]);
        if write.retries {
            return match change {
                Change::Rows(operation) => table.write(operation, rows).await,
                Change::Where(filter) => table.delete_where(filter).await,
                Change::Partitions(paths) => table.drop_partitions(paths).await,
            };
        }
        let mut transaction = table.begin().await?;
        // So that it goes through the commit protocol even if it changes nothing. Writes of the other ways then do not.
        transaction.set_metadata("writer", "simulator")?;
        if write.reads_first {
            let seen = read(transaction.read()).await?.answer;
            notes.get().seen = Some(seen);
        }
        match change {
            Change::Rows(operation) => transaction.write(operation, rows).await?,
            Change::Where(filter) => transaction.delete_where(filter).await?,
            Change::Partitions(paths) => transaction.drop_partitions(paths).await?,
        }
        transaction.commit().await
    }

    fn change(&self, write: &Write) -> drawstring::Result<Change> {
        Ok(match write.kind {
            WriteKind::Upsert => Change::Rows(Operation::Upsert),
            WriteKind::Insert => Change::Rows(Operation::Insert),
            WriteKind::BulkInsert => Change::Rows(Operation::BulkInsert),
            WriteKind::Delete => Change::Rows(Operation::Delete),
            WriteKind::Overwrite => Change::Rows(Operation::InsertOverwrite),
            WriteKind::OverwriteTable => Change::Rows(Operation::InsertOverwriteTable),
            WriteKind::DeleteWhere(condition) => {
                let (column, bound) = shape::comparison(condition, write);
                Change::Where(Filter::parse(&format!("{column} < {bound}"))?)
            }
            WriteKind::DropPartition => {
                Change::Partitions(write.rows.iter().map(|row| self.shape.partition(row).to_string()).collect())
            }
        })
    }
}

/// The three forms that a write takes in the engine's API.
enum Change {
    Rows(Operation),
    Where(Filter),
    Partitions(Vec<String>),
}

fn narrow(read: drawstring::Read, query: Query) -> drawstring::Read {
    match query {
        Query::Snapshot => read,
        Query::ReadOptimized => read.read_optimized(),
        Query::AsOf(time) => read.as_of(time.to_string()),
        Query::Incremental { since, until } => {
            let read = read.since(if since == 0 { "earliest".to_owned() } else { since.to_string() });
            until.into_iter().fold(read, |read, until| read.until(until.to_string()))
        }
    }
}

async fn read(query: drawstring::Read) -> drawstring::Result<Reading> {
    let whole = async {
        let rows = query.with_meta_columns().stream().await?;
        let (mut batches, checkpoint) =
            (vec![RecordBatch::new_empty(rows.schema())], rows.checkpoint().and_then(time_of));
        batches.extend(rows.try_collect::<Vec<_>>().await?);
        Ok((batches, checkpoint))
    };
    reading(whole.await)
}

/// Takes a query's batches, of which there is at least one, and its checkpoint.
fn reading(result: drawstring::Result<(Vec<RecordBatch>, Option<Time>)>) -> drawstring::Result<Reading> {
    let refused = |refusal| Ok(Reading { answer: Err(refusal), checkpoint: None, has_added_column: false });
    match result {
        Ok((batches, checkpoint)) => {
            let has_added_column = batches[0].column_by_name(shape::ADDED).is_some();
            Ok(Reading { answer: Ok(sorted_rows(&batches)), checkpoint, has_added_column })
        }
        Err(error) if error.kind() == ErrorKind::Cleaned => refused(Refusal::Cleaned),
        Err(error) if error.kind() == ErrorKind::PendingWrite => refused(Refusal::PendingWrite),
        Err(error) => Err(error),
    }
}

fn sorted_rows(batches: &[RecordBatch]) -> Vec<Row> {
    let mut rows: Vec<_> = batches.iter().flat_map(shape::rows).collect();
    rows.sort();
    rows
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Committed(time) => write!(f, "commits it as {time}"),
            Self::Answered(Reading { answer: Ok(rows), .. }) => {
                let rows: Vec<_> = rows.iter().map(|row| format!("{}={}", row.id, row.payload)).collect();
                write!(f, "reads [{}]", rows.join(", "))
            }
            Self::Answered(Reading { answer: Err(Refusal::Cleaned), .. }) => {
                f.write_str("is told that its files are cleaned")
            }
            Self::Answered(Reading { answer: Err(Refusal::PendingWrite), .. }) => {
                f.write_str("is told that a write is pending")
            }
            Self::Differences(differences) => write!(f, "finds {} difference(s)", differences.len()),
            Self::Unchanged => f.write_str("finds that it changes nothing"),
            Self::Done => f.write_str("finishes"),
            Self::Failed(error) => write!(f, "fails ({error})"),
        }
    }
}
