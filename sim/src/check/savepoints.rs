//! Savepoints that come back after they were deleted. No lease stops a put that is already under way.

use std::collections::BTreeSet;
use std::sync::Arc;

use drawstring_model::stored::{self, Action, Instant, Timeline};
use drawstring_model::{Time, Violation};

use crate::world::path::{InstantFile, State};

/// By requested and completion time.
#[derive(Default)]
pub(super) struct ReturnedSavepoints(BTreeSet<(Time, Time)>);

impl ReturnedSavepoints {
    /// Learns that a timeline file has been created for the second time.
    pub fn note(&mut self, file: InstantFile) {
        if let ("savepoint", State::Completed(completed)) = (file.action, file.state) {
            self.0.insert((file.requested, completed));
        }
    }

    pub fn includes(&self, instant: &Instant) -> bool {
        instant.action == Action::Savepoint
            && instant.completed().is_some_and(|completed| self.0.contains(&(instant.requested, completed)))
    }

    /// They promise no files, since a clean may have run while they were away.
    pub fn release_files(&self, timeline: &mut Timeline) {
        let returned: Vec<_> = timeline.iter().filter(|instant| self.includes(instant)).cloned().collect();
        for mut savepoint in returned {
            Arc::make_mut(&mut savepoint.detail).files = None;
            timeline.put(savepoint);
        }
    }

    /// The model's verdict on a step, in which they take no part unless one displaces a savepoint that was asked for.
    pub fn illegal_step(&self, before: &Timeline, after: &Timeline) -> Option<Violation> {
        if self.0.is_empty() {
            return stored::illegal_step(before, after);
        }
        let (mut before, mut after) = (before.clone(), after.clone());
        before.retain(|instant| !self.includes(instant));
        let displaces = |returned: &Instant| {
            before.of(Action::Savepoint).any(|old| old.requested == returned.requested && !old.is_pending())
        };
        after.retain(|instant| !self.includes(instant) || displaces(instant));
        stored::illegal_step(&before, &after)
    }
}
