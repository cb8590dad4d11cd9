//! `drawstring write`

use std::path::PathBuf;

use clap::ValueEnum;
use drawstring::{Commit, ErrorKind, Filter, Operation, Table};
use drawstring_input::{self as input, Input, InputOptions, Source, Target};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::layout::{GivenSchema, Layout, target_of};
use super::table::TableArgs;
use super::terms::{QuarantineArgs, Terms};
use crate::failure::{Failure, Result, Status};
use crate::output::{print_json, print_line, print_records};
use crate::terminal;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Op {
    /// Replace the row of a key that the table has, and add the others
    Upsert,
    /// Add the rows without looking their keys up
    Insert,
    /// The same, into new files only
    BulkInsert,
    /// Delete the keys of the rows, or the rows of --where
    Delete,
    /// Replace the partitions that the rows fall into
    InsertOverwrite,
    /// Replace the whole table
    InsertOverwriteTable,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// CSV, TSV, JSON, JSON Lines, Parquet or Arrow files, folders of them, or - for stdin
    #[arg(value_name = "INPUT", required_unless_present = "condition")]
    inputs: Vec<PathBuf>,
    /// What to do with the rows [default: upsert]
    #[arg(long = "op", value_name = "OP")]
    op_flag: Option<Op>,
    #[arg(skip = Op::Upsert)]
    op: Op,
    /// Change only the columns that the input has, in a table that exists
    #[arg(long, conflicts_with_all = ["condition", "null_missing_columns"])]
    partial: bool,
    /// With --op delete, and in place of input: delete the rows for which this holds
    #[arg(long = "where", value_name = "EXPR", conflicts_with = "inputs", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Read all input and show its columns, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    quarantine: QuarantineArgs,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    input: InputOptions,
}

pub async fn run(mut args: Args) -> Result<Status> {
    args.input.null_missing_columns |= args.table.is_on("hoodie.write.set.null.for.missing.columns");
    args.layout.allow_named_types(&mut args.table, &args.input);
    args.op = args.table.operation(args.op_flag).unwrap_or(args.op);
    if args.condition.is_some() && args.op != Op::Delete {
        return Err(Failure::input("--where goes with --op delete"));
    }
    if args.partial && args.op != Op::Upsert {
        return Err(Failure::input("--partial goes with --op upsert"));
    }
    let mut existing = match args.operation() {
        Operation::Delete | Operation::PartialUpsert => Some(args.layout.open(&args.table).await?),
        _ => args.layout.find(&args.table).await?,
    };
    if let (Some(table), Some(condition)) = (&existing, &args.condition) {
        let status = args.delete_where(table, Filter::parse(condition)?).await;
        table.wait_for_services().await;
        return status;
    }
    let schema = args.layout.given_schema()?;
    let sources = input::find_sources(&args.inputs, &args.input)?;
    if let Some(table) = existing.as_mut().filter(|_| !args.dry_run) {
        *table = table.primed().await?;
    }
    let (commit, table) = loop {
        let target = args.target(existing.as_ref(), schema.as_ref()).await?;
        let input = args.survey(&sources, &target)?;
        if args.dry_run {
            return args.describe(&input);
        }
        let was_found = existing.is_some();
        let table = match existing.take() {
            Some(table) => Some(table),
            None => args.create(&input, schema.as_ref()).await?,
        };
        // Another process may have just created the table, or changed the columns that the input was fitted to.
        if let Some(table) = table {
            match args.write(&table, &input).await {
                Ok(commit) => break (commit, table),
                Err(error) if error.kind() == ErrorKind::TableExists => {}
                Err(error) if error.kind() == ErrorKind::InvalidInput && was_found => {
                    if args.target(Some(&table), schema.as_ref()).await?.schema == target.schema {
                        return Err(error.into());
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        existing = Some(args.layout.open(&args.table).await?);
    };
    let status = print_commit(&commit, args.json);
    table.wait_for_services().await;
    status
}

pub fn commit_json(commit: &Commit) -> Value {
    let Commit { committed, instant, completion, inserted, updated, deleted, replaced_file_groups: replaced, .. } =
        commit;
    json!({
        "committed": committed,
        "instant": instant, "completed": completion, "inserted": inserted, "updated": updated, "deleted": deleted,
        "replaced_file_groups": replaced, "warnings": commit.warnings,
    })
}

pub fn commit_line(commit: &Commit) -> String {
    let Commit { instant, inserted, updated, deleted, replaced_file_groups: replaced, .. } = commit;
    if !commit.committed {
        return "nothing to commit: 0 inserted, 0 updated, 0 deleted".to_owned();
    }
    let replaced = if *replaced > 0 { format!("; file groups replaced: {replaced}") } else { String::new() };
    format!("committed {instant}: {inserted} inserted, {updated} updated, {deleted} deleted{replaced}")
}

/// Says what was committed. Failing to say so does not undo it, so the status stays fine.
pub fn print_commit(commit: &Commit, as_json: bool) -> Result<Status> {
    if let Err(failure) = if as_json { print_json(&commit_json(commit)) } else { print_line(commit_line(commit)) } {
        log::warn!("committed {}, but could not print the result: {failure}", commit.instant);
    }
    Ok(Status::Fine)
}

pub fn warn_if_keyless(created: &Table) {
    if created.key_fields().is_empty() {
        log::warn!("the new table has no --key, so every write adds its rows and none can be updated");
    }
}

impl Args {
    async fn target(&self, table: Option<&Table>, schema: Option<&GivenSchema>) -> Result<Target> {
        match table {
            Some(table) => target_of(table, schema, self.operation()).await,
            None => Ok(self.layout.target(&self.table, schema)),
        }
    }

    fn survey(&self, sources: &[Source], target: &Target) -> Result<Input> {
        let _spinner = terminal::progress("surveying the input", None);
        Ok(Input::survey(sources, &self.input, target)?)
    }

    fn describe(&self, input: &Input) -> Result<Status> {
        let rows = input.count()?;
        let fields = input.schema().fields().iter();
        let columns: Vec<_> =
            fields.map(|it| json!({"column": it.name(), "type": input::type_name(it.data_type())})).collect();
        if self.json {
            print_json(&json!({"rows": rows, "columns": columns}))?;
        } else {
            print_records(&columns, false, "")?;
            print_line(format!("rows that would be written: {rows}"))?;
        }
        Ok(Status::Fine)
    }

    /// None if another process has just created the table.
    async fn create(&self, input: &Input, schema: Option<&GivenSchema>) -> Result<Option<Table>> {
        let Some(table) = self.layout.create_for(&self.table, input, schema).await? else {
            return Ok(None);
        };
        if self.op == Op::Upsert {
            warn_if_keyless(&table);
        }
        Ok(Some(table))
    }

    fn operation(&self) -> Operation {
        match self.op {
            Op::Upsert if self.partial => Operation::PartialUpsert,
            Op::Upsert => Operation::Upsert,
            Op::Insert => Operation::Insert,
            Op::BulkInsert => Operation::BulkInsert,
            Op::Delete => Operation::Delete,
            Op::InsertOverwrite => Operation::InsertOverwrite,
            Op::InsertOverwriteTable => Operation::InsertOverwriteTable,
        }
    }

    async fn write(&self, table: &Table, input: &Input) -> drawstring::Result<Commit> {
        let quarantine = self.quarantine.open()?;
        let table = table.with(quarantine.guard_write(self.terms.options()?));
        let (operation, bar) = (self.operation(), terminal::progress("reading", input.rows()));
        let rows = quarantine.guard_input(input.clone()).stream().inspect_ok(|batch| {
            bar.inc(batch.num_rows() as u64);
            if Some(bar.position()) == input.rows() {
                bar.set_message("writing");
            }
        });
        table.write(operation, rows).await
    }

    async fn delete_where(&self, table: &Table, filter: Filter) -> Result<Status> {
        if self.dry_run {
            let rows = table.read().filter(filter).count().await?;
            let text = format!("rows that would be deleted: {rows}");
            return if self.json { print_json(&json!({"rows": rows})) } else { print_line(text) }
                .map(|()| Status::Fine);
        }
        let table = table.with(self.terms.options()?);
        print_commit(&terminal::while_showing("deleting", table.delete_where(filter)).await?, self.json)
    }
}
