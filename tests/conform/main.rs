//! The conformance suite: its corpus, its runner, and Drawstring's own verdicts.

mod adapters;
mod corpus;
#[cfg(all(feature = "gate", unix))]
mod gate;
mod output;
mod own;
mod planted;
mod schema;
mod spec;
mod support;
