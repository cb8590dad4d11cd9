//! Where the rows of an `INSERT` go.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use drawstring::{Commit, Operation, Table};
use futures::TryStreamExt;

use crate::error::{engine_error, external};

#[derive(Debug)]
pub(crate) struct Sink {
    pub table: Table,
    pub operation: Operation,
    pub schema: SchemaRef,
    /// The checkpoint at which the statement reads this table, if it does.
    pub read_at: Option<Arc<OnceLock<String>>>,
}

impl Sink {
    async fn write(&self, rows: SendableRecordBatchStream) -> drawstring::Result<Commit> {
        let rows = rows.map_err(engine_error);
        let Some(checkpoint) = self.read_at.as_ref().and_then(|read_at| read_at.get()) else {
            return self.table.write(self.operation, rows).await;
        };
        let mut transaction = self.table.begin().await?;
        transaction.if_unchanged_since(checkpoint)?;
        transaction.write(self.operation, rows).await?;
        transaction.commit().await
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, rows: SendableRecordBatchStream, _context: &Arc<TaskContext>) -> Result<u64> {
        let commit = self.write(rows).await.map_err(external)?;
        Ok(commit.inserted + commit.updated)
    }
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hudi {} of {}", self.operation, self.table.name())
    }
}
