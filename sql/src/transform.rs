//! A query as a step of an ingestion.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use drawstring::{Result, Rows, Transform};
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::engine_error;
use crate::session::query_one;

/// Replaces rows by the result of a query on them, in which they are `<SRC>`. It holds one commit's rows in memory.
#[derive(Clone, Debug)]
pub struct SqlTransform(String);

impl SqlTransform {
    /// For example `SELECT id, price * 100 AS cents FROM <SRC>`.
    pub fn new(query: impl Into<String>) -> Self {
        Self(query.into())
    }
}

#[async_trait]
impl Transform for SqlTransform {
    async fn apply(&self, rows: Rows) -> Result<Rows> {
        let batches: Vec<RecordBatch> = rows.try_collect().await?;
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(stream::empty().boxed()) };
        let source = MemTable::try_new(schema, vec![batches]).map_err(engine_error)?;
        let (schema, rows) =
            query_one(&self.0, "<SRC>", Arc::new(source)).await.map_err(|it| it.context("the transform"))?;
        // Later steps learn the columns even if no row is left.
        Ok(stream::iter([Ok(RecordBatch::new_empty(schema))]).chain(rows).boxed())
    }
}
