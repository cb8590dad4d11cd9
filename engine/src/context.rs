//! What every layer knows about the table that it works on.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use crate::config::{TableConfig, TableType};
use crate::env::{Env, join};
use crate::format::schema::{IS_DELETED, avro_to_arrow};
use crate::options::{Concurrency, LockProvider, Settings};
use crate::rules::Rule;
use crate::timeline::Cache;
use crate::{Error, Options, Result};

pub(crate) struct Context {
    pub env: Env,
    pub config: TableConfig,
    pub settings: Settings,
    pub options: Options,
    pub cache: Cache,
    pub metadata: crate::metadata::Handle,
    pub background: crate::services::BackgroundServices,
}

impl Context {
    pub(crate) fn new(env: Env, config: TableConfig, options: Options) -> Result<Arc<Self>> {
        let settings = Settings::resolve(&options, Some(&config))?;
        config.check_agrees_with(&options)?;
        if settings.concurrency == Concurrency::NonBlocking && config.table_type != TableType::MergeOnRead {
            return Err(Error::invalid("non-blocking concurrency control needs a merge-on-read table"));
        }
        Ok(Arc::new(Self {
            env,
            config,
            settings,
            options,
            cache: Cache::default(),
            metadata: Default::default(),
            background: Default::default(),
        }))
    }

    pub(crate) fn rule(&self, rule: Rule) -> bool {
        self.env.rules.on(rule)
    }

    /// Whether a guard that only strict isolation has is in force.
    pub(crate) fn strict_rule(&self, rule: Rule) -> bool {
        self.settings.is_strict() && self.rule(rule)
    }

    /// Milliseconds since 1970 on the clock that the timeline uses.
    pub(crate) fn wall_clock_ms(&self) -> i64 {
        let now = self.env.runtime.now_ms();
        if self.config.utc_timeline { now } else { now + i64::from(self.env.runtime.utc_offset(now)) * 1000 }
    }

    /// How far the clocks of two writers may differ.
    pub(crate) fn clock_skew_ms(&self) -> u64 {
        self.settings.clock_skew_ms.unwrap_or(if self.env.store.is_local() { 1 } else { 200 })
    }

    /// Whether the lock is the storage lease, which can end under its holder, on a store with conditional puts.
    pub(crate) fn is_leased(&self) -> bool {
        !self.env.store.is_file_system() && matches!(self.settings.lock_provider, None | Some(LockProvider::Lease))
    }

    /// The columns of an Avro schema of this table.
    pub(crate) fn columns_of(&self, avro: &str) -> Result<SchemaRef> {
        self.cache.derived_from(avro.as_bytes(), || avro_to_arrow(avro))
    }

    /// Whether a row with these columns can be a delete.
    pub(crate) fn can_mark_deletes(&self, columns: &Schema) -> bool {
        columns.column_with_name(IS_DELETED).is_some()
            || self.config.properties.keys().any(|key| key.ends_with("hoodie.payload.delete.field"))
    }

    /// The form that plans give a path in.
    pub(crate) fn absolute(&self, path: &str) -> String {
        join(self.env.store.location(), path)
    }
}
