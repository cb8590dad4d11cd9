//! `INSERT` with a `PARTITION` clause, as in Spark SQL.

use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Ident, Insert, ObjectName};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use drawstring::{Filter, Operation, Result, Table};
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::error::{engine_error, invalid};
use crate::planner::Planner;
use crate::push_down;
use crate::scope::Scope;
use crate::session::rows_of;
use crate::target::{Change, column};

pub(crate) async fn insert(planner: &Planner, insert: &Insert, table: &Table, schema: &Schema) -> Result<Change> {
    let (partition, mut insert) = (table.partition_fields(), insert.clone());
    let fixed = fixed_values(planner, &insert.partitioned.take().unwrap_or_default(), partition, schema).await?;
    let value_of = |name: &str| fixed.iter().find(|(field, _)| field.name() == name).map(|(_, value)| value);
    if insert.columns.is_empty() {
        // Spark has the partition columns last, wherever the files have them.
        let others = schema.fields().iter().map(|field| field.name()).filter(|name| !partition.contains(name));
        let given = others.chain(partition).filter(|name| value_of(name).is_none());
        insert.columns = given.map(|name| ObjectName::from(vec![Ident::with_quote('"', name)])).collect();
    }
    for name in insert.columns.iter().filter_map(|name| name.0.last()?.as_ident()) {
        if value_of(column(schema.fields(), &name.value)?.name()).is_some() {
            return Err(invalid(format!("column {name} has its value from PARTITION, so it cannot be listed")));
        }
    }
    let operation = if insert.overwrite { Operation::InsertOverwrite } else { Operation::Upsert };
    let LogicalPlan::Dml(plan) = planner.plan(ast::Statement::Insert(insert)).await? else {
        return Err(invalid("this form of INSERT is not supported"));
    };
    let value = |name: &String| value_of(name).cloned().unwrap_or(Expr::Column(Column::from_name(name))).alias(name);
    let values: Vec<_> = schema.fields().iter().map(|field| value(field.name())).collect();
    let rows = planner.frame(LogicalPlan::clone(&plan.input)).select(values).map_err(engine_error)?;
    let mut rows = rows_of(rows).await?.1.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed();
    if operation == Operation::InsertOverwrite && fixed.len() == partition.len() {
        // An overwrite learns its partitions from its rows, but one that is named is emptied even by none.
        let Some(first) = rows.try_next().await? else { return rows_with(&fixed, schema).map(Change::DeleteWhere) };
        rows = stream::iter([Ok(first)]).chain(rows).boxed();
    }
    Ok(Change::Write(operation, rows))
}

/// The partition columns to which the clause gives a value, each with that as a literal of its type.
async fn fixed_values(
    planner: &Planner,
    clause: &[ast::Expr],
    partition: &[String],
    schema: &Schema,
) -> Result<Vec<(FieldRef, Expr)>> {
    let (mut fixed, mut seen) = (Vec::new(), Vec::new());
    for part in clause {
        let (name, value) = match part {
            ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => (&**left, Some(right)),
            name => (name, None),
        };
        let field =
            if let ast::Expr::Identifier(name) = name { column(schema.fields(), &name.value).ok() } else { None };
        let Some(field) = field.filter(|field| partition.contains(field.name()) && !seen.contains(field)) else {
            let names = partition.join(", ");
            return Err(invalid(format!("PARTITION takes the partition columns ({names}), each once, and not {part}")));
        };
        seen.push(field);
        if let Some(value) = value {
            let value = cast(planner.expression(value, &[]).await?, field.data_type().clone());
            match (Scope { planner, slots: Vec::new() }).simplified(value)? {
                value @ Expr::Literal(..) => fixed.push((field.clone(), value)),
                _ => return Err(invalid(format!("PARTITION ({part}) needs a constant of the column's type"))),
            }
        }
    }
    Ok(fixed)
}

/// Passes just the rows that have these values.
fn rows_with(fixed: &[(FieldRef, Expr)], schema: &Schema) -> Result<Filter> {
    let filters = fixed.iter().map(|(field, value)| {
        let (column, is_null) = (Column::from_name(field.name()), value.as_literal().is_some_and(|it| it.is_null()));
        let column = Expr::Column(column);
        push_down::filter(&if is_null { column.is_null() } else { column.eq(value.clone()) }, schema)
    });
    let all = filters.collect::<Option<Vec<_>>>().and_then(|filters| filters.into_iter().reduce(Filter::and));
    all.ok_or_else(|| invalid("a partition with a value of this type cannot be overwritten with no rows"))
}

/// Spark has the list of columns after `PARTITION (…)`, and the parser wants it before.
pub(crate) fn put_columns_first(tokens: &mut [TokenWithSpan]) -> Option<()> {
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let mut visible = tokens.iter().map(|it| &it.token).enumerate().filter(|it| !matches!(it.1, Token::Whitespace(_)));
    visible.next().filter(|(_, token)| is(token, Keyword::INSERT))?;
    let (start, _) =
        visible.by_ref().take_while(|it| *it.1 != Token::LParen).find(|it| is(it.1, Keyword::PARTITION))?;
    let mut depth = 0;
    visible.find(|(_, token)| {
        depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
        depth <= 0
    })?;
    let (middle, _) = visible.next().filter(|(_, token)| **token == Token::LParen)?;
    loop {
        visible.next().filter(|(_, name)| matches!(name, Token::Word(_)))?;
        match visible.next()? {
            (_, Token::Comma) => {}
            (end, Token::RParen) => {
                tokens[start..=end].rotate_left(middle - start);
                return Some(());
            }
            _ => return None,
        }
    }
}
