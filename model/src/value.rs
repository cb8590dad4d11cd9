//! The small values that every level of the model is made of.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An instant time. Only its order matters, so `yyyyMMddHHmmssSSS` read as a number will do.
pub type Time = u64;

/// A key, partition, ordering value or payload. `Null` sorts before everything else.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    Text(Arc<str>),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Int(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// Where a row lives. An unpartitioned table has the one partition `""`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId {
    pub partition: Value,
    pub key: Value,
}

impl RowId {
    pub fn new(partition: impl Into<Value>, key: impl Into<Value>) -> Self {
        Self { partition: partition.into(), key: key.into() }
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.partition {
            Value::Text(partition) if partition.is_empty() => self.key.fmt(f),
            partition => write!(f, "{partition}/{}", self.key),
        }
    }
}

/// A row as a query returns it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Row {
    pub id: RowId,
    pub ordering: Value,
    pub payload: Value,
    /// Under a merge rule that blends, the columns that may come from another version. Null stands for a gap.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fillable: Vec<Value>,
    /// The requested time of the write that last changed it: `_hoodie_commit_time`.
    pub written: Time,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.id, self.payload)?;
        self.fillable.iter().try_for_each(|value| write!(f, "|{value}"))?;
        write!(f, " (ordering {}, written at {})", self.ordering, self.written)
    }
}

/// One record of a write's input, or of a log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Put {
        id: RowId,
        ordering: Value,
        payload: Value,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        fillable: Vec<Value>,
    },
    /// Without an ordering value this is a *plain* delete, which always wins.
    Delete { id: RowId, ordering: Option<Value> },
}

impl Record {
    pub fn put(id: RowId, ordering: impl Into<Value>, payload: impl Into<Value>) -> Self {
        Self::Put { id, ordering: ordering.into(), payload: payload.into(), fillable: Vec::new() }
    }

    /// This record with columns that take another version's values where they are null.
    #[must_use]
    pub fn with_fillable(mut self, values: Vec<Value>) -> Self {
        if let Self::Put { fillable, .. } = &mut self {
            *fillable = values;
        }
        self
    }

    pub fn delete(id: RowId) -> Self {
        Self::Delete { id, ordering: None }
    }

    /// A delete that competes like an update: a row with `_hoodie_is_deleted`.
    pub fn ordered_delete(id: RowId, ordering: impl Into<Value>) -> Self {
        Self::Delete { id, ordering: Some(ordering.into()) }
    }

    pub fn id(&self) -> &RowId {
        match self {
            Self::Put { id, .. } | Self::Delete { id, .. } => id,
        }
    }
}
