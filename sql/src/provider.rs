//! The table provider.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use drawstring::{Filter, Operation, Read, Table};
use futures::{StreamExt, TryFutureExt};

use crate::error::external;
use crate::push_down;
use crate::sink::Sink;

/// A Hudi table, or a query on one, as a DataFusion table.
///
/// A scan decodes only the columns that it needs, and passes its filters on to skip partitions, files and row groups.
#[derive(Clone, Debug)]
pub struct HudiTable {
    query: Read,
    schema: SchemaRef,
    /// Absent if it cannot be written to.
    table: Option<Table>,
    pushes_filters: bool,
    /// For a provider that serves one statement: the checkpoint of what that has read of this table.
    read_at: Option<Arc<OnceLock<String>>>,
}

impl HudiTable {
    /// Each scan sees the table as it is then, with the columns that it has now.
    ///
    /// `INSERT INTO` upserts, or appends if the table has no key. `INSERT OVERWRITE` replaces the whole table.
    pub async fn new(table: &Table) -> drawstring::Result<Self> {
        Ok(Self { table: Some(table.clone()), ..Self::of_query(table.read()).await? })
    }

    /// The rows of any query, such as time travel. It cannot be written to.
    pub async fn of_query(query: Read) -> drawstring::Result<Self> {
        Ok(Self { schema: query.schema().await?, query, table: None, pushes_filters: true, read_at: None })
    }

    /// All scans see the one snapshot of `pinned`, and an insert that follows from them conflicts with later changes.
    pub(crate) async fn for_one_statement(table: &Table, pinned: Read) -> drawstring::Result<Self> {
        Ok(Self { table: Some(table.clone()), read_at: Some(Arc::default()), ..Self::of_query(pinned).await? })
    }

    /// For another handle on the same table. A read by either counts for both.
    pub(crate) fn shared_with(&self, table: &Table) -> Self {
        Self { table: Some(table.clone()), ..self.clone() }
    }

    /// The checkpoint of its snapshot, once a scan has been planned.
    pub(crate) fn read_at(&self) -> Option<&String> {
        self.read_at.as_ref()?.get()
    }

    /// Whether filters are passed on to the engine. The rows are the same either way.
    #[must_use]
    pub fn push_down(self, pushes_filters: bool) -> Self {
        Self { pushes_filters, ..self }
    }

    fn filter(&self, condition: &Expr) -> Option<Filter> {
        push_down::filter(condition, &self.schema).filter(|_| self.pushes_filters)
    }
}

#[async_trait]
impl TableProvider for HudiTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(filters.iter().map(|condition| self.filter(condition).map_or(Unsupported, |_| Inexact)).collect())
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = match projection {
            Some(columns) => Arc::new(self.schema.project(columns)?),
            None => self.schema.clone(),
        };
        let query = self.query.clone().columns(schema.fields().iter().map(|field| field.name()));
        let query = filters.iter().filter_map(|condition| self.filter(condition)).fold(query, Read::filter);
        if let Some(read_at) = &self.read_at {
            let no_rows = self.query.clone().filter(Filter::parse("FALSE").map_err(external)?);
            _ = read_at.set(no_rows.stream().await.map_err(external)?.checkpoint().unwrap_or("1970-01-01").to_owned());
        }
        let rows = Arc::new(Scan { query, schema: schema.clone() });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![rows], None, [], false, limit)?))
    }

    async fn insert_into(
        &self,
        _state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        kind: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(table) = self.table.clone() else { return plan_err!("a query of a table cannot be written to") };
        let operation = match kind {
            InsertOp::Append | InsertOp::Replace => Operation::Upsert,
            InsertOp::Overwrite => Operation::InsertOverwriteTable,
        };
        let sink = Sink { table, operation, schema: self.schema.clone(), read_at: self.read_at.clone() };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}

/// One stream, since the engine reads file groups side by side by itself.
#[derive(Debug)]
struct Scan {
    query: Read,
    schema: SchemaRef,
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (rows, schema) = (self.query.clone().stream().try_flatten_stream(), self.schema.clone());
        let rows = rows.map(move |batch| as_planned(&batch.map_err(external)?, &schema));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows))
    }
}

fn as_planned(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for field in schema.fields() {
        match batch.column_by_name(field.name()).filter(|column| column.data_type() == field.data_type()) {
            Some(column) => columns.push(column.clone()),
            None => return exec_err!("column {} has changed since the table was registered", field.name()),
        }
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
}
