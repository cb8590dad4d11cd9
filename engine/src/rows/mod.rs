//! Rows on their way to a file: held within the memory budget, sorted, and ranked against each other.

pub(crate) mod precedence;
pub(crate) mod ranges;
pub(crate) mod source;
pub(crate) mod spool;

pub(crate) use self::precedence::{Contenders, Precedence};
pub(crate) use self::source::{Source, stored_keys};
