//! Which partitions the metadata table has, as `hoodie.properties` and `index.json` say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::context::{Context, PropertiesFile};
use crate::env::Env;
use crate::options::split_list;
use crate::timeline::InstantTime;
use crate::{Error, Result};

pub(crate) const FILES: &str = "files";
pub(crate) const COLUMN_STATS: &str = "column_stats";
pub(crate) const PARTITION_STATS: &str = "partition_stats";
pub(crate) const BLOOM_FILTERS: &str = "bloom_filters";
pub(crate) const RECORD_INDEX: &str = "record_index";
pub(crate) const SECONDARY_PREFIX: &str = "secondary_index_";

const READY: &str = "hoodie.table.metadata.partitions";
const INFLIGHT: &str = "hoodie.table.metadata.partitions.inflight";
const DEFINITIONS_PATH: &str = "hoodie.table.index.defs.path";
const DEFAULT_DEFINITIONS_PATH: &str = ".hoodie/.index_defs/index.json";
/// Partitions that the next holder of the lock must build before it commits.
const PENDING: &str = "drawstring.metadata.partitions.pending";
/// Default partitions that were dropped on purpose.
const DROPPED: &str = "drawstring.metadata.partitions.dropped";
/// The greatest time that a build has taken.
const LAST_BUILD: &str = "drawstring.metadata.last.build";
/// Set once two file groups have held one key. The record index has room for only one of them.
const DUPLICATES: &str = "drawstring.metadata.duplicate.keys";

#[derive(Clone)]
pub(crate) struct Catalog {
    pub ready: BTreeSet<String>,
    pub pending: BTreeSet<String>,
    pub dropped: BTreeSet<String>,
    pub has_duplicate_keys: bool,
    pub last_build: InstantTime,
    hudis: PropertiesFile,
}

impl Catalog {
    pub(crate) async fn load(context: &Context) -> Result<Self> {
        let catalog = Self::of(PropertiesFile::load(context).await?);
        catalog.note_seen(context);
        Ok(catalog)
    }

    /// The last that this handle has read or written. It may be stale.
    pub(super) fn last_seen(context: &Context) -> Arc<Self> {
        let opened = || PropertiesFile { properties: context.config.properties.clone(), bytes: Bytes::new() };
        context.cache.recent("").unwrap_or_else(|| Arc::new(Self::of(opened())))
    }

    fn note_seen(&self, context: &Context) {
        context.cache.add_recent(String::new(), Arc::new(self.clone()), self.hudis.bytes.len());
    }

    pub(super) fn says_the_same_as(&self, other: &Self) -> bool {
        self.hudis.properties == other.hudis.properties
    }

    fn of(hudis: PropertiesFile) -> Self {
        let properties = &hudis.properties;
        let list = |key| properties.get(key).map(|list| split_list(list)).unwrap_or_default().into_iter().collect();
        let (ready, pending, dropped) = (list(READY), list(PENDING), list(DROPPED));
        let has_duplicate_keys = properties.contains_key(DUPLICATES);
        let last_build = properties.get(LAST_BUILD).map(|time| InstantTime::of(time)).unwrap_or_default();
        Self { ready, pending, dropped, has_duplicate_keys, last_build, hudis }
    }

    /// Equal for two loads only if nothing was built or dropped between them.
    pub(crate) fn stamp(&self) -> Bytes {
        self.hudis.bytes.clone()
    }

    pub(crate) fn has(&self, partition: &str) -> bool {
        self.ready.contains(FILES) && self.ready.contains(partition)
    }

    /// Partitions that Hudi's indexer has begun.
    pub(crate) fn inflight(&self) -> Vec<String> {
        self.hudis.properties.get(INFLIGHT).map(|list| split_list(list)).unwrap_or_default()
    }

    pub(crate) fn forget_inflight(&mut self, is_forgotten: impl Fn(&str) -> bool) {
        let left: Vec<_> = self.inflight().into_iter().filter(|name| !is_forgotten(name)).collect();
        self.hudis.properties.insert(INFLIGHT.to_owned(), left.join(","));
    }

    /// The next content of `hoodie.properties`.
    pub(crate) fn encode(&mut self, context: &Context) -> Bytes {
        let list = |names: &BTreeSet<String>| names.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        self.hudis.properties.insert(READY.to_owned(), list(&self.ready));
        let ours = [
            (PENDING, list(&self.pending)),
            (DROPPED, list(&self.dropped)),
            (LAST_BUILD, self.last_build.into()),
            (DUPLICATES, if self.has_duplicate_keys { "true".to_owned() } else { String::new() }),
        ];
        for (key, value) in ours {
            self.hudis.properties.remove(key);
            self.hudis.properties.extend((!value.is_empty()).then(|| (key.to_owned(), value)));
        }
        let bytes = self.hudis.encode(context);
        self.note_seen(context);
        bytes
    }

    fn definitions_path(&self) -> Result<Option<&str>> {
        let Some(path) = self.hudis.properties.get(DEFINITIONS_PATH).filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        // Early releases stored an absolute path.
        let inside = path.find(".hoodie/").map(|start| &path[start..]).filter(|path| !path.contains(".."));
        inside.map(Some).ok_or_else(|| Error::unsupported(format!("{DEFINITIONS_PATH} is outside .hoodie: {path}")))
    }

    pub(crate) async fn definitions(&self, env: &Env) -> Result<Definitions> {
        let Some(path) = self.definitions_path()? else { return Ok(Definitions::default()) };
        let file = env.store.find(path).await?.filter(|bytes| !bytes.is_empty());
        let parsed = file.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        Ok(parsed.map_err(|error| Error::damaged(format!("{path}: {error}")))?.unwrap_or_default())
    }

    /// The path and the next content of `index.json`. If that is new, the next properties make it known.
    pub(crate) fn encode_definitions(
        &mut self,
        context: &Context,
        definitions: &Definitions,
    ) -> Result<(String, Bytes)> {
        let path = self.definitions_path()?.unwrap_or(DEFAULT_DEFINITIONS_PATH).to_owned();
        self.hudis.properties.insert(DEFINITIONS_PATH.to_owned(), path.clone());
        let mut bytes = serde_json::to_vec(definitions).map_err(Error::invalid)?;
        if !context.env.store.is_file_system() {
            // Some stores derive the version from the content, so every put must differ. JSON has no comments.
            let nonce = context.env.uuid().as_u128();
            bytes.extend((0..48).map(|bit| if nonce >> bit & 1 == 0 { b' ' } else { b'\t' }));
        }
        Ok((path, bytes.into()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Definitions {
    #[serde(rename = "indexDefinitions")]
    pub by_name: BTreeMap<String, Definition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Definition {
    index_name: String,
    index_type: String,
    index_function: Option<String>,
    pub source_fields: Vec<String>,
    index_options: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
}

fn index_version(name: &str, table_version: u32) -> Option<String> {
    (table_version >= 9).then(|| if name == RECORD_INDEX { "V1" } else { "V2" }.to_owned())
}

impl Definitions {
    /// Defines a partition as Hudi does in a table of this version.
    pub(crate) fn define(&mut self, name: &str, source_fields: Vec<String>, table_version: u32) {
        let (index_type, function) = match name {
            COLUMN_STATS => (name, name),
            RECORD_INDEX => (name, ""),
            _ => ("secondary_index", "identity"),
        };
        let options = (name == RECORD_INDEX).then(|| ("isPartitioned".into(), "false".into()));
        let definition = Definition {
            index_name: name.to_owned(),
            index_type: index_type.to_owned(),
            index_function: Some(function.to_owned()),
            source_fields,
            index_options: Some(options.into_iter().collect()),
            version: index_version(name, table_version),
        };
        self.by_name.insert(name.to_owned(), definition);
    }

    /// Gives each definition the version that it would get in a table of this version.
    pub(crate) fn restate(&mut self, table_version: u32) {
        self.by_name.iter_mut().for_each(|(name, definition)| definition.version = index_version(name, table_version));
    }

    /// Changes the columns of a definition, and keeps its version.
    pub(crate) fn set_columns(&mut self, name: &str, source_fields: Vec<String>, table_version: u32) {
        match self.by_name.get_mut(name) {
            Some(definition) => definition.source_fields = source_fields,
            None => self.define(name, source_fields, table_version),
        }
    }

    pub(crate) fn columns(&self, name: &str) -> &[String] {
        self.by_name.get(name).map_or(&[], |definition| &definition.source_fields)
    }

    pub(crate) fn is_v2(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|definition| definition.version.as_deref() == Some("V2"))
    }

    /// The column of a secondary index, and whether it is of version 2. `None` for the record index.
    pub(crate) fn secondary(&self, name: &str) -> Option<(&str, bool)> {
        Some((self.columns(name).first().filter(|_| name != RECORD_INDEX)?, self.is_v2(name)))
    }

    /// Whether we know what the partition's records mean.
    pub(crate) fn is_understood(&self, name: &str) -> bool {
        let options = self.by_name.get(name).and_then(|definition| definition.index_options.as_ref());
        match name {
            FILES | COLUMN_STATS | PARTITION_STATS | BLOOM_FILTERS => true,
            RECORD_INDEX => {
                options.and_then(|options| options.get("isPartitioned")).is_none_or(|value| value != "true")
            }
            _ => name.starts_with(SECONDARY_PREFIX) && self.columns(name).len() == 1,
        }
    }
}
