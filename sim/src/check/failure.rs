//! What a failed run broke.

use std::fmt;

use drawstring::ErrorKind;
use drawstring_model::meaning::Answer;
use drawstring_model::{Invariant, Violation};

use crate::run::Stop;

/// Something that every run must satisfy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// One of the model's invariants.
    Holds(Invariant),
    /// An operation fails only for a conflict or a fault.
    Explained,
    /// Once faults stop, every survivor finishes.
    Progress,
    /// A recovery leaves no pending instant, and no file that nothing names.
    Tidy,
    /// A service does what its policy and its trigger say, no more and no less.
    Upkeep,
    /// An audit of the table at rest finds nothing.
    Sound,
    NoPanic,
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Holds(invariant) => invariant.name(),
            Self::Explained => "EXPLAINED",
            Self::Progress => "PROGRESS",
            Self::Tidy => "TIDY",
            Self::Upkeep => "UPKEEP",
            Self::Sound => "SOUND",
            Self::NoPanic => "NO-PANIC",
        }
    }

    pub(crate) fn finding(self, detail: impl Into<String>) -> Finding {
        Finding { check: self, detail: detail.into() }
    }

    pub(crate) fn fails(self, detail: impl Into<String>) -> Stop {
        Stop::Failed(Box::new(Failure { findings: vec![self.finding(detail)], ..Failure::default() }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: Check,
    pub detail: String,
}

impl From<Violation> for Finding {
    fn from(violation: Violation) -> Self {
        Check::Holds(violation.invariant).finding(violation.detail)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.check.name(), self.detail)
    }
}

/// An answer that the model does not allow, beside the one that it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrongRead {
    pub observed: Answer,
    pub expected: Answer,
}

/// All that was wrong at the moment that ended the run, after any instant that was published out of order before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failure {
    /// Never empty. The most telling comes first.
    pub findings: Vec<Finding>,
    pub read: Option<WrongRead>,
    /// The kind of the error that nothing explains.
    pub error: Option<ErrorKind>,
}

impl Failure {
    pub fn breaks(&self, check: Check) -> bool {
        self.findings.iter().any(|finding| finding.check == check)
    }

    pub(crate) fn add(&mut self, findings: impl IntoIterator<Item = impl Into<Finding>>) {
        self.findings.extend(findings.into_iter().map(Into::into));
    }
}
