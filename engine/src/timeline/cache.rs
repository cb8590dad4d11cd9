//! Decoded timeline files. None of them changes once it is written.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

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
    pub(super) fn keep_timeline_files(&self, keep: impl Fn(&str) -> bool) {
        self.entries().timeline_files.retain(|name, payload| keep(name) || Arc::strong_count(payload) > 1);
    }

    pub(super) fn archived<T: Any + Send + Sync>(&self, time: &str) -> Option<Arc<T>> {
        self.entries().archived.get(time)?.clone().downcast().ok()
    }

    pub(super) fn add_archived(&self, time: &str, payload: Payload, encoded_size: usize) {
        let mut entries = self.entries();
        entries.archived_bytes += encoded_size;
        if entries.archived_bytes > ARCHIVED_BYTES {
            entries.archived.clear();
            entries.archived_bytes = encoded_size;
        }
        entries.archived.insert(time.to_owned(), payload);
    }

    pub(super) fn history_file(&self, name: &str) -> Option<Bytes> {
        self.entries().history_files.get(name).cloned()
    }

    pub(super) fn add_history_file(&self, name: &str, bytes: Bytes) {
        self.entries().history_files.insert(name.to_owned(), bytes);
    }

    pub(super) fn keep_history_files(&self, keep: impl Fn(&str) -> bool) {
        self.entries().history_files.retain(|name, _| keep(name));
    }
}
