//! The `ON` of a merge, which the engine answers by looking record keys up.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast, lit};
use drawstring::{Computed, Merge, Result, Table};

use crate::error::{engine_error, invalid};
use crate::planner::Planner;
use crate::scope::{SOURCE, Scope, Slot, TARGET};

pub(crate) struct Matching {
    /// Columns of the target, each with the value of the source that it must equal, in its type.
    pairs: Vec<(Slot, Expr)>,
    names_partition: bool,
}

impl Matching {
    pub fn new(on: &Expr, table: &Table, target: &DFSchema, source: &DFSchema) -> Result<Self> {
        let (key, partition) = (table.key_fields(), table.partition_fields());
        if key.is_empty() {
            return Err(invalid("MERGE matches rows by the record key, and the table has none"));
        }
        let refusal = |fault: String| {
            let more =
                if partition.is_empty() { String::new() } else { format!(", and may add ({})", partition.join(", ")) };
            invalid(format!(
                "ON must equate the record key ({}) with values of the source{more}: {fault}",
                key.join(", ")
            ))
        };
        let slots = Slot::all(target, Some(TARGET));
        let pair = |stored: &Expr, given: &Expr| {
            let slot = slots.iter().find(|slot| stored.try_as_col() == Some(&slot.column))?;
            let is_of_source = given.column_refs().iter().all(|it| slots.iter().all(|slot| slot.column != **it));
            (is_of_source && key.iter().chain(partition).any(|name| *name == slot.name)).then(|| (slot, given.clone()))
        };
        let mut pairs: Vec<(Slot, Expr)> = Vec::new();
        for part in split_conjunction(on) {
            let found = match part {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                    pair(left, right).or(pair(right, left))
                }
                _ => None,
            };
            let found = found.filter(|(slot, _)| pairs.iter().all(|(earlier, _)| earlier.name != slot.name));
            let (slot, value) = found.ok_or_else(|| refusal(format!("it has {}", part.human_display())))?;
            let (from, to) = (value.get_type(source).map_err(engine_error)?, &slot.data_type);
            if !keeps_equality(&from, to) {
                return Err(refusal(format!("`{}` is {to} and its value is {from}, which needs a CAST", slot.name)));
            }
            pairs.push((slot.clone(), cast(value, to.clone())));
        }
        let has = |name: &String| pairs.iter().any(|(slot, _)| slot.name == *name);
        match key.iter().find(|name| !has(name)) {
            Some(name) => Err(refusal(format!("it lacks `{name}`"))),
            None => Ok(Self { names_partition: partition.iter().all(has), pairs }),
        }
    }

    pub fn columns(&self) -> Vec<Expr> {
        self.pairs.iter().map(|(slot, value)| value.clone().alias(&slot.name)).collect()
    }

    /// A null equals nothing, and the engine refuses it as a key.
    pub fn can_match(&self) -> Expr {
        self.pairs.iter().fold(lit(true), |all, (_, value)| all.and(value.clone().is_not_null()))
    }

    /// A merge that is ready for the statement's clauses.
    ///
    /// Rows can share a key and still differ for `ON`: by a null in a part of the key, by a partition under a global
    /// index, or by two times of one partition's day. A first clause, which applies to no row, fails on those.
    pub fn start(&self, planner: &Planner) -> Result<Merge> {
        let merge = if self.names_partition { Merge::new() } else { Merge::new().in_any_partition() };
        if self.pairs.len() == 1 {
            return Ok(merge);
        }
        let (mut slots, mut equal) = (Vec::new(), lit(true));
        for (slot, _) in &self.pairs {
            let named = |side| Slot { column: Column::new(Some(side), &slot.name), side: Some(side), ..slot.clone() };
            let [stored, given] = [TARGET, SOURCE].map(named);
            equal = equal.and(Expr::Column(stored.column.clone()).eq(Expr::Column(given.column.clone())));
            slots.extend([stored, given]);
        }
        let Computed(equal) = Scope { planner, slots }.computed(equal)?;
        let guard = Computed(Arc::new(move |rows| match equal(rows)?.as_boolean().true_count() == rows.num_rows() {
            true => Ok(Arc::new(BooleanArray::from(vec![false; rows.num_rows()]))),
            false => Err(invalid(
                "a source row has the record key of a stored row, but a null or another partition value fails ON",
            )),
        }));
        Ok(merge.when_matched_delete(None).provided(Some(guard)))
    }
}

/// Whether a value equals a column just if it does so in the column's type. A cast of too large an integer fails.
fn keeps_equality(value: &DataType, column: &DataType) -> bool {
    (value.is_integer() && column.is_integer())
        || (value.is_string() && (column.is_string() || column.is_temporal()))
        || (!column.is_string() && comparison_coercion(value, column).as_ref() == Some(column))
        || value.is_null()
}
