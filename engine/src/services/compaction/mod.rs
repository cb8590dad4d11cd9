//! Compaction merges a slice into a base file; log compaction merges its logs into one log.

mod execute;
mod plan;

pub(super) use self::execute::execute;
pub(super) use self::plan::{is_due, plan};
