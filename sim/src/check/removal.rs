//! The order in which archival deletes timeline files. Our readers consult the history about what is half deleted, and
//! so does the lifted state. Hudi goes by the files alone.

use std::collections::BTreeSet;

use drawstring_model::{Invariant, Time, Violation};

use crate::world::path::{InstantFile, State};

/// The commits whose requested and completed files have never been deleted. One that a late put brings back does not count.
#[derive(Default)]
pub(super) struct Untouched {
    requested: BTreeSet<Time>,
    completed: BTreeSet<Time>,
}

impl Untouched {
    /// Notes a file that exists for the first time.
    pub fn add(&mut self, file: InstantFile) {
        if let Some(times) = self.like(file) {
            times.insert(file.requested);
        }
    }

    /// Notes a deletion, and says what is wrong with it if the instant is in the history.
    pub fn remove(&mut self, file: InstantFile) -> Option<Violation> {
        let time = file.requested;
        if !self.like(file)?.remove(&time) || file.state == State::Requested {
            return None;
        }
        let detail = if self.requested.contains(&time) {
            format!("archival left {time} looking pending, so Hudi rolls that commit back")
        } else {
            let older = self.completed.range(..time).next()?;
            format!("archival removed {time} before {older}, so Hudi takes its files for uncommitted")
        };
        Some(Invariant::Durable.broken(detail))
    }

    fn like(&mut self, file: InstantFile) -> Option<&mut BTreeSet<Time>> {
        let is_commit = file.action.ends_with("commit") || file.action.ends_with("compaction");
        match file.state {
            _ if !is_commit && file.action != "clustering" => None,
            State::Requested => Some(&mut self.requested),
            State::Inflight => None,
            State::Completed(_) => Some(&mut self.completed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUESTED: State = State::Requested;
    const DONE: State = State::Completed(9);

    /// What is wrong with these deletions from a timeline of a clean at 1, and commits at 2 and 3.
    fn faults(deletions: &[(Time, State)]) -> Vec<String> {
        let file = |(requested, state)| InstantFile {
            requested,
            action: if requested == 1 { "clean" } else { "commit" },
            state,
        };
        let mut untouched = Untouched::default();
        (1..=3).flat_map(|time| [(time, REQUESTED), (time, DONE)]).for_each(|one| untouched.add(file(one)));
        deletions.iter().filter_map(|one| untouched.remove(file(*one))).map(|violation| violation.detail).collect()
    }

    #[test]
    fn completed_files_go_last_and_oldest_first() {
        assert!(faults(&[(3, REQUESTED), (2, REQUESTED), (2, DONE), (3, DONE)]).is_empty());
        assert!(faults(&[(2, DONE)])[0].contains("rolls that commit back"));
        assert!(faults(&[(3, REQUESTED), (3, DONE)])[0].contains("removed 3 before 2"));
    }
}
