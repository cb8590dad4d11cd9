//! `drawstring conform`

mod adapter;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drawstring_oracle::conform::trace::{Class, Trace};
use drawstring_oracle::conform::{self, Adapter, KnownFailures, Outcome, Recipe, Results, Verdict};

use crate::failure::{Failure, Result, Status};
use crate::output::{print_json, print_line};
use crate::terminal::printable;

const CORPUS: [&str; 4] = [
    include_str!("../../../spec-traces/reader.jsonl"),
    include_str!("../../../spec-traces/writer.jsonl"),
    include_str!("../../../spec-traces/concurrent.jsonl"),
    include_str!("../../../spec-traces/typed.jsonl"),
];
/// Those that no trace needs: `strict`, and those of the stored tables.
const OTHER_CAPABILITIES: &str =
    "strict select filter version_9 nested widened_column merge_rules virtual_keys dropped_partition_columns";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The command that starts an adapter, or `drawstring` for this program's own; may be repeated
    #[arg(long, value_name = "COMMAND", required = true)]
    adapter: Vec<String>,
    /// Files of traces, or from the built-in corpus: ids, starts of ids, or rules such as F3 [default: the corpus]
    #[arg(value_name = "TRACE")]
    traces: Vec<String>,
    /// Run this many fresh traces instead, and shrink each one that fails
    #[arg(long, value_name = "N", conflicts_with_all = ["traces", "known_failures"])]
    random: Option<u64>,
    /// The seed of the first fresh trace
    #[arg(long, requires = "random")]
    seed: Option<u64>,
    /// Shrink this many of the stored traces that write and fail
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "random")]
    shrink: usize,
    /// The ids of traces that are expected to fail; one that passes is then an error too
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,
    /// How long an adapter may take over one request
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u32,
    /// Keep each adapter's tables in a numbered folder below this one
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a matrix of traces and adapters
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write reader traces as plain tables, each with a file of expected rows
    Export {
        /// Where to write them
        folder: PathBuf,
        /// As for `conform`
        #[arg(value_name = "TRACE")]
        traces: Vec<String>,
    },
    /// Write the corpus, as spec-traces/ holds it
    Generate {
        /// Where to write it
        folder: PathBuf,
    },
    /// Speak the adapter protocol on standard input and output
    #[command(hide = true)]
    Adapter {
        /// `strict`, or `hudi` to permit the limits of Hudi's protocol
        #[arg(long, default_value = "strict")]
        isolation: String,
    },
}

pub fn run(mut args: Args) -> Result<Status> {
    match args.command.take() {
        None => return run_adapters(&args),
        Some(Command::Adapter { isolation }) => crate::commands::block_on(async {
            Ok(adapter::serve(isolation, Box::new(drawstring::env::Env::connect)).await?)
        })?,
        Some(Command::Generate { folder }) => {
            std::fs::create_dir_all(&folder)?;
            conform::corpus_files().iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
        }
        Some(Command::Export { folder, traces }) => {
            let readers: Vec<Trace> =
                select(&traces)?.into_iter().filter(|trace| trace.class == Class::Reader).collect();
            readers.iter().try_for_each(|trace| conform::export(trace, &folder)).map_err(Failure::input)?;
            print_line(format_args!("Wrote {} tables to {}", readers.len(), folder.display()))?;
        }
    }
    Ok(Status::Fine)
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| Failure::input(error).context(path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).map_err(|error| Failure::input(error).context(path.display()))
}

fn select(names: &[String]) -> Result<Vec<Trace>> {
    let corpus = Trace::parse_all(&CORPUS.concat()).map_err(Failure::input)?;
    let mut traces = if names.is_empty() { corpus.clone() } else { Vec::new() };
    for name in names {
        let found: Vec<Trace> = if Path::new(name).is_file() {
            Trace::parse_all(&read(name.as_ref())?).map_err(|why| Failure::input(why).context(name))?
        } else {
            corpus.iter().filter(|trace| trace.id.starts_with(name) || trace.rules.contains(name)).cloned().collect()
        };
        if found.is_empty() {
            return Err(Failure::input(format!("{name} is not a file of traces, nor an id or a rule of the corpus")));
        }
        for trace in found {
            match traces.iter().find(|known| known.id == trace.id) {
                None => traces.push(trace),
                Some(known) if *known == trace => {}
                Some(_) => return Err(Failure::input(format!("two different traces have the id {}", trace.id))),
            }
        }
    }
    Ok(traces)
}

/// What the shell runs for `--adapter`.
pub fn command_line(command: &str) -> Result<String> {
    let own = || {
        std::env::current_exe()
            .map(|path| format!("'{}' conform adapter", path.to_string_lossy().replace('\'', r"'\''")))
    };
    Ok(if command == "drawstring" { own()? } else { command.to_owned() })
}

fn start(command: &str, args: &Args) -> Result<Adapter> {
    let line = command_line(command)?;
    Adapter::start(&line, Duration::from_secs(args.timeout.into())).map_err(|why| Failure::input(why).context(command))
}

fn run_adapters(args: &Args) -> Result<Status> {
    let known = args
        .known_failures
        .as_deref()
        .map(read)
        .transpose()?
        .map(|text| KnownFailures::parse(&text))
        .unwrap_or_default();
    let cases: Vec<(Trace, Option<Recipe>)> = match args.random {
        None => select(&args.traces)?.into_iter().map(|trace| (trace, None)).collect(),
        Some(count) => fresh_traces(count, args.seed),
    };
    let (mut all, mut status) = (Vec::new(), Status::Fine);
    for (number, command) in args.adapter.iter().enumerate() {
        let mut adapter = start(command, args)?;
        refuse_unknown_capability(&adapter, &cases)?;
        let mut results = Results { adapter: adapter.name().to_owned(), outcomes: Vec::new() };
        let kept = args.keep.as_ref().map(|folder| folder.join((number + 1).to_string()));
        kept.iter().try_for_each(std::fs::create_dir_all)?;
        let mut shrinks_left = args.shrink;
        for (trace, recipe) in &cases {
            let temporary = tempfile::Builder::new().prefix("drawstring-conform-").tempdir()?;
            let mut outcome = run_in(&mut adapter, trace, kept.as_deref().unwrap_or(temporary.path()))?;
            let is_surprise = known.is_surprised_by(&results.adapter, &outcome);
            if is_surprise && outcome.verdict == Verdict::Fail {
                let stored = || Recipe::of(trace).filter(|_| shrinks_left > 0).inspect(|_| shrinks_left -= 1);
                let recipe = recipe.clone().or_else(stored);
                outcome.minimal = recipe.map(|recipe| shrink(&mut adapter, recipe, &outcome));
            }
            if is_surprise {
                status = Status::Violation;
            }
            if !args.json {
                print_outcome(&outcome, is_surprise)?;
                if is_surprise && outcome.verdict == Verdict::Fail {
                    let table = kept.clone().unwrap_or_else(|| temporary.keep()).join(&trace.id);
                    let rules = Vec::from_iter(trace.rules.clone()).join(", ");
                    print_line(format_args!("      {}", printable(&trace.about())))?;
                    print_line(format_args!("      tests the rules {rules}; its table is {}", table.display()))?;
                }
            }
            results.outcomes.push(outcome);
        }
        if !args.json {
            print_line(printable(&results.to_string()))?;
        }
        if results.count(Verdict::Unsupported) == cases.len() {
            log::warn!("{} ran none of the traces", printable(&results.adapter));
            status = Status::Violation;
        }
        all.push(results);
    }
    args.junit.iter().try_for_each(|path| write(path, &conform::junit(&all)))?;
    args.html.iter().try_for_each(|path| write(path, &conform::html(&all)))?;
    if args.json {
        print_json(&all)?;
    }
    Ok(status)
}

fn shrink(adapter: &mut Adapter, recipe: Recipe, failure: &Outcome) -> Trace {
    recipe.shrink(&failure.id, |trace| {
        let smaller = tempfile::tempdir().map(|folder| run_in(adapter, trace, folder.path()));
        let is_alike = |it: Outcome| it.verdict == Verdict::Fail && it.symptom() == failure.symptom();
        smaller.is_ok_and(|smaller| smaller.is_ok_and(is_alike))
    })
}

/// Each id holds its seed, so `--random 1 --seed S` makes that trace again.
fn fresh_traces(count: u64, seed: Option<u64>) -> Vec<(Trace, Option<Recipe>)> {
    let first = seed.unwrap_or_else(|| chrono::Utc::now().timestamp_millis().unsigned_abs());
    let case = |seed: u64| {
        let recipe = Recipe::random(Class::ALL[(seed % 3) as usize], seed);
        (recipe.trace(format!("random-{seed}")), Some(recipe))
    };
    (0..count).map(|offset| case(first.wrapping_add(offset))).collect()
}

/// A misspelt capability would leave its traces out, and the run green.
fn refuse_unknown_capability(adapter: &Adapter, cases: &[(Trace, Option<Recipe>)]) -> Result<()> {
    let needed = cases.iter().flat_map(|(trace, _)| &trace.needs).map(String::as_str);
    let known: BTreeSet<_> =
        adapter::CAPABILITIES.split(' ').chain(OTHER_CAPABILITIES.split(' ')).chain(needed).collect();
    adapter.capabilities().iter().find(|name| !known.contains(name.as_str())).map_or(Ok(()), |name| {
        let known = Vec::from_iter(known).join(", ");
        Err(Failure::input(format!("the adapter claims {name:?}, which is none of the capabilities {known}")))
    })
}

fn run_in(adapter: &mut Adapter, trace: &Trace, folder: &Path) -> Result<Outcome> {
    conform::run(adapter, trace, folder).map_err(Failure::input)
}

fn print_outcome(outcome: &Outcome, is_surprise: bool) -> Result<()> {
    let label = match (outcome.verdict, is_surprise) {
        (Verdict::Fail, true) => "FAIL",
        (Verdict::Fail, false) => "known",
        (_, true) => "NO LONGER FAILS",
        (Verdict::Limit, false) => "limit",
        (Verdict::Pass | Verdict::Unsupported, false) => return Ok(()),
    };
    print_line(format_args!("{label:<5} {} {}", outcome.id, printable(&outcome.detail)))?;
    outcome.minimal.iter().try_for_each(|trace| {
        print_line(format_args!("      shrunk to this trace, which runs as a file:\n{}", serde_json::json!(trace)))
    })
}
