//! DataFusion subtracts the values that leave a window's frame. With doubles that leaves their rounding errors behind,
//! and a NaN for good. Here each frame is added up afresh, as in Spark.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, Signature, WindowFunctionDefinition,
};
use datafusion::physical_expr::PhysicalExpr;

/// The functions that only choose among their values, and so round nothing.
const CHOOSERS: [&str; 6] = ["min", "max", "median", "first_value", "last_value", "nth_value"];

pub(crate) fn without_residue(mut expr: Expr, schema: &DFSchema) -> Expr {
    if expr.get_type(schema).is_ok_and(|result| result.is_floating())
        && let Expr::WindowFunction(call) = &mut expr
        && !call.params.window_frame.start_bound.is_unbounded()
        && let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && !CHOOSERS.contains(&function.name())
    {
        *function = Arc::new(Afresh(function.clone()).into());
    }
    expr
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Afresh(Arc<AggregateUDF>);

impl AggregateUDFImpl for Afresh {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame {
            function: self.0.clone(),
            result: arguments.return_field,
            schema: arguments.schema.clone(),
            is_distinct: arguments.is_distinct,
            arguments: arguments.exprs.to_vec(),
            fields: arguments.expr_fields.to_vec(),
            values: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Frame {
    function: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    is_distinct: bool,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    /// For each argument, once a row has come.
    values: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, new: &[ArrayRef]) -> Result<()> {
        let joined =
            |(at, new): (usize, &ArrayRef)| self.values.get(at).map_or(Ok(new.clone()), |old| concat(&[old, new]));
        self.values = new.iter().enumerate().map(joined).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, oldest: &[ArrayRef]) -> Result<()> {
        for (values, oldest) in self.values.iter_mut().zip(oldest) {
            *values = values.slice(oldest.len(), values.len() - oldest.len());
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut total = self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: self.is_distinct,
            exprs: &self.arguments,
            expr_fields: &self.fields,
        })?;
        if !self.values.is_empty() {
            total.update_batch(&self.values)?;
        }
        total.evaluate()
    }

    fn size(&self) -> usize {
        self.values.iter().map(|values| values.get_array_memory_size()).sum()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a window's frame is not merged with another")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
