//! Writes a stream of batches in one of the output formats.

use std::fmt::Display;
use std::io::Write;
use std::mem::take;
use std::path::Path;

use arrow::array::{Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use clap::ValueEnum;
use drawstring::format::printer::{Json, texts};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{Destination, grid};
use crate::failure::{Failure, Result};
use crate::terminal::printable;

/// A table's columns are aligned over this many rows at a time, which bounds its memory.
const PAGE_ROWS: usize = 1000;
const ROW_GROUP_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    /// Aligned columns, for people
    Table,
    /// Comma-separated values with a header
    Csv,
    /// The same with tabs
    Tsv,
    /// One JSON object a line
    Jsonl,
    /// One Parquet file
    Parquet,
    /// An Arrow IPC stream
    Arrow,
}

impl OutputFormat {
    /// The format that was asked for, or else the one that the file's extension names.
    pub fn chosen(asked: Option<Self>, file: Option<&Path>) -> Self {
        asked.or_else(|| Self::of_path(file?)).unwrap_or(Self::Table)
    }

    fn of_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "jsonl" | "ndjson" | "json" => Self::Jsonl,
            "parquet" => Self::Parquet,
            "arrow" | "feather" => Self::Arrow,
            _ => return None,
        })
    }
}

/// The binary writers fill a buffer, so that only `RowWriter` meets the destination's errors.
enum Sink {
    Table { page: Vec<Vec<String>>, pages: usize },
    Delimited(char),
    Jsonl,
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    ArrowFile(Box<FileWriter<Vec<u8>>>),
    ArrowStream(Box<StreamWriter<Vec<u8>>>),
}

pub struct RowWriter {
    sink: Sink,
    schema: SchemaRef,
    out: Destination,
}

fn unwritable(error: impl Display) -> Failure {
    Failure::input(format!("the rows cannot be written in this format: {error}"))
}

/// Quotes whatever `write` would read differently without: empty text is not a null, and outer spaces count.
fn push_csv_field(text: &str, out: &mut String) {
    let is_plain = !text.is_empty() && text.trim_ascii() == text && !text.starts_with("```");
    if is_plain && !text.bytes().any(|byte| b",\t\"\r\n".contains(&byte)) {
        out.push_str(text);
    } else {
        out.extend(["\"", &text.replace('"', "\"\""), "\""]);
    }
}

impl RowWriter {
    pub fn new(format: OutputFormat, schema: SchemaRef, mut out: Destination) -> Result<Self> {
        let sink = match format {
            OutputFormat::Table => Sink::Table { page: Vec::new(), pages: 0 },
            OutputFormat::Jsonl => Sink::Jsonl,
            OutputFormat::Csv | OutputFormat::Tsv => {
                let (mut header, delimiter) = (String::new(), if format == OutputFormat::Csv { ',' } else { '\t' });
                for field in schema.fields() {
                    push_csv_field(&printable(field.name()), &mut header);
                    header.push(delimiter);
                }
                header.pop();
                writeln!(out, "{header}")?;
                Sink::Delimited(delimiter)
            }
            _ if out.is_terminal() => {
                return Err(Failure::input("this format is binary; pass --output FILE, or use a pipe"));
            }
            OutputFormat::Parquet => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Sink::Parquet(
                    ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties)).map_err(unwritable)?.into(),
                )
            }
            OutputFormat::Arrow if matches!(out, Destination::Pending(..)) => {
                Sink::ArrowFile(FileWriter::try_new(Vec::new(), &schema).map_err(unwritable)?.into())
            }
            OutputFormat::Arrow => {
                Sink::ArrowStream(StreamWriter::try_new(Vec::new(), &schema).map_err(unwritable)?.into())
            }
        };
        Ok(Self { sink, schema, out })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns =
            || batch.columns().iter().map(|array| texts(array).map_err(unwritable)).collect::<Result<Vec<_>>>();
        let bytes = match &mut self.sink {
            Sink::Table { .. } => return self.write_table(&columns()?, batch.num_rows()),
            Sink::Delimited(delimiter) => {
                csv_lines(&columns()?, batch.num_rows(), *delimiter, self.out.is_terminal()).into_bytes()
            }
            Sink::Jsonl => json_lines(batch, self.out.is_terminal())?.into_bytes(),
            Sink::Parquet(writer) => {
                writer.write(batch).map_err(unwritable)?;
                if writer.memory_size() > ROW_GROUP_BYTES {
                    writer.flush().map_err(unwritable)?;
                }
                take(writer.inner_mut())
            }
            Sink::ArrowFile(writer) => writer.write(batch).map(|()| take(writer.get_mut())).map_err(unwritable)?,
            Sink::ArrowStream(writer) => writer.write(batch).map(|()| take(writer.get_mut())).map_err(unwritable)?,
        };
        Ok(self.out.write_all(&bytes)?)
    }

    fn write_table(&mut self, columns: &[StringArray], rows: usize) -> Result<()> {
        for row in 0..rows {
            let cell = |column: &StringArray| if column.is_null(row) { "NULL" } else { column.value(row) }.to_owned();
            if let Sink::Table { page, .. } = &mut self.sink {
                page.push(columns.iter().map(cell).collect());
                if page.len() == PAGE_ROWS {
                    self.flush()?;
                }
            }
        }
        Ok(())
    }

    /// Shows what has been written so far, for a reader that is waiting.
    pub fn flush(&mut self) -> Result<()> {
        if let Sink::Table { page, pages } = &mut self.sink
            && (!page.is_empty() || *pages == 0)
        {
            let fields = self.schema.fields();
            let names: Vec<_> = fields.iter().map(|field| field.name()).collect();
            let numeric: Vec<_> = (0..fields.len()).filter(|&at| fields[at].data_type().is_numeric()).collect();
            let gap = if *pages > 0 { "\n" } else { "" };
            *pages += 1;
            writeln!(self.out, "{gap}{}", grid(&names, &numeric, page.drain(..)))?;
        }
        Ok(self.out.flush()?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let ending = match self.sink {
            Sink::Table { .. } | Sink::Delimited(_) | Sink::Jsonl => Vec::new(),
            Sink::Parquet(writer) => writer.into_inner().map_err(unwritable)?,
            Sink::ArrowFile(writer) => writer.into_inner().map_err(unwritable)?,
            Sink::ArrowStream(writer) => writer.into_inner().map_err(unwritable)?,
        };
        self.out.write_all(&ending)?;
        Ok(self.out.finish()?)
    }
}

fn csv_lines(columns: &[StringArray], rows: usize, delimiter: char, is_terminal: bool) -> String {
    let mut lines = String::new();
    for row in 0..rows {
        for (position, column) in columns.iter().enumerate() {
            if position > 0 {
                lines.push(delimiter);
            }
            if column.is_valid(row) {
                let text = column.value(row);
                push_csv_field(&if is_terminal { printable(text) } else { text.into() }, &mut lines);
            }
        }
        lines.push('\n');
    }
    lines
}

fn json_lines(batch: &RecordBatch, is_terminal: bool) -> Result<String> {
    let (json, mut lines) = (Json::new(&StructArray::from(batch.clone())).map_err(unwritable)?, String::new());
    for row in 0..batch.num_rows() {
        let line = serde_json::to_string(&json.at(row)).map_err(unwritable)?;
        lines.extend([&if is_terminal { printable(&line) } else { line.as_str().into() }, "\n"]);
    }
    Ok(lines)
}
