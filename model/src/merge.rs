//! Which of two versions of a row wins, and what it takes from the other.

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
    /// The higher ordering value wins, and the earlier write on a tie.
    #[serde(skip)]
    FirstValue,
    /// As event time, but a record that loses to an earlier write fills none of its gaps.
    #[serde(skip)]
    EventTimeDroppingLate,
    /// The later write wins, and within one write the higher ordering value.
    #[serde(skip)]
    SortedWrites,
}

/// When the write with a requested time completed, if that is known.
pub type Completion<'a> = &'a dyn Fn(Time) -> Option<Time>;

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
            Record::Put { ordering, payload, fillable, .. } => Self::Live(Row {
                id: id.clone(),
                ordering: ordering.clone(),
                payload: payload.clone(),
                fillable: fillable.clone(),
                written,
            }),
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
    /// Whether ordering values decide between two writes.
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::EventTime | Self::FirstValue | Self::EventTimeDroppingLate)
    }

    /// The mode among the records of one write.
    #[must_use]
    pub fn within_write(self) -> Self {
        if matches!(self, Self::SortedWrites | Self::EventTimeDroppingLate) { Self::EventTime } else { self }
    }

    /// Whether `later` replaces `earlier`. A plain delete beats everything before it, and yields to any row after it.
    pub fn replaces(self, earlier: &Version, later: &Version) -> bool {
        match (earlier.ordering(), later.ordering()) {
            _ if !self.is_ordered() => true,
            // Were an ordered delete to take its place, it might lose to the base row and so bring that back.
            (None, Some(_)) => later.row().is_some(),
            (Some(earlier), Some(later)) => later > earlier || (later == earlier && self != Self::FirstValue),
            _ => true,
        }
    }

    /// The winner. If both are rows with fillable columns, the loser fills its gaps, and it counts as written by `later`.
    pub fn meet(self, earlier: &Version, later: &Version) -> Version {
        let (winner, loser) = match self.replaces(earlier, later) {
            true => (later, earlier),
            false if self == Self::EventTimeDroppingLate => return earlier.clone(),
            false => (earlier, later),
        };
        match (winner.row(), loser.row(), later.row()) {
            (Some(winner), Some(loser), Some(last)) if !winner.fillable.is_empty() => {
                let fill = |(own, other): (&Value, &Value)| if *own == Value::Null { other } else { own }.clone();
                let fillable = winner.fillable.iter().zip(&loser.fillable).map(fill).collect();
                Version::Live(Row { fillable, written: last.written, ..winner.clone() })
            }
            _ => winner.clone(),
        }
    }

    /// What stands after each of `versions`. A blended row counts as written by the last of its writers to complete, or a
    /// reader that follows the table would miss what that one added.
    fn standing<'a>(self, versions: impl IntoIterator<Item = &'a Version>, completion: Completion) -> Vec<Version> {
        let meet = |earlier: &Version, later: &Version| match (self.meet(earlier, later), earlier.row(), later.row()) {
            (Version::Live(row), Some(Row { written, .. }), Some(later))
                if !row.fillable.is_empty()
                    && completion(later.written).is_some_and(|it| Some(it) < completion(*written)) =>
            {
                Version::Live(Row { written: *written, ..row })
            }
            (met, ..) => met,
        };
        let mut standing: Vec<Version> = Vec::new();
        for later in versions {
            standing.push(standing.last().map_or_else(|| later.clone(), |earlier| meet(earlier, later)));
        }
        standing
    }

    /// Logs merge among themselves first, and only their survivor meets the base row. A base row that they have deleted
    /// on the way fills no gaps.
    pub fn merge<'a>(
        self,
        base: Option<&Row>,
        logs: impl IntoIterator<Item = &'a Version>,
        completion: Completion,
    ) -> Option<Version> {
        let (base, mut standing) = (base.cloned().map(Version::Live), self.standing(logs, completion));
        let (logged, delete) = (standing.pop(), standing.iter().rfind(|version| version.row().is_none()));
        match (base, logged) {
            (Some(base), Some(logged)) => {
                let is_gone = self.replaces(&base, &logged) && delete.is_some_and(|it| self.replaces(&base, it));
                Some(if is_gone { logged } else { self.meet(&base, &logged) })
            }
            (base, logged) => base.or(logged),
        }
    }

    /// The row that a reader sees, if any.
    pub fn visible<'a>(
        self,
        base: Option<&Row>,
        logs: impl IntoIterator<Item = &'a Version>,
        completion: Completion,
    ) -> Option<Row> {
        match self.merge(base, logs, completion)? {
            Version::Live(row) => Some(row),
            Version::Tombstone(_) => None,
        }
    }
}
