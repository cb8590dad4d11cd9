//! `drawstring files`

use drawstring::{FileGroup, FileSlice};
use serde_json::{Value, json};

use super::table::TableArgs;
use crate::failure::{Result, Status};
use crate::output::print_records;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// Show only the slices that a query reads, without older and replaced ones
    #[arg(long)]
    current: bool,
    /// Show the files as of an instant, or a date and time
    #[arg(long, value_name = "T")]
    as_of: Option<String>,
    /// Show only this partition
    #[arg(long, value_name = "PATH")]
    partition: Option<String>,
    /// Print JSON, with the path of every file
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<Status> {
    let groups = args.table.open().await?.file_groups(args.as_of.as_deref()).await?;
    let mut records = Vec::new();
    for group in groups.iter().filter(|group| args.partition.as_ref().is_none_or(|path| *path == group.partition)) {
        let slices = if args.current { group.current.as_slice() } else { &group.slices };
        records.extend(slices.iter().map(|slice| record(group, slice, args.json)));
    }
    print_records(&records, args.json, "The table has no such files.")?;
    Ok(Status::Fine)
}

fn record(group: &FileGroup, slice: &FileSlice, with_paths: bool) -> Value {
    let state = match &group.current {
        _ if group.replaced_by.is_some() => "replaced",
        _ if slice.files().any(|file| !file.present) => "missing",
        Some(current) if slice.base_time >= current.base_time => "current",
        _ => "older",
    };
    let mut record = json!({
        "partition": slice.partition,
        "file_id": slice.file_id,
        "base_time": slice.base_time,
        "state": state,
        "base_bytes": slice.base.as_ref().map(|base| base.size),
        "logs": slice.logs.len(),
        "log_bytes": slice.logs.iter().map(|log| log.size).sum::<u64>(),
        "pending_compaction": group.pending_compaction,
    });
    if with_paths {
        record["base_file"] = json!(slice.base.as_ref().map(|base| &base.path));
        record["log_files"] = slice.logs.iter().map(|log| log.path.as_str()).collect();
    }
    record
}
