//! The columns that a partial upsert leaves as they are.

use std::collections::BTreeSet;

use arrow::array::{ArrayData, ArrayRef, AsArray, RecordBatch, UInt32Array, make_array};
use arrow::compute::{take, take_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use arrow::error::ArrowError;

use super::evolve::find_field;
use super::sizing::Task;
use crate::context::Context;
use crate::format::schema::is_meta_column;
use crate::options::Concurrency;
use crate::{Error, Result};

/// The table's columns that a write's input has.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Given {
    /// Each that it lacks is refused or null.
    #[default]
    All,
    /// A partial upsert has not seen its input yet.
    Unknown,
    Only(BTreeSet<String>),
}

impl Given {
    pub fn of_partial_upsert(context: &Context, is_keyless: bool) -> Result<Self> {
        if is_keyless {
            return Err(Error::invalid("the table has no key, so a partial upsert cannot find its rows"));
        }
        if context.settings.concurrency == Concurrency::NonBlocking {
            return Err(Error::unsupported(
                "a partial upsert must look its rows up, which a non-blocking write does not",
            ));
        }
        Ok(Self::Unknown)
    }

    pub fn omits(&self, column: &str) -> bool {
        matches!(self, Self::Only(names) if !names.contains(column) && !is_meta_column(column))
    }

    /// `input`, with the columns of `table` that a partial upsert may leave out.
    pub fn completed(&self, input: Vec<FieldRef>, table: Option<&Schema>) -> Schema {
        let (input, table) = (Fields::from(input), table.map(|it| it.fields().clone()).unwrap_or_default());
        let lacks = |field: &&FieldRef| *self != Self::All && find_field(&input, field.name(), &table).is_none();
        Schema::new(input.iter().chain(table.iter().filter(lacks)).cloned().collect::<Fields>())
    }

    /// Notes which of `table`'s columns `input` has. A row cannot say that it lacks one, so all batches must agree.
    pub fn note(&mut self, input: &Schema, table: &Fields) -> Result<()> {
        let names = table.iter().map(|field| field.name());
        let given = names.filter(|name| find_field(input.fields(), name, table).is_some()).cloned().collect();
        match self {
            Self::All => {}
            Self::Unknown => *self = Self::Only(given),
            Self::Only(first) => {
                if let Some(name) = first.symmetric_difference(&given).next() {
                    return Err(Error::invalid(format!("only some batches of a partial upsert have column `{name}`")));
                }
            }
        }
        Ok(())
    }

    /// `field`, able to hold the nulls that stand for an omitted column.
    pub fn loosened(&self, field: &FieldRef) -> FieldRef {
        Field::clone(field).with_nullable(field.is_nullable() || self.omits(field.name())).into()
    }

    /// Row `update` of `updates` for each pair, with the omitted columns of row `row` of `stored`.
    pub fn over(&self, updates: &RecordBatch, stored: &RecordBatch, pairs: &[(usize, u32)]) -> Result<RecordBatch> {
        let complete = || {
            let rows = UInt32Array::from_iter_values(pairs.iter().map(|(row, _)| *row as u32));
            let updates =
                take_record_batch(updates, &pairs.iter().map(|(_, update)| *update).collect::<UInt32Array>())?;
            let (schema, mut columns, _) = updates.into_parts();
            for (index, _) in schema.fields().iter().enumerate().filter(|(_, field)| self.omits(field.name())) {
                columns[index] = take(stored.column(index), &rows, None)?;
            }
            RecordBatch::try_new(schema, columns)
        };
        complete().map_err(Error::invalid)
    }

    /// A new row has no stored value for an omitted column, so it must be able to do without.
    pub fn check_inserts(&self, context: &Context, rows: &Schema, tasks: &[Task]) -> Result<()> {
        let orders = |name: &str| context.config.rule.ordering.iter().any(|it| it.split('.').next() == Some(name));
        let is_needed = |field: &&FieldRef| self.omits(field.name()) && (!field.is_nullable() || orders(field.name()));
        let mut inserts = tasks.iter().flat_map(|task| &task.load.inserts);
        let (Some(field), Some(chunk)) = (rows.fields().iter().find(is_needed), inserts.next()) else { return Ok(()) };
        let key = match chunk.origin() {
            Some(_) => "a key".to_owned(),
            None => format!("key {:?}", chunk.load()?.column(0).as_string::<i32>().value(0)),
        };
        Err(Error::invalid(format!("{key} is not in the table, and a new row needs column `{}`", field.name())))
    }
}

/// Values for a column that cannot be null, until the stored ones take their place.
pub(super) fn stand_ins(data_type: &DataType, count: usize) -> Result<ArrayRef> {
    fn without_nulls(data: ArrayData) -> Result<ArrayData, ArrowError> {
        let children = data.child_data().iter().cloned().map(without_nulls).collect::<Result<_, _>>()?;
        data.into_builder().nulls(None).child_data(children).build()
    }
    without_nulls(ArrayData::new_null(data_type, count)).map(make_array).map_err(Error::invalid)
}
