//! `drawstring gate`

use std::path::PathBuf;

use crate::failure::{Result, Status};

#[derive(clap::Args)]
pub struct Args {
    /// The command that starts an adapter, or `drawstring` for this program's own; if repeated, processes take them in turn
    #[arg(long, value_name = "COMMAND", required = true)]
    adapter: Vec<String>,
    /// How many schedules to run
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The seed of the first
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Begin no schedule after this long
    #[arg(long = "for", value_name = "SECONDS")]
    seconds: Option<u64>,
    /// Run this saved schedule instead; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "seed", "processes", "rounds", "lease"])]
    replay: Vec<PathBuf>,
    /// How many processes share a table
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(2..=16))]
    processes: u8,
    /// How many races a schedule has
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The length of the lock's lease, which a pause outlasts. Hudi takes no less than 10
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..=3600))]
    lease: u32,
    /// How long to shrink each failure
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    shrink: u64,
    /// How long an adapter may take over one step
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    /// Where each failure's schedule, page, requests and table go
    #[arg(long, value_name = "FOLDER", default_value = "drawstring-gate")]
    save: PathBuf,
    /// Save the runs that do not fail, too
    #[arg(long)]
    save_all: bool,
}

#[cfg(not(all(feature = "gate", unix)))]
pub fn run(_: Args) -> Result<Status> {
    Err(crate::failure::Failure::input("this build has no gate: install it with `--features gate`, on Unix"))
}

#[cfg(all(feature = "gate", unix))]
pub fn run(args: Args) -> Result<Status> {
    campaign::run(&args)
}

#[cfg(all(feature = "gate", unix))]
mod campaign {
    use std::path::Path;
    use std::time::{Duration, Instant};

    use drawstring_sim::gate::{Draw, Gate, Shortfall};
    use drawstring_sim::{Ending, Record, Tally};

    use super::{Args, Result, Status};
    use crate::commands::sim::read_schedule;
    use crate::failure::Failure;
    use crate::output::print_line;
    use crate::terminal::printable;

    pub fn run(args: &Args) -> Result<Status> {
        let named = |path: &std::path::PathBuf| {
            Ok((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), read_schedule(path)?))
        };
        let saved = args.replay.iter().map(named).collect::<Result<Vec<_>>>()?;
        let commands = args.adapter.iter().map(|it| crate::conform::command_line(it)).collect::<Result<_>>()?;
        let mut gate = Gate::open(commands, Duration::from_secs(args.timeout.into()))?;
        let capabilities = gate.capabilities().to_vec();
        let draw = Draw { processes: args.processes, rounds: args.rounds, lease_seconds: args.lease, capabilities };
        let seeds = (0..if saved.is_empty() { args.seeds } else { 0 }).map(|offset| args.seed.wrapping_add(offset));
        let (began, mut tally, mut failures, mut has_run) = (Instant::now(), Tally::default(), 0, false);
        for (name, schedule) in saved.into_iter().chain(seeds.map(|it| (format!("seed-{it}"), draw.schedule(it)))) {
            let mut record = gate.run(&schedule)?;
            tally += &record.tally;
            let Shortfall { declined, unreached } = gate.shortfall().clone();
            has_run |= declined.is_none();
            let folder = args.save.join(&name);
            if record.failure().is_some() || args.save_all {
                save(&gate, &record, &folder)?;
            }
            match &record.ending {
                Ending::Failed(_) => {
                    failures += 1;
                    let mut saving = Ok(());
                    let keep = |gate: &Gate, smaller: &Record| saving = save(gate, smaller, &folder);
                    record = gate.shrink(record, Duration::from_secs(args.shrink), keep)?;
                    saving?;
                    let harm = if record.shows_harm() { "wrong rows" } else { "no wrong row" };
                    print_line(format_args!("FAIL  {name}, with {harm}; saved in {}", folder.display()))?;
                    record
                        .story()
                        .lines()
                        .try_for_each(|line| print_line(format_args!("      {}", printable(line))))?;
                }
                Ending::Limit(limit) => print_line(format_args!("limit {name} {limit}"))?,
                _ => match declined {
                    Some(what) => print_line(format_args!("unsupported {name} {}", printable(&what)))?,
                    // A seed only guesses at the requests.
                    None if args.replay.is_empty() || unreached.is_empty() => print_line(format_args!("pass  {name}"))?,
                    None => print_line(format_args!("pass  {name}, but {}", printable(&unreached.join(", and "))))?,
                },
            }
            if args.seconds.is_some_and(|most| began.elapsed().as_secs() >= most) {
                break;
            }
        }
        let Tally { runs, actions, commits, conflicts, crashes, pauses, reads_checked, .. } = tally;
        let (limits, faults) = (tally.limits.values().sum::<u64>(), tally.faults.values().sum::<u64>() - crashes);
        print_line(format_args!(
            "{}: {runs} schedules in {} s, {failures} failed, {limits} met a limit; {actions} requests, {commits} commits, \
             {conflicts} conflicts, {reads_checked} reads, {crashes} kills, {pauses} pauses, {faults} other faults",
            printable(&gate.name()),
            began.elapsed().as_secs(),
        ))?;
        Ok(if failures == 0 && has_run { Status::Fine } else { Status::Violation })
    }

    fn save(gate: &Gate, record: &Record, folder: &Path) -> Result<()> {
        let whole = || {
            std::fs::create_dir_all(folder)?;
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            std::fs::write(folder.join(format!("{name}.json")), record.schedule.to_json())?;
            std::fs::write(folder.join("report.html"), record.page())?;
            std::fs::write(folder.join("requests.log"), record.story() + &record.log())?;
            if folder.join("table").exists() {
                std::fs::remove_dir_all(folder.join("table"))?;
            }
            gate.save_table(&folder.join("table"))
        };
        whole().map_err(|error| Failure::input(error).context(folder.display()))
    }
}
