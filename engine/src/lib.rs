//! Reads, writes and maintains Apache Hudi tables.

mod error;
#[doc(hidden)]
pub mod format;

pub use error::{Error, ErrorKind, Result};
