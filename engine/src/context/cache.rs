//! Decoded timeline files. None of them changes once it is written.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use crate::Result;

/// Archived payloads are forgotten all at once when their encoded size passes this.
const ARCHIVED_BYTES: usize = 32 << 20;

type Payload = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub(crate) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    timeline_files: BTreeMap<String, Payload>,
    archived: BTreeMap<String, Payload>,
    archived_bytes: usize,
    history_files: BTreeMap<String, Bytes>,
    /// The last value of each type that was made from a text, with that text.
    derived: Vec<(Vec<u8>, Payload)>,
}

impl Cache {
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

    pub(crate) fn archived<T: Any + Send + Sync>(&self, time: &str) -> Option<Arc<T>> {
        self.entries().archived.get(time)?.clone().downcast().ok()
    }

    pub(crate) fn add_archived(&self, time: &str, payload: Payload, encoded_size: usize) {
        let mut entries = self.entries();
        entries.archived_bytes += encoded_size;
        if entries.archived_bytes > ARCHIVED_BYTES {
            entries.archived.clear();
            entries.archived_bytes = encoded_size;
        }
        entries.archived.insert(time.to_owned(), payload);
    }

    pub(crate) fn history_file(&self, name: &str) -> Option<Bytes> {
        self.entries().history_files.get(name).cloned()
    }

    pub(crate) fn add_history_file(&self, name: &str, bytes: Bytes) {
        self.entries().history_files.insert(name.to_owned(), bytes);
    }

    pub(crate) fn keep_history_files(&self, keep: impl Fn(&str) -> bool) {
        self.entries().history_files.retain(|name, _| keep(name));
    }
}
