//! The random scheduler: which operation begins, and who moves.

mod mishaps;

use std::collections::BTreeSet;

use drawstring_model::stored;
use fastrand::Rng;

use super::dense::is_dense;
use super::hudi::is_for_hudi;
use super::swarm::{READER, SERVICE, WRITER, chance, has_defaults, weighted};
use super::workload::Workload;
use crate::run::{Going, Run};
use crate::schedule::{Action, Chore, Concurrency, Fault, Operation, Service, Setup};
use crate::world::Lane;

/// A scheduler that has made this many decisions leaves the rest to the wind-down, which notices a livelock.
const MOST_DECISIONS: u32 = 20_000;

/// The share of services without work that are run all the same.
const IDLE_SERVICES: f64 = 0.2;

/// How likely the next operation is to be of any kind at all, while a write or a service is pending.
const AT_A_WRITE: f64 = 0.18;
const AT_A_SERVICE: f64 = 0.4;

/// How likely a service that has not ended is to be started again, as its rival or in its place.
const AGAIN: f64 = 0.3;

/// How likely an operator is to roll it back instead.
const GIVEN_UP: f64 = 0.1;

const LULL_MS: u64 = 40 * 60_000;

const PLAIN_UPSERTS: u32 = 10;
const DENSE_OPERATIONS: u32 = 50;

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    /// Any actor that can move is as likely as any other, whenever the running one is switched out.
    Uniform,
    /// The operation of highest priority runs, until a change point drops it to the bottom.
    Priority,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    priority: i64,
    /// The actor is left alone until this many operations have begun.
    stalled_until: u32,
    was_in_lock: bool,
    /// Whether its last request listed the timeline without the lock.
    has_looked: bool,
    /// Whether its operation has been made to overlap with others.
    has_waited: bool,
    /// How many more of its requests fail.
    outage: u32,
    /// Whether they all fail without an effect.
    is_cut_off: bool,
    /// Whether its last request has decided a change, which is now to be applied.
    has_decided: bool,
    /// The kind of its operation.
    doing: &'static str,
    is_service: bool,
    /// Whether it is the run's first write to add or widen a column.
    is_first_to_evolve: bool,
}

pub(super) struct RandomScheduler {
    rng: Rng,
    workload: Workload,
    strategy: Strategy,
    operations: u32,
    /// How many writes fill the table first, one at a time and with nothing going wrong.
    warm_up: u32,
    /// How many operations of any kind then follow in the same way. Deep states take many, and faults undo most work.
    calm: u32,
    /// How many reads of the past follow the last operation. They cost little, and the history is then at its richest.
    looks_back: u32,
    ends_with_probe: bool,
    /// Rates, each per operation.
    switches: f64,
    stalls: f64,
    faults: f64,
    /// How likely an operation is to wait for one or two others once it has looked or left the lock.
    overlaps: f64,
    /// The share of reads of data files that fail. Whoever takes that for the end of the rows loses the rest.
    bad_reads: f64,
    /// The share of conditional puts whose reply is lost. That must stop nothing, so it happens at any time.
    lost_replies: f64,
    /// The share of the most delicate requests that meet an outage or a pause. Faults at random seldom hit them.
    ambushes: f64,
    /// The share of first times that meet a stall or a fault. An action that few operations take is thus tried as
    /// hard as one that all take.
    surprises: f64,
    /// The actions taken so far, by kind of operation.
    familiar: BTreeSet<(&'static str, Action)>,
    /// The share of stalls that freeze the whole process for longer than its heartbeat and its lease.
    pauses: f64,
    /// How likely a stalled actor is to cut in, each time that another is about to take the lock or has left it.
    cut_ins: f64,
    longest_stall: u32,
    /// How many further operations pass, undisturbed, during one long stall that is still to come.
    absence: u32,
    /// Nothing goes wrong until this many operations have begun.
    quiet_until: u32,
    /// How likely delayed requests are to land before an operation.
    landings: f64,
    /// How likely each of these is before an operation: a chore, or a wait of most of an hour.
    chores: f64,
    lulls: f64,
    kinds_of_fault: Vec<Fault>,
    standings: Vec<Standing>,
    begun: u32,
    has_evolved: bool,
    /// The last one that began while none was pending.
    last_service: Option<Service>,
    /// Who just had a fault: errors come in bursts, which is what makes an outcome unknown.
    unlucky: Option<usize>,
}

impl RandomScheduler {
    pub fn new(mut rng: Rng, setup: &Setup) -> Self {
        let strategy = weighted(&mut rng, &[(1, Strategy::Uniform), (3, Strategy::Priority)]);
        let likelihood = |fault| match fault {
            Fault::Crash => 0.7,
            Fault::Error | Fault::LostReply | Fault::LatePut => 0.5,
            _ => 0.25,
        };
        let workload = Workload::new(&mut rng, setup);
        // Over half of the runs have the defaults. The others have far more combinations to cover, and get more time each.
        let (short, long) = if has_defaults(setup) { (8, 1) } else { (1, 3) };
        let lengths = [(short, (0, 8)), (6, (3, 12)), (1 + long, (0, 28)), (1 + long, (12, 14)), (long, (30, 12))];
        let needs_rivals = workload.needs_rivals() || setup.concurrency == Concurrency::NonBlocking;
        let (calm, operations) = match weighted(&mut rng, &lengths) {
            _ if workload.starts_empty() => (0, 7),
            _ if is_dense(setup) && needs_rivals => (DENSE_OPERATIONS / 5, DENSE_OPERATIONS * 4 / 5),
            _ if is_dense(setup) => (DENSE_OPERATIONS, 0),
            drawn => drawn,
        };
        Self {
            warm_up: if workload.starts_empty() { 0 } else { weighted(&mut rng, &[(2, 0), (3, 1), (1, 3)]) },
            workload,
            operations,
            calm,
            looks_back: weighted(&mut rng, &[(1, 6), (2, 12), (1, 24)]),
            ends_with_probe: rng.bool(),
            switches: if strategy == Strategy::Uniform { weighted(&mut rng, &[(1, 4.0), (1, 20.0)]) } else { 0.5 },
            stalls: weighted(&mut rng, &[(1, 0.1), (2, 0.3), (2, 0.6)]),
            faults: weighted(&mut rng, &[(3, 0.0), (4, 0.1), (2, 0.25), (1, 0.6)]),
            overlaps: weighted(&mut rng, &[(if needs_rivals { 0 } else { 2 }, 0.0), (2, 0.3), (1, 0.7)]),
            bad_reads: weighted(&mut rng, &[(3, 0.0), (1, 0.08)]),
            lost_replies: weighted(&mut rng, &[(7, 0.0), (1, 0.2)]),
            pauses: weighted(&mut rng, &[(2, 0.0), (1, 0.3), (1, 0.7)]),
            longest_stall: weighted(&mut rng, &[(3, 2), (2, 5), (3, 12)]),
            absence: weighted(&mut rng, &[(3, 0), (1, 10)]),
            quiet_until: 0,
            landings: weighted(&mut rng, &[(2, 0.3), (1, 0.03)]),
            kinds_of_fault: Fault::ALL.into_iter().filter(|fault| chance(&mut rng, likelihood(*fault))).collect(),
            standings: vec![Standing::default(); setup.actors.len()],
            ambushes: weighted(&mut rng, &[(3, 0.0), (1, 0.1), (1, 0.25)]),
            cut_ins: weighted(&mut rng, &[(1, 0.0), (1, 0.15), (1, 0.4)]),
            surprises: weighted(&mut rng, &[(3, 0.0), (1, 0.05), (1, 0.1)]),
            chores: weighted(&mut rng, &[(5, 0.0), (1, 0.15)]),
            lulls: if setup.options.keys().any(|key| key.contains(".hours.") || key.ends_with(".seconds")) {
                0.4
            } else {
                0.0
            },
            familiar: BTreeSet::new(),
            begun: 0,
            has_evolved: false,
            last_service: None,
            unlucky: None,
            strategy,
            rng,
        }
    }

    /// The same workload, one operation at a time and with nothing going wrong.
    pub fn serial(self) -> Self {
        Self {
            switches: 0.0,
            stalls: 0.0,
            faults: 0.0,
            overlaps: 0.0,
            bad_reads: 0.0,
            lost_replies: 0.0,
            ambushes: 0.0,
            surprises: 0.0,
            chores: 0.0,
            ..self
        }
    }

    /// Upserts alone, one at a time and with nothing going wrong.
    pub fn plain(self) -> Self {
        let workload = self.workload.only_upserts();
        Self { workload, operations: PLAIN_UPSERTS, warm_up: 0, calm: 0, looks_back: 0, ends_with_probe: false, ..self }
            .serial()
    }

    pub async fn drive(&mut self, run: &mut Run) -> Going {
        for _ in 0..self.warm_up {
            let operation = self.workload.next_plain(&mut self.rng);
            self.undisturbed(run, 0, operation).await?;
        }
        for _ in 0..self.calm {
            self.meddle(run).await?;
            let operation = self.next_operation(run);
            let actor = self.hudi_for(run, &operation).unwrap_or(0);
            self.undisturbed(run, actor, operation).await?;
        }
        self.workload.holds_columns = false;
        for _ in 0..MOST_DECISIONS {
            if self.begun >= self.operations && !run.actors().any(|actor| run.is_busy(actor)) {
                break;
            }
            match self.pick(run) {
                Some((actor, lane)) => self.advance(run, actor, lane).await?,
                None if self.begin_operation(run).await? => {}
                None => self.unblock(run).await?,
            }
        }
        self.land_late_puts(run).await?;
        if self.ends_with_probe {
            let probe = self.workload.probe(&mut self.rng);
            self.undisturbed(run, 0, probe).await?;
        }
        let (reader, overtakers, mut last) = (run.actors().end - 1, run.overtakers(), None);
        for _ in 0..self.looks_back {
            let writes = u8::try_from(run.writes()).unwrap_or(u8::MAX);
            // The second answer comes from what the first has left in the caches.
            let again = last.take().filter(|_| chance(&mut self.rng, 0.15));
            let operation = again.unwrap_or_else(|| self.workload.look_back(&mut self.rng, writes, &overtakers));
            last = Some(operation.clone());
            self.undisturbed(run, reader, operation).await?;
        }
        Ok(())
    }

    /// Runs an operation alone, if the actor is free for it.
    async fn undisturbed(&mut self, run: &mut Run, actor: usize, operation: Operation) -> Going {
        if !run.is_busy(actor) {
            self.note_evolution(&operation);
            run.start(actor, operation).await?;
            run.run_alone_with(actor, |run| self.lost_reply(run, actor, Lane::Main)).await?;
        }
        Ok(())
    }

    /// A service without work mostly gives way to another operation, so that a backlog builds up.
    fn next_operation(&mut self, run: &Run) -> Operation {
        let is_unfinished = run.pending().any(|action| action != stored::Action::Write);
        if let Some(service) = self.last_service.filter(|_| is_unfinished && chance(&mut self.rng, AGAIN)) {
            return Operation::Service(service);
        }
        if is_unfinished && chance(&mut self.rng, GIVEN_UP) {
            return Operation::Service(weighted(
                &mut self.rng,
                &[(2, Service::RollBackNewest), (1, Service::RollBack)],
            ));
        }
        let is_write = |action| action == stored::Action::Write;
        let intrusions =
            run.pending().map(|it| if is_write(it) { AT_A_WRITE } else { AT_A_SERVICE }).fold(0.0, f64::max);
        loop {
            let draw = if chance(&mut self.rng, intrusions) { Workload::intruder } else { Workload::next };
            match draw(&mut self.workload, &mut self.rng) {
                Operation::Service(service) if !run.has_work_for(service) && !chance(&mut self.rng, IDLE_SERVICES) => {}
                operation => return operation,
            }
        }
    }

    /// The actor that stands for Hudi, for half of the operations that it is free for.
    fn hudi_for(&mut self, run: &Run, operation: &Operation) -> Option<usize> {
        let hudi = run.actors().find(|actor| run.setup.actors[*actor].is_hudi && !run.is_busy(*actor));
        hudi.filter(|_| is_for_hudi(operation) && self.rng.bool())
    }

    /// Says whether the operation is the first to add or widen a column.
    fn note_evolution(&mut self, operation: &Operation) -> bool {
        matches!(operation, Operation::Write(write) if write.evolves())
            && !std::mem::replace(&mut self.has_evolved, true)
    }

    fn is_stalled(&self, actor: usize) -> bool {
        self.standings[actor].stalled_until > self.begun
    }

    fn stalled(&self, run: &Run) -> Vec<usize> {
        run.actors().filter(|actor| self.is_stalled(*actor)).collect()
    }

    /// The lane to move. One that only polls for a lease is left to [`Self::unblock`] half of the time.
    fn pick(&mut self, run: &Run) -> Option<(usize, Lane)> {
        let best = |lane: Lane| {
            let can_move = |actor: &usize| !self.is_stalled(*actor) && run.peek(*actor, lane, |_| ()).is_some();
            run.actors().filter(can_move).max_by_key(|actor| (!run.is_polling(*actor), self.standings[*actor].priority))
        };
        let (main, background) = (best(Lane::Main), best(Lane::Background));
        match (main, background) {
            (_, Some(actor)) if main.is_none() || self.rng.bool() => Some((actor, Lane::Background)),
            (Some(actor), _) if run.is_polling(actor) && chance(&mut self.rng, 0.3) => None,
            _ => main.map(|actor| (actor, Lane::Main)),
        }
    }

    /// Wakes a stalled actor, if there is one, ahead of all others.
    fn let_cut_in(&mut self, run: &Run) -> bool {
        let Some(actor) = self.rng.choice(self.stalled(run)) else { return false };
        self.standings[actor] = Standing { stalled_until: 0, priority: i64::MAX, ..self.standings[actor] };
        true
    }

    async fn switch(&mut self, run: &mut Run, actor: usize) -> Going {
        match self.strategy {
            Strategy::Uniform => self.standings.iter_mut().for_each(|standing| standing.priority = self.rng.i64(0..)),
            Strategy::Priority => {
                let lowest = self.standings.iter().map(|standing| standing.priority).min().unwrap_or(0);
                self.standings[actor].priority = lowest.min(0) - 1;
            }
        }
        if chance(&mut self.rng, 0.4) {
            self.begin_operation(run).await?;
        }
        Ok(())
    }

    /// What may happen between two operations.
    async fn meddle(&mut self, run: &mut Run) -> Going {
        if self.begun < self.operations && chance(&mut self.rng, self.chores) {
            run.do_chore(weighted(&mut self.rng, &[(2, Chore::Litter), (1, Chore::Move), (2, Chore::Prune)])).await?;
        }
        if run.is_at_rest() && chance(&mut self.rng, self.lulls) {
            run.wait(LULL_MS).await?;
        }
        Ok(())
    }

    /// Draws operations until one suits an idle actor. Says whether one began.
    async fn begin_operation(&mut self, run: &mut Run) -> Going<bool> {
        self.meddle(run).await?;
        for _ in 0..if self.begun < self.operations { 4 } else { 0 } {
            let operation = self.next_operation(run);
            let role = match operation {
                Operation::Read(_) | Operation::Question(_) => READER,
                Operation::Service(_) if run.setup.concurrency != Concurrency::SingleWriter => SERVICE,
                Operation::Service(_) | Operation::Write(_) => WRITER,
            };
            let suits = |actor: &usize| run.setup.actors[*actor].name.starts_with(role) && !run.is_busy(*actor);
            let hudi = self.hudi_for(run, &operation);
            if let Some(actor) = hudi.or_else(|| self.rng.choice(run.actors().filter(suits).collect::<Vec<_>>())) {
                self.begun += 1;
                if let Operation::Service(service) = operation
                    && run.pending().all(|action| action == stored::Action::Write)
                {
                    self.last_service = Some(service);
                }
                self.standings[actor] = Standing {
                    is_first_to_evolve: self.note_evolution(&operation),
                    priority: self.rng.i64(0..),
                    doing: operation.kind(),
                    is_service: matches!(operation, Operation::Service(_)),
                    ..Standing::default()
                };
                if chance(&mut self.rng, self.landings) {
                    self.land_late_puts(run).await?;
                }
                return run.start(actor, operation).await.map(|()| true);
            }
        }
        Ok(false)
    }

    async fn land_late_puts(&mut self, run: &mut Run) -> Going {
        for actor in run.actors() {
            while run.has_late_put(actor) && chance(&mut self.rng, 0.7) {
                run.land(actor).await?;
            }
        }
        Ok(())
    }

    /// Nothing can move, or only those that poll: wakes a stalled actor, or else lets time pass.
    async fn unblock(&mut self, run: &mut Run) -> Going {
        let stalled = self.stalled(run);
        let holder = stalled.iter().copied().find(|actor| run.is_in_lock(*actor));
        if let Some(actor) = holder.or_else(|| self.rng.choice(stalled)) {
            self.standings[actor].stalled_until = 0;
            return Ok(());
        }
        let is_polling = run.actors().any(|actor| run.is_polling(actor));
        run.wait(if is_polling { run.setup.timing.lease_ms.into() } else { run.time_to_next_timer() }).await
    }
}
