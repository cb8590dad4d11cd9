//! What goes to stdout: rows in each format, and reports.

mod destination;
mod rows;

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
pub use destination::Destination;
pub use rows::{OutputFormat, RowWriter};
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::terminal::printable;

/// Prints one line. Unlike `println!`, it does not panic when the reader has left.
pub fn print_line(line: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Prints a report for `--json`.
pub fn print_json(report: &impl serde::Serialize) -> Result<()> {
    print_line(serde_json::to_string_pretty(report).map_err(Failure::input)?)
}

/// Prints objects that have the same members: as a JSON array, or as a table without its empty columns.
pub fn print_records(records: &[Value], as_json: bool, if_none: &str) -> Result<()> {
    let Some(first) = records.first().and_then(Value::as_object).filter(|_| !as_json) else {
        return if as_json { print_json(&records) } else { print_line(if_none) };
    };
    let cell = |value: &Value| match value {
        Value::Null | Value::Bool(false) => String::new(),
        Value::Bool(true) => "yes".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let names: Vec<_> = first.keys().filter(|&name| records.iter().any(|it| !cell(&it[name]).is_empty())).collect();
    let numeric: Vec<_> = (0..names.len()).filter(|&at| records.iter().any(|it| it[names[at]].is_number())).collect();
    print_line(grid(&names, &numeric, records.iter().map(|it| names.iter().map(|&name| cell(&it[name])).collect())))
}

/// Lays out rows in aligned columns, with the columns at `numeric` set to the right.
pub fn grid<H: AsRef<str>>(header: &[H], numeric: &[usize], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header.iter().map(|name| printable(name.as_ref())));
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for &position in numeric {
        if let Some(column) = table.column_mut(position) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.to_string()
}
