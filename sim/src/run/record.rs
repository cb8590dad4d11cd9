//! What a run leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::AddAssign;

use drawstring_model::stored;
use serde::Serialize;

use super::{Going, Stop};
use crate::check::Failure;
use crate::client::Outcome;
use crate::schedule::{Fault, Operation, Point, Schedule};
use crate::world::Request;

/// One finished run.
#[derive(Debug)]
pub struct Record {
    /// Replaying this gives the same run.
    pub schedule: Schedule,
    pub ending: Ending,
    pub tally: Tally,
    pub(crate) trace: Vec<Entry>,
    /// The table as storage last held it, and the files that it had held before.
    pub(crate) table: stored::Table,
    pub(crate) deleted: BTreeSet<stored::Name>,
}

impl Record {
    pub fn failure(&self) -> Option<&Failure> {
        if let Ending::Failed(failure) = &self.ending { Some(failure) } else { None }
    }

    /// Whether it failed with rows that a user could see to be wrong.
    pub fn shows_harm(&self) -> bool {
        self.failure().is_some_and(|failure| failure.read.is_some())
    }

    /// A hash of the history: every request in order, with its time and bytes, and every answer to a client.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.trace.iter().for_each(|entry| entry.digest(&mut hasher));
        hasher.finish()
    }

    /// Every action of the operation that a step is part of, each with the index of its own step.
    pub(crate) fn points_of_operation(&self, step: usize) -> Vec<(usize, Point)> {
        let name = self.schedule.steps[step].actor();
        let actor = self.schedule.setup.actors.iter().position(|actor| Some(actor.name.as_str()) == name);
        let (mut points, mut taken) = (Vec::new(), BTreeMap::new());
        for entry in self.trace.iter().filter(|entry| Some(entry.actor) == actor && !entry.in_background) {
            match &entry.what {
                _ if entry.step == self.schedule.steps.len() => break,
                What::Begins(_) if entry.step > step => break,
                What::Begins(_) => (points, taken) = Default::default(),
                What::Acts(request, _) => {
                    let time = *taken.entry(request.action()).and_modify(|times| *times += 1).or_insert(1);
                    points.push((entry.step, Point { action: request.action(), time }));
                }
                What::Lands(_) | What::Ends(_) => {}
            }
        }
        points
    }

    /// The actions that others can see which come just before and just after the end of a step.
    pub(crate) fn visible_points_around(&self, step: usize) -> Vec<Point> {
        let visible = self.points_of_operation(step).into_iter().filter(|(_, point)| point.action.is_visible());
        let (mut before, after): (Vec<_>, Vec<_>) = visible.partition(|(index, _)| *index <= step);
        before.pop().into_iter().chain(after.into_iter().next()).map(|(_, point)| point).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Clean,
    /// The run met the named limit of Hudi's protocol under `hudi` isolation, and stopped there.
    Limit(&'static str),
    Failed(Box<Failure>),
    /// A replay could not follow its schedule, for this reason.
    Astray(String),
    /// An enumeration had been here before.
    Seen,
}

impl From<Going> for Ending {
    fn from(going: Going) -> Self {
        match going {
            Ok(()) => Self::Clean,
            Err(Stop::Limit(name)) => Self::Limit(name),
            Err(Stop::Failed(failure)) => Self::Failed(failure),
            Err(Stop::Astray(why)) => Self::Astray(why),
            Err(Stop::Seen) => Self::Seen,
        }
    }
}

/// One line of a history.
#[derive(Debug)]
pub(crate) struct Entry {
    /// The index of the step that it belongs to. The wind-down comes one after the last.
    pub step: usize,
    pub actor: usize,
    pub in_background: bool,
    pub at_ms: i64,
    pub what: What,
}

#[derive(Debug)]
pub(crate) enum What {
    Begins(Operation),
    Acts(Request, Option<Fault>),
    Lands(Request),
    Ends(Outcome),
}

impl What {
    pub fn request(&self) -> Option<&Request> {
        if let Self::Acts(request, _) | Self::Lands(request) = self { Some(request) } else { None }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        if let Self::Ends(outcome) = self { Some(outcome) } else { None }
    }
}

impl Entry {
    fn digest(&self, hasher: &mut DefaultHasher) {
        (self.actor, self.in_background, self.at_ms).hash(hasher);
        match &self.what {
            What::Acts(Request::Put { path, bytes, .. }, _) | What::Lands(Request::Put { path, bytes, .. }) => {
                (path, bytes).hash(hasher);
            }
            other => format!("{other:?}").hash(hasher),
        }
    }
}

macro_rules! tally {
    (counts { $($(#[$count_doc:meta])* $count:ident,)* } by_name { $($(#[$map_doc:meta])* $map:ident,)* }) => {
        /// What one or more runs exercised.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
        pub struct Tally {
            $($(#[$count_doc])* pub $count: u64,)*
            $($(#[$map_doc])* pub $map: BTreeMap<String, u64>,)*
        }

        impl AddAssign<&Self> for Tally {
            fn add_assign(&mut self, other: &Self) {
                $(self.$count += other.$count;)*
                $(other.$map.iter().for_each(|(name, count)| *self.$map.entry(name.clone()).or_default() += count);)*
            }
        }
    };
}

tally! {
    counts {
        runs,
        /// Storage requests, lock calls and timers.
        actions,
        /// Writes that completed.
        commits,
        conflicts,
        unknown_outcomes,
        crashes,
        pauses,
        rollbacks,
        reads_checked,
        /// States of storage that were lifted into the model and checked.
        states_checked,
    }
    by_name {
        /// Completed instants other than writes and rollbacks, and archived ones.
        services,
        faults,
        /// Runs that ended at each limit of Hudi's protocol.
        limits,
        /// Operations that were crashed at each of their actions.
        swept,
        /// Passes through each coverage mark.
        marks,
    }
}
