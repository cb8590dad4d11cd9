//! Writes the table of a reader trace in Hudi's bytes, version 8. Only the engine's codecs take part, not its writer.

mod data;
mod timeline;

use std::collections::BTreeMap;
use std::path::Path;

use drawstring::format::file_name::PARTITION_METADATA;
use drawstring::format::instant::format_time;
use drawstring::format::properties::{self, PartitionMetadata};
use drawstring::{Error, ErrorKind, Result};
use drawstring_model::Time;
use drawstring_model::meaning::{Control, MergeMode, Query, TableType};
use serde_json::{Value, json};

use super::trace::{File, FileState, Setup, Stored, word};

const TABLE_NAME: &str = "trace";
const START_OF_2024_MS: i64 = 1_704_067_200_000;

fn moment(time: Time, extra_ms: i64) -> String {
    format_time(START_OF_2024_MS + time.min(u32::MAX.into()) as i64 * 1000 + extra_ms)
}

fn instant_time(time: Time) -> String {
    moment(time, 0)
}

/// A query in instant times. Releases differ on whether a range includes its start, so no instant falls on a bound.
pub(super) fn query_flags(query: Query) -> Value {
    match query {
        Query::Snapshot => json!({}),
        Query::ReadOptimized => json!({"read_optimized": true}),
        Query::AsOf(time) => json!({"as_of": instant_time(time)}),
        Query::Incremental { since, until: None } => json!({"since": moment(since, 500)}),
        Query::Incremental { since, until: Some(until) } => {
            json!({"since": moment(since, 500), "until": moment(until, 500)})
        }
    }
}

/// The Avro schema of every trace's table, without meta columns.
pub(super) fn avro_schema(setup: Setup) -> String {
    let field = |name: &str, kind: &str| json!({"name": name, "type": ["null", kind], "default": null});
    let fields = [
        ("part", "string"),
        ("key", "string"),
        ("ord", &word(setup.ordering_type)),
        ("val", "long"),
        ("_hoodie_is_deleted", "boolean"),
    ]
    .map(|(name, kind)| field(name, kind));
    json!({"type": "record", "name": "trace_record", "namespace": "hoodie.trace", "fields": fields}).to_string()
}

fn bad_trace(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, why)
}

/// The files of a table, by path.
struct Builder<'a> {
    setup: Setup,
    stored: &'a Stored,
    location: String,
    folder: String,
    files: BTreeMap<String, Vec<u8>>,
    /// The size of each data file before it was torn.
    sizes: BTreeMap<String, usize>,
}

pub(super) fn store(root: &Path, setup: Setup, stored: &Stored) -> Result<()> {
    if stored.partition.is_empty() || !stored.partition.chars().all(|c| c.is_ascii_alphanumeric() || c == ':') {
        return Err(bad_trace(format!("the partition {:?} is not letters, digits and colons", stored.partition)));
    }
    let (location, folder) = (root.display().to_string(), stored.partition.replace(':', "%3A"));
    let mut builder = Builder { setup, stored, location, folder, files: BTreeMap::new(), sizes: BTreeMap::new() };
    builder.add_properties();
    for file in stored.files.iter().filter(|file| file.state != FileState::Deleted) {
        let mut bytes = if file.log { builder.log(file)? } else { builder.base_file(file)? };
        builder.sizes.insert(builder.path(file), bytes.len());
        bytes.truncate(if file.state == FileState::Torn { bytes.len() / 2 } else { bytes.len() });
        builder.files.insert(builder.path(file), bytes);
    }
    builder.add_timeline()?;
    builder.files.iter().try_for_each(|(path, bytes)| {
        let path = root.join(path);
        let written =
            std::fs::create_dir_all(path.parent().unwrap_or(root)).and_then(|()| std::fs::write(&path, bytes));
        written.map_err(|error| Error::new(ErrorKind::Storage, format!("{}: {error}", path.display())))
    })
}

impl Builder<'_> {
    fn file_id(&self, group: u32) -> String {
        format!("{group:08}-0000-0000-0000-00000000000{}-0", u8::from(self.setup.control == Control::Optimistic))
    }

    fn name(&self, file: &File) -> String {
        let (id, time, attempt) = (self.file_id(file.group), instant_time(file.t), file.attempt);
        if file.log {
            format!(".{id}_{time}.log.1_0-0-{attempt}")
        } else {
            format!("{id}_0-0-{attempt}_{time}.parquet")
        }
    }

    fn path(&self, file: &File) -> String {
        format!("{}/{}", self.folder, self.name(file))
    }

    fn add_properties(&mut self) {
        let (mode, strategy, payload) = match self.setup.merge_mode {
            MergeMode::EventTime => {
                ("EVENT_TIME_ORDERING", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5", "DefaultHoodieRecordPayload")
            }
            MergeMode::CommitTime => {
                ("COMMIT_TIME_ORDERING", "ce9acb64-bde0-424c-9b91-f6ebba25356d", "OverwriteWithLatestAvroPayload")
            }
        };
        let entries = [
            ("table.name", TABLE_NAME),
            (
                "table.type",
                if self.setup.table_type == TableType::CopyOnWrite { "COPY_ON_WRITE" } else { "MERGE_ON_READ" },
            ),
            ("table.version", "8"),
            ("table.initial.version", "8"),
            ("table.base.file.format", "PARQUET"),
            ("table.timeline.timezone", "UTC"),
            ("timeline.layout.version", "2"),
            ("timeline.path", "timeline"),
            ("timeline.history.path", "history"),
            ("archivelog.folder", "history"),
            ("populate.meta.fields", "true"),
            ("table.recordkey.fields", "key"),
            ("table.partition.fields", "part"),
            ("table.precombine.field", "ord"),
            ("table.keygenerator.type", "SIMPLE"),
            ("record.merge.mode", mode),
            ("record.merge.strategy.id", strategy),
            ("compaction.payload.class", &format!("org.apache.hudi.common.model.{payload}")),
            ("datasource.write.hive_style_partitioning", "false"),
            ("datasource.write.partitionpath.urlencode", "true"),
            ("datasource.write.drop.partition.columns", "false"),
            ("table.create.schema", &avro_schema(self.setup)),
            ("table.checksum", &properties::checksum("", TABLE_NAME).to_string()),
        ]
        .map(|(key, value)| (format!("hoodie.{key}"), value.to_owned()));
        self.files.insert(".hoodie/hoodie.properties".into(), properties::write(&entries.into()));
        let marker = PartitionMetadata::new(instant_time(1), &self.folder).encode();
        self.files.insert(format!("{}/{}", self.folder, PARTITION_METADATA), marker);
    }
}
