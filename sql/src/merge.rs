//! `MERGE INTO`.

use std::collections::HashSet;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, cast};
use datafusion::sql::sqlparser::ast::{
    self, MergeAction, MergeClause, MergeClauseKind, MergeInsertExpr, MergeInsertKind, MergeUpdateKind,
};
use drawstring::{Result, Table};

use crate::clause::{Clause, Parts, Values};
use crate::error::{engine_error, invalid, refuse};
use crate::matching::Matching;
use crate::planner::Planner;
use crate::scope::{SOURCE, Scope, Slot, TARGET};
use crate::session::rows_of;
use crate::target::{Change, position};

pub(crate) async fn merge(planner: &Planner, merge: &ast::Merge, table: &Table) -> Result<Change> {
    refuse([(merge.output.is_some(), "RETURNING or OUTPUT"), (merge.clauses.is_empty(), "MERGE without WHEN")])?;
    let both = [&merge.table, &merge.source];
    let target = planner.select(None, &both[..1]).await?.schema().clone();
    let source = planner.select(None, &both[1..]).await?;
    let matching = Matching::new(&planner.expression(&merge.on, &both).await?, table, &target, source.schema())?;
    let mut clauses = Vec::new();
    for clause in &merge.clauses {
        let visible = match clause.clause_kind {
            MergeClauseKind::Matched => &both[..],
            MergeClauseKind::NotMatchedBySource => &both[..1],
            MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => &both[1..],
        };
        clauses.push(planned(&Parts { planner, target: &target, visible }, clause, source.schema()).await?);
    }

    // The engine gets the columns to match by under the table's names, and then those that the clauses need.
    let (mut slots, mut input) = (Slot::all(&target, Some(TARGET)), matching.columns());
    let named: HashSet<_> = clauses.iter().flat_map(Clause::expressions).flat_map(Expr::column_refs).collect();
    for slot in Slot::all(source.schema(), Some(SOURCE)).into_iter().filter(|slot| named.contains(&slot.column)) {
        let (name, values) = (format!("_source_{}", input.len()), Expr::Column(slot.column.clone()));
        // Hudi has no nanoseconds.
        let is_time = matches!(slot.data_type, DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_));
        input.push(if is_time { cast(values, DataType::Int64) } else { values }.alias(&name));
        slots.push(Slot { name, ..slot });
    }
    let mut rows = planner.frame(source);
    if !merge.clauses.iter().any(|clause| matches!(clause.action, MergeAction::Insert(_))) {
        rows = rows.filter(matching.can_match()).map_err(engine_error)?;
    }
    let (scope, first) = (Scope { planner, slots }, matching.start(planner)?);
    let clauses = clauses.into_iter().try_fold(first, |all, clause| clause.add_to(all, &scope, target.as_arrow()))?;
    Ok(Change::Merge(clauses, rows_of(rows.select(input).map_err(engine_error)?).await?.1))
}

async fn planned(parts: &Parts<'_>, clause: &MergeClause, source: &DFSchema) -> Result<Clause> {
    let values = match &clause.action {
        MergeAction::Delete { .. } => None,
        MergeAction::Update(update) if update.update_predicate.is_none() && update.delete_predicate.is_none() => {
            Some(match &update.kind {
                MergeUpdateKind::Set(assignments) => parts.assignments(assignments).await?,
                MergeUpdateKind::Wildcard if clause.clause_kind == MergeClauseKind::Matched => all(parts, source)?,
                MergeUpdateKind::Wildcard => return Err(invalid("UPDATE SET * needs a row of the source")),
            })
        }
        MergeAction::Insert(MergeInsertExpr { columns, kind, insert_predicate: None, .. }) => Some(match kind {
            MergeInsertKind::Wildcard => all(parts, source)?,
            MergeInsertKind::Row => return Err(invalid("INSERT ROW is not supported; use INSERT *")),
            MergeInsertKind::Values(given) => {
                let named = columns.iter().map(|name| parts.column(name)).collect::<Result<Vec<_>>>()?;
                let fields = if named.is_empty() { parts.target.fields().to_vec() } else { named };
                if given.rows.len() != 1 || given.rows[0].content.len() != fields.len() {
                    return Err(invalid(format!("INSERT needs one row of {} values, not {given}", fields.len())));
                }
                let mut values = Vec::new();
                for (field, value) in fields.into_iter().zip(&given.rows[0].content) {
                    values.push((field, parts.planner.expression(value, parts.visible).await?));
                }
                values
            }
        }),
        other => return Err(invalid(format!("THEN {other} is not supported; give a condition with WHEN ... AND"))),
    };
    Ok(Clause { kind: clause.clause_kind, condition: parts.condition(clause.predicate.as_ref()).await?, values })
}

/// What `*` stands for. As in Spark, the source must have every column of the target.
fn all(parts: &Parts<'_>, source: &DFSchema) -> Result<Values> {
    let value = |field: &FieldRef| match position(source.fields(), field.name()) {
        Some(at) => Ok((field.clone(), Expr::Column(Column::from(source.qualified_field(at))))),
        None => Err(invalid(format!("for *, the source needs one column `{}`", field.name()))),
    };
    parts.target.fields().iter().map(value).collect()
}
