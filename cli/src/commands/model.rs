//! `drawstring model`

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use drawstring_model::{Invariant, tla};
use drawstring_search::{Outcome, Scope, Size, search};
use drawstring_sim::Refutation;

use crate::failure::{Result, Status};
use crate::output::print_line;

#[derive(clap::Args)]
pub struct Args {
    /// Search a write or a fault less: seconds instead of minutes
    #[arg(long)]
    small: bool,
    /// Switch one safety rule off, and print the shortest run that then goes wrong
    #[arg(long, value_name = "RULE", value_parser = modelled_rule, group = "mode")]
    without: Option<Refutation>,
    /// Switch each modelled rule off in turn; fail if one is not needed
    #[arg(long, group = "mode")]
    each_rule: bool,
    /// Reproduce the 12 verdicts of the TLA+ analysis of Hudi's copy-on-write protocol
    #[arg(long, group = "mode")]
    tla: bool,
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
}

fn modelled_rule(name: &str) -> Result<Refutation, String> {
    let names = || Refutation::all().map(|it| it.rule.name()).collect::<Vec<_>>().join(", ");
    name.parse().ok().and_then(Refutation::of).ok_or_else(|| format!("the model has no such rule; it has {}", names()))
}

pub fn run(args: Args) -> Result<Status> {
    let is_fine = match &args.without {
        Some(refutation) => show(&refutation.search(), args.json)?,
        None if args.each_rule => each_rule(args.json)?,
        None if args.tla => tla_verdicts(&args)?,
        None => every_scope(&args)?,
    };
    Ok(if is_fine { Status::Fine } else { Status::Violation })
}

fn every_scope(args: &Args) -> Result<bool> {
    let scopes = Scope::all(if args.small { Size::Small } else { Size::Full });
    if !args.json {
        print_line(format_args!(
            "{} scopes, each with 2 writers, 2 services, 2 keys and rollback, on the kernel that ships",
            scopes.len()
        ))?;
    }
    let (next, (sender, outcomes)) = (AtomicUsize::new(0), mpsc::channel());
    let (mut states, mut is_fine) = (0, true);
    std::thread::scope(|threads| -> Result<()> {
        for sender in vec![sender; std::thread::available_parallelism().map_or(1, NonZero::get)] {
            let unsearched = std::iter::from_fn(|| scopes.get(next.fetch_add(1, Ordering::Relaxed)));
            threads.spawn(move || unsearched.map(search).try_for_each(|outcome| sender.send(outcome)));
        }
        for outcome in outcomes {
            states += outcome.states;
            is_fine &= show(&outcome, args.json)?;
        }
        Ok(())
    })?;
    if is_fine && !args.json {
        let invariants = Invariant::ALL.map(Invariant::name).join(", ");
        print_line(format_args!("In all {states} states pending work can finish, and these hold: {invariants}"))?;
    }
    Ok(is_fine)
}

/// Prints an outcome, and tells whether it is clean.
fn show(outcome: &Outcome, json: bool) -> Result<bool> {
    let is_clean = outcome.counterexample.is_none();
    if json {
        return print_json_line(outcome).map(|()| is_clean);
    }
    print_line(format_args!(
        "{:<8} {:>9} states  {}",
        if is_clean { "holds" } else { "BROKEN" },
        outcome.states,
        outcome.scope
    ))?;
    if let Some(found) = &outcome.counterexample {
        for (index, step) in found.steps.iter().enumerate() {
            print_line(format_args!("{:>4}. {step}", index + 1))?;
        }
        found.violations.iter().try_for_each(|violation| print_line(format_args!("{violation}")))?;
        if found.violations.is_empty() {
            print_line(format_args!("Pending work can never finish."))?;
        }
    }
    Ok(is_clean)
}

fn print_json_line(value: &impl serde::Serialize) -> Result<()> {
    print_line(format_args!("{}", serde_json::json!(value)))
}

fn each_rule(json: bool) -> Result<bool> {
    let mut is_fine = true;
    for refutation in Refutation::all() {
        let (rule, outcome) = (refutation.rule, refutation.search());
        is_fine &= outcome.counterexample.is_some();
        match &outcome.counterexample {
            _ if json => print_json_line(&serde_json::json!({"rule": rule.name(), "outcome": outcome}))?,
            None => print_line(format_args!("{:<38} NOT NEEDED in {}", rule.name(), outcome.scope))?,
            Some(found) => {
                let broken: Vec<&str> = found.violations.iter().map(|violation| violation.invariant.name()).collect();
                print_line(format_args!("{:<38} {:>2} steps  {}", rule.name(), found.steps.len(), broken.join(", ")))?;
            }
        }
    }
    Ok(is_fine)
}

fn tla_verdicts(args: &Args) -> Result<bool> {
    let row =
        |cells: [&str; 7]| print_line(format_args!("{}", cells.map(|cell| format!("{cell:<15}")).concat().trim_end()));
    if !args.json {
        row(["monotonic", "locking", "key check", "put-if-absent", "salt", "states", "ConsistentRead"])?;
    }
    let mut is_fine = true;
    for (switches, holds) in tla::configurations() {
        let verdict = tla::verdict(switches, if args.small { 2 } else { 3 });
        is_fine &= verdict.holds == holds;
        if args.json {
            print_json_line(&verdict)?;
            continue;
        }
        let tla::Switches { monotonic_times, locking, key_conflict_check, put_if_absent, salt } = switches;
        let [times, check, put, salt] =
            [monotonic_times, key_conflict_check, put_if_absent, salt].map(|on| if on { "yes" } else { "no" });
        let (locking, states) = (format!("{locking:?}").to_lowercase(), verdict.states.to_string());
        let surprise = if verdict.holds == holds { "" } else { ", UNEXPECTEDLY" };
        let holds = format!("{}{surprise}", if verdict.holds { "holds" } else { "violated" });
        row([times, &locking, check, put, salt, &states, &holds])?;
    }
    Ok(is_fine)
}
