//! The engine's errors as Python's exceptions.

use drawstring::{Error, ErrorKind};
use pyo3::prelude::*;

const KINDS: [(ErrorKind, &str); 11] = [
    (ErrorKind::InvalidInput, "invalid_input"),
    (ErrorKind::Unsupported, "unsupported"),
    (ErrorKind::TableNotFound, "table_not_found"),
    (ErrorKind::TableExists, "table_exists"),
    (ErrorKind::Conflict, "conflict"),
    (ErrorKind::Cleaned, "cleaned"),
    (ErrorKind::PendingWrite, "pending_write"),
    (ErrorKind::Storage, "storage"),
    (ErrorKind::Damaged, "damaged"),
    (ErrorKind::UnknownOutcome, "unknown_outcome"),
    (ErrorKind::Rejected, "rejected"),
];

pub fn kind_named(name: &str) -> ErrorKind {
    KINDS.into_iter().find(|(_, known)| *known == name).map_or(ErrorKind::Rejected, |(kind, _)| kind)
}

pub fn exception(error: Error) -> PyErr {
    let name = KINDS.into_iter().find(|(kind, _)| *kind == error.kind()).map_or("other", |(_, name)| name);
    let arguments = (error.kind().exit_status(), error.to_string(), name, error.instant());
    Python::attach(|py| {
        let made = py.import("drawstring._errors").and_then(|errors| errors.call_method1("for_status", arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
