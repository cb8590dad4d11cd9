//! `drawstring repair`

use super::services::Common;
use crate::failure::{Result, Status};
use crate::output::{print_json, print_line};
use crate::terminal::{self, printable};

pub async fn run(args: Common) -> Result<Status> {
    let table = args.table.open().await?;
    let work = async { if args.dry_run { table.preview_repair().await } else { table.repair().await } };
    let remedies = terminal::while_showing("repairing", work).await?;
    if args.json {
        return print_json(&serde_json::json!(remedies)).map(|()| Status::Fine);
    }
    for remedy in &remedies {
        print_line(printable(&remedy.fault))?;
        print_line(format!("  remedy: {}", printable(&remedy.action)))?;
        remedy.files.iter().try_for_each(|file| print_line(format!("  set aside: {}", printable(file))))?;
    }
    print_line(match (remedies.is_empty(), args.dry_run) {
        (true, _) => "Nothing needs repair.",
        (false, true) => "Nothing was changed.",
        _ if remedies.iter().all(|remedy| remedy.files.is_empty()) => "Repaired.",
        (false, false) => "Repaired. Files that were set aside are in .hoodie/.drawstring/set-aside.",
    })?;
    Ok(Status::Fine)
}
