//! `drawstring index`

use drawstring::MetadataIndex;
use serde_json::json;

use super::table::TableArgs;
use crate::failure::{Failure, Result, Status};
use crate::output::print_records;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build an index, and those that it needs, while writers go on
    Create {
        #[command(flatten)]
        table: TableArgs,
        /// files, column_stats, partition_stats, bloom_filters, record_index, or with --column any name
        name: String,
        /// Make a secondary index of this column
        #[arg(long)]
        column: Option<String>,
        /// Make it an expression index, for Spark: identity, lower, upper, trim, ltrim, rtrim, length, year, month or day
        #[arg(long, requires = "column")]
        function: Option<String>,
    },
    /// Remove an index and those that need it; `files` removes the whole metadata table
    Drop {
        #[command(flatten)]
        table: TableArgs,
        /// As `index list` shows it
        name: String,
    },
    /// List the partitions of the metadata table
    List {
        #[command(flatten)]
        table: TableArgs,
    },
}

pub async fn run(args: Args) -> Result<Status> {
    let outcome =
        |names: Vec<String>, state: &str| names.iter().map(|name| json!({"index": name, "state": state})).collect();
    let (records, if_none): (Vec<_>, _) = match args.action {
        Action::Create { table, name, column, function } => {
            let (index, table) = (index(&name, column, function)?, table.open().await?);
            let built = terminal::while_showing("indexing", table.create_index(&index)).await?;
            (outcome(built, "built"), "The table has that index already.")
        }
        Action::Drop { table, name } => (outcome(table.open().await?.drop_index(&name).await?, "dropped"), ""),
        Action::List { table } => {
            let record = |index: drawstring::IndexInfo| {
                let state = if index.is_ready { "ready" } else { "building" };
                let mut columns = index.columns.join(",");
                if let Some(function) = index.function {
                    columns = format!("{function}({columns})");
                }
                json!({"index": index.name, "state": state, "columns": columns})
            };
            (table.open().await?.indexes().await?.into_iter().map(record).collect(), "The table has no metadata table.")
        }
    };
    print_records(&records, args.json, if_none)?;
    Ok(Status::Fine)
}

fn index(name: &str, column: Option<String>, function: Option<String>) -> Result<MetadataIndex> {
    use MetadataIndex::*;
    if let Some(column) = column {
        let without = |prefix| name.strip_prefix(prefix).unwrap_or(name).to_owned();
        return Ok(match function {
            Some(function) => Expression { name: without("expr_index_"), function, column },
            None => Secondary { name: without("secondary_index_"), column },
        });
    }
    let built_in = [Files, ColumnStats, PartitionStats, BloomFilters, Record];
    let names = built_in.each_ref().map(MetadataIndex::partition).join(", ");
    let found = built_in.into_iter().find(|index| index.partition() == name.replace('-', "_"));
    found.ok_or_else(|| Failure::input(format!("{name:?} is none of {names}; a secondary index needs --column")))
}
