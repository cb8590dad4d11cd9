//! Ordering values: which of two versions of a record is the newer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use drawstring_kernel::merging::holds_off;

use crate::config::Ranking;
use crate::{Error, Result};

/// The ordering values of a batch, as bytes that compare as the values do.
///
/// Values from two batches compare if the columns have the same types. Several columns compare left to right, and a
/// null is below every value.
pub(crate) struct OrderingValues(Rows);

impl OrderingValues {
    pub(crate) fn new(columns: &[ArrayRef]) -> Result<Self> {
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
        let columns: Vec<_> = columns.iter().map(with_one_nan).collect();
        let rows = RowConverter::new(fields).and_then(|converter| converter.convert_columns(&columns));
        rows.map(Self).map_err(|error| Error::unsupported(format!("the ordering field cannot be compared: {error}")))
    }

    pub(crate) fn get(&self, row: usize) -> &[u8] {
        self.0.row(row).data()
    }
}

impl Ranking {
    /// `None` without columns.
    pub(crate) fn values(self, columns: &[ArrayRef]) -> Result<Option<OrderingValues>> {
        let comparable = |column: &ArrayRef| match column.as_string_opt::<i32>().filter(|_| self.is_binlog_position) {
            Some(texts) => Arc::new(StringArray::from_iter(texts.iter().map(|text| text.map(with_padded_numbers)))),
            None => column.clone(),
        };
        (!columns.is_empty()).then(|| OrderingValues::new(&Vec::from_iter(columns.iter().map(comparable)))).transpose()
    }

    pub(crate) fn holds_off(self, earlier: Option<&[u8]>, later: Option<&[u8]>) -> bool {
        holds_off(self.tie, earlier, later)
    }
}

fn with_padded_numbers(position: &str) -> String {
    let (file, offset) = position.split_once('.').unwrap_or((position, ""));
    format!("{file:0>20}{offset:0>20}")
}

/// Java puts every NaN above all numbers. Arrow goes by the sign bit, which `0.0 / 0.0` sets on x86.
fn with_one_nan(column: &ArrayRef) -> ArrayRef {
    match (column.as_primitive_opt::<Float32Type>(), column.as_primitive_opt::<Float64Type>()) {
        (Some(floats), _) => Arc::new(floats.unary::<_, Float32Type>(|it| if it.is_nan() { f32::NAN } else { it })),
        (_, Some(doubles)) => Arc::new(doubles.unary::<_, Float64Type>(|it| if it.is_nan() { f64::NAN } else { it })),
        _ => column.clone(),
    }
}
