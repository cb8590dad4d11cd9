//! `drawstring update` and `drawstring merge`

use std::path::PathBuf;

use drawstring::{Assignments, Filter, Operation};
use drawstring_input::{Input, InputOptions, Target, find_sources};

use super::table::TableArgs;
use super::terms::Terms;
use super::write::print_commit;
use crate::failure::{Result, Status};
use crate::terminal;

#[derive(clap::Args)]
pub struct Update {
    #[command(flatten)]
    table: TableArgs,
    /// New values as after SQL's SET, such as "price = price * 1.1, state = 'repriced'"
    #[arg(value_name = "ASSIGNMENTS")]
    assignments: String,
    /// Change only the rows for which this holds
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct Merge {
    #[command(flatten)]
    table: TableArgs,
    /// Files or folders as for `write`, or - for stdin. Their rows meet the table's by its key
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// What follows a WHEN of SQL's MERGE INTO, such as "MATCHED AND source.n = 0 THEN DELETE". The first that fits applies
    #[arg(long, value_name = "CLAUSE", default_values = ["MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *"])]
    when: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    input: InputOptions,
}

pub async fn update(args: Update) -> Result<Status> {
    let assignments = Assignments::parse(&args.assignments)?;
    let filter = args.condition.as_deref().map(Filter::parse).transpose()?;
    let table = args.table.open().await?.with(args.terms.options()?);
    let status =
        print_commit(&terminal::while_showing("updating", table.update(assignments, filter)).await?, args.json);
    table.wait_for_services().await;
    status
}

pub async fn merge(args: Merge) -> Result<Status> {
    let clauses = drawstring::Merge::parse(&args.when.iter().map(|it| with_keyword(it)).collect::<Vec<_>>().join(" "))?;
    let table = args.table.open().await?.with(args.terms.options()?);
    let target = Target {
        also_needed: Vec::new(),
        clauses: Some(args.when.join(" ")),
        ..Target::of(&table, Operation::PartialUpsert).await?
    };
    let input = Input::survey(&find_sources(&args.inputs, &args.input)?, &args.input, &target)?;
    let status =
        print_commit(&terminal::while_showing("merging", table.merge(&clauses, input.stream())).await?, args.json);
    table.wait_for_services().await;
    status
}

fn with_keyword(clause: &str) -> String {
    let has_it = clause.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("WHEN"));
    if has_it { clause.to_owned() } else { format!("WHEN {clause}") }
}
