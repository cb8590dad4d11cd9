//! Data files.

use std::fmt;
use std::sync::Arc;

use crate::merge::Version;
use crate::{Row, RowId, Time, Value};

/// A file group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub partition: Value,
    pub id: Value,
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RowId { partition: self.partition.clone(), key: self.id.clone() }.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Base,
    Log {
        version: u32,
    },
    /// Change records, which no snapshot reads.
    Changes,
}

/// What the name of a data file says. Within a group, names sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub group: Group,
    /// The instant that wrote the file; for one of Hudi's logs of version 6, the base time of its slice.
    pub time: Time,
    pub kind: Kind,
    /// The path in the table, which tells apart the attempts of one instant.
    pub path: Value,
    /// For a log of version 6 that names its writer, the base time of its slice.
    pub slice: Option<Time>,
}

impl Name {
    pub fn is_log(&self) -> bool {
        matches!(self.kind, Kind::Log { .. })
    }

    /// The time that Hudi reads in the name.
    pub fn slice_time(&self) -> Time {
        self.slice.unwrap_or(self.time)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Value::Text(path) => path.fmt(f),
            _ => write!(f, "{} {} of {}", if self.is_log() { "log" } else { "base file" }, self.time, self.group),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DataFile {
    pub size: u64,
    pub content: Arc<Content>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// Nobody looked.
    Unread,
    /// The bytes do not decode, for this reason.
    Unreadable(String),
    Rows(Vec<Row>),
    Blocks(Vec<Block>),
}

impl Content {
    /// The identity of each row and record, and its values unless it is a delete.
    pub fn entries(&self) -> impl Iterator<Item = (&RowId, Option<&Row>)> {
        let (rows, blocks): (&[Row], &[Block]) = match self {
            Self::Rows(rows) => (rows, &[]),
            Self::Blocks(blocks) => (&[], blocks),
            Self::Unread | Self::Unreadable(_) => (&[], &[]),
        };
        let records = blocks.iter().flat_map(|block| match block {
            Block::Records { records, .. } => records.as_slice(),
            Block::Rollback { .. } | Block::Torn { .. } => &[],
        });
        rows.iter().map(|row| (&row.id, Some(row))).chain(records.map(|(id, version)| (id, version.row())))
    }

    pub fn ids(&self) -> impl Iterator<Item = &RowId> {
        self.entries().map(|(id, _)| id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Block {
    /// Data or deletes. A log compaction's block `supersedes` the blocks of other instants.
    Records { instant: Time, supersedes: Vec<Time>, records: Vec<(RowId, Version)> },
    /// Cancels the earlier blocks of `target`.
    Rollback { target: Time },
    /// Bytes from this offset on that are no whole block.
    Torn { offset: u64 },
}
