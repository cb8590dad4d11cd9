//! `drawstring alter`

use arrow::datatypes::DataType;
use drawstring::{Alteration, Options, Table};
use drawstring_input::{parse_column_type, type_name};

use super::table::split_pair;
use super::terms::pair;
use crate::failure::{Result, Status};
use crate::output::print_line;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    /// A path or a URL
    #[arg(value_name = "TABLE")]
    location: String,
    /// Store a setting, such as hoodie.clean.hours.retained=168
    #[arg(long, value_name = "KEY=VALUE", group = "change")]
    set: Vec<String>,
    /// Remove a stored setting
    #[arg(long, value_name = "KEY", group = "change")]
    unset: Vec<String>,
    /// Add a column, or a field at a dotted path. It is null in the rows that the table has
    #[arg(long, value_name = "NAME=TYPE", group = "change", value_parser = parse_column_type)]
    add_column: Vec<(String, DataType)>,
    /// Rename a column or field
    #[arg(long, value_name = "OLD=NEW", group = "change", value_parser = pair)]
    rename_column: Vec<(String, String)>,
    /// Remove a column or field
    #[arg(long, value_name = "NAME", group = "change")]
    drop_column: Vec<String>,
    /// Widen a column or field: string, boolean, int, long, float, double, decimal(P,S), date, timestamp or binary
    #[arg(long, value_name = "NAME=TYPE", group = "change", value_parser = parse_column_type)]
    column_type: Vec<(String, DataType)>,
}

/// What this command itself needs to reach the table. It is never stored.
fn is_for_this_run(key: &str) -> bool {
    key.starts_with("drawstring.storage.") || key == "hoodie.write.lock.wait_time_ms"
}

pub async fn run(args: Args) -> Result<Status> {
    let pairs = args.set.iter().map(|pair| split_pair(pair)).collect::<Result<Vec<_>>>()?;
    let (own, set): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|(key, _)| is_for_this_run(key));
    let (alteration, changes) = args.column_changes();
    if set.is_empty() && args.unset.is_empty() && changes.is_empty() {
        return Err(crate::failure::Failure::input("these options belong to a run, and are not stored"));
    }
    let alteration = set.iter().fold(alteration, |alteration, (key, value)| alteration.set(*key, value));
    let alteration = args.unset.iter().fold(alteration, Alteration::unset);
    let table = Table::open(&args.location, Options::from_iter(own)).await?;
    terminal::while_showing("altering", table.alter(&alteration)).await?;
    changes.iter().try_for_each(|change| print_line(printable(change)))?;
    if changes.len() > args.add_column.len() {
        log::warn!("Spark now needs hoodie.schema.on.read.enable=true to read and write this table");
    }
    set.iter().try_for_each(|(key, value)| print_line(printable(&format!("stored {key}={value}"))))?;
    args.unset.iter().try_for_each(|key| print_line(printable(&format!("removed {key}"))))?;
    Ok(Status::Fine)
}

impl Args {
    /// With a line for each. In this order, a name that one change frees can be taken by the next.
    fn column_changes(&self) -> (Alteration, Vec<String>) {
        let (mut all, mut lines) = (Alteration::new(), Vec::new());
        for name in &self.drop_column {
            all = all.drop_column(name);
            lines.push(format!("dropped {name}"));
        }
        for (old, new) in &self.rename_column {
            all = all.rename_column(old, new);
            lines.push(format!("renamed {old} to {new}"));
        }
        for (name, data_type) in &self.column_type {
            all = all.column_type(name, data_type.clone());
            lines.push(format!("{name} is now {}", type_name(data_type)));
        }
        for (name, data_type) in &self.add_column {
            all = all.add_column(name, data_type.clone());
            lines.push(format!("added {name} as {}", type_name(data_type)));
        }
        (all, lines)
    }
}
