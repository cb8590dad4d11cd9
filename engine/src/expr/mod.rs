//! Row filters and assignments: parsing, binding to a schema, evaluation, and pruning by statistics.

mod arithmetic;
mod bind;
mod build;
mod clauses;
mod eval;
mod lex;
mod literal;
mod parse;
mod points;
mod prune;
mod statements;
mod term;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

pub(crate) use bind::{Column, Predicate};
pub use build::{FilterColumn, Value};
pub(crate) use clauses::{Action, Clause, Meeting};
pub use clauses::{Assignments, Merge};
pub(crate) use prune::ColumnStats;
pub use term::Computed;
pub(crate) use term::rounded;

use crate::{Error, Result};

/// A condition on rows, written as in a SQL `WHERE` clause.
///
/// It takes `=`, `<>`, `!=`, `<`, `<=`, `>`, `>=`, `[NOT] IN`, `[NOT] BETWEEN`, `[NOT] LIKE`, `IS [NOT] NULL`, `AND`,
/// `OR`, `NOT` and parentheses. Text goes in single quotes, and an unusual column name in double quotes or backticks.
/// `a.b` is the field `b` of the struct `a`. A literal takes the type of the column that it is compared with.
///
/// ```
/// let filter: drawstring::Filter = "day >= '2024-03-05' AND state IN ('paid', 'shipped')".parse()?;
/// # Ok::<(), drawstring::Error>(())
/// ```
///
/// [`Filter::column`] builds one from values, which then need no quoting.
#[derive(Clone, Debug)]
pub struct Filter {
    text: String,
    root: Expr,
}

impl Filter {
    /// Parses a condition. Column names and the types of literals are checked when a query runs.
    pub fn parse(text: &str) -> Result<Self> {
        let root = parse::parse(text).map_err(|error| error.context("bad filter"))?;
        Ok(Self { text: text.to_owned(), root })
    }

    /// The rows that pass both filters.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let (text, mut terms) = match self.root {
            Expr::And(terms) => (self.text, terms),
            root => (format!("({})", self.text), vec![root]),
        };
        terms.push(other.root);
        Self { text: format!("{text} AND ({})", other.text), root: Expr::And(terms) }
    }

    /// The rows that pass either filter.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let mut terms = match self.root {
            Expr::Or(terms) => terms,
            root => vec![root],
        };
        terms.push(other.root);
        // Nothing binds more loosely.
        Self { text: format!("{} OR {}", self.text, other.text), root: Expr::Or(terms) }
    }
}

impl Filter {
    pub(crate) fn everything() -> Self {
        Self { text: "TRUE".to_owned(), root: Expr::Constant(true) }
    }

    /// With `name.` taken off the columns that start with it.
    pub(crate) fn unqualified(mut self, name: &str) -> Self {
        self.root.for_each_path(&|path| {
            if path.len() > 1 && path[0].eq_ignore_ascii_case(name) {
                path.remove(0);
            }
        });
        self
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self { text: format!("NOT ({})", self.text), root: Expr::Not(Box::new(self.root)) }
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A column's name, then the names of the struct fields below it.
type Path = Vec<String>;

#[derive(Clone, Debug, PartialEq)]
enum Expr {
    Constant(bool),
    Compare(Path, Op, Literal),
    CompareColumns(Path, Op, Path),
    In(Path, Vec<Literal>),
    Like(Path, String),
    IsNull(Path),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
}

impl Expr {
    fn for_each_path(&mut self, change: &dyn Fn(&mut Path)) {
        match self {
            Self::Constant(_) => {}
            Self::Compare(path, ..) | Self::In(path, _) | Self::Like(path, _) | Self::IsNull(path) => change(path),
            Self::CompareColumns(left, _, right) => [left, right].into_iter().for_each(change),
            Self::Not(inner) => inner.for_each_path(change),
            Self::And(terms) | Self::Or(terms) => terms.iter_mut().for_each(|term| term.for_each_path(change)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Literal {
    Null,
    Boolean(bool),
    /// Kept as written, so that no digit is lost before the column's type is known.
    Number(String),
    Text(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Op {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

impl Op {
    /// Whether the comparison holds when its left side stands in `order` to its right.
    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::NotEq => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::LtEq => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::GtEq => order.is_ge(),
        }
    }

    /// The same comparison with its sides exchanged.
    fn mirrored(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }
}
