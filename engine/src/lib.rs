//! Reads, writes and maintains Apache Hudi tables.

#[doc(hidden)]
pub mod env;
mod error;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod rules;
mod keys;

pub use error::{Error, ErrorKind, Result};
pub use keys::KeyGenerator;
