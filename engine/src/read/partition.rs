//! What a partition's path says about the columns that it was made from.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, Scalar, StringArray, StructArray, new_null_array};
use arrow::compute::kernels::{cmp::not_distinct, zip::zip};
use arrow::compute::or;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;

use super::promote::cast;
use crate::config::TableConfig;
use crate::expr::{Column, ColumnStats};
use crate::format::arrays::batch_of;
use crate::format::schema::PARTITION_PATH;
use crate::format::schema::type_name;
use crate::keys::DEFAULT_PARTITION;
use crate::{Error, Result};

/// The folder of nulls before Hudi 0.12, and of the text `default` ever since.
const OLD_DEFAULT_PARTITION: &str = "default";

/// The value of a partition column that the table leaves out of its files.
pub(super) fn value(config: &TableConfig, partition: &str, field: &Field) -> Result<ArrayRef> {
    let unreadable = || {
        let (name, data_type) = (field.name(), field.data_type());
        Error::damaged(format!(
            "the partition path {partition:?} does not give the {} column {name}",
            type_name(data_type)
        ))
    };
    let text = segment(config, partition, field.name()).ok_or_else(unreadable)?;
    let text = if has_slash_dates(config, field.name()) { text.replace('/', "-") } else { text.to_owned() };
    let text = if config.url_encode { unescape(&text) } else { text };
    match typed(&text, field.data_type()) {
        _ if text == DEFAULT_PARTITION => Ok(new_null_array(field.data_type(), 1)),
        None if text == OLD_DEFAULT_PARTITION => Ok(new_null_array(field.data_type(), 1)),
        value => value.ok_or_else(unreadable),
    }
}

/// Stored `rows` of `partition` as a query shows them.
pub(crate) fn as_shown(config: &TableConfig, partition: &str, rows: RecordBatch) -> Result<RecordBatch> {
    PathColumns::new(config, partition, rows.schema_ref()).correct(rows).map_err(Error::damaged)
}

/// The partition columns of one partition, as far as its path settles them.
///
/// A global index can update a row without moving it, so that the stored value belongs to another partition. Spark
/// shows the path's value then, and so do queries here: it is what makes pruning by path exact.
#[derive(Default)]
pub(super) struct PathColumns {
    /// For each column, the values that print as this path, ascending. The one that the path stands for is first.
    possible: Vec<(String, ArrayRef)>,
}

impl PathColumns {
    pub(super) fn new(config: &TableConfig, partition: &str, columns: &Schema) -> Self {
        let fields = config.partition_fields.iter().filter_map(|name| columns.field_with_name(name).ok());
        let possible =
            fields.filter_map(|field| Some((field.name().clone(), possible_values(config, partition, field)?)));
        let path = config.populate_meta_fields.then(|| (PARTITION_PATH.to_owned(), text_array(partition)));
        Self { possible: possible.chain(path).collect() }
    }

    /// `None` for a column that the path says nothing about.
    pub(super) fn stats(&self, column: &Column) -> Option<ColumnStats> {
        let (_, values) = self.possible.iter().find(|(name, _)| column.path == [name.as_str()])?;
        let mut known = (0..values.len()).filter(|&index| values.is_valid(index)).map(|index| values.slice(index, 1));
        let Some(min) = known.next() else { return Some(ColumnStats::all_null()) };
        let max = known.next_back().or(Some(min.clone()));
        Some(ColumnStats { min: Some(min), max, may_hold_null: values.null_count() > 0, ..ColumnStats::default() })
    }

    /// Replaces the values that cannot belong to this partition.
    pub(super) fn correct(&self, rows: RecordBatch) -> Result<RecordBatch, ArrowError> {
        let (schema, mut columns, count) = rows.into_parts();
        for (name, values) in self.possible.iter().filter(|(name, _)| name != PARTITION_PATH) {
            let Some((index, _)) = schema.fields().find(name) else { continue };
            let value = |index| Scalar::new(values.slice(index, 1));
            let mut belongs = not_distinct(&columns[index], &value(0))?;
            if belongs.true_count() < count {
                for other in 1..values.len() {
                    belongs = or(&belongs, &not_distinct(&columns[index], &value(other))?)?;
                }
                columns[index] = zip(&belongs, &columns[index], &value(0))?;
            }
        }
        batch_of(&schema, columns, count)
    }

    /// The same for the images of a change log.
    pub(super) fn correct_struct(&self, images: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let (fields, columns, nulls) = images.as_struct().clone().into_parts();
        let rows = self.correct(batch_of(&Arc::new(Schema::new(fields.clone())), columns, images.len())?)?;
        Ok(Arc::new(StructArray::try_new(fields, rows.columns().to_vec(), nulls)?))
    }
}

fn possible_values(config: &TableConfig, partition: &str, field: &Field) -> Option<ArrayRef> {
    use DataType::{Boolean, Date32, Decimal128, Int32, Int64, Utf8};
    // Writers print floats and timestamps in several ways, some of which drop digits.
    let prints_exactly = matches!(field.data_type(), Utf8 | Boolean | Int32 | Int64 | Date32 | Decimal128(..));
    let printed =
        segment(config, partition, field.name()).filter(|_| prints_exactly && is_printed(config, field.name()))?;
    let texts = |texts: &[Option<&str>]| Some(Arc::new(StringArray::from(texts.to_vec())) as ArrayRef);
    match (printed, field.data_type()) {
        (DEFAULT_PARTITION | OLD_DEFAULT_PARTITION, Utf8) => texts(&[None, Some(""), Some(printed)]),
        (DEFAULT_PARTITION | OLD_DEFAULT_PARTITION, data_type) => Some(new_null_array(data_type, 1)),
        // Each slash may stand for itself or for a hyphen.
        (_, data_type) if has_slash_dates(config, field.name()) && printed.contains('/') => {
            let dashed = printed.replace('/', "-");
            match data_type {
                _ if printed.contains(['%', '=']) => None,
                Utf8 => texts(&[Some(&dashed), Some(printed)]),
                _ => typed(&dashed, data_type),
            }
        }
        (_, data_type) if config.url_encode => typed(&unescape(printed), data_type),
        // A writer's settings can differ from the table's, and old tables do not record them.
        _ if printed.contains(['%', '=']) => None,
        // A slash at the end of a value leaves no trace in the path.
        (_, Utf8) => texts(&[Some(printed), Some(&format!("{printed}/"))]),
        (_, data_type) => typed(printed, data_type),
    }
}

fn has_slash_dates(config: &TableConfig, name: &str) -> bool {
    config.slash_dates && config.partition_fields.len() == 1 && is_printed(config, name)
}

/// Whether the key generator puts the column's own text in the path.
pub(crate) fn is_printed(config: &TableConfig, name: &str) -> bool {
    let generator = config.get("hoodie.table.keygenerator.class").or(config.get("hoodie.table.keygenerator.type"));
    let generator = generator.unwrap_or_default().trim_start_matches("org.apache.hudi.keygen.").to_ascii_uppercase();
    let typed_fields = config.get("hoodie.table.partition.fields").unwrap_or_default();
    let type_of_field = typed_fields.split(',').find_map(|field| field.trim().strip_prefix(name)?.strip_prefix(':'));
    match type_of_field {
        Some(kind) => kind.eq_ignore_ascii_case("SIMPLE"),
        None => generator.starts_with("SIMPLE") || generator.starts_with("COMPLEX"),
    }
}

/// The part of the path that stands for a field, still escaped. `None` if slashes in values make that uncertain.
fn segment<'a>(config: &TableConfig, partition: &'a str, name: &str) -> Option<&'a str> {
    let index = config.partition_fields.iter().position(|field| field == name)?;
    let segment = match config.partition_fields.len() {
        1 => Some(partition).filter(|path| !path.is_empty())?,
        count => partition.split('/').nth(index).filter(|_| partition.split('/').count() == count)?,
    };
    if config.hive_style { segment.strip_prefix(name)?.strip_prefix('=') } else { Some(segment) }
}

/// Undoes Hive's escapes, once.
fn unescape(escaped: &str) -> String {
    let mut pieces = escaped.split('%');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => text.extend([char::from(code)].into_iter().chain(piece[2..].chars())),
            None => text.extend(["%", piece]),
        }
    }
    text
}

fn typed(text: &str, data_type: &DataType) -> Option<ArrayRef> {
    let text = text_array(text);
    match data_type {
        // Most writers print a timestamp as its stored number.
        DataType::Timestamp(..) => cast(&cast(&text, &DataType::Int64).unwrap_or(text), data_type).ok(),
        _ => cast(&text, data_type).ok(),
    }
}

fn text_array(text: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![text]))
}
