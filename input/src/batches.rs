//! The second pass: one file as batches of the input's schema.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;

use super::builder::{ColumnBuilder, Misfit, push_members, type_name};
use super::csv::Rows;
use super::json::{Json, Members, Objects};
use super::options::InputFormat;
use super::source::{Text, unreadable};
use super::survey::FilePlan;
use super::{BATCH_BYTES, BATCH_ROWS, Columns, Quarantine, columnar};
use crate::{Error, Result, invalid};

/// What a value takes even if it is null.
const CELL_BYTES: u64 = 8;

enum Reader {
    Csv(Box<Rows>),
    Json(Objects<Text>),
    Columnar(columnar::Batches),
}

pub struct FileBatches {
    reader: Reader,
    columns: Arc<Columns>,
    /// For each column that the file fills: its position in the file, and in the input.
    mapping: Vec<(usize, usize)>,
    /// Columns that the file's folders give, as arrays of one value.
    constants: Vec<(usize, ArrayRef)>,
    /// The lines of the current batch. Empty for a columnar file, where `rows_before` counts instead.
    lines: Vec<u64>,
    rows_before: usize,
    file: String,
    quarantine: Option<Quarantine>,
}

enum Row<'a> {
    Fields(&'a Rows),
    Object(Members),
}

fn misfit_at(line: u64) -> impl Fn(Misfit) -> Error {
    move |misfit| invalid(format!("line {line}, column {}: {}", misfit.path, misfit.problem))
}

impl FileBatches {
    pub fn open(plan: &FilePlan, columns: Arc<Columns>, quarantine: Option<Quarantine>) -> Result<Self> {
        let source = &plan.source;
        let reader = match (&plan.layout, source.format) {
            (Some(layout), _) => Reader::Csv(Box::new(Rows::open(source, layout, &columns.options)?)),
            (_, InputFormat::Json | InputFormat::Jsonl) => Reader::Json(Objects::new(source.open_text()?)),
            _ => Reader::Columnar(columnar::open(source)?.0),
        };
        let named = plan.names.iter().enumerate().filter(|(_, name)| !name.is_empty());
        let mapping = named.filter_map(|(own, name)| Some((own, columns.index.find(name)?))).collect();
        let mut constants = Vec::new();
        for (name, value) in &source.folder_values {
            let Some(position) = columns.index.find(name) else { continue };
            let mut builder = columns.builder(position);
            let pushed = if value.is_empty() { builder.push_null() } else { builder.push_text(value) };
            pushed.map_err(|misfit| invalid(format!("the folder for column {name}: {}", misfit.problem)))?;
            constants.push((position, builder.finish().map_err(invalid)?));
        }
        Ok(Self {
            reader,
            columns,
            mapping,
            constants,
            lines: Vec::new(),
            rows_before: 0,
            file: source.name.clone(),
            quarantine,
        })
    }

    pub fn read(&mut self) -> Result<Option<RecordBatch>> {
        let (rows, own) = match &mut self.reader {
            Reader::Columnar(batches) => match batches.next().transpose().map_err(unreadable)? {
                Some(batch) => (batch.num_rows(), self.convert(&batch)?),
                None => return Ok(None),
            },
            _ => match self.parse()? {
                _ if self.lines.is_empty() => return Ok(None),
                own => (self.lines.len(), own),
            },
        };
        let schema = &self.columns.schema;
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; schema.fields().len()];
        for (&(_, position), array) in self.mapping.iter().zip(own) {
            arrays[position] = Some(array);
        }
        for (position, value) in &self.constants {
            arrays[*position] = Some(take(value, &UInt32Array::from_value(0, rows), None).map_err(invalid)?);
        }
        let arrays: Vec<ArrayRef> = (arrays.into_iter().zip(schema.fields()))
            .map(|(array, field)| array.unwrap_or_else(|| new_null_array(field.data_type(), rows)))
            .collect();
        self.check_gaps(&arrays, rows)?;
        self.rows_before += rows;
        RecordBatch::try_new(schema.clone(), arrays).map(Some).map_err(invalid)
    }

    fn convert(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let convert = |&(own, position): &(usize, usize)| {
            let (array, field) = (batch.column(own), self.columns.schema.field(position));
            super::common_type::convert(array, field.data_type()).map_err(|error| {
                let (from, to) = (type_name(array.data_type()), type_name(field.data_type()));
                invalid(format!("column {}: this file's {from} cannot be read as {to}: {error}", field.name()))
            })
        };
        self.mapping.iter().map(convert).collect()
    }

    fn parse(&mut self) -> Result<Vec<ArrayRef>> {
        let fresh = || Vec::from_iter(self.mapping.iter().map(|&(_, position)| self.columns.builder(position)));
        // A misfit spoils a builder, so a row that may be left out is first tried on others.
        let (mut builders, mut trial) = (fresh(), self.quarantine.as_ref().map(|it| (it, fresh())));
        let mut slots = vec![None; self.columns.schema.fields().len()];
        for (slot, &(_, position)) in self.mapping.iter().enumerate() {
            slots[position] = Some(slot);
        }
        let (start, index) = (self.reader.offset(), &self.columns.index);
        self.lines.clear();
        let cells = self.columns.schema.flattened_fields().len().max(1) as u64;
        let rows = BATCH_ROWS.min((BATCH_BYTES / CELL_BYTES / cells).max(1) as usize);
        while self.lines.is_empty() || (self.lines.len() < rows && self.reader.offset() - start < BATCH_BYTES) {
            let next = match &mut self.reader {
                Reader::Csv(rows) => rows.advance()?.map(|line| (line, Row::Fields(rows))),
                Reader::Json(objects) => objects.read()?.map(|(line, members)| (line, Row::Object(members))),
                Reader::Columnar(_) => None,
            };
            let Some((line, row)) = next else { break };
            if let Row::Fields(rows) = &row
                && let Some(fault) = rows.raggedness()
            {
                let Some(receive) = &self.quarantine else { return Err(fault) };
                receive(rows.fields().collect(), &fault.context(&self.file))?;
                continue;
            }
            let push = |builders: &mut [ColumnBuilder]| match &row {
                Row::Fields(rows) => {
                    builders.iter_mut().zip(&self.mapping).try_for_each(|(builder, &(own, _))| match rows.value(own) {
                        Some(text) => builder.push_text(text),
                        None => builder.push_null(),
                    })
                }
                Row::Object(members) => {
                    push_members(builders, members, |key| Ok(index.find(key).and_then(|it| slots[it])))
                }
            };
            if let Some((receive, spares)) = &mut trial
                && let Err(misfit) = push(spares)
            {
                let name = |position: usize| self.columns.schema.field(position).name().clone();
                let object = match row {
                    Row::Fields(rows) => self.mapping.iter().map(|&(own, it)| (name(it), rows.value(own))).collect(),
                    Row::Object(members) => {
                        serde_json::from_str(&Json::Object(members).to_string()).map_err(invalid)?
                    }
                };
                receive(object, &misfit_at(line)(misfit).context(&self.file))?;
                *spares = fresh();
                continue;
            }
            push(&mut builders).map_err(misfit_at(line))?;
            self.lines.push(line);
        }
        builders.into_iter().map(|builder| builder.finish().map_err(invalid)).collect()
    }

    /// Refuses a row without a record key, or with a null where none may be, while its place is still known.
    fn check_gaps(&self, arrays: &[ArrayRef], rows: usize) -> Result<()> {
        let refuse = |row: usize, position: usize, problem: &str| {
            let place = match self.lines.get(row) {
                Some(line) => format!("line {line}"),
                None => format!("row {}", self.rows_before + row + 1),
            };
            Err(invalid(format!("{place}, column {}: {problem}", self.columns.schema.field(position).name())))
        };
        let is_empty = |position: usize, row: usize| {
            let array = &arrays[position];
            array.is_null(row) || array.as_string_opt::<i32>().is_some_and(|text| text.value_length(row) == 0)
        };
        if let (None, [first, ..]) = (&self.quarantine, &self.columns.key[..])
            && let Some(row) = (0..rows).find(|&row| self.columns.key.iter().all(|&position| is_empty(position, row)))
        {
            return refuse(row, *first, "the record key is empty");
        }
        for (position, array) in arrays.iter().enumerate() {
            if !self.columns.schema.field(position).is_nullable()
                && let Some(row) = array.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid))
            {
                return refuse(row, position, "there is no value, and the column does not allow nulls");
            }
        }
        Ok(())
    }
}

impl Reader {
    fn offset(&self) -> u64 {
        match self {
            Self::Csv(rows) => rows.offset(),
            Self::Json(objects) => objects.offset(),
            Self::Columnar(_) => 0,
        }
    }
}
