//! A run in plain words.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use drawstring_model::stored::Table;

use crate::run::{Ending, Record, What};
use crate::schedule::{Chore, Fault, Step};

/// Short names for what is too long to read: `t1`, `t2` for instant times in order, and `g1`, `g2` for file ids.
#[derive(Default)]
pub(super) struct Nicknames(Vec<(String, String)>);

impl Nicknames {
    pub fn of(record: &Record) -> Self {
        let paths = record.trace.iter().filter_map(|entry| entry.what.request()?.path());
        let numbers = paths.flat_map(|path| path.split(|c: char| !c.is_ascii_digit()));
        let times: BTreeSet<&str> = numbers.filter(|digits| digits.len() == 17 && digits.starts_with('2')).collect();
        let times = times.into_iter().zip(1..).map(|(time, number)| (time.to_owned(), format!("t{number}")));
        let ids = file_ids(&record.table).into_iter().zip(1..).map(|(id, number)| (id, format!("g{number}")));
        let mut names: Vec<_> = times.chain(ids).collect();
        names.sort_by_key(|(long, _)| std::cmp::Reverse(long.len()));
        Self(names)
    }

    pub fn apply(&self, text: impl ToString) -> String {
        self.0.iter().fold(text.to_string(), |text, (long, short)| text.replace(long, short))
    }
}

/// In the order in which they were first written.
fn file_ids(table: &Table) -> Vec<String> {
    let mut first_written = BTreeMap::new();
    for name in table.files.keys() {
        first_written.entry(name.group.id.to_string()).or_insert(name.time);
    }
    let by_time: BTreeSet<_> = first_written.into_iter().map(|(id, time)| (time, id)).collect();
    by_time.into_iter().map(|(_, id)| id).collect()
}

/// One step, told.
pub(super) struct Line {
    pub actor: Option<String>,
    /// A sentence without its subject, if there is an actor.
    pub text: String,
    pub is_fault: bool,
}

impl Record {
    /// The setup, the steps and what went wrong.
    pub fn story(&self) -> String {
        let names = Nicknames::of(self);
        let mut story = format!("Table: {}.\n", self.schedule.setup);
        if !self.schedule.without.is_empty() {
            _ = writeln!(story, "Rules off: {}.", self.schedule.without.join(", "));
        }
        for (number, Line { actor, text, .. }) in (1..).zip(self.lines()) {
            _ = writeln!(
                story,
                "{number:>3}. {}{}",
                actor.map_or(String::new(), |actor| actor + " "),
                names.apply(text)
            );
        }
        self.verdicts().into_iter().for_each(|verdict| _ = writeln!(story, "{}", names.apply(verdict)));
        story
    }

    /// Every request and reply to a client, one a line.
    pub fn log(&self) -> String {
        let (names, mut log) = (Nicknames::of(self), String::new());
        for entry in &self.trace {
            let what = match &entry.what {
                What::Begins(operation) => format!("begins {operation}"),
                What::Acts(request, None) => format!("  {request}"),
                What::Acts(request, Some(fault)) => format!("  {request}: {fault}"),
                What::Lands(request) => format!("  {request} lands"),
                What::Ends(outcome) => outcome.to_string(),
            };
            let (actor, lane) =
                (&self.schedule.setup.actors[entry.actor].name, if entry.in_background { '*' } else { ' ' });
            _ = writeln!(log, "{:>3} {:>7} ms {actor:>9}{lane} {}", entry.step + 1, entry.at_ms, names.apply(what));
        }
        log
    }

    pub(super) fn verdicts(&self) -> Vec<String> {
        match &self.ending {
            Ending::Failed(failure) => failure.findings.iter().map(ToString::to_string).collect(),
            Ending::Limit(name) => {
                vec![format!("This is {name}, a limit of Hudi's protocol that hudi isolation permits.")]
            }
            Ending::Clean => vec!["No check failed.".to_owned()],
            Ending::Astray(_) | Ending::Seen => Vec::new(),
        }
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let line = |(index, step): (usize, &Step)| Line {
            actor: step.actor().map(str::to_owned),
            text: self.tell(index, step),
            is_fault: !matches!(
                step,
                Step::Run { fault: None, .. } | Step::Background { fault: None, .. } | Step::Wait { .. }
            ),
        };
        let mut lines: Vec<Line> = self.schedule.steps.iter().enumerate().map(line).collect();
        if self.failure().is_some() {
            lines.extend(self.wind_down());
        }
        lines
    }

    fn tell(&self, index: usize, step: &Step) -> String {
        let mut entries = self.trace.iter().filter(|entry| entry.step == index);
        match step {
            Step::Run { start, through, fault, .. } => {
                let opening = start.as_ref().map_or("goes on".to_owned(), |operation| format!("begins {operation}"));
                let mut clauses = vec![opening];
                clauses.extend(through.as_ref().map(|point| match fault {
                    Some(fault) => suffering(*fault, point),
                    None => format!("gets as far as {point}"),
                }));
                clauses.extend(entries.find_map(|entry| entry.what.outcome()).map(ToString::to_string));
                clauses.join(", and ") + "."
            }
            Step::Background { action, fault: None, .. } => format!("is {action} in the background."),
            Step::Background { action, fault: Some(fault), .. } => {
                format!("{} in the background.", suffering(*fault, action))
            }
            Step::Pause { millis, .. } => format!("freezes, and {} s pass.", *millis as f64 / 1000.0),
            Step::Wait { millis } => format!("{} s pass.", *millis as f64 / 1000.0),
            Step::Chore { chore: Chore::Litter } => {
                "Somebody leaves notes and a copy in the table's folder.".to_owned()
            }
            Step::Chore { chore: Chore::Move } => "Every process is killed, and the table is moved.".to_owned(),
            Step::Chore { chore: Chore::Prune } => "Every process is killed, and the history is deleted.".to_owned(),
            Step::Land { .. } => {
                let path = entries.find_map(|entry| entry.what.request()?.path()).unwrap_or_default();
                format!("has a delayed put of {path} land.")
            }
        }
    }

    /// What ran after the last decision, up to the failure.
    fn wind_down(&self) -> Vec<Line> {
        let entries: Vec<_> = self.trace.iter().filter(|entry| entry.step >= self.schedule.steps.len()).collect();
        let told = entries.iter().enumerate().filter_map(|(index, entry)| {
            let text = match &entry.what {
                What::Begins(operation) => format!("begins {operation}, now that all else has ended."),
                What::Ends(outcome) => format!("goes on, and {outcome}."),
                What::Acts(request, _) if index + 1 == entries.len() => format!("gets as far as {}.", request.action()),
                What::Acts(..) | What::Lands(_) => return None,
            };
            Some(Line { actor: Some(self.schedule.setup.actors[entry.actor].name.clone()), text, is_fault: false })
        });
        told.collect()
    }
}

fn suffering(fault: Fault, action: impl std::fmt::Display) -> String {
    match fault {
        Fault::Crash => format!("dies just before {action}"),
        Fault::Error => format!("gets an error when {action}"),
        Fault::LostReply => format!("succeeds in {action} but is told that it failed"),
        Fault::LatePut => format!("times out when {action}, with the request still under way"),
        Fault::TornFile => format!("dies halfway through {action}"),
        Fault::DuplicateTask => format!("has a task run twice when {action}"),
        Fault::FullDisk => format!("finds the disk full when {action}"),
        Fault::Corruption => format!("gets damaged bytes when {action}"),
    }
}
