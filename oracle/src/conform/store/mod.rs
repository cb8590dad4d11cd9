//! Writes the table of a reader trace in Hudi's bytes. Only the engine's codecs take part, not its writer.

mod data;
mod schema;
mod timeline;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use drawstring::format::file_name::PARTITION_METADATA;
use drawstring::format::instant::InstantTime;
use drawstring::format::properties::{self, PartitionMetadata};
use drawstring::{Error, ErrorKind, Result};
use drawstring_model::Time;
use drawstring_model::meaning::{Control, TableType};
use serde_json::{Value, json};

pub(super) use self::schema::avro_schema;
use super::trace::{Feature, File, Query, Setup, Stored};

const TABLE_NAME: &str = "trace";
const EVENT_TIME_STRATEGY: &str = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
const START_OF_2024_MS: i64 = 1_704_067_200_000;

fn moment(time: Time, extra_ms: i64) -> String {
    InstantTime::at(START_OF_2024_MS + time.min(u32::MAX.into()) as i64 * 1000 + extra_ms).into()
}

pub(super) fn instant_time(time: Time) -> String {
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
        Query::Changes { since, image } => json!({"since": moment(since, 500), "changes": image}),
    }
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
    /// Where each of the trace's files lies in the one at its path, and would have ended had it not been torn.
    spans: Vec<Range<usize>>,
}

/// The bytes of a table whose plans say that it is at `location`, by path.
pub(super) fn encode(location: String, setup: Setup, stored: &Stored) -> Result<BTreeMap<String, Vec<u8>>> {
    if stored.partition.is_empty() || !stored.partition.chars().all(|c| c.is_ascii_alphanumeric() || c == ':') {
        return Err(bad_trace(format!("the partition {:?} is not letters, digits and colons", stored.partition)));
    }
    let folder = stored.partition.replace(':', "%3A");
    let mut builder = Builder { setup, stored, location, folder, files: BTreeMap::new(), spans: Vec::new() };
    builder.add_properties();
    stored.files.iter().try_for_each(|file| builder.add_data(file))?;
    builder.add_timeline()?;
    builder.add_schema_history()?;
    Ok(builder.files)
}

/// Writes the table into the folder `root`.
pub fn store(root: &Path, setup: Setup, stored: &Stored) -> Result<()> {
    encode(root.display().to_string(), setup, stored)?.iter().try_for_each(|(path, bytes)| {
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

    fn has(&self, feature: Feature) -> bool {
        self.stored.features.contains(&feature)
    }

    fn name_time(&self, file: &File) -> Time {
        if file.log && self.has(Feature::Version6) { file.previous } else { file.t }
    }

    fn name(&self, file: &File) -> String {
        let (id, time, attempt) = (self.file_id(file.group), instant_time(self.name_time(file)), file.attempt);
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
        let (mode, strategy, payload) = match self.setup.merge_mode.is_ordered() {
            true => ("EVENT_TIME_ORDERING", EVENT_TIME_STRATEGY, "DefaultHoodieRecordPayload"),
            false => ("COMMIT_TIME_ORDERING", "ce9acb64-bde0-424c-9b91-f6ebba25356d", "OverwriteWithLatestAvroPayload"),
        };
        let (payload, schema) = (format!("org.apache.hudi.common.model.{payload}"), self.avro_at(0));
        let checksum = properties::checksum("", TABLE_NAME).to_string();
        let mut entries = vec![
            ("table.name", TABLE_NAME),
            (
                "table.type",
                if self.setup.table_type == TableType::CopyOnWrite { "COPY_ON_WRITE" } else { "MERGE_ON_READ" },
            ),
            ("table.base.file.format", "PARQUET"),
            ("table.timeline.timezone", "UTC"),
            ("populate.meta.fields", "true"),
            ("table.recordkey.fields", "key"),
            ("table.partition.fields", "part"),
            ("table.precombine.field", "ord"),
            ("compaction.payload.class", &payload),
            ("datasource.write.hive_style_partitioning", "false"),
            ("datasource.write.partitionpath.urlencode", "true"),
            ("datasource.write.drop.partition.columns", "false"),
            ("table.create.schema", &schema),
            ("table.checksum", &checksum),
        ];
        if self.has(Feature::Version6) {
            entries.extend([
                ("table.version", "6"),
                ("timeline.layout.version", "1"),
                ("archivelog.folder", "archived"),
                ("table.keygenerator.class", "org.apache.hudi.keygen.SimpleKeyGenerator"),
                ("compaction.record.merger.strategy", EVENT_TIME_STRATEGY),
            ]);
        } else {
            entries.extend([
                ("table.version", "8"),
                ("table.initial.version", "8"),
                ("timeline.layout.version", "2"),
                ("timeline.path", "timeline"),
                ("timeline.history.path", "history"),
                ("archivelog.folder", "history"),
                ("table.keygenerator.type", "SIMPLE"),
                ("record.merge.mode", mode),
                ("record.merge.strategy.id", strategy),
            ]);
        }
        if self.has(Feature::ChangeCapture) {
            entries
                .extend([("table.cdc.enabled", "true"), ("table.cdc.supplemental.logging.mode", "DATA_BEFORE_AFTER")]);
        }
        let entries = entries.into_iter().map(|(key, value)| (format!("hoodie.{key}"), value.to_owned()));
        self.files.insert(".hoodie/hoodie.properties".into(), properties::write(&entries.collect()));
        let marker = PartitionMetadata::new(instant_time(1), &self.folder).encode();
        self.files.insert(format!("{}/{}", self.folder, PARTITION_METADATA), marker);
    }
}
