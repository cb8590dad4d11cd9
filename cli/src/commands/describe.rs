//! `drawstring describe`

use drawstring::{Description, Origin};
use drawstring_input::type_name;
use serde_json::{Value, json};

use super::table::TableArgs;
use crate::failure::{Result, Status};
use crate::output::{print_json, print_line, print_records};
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// Also list the settings that have their defaults
    #[arg(long)]
    all: bool,
    /// Print JSON, with every setting
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<Status> {
    let described = args.table.open().await?.describe().await?;
    let fields = described.schema.iter().flat_map(|schema| schema.fields());
    let columns: Vec<Value> = fields
        .map(|it| json!({"column": it.name(), "type": type_name(it.data_type()), "nullable": it.is_nullable()}))
        .collect();
    if args.json {
        let mut report = json!(described);
        report["schema"] = columns.into();
        return print_json(&report).map(|()| Status::Fine);
    }
    print_summary(&described)?;
    let settings = described.settings.iter().filter(|setting| args.all || setting.origin != Origin::Default);
    for (records, if_none) in [
        (columns, "The table has no columns yet."),
        (described.pending.iter().map(|work| json!(work)).collect(), "No work is pending."),
        (settings.map(|setting| json!(setting)).collect(), "Every setting has its default."),
    ] {
        print_line("")?;
        print_records(&records, false, if_none)?;
    }
    for notice in &described.notices {
        print_line("")?;
        format!("note: {notice}").lines().try_for_each(|line| print_line(printable(line)))?;
    }
    Ok(Status::Fine)
}

fn print_summary(table: &Description) -> Result<()> {
    let list = |names: &[String]| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let bytes = indicatif::HumanBytes;
    let lines = [
        ("table", format!("{} at {}", table.name, table.location)),
        ("type", format!("{}, version {}", table.table_type, table.version)),
        ("key", list(&table.key)),
        ("partition by", list(&table.partition_by)),
        ("ordering", list(&table.ordering)),
        ("merge rule", table.merge_rule.clone()),
        ("partitions", table.partitions.to_string()),
        ("file groups", format!("{}, with {} of base files", table.file_groups, bytes(table.base_bytes))),
        ("logs", format!("{}, with {}", table.log_files, bytes(table.log_bytes))),
        ("older files", bytes(table.older_bytes).to_string()),
        ("active commits", table.active_commits.to_string()),
    ];
    let source = table.source.clone().map(|folder| ("source", folder));
    lines
        .into_iter()
        .chain(source)
        .try_for_each(|(label, value)| print_line(format!("{label:<16}{}", printable(&value))))
}
