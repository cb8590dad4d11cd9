//! What `hoodie.properties` says about how to read a table.

use std::collections::BTreeMap;

use bytes::Bytes;
use drawstring::format::properties;
use drawstring_model::meaning::{Config, MergeMode, TableType};

pub(crate) const PROPERTIES: &str = ".hoodie/hoodie.properties";
/// Debezium's column with a file number and an offset of MySQL's binary log.
pub(crate) const BINLOG_POSITION: &str = "_event_seq";
const BACKUP: &str = ".hoodie/hoodie.properties.backup";

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub version: u32,
    pub config: Config,
    pub timeline_folder: String,
    pub history_folder: String,
    pub key_fields: Vec<String>,
    /// Whether code that does not ship with Hudi makes the keys.
    pub has_own_key_generator: bool,
    pub has_meta_columns: bool,
    pub has_slashed_dates: bool,
    pub ordering_fields: Vec<String>,
    /// A column, and the text in it that marks a record as a delete.
    pub delete_marker: Option<(String, String)>,
    /// The text that stands for a gap, if null does not.
    pub unavailable: Option<String>,
    /// The partitions of the metadata table that readers may use.
    pub metadata_partitions: Vec<String>,
    pub is_from_backup: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(&BTreeMap::new(), 8)
    }
}

impl Settings {
    /// Reads the properties, or their backup while they are being replaced.
    pub fn find(files: &BTreeMap<&str, &Bytes>) -> Result<Self, String> {
        let read = |path| Self::parse(files.get(path).ok_or("it is missing")?);
        let backup = || read(BACKUP).map(|settings| Self { is_from_backup: true, ..settings });
        read(PROPERTIES).or_else(|why| backup().map_err(|_| why))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let properties = properties::parse(bytes).map_err(|error| error.to_string())?;
        let get = |key: &str| properties.get(key).map(String::as_str);
        let name = get("hoodie.table.name").ok_or("it names no table")?;
        let checksum = properties::checksum(get("hoodie.database.name").unwrap_or_default(), name).to_string();
        if get("hoodie.table.checksum").is_some_and(|stored| stored != checksum) {
            return Err(format!("its checksum is not {checksum}, that of the table's name"));
        }
        // Every release that stores a checksum also stores a version.
        let unstated = get("hoodie.table.checksum").is_none().then_some("0");
        let version = get("hoodie.table.version").or(unstated).and_then(|version| version.parse().ok());
        Ok(Self::of(&properties, version.ok_or("it gives no table version")?))
    }

    fn of(properties: &BTreeMap<String, String>, version: u32) -> Self {
        let get = |key: &str| properties.get(&format!("hoodie.{key}")).map(String::as_str).filter(|v| !v.is_empty());
        let list =
            |value: Option<&str>| value.into_iter().flat_map(|v| v.split(',')).map(|v| v.trim().into()).collect();
        let of_merger = |key: &str| get(&format!("record.merge.property.hoodie.{key}")).or(get(key)).map(str::to_owned);
        let mode = get("record.merge.mode").filter(|mode| *mode != "CUSTOM");
        let class =
            get("compaction.payload.class").filter(|_| mode.is_none()).and_then(|class| class.rsplit('.').next());
        let merge_mode = match (mode, class) {
            (Some("COMMIT_TIME_ORDERING"), _) | (None, None) => MergeMode::CommitTime,
            (_, Some("FirstValueAvroPayload" | "MySqlDebeziumAvroPayload")) => MergeMode::FirstValue,
            (_, Some("PostgresDebeziumAvroPayload")) => MergeMode::EventTimeDroppingLate,
            (_, Some(class)) if class.starts_with("Overwrite") || class.starts_with("AWSDms") => MergeMode::CommitTime,
            _ => MergeMode::EventTime,
        };
        let (own_ordering, own_marker) = match class {
            Some("AWSDmsAvroPayload") => (None, Some(("Op", "D"))),
            Some("MySqlDebeziumAvroPayload") => (Some(BINLOG_POSITION), Some(("_change_operation_type", "d"))),
            Some("PostgresDebeziumAvroPayload") => (Some("_event_lsn"), Some(("_change_operation_type", "d"))),
            _ => (None, None),
        };
        let stated_marker = of_merger("payload.delete.field").zip(of_merger("payload.delete.marker"));
        let is_merge_on_read = get("table.type") == Some("MERGE_ON_READ");
        let timeline_folder = match version {
            ..8 => ".hoodie".to_owned(),
            _ => format!(".hoodie/{}", get("timeline.path").unwrap_or("timeline")),
        };
        Self {
            version,
            config: Config {
                table_type: if is_merge_on_read { TableType::MergeOnRead } else { TableType::CopyOnWrite },
                merge_mode,
                ..Config::default()
            },
            history_folder: match version {
                ..8 => ".hoodie/.drawstring/history".to_owned(),
                _ => format!("{timeline_folder}/{}", get("timeline.history.path").unwrap_or("history")),
            },
            timeline_folder,
            key_fields: list(get("table.recordkey.fields")),
            has_own_key_generator: get("table.keygenerator.type") == Some("USER_PROVIDED")
                || get("table.keygenerator.class").is_some_and(|class| !class.starts_with("org.apache.hudi.keygen.")),
            // Spark stores only the extractor that it infers from the flag.
            has_slashed_dates: get("datasource.write.slash.separated.date.partitioning")
                .is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
                || get("table.partition_extractor_class")
                    .is_some_and(|class| class.ends_with(".SlashEncodedDayPartitionValueExtractor")),
            has_meta_columns: get("populate.meta.fields").is_none_or(|flag| flag.eq_ignore_ascii_case("true")),
            ordering_fields: list(own_ordering.or(get("table.ordering.fields")).or(get("table.precombine.field"))),
            delete_marker: own_marker.map(|(column, text)| (column.to_owned(), text.to_owned())).or(stated_marker),
            unavailable: of_merger("write.partial.update.unavailable.value"),
            metadata_partitions: list(get("table.metadata.partitions")),
            is_from_backup: false,
        }
    }
}
