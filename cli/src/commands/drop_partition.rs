//! `drawstring drop-partition`

use serde_json::json;

use super::table::TableArgs;
use super::terms::Terms;
use super::write::print_commit;
use crate::failure::{Result, Status};
use crate::output::print_records;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// Partition paths as `files` shows them, such as 2024/03 or city=Oslo
    #[arg(value_name = "PARTITION", required = true)]
    partitions: Vec<String>,
    /// List the file groups that would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    terms: Terms,
}

pub async fn run(args: Args) -> Result<Status> {
    let table = args.table.open().await?.with(args.terms.options()?);
    let paths: Vec<&str> = args.partitions.iter().map(|path| path.trim_end_matches('/')).collect();
    if !args.dry_run {
        let commit = table.drop_partitions(paths).await?;
        table.wait_for_services().await;
        if commit.replaced_file_groups == 0 {
            log::warn!("no such partition held any file; `drawstring files` shows their paths");
        }
        return print_commit(&commit, args.json);
    }
    let groups = table.file_groups(None).await?;
    let slices = groups.iter().filter_map(|group| group.current.as_ref());
    let records: Vec<_> = slices
        .filter(|slice| paths.contains(&slice.partition.as_str()))
        .map(|slice| json!({"partition": slice.partition, "file_id": slice.file_id, "bytes": slice.size()}))
        .collect();
    print_records(&records, args.json, "No such partition holds any file.")?;
    Ok(Status::Fine)
}
