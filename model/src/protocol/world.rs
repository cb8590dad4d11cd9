//! The state that the search explores.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use super::scope::Service;
use super::writer::Transaction;
use crate::meaning::{Event, History};
use crate::stored::{Action, Content, Detail, Instant, Name, State, Table};
use crate::{Row, Time, Violation};

pub(super) type ActorId = usize;

pub(super) const NAMES: [&str; 5] = ["writer A", "writer B", "service X", "service Y", "rollback"];
pub(super) const WRITERS: Range<ActorId> = 0..2;
pub(super) const SERVICES: Range<ActorId> = 2..4;
pub(super) const JANITOR: ActorId = 4;

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A value that many states share, hashed once.
#[derive(Debug)]
pub(super) struct Shared<T>(Arc<T>, u64);

impl<T: Hash> Shared<T> {
    pub fn new(value: T) -> Self {
        let hash = hash_of(&value);
        Self(Arc::new(value), hash)
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut T))
    where
        T: Clone,
    {
        let mut value = T::clone(self);
        change(&mut value);
        *self = Self::new(value);
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1.hash(state);
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1 && self.0 == other.0
    }
}

/// What the invariants say of storage, worked out once for all the states that share it. No part of a state's identity.
#[derive(Clone, Debug, Default)]
pub(super) struct Verdict {
    pub changed_by_service: bool,
    pub violations: Arc<OnceLock<Vec<Violation>>>,
}

impl PartialEq for Verdict {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// One change to storage.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) enum Effect {
    /// Writes a timeline file. A completion also enters the history that gives the table its meaning.
    Publish(Instant, Option<Event>),
    Remove(Instant),
    Put(Name, Arc<Content>),
    Delete(Name),
}

/// What an actor decides next, once its effects are done.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) enum Task {
    #[default]
    Idle,
    StartWrite(Shared<Transaction>),
    CommitWrite(Shared<Transaction>),
    CommitRewrite(Shared<Instant>),
    /// A clean, a rollback or a restore, by requested time.
    Execute(Time),
    Complete(Time),
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct Actor {
    /// Each with whether it belongs to the hold of the lock in which it was decided.
    pub effects: VecDeque<(Shared<Effect>, bool)>,
    pub next: Task,
}

impl Actor {
    pub fn is_idle(&self) -> bool {
        self.effects.is_empty() && self.next == Task::Idle
    }

    /// Whether it acts on the belief that it holds the lock.
    pub fn is_inside(&self) -> bool {
        self.effects.front().is_some_and(|(_, is_locked)| *is_locked)
    }
}

/// The outcome of reading storage: effects under the lock, effects after it, and the next decision.
#[derive(Default)]
pub(super) struct Decision {
    pub locked: Vec<Effect>,
    pub unlocked: Vec<Effect>,
    pub next: Task,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct World {
    pub table: Shared<Table>,
    pub history: Shared<History>,
    pub verdict: Verdict,
    /// A violation that lies in the last step rather than in a state.
    pub misstep: Option<Violation>,
    pub lock: Option<ActorId>,
    /// The instants with a live heartbeat, and whose it is.
    pub heartbeats: BTreeMap<Time, ActorId>,
    /// The newest time that was issued but perhaps not published. It stays 0 while all rules are on.
    pub issued: Time,
    pub actors: [Actor; NAMES.len()],
    pub operations_left: u8,
    pub faults_left: u8,
    pub services_left: VecDeque<Service>,
    /// The incremental reader's checkpoint, and what it has been given.
    pub feed: Shared<(Time, Vec<Row>)>,
}

/// The search tells states apart by their hashes. Swapping the two writers, or the two services, changes nothing.
impl Hash for World {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self {
            table,
            history,
            verdict: _,
            misstep,
            lock,
            heartbeats,
            issued,
            actors,
            operations_left,
            faults_left,
            services_left,
            feed,
        } = self;
        (table, history, misstep, issued, operations_left, faults_left, services_left, feed).hash(state);
        let heartbeat = |id| heartbeats.iter().find(|(_, owner)| **owner == id).map(|(time, _)| time);
        let mut each: [u64; NAMES.len()] =
            std::array::from_fn(|id| hash_of((&actors[id], *lock == Some(id), heartbeat(id))));
        each[WRITERS].sort_unstable();
        each[SERVICES].sort_unstable();
        each.hash(state);
    }
}

impl World {
    /// A time above every other. Only meaningful under the lock.
    pub fn new_time(&self) -> Time {
        self.table.timeline.newest().max(self.issued) + 1
    }

    /// A new instant that is `state`.
    pub fn new_instant(&self, action: Action, state: State, detail: Detail) -> Instant {
        Instant { requested: self.new_time(), action, state, is_archived: false, detail: Arc::new(detail) }
    }

    pub fn is_restoring(&self) -> bool {
        self.table.timeline.restoring_to().is_some()
    }
}

pub(super) fn in_state(instant: &Instant, state: State) -> Instant {
    Instant { state, ..instant.clone() }
}
