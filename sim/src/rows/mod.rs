//! The rows of a run, as the engine and as the model have them.

mod arrays;
mod cell;
mod filter;
mod forms;
mod merging;
mod shape;
mod shifting;

pub(crate) use self::arrays::cells_of;
pub(crate) use self::cell::{Cell, Cells, show};
pub(crate) use self::merging::{DELETE_MARKER, Merging, PARTIAL_UPDATE_MODE, PAYLOAD, UNAVAILABLE_VALUE};
pub(crate) use self::shape::{
    ADDED, DELETES_HOURS, Evolution, KEY, ORDERING, PARITY, PART, PARTITIONS, Shape, VALUE, clauses_of,
};
pub(crate) use self::shifting::{BACK, FRONT, Shifted};
