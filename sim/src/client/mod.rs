//! An actor's side of a run: a process that calls the engine's public API.

mod disguise;
mod follower;
mod options;
mod reads;
mod services;
mod tasks;
mod validator;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use drawstring::env::lock::{BothLocks, LeaseLock, LeaseTerms};
use drawstring::env::{Env, Store, TableLock};
use drawstring::format::schema::{PARTITION_PATH, RECORD_KEY};
use drawstring::{
    Assignments, Commit, Error, Filter, Ingest, Merge, Operation, Options, SourceFile, Table, WriteOptions,
};
use drawstring_model::meaning::{Isolation, Query, Refusal};
use drawstring_model::{RowId, Time};
use futures::{StreamExt, stream};

use self::disguise::Disguise;
pub(crate) use self::options::settings;
pub(crate) use self::reads::Reading;
pub(crate) use self::services::RETAINED;
use self::validator::Witness;
use crate::Executor;
use crate::Rule;
use crate::planted::{Careless, Unfenced, plant_in};
use crate::rows::{Cell, Cells, Shape, VALUE, cells_of, clauses_of, show};
use crate::schedule::{InputRow, Lock, Question, Read, Service, Setup, Storage, TIMELINE_ZONE, Way, Write, WriteKind};
use crate::world::{GatedHBase, GatedStore, Lane, OsLock, Process, Shared, Watched, World};

/// That of the row which a write with a quarantine must leave out.
pub(crate) const BAD_VALUE: u32 = 888_888;

/// An operation with its times made absolute.
pub(crate) enum Job {
    Write(Write, Shared<Notes>),
    Query(Query),
    /// A snapshot query, one task for each file group.
    QueryInTasks,
    Question(Question, Query),
    /// With the commit or savepoint that it is about.
    Service(Service, Option<Time>),
    /// The oracle's audit.
    Inspection,
}

/// What a transaction has seen so far.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// The moment of the history at which its latest try began.
    pub snapshot: Option<Time>,
    /// The same for its first try, at which it read its input.
    pub first_snapshot: Option<Time>,
    pub seen: Option<Reading>,
    /// What it read after its writes.
    pub own: Option<Reading>,
    /// The completion time that it gives to `if_unchanged_since`.
    pub unchanged_since: Option<Time>,
    /// The rows that its validator was last shown.
    pub foreseen: Option<Vec<Cells>>,
    /// The files that its latest try chose to ingest.
    pub chosen: Option<Shared<Vec<InputRow>>>,
    /// The rows that went to its quarantine.
    pub quarantined: Vec<Cells>,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Committed(Commit),
    /// Its writer gave a write up.
    Aborted,
    /// A write made no commit, since it changed nothing.
    Unchanged,
    /// `is_whole` if it named no place that may still hold a value.
    Erased {
        is_whole: bool,
    },
    Answered(Reading),
    /// Where the metadata table and the data files disagree.
    Differences(Vec<String>),
    Inspected(Vec<drawstring_oracle::check::Finding>),
    Done,
    Failed(Error),
}

#[derive(Clone)]
pub(crate) struct Client {
    pub process: Process,
    session: Arc<Session>,
}

struct Session {
    process: Process,
    env: Env,
    /// Only the table's creator gives the settings that the table stores.
    options: Options,
    later_options: Options,
    is_beside_hudi: bool,
    shape: Shape,
    /// How many commits the table was made to retain, if its policy counts them.
    first_retained: Option<usize>,
    /// Kept between operations, as a long-lived process keeps its handle and what that has cached.
    table: Shared<Option<Table>>,
    ingest: Shared<Option<Ingest>>,
    follower: Shared<Option<Table>>,
    /// Only strict isolation keeps the late file of a task out of sight.
    has_zombies: bool,
    reopens: bool,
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
        let (process, location) = (Process::new(world, executor, setup, actor, life), world.get().location.clone());
        let gated = GatedStore { process: process.clone(), storage: setup.storage, location, own: None };
        let is_hudi = setup.actors.get(actor).is_some_and(|actor| actor.is_hudi);
        let store: Arc<dyn Store> = match is_hudi {
            true => Arc::new(Disguise::new(gated, setup.is_version_6())),
            false => Arc::new(gated),
        };
        let runtime = Arc::new(process.clone());
        let lock: Box<dyn TableLock> = match setup.lock {
            Lock::Lease if !setup.has_hudi() => lease(&process, &store, setup, without),
            Lock::Lease if !is_hudi => Box::new(BothLocks {
                outer: Arc::new(OsLock(process.clone())),
                inner: lease(&process, &store, setup, without).into(),
                runtime: runtime.clone(),
            }),
            _ => Box::new(OsLock(process.clone())),
        };
        let lock =
            Arc::new(Watched { lock, process: process.clone(), acquires_by_deciding: setup.acquires_by_deciding });
        let options: Options = settings(setup).into_iter().collect();
        let later_options = match is_hudi {
            true => options.clone(),
            false if setup.stores_nothing => settings(setup).into_iter().filter(|it| it.0 != TIMELINE_ZONE).collect(),
            false => options.of_this_run(),
        };
        let hbase = Arc::new(GatedHBase::new(&process, setup));
        let session = Session {
            process: process.clone(),
            env: plant_in(
                Env { store, runtime, lock, hbase, protocol: <_>::default() },
                without,
                Some(process.clone()),
            ),
            options,
            later_options,
            is_beside_hudi: setup.has_hudi(),
            shape: Shape::new(setup),
            first_retained: setup.option(services::RETAINED).and_then(|count| count.parse().ok()),
            table: Shared::default(),
            ingest: Shared::default(),
            follower: Shared::default(),
            has_zombies: setup.repeats_tasks && setup.isolation == Isolation::Strict,
            reopens: setup.reopens,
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
                Job::Write(write, notes) if write.way == Way::Ingest => {
                    Ok(Box::pin(session.ingest(&table, &write, &notes)).await?.map_or(Outcome::Done, Outcome::from))
                }
                Job::Write(Write { kind: WriteKind::Reinstate { to, .. }, .. }, _) => {
                    table.reinstate(&to.to_string()).await.map(Outcome::from)
                }
                Job::Write(write, _) if write.erases => match session.change(&write)? {
                    Change::Where(filter) => {
                        // HBase has only keys, so the files must be clear all the same.
                        let left = table.erase(filter).await?.left;
                        Ok(Outcome::Erased { is_whole: left.iter().all(|place| place.starts_with("the HBase table")) })
                    }
                    _ => Ok(Outcome::Done),
                },
                Job::Write(write, notes) => {
                    Ok(Box::pin(session.write(table, &write, &notes)).await?.map_or(Outcome::Aborted, Outcome::from))
                }
                Job::QueryInTasks => {
                    reads::in_tasks(&table, table.read().with_meta_columns()).await.map(Outcome::Answered)
                }
                Job::Query(query) => reads::whole(table.read(), query).await.map(Outcome::Answered),
                Job::Question(question, query) => {
                    let table = match question.read {
                        Read::Ingested => Box::pin(session.follower_of(&table)).await?,
                        _ => table,
                    };
                    reads::ask(&table, &session.shape, &question, query).await.map(Outcome::Answered)
                }
                Job::Inspection => {
                    let report = drawstring_oracle::check(&*session.env.store, &Default::default()).await?;
                    Ok(Outcome::Inspected(report.findings))
                }
                Job::Service(Service::CheckMetadata, _) => table.check_metadata().await.map(Outcome::Differences),
                Job::Service(service, target) => {
                    services::run(&session, &table, service, target).await.map(|()| Outcome::Done)
                }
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

fn lease(process: &Process, store: &Arc<dyn Store>, setup: &Setup, without: &[Rule]) -> Box<dyn TableLock> {
    let length = Duration::from_millis(setup.timing.lease_ms.into());
    let silence = Some(length).filter(|_| setup.timing.is_watched);
    let validity = if silence.is_some() { 75 * length } else { length };
    let terms = LeaseTerms { validity, renew_every: length / 2, silence, is_numbered: setup.storage == Storage::Hdfs };
    let lock: Box<dyn TableLock> = Box::new(LeaseLock::new(store.clone(), Arc::new(process.clone()), terms));
    if without.contains(&Rule::LockReleasedByNonOwner) {
        Box::new(Careless { lock, store: store.clone() })
    } else if without.contains(&Rule::LockExpiresWhileHeld) {
        Box::new(Unfenced(lock))
    } else {
        lock
    }
}

impl Session {
    async fn open(&self) -> drawstring::Result<Table> {
        if let Some(table) = self.table.get().clone().filter(|_| !self.reopens) {
            return Ok(table);
        }
        let table = Table::open_in(self.env.clone(), self.later_options.clone()).await?;
        Ok(self.table.get().insert(table).clone())
    }

    /// Each row is a file, whose version is its value.
    async fn ingest(&self, table: &Table, write: &Write, notes: &Shared<Notes>) -> drawstring::Result<Option<Commit>> {
        let Change::Rows(operation) = self.change(write)? else { return Ok(None) };
        notes.get().chosen = Some(self.process.chosen());
        let content = &self.shape.content;
        let file = |row: &InputRow| {
            let name = content.file_name(row).to_string();
            // Whenever the folder has a new file, the others are renamed or delivered again.
            let file = match write.rows.last().filter(|_| content.varies_form && !content.reuses_file_names) {
                Some(newest) if row.value.is_multiple_of(2) => {
                    SourceFile::new(format!("{name}-{}", newest.value), 1).with_identity(name)
                }
                Some(newest) => SourceFile::new(&name, 1).with_identity(format!("{name}-{}", newest.value)),
                None => SourceFile::new(name, 1),
            };
            file.with_digest(row.value.to_string())
        };
        let read = |files: &[SourceFile]| {
            let rows: Vec<_> = write.rows.iter().copied().filter(|row| files.contains(&file(row))).collect();
            let batches = self.shape.input(&rows, write.into());
            *self.process.chosen().get() = rows;
            stream::iter(batches).map(Ok).boxed()
        };
        let kept = self.ingest.get().take().filter(|_| !self.reopens);
        let mut ingest = kept.unwrap_or_else(|| table.ingest("folder")).operation(operation);
        let loaded = ingest.load(&write.rows.iter().map(file).collect::<Vec<_>>(), read).await;
        *self.ingest.get() = Some(ingest);
        Ok(loaded?.map(|loaded| loaded.commit))
    }

    /// `None` if the write is given up.
    async fn write(
        &self,
        mut table: Table,
        write: &Write,
        notes: &Shared<Notes>,
    ) -> drawstring::Result<Option<Commit>> {
        if let Some(verdict) = write.verdict {
            let options = self.later_options.clone().validator(Arc::new(Witness { verdict, notes: notes.clone() }));
            table = Table::open_in(self.env.clone(), options).await?;
        }
        let bad = write.rows.first().filter(|_| write.quarantines).map(|row| InputRow { value: BAD_VALUE, ..*row });
        let input: Vec<_> = write.rows.iter().copied().chain(bad).collect();
        let (batches, change) = (self.shape.input(&input, write.into()), self.change(write)?);
        let table = table.with(terms(write, notes));
        if let (Way::Tasks, Change::Rows(operation)) = (write.way, &change) {
            return Box::pin(tasks::write(&table, *operation, batches, self.has_zombies)).await.map(Some);
        }
        let rows = stream::iter(batches).map(Ok);
        if write.retries {
            let commit = match change {
                Change::Rows(operation) => table.write(operation, rows).await,
                Change::Where(filter) => table.delete_where(filter).await,
                Change::Partitions(paths) => table.drop_partitions(paths).await,
                Change::Update(values, filter) => table.update(values, Some(filter)).await,
                Change::Merge(merge) => table.merge(&merge, rows).await,
            };
            return commit.map(Some);
        }
        let mut transaction = table.begin().await?;
        if let Some(bound) = write.depends_on {
            // In two queries, both of which count.
            let [middle, bound] = [bound * 2 / 3, bound].map(|value| Filter::column(VALUE).lt(i64::from(value)));
            transaction.read().filter(middle.clone()).count().await?;
            transaction.read().filter(bound).filter(!middle).count().await?;
        }
        // So that it goes through the commit protocol even if it changes nothing. Writes of the other ways then do not.
        transaction.set_metadata("writer", "simulator")?;
        let since = notes.get().unchanged_since;
        since.iter().try_for_each(|time| transaction.if_unchanged_since(&time.to_string()))?;
        if write.reads_first {
            let seen = reads::whole(transaction.read(), Query::Snapshot).await?;
            notes.get().seen = Some(seen);
        }
        match change {
            Change::Rows(operation) if write.in_steps => {
                for row in write.rows.chunks(1) {
                    transaction.write(operation, stream::iter(self.shape.input(row, write.into())).map(Ok)).await?;
                }
                let own = reads::whole(transaction.read(), Query::Snapshot).await?;
                notes.get().own = Some(own);
            }
            Change::Update(values, filter) => transaction.update(values, Some(filter)).await?,
            Change::Merge(merge) => transaction.merge(&merge, rows).await?,
            Change::Rows(operation) => transaction.write(operation, rows).await?,
            Change::Where(filter) => transaction.delete_where(filter).await?,
            Change::Partitions(paths) => transaction.drop_partitions(paths).await?,
        }
        if write.aborts {
            transaction.abort().await;
            return Ok(None);
        }
        transaction.commit().await.map(Some)
    }

    fn change(&self, write: &Write) -> drawstring::Result<Change> {
        Ok(match write.kind {
            WriteKind::Upsert if write.is_partial => Change::Rows(Operation::PartialUpsert),
            WriteKind::Upsert => Change::Rows(Operation::Upsert),
            WriteKind::Insert => Change::Rows(Operation::Insert),
            WriteKind::BulkInsert => Change::Rows(Operation::BulkInsert),
            WriteKind::Delete => Change::Rows(Operation::Delete),
            WriteKind::Overwrite => Change::Rows(Operation::InsertOverwrite),
            WriteKind::OverwriteTable | WriteKind::Reinstate { .. } => Change::Rows(Operation::InsertOverwriteTable),
            WriteKind::DeleteWhere(condition) => {
                Change::Where(Filter::parse(&self.shape.deleted_where(condition, write).0.to_string())?)
            }
            WriteKind::Update(condition) => Change::Update(
                Assignments::new().set_to(VALUE, &format!("{VALUE} * 2 - {VALUE}"))?,
                Filter::parse(&self.shape.deleted_where(condition, write).0.to_string())?,
            ),
            WriteKind::Merge(clauses) => Change::Merge(clauses_of(clauses, write).0.parse()?),
            WriteKind::DropPartition => {
                Change::Partitions(write.rows.iter().map(|row| self.shape.partition(row).to_string()).collect())
            }
        })
    }
}

fn terms(write: &Write, notes: &Shared<Notes>) -> WriteOptions {
    let mut terms = write.version.iter().fold(WriteOptions::new(), |all, it| all.app_version("job", (*it).into()));
    if write.quarantines {
        let notes = notes.clone();
        terms = terms.require(Filter::column(VALUE).lt(i64::from(BAD_VALUE))).quarantine(move |row, _| {
            notes.get().quarantined.extend(cells_of(row));
            Ok(())
        });
    }
    if write.depends_on.is_some() { terms.serializable() } else { terms }
}

/// The forms that a write takes in the engine's API.
enum Change {
    Rows(Operation),
    Where(Filter),
    Partitions(Vec<String>),
    Update(Assignments, Filter),
    Merge(Merge),
}

impl From<Commit> for Outcome {
    fn from(commit: Commit) -> Self {
        if commit.committed { Self::Committed(commit) } else { Self::Unchanged }
    }
}

/// A whole row by its identity and value, and any other in full.
fn brief(row: &Cells) -> String {
    match [PARTITION_PATH, RECORD_KEY, VALUE].map(|name| Cell::at(row, name)) {
        [Cell::Text(partition), Cell::Text(key), value] => format!("{}={value}", RowId::new(&**partition, &**key)),
        _ => show(row),
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Committed(commit) => write!(f, "commits it as {}", commit.instant),
            Self::Aborted => f.write_str("gives it up"),
            Self::Answered(Reading { rows: Ok(rows), .. }) => {
                let mut rows: Vec<_> = rows.iter().map(brief).collect();
                rows.sort();
                write!(f, "reads [{}]", rows.join(", "))
            }
            Self::Answered(Reading { rows: Err(Refusal::Cleaned), .. }) => {
                f.write_str("is told that its files are cleaned")
            }
            Self::Answered(Reading { rows: Err(Refusal::PendingWrite), .. }) => {
                f.write_str("is told that a write is pending")
            }
            Self::Differences(differences) => write!(f, "finds {} difference(s)", differences.len()),
            Self::Inspected(findings) => write!(f, "has {} finding(s)", findings.len()),
            Self::Unchanged => f.write_str("finds that it changes nothing"),
            Self::Erased { is_whole: false } => f.write_str("names files that it could not erase"),
            Self::Done | Self::Erased { .. } => f.write_str("finishes"),
            Self::Failed(error) => write!(f, "fails ({error})"),
        }
    }
}
