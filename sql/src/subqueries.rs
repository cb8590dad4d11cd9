//! Runs the subqueries of a condition or a value once, so that the engine can work the rest out row by row.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};

use crate::error::engine_error;
use crate::planner::Planner;

/// What a member of a list costs, over the copies that planning makes of it.
const BYTES_A_VALUE: usize = 1024;

/// `expr` with literals in place of its subqueries. An `IN` thus becomes a list that an index can look up.
pub(crate) async fn answered(planner: &Planner, mut expr: Expr) -> drawstring::Result<Expr> {
    while let Some(question) = innermost(&expr) {
        let answer = answer(planner, &question).await.map_err(engine_error)?;
        let replace =
            |part: Expr| Ok(if part == question { Transformed::yes(answer.clone()) } else { Transformed::no(part) });
        expr = expr.transform_down(replace).map_err(engine_error)?.data;
    }
    Ok(expr)
}

fn innermost(expr: &Expr) -> Option<Expr> {
    let mut found = None;
    _ = expr.exists(|part| {
        if matches!(part, Expr::InSubquery(_) | Expr::Exists(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_)) {
            found = Some(part.clone());
        }
        Ok(false)
    });
    found
}

async fn answer(planner: &Planner, question: &Expr) -> Result<Expr> {
    Ok(match question {
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            one_column(subquery)?;
            match values(planner, subquery, None).await? {
                list if list.is_empty() => lit(*negated),
                list => expr.clone().in_list(list, *negated),
            }
        }
        Expr::Exists(Exists { subquery, negated }) => {
            lit(values(planner, subquery, Some(1)).await?.is_empty() == *negated)
        }
        Expr::ScalarSubquery(subquery) => match (one_column(subquery)?, &values(planner, subquery, Some(2)).await?[..])
        {
            (null, []) => lit(null),
            (_, [value]) => value.clone(),
            _ => return exec_err!("a subquery that stands for a value gives more than one row"),
        },
        _ => return plan_err!("ANY or ALL with a subquery is not supported here"),
    })
}

/// The null of its only column.
fn one_column(subquery: &Subquery) -> Result<ScalarValue> {
    match &subquery.subquery.schema().fields()[..] {
        [only] => ScalarValue::try_from(only.data_type()),
        _ => plan_err!("a subquery that gives values must have one column"),
    }
}

/// Those of the first column. Without a limit, the distinct ones.
async fn values(planner: &Planner, subquery: &Subquery, limit: Option<usize>) -> Result<Vec<Expr>> {
    if !subquery.outer_ref_columns.is_empty() {
        return plan_err!("a correlated subquery is not supported here; make it the source of a MERGE");
    }
    let rows = planner.frame(LogicalPlan::clone(&subquery.subquery));
    let most = (planner.memory_budget / BYTES_A_VALUE).max(2);
    let rows = if limit.is_some() { rows.limit(0, limit)? } else { rows.distinct()?.limit(0, Some(most + 1))? };
    let batches = rows.collect().await?;
    if batches.iter().map(|batch| batch.num_rows()).sum::<usize>() > most {
        return exec_err!(
            "a subquery gives more than the {most} values that fit in drawstring.memory.budget.bytes; make it the \
             source of a MERGE"
        );
    }
    let cells = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch.column(0), row)));
    cells.map(|(column, row)| ScalarValue::try_from_array(column, row).map(lit)).collect()
}
