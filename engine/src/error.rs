//! The one error type of the engine.

use std::fmt;
use std::sync::Arc;

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, an option or a row is wrong.
    InvalidInput,
    /// The table or an option needs a feature that Drawstring does not have.
    Unsupported,
    /// There is no table at the location.
    TableNotFound,
    /// There is already a table at the location.
    TableExists,
    /// Another writer or service got in the way. Nothing was committed, and a retry is safe.
    Conflict,
    /// The query needs files that cleaning has removed.
    Cleaned,
    /// The query asks for a time at or after a write that has not ended.
    PendingWrite,
    /// A storage request or the lock service failed.
    Storage,
    /// A file of the table is missing or malformed.
    Damaged,
    /// The commit may or may not appear. [`Error::instant`] names it.
    UnknownOutcome,
    /// A [`Validator`](crate::Validator) found fault with what a write would leave. Nothing was committed.
    Rejected,
}

impl ErrorKind {
    /// The status with which the `drawstring` command ends on such an error.
    #[doc(hidden)]
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Rejected => 1,
            Self::Conflict => 3,
            Self::Storage | Self::Damaged => 4,
            Self::UnknownOutcome => 5,
            _ => 2,
        }
    }
}

/// Why a call failed, where that is neither a rival's commit nor a failed request. The simulator goes by this.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    LockBusy,
    LockLost,
    /// An instant that it needs was undone or taken over, or may have been.
    Disowned,
    /// A live process is running the plan.
    Claimed,
    Altered,
    /// A change that commits nothing may or may not have been made.
    Unconfirmed,
    /// Trying again at once would only meet the same writer or plan.
    Standing,
    /// A delete by key would also take a row that its condition does not pass.
    SharedKey,
    /// Storage sent less of a data file than it has.
    ShortReply,
    /// A file can be decoded, and its values do not fit the table's schema.
    OtherType,
}

/// A failure, with a message that names its cause.
///
/// The [`source`](std::error::Error::source) of a failed request is the `std::io::Error` of local disk, or the error of an
/// object store of one's own. Those of the built-in cloud clients are withheld, since they can quote credentials.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    instant: Option<String>,
    reason: Option<Reason>,
    source: Source,
}

impl Error {
    /// Makes an error, for input streams and implementations of the engine's traits.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), instant: None, reason: None, source: Source::default() }
    }

    /// Keeps the error of another library, for [`std::error::Error::source`].
    #[must_use]
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.caused_by(Source::of(source))
    }

    pub(crate) fn caused_by(self, source: Source) -> Self {
        Self { source, ..self }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[doc(hidden)]
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// The requested time of the commit whose outcome is unknown.
    pub fn instant(&self) -> Option<&str> {
        self.instant.as_deref()
    }

    /// For a file that commits nothing by appearing, so that an unknown outcome is a plain failure to confirm `what`.
    pub(crate) fn unconfirmed(self, what: impl std::fmt::Display) -> Self {
        match self.kind() {
            ErrorKind::UnknownOutcome => {
                let error = Self::storage(format!("could not confirm {what}"));
                Self { reason: Some(Reason::Unconfirmed), source: self.source, ..error }
            }
            _ => self,
        }
    }

    /// A write's snapshot holds no file back. If cleaning takes one, a later commit has superseded it.
    pub(crate) fn cleaned_as_conflict(self) -> Self {
        if self.kind == ErrorKind::Cleaned { Self::conflict(self) } else { self }
    }

    /// Puts `context`, such as a file name, before the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn conflict(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn because(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }

    pub(crate) fn conflict_for(reason: Reason, message: impl fmt::Display) -> Self {
        Self::conflict(message).because(reason)
    }

    pub(crate) fn short_reply(path: &str) -> Self {
        Self::storage(format!("storage sent less of {path} than it has; try again")).because(Reason::ShortReply)
    }

    pub(crate) fn lasting_conflict(message: impl fmt::Display) -> Self {
        Self::conflict_for(Reason::Standing, message)
    }

    /// Whether it is a conflict that the engine does not retry by itself.
    pub(crate) fn is_lasting_conflict(&self) -> bool {
        matches!(self.reason, Some(Reason::Standing | Reason::LockBusy))
    }

    pub(crate) fn storage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    pub(crate) fn damaged(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn unknown_outcome(instant: &str, cause: &Error) -> Self {
        let message = format!("the outcome of instant {instant} is unknown; look for it on the timeline: {cause}");
        let error = Self::new(ErrorKind::UnknownOutcome, message);
        Self { instant: Some(instant.to_owned()), source: cause.source.clone(), ..error }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.0.as_deref()?)
    }
}

/// The error behind one of ours, if that is kept. It plays no part in comparisons.
#[derive(Clone, Debug, Default)]
pub struct Source(Option<Arc<dyn std::error::Error + Send + Sync>>);

impl Source {
    pub fn of(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(error)))
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

// An error is only ever read.
impl std::panic::UnwindSafe for Source {}
impl std::panic::RefUnwindSafe for Source {}
