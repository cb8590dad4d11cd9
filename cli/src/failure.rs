//! How a command ends: exit statuses, and errors that carry one.

use std::fmt::{self, Display};
use std::io;
use std::process::ExitCode;

use drawstring::ErrorKind;

use crate::terminal;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The exit statuses that scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    Violation = 1,
    BadInput = 2,
    Conflict = 3,
    Storage = 4,
    UnknownOutcome = 5,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

/// Why a command stopped early.
#[derive(Debug)]
pub struct Failure {
    status: Status,
    message: String,
}

impl Failure {
    pub fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// Bad usage or bad input.
    pub fn input(message: impl Display) -> Self {
        Self::new(Status::BadInput, message)
    }

    /// Puts `context`, such as a file name, before the message.
    pub fn context(self, context: impl Display) -> Self {
        Self::new(self.status, format!("{context}: {}", self.message))
    }

    /// Prints the message, and gives the status to exit with.
    pub fn report(self) -> Status {
        if self.status != Status::Fine {
            terminal::say("error", &self.message);
        }
        self.status
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<drawstring::Error> for Failure {
    fn from(error: drawstring::Error) -> Self {
        use Status::{BadInput, Conflict, Storage, UnknownOutcome, Violation};
        let is_its = |status: &Status| *status as u8 == error.kind().exit_status();
        let status = [Violation, Conflict, Storage, UnknownOutcome].into_iter().find(is_its).unwrap_or(BadInput);
        Self::new(status, error)
    }
}

/// For a failure inside a stream that the engine reads.
impl From<Failure> for drawstring::Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.status {
            Status::Conflict => ErrorKind::Conflict,
            Status::Storage => ErrorKind::Storage,
            _ => ErrorKind::InvalidInput,
        };
        Self::new(kind, failure)
    }
}

/// For errors in writing results. A reader that has left, as `head` does, is no failure.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let status = if error.kind() == io::ErrorKind::BrokenPipe { Status::Fine } else { Status::Storage };
        Self::new(status, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_outcome_is_not_mistaken_for_a_failure_that_is_safe_to_retry() {
        let status = |kind| Failure::from(drawstring::Error::new(kind, "")).status as u8;
        assert_eq!([ErrorKind::Conflict, ErrorKind::Storage, ErrorKind::UnknownOutcome].map(status), [3, 4, 5]);
    }
}
