//! How our heartbeats, requested files and plans differ from Hudi's, in content that Hudi does not look at.

use drawstring_kernel::layout::Layout;

use super::{Action, Instant, State};
use crate::Result;
use crate::context::Context;
use crate::format::payload::RequestedReplaceMetadata;

/// The content of our heartbeats and requested commits. Hudi leaves its own empty.
pub(crate) const SIGNATURE: &[u8; 11] = b"drawstring\n";
/// The key in the extra metadata of our plans.
pub(crate) const PLANNED_FOR: &str = "drawstring.planned.for";

/// The content of a requested commit. Only its size is ever checked. In version 6 Hudi parses it when it archives it.
pub(crate) fn request_signature(layout: Layout) -> &'static [u8; 11] {
    if layout == Layout::Old { b"{\"ours\":1}\n" } else { SIGNATURE }
}

impl Context {
    /// Whether a pending write is another engine's. One that has gone since the listing is nobody's.
    pub(crate) async fn is_foreign_write(&self, write: &Instant) -> Result<bool> {
        let Some(requested) = write.file(State::Requested) else { return Ok(false) };
        let is_replace = write.action == Action::ReplaceCommit;
        if is_replace
            && let Some(plan) = self.plan::<RequestedReplaceMetadata>(write).await?
            && plan.extra_metadata.contains_key(PLANNED_FOR)
        {
            return Ok(false);
        }
        let file = self.env.store.find_info(&self.timeline_path(requested)).await?;
        Ok(file.is_some_and(|file| is_replace || file.size != SIGNATURE.len() as u64))
    }
}
