//! What `hoodie.properties`, and the file of our settings beside it, say about a table.

mod agreement;
mod initial;
mod settings_file;
mod spec;
mod stored;

use std::collections::BTreeMap;

pub(crate) use self::agreement::check_agreement;
pub(crate) use self::initial::{complete_bucket_settings, initial_settings};
pub(crate) use self::settings_file::{SETTINGS_PATH, SettingsFile};
pub use self::spec::TableSpec;
pub(crate) use self::stored::table_exists;
use crate::format::file_name::BaseFormat;
use crate::format::properties::SavedAt;
use crate::options::{SLASH_DATES, split_list};
use crate::{Error, Result};

/// How a table stores changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableType {
    /// A change rewrites the base file.
    #[default]
    CopyOnWrite,
    /// A change is logged, and merged when it is read.
    MergeOnRead,
}

impl TableType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::CopyOnWrite => "COPY_ON_WRITE",
            Self::MergeOnRead => "MERGE_ON_READ",
        }
    }
}

/// Which of two versions of a record wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MergeMode {
    EventTime,
    CommitTime,
    /// Decided by the named Java class or strategy.
    Custom(String),
}

/// What a change log holds besides the operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CdcMode {
    KeyOnly,
    Before,
    BeforeAndAfter,
}

const EVENT_TIME_PAYLOAD: &str = "org.apache.hudi.common.model.DefaultHoodieRecordPayload";
const COMMIT_TIME_PAYLOAD: &str = "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload";

#[derive(Clone, Debug)]
pub(crate) struct TableConfig {
    pub name: String,
    pub table_type: TableType,
    pub version: u32,
    pub key_fields: Vec<String>,
    /// Column names, without the `:TYPE` that the custom key generator adds in `hoodie.table.partition.fields`.
    pub partition_fields: Vec<String>,
    pub ordering_fields: Vec<String>,
    pub merge_mode: MergeMode,
    pub base_format: BaseFormat,
    pub hive_style: bool,
    pub url_encode: bool,
    /// Whether the value `2024-03-05` has the folder `2024/03/05`.
    pub slash_dates: bool,
    pub drop_partition_columns: bool,
    pub populate_meta_fields: bool,
    pub cdc: Option<CdcMode>,
    pub utc_timeline: bool,
    pub timeline_folder: String,
    pub history_folder: String,
    pub properties: BTreeMap<String, String>,
    /// When Hudi last saved the file, if it has.
    pub saved_at: Option<SavedAt>,
}

struct Properties<'a>(&'a BTreeMap<String, String>);

impl Properties<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn list(&self, key: &str) -> Vec<String> {
        split_list(self.get(key).unwrap_or_default())
    }

    fn choice<T: Clone>(&self, key: &str, default: T, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.get(key) else { return Ok(default) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            Error::damaged(format!("{key} must be one of {}, not {text:?}", names.join(", ")))
        })
    }

    fn flag(&self, key: &str, default: bool) -> Result<bool> {
        self.choice(key, default, &[("true", true), ("false", false)])
    }

    fn required(&self, key: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| Error::damaged(format!("{key} is missing")))
    }

    fn merge_mode(&self) -> MergeMode {
        let payload = self.get("hoodie.compaction.payload.class");
        let by_payload = || match payload {
            None | Some(COMMIT_TIME_PAYLOAD) => MergeMode::CommitTime,
            Some(EVENT_TIME_PAYLOAD | "org.apache.hudi.common.model.EventTimeAvroPayload") => MergeMode::EventTime,
            Some(class) => MergeMode::Custom(class.to_owned()),
        };
        let strategy =
            self.get("hoodie.record.merge.strategy.id").or(self.get("hoodie.compaction.record.merger.strategy"));
        match (self.get("hoodie.record.merge.mode"), strategy) {
            (Some("EVENT_TIME_ORDERING"), _) => MergeMode::EventTime,
            (Some("COMMIT_TIME_ORDERING"), _) => MergeMode::CommitTime,
            (None, None | Some(spec::EVENT_TIME_STRATEGY | spec::COMMIT_TIME_STRATEGY)) => by_payload(),
            (_, Some("00000000-0000-0000-0000-000000000000")) if payload.is_some() => by_payload(),
            (mode, strategy) => MergeMode::Custom(format!("strategy {}", strategy.or(mode).unwrap_or_default())),
        }
    }
}

impl TableConfig {
    pub(crate) fn from_properties(properties: BTreeMap<String, String>) -> Result<Self> {
        let given = Properties(&properties);
        let version = given.required("hoodie.table.version")?;
        let Ok(version @ (6 | 8 | 9)) = version.parse::<u32>() else {
            return Err(Error::unsupported(format!("table version {version} is not supported; 6, 8 and 9 are")));
        };
        given.required("hoodie.table.type")?;
        let types = [TableType::CopyOnWrite, TableType::MergeOnRead].map(|kind| (kind.name(), kind));
        let base_format = given.get("hoodie.table.base.file.format").or(given.get("hoodie.table.ro.file.format"));
        let base_format = base_format.unwrap_or("PARQUET");
        let cdc_modes = [
            ("OP_KEY_ONLY", CdcMode::KeyOnly),
            ("DATA_BEFORE", CdcMode::Before),
            ("DATA_BEFORE_AFTER", CdcMode::BeforeAndAfter),
        ];
        let cdc_mode =
            given.choice("hoodie.table.cdc.supplemental.logging.mode", CdcMode::BeforeAndAfter, &cdc_modes)?;
        let timeline_folder = match version {
            6 => ".hoodie".to_owned(),
            _ => format!(".hoodie/{}", given.get("hoodie.timeline.path").unwrap_or("timeline")),
        };
        let history = given.get("hoodie.timeline.history.path").unwrap_or("history");
        let ordering = given.get("hoodie.table.ordering.fields").or(given.get("hoodie.table.precombine.field"));
        let column = |field: &String| field.split(':').next().unwrap_or_default().to_owned();
        // Spark records its option for this only through the extractor that it infers from it.
        let extractor = given.get("hoodie.table.partition_extractor_class").unwrap_or_default();
        let slash_dates =
            given.flag(SLASH_DATES, false)? || extractor.ends_with(".SlashEncodedDayPartitionValueExtractor");
        Ok(Self {
            slash_dates,
            saved_at: None,
            name: given.required("hoodie.table.name")?.to_owned(),
            table_type: given.choice("hoodie.table.type", TableType::CopyOnWrite, &types)?,
            version,
            key_fields: given.list("hoodie.table.recordkey.fields"),
            partition_fields: given.list("hoodie.table.partition.fields").iter().map(column).collect(),
            ordering_fields: split_list(ordering.unwrap_or_default()),
            merge_mode: given.merge_mode(),
            base_format: BaseFormat::parse(base_format)
                .ok_or_else(|| Error::unsupported(format!("base file format {base_format} is not supported")))?,
            hive_style: given.flag("hoodie.datasource.write.hive_style_partitioning", false)?,
            url_encode: given.flag("hoodie.datasource.write.partitionpath.urlencode", false)?,
            drop_partition_columns: given.flag("hoodie.datasource.write.drop.partition.columns", false)?,
            populate_meta_fields: given.flag("hoodie.populate.meta.fields", true)?,
            cdc: given.flag("hoodie.table.cdc.enabled", false)?.then_some(cdc_mode),
            utc_timeline: given.choice("hoodie.table.timeline.timezone", false, &[("UTC", true), ("LOCAL", false)])?,
            history_folder: format!("{timeline_folder}/{history}"),
            timeline_folder,
            properties,
        })
    }

    /// A property that is set and not empty.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The column, besides `_hoodie_is_deleted`, that makes a row a delete, and the text that it then prints as.
    pub(crate) fn delete_marker(&self) -> Option<(&str, &str)> {
        let setting = |name: &str| self.get(&format!("hoodie.record.merge.property.{name}")).or(self.get(name));
        setting("hoodie.payload.delete.field").zip(setting("hoodie.payload.delete.marker"))
    }

    /// Whether Drawstring created the table, as far as its properties show: Hudi leaves a comment in them.
    pub(crate) fn is_untouched_by_hudi(&self) -> bool {
        self.utc_timeline && self.saved_at.is_none()
    }

    /// As far as the properties said when they were read.
    pub(crate) fn has_metadata_table(&self) -> bool {
        self.get("hoodie.table.metadata.partitions").is_some()
    }

    /// Whether the table once had version 6, whose archive does not name files or completion times.
    pub(crate) fn began_before_version_8(&self) -> bool {
        self.get("hoodie.table.initial.version").and_then(|text| text.parse().ok()).unwrap_or(self.version) < 8
    }

    /// Refuses a table whose rows we cannot work out. Its timeline and files can still be listed.
    pub(crate) fn check_readable(&self) -> Result<()> {
        let refuse = |feature: String| Err(Error::unsupported(format!("{feature}, which Drawstring does not support")));
        if matches!(self.base_format, BaseFormat::Orc | BaseFormat::Lance) {
            return refuse(format!("the table's base file format is {}", self.base_format.extension().to_uppercase()));
        }
        if self.get("hoodie.bootstrap.base.path").is_some() {
            return refuse("the table is bootstrapped (hoodie.bootstrap.base.path)".to_owned());
        }
        if let Some(format) = self.get("hoodie.table.format").filter(|format| !format.eq_ignore_ascii_case("native")) {
            return refuse(format!("hoodie.table.format is {format}"));
        }
        if let Some(layout) = self.get("hoodie.timeline.layout.version").filter(|it| self.version > 6 && *it != "2") {
            return refuse(format!("hoodie.timeline.layout.version is {layout}"));
        }
        if self.table_type == TableType::MergeOnRead { self.check_mergeable() } else { Ok(()) }
    }

    fn check_mergeable(&self) -> Result<()> {
        if let MergeMode::Custom(merger) = &self.merge_mode {
            return Err(Error::unsupported(format!("the table merges records with custom Java code ({merger})")));
        }
        match self.get("hoodie.table.partial.update.mode") {
            None | Some("NONE") => Ok(()),
            Some(mode) => Err(Error::unsupported(format!("hoodie.table.partial.update.mode {mode} is not supported"))),
        }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.version == 6 {
            return Err(Error::unsupported(
                "table version 6 is read-only; to upgrade it, write to it once with Hudi 1.0 or later, \
                 or run Spark SQL `call upgrade_table(table => 'NAME', to_version => 'EIGHT')`",
            ));
        }
        if let Some(class) = self.get("hoodie.keygen.datetime.parser.class")
            && class != "org.apache.hudi.keygen.parser.HoodieDateTimeParser"
        {
            return Err(Error::unsupported(format!(
                "the table's partition paths come from custom Java code ({class})"
            )));
        }
        self.check_readable()?;
        self.check_mergeable()
    }
}
