//! DataFusion lets a sum of integers or decimals wrap around. Here it is taken in more digits, and fails if the total does not fit.

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast};

const SUM: &str = "sum";
/// DataFusion gives a sum of decimals so many more, if it can.
const SPARE_DIGITS: u8 = 10;

/// The result has the columns and types of `plan`.
pub(crate) fn with_checked_sums(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(plan);
    }
    let (input, output, names) = (merge_schema(&plan.inputs()), plan.schema().clone(), NamePreserver::new(&plan));
    let widened = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| Ok(in_decimals(expr, &input)))?.update_data(|expr| name.restore(expr)))
    })?;
    if !widened.transformed {
        return Ok(widened.data);
    }
    let widened = widened.data.recompute_schema()?;
    let narrowed = |((table, field), wide): ((Option<&TableReference>, &FieldRef), _)| {
        let column = Expr::Column(wide);
        match column.get_type(widened.schema()).is_ok_and(|own| own == *field.data_type()) {
            true => column,
            false => cast(column, field.data_type().clone()).alias_qualified(table.cloned(), field.name()),
        }
    };
    let columns = Vec::from_iter(output.iter().zip(widened.schema().columns()).map(narrowed));
    LogicalPlanBuilder::from(widened).project(columns)?.build()
}

fn in_decimals(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let arguments = match &mut expr {
        Expr::AggregateFunction(call) if call.func.name() == SUM => &mut call.params.args[..],
        Expr::WindowFunction(call) if call.fun.name() == SUM => &mut call.params.args[..],
        _ => &mut [],
    };
    let [only] = arguments else { return Transformed::no(expr) };
    let wider = match only.get_type(schema) {
        Ok(own) if own.is_integer() => DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0),
        Ok(DataType::Decimal128(digits, scale)) if digits > DECIMAL128_MAX_PRECISION - SPARE_DIGITS => {
            DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale)
        }
        _ => return Transformed::no(expr),
    };
    *only = cast(std::mem::take(only), wider);
    Transformed::yes(expr)
}
