//! The protocol: writers, services and rollback as small state machines over a stored table.
//!
//! An actor alternates between *deciding*, which reads storage and may take the lock, and carrying out the *effects*
//! that it decided on, one a step. [`search`] tries every interleaving of these steps with crashes and pauses. In
//! each state it compares what a reader would get from the files with what [`crate::meaning`] says.

mod judge;
mod maintenance;
mod recovery;
mod rewrite;
mod rules;
mod scope;
mod search;
mod step;
#[cfg(test)]
mod tests;
mod walk;
mod world;
mod writer;

pub use rules::Rule;
pub use scope::{Scope, Service, Size, Write};
pub use search::{Counterexample, Outcome, refute, search};
pub use walk::{Visit, walk};
