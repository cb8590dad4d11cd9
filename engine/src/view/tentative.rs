//! The table as a commit would leave it, before that commit is made.

use std::sync::Arc;

use super::Snapshot;
use crate::format::payload::CommitMetadata;
use crate::timeline::{Instant, InstantTime, State};

impl Snapshot {
    /// This snapshot with `instant` as its last commit. What was loaded stays as it is, since that alone tells how much
    /// is known of the instants before this one.
    pub(crate) fn as_if_completed(&self, instant: &Instant, metadata: &CommitMetadata) -> Self {
        let newest = self.loaded.newest_time().max(Some(instant.time)).and_then(InstantTime::wall_ms);
        let completion = InstantTime::at(newest.unwrap_or(0) + 1);
        // No file has this name, so the cache cannot pass it off as the real commit.
        let (mut completed, metadata) = (instant.completed_at(completion), Arc::new(metadata.clone()));
        let name = format!("{}.{}", completed.file(State::Completed).unwrap_or_default(), self.context.env.uuid());
        self.context.cache.add_timeline_file(&name, metadata.clone());
        completed.files[State::Completed as usize] = Some(name);
        let mut later = Self { tentative: Some(metadata), ..self.clone() };
        Arc::make_mut(&mut later.timeline).insert(completed);
        later
    }
}
