//! Failure: who is dead, what may be undone, and who may still complete.

use std::collections::BTreeSet;

use crate::terms::{Action, Instant, State, Timeline};

/// Whether anyone is still at work on a pending instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Alive {
        is_drawstring: bool,
    },
    Dead,
    /// A writer that keeps no heartbeat has begun it, and may or may not be alive.
    Unwatched,
    /// It is a plan that waits to be run, or work that anyone may finish.
    Nobody,
}

/// The file that the owner of an instant touches while it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heartbeat {
    Absent,
    Expired,
    Fresh { is_drawstring: bool },
}

impl Owner {
    /// R1. By default Hudi keeps no heartbeat, so the lack of one proves a death only where the instant is Drawstring's.
    /// `None` if it comes down to that.
    pub fn of(instant: &Instant, heartbeat: Heartbeat) -> Option<Self> {
        match heartbeat {
            Heartbeat::Fresh { is_drawstring } => Some(Self::Alive { is_drawstring }),
            // An instant without its first file is what a late put leaves of one that was undone.
            _ if instant.file(State::Requested).is_none() => Some(Self::Dead),
            _ if instant.action.reorganises() && instant.state == State::Requested => Some(Self::Nobody),
            Heartbeat::Expired => Some(Self::Dead),
            Heartbeat::Absent => None,
        }
    }
}

/// What has happened to a pending instant since its owner took it.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub is_being_undone: bool,
    /// Whether its heartbeat has ever been late enough for another to take it for dead.
    pub has_lapsed: bool,
}

/// Why an instant may not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forfeit {
    RolledBack,
    Lapsed,
}

/// The next step for a process that wants to run a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It starts the plan's heartbeat and marks it inflight, in this hold of the lock.
    Take,
    /// An earlier run has left files.
    RollBackFirst,
    Running,
    /// Hudi may be running it.
    Unwatched,
}

pub trait Failure {
    /// R1: a write is rolled back only once its owner is dead. One that is merely slow would commit without its files.
    /// `is_alone` is the user's promise that no other Drawstring writes the table.
    fn has_failed(&self, owner: Owner, is_alone: bool) -> bool {
        owner == Owner::Dead || (is_alone && owner == Owner::Alive { is_drawstring: true })
    }

    /// R2 and R4: decided under the lock. After a lapse another process may be deleting the instant's files.
    fn forfeit(&self, timeline: &Timeline, instant: &Instant, standing: Standing) -> Option<Forfeit> {
        let now = timeline.find(instant.time, instant.action);
        let is_pending = now.is_some_and(|now| !now.is_completed() && now.file(State::Requested).is_some());
        match standing {
            _ if !is_pending || standing.is_being_undone => Some(Forfeit::RolledBack),
            Standing { has_lapsed: true, .. } => Some(Forfeit::Lapsed),
            _ => None,
        }
    }

    /// R4: two runs of a plan write under one time, so the rollback of one would take the files of the other.
    fn claim(&self, plan: &Instant, owner: Owner, is_being_undone: bool) -> Claim {
        match owner {
            Owner::Unwatched if !is_being_undone => Claim::Unwatched,
            Owner::Alive { .. } => Claim::Running,
            _ if plan.state == State::Inflight || is_being_undone => Claim::RollBackFirst,
            _ => Claim::Take,
        }
    }

    /// F1: the `announced` files that a commit does not name. They go before it, since a reader that lists would count
    /// them.
    fn surplus(&self, announced: &mut dyn Iterator<Item = &String>, named: &BTreeSet<String>) -> Vec<String> {
        announced.filter(|path| !named.contains(*path)).cloned().collect()
    }
}

/// R3 and R4: a rollback takes a write off the timeline. A plan keeps its requested file, and waits for another run.
pub fn lowest_state_undone(action: Action) -> State {
    if action.reorganises() { State::Inflight } else { State::Requested }
}
