//! Decides from statistics whether a set of rows can hold a match. What is unknown never prunes.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, make_comparator};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Float64Type};

use super::bind::{Column, Node, Predicate, Test};
use super::eval::{comparable, first_not_below};

/// What is known of one column over a set of rows. The default knows nothing.
#[derive(Clone, Debug)]
pub(crate) struct ColumnStats {
    /// One value of the column's type, at or below every value. It need not account for NaN.
    pub(crate) min: Option<ArrayRef>,
    /// One value of the column's type, at or above every value. It need not account for NaN.
    pub(crate) max: Option<ArrayRef>,
    pub(crate) may_hold_null: bool,
    /// Whether any row may be other than null.
    pub(crate) may_hold_value: bool,
    pub(crate) may_hold_nan: bool,
}

impl Default for ColumnStats {
    fn default() -> Self {
        Self { min: None, max: None, may_hold_null: true, may_hold_value: true, may_hold_nan: true }
    }
}

impl ColumnStats {
    /// Every row is null.
    pub(crate) fn all_null() -> Self {
        Self { may_hold_value: false, ..Self::default() }
    }

    /// Every row holds the one value in `value`.
    pub(crate) fn constant(value: ArrayRef) -> Self {
        if value.is_null(0) {
            return Self::all_null();
        }
        let (min, max) = (Some(value.clone()), Some(value));
        Self { min, max, may_hold_null: false, may_hold_value: true, may_hold_nan: false }
    }

    /// The bounds in comparable form. A NaN in either one discredits both, since it stops a careless running minimum.
    fn bounds(&self, data_type: &DataType) -> [Option<ArrayRef>; 2] {
        let bounds = [&self.min, &self.max].map(|bound| {
            let usable = |bound: &&ArrayRef| bound.data_type() == data_type && bound.len() == 1 && bound.is_valid(0);
            comparable(bound.as_ref().filter(usable)?).ok()
        });
        if bounds.iter().flatten().any(is_nan) { [None, None] } else { bounds }
    }
}

/// The answers that a condition may give on some row. Null is neither, and no connective makes a match out of it.
#[derive(Clone, Copy)]
struct Possible {
    yes: bool,
    no: bool,
}

impl Possible {
    const EITHER: Self = Self { yes: true, no: true };
    const NEITHER: Self = Self { yes: false, no: false };

    fn only(answer: bool) -> Self {
        Self { yes: answer, no: !answer }
    }

    fn union(self, other: Self) -> Self {
        Self { yes: self.yes || other.yes, no: self.no || other.no }
    }

    fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    fn and(self, other: Self) -> Self {
        Self { yes: self.yes && other.yes, no: self.no || other.no }
    }
}

impl Predicate {
    /// False only if no row that `stats` describes can pass.
    pub(crate) fn may_match(&self, stats: &dyn Fn(&Column) -> ColumnStats) -> bool {
        let is_unknown = |column: &Column| self.unprunable.contains(&column.path[0]);
        possible(&self.root, &|column| if is_unknown(column) { ColumnStats::default() } else { stats(column) }).yes
    }
}

fn possible(node: &Node, stats: &dyn Fn(&Column) -> ColumnStats) -> Possible {
    let each = |term| possible(term, stats);
    match node {
        Node::Constant(answer) => answer.map_or(Possible::NEITHER, Possible::only),
        Node::Test(column, test) => possible_for_column(test, &stats(column), &column.data_type),
        Node::CompareColumns(..) => Possible::EITHER,
        Node::Not(inner) => each(inner).negated(),
        Node::And(terms) => terms.iter().map(each).fold(Possible::only(true), Possible::and),
        Node::Or(terms) => terms.iter().map(|t| each(t).negated()).fold(Possible::only(true), Possible::and).negated(),
    }
}

fn possible_for_column(test: &Test, stats: &ColumnStats, data_type: &DataType) -> Possible {
    if let Test::IsNull = test {
        return Possible { yes: stats.may_hold_null, no: stats.may_hold_value };
    }
    if !stats.may_hold_value {
        return Possible::NEITHER;
    }
    let [min, max] = stats.bounds(data_type);
    let in_range = possible_in_range(test, min.as_ref(), max.as_ref()).unwrap_or(Possible::EITHER);
    if !(data_type.is_floating() && stats.may_hold_nan) {
        return in_range;
    }
    let nan: ArrayRef = Arc::new(Float64Array::from(vec![f64::NAN]));
    in_range.union(cast(&nan, data_type).ok().and_then(|nan| answer_for(test, &nan)).unwrap_or(Possible::EITHER))
}

fn possible_in_range(test: &Test, min: Option<&ArrayRef>, max: Option<&ArrayRef>) -> Option<Possible> {
    if let (Some(min), Some(max)) = (min, max) {
        match order(min, 0, max)? {
            Ordering::Equal => return answer_for(test, min),
            Ordering::Greater => return None,
            Ordering::Less => {}
        }
    }
    match test {
        Test::Always(answer) => Some(Possible::only(*answer)),
        Test::Compare(op, value) => {
            let lowest = min.map_or(Some(Ordering::Less), |min| order(min, 0, value))?;
            let highest = max.map_or(Some(Ordering::Greater), |max| order(max, 0, value))?;
            let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater].into_iter();
            let answers = orders.filter(|order| (lowest..=highest).contains(order)).map(|order| op.holds(order));
            Some(answers.map(Possible::only).fold(Possible::NEITHER, Possible::union))
        }
        Test::In(members) => {
            let to_min = make_comparator(members, min?, SortOptions::default()).ok()?;
            let first = first_not_below(members.len(), |member| to_min(member, 0));
            Some(Possible { yes: first < members.len() && order(members, first, max?)?.is_le(), no: true })
        }
        Test::Like(_) | Test::IsNull => None,
    }
}

fn answer_for(test: &Test, value: &ArrayRef) -> Option<Possible> {
    Some(Possible::only(test.apply(value).ok()?.value(0)))
}

/// How `values[index]` compares with the one value in `other`.
fn order(values: &ArrayRef, index: usize, other: &ArrayRef) -> Option<Ordering> {
    Some(make_comparator(values, other, SortOptions::default()).ok()?(index, 0))
}

fn is_nan(value: &ArrayRef) -> bool {
    value.data_type().is_floating()
        && cast(value, &DataType::Float64).is_ok_and(|value| value.as_primitive::<Float64Type>().value(0).is_nan())
}
