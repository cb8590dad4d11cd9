//! Prepares input batches: casts them to the table's schema, gives them keys and sorts them into partitions.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::conform::conform;
use super::constraints::{self, Symbols};
use super::partial::stand_ins;
use crate::error::{Error, ErrorKind, Result};
use crate::expr::{Filter, Predicate};
use crate::format::schema::{PARTITION_PATH, RECORD_KEY};
use crate::keys::{KeyGenerator, check_partition_path};
use crate::rows::precedence::DeleteMarks;
use crate::rows::ranges::Loaded;
use crate::spool::{Chunk, Spool};
use crate::table::Quarantine;

/// How the batches of one input schema become staged rows.
pub(super) struct Intake {
    /// What the input is cast to: the staged data columns, then any that only keys are made of.
    pub typed: SchemaRef,
    /// The record key, the data columns, and the partition path unless rows are sorted into partitions.
    pub staged: SchemaRef,
    pub data_columns: usize,
    pub generator: Arc<dyn KeyGenerator>,
    /// A keyless table's keys are made when the rows are written.
    pub makes_keys: bool,
    pub paths: Paths,
    pub symbols: Symbols,
    /// Present if rows that are marked as deleted are left out.
    pub dropped_marks: Option<DeleteMarks>,
    pub guard: Guard,
    pub spool: Spool,
}

/// What a write demands of its rows, and where those go that it cannot take.
#[derive(Clone, Default)]
pub(super) struct Guard {
    pub required: Option<Filter>,
    pub quarantine: Option<Quarantine>,
}

impl Guard {
    pub fn check(&self, rows: &RecordBatch) -> Result<()> {
        let Some(required) = &self.required else { return Ok(()) };
        if Predicate::bind(required, rows.schema_ref())?.evaluate(rows)?.true_count() < rows.num_rows() {
            return Err(Error::invalid(format!("a row does not meet the condition {required}")));
        }
        Ok(())
    }
}

/// What is done about partition paths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Paths {
    /// Each partition's rows are staged apart.
    Split,
    /// A key is unique in the whole table, so rows stay together and in order, with their path in a last column.
    Column,
    /// There are none, or a delete does not need them.
    Ignored,
}

pub(super) fn staged_schema(data: &[FieldRef], paths: Paths) -> SchemaRef {
    let text = |name: &str| Arc::new(Field::new(name, DataType::Utf8, true));
    let path = (paths == Paths::Column).then(|| text(PARTITION_PATH));
    Arc::new(Schema::new([text(RECORD_KEY)].into_iter().chain(data.iter().cloned()).chain(path).collect::<Vec<_>>()))
}

impl Intake {
    /// Refuses input without the columns that the generator reads, even if it has no rows.
    pub fn checked(self) -> Result<Self> {
        let rows = RecordBatch::new_empty(self.typed.clone());
        self.guard.check(&rows)?;
        if self.makes_keys {
            self.generator.record_keys(&rows)?;
        }
        if self.paths != Paths::Ignored {
            self.generator.partition_paths(&rows).map_err(|error| error.context("for the partition path"))?;
        }
        Ok(self)
    }

    /// Stages `batches`, of which the first row is number `first_row` of the input, counting from 0.
    /// A partition whose rows were all dropped is still named, since an overwrite empties it.
    pub fn stage(&self, batches: &[RecordBatch], first_row: usize) -> Result<Vec<(String, Option<Chunk>)>> {
        let staged = match (self.prepare(batches), &self.guard.quarantine) {
            (Err(_), Some(quarantine)) => self.prepare(&self.without_bad_rows(batches, quarantine)?)?,
            (prepared, _) => prepared.map_err(|error| self.blame_row(batches, first_row, error))?,
        };
        let keep = |(partition, mut rows): (String, RecordBatch)| {
            if let Some(deleted) = self.dropped_marks.as_ref().map_or(Ok(None), |marks| marks.deleted_rows(&rows))? {
                rows = filter_record_batch(&rows, &BooleanArray::from(!&deleted)).map_err(Error::invalid)?;
            }
            Ok((partition, (rows.num_rows() > 0).then(|| self.spool.keep(rows)).transpose()?))
        };
        staged.into_iter().map(keep).collect()
    }

    fn without_bad_rows(&self, batches: &[RecordBatch], quarantine: &Quarantine) -> Result<Vec<RecordBatch>> {
        let (mut good, mut left) = (Vec::new(), Vec::from_iter(batches.iter().rev().cloned()));
        while let Some(rows) = left.pop() {
            let (count, half) = (rows.num_rows(), rows.num_rows() / 2);
            match self.prepare(std::slice::from_ref(&rows)) {
                Ok(_) => good.push(rows),
                Err(error) if error.kind() != ErrorKind::InvalidInput => return Err(error),
                Err(error) if half == 0 => quarantine.0(&rows, &error)?,
                Err(_) => left.extend([rows.slice(half, count - half), rows.slice(0, half)]),
            }
        }
        Ok(good)
    }

    /// Finds the first row that fails alone, to name it.
    fn blame_row(&self, batches: &[RecordBatch], mut number: usize, error: Error) -> Error {
        let fault = |rows: RecordBatch| self.prepare(&[rows]).err();
        for batch in batches.iter().filter(|_| error.kind() == ErrorKind::InvalidInput) {
            if fault(batch.clone()).is_some() {
                let found = (0..batch.num_rows()).find_map(|row| Some((row, fault(batch.slice(row, 1))?)));
                return found.map_or(error, |(row, error)| error.context(format!("input row {}", number + row + 1)));
            }
            number += batch.num_rows();
        }
        error
    }

    fn prepare(&self, batches: &[RecordBatch]) -> Result<Vec<(String, RecordBatch)>> {
        let filled = batches.iter().filter(|batch| batch.num_rows() > 0);
        let typed = filled.map(|batch| conform(batch, &self.typed)).collect::<Result<Vec<_>>>()?;
        typed.iter().try_for_each(|rows| constraints::check(rows, &self.symbols).and(self.guard.check(rows)))?;
        if self.paths != Paths::Split {
            return typed.iter().map(|rows| Ok((String::new(), self.with_keys(rows)?))).collect();
        }
        let paths = typed.iter().map(|rows| self.partition_paths(rows)).collect::<Result<Vec<_>>>()?;
        let partitions = group_rows(paths.iter().flat_map(|paths| paths.iter().flatten()));
        partitions.iter().try_for_each(|(path, _)| check_partition_path(path))?;
        if let [(path, _)] = partitions.as_slice() {
            return typed.iter().map(|rows| Ok(((*path).to_owned(), self.with_keys(rows)?))).collect();
        }
        let all = Loaded::of_batches(typed);
        partitions.iter().map(|(path, rows)| Ok(((*path).to_owned(), self.with_keys(&all.gather(rows)?)?))).collect()
    }

    /// Keys are made after the rows are sorted, so that a key that is just a column shares that column's memory.
    fn with_keys(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let keys = if self.makes_keys { self.record_keys(rows)? } else { StringArray::new_null(rows.num_rows()) };
        let mut columns: Vec<ArrayRef> = vec![Arc::new(keys)];
        for (index, column) in rows.columns()[..self.data_columns].iter().enumerate() {
            let is_loosened = self.typed.field(index).is_nullable() && !self.staged.field(index + 1).is_nullable();
            columns.push(if is_loosened { stand_ins(column.data_type(), column.len())? } else { column.clone() });
        }
        if self.paths == Paths::Column {
            let paths = self.partition_paths(rows)?;
            group_rows(paths.iter().flatten()).iter().try_for_each(|(path, _)| check_partition_path(path))?;
            columns.push(Arc::new(paths));
        }
        RecordBatch::try_new(self.staged.clone(), columns).map_err(Error::invalid)
    }

    fn record_keys(&self, rows: &RecordBatch) -> Result<StringArray> {
        let keys = one_a_row(self.generator.record_keys(rows)?, rows, "record key")?;
        if keys.offsets().lengths().any(|length| length == 0) {
            return Err(Error::invalid("a record key is empty"));
        }
        Ok(keys)
    }

    fn partition_paths(&self, rows: &RecordBatch) -> Result<StringArray> {
        one_a_row(self.generator.partition_paths(rows)?, rows, "partition path")
    }
}

fn one_a_row(texts: StringArray, rows: &RecordBatch, what: &str) -> Result<StringArray> {
    if texts.len() != rows.num_rows() || texts.null_count() > 0 {
        return Err(Error::invalid(format!("a row has no {what}")));
    }
    Ok(texts)
}

/// The row numbers of each distinct text, in order of first appearance.
fn group_rows<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<(&'a str, Vec<u32>)> {
    let mut groups: Vec<(&str, Vec<u32>)> = Vec::new();
    let mut positions = HashMap::with_hasher(FixedState::default());
    for (row, text) in texts.enumerate() {
        let position = *positions.entry(text).or_insert_with(|| {
            groups.push((text, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(row as u32);
    }
    groups
}

/// Takes a row's identity from its meta columns, as a query returns them.
#[derive(Debug)]
pub(super) struct StoredKeys;

impl StoredKeys {
    fn column(rows: &RecordBatch, name: &str) -> Result<StringArray> {
        let column = rows.column_by_name(name).and_then(|column| column.as_string_opt()).cloned();
        column.ok_or_else(|| Error::invalid(format!("the input has no column `{name}`")))
    }
}

impl KeyGenerator for StoredKeys {
    fn record_keys(&self, rows: &RecordBatch) -> Result<StringArray> {
        Self::column(rows, RECORD_KEY)
    }

    fn partition_paths(&self, rows: &RecordBatch) -> Result<StringArray> {
        Self::column(rows, PARTITION_PATH)
    }
}
