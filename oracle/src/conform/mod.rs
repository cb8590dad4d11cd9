//! The conformance suite: traces that the model generates, and a runner that holds any implementation to them.

mod about;
mod adapter;
mod audit;
mod export;
pub mod form;
mod generate;
mod report;
mod run;
mod store;
pub mod trace;

pub use adapter::Adapter;
pub use export::export;
pub use generate::{Recipe, corpus_files};
pub use report::{KnownFailures, Results, html, junit};
pub use run::{Outcome, Verdict, run};
pub use store::store;
