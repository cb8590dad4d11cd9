//! Two columns that change places. Writers and filters go by the same names before and after, and only the values move.

use drawstring::Alteration;
use drawstring_model::meaning::{ColumnChange, renamed};

use super::arrays::array;
use super::cell::{Cell, Cells};
use crate::schedule::{Content, Type};

pub(crate) const FRONT: &str = "c_front";
pub(crate) const BACK: &str = "c_back";
const NEST: &str = "c_nest";
const RENEWED: &str = "f1";
const SHIFT: [ColumnChange; 3] =
    [ColumnChange::Drop(BACK), ColumnChange::Rename(FRONT, BACK), ColumnChange::Add(FRONT)];

/// What has become of a row's columns since it was written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Shifted {
    pub count: usize,
    /// Whether the nested field that each shift drops and adds has lost its value.
    pub is_renewed: bool,
}

impl Shifted {
    pub(crate) fn by(self, more: usize) -> Self {
        Self { count: self.count + more, is_renewed: self.is_renewed || more > 0 }
    }
}

impl Content {
    /// Whether a column that `later` shifts have dropped may find its name on another that the table had after `earlier` ones.
    pub(crate) fn blocks_return(&self, earlier: usize, later: usize) -> bool {
        self.has_shifting_columns && later == 1 && (earlier > 0 || self.shifts_to.is_none())
    }

    /// A row after a restore by rewrite across those. What they dropped returns, and what they renamed stays so.
    pub(crate) fn reinstated(&self, then: Shifted, earlier: usize, later: usize) -> Shifted {
        let stays_renamed = renamed(FRONT, SHIFT.repeat(later)).is_some() && !self.blocks_return(earlier, later);
        Shifted { count: then.count + if stays_renamed { later } else { 0 }, ..then }
    }

    /// As the row with `value` is written.
    pub(super) fn shifting_columns(&self, value: u32) -> impl Iterator<Item = (String, (Type, Cell))> {
        let count = if self.shifts_to.is_some() { 1 } else { 2 } * usize::from(self.has_shifting_columns);
        // Numbers of either sign and several lengths have another order as text.
        let number = if self.shifts_to.is_some() { i128::from(value) * 37 % 151 - 30 } else { value.into() };
        let column =
            move |(name, sign): (&str, i128)| (name.to_owned(), (self.front_type(), Cell::Number(sign * number)));
        let fields = ["f0", RENEWED].map(|name| (name.to_owned(), Cell::Number(number)));
        let nest = || (NEST.to_owned(), (Type::Struct(vec![Type::Long; 2]), Cell::Struct(fields.into())));
        [(FRONT, 1), (BACK, -1)].into_iter().take(count).map(column).chain(self.shifts_to.is_some().then(nest))
    }

    fn front_type(&self) -> Type {
        if self.shifts_to.is_some() { Type::Int } else { Type::Long }
    }

    pub(crate) fn shift(&self, has_back: bool) -> Alteration {
        let in_arrow = |kind: &Type| array(kind, &[]).data_type().clone();
        let changes = SHIFT.into_iter().skip(usize::from(!has_back));
        let shift = changes.fold(Alteration::new(), |all, change| match change {
            ColumnChange::Add(_) if self.frees_name => all,
            ColumnChange::Add(name) => all.add_column(name, in_arrow(&self.front_type())),
            ColumnChange::Rename(old, new) => all.rename_column(old, new),
            ColumnChange::Drop(name) => all.drop_column(name),
        });
        let Some(kind) = &self.shifts_to else { return shift };
        let renewed = format!("{NEST}.{RENEWED}");
        shift.column_type(BACK, in_arrow(kind)).drop_column(&renewed).add_column(renewed, in_arrow(&Type::Long))
    }

    /// A row as it is read now.
    pub(crate) fn shifted(&self, cells: Cells, Shifted { count, is_renewed }: Shifted) -> Cells {
        let changes = SHIFT.repeat(count);
        let moved = |(name, cell): (String, Cell)| {
            let name = renamed(&name, changes.clone())?;
            let cell = match (&self.shifts_to, cell) {
                (Some(kind), Cell::Number(number)) if name == BACK => retyped(number, kind),
                (_, Cell::Struct(mut fields)) if name == NEST && is_renewed => {
                    fields.remove(RENEWED);
                    Cell::Struct(fields)
                }
                (_, cell) => cell,
            };
            Some((name.to_owned(), cell))
        };
        cells.into_iter().filter_map(moved).collect()
    }
}

fn retyped(number: i128, kind: &Type) -> Cell {
    match kind {
        Type::Text => Cell::Text(number.to_string()),
        Type::Double => Cell::real(number as f64),
        Type::Decimal(_, scale) => Cell::Number(number * 10_i128.pow((*scale).into())),
        _ => Cell::Number(number),
    }
}
