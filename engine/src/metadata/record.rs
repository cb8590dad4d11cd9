//! The values of the metadata table, and how two versions of one merge.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use serde_avro_fast::Schema;
use serde_bytes::Bytes as ByteSlice;
use serde_json::{Value, json};
use uuid::Uuid;

use super::scalar::{Scalar, ValueType, fits_version_1};
use crate::format::avro::{self, boolean, int, long, map, nullable, record, string};
use crate::format::schema::META_COLUMNS;
use crate::format::wrapper::{self, DECIMAL_SCALE, Wrapper};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Partitions(Names),
    Files(Names),
    ColumnStats(Stats),
    BloomFilter {
        type_code: String,
        time: String,
        text: Vec<u8>,
    },
    Location(Location),
    PartitionStats(Stats),
    /// The key says it all.
    Secondary,
    Deleted,
}

/// Names with their sizes. `None` cancels an earlier entry.
pub(crate) type Names = BTreeMap<String, Option<u64>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Location {
    pub partition: String,
    pub file_id: String,
    /// When the key arrived there.
    pub time_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stats {
    /// A file's name or a partition's path.
    pub subject: String,
    pub column: String,
    /// The least and the greatest value. Absent if all are null, but Hudi also leaves out those it does not know.
    pub bounds: Option<(Scalar, Scalar)>,
    /// Rows, null or not.
    pub values: i64,
    pub nulls: i64,
    /// Whether it replaces earlier statistics rather than widening them. Hudi never sets this for a file, so there it
    /// also tells our statistics, which leave nothing out.
    pub is_tight: bool,
    pub value_type: Option<ValueType>,
}

impl Stats {
    /// Widens these statistics to cover `other`'s rows too. Both must have bounds of one type.
    pub(crate) fn widen(&mut self, other: &Self) {
        self.values = self.values.saturating_add(other.values);
        self.nulls = self.nulls.saturating_add(other.nulls);
        self.bounds = match (self.bounds.take(), other.bounds.clone()) {
            (Some((min, max)), Some((other_min, other_max))) => {
                Some((std::cmp::min_by(min, other_min, Scalar::order), std::cmp::max_by(max, other_max, Scalar::order)))
            }
            (one, other) => one.or(other),
        };
    }

    fn can_widen(&self, newer: &Self) -> bool {
        let kind = |stats: &Self| stats.bounds.as_ref().map(|(min, _)| std::mem::discriminant(min));
        !newer.is_tight
            && self.value_type == newer.value_type
            && kind(self).zip(kind(newer)).is_none_or(|(a, b)| a == b)
    }
}

impl Record {
    /// The record that `newer` makes of this one.
    pub(crate) fn merge(self, newer: Self) -> Self {
        let unite = |mut names: Names, newer: Names| {
            for (name, size) in newer {
                let known = names.entry(name).or_default();
                *known = size.and(size.max(*known));
            }
            names
        };
        let widen = |older: Stats, mut newer: Stats| {
            if older.can_widen(&newer) {
                newer.widen(&older);
            }
            newer
        };
        match (self, newer) {
            (Self::Partitions(older), Self::Partitions(newer)) => Self::Partitions(unite(older, newer)),
            (Self::Files(older), Self::Files(newer)) => Self::Files(unite(older, newer)),
            (Self::ColumnStats(older), Self::ColumnStats(newer)) => Self::ColumnStats(widen(older, newer)),
            (Self::PartitionStats(older), Self::PartitionStats(newer)) => Self::PartitionStats(widen(older, newer)),
            (_, newer) => newer,
        }
    }

    /// What is left once there is nothing earlier to cancel.
    pub(crate) fn settled(mut self) -> Option<Self> {
        if let Self::Partitions(names) | Self::Files(names) = &mut self {
            names.retain(|_, size| size.is_some());
        }
        (self != Self::Deleted).then_some(self)
    }
}

/// One version of the Avro schema of the records.
pub(crate) struct Codec {
    pub text: String,
    schema: Schema,
    /// The table version that it belongs to; 0 for one that only decodes.
    version: u32,
}

static VERSION_6: LazyLock<Arc<Codec>> = LazyLock::new(|| Codec::built_in(6));
static VERSION_8: LazyLock<Arc<Codec>> = LazyLock::new(|| Codec::built_in(8));
static VERSION_9: LazyLock<Arc<Codec>> = LazyLock::new(|| Codec::built_in(9));

impl Codec {
    /// The schema that we write into a table of this version.
    pub(crate) fn of_table(version: u32) -> Arc<Self> {
        match version {
            ..=6 => VERSION_6.clone(),
            7 | 8 => VERSION_8.clone(),
            _ => VERSION_9.clone(),
        }
    }

    /// A schema found in a file, for decoding only.
    pub(crate) fn foreign(text: &str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { text: text.to_owned(), schema: avro::compile_foreign(text)?, version: 0 }))
    }

    fn built_in(version: u32) -> Arc<Self> {
        let text = schema(version).to_string();
        let schema = avro::compile_foreign(&text).expect("the built-in Avro schemas are valid");
        Arc::new(Self { text, schema, version })
    }

    pub(crate) fn decode(&self, datum: &[u8]) -> Result<Record> {
        avro::decode_datum::<Stored<'_>>(datum, &self.schema)?.into_record()
    }

    pub(crate) fn encode(&self, record: &Record) -> Result<Vec<u8>> {
        let mut datum = Vec::new();
        avro::encode_datum(&Stored::new(record, self.version)?, &self.schema, &mut datum)?;
        Ok(datum)
    }
}

fn schema(version: u32) -> Value {
    let deleted = || ("isDeleted", boolean());
    let text = |name| (name, nullable(string()));
    let number = |name| (name, nullable(long()));
    let mut bounds = wrapper::branches();
    bounds[9] =
        wrapper::branch("Decimal", json!({"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 15}));
    bounds[10] = wrapper::branch("TimeMicros", json!({"type": "long", "logicalType": "time-micros"}));
    bounds.extend((version >= 8).then(|| wrapper::branch("LocalDate", int())));
    let mut stats = vec![text("fileName"), text("columnName")];
    stats.extend([("minValue", bounds.clone().into()), ("maxValue", wrapper::references(&bounds).into())]);
    stats.extend(["valueCount", "nullCount", "totalSize", "totalUncompressedSize"].map(number));
    stats.push(deleted());
    stats.extend((version >= 8).then(|| ("isTightBound", boolean())));
    if version >= 9 {
        let value_type = record("HoodieValueTypeInfo", [("typeOrdinal", int()), text("additionalInfo")]);
        stats.push(("valueType", nullable(value_type)));
    }
    let bloom = [("type", string()), ("timestamp", string()), ("bloomFilter", "bytes".into()), deleted()];
    let location = [
        text("partitionName"),
        number("fileIdHighBits"),
        number("fileIdLowBits"),
        ("fileIndex", nullable(int())),
        text("fileId"),
        number("instantTime"),
        ("fileIdEncoding", int()),
    ];
    let location = location.into_iter().chain((version >= 8).then(|| number("position")));
    let fields = [
        ("key", string()),
        ("type", int()),
        ("filesystemMetadata", nullable(map(record("HoodieMetadataFileInfo", [("size", long()), deleted()])))),
        ("BloomFilterMetadata", nullable(record("HoodieMetadataBloomFilter", bloom))),
        ("ColumnStatsMetadata", nullable(record("HoodieMetadataColumnStats", stats))),
        ("recordIndexMetadata", nullable(record("HoodieRecordIndexInfo", location))),
    ];
    let secondary = ("SecondaryIndexMetadata", nullable(record("HoodieSecondaryIndexInfo", [deleted()])));
    let meta = META_COLUMNS.map(|name| (name, nullable("string".into())));
    record("HoodieMetadataRecord", meta.into_iter().chain(fields).chain((version >= 8).then_some(secondary)))
}

/// A record as Avro holds it. The key is blank, since the HFile cell has it; the meta columns are left out, and so null.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Stored<'a> {
    key: &'a str,
    #[serde(rename = "type")]
    kind: i32,
    #[serde(rename = "filesystemMetadata")]
    names: Option<BTreeMap<&'a str, StoredName>>,
    #[serde(rename = "BloomFilterMetadata")]
    bloom_filter: Option<StoredBloomFilter<'a>>,
    #[serde(rename = "ColumnStatsMetadata")]
    stats: Option<StoredStats<'a>>,
    #[serde(rename = "recordIndexMetadata")]
    location: Option<StoredLocation<'a>>,
    #[serde(rename = "SecondaryIndexMetadata", skip_serializing_if = "Option::is_none")]
    secondary: Option<StoredSecondary>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredName {
    size: i64,
    is_deleted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredBloomFilter<'a> {
    #[serde(rename = "type")]
    type_code: &'a str,
    timestamp: &'a str,
    bloom_filter: &'a ByteSlice,
    is_deleted: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct StoredStats<'a> {
    file_name: Option<&'a str>,
    column_name: Option<&'a str>,
    min_value: Option<Wrapper<'a>>,
    max_value: Option<Wrapper<'a>>,
    value_count: Option<i64>,
    null_count: Option<i64>,
    total_size: Option<i64>,
    total_uncompressed_size: Option<i64>,
    is_deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_tight_bound: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_type: Option<ValueType>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredLocation<'a> {
    partition_name: Option<&'a str>,
    file_id_high_bits: Option<i64>,
    file_id_low_bits: Option<i64>,
    file_index: Option<i32>,
    file_id: Option<&'a str>,
    instant_time: Option<i64>,
    file_id_encoding: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSecondary {
    is_deleted: bool,
}

impl<'a> Stored<'a> {
    fn new(record: &'a Record, version: u32) -> Result<Self> {
        let of = |kind| Self { kind, ..Self::default() };
        let names = |names: &'a Names| {
            let stored = |size: &Option<u64>| StoredName { size: size.unwrap_or(0) as i64, is_deleted: size.is_none() };
            Some(names.iter().map(|(name, size)| (name.as_str(), stored(size))).collect())
        };
        let stats = |stats: &'a Stats| {
            let value_type = stats.value_type.clone().filter(|_| version >= 9);
            Some(StoredStats {
                file_name: Some(&stats.subject),
                column_name: Some(&stats.column),
                min_value: stats.bounds.as_ref().map(|(min, _)| min.wrap(value_type.is_some())),
                max_value: stats.bounds.as_ref().map(|(_, max)| max.wrap(value_type.is_some())),
                value_count: Some(stats.values),
                null_count: Some(stats.nulls),
                total_size: Some(0),
                total_uncompressed_size: Some(0),
                is_deleted: false,
                is_tight_bound: (version >= 8).then_some(stats.is_tight),
                value_type,
            })
        };
        Ok(match record {
            Record::Partitions(list) => Self { names: names(list), ..of(1) },
            Record::Files(list) => Self { names: names(list), ..of(2) },
            Record::ColumnStats(of_file) => Self { stats: stats(of_file), ..of(3) },
            Record::BloomFilter { type_code, time, text } => {
                let bloom_filter = ByteSlice::new(text);
                let filter = StoredBloomFilter { type_code, timestamp: time, bloom_filter, is_deleted: false };
                Self { bloom_filter: Some(filter), ..of(4) }
            }
            Record::Location(location) => Self { location: Some(StoredLocation::new(location)), ..of(5) },
            Record::PartitionStats(of_partition) => Self { stats: stats(of_partition), ..of(6) },
            Record::Secondary => Self { secondary: Some(StoredSecondary { is_deleted: false }), ..of(7) },
            Record::Deleted => return Err(Error::invalid("a deleted key belongs in a delete block")),
        })
    }

    fn into_record(self) -> Result<Record> {
        let names = |names: BTreeMap<&str, StoredName>| {
            let size = |stored: StoredName| (!stored.is_deleted).then_some(stored.size.max(0) as u64);
            names.into_iter().map(|(name, stored)| (name.to_owned(), size(stored))).collect()
        };
        Ok(match self {
            Self { kind: 1, names: list, .. } => Record::Partitions(names(list.unwrap_or_default())),
            Self { kind: 2, names: list, .. } => Record::Files(names(list.unwrap_or_default())),
            Self { stats: Some(StoredStats { is_deleted: true, .. }), .. }
            | Self { bloom_filter: Some(StoredBloomFilter { is_deleted: true, .. }), .. }
            | Self { secondary: Some(StoredSecondary { is_deleted: true }), .. } => Record::Deleted,
            Self { kind: 3, stats: Some(stats), .. } => Record::ColumnStats(stats.into_stats()),
            Self { kind: 4, bloom_filter: Some(filter), .. } => Record::BloomFilter {
                type_code: filter.type_code.to_owned(),
                time: filter.timestamp.to_owned(),
                text: filter.bloom_filter.to_vec(),
            },
            Self { kind: 5, location: Some(location), .. } => Record::Location(location.into_location()),
            Self { kind: 6, stats: Some(stats), .. } => Record::PartitionStats(stats.into_stats()),
            Self { kind: 7, .. } => Record::Secondary,
            Self { kind, .. } => return Err(Error::damaged(format!("a record of type {kind} lacks its content"))),
        })
    }
}

impl StoredStats<'_> {
    fn into_stats(self) -> Stats {
        let bound = |stored: Option<Wrapper<'_>>| Scalar::from_wrapper(stored?, self.value_type.as_ref());
        Stats {
            subject: self.file_name.unwrap_or_default().to_owned(),
            column: self.column_name.unwrap_or_default().to_owned(),
            bounds: bound(self.min_value).zip(bound(self.max_value)),
            values: self.value_count.unwrap_or(0),
            nulls: self.null_count.unwrap_or(0),
            is_tight: self.is_tight_bound.unwrap_or(false),
            value_type: self.value_type,
        }
    }
}

/// A UUID, then the number after it, or -1 if there is none.
fn join_file_id(uuid: Uuid, index: i32) -> String {
    if index < 0 { uuid.to_string() } else { format!("{uuid}-{index}") }
}

impl<'a> StoredLocation<'a> {
    fn new(location: &'a Location) -> Self {
        let id = location.file_id.as_str();
        let index = id.get(37..).map_or(Some(-1), |index| index.parse().ok());
        let parts = id.get(..36).and_then(|uuid| Uuid::parse_str(uuid).ok()).zip(index);
        let parts = parts.filter(|(uuid, index)| join_file_id(*uuid, *index) == id);
        let ((high, low), index) =
            parts.map_or(((u64::MAX, u64::MAX), -1), |(uuid, index)| (uuid.as_u64_pair(), index));
        Self {
            partition_name: Some(&location.partition),
            file_id_high_bits: Some(high.cast_signed()),
            file_id_low_bits: Some(low.cast_signed()),
            file_index: Some(index),
            file_id: Some(if parts.is_some() { "" } else { id }),
            instant_time: Some(location.time_ms),
            file_id_encoding: parts.is_none().into(),
        }
    }

    fn into_location(self) -> Location {
        let [high, low] = [self.file_id_high_bits, self.file_id_low_bits].map(|bits| bits.unwrap_or(0).cast_unsigned());
        let file_id = match self.file_id_encoding {
            0 => join_file_id(Uuid::from_u64_pair(high, low), self.file_index.unwrap_or(-1)),
            _ => self.file_id.unwrap_or_default().to_owned(),
        };
        let partition = self.partition_name.unwrap_or_default().to_owned();
        Location { partition, file_id, time_ms: self.instant_time.unwrap_or(0) }
    }
}

impl Stats {
    /// With bounds of the column's present type, if they are known and keep their order in it.
    pub(crate) fn as_type(&self, data_type: &DataType) -> Option<Self> {
        let bounds = match &self.bounds {
            Some((min, max)) => Some((min.as_type(data_type)?, max.as_type(data_type)?)),
            None => self.is_tight.then_some(None)?,
        };
        Some(Self { bounds, ..self.clone() })
    }

    /// As a record holds them. `None` if version 1 has no room for the bounds.
    pub(crate) fn stored(mut self, data_type: &DataType, is_v2: bool) -> Option<Self> {
        self.value_type = ValueType::of(data_type).filter(|_| is_v2);
        if let (DataType::Decimal128(..), false) = (data_type, is_v2) {
            return self.as_type(&DataType::Decimal128(38, DECIMAL_SCALE)).filter(|_| fits_version_1(data_type));
        }
        Some(self)
    }
}
