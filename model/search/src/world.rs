//! The state that the search explores.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use drawstring_kernel::changes::{Effect, Transition};
use drawstring_kernel::failure::{Heartbeat, Owner};
use drawstring_kernel::fencing::{self, Record};
use drawstring_kernel::terms::{Instant, InstantTime, Timeline};
use drawstring_kernel::timing::Now;
use drawstring_model::meaning::History;
use drawstring_model::stored::{self, Name, Table};
use drawstring_model::{Row, Violation};

use crate::index::Merged;
use crate::rewrite::Run;
use crate::scope::{Scope, Service};
use crate::shared::{Shared, hash_of};
use crate::storage::{CLOCK_MS, Content, Storage};
use crate::view::{self, View};
use crate::writer::Transaction;

pub(crate) type ActorId = usize;

pub(crate) const NAMES: [&str; 7] =
    ["writer A", "writer B", "service X", "service Y", "rollback", "successor P", "successor Q"];
pub(crate) const WRITERS: Range<ActorId> = 0..2;
pub(crate) const SERVICES: Range<ActorId> = 2..4;
pub(crate) const JANITOR: ActorId = 4;
/// They stand for any process, from when it takes a lease over until it has finished the record there.
pub(crate) const SUCCESSORS: Range<ActorId> = 5..7;

/// On disk it stands for the lock of the operating system, and never has a record.
pub(crate) type Lease = fencing::Lease<Shared<Record<Content>>>;

/// One request to storage.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Request {
    /// The conditional put of the lease.
    Decide(Shared<Record<Content>>),
    Apply(Effect<Content>),
    Put(Name, Arc<stored::Content>),
    Delete(Name),
}

/// What an actor decides next, once its requests are done.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) enum Task {
    #[default]
    Idle,
    StartWrite(Shared<Transaction>),
    CommitWrite(Shared<Transaction>),
    CommitRewrite(Shared<Run>),
    /// Deletes the files of a clean, a rollback or a restore. With `true`, the rollback's plan is to go too.
    Execute(InstantTime, bool),
    Complete(InstantTime, bool),
    /// In the hold of the lock that began it.
    CompleteIndex(Instant, Content),
    PublishIndex(Shared<Merged>),
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Actor {
    /// The lease as it last wrote it, while it believes that it has the lock.
    pub hold: Option<Shared<Lease>>,
    /// Whether it has been silent in this hold for long enough to be overtaken.
    pub is_silent: bool,
    pub locked: VecDeque<Shared<Request>>,
    /// These follow once it has given the lock up.
    pub unlocked: VecDeque<Shared<Request>>,
    pub next: Task,
}

impl Actor {
    pub fn request(&self) -> Option<&Shared<Request>> {
        self.locked.front().or(self.unlocked.front())
    }

    pub fn is_idle(&self) -> bool {
        self.request().is_none() && self.next == Task::Idle
    }
}

/// The outcome of reading storage.
#[derive(Default)]
pub(crate) struct Decision {
    /// Under the lock, but ahead of the fence.
    pub scratch: Transition<Content>,
    pub change: Transition<Content>,
    /// The timeline, which `change` keeps in step.
    pub timeline: Timeline,
    pub unlocked: Vec<Request>,
    pub next: Task,
}

impl Decision {
    pub fn on(view: &View) -> Self {
        Self { timeline: view.loaded.clone(), ..Self::default() }
    }

    pub fn now(&self) -> Now<'_> {
        Now { timeline: &self.timeline, floor: None, clock_ms: CLOCK_MS }
    }

    pub fn then(self, next: Task) -> Self {
        Self { next, ..self }
    }
}

/// What follows from storage and the history, worked out once for all the states that share them. No part of a state's identity.
#[derive(Clone, Debug, Default)]
pub(crate) struct Derived {
    pub timeline: Arc<OnceLock<Timeline>>,
    pub table: Arc<OnceLock<Table>>,
    pub violations: Arc<OnceLock<Vec<Violation>>>,
    /// Whether a service made the last change to storage.
    pub is_services: bool,
}

impl PartialEq for Derived {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct World {
    pub storage: Storage,
    pub history: Shared<History>,
    pub derived: Derived,
    /// A violation that lies in the last step rather than in a state.
    pub misstep: Option<Violation>,
    /// Absent while the lock is free and there is no record.
    pub lease: Option<Shared<Lease>>,
    /// Requests whose senders have given up on them, and that may still land.
    pub late: Vec<Shared<Request>>,
    /// The instants with a live heartbeat, and whose it is.
    pub heartbeats: BTreeMap<InstantTime, ActorId>,
    /// How often each plan has been claimed. It stands for the random part of a write token.
    pub runs: BTreeMap<InstantTime, u8>,
    /// The newest time that was chosen but perhaps not published. Only a slip sets it.
    pub issued: Option<InstantTime>,
    pub actors: [Actor; NAMES.len()],
    pub operations_left: u8,
    pub faults_left: u8,
    pub services_left: VecDeque<Service>,
    /// The incremental reader's checkpoint, and what it has been given.
    pub feed: Shared<(InstantTime, Vec<Row>)>,
}

/// The search tells states apart by their hashes. Swapping two actors of a kind changes nothing.
impl Hash for World {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { storage, history, misstep, lease, late, heartbeats, runs, issued, actors, feed, .. } = self;
        (storage, history, misstep, lease, late, runs, issued, feed).hash(state);
        (self.operations_left, self.faults_left, self.services_left.len()).hash(state);
        let heartbeat = |id| heartbeats.iter().find(|(_, owner)| **owner == id).map(|(time, _)| time);
        let mut each: [u64; NAMES.len()] = std::array::from_fn(|id| hash_of((&actors[id], heartbeat(id))));
        [WRITERS, SERVICES, SUCCESSORS].into_iter().for_each(|alike| each[alike].sort_unstable());
        each.hash(state);
    }
}

impl World {
    pub fn timeline(&self) -> &Timeline {
        self.derived.timeline.get_or_init(|| view::load(&self.storage))
    }

    pub fn view<'a>(&'a self, scope: &'a Scope) -> View<'a> {
        View::new(scope, &self.storage, self.timeline())
    }

    /// What the judge takes storage for.
    pub fn table(&self) -> &Table {
        self.derived.table.get_or_init(|| self.storage.lift(self.history.config()))
    }

    pub fn owner_of(&self, instant: &Instant) -> Owner {
        let is_fresh = self.heartbeats.contains_key(&instant.time);
        let heartbeat = if is_fresh { Heartbeat::Fresh { is_drawstring: true } } else { Heartbeat::Expired };
        Owner::of(instant, heartbeat).filter(|_| instant.action.writes_files()).unwrap_or(Owner::Nobody)
    }
}
