//! Deterministic simulation of the Drawstring engine.
//!
//! The shipped engine runs on a simulated store, clock and lock. Every request waits at a gate, and a scheduler decides
//! which goes on and how it ends. Those decisions are a [`Schedule`](schedule::Schedule): plain data that can be saved,
//! replayed, shrunk and enumerated. A judge compares storage and every answer with the model.
//!
//! ```
//! let summary = drawstring_sim::Campaign::new(0..2).run(|_| {});
//! assert!(summary.failure.is_none());
//! assert!(summary.tally.commits > 0);
//! ```

mod check;
mod client;
mod executor;
#[cfg(all(feature = "gate", unix))]
pub mod gate;
mod planted;
pub mod report;
mod rows;
mod run;
pub mod schedule;
mod search;
mod world;

use std::fmt;

pub use check::{Check, Failure, Finding, WrongRead};
pub use executor::Executor;
pub use planted::{Refutation, Rule, plant};
pub use run::{Ending, Fidelity, Record, Tally};
pub use search::{
    Campaign, Coverage, Enumeration, HAZARDS, Hazard, Hunt, MARKS, Misread, OLD_LOG_HAZARDS, Summary, Sweep, shrink,
};

/// Why a schedule or a search could not be run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The schedule is malformed.
    Invalid(String),
    /// The engine no longer does what one of its steps says.
    Astray(String),
    /// A table could not be laid out in the temporary folder.
    Scratch(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(why) => f.write_str(why),
            Self::Astray(why) => write!(f, "the schedule cannot be followed at {why}"),
            Self::Scratch(why) => write!(f, "cannot lay out a temporary table: {why}"),
        }
    }
}

impl std::error::Error for Error {}
