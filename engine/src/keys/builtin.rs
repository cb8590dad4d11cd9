//! Hudi's own key generators: simple, complex, non-partitioned, timestamp, custom and global delete.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};

use super::java_text::{TimestampText, column_at, java_text};
use super::partition_path::{DEFAULT_PARTITION, escape};
use super::timestamp::TimeFormat;
use super::{KeyGenerator, Settings};
use crate::error::{Error, Result};
use crate::format::arrays::nanos_per;
use crate::options::{KEY_SINGLE_FIELD, KEY_TIMESTAMPS, KEY_ZONE};
use crate::zone::Zone;

const NULL_PART: &str = "__null__";
const EMPTY_PART: &str = "__empty__";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Simple,
    Complex,
    NonPartitioned,
    Timestamp,
    Custom,
    GlobalDelete,
}

/// What the names of one generator's types and classes have in common.
pub(crate) fn generator_kind(name: &str) -> String {
    let short = name.strip_prefix("org.apache.hudi.keygen.").unwrap_or(name).to_ascii_uppercase();
    short.replace("KEYGENERATOR", "").replace("AVRO", "").replace('_', "")
}

impl Kind {
    /// Accepts a type such as `COMPLEX_AVRO` or a class such as `org.apache.hudi.keygen.ComplexKeyGenerator`.
    fn parse(name: &str) -> Result<Self> {
        Ok(match generator_kind(name).as_str() {
            "SIMPLE" | "HOODIETABLEMETADATA" => Self::Simple,
            "COMPLEX" => Self::Complex,
            "NONPARTITION" | "NONPARTITIONED" => Self::NonPartitioned,
            "TIMESTAMP" | "TIMESTAMPBASED" => Self::Timestamp,
            "CUSTOM" => Self::Custom,
            "GLOBALDELETE" => Self::GlobalDelete,
            _ => {
                return Err(Error::unsupported(format!(
                    "the key generator `{name}` is not built in; supply one through the KeyGenerator trait"
                )));
            }
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct PartitionField {
    pub name: String,
    pub time: Option<TimeFormat>,
}

/// The generator that a table's properties describe.
#[derive(Clone, Debug)]
pub(crate) struct BuiltinKeys {
    pub(super) key_fields: Vec<String>,
    pub(super) partition_fields: Vec<PartitionField>,
    pub(super) hive_style: bool,
    pub(super) url_encode: bool,
    pub(super) slash_dates: bool,
    /// Whether a key of one field is `field:value`.
    pub(super) names_single_field: bool,
    /// Whether releases of Hudi differ on that.
    pub(super) may_name_single_field: bool,
    pub(super) timestamps: TimestampText,
    /// Stands for the zone of Hudi's JVM.
    pub(super) zone: Zone,
    pub(super) refuses_ambiguous_keys: bool,
}

impl BuiltinKeys {
    pub fn new(settings: Settings<'_>) -> Result<Self> {
        let list = |key: &str| -> Vec<String> {
            let names = settings(key).unwrap_or_default();
            names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
        };
        let flag = |key: &str| settings(key).map(|value| value.eq_ignore_ascii_case("true"));
        let key_fields = list("hoodie.table.recordkey.fields");
        let mut partitions = list("hoodie.table.partition.fields");
        let name = settings("hoodie.table.keygenerator.class").or_else(|| settings("hoodie.table.keygenerator.type"));
        let kind = match name {
            Some(name) => Kind::parse(&name)?,
            None if partitions.is_empty() => Kind::NonPartitioned,
            None if partitions[0].contains(':') => Kind::Custom,
            None if partitions.len() > 1 || key_fields.len() > 1 => Kind::Complex,
            None => Kind::Simple,
        };
        if matches!(kind, Kind::NonPartitioned | Kind::GlobalDelete) {
            partitions.clear();
        }
        let version_9 = settings("hoodie.table.version").is_some_and(|version| version == "9");
        let began_as_9 = settings("hoodie.table.initial.version").is_some_and(|version| version == "9");
        let may_name_single_field = key_fields.len() == 1 && matches!(kind, Kind::Complex | Kind::GlobalDelete);
        let form = |key: &str| settings(key).map(|form| form.to_ascii_lowercase());
        let names_single_field = match form(KEY_SINGLE_FIELD) {
            Some(form) => may_name_single_field && form == "named",
            None => {
                kind == Kind::Complex && (version_9 || flag("hoodie.write.complex.keygen.new.encoding") == Some(false))
            }
        };
        let slash_dates = flag("hoodie.datasource.write.slash.separated.date.partitioning") == Some(true);
        let logical = flag("hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled");
        let partition_fields = partitions.iter().map(|field| partition_field(field, kind, settings));
        Ok(Self {
            slash_dates: slash_dates && (partitions.len() == 1 || kind == Kind::Custom),
            may_name_single_field: may_name_single_field && !began_as_9,
            zone: settings(KEY_ZONE).map_or(Ok(Zone::UTC), |name| Zone::parse(&name))?,
            key_fields,
            partition_fields: partition_fields.collect::<Result<_>>()?,
            hive_style: flag("hoodie.datasource.write.hive_style_partitioning").unwrap_or(false),
            url_encode: flag("hoodie.datasource.write.partitionpath.urlencode").unwrap_or(false),
            names_single_field,
            timestamps: match form(KEY_TIMESTAMPS).as_deref() {
                Some("exact") => TimestampText::Exact,
                Some("millis") => TimestampText::Millis,
                None if logical == Some(true) => TimestampText::Millis,
                _ => TimestampText::Number,
            },
            refuses_ambiguous_keys: false,
        })
    }

    /// Refuses rows whose composite key or partition path another row could share. A reader must take what is stored; a writer need not.
    pub fn refusing_ambiguous_keys(self) -> Self {
        Self { refuses_ambiguous_keys: true, ..self }
    }

    pub fn partition_fields(&self) -> impl Iterator<Item = &str> {
        self.partition_fields.iter().map(|field| field.name.as_str())
    }

    /// For rows that are stored already.
    pub fn taking_any_key(&self) -> Self {
        Self { refuses_ambiguous_keys: false, ..self.clone() }
    }

    /// A timestamp that prints as a date and time does so in the JVM's zone.
    fn text_of(&self, column: &ArrayRef) -> Result<StringArray> {
        match column.data_type() {
            &DataType::Timestamp(unit, Some(_))
                if self.timestamps != TimestampText::Number && self.zone != Zone::UTC =>
            {
                let per_second = 1_000_000_000 / nanos_per(unit);
                let to_local = |time: i64| {
                    let offset = self.zone.offset_at(time.div_euclid(per_second).saturating_mul(1000));
                    time.saturating_add(i64::from(offset) * per_second)
                };
                let numbers = cast(column, &DataType::Int64).map_err(Error::invalid)?;
                let local = numbers.as_primitive::<Int64Type>().unary::<_, Int64Type>(to_local);
                java_text(&cast(&local, column.data_type()).map_err(Error::invalid)?, self.timestamps)
            }
            _ => java_text(column, self.timestamps),
        }
    }

    fn composite_keys(&self, parts: &[StringArray], rows: usize) -> Result<StringArray> {
        let labels: Vec<String> = self.key_fields.iter().map(|field| format!(",{field}:")).collect();
        let bytes = parts.iter().zip(&labels).map(|(part, label)| text_bytes(part) + label.len() * rows).sum();
        let mut keys = StringBuilder::with_capacity(rows, bytes);
        let mut key = String::new();
        for row in 0..rows {
            key.clear();
            let mut has_value = false;
            for (index, part) in parts.iter().enumerate() {
                key.push_str(&labels[index]);
                key.push_str(match part.is_valid(row).then(|| part.value(row)) {
                    None => NULL_PART,
                    Some("") => EMPTY_PART,
                    Some(value) => {
                        if self.refuses_ambiguous_keys && is_ambiguous(value, labels.get(index + 1)) {
                            return Err(Error::invalid(format!(
                                "key column `{}` holds {value:?}, which Hudi's key text cannot tell from another key",
                                self.key_fields[index]
                            )));
                        }
                        has_value = true;
                        value
                    }
                });
            }
            if !has_value {
                return Err(self.missing_key());
            }
            keys.append_value(&key[1..]);
        }
        Ok(keys.finish())
    }

    fn missing_key(&self) -> Error {
        Error::invalid(format!("a row has no record key: `{}` is null or empty", self.key_fields.join("`, `")))
    }
}

impl KeyGenerator for BuiltinKeys {
    fn record_keys(&self, rows: &RecordBatch) -> Result<StringArray> {
        let print = |field: &String| {
            self.text_of(&column_at(rows, field)?).map_err(|e| e.context(format!("key column `{field}`")))
        };
        let parts = self.key_fields.iter().map(print).collect::<Result<Vec<_>>>()?;
        match parts.as_slice() {
            [] => Err(Error::invalid("the table has no record key fields")),
            [keys] if !self.names_single_field => {
                if keys.null_count() > 0 || keys.offsets().lengths().any(|length| length == 0) {
                    return Err(self.missing_key());
                }
                Ok(keys.clone())
            }
            _ => self.composite_keys(&parts, rows.num_rows()),
        }
    }

    fn partition_paths(&self, rows: &RecordBatch) -> Result<StringArray> {
        let print = |field: &PartitionField| {
            let column = column_at(rows, &field.name)?;
            let texts = match &field.time {
                Some(time) => time.print(&column, self.timestamps, self.zone),
                None => self.text_of(&column),
            };
            texts.map_err(|error| error.context(format!("partition column `{}`", field.name)))
        };
        let parts = self.partition_fields.iter().map(print).collect::<Result<Vec<_>>>()?;
        let mut paths = StringBuilder::with_capacity(rows.num_rows(), parts.iter().map(text_bytes).sum());
        let mut path = String::new();
        for row in 0..rows.num_rows() {
            path.clear();
            for (field, part) in self.partition_fields.iter().zip(&parts) {
                if !path.is_empty() {
                    path.push('/');
                }
                if self.hive_style {
                    path.push_str(&field.name);
                    path.push('=');
                }
                let start = path.len();
                match part.value(row) {
                    value if value.is_empty() || part.is_null(row) => path.push_str(DEFAULT_PARTITION),
                    DEFAULT_PARTITION if self.refuses_ambiguous_keys => {
                        let name = &field.name;
                        return Err(Error::invalid(format!(
                            "column `{name}` holds {DEFAULT_PARTITION}, which Hudi reads as null; write null instead"
                        )));
                    }
                    value if self.url_encode => escape(&mut path, value),
                    value => path.push_str(value),
                }
                if self.slash_dates && field.time.is_none() {
                    let slashed = path.split_off(start).replace('-', "/");
                    path.push_str(&slashed);
                }
            }
            paths.append_value(&path);
        }
        Ok(paths.finish())
    }
}

fn partition_field(field: &str, kind: Kind, settings: Settings<'_>) -> Result<PartitionField> {
    let (name, is_time) = match field.split_once(':') {
        Some((name, form)) if form.eq_ignore_ascii_case("SIMPLE") => (name, false),
        Some((name, form)) if form.eq_ignore_ascii_case("TIMESTAMP") => (name, true),
        None if kind != Kind::Custom => (field, kind == Kind::Timestamp),
        _ => return Err(Error::invalid(format!("partition field `{field}` must be NAME:SIMPLE or NAME:TIMESTAMP"))),
    };
    Ok(PartitionField { name: name.to_owned(), time: is_time.then(|| TimeFormat::new(settings)).transpose()? })
}

/// Hudi escapes nothing, so a value can pose as a placeholder or as the start of the next field.
fn is_ambiguous(value: &str, next_label: Option<&String>) -> bool {
    value == NULL_PART || value == EMPTY_PART || next_label.is_some_and(|label| value.contains(label.as_str()))
}

fn text_bytes(texts: &StringArray) -> usize {
    let offsets = texts.value_offsets();
    (offsets[texts.len()] - offsets[0]) as usize
}
