//! A snapshot that serves both to fit input to the table, and for the write of that input.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Table;
use crate::view::Snapshot;

/// An older one would only make a conflict likelier.
const FRESH_MS: i64 = 1000;

/// With the time at which it was taken.
#[derive(Clone, Default)]
pub(crate) struct Primed(Arc<Mutex<Option<(Snapshot, i64)>>>);

impl Primed {
    fn slot(&self) -> MutexGuard<'_, Option<(Snapshot, i64)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn peek(&self) -> Option<Snapshot> {
        let mut slot = self.slot();
        slot.take_if(|(snapshot, taken_ms)| snapshot.context.env.runtime.now_ms() - *taken_ms > FRESH_MS);
        slot.as_ref().map(|(snapshot, _)| snapshot.clone())
    }

    pub(crate) fn take(&self) -> Option<Snapshot> {
        self.peek().inspect(|_| *self.slot() = None)
    }
}

impl Table {
    pub(crate) fn primed_with(&self, snapshot: Snapshot) -> Self {
        let now_ms = snapshot.context.env.runtime.now_ms();
        Self { primed: Primed(Arc::new(Mutex::new(Some((snapshot, now_ms))))), ..self.clone() }
    }
}
