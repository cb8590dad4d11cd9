//! One module a command. Each has its clap `Args` and a `run`.

mod inspect;

use clap::Subcommand;

use crate::failure::{Result, Status};

#[derive(Subcommand)]
pub enum Command {
    /// Explain one file of a table
    Inspect(inspect::Args),
}

impl Command {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Inspect(args) => inspect::run(args),
        }
    }
}

/// Runs a command's engine calls. The simulator brings its own executor, so `main` starts none.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(work)
}
