//! What a handle has found out about a table that does not say it.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::keys::BuiltinKeys;

#[derive(Default)]
pub(crate) struct Findings(Mutex<Found>);

#[derive(Default)]
pub(crate) struct Found {
    /// Seconds by which the timeline's clock is ahead of UTC.
    pub clock_offset: Option<i32>,
    /// The encodings that gave every stored row its key and path.
    pub encodings: Vec<BuiltinKeys>,
    warnings: BTreeSet<String>,
}

impl Findings {
    pub(crate) fn found(&self) -> MutexGuard<'_, Found> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn clock_offset(&self) -> Option<i32> {
        self.found().clock_offset
    }

    /// For what stays true from one commit to the next.
    pub(crate) fn warn_once(&self, message: impl ToString) {
        let message = message.to_string();
        if self.found().warnings.insert(message.clone()) {
            log::warn!("{message}");
        }
    }
}
