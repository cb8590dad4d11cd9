//! Compaction merges a slice into a base file; log compaction merges its logs into one log.

mod distributed;
mod execute;
mod plan;

pub use self::distributed::{Compaction, CompactionTask};
pub(super) use self::execute::execute;
pub(super) use self::plan::{is_due, plan};
