//! One run at the gate: its steps, and its wind-down.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::endpoint::Arrival;
use super::{Gate, protocol};
use crate::check::{Check, Failure, Judge};
use crate::client::Outcome;
use crate::run::{Entry, Going, Record, Stop, What};
use crate::schedule::{Action, Fault, Operation, Point, Read, Schedule, Service, Setup, Step};
use crate::world::Request;

/// After reading the lease this often in a row, a process is taken to wait for it.
const POLLS: u32 = 3;
/// A busy machine can cost a process its heartbeat, so an operation that must succeed gets this many tries.
const TRIES: usize = 3;

#[derive(Default)]
pub(super) struct Member {
    /// Whether its process has been told of the table.
    is_introduced: bool,
    pub is_paused: bool,
    /// How often the request under way has taken each action. `None` between requests.
    pub taken: Option<BTreeMap<Action, u32>>,
    pub waiting: VecDeque<Arrival>,
    pub polls: u32,
    /// A request that fails when this operation repeats it, and how many more times.
    pub outage: Option<(String, u32)>,
    pub late: VecDeque<Request>,
    pub operation: Option<Operation>,
    pub outcome: Option<Outcome>,
}

pub(super) struct Run<'a> {
    pub gate: &'a mut Gate,
    pub setup: &'a Setup,
    pub members: Vec<Member>,
    pub judge: Judge,
    /// Who wrote the lease last.
    pub holder: Option<usize>,
    /// Rules that were broken with no wrong row so far. The run goes on, to show what harm comes of them.
    pub broken: Failure,
    steps: Vec<Step>,
    trace: Vec<Entry>,
    began: Instant,
}

impl<'a> Run<'a> {
    pub fn play(gate: &'a mut Gate, schedule: &'a Schedule) -> Record {
        let setup = &schedule.setup;
        let (members, judge) = (setup.actors.iter().map(|_| Member::default()).collect(), Judge::of_outsiders(setup));
        let (holder, broken, steps, trace) = Default::default();
        let mut run = Self { gate, setup, members, judge, holder, broken, steps, trace, began: Instant::now() };
        let going = run.introduce(0, "create");
        let going = going.and_then(|()| schedule.steps.iter().try_for_each(|step| run.take(step)));
        let going = going.and_then(|()| run.wind_down());
        run.dismiss();
        let going = match going {
            Err(Stop::Failed(mut failure)) => {
                failure.findings.retain(|finding| !run.broken.findings.contains(finding));
                failure.findings.splice(..0, run.broken.findings);
                Err(Stop::Failed(failure))
            }
            _ if !run.broken.findings.is_empty() => Err(Stop::Failed(Box::new(run.broken))),
            going => going,
        };
        let (tally, table, deleted) = run.judge.finish();
        let schedule = Schedule::new(setup.clone(), Vec::new(), run.steps);
        Record { schedule, ending: going.into(), tally, trace: run.trace, table, deleted }
    }

    pub fn table(&self) -> String {
        format!("table-{}", self.gate.runs)
    }

    pub fn note(&mut self, actor: usize, in_background: bool, what: What) {
        let at_ms = self.began.elapsed().as_millis() as i64;
        self.trace.push(Entry { step: self.steps.len(), actor, in_background, at_ms, what });
    }

    pub fn is_busy(&self, actor: usize) -> bool {
        self.members[actor].taken.is_some()
    }

    /// Records a step as it was taken, which may be less than was asked.
    fn take(&mut self, step: &Step) -> Going {
        let actor = self.setup.actors.iter().position(|it| Some(it.name.as_str()) == step.actor()).unwrap_or(0);
        let mut taken = step.clone();
        let going = match &mut taken {
            Step::Run { start: None, .. } if !self.is_busy(actor) => return Ok(()),
            Step::Run { start, through, fault, .. } => {
                if start.is_some() {
                    self.finish(&[actor], true)?;
                }
                let goal = through.take().map(|point| (point, fault.take()));
                let begun = start.clone().map_or(Ok(()), |operation| self.begin(actor, operation));
                let going = begun.and_then(|()| self.advance(actor, goal.clone(), (through, fault)));
                if let Some((point, _)) = goal.filter(|_| going.is_ok() && through.is_none()) {
                    let name = &self.setup.actors[actor].name;
                    self.gate.shortfall.unreached.push(format!("{name} never got as far as {point}"));
                }
                going
            }
            Step::Pause { .. } if !self.is_busy(actor) => return Ok(()),
            Step::Pause { millis, .. } => {
                self.judge.tally.pauses += 1;
                self.judge.pause(actor);
                self.set_paused(actor, true);
                self.pass_time(*millis)
            }
            Step::Wait { millis } => self.pass_time(*millis),
            Step::Land { .. } => {
                let Some(request) = self.members[actor].late.pop_front() else { return Ok(()) };
                self.note(actor, false, What::Lands(request.clone()));
                self.perform(actor, &request).map(drop)
            }
            Step::Background { .. } | Step::Chore { .. } => return Ok(()),
        };
        self.steps.push(taken);
        going
    }

    fn set_paused(&mut self, actor: usize, is_paused: bool) {
        if std::mem::replace(&mut self.members[actor].is_paused, is_paused) != is_paused {
            self.gate.seats[actor].process.iter().for_each(|it| it.signal(if is_paused { "STOP" } else { "CONT" }));
        }
    }

    fn send(&mut self, actor: usize, mut request: Value) -> Going {
        request["path"] = json!(format!("s3://gate/{}", self.table()));
        self.gate.start(actor).map_err(|error| Check::Progress.fails(error.to_string()))?.send(&request);
        (self.members[actor].taken, self.members[actor].polls) = (Some(BTreeMap::new()), 0);
        Ok(())
    }

    fn introduce(&mut self, actor: usize, verb: &str) -> Going {
        self.members[actor].is_introduced = true;
        let mut why = String::new();
        for _ in 0..TRIES {
            self.send(actor, protocol::introduction(verb, self.setup))?;
            self.finish(&[actor], false)?;
            let Some(Outcome::Failed(error)) = self.members[actor].outcome.take() else { return Ok(()) };
            why = error.to_string();
        }
        Err(Check::Explained.fails(format!("{} could not {verb} the table: {why}", self.setup.actors[actor].name)))
    }

    fn begin(&mut self, actor: usize, operation: Operation) -> Going {
        if !self.members[actor].is_introduced {
            self.introduce(actor, "open")?;
        }
        let Some((_, request)) = protocol::request(&operation) else { return Ok(()) };
        self.note(actor, false, What::Begins(operation.clone()));
        self.judge.invoke_outside(actor, operation.clone(), &self.gate.files);
        self.members[actor].operation = Some(operation);
        self.send(actor, request)
    }

    /// Serves one process until it ends its operation, reaches the goal, or waits for a lock that a held one has.
    /// `reached` gets the point where it stopped, and the fault that it met there.
    fn advance(
        &mut self,
        actor: usize,
        goal: Option<(Point, Option<Fault>)>,
        reached: (&mut Option<Point>, &mut Option<Fault>),
    ) -> Going {
        self.set_paused(actor, false);
        self.members[actor].polls = 0;
        let deadline = Instant::now() + self.gate.timeout;
        while self.is_busy(actor) {
            if Instant::now() > deadline {
                let (name, seconds) = (&self.setup.actors[actor].name, self.gate.timeout.as_secs());
                return Err(Check::Progress.fails(format!("{name} did not finish within {seconds} s")));
            }
            let Some(arrival) = self.members[actor].waiting.pop_front() else {
                self.receive(deadline, Some(actor))?;
                continue;
            };
            let (action, member) = (arrival.request.action(), &self.members[actor]);
            let time = member.taken.as_ref().and_then(|taken| taken.get(&action)).map_or(1, |times| times + 1);
            let point = Point { action, time };
            let is_held = |other: usize| other != actor && self.is_busy(other) && !self.members[other].is_paused;
            let is_blocked =
                member.polls >= POLLS && arrival.request.asks_for_lock() && self.holder.is_some_and(is_held);
            let is_there = goal.as_ref().is_some_and(|(goal, _)| *goal == point);
            let fault = goal.as_ref().and_then(|(_, fault)| *fault).filter(|_| is_there);
            let fault = fault.filter(|fault| arrival.request.can_suffer(*fault, self.setup));
            if is_there || is_blocked {
                (*reached.0, *reached.1) = (Some(point.clone()), fault);
                if fault.is_none() {
                    self.members[actor].waiting.push_front(arrival);
                    return Ok(());
                }
            }
            self.members[actor].taken.get_or_insert_default().insert(point.action, time);
            self.serve(actor, arrival, fault, false)?;
            if is_there {
                break;
            }
        }
        Ok(())
    }

    /// Lets these processes end what they do, and with them whoever has the lock that they wait for.
    fn finish(&mut self, actors: &[usize], are_steps: bool) -> Going {
        let mut next = None;
        let deadline = Instant::now() + self.gate.timeout * self.members.len() as u32;
        while let Some(waiting) = actors.iter().copied().find(|actor| self.is_busy(*actor)) {
            if Instant::now() > deadline {
                return Err(Check::Progress.fails("the processes wait for each other"));
            }
            let actor = next.unwrap_or(waiting);
            if are_steps {
                let name = self.setup.actors[actor].name.clone();
                self.take(&Step::Run { actor: name, start: None, through: None, fault: None })?;
            } else {
                self.advance(actor, None, (&mut None, &mut None))?;
            }
            next = self.holder.filter(|_| self.is_busy(actor));
        }
        Ok(())
    }

    fn pass_time(&mut self, millis: u64) -> Going {
        let until = Instant::now() + Duration::from_millis(millis);
        while Instant::now() < until {
            self.receive(until, None)?;
        }
        Ok(())
    }

    /// Survivors finish and the dead expire. Then a clean, a write and a read must succeed.
    fn wind_down(&mut self) -> Going {
        self.finish(&Vec::from_iter(0..self.members.len()), false)?;
        if self.judge.has_pending() {
            self.pass_time(self.setup.timing.expiry_ms())?;
        }
        let actor = self.members.iter().position(|member| member.is_introduced).unwrap_or(0);
        let write = self.judge.closing_operations().into_iter().filter(|it| matches!(it, Operation::Write(_)));
        let clean = self.gate.capabilities.iter().any(|it| it == "clean").then_some(Operation::Service(Service::Clean));
        clean
            .into_iter()
            .chain(write)
            .chain([Operation::Read(Read::Snapshot)])
            .try_for_each(|it| self.demand(actor, &it))
    }

    fn demand(&mut self, actor: usize, operation: &Operation) -> Going {
        let mut why = String::new();
        for _ in 0..TRIES {
            self.begin(actor, operation.clone())?;
            self.finish(&[actor], false)?;
            let Some(Outcome::Failed(error)) = self.members[actor].outcome.take() else { return Ok(()) };
            why = error.to_string();
            self.pass_time(self.setup.timing.expiry_ms())?;
        }
        Err(Check::Explained.fails(format!("{operation} fails, alone and with no fault: {why}")))
    }

    /// Readies the processes for the next run. Without their table, those that are still at work soon give up.
    fn dismiss(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(5);
        self.gate.runs += 1;
        for actor in 0..self.members.len() {
            self.set_paused(actor, false);
            self.members[actor].waiting.clear();
            self.members[actor].operation = None;
        }
        while (0..self.members.len()).any(|actor| self.is_busy(actor)) && Instant::now() < deadline {
            _ = self.receive(deadline, None);
        }
        for (member, seat) in self.members.iter().zip(&mut self.gate.seats) {
            seat.process.take_if(|_| member.taken.is_some());
        }
    }
}
