//! `INSERT`, also with the `PARTITION` clause of Spark SQL. DataFusion's own would cast values, and so change them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, CastKind, ExactNumberInfo, Insert, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use drawstring::format::schema::untyped;
use drawstring::{Filter, Operation, Result, Table, assigned};
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::error::{engine_error, invalid, refuse};
use crate::planner::Planner;
use crate::push_down;
use crate::scope::Scope;
use crate::session::rows_of;
use crate::target::{Change, column};

/// The partition columns to which the clause gives a value.
type Fixed = Vec<(FieldRef, ScalarValue)>;

pub(crate) async fn insert(planner: &Planner, insert: &Insert, table: &Table) -> Result<Change> {
    refuse([
        (insert.on.is_some() || insert.or.is_some() || insert.ignore, "INSERT with ON, OR or IGNORE (use MERGE)"),
        (insert.returning.is_some() || insert.output.is_some(), "RETURNING or OUTPUT"),
        (!insert.after_columns.is_empty(), "a second list of columns"),
    ])?;
    let mut query = insert.source.clone().ok_or_else(|| invalid("INSERT needs VALUES or a query"))?;
    let schema =
        table.input_schema().await?.ok_or_else(|| invalid("the table has no columns yet; write to it first"))?;
    let partition = table.partition_fields();
    let fixed = fixed_values(planner, insert.partitioned.as_deref().unwrap_or_default(), partition, &schema).await?;
    let listed = listed_columns(insert, partition, &fixed, &schema)?;

    if let SetExpr::Values(values) = &mut *query.body {
        let cells = values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&listed));
        cells.for_each(|(value, column)| give_fraction_type(value, column));
    }
    let source = planner.plan(ast::Statement::Query(query)).await?;
    let given = source.schema().clone();
    if given.fields().len() != listed.len() {
        let names = Vec::from_iter(listed.iter().map(|field| field.name().as_str())).join(", ");
        return Err(invalid(format!("INSERT needs a value for each of ({names}), and has {}", given.fields().len())));
    }
    let value = |field: &FieldRef| match listed.iter().position(|it| it == field) {
        Some(at) => in_stored_unit(Column::from(given.qualified_field(at)), given.field(at).data_type(), field),
        None => lit(fixed.iter().find(|it| it.0 == *field).map_or(ScalarValue::Null, |it| it.1.clone())),
    };
    let values = Vec::from_iter(schema.fields().iter().map(|field| value(field).alias(field.name())));
    let rows = rows_of(planner.frame(source).select(values).map_err(engine_error)?).await?.1;
    let (rows, columns) = (rows.try_filter(|batch| future::ready(batch.num_rows() > 0)), schema.clone());
    let mut rows = rows.map(move |rows| in_columns(&rows?, &columns)).boxed();

    let operation = match (insert.overwrite, &insert.partitioned) {
        (false, _) => Operation::Upsert,
        (true, None) => Operation::InsertOverwriteTable,
        (true, Some(_)) => Operation::InsertOverwrite,
    };
    if operation == Operation::InsertOverwrite && fixed.len() == partition.len() {
        // An overwrite learns its partitions from its rows, but one that is named is emptied even by none.
        let Some(first) = rows.try_next().await? else { return rows_with(&fixed, &schema).map(Change::DeleteWhere) };
        rows = stream::iter([Ok(first)]).chain(rows).boxed();
    }
    Ok(Change::Write(operation, rows))
}

/// The columns for which the query gives values, in its order.
fn listed_columns(insert: &Insert, partition: &[String], fixed: &Fixed, schema: &Schema) -> Result<Vec<FieldRef>> {
    let is_fixed = |field: &FieldRef| fixed.iter().any(|it| it.0 == *field);
    if insert.columns.is_empty() {
        let mut fields = Vec::from_iter(schema.fields().iter().filter(|field| !is_fixed(field)).cloned());
        // Spark has the partition columns last, wherever the files have them.
        fields.sort_by_key(|it| partition.iter().position(|name| name == it.name() && insert.partitioned.is_some()));
        return Ok(fields);
    }
    let mut listed = Vec::new();
    for name in insert.columns.iter().filter_map(|name| name.0.last()?.as_ident()) {
        match column(schema.fields(), &name.value)? {
            field if is_fixed(field) => {
                return Err(invalid(format!("column {name} has its value from PARTITION, so it cannot be listed")));
            }
            field if listed.contains(field) => return Err(invalid(format!("column {name} is listed twice"))),
            field => listed.push(field.clone()),
        }
    }
    Ok(listed)
}

/// DataFusion brings the rows of `VALUES` to one type, which need not hold the digits that the column does.
fn give_fraction_type(value: &mut ast::Expr, column: &Field) {
    let data_type = match *column.data_type() {
        DataType::Float32 | DataType::Float64 => ast::DataType::Double(ExactNumberInfo::None),
        DataType::Decimal128(all, scale) => {
            ast::DataType::Decimal(ExactNumberInfo::PrecisionAndScale(all.into(), scale.into()))
        }
        _ => return,
    };
    *value = ast::Expr::Cast { kind: CastKind::Cast, expr: Box::new(value.clone()), data_type, format: None };
}

/// The engine refuses to drop digits, and DataFusion's times have nanoseconds.
fn in_stored_unit(value: impl Into<Expr>, own: &DataType, column: &Field) -> Expr {
    match (own, column.data_type()) {
        (DataType::Timestamp(_, zone), DataType::Null) => {
            cast(value.into(), DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        (_, stored) if own.is_temporal() && stored.is_temporal() => cast(value.into(), stored.clone()),
        _ => value.into(),
    }
}

/// By the rules of an update. A column that has no type yet takes that of its values.
fn in_columns(rows: &RecordBatch, columns: &Schema) -> Result<RecordBatch> {
    let stored = |(values, field): (&ArrayRef, &FieldRef)| {
        let values = match untyped::is_open(field) {
            _ if values.data_type().is_null() => new_null_array(field.data_type(), values.len()),
            true => Arc::clone(values),
            false => assigned(values.clone(), field)?,
        };
        Ok((field.name().clone(), values, true))
    };
    let columns = rows.columns().iter().zip(columns.fields()).map(stored).collect::<Result<Vec<_>>>()?;
    RecordBatch::try_from_iter_with_nullable(columns).map_err(invalid)
}

async fn fixed_values(planner: &Planner, clause: &[ast::Expr], partition: &[String], schema: &Schema) -> Result<Fixed> {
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
            let value = (Scope { planner, slots: Vec::new() }).simplified(planner.expression(value, &[]).await?)?;
            let value = value.as_literal().ok_or_else(|| invalid(format!("PARTITION ({part}) needs a constant")))?;
            let stored = assigned(value.to_array().map_err(engine_error)?, field)?;
            fixed.push((field.clone(), ScalarValue::try_from_array(&stored, 0).map_err(engine_error)?));
        }
    }
    Ok(fixed)
}

/// Passes just the rows that have these values.
fn rows_with(fixed: &Fixed, schema: &Schema) -> Result<Filter> {
    let filters = fixed.iter().map(|(field, value)| {
        let column = Expr::Column(Column::from_name(field.name()));
        push_down::filter(&if value.is_null() { column.is_null() } else { column.eq(lit(value.clone())) }, schema)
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
