//! Carries the engine's errors through DataFusion and back, with their kinds.

use std::error::Error as _;

use datafusion::error::DataFusionError;
use drawstring::{Error, ErrorKind};

pub(crate) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The engine's own error if that is the cause. Anything else is a fault of the statement.
pub(crate) fn engine_error(error: DataFusionError) -> Error {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let own = causes.find_map(|cause| cause.downcast_ref::<Error>()).cloned();
    own.unwrap_or_else(|| invalid(error.strip_backtrace()))
}

pub(crate) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// Fails by the name of the first of these parts that a statement has.
pub(crate) fn refuse<const N: usize>(parts: [(bool, &str); N]) -> Result<(), Error> {
    let found = parts.into_iter().find(|(is_present, _)| *is_present);
    found.map_or(Ok(()), |(_, name)| Err(invalid(format!("{name} is not supported"))))
}
