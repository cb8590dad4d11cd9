//! How a writer makes keys and finds them, checked against what the table already holds.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use crate::Options;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::index::TableIndex;
use crate::keys::{BuiltinKeys, KeyGenerator};
use crate::options::property::PARTITION_FIELDS;
use crate::options::{BUCKET_COUNT, INDEX_TYPE, SLASH_DATES};
use crate::rows::Source;
use crate::takeover::{self, Extent};
use crate::view::Snapshot;

impl Options {
    /// Makes record keys and partition paths with a generator of one's own.
    #[must_use]
    pub fn key_generator(self, generator: Arc<dyn KeyGenerator>) -> Self {
        self.with_extension(generator)
    }
}

#[derive(Clone)]
pub(super) struct Keying {
    pub generator: Arc<dyn KeyGenerator>,
    pub index: TableIndex,
    /// The dotted paths of the key columns, then of the partition columns.
    pub columns: Vec<String>,
    key_columns: usize,
    /// Absent if the generator is the user's.
    builtin: Option<BuiltinKeys>,
    /// Whether a delete ignores partitions, as Hudi's global-delete generator has it.
    pub deletes_everywhere: bool,
}

impl Keying {
    /// `schema` is the table's, as its files have it. Unless the write `meets_stored_keys` with keys that it makes, it
    /// does not matter if those have no one encoding.
    #[crate::boxed]
    pub async fn new(snapshot: &Snapshot, schema: Option<&Schema>, meets_stored_keys: bool) -> Result<Self> {
        let context = &snapshot.context;
        takeover::find_clock(context).await?.and(takeover::find_buckets(snapshot).await?).settled(context)?;
        let mut keying = Self::configured(context)?;
        let Some(schema) = schema else { return Ok(keying) };
        if let Some(rule) = keying.index.buckets().filter(|_| !context.stored.values.contains_key(BUCKET_COUNT)) {
            takeover::check_buckets(snapshot, schema, Some(rule), Extent::Sample).await?;
        }
        match keying.stored_encoding(snapshot, schema, Extent::Sample).await {
            Err(error) if error.kind() == ErrorKind::Unsupported && !meets_stored_keys => {}
            generator => keying.generator = generator?,
        }
        Ok(keying)
    }

    async fn stored_encoding(
        &self,
        snapshot: &Snapshot,
        schema: &Schema,
        extent: Extent,
    ) -> Result<Arc<dyn KeyGenerator>> {
        let Some(builtin) = self.builtin.clone() else { return Ok(self.generator.clone()) };
        // A row need not be in the partition that its columns name if an index kept it where it was.
        let stays = self.index.is_global() && !self.index.moves_records();
        let paths_are_free = stays || snapshot.context.config.drop_partition_columns;
        takeover::find_encoding(snapshot, schema, builtin, paths_are_free, extent).await
    }

    /// With no look at the stored rows.
    pub fn configured(context: &Context) -> Result<Self> {
        let (config, options) = (&context.config, &context.options);
        let (generator, builtin) = match options.extension::<Arc<dyn KeyGenerator>>() {
            Some(own) => (own.clone(), None),
            None => {
                let keys = BuiltinKeys::new(&|key| match key {
                    SLASH_DATES => Some(config.slash_dates.to_string()),
                    // Hudi stores no types for them in version 6.
                    PARTITION_FIELDS
                        if config.has_old_timeline() && options.get(key).is_some_and(|it| it.contains(':')) =>
                    {
                        options.get(key).map(str::to_owned)
                    }
                    _ => context.setting(key).map(str::to_owned),
                })?;
                let keys = keys.refusing_ambiguous_keys();
                (Arc::new(keys.clone()) as Arc<dyn KeyGenerator>, Some(keys))
            }
        };
        if !config.populate_meta_fields && (builtin.is_none() || config.key_fields.is_empty()) {
            return Err(Error::invalid(
                "hoodie.populate.meta.fields=false needs key fields and a built-in key generator",
            ));
        }
        let partition_fields = builtin.iter().flat_map(BuiltinKeys::partition_fields).map(str::to_owned);
        let index = TableIndex::new(context)?;
        Ok(Self {
            generator,
            deletes_everywhere: options.deletes_globally() && index.buckets().is_none(),
            index,
            columns: config.key_fields.iter().cloned().chain(partition_fields).collect(),
            key_columns: config.key_fields.len(),
            builtin,
        })
    }

    pub fn is_keyless(&self) -> bool {
        self.builtin.is_some() && self.key_columns == 0
    }

    /// Whether a key of one field is `name:value`.
    pub fn names_single_field(&self) -> bool {
        self.builtin.as_ref().is_some_and(|keys| keys.single_field_form() == "named")
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.builtin.is_some() && self.columns.len() == self.key_columns
    }

    /// The top-level columns that keys and partition paths are made of.
    pub fn roots(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|path| root(path))
    }

    /// The top-level columns that keys are made of.
    pub fn key_roots(&self) -> impl Iterator<Item = &str> {
        self.roots().take(self.key_columns)
    }

    /// Reads `columns` of stored rows, with their keys.
    pub async fn source(&self, snapshot: &Snapshot, rows: &Schema, columns: &SchemaRef) -> Result<Source> {
        Source::new(snapshot, &self.generator, self.key_roots().map(str::to_owned).collect(), rows, columns).await
    }

    /// Whether the generator may read a top-level column.
    pub fn uses_column(&self, name: &str) -> bool {
        self.builtin.is_none() || self.roots().any(|root| root == name)
    }
}

/// Refuses settings under which a stored row would have another key, path or bucket. It reads every key.
#[crate::boxed]
pub(crate) async fn check_settings_fit_rows(snapshot: &Snapshot) -> Result<()> {
    let context = &snapshot.context;
    let index = TableIndex::new(context)?;
    let Some(schema) = snapshot.file_columns().await? else { return Ok(()) };
    if context.setting(INDEX_TYPE).is_some() {
        takeover::check_buckets(snapshot, &schema, index.buckets(), Extent::Whole).await?;
    }
    // Only a handle that has a user's generator can tell what that gives.
    let Ok(keying) = Keying::configured(context) else { return Ok(()) };
    keying.stored_encoding(snapshot, &schema, Extent::Whole).await.map(drop)
}

fn root(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}
