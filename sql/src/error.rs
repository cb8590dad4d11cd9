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
