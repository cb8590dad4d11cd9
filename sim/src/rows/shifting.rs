//! Two columns that change places. Writers and filters go by the same names before and after, and only the values move.

use drawstring::Alteration;
use drawstring::arrow::datatypes::DataType;
use drawstring_model::meaning::{ColumnChange, renamed};

use super::cell::{Cell, Cells};
use crate::schedule::Type;

pub(super) const FRONT: &str = "c_front";
pub(crate) const BACK: &str = "c_back";
const SHIFT: [ColumnChange; 3] =
    [ColumnChange::Drop(BACK), ColumnChange::Rename(FRONT, BACK), ColumnChange::Add(FRONT)];

/// As the row with `value` is written.
pub(super) fn columns(value: u32) -> [(String, (Type, Cell)); 2] {
    [(FRONT, 1), (BACK, -1)].map(|(name, sign)| (name.to_owned(), (Type::Long, Cell::Number(sign * i128::from(value)))))
}

pub(crate) fn shift(has_back: bool) -> Alteration {
    SHIFT.into_iter().skip(usize::from(!has_back)).fold(Alteration::new(), |all, change| match change {
        ColumnChange::Add(name) => all.add_column(name, DataType::Int64),
        ColumnChange::Rename(old, new) => all.rename_column(old, new),
        ColumnChange::Drop(name) => all.drop_column(name),
    })
}

/// A row as it is read after `count` shifts.
pub(crate) fn shifted(cells: Cells, count: usize) -> Cells {
    let changes = SHIFT.repeat(count);
    cells.into_iter().filter_map(|(name, cell)| Some((renamed(&name, changes.clone())?.to_owned(), cell))).collect()
}
