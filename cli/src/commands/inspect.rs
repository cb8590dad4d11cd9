//! `drawstring inspect`

use std::path::PathBuf;

use serde_json::Value;

use crate::failure::{Failure, Result, Status};
use crate::output::{print_json, print_line};
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    /// An instant, log, base, HFile, history or properties file on local disk
    file: PathBuf,
    /// How many records to show of each block or file
    #[arg(long, value_name = "N", default_value_t = 10)]
    records: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    let name = args.file.display().to_string();
    let bytes =
        std::fs::read(&args.file).map_err(|error| Failure::input(format!("{name}: cannot be read: {error}")))?;
    let report = drawstring::inspect_records(&name, bytes.into(), args.records)?;
    if args.json {
        print_json(&report)?;
    } else {
        print_outline(&report, 0)?;
    }
    let damage = report["blocks"].as_array().into_iter().flatten().find_map(|block| block["error"].as_str());
    damage.map_or(Ok(Status::Fine), |error| Err(Failure::new(Status::Storage, error).context(name)))
}

/// Prints an object's members or an array's items one a line, and below each whatever is too long for its line.
fn print_outline(value: &Value, indent: usize) -> Result<()> {
    const INLINE_CHARS: usize = 80;
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, member)| (format!("{key}:"), member)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (format!("[{index}]"), item)).collect(),
        _ => Vec::new(),
    };
    for (label, entry) in entries.into_iter().filter(|(_, entry)| value.is_array() || !entry.is_null()) {
        let text = entry.as_str().map_or_else(|| entry.to_string(), str::to_owned);
        if (entry.is_object() || entry.is_array()) && text.len() > INLINE_CHARS {
            print_line(format_args!("{:indent$}{}", "", printable(&label)))?;
            print_outline(entry, indent + 2)?;
        } else {
            print_line(format_args!("{:indent$}{} {}", "", printable(&label), printable(&text)))?;
        }
    }
    Ok(())
}
