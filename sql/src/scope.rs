//! Lets the engine work DataFusion's expressions out on the rows that an update or a merge meets.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use drawstring::{Computed, Result};

use crate::error::{engine_error, invalid};
use crate::planner::Planner;

/// In a merge the engine gives each side as a struct of this name.
pub(crate) const SOURCE: &str = "source";
pub(crate) const TARGET: &str = "target";

/// A column as expressions name it, and where it is among the engine's rows.
#[derive(Clone)]
pub(crate) struct Slot {
    pub column: Column,
    pub data_type: DataType,
    pub side: Option<&'static str>,
    pub name: String,
}

impl Slot {
    /// One for each column of `schema`, under its own name.
    pub fn all(schema: &DFSchema, side: Option<&'static str>) -> Vec<Self> {
        let slot = |(column, field): (Column, &Arc<Field>)| Self {
            column,
            data_type: field.data_type().clone(),
            side,
            name: field.name().clone(),
        };
        schema.columns().into_iter().zip(schema.fields()).map(slot).collect()
    }

    /// In the planned type, since the engine keeps a source in the types that Hudi has.
    fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let found = match self.side {
            Some(side) => rows.column_by_name(side).and_then(|side| side.as_struct_opt()?.column_by_name(&self.name)),
            None => rows.column_by_name(&self.name),
        };
        let is_retyped = |it: &DataType| self.side != Some(SOURCE) && it.is_numeric() && *it != self.data_type;
        match found {
            Some(values) if values.logical_null_count() == values.len() || self.data_type.is_null() => {
                Ok(new_null_array(&self.data_type, values.len()))
            }
            Some(values) if !is_retyped(values.data_type()) => {
                cast_with_options(values, &self.data_type, &CastOptions { safe: false, ..CastOptions::default() })
                    .map_err(invalid)
            }
            _ => Err(invalid(format!("column {} has changed since the statement began", self.column))),
        }
    }
}

/// The columns that a statement's expressions can name.
pub(crate) struct Scope<'a> {
    pub planner: &'a Planner,
    pub slots: Vec<Slot>,
}

impl Scope<'_> {
    /// With its types agreed and its constants worked out, as push-down and `now()` need it.
    pub fn simplified(&self, expr: Expr) -> Result<Expr> {
        let (schema, state) = (schema_of(&self.slots)?, &self.planner.state);
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(state.config_options().clone())
            .with_query_execution_start_time(state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        let coerced = crate::dialect::exact(expr, &schema).and_then(|expr| simplifier.coerce(expr, &schema));
        coerced.and_then(|expr| simplifier.simplify(expr)).map_err(engine_error)
    }

    pub fn computed(&self, expr: Expr) -> Result<Computed> {
        let expr = self.simplified(expr)?;
        let named = expr.column_refs();
        let slots: Vec<_> = self.slots.iter().filter(|slot| named.contains(&slot.column)).cloned().collect();
        let schema = schema_of(&slots)?;
        let physical = self.planner.state.create_physical_expr(expr, &schema).map_err(engine_error)?;
        Ok(Computed(Arc::new(move |rows| {
            let columns = slots.iter().map(|slot| slot.values(rows)).collect::<Result<_>>()?;
            let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
            let rows = RecordBatch::try_new_with_options(schema.inner().clone(), columns, &count).map_err(invalid)?;
            physical.evaluate(&rows).and_then(|values| values.into_array(rows.num_rows())).map_err(engine_error)
        })))
    }
}

pub(crate) fn schema_of(slots: &[Slot]) -> Result<DFSchema> {
    let field = |Slot { column, data_type, .. }: &Slot| {
        (column.relation.clone(), Arc::new(Field::new(&column.name, data_type.clone(), true)))
    };
    DFSchema::new_with_metadata(slots.iter().map(field).collect(), HashMap::<String, String>::new())
        .map_err(engine_error)
}
