//! Requests, named by what they are for, so that a name survives changes of time, file id and call count.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Read,
    List,
    Write,
    Delete,
    Take,
    Release,
    Wait,
}

/// Such as "write the completed commit" or "take the lock".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Action(pub Verb, pub String);

impl Action {
    /// Whether other actors could tell that it happened.
    pub(crate) fn is_visible(&self) -> bool {
        matches!(self.0, Verb::Write | Verb::Delete | Verb::Take | Verb::Release)
    }

    pub(crate) fn changes_timeline(&self) -> bool {
        self.is_visible() && ["a requested", "an inflight", "a completed"].iter().any(|state| self.1.starts_with(state))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.0 {
            Verb::Read => "reading",
            Verb::List => "listing",
            Verb::Write => "writing",
            Verb::Delete => "deleting",
            Verb::Take => "taking",
            Verb::Release => "releasing",
            Verb::Wait => "waiting for",
        };
        write!(f, "{verb} {}", self.1)
    }
}

/// An action, and which time it is that one operation takes it, counting from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub action: Action,
    pub time: u32,
}

impl Point {
    /// Where an operation stands before its first action.
    pub(crate) fn beginning() -> Self {
        Self { action: Action(Verb::Wait, "its turn".to_owned()), time: 1 }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match (self.time % 100, self.time % 10) {
            _ if self.time == 1 => return self.action.fmt(f),
            (11..=13, _) => "th",
            (_, 1) => "st",
            (_, 2) => "nd",
            (_, 3) => "rd",
            _ => "th",
        };
        write!(f, "{} for the {}{suffix} time", self.action, self.time)
    }
}
