//! The `drawstring` command: arguments, input files and output. Table logic lives in the engine.

mod commands;
mod failure;
mod input;
mod output;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_STATUSES: &str = "Exit status: 0 fine; 1 a violation was found; 2 bad usage or input; \
    3 conflict, safe to retry; 4 storage error or damaged table; 5 the commit's outcome is unknown.";

/// Reads, writes, maintains and checks Apache Hudi tables.
#[derive(Parser)]
#[command(name = "drawstring", version, after_help = EXIT_STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    /// Print no progress and no warnings
    #[arg(long, short, global = true, display_order = 900)]
    quiet: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    terminal::start_logging(arguments.quiet);
    match arguments.command.run() {
        Ok(status) => status.into(),
        Err(failure) => failure.report().into(),
    }
}
