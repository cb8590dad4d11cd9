//! The clauses of an update or a merge, bound to a table: which of them a row meets, and what it becomes (W6).

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StructArray, UInt32Array, new_null_array};
use arrow::compute::{filter, filter_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use super::conform::{conform, conform_column};
use super::constraints::{self, Symbols};
use super::evolve::find_field;
use super::intake::Guard;
use super::keying::Keying;
use crate::expr::{Action, Assignments, Clause, Column, Meeting, rounded};
use crate::format::arrays::batch_of;
use crate::format::schema::{is_meta_column, type_name, untyped};
use crate::read::struct_within;
use crate::{Error, Result};

pub(super) const SOURCE: &str = "source";
pub(super) const TARGET: &str = "target";

/// Rows of the table, of the source, or of both side by side.
#[derive(Clone)]
pub(super) struct Sides {
    pub target: Option<RecordBatch>,
    pub source: Option<RecordBatch>,
}

impl Sides {
    /// No rows of what a clause about `meeting` can see.
    pub fn empty(meeting: Meeting, target: &SchemaRef, source: &SchemaRef) -> Self {
        Self {
            target: (meeting != Meeting::OnlyInSource).then(|| RecordBatch::new_empty(target.clone())),
            source: (meeting != Meeting::OnlyInTarget).then(|| RecordBatch::new_empty(source.clone())),
        }
    }

    fn count(&self) -> usize {
        self.target.iter().chain(&self.source).map(RecordBatch::num_rows).next().unwrap_or(0)
    }

    fn only(&self, chosen: &BooleanArray) -> Result<Self> {
        let keep = |rows: &Option<RecordBatch>| rows.as_ref().map(|rows| filter_record_batch(rows, chosen)).transpose();
        Ok(Self {
            target: keep(&self.target).map_err(Error::invalid)?,
            source: keep(&self.source).map_err(Error::invalid)?,
        })
    }

    /// With the null type for the columns at `untyped`, which are held as text.
    fn opened(&self, [in_target, in_source]: &[Vec<String>; 2]) -> Result<Self> {
        let open = |rows: &Option<RecordBatch>, paths: &[String]| match rows {
            Some(rows) if !paths.is_empty() => {
                conform(rows, &Arc::new(untyped::as_null(rows.schema_ref(), paths))).map(Some)
            }
            _ => Ok(rows.clone()),
        };
        Ok(Self { target: open(&self.target, in_target)?, source: open(&self.source, in_source)? })
    }

    /// What conditions and values can name: each column that only one side has and, in a merge, each side as a struct.
    pub fn scope(&self, is_merge: bool) -> Result<RecordBatch> {
        let sides = [(TARGET, &self.target, &self.source), (SOURCE, &self.source, &self.target)];
        let mut columns: Vec<(FieldRef, ArrayRef)> = Vec::new();
        for (name, rows, other) in
            sides.into_iter().filter_map(|(name, rows, other)| Some((name, rows.as_ref()?, other)))
        {
            let others = other.iter().flat_map(|rows| rows.schema_ref().fields()).map(|field| field.name().as_str());
            let taken: Vec<_> = others.chain([TARGET, SOURCE].into_iter().filter(|_| is_merge)).collect();
            let own = rows.schema_ref().fields().iter().cloned().zip(rows.columns().iter().cloned());
            columns.extend(own.filter(|(field, _)| !taken.iter().any(|name| name.eq_ignore_ascii_case(field.name()))));
            if is_merge {
                let side = StructArray::from(rows.clone());
                columns.push((Arc::new(Field::new(name, side.data_type().clone(), false)), Arc::new(side)));
            }
        }
        let (fields, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        batch_of(&Arc::new(Schema::new(fields)), columns, self.count()).map_err(Error::invalid)
    }
}

/// `clause` with the table's own spelling of each column that it sets, and with `*` spelled out.
pub(super) fn resolved(mut clause: Clause, table: &Schema, source: &Schema) -> Result<Clause> {
    let mut assignments = match clause.action {
        Action::Delete => return Ok(clause),
        Action::Set(assignments) => assignments,
        Action::SetAll => table.fields().iter().fold(Assignments::new(), |all, field| {
            match find_field(source.fields(), field.name(), table.fields()) {
                Some(at) => all.copying(field.name().clone(), vec![SOURCE.to_owned(), source.field(at).name().clone()]),
                None => all,
            }
        }),
    };
    let mut seen = Vec::new();
    for assignment in &mut assignments.0 {
        assignment.column = Column::find(table, std::slice::from_ref(&assignment.column))?.to_string();
        if seen.contains(&assignment.column) {
            return Err(Error::invalid(format!("column `{}` is set twice", assignment.column)));
        }
        seen.push(assignment.column.clone());
    }
    clause.action = Action::Set(assignments);
    Ok(clause)
}

/// What one clause does.
pub(super) struct Outcome {
    /// The rows that it applies to.
    pub positions: UInt32Array,
    /// Their data columns afterwards. `None` if they are deleted.
    pub rows: Option<RecordBatch>,
}

pub(super) struct Edit {
    /// [`resolved`] ones.
    pub clauses: Vec<Clause>,
    pub is_merge: bool,
    /// The table's data columns, with the partition columns that files leave out.
    pub columns: SchemaRef,
    /// What is read of a stored row: `FileLayout::rows`, and then any other column that the clauses can need.
    pub stored: SchemaRef,
    pub keying: Keying,
    pub symbols: Symbols,
    pub guard: Guard,
    /// The fields that the source lacks.
    pub absent: Vec<String>,
    /// The paths that have no type: in the table after this change, and in the source.
    pub untyped: [Vec<String>; 2],
}

impl Edit {
    pub fn has(&self, meeting: Meeting) -> bool {
        self.clauses.iter().any(|clause| clause.meeting == meeting)
    }

    /// Finds wrong names and types, even where no row would show them.
    pub fn check(&self, source: &SchemaRef) -> Result<()> {
        for meeting in [Meeting::Matched, Meeting::OnlyInSource, Meeting::OnlyInTarget] {
            let numbers = UInt32Array::from(Vec::<u32>::new());
            self.decide(meeting, Sides::empty(meeting, &self.stored, source), numbers).map_err(|error| {
                match meeting == Meeting::Matched && error.to_string().contains("there is no column") {
                    true => Error::invalid(format!("{error}; one that both sides have needs `source.` or `target.`")),
                    false => error,
                }
            })?;
        }
        Ok(())
    }

    /// Gives each row to the first clause about `meeting` whose condition holds. `positions` number the rows.
    pub fn decide(&self, meeting: Meeting, mut sides: Sides, mut positions: UInt32Array) -> Result<Vec<Outcome>> {
        let numbers = |all: &UInt32Array, chosen: &BooleanArray| {
            filter(all, chosen).map(|some| UInt32Array::from(some.to_data())).map_err(Error::invalid)
        };
        let (mut clauses, mut outcomes) =
            (self.clauses.iter().filter(|it| it.meeting == meeting).peekable(), Vec::new());
        while let Some(clause) = clauses.next() {
            let holds = clause.holds(&sides.opened(&self.untyped)?.scope(self.is_merge)?)?;
            let rows = match &clause.action {
                Action::Set(assignments) => Some(self.assign(assignments, &sides.only(&holds)?)?),
                _ => None,
            };
            outcomes.push(Outcome { positions: numbers(&positions, &holds)?, rows });
            if clauses.peek().is_some() {
                let rest = BooleanArray::from(!holds.values());
                (sides, positions) = (sides.only(&rest)?, numbers(&positions, &rest)?);
            }
        }
        Ok(outcomes)
    }

    fn assign(&self, assignments: &Assignments, sides: &Sides) -> Result<RecordBatch> {
        let (scope, count) = (sides.opened(&self.untyped)?.scope(self.is_merge)?, sides.count());
        let column = |field: &FieldRef| match assignments.0.iter().find(|it| it.column == *field.name()) {
            Some(assignment) => assignment.values(&scope, field.data_type(), &|values| fit(values, field)),
            None => match sides.target.as_ref().and_then(|stored| stored.column_by_name(field.name())) {
                Some(stored) => Ok(stored.clone()),
                None => Ok(new_null_array(field.data_type(), count)),
            },
        };
        let loosened: Fields = self.columns.fields().iter().map(|it| Field::clone(it).with_nullable(true)).collect();
        let columns = self.columns.fields().iter().map(column).collect::<Result<_>>()?;
        let rows = batch_of(&Arc::new(Schema::new(loosened)), columns, count).map_err(Error::invalid)?;
        // Inserted rows are checked as any input is.
        let Some(stored) = &sides.target else { return Ok(rows) };
        let rows = conform(&rows, &self.columns)?;
        constraints::check(&rows, &self.symbols)?;
        self.guard.check(&rows)?;
        super::absent::check_merged(&self.absent, stored, &rows)?;
        if assignments.0.iter().any(|assignment| self.keying.uses_column(&assignment.column)) {
            self.refuse_moves(stored, &rows)?;
        }
        Ok(rows)
    }

    fn refuse_moves(&self, before: &RecordBatch, after: &RecordBatch) -> Result<()> {
        let generator = &self.keying.generator;
        let mut sides = vec![("partition", generator.partition_paths(before)?, generator.partition_paths(after)?)];
        if !self.keying.is_keyless() {
            sides.push(("key", generator.record_keys(before)?, generator.record_keys(after)?));
        }
        for (what, old, new) in sides.iter().filter(|(_, old, new)| old != new) {
            if let Some((old, new)) = old.iter().flatten().zip(new.iter().flatten()).find(|(old, new)| old != new) {
                return Err(Error::invalid(format!(
                    "an update cannot change a row's {what}, as from {old:?} to {new:?}; delete the row and insert it"
                )));
            }
        }
        Ok(())
    }
}

/// The data columns among `rows`.
pub(super) fn data_fields(rows: &Schema) -> impl Iterator<Item = &FieldRef> {
    rows.fields().iter().filter(|field| !is_meta_column(field.name()))
}

fn unknown_field<'a>(given: &'a DataType, stored: &DataType) -> Option<&'a String> {
    let (given, stored) = (struct_within(given)?, struct_within(stored)?);
    given.iter().find_map(|field| match find_field(stored, field.name(), given) {
        Some(at) => unknown_field(field.data_type(), stored[at].data_type()),
        None => Some(field.name()),
    })
}

/// Computed `values` as an update would store them in `column`.
pub fn assigned(values: ArrayRef, column: &Field) -> Result<ArrayRef> {
    let fitted = rounded(values, column.data_type()).and_then(|values| fit(&values, column));
    fitted.map_err(|error| error.context(format!("the value for `{}`", column.name())))
}

/// Arrow would also take a number for a time, or for a boolean.
fn fit(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (from, to) = (values.data_type(), field.data_type());
    if let Some(name) = unknown_field(from, to) {
        return Err(Error::invalid(format!("the column has no field `{name}`; `alter` can add it")));
    }
    let kind = |it: &DataType| (it.is_numeric(), it.is_temporal(), it.is_nested(), *it == DataType::Boolean);
    let goes_through_text = from.is_string() || (to.is_string() && !from.is_nested());
    if kind(from) != kind(to) && !from.is_null() && !goes_through_text {
        return Err(Error::invalid(format!("it is {}, and the column is {}", type_name(from), type_name(to))));
    }
    conform_column(values, to, field.name())
}
