//! What the table asks of rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use drawstring::{Ingest, Result};

use super::debezium;

#[derive(Clone, Default)]
pub struct Shape {
    /// The table's columns, once it has any.
    pub stored: Option<SchemaRef>,
    /// The user's, in place of those.
    pub given: Option<SchemaRef>,
    /// Those that a transform has been given so far.
    pub earlier: Option<SchemaRef>,
    pub key: Vec<String>,
    pub partitions: Vec<String>,
    pub ordering: Vec<String>,
    /// The column in which the table's merge rule finds deletes.
    pub delete_marker: Option<String>,
    /// Otherwise the table is a log of messages, in which nothing is deleted.
    pub replaces_rows: bool,
    pub is_transformed: bool,
    pub ignores_tombstones: bool,
    /// Whether messages have been seen whose keys are not their rows'.
    pub has_other_keys: bool,
    /// Whether the merge rule keeps a stored value that Debezium's event leaves out.
    pub keeps_unavailable: bool,
}

/// `head.id` is in the column `head`.
pub fn root(field: &str) -> &str {
    field.split('.').next().unwrap_or(field)
}

/// The table matches names in any letter case.
pub fn column<'a>(rows: &'a RecordBatch, name: &str) -> Option<&'a ArrayRef> {
    let alike = || rows.schema_ref().fields().iter().position(|field| field.name().eq_ignore_ascii_case(name));
    rows.column_by_name(name).or_else(|| Some(rows.column(alike()?)))
}

impl Shape {
    pub async fn of(self, ingest: &Ingest) -> Result<Self> {
        let table = ingest.table();
        Ok(Self {
            stored: table.input_schema().await?,
            earlier: ingest.input_columns(),
            keeps_unavailable: table.unavailable_value() == Some(super::unavailable::PLACEHOLDER),
            key: table.key_fields().to_vec(),
            partitions: table.partition_fields().to_vec(),
            ordering: table.ordering_fields().to_vec(),
            delete_marker: table.delete_marker_column().map(str::to_owned),
            replaces_rows: ingest.replaces_rows(),
            ..self
        })
    }

    pub fn heeds_tombstones(&self) -> bool {
        self.replaces_rows && !self.ignores_tombstones
    }

    /// The columns whose types are settled.
    pub fn known(&self) -> Option<&SchemaRef> {
        self.given.as_ref().or(self.stored.as_ref().filter(|_| !self.is_transformed))
    }

    /// Any of them may be null, so that [`Self::gaps_in`] can blame the message and not its batch.
    pub fn for_json(&self) -> Option<SchemaRef> {
        let known = self.known().or(self.earlier.as_ref().filter(|_| self.is_transformed))?;
        let fields = known.fields().iter().map(|field| Field::clone(field).with_nullable(true));
        Some(Arc::new(Schema::new(Vec::from_iter(fields))))
    }

    /// Whether the table has the column, or orders by it.
    pub fn wants(&self, name: &str) -> bool {
        self.ordering.iter().any(|it| it == name) || self.stored.iter().any(|it| it.column_with_name(name).is_some())
    }

    /// The rows that lack their key, a required value, or the position by which Debezium's events compete.
    pub fn gaps_in(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        if self.is_transformed {
            return Vec::new();
        }
        let required = self.stored.iter().flat_map(|it| it.fields()).filter(|it| !it.is_nullable()).map(|it| it.name());
        let positions = self.ordering.iter().filter(|name| debezium::is_own_column(name));
        let mut needs = Vec::from_iter(required.chain(positions).map(std::slice::from_ref));
        needs.extend(Some(self.key.as_slice()).filter(|key| !key.is_empty()));
        let mut gaps = Vec::new();
        for names in needs {
            let nulls = Vec::from_iter(names.iter().filter_map(|it| Some(column(rows, root(it))?.logical_nulls())));
            let lacks = |row: &usize| nulls.iter().all(|nulls| nulls.as_ref().is_some_and(|it| it.is_null(*row)));
            let reason = format!("it has no value for `{}`, which the table needs", names.join("`, `"));
            gaps.extend((0..rows.num_rows()).filter(lacks).map(|row| (row, reason.clone())));
        }
        gaps
    }
}
