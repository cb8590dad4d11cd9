//! A validator that notes what it is shown.

use std::fmt;

use async_trait::async_trait;
use drawstring::{Error, ErrorKind, Read, Result, Validator};

use super::{Notes, reads};
use crate::schedule::Verdict;
use crate::world::Shared;

pub(super) struct Witness {
    pub verdict: Verdict,
    pub notes: Shared<Notes>,
}

#[async_trait]
impl Validator for Witness {
    async fn validate(&self, _before: Read, after: Read) -> Result<()> {
        let shown = reads::stream(after.with_meta_columns()).await?;
        self.notes.get().foreseen = shown.rows.ok();
        match self.verdict {
            Verdict::Pass => Ok(()),
            Verdict::Fail => Err(Error::new(ErrorKind::Rejected, "the validator objects")),
        }
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.fmt(f)
    }
}
