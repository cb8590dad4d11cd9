//! The exhaustive search: the kernel that ships, under every interleaving, judged by the model.
//!
//! Actors take the engine's place around the kernel. Each gathers facts from a small store, asks the kernel what follows
//! from them, and makes the resulting requests one a step. [`search`] tries every order of these steps with crashes,
//! pauses and late requests. In each state it compares what readers get with what the model says that the table means.

mod feats;
mod index;
mod judge;
mod lift;
mod maintenance;
mod recovery;
mod rewrite;
mod scope;
mod search;
mod shared;
mod step;
mod storage;
mod story;
mod view;
mod walk;
mod world;
mod writer;

pub use feats::Feat;
pub use scope::{COPY_ON_WRITE, MERGE_ON_READ, NON_BLOCKING, Scope, Service, Size, Slip, Store, Write};
pub use search::{Counterexample, Outcome, search};
pub use walk::{Visit, walk};
