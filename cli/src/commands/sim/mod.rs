//! `drawstring sim`

mod arguments;
mod tables;

use std::path::Path;

use drawstring_sim::schedule::Schedule;
use drawstring_sim::{Campaign, Fidelity, OLD_LOG_HAZARDS, Record, Summary, Tally, shrink};
use serde_json::{Value, json};

pub use self::arguments::Args;
use crate::failure::{Failure, Result, Status};
use crate::output::{print_json, print_line};
use crate::terminal::{self, printable};

pub fn run(args: Args) -> Result<Status> {
    let (campaign, bar) = (args.campaign()?, terminal::progress("simulating", None));
    // The engine's warnings would be about faults that the simulator makes on purpose.
    log::set_max_level(log::LevelFilter::Off);
    if let Some(file) = &args.replay {
        drop(bar);
        return replay(file, &args);
    }
    if args.hazards {
        return tables::hazards(&args, &campaign, &bar);
    }
    if let Some(hazard) = OLD_LOG_HAZARDS.iter().find(|hazard| args.without.contains(&hazard.rule)) {
        let rule = hazard.rule;
        return Err(Failure::input(format!(
            "{rule} needs logs of version 6, which no simulated run writes; `sim --hazards --without {rule}` finds it"
        )));
    }
    if args.enumerate {
        return tables::enumerations(&args, &bar);
    }
    if args.log || args.digests {
        drop(bar);
        return print_histories(&args, &campaign);
    }
    let progress = |tally: &Tally| bar.set_message(format!("{} runs, {} commits", tally.runs, tally.commits));
    let Summary { tally, elapsed, failure } =
        if args.sweep { campaign.sweep(progress) } else { campaign.run(progress) };
    let failure = failure.map(|(seed, record)| {
        let looks_on = !args.without.is_empty() && !args.sweep && !record.shows_harm();
        let (seed, record) = looks_on.then(|| campaign.harmful_after(seed)).flatten().unwrap_or((seed, record));
        bar.set_message(format!("shrinking the run of seed {seed}"));
        (seed, record.schedule.steps.len(), shrunk(record, &args))
    });
    drop(bar);
    let seconds = elapsed.as_secs_f64();
    let mut report = json!({"exercised": tally, "unreached_marks": tally.unreached_marks(), "seconds": seconds});
    if !args.json {
        print_line(describe(&tally, seconds, &campaign, failure.is_none()))?;
    }
    if let Some((seed, length, record)) = &failure {
        let file = args.save.clone().unwrap_or_else(|| format!("drawstring-failure-{seed}.json").into());
        let saved = save(&record.schedule, &file);
        report["failure"] = json!({"seed": seed, "file": file, "findings": findings(record), "story": record.story()});
        if !args.json {
            let (broken, steps) = (findings(record)[0]["check"].clone(), record.schedule.steps.len());
            let broken = broken.as_str().unwrap_or_default();
            print_line(format_args!("\nFAILED: seed {seed} breaks {broken}. Shrunk from {length} steps to {steps}:"))?;
            print_text(&record.story())?;
        }
        saved?;
        terminal::say("saved", &format!("run it again with `drawstring sim --replay {}`", file.display()));
    }
    if args.json {
        print_json(&report)?;
    }
    let is_blind = args.all_marks && failure.is_none() && !tally.unreached_marks().is_empty();
    if is_blind {
        terminal::say("failed", "some coverage marks were never reached");
    }
    Ok(status(failure.is_some() || is_blind))
}

fn shrunk(record: Record, args: &Args) -> Record {
    match record.failure().and_then(|failure| failure.findings.first()).map(|finding| finding.check) {
        Some(check) => shrink(record, check, args.executor),
        None => record,
    }
}

fn status(has_failed: bool) -> Status {
    if has_failed { Status::Violation } else { Status::Fine }
}

fn findings(record: &Record) -> Value {
    let findings = record.failure().into_iter().flat_map(|failure| &failure.findings);
    findings.map(|finding| json!({"check": finding.check.name(), "detail": finding.detail})).collect()
}

/// A schedule's file can put any text into a story.
fn print_text(text: &str) -> Result<()> {
    text.lines().try_for_each(|line| print_line(printable(line)))
}

fn describe(tally: &Tally, seconds: f64, campaign: &Campaign, is_clean: bool) -> String {
    let Tally { runs, commits, conflicts, crashes, rollbacks, reads_checked, actions, states_checked, .. } = tally;
    let rate = |count: &u64| (*count as f64 / seconds.max(0.001)).round();
    let mut lines = vec![
        format!(
            "{runs} runs: {commits} commits, {conflicts} conflicts, {crashes} crashes, {rollbacks} rollbacks, \
             {reads_checked} reads checked"
        ),
        format!(
            "{actions} storage steps, {states_checked} states checked, {} pauses, {} unknown outcomes",
            tally.pauses, tally.unknown_outcomes
        ),
    ];
    let by_name = [
        ("services", &tally.services),
        ("faults", &tally.faults),
        ("crashed at every step", &tally.swept),
        ("limits of Hudi's protocol, which hudi isolation permits", &tally.limits),
    ];
    for (label, counts) in by_name.into_iter().filter(|(_, counts)| !counts.is_empty()) {
        let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{name} {count}")).collect();
        lines.push(format!("{label}: {}", counts.join(", ")));
    }
    let unreached = tally.unreached_marks();
    lines.push(format!("coverage marks: {} of {} reached", tally.marks.len(), tally.marks.len() + unreached.len()));
    lines.extend((is_clean && !unreached.is_empty()).then(|| format!("never reached: {}", unreached.join(", "))));
    lines.push(format!(
        "{seconds:.1} s on {} with {} thread(s): {} commits and {} steps a second",
        campaign.executor.name(),
        campaign.threads,
        rate(commits),
        rate(actions)
    ));
    lines.extend(is_clean.then(|| "No violation found.".to_owned()));
    lines.join("\n")
}

fn replay(file: &Path, args: &Args) -> Result<Status> {
    let mut schedule = read_schedule(file)?;
    let recorded = schedule.without.clone();
    if args.all_rules || !args.without.is_empty() {
        schedule.without = args.without.iter().map(ToString::to_string).collect();
    }
    let fidelity = if schedule.without == recorded && !args.loose { Fidelity::Exact } else { Fidelity::Loose };
    let record = schedule.replay(args.executor, fidelity)?;
    args.save.iter().try_for_each(|file| save(&record.schedule, file))?;
    if args.json {
        print_json(&json!({"exercised": record.tally, "findings": findings(&record), "story": record.story()}))?;
    } else {
        print_text(&if args.log { record.log() + &record.story() } else { record.story() })?;
    }
    Ok(status(record.failure().is_some()))
}

fn print_histories(args: &Args, campaign: &Campaign) -> Result<Status> {
    let mut has_failed = false;
    for (seed, record) in campaign.records() {
        has_failed |= record.failure().is_some();
        if args.log {
            print_text(&(record.log() + &record.story()))?;
        }
        let broken = record.failure().map_or(String::new(), |failure| format!(", {}", failure.findings[0]));
        print_line(format_args!("seed {seed}: history {:016x}{broken}", record.digest()))?;
    }
    Ok(status(has_failed))
}

pub fn read_schedule(file: &Path) -> Result<Schedule> {
    let text = std::fs::read_to_string(file).map_err(Failure::input);
    text.and_then(|text| Ok(Schedule::from_json(&text)?)).map_err(|failure| failure.context(file.display()))
}

fn save(schedule: &Schedule, file: &Path) -> Result<()> {
    std::fs::write(file, schedule.to_json()).map_err(|error| Failure::input(error).context(file.display()))
}

impl From<drawstring_sim::Error> for Failure {
    fn from(error: drawstring_sim::Error) -> Self {
        Self::input(error)
    }
}
