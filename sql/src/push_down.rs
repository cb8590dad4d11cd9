//! Turns DataFusion's conditions into the engine's filters.
//!
//! A filter passes every row that its condition does, and perhaps more: DataFusion tests the rows again. That holds
//! under `AND` and `OR` but not under `NOT`, so a negation is carried down to the comparisons.

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator};
use drawstring::Filter;

/// The years 1 to 9999, whose dates every parser reads alike.
const PLAIN_DAYS: std::ops::Range<i32> = -719_162..2_932_897;

pub(crate) fn filter(condition: &Expr, schema: &Schema) -> Option<Filter> {
    Filter::parse(&Translator(schema).condition(condition, false)?).ok()
}

struct Translator<'a>(&'a Schema);

impl Translator<'_> {
    fn condition(&self, condition: &Expr, is_negated: bool) -> Option<String> {
        let not = |negated: bool| if negated == is_negated { "" } else { "NOT " };
        match condition {
            Expr::Not(inner) => self.condition(inner, !is_negated),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let sides = [left, right].map(|side| self.condition(side, is_negated));
                connect(sides, (*op == Operator::And) != is_negated)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self
                .comparison(left, *op, right, is_negated)
                .or_else(|| self.comparison(right, op.swap()?, left, is_negated)),
            Expr::Between(Between { expr, negated, low, high }) => {
                let is_outside = *negated != is_negated;
                let bounds = [(Operator::GtEq, low), (Operator::LtEq, high)];
                connect(bounds.map(|(op, bound)| self.comparison(expr, op, bound, is_outside)), !is_outside)
            }
            Expr::InList(InList { expr, list, negated }) => {
                let (name, data_type) = self.column(expr).filter(|(_, data_type)| !data_type.is_floating())?;
                let members = list.iter().map(|member| literal(member, data_type)).collect::<Option<Vec<_>>>()?;
                Some(format!("{name} {}IN ({})", not(*negated), members.join(", ")))
            }
            Expr::IsNull(column) => Some(format!("{} IS {}NULL", self.column(column)?.0, not(false))),
            Expr::IsNotNull(column) => Some(format!("{} IS {}NULL", self.column(column)?.0, not(true))),
            Expr::Column(_) => Some(format!("{} = {}", self.column(condition)?.0, !is_negated)),
            _ => None,
        }
    }

    fn comparison(&self, column: &Expr, op: Operator, value: &Expr, is_negated: bool) -> Option<String> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let (name, data_type) = self.column(column)?;
        let value = literal(value, data_type)?;
        // The engine takes the two zeros for equal and every NaN for the greatest value, where DataFusion may not.
        Some(match (if is_negated { op.negate()? } else { op }, data_type.is_floating()) {
            (op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), false) | (op @ Eq, true) => format!("{name} {op} {value}"),
            (Gt | GtEq, true) => format!("{name} >= {value}"),
            (Lt | LtEq, true) => format!("({name} <= {value} OR {name} = 'NaN')"),
            _ => return None,
        })
    }

    fn column(&self, expr: &Expr) -> Option<(String, &DataType)> {
        let Expr::Column(column) = expr else { return None };
        let field = self.0.field_with_name(&column.name).ok().filter(|field| !field.data_type().is_nested())?;
        Some((quoted(&column.name, '"'), field.data_type()))
    }
}

/// A conjunction can do without a side that has no filter.
fn connect(sides: [Option<String>; 2], is_conjunction: bool) -> Option<String> {
    match sides {
        [Some(left), Some(right)] => Some(format!("({left} {} {right})", if is_conjunction { "AND" } else { "OR" })),
        [left, right] => left.or(right).filter(|_| is_conjunction),
    }
}

fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// A literal of just the column's type, as text that the engine reads back to the same value.
fn literal(expr: &Expr, data_type: &DataType) -> Option<String> {
    let Expr::Literal(value, _) = expr else { return None };
    let shown = |value: &ScalarValue| array_value_to_string(&value.to_array().ok()?, 0).ok();
    let text = match value {
        _ if value.is_null() || value.data_type() != *data_type => return None,
        ScalarValue::Float32(Some(number)) if number.is_finite() => format!("{number:e}"),
        ScalarValue::Float64(Some(number)) if number.is_finite() => format!("{number:e}"),
        ScalarValue::Date32(Some(day)) if PLAIN_DAYS.contains(day) => shown(value)?,
        ScalarValue::TimestampMillisecond(Some(millis), _) if is_plain_time(*millis) => {
            shown(&ScalarValue::TimestampMillisecond(Some(*millis), None))?
        }
        ScalarValue::TimestampMicrosecond(Some(micros), _) if is_plain_time(micros.div_euclid(1000)) => {
            shown(&ScalarValue::TimestampMicrosecond(Some(*micros), None))?
        }
        ScalarValue::Boolean(_)
        | ScalarValue::Int32(_)
        | ScalarValue::Int64(_)
        | ScalarValue::Decimal128(..)
        | ScalarValue::Utf8(_)
        | ScalarValue::Binary(_) => shown(value)?,
        _ => return None,
    };
    Some(quoted(&text, '\''))
}

fn is_plain_time(millis: i64) -> bool {
    i32::try_from(millis.div_euclid(86_400_000)).is_ok_and(|day| PLAIN_DAYS.contains(&day))
}
