//! Evaluates a predicate on a batch, in SQL's three-valued logic.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, RecordBatch, Scalar, StringArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::{cmp, comparison};
use arrow::compute::{SortOptions, and_kleene, cast, is_null, not, nullif, or_kleene};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float32Type, Float64Type};
use arrow::error::ArrowError;

use super::Op;
use super::bind::{Column, Node, Predicate, Test};
use crate::{Error, Result};

type Connective = fn(&BooleanArray, &BooleanArray) -> Result<BooleanArray, ArrowError>;

impl Predicate {
    /// True, false or null for each row. `batch` holds at least the predicate's columns.
    pub(crate) fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        evaluate(&self.root, batch)
    }
}

impl Column {
    /// The column's values in `batch`. A field of a null struct is null.
    pub(crate) fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let missing = || Error::invalid(format!("there is no column {self}"));
        let (root, below) = self.path.split_first().ok_or_else(missing)?;
        let mut values = batch.column_by_name(root).ok_or_else(missing)?.clone();
        for name in below {
            let field = values.as_struct_opt().and_then(|parent| parent.column_by_name(name)).ok_or_else(missing)?;
            values = match values.null_count() {
                0 => field.clone(),
                _ => is_null(&values).and_then(|absent| nullif(field, &absent)).map_err(failed)?,
            };
        }
        Ok(values)
    }
}

fn evaluate(node: &Node, batch: &RecordBatch) -> Result<BooleanArray> {
    let fold = |terms: &[Node], neutral: bool, connect: Connective| {
        terms.iter().try_fold(constant(Some(neutral), batch.num_rows()), |so_far, term| {
            connect(&so_far, &evaluate(term, batch)?).map_err(failed)
        })
    };
    match node {
        Node::Constant(value) => Ok(constant(*value, batch.num_rows())),
        Node::Test(column, test) => test.apply(&column.values(batch)?),
        Node::CompareColumns(left, op, right, common) => {
            let side = |column: &Column| comparable(&cast(&column.values(batch)?, common).map_err(failed)?);
            compare(&side(left)?, *op, &side(right)?).map_err(failed)
        }
        Node::Not(inner) => not(&evaluate(inner, batch)?).map_err(failed),
        Node::And(terms) => fold(terms, true, and_kleene),
        Node::Or(terms) => fold(terms, false, or_kleene),
    }
}

impl Test {
    pub(super) fn apply(&self, values: &ArrayRef) -> Result<BooleanArray> {
        let for_each_value = |test: &dyn Fn(usize) -> bool| {
            BooleanArray::new(BooleanBuffer::collect_bool(values.len(), test), values.logical_nulls())
        };
        match self {
            Self::IsNull => is_null(values),
            Self::Always(answer) => Ok(for_each_value(&|_| *answer)),
            Self::Compare(op, value) => compare(&comparable(values)?, *op, &Scalar::new(value)),
            Self::Like(pattern) => comparison::like(values, &StringArray::new_scalar(pattern)),
            Self::In(members) => make_comparator(members, &comparable(values)?, SortOptions::default()).map(|order| {
                for_each_value(&|row| {
                    let member = first_not_below(members.len(), |member| order(member, row));
                    member < members.len() && order(member, row).is_eq()
                })
            }),
        }
        .map_err(failed)
    }
}

/// Binary search over `count` sorted members, given how each compares with the value sought.
pub(super) fn first_not_below(count: usize, order: impl Fn(usize) -> Ordering) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if order(middle).is_lt() {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

fn compare(left: &dyn Datum, op: Op, right: &dyn Datum) -> Result<BooleanArray, ArrowError> {
    match op {
        Op::Eq => cmp::eq(left, right),
        Op::NotEq => cmp::neq(left, right),
        Op::Lt => cmp::lt(left, right),
        Op::LtEq => cmp::lt_eq(left, right),
        Op::Gt => cmp::gt(left, right),
        Op::GtEq => cmp::gt_eq(left, right),
    }
}

fn constant(value: Option<bool>, rows: usize) -> BooleanArray {
    match value {
        Some(true) => BooleanBuffer::new_set(rows).into(),
        Some(false) => BooleanBuffer::new_unset(rows).into(),
        None => BooleanArray::new_null(rows),
    }
}

pub(super) fn comparable_type(data_type: &DataType) -> &DataType {
    if let DataType::FixedSizeBinary(_) = data_type { &DataType::Binary } else { data_type }
}

/// Makes Arrow's total order agree with Spark's: the two zeros are equal, and every NaN is one value above all others.
pub(super) fn comparable(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => mapped::<Float32Type>(values, |v| if v.is_nan() { f32::NAN } else { v + 0.0 }),
        DataType::Float64 => mapped::<Float64Type>(values, |v| if v.is_nan() { f64::NAN } else { v + 0.0 }),
        DataType::FixedSizeBinary(_) => cast(values, &DataType::Binary).map_err(failed)?,
        _ => values.clone(),
    })
}

fn mapped<T: ArrowPrimitiveType>(values: &ArrayRef, map: impl Fn(T::Native) -> T::Native) -> ArrayRef {
    Arc::new(values.as_primitive::<T>().unary::<_, T>(map))
}

pub(super) fn failed(error: ArrowError) -> Error {
    Error::invalid(format!("the filter cannot be applied: {error}"))
}
