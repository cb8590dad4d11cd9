//! A filter with its literals: text for the engine, and SQL's three-valued logic for the judge.

use std::cmp::Ordering;
use std::fmt;

use arrow::util::display::array_value_to_string;

use super::arrays::array;
use super::cell::{Cell, Cells};
use crate::schedule::{Test, Type};

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Test { column: String, kind: Type, test: Test, literals: [Cell; 2] },
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
    Not(Box<Condition>),
}

/// What a pattern takes of a text. Other signs could be wildcards.
fn start_of(literal: &Cell) -> Option<String> {
    let Cell::Text(text) = literal else { return None };
    Some(text.chars().take(2).take_while(|letter| !"%_\\'".contains(*letter)).collect())
}

impl Condition {
    pub fn passes(&self, row: &Cells) -> bool {
        self.truth(row) == Some(true)
    }

    fn truth(&self, row: &Cells) -> Option<bool> {
        let either = |one: Option<bool>, other: Option<bool>| match (one, other) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            _ => one.and(other),
        };
        let not = |truth: Option<bool>| truth.map(|truth| !truth);
        let both = |one, other| not(either(not(one), not(other)));
        match self {
            Self::And(parts) => both(parts[0].truth(row), parts[1].truth(row)),
            Self::Or(parts) => either(parts[0].truth(row), parts[1].truth(row)),
            Self::Not(part) => not(part.truth(row)),
            Self::Test { column, test, literals, .. } => {
                let cell = Cell::at(row, column);
                let [first, second] = literals.each_ref().map(|literal| cell.compare(literal));
                match (test, start_of(&literals[0]), cell) {
                    (Test::StartsLike, Some(start), Cell::Text(text)) => Some(text.starts_with(&start)),
                    (Test::Equal | Test::StartsLike, ..) => first.map(Ordering::is_eq),
                    (Test::Unequal, ..) => first.map(Ordering::is_ne),
                    (Test::Below, ..) => first.map(Ordering::is_lt),
                    (Test::AtMost, ..) => first.map(Ordering::is_le),
                    (Test::Above, ..) => first.map(Ordering::is_gt),
                    (Test::AtLeast, ..) => first.map(Ordering::is_ge),
                    (Test::In, ..) => either(first.map(Ordering::is_eq), second.map(Ordering::is_eq)),
                    (Test::Between, ..) => both(first.map(Ordering::is_ge), second.map(Ordering::is_le)),
                    (Test::IsNull, ..) => Some(*cell == Cell::Null),
                    (Test::IsNotNull, ..) => Some(*cell != Cell::Null),
                }
            }
        }
    }
}

fn literal(kind: &Type, cell: &Cell) -> String {
    let text = array_value_to_string(&array(kind, &[cell]), 0).unwrap_or_default();
    match (cell, kind) {
        (Cell::Null, _) => "NULL".to_owned(),
        (Cell::Real(bits), _) if f64::from_bits(*bits).is_finite() => text,
        (_, Type::Boolean | Type::Int | Type::Long | Type::Decimal(..)) => text,
        _ => format!("'{}'", text.replace('\'', "''")),
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::And(parts) => write!(f, "({} AND {})", parts[0], parts[1]),
            Self::Or(parts) => write!(f, "({} OR {})", parts[0], parts[1]),
            Self::Not(part) => write!(f, "NOT ({part})"),
            Self::Test { column, kind, test, literals } => {
                let [first, second] = literals.each_ref().map(|cell| literal(kind, cell));
                match (test, start_of(&literals[0])) {
                    (Test::StartsLike, Some(start)) => write!(f, "{column} LIKE '{start}%'"),
                    (Test::Equal | Test::StartsLike, _) => write!(f, "{column} = {first}"),
                    (Test::Unequal, _) => write!(f, "{column} <> {first}"),
                    (Test::Below, _) => write!(f, "{column} < {first}"),
                    (Test::AtMost, _) => write!(f, "{column} <= {first}"),
                    (Test::Above, _) => write!(f, "{column} > {first}"),
                    (Test::AtLeast, _) => write!(f, "{column} >= {first}"),
                    (Test::In, _) => write!(f, "{column} IN ({first}, {second})"),
                    (Test::Between, _) => write!(f, "{column} BETWEEN {first} AND {second}"),
                    (Test::IsNull, _) => write!(f, "{column} IS NULL"),
                    (Test::IsNotNull, _) => write!(f, "{column} IS NOT NULL"),
                }
            }
        }
    }
}
