//! One module a command. Each has its clap `Args` and a `run`.

mod check;
mod drop_partition;
mod files;
mod inspect;
mod model;
mod read;
mod table;
mod timeline;
mod write;

use clap::Subcommand;

use crate::failure::{Result, Status};

#[derive(Subcommand)]
pub enum Command {
    /// Write rows to a table, creating it on first use
    Write(Box<write::Args>),
    /// Query a table
    Read(Box<read::Args>),
    /// List a table's instants, oldest first
    Timeline(timeline::Args),
    /// List a table's file slices
    Files(files::Args),
    /// Explain one file of a table
    Inspect(inspect::Args),
    /// Remove whole partitions
    DropPartition(drop_partition::Args),
    /// Audit any Hudi table, without changing it
    Check(check::Args),
    /// Search every state of the protocol's model
    Model(model::Args),
}

impl Command {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Write(args) => block_on(write::run(*args)),
            Self::Read(args) => block_on(read::run(*args)),
            Self::Timeline(args) => block_on(timeline::run(args)),
            Self::Files(args) => block_on(files::run(args)),
            Self::Inspect(args) => inspect::run(args),
            Self::DropPartition(args) => block_on(drop_partition::run(args)),
            Self::Check(args) => block_on(check::run(args)),
            Self::Model(args) => model::run(args),
        }
    }
}

/// Runs a command's engine calls. The simulator brings its own executor, so `main` starts none.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(work)
}
