//! What a schema demands of values beyond their Arrow type. Avro's encoder would notice in a log, and Parquet's not.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Decimal128Type, Schema};

use crate::config::DEBEZIUM_OPERATION;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::schema::untyped::ITEMS;
use crate::format::schema::{AvroType, IS_DELETED};
use crate::keys::column_at;
use crate::spool::batch_bytes;

/// A row is never split, and several are joined into arrays with 32-bit offsets.
const ROW_BYTES_MAX: usize = 256 << 20;

/// The symbols of each enum of a schema, by its path.
#[derive(Clone, Default)]
pub(super) struct Symbols(BTreeMap<String, Arc<[String]>>);

impl Symbols {
    pub fn of(avro: &str) -> Result<Self> {
        let mut symbols = Self::default();
        if avro.contains("\"enum\"") {
            AvroType::parse(avro)?.fields()?.iter().for_each(|(name, kind)| symbols.add(name.clone(), kind));
        }
        Ok(symbols)
    }

    fn add(&mut self, path: String, kind: &AvroType) {
        match kind.without_null().0 {
            AvroType::Enum(symbols) => _ = self.0.insert(path, symbols.clone()),
            AvroType::Array(items) | AvroType::Map(items) => self.add(path + ITEMS, items),
            AvroType::Record(fields) => fields.iter().for_each(|(name, kind)| self.add(format!("{path}.{name}"), kind)),
            AvroType::Leaf(..) | AvroType::Union(_) => {}
        }
    }

    fn are_below(&self, path: &str) -> bool {
        self.0.keys().any(|below| below.starts_with(path))
    }
}

/// Refuses text that is no symbol of its enum, a decimal with more digits than its type, and a row that is too large.
pub(super) fn check(rows: &RecordBatch, symbols: &Symbols) -> Result<()> {
    let is_too_large = |rows: &RecordBatch| batch_bytes(rows) > ROW_BYTES_MAX;
    if is_too_large(rows) && (0..rows.num_rows()).any(|row| is_too_large(&rows.slice(row, 1))) {
        return Err(Error::invalid(format!("a row is larger than {} MiB", ROW_BYTES_MAX >> 20)));
    }
    let mut columns = rows.schema_ref().fields().iter().zip(rows.columns());
    columns.try_for_each(|(field, column)| check_column(column, field.name(), symbols))
}

fn has_decimal(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| has_decimal(field.data_type())),
        DataType::List(item) | DataType::Map(item, _) => has_decimal(item.data_type()),
        leaf => matches!(leaf, DataType::Decimal128(..)),
    }
}

fn check_column(column: &ArrayRef, path: &str, symbols: &Symbols) -> Result<()> {
    if !has_decimal(column.data_type()) && !symbols.are_below(path) {
        return Ok(());
    }
    let refused = |problem: &dyn std::fmt::Display| Error::invalid(format!("column `{path}`: {problem}"));
    // What lies beneath a null is no value.
    let present = match column.nulls().filter(|_| column.data_type().is_nested()) {
        Some(nulls) => filter(column, &BooleanArray::from(nulls.inner().clone())).map_err(|error| refused(&error))?,
        None => column.clone(),
    };
    let check_items = |items: &ArrayRef, offsets: &[i32]| {
        let [start, end] = [offsets[0], offsets[offsets.len() - 1]].map(|offset| offset as usize);
        check_column(&items.slice(start, end - start), &format!("{path}{ITEMS}"), symbols)
    };
    match (present.data_type(), symbols.0.get(path)) {
        (DataType::Struct(fields), _) => fields
            .iter()
            .zip(present.as_struct().columns())
            .try_for_each(|(field, column)| check_column(column, &format!("{path}.{}", field.name()), symbols)),
        (DataType::List(_), _) => check_items(present.as_list::<i32>().values(), present.as_list::<i32>().offsets()),
        (DataType::Map(..), _) => check_items(present.as_map().values(), present.as_map().offsets()),
        (&DataType::Decimal128(precision, _), _) => {
            let decimals = present.as_primitive::<Decimal128Type>();
            decimals.validate_decimal_precision(precision).map_err(|error| refused(&error))
        }
        (DataType::Utf8, Some(known)) => {
            let mut texts = present.as_string::<i32>().iter().flatten();
            let unknown = texts.find(|text| !known.iter().any(|symbol| symbol == text));
            unknown.map_or(Ok(()), |text| Err(refused(&format!("{text:?} is none of {}", known.join(", ")))))
        }
        _ => Ok(()),
    }
}

/// Refuses a schema whose columns cannot play the parts that the merge rule gives them.
pub(super) fn check_special_columns(context: &Context, schema: &Schema, is_first: bool) -> Result<()> {
    if schema.field_with_name(IS_DELETED).is_ok_and(|field| field.data_type() != &DataType::Boolean) {
        return Err(Error::invalid(format!("column `{IS_DELETED}` must be a boolean")));
    }
    let (rule, no_rows) = (&context.config.rule, RecordBatch::new_empty(Arc::new(schema.clone())));
    // Debezium names the operation of every event, so without the column deletes would pass for rows.
    if is_first && rule.marker_column() == Some(DEBEZIUM_OPERATION) {
        column_at(&no_rows, DEBEZIUM_OPERATION).map_err(|error| error.context("the column that marks deletes"))?;
    }
    for field in rule.ordering_in_write.iter().filter(|_| is_first) {
        let column = column_at(&no_rows, field).map_err(|error| error.context("the ordering field"))?;
        if column.data_type().is_nested() {
            return Err(Error::invalid(format!("the ordering field `{field}` must hold single values")));
        }
        if rule.ranking.is_binlog_position && !column.data_type().is_string() {
            return Err(Error::invalid(format!("the ordering field `{field}` must be text, such as 000003.154")));
        }
    }
    Ok(())
}
