//! Plans the parts of a statement that DataFusion does not plan as a whole.

use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr, TableFactor, TableWithJoins};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use drawstring::Result;

use crate::error::{engine_error, invalid};
use crate::subqueries;

/// One state serves the whole statement, so that `now()` has one value.
pub(crate) struct Planner {
    pub state: SessionState,
    pub pushes_filters: bool,
    pub memory_budget: usize,
}

impl Planner {
    pub async fn plan(&self, statement: ast::Statement) -> Result<LogicalPlan> {
        self.state.statement_to_plan(Statement::Statement(Box::new(statement))).await.map_err(engine_error)
    }

    pub fn frame(&self, plan: LogicalPlan) -> DataFrame {
        DataFrame::new(self.state.clone(), plan)
    }

    /// `SELECT value FROM tables`, or `*` without a value.
    pub async fn select(&self, value: Option<&ast::Expr>, tables: &[&TableFactor]) -> Result<LogicalPlan> {
        let parser = Parser::new(&GenericDialect).try_with_sql("SELECT *");
        let mut query = parser.and_then(|mut parser| parser.parse_query()).map_err(invalid)?;
        if let SetExpr::Select(select) = &mut *query.body {
            select.from = tables.iter().map(|&it| TableWithJoins { relation: it.clone(), joins: Vec::new() }).collect();
            if let Some(value) = value {
                select.projection = vec![SelectItem::UnnamedExpr(value.clone())];
            }
        }
        self.plan(ast::Statement::Query(query)).await
    }

    /// An expression on one row of each of `tables`, with the results of its subqueries in their place.
    pub async fn expression(&self, value: &ast::Expr, tables: &[&TableFactor]) -> Result<Expr> {
        use LogicalPlan::{Aggregate, Projection, Unnest, Window};
        match self.select(Some(value), tables).await? {
            Projection(mut plan) if !matches!(*plan.input, Aggregate(_) | Window(_) | Unnest(_)) => {
                subqueries::answered(self, plan.expr.remove(0).unalias()).await
            }
            _ => Err(invalid(format!("an aggregate, a window function or UNNEST needs a subquery here: {value}"))),
        }
    }
}
