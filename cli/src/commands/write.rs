//! `drawstring write`

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use clap::ValueEnum;
use drawstring::{Commit, ErrorKind, Filter, Operation, Options, Table, TableSpec, TableType};
use futures::TryStreamExt;
use serde_json::json;

use super::table::TableArgs;
use crate::failure::{Failure, Result, Status};
use crate::input::{self, Input, InputOptions, Source, Target};
use crate::output::{print_json, print_line, print_records};
use crate::terminal;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Op {
    Upsert,
    Insert,
    BulkInsert,
    Delete,
    InsertOverwrite,
    InsertOverwriteTable,
}

#[derive(Clone, Copy, ValueEnum)]
enum Type {
    /// Copy-on-write: a change rewrites its base file
    Cow,
    /// Merge-on-read: a change goes to a log, which compaction later merges
    Mor,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    table: TableArgs,
    /// CSV, TSV, JSON, JSON Lines, Parquet or Arrow files, folders of them, or - for stdin
    #[arg(value_name = "INPUT", required_unless_present = "condition")]
    inputs: Vec<PathBuf>,
    #[arg(long, default_value = "upsert")]
    op: Op,
    /// With --op delete, and in place of input: delete the rows for which this holds
    #[arg(long = "where", value_name = "EXPR", conflicts_with = "inputs", allow_hyphen_values = true)]
    condition: Option<String>,
    /// End with a conflict if what the write touches has changed after this completion time
    #[arg(long, value_name = "T")]
    if_unchanged_since: Option<String>,
    /// Read all input and show its columns, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// [default: cow]
    #[arg(long = "type", value_name = "TYPE", help_heading = NEW_TABLE)]
    table_type: Option<Type>,
    /// The columns that identify a record. Without them rows can only be added
    #[arg(long, value_name = "F,..", value_delimiter = ',', help_heading = NEW_TABLE)]
    key: Vec<String>,
    /// The columns that name a record's folder
    #[arg(long, value_name = "F,..", value_delimiter = ',', help_heading = NEW_TABLE)]
    partition_by: Vec<String>,
    /// The column whose greater value wins between versions of a record. Without it the later write wins
    #[arg(long, value_name = "F", help_heading = NEW_TABLE)]
    ordering: Option<String>,
    /// An Avro schema, in place of inferred types. On an existing table, the schema to evolve to
    #[arg(long, value_name = "FILE.avsc", help_heading = NEW_TABLE)]
    schema: Option<PathBuf>,
    #[command(flatten)]
    input: InputOptions,
}

const NEW_TABLE: &str = "New table";

/// The content of `--schema`.
struct GivenSchema {
    avro: String,
    columns: SchemaRef,
}

pub async fn run(mut args: Args) -> Result<Status> {
    args.input.null_missing_columns |= args.table.is_on("hoodie.write.set.null.for.missing.columns");
    if args.condition.is_some() && args.op != Op::Delete {
        return Err(Failure::input("--where goes with --op delete"));
    }
    let existing = match Table::open(&args.table.location, args.options_with_layout()?).await {
        Err(error) if error.kind() == ErrorKind::TableNotFound && args.op != Op::Delete => None,
        opened => Some(opened?),
    };
    if let (Some(table), Some(condition)) = (&existing, &args.condition) {
        let status = args.delete_where(table, Filter::parse(condition)?).await;
        table.wait_for_services().await;
        return status;
    }
    let schema = args.given_schema()?;
    let sources = input::find_sources(&args.inputs, &args.input)?;
    let mut input = args.survey(&sources, existing.as_ref(), schema.as_ref()).await?;
    if args.dry_run {
        return args.describe(&input);
    }
    let table = match existing {
        Some(table) => table,
        None => match args.create(&input, schema.as_ref()).await? {
            Some(table) => table,
            None => {
                let table = Table::open(&args.table.location, args.options_with_layout()?).await?;
                input = args.survey(&sources, Some(&table), schema.as_ref()).await?;
                table
            }
        },
    };
    let status = print_commit(&args.write(&table, &input).await?, args.json);
    table.wait_for_services().await;
    status
}

/// Says what was committed. Failing to say so does not undo it, so the status stays fine.
pub fn print_commit(commit: &Commit, as_json: bool) -> Result<Status> {
    let Commit { instant, completion, inserted, updated, deleted, replaced_file_groups: replaced, .. } = commit;
    let printed = if as_json {
        print_json(&json!({
            "instant": instant, "completed": completion, "inserted": inserted, "updated": updated, "deleted": deleted,
            "replaced_file_groups": replaced,
        }))
    } else {
        let replaced = if *replaced > 0 { format!("; file groups replaced: {replaced}") } else { String::new() };
        print_line(format!("committed {instant}: {inserted} inserted, {updated} updated, {deleted} deleted{replaced}"))
    };
    if let Err(failure) = printed {
        log::warn!("committed {instant}, but could not print the result: {failure}");
    }
    Ok(Status::Fine)
}

/// `day:TIMESTAMP` names the column `day`.
fn column_of(partition_field: &str) -> &str {
    partition_field.split(':').next().unwrap_or_default()
}

impl Args {
    /// With the layout as options, the engine refuses an existing table that has another.
    fn options_with_layout(&self) -> Result<Options> {
        let table_type =
            self.table_type.map(|it| if matches!(it, Type::Cow) { "COPY_ON_WRITE" } else { "MERGE_ON_READ" });
        let spelled =
            |field: &String| if field.contains([':', '.']) { field.clone() } else { input::legal_name(field) };
        let joined = |fields: &[String]| fields.iter().map(spelled).collect::<Vec<_>>().join(",");
        let layout = [
            ("hoodie.table.type", table_type.unwrap_or_default().to_owned()),
            ("hoodie.table.recordkey.fields", joined(&self.key)),
            ("hoodie.table.partition.fields", joined(&self.partition_by)),
            ("hoodie.table.precombine.field", joined(self.ordering.as_slice())),
        ];
        let given = layout.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(given.fold(self.table.options()?, |options, (key, value)| options.set(key, value)))
    }

    fn given_schema(&self) -> Result<Option<GivenSchema>> {
        let Some(path) = &self.schema else { return Ok(None) };
        let in_file = |error: &dyn std::fmt::Display| Failure::input(format!("{}: {error}", path.display()));
        let avro = std::fs::read_to_string(path).map_err(|error| in_file(&error))?;
        let avro = avro.trim_start_matches('\u{feff}').to_owned();
        let columns = drawstring::format::schema::avro_to_arrow(&avro).map_err(|error| in_file(&error))?;
        Ok(Some(GivenSchema { avro, columns: Arc::new(columns) }))
    }

    async fn survey(&self, sources: &[Source], table: Option<&Table>, schema: Option<&GivenSchema>) -> Result<Input> {
        let (key, partitions, ordering) = match table {
            Some(table) => (table.key_fields(), table.partition_fields(), table.ordering_fields()),
            None => (&self.key[..], &self.partition_by[..], self.ordering.as_slice()),
        };
        let is_delete = self.op == Op::Delete;
        let needed = partitions.iter().map(|field| column_of(field).to_owned()).chain(ordering.iter().cloned());
        let schema = match (schema, table) {
            (Some(given), _) => Some(given.columns.clone()),
            (None, Some(table)) => table.schema().await?,
            (None, None) => None,
        };
        let target =
            Target { schema, key: key.to_vec(), also_needed: needed.filter(|_| !is_delete).collect(), is_delete };
        let _spinner = terminal::progress("surveying the input", None);
        Input::survey(sources, &self.input, &target)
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
        input.rehearse()?;
        let folder = self.table.location.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let partition = |field: &String| field.replacen(column_of(field), &input.spelling(column_of(field)), 1);
        let mut spec = TableSpec::new(input::legal_name(folder))
            .table_type(if matches!(self.table_type, Some(Type::Mor)) {
                TableType::MergeOnRead
            } else {
                TableType::CopyOnWrite
            })
            .key(self.key.iter().map(|field| input.spelling(field)))
            .partition_by(self.partition_by.iter().map(partition));
        if let Some(field) = &self.ordering {
            spec = spec.ordering(input.spelling(field));
        }
        if let Some(schema) = schema {
            spec = spec.avro_schema(&schema.avro);
        }
        let table = match Table::create(&self.table.location, &spec, self.table.options()?).await {
            Err(error) if error.kind() == ErrorKind::TableExists => return Ok(None),
            created => created?,
        };
        if table.key_fields().is_empty() && self.op == Op::Upsert {
            log::warn!("the new table has no --key, so every write adds its rows and none can be updated");
        }
        Ok(Some(table))
    }

    async fn write(&self, table: &Table, input: &Input) -> Result<Commit> {
        let operation = match self.op {
            Op::Upsert => Operation::Upsert,
            Op::Insert => Operation::Insert,
            Op::BulkInsert => Operation::BulkInsert,
            Op::Delete => Operation::Delete,
            Op::InsertOverwrite => Operation::InsertOverwrite,
            Op::InsertOverwriteTable => Operation::InsertOverwriteTable,
        };
        let bar = terminal::progress("reading", input.rows());
        let rows = input.stream().inspect_ok(|batch| {
            bar.inc(batch.num_rows() as u64);
            if Some(bar.position()) == input.rows() {
                bar.set_message("writing");
            }
        });
        let Some(time) = &self.if_unchanged_since else { return Ok(table.write(operation, rows).await?) };
        let mut transaction = table.begin().await?;
        transaction.if_unchanged_since(time)?;
        transaction.write(operation, rows).await?;
        Ok(transaction.commit().await?)
    }

    async fn delete_where(&self, table: &Table, filter: Filter) -> Result<Status> {
        if self.dry_run {
            let rows = table.read().filter(filter).count().await?;
            let text = format!("rows that would be deleted: {rows}");
            return if self.json { print_json(&json!({"rows": rows})) } else { print_line(text) }
                .map(|()| Status::Fine);
        }
        let delete = async {
            let Some(time) = &self.if_unchanged_since else { return table.delete_where(filter).await };
            let mut transaction = table.begin().await?;
            transaction.if_unchanged_since(time)?;
            transaction.delete_where(filter).await?;
            transaction.commit().await
        };
        print_commit(&terminal::while_showing("deleting", delete).await?, self.json)
    }
}
