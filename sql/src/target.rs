//! The table that a statement changes, and its commit.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use drawstring::{Commit, Filter, Merge, Operation, Result, Rows, Table, Transaction};
use futures::{StreamExt, stream};

use crate::HudiTable;
use crate::error::invalid;

pub(crate) enum Change {
    Write(Operation, Rows),
    DeleteWhere(Filter),
    Update(Merge),
    Merge(Merge, Rows),
}

pub(crate) struct Target {
    pub table: Table,
    /// It reads the snapshot of `transaction`.
    pub provider: HudiTable,
    transaction: Transaction,
}

impl Target {
    pub async fn begin(table: &Table) -> Result<Self> {
        let transaction = table.begin().await?;
        let provider = HudiTable::for_one_statement(table, transaction.read()).await?;
        Ok(Self { table: table.clone(), provider, transaction })
    }

    /// The statement's result, which commits `change` when it is read.
    pub fn result(self, change: Change) -> (SchemaRef, Rows) {
        let is_itemised = matches!(change, Change::Merge(..));
        let names: &[&str] = if is_itemised { &["inserted", "updated", "deleted"] } else { &["count"] };
        let fields: Fields = names.iter().map(|name| Field::new(*name, DataType::UInt64, false)).collect();
        let schema = Arc::new(Schema::new(fields));
        let (columns, is_insert) = (schema.clone(), matches!(change, Change::Write(..) | Change::DeleteWhere(_)));
        let row = async move {
            let Commit { inserted, updated, deleted, .. } = self.commit(change).await?;
            let counts = match is_itemised {
                true => vec![inserted, updated, deleted],
                false => vec![inserted + updated + if is_insert { 0 } else { deleted }],
            };
            let counts = counts.into_iter().map(|count| Arc::new(UInt64Array::from(vec![count])) as ArrayRef);
            RecordBatch::try_new(columns, counts.collect()).map_err(invalid)
        };
        (schema, stream::once(row).boxed())
    }

    /// The engine tries a change again after a conflict. That is wrong for one that follows from a query of the table.
    async fn commit(self, change: Change) -> Result<Commit> {
        let Self { table, provider, mut transaction } = self;
        let Some(checkpoint) = provider.read_at() else {
            return match change {
                Change::Write(operation, rows) => table.write(operation, rows).await,
                Change::DeleteWhere(filter) => table.delete_where(filter).await,
                Change::Update(clauses) => table.update_by(&clauses).await,
                Change::Merge(clauses, rows) => table.merge(&clauses, rows).await,
            };
        };
        // Under non-blocking control nothing would conflict otherwise.
        transaction.if_unchanged_since(checkpoint)?;
        match change {
            Change::Write(operation, rows) => transaction.write(operation, rows).await?,
            Change::DeleteWhere(filter) => transaction.delete_where(filter).await?,
            Change::Update(clauses) => transaction.update_by(&clauses).await?,
            Change::Merge(clauses, rows) => transaction.merge(&clauses, rows).await?,
        }
        transaction.commit().await
    }
}

/// The position of the column with this name, or else of the only one that differs from it in case alone.
pub(crate) fn position(fields: &[FieldRef], name: &str) -> Option<usize> {
    let only = |is_it: &dyn Fn(&str) -> bool| {
        let mut found = (0..fields.len()).filter(|at| is_it(fields[*at].name()));
        found.next().filter(|_| found.next().is_none())
    };
    only(&|it| it == name).or_else(|| only(&|it| it.eq_ignore_ascii_case(name)))
}

pub(crate) fn column<'a>(fields: &'a [FieldRef], name: &str) -> Result<&'a FieldRef> {
    position(fields, name).map(|at| &fields[at]).ok_or_else(|| invalid(format!("the table has no column `{name}`")))
}
