//! The `drawstring` command: arguments, input files and output. Table logic lives in the engine.

mod commands;
mod conform;
mod failure;
mod memory;
mod output;
mod signals;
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
    hush_decoder_panics();
    arguments.command.run().unwrap_or_else(failure::Failure::report).into()
}

/// Arrow's and Parquet's decoders panic on some damaged files. Their callers turn that into an error naming the file.
fn hush_decoder_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let folders = panic.location().map(|location| location.file().split(['/', '\\']));
        let is_decoder = |folder: &str| ["parquet-", "arrow-ipc-", "bytes-"].iter().any(|it| folder.starts_with(it));
        if !folders.is_some_and(|mut folders| folders.any(is_decoder)) {
            report(panic);
        }
    }));
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn undescribed(command: &clap::Command) -> Vec<String> {
        let mut found: Vec<_> = command.get_subcommands().flat_map(undescribed).collect();
        for argument in command.get_arguments().filter(|it| !it.is_hide_set()) {
            let name = format!("{} {}", command.get_name(), argument.get_id());
            if argument.get_help().is_none_or(|help| help.to_string().starts_with('[')) {
                found.push(name.clone());
            }
            // A shell's name describes itself.
            let has_values = argument.get_action().takes_values() && argument.get_id() != "shell";
            let bare = argument.get_possible_values().into_iter().filter(|it| has_values && it.get_help().is_none());
            found.extend(bare.map(|value| format!("{name} {}", value.get_name())));
        }
        found
    }

    #[test]
    fn every_flag_and_value_has_a_description() {
        assert_eq!(undescribed(&super::Arguments::command()), [""; 0]);
    }
}
