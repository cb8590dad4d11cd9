//! Resolves a filter's names and literals against a schema.

use std::fmt;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::{concat, sort};
use arrow::datatypes::{DataType, Fields, Schema};

use super::eval::{comparable, comparable_type, failed};
use super::literal::{self, Position};
use super::{Expr, Filter, Literal, Op};
use crate::format::schema::type_name;
use crate::{Error, Result};

/// A column, or a field of a struct, as the schema spells it.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) path: Vec<String>,
    pub(crate) data_type: DataType,
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path.join("."))
    }
}

/// A [`Filter`] that is ready to run on rows of one schema.
#[derive(Clone, Debug)]
pub(crate) struct Predicate {
    pub(super) root: Node,
    columns: Vec<Column>,
    /// The top-level columns whose statistics are not to be trusted.
    pub(crate) unprunable: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Option<bool>),
    Test(Column, Test),
    /// The two columns, and the type in which they are compared.
    CompareColumns(Column, Op, Column, DataType),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
}

/// A test of one column. All but `IsNull` give null for a null. Arrays are in comparable form.
#[derive(Clone, Debug)]
pub(super) enum Test {
    IsNull,
    /// The same answer for every value, as for an integer compared with 2.5.
    Always(bool),
    Compare(Op, ArrayRef),
    /// Sorted, without nulls.
    In(ArrayRef),
    Like(String),
}

impl Predicate {
    pub(crate) fn bind(filter: &Filter, schema: &Schema) -> Result<Self> {
        let mut binder = Binder { schema, columns: Vec::new() };
        let root = binder.node(&filter.root).map_err(|error| error.context("bad filter"))?;
        Ok(Self { root, columns: binder.columns, unprunable: Vec::new() })
    }

    /// The columns that the predicate looks at, each once.
    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }
}

impl Column {
    /// Finds a column by its exact name or, failing that, by the only name that differs just in case.
    pub(crate) fn find(schema: &Schema, path: &[String]) -> Result<Self> {
        let mut found = Self { path: Vec::new(), data_type: DataType::Struct(schema.fields().clone()) };
        for name in path {
            let DataType::Struct(fields) = &found.data_type else {
                return Err(Error::invalid(format!("column {found} is not a struct, so it has no field {name:?}")));
            };
            let mut alike = fields.iter().filter(|field| field.name().eq_ignore_ascii_case(name));
            let field = match (fields.find(name), alike.next(), alike.next()) {
                (Some((_, field)), ..) | (None, Some(field), None) => field.clone(),
                _ => return Err(unknown_column(path, fields)),
            };
            found.path.push(field.name().clone());
            found.data_type = field.data_type().clone();
        }
        Ok(found)
    }
}

fn unknown_column(path: &[String], fields: &Fields) -> Error {
    let names = fields.iter().map(|field| field.name().as_str()).filter(|name| !name.starts_with("_hoodie_"));
    Error::invalid(format!("there is no column {:?} among {}", path.join("."), names.collect::<Vec<_>>().join(", ")))
}

struct Binder<'a> {
    schema: &'a Schema,
    columns: Vec<Column>,
}

impl Binder<'_> {
    fn node(&mut self, expr: &Expr) -> Result<Node> {
        Ok(match expr {
            Expr::Constant(value) => Node::Constant(Some(*value)),
            Expr::IsNull(path) => Node::Test(self.column(path)?, Test::IsNull),
            // A column without a type has only nulls.
            Expr::Compare(path, ..) | Expr::In(path, _) | Expr::Like(path, _) if self.is_untyped(path) => {
                Node::Constant(None)
            }
            Expr::CompareColumns(left, _, right) if self.is_untyped(left) || self.is_untyped(right) => {
                Node::Constant(None)
            }
            Expr::Compare(path, op, value) => compare(self.column(path)?, *op, value)?,
            Expr::In(path, values) => is_in(self.column(path)?, values)?,
            Expr::Like(path, pattern) => match self.column(path)? {
                column if column.data_type == DataType::Utf8 => Node::Test(column, Test::Like(pattern.clone())),
                column => return Err(Error::invalid(format!("LIKE needs text, and {}", describe(&column)))),
            },
            Expr::CompareColumns(left, op, right) => {
                let left = self.column(left)?;
                let right =
                    self.column(right).map_err(|e| Error::invalid(format!("{e} (text goes in single quotes)")))?;
                let common = common_type(&left.data_type, &right.data_type).ok_or_else(|| {
                    Error::invalid(format!("{} and {}: they cannot be compared", describe(&left), describe(&right)))
                })?;
                Node::CompareColumns(left, *op, right, common)
            }
            Expr::Not(inner) => Node::Not(Box::new(self.node(inner)?)),
            Expr::And(terms) => Node::And(self.nodes(terms)?),
            Expr::Or(terms) => Node::Or(self.nodes(terms)?),
        })
    }

    fn is_untyped(&self, path: &[String]) -> bool {
        Column::find(self.schema, path).is_ok_and(|column| column.data_type.is_null())
    }

    fn nodes(&mut self, terms: &[Expr]) -> Result<Vec<Node>> {
        terms.iter().map(|term| self.node(term)).collect()
    }

    fn column(&mut self, path: &[String]) -> Result<Column> {
        let column = Column::find(self.schema, path)?;
        if self.columns.iter().all(|seen| seen.path != column.path) {
            self.columns.push(column.clone());
        }
        Ok(column)
    }
}

fn compare(column: Column, op: Op, value: &Literal) -> Result<Node> {
    use std::cmp::Ordering::{Greater, Less};
    if value == &Literal::Null {
        return Ok(Node::Constant(None));
    }
    let is_order = matches!(op, Op::Lt | Op::LtEq | Op::Gt | Op::GtEq);
    // Commit times have one length, so as text they are in order.
    if let (Literal::Number(digits), DataType::Utf8) = (value, &column.data_type)
        && is_order
        && column.path != [crate::format::schema::COMMIT_TIME]
    {
        return Err(Error::invalid(format!(
            "column {column} is text, in whose order 10 comes before 9; to compare it as text, write '{digits}'"
        )));
    }
    let test = match (position(&column, value)?, op) {
        (Position::At(value), _) => Test::Compare(op, comparable(&value)?),
        (Position::JustAbove(floor), Op::Lt | Op::LtEq) => Test::Compare(Op::LtEq, floor),
        (Position::JustAbove(floor), Op::Gt | Op::GtEq) => Test::Compare(Op::Gt, floor),
        (Position::JustAbove(_) | Position::BelowAll, _) => Test::Always(op.holds(Greater)),
        (Position::AboveAll, _) => Test::Always(op.holds(Less)),
    };
    Ok(Node::Test(column, test))
}

fn is_in(column: Column, values: &[Literal]) -> Result<Node> {
    let mut members = vec![new_empty_array(comparable_type(&column.data_type))];
    for value in values.iter().filter(|value| **value != Literal::Null) {
        if let Position::At(member) = position(&column, value)? {
            members.push(comparable(&member)?);
        }
    }
    let members: Vec<&dyn Array> = members.iter().map(AsRef::as_ref).collect();
    let sorted = concat(&members).and_then(|members| sort(&members, None)).map_err(failed)?;
    let test = Node::Test(column, Test::In(sorted));
    // In SQL a null in the list turns "not found" into "unknown".
    Ok(if values.contains(&Literal::Null) { Node::Or(vec![test, Node::Constant(None)]) } else { test })
}

fn position(column: &Column, value: &Literal) -> Result<Position> {
    literal::position(value, comparable_type(&column.data_type)).ok_or_else(|| {
        let value = match value {
            Literal::Text(text) => format!("'{text}'"),
            Literal::Number(digits) => digits.clone(),
            Literal::Boolean(value) => value.to_string(),
            Literal::Null => "NULL".to_owned(),
        };
        Error::invalid(format!("{}, so it cannot be compared with {value}", describe(column)))
    })
}

fn describe(column: &Column) -> String {
    format!("column {column} has type {}", type_name(&column.data_type))
}

fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let scale = |data_type: &DataType| if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 };
    match (comparable_type(left), comparable_type(right)) {
        (left, right) if left == right && !left.is_nested() => Some(left.clone()),
        (left, right) if left.is_numeric() && right.is_numeric() => {
            Some(if left.is_floating() || right.is_floating() {
                DataType::Float64
            } else {
                DataType::Decimal256(76, scale(left).max(scale(right)))
            })
        }
        (DataType::Timestamp(left, zone), DataType::Timestamp(right, _)) => {
            Some(DataType::Timestamp(*left.max(right), zone.clone()))
        }
        (time @ DataType::Timestamp(..), DataType::Date32) | (DataType::Date32, time @ DataType::Timestamp(..)) => {
            Some(time.clone())
        }
        _ => None,
    }
}
