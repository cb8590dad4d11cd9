//! The last stage of a query: its filter, then its choice of columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};

use super::adapt::batch_of;
use super::partition::PathColumns;
use crate::config::TableConfig;
use crate::expr::{Column, ColumnStats, Predicate};
use crate::{Error, Result};

pub(super) struct Output {
    /// What the stage takes: the columns of `schema`, then those that only the filter or the merge looks at.
    pub(super) input: SchemaRef,
    pub(super) schema: SchemaRef,
    pub(super) predicate: Option<Arc<Predicate>>,
    /// `None` leaves the partition columns as they are stored.
    path_columns: Option<PathColumns>,
}

impl Output {
    pub(super) fn unfiltered(schema: SchemaRef) -> Self {
        Self { input: schema.clone(), schema, predicate: None, path_columns: None }
    }

    /// `predicate` may look at any column of `table`.
    pub(super) fn new(table: &Schema, mut columns: Vec<FieldRef>, predicate: Option<Arc<Predicate>>) -> Self {
        let schema = Arc::new(Schema::new(columns.clone()));
        let tested = predicate.iter().flat_map(|predicate| predicate.columns());
        for (_, field) in tested.filter_map(|column| table.fields().find(&column.path[0])) {
            if !columns.contains(field) {
                columns.push(field.clone());
            }
        }
        Self { input: Arc::new(Schema::new(columns)), schema, predicate, path_columns: Some(<_>::default()) }
    }

    /// This stage, taking `columns` too.
    pub(super) fn also_taking(self, mut columns: Vec<FieldRef>) -> Self {
        columns.retain(|field| self.input.index_of(field.name()).is_err());
        Self { input: Arc::new(Schema::new([self.input.fields().as_ref(), &columns].concat())), ..self }
    }

    /// This stage for the rows of one partition.
    pub(super) fn in_partition(&self, config: &TableConfig, partition: &str) -> Self {
        let path_columns = self.path_columns.as_ref().map(|_| PathColumns::new(config, partition, &self.input));
        Self { input: self.input.clone(), schema: self.schema.clone(), predicate: self.predicate.clone(), path_columns }
    }

    /// Whether any of the rows that `stored` describes can pass.
    pub(super) fn may_match(&self, stored: &dyn Fn(&Column) -> ColumnStats) -> bool {
        let from_path = |column: &Column| self.path_columns.as_ref()?.stats(column);
        let stats = |column: &Column| from_path(column).unwrap_or_else(|| stored(column));
        self.predicate.as_ref().is_none_or(|predicate| predicate.may_match(&stats))
    }

    pub(super) fn apply(&self, mut rows: RecordBatch) -> Result<RecordBatch> {
        if let Some(path_columns) = &self.path_columns {
            rows = path_columns.correct(rows).map_err(Error::damaged)?;
        }
        if self.predicate.is_none() && self.input.fields().len() == self.schema.fields().len() {
            return Ok(rows);
        }
        let chosen = batch_of(&self.schema, rows.columns()[..self.schema.fields().len()].to_vec(), rows.num_rows())?;
        let Some(predicate) = &self.predicate else { return Ok(chosen) };
        filter_record_batch(&chosen, &predicate.evaluate(&rows)?).map_err(Error::invalid)
    }
}
