//! Users' checks of what a write would leave.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

use crate::format::payload::CommitMetadata;
use crate::timeline::Instant;
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Options, Read, Result};

/// A check of the table as a write would leave it. Table services are not checked.
#[async_trait]
pub trait Validator: Debug + Send + Sync {
    /// `before` queries the table without the write, and `after` with it. Any error aborts the write and goes to its
    /// caller; a failed check should have the kind [`ErrorKind::Rejected`].
    ///
    /// If the table changes before the write commits, this is called again under the table's lock. So it must not
    /// write to the table.
    async fn validate(&self, before: Read, after: Read) -> Result<()>;
}

type Validators = Vec<Arc<dyn Validator>>;

impl Options {
    /// Adds a check that every write must pass before it commits.
    #[must_use]
    pub fn validator(self, validator: Arc<dyn Validator>) -> Self {
        let mut all = self.extension::<Validators>().cloned().unwrap_or_default();
        all.push(validator);
        self.with_extension(all)
    }

    pub(super) fn validators(&self) -> &[Arc<dyn Validator>] {
        self.extension::<Validators>().map_or(&[], Vec::as_slice)
    }
}

pub(super) async fn validate(before: &Snapshot, write: &Instant, metadata: &CommitMetadata) -> Result<()> {
    let validators = before.context.options.validators();
    if validators.is_empty() {
        return Ok(());
    }
    let after = before.as_if_completed(write, metadata);
    for validator in validators {
        validator.validate(Read::new(before.clone()), Read::new(after.clone())).await.map_err(|error| {
            match error.kind() {
                // That is the outcome of some other commit. This one will never appear.
                ErrorKind::UnknownOutcome => Error::storage(error),
                _ => error.cleaned_as_conflict(),
            }
        })?;
    }
    Ok(())
}
