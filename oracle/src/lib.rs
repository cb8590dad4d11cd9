//! Judges Hudi tables against the model.
//!
//! Bytes are decoded with the engine's `format` module, and nothing else of the engine takes part: slicing and
//! merging are the model's.

pub mod check;
pub mod conform;
mod lift;

pub use check::check;
pub use lift::{Lifter, lift, ordering_values, time_of};

fn damaged(cause: impl std::fmt::Display) -> drawstring::Error {
    drawstring::Error::new(drawstring::ErrorKind::Damaged, cause)
}

fn unsupported(feature: impl std::fmt::Display) -> drawstring::Error {
    drawstring::Error::new(drawstring::ErrorKind::Unsupported, feature)
}
