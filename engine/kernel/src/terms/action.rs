//! What an instant does, how far it has come, and the names of the files that say so.

use std::fmt;

use super::InstantTime;

/// What an instant does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Action {
    /// A copy-on-write write.
    Commit,
    /// A merge-on-read write.
    DeltaCommit,
    /// An overwrite or a dropped partition; in table version 6 also a clustering.
    ReplaceCommit,
    /// Rewrites file groups as new ones.
    Clustering,
    /// Merges a slice into a new base file.
    Compaction,
    /// Merges the logs of a slice into a new log.
    LogCompaction,
    /// Deletes old slices.
    Clean,
    /// Undoes an unfinished instant.
    Rollback,
    /// Undoes everything after a savepoint.
    Restore,
    /// Protects a snapshot from cleaning.
    Savepoint,
    /// Builds a partition of the metadata table.
    Indexing,
}

const ACTIONS: [(Action, &str); 11] = [
    (Action::Commit, "commit"),
    (Action::DeltaCommit, "deltacommit"),
    (Action::ReplaceCommit, "replacecommit"),
    (Action::Clustering, "clustering"),
    (Action::Compaction, "compaction"),
    (Action::LogCompaction, "logcompaction"),
    (Action::Clean, "clean"),
    (Action::Rollback, "rollback"),
    (Action::Restore, "restore"),
    (Action::Savepoint, "savepoint"),
    (Action::Indexing, "indexing"),
];

impl Action {
    /// Hudi's name for the action.
    pub fn name(self) -> &'static str {
        ACTIONS[self as usize].1
    }

    #[doc(hidden)]
    pub fn parse(name: &str) -> Option<Self> {
        ACTIONS.iter().find(|(_, known)| *known == name).map(|(action, _)| *action)
    }

    /// The action that names the completed file.
    #[doc(hidden)]
    pub fn completes_as(self) -> Self {
        match self {
            Self::Clustering => Self::ReplaceCommit,
            Self::Compaction => Self::Commit,
            Self::LogCompaction => Self::DeltaCommit,
            other => other,
        }
    }

    /// Whether it writes data files, and so completes with commit metadata.
    #[doc(hidden)]
    pub fn writes_files(self) -> bool {
        matches!(self.completes_as(), Self::Commit | Self::DeltaCommit | Self::ReplaceCommit)
    }

    /// Whether it is a service that rewrites rows without changing them.
    #[doc(hidden)]
    pub fn reorganises(self) -> bool {
        self.completes_as() != self
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How far an instant has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum State {
    /// Announced or planned.
    Requested,
    /// Being carried out, unless its process has died.
    Inflight,
    /// Visible to readers.
    Completed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Requested => "requested",
            Self::Inflight => "inflight",
            Self::Completed => "completed",
        })
    }
}

/// The name of one file of the active timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstantName {
    pub time: InstantTime,
    /// Absent while pending, and in layout 1.
    pub completion: Option<InstantTime>,
    pub action: Action,
    pub state: State,
}

impl InstantName {
    pub fn pending(time: InstantTime, action: Action, state: State) -> Self {
        Self { time, completion: None, action, state }
    }

    pub fn completed(time: InstantTime, completion: Option<InstantTime>, action: Action) -> Self {
        Self { time, completion, action: action.completes_as(), state: State::Completed }
    }

    /// `None` for a file that is no instant.
    pub fn parse(name: &str) -> Option<Self> {
        let (times, suffix) = name.split_once('.')?;
        let (action, state) = match suffix.split_once('.') {
            None if suffix == "inflight" => (Action::Commit, State::Inflight),
            None => (Action::parse(suffix).filter(|action| !action.reorganises())?, State::Completed),
            Some((action, "requested")) => (Action::parse(action)?, State::Requested),
            Some((action, "inflight")) if action != "commit" => (Action::parse(action)?, State::Inflight),
            Some(_) => return None,
        };
        let (time, completion) = match times.split_once('_') {
            Some((time, completion)) if state == State::Completed => (time, Some(InstantTime::parse(completion)?)),
            _ => (times, None),
        };
        Some(Self { time: InstantTime::parse(time)?, completion, action, state })
    }
}

impl fmt::Display for InstantName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, completion, action, state } = self;
        match (state, completion) {
            (State::Completed, Some(completion)) => write!(f, "{time}_{completion}.{action}"),
            (State::Completed, None) => write!(f, "{time}.{action}"),
            (State::Inflight, _) if *action == Action::Commit => write!(f, "{time}.inflight"),
            _ => write!(f, "{time}.{action}.{state}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_survives_a_round_trip() {
        for (action, _) in ACTIONS {
            for name in [
                InstantName::pending(InstantTime::of("20240102030405006"), action, State::Requested),
                InstantName::pending(InstantTime::of("20240102030405006"), action, State::Inflight),
                InstantName::completed(
                    InstantTime::of("20240102030405006"),
                    Some(InstantTime::of("20240102030405007")),
                    action,
                ),
                InstantName::completed(InstantTime::of("20240102030405"), None, action),
            ] {
                assert_eq!(InstantName::parse(&name.to_string()), Some(name));
            }
        }
    }

    #[test]
    fn irregular_names_are_hudis() {
        assert_eq!(
            InstantName::pending(InstantTime::of("1"), Action::Commit, State::Inflight).to_string(),
            "1.inflight"
        );
        assert_eq!(
            InstantName::completed(InstantTime::of("1"), Some(InstantTime::of("2")), Action::Compaction).to_string(),
            "1_2.commit"
        );
        for other in ["hoodie.properties", ".1.commit.crc", "1.compaction", "1_2.commit.requested", "1_.commit"] {
            assert_eq!(InstantName::parse(other), None, "{other}");
        }
    }
}
