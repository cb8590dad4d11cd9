//! `drawstring bootstrap`

use drawstring::Table;

use super::layout::Layout;
use super::table::TableArgs;
use super::write::{print_commit, warn_if_keyless};
use crate::failure::{Result, Status};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// The path or URL of a folder of Parquet files, which must stay there unchanged
    source: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    layout: Layout,
}

pub async fn run(args: Args) -> Result<Status> {
    let spec = args.layout.spec(&args.table, str::to_owned, args.layout.given_schema()?.as_ref());
    let bootstrap = Table::bootstrap(&args.table.location, &args.source, &spec, args.table.options()?);
    let (table, commit) = terminal::while_showing("bootstrapping", bootstrap).await?;
    warn_if_keyless(&table);
    print_commit(&commit, args.json)
}
