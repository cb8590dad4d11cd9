//! Where DataFusion's own rules would change a value in silence.
//!
//! It takes `16.74` for a double and compares that with a decimal by its binary digits, lets integers wrap around, and
//! compares times in nanoseconds, which end in the year 2262.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Volatility, cast, create_udf, lit,
};
use datafusion::optimizer::{Analyzer, AnalyzerRule};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::frames::without_residue;
use crate::sums::with_checked_sums;

/// The functions that give one of their arguments.
const CHOICES: [&str; 5] = ["coalesce", "nvl", "nullif", "greatest", "least"];
/// A double keeps any number of so many digits.
const DOUBLE_DIGITS: usize = 15;

pub(crate) fn context(builder: SessionStateBuilder) -> SessionContext {
    let rules = [vec![Arc::new(Exactness) as _], Analyzer::new().rules].concat();
    SessionContext::new_with_state(builder.with_default_features().with_analyzer_rules(rules).build())
}

/// Makes a decimal of each number that has more digits than a double.
pub(crate) fn keep_long_numbers(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let typed = |token: &Token| {
        let Token::Number(text, _) = token else { return None };
        let (precision, scale) = digits_of(text).filter(|(all, _)| usize::from(*all) > DOUBLE_DIGITS)?;
        let is_kept = text.parse::<u64>().is_ok() || text.parse::<f64>().is_ok_and(|it| it.to_string() == *text);
        let [precision, scale] = [precision.to_string(), scale.to_string()].map(|it| Token::Number(it, false));
        let (name, value) = (Token::make_keyword("DECIMAL"), Token::SingleQuotedString(text.clone()));
        (!is_kept).then_some([name, Token::LParen, precision, Token::Comma, scale, Token::RParen, value])
    };
    let replaced = |it: TokenWithSpan| typed(&it.token).map_or(vec![it], |all| all.map(TokenWithSpan::wrap).into());
    tokens.into_iter().flat_map(replaced).collect()
}

/// The precision and scale of a number without an exponent, if a decimal can have them.
fn digits_of(text: &str) -> Option<(u8, i8)> {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let precision = u8::try_from(whole.len() + fraction.len()).ok().filter(|it| *it <= DECIMAL128_MAX_PRECISION)?;
    is_plain.then_some((precision, fraction.len() as i8))
}

#[derive(Debug)]
struct Exactness;

impl AnalyzerRule for Exactness {
    fn name(&self) -> &str {
        "exactness"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan: LogicalPlan| {
            let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            let rewritten = plan.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(Transformed::yes(name.restore(exact(expr, &schema)?)))
            })?;
            rewritten.map_data(|plan| with_checked_sums(plan.recompute_schema()?))
        };
        Ok(plan.transform_up_with_subqueries(rewrite)?.data)
    }
}

/// To be applied before DataFusion makes the types of an expression agree.
pub(crate) fn exact(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewrite = |expr: Expr| {
        Ok(Transformed::yes(match expr {
            Expr::Cast(Cast { expr, field }) if field.data_type().is_decimal() => {
                Expr::Cast(Cast::new_from_field(Box::new(as_decimal(*expr)), field))
            }
            Expr::Cast(Cast { expr, field }) if field.data_type().is_floating() => {
                Expr::Cast(Cast::new_from_field(Box::new(as_double(*expr, schema)), field))
            }
            Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_numerical_operators() => {
                checked(with_agreed_numbers(expr, schema)?, schema)
            }
            Expr::Negative(inner)
                if let Some(own) = inner.get_type(schema).ok().filter(DataType::is_signed_integer) =>
            {
                checked(lit(ScalarValue::new_zero(&own)?) - *inner, schema)
            }
            Expr::WindowFunction(_) => without_residue(expr, schema),
            _ if compares(&expr) => with_agreed_times(with_agreed_numbers(expr, schema)?, schema)?,
            other => other,
        }))
    };
    Ok(expr.transform_up(rewrite)?.data)
}

/// Whether its operands, but for conditions, are brought to one type.
fn compares(expr: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) => {
            matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
        }
        Expr::Case(case) => case.expr.is_none(),
        Expr::ScalarFunction(call) => CHOICES.contains(&call.name()),
        other => matches!(other, Expr::InList(_) | Expr::Between(_)),
    }
}

/// The types of those operands that are no literals. One that is wrong is left for DataFusion to report.
fn variable_types(expr: &Expr, schema: &DFSchema) -> Result<Vec<DataType>> {
    let mut types = Vec::new();
    expr.apply_children(|operand| {
        types.extend(operand.get_type(schema).ok().filter(|_| operand.as_literal().is_none()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(types)
}

fn with_operands(expr: Expr, change: impl Fn(Expr) -> Expr) -> Result<Expr> {
    Ok(expr.map_children(|operand| Ok(Transformed::yes(change(operand))))?.data)
}

/// As in Spark, a written fraction is a decimal beside a decimal, and a decimal is a double beside a double.
fn with_agreed_numbers(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let types = variable_types(&expr, schema)?;
    match (types.iter().any(DataType::is_decimal), types.iter().any(DataType::is_floating)) {
        (false, _) => Ok(expr),
        (true, false) => with_operands(expr, as_decimal),
        (true, true) => with_operands(expr, |operand| as_double(operand, schema)),
    }
}

/// A decimal by its text. Arrow's own cast divides, and so rounds twice.
fn as_double(expr: Expr, schema: &DFSchema) -> Expr {
    match expr.get_type(schema) {
        Ok(own) if own.is_decimal() => cast(cast(expr, DataType::Utf8), DataType::Float64),
        _ => expr,
    }
}

/// A literal double by its shortest text, which is how it was written.
fn as_decimal(expr: Expr) -> Expr {
    let Some(ScalarValue::Float64(Some(number))) = expr.as_literal() else { return expr };
    let text = number.to_string();
    digits_of(&text).map_or(expr, |(precision, scale)| cast(lit(text), DataType::Decimal128(precision, scale)))
}

/// Beside a stored time, a constant one gets the microseconds that Hudi has.
fn with_agreed_times(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_stored = |it: &DataType| matches!(it, DataType::Timestamp(unit, _) if *unit != TimeUnit::Nanosecond);
    let Some(DataType::Timestamp(_, zone)) = variable_types(&expr, schema)?.into_iter().find(is_stored) else {
        return Ok(expr);
    };
    with_operands(expr, |operand| match operand.get_type(schema) {
        _ if operand.any_column_refs() || names_nanoseconds(&operand) => operand,
        Ok(DataType::Timestamp(TimeUnit::Nanosecond, own)) => {
            cast(without_nanoseconds(operand), DataType::Timestamp(TimeUnit::Microsecond, own))
        }
        Ok(text) if text.is_string() => cast(operand, DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        _ => operand,
    })
}

/// Whether a text in it has a fraction that microseconds would cut.
fn names_nanoseconds(expr: &Expr) -> bool {
    let is_finer = |text: &str| {
        let fraction = text.split_once('.').unwrap_or_default().1;
        fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
    };
    expr.exists(|part| Ok(part.as_literal().and_then(ScalarValue::try_as_str).flatten().is_some_and(is_finer)))
        .unwrap_or(false)
}

/// What `TIMESTAMP '…'` or a cast was given.
fn without_nanoseconds(expr: Expr) -> Expr {
    match expr {
        Expr::Cast(Cast { expr, .. }) if expr.as_literal().is_some_and(|it| it.data_type().is_string()) => *expr,
        Expr::Cast(Cast { expr, .. }) if matches!(*expr, Expr::Cast(_)) => without_nanoseconds(*expr),
        other => other,
    }
}

/// A sum, difference or product of integers that fails where it would overflow.
fn checked(expr: Expr, schema: &DFSchema) -> Expr {
    let Some(result) = expr.get_type(schema).ok().filter(DataType::is_integer) else { return expr };
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return expr };
    let (name, operate): (_, fn(&_, &_) -> _) = match op {
        Operator::Plus => ("add", numeric::add),
        Operator::Minus => ("subtract", numeric::sub),
        Operator::Multiply => ("multiply", numeric::mul),
        _ => return Expr::BinaryExpr(BinaryExpr { left, op, right }),
    };
    let function = Arc::new(move |operands: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(operands)?;
        let values = operate(&arrays[0] as _, &arrays[1] as _)?;
        Ok(match operands.iter().all(|operand| matches!(operand, ColumnarValue::Scalar(_))) {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?),
            false => ColumnarValue::Array(values),
        })
    });
    let operands = [*left, *right].map(|operand| cast(operand, result.clone()));
    create_udf(name, vec![result.clone(); 2], result, Volatility::Immutable, function).call(operands.into())
}
