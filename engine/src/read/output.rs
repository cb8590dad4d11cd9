//! The last stage of a query: its filter, then its choice of columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};

use super::adapt::batch_of;
use crate::expr::{Filter, Predicate};
use crate::{Error, Result};

pub(super) struct Output {
    /// What the stage takes: the columns of `schema`, then those that only the filter looks at.
    pub(super) input: SchemaRef,
    pub(super) schema: SchemaRef,
    pub(super) predicate: Option<Predicate>,
}

impl Output {
    pub(super) fn unfiltered(schema: SchemaRef) -> Self {
        Self { input: schema.clone(), schema, predicate: None }
    }

    /// `filter` may look at any column of `table`.
    pub(super) fn new(table: &Schema, mut columns: Vec<FieldRef>, filter: Option<&Filter>) -> Result<Self> {
        let predicate = filter.map(|filter| Predicate::bind(filter, table)).transpose()?;
        let schema = Arc::new(Schema::new(columns.clone()));
        let tested = predicate.iter().flat_map(Predicate::columns);
        for (_, field) in tested.filter_map(|column| table.fields().find(&column.path[0])) {
            if !columns.contains(field) {
                columns.push(field.clone());
            }
        }
        Ok(Self { input: Arc::new(Schema::new(columns)), schema, predicate })
    }

    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let Some(predicate) = &self.predicate else { return Ok(rows) };
        let chosen = batch_of(&self.schema, rows.columns()[..self.schema.fields().len()].to_vec(), rows.num_rows())?;
        filter_record_batch(&chosen, &predicate.evaluate(&rows)?).map_err(Error::invalid)
    }
}
