//! Reads, writes and maintains Apache Hudi tables.

#[doc(hidden)]
pub mod env;
mod error;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod rules;
#[doc(hidden)]
pub mod fuzzing;
mod inspect;
mod keys;

pub use error::{Error, ErrorKind, Result};
pub use inspect::{inspect, inspect_records};
pub use keys::KeyGenerator;
