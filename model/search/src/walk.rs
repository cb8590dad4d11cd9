//! One path through the state graph, for scopes too large to search.

use drawstring_model::Violation;
use drawstring_model::meaning::History;
use drawstring_model::stored::Table;

use crate::scope::Scope;
use crate::step::Move;
use crate::world::World;

/// Where a walk ended.
pub struct Visit {
    pub table: Table,
    pub history: History,
    /// What was broken on the way, which with the shipped kernel is nothing.
    pub violations: Vec<Violation>,
}

/// Takes one enabled step for each of `choices`, or until there is none. Faults are rarer than other steps.
pub fn walk(scope: &Scope, choices: &[u16]) -> Visit {
    let mut world = World::initial(scope);
    let mut violations = Vec::new();
    for &choice in choices {
        let mut enabled: Vec<(usize, World)> = Vec::new();
        for step in world.steps(scope) {
            let weight = match step.1 {
                Move::Proceed => 24,
                Move::Schedule(_) | Move::Resume(_) | Move::RollBack | Move::TakeOver => 3,
                _ => 1,
            };
            let end = weight + enabled.last().map_or(0, |(end, _)| *end);
            enabled.extend(world.after(scope, step).map(|next| (end, next)));
        }
        let Some(&(total, _)) = enabled.last() else { break };
        world = enabled.swap_remove(enabled.partition_point(|(end, _)| *end <= usize::from(choice) % total)).1;
        violations.extend(world.violations(scope));
    }
    Visit { table: world.table().clone(), history: History::clone(&world.history), violations }
}
