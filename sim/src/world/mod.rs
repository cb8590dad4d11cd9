//! The world that the engine runs in. Every storage request, lock call and timer waits here at a gate.

mod files;
mod hbase;
mod lock;
pub(crate) mod path;
mod process;
mod request;
mod store;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::channel::oneshot;

pub(crate) use self::files::Files;
pub(crate) use self::hbase::GatedHBase;
pub(crate) use self::lock::{OsLock, Watched};
pub(crate) use self::process::Process;
pub(crate) use self::request::{Injected, Reply, Request, Response};
pub(crate) use self::store::GatedStore;

/// 2025-01-01 00:00:00 UTC, when every run begins.
pub(crate) const EPOCH_MS: i64 = 1_735_689_600_000;
pub(crate) const EPOCH: drawstring_model::Time = 20_250_101_000_000_000;

/// The part of a process that a scheduler can pick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// The operation that the actor was asked for.
    Main,
    /// All that the engine spawned.
    Background,
}

/// A request that waits for the scheduler.
pub(crate) struct Gate {
    pub actor: usize,
    pub lane: Lane,
    /// The task, and the count of its requests: an order that does not depend on how the executor polls.
    pub order: (u32, u32),
    pub request: Request,
    pub asked_ms: i64,
    /// The turn at the lock in which the request was made.
    pub turn: Option<u64>,
    pub reply: oneshot::Sender<Reply>,
}

/// What processes and the scheduler both see.
pub(crate) struct World {
    pub now_ms: i64,
    /// Where the table is.
    pub location: String,
    pub gates: Vec<Gate>,
    /// The actor that has the operating system's lock.
    pub os_lock: Option<usize>,
    /// The latest turn at the lock that has begun, and whose it is.
    pub latest_turn: Option<(u64, usize)>,
    pub marks: BTreeMap<&'static str, u64>,
    /// The message of the first panic in any task.
    pub panic: Option<String>,
}

impl World {
    /// Who has entered the lock since the turn in which a request was made.
    pub fn overtaker(&self, turn: Option<u64>) -> Option<usize> {
        self.latest_turn.filter(|(latest, _)| turn.is_some_and(|turn| turn < *latest)).map(|(_, actor)| actor)
    }

    pub fn new() -> Shared<Self> {
        Shared::new(Self {
            now_ms: EPOCH_MS,
            location: "/table".to_owned(),
            gates: Vec::new(),
            os_lock: None,
            latest_turn: None,
            marks: BTreeMap::new(),
            panic: None,
        })
    }

    /// The gate that a lane would pass next, if it can move. Only the main lane may make the clock move.
    pub fn next_gate(&self, actor: usize, lane: Lane, newest_first: bool) -> Option<usize> {
        let rank = |gate: &Gate| match gate.request {
            Request::Lock { deadline } if self.os_lock.is_some() && deadline > self.now_ms => None,
            Request::Sleep { until } if lane == Lane::Background && until > self.now_ms => None,
            Request::Sleep { until } => Some((until, gate.order.0, gate.order.1)),
            _ => Some((0, gate.order.0, if newest_first { u32::MAX - gate.order.1 } else { gate.order.1 })),
        };
        let own = self.gates.iter().enumerate().filter(|(_, gate)| gate.actor == actor && gate.lane == lane);
        own.filter_map(|(index, gate)| Some((rank(gate)?, index))).min().map(|(_, index)| index)
    }

    /// When the next background timer of an actor that `is_running` ends.
    pub fn next_timer(&self, is_running: impl Fn(usize) -> bool) -> Option<i64> {
        let background = self.gates.iter().filter(|gate| gate.lane == Lane::Background && is_running(gate.actor));
        background.filter_map(|gate| gate.request.wakes_at()).min()
    }
}

/// A value that the tasks of one run share. They are all on one thread, but the engine asks for `Send`.
#[derive(Default)]
pub(crate) struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
