//! The `drawstring` binary, as scripts and people use it.

mod columnar;
mod concurrent;
mod ingest;
mod input;
mod orders;
mod output;
mod services;
mod simulator;
mod statuses;
mod support;
