//! The exhaustive search.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use drawstring_kernel::terms::Action;
use drawstring_model::Violation;
use serde::Serialize;
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::feats::Feat;
use crate::scope::Scope;
use crate::step::{Move, Step};
use crate::world::World;

const SAFE: &str = "every invariant holds";
const LIVE: &str = "pending work can finish";
/// Far above the longest run. With a hazard, two services can roll each other back for ever.
const MOST_STEPS: usize = 150;

/// A shortest run that ends badly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Counterexample {
    pub steps: Vec<String>,
    /// Empty if the fault is that pending work can never finish.
    pub violations: Vec<Violation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub scope: String,
    /// Distinct states visited: all of them, unless there is a counterexample.
    pub states: usize,
    /// What some run has achieved.
    pub feats: BTreeSet<Feat>,
    pub counterexample: Option<Counterexample>,
}

struct Protocol {
    scope: Scope,
    has_failed: AtomicBool,
    feats: Mutex<BTreeSet<Feat>>,
}

impl Model for Protocol {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::initial(&self.scope)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        if world.actors.iter().all(|actor| actor.is_idle()) {
            self.feats.lock().expect("no thread panics").extend(world.feats(&self.scope));
        }
        steps.extend(world.steps(&self.scope));
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        world.after(&self.scope, step)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SAFE, |model: &Self, world: &World| {
                model.judge(world.violations(&model.scope).is_empty())
            }),
            Property::always(LIVE, |model: &Self, world: &World| model.judge(model.can_finish(world))),
        ]
    }
}

impl Protocol {
    /// Only the first failure counts. Stateright would replace it with a later, longer one.
    fn judge(&self, holds: bool) -> bool {
        holds || self.has_failed.swap(true, Ordering::Relaxed)
    }

    /// Every step spends a budget or advances a task, so every run ends. Pending work can therefore always finish if,
    /// wherever there is some, there is also a step that is neither a fault nor new work.
    fn can_finish(&self, world: &World) -> bool {
        // What a crash leaves of a savepoint protects nothing, and goes with the next archival.
        let is_pending = world.timeline().pending().any(|instant| instant.action != Action::Savepoint);
        let has_record = world.lease.as_ref().is_some_and(|lease| lease.decided.is_some());
        let helps = |step: &Step| matches!(step.1, Move::Proceed | Move::Resume(_) | Move::RollBack | Move::TakeOver);
        (!is_pending && !has_record && world.actors.iter().all(|actor| actor.is_idle()))
            || world.actors.iter().any(|actor| actor.request().is_some())
            || world.steps(&self.scope).into_iter().filter(helps).any(|step| world.after(&self.scope, step).is_some())
    }
}

/// Visits every state of `scope`, on one thread, or stops at a shortest counterexample.
pub fn search(scope: &Scope) -> Outcome {
    let protocol = || Protocol { scope: scope.clone(), has_failed: AtomicBool::default(), feats: Mutex::default() };
    let checker = || protocol().checker().finish_when(HasDiscoveries::AnyFailures);
    // Depth first needs far less memory, and breadth first finds the shortest run.
    let deep = checker().target_max_depth(MOST_STEPS).spawn_dfs().join();
    let feats = std::mem::take(&mut *deep.model().feats.lock().expect("no thread panics"));
    let outcome = |states, counterexample| Outcome { scope: scope.to_string(), states, feats, counterexample };
    if deep.discoveries().is_empty() {
        assert!(deep.max_depth() < MOST_STEPS, "a run of {scope} does not end");
        return outcome(deep.unique_state_count(), None);
    }
    let broad = checker().spawn_bfs().join();
    let counterexample = broad.discovery(SAFE).or_else(|| broad.discovery(LIVE)).map(|path| {
        let violations = path.last_state().violations(scope);
        let run = path.into_vec();
        let steps = run.windows(2).filter_map(|pair| Some(pair[0].0.tell(pair[0].1?, &pair[1].0))).collect();
        Counterexample { steps, violations }
    });
    outcome(broad.unique_state_count(), counterexample)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Size;

    #[test]
    fn the_kernel_implements_the_meaning_in_the_small_scopes() {
        let mut feats = BTreeSet::new();
        for scope in Scope::all(Size::Small) {
            let outcome = search(&scope);
            assert!(outcome.counterexample.is_none(), "{outcome:#?}");
            assert!(outcome.feats.contains(&Feat::EveryWriteCommits), "{outcome:?}");
            feats.extend(outcome.feats);
        }
        assert_eq!(Vec::from_iter(feats), Feat::ALL);
    }
}
