//! What a process can ask of the world.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use bytes::Bytes;
use drawstring::env::{FileInfo, Listing, Object, PutMode, StoreResult};

use super::path::{self, Kind};
use crate::schedule::{Action, Fault, Setup, Storage, Verb};

#[derive(Clone, Debug)]
pub(crate) enum Request {
    Get {
        path: String,
        range: Option<Range<u64>>,
    },
    Head {
        path: String,
    },
    /// One page, of the entries whose names come after `after`.
    List {
        path: String,
        after: Option<String>,
        /// Whether it has the files of subfolders, in place of their names.
        is_flat: bool,
    },
    Put {
        path: String,
        bytes: Bytes,
        mode: PutMode,
    },
    Delete {
        path: String,
    },
    Lock {
        deadline: i64,
    },
    Unlock,
    Sleep {
        until: i64,
    },
}

#[derive(Debug)]
pub(crate) enum Response {
    Done,
    Object(Object),
    Info(FileInfo),
    /// With the name to go on after, if there is another page.
    Page(Listing, Option<String>),
    Version(String),
    /// The lock stayed taken.
    TimedOut,
}

impl Hash for Response {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Object(object) => object.bytes.hash(hasher),
            other => format!("{other:?}").hash(hasher),
        }
    }
}

pub(crate) type Reply = StoreResult<Response>;

/// The source of every error that a fault makes, by which the judge knows it again.
#[derive(Debug)]
pub(crate) struct Injected;

impl fmt::Display for Injected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a simulated fault")
    }
}

impl std::error::Error for Injected {}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Get { path, .. } => write!(f, "get {path}"),
            Self::Head { path } => write!(f, "head {path}"),
            Self::List { path, .. } => write!(f, "list {path}/"),
            Self::Put { path, bytes, .. } => write!(f, "put {path} ({} bytes)", bytes.len()),
            Self::Delete { path } => write!(f, "delete {path}"),
            Self::Lock { .. } => f.write_str("lock"),
            Self::Unlock => f.write_str("unlock"),
            Self::Sleep { .. } => f.write_str("sleep"),
        }
    }
}

impl Request {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Get { path, .. }
            | Self::Head { path }
            | Self::List { path, .. }
            | Self::Put { path, .. }
            | Self::Delete { path } => Some(path),
            Self::Lock { .. } | Self::Unlock | Self::Sleep { .. } => None,
        }
    }

    pub fn wakes_at(&self) -> Option<i64> {
        if let Self::Sleep { until } = self { Some(*until) } else { None }
    }

    /// Whether a heartbeat or a lease runs down while this request is under way.
    pub fn is_urgent(&self) -> bool {
        self.path().is_some_and(|path| matches!(path::kind(path), Kind::Heartbeat | Kind::Lease))
    }

    /// Taking a lease starts with reading it.
    pub fn asks_for_lock(&self) -> bool {
        matches!(self, Self::Lock { .. }) || matches!(self, Self::Get { path, .. } if path::kind(path) == Kind::Lease)
    }

    pub fn turns_timeline_page(&self) -> bool {
        matches!(self, Self::List { path, after: Some(_), .. } if path::kind(path) == Kind::Timeline)
    }

    pub fn lists_timeline(&self) -> bool {
        matches!(self, Self::List { path, .. } if path::kind(path) == Kind::Timeline)
    }

    /// Whether it writes one of the files that few operations do.
    pub fn is_rare_put(&self) -> bool {
        let Self::Put { path, .. } = self else { return false };
        let is_rare = matches!(path::kind(path), Kind::PartitionMarker | Kind::Properties | Kind::History);
        is_rare || path == path::SETTINGS || path.starts_with(path::RECORDS)
    }

    pub fn reads_data(&self) -> bool {
        matches!(self, Self::Get { path, .. } if matches!(path::kind(path), Kind::Data(_)))
    }

    pub fn writes_data(&self) -> bool {
        matches!(self, Self::Put { path, bytes, .. } if !bytes.is_empty() && matches!(path::kind(path), Kind::Data(_)))
    }

    pub fn is_for_hbase(&self) -> bool {
        self.path().is_some_and(|path| path.starts_with(path::HBASE))
    }

    pub fn deletes(&self) -> bool {
        matches!(self, Self::Delete { .. })
    }

    /// Whether it publishes a plan or a completion, or records one in the lease.
    pub fn decides(&self) -> bool {
        let Self::Put { path, bytes, .. } = self else { return false };
        match path::kind(path) {
            Kind::Instant(file) => file.state != path::State::Inflight,
            Kind::Lease => str::from_utf8(bytes).is_ok_and(|lease| lease.contains("\"decided\"")),
            _ => false,
        }
    }

    /// Whether a read can tell what came of it. On disk a file can have its name and not be durable.
    pub fn can_be_read_back(&self, setup: &Setup) -> bool {
        let is_conditional = matches!(self, Self::Put { mode, .. } if *mode != PutMode::Overwrite);
        is_conditional && setup.storage != Storage::Disk && !self.is_for_hbase()
    }

    /// Whether other actors could tell that it was made.
    pub fn is_visible(&self) -> bool {
        matches!(self, Self::Put { .. } | Self::Delete { .. } | Self::Lock { .. } | Self::Unlock)
    }

    pub fn action(&self) -> Action {
        let verb = match self {
            Self::Get { .. } | Self::Head { .. } => Verb::Read,
            Self::List { .. } => Verb::List,
            Self::Put { .. } => Verb::Write,
            Self::Delete { .. } => Verb::Delete,
            Self::Lock { .. } => Verb::Take,
            Self::Unlock => Verb::Release,
            Self::Sleep { .. } => return Action(Verb::Wait, "the clock".to_owned()),
        };
        Action(verb, self.path().map_or_else(|| "the lock".to_owned(), path::describe))
    }

    /// Whether the storage contract lets `fault` happen to this request.
    pub fn can_suffer(&self, fault: Fault, setup: &Setup) -> bool {
        let storage = setup.storage;
        let is_put = matches!(self, Self::Put { .. });
        match fault {
            Fault::Crash => true,
            Fault::Error => self.path().is_some(),
            Fault::LostReply => is_put || matches!(self, Self::Delete { .. }),
            // Hudi knows no fence, so nothing could keep such a put from landing in the middle of its work.
            Fault::LatePut if setup.has_hudi() => false,
            Fault::LatePut => (is_put || self.deletes()) && (storage != Storage::Disk || self.is_for_hbase()),
            Fault::FullDisk => is_put && storage == Storage::Disk,
            Fault::TornFile | Fault::DuplicateTask => self.writes_data(),
            Fault::Corruption => {
                matches!(self, Self::Get { path, .. } if matches!(path::kind(path), Kind::Data(_) | Kind::Instant(_)))
            }
        }
    }
}
