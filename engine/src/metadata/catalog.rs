//! Which partitions the metadata table has, as `hoodie.properties` says.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use super::definitions::Definitions;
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
pub(crate) const EXPRESSION_PREFIX: &str = "expr_index_";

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
    pub(crate) fn last_seen(context: &Context) -> Arc<Self> {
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
