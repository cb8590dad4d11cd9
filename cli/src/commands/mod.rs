//! One module a command. Each has its clap `Args` and a `run`.

mod alter;
mod bootstrap;
mod check;
mod describe;
mod drop_partition;
mod edit;
mod erase;
mod files;
mod gate;
mod index;
mod ingest;
mod inspect;
mod layout;
mod model;
mod read;
mod repair;
mod report;
mod rules;
mod services;
mod sim;
mod sql;
mod sync;
mod table;
mod terms;
mod timeline;
mod upgrade;
mod write;

use clap::{CommandFactory, Subcommand};

use crate::failure::{Result, Status};
use crate::output::print_line;

#[derive(Subcommand)]
pub enum Command {
    /// Write rows to a table, creating it on first use
    Write(Box<write::Args>),
    /// Give new values to the rows that meet a condition
    Update(Box<edit::Update>),
    /// Update, delete and insert rows by their keys, as MERGE INTO does
    Merge(Box<edit::Merge>),
    /// Query a table
    Read(Box<read::Args>),
    /// Run a SQL statement on tables
    Sql(sql::Args),
    /// Load a folder's files, or another table's changes, exactly once
    Ingest(Box<ingest::Args>),
    /// Show a table's schema, sizes, pending work and settings
    Describe(describe::Args),
    /// Change a table's columns, or the settings that it stores
    Alter(alter::Args),
    /// List a table in the Hive Metastore, Glue or BigQuery
    Sync(sync::Args),
    /// Make a table of a folder of Parquet files, without copying them
    Bootstrap(bootstrap::Args),
    /// Give a table another table version, up or down
    Upgrade(upgrade::Args),
    /// List a table's instants, oldest first
    #[command(visible_alias = "history")]
    Timeline(timeline::Args),
    /// List a table's file slices
    Files(files::Args),
    /// Explain one file of a table
    Inspect(inspect::Args),
    /// Merge the logs of a merge-on-read table into base files
    Compact(services::Compact),
    /// Rewrite small files as large, sorted ones
    Cluster(services::Cluster),
    /// Delete old file slices, and roll back failed writes
    Clean(services::Clean),
    /// Move old instants to the history
    Archive(services::Common),
    /// Create, list or delete savepoints
    Savepoint(services::Savepoint),
    /// Return a table to an earlier commit
    Restore(services::Restore),
    /// Undo a write or a service that did not finish
    Rollback(services::Rollback),
    /// Remove whole partitions
    DropPartition(drop_partition::Args),
    /// Delete rows, and then every stored copy of their values
    Erase(erase::Args),
    /// Create, drop or list the indexes of the metadata table
    Index(index::Args),
    /// Audit any Hudi table, without changing it
    Check(check::Args),
    /// Carry out the remedies for what `check` finds
    Repair(services::Common),
    /// Search every state of the protocol's model
    Model(model::Args),
    /// Hold a Hudi implementation to the conformance traces
    Conform(Box<crate::conform::Args>),
    /// Run the engine in a simulation with faults, and compare it with the model
    Sim(sim::Args),
    /// Run any Hudi implementation on a store with faults, and compare it with the model
    Gate(gate::Args),
    /// List the safety rules
    Rules(rules::Args),
    /// Draw a table, or a failure that `sim` saved, as one HTML page
    Report(report::Args),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Write(args) => block_on(write::run(*args)),
            Self::Update(args) => block_on(edit::update(*args)),
            Self::Merge(args) => block_on(edit::merge(*args)),
            Self::Read(args) => block_on(read::run(*args)),
            Self::Sql(args) => block_on(sql::run(args)),
            Self::Ingest(args) => block_on(ingest::run(*args)),
            Self::Describe(args) => block_on(describe::run(args)),
            Self::Alter(args) => block_on(alter::run(args)),
            Self::Sync(args) => block_on(sync::run(args)),
            Self::Bootstrap(args) => block_on(bootstrap::run(args)),
            Self::Upgrade(args) => block_on(upgrade::run(args)),
            Self::Timeline(args) => block_on(timeline::run(args)),
            Self::Files(args) => block_on(files::run(args)),
            Self::Inspect(args) => inspect::run(args),
            Self::Compact(args) => block_on(services::compact(args)),
            Self::Cluster(args) => block_on(services::cluster(args)),
            Self::Clean(args) => block_on(services::clean(args)),
            Self::Archive(args) => block_on(services::archive(args)),
            Self::Savepoint(args) => block_on(services::savepoint(args)),
            Self::Restore(args) => block_on(services::restore(args)),
            Self::Rollback(args) => block_on(services::rollback(args)),
            Self::DropPartition(args) => block_on(drop_partition::run(args)),
            Self::Erase(args) => block_on(erase::run(args)),
            Self::Index(args) => block_on(index::run(args)),
            Self::Check(args) => block_on(check::run(args)),
            Self::Repair(args) => block_on(repair::run(args)),
            Self::Model(args) => model::run(args),
            Self::Conform(args) => crate::conform::run(*args),
            Self::Sim(args) => sim::run(args),
            Self::Gate(args) => gate::run(args),
            Self::Rules(args) => rules::run(args),
            Self::Report(args) => report::run(args),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "drawstring", &mut script);
                print_line(String::from_utf8_lossy(&script)).map(|()| Status::Fine)
            }
        }
    }
}

/// Runs a command's engine calls. The simulator brings its own executor, so `main` starts none.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        crate::signals::watch()?;
        work.await
    });
    // Dropping it would wait for idle threads.
    runtime.shutdown_background();
    result
}
