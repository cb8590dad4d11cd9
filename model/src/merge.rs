//! Which of two versions of a row wins.

use serde::{Deserialize, Serialize};

use crate::{Record, Row, RowId, Time, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeMode {
    /// The higher ordering value wins, and the later write on a tie.
    #[default]
    EventTime,
    /// The later write wins.
    CommitTime,
}

/// A row, or the tombstone of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    Live(Row),
    /// A plain delete has no ordering value.
    Tombstone(Option<Value>),
}

impl Version {
    /// What `record` becomes when the write requested at `written` stores it under `id`.
    pub fn of(record: &Record, id: &RowId, written: Time) -> Self {
        match record {
            Record::Put { ordering, payload, .. } => {
                Self::Live(Row { id: id.clone(), ordering: ordering.clone(), payload: payload.clone(), written })
            }
            Record::Delete { ordering, .. } => Self::Tombstone(ordering.clone()),
        }
    }

    pub fn row(&self) -> Option<&Row> {
        match self {
            Self::Live(row) => Some(row),
            Self::Tombstone(_) => None,
        }
    }

    fn ordering(&self) -> Option<&Value> {
        match self {
            Self::Live(row) => Some(&row.ordering),
            Self::Tombstone(ordering) => ordering.as_ref(),
        }
    }
}

impl MergeMode {
    /// Whether `later` replaces `earlier`. A plain delete beats everything before it, and yields to any row after it.
    pub fn replaces(self, earlier: &Version, later: &Version) -> bool {
        match (self, earlier.ordering(), later.ordering()) {
            // Were an ordered delete to take its place, it might lose to the base row and so bring that back.
            (Self::EventTime, None, Some(_)) => later.row().is_some(),
            (Self::EventTime, Some(earlier), Some(later)) => later >= earlier,
            _ => true,
        }
    }

    /// The survivor of `versions`, taken in order.
    pub fn survivor<'a>(self, versions: impl IntoIterator<Item = &'a Version>) -> Option<&'a Version> {
        versions.into_iter().reduce(|earlier, later| if self.replaces(earlier, later) { later } else { earlier })
    }

    /// Logs merge among themselves first, and only their survivor meets the base row.
    pub fn merge<'a>(self, base: Option<&Row>, logs: impl IntoIterator<Item = &'a Version>) -> Option<Version> {
        let base = base.cloned().map(Version::Live);
        self.survivor(base.iter().chain(self.survivor(logs))).cloned()
    }

    /// The row that a reader sees, if any.
    pub fn visible<'a>(self, base: Option<&Row>, logs: impl IntoIterator<Item = &'a Version>) -> Option<Row> {
        match self.merge(base, logs)? {
            Version::Live(row) => Some(row),
            Version::Tombstone(_) => None,
        }
    }
}
