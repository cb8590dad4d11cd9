//! The semantics of a Hudi table, as pure functions over small values.
//!
//! [`meaning`] says what every query must answer after a sequence of events. [`stored`] says what a timeline and
//! its files contain. [`invariant`] names what can go wrong.
//!
//! The crate does no I/O and shares no code with the engine, so that a mistake cannot agree with itself.

pub mod invariant;
pub mod keys;
pub mod meaning;
pub mod merge;
pub mod stored;
pub mod tla;
mod value;

pub use invariant::{Invariant, Violation};
pub use value::{Record, Row, RowId, Time, Value};
