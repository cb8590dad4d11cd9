//! Changing the settings that a table stores, and its columns.

mod columns;
mod earlier_types;
mod schema;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;

use self::columns::ColumnChange;
use crate::config::{SETTINGS_PATH, SettingsFile, TableConfig, complete_bucket_settings};
use crate::context::{Context, PropertiesFile, Stored};
use crate::format::properties::PROPERTIES_PATH;
use crate::locked::{Locked, Purpose};
use crate::mirror::hbase;
use crate::options::property::TIME_BASED;
use crate::options::{
    CLEAN_POLICY, Concurrency, INDEX_TYPE, IndexType, Options, RETENTIONS, Sharing, canonical_name, is_retention,
    is_table_option,
};
use crate::view::Snapshot;
use crate::{Error, Result, Table, takeover, write};

/// The properties that switch change capture on.
const CHANGE_CAPTURE: [&str; 2] = ["hoodie.table.cdc.enabled", "hoodie.table.cdc.supplemental.logging.mode"];

/// Changes to a table's columns and to the settings that it stores, for [`Table::alter`].
#[derive(Clone, Debug, Default)]
pub struct Alteration {
    set: Options,
    unset: Vec<String>,
    columns: Vec<ColumnChange>,
}

impl Alteration {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stores a value.
    #[must_use]
    pub fn set(self, key: impl Into<String>, value: impl ToString) -> Self {
        Self { set: self.set.set(key, value), ..self }
    }

    /// Removes a stored value.
    #[must_use]
    pub fn unset(mut self, key: impl Into<String>) -> Self {
        self.unset.push(canonical_name(&key.into()));
        self
    }

    /// Adds a column, or a field at a dotted path. It is null in the rows that the table has.
    #[must_use]
    pub fn add_column(self, path: impl Into<String>, data_type: DataType) -> Self {
        self.with(ColumnChange::Add(path.into(), data_type))
    }

    /// Gives the column or field at a dotted path another name.
    #[must_use]
    pub fn rename_column(self, path: impl Into<String>, name: impl Into<String>) -> Self {
        self.with(ColumnChange::Rename(path.into(), name.into()))
    }

    /// Removes a column or field. Its values stay in the files until those are rewritten.
    #[must_use]
    pub fn drop_column(self, path: impl Into<String>) -> Self {
        self.with(ColumnChange::Drop(path.into()))
    }

    /// Gives a column or field a type that holds every value of its present one.
    #[must_use]
    pub fn column_type(self, path: impl Into<String>, data_type: DataType) -> Self {
        self.with(ColumnChange::Retype(path.into(), data_type))
    }

    fn with(mut self, change: ColumnChange) -> Self {
        self.columns.push(change);
        self
    }

    fn changes_settings(&self) -> bool {
        self.set.iter().next().is_some() || !self.unset.is_empty()
    }

    fn changes_setting(&self, key: &str) -> bool {
        self.unset.iter().any(|other| other == key) || self.set.iter().any(|(other, _)| canonical_name(other) == key)
    }

    /// The properties that it gives a table which lacks them, and its other changes.
    fn split_off_unstated(&self, context: &Context) -> (Options, Self) {
        let (mut properties, mut set) = (Options::new(), Options::new());
        for (key, value) in self.set.iter() {
            let name = canonical_name(key);
            match context.config.unstated(&name).or(CHANGE_CAPTURE.into_iter().find(|property| *property == name)) {
                Some(property) => properties = properties.set(property, value.trim()),
                None => set = set.set(key, value),
            }
        }
        (properties, Self { set, ..self.clone() })
    }

    /// The settings that the table has afterwards.
    fn applied_to(&self, context: &Context, file: &SettingsFile) -> Result<BTreeMap<String, String>> {
        let (mut values, set) = (file.in_force(&context.config)?, self.set.canonical()?);
        for key in &self.unset {
            if self.set.iter().any(|(other, _)| canonical_name(other) == *key) {
                return Err(Error::invalid(format!("{key} cannot be both set and unset")));
            }
            if key == INDEX_TYPE && context.settings.index_type.is_global() {
                return Err(Error::invalid(format!(
                    "without {key}, writes would put one key in several partitions; set another index instead"
                )));
            }
            // What is left of a retention would keep another amount than anyone chose.
            let is_in_force = |(amount, policy): &(&str, &str)| {
                key == amount && values.get(CLEAN_POLICY).is_none_or(|stored| stored.eq_ignore_ascii_case(policy))
            };
            if key == CLEAN_POLICY || (values.contains_key(key) && RETENTIONS.iter().any(is_in_force)) {
                values.retain(|key, _| !is_retention(key));
            }
            if values.remove(key).is_none() {
                check_storable(key)?;
            }
        }
        for (key, value) in self.set.iter() {
            check_storable(&canonical_name(key))?;
            if value.trim().is_empty() {
                return Err(Error::invalid(format!("{key} needs a value; to remove it, unset it")));
            }
        }
        values.extend(set.iter().map(|(key, value)| (key.to_owned(), value.trim().to_owned())));
        complete_bucket_settings(&context.config, &mut values);
        Ok(values)
    }
}

fn check_storable(key: &str) -> Result<()> {
    if Sharing::of(key).is_some() {
        return Ok(());
    }
    Options::new().set(key, "").canonical()?;
    let why =
        if is_table_option(key) { "is fixed when a table is created" } else { "belongs to a run, and is not stored" };
    Err(Error::invalid(format!("{key} {why}")))
}

impl Table {
    /// Changes the settings that the table stores, for every later call of every handle.
    ///
    /// It is safe beside writers: one that began under another index, zone or lock does not commit under it. Settings
    /// that the stored rows contradict are refused.
    ///
    /// Changes to columns apply in the order given, in one commit, before any to settings. A commit that rewrites files
    /// comes first only if a column gets its first type, or becomes text after an earlier change of type.
    #[crate::boxed]
    pub async fn alter(&self, alteration: &Alteration) -> Result<()> {
        if !alteration.columns.is_empty() {
            if !alteration.changes_settings() {
                return schema::change(self, alteration).await;
            }
            // A setting that is refused must not find the columns changed.
            let before = self.writable().await?;
            let (properties, settings) = alteration.split_off_unstated(&before);
            add_properties(&mut before.config.properties.clone(), &properties)?;
            let after = altered(&before, &before.stored.file, &settings)?;
            check_fits(&before, &Snapshot::latest(&after).await?).await?;
            schema::change(self, alteration).await?;
        }
        let before = self.wholly_created().await?;
        let (properties, alteration) = &alteration.split_off_unstated(&before);
        if properties.iter().next().is_some() {
            complete_properties(&before, properties).await?;
            // Open handles look at the properties again only when the settings have been written.
            let captures = CHANGE_CAPTURE.iter().any(|key| properties.get(key).is_some());
            if !alteration.changes_settings() && !captures {
                return Ok(());
            }
        }
        before.config.check_writable()?;
        let after = altered(&before, &before.stored.file, alteration)?;
        if after.settings.timeline_zone != before.settings.timeline_zone {
            takeover::check_zone(&after).await?;
        }
        // Before the lock is taken, since it may read every key.
        let checked = Snapshot::latest(&after).await?;
        check_fits(&before, &checked).await?;
        // Nobody writes to another HBase index yet, so most of it can be filled without the lock.
        if hbase_table(&after) != hbase_table(&before) {
            hbase::catch_up(&checked, Default::default()).await?;
        }
        if after.differs_from(&before, Sharing::Coordination) {
            // A lock that nobody can take could never be altered again.
            after.env.lock.acquire(Duration::from_millis(after.settings.lock_wait_ms)).await?.release().await;
        }
        Locked::hold(&before, Purpose::Alter, async |locked| store(locked, alteration, &checked).await).await?;
        if after.settings.sync_to != before.settings.sync_to {
            crate::sync::after(&after, crate::sync::Change::Rows).await;
        }
        Ok(())
    }
}

/// Adds what later versions have among their properties. A table that is too old to write needs it for its upgrade.
async fn complete_properties(context: &Arc<Context>, properties: &Options) -> Result<()> {
    let mut config = context.config.clone().completed_by(properties)?;
    config.rule.check_known(&context.given)?;
    config.is_being_upgraded = true;
    let is_of_keys = properties.iter().any(|(key, _)| key.starts_with(TIME_BASED));
    let context = Arc::new(Context::new(context.env.clone(), config, context.stored.clone(), context.given.clone())?);
    if is_of_keys {
        write::check_settings_fit_rows(&Snapshot::latest(&context).await?).await?;
    }
    let store = async |locked: &mut Locked| {
        let mut hudis = PropertiesFile::load(&context).await?;
        add_properties(&mut hudis.properties, properties)?;
        locked.replace(PROPERTIES_PATH, hudis.encode(&context)).await?;
        locked.apply("that the properties were completed").await
    };
    Locked::hold(&context, Purpose::Alter, store).await
}

fn add_properties(stored: &mut BTreeMap<String, String>, new: &Options) -> Result<()> {
    let captured = TableConfig::from_properties(stored.clone())?.cdc.is_some();
    for (key, value) in new.iter() {
        let is_free = CHANGE_CAPTURE.contains(&key) && !captured;
        if let Some(other) = stored.insert(key.to_owned(), value.to_owned()).filter(|it| it != value && !is_free) {
            return Err(Error::invalid(format!("the table has {key}={other}, which cannot be changed")));
        }
    }
    TableConfig::from_properties(stored.clone()).map(drop).map_err(Error::invalid)
}

/// The table as a run without options would find it afterwards.
fn altered(before: &Context, file: &SettingsFile, alteration: &Alteration) -> Result<Arc<Context>> {
    let mut values = alteration.applied_to(before, file)?;
    for key in before.config.properties.keys().map(|key| canonical_name(key)).filter(|key| Sharing::of(key).is_some()) {
        values.entry(key).or_default();
    }
    let bytes = SettingsFile::encode(&values, Some(before.env.uuid()));
    let stored = Stored::new(SettingsFile(Some(bytes)), &before.config);
    let after = Context::new(before.env.clone(), before.config.clone(), stored, before.given.of_this_run())?;
    after.check_writable()?;
    after.env.lock.check()?;
    let is_non_blocking = |context: &Context| context.settings.concurrency == Concurrency::NonBlocking;
    if is_non_blocking(before) && !is_non_blocking(&after) {
        return Err(Error::invalid("a table keeps non-blocking concurrency control, which has shaped its logs"));
    }
    Ok(Arc::new(after))
}

async fn check_fits(before: &Context, after: &Snapshot) -> Result<()> {
    let placement = |context: &Context| {
        let mut values = context.stored.values.clone();
        values.retain(|key, _| Sharing::of(key) == Some(Sharing::Placement));
        values
    };
    if placement(before) == placement(&after.context) { Ok(()) } else { write::check_settings_fit_rows(after).await }
}

fn hbase_table(context: &Context) -> Option<&String> {
    context.settings.hbase_table.as_ref().filter(|_| context.settings.index_type == IndexType::HBase)
}

async fn store(locked: &mut Locked, alteration: &Alteration, checked: &Snapshot) -> Result<()> {
    let before = &locked.context.clone();
    let after = altered(before, &locked.settings, alteration)?;
    if locked.timeline.checkpoint() != checked.loaded.checkpoint() {
        check_fits(before, &Snapshot::of(&after, locked.timeline.clone()).await?).await?;
    }
    if (hbase_table(&after), &after.settings.hbase_url) != (hbase_table(before), &before.settings.hbase_url) {
        hbase::catch_up(&Snapshot::of(&after, locked.timeline.clone()).await?, Default::default()).await?;
    }
    locked.replace(SETTINGS_PATH, after.stored.file.0.clone().unwrap_or_default()).await?;

    // Spark takes the settings that it finds among the properties for its own.
    let mut hudis = PropertiesFile::load(before).await?;
    let old = hudis.properties.clone();
    hudis.properties.retain(|key, value| {
        let key = canonical_name(key);
        let new = after.stored.values.get(&key);
        new.inspect(|new| value.clone_from(new)).is_some() || Sharing::of(&key).is_none()
    });
    if hudis.properties != old {
        locked.replace(PROPERTIES_PATH, hudis.encode(before)).await?;
    }
    locked.apply("that the settings were altered").await
}
