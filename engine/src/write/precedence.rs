//! Which of two versions of a record wins.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::ranges::Loaded;
use crate::error::{Error, Result};
use crate::format::schema::{IS_DELETED, RECORD_KEY};
use crate::keys::column_at;
use crate::read::OrderingValues;

#[derive(Clone, Debug, Default)]
pub(crate) struct Precedence {
    /// The ordering columns; none if the later write always wins.
    pub fields: Vec<String>,
    /// Whether a row marked as deleted competes by its ordering value, as its safety rule has it.
    pub deletes_compete: bool,
}

/// The standing of each input row.
pub(crate) struct Contenders {
    ordering: Option<OrderingValues>,
    ordering_types: Vec<DataType>,
    deleted: Option<BooleanBuffer>,
    deletes_compete: bool,
}

impl Precedence {
    pub fn columns(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.fields.iter().map(|field| column_at(rows, field)).collect()
    }

    /// Whether the column `name` holds ordering values.
    pub fn reads(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field == name || field.split('.').next() == Some(name))
    }

    /// Of `rows`, the record key and then the columns that hold ordering values.
    pub fn with_key(&self, rows: &Schema) -> SchemaRef {
        let fields = rows.fields().iter().filter(|field| field.name() == RECORD_KEY || self.reads(field.name()));
        Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()))
    }

    pub fn values(&self, rows: &RecordBatch) -> Result<Option<OrderingValues>> {
        (!self.fields.is_empty()).then(|| OrderingValues::new(&self.columns(rows)?)).transpose()
    }

    pub(super) fn contenders(&self, rows: &Loaded) -> Result<Contenders> {
        let columns = self.fields.iter().map(|field| rows.column(|batch| column_at(batch, field)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let flags = rows.has_column(IS_DELETED).then(|| rows.column(|batch| column_at(batch, IS_DELETED)));
        Ok(Contenders {
            ordering: (!columns.is_empty()).then(|| OrderingValues::new(&columns)).transpose()?,
            ordering_types: columns.iter().map(|column| column.data_type().clone()).collect(),
            deleted: flags.transpose()?.and_then(|flags| true_rows(&flags)),
            deletes_compete: self.deletes_compete,
        })
    }
}

impl Contenders {
    pub fn is_delete(&self, row: usize) -> bool {
        self.deleted.as_ref().is_some_and(|deleted| deleted.value(row))
    }

    pub fn value(&self, row: usize) -> Option<&[u8]> {
        let values = self.ordering.as_ref().filter(|_| self.deletes_compete || !self.is_delete(row));
        values.map(|values| values.get(row))
    }

    /// Stored ordering columns as values that compare with the input's, whose types this write may have widened.
    pub fn comparable(&self, stored: &[ArrayRef]) -> Result<Option<OrderingValues>> {
        let columns =
            stored.iter().zip(&self.ordering_types).map(|(column, to)| cast(column, to).map_err(Error::damaged));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        (!columns.is_empty()).then(|| OrderingValues::new(&columns)).transpose()
    }

    /// Whether `row` replaces an earlier version. It does unless both have a value and the earlier one's is greater.
    pub fn replaces(&self, earlier: Option<&[u8]>, row: usize) -> bool {
        earlier.is_none_or(|earlier| self.value(row).is_none_or(|later| later >= earlier))
    }
}

/// The rows that are marked as deleted, if any are.
pub(super) fn deleted_rows(rows: &RecordBatch) -> Option<BooleanBuffer> {
    true_rows(rows.column_by_name(IS_DELETED)?)
}

fn true_rows(flags: &ArrayRef) -> Option<BooleanBuffer> {
    let flags = flags.as_boolean_opt().filter(|flags| flags.true_count() > 0)?;
    Some(flags.nulls().map_or_else(|| flags.values().clone(), |nulls| flags.values() & nulls.inner()))
}
