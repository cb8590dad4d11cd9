//! Findings about the columns of a live file against the schemas that readers take from commits.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use drawstring::format::schema::{is_meta_column, type_name};
use drawstring::format::schema_history::LATEST_SCHEMA;
use drawstring_model::Time;
use drawstring_model::stored::{Action, Name};

use super::commits::Commit;
use super::{Audit, Cause, Faults};

/// The members of a struct, or the one that stands for the items of a list or the values of a map.
fn members(kind: &DataType) -> Option<Fields> {
    let unnamed = |item: &Field| Fields::from(vec![item.clone().with_name("element")]);
    match kind {
        DataType::Struct(fields) => Some(fields.clone()),
        DataType::List(item) => Some(unnamed(item)),
        DataType::Map(entries, _) => members(entries.data_type())?.last().map(|value| unnamed(value)),
        _ => None,
    }
}

fn find<'a>(fields: &'a Fields, name: &str) -> Option<&'a Field> {
    fields.iter().find(|field| field.name().eq_ignore_ascii_case(name)).map(AsRef::as_ref)
}

/// The dotted path of a stored column that `known` lacks.
fn unknown_column(stored: &Fields, known: &Fields) -> Option<String> {
    stored.iter().filter(|field| !is_meta_column(field.name())).find_map(|field| {
        let Some(other) = find(known, field.name()) else { return Some(field.name().clone()) };
        let inner = unknown_column(&members(field.data_type())?, &members(other.data_type())?)?;
        Some(format!("{}.{inner}", field.name()))
    })
}

/// The conversions of `docs/format/schemas.md`, and the forms that one type has in Parquet.
fn is_readable(stored: &DataType, wanted: &DataType) -> bool {
    use DataType::*;
    let digits = |kind: &DataType| match *kind {
        Decimal128(precision, scale) | Decimal256(precision, scale) => Some((precision as i16 - scale as i16, scale)),
        _ => None,
    };
    if let Some((stored, wanted)) = digits(stored).zip(digits(wanted)) {
        return stored.0 <= wanted.0 && stored.1 <= wanted.1;
    }
    match (stored, wanted) {
        (Null, _) | (Int8 | Int16, Int32) | (Int8 | Int16 | Int32, Int64) | (Float32, Float64) => true,
        (Int32 | Int64, Float32 | Float64) | (Int32 | Int64 | Float32 | Float64 | Utf8, Decimal128(..)) => true,
        (Int32 | Int64 | Float32 | Float64 | Decimal128(..) | Date32 | Binary, Utf8) | (Utf8, Binary | Date32) => true,
        // Hudi before 1.1 stored milliseconds under the name of microseconds, and dropped the type of a local time.
        (Timestamp(..), Timestamp(..) | Int64) | (Int64, Timestamp(_, None)) => true,
        (Struct(_), Struct(_)) | (List(_), List(_)) | (Map(..), Map(..)) => true,
        _ => stored == wanted,
    }
}

/// What of `stored` cannot be read as `wanted`.
fn unreadable_column(stored: &Fields, wanted: &Fields) -> Option<String> {
    stored.iter().filter(|field| !is_meta_column(field.name())).find_map(|field| {
        let (own, other) = (field.data_type(), find(wanted, field.name())?.data_type());
        if !is_readable(own, other) {
            return Some(format!("{} as {}, and not as {}", field.name(), type_name(own), type_name(other)));
        }
        Some(format!("{}.{}", field.name(), unreadable_column(&members(own)?, &members(other)?)?))
    })
}

impl Audit<'_> {
    /// The newest active write that has a schema, which is the table's.
    pub(super) fn schema_commit(&self) -> Option<&Commit> {
        let writes = self.table.timeline.commits().rev().filter(|commit| commit.action == Action::Write);
        writes.filter_map(|write| self.commits.get(&write.requested)).find(|commit| commit.schema.is_some())
    }

    /// `stored` are the columns of a base file, or of one of the log's blocks, that `instant` wrote.
    pub(super) fn check_columns(
        &self,
        name: &Name,
        instant: Time,
        stored: &Schema,
        is_partial: bool,
        faults: &mut Faults,
    ) {
        let is_write = self.table.timeline.get(instant).is_some_and(|instant| instant.action == Action::Write);
        if let Some(own) = self.commits.get(&instant).and_then(|commit| commit.schema.as_ref()).filter(|_| is_write) {
            let hidden = unknown_column(stored.fields(), own.fields());
            let why = hidden.map(|column| format!("has the column {column}, which the schema of its commit lacks"));
            faults.add(Cause::ColumnNotInSchema, why);
            let why = unreadable_column(stored.fields(), own.fields());
            faults.add(Cause::WrongColumnType, why.map(|why| format!("stores {why}, which its commit says")));
            let is_needed = |field: &&String| find(own.fields(), field).is_some() && name.is_log() && !is_partial;
            let mut ordering = self.settings.ordering_fields.iter().filter(is_needed);
            let absent = ordering.find(|field| find(stored.fields(), field).is_none());
            faults.add(Cause::WrongBlock, absent.map(|field| format!("has whole records without the field {field}")));
        }
        // With a schema history, a name may have gone from one column to another.
        let newest = self.schema_commit().filter(|commit| !commit.metadata.extra_metadata.contains_key(LATEST_SCHEMA));
        if let Some(schema) = newest.and_then(|commit| commit.schema.as_ref()) {
            let why = unreadable_column(stored.fields(), schema.fields());
            faults.add(Cause::WrongColumnType, why.map(|why| format!("stores {why}, which the table's schema says")));
        }
    }
}
