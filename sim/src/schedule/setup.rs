//! The table, the machines and the actors of one run.

use std::collections::BTreeMap;
use std::fmt;

use drawstring_model::meaning::{Isolation, MergeMode, TableType};
use serde::{Deserialize, Serialize};

use super::{Content, Type};
use crate::Error;

pub(crate) const BUCKET_ENGINE: &str = "hoodie.index.bucket.engine";
pub(crate) const FILLS_COLUMNS: &str = "hoodie.write.set.null.for.missing.columns";
pub(crate) const KEY_GENERATOR: &str = "hoodie.datasource.write.keygenerator.type";
pub(crate) const TIMELINE_ZONE: &str = "drawstring.timeline.zone";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// Seeds file ids and back-off times.
    pub entropy: u64,
    pub table_type: TableType,
    pub merge_mode: MergeMode,
    pub keys: Keys,
    pub index: Index,
    pub concurrency: Concurrency,
    pub isolation: Isolation,
    pub lock: Lock,
    pub storage: Storage,
    pub timing: Timing,
    /// Thresholds and the like, passed to the engine as they are.
    pub options: BTreeMap<String, String>,
    pub hive_style: bool,
    /// How many tasks one process runs at once.
    pub parallelism: u8,
    /// Whether a process's concurrent requests are served last first.
    pub newest_first: bool,
    /// How many entries a page of a listing holds, if there is a limit.
    pub page_size: Option<u8>,
    /// Whether the engine runs some of its tasks twice.
    pub repeats_tasks: bool,
    /// Whether the engine reads the whole table, in no time, after every change to the timeline.
    pub audited: bool,
    pub actors: Vec<Actor>,
    #[serde(default, skip_serializing_if = "Content::is_plain")]
    pub content: Content,
    /// Whether about half of the sizes that are built into the engine, such as those of batches and blocks, are tiny.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_tiny_sizes: bool,
    /// Whether each operation opens the table anew, as the command does, and so has nothing cached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reopens: bool,
    /// Whether the table is made as Hudi makes it, with no settings. Our actors are then given all but its zone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stores_nothing: bool,
    /// Whether a write may take the lease by the put that decides its request, as it does unless another lock comes first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub acquires_by_deciding: bool,
}

/// A process, or the one that takes its place when it dies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Actor {
    pub name: String,
    /// How far its clock is ahead of storage's.
    pub skew_ms: u32,
    /// Whether it leaves on storage what Hudi would. All actors then take one more lock, as with ZooKeeper.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hudi: bool,
}

/// A zone for Hudi's JVM, as it is while a run lasts.
pub(crate) struct HudiZone {
    pub name: &'static str,
    pub offset_minutes: i64,
    /// How Java prints the moment at which every run begins.
    pub epoch: &'static str,
}

impl HudiZone {
    pub const ALL: [Self; 2] = [
        Self { name: "Asia/Kolkata", offset_minutes: 330, epoch: "Wed Jan 01 05:30:00 IST 2025" },
        Self { name: "America/Los_Angeles", offset_minutes: -480, epoch: "Tue Dec 31 16:00:00 PST 2024" },
    ];

    /// `None` for a timeline in UTC.
    pub fn of(setup: &Setup) -> Option<Self> {
        Self::ALL.into_iter().find(|zone| setup.option(TIMELINE_ZONE) == Some(zone.name))
    }
}

/// The key generator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keys {
    NonPartitioned,
    Simple,
    Complex,
    Timestamp,
    Custom,
    Keyless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Index {
    Simple,
    Bloom,
    Bucket {
        buckets: u8,
    },
    GlobalSimple {
        moves: bool,
    },
    GlobalBloom {
        moves: bool,
    },
    Record {
        moves: bool,
    },
    /// If it is split, every other actor has another cluster, so that each index misses some writes and rollbacks.
    #[serde(rename = "hbase")]
    HBase {
        moves: bool,
        is_split: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concurrency {
    Optimistic,
    NonBlocking,
    SingleWriter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lock {
    /// Held through a pause and freed on death.
    OperatingSystem,
    /// The engine's own lease, on the simulated store.
    Lease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    /// A data file is visible while it is written, and a request that has returned has no further effect.
    Disk,
    ObjectStore,
    /// A file can be created exclusively and renamed, but not replaced conditionally.
    Hdfs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    pub max_skew_ms: u32,
    /// A heartbeat lapses after two of these.
    pub heartbeat_ms: u32,
    pub lease_ms: u32,
    /// How long a process waits for the lock.
    pub patience_ms: u32,
    /// Whether a lease is valid for long, and is taken by a waiter who has seen it unchanged for `lease_ms`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
}

impl Timing {
    /// How far a clock may be ahead whatever the engine is told. It is too little to end a lease or a heartbeat early.
    pub(crate) const UNDECLARED_SKEW_MS: u32 = 400;

    /// After this long, every clock shows that a silent process's heartbeat and lease have ended.
    pub(crate) fn expiry_ms(self) -> u64 {
        (3 * u64::from(self.heartbeat_ms)).max(u64::from(self.lease_ms)) + 2 * u64::from(self.max_skew_ms) + 1000
    }
}

impl Setup {
    /// The simplest table there is, on disk, for actors with these names.
    pub(crate) fn plain(actors: &[&str]) -> Self {
        Self {
            entropy: 0,
            table_type: TableType::CopyOnWrite,
            merge_mode: MergeMode::EventTime,
            keys: Keys::NonPartitioned,
            index: Index::Simple,
            concurrency: Concurrency::Optimistic,
            isolation: Isolation::Strict,
            lock: Lock::OperatingSystem,
            storage: Storage::Disk,
            timing: Timing {
                max_skew_ms: 1,
                heartbeat_ms: 60_000,
                lease_ms: 300_000,
                patience_ms: 600_000,
                is_watched: false,
            },
            options: BTreeMap::new(),
            hive_style: false,
            parallelism: 1,
            newest_first: false,
            page_size: None,
            repeats_tasks: false,
            audited: false,
            actors: actors.iter().map(|name| Actor { name: (*name).to_owned(), skew_ms: 0, is_hudi: false }).collect(),
            content: Content::default(),
            has_tiny_sizes: false,
            reopens: false,
            stores_nothing: false,
            acquires_by_deciding: false,
        }
    }

    pub(crate) fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.option(key) == Some("true")
    }

    pub(crate) fn is_version_6(&self) -> bool {
        self.option("hoodie.table.version") == Some("6")
    }

    pub(crate) fn has_hudi(&self) -> bool {
        self.actors.iter().any(|actor| actor.is_hudi)
    }

    pub(crate) fn has_metadata_table(&self) -> bool {
        self.is_on("hoodie.metadata.enable")
    }

    pub(crate) fn fills_missing_columns(&self) -> bool {
        self.option(FILLS_COLUMNS) != Some("false")
    }

    /// Whether rows are stored without their keys and commit times.
    pub(crate) fn has_virtual_keys(&self) -> bool {
        self.option("hoodie.populate.meta.fields") == Some("false")
    }

    /// Whether buckets lie on a hash ring, which clustering resizes.
    pub(crate) fn has_ring(&self) -> bool {
        self.options.get(BUCKET_ENGINE).is_some_and(|engine| engine == "CONSISTENT_HASHING")
    }

    /// Whether a delete looks for its keys in every partition.
    pub(crate) fn deletes_everywhere(&self) -> bool {
        self.options.get(KEY_GENERATOR).is_some_and(|generator| generator == "GLOBAL_DELETE")
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let Timing { max_skew_ms, heartbeat_ms, lease_ms, .. } = self.timing;
        let problem = if self.actors.is_empty() {
            "has no actor"
        } else if self.actors.iter().any(|actor| actor.skew_ms > max_skew_ms.max(Timing::UNDECLARED_SKEW_MS)) {
            "skews a clock by more than 400 ms and beyond its bound"
        } else if heartbeat_ms < 100 || lease_ms < 100 {
            "has a heartbeat or a lease of under 100 ms"
        } else if self.page_size == Some(0) {
            "has empty pages"
        } else if !self.content.columns.iter().all(Type::is_valid) {
            "has a struct without fields, or a decimal of the wrong size"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("the schedule's setup {problem}")))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table_type = match self.table_type {
            TableType::CopyOnWrite => "copy-on-write",
            TableType::MergeOnRead => "merge-on-read",
        };
        let merge_mode = if self.merge_mode.is_ordered() { "event" } else { "commit" };
        let keys = match self.keys {
            Keys::NonPartitioned => "non-partitioned",
            Keys::Simple => "simple",
            Keys::Complex => "complex",
            Keys::Timestamp => "timestamp",
            Keys::Custom => "custom",
            Keys::Keyless => "generated",
        };
        let index = match self.index {
            Index::Simple => "simple",
            Index::Bloom => "bloom",
            Index::Bucket { .. } if self.has_ring() => "consistent-hashing",
            Index::Bucket { .. } => "bucket",
            Index::GlobalSimple { .. } => "global simple",
            Index::GlobalBloom { .. } => "global bloom",
            Index::Record { .. } => "record",
            Index::HBase { .. } => "HBase",
        };
        let concurrency = match self.concurrency {
            Concurrency::Optimistic => "optimistic control",
            Concurrency::NonBlocking => "non-blocking control",
            Concurrency::SingleWriter => "a single writer",
        };
        let isolation = if self.isolation == Isolation::Strict { "strict" } else { "hudi" };
        let lock = if self.lock == Lock::Lease { "a lease" } else { "an OS lock" };
        let storage = match self.storage {
            Storage::Disk => "disk",
            Storage::ObjectStore => "an object store",
            Storage::Hdfs => "HDFS",
        };
        write!(
            f,
            "{table_type}, {merge_mode}-time ordering, {keys} keys, {index} index, {concurrency}, \
             {isolation} isolation, {lock} on {storage}{}",
            if self.has_hudi() { ", shared with Hudi" } else { "" }
        )
    }
}
