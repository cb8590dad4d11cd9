//! What the judge must know beside the actor that stands for Hudi.

use std::sync::Arc;

use drawstring_model::meaning::Query;
use drawstring_model::stored::{Action, Instant, Table};
use drawstring_model::{Invariant, Time};

use super::policy::shifted;
use super::{Call, Change, Judge};
use crate::run::Going;
use crate::schedule::HudiZone;
use crate::world::path::{self, InstantFile, Kind, State};
use crate::world::{EPOCH, EPOCH_MS, Files};

/// More than the skew of any clock, and less than two zones differ by.
const SLACK_MS: i64 = 60_000;

impl Judge {
    pub(super) fn note_hudis_work(&mut self, change: &Change, files: &Files) {
        if let Kind::Instant(InstantFile { requested, state: State::Requested, .. }) = change.kind
            && change.is_put
            && self.setup.actors.get(change.actor).is_some_and(|actor| actor.is_hudi)
        {
            self.by_hudi.insert(requested);
        }
        if self.has_unwatched_write(files) {
            self.calls.iter_mut().flatten().chain(&mut self.backgrounds).for_each(|it| it.met_unwatched_write = true);
        }
    }

    /// Whether nothing on storage shows if a write of Hudi's may still commit.
    pub(super) fn has_unwatched_write(&self, files: &Files) -> bool {
        let timeline = &self.table.timeline;
        let is_unwatched = |write: &Instant| {
            self.by_hudi.contains(&write.requested)
                && !files.contains(&path::heartbeat(write.requested))
                && timeline.commits().all(|commit| commit.completed() <= Some(write.requested))
        };
        timeline.pending().filter(|instant| instant.action == Action::Write).any(is_unwatched)
    }

    /// V4: what `query` comes to in each state that it may have seen. `None` where it must be refused.
    pub(super) fn as_cut_by_hudi(&self, call: &Call, query: Query) -> Vec<Option<Query>> {
        let (Query::Incremental { since, until }, true) = (query, self.table.is_version_6) else {
            return vec![Some(query)];
        };
        let in_state = |table: &Arc<Table>| {
            let writes = table.timeline.pending().filter(|it| it.action == Action::Write).map(|it| it.requested);
            match (writes.filter(|time| *time > since && self.by_hudi.contains(time)).min(), until) {
                (Some(pending), None) => Some(Query::Incremental { since, until: Some(pending - 1) }),
                (Some(pending), Some(until)) if until >= pending => None,
                _ => Some(query),
            }
        };
        let mut queries: Vec<_> = call.states.iter().map(in_state).collect();
        queries.dedup();
        queries
    }

    /// An operator who rolls such an instant back must know that its process is gone.
    pub(super) fn may_be_running_in_hudi(&self, time: Time) -> bool {
        let is_at_work = |(actor, call): (_, &Option<_>)| {
            self.setup.actors.get(actor).is_some_and(|it: &crate::schedule::Actor| it.is_hudi)
                && (call.is_some() || !self.backgrounds.is_empty())
        };
        self.table.timeline.get(time).is_some_and(|it| it.action.has_plan())
            && self.calls.iter().enumerate().any(is_at_work)
    }

    /// Hudi goes by its clock alone, so an instant ahead of that would hide its next commits.
    pub fn check_behind_hudis_clock(&mut self, now_ms: i64) -> Going {
        let offset_ms = HudiZone::of(&self.setup).map_or(0, |zone| zone.offset_minutes * 60_000);
        let newest = self.table.timeline.newest();
        if !self.setup.has_hudi() || newest <= shifted(EPOCH, now_ms - EPOCH_MS + offset_ms + SLACK_MS) {
            return Ok(());
        }
        self.fail(Invariant::Clock.broken(format!("{newest} is ahead of Hudi's clock")), None)
    }
}
