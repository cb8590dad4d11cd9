//! One path through the state graph, for scopes too large to search.

use super::scope::Scope;
use super::step::Move;
use super::world::World;
use crate::Violation;
use crate::meaning::History;
use crate::stored::Table;

/// Where a walk ended.
pub struct Visit {
    pub table: Table,
    pub history: History,
    /// What was broken on the way, which with every rule on is nothing.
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
                Move::Crash | Move::Pause | Move::BreakLock | Move::Begin(_) => 1,
                Move::Schedule(_) | Move::Resume(_) | Move::RollBack => 3,
                Move::Proceed => 16,
            };
            let end = weight + enabled.last().map_or(0, |(end, _)| *end);
            enabled.extend(world.after(scope, step).map(|next| (end, next)));
        }
        let Some(&(total, _)) = enabled.last() else { break };
        world = enabled.swap_remove(enabled.partition_point(|(end, _)| *end <= usize::from(choice) % total)).1;
        violations.extend(world.violations(scope));
    }
    Visit { table: Table::clone(&world.table), history: History::clone(&world.history), violations }
}
