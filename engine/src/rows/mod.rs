//! Rows on their way to a file: sorted, and ranked against each other.

pub(crate) mod precedence;
pub(crate) mod ranges;
pub(crate) mod source;
mod splice;

pub(crate) use self::precedence::{Contenders, Precedence};
pub(crate) use self::source::{Source, stored_keys};
pub(crate) use self::splice::splice;
