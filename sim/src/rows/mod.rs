//! The rows of a run, as the engine and as the model have them.

mod arrays;
mod cell;
mod filter;
mod shape;

pub(crate) use self::arrays::cells_of;
pub(crate) use self::cell::{Cell, Cells, show};
pub(crate) use self::shape::{ADDED, DELETE_MARKER, Evolution, KEY, PART, PARTITIONS, Shape, VALUE};
