//! What a partition's path says about the columns that it was made from.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field};

use super::promote::cast;
use crate::config::TableConfig;
use crate::expr::{Column, ColumnStats};
use crate::format::schema::PARTITION_PATH;
use crate::keys::DEFAULT_PARTITION;
use crate::{Error, Result};

/// The folder of nulls before Hudi 0.12, and of the text `default` ever since.
const OLD_DEFAULT_PARTITION: &str = "default";

/// The value of a partition column that the table leaves out of its files.
pub(super) fn value(config: &TableConfig, partition: &str, field: &Field) -> Result<ArrayRef> {
    let unreadable = || {
        let (name, data_type) = (field.name(), field.data_type());
        Error::damaged(format!("the partition path {partition:?} does not give the {data_type} column {name}"))
    };
    let text = segment(config, partition, field.name()).ok_or_else(unreadable)?;
    let text = if config.url_encode { unescape(text) } else { text.to_owned() };
    match typed(&text, field.data_type()) {
        _ if text == DEFAULT_PARTITION => Ok(new_null_array(field.data_type(), 1)),
        None if text == OLD_DEFAULT_PARTITION => Ok(new_null_array(field.data_type(), 1)),
        value => value.ok_or_else(unreadable),
    }
}

/// Bounds on a stored column. They allow for every value that can land in this partition.
pub(super) fn column_stats(config: &TableConfig, partition: &str, column: &Column) -> ColumnStats {
    let name = column.to_string();
    if name == PARTITION_PATH && config.populate_meta_fields {
        return ColumnStats::constant(text_array(partition));
    }
    // Writers print floats and timestamps in several ways, some of which drop digits.
    let prints_exactly = matches!(
        column.data_type,
        DataType::Utf8
            | DataType::Boolean
            | DataType::Int32
            | DataType::Int64
            | DataType::Date32
            | DataType::Decimal128(..)
    );
    let Some(stored) = segment(config, partition, &name).filter(|_| prints_exactly && is_printed(config, &name)) else {
        return ColumnStats::default();
    };
    let text_between = |min: &str, max: &str| ColumnStats {
        min: Some(text_array(min)),
        max: Some(text_array(max)),
        may_hold_null: min.is_empty(),
        ..ColumnStats::default()
    };
    let is_text = column.data_type == DataType::Utf8;
    match stored {
        DEFAULT_PARTITION | OLD_DEFAULT_PARTITION if is_text => text_between("", stored),
        DEFAULT_PARTITION | OLD_DEFAULT_PARTITION => ColumnStats::all_null(),
        _ if config.url_encode => {
            typed(&unescape(stored), &column.data_type).map(ColumnStats::constant).unwrap_or_default()
        }
        // A writer's settings can differ from the table's, and old tables do not record them.
        _ if stored.contains(['%', '=']) => ColumnStats::default(),
        // A slash at the end of a value leaves no trace in the path.
        _ if is_text => text_between(stored, &format!("{stored}/")),
        _ => typed(stored, &column.data_type).map(ColumnStats::constant).unwrap_or_default(),
    }
}

/// Whether the key generator puts the column's own text in the path.
pub(super) fn is_printed(config: &TableConfig, name: &str) -> bool {
    let generator = config.get("hoodie.table.keygenerator.class").or(config.get("hoodie.table.keygenerator.type"));
    let generator = generator.unwrap_or("SIMPLE").trim_start_matches("org.apache.hudi.keygen.").to_ascii_uppercase();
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
