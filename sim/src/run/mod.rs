//! One run: the moves that a scheduler can make, and the record of those it made.

mod chores;
mod damage;
mod faults;
mod record;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use drawstring_model::meaning::Query;
use drawstring_model::stored;

pub use self::record::{Ending, Record, Tally};
pub(crate) use self::record::{Entry, What};
pub use self::replay::Fidelity;
use crate::Executor;
use crate::Rule;
use crate::check::{Change, Check, Failure, Judge};
use crate::client::{Client, Job, Outcome};
use crate::schedule::{Action, Fault, Index, Operation, Point, Schedule, Service, Setup, Step};
use crate::world::path::{self, Kind};
use crate::world::{EPOCH_MS, Files, Gate, GatedHBase, Lane, Reply, Request, Response, Shared, World};

/// How many actions an operation may take alone, or background tasks may take while the clock stands still.
const BUDGET: u32 = 20_000;

/// Why a run ends early.
#[derive(Debug)]
pub(crate) enum Stop {
    Failed(Box<Failure>),
    /// It reached a limit of Hudi's protocol that its isolation level permits.
    Limit(&'static str),
    /// A replay could not follow its schedule.
    Astray(String),
    /// An enumeration has been here before.
    Seen,
}

pub(crate) type Going<T = ()> = Result<T, Stop>;

struct Member {
    client: Client,
    deaths: u64,
    is_paused: bool,
    /// How often the operation under way has taken each action. `None` between operations.
    taken: Option<BTreeMap<Action, u32>>,
    /// Puts that reported failure and may still land, each with the turn at the lock in which it was made.
    late: Vec<(Request, Option<u64>)>,
}

pub(crate) struct Run {
    pub setup: Setup,
    executor: Executor,
    without: Vec<Rule>,
    world: Shared<World>,
    files: Files,
    /// The actors, then the operator, who creates the table and reads it from outside the schedule.
    members: Vec<Member>,
    judge: Judge,
    steps: Vec<Step>,
    /// Whether moves are still decisions. Those of the wind-down follow from the ones before.
    is_deciding: bool,
    trace: Vec<Entry>,
    /// When background tasks last caught up with the clock.
    caught_up_ms: i64,
    /// How many more puts find the disk full.
    full_for: u32,
    /// Whether a put has reached HBase late. Hudi may then be misled, though the engine must not be.
    has_late_entries: bool,
}

impl Run {
    /// Creates a table, lets `scheduler` make its moves, winds down, and tells what happened.
    pub fn play(
        executor: Executor,
        setup: &Setup,
        without: &[Rule],
        scheduler: impl AsyncFnOnce(&mut Self) -> Going + Send,
    ) -> Record {
        executor.block_on(setup.entropy, async move || {
            let mut run = Self::new(executor, setup.clone(), without);
            let whole = async {
                run.create_table().await?;
                scheduler(&mut run).await?;
                run.wind_down().await
            };
            let going = whole.await;
            let ending = run.judge.raise_deferred(going).into();
            run.members.iter().for_each(|member| member.client.process.kill());
            let without = without.iter().map(ToString::to_string).collect();
            let (mut tally, table, deleted) = run.judge.finish();
            tally.marks = run.world.get().marks.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect();
            Record {
                schedule: Schedule::new(run.setup, without, run.steps),
                ending,
                tally,
                trace: run.trace,
                table,
                deleted,
            }
        })
    }

    fn new(executor: Executor, setup: Setup, without: &[Rule]) -> Self {
        let world = World::new();
        let member = |actor| Member {
            client: Client::new(&world, executor, &setup, without, actor, 0),
            deaths: 0,
            is_paused: false,
            taken: None,
            late: Vec::new(),
        };
        Self {
            members: (0..=setup.actors.len()).map(member).collect(),
            files: Files::new(setup.page_size.map(usize::from)),
            judge: Judge::new(&setup),
            steps: Vec::new(),
            is_deciding: true,
            trace: Vec::new(),
            caught_up_ms: EPOCH_MS,
            full_for: 0,
            has_late_entries: false,
            setup,
            executor,
            without: without.to_vec(),
            world,
        }
    }

    pub fn actors(&self) -> std::ops::Range<usize> {
        0..self.setup.actors.len()
    }

    pub fn is_busy(&self, actor: usize) -> bool {
        self.members[actor].taken.is_some()
    }

    pub fn is_in_lock(&self, actor: usize) -> bool {
        self.members[actor].client.process.believes_it_has_the_lock()
    }

    pub fn has_late_put(&self, actor: usize) -> bool {
        !self.members[actor].late.is_empty()
    }

    /// How many writes have committed.
    pub fn writes(&self) -> u64 {
        self.judge.tally.commits
    }

    pub fn overtakers(&self) -> Vec<u8> {
        self.judge.overtakers()
    }

    pub fn has_work_for(&self, service: Service) -> bool {
        self.judge.has_work_for(service)
    }

    pub fn pending(&self) -> impl Iterator<Item = stored::Action> {
        self.judge.pending()
    }

    pub fn is_at_rest(&self) -> bool {
        self.actors().all(|actor| !self.is_busy(actor))
    }

    pub fn keep_fingerprint(&self) {
        self.members.iter().for_each(|member| member.client.process.keep_fingerprint());
    }

    /// Two runs that agree on this go on alike, since a process is a function of what it has been shown.
    pub fn fingerprint(&self) -> u64 {
        let processes: Vec<_> = self.members.iter().map(|member| member.client.process.fingerprint()).collect();
        let world = self.world.get();
        let timers: BTreeSet<_> = world.gates.iter().map(|gate| (gate.actor, gate.request.wakes_at())).collect();
        BuildHasherDefault::<DefaultHasher>::new().hash_one((
            processes,
            timers,
            &self.files,
            world.now_ms,
            world.os_lock,
        ))
    }

    /// Looks at the request that a lane would make next, if it can move.
    pub fn peek<T>(&self, actor: usize, lane: Lane, look: impl FnOnce(&Request) -> T) -> Option<T> {
        let world = self.world.get();
        Some(look(&world.gates[world.next_gate(actor, lane, self.setup.newest_first)?].request))
    }

    /// The name of the next action of an actor's operation, if it can move.
    pub fn next_point(&self, actor: usize) -> Option<Point> {
        let action = self.peek(actor, Lane::Main, Request::action)?;
        let time = self.members[actor].taken.as_ref()?.get(&action).map_or(1, |times| times + 1);
        Some(Point { action, time })
    }

    /// Begins an operation, which gets as far as its first gate.
    pub async fn start(&mut self, actor: usize, operation: Operation) -> Going {
        self.decide(Step::Run { actor: self.name(actor), start: Some(operation.clone()), through: None, fault: None });
        self.trace(actor, Lane::Main, What::Begins(operation.clone()));
        let call = self.judge.invoke(actor, operation, &self.files);
        let member = &mut self.members[actor];
        (member.taken, member.is_paused) = (Some(BTreeMap::new()), false);
        member.client.start(call);
        self.settle().await?;
        if let Some(Step::Run { through, .. }) = self.steps.last_mut().filter(|_| self.is_deciding) {
            *through = self.members[actor].taken.is_some().then(Point::beginning);
        }
        Ok(())
    }

    /// Lets a lane that can move take one action.
    pub async fn step(&mut self, actor: usize, lane: Lane, fault: Option<Fault>) -> Going {
        self.members[actor].is_paused = false;
        if lane == Lane::Background {
            let action = self.peek(actor, lane, Request::action).expect("only a lane that can move is picked");
            self.decide(Step::Background { actor: self.name(actor), action, fault });
            return self.pass(actor, lane, fault).await;
        }
        let point = self.next_point(actor).expect("only a lane that can move is picked");
        self.members[actor].taken.get_or_insert_default().insert(point.action.clone(), point.time);
        self.decide(Step::Run { actor: self.name(actor), start: None, through: Some(point), fault });
        if let Some(until) = self.peek(actor, lane, Request::wakes_at).flatten() {
            self.advance_to(until).await?;
        }
        self.pass(actor, lane, fault).await?;
        if self.is_deciding
            && !self.is_busy(actor)
            && let Some(Step::Run { through, fault: None, .. }) = self.steps.last_mut()
        {
            *through = None;
        }
        Ok(())
    }

    pub async fn wait(&mut self, millis: u64) -> Going {
        self.decide(Step::Wait { millis });
        self.pass_time(millis).await
    }

    pub async fn pause(&mut self, actor: usize, millis: u64) -> Going {
        self.decide(Step::Pause { actor: self.name(actor), millis });
        self.members[actor].is_paused = true;
        self.judge.tally.pauses += 1;
        self.judge.pause(actor);
        self.pass_time(millis).await
    }

    /// Lets an actor work alone until its operation ends, or it has to wait for another. Says whether it moved.
    pub async fn run_alone(&mut self, actor: usize) -> Going<bool> {
        self.run_alone_with(actor, |_| None).await
    }

    /// The same, while `fault` chooses what happens to each of its requests.
    pub async fn run_alone_with(&mut self, actor: usize, mut fault: impl FnMut(&Self) -> Option<Fault>) -> Going<bool> {
        for taken in 0..BUDGET {
            if self.next_point(actor).is_none() || (taken > 0 && self.is_polling(actor)) {
                return Ok(taken > 0);
            }
            self.step(actor, Lane::Main, fault(self)).await?;
        }
        Err(Check::Progress.fails(format!("{} took {BUDGET} actions without finishing", self.name(actor))))
    }

    /// Whether the actor is about to sleep outside the lock, as it does between two tries for a lease.
    pub fn is_polling(&self, actor: usize) -> bool {
        !self.is_in_lock(actor) && self.peek(actor, Lane::Main, Request::wakes_at).flatten().is_some()
    }

    /// How long it is until a background task wakes, for when nothing else can move.
    pub fn time_to_next_timer(&self) -> u64 {
        let world = self.world.get();
        let wait = world.next_timer(|_| true).map_or(0, |until| until - world.now_ms);
        wait.max(self.catch_up_interval_ms() + 1) as u64
    }

    /// Lets every operation under way end, with no further fault.
    pub async fn finish_operations(&mut self) -> Going {
        let deadline = self.world.get().now_ms + 100 * self.setup.timing.expiry_ms() as i64;
        self.members.iter_mut().for_each(|member| member.is_paused = false);
        while let Some(waiting) = self.actors().find(|actor| self.is_busy(*actor)) {
            let mut has_moved = false;
            for actor in self.actors() {
                has_moved |= self.run_alone(actor).await?;
            }
            if !has_moved {
                self.pass_time(self.time_to_next_timer()).await?;
            }
            if self.world.get().now_ms > deadline {
                return Err(
                    Check::Progress.fails(format!("{} never finished, though faults had stopped", self.name(waiting)))
                );
            }
        }
        Ok(())
    }

    /// After the last decision: survivors finish, and a recovery must leave the table right, tidy and writable.
    async fn wind_down(&mut self) -> Going {
        (self.is_deciding, self.full_for) = (false, 0);
        self.finish_operations().await?;
        self.judge.raise_deferred(Ok(()))?;
        self.pass_time(self.setup.timing.expiry_ms()).await?;
        if let Some(write) = self.judge.write_before_recovery() {
            self.start(0, write).await?;
            self.finish_operations().await?;
            self.judge.raise_deferred(Ok(()))?;
            self.pass_time(self.setup.timing.expiry_ms()).await?;
        }
        self.judge.demand_success();
        for operation in self.judge.closing_operations() {
            self.start(0, operation).await?;
            self.finish_operations().await?;
        }
        self.pass_time(self.setup.timing.expiry_ms()).await?;
        if matches!(self.setup.index, Index::HBase { is_split: false, .. }) && !self.has_late_entries {
            let index = GatedHBase::path(0, &self.world.get().location);
            self.judge.check_hbase(self.files.hbase.entry(index).or_default())?;
        }
        let now_ms = self.world.get().now_ms;
        self.judge.check_behind_hudis_clock(now_ms)?;
        self.judge.check_tidy(&self.files)?;
        if self.without.is_empty() {
            let outcome = self.operate(Job::Inspection).await?;
            self.judge.inspected(outcome)?;
        }
        self.damage_and_repair().await
    }

    async fn create_table(&mut self) -> Going {
        self.members[self.actors().end].client.create();
        let outcome = self.serve_operator().await?;
        if self.setup.stores_nothing {
            self.leave_as_hudi_would();
        }
        self.judge.created(outcome, &self.files)
    }

    async fn audit(&mut self) -> Going {
        let outcome = self.operate(Job::Query(Query::Snapshot)).await?;
        self.judge.audited(outcome)
    }

    /// Serves the operator's requests at once. Background tasks that it leaves behind never run.
    async fn serve_operator(&mut self) -> Going<Outcome> {
        let operator = self.actors().end;
        for _ in 0..BUDGET {
            self.executor.settle().await;
            self.check_no_panic()?;
            if let Some(outcome) = self.members[operator].client.take_outcome() {
                self.world.get().gates.retain(|gate| gate.actor != operator);
                return Ok(outcome);
            }
            let Some(gate) = self.take_gate(operator, Lane::Main) else { break };
            let mut world = self.world.get();
            world.now_ms = world.now_ms.max(gate.request.wakes_at().unwrap_or(0));
            _ = gate.reply.send(self.files.serve(&gate.request, world.now_ms));
        }
        Err(Check::Progress.fails("an operation that ran alone never finished"))
    }

    fn name(&self, actor: usize) -> String {
        self.setup.actors[actor].name.clone()
    }

    /// Records a step. Actions that one actor takes in a row are one step.
    fn decide(&mut self, step: Step) {
        match (self.steps.last_mut(), step) {
            _ if !self.is_deciding => {}
            (
                Some(Step::Run { actor: last, through: last_through @ Some(_), fault: last_fault @ None, .. }),
                Step::Run { actor, start: None, through, fault },
            ) if *last == actor => (*last_through, *last_fault) = (through, fault),
            (_, step) => self.steps.push(step),
        }
    }

    fn trace(&mut self, actor: usize, lane: Lane, what: record::What) {
        let step = if self.is_deciding { self.steps.len().saturating_sub(1) } else { self.steps.len() };
        let at_ms = self.world.get().now_ms - EPOCH_MS;
        self.trace.push(Entry { step, actor, in_background: lane == Lane::Background, at_ms, what });
    }

    fn take_gate(&mut self, actor: usize, lane: Lane) -> Option<Gate> {
        let mut world = self.world.get();
        let index = world.next_gate(actor, lane, self.setup.newest_first)?;
        Some(world.gates.swap_remove(index))
    }

    async fn pass(&mut self, actor: usize, lane: Lane, fault: Option<Fault>) -> Going {
        let Some(Gate { request, turn, reply, asked_ms, .. }) = self.take_gate(actor, lane) else { return Ok(()) };
        // No background task covers for the requests that start a heartbeat or change a lease.
        let is_slow = self.world.get().now_ms - asked_ms > self.catch_up_interval_ms();
        if is_slow && lane == Lane::Main && request.is_urgent() {
            self.judge.pause(actor);
        }
        self.judge.tally.actions += 1;
        self.judge.serves(lane);
        if let Some(answer) = self.answer(actor, lane, request, turn, fault)? {
            _ = reply.send(answer);
        }
        self.settle().await
    }

    /// Gives a request its effect, and shows that to the judge.
    fn perform(&mut self, actor: usize, request: &Request, turn: Option<u64>) -> Going<Reply> {
        let mut world = self.world.get();
        let (changes, process) = (self.files.changes(), &self.members[actor].client.process);
        let reply = self.files.serve(request, world.now_ms);
        let kind = request.path().filter(|_| self.files.changes() != changes).map(path::kind);
        let overtaken_by = world.overtaker(turn);
        self.has_late_entries |= request.is_for_hbase() && request.is_visible() && overtaken_by.is_some();
        match request {
            Request::Lock { .. } if world.os_lock.is_some() => return Ok(Ok(Response::TimedOut)),
            Request::Lock { .. } => world.os_lock = Some(actor),
            _ => {}
        }
        drop(world);
        // Of the numbered leases of HDFS only the highest counts.
        let newest_lease = || self.files.last_in(path::LOCKS);
        if matches!(request, Request::Lock { .. }) || (kind == Some(Kind::Lease) && newest_lease() == request.path()) {
            process.grant_lock(self.trace.len() as u64);
        }
        if let (Some(path), Some(kind)) = (request.path(), kind) {
            let change = Change { actor, path, kind, is_put: matches!(request, Request::Put { .. }), overtaken_by };
            self.judge.observe(&change, &self.files)?;
        }
        Ok(reply)
    }

    /// Lets tasks run up to their next gates, and judges the operations that ended.
    async fn settle(&mut self) -> Going {
        self.executor.settle().await;
        self.check_no_panic()?;
        self.world.get().gates.retain(|gate| !gate.reply.is_canceled());
        if self.judge.wants_audit() {
            self.audit().await?;
        }
        for actor in self.actors() {
            if let Some(checkpoint) = self.members[actor].client.process.take_began() {
                self.judge.place_snapshot(actor, checkpoint)?;
            }
            for (lane, error) in self.members[actor].client.process.take_tolerated() {
                self.judge.tolerated(actor, lane, &error)?;
            }
            if let Some(outcome) = self.members[actor].client.take_outcome() {
                self.members[actor].taken = None;
                self.trace(actor, Lane::Main, What::Ends(outcome.clone()));
                let timeouts = self.members[actor].client.process.take_lock_timeouts();
                if timeouts > 1 && matches!(outcome, Outcome::Failed(_)) {
                    let name = self.name(actor);
                    return Err(
                        Check::Progress.fails(format!("{name} waited out the lock {timeouts} times, and failed"))
                    );
                }
                self.judge.returned(actor, outcome, &self.files)?;
            }
        }
        Ok(())
    }

    fn check_no_panic(&self) -> Going {
        let panic = self.world.get().panic.take();
        panic.map_or(Ok(()), |message| Err(Check::NoPanic.fails(format!("the engine panicked: {message}"))))
    }

    async fn pass_time(&mut self, millis: u64) -> Going {
        let until = self.world.get().now_ms + millis as i64;
        self.advance_to(until).await
    }

    /// Background tasks may lag this far behind the clock, which is too little to cost a heartbeat or a lease.
    fn catch_up_interval_ms(&self) -> i64 {
        i64::from(self.setup.timing.heartbeat_ms.min(self.setup.timing.lease_ms / 2) / 4)
    }

    /// An operation may be as slow as it likes, but only a pause keeps a process from its heartbeat and its lease.
    async fn advance_to(&mut self, until: i64) -> Going {
        while until - self.caught_up_ms > self.catch_up_interval_ms() {
            self.catch_up().await?;
            let mut world = self.world.get();
            let timer = world.next_timer(|actor| !self.members[actor].is_paused).filter(|timer| *timer < until);
            world.now_ms = world.now_ms.max(timer.unwrap_or(until));
            self.caught_up_ms = world.now_ms;
        }
        let mut world = self.world.get();
        world.now_ms = world.now_ms.max(until);
        Ok(())
    }

    async fn catch_up(&mut self) -> Going {
        for _ in 0..BUDGET {
            let can_move = |actor: &usize| self.peek(*actor, Lane::Background, |_| ()).is_some();
            let Some(actor) = self.actors().filter(|actor| !self.members[*actor].is_paused).find(can_move) else {
                return Ok(());
            };
            self.pass(actor, Lane::Background, None).await?;
        }
        Err(Check::Progress.fails("background tasks never came to rest"))
    }
}
