//! A filter with its literals: text for the engine, and SQL's three-valued logic for the judge.

use std::cmp::Ordering;
use std::fmt;

use arrow::util::display::array_value_to_string;

use super::arrays::array;
use super::cell::{Cell, Cells};
use super::shape::VALUE;
use crate::schedule::{Test, Type};

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Test { column: String, kind: Type, test: Test, literals: [Cell; 2] },
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
    Not(Box<Condition>),
}

/// What a pattern takes of the start or the end of a text. Other signs could be wildcards.
fn affix(test: Test, literal: &Cell) -> Option<String> {
    let Cell::Text(text) = literal else { return None };
    let is_plain = |letter: &char| !"%_\\'".contains(*letter);
    match test {
        Test::StartsLike => Some(text.chars().take(2).take_while(is_plain).collect()),
        _ => Some(text.chars().next_back().filter(is_plain).into_iter().collect()),
    }
}

/// The tests that only some types can take stand for a plain one on the others.
fn fitting(test: Test, column: &str, kind: &Type, literal: &Cell) -> Test {
    let is_whole = matches!(kind, Type::Int | Type::Long);
    match test {
        Test::StartsLike | Test::EndsLike if !matches!(literal, Cell::Text(_)) => Test::Equal,
        Test::BelowFraction if !(is_whole && matches!(literal, Cell::Number(_))) => Test::AtMost,
        Test::AboveFraction if !(is_whole && matches!(literal, Cell::Number(_))) => Test::Above,
        Test::BelowValue if !is_whole || column.starts_with("before.") || column.starts_with("after.") => Test::Below,
        test => test,
    }
}

/// Half more than a whole number.
fn fraction(literal: &Cell) -> String {
    match literal {
        Cell::Number(number @ ..0) => format!("-{}.5", -1 - number),
        number => format!("{number}.5"),
    }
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
            Self::Test { column, kind, test, literals } => {
                let cell = Cell::at(row, column);
                let [first, second] = literals.each_ref().map(|literal| cell.compare(literal));
                let texts = affix(*test, &literals[0]).zip(if let Cell::Text(text) = cell { Some(text) } else { None });
                match fitting(*test, column, kind, &literals[0]) {
                    Test::StartsLike => texts.map(|(start, text)| text.starts_with(&start)),
                    Test::EndsLike => texts.map(|(end, text)| text.ends_with(&end)),
                    Test::Equal => first.map(Ordering::is_eq),
                    Test::Unequal => first.map(Ordering::is_ne),
                    Test::Below => first.map(Ordering::is_lt),
                    Test::AtMost | Test::BelowFraction => first.map(Ordering::is_le),
                    Test::Above | Test::AboveFraction => first.map(Ordering::is_gt),
                    Test::AtLeast => first.map(Ordering::is_ge),
                    Test::In => either(first.map(Ordering::is_eq), second.map(Ordering::is_eq)),
                    Test::Between => both(first.map(Ordering::is_ge), second.map(Ordering::is_le)),
                    Test::IsNull => Some(*cell == Cell::Null),
                    Test::IsNotNull => Some(*cell != Cell::Null),
                    Test::BelowValue => cell.compare(Cell::at(row, VALUE)).map(Ordering::is_lt),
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
                let affix = affix(*test, &literals[0]).unwrap_or_default();
                match fitting(*test, column, kind, &literals[0]) {
                    Test::StartsLike => write!(f, "{column} LIKE '{affix}%'"),
                    Test::EndsLike => write!(f, "{column} LIKE '%{affix}'"),
                    Test::Equal => write!(f, "{column} = {first}"),
                    Test::Unequal => write!(f, "{column} <> {first}"),
                    Test::Below => write!(f, "{column} < {first}"),
                    Test::AtMost => write!(f, "{column} <= {first}"),
                    Test::Above => write!(f, "{column} > {first}"),
                    Test::AtLeast => write!(f, "{column} >= {first}"),
                    Test::In => write!(f, "{column} IN ({first}, {second})"),
                    Test::Between => write!(f, "{column} BETWEEN {first} AND {second}"),
                    Test::IsNull => write!(f, "{column} IS NULL"),
                    Test::IsNotNull => write!(f, "{column} IS NOT NULL"),
                    Test::BelowFraction => write!(f, "{column} < {}", fraction(&literals[0])),
                    Test::AboveFraction => write!(f, "{column} >= {}", fraction(&literals[0])),
                    Test::BelowValue => write!(f, "{column} < {VALUE}"),
                }
            }
        }
    }
}
