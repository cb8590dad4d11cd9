//! The values that an assignment can give a column.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, take};
use arrow::datatypes::DataType;

use super::arithmetic::{Division, operate, wider};
use super::eval::comparable_type;
use super::literal::{self, Position};
use super::{Column, Literal, Path};
use crate::format::arrays::{cast_digits, cast_exactly};
use crate::format::schema::type_name;
use crate::{Error, Result};

type Function = dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync;

/// A value or a condition that another engine works out, for each row of the batch that it is given.
#[doc(hidden)]
#[derive(Clone)]
pub struct Computed(pub Arc<Function>);

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Computed")
    }
}

#[derive(Clone, Debug)]
pub(super) enum Term {
    Literal(Literal),
    /// Text after the name of a type. That counts only for a column that has no type yet.
    Typed(DataType, Literal),
    Column(Path),
    /// Operators of one rank, from left to right. `|` joins text.
    Chain(Box<Term>, Vec<(char, Term)>),
    Coalesce(Vec<Term>),
    Computed(Computed),
}

/// Gives values a column's type, unless one would change.
pub(super) type Fit<'a> = &'a dyn Fn(&ArrayRef) -> Result<ArrayRef>;

impl Term {
    /// Its values for a column of the type `wanted`.
    pub(super) fn typed(&self, rows: &RecordBatch, wanted: &DataType, fit: Fit<'_>) -> Result<ArrayRef> {
        match self {
            Self::Literal(Literal::Null) => Ok(new_null_array(wanted, rows.num_rows())),
            Self::Literal(value) | Self::Typed(_, value) => match literal::position(value, comparable_type(wanted)) {
                Some(Position::At(value)) => fit(&repeated(&value, rows)?),
                _ => Err(Error::invalid(format!("{} is no value of the type {}", value.text(), type_name(wanted)))),
            },
            Self::Coalesce(terms) => first_present(terms.iter().map(|term| term.typed(rows, wanted, fit))),
            Self::Column(_) => fit(&self.values(rows, Division::for_column(wanted))?),
            Self::Chain(..) | Self::Computed(_) => {
                fit(&rounded(self.values(rows, Division::for_column(wanted))?, wanted)?)
            }
        }
    }

    /// What it makes of a column that has no type yet.
    pub(super) fn first_type(&self, rows: &RecordBatch) -> Result<DataType> {
        Ok(match (self, self.values(rows, Division::Binary)?.data_type()) {
            (Self::Typed(named, _), _) => named.clone(),
            // Its digits say nothing about those of later values.
            (_, DataType::Decimal128(..)) if !self.has_decimal_column(rows) => DataType::Float64,
            (_, own) => own.clone(),
        })
    }

    fn has_decimal_column(&self, rows: &RecordBatch) -> bool {
        match self {
            Self::Literal(_) | Self::Typed(..) => false,
            Self::Column(_) | Self::Computed(_) => {
                self.values(rows, Division::Binary).is_ok_and(|it| it.data_type().is_decimal())
            }
            Self::Chain(first, rest) => {
                first.has_decimal_column(rows) || rest.iter().any(|(_, term)| term.has_decimal_column(rows))
            }
            Self::Coalesce(terms) => terms.iter().any(|term| term.has_decimal_column(rows)),
        }
    }

    /// Its values in their own type.
    fn values(&self, rows: &RecordBatch, division: Division) -> Result<ArrayRef> {
        match self {
            Self::Literal(value) | Self::Typed(_, value) => repeated(&own_value(value)?, rows),
            Self::Column(path) => Column::find(rows.schema_ref(), path)?.values(rows),
            Self::Chain(first, rest) => rest.iter().try_fold(first.values(rows, division)?, |left, (sign, right)| {
                operate(&left, *sign, &right.values(rows, division)?, division)
            }),
            Self::Coalesce(terms) => {
                let all = terms.iter().map(|term| term.values(rows, division)).collect::<Result<Vec<_>>>()?;
                let types = all.iter().map(|values| values.data_type().clone()).filter(|kind| !kind.is_null());
                let common = types.reduce(wider).unwrap_or(DataType::Null);
                first_present(all.iter().map(|values| cast_exactly(values, &common).map_err(Error::invalid)))
            }
            Self::Computed(Computed(compute)) => compute(rows),
        }
    }
}

/// As in SQL, a result is rounded to the scale of its column.
pub(crate) fn rounded(values: ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let has_fraction = |kind: &DataType| kind.is_numeric() && !kind.is_integer();
    match has_fraction(values.data_type()) && has_fraction(wanted) {
        true => cast_digits(&values, wanted).map_err(Error::invalid),
        false => Ok(values),
    }
}

impl Literal {
    fn text(&self) -> String {
        super::build::text_of(self)
    }
}

fn repeated(value: &ArrayRef, rows: &RecordBatch) -> Result<ArrayRef> {
    take(value, &UInt32Array::from_value(0, rows.num_rows()), None).map_err(Error::invalid)
}

/// A number is a long, or with a point a decimal, or with an exponent a double.
fn own_value(value: &Literal) -> Result<ArrayRef> {
    let data_type = match value {
        Literal::Null => return Ok(new_null_array(&DataType::Null, 1)),
        Literal::Boolean(_) => DataType::Boolean,
        Literal::Text(_) => DataType::Utf8,
        Literal::Number(digits) if digits.contains(['e', 'E']) || digits.len() > 38 => DataType::Float64,
        Literal::Number(digits) => match digits.split_once('.') {
            Some((_, fraction)) => DataType::Decimal128(digits.len() as u8, fraction.len() as i8),
            None => DataType::Int64,
        },
    };
    match literal::position(value, &data_type) {
        Some(Position::At(value)) => Ok(value),
        _ => Err(Error::invalid(format!("{} is too large", value.text()))),
    }
}

fn first_present(mut choices: impl Iterator<Item = Result<ArrayRef>>) -> Result<ArrayRef> {
    let first = choices.next().ok_or_else(|| Error::invalid("COALESCE needs a value"))??;
    choices.try_fold(first, |found, next| {
        let next = next?;
        is_not_null(&found).and_then(|is_found| zip(&is_found, &found, &next)).map_err(Error::invalid)
    })
}
