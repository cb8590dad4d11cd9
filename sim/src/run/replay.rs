//! Following a schedule.

use super::{BUDGET, Going, Record, Run, Stop};
use crate::planted::FIXED_GUARDS;
use crate::schedule::{Fault, Point, Schedule, Step};
use crate::world::{Lane, Request};
use crate::{Error, Executor, Rule};

/// What to do about a step that cannot be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    /// Fail.
    Exact,
    /// Take as much of it as can be taken. For a schedule that was edited, or recorded under other rules.
    Loose,
}

impl Schedule {
    /// Runs the schedule. The record holds the steps that were really taken.
    pub fn replay(&self, executor: Executor, fidelity: Fidelity) -> Result<Record, Error> {
        self.setup.validate()?;
        let rules = self.without.iter().filter(|name| !FIXED_GUARDS.split(' ').any(|fixed| fixed == *name));
        let without = rules.map(|name| name.parse()).collect::<Result<Vec<Rule>, _>>()?;
        let record = Run::play(executor, &self.setup, &without, async |run| run.follow(&self.steps, fidelity).await);
        match record.ending {
            super::Ending::Astray(why) => Err(Error::Astray(why)),
            _ => Ok(record),
        }
    }
}

impl Run {
    pub async fn follow(&mut self, steps: &[Step], fidelity: Fidelity) -> Going {
        for (index, step) in steps.iter().enumerate() {
            match self.take(step, fidelity).await {
                Err(Stop::Astray(_)) if fidelity == Fidelity::Loose => {}
                Err(Stop::Astray(why)) => {
                    return Err(Stop::Astray(format!(
                        "step {}: {} {why}",
                        index + 1,
                        step.actor().unwrap_or_default()
                    )));
                }
                going => going?,
            }
        }
        Ok(())
    }

    async fn take(&mut self, step: &Step, fidelity: Fidelity) -> Going {
        let known = self.setup.actors.iter().position(|actor| Some(actor.name.as_str()) == step.actor());
        let actor = || known.ok_or_else(|| Stop::Astray("is not an actor".to_owned()));
        match step {
            Step::Run { start, through, fault, .. } => {
                let actor = actor()?;
                if let Some(operation) = start {
                    if fidelity == Fidelity::Loose {
                        self.run_alone(actor).await?;
                    }
                    require(!self.is_busy(actor), || "has not finished its last operation".to_owned())?;
                    self.start(actor, operation.clone()).await?;
                } else {
                    require(self.is_busy(actor), || "has no operation under way".to_owned())?;
                }
                self.run_through(actor, through.as_ref(), *fault).await
            }
            Step::Background { action, fault, .. } => {
                let next = self.peek(actor()?, Lane::Background, Request::action);
                require(next.as_ref() == Some(action), || format!("is not {action} in the background"))?;
                self.step_if_possible(actor()?, Lane::Background, *fault).await
            }
            Step::Pause { millis, .. } => self.pause(actor()?, self.bounded(*millis)).await,
            Step::Wait { millis } => self.wait(self.bounded(*millis)).await,
            Step::Chore { chore } => self.do_chore(*chore).await,
            Step::Land { .. } => {
                require(self.has_late_put(actor()?), || "has no delayed put".to_owned())?;
                self.land(actor()?).await
            }
        }
    }

    /// Every heartbeat in a wait is simulated, so a file must not ask for years.
    fn bounded(&self, millis: u64) -> u64 {
        millis.min(1000 * self.setup.timing.expiry_ms())
    }

    async fn run_through(&mut self, actor: usize, last: Option<&Point>, fault: Option<Fault>) -> Going {
        if last == Some(&Point::beginning()) {
            return Ok(());
        }
        let goal = || last.map_or_else(|| "the end of its operation".to_owned(), Point::to_string);
        for _ in 0..BUDGET {
            if !self.is_busy(actor) {
                return require(last.is_none(), || format!("finished without {}", goal()));
            }
            let next = self.next_point(actor);
            require(next.is_some(), || format!("has to wait for another before {}", goal()))?;
            if next.as_ref() == last {
                return self.step_if_possible(actor, Lane::Main, fault).await;
            }
            self.step(actor, Lane::Main, None).await?;
        }
        require(false, || format!("never gets to {}", goal()))
    }

    async fn step_if_possible(&mut self, actor: usize, lane: Lane, fault: Option<Fault>) -> Going {
        if let Some(fault) = fault {
            let is_possible = self.peek(actor, lane, |request| request.can_suffer(fault, &self.setup));
            require(is_possible == Some(true), || format!("cannot meet a {fault} there"))?;
        }
        self.step(actor, lane, fault).await
    }
}

fn require(holds: bool, why_not: impl FnOnce() -> String) -> Going {
    if holds { Ok(()) } else { Err(Stop::Astray(why_not())) }
}
