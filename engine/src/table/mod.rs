//! The public face of the engine.

mod primed;
mod query;
mod write_options;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

pub(crate) use self::write_options::Quarantine;
pub use self::write_options::WriteOptions;
use crate::config::{SettingsFile, TableConfig, TableSpec, TableType, initial_settings};
use crate::context::{Context, Stored};
use crate::env::Env;
use crate::format::schema_history::LATEST_SCHEMA;
use crate::index::TableIndex;
use crate::options::CatalogName;
use crate::timeline::Timeline;
use crate::view::public::{FileGroup, Instant};
use crate::view::{Partitions, Snapshot, TableSchema};
use crate::{ErrorKind, Options, Result};

/// A handle on a Hudi table. It holds no snapshot: each call sees the table as it is then. Clones are cheap.
///
/// All calls need a Tokio runtime with its timer enabled.
#[derive(Clone)]
pub struct Table {
    /// As it was when the table was opened, which is enough for a query.
    pub(crate) context: Arc<Context>,
    latest: Arc<Mutex<Arc<Context>>>,
    pub(crate) write_options: Arc<WriteOptions>,
    pub(crate) primed: primed::Primed,
}

/// What a completed write, compaction or clustering did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitSummary {
    /// Hudi's name for the operation, such as `UPSERT`.
    pub operation: String,
    /// When it completed. `None` if the table does not say which time zone its timeline is in.
    pub completed_at: Option<SystemTime>,
    /// Files written.
    pub files: u64,
    /// Their size in bytes.
    pub bytes: u64,
    /// Records inserted.
    pub inserted: u64,
    /// Records updated.
    pub updated: u64,
    /// Records deleted.
    pub deleted: u64,
    /// File groups replaced.
    pub replaced_groups: u64,
    /// What the writer recorded beside its files, the schema included.
    pub extra_metadata: BTreeMap<String, String>,
}

impl CommitSummary {
    /// The part of `extra_metadata` that is neither the schema nor one of Drawstring's own records.
    pub fn metadata(&self) -> BTreeMap<&str, &str> {
        let is_own = |key: &str| [TableSchema::KEY, LATEST_SCHEMA].contains(&key) || key.starts_with("drawstring.");
        self.extra_metadata
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(|it| !is_own(it.0))
            .collect()
    }
}

impl Table {
    /// Opens the table at a path or URL, or the one that a catalog lists as `hive://HOST:PORT/DB.TABLE` or `glue://DB.TABLE`.
    pub async fn open(location: &str, options: Options) -> Result<Self> {
        Self::open_in(Env::find(location, &options).await?, options).await
    }

    /// Creates an empty table. Fails with [`ErrorKind::TableExists`] if there is one.
    pub async fn create(location: &str, spec: &TableSpec, options: Options) -> Result<Self> {
        Self::create_in(Env::connect(location, &options)?, spec, options).await
    }

    /// Opens the table, creating it first if there is none. An existing table is not compared with `spec`.
    pub async fn open_or_create(location: &str, spec: &TableSpec, options: Options) -> Result<Self> {
        if CatalogName::is_meant_by(location) {
            return Self::open(location, options).await;
        }
        match Self::create(location, spec, options.clone()).await {
            Err(error) if error.kind() == ErrorKind::TableExists => Self::open(location, options).await,
            result => result,
        }
    }

    /// A handle whose first write creates the table, so that a write which is refused leaves nothing behind. That
    /// write fails with [`ErrorKind::TableExists`] if another process has been quicker.
    pub async fn create_on_first_write(location: &str, spec: &TableSpec, options: Options) -> Result<Self> {
        Self::unborn(Env::connect(location, &options)?, spec, options).await
    }

    #[doc(hidden)]
    pub async fn open_in(env: Env, options: Options) -> Result<Self> {
        options.warn_of_catalog_sync();
        let options = options.canonical()?;
        let (config, settings) = futures::future::join(TableConfig::load(&env), SettingsFile::load(&env)).await;
        let config = config?;
        let stored = Stored::new(settings?, &config);
        Ok(Self::of(Context::new(env, config, stored, options)?))
    }

    #[doc(hidden)]
    pub async fn create_in(env: Env, spec: &TableSpec, options: Options) -> Result<Self> {
        let table = Self::unborn(env, spec, options).await?;
        table.context.finish_creation().await?;
        Ok(table)
    }

    async fn unborn(env: Env, spec: &TableSpec, given: Options) -> Result<Self> {
        let options = given.canonical()?;
        let config = spec.config(&options)?;
        let bytes = SettingsFile::encode(&initial_settings(&config, &options, &env), None);
        let file = SettingsFile(Some(bytes));
        let stored = Stored { creation: Some(Arc::default()), ..Stored::new(file, &config) };
        let context = Context::new(env, config, stored, options)?;
        context.check_writable()?;
        TableIndex::new(&context)?;
        TableConfig::check_vacant(&context.env).await?;
        given.warn_of_catalog_sync();
        Ok(Self::of(context))
    }

    pub(crate) fn of(context: Context) -> Self {
        let context = Arc::new(context);
        let (write_options, primed) = Default::default();
        Self { latest: Arc::new(Mutex::new(context.clone())), context, write_options, primed }
    }

    /// The table under the settings that it had when this handle last looked.
    pub(crate) fn last_seen(&self) -> Arc<Context> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The table under the settings that it has now, which another process may have altered.
    pub(crate) async fn current(&self) -> Result<Arc<Context>> {
        if self.context.is_yet_to_be_created() {
            return Ok(self.context.clone());
        }
        let file = SettingsFile::load(&self.context.env).await?;
        let seen = self.last_seen();
        if file.is_same_as(&seen.stored.file) {
            return Ok(seen);
        }
        let cdc = seen.config.check_version(&seen.env).await?.cdc;
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if !file.is_same_as(&latest.stored.file) {
            *latest = Arc::new(latest.under(TableConfig { cdc, ..seen.config.clone() }, file)?);
        }
        Ok(latest.clone())
    }

    /// [`Self::current`], once the table has the settings that it was created with.
    pub(crate) async fn wholly_created(&self) -> Result<Arc<Context>> {
        let context = self.current().await?;
        if context.finish_anothers_creation().await? { self.current().await } else { Ok(context) }
    }

    /// The same, for a call that changes the table.
    pub(crate) async fn writable(&self) -> Result<Arc<Context>> {
        let context = self.wholly_created().await?;
        context.check_writable()?;
        Ok(context)
    }

    #[doc(hidden)]
    pub fn env(&self) -> &Env {
        &self.context.env
    }

    /// The text that stands for a value which an update leaves as it is, if the merge rule has one.
    #[doc(hidden)]
    pub fn unavailable_value(&self) -> Option<&str> {
        if let Some(crate::config::Gaps::Unavailable(text)) = &self.context.config.rule.gaps {
            Some(text)
        } else {
            None
        }
    }

    /// How many bytes of rows one operation may hold.
    pub fn memory_budget(&self) -> usize {
        self.context.settings.memory_budget
    }

    /// The table's absolute path or URL.
    pub fn location(&self) -> &str {
        self.context.env.store.location()
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        &self.context.config.name
    }

    /// How the table stores changes.
    pub fn table_type(&self) -> TableType {
        self.context.config.table_type
    }

    /// The columns that identify a record; none for a keyless table.
    pub fn key_fields(&self) -> &[String] {
        &self.context.config.key_fields
    }

    /// The columns that name a record's folder.
    pub fn partition_fields(&self) -> &[String] {
        &self.context.config.partition_fields
    }

    /// The columns that order the versions of a record.
    pub fn ordering_fields(&self) -> &[String] {
        &self.context.config.ordering_fields
    }

    /// The column in which the merge rule finds deletes, besides `_hoodie_is_deleted`.
    pub fn delete_marker_column(&self) -> Option<&str> {
        self.context.config.rule.marker_column()
    }

    /// `hoodie.properties` as it was when the table was opened.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.context.config.properties
    }

    /// The active instants, in order of requested time.
    pub async fn timeline(&self) -> Result<Vec<Instant>> {
        Ok(self.context.active_timeline().await?.all().iter().map(Instant::of).collect())
    }

    /// The archived and the active instants, in order of requested time.
    pub async fn history(&self) -> Result<Vec<Instant>> {
        let whole = Snapshot::latest(&self.context).await?.with_history().await?;
        let archived: Vec<_> = whole.commits().filter(|commit| commit.archived).collect();
        let named = self.context.with_metadata(&archived).await?.into_iter().map(|(commit, _)| commit);
        Ok(Timeline::new(named.chain(whole.all().iter().cloned()).collect()).all().iter().map(Instant::of).collect())
    }

    /// What an instant wrote; `None` unless it is a completed write, compaction or clustering.
    pub async fn summary(&self, instant: &Instant) -> Result<Option<CommitSummary>> {
        let instant = &instant.stored;
        if !instant.is_completed() || !instant.action.writes_files() {
            return Ok(None);
        }
        let metadata = self.context.commit_metadata(instant).await?;
        let total = |count: fn(&crate::format::payload::WriteStat) -> i64| {
            metadata.write_stats().map(|stat| count(stat).max(0) as u64).fold(0, u64::saturating_add)
        };
        Ok(Some(CommitSummary {
            operation: metadata.operation_type.clone().unwrap_or_default(),
            completed_at: instant.completion.and_then(|time| self.context.moment_of(time)),
            files: total(|_| 1),
            bytes: total(|stat| stat.file_size_in_bytes),
            inserted: total(|stat| stat.num_inserts),
            updated: total(|stat| stat.num_update_writes),
            deleted: total(|stat| stat.num_deletes),
            replaced_groups: metadata.partition_to_replace_file_ids.values().map(|ids| ids.len() as u64).sum(),
            extra_metadata: metadata.extra_metadata.clone(),
        }))
    }

    /// The file groups with the slices that are still stored, now or as of an instant time or a date and time.
    pub async fn file_groups(&self, as_of: Option<&str>) -> Result<Vec<FileGroup>> {
        let mut snapshot = Snapshot::latest(&self.context).await?;
        if let Some(time) = as_of {
            snapshot = snapshot.as_of(self.context.user_time(time)?).await?;
        }
        let mut groups = snapshot.checked_view(Partitions::All).await?.groups;
        for group in &mut groups {
            let needed_from = group.current.as_ref().map(|current| current.base_time);
            group.slices.retain(|slice| {
                slice.files().any(|file| file.present) || needed_from.is_some_and(|from| slice.base_time >= from)
            });
        }
        Ok(groups.into_iter().filter(|group| !group.slices.is_empty()).map(FileGroup::of).collect())
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Table").field(&self.location()).finish()
    }
}
