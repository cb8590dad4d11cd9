//! Where queries start.

use arrow::datatypes::SchemaRef;

use crate::metadata::catalog::FILES;
use crate::view::Snapshot;
use crate::{Read, Result, Table, read};

impl Table {
    /// Starts to build a query.
    pub fn read(&self) -> Read {
        Read::latest(&self.context)
    }

    /// The data columns, as a query returns them; `None` until the table has a schema.
    pub async fn schema(&self) -> Result<Option<SchemaRef>> {
        read::data_schema(&Snapshot::latest(&self.context).await?).await
    }

    /// Whether the merge rule keeps a stored value where an upsert has null, so that an upsert may leave columns out.
    pub async fn ignores_nulls(&self) -> Result<bool> {
        if self.context.config.rule.gaps.is_none() {
            return Ok(false);
        }
        let snapshot = Snapshot::latest(&self.context).await?;
        let Some(schema) = snapshot.schema().await? else { return Ok(false) };
        Ok(read::Blend::of(&self.context, &schema.avro)?.is_some_and(|blend| blend.ignores_nulls()))
    }

    /// As [`Self::schema`], with Arrow's null type for columns that have only held nulls. Those take the first type that comes.
    pub async fn input_schema(&self) -> Result<Option<SchemaRef>> {
        if let Some(snapshot) = self.primed.peek() {
            return read::input_schema(&snapshot).await;
        }
        // A write follows, and then finds what it needs at hand.
        read::input_schema(&Snapshot::prepared(&self.context, &[FILES]).await?).await
    }
}

impl read::ReadTask {
    pub async fn run(self, table: &Table) -> Result<read::BatchStream> {
        self.run_in(&table.context).await
    }
}
