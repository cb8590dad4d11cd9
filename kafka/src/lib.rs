//! Loads a Kafka topic into a Hudi table exactly once. Start at `Sink`.
//!
//! A thread gathers messages while the last batch is decoded and committed. The offsets are in the commit and nowhere
//! else, so after any failure the sink starts again from what the table says.

// The fuzz targets use only the parsers.
#![cfg_attr(not(feature = "client"), allow(dead_code))]

mod address;
#[cfg(feature = "client")]
mod client;
mod decode;
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "client")]
mod intake;
mod messages;
mod offsets;
#[cfg(feature = "client")]
mod reader;
#[cfg(feature = "client")]
mod registry;
mod settings;
#[cfg(feature = "client")]
mod sink;

use drawstring::{Error, ErrorKind};

pub use self::address::Address;
pub use self::decode::NewTable;
#[cfg(feature = "client")]
pub use self::intake::Quarantine;
pub use self::settings::Settings;
#[cfg(feature = "client")]
pub use self::sink::{Destination, Loaded, Sink, SinkOptions};

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// A failure that may pass.
fn unavailable(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, message)
}
