//! `drawstring upgrade`

use drawstring::UpgradeStep;
use serde_json::json;

use super::table::TableArgs;
use crate::failure::{Result, Status};
use crate::output::{print_json, print_line};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// The table version: 6 for Hudi 0.14 and 0.15, 8 for Hudi 1.0, or 9 for Hudi 1.1 and later
    #[arg(long, value_name = "N")]
    to: u32,
    /// Show what a run would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<Status> {
    let table = args.table.open().await?;
    let steps = match args.dry_run {
        true => table.preview_upgrade(args.to).await?,
        false => terminal::while_showing("upgrading", table.upgrade(args.to)).await?,
    };
    if steps.iter().any(|step| step.from.min(step.to) <= 6 && step.from.max(step.to) > 6) {
        log::warn!("in the new version, time travel and checkpoints do not reach commits that were archived before");
    }
    if args.json {
        let record = |it: &UpgradeStep| json!({"from": it.from, "to": it.to, "compacted_slices": it.compacted_slices});
        print_json(&steps.iter().map(record).collect::<Vec<_>>())?;
        return Ok(Status::Fine);
    }
    if steps.is_empty() {
        print_line(format!("the table has version {}", args.to))?;
    }
    for UpgradeStep { from, to, compacted_slices, .. } in steps {
        let verb = if args.dry_run { "would go" } else { "went" };
        let compaction = match compacted_slices {
            0 => String::new(),
            1 => ", after a compaction of 1 file slice".to_owned(),
            many => format!(", after a compaction of {many} file slices"),
        };
        print_line(format!("the table {verb} from version {from} to {to}{compaction}"))?;
    }
    Ok(Status::Fine)
}
