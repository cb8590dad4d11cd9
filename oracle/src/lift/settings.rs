//! What `hoodie.properties` says about how to read a table.

use std::collections::BTreeMap;

use bytes::Bytes;
use drawstring::format::properties;
use drawstring_model::meaning::{Config, MergeMode, TableType};

pub(crate) const PROPERTIES: &str = ".hoodie/hoodie.properties";
const BACKUP: &str = ".hoodie/hoodie.properties.backup";

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub version: u32,
    pub config: Config,
    pub timeline_folder: String,
    pub history_folder: String,
    pub key_fields: Vec<String>,
    pub ordering_fields: Vec<String>,
    /// A column, and the text in it that marks a record as a delete.
    pub delete_marker: Option<(String, String)>,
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
        let version = get("hoodie.table.version").and_then(|version| version.parse().ok());
        Ok(Self::of(&properties, version.ok_or("it gives no table version")?))
    }

    fn of(properties: &BTreeMap<String, String>, version: u32) -> Self {
        let get = |key: &str| properties.get(&format!("hoodie.{key}")).map(String::as_str).filter(|v| !v.is_empty());
        let list =
            |value: Option<&str>| value.into_iter().flat_map(|v| v.split(',')).map(|v| v.trim().into()).collect();
        let of_merger = |key: &str| get(&format!("record.merge.property.hoodie.{key}")).or(get(key)).map(str::to_owned);
        let is_commit_time = match get("record.merge.mode") {
            Some(mode) => mode == "COMMIT_TIME_ORDERING",
            None => get("compaction.payload.class").is_none_or(|class| class.contains("OverwriteWithLatest")),
        };
        let is_merge_on_read = get("table.type") == Some("MERGE_ON_READ");
        let timeline_folder = match version {
            ..8 => ".hoodie".to_owned(),
            _ => format!(".hoodie/{}", get("timeline.path").unwrap_or("timeline")),
        };
        Self {
            version,
            config: Config {
                table_type: if is_merge_on_read { TableType::MergeOnRead } else { TableType::CopyOnWrite },
                merge_mode: if is_commit_time { MergeMode::CommitTime } else { MergeMode::EventTime },
                ..Config::default()
            },
            history_folder: format!("{timeline_folder}/{}", get("timeline.history.path").unwrap_or("history")),
            timeline_folder,
            key_fields: list(get("table.recordkey.fields")),
            ordering_fields: list(get("table.ordering.fields").or(get("table.precombine.field"))),
            delete_marker: of_merger("payload.delete.field").zip(of_merger("payload.delete.marker")),
            metadata_partitions: list(get("table.metadata.partitions")),
            is_from_backup: false,
        }
    }
}
