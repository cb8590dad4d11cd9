//! Layouts: how table version 6 stores what the other rules speak of.
//!
//! Its file names have no place for a completion time, nor for the instant that wrote a log. Drawstring keeps both where
//! Hudi does not look, so that the rules hold for its own instants as they do in version 8. For one of Hudi's, the
//! requested time stands in for the completion time, and a log is judged block by block.

use std::collections::{BTreeMap, BTreeSet};

use crate::terms::file_name::{FileKind, LogPlace};
use crate::terms::{Action, FileSlice, GroupId, Instant, InstantName, InstantTime, Timeline};

/// It sorts after the files of instants, so a listing in pages that shows a completed file shows its note too.
const NOTE_PREFIX: &str = "drawstring-";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Up to table version 6.
    Old,
    #[default]
    New,
}

/// V1: the empty file that gives the completion time in `name`, which is that of version 8.
pub fn note_of(name: &str) -> Option<String> {
    let InstantName { time, completion, action, .. } = InstantName::parse(name)?;
    // Without a dot no reader takes it for an instant.
    Some(format!("{NOTE_PREFIX}{time}_{}-{action}", completion?))
}

/// The inverse of [`note_of`].
pub fn noted(note: &str) -> Option<InstantName> {
    InstantName::parse(&note.strip_prefix(NOTE_PREFIX)?.replace('-', ".")).filter(|name| name.completion.is_some())
}

impl Layout {
    /// V1: the name under which storage has the timeline file that version 8 calls `name`.
    pub fn stored(self, name: &str) -> String {
        match InstantName::parse(name).filter(|_| self == Self::Old) {
            Some(name) if name.action == Action::Clustering => {
                InstantName { action: Action::ReplaceCommit, ..name }.to_string()
            }
            Some(name) => InstantName { completion: None, ..name }.to_string(),
            None => name.to_owned(),
        }
    }

    /// V1: the note that goes with that file, if it needs one.
    pub fn note(self, name: &str) -> Option<String> {
        note_of(name).filter(|_| self == Self::Old)
    }

    /// V1: the timeline files among `stored`, each with the completion time of its note, and the notes that are left over.
    pub fn read(self, stored: impl IntoIterator<Item = String>) -> (BTreeSet<String>, BTreeSet<String>) {
        let is_relevant =
            |name: &String| InstantName::parse(name).is_some() || (self == Self::Old && noted(name).is_some());
        let (mut notes, mut files): (BTreeSet<_>, BTreeSet<_>) =
            stored.into_iter().filter(is_relevant).partition(|name| name.starts_with(NOTE_PREFIX));
        let names = notes.iter().filter_map(|note| Some(noted(note)?.to_string()));
        for (file, name) in names.map(|name| (self.stored(&name), name)).collect::<BTreeMap<_, _>>() {
            if files.remove(&file) {
                notes.retain(|note| Some(note) != note_of(&name).as_ref());
                files.insert(name);
            }
        }
        (files, notes)
    }

    /// V2: where the next log of `slice` goes. Without one, the write at `time` opens the slice.
    pub fn next_log(self, slice: Option<&FileSlice>, time: InstantTime) -> LogPlace {
        let (Self::Old, Some(slice)) = (self, slice) else {
            return LogPlace { slice: (self == Self::Old).then_some(time), version: 1 };
        };
        let base_time = slice.pending_compaction.unwrap_or(slice.base_time);
        let earlier = slice.logs.iter().filter(|log| log.name.slice_time() == base_time);
        let versions = earlier.map(|log| if let FileKind::Log { version } = log.name.kind { version } else { 0 });
        LogPlace { slice: Some(base_time), version: versions.max().unwrap_or(0).saturating_add(1) }
    }
}

/// V3: a group whose log names an older slice than the one that `compaction` opens, and so would be hidden by it.
pub fn hidden_log<'a>(
    slices: &'a BTreeMap<GroupId, InstantTime>,
    compaction: &Instant,
    groups: &BTreeSet<GroupId>,
) -> Option<&'a GroupId> {
    slices.iter().find(|(group, slice)| groups.contains(*group) && **slice < compaction.time).map(|(group, _)| group)
}

/// V3: a compaction of `seen` that has been cancelled by `now`, though one of `slices` is the one that it opened.
pub fn cancelled_slice(
    slices: &BTreeMap<GroupId, InstantTime>,
    seen: &Timeline,
    now: &Timeline,
) -> Option<InstantTime> {
    let mut planned = seen.pending_of(Action::Compaction).map(|plan| plan.time);
    planned.find(|time| now.writer_of(*time).is_none() && slices.values().any(|slice| slice == time))
}

/// V4: where a range of completion times ends if a user gives the requested `time` of a commit, as Hudi would.
pub fn as_completion(timeline: &Timeline, time: InstantTime) -> InstantTime {
    let Some(completion) = timeline.writer_of(time).and_then(|commit| commit.completion) else { return time };
    let is_passed =
        |other: &Instant| other.time != time && other.completed_after(time) && !other.completed_after(completion);
    if timeline.commits().any(is_passed) { time } else { completion }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
        names.map(str::to_owned).into()
    }

    #[test]
    fn a_note_counts_only_beside_its_completed_file() {
        let stored = ["1.commit", "2.commit", "3.inflight", "drawstring-2_5-commit", "drawstring-3_4-commit", "other"];
        let (files, notes) = Layout::Old.read(names(stored));
        assert_eq!(files, names(["1.commit", "2_5.commit", "3.inflight"]));
        assert_eq!(notes, names(["drawstring-3_4-commit"]));
    }

    #[test]
    fn version_6_has_its_own_names() {
        assert_eq!(Layout::Old.stored("1_2.deltacommit"), "1.deltacommit");
        assert_eq!(Layout::Old.stored("1.clustering.requested"), "1.replacecommit.requested");
        assert_eq!(Layout::New.stored("1_2.deltacommit"), "1_2.deltacommit");
        assert_eq!(Layout::New.note("1_2.deltacommit"), None);
    }
}
