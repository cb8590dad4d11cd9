//! How the columns of one stored file or block become the columns that a reader wants.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};

use super::adapt::{adapt_column, batch_of};
use super::renames::Renames;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Shape {
    pub(super) target: SchemaRef,
    pub(super) renames: Arc<Renames>,
    /// One value for each partition column that the table leaves out of its files.
    pub(super) constants: Arc<[(String, ArrayRef)]>,
}

impl Shape {
    /// The names under which the wanted columns are stored.
    pub(super) fn stored_names(&self) -> Vec<&str> {
        self.target.fields().iter().filter_map(|field| Some(self.renames.origin(field.name())?.0)).collect()
    }

    /// Whether `stored` has each wanted column.
    pub(super) fn presence(&self, stored: &Fields) -> impl Iterator<Item = bool> {
        self.target.fields().iter().map(|field| self.renames.locate(field.name(), stored).is_some())
    }

    pub(super) fn constant(&self, name: &str) -> Option<&ArrayRef> {
        self.constants.iter().find(|(column, _)| column == name).map(|(_, value)| value)
    }

    pub(super) fn apply(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let (fields, rows) = (stored.schema_ref().fields(), stored.num_rows());
        let columns = self.target.fields().iter().map(|field| match self.constant(field.name()) {
            Some(value) => take(value, &UInt32Array::from_value(0, rows), None).map_err(Error::damaged),
            None => adapt_column(fields, stored.columns(), rows, field, &self.renames),
        });
        batch_of(&self.target, columns.collect::<Result<_>>()?, rows)
    }

    /// The same for rows that are stored as a struct, some of them null.
    pub(super) fn apply_to_struct(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        let stored = stored.as_struct_opt().ok_or_else(|| Error::damaged("a row image is not a record"))?;
        let loosened: Vec<_> = stored.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        let rows = self.apply(&batch_of(&Arc::new(Schema::new(loosened)), stored.columns().to_vec(), stored.len())?)?;
        let (fields, nulls) = (self.target.fields().clone(), stored.nulls().cloned());
        let images = StructArray::try_new_with_length(fields, rows.columns().to_vec(), nulls, stored.len());
        Ok(Arc::new(images.map_err(Error::damaged)?))
    }
}
