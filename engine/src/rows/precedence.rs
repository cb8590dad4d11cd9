//! Which of two versions of a record wins.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::cmp::eq;
use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::ranges::Loaded;
use crate::config::{Ranking, TableConfig};
use crate::error::{Error, Result};
use crate::format::schema::{IS_DELETED, RECORD_KEY};
use crate::keys::{TimestampText, column_at, java_text};
use crate::read::OrderingValues;

#[derive(Clone, Debug, Default)]
pub(crate) struct Precedence {
    /// The ordering columns; none if the later write always wins.
    pub fields: Vec<String>,
    /// Whether a row marked as deleted competes by its ordering value.
    pub deletes_compete: bool,
    pub marks: DeleteMarks,
    pub ranking: Ranking,
}

/// The standing of each input row.
pub(crate) struct Contenders {
    ordering: Option<OrderingValues>,
    ordering_types: Vec<DataType>,
    deleted: Option<BooleanBuffer>,
    deletes_compete: bool,
    ranking: Ranking,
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
        self.ranking.values(&self.columns(rows)?)
    }

    pub(crate) fn contenders(&self, rows: &Loaded) -> Result<Contenders> {
        let columns = self.fields.iter().map(|field| rows.column(|batch| column_at(batch, field)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let flags_of = |batch: &RecordBatch| {
            let deleted = self.marks.deleted_rows(batch)?.unwrap_or_else(|| BooleanBuffer::new_unset(batch.num_rows()));
            Ok(Arc::new(BooleanArray::from(deleted)) as ArrayRef)
        };
        let flags = rows.names().any(|name| self.marks.reads(name)).then(|| rows.column(flags_of));
        Ok(Contenders {
            ordering: self.ranking.values(&columns)?,
            ordering_types: columns.iter().map(|column| column.data_type().clone()).collect(),
            deleted: flags.transpose()?.and_then(|flags| true_rows(flags.as_boolean())),
            deletes_compete: self.deletes_compete,
            ranking: self.ranking,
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
        self.ranking.values(&columns.collect::<Result<Vec<_>>>()?)
    }

    /// Whether `row` replaces an earlier version. It does unless both have a value and the earlier one's wins.
    pub fn replaces(&self, earlier: Option<&[u8]>, row: usize) -> bool {
        !self.ranking.holds_off(earlier, self.value(row))
    }
}

/// What makes a row a delete: `_hoodie_is_deleted`, and a column and texts of the table's own choice.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeleteMarks(Option<(String, Vec<String>)>);

impl DeleteMarks {
    pub fn of(config: &TableConfig) -> Self {
        Self(config.rule.delete_marker.clone())
    }

    /// Whether the column `name` holds marks.
    pub fn reads(&self, name: &str) -> bool {
        name == IS_DELETED || self.0.as_ref().is_some_and(|(path, _)| path.split('.').next() == Some(name))
    }

    /// The rows that are marked as deleted, if any are.
    pub fn deleted_rows(&self, rows: &RecordBatch) -> Result<Option<BooleanBuffer>> {
        let flags = rows.column_by_name(IS_DELETED).and_then(|flags| flags.as_boolean_opt());
        let mut deleted = flags.and_then(true_rows);
        if let Some((path, markers)) = &self.0
            && let Ok(column) = column_at(rows, path)
        {
            let texts = java_text(&column, TimestampText::Number)?;
            for marker in markers {
                let marked = true_rows(&eq(&texts, &StringArray::new_scalar(marker)).map_err(Error::invalid)?);
                deleted = deleted.into_iter().chain(marked).reduce(|flagged, marked| &flagged | &marked);
            }
        }
        Ok(deleted)
    }
}

fn true_rows(flags: &BooleanArray) -> Option<BooleanBuffer> {
    let marked = flags.nulls().map_or_else(|| flags.values().clone(), |nulls| flags.values() & nulls.inner());
    (flags.true_count() > 0).then_some(marked)
}
