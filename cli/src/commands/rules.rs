//! `drawstring rules`

use drawstring_sim::Rule;
use serde_json::json;

use crate::failure::{Result, Status};
use crate::output::{print_json, print_line};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    if args.json {
        let rules = Rule::ALL.iter().map(|rule| json!({"name": rule.name(), "summary": rule.summary()}));
        print_json(&rules.collect::<Vec<_>>())?;
    } else {
        let width = Rule::ALL.iter().map(|rule| rule.name().len()).max().unwrap_or(0);
        Rule::ALL.iter().try_for_each(|rule| print_line(format_args!("{rule:width$}  {}", rule.summary())))?;
    }
    Ok(Status::Fine)
}
