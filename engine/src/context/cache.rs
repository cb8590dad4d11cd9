//! What a handle remembers of files. None of them changes once it is written, and no name is used twice.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::hash::RandomState;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clru::{CLruCache, WeightScale};

use crate::Result;
use crate::env::Env;

/// The bound on what was recently used, by its stored size.
const RECENT_BYTES: usize = 32 << 20;

type Payload = Arc<dyn Any + Send + Sync>;
type Key = (TypeId, String);

pub(crate) struct Cache(Mutex<Entries>);

struct Entries {
    timeline_files: BTreeMap<String, Payload>,
    /// Archived commits, files of the history, footers, small files and the indexes of HFiles, each with its size.
    recent: CLruCache<Key, (Payload, usize), RandomState, BySize>,
    /// The last value of each type that was made from a text, with that text.
    derived: Vec<(Vec<u8>, Payload)>,
}

struct BySize;

impl WeightScale<Key, (Payload, usize)> for BySize {
    fn weight(&self, (_, name): &Key, (_, size): &(Payload, usize)) -> usize {
        name.len() + size
    }
}

impl Cache {
    pub(crate) fn new(env: &Env) -> Self {
        Self::within(env.size(RECENT_BYTES, 50_000))
    }

    pub(crate) fn within(recent_bytes: usize) -> Self {
        let recent = CLruCache::with_scale(NonZeroUsize::new(recent_bytes).unwrap_or(NonZeroUsize::MIN), BySize);
        Self(Mutex::new(Entries { timeline_files: BTreeMap::new(), recent, derived: Vec::new() }))
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn timeline_file<T: Any + Send + Sync>(&self, name: &str) -> Option<Arc<T>> {
        self.entries().timeline_files.get(name)?.clone().downcast().ok()
    }

    pub(crate) fn add_timeline_file(&self, name: &str, payload: Payload) {
        self.entries().timeline_files.insert(name.to_owned(), payload);
    }

    /// A payload that is in use stays too: the metadata table looks at a commit before it has a file.
    pub(crate) fn keep_timeline_files(&self, keep: impl Fn(&str) -> bool) {
        self.entries().timeline_files.retain(|name, payload| keep(name) || Arc::strong_count(payload) > 1);
    }

    /// What `make` gives for `text`, such as a schema. Nearly every step of every commit asks about the same one.
    pub(crate) fn derived_from<T: Any + Send + Sync>(
        &self,
        text: &[u8],
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let is_known = |(source, value): &&(Vec<u8>, Payload)| value.is::<T>() && source == text;
        if let Some(known) = self.entries().derived.iter().find(is_known).and_then(|(_, it)| it.clone().downcast().ok())
        {
            return Ok(known);
        }
        let (made, mut entries) = (Arc::new(make()?), self.entries());
        entries.derived.retain(|(_, value)| !value.is::<T>());
        entries.derived.push((text.to_vec(), made.clone()));
        Ok(made)
    }

    pub(crate) fn recent<T: Any + Send + Sync>(&self, name: &str) -> Option<Arc<T>> {
        self.entries().recent.get(&(TypeId::of::<T>(), name.to_owned()))?.0.clone().downcast().ok()
    }

    /// A value that alone is over the bound is not kept.
    pub(crate) fn add_recent<T: Any + Send + Sync>(&self, name: String, value: Arc<T>, size: usize) {
        _ = self.entries().recent.put_with_weight((TypeId::of::<T>(), name), (value, size));
    }
}
