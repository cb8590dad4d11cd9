//! Debezium sends a placeholder for a long value that an update has not changed. It must never replace that value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};

use super::debezium::{DELETE, OPERATION};
use super::{Shape, Stop};
use crate::invalid;

pub const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// How bytes come in JSON without a schema.
const IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

fn is_placeholder(column: &dyn Array, row: usize) -> bool {
    let list = column.as_list_opt::<i32>().filter(|list| list.value_length(row) == 1);
    column.is_valid(row)
        && (column.as_string_opt::<i32>().is_some_and(|texts| texts.value(row) == PLACEHOLDER)
            || column.as_binary_opt::<i32>().is_some_and(|bytes| bytes.value(row) == PLACEHOLDER.as_bytes())
            || list.is_some_and(|list| is_placeholder(&list.value(row), 0)))
}

fn without_base64(column: &ArrayRef) -> ArrayRef {
    let Some(texts) = column.as_string_opt::<i32>().filter(|it| it.iter().any(|text| text == Some(IN_BASE64))) else {
        return column.clone();
    };
    Arc::new(StringArray::from_iter(texts.iter().map(|it| if it == Some(IN_BASE64) { Some(PLACEHOLDER) } else { it })))
}

/// The events, unless one has a placeholder that the table would store.
pub fn checked(events: RecordBatch, shape: &Shape) -> Result<RecordBatch, Stop> {
    if !shape.replaces_rows {
        return Ok(events);
    }
    let columns = events.columns().iter().map(without_base64).collect();
    let (events, mut faults) = (RecordBatch::try_new(events.schema(), columns).map_err(invalid)?, Vec::new());
    let operations = events[OPERATION].as_string::<i32>();
    for (field, column) in events.schema_ref().fields().iter().zip(events.columns()) {
        if shape.keeps_unavailable && !field.data_type().is_nested() {
            continue;
        }
        let rows =
            (0..events.num_rows()).filter(|row| is_placeholder(column, *row) && operations.value(*row) != DELETE);
        let reason = format!(
            "the database left out the unchanged value of `{}`, which this table cannot keep; set REPLICA IDENTITY \
             FULL at the source, or let `ingest` create the table without --ordering",
            field.name()
        );
        faults.extend(rows.map(|row| (row, reason.clone())));
    }
    Stop::unless_none(faults).map(|()| events)
}
