//! Writes a stream of batches in one of the output formats.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use clap::ValueEnum;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::values::Encoder;
use super::{Destination, grid};
use crate::failure::{Failure, Result, Status};
use crate::terminal::printable;

/// A table's columns are aligned over this many rows at a time, which bounds its memory.
const PAGE_ROWS: usize = 1000;
const ROW_GROUP_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    Table,
    Csv,
    Jsonl,
    Parquet,
    Arrow,
}

impl OutputFormat {
    pub fn of_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "csv" => Self::Csv,
            "jsonl" | "ndjson" | "json" => Self::Jsonl,
            "parquet" => Self::Parquet,
            "arrow" | "feather" => Self::Arrow,
            _ => return None,
        })
    }
}

enum Sink {
    Table { out: Destination, page: Vec<Vec<String>>, pages: usize },
    Csv(Destination),
    Jsonl(Destination),
    Parquet(Box<ArrowWriter<Destination>>),
    ArrowFile(Box<FileWriter<BufWriter<Destination>>>),
    ArrowStream(Box<StreamWriter<BufWriter<Destination>>>),
}

pub struct RowWriter {
    sink: Sink,
    schema: SchemaRef,
    is_terminal: bool,
}

/// Digs a broken pipe out of a library's error.
fn unwritable(error: impl Error + 'static) -> Failure {
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
        None => Failure::new(Status::Storage, format!("cannot write the rows: {error}")),
    }
}

/// Quotes whatever `write` would read differently without: empty text is not a null, and outer spaces count.
fn push_csv_field(text: &str, out: &mut String) {
    let is_plain = !text.is_empty() && text.trim_ascii() == text && !text.starts_with("```");
    if is_plain && !text.bytes().any(|byte| b",\"\r\n".contains(&byte)) {
        out.push_str(text);
    } else {
        out.extend(["\"", &text.replace('"', "\"\""), "\""]);
    }
}

impl RowWriter {
    pub fn new(format: OutputFormat, schema: SchemaRef, mut out: Destination) -> Result<Self> {
        let is_terminal = out.is_terminal();
        let sink = match format {
            OutputFormat::Table => Sink::Table { out, page: Vec::new(), pages: 0 },
            OutputFormat::Jsonl => Sink::Jsonl(out),
            OutputFormat::Csv => {
                let mut header = String::new();
                for field in schema.fields() {
                    push_csv_field(&printable(field.name()), &mut header);
                    header.push(',');
                }
                header.pop();
                writeln!(out, "{header}")?;
                Sink::Csv(out)
            }
            _ if is_terminal => return Err(Failure::input("this format is binary; pass --output FILE, or use a pipe")),
            OutputFormat::Parquet => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Sink::Parquet(ArrowWriter::try_new(out, schema.clone(), Some(properties)).map_err(unwritable)?.into())
            }
            OutputFormat::Arrow if matches!(out, Destination::Pending(..)) => {
                Sink::ArrowFile(FileWriter::try_new_buffered(out, &schema).map_err(unwritable)?.into())
            }
            OutputFormat::Arrow => {
                Sink::ArrowStream(StreamWriter::try_new_buffered(out, &schema).map_err(unwritable)?.into())
            }
        };
        Ok(Self { sink, schema, is_terminal })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let encoders = || batch.columns().iter().map(|array| Encoder::new(array)).collect::<Result<Vec<_>, _>>();
        match &mut self.sink {
            Sink::Table { .. } => self.write_table(&encoders().map_err(unwritable)?, batch.num_rows()),
            Sink::Csv(out) => {
                let lines = csv_lines(&encoders().map_err(unwritable)?, batch.num_rows(), self.is_terminal);
                Ok(out.write_all(lines.as_bytes())?)
            }
            Sink::Jsonl(out) => Ok(out.write_all(json_lines(batch, self.is_terminal)?.as_bytes())?),
            Sink::Parquet(writer) => {
                writer.write(batch).map_err(unwritable)?;
                if writer.memory_size() > ROW_GROUP_BYTES { writer.flush().map_err(unwritable) } else { Ok(()) }
            }
            Sink::ArrowFile(writer) => writer.write(batch).map_err(unwritable),
            Sink::ArrowStream(writer) => writer.write(batch).map_err(unwritable),
        }
    }

    fn write_table(&mut self, encoders: &[Encoder], rows: usize) -> Result<()> {
        for row in 0..rows {
            let cell = |encoder: &Encoder| {
                let mut text = String::new();
                if encoder.is_null(row) {
                    text.push_str("NULL")
                } else {
                    encoder.push_text(row, &mut text)
                }
                text
            };
            if let Sink::Table { page, .. } = &mut self.sink {
                page.push(encoders.iter().map(cell).collect());
                if page.len() == PAGE_ROWS {
                    self.flush()?;
                }
            }
        }
        Ok(())
    }

    /// Shows what has been written so far, for a reader that is waiting.
    pub fn flush(&mut self) -> Result<()> {
        match &mut self.sink {
            Sink::Table { page, pages, .. } if page.is_empty() && *pages > 0 => Ok(()),
            Sink::Table { out, page, pages } => {
                let fields = self.schema.fields();
                let names: Vec<_> = fields.iter().map(|field| field.name()).collect();
                let numeric: Vec<_> = (0..fields.len()).filter(|&at| fields[at].data_type().is_numeric()).collect();
                let gap = if *pages > 0 { "\n" } else { "" };
                *pages += 1;
                Ok(writeln!(out, "{gap}{}", grid(&names, &numeric, page.drain(..)))?)
            }
            Sink::Csv(out) | Sink::Jsonl(out) => Ok(out.flush()?),
            Sink::ArrowStream(writer) => writer.flush().map_err(unwritable),
            Sink::Parquet(_) | Sink::ArrowFile(_) => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let unbuffered = |out: BufWriter<Destination>| out.into_inner().map_err(|error| error.into_error());
        let out = match self.sink {
            Sink::Table { out, .. } | Sink::Csv(out) | Sink::Jsonl(out) => out,
            Sink::Parquet(writer) => writer.into_inner().map_err(unwritable)?,
            Sink::ArrowFile(writer) => unbuffered(writer.into_inner().map_err(unwritable)?)?,
            Sink::ArrowStream(writer) => unbuffered(writer.into_inner().map_err(unwritable)?)?,
        };
        Ok(out.finish()?)
    }
}

fn csv_lines(encoders: &[Encoder], rows: usize, is_terminal: bool) -> String {
    let (mut lines, mut text) = (String::new(), String::new());
    for row in 0..rows {
        for (position, encoder) in encoders.iter().enumerate() {
            if position > 0 {
                lines.push(',');
            }
            if !encoder.is_null(row) {
                text.clear();
                encoder.push_text(row, &mut text);
                push_csv_field(&if is_terminal { printable(&text) } else { text.as_str().into() }, &mut lines);
            }
        }
        lines.push('\n');
    }
    lines
}

fn json_lines(batch: &RecordBatch, is_terminal: bool) -> Result<String> {
    let encoder = Encoder::new(&StructArray::from(batch.clone())).map_err(unwritable)?;
    let mut lines = String::new();
    for row in 0..batch.num_rows() {
        let start = lines.len();
        encoder.push_json(row, &mut lines);
        if is_terminal {
            let line = lines.split_off(start);
            lines.push_str(&printable(&line));
        }
        lines.push('\n');
    }
    Ok(lines)
}
