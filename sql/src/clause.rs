//! What an `UPDATE`, a `DELETE` or one `WHEN` of a `MERGE` does, as a clause for the engine.

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::{self, Assignment, AssignmentTarget, MergeClauseKind, ObjectName, TableFactor};
use drawstring::{Assignments, Merge, Result};

use crate::error::{engine_error, invalid};
use crate::planner::Planner;
use crate::push_down;
use crate::scope::{SOURCE, Scope, TARGET, schema_of};
use crate::target::column;

pub(crate) type Values = Vec<(FieldRef, Expr)>;

pub(crate) struct Clause {
    pub kind: MergeClauseKind,
    pub condition: Option<Expr>,
    /// `None` deletes the row.
    pub values: Option<Values>,
}

impl Clause {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.condition.iter().chain(self.values.iter().flatten().map(|(_, value)| value))
    }

    pub fn add_to(self, merge: Merge, scope: &Scope<'_>, table: &Schema) -> Result<Merge> {
        let schema = schema_of(&scope.slots)?;
        let type_of = |expr: &Expr| expr.get_type(&schema).map_err(engine_error);
        let condition = self.condition.map(|condition| match type_of(&condition)? {
            DataType::Boolean => scope.simplified(condition),
            DataType::Null => Ok(lit(false)),
            other => Err(invalid(format!("a condition must be true or false, and {condition} is {other}"))),
        });
        let condition = condition.transpose()?;
        let assign = |all: Assignments, (field, value): (FieldRef, Expr)| {
            // The engine refuses to drop digits, and DataFusion's times have nanoseconds.
            let is_time = field.data_type().is_temporal() && type_of(&value)?.is_temporal();
            let value = if is_time { cast(value, field.data_type().clone()) } else { value };
            scope.computed(value).map(|value| all.set_computed(field.name(), value))
        };
        let values = self.values.map(|values| values.into_iter().try_fold(Assignments::new(), assign)).transpose()?;
        // Other rows are found by their keys. A filter in a merge would take these two names for the sides.
        let is_merge = scope.slots.iter().any(|slot| slot.side.is_some());
        let is_plain = |name: &str| !is_merge || ![SOURCE, TARGET].iter().any(|side| side.eq_ignore_ascii_case(name));
        let filter = || {
            let plain: Vec<_> = table.fields().iter().filter(|field| is_plain(field.name())).cloned().collect();
            push_down::filter(condition.as_ref().filter(|_| scope.planner.pushes_filters)?, &Schema::new(plain))
        };
        let merge = match (self.kind, values) {
            (MergeClauseKind::Matched, Some(values)) => merge.when_matched_update(None, values),
            (MergeClauseKind::Matched, None) => merge.when_matched_delete(None),
            (MergeClauseKind::NotMatchedBySource, Some(new)) => merge.when_not_matched_by_source_update(filter(), new),
            (MergeClauseKind::NotMatchedBySource, None) => merge.when_not_matched_by_source_delete(filter()),
            (_, values) => merge.when_not_matched_insert(None, values.unwrap_or_default()),
        };
        Ok(merge.provided(condition.map(|condition| scope.computed(condition)).transpose()?))
    }
}

/// Plans the parts of a clause.
pub(crate) struct Parts<'a> {
    pub planner: &'a Planner,
    /// The target's columns, under its name or alias.
    pub target: &'a DFSchema,
    /// The tables that the clause can name.
    pub visible: &'a [&'a TableFactor],
}

impl Parts<'_> {
    pub async fn condition(&self, condition: Option<&ast::Expr>) -> Result<Option<Expr>> {
        let Some(condition) = condition else { return Ok(None) };
        self.planner.expression(condition, self.visible).await.map(Some)
    }

    pub async fn assignments(&self, assignments: &[Assignment]) -> Result<Values> {
        let mut values = Vec::new();
        for Assignment { target, value } in assignments {
            let AssignmentTarget::ColumnName(name) = target else {
                return Err(invalid(format!("SET {target} is not supported; set each column by itself")));
            };
            values.push((self.column(name)?, self.planner.expression(value, self.visible).await?));
        }
        Ok(values)
    }

    pub fn column(&self, name: &ObjectName) -> Result<FieldRef> {
        let is_target =
            |name: &str| self.target.iter().any(|(it, _)| it.is_some_and(|it| it.table().eq_ignore_ascii_case(name)));
        let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).map(|it| it.value.as_str()).collect();
        match parts[..] {
            [name] => column(self.target.fields(), name).cloned(),
            [table, name] if is_target(table) => column(self.target.fields(), name).cloned(),
            _ => Err(invalid(format!("{name} is no column of the target; a field of a struct cannot be set alone"))),
        }
    }
}
