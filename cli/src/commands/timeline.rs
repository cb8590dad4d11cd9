//! `drawstring timeline`

use drawstring::{CommitSummary, Instant};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::table::TableArgs;
use crate::failure::{Result, Status};
use crate::output::print_records;

const READS_IN_FLIGHT: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// Leave out the archived instants
    #[arg(long)]
    active: bool,
    /// Show only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<Status> {
    let table = args.table.open().await?;
    let instants = if args.active { table.timeline().await? } else { table.history().await? };
    let shown = &instants[args.limit.map_or(0, |limit| instants.len().saturating_sub(limit))..];
    let summaries = stream::iter(shown).map(|instant| table.summary(instant)).buffered(READS_IN_FLIGHT);
    let summaries: Vec<_> = summaries.try_collect().await?;
    print_records(&shown.iter().zip(summaries).map(record).collect::<Vec<_>>(), args.json, "The timeline is empty.")?;
    Ok(Status::Fine)
}

fn record((instant, summary): (&Instant, Option<CommitSummary>)) -> Value {
    let count = |pick: fn(&CommitSummary) -> u64| summary.as_ref().map(pick);
    json!({
        "requested": instant.time,
        "completed": instant.completion,
        "action": instant.action.name(),
        "state": instant.state.to_string().to_lowercase(),
        "archived": instant.archived,
        "operation": summary.as_ref().map(|summary| &summary.operation),
        "inserted": count(|summary| summary.inserted),
        "updated": count(|summary| summary.updated),
        "deleted": count(|summary| summary.deleted),
        "files": count(|summary| summary.files),
        "bytes": count(|summary| summary.bytes),
        "metadata": summary.as_ref().map(CommitSummary::metadata).filter(|values| !values.is_empty()),
    })
}
