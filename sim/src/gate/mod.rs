//! Faults for any implementation. The store is served as S3 on loopback, and adapter processes work on one table in
//! it. A [`Schedule`] orders their requests and says what goes wrong, and the simulator's judge watches.
//!
//! The processes keep their own clocks and threads, so a schedule fixes the order of its steps and no more.

mod draw;
mod endpoint;
mod process;
mod protocol;
mod run;
mod serve;
mod shrink;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use serde_json::json;

pub use self::draw::Draw;
use self::endpoint::Arrival;
use self::process::Process;
use self::protocol::Reply;
use crate::schedule::{Schedule, Step};
use crate::world::Files;
use crate::{Error, Record};

const NEEDED: [&str; 3] = ["upsert", "snapshot", "copy_on_write or merge_on_read"];

enum Event {
    Request(usize, Arrival),
    /// A line from the process with this id, or the end of its output.
    Line(u32, Option<Vec<u8>>),
}

/// The place of one process, and of those that follow it when it is killed.
struct Seat {
    port: u16,
    process: Option<Process>,
}

/// An endpoint, and processes that last from one run to the next.
pub struct Gate {
    commands: Vec<String>,
    timeout: Duration,
    seats: Vec<Seat>,
    events: (Sender<Event>, Receiver<Event>),
    runtime: tokio::runtime::Runtime,
    names: Vec<String>,
    capabilities: Vec<String>,
    runs: u64,
    /// The table of the latest run.
    files: Arc<Files>,
    shortfall: Shortfall,
}

/// What a run has left untested.
#[derive(Clone, Debug, Default)]
pub struct Shortfall {
    /// What an adapter has said that it does not support, which ended the run.
    pub declined: Option<String>,
    /// The steps whose process went on to its end without making the request that they name.
    pub unreached: Vec<String>,
}

fn broken(why: impl std::fmt::Display) -> Error {
    Error::Invalid(why.to_string())
}

impl Gate {
    /// The actors of a run take `commands` in turn. One that is silent for `timeout` fails its run.
    ///
    /// # Errors
    /// If an adapter does not introduce itself as a writer.
    pub fn open(commands: Vec<String>, timeout: Duration) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build();
        let (seats, names, capabilities, files, shortfall) = Default::default();
        let (runtime, events) = (runtime.map_err(broken)?, mpsc::channel());
        let mut gate =
            Self { commands, timeout, seats, events, runtime, names, capabilities, runs: 0, files, shortfall };
        for actor in 0..gate.commands.len() {
            let hello = gate.greet(actor).map_err(|why| broken(format!("{}: {why}", gate.commands[actor])))?;
            gate.names.push(hello.name.ok_or_else(|| broken("the adapter's hello has no name"))?);
            if actor == 0 {
                gate.capabilities.clone_from(&hello.capabilities);
            }
            gate.capabilities.retain(|capability| hello.capabilities.contains(capability));
        }
        let is_claimed = |choice: &&str| choice.split(" or ").any(|it| gate.capabilities.iter().any(|own| own == it));
        match NEEDED.into_iter().find(|choice| !is_claimed(choice)) {
            Some(lacking) => Err(broken(format!("the gate needs the capability {lacking} of every adapter"))),
            None => Ok(gate),
        }
    }

    /// That of the latest run.
    pub fn shortfall(&self) -> &Shortfall {
        &self.shortfall
    }

    pub fn name(&self) -> String {
        self.names.join(" beside ")
    }

    /// What every adapter can do.
    pub fn capabilities(&self) -> &[String] {
        &self.capabilities
    }

    /// Runs a schedule on a new table. Of each step it takes as much as the processes allow.
    ///
    /// # Errors
    /// If the schedule is not one for adapters, or a process cannot be started.
    pub fn run(&mut self, schedule: &Schedule) -> Result<Record, Error> {
        for step in &schedule.steps {
            let is_known = step.actor().is_none_or(|name| schedule.setup.actors.iter().any(|it| it.name == name));
            let is_possible = match step {
                Step::Run { start, fault, .. } => {
                    start.iter().all(|it| protocol::request(it).is_some())
                        && fault.iter().all(|it| draw::FAULTS.contains(it))
                }
                Step::Background { .. } | Step::Chore { .. } => false,
                Step::Pause { .. } | Step::Wait { .. } | Step::Land { .. } => true,
            };
            if !is_known || !is_possible {
                return Err(broken(format!("the gate cannot take the step {}", json!(step))));
            }
        }
        for actor in 0..schedule.setup.actors.len() {
            self.start(actor)?;
        }
        (self.runs, self.files, self.shortfall) = (self.runs + 1, Arc::default(), Shortfall::default());
        Ok(run::Run::play(self, schedule))
    }

    /// Writes the table of the latest run into a new folder.
    pub fn save_table(&self, folder: &Path) -> std::io::Result<()> {
        let is_plain = |path: &str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        std::fs::create_dir(folder)?;
        for (path, bytes) in self.files.iter().filter(|(path, _)| is_plain(path)) {
            let path = folder.join(path);
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(path, bytes)?;
        }
        Ok(())
    }

    /// Gives a seat a process, if it has none.
    fn start(&mut self, actor: usize) -> Result<&mut Process, Error> {
        while self.seats.len() <= actor {
            let port = endpoint::listen(&self.runtime, self.seats.len(), self.events.0.clone()).map_err(broken)?;
            self.seats.push(Seat { port, process: None });
        }
        let (seat, command) = (&mut self.seats[actor], &self.commands[actor % self.commands.len()]);
        let process = seat.process.take().map_or_else(|| Process::start(command, seat.port, self.events.0.clone()), Ok);
        Ok(seat.process.insert(process.map_err(|error| broken(format!("the adapter cannot be started: {error}")))?))
    }

    fn greet(&mut self, actor: usize) -> Result<Reply, Error> {
        let process = self.start(actor)?;
        process.send(&json!({"do": "hello", "version": 1}));
        let own = process.id();
        loop {
            match self.events.1.recv_timeout(self.timeout).map_err(|_| broken("the adapter does not answer"))? {
                Event::Line(id, line) if id == own => return parse(line).map_err(broken),
                Event::Line(..) | Event::Request(..) => {}
            }
        }
    }
}

fn parse(line: Option<Vec<u8>>) -> Result<Reply, String> {
    let line = line.ok_or("the adapter has exited")?;
    serde_json::from_slice(&line).map_err(|error| format!("the adapter printed a line that is no reply: {error}"))
}
