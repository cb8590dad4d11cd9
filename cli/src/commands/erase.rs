//! `drawstring erase`

use drawstring::Filter;

use super::services::Common;
use crate::failure::{Result, Status};
use crate::output::{print_json, print_line};
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// The rows to erase. The table's history ends, so nothing brings them back
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: String,
}

pub async fn run(Args { common: args, condition }: Args) -> Result<Status> {
    let (filter, table) = (Filter::parse(&condition)?, args.table.open().await?);
    let work = async { if args.dry_run { table.preview_erase(filter).await } else { table.erase(filter).await } };
    let erasure = terminal::while_showing("erasing", work).await?;
    if args.json {
        print_json(&serde_json::json!(erasure))?;
    } else {
        let (erased, ends) = if args.dry_run { ("that would be erased", "would end") } else { ("erased", "ends") };
        print_line(format!("rows {erased}: {}; older files {erased}: {}", erasure.rows, erasure.files.len()))?;
        erasure.history_ends.iter().try_for_each(|time| print_line(format!("the history before {time} {ends}")))?;
        erasure.left.iter().try_for_each(|place| print_line(format!("not erased: {}", printable(place))))?;
    }
    Ok(if erasure.left.is_empty() { Status::Fine } else { Status::Violation })
}
