//! The steps that each actor can take, and what they do.

use super::rules::Rule;
use super::scope::{Scope, Service, Write};
use super::world::{Actor, ActorId, Decision, Effect, JANITOR, NAMES, SERVICES, Shared, Task, Verdict, WRITERS, World};
use super::{maintenance, recovery, rewrite, writer};
use crate::Time;
use crate::meaning::History;
use crate::stored::{Action, DataFile, Instant, State, Table, illegal_step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Begin(Write),
    /// Plans the next service. A clean has this boundary.
    Schedule(Time),
    /// Takes up a plan, or work that a crash left unfinished.
    Resume(Time),
    RollBack,
    /// The next effect, or else the next decision.
    Proceed,
    Crash,
    /// Stalls until its heartbeat has expired.
    Pause,
    /// Stops waiting for the lock, and releases it though it is another's.
    BreakLock,
}

pub(super) type Step = (ActorId, Move);

impl World {
    /// A table that one write has given the first key.
    pub fn initial(scope: &Scope) -> Self {
        let mut world = Self {
            table: Shared::new(Table { config: scope.config, ..Table::default() }),
            history: Shared::new(History::new(scope.config)),
            verdict: Verdict::default(),
            misstep: None,
            lock: None,
            heartbeats: Default::default(),
            issued: 0,
            actors: Default::default(),
            operations_left: scope.operations + 1,
            faults_left: scope.faults,
            services_left: scope.services.iter().copied().collect(),
            feed: Shared::new((0, Vec::new())),
        };
        let mut step = (WRITERS.start, Move::Begin(Write::UpsertFirst));
        while let Some(next) = world.after(scope, step) {
            (world, step.1) = (next, Move::Proceed);
        }
        world
    }

    /// The steps worth trying; [`World::after`] tells which are enabled. Of idle actors alike, only the first acts.
    pub fn steps(&self, scope: &Scope) -> Vec<Step> {
        let first_idle = |mut pool: std::ops::Range<ActorId>| pool.find(|id| self.actors[*id].is_idle());
        let pending = || self.table.timeline.pending();
        let mut steps = Vec::new();
        if let Some(id) = first_idle(WRITERS).filter(|_| self.operations_left > 0) {
            steps.extend(scope.writes.iter().map(|write| (id, Move::Begin(*write))));
        }
        if let Some(id) = first_idle(SERVICES) {
            match self.services_left.front() {
                Some(Service::Clean) => {
                    steps.extend(maintenance::clean_boundaries(self).map(|b| (id, Move::Schedule(b))))
                }
                Some(_) => steps.push((id, Move::Schedule(0))),
                None => {}
            }
            let is_service = |instant: &&Instant| !matches!(instant.action, Action::Write | Action::Rollback);
            steps.extend(pending().filter(is_service).map(|instant| (id, Move::Resume(instant.requested))));
        }
        if self.actors[JANITOR].is_idle() {
            let unfinished = pending().find(|instant| instant.action == Action::Rollback);
            steps.push((JANITOR, unfinished.map_or(Move::RollBack, |rollback| Move::Resume(rollback.requested))));
        }
        for id in (0..NAMES.len()).filter(|id| !self.actors[*id].is_idle()) {
            steps.push((id, Move::Proceed));
            if self.faults_left > 0 {
                steps.extend([(id, Move::Crash), (id, Move::Pause)]);
            }
            if !scope.has(Rule::LockReleasedByNonOwner) && self.actors[id].effects.is_empty() && self.lock.is_some() {
                steps.push((id, Move::BreakLock));
            }
        }
        steps
    }

    pub fn after(&self, scope: &Scope, (id, step): Step) -> Option<Self> {
        let actor = &self.actors[id];
        let needs_lock = match step {
            Move::Proceed => actor.effects.is_empty() && !matches!(actor.next, Task::Execute(_)),
            Move::Schedule(_) => self.services_left.front() != Some(&Service::Feed),
            Move::Resume(_) | Move::RollBack => true,
            Move::Begin(_) | Move::Crash | Move::Pause | Move::BreakLock => false,
        };
        if needs_lock && self.lock.is_some() {
            return None;
        }
        let mut world = self.clone();
        match step {
            Move::Proceed if !actor.effects.is_empty() => world.carry_out(id),
            Move::Crash => {
                world.faults_left -= 1;
                world.actors[id] = Actor::default();
            }
            Move::Pause => {
                world.faults_left -= 1;
                world.heartbeats.retain(|_, owner| *owner != id);
                world.lock.take_if(|holder| *holder == id && !scope.has(Rule::LockExpiresWhileHeld));
                (world.heartbeats != self.heartbeats || world.lock != self.lock).then_some(())?;
            }
            Move::BreakLock => world.lock = None,
            _ => {
                let Decision { locked, unlocked, next } = world.decide(scope, id, step)?;
                if !locked.is_empty() {
                    world.lock = Some(id);
                }
                let effects = locked.into_iter().map(|e| (e, true)).chain(unlocked.into_iter().map(|e| (e, false)));
                let effects = effects.map(|(effect, is_locked)| (Shared::new(effect), is_locked)).collect();
                world.actors[id] = Actor { effects, next };
                if scope.is_reduced && world.actors[id].is_inside() {
                    world.carry_out(id);
                }
            }
        }
        // The lock and the heartbeat end with the work, or with the process.
        let (is_inside, is_idle) = (world.actors[id].is_inside(), world.actors[id].is_idle());
        world.lock.take_if(|holder| *holder == id && !is_inside);
        world.heartbeats.retain(|_, owner| *owner != id || !is_idle);
        Some(world)
    }

    fn decide(&mut self, scope: &Scope, id: ActorId, step: Move) -> Option<Decision> {
        let table = self.table.clone();
        let instant = |time| table.timeline.get(time);
        let is_taken = |time| self.actors.iter().any(|a| [Task::Execute(time), Task::Complete(time)].contains(&a.next));
        match (step, self.actors[id].next.clone()) {
            (Move::Begin(write), _) => {
                self.operations_left -= 1;
                Some(writer::begin(scope, self, write))
            }
            (Move::Resume(time), _) if !instant(time)?.action.has_plan() => {
                (!is_taken(time)).then_some(recovery::execute(self, instant(time)?))
            }
            (Move::Schedule(_) | Move::Resume(_) | Move::RollBack, _) if self.is_restoring() => None,
            (Move::Schedule(boundary), _) => self.schedule(scope, boundary),
            (Move::Resume(time), _) => {
                let plan = instant(time).filter(|plan| rewrite::is_claimable(self, plan))?;
                Some(rewrite::claim(self, id, plan))
            }
            (Move::RollBack, _) => recovery::plan_rollback(scope, self),
            (_, Task::StartWrite(plan)) => Some(writer::start(scope, self, id, &plan)),
            (_, Task::CommitWrite(plan)) => Some(writer::commit(scope, self, id, &plan)),
            (_, Task::CommitRewrite(done)) => Some(rewrite::commit(scope, self, id, &done)),
            (_, Task::Execute(time)) => Some(recovery::execute(self, instant(time)?)),
            (_, Task::Complete(time)) => Some(recovery::complete(self, instant(time)?)),
            (_, Task::Idle) => None,
        }
    }

    fn schedule(&mut self, scope: &Scope, boundary: Time) -> Option<Decision> {
        match self.services_left.pop_front()? {
            Service::Compaction => rewrite::plan(scope, self, Action::Compaction),
            Service::LogCompaction => rewrite::plan(scope, self, Action::LogCompaction),
            Service::Clustering => rewrite::plan(scope, self, Action::Clustering),
            Service::Clean => Some(maintenance::plan_clean(scope, self, boundary)),
            Service::Archival => maintenance::archive(scope, self),
            Service::Savepoint => maintenance::savepoint(self),
            Service::Restore => recovery::plan_restore(scope, self),
            Service::Feed => {
                maintenance::consume(scope, self);
                Some(Decision::default())
            }
        }
    }

    fn carry_out(&mut self, id: ActorId) {
        let Some((effect, _)) = self.actors[id].effects.pop_front() else { return };
        let before = self.table.clone();
        self.table.edit(|table| match &*effect {
            Effect::Publish(instant, _) => table.timeline.put(instant.clone()),
            Effect::Remove(gone) => table.timeline.retain(|i| (i.requested, i.action) != (gone.requested, gone.action)),
            Effect::Put(name, content) => {
                _ = table.files.insert(name.clone(), DataFile { size: 0, content: content.clone() })
            }
            Effect::Delete(name) => _ = table.files.remove(name),
        });
        if let Effect::Publish(_, Some(event)) = &*effect {
            self.history.edit(|history| history.record(event.clone()));
        }
        if matches!(*effect, Effect::Publish(..) | Effect::Remove(_)) {
            self.misstep = illegal_step(&before.timeline, &self.table.timeline);
        }
        self.verdict = Verdict { changed_by_service: SERVICES.contains(&id), ..Verdict::default() };
    }

    /// The step from this state to `after`, in plain words.
    pub fn tell(&self, (id, step): Step, after: &Self) -> String {
        let actor = &self.actors[id];
        let what = match (step, actor.effects.front(), &actor.next) {
            (Move::Begin(write), ..) => format!("takes a snapshot, to {write}"),
            (Move::Schedule(_), ..) if self.services_left[0] == Service::Feed => "reads incrementally".into(),
            (Move::Schedule(_), ..) => format!("locks and plans the {}", self.services_left[0]),
            (Move::Resume(time), ..) => format!("takes up instant {time}"),
            (Move::RollBack, ..) => "locks and plans a rollback".into(),
            (Move::Crash, ..) => "crashes".into(),
            (Move::Pause, ..) => "pauses until it is taken for dead".into(),
            (Move::BreakLock, ..) => "gives up waiting and releases another's lock".into(),
            (Move::Proceed, Some((effect, _)), _) => tell_effect(effect),
            (Move::Proceed, None, Task::Execute(time)) => format!("lists what instant {time} deletes"),
            _ if after.actors[id].is_idle() => "locks, checks and aborts".into(),
            (_, _, Task::StartWrite(_)) => "locks and takes a requested time".into(),
            _ => "locks, checks and takes a completion time".into(),
        };
        format!("{} {what}", NAMES[id])
    }
}

fn tell_effect(effect: &Effect) -> String {
    match effect {
        Effect::Publish(instant, _) => {
            let target = instant.detail.target.map(|time| format!(", aimed at {time}")).unwrap_or_default();
            match instant.state {
                _ if instant.is_archived => format!("archives {instant}"),
                State::Completed(time) => format!("completes {instant} at {time}"),
                State::Requested | State::Inflight => format!("publishes {instant}{target}"),
            }
        }
        Effect::Remove(instant) => format!("removes {instant} from the timeline"),
        Effect::Put(name, _) => format!("writes {name}"),
        Effect::Delete(name) => format!("deletes {name}"),
    }
}
