//! The steps that each actor can take: the lock, the lease, requests and faults.

use drawstring_kernel::changes::Effect;
use drawstring_kernel::fencing::Record;
use drawstring_kernel::terms::{Action, InstantName, InstantTime, State};
use drawstring_model::invariant;
use drawstring_model::meaning::History;
use drawstring_model::stored::{DataFile, illegal_step};

use crate::scope::{Scope, Service, Slip, Store, Write};
use crate::shared::Shared;
use crate::storage::{Content, Storage, TIMELINE, instant_time};
use crate::world::{
    Actor, ActorId, Decision, Derived, JANITOR, Lease, NAMES, Request, SERVICES, SUCCESSORS, Task, WRITERS, World,
};
use crate::{index, maintenance, recovery, rewrite, writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Begin(Write),
    /// Plans the next service. A clean keeps the commits from this time on.
    Schedule(InstantTime),
    /// Takes up a plan, or work that a crash left unfinished.
    Resume(InstantTime),
    RollBack,
    /// Takes a lease that has a record.
    TakeOver,
    /// The next request, or else the next decision.
    Proceed,
    Crash,
    /// Pauses for long enough to lose the lease.
    Stall,
    /// Pauses until its heartbeat has expired too.
    Pause,
    /// Gets no reply, and repeats the request. The first may land at any time: if it does at once, only the reply was lost.
    Delay,
    /// The late request with this number has its effect.
    Land(usize),
    /// Stops waiting for the lock, and releases it though it is another's.
    BreakLock,
}

pub(crate) type Step = (ActorId, Move);

impl World {
    /// A table that one write has given the first key.
    pub fn initial(scope: &Scope) -> Self {
        let mut world = Self {
            storage: Storage::default(),
            history: Shared::new(History::new(scope.config)),
            derived: Derived::default(),
            misstep: None,
            lease: None,
            late: Vec::new(),
            heartbeats: Default::default(),
            runs: Default::default(),
            issued: None,
            actors: Default::default(),
            operations_left: scope.operations + 1,
            faults_left: scope.faults,
            services_left: scope.services.iter().copied().collect(),
            feed: Shared::default(),
        };
        let mut first = vec![(WRITERS.start, Move::Begin(Write::UpsertFirst))];
        if scope.has_metadata_table {
            world.services_left.push_front(Service::IndexBuild);
            first.insert(0, (SERVICES.start, Move::Schedule(InstantTime::default())));
        }
        for mut step in first {
            while let Some(next) = world.after(scope, step) {
                (world, step.1) = (next, Move::Proceed);
            }
        }
        world
    }

    /// The steps worth trying; [`World::after`] tells which are enabled. Of idle actors alike, only the first acts.
    pub fn steps(&self, scope: &Scope) -> Vec<Step> {
        let first_idle = |mut pool: std::ops::Range<ActorId>| pool.find(|id| self.actors[*id].is_idle());
        let mut steps = Vec::from_iter(first_idle(SUCCESSORS).map(|id| (id, Move::TakeOver)));
        if let Some(id) = first_idle(WRITERS).filter(|_| self.operations_left > 0) {
            steps.extend(scope.writes.iter().map(|write| (id, Move::Begin(*write))));
        }
        if let Some(id) = first_idle(SERVICES) {
            match self.services_left.front() {
                Some(Service::Clean) => {
                    steps.extend(self.timeline().commits().skip(1).map(|it| (id, Move::Schedule(it.time))))
                }
                Some(_) => steps.push((id, Move::Schedule(InstantTime::default()))),
                None => {}
            }
            let services = self
                .timeline()
                .pending()
                .filter(|one| one.is_pending_plan() || matches!(one.action, Action::Clean | Action::Restore));
            steps.extend(services.map(|instant| (id, Move::Resume(instant.time))));
        }
        if self.actors[JANITOR].is_idle() {
            let unfinished = self.timeline().pending_of(Action::Rollback).next();
            steps.push((JANITOR, unfinished.map_or(Move::RollBack, |rollback| Move::Resume(rollback.time))));
        }
        for id in (0..NAMES.len()).filter(|id| !self.actors[*id].is_idle()) {
            let faults: &[Move] = match scope.store {
                _ if self.faults_left == 0 => &[],
                Store::Disk => &[Move::Crash, Move::Pause],
                Store::Leased => &[Move::Crash, Move::Pause, Move::Stall, Move::Delay],
            };
            steps.extend([Move::Proceed].iter().chain(faults).map(|step| (id, *step)));
            if scope.slip == Some(Slip::CarelessRelease) && self.actors[id].request().is_none() && self.lease.is_some()
            {
                steps.push((id, Move::BreakLock));
            }
        }
        if let Some(first) = (0..NAMES.len()).find(|id| self.goes_first(*id)).filter(|_| scope.slip.is_none()) {
            steps.retain(|(id, _)| *id == first);
        }
        steps.extend((0..self.late.len()).map(|number| (JANITOR, Move::Land(number))));
        steps
    }

    /// Whether the others wait for an actor's next step, unless it has a fault. Beside a live holder of the lock, or a
    /// live writer of a data file, they could only do what can as well come before or after.
    fn goes_first(&self, id: ActorId) -> bool {
        let actor = &self.actors[id];
        match (&actor.hold, actor.request().map(|request| &**request)) {
            (Some(_), _) => !actor.is_silent,
            (_, Some(Request::Put(name, _))) => self.heartbeats.get(&instant_time(name.time)) == Some(&id),
            _ => false,
        }
    }

    /// Whether the lock can be had. For how long a holder must be silent is no matter of safety.
    fn is_lock_free(&self) -> bool {
        self.lease.is_none() || self.actors.iter().all(|actor| actor.hold != self.lease || actor.is_silent)
    }

    fn record(&self) -> Option<&Shared<Record<Content>>> {
        self.lease.as_ref()?.decided.as_ref()
    }

    pub fn after(&self, scope: &Scope, (id, step): Step) -> Option<Self> {
        let actor = &self.actors[id];
        let takes_lock = match step {
            Move::Proceed => {
                actor.request().is_none() && actor.hold.is_none() && !matches!(actor.next, Task::Execute(..))
            }
            Move::Schedule(_) => self.services_left.front() != Some(&Service::Feed),
            Move::Resume(_) | Move::RollBack | Move::TakeOver => true,
            _ => false,
        };
        if takes_lock && (!self.is_lock_free() || self.record().is_some() != (step == Move::TakeOver)) {
            return None;
        }
        let mut world = self.clone();
        if takes_lock {
            // Two holders at once are a fault apart, so this owner is as good as a random one.
            let old = self.lease.as_deref().cloned();
            world.lease = Some(Shared::new(Lease::taken(old, self.faults_left.to_string())));
            world.actors[id].hold = world.lease.clone();
        }
        match step {
            Move::Proceed if actor.request().is_some() => world.send(scope, id),
            Move::TakeOver => {
                let record = self.record().filter(|record| record.stands(self.timeline()));
                let effects = record.iter().flat_map(|record| record.transition.effects());
                world.actors[id].locked = effects.map(|effect| Shared::new(Request::Apply(effect.clone()))).collect();
            }
            Move::Crash | Move::Stall | Move::Pause | Move::Delay => world.suffer(scope, id, step)?,
            Move::Land(number) => {
                let request = world.late.remove(number);
                world.serve(scope, id, &request);
                (world.storage != self.storage).then_some(())?;
            }
            Move::BreakLock => world.lease = None,
            _ => {
                let decision = self.decide(scope, id, step, &mut world)?;
                world.set_out(scope, id, decision);
            }
        }
        world.release(id);
        Some(world)
    }

    fn suffer(&mut self, scope: &Scope, id: ActorId, fault: Move) -> Option<()> {
        self.faults_left -= 1;
        let actor = &mut self.actors[id];
        let can_lose_lock = scope.store == Store::Leased && actor.hold.is_some() && !actor.is_silent;
        match fault {
            Move::Crash => {
                *actor = Actor::default();
                return Some(());
            }
            // A put of the lease that lands late either fails, or is as good as one that landed at once.
            Move::Delay => {
                self.late.push(actor.request().filter(|request| !matches!(***request, Request::Decide(_)))?.clone());
                return Some(());
            }
            Move::Stall => can_lose_lock.then_some(())?,
            _ => _ = self.heartbeats.extract_if(.., |_, owner| *owner == id).next()?,
        }
        actor.is_silent |= can_lose_lock;
        Some(())
    }

    /// The lock and the heartbeat end with the work, or with the process.
    fn release(&mut self, id: ActorId) {
        let actor = &mut self.actors[id];
        if actor.locked.is_empty()
            && !matches!(actor.next, Task::CompleteIndex(..))
            && let Some(hold) = actor.hold.take()
        {
            actor.is_silent = false;
            self.lease.take_if(|lease| *lease == hold);
        }
        if self.actors[id].is_idle() {
            self.heartbeats.retain(|_, owner| *owner != id);
        }
        if self.record().is_none() && self.actors.iter().all(|actor| actor.hold != self.lease) {
            self.lease = None;
        }
    }

    /// `next` is this state, to be changed by what the actor notes beside its requests.
    fn decide(&self, scope: &Scope, id: ActorId, step: Move, next: &mut Self) -> Option<Decision> {
        let view = &self.view(scope);
        let is_restoring = scope.protocol.restore_since(view.loaded, view.loaded).is_some();
        let pending = |time| view.loaded.pending().find(|one| one.time == time && one.action != Action::Savepoint);
        let is_taken = |time| {
            self.actors
                .iter()
                .any(|it| matches!(it.next, Task::Execute(own, _) | Task::Complete(own, _) if own == time))
        };
        match (step, &self.actors[id].next) {
            (Move::Begin(write), _) => Some(writer::begin(view, next, write)),
            (Move::Resume(time), _) if !pending(time)?.is_pending_plan() => {
                let may_go_on = !is_restoring || pending(time)?.action == Action::Restore;
                (may_go_on && !is_taken(time)).then(|| recovery::execute(view, time, false))
            }
            (Move::Schedule(_) | Move::Resume(_) | Move::RollBack, _) if is_restoring => None,
            (Move::Schedule(time), _) => match next.services_left.pop_front()? {
                Service::Compaction => rewrite::plan(view, Action::Compaction),
                Service::LogCompaction => rewrite::plan(view, Action::LogCompaction),
                Service::Clustering => rewrite::plan(view, Action::Clustering),
                Service::Clean => maintenance::plan_clean(view, time),
                Service::Archival => maintenance::archive(view),
                Service::Savepoint => maintenance::savepoint(view),
                Service::DeleteSavepoint => maintenance::delete_savepoint(view),
                Service::Restore => recovery::plan_restore(view, self),
                Service::Cancellation => recovery::cancel_plan(view, self),
                Service::IndexCompaction => index::compact(view),
                Service::UnlockedIndexCompaction => index::merge(view),
                Service::IndexDrop => index::remove(Decision::on(view), view).into(),
                Service::IndexBuild => index::build(view),
                Service::Feed => Some(maintenance::consume(view, next)),
            },
            (Move::Resume(time), _) => rewrite::claim(view, next, id, pending(time)?),
            (Move::RollBack, _) => recovery::plan_rollback(view, self),
            (_, Task::StartWrite(_)) if is_restoring => Some(Decision::default()),
            (_, Task::StartWrite(write)) => Some(writer::start(view, next, id, write)),
            (_, Task::CommitWrite(write)) => Some(writer::commit(view, next, id, write)),
            (_, Task::CommitRewrite(_)) if is_restoring => Some(Decision::default()),
            (_, Task::CommitRewrite(run)) => Some(rewrite::commit(view, self, id, run)),
            (_, Task::Execute(time, cancels)) => Some(recovery::execute(view, *time, *cancels)),
            (_, Task::Complete(time, cancels)) => {
                let instant = pending(*time).filter(|instant| !is_restoring || instant.action != Action::Clean);
                Some(instant.map(|instant| recovery::complete(view, instant, *cancels)).unwrap_or_default())
            }
            (_, Task::CompleteIndex(instant, content)) => Some(index::complete(view, instant, content)),
            (_, Task::PublishIndex(merged)) => Some(index::publish(view, merged)),
            (_, Task::Idle) => None,
        }
    }

    /// Turns a decision into requests.
    fn set_out(
        &mut self,
        scope: &Scope,
        id: ActorId,
        Decision { scratch, change, timeline, unlocked, next }: Decision,
    ) {
        let newest = self.timeline().newest_time().max(timeline.newest_time());
        let is_fenced = scope.store == Store::Leased && scope.slip != Some(Slip::Unfenced) && !change.steps.is_empty();
        let seen = Some(self.timeline().newest_time().unwrap_or_default());
        let record = is_fenced
            .then(|| Request::Decide(Shared::new(Record { transition: change.clone(), newest, seen, needs: None })));
        let [before, after] = [scratch, change].map(|it| it.steps.into_iter().flatten().map(Request::Apply));
        let actor = &mut self.actors[id];
        actor.locked = before.chain(record).chain(after).map(Shared::new).collect();
        (actor.unlocked, actor.next) = (unlocked.into_iter().map(Shared::new).collect(), next);
        self.decide_at_once(scope, id);
    }

    /// Only a successor looks at the lease, so where there can be none, its put is no step of its own.
    fn decide_at_once(&mut self, scope: &Scope, id: ActorId) {
        let actor = &self.actors[id];
        if self.faults_left == 0
            && !actor.is_silent
            && matches!(actor.request().map(|it| &**it), Some(Request::Decide(_)))
        {
            self.send(scope, id);
        }
    }

    fn send(&mut self, scope: &Scope, id: ActorId) {
        let actor = &mut self.actors[id];
        let Some(request) = actor.locked.pop_front().or_else(|| actor.unlocked.pop_front()) else { return };
        match (&*request, &actor.hold) {
            (Request::Decide(record), Some(hold)) if actor.hold == self.lease => {
                let mut lease = Lease::clone(hold);
                lease.settle();
                lease.decide(record.clone());
                lease.renew(0);
                self.lease = Some(Shared::new(lease));
                actor.hold = self.lease.clone();
            }
            (Request::Decide(_), _) => *actor = Actor::default(),
            (request, hold) => {
                let is_overtaken = hold.is_some() && *hold != self.lease;
                let is_recorded =
                    |effect| self.record().is_some_and(|it| it.transition.effects().any(|own| own == effect));
                let is_stale = is_overtaken && matches!(request, Request::Apply(effect) if !is_recorded(effect));
                if self.serve(scope, id, request) && is_stale {
                    self.misstep = self.misstep.take().or(invariant::mutex([NAMES[id], "its successor"]));
                }
                self.decide_at_once(scope, id);
            }
        }
    }

    /// Says whether a requested or completed file of the timeline has appeared for the first time.
    fn serve(&mut self, scope: &Scope, id: ActorId, request: &Request) -> bool {
        let (before, mut is_news) = (self.clone(), false);
        match request {
            Request::Apply(effect) => {
                let has_changed = self.storage.apply(effect, scope.store == Store::Leased);
                if let Effect::Create { path, content } = effect
                    && let Some(name) = path.strip_prefix(TIMELINE).and_then(|name| InstantName::parse(&name[1..]))
                {
                    is_news =
                        has_changed && name.state != State::Inflight && !self.storage.spent.contains(path.as_str());
                    if let Some(event) = content.event.clone().filter(|_| is_news) {
                        self.history.edit(|history| history.record(event));
                    }
                }
            }
            Request::Put(name, content) => {
                self.storage
                    .data
                    .edit(|data| _ = data.insert(name.clone(), DataFile { size: 0, content: content.clone() }));
            }
            Request::Delete(name) => self.storage.data.edit(|data| _ = data.remove(name)),
            Request::Decide(_) => {}
        }
        if self.storage != before.storage {
            self.derived = Derived { is_services: SERVICES.contains(&id), ..Derived::default() };
            if matches!(request, Request::Apply(_)) {
                self.misstep = illegal_step(&before.table().timeline, &self.table().timeline);
            }
        }
        is_news
    }
}
