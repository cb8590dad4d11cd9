//! The archived timeline: a version file, manifests, and Parquet files with one row for each action.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};

use super::avro::{int, nullable, record, string};
use super::parquet_file::{ParquetFile, guarded};
use super::parquet_seal::footer_span;
use crate::format::instant::InstantTime;
use crate::{Error, Result};

/// The file that holds the number of the current manifest.
pub const VERSION_FILE: &str = "_version_";
const MANIFEST_PREFIX: &str = "manifest_";
const COLUMNS: [&str; 5] = ["instantTime", "completionTime", "action", "metadata", "plan"];
/// Small groups let a look-up of one instant skip most payloads.
const ROW_GROUP_ROWS: usize = 128;

/// The content of [`VERSION_FILE`].
pub fn encode_version(version: u64) -> Vec<u8> {
    version.to_string().into_bytes()
}

/// Reads [`VERSION_FILE`].
pub fn decode_version(bytes: &[u8]) -> Result<u64> {
    let version = str::from_utf8(bytes).ok().and_then(|text| text.trim().parse().ok());
    version.ok_or_else(|| Error::damaged("the history's version is not a number"))
}

/// The file name of a manifest.
pub fn manifest_name(version: u64) -> String {
    format!("{MANIFEST_PREFIX}{version}")
}

/// The number of the manifest with this file name, if it is one.
pub fn manifest_version(name: &str) -> Option<u64> {
    name.strip_prefix(MANIFEST_PREFIX)?.parse().ok()
}

/// Every live file of one version of the history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The files, in no particular order.
    pub files: Vec<ManifestEntry>,
}

/// A file that a manifest lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManifestEntry {
    /// See [`HistoryFileName`].
    pub file_name: String,
    /// Its size in bytes.
    pub file_len: u64,
}

impl Manifest {
    /// The manifest file's content.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a manifest is plain data")
    }

    /// Reads a manifest file, all of whose entries must be names of history files.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let manifest: Self =
            serde_json::from_slice(bytes).map_err(|error| Error::damaged(format!("bad manifest: {error}")))?;
        match manifest.files.iter().find(|entry| HistoryFileName::parse(&entry.file_name).is_none()) {
            Some(entry) => Err(Error::damaged(format!("bad manifest: {:?} is not a history file", entry.file_name))),
            None => Ok(manifest),
        }
    }
}

/// `<min>_<max>_<level>.parquet`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HistoryFileName {
    /// The least requested time in the file.
    pub min_time: InstantTime,
    /// The greatest requested time in the file.
    pub max_time: InstantTime,
    /// How many merges its rows have been through.
    pub level: u32,
}

impl HistoryFileName {
    /// The parts of `name`, if it is a history file's.
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_suffix(".parquet")?.splitn(3, '_');
        let mut number = || InstantTime::parse(parts.next()?);
        Some(Self { min_time: number()?, max_time: number()?, level: number()?.parse().ok()? })
    }
}

impl fmt::Display for HistoryFileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}.parquet", self.min_time, self.max_time, self.level)
    }
}

/// One archived action.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HistoryRow {
    /// The requested time.
    pub instant_time: InstantTime,
    /// The completion time.
    pub completion_time: InstantTime,
    /// The action's name when completed.
    pub action: String,
    /// The completed file, unless it was empty or payloads were not asked for.
    pub metadata: Option<Bytes>,
    /// The requested file of a service, with the same exceptions.
    pub plan: Option<Bytes>,
}

/// A history file of `rows`, which should be in order of requested time.
pub fn encode_rows(rows: &[HistoryRow]) -> Result<Vec<u8>> {
    let text = |get: fn(&HistoryRow) -> &str| Arc::new(StringArray::from_iter_values(rows.iter().map(get))) as ArrayRef;
    let binary = |get: fn(&HistoryRow) -> Option<&[u8]>| {
        Arc::new(rows.iter().map(|row| get(row).filter(|bytes| !bytes.is_empty())).collect::<BinaryArray>()) as ArrayRef
    };
    let columns = [
        text(|row| &row.instant_time),
        text(|row| &row.completion_time),
        text(|row| &row.action),
        binary(|row| row.metadata.as_deref()),
        binary(|row| row.plan.as_deref()),
    ];
    let columns = COLUMNS.into_iter().zip(columns).map(|(name, column)| (name, column, true));
    let version = ("version", Arc::new(Int32Array::from_value(1, rows.len())) as ArrayRef, false);
    let batch = RecordBatch::try_from_iter_with_nullable(columns.chain([version])).map_err(Error::invalid)?;
    let options = ArrowWriterOptions::new()
        .with_properties(writer_properties())
        .with_skip_arrow_metadata(true)
        .with_schema_root("org.apache.hudi.avro.model.HoodieLSMTimelineInstant".into());
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).map_err(Error::invalid)?;
    writer.write(&batch).and_then(|()| writer.into_inner()).map_err(Error::invalid)
}

fn writer_properties() -> WriterProperties {
    let kinds = [string(), string(), string(), "bytes".into(), "bytes".into()].map(nullable);
    let avro = record("HoodieLSMTimelineInstant", COLUMNS.into_iter().zip(kinds).chain([("version", int())]));
    let mut builder = WriterProperties::builder()
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_key_value_metadata(Some(vec![KeyValue::new("parquet.avro.schema".into(), avro.to_string())]));
    for payload in &COLUMNS[3..] {
        builder = builder
            .set_column_compression((*payload).into(), Compression::ZSTD(ZstdLevel::default()))
            .set_column_statistics_enabled((*payload).into(), EnabledStatistics::None);
    }
    builder.build()
}

/// The rows of a history file: those with one of the requested times `only`, or all.
pub fn decode_rows(file: Bytes, only: Option<&[InstantTime]>, with_payloads: bool) -> Result<Vec<HistoryRow>> {
    let file = ParquetFile::open(file)?;
    let only = only.map(|times| {
        let mut times = times.to_vec();
        times.sort_unstable();
        times
    });
    let groups = file.metadata().row_groups().iter().enumerate();
    let groups =
        groups.filter(|(_, group)| only.as_ref().is_none_or(|times| may_hold(group, times))).map(|(index, _)| index);
    let columns = if with_payloads { &COLUMNS[..] } else { &COLUMNS[..3] };
    let mut rows = Vec::new();
    for batch in file.read(Some(columns), Some(groups.collect()), ROW_GROUP_ROWS)? {
        let batch = batch?;
        let missing = |name: &str| Error::damaged(format!("the history has no usable column {name}"));
        let text = |name| {
            batch.column_by_name(name).and_then(|column| column.as_string_opt::<i32>()).ok_or_else(|| missing(name))
        };
        let binary = |name| {
            batch.column_by_name(name).and_then(|column| column.as_binary_opt::<i32>()).ok_or_else(|| missing(name))
        };
        let (times, completions, actions) = (text(COLUMNS[0])?, text(COLUMNS[1])?, text(COLUMNS[2])?);
        let (metadata, plans) =
            if with_payloads { (Some(binary(COLUMNS[3])?), Some(binary(COLUMNS[4])?)) } else { (None, None) };
        if times.null_count() + completions.null_count() + actions.null_count() > 0 {
            return Err(Error::damaged("an archived action lacks a time or a name"));
        }
        for row in 0..batch.num_rows() {
            let time = |text| InstantTime::parse(text).ok_or_else(|| Error::damaged(format!("{text:?} is no time")));
            let instant_time = time(times.value(row))?;
            if only.as_ref().is_some_and(|only| only.binary_search(&instant_time).is_err()) {
                continue;
            }
            let payload = |column: Option<&BinaryArray>| {
                column.filter(|column| column.is_valid(row)).map(|column| Bytes::copy_from_slice(column.value(row)))
            };
            rows.push(HistoryRow {
                instant_time,
                completion_time: time(completions.value(row))?,
                action: actions.value(row).to_owned(),
                metadata: payload(metadata),
                plan: payload(plans),
            });
        }
    }
    Ok(rows)
}

/// The greatest completion time in a history file, if the `tail` of the file has a footer that says it.
pub(crate) fn newest_completion(tail: &[u8]) -> Option<InstantTime> {
    let footer =
        guarded(|| ParquetMetaDataReader::decode_metadata(&tail[footer_span(tail).unwrap_or_default()])).ok()?;
    let newest = |group: &RowGroupMetaData| InstantTime::parse(str::from_utf8(bounds(group, COLUMNS[1])?.1).ok()?);
    footer.row_groups().iter().try_fold(InstantTime::default(), |before, group| Some(before.max(newest(group)?)))
}

fn bounds<'a>(group: &'a RowGroupMetaData, name: &str) -> Option<(&'a [u8], &'a [u8])> {
    let stats = group.columns().iter().find(|column| column.column_descr().name() == name)?.statistics()?;
    stats.min_bytes_opt().zip(stats.max_bytes_opt())
}

fn may_hold(group: &RowGroupMetaData, sorted_times: &[InstantTime]) -> bool {
    bounds(group, COLUMNS[0]).is_none_or(|(min, max)| {
        let first_candidate = sorted_times.get(sorted_times.partition_point(|time| time.as_bytes() < min));
        first_candidate.is_some_and(|time| time.as_bytes() <= max)
    })
}
