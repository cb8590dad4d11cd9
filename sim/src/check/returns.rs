//! Timeline files that are gone for good. No fence stops a put that is under way, so storage can have them again. The
//! judge then goes on as if it had not, and so must the engine.

use std::collections::BTreeSet;

use drawstring_model::Time;
use drawstring_model::stored::Timeline;

use crate::world::path::{self, InstantFile, Kind, State};

#[derive(Default)]
pub(super) struct Gone {
    files: BTreeSet<String>,
    /// The instants whose requested files are among them.
    instants: BTreeSet<Time>,
}

impl Gone {
    pub fn add(&mut self, path: &str) {
        let Kind::Instant(InstantFile { requested, state, .. }) = path::kind(path) else { return };
        if state == State::Requested {
            self.instants.insert(requested);
        }
        self.files.insert(path.to_owned());
    }

    pub fn has_request_of(&self, time: Time) -> bool {
        self.instants.contains(&time)
    }

    pub fn had_old_savepoint(&self, time: Time) -> bool {
        self.files.contains(&path::old_savepoint(time))
    }

    pub fn forget(&mut self, path: &str) {
        self.files.remove(path);
    }

    pub fn has(&self, path: &str, timeline: &Timeline) -> bool {
        // A write marks itself inflight outside the lock, so that file can be late without having been there.
        let may_be_gone = self.files.contains(path) || (path.ends_with(".inflight") && !self.instants.is_empty());
        let Some(Kind::Instant(file)) = may_be_gone.then(|| path::kind(path)) else { return false };
        let is_write = matches!(file.action, "commit" | "deltacommit" | "replacecommit");
        let has_lost_request = is_write && self.instants.contains(&file.requested);
        if !has_lost_request && !self.files.contains(path) {
            return false;
        }
        let is_rolled_back = timeline.rollbacks_of(file.requested).next().is_some();
        match (file.state, file.action) {
            (State::Completed(_), _) => true,
            // It is made again under the same name, unless its commit has been undone.
            (State::Inflight, "savepoint") => timeline.commits().all(|commit| commit.requested != file.requested),
            // A write that was rolled back is pending again, with no owner, until the next rollback.
            _ if is_write && is_rolled_back => false,
            // A plan runs again under the same inflight name.
            (state, _) => state == State::Requested || self.instants.contains(&file.requested),
        }
    }
}
