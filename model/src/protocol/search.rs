//! The exhaustive search.

use serde::Serialize;
use stateright::{Checker, HasDiscoveries, Model, Property};

use super::rules::Rule;
use super::scope::Scope;
use super::step::{Move, Step};
use super::world::World;
use crate::Violation;

const SAFE: &str = "every invariant holds";
const LIVE: &str = "pending work can finish";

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
    pub counterexample: Option<Counterexample>,
}

struct Protocol(Scope);

impl Model for Protocol {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::initial(&self.0)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend(world.steps(&self.0));
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        world.after(&self.0, step)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SAFE, |model: &Self, world: &World| world.violations(&model.0).is_empty()),
            Property::always(LIVE, Self::can_finish),
        ]
    }
}

impl Protocol {
    /// Every step spends a budget or advances a task, so every run ends. Pending work can therefore always finish if,
    /// wherever there is some, there is also a step that is neither a fault nor new work.
    fn can_finish(&self, world: &World) -> bool {
        let is_quiet = world.table.timeline.pending().next().is_none() && world.actors.iter().all(|a| a.is_idle());
        let helps = |step: &Step| matches!(step.1, Move::Proceed | Move::Resume(_) | Move::RollBack);
        is_quiet
            || world.actors.iter().any(|actor| !actor.effects.is_empty())
            || world.steps(&self.0).into_iter().filter(helps).any(|step| world.after(&self.0, step).is_some())
    }
}

/// Visits every state of `scope`, on one thread, or stops at a shortest counterexample.
pub fn search(scope: &Scope) -> Outcome {
    let checker = || Protocol(scope.clone()).checker().finish_when(HasDiscoveries::AnyFailures);
    let outcome = |states, counterexample| Outcome { scope: scope.to_string(), states, counterexample };
    // Depth first needs far less memory, and breadth first finds the shortest run.
    if scope.without.is_none() {
        let deep = checker().spawn_dfs().join();
        if deep.discoveries().is_empty() {
            return outcome(deep.unique_state_count(), None);
        }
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

/// Searches with `rule` switched off, in a scope where that matters.
pub fn refute(rule: Rule) -> Outcome {
    search(&Scope { without: Some(rule), ..Scope::exposing(rule) })
}
