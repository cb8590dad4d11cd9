//! `UPDATE` and `DELETE`.

use datafusion::sql::sqlparser::ast::{self, Assignment, Delete, FromTable, MergeClauseKind, TableFactor, Update};
use drawstring::{Merge, Result};

use crate::clause::{Clause, Parts};
use crate::error::{invalid, refuse};
use crate::planner::Planner;
use crate::scope::{Scope, Slot};
use crate::target::Change;

pub(crate) async fn update(planner: &Planner, update: &Update) -> Result<Change> {
    refuse([
        (update.from.is_some() || !update.table.joins.is_empty(), "UPDATE with FROM or JOIN (use MERGE)"),
        (update.returning.is_some() || update.output.is_some(), "RETURNING or OUTPUT"),
        (update.limit.is_some() || !update.order_by.is_empty(), "UPDATE with ORDER BY or LIMIT"),
        (update.or.is_some(), "UPDATE OR"),
    ])?;
    change(planner, &update.table.relation, update.selection.as_ref(), Some(&update.assignments)).await
}

pub(crate) async fn delete(planner: &Planner, delete: &Delete) -> Result<Change> {
    refuse([
        (delete.using.is_some() || !delete.tables.is_empty(), "DELETE with USING or a list of tables (use MERGE)"),
        (delete.returning.is_some() || delete.output.is_some(), "RETURNING or OUTPUT"),
        (delete.limit.is_some() || !delete.order_by.is_empty(), "DELETE with ORDER BY or LIMIT"),
    ])?;
    change(planner, table_of(delete)?, delete.selection.as_ref(), None).await
}

pub(crate) fn table_of(delete: &Delete) -> Result<&TableFactor> {
    let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
    match &tables[..] {
        [only] if only.joins.is_empty() => Ok(&only.relation),
        _ => Err(invalid("DELETE with several tables or JOIN (use MERGE) is not supported")),
    }
}

async fn change(
    planner: &Planner,
    table: &TableFactor,
    condition: Option<&ast::Expr>,
    assignments: Option<&[Assignment]>,
) -> Result<Change> {
    let columns = planner.select(None, &[table]).await?.schema().clone();
    let parts = Parts { planner, target: &columns, visible: &[table] };
    let values = match assignments {
        Some(assignments) => Some(parts.assignments(assignments).await?),
        None => None,
    };
    // To the engine these are merges without a source.
    let clause =
        Clause { kind: MergeClauseKind::NotMatchedBySource, condition: parts.condition(condition).await?, values };
    let scope = Scope { planner, slots: Slot::all(&columns, None) };
    clause.add_to(Merge::new(), &scope, columns.as_arrow()).map(Change::Update)
}
