//! Changes: all that one step of the protocol does to storage, as data.
//!
//! The holder of the lock draws up a [`Transition`]. One conditional write [decides](crate::fencing) it, and anyone may
//! then apply it. Whoever does can pause half-way and go on much later, so each effect is harmless when it comes late:
//! a replacement is conditional, a deleted name is not needed again, and a [file that returns](crate::returns) is ignored.

use serde::{Deserialize, Serialize};

use crate::layout::{Layout, noted};
use crate::returns::WITHDRAWN;
use crate::terms::{Action, Instant, InstantName, InstantTime, State, Timeline};

/// A change to one file, whose path is relative to the table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect<C> {
    /// Only if there is no such file.
    Create {
        path: String,
        content: C,
    },
    /// Only while the file has `version`, or without one, is absent.
    Replace {
        path: String,
        version: Option<String>,
        content: C,
    },
    Delete {
        path: String,
    },
}

impl<C> Effect<C> {
    pub fn path(&self) -> &str {
        let (Self::Create { path, .. } | Self::Replace { path, .. } | Self::Delete { path }) = self;
        path
    }
}

/// L1: the effects of one change. Storage is a sound Hudi table after any of its steps, since Hudi does not finish one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transition<C> {
    /// In order. The effects of one step can be applied at once.
    pub steps: Vec<Vec<Effect<C>>>,
}

impl<C> Default for Transition<C> {
    fn default() -> Self {
        Self { steps: Vec::new() }
    }
}

pub(crate) fn path_of(timeline: &Timeline, instant: &Instant, state: State) -> Option<String> {
    debug_assert!(!timeline.folder.is_empty(), "only a listed timeline can change");
    Some(format!("{}/{}", timeline.folder, timeline.layout.stored(instant.file(state)?)))
}

/// V1: a note comes before its completed file, and goes after it.
fn note_path(timeline: &Timeline, instant: &Instant) -> Option<String> {
    Some(format!("{}/{}", timeline.folder, timeline.layout.note(instant.file(State::Completed)?)?))
}

/// Takes the stray notes off `timeline` whose instants `are_spent`, and gives their paths.
fn take_notes(timeline: &mut Timeline, are_spent: impl Fn(&Timeline, InstantName) -> bool) -> Vec<String> {
    let notes = std::mem::take(&mut timeline.stray_notes).into_iter();
    let (spent, rest) = notes.partition(|note| noted(note).is_some_and(|name| are_spent(timeline, name)));
    timeline.stray_notes = rest;
    spent.iter().map(|note| format!("{}/{note}", timeline.folder)).collect()
}

/// The methods that take a timeline keep it in step.
impl<C: Default> Transition<C> {
    pub fn effects(&self) -> impl DoubleEndedIterator<Item = &Effect<C>> {
        self.steps.iter().flatten()
    }

    pub fn then(&mut self, step: impl IntoIterator<Item = Effect<C>>) {
        let step = Vec::from_iter(step);
        // Applying it a second time must change nothing.
        let undoes = |effect: &Effect<C>| {
            let is_both_deletes = |other| matches!((effect, other), (Effect::Delete { .. }, &Effect::Delete { .. }));
            self.effects().any(|other| other.path() == effect.path() && !is_both_deletes(other))
        };
        debug_assert!(!step.iter().any(undoes), "a change has two effects on one file");
        self.steps.extend((!step.is_empty()).then_some(step));
    }

    pub fn create(&mut self, path: String, content: C) {
        self.then([Effect::Create { path, content }]);
    }

    pub fn delete(&mut self, paths: impl IntoIterator<Item = String>) {
        self.then(paths.into_iter().map(|path| Effect::Delete { path }));
    }

    fn advance(&mut self, timeline: &mut Timeline, instant: Instant, content: C) -> Instant {
        self.create(path_of(timeline, &instant, instant.state).unwrap_or_default(), content);
        timeline.insert(instant.clone());
        instant
    }

    /// T3: publishes the first file of an instant.
    pub fn request(&mut self, timeline: &mut Timeline, time: InstantTime, action: Action, plan: C) -> Instant {
        // Hudi has no requested savepoint.
        let state = if action == Action::Savepoint { State::Inflight } else { State::Requested };
        let name = InstantName::pending(time, action, state);
        self.advance(timeline, Instant::of_file(name, name.to_string()), plan)
    }

    /// T3: marks a pending instant inflight, unless it is.
    pub fn start(&mut self, timeline: &mut Timeline, instant: &Instant, content: C) -> Instant {
        debug_assert!(!instant.is_completed());
        match instant.state {
            State::Requested => self.advance(timeline, instant.inflight(), content),
            _ => instant.clone(),
        }
    }

    /// T3: the file by which an instant takes effect. It comes last, so that all else is in place by then.
    pub fn complete(&mut self, timeline: &mut Timeline, instant: &Instant, time: InstantTime, content: C) -> Instant {
        debug_assert!(!instant.is_completed());
        let completed = instant.completed_at(time);
        if let Some(note) = note_path(timeline, &completed) {
            let earlier_tries = take_notes(timeline, |_, name| (name.time, name.action) == instant.id());
            self.delete(earlier_tries.into_iter().filter(|other| *other != note));
            self.create(note, C::default());
        }
        self.advance(timeline, completed, content)
    }

    /// R3: deletes the files of an instant from its furthest state down to `down_to`, so that it is never half there.
    pub fn remove(&mut self, timeline: &mut Timeline, instant: &Instant, down_to: State) {
        let mut left = instant.clone();
        for state in [State::Completed, State::Inflight, State::Requested].into_iter().filter(|it| *it >= down_to) {
            self.delete(path_of(timeline, instant, state));
            self.delete(note_path(timeline, instant).filter(|_| state == State::Completed));
            left.files[state as usize] = None;
        }
        timeline.retain(|other| other.id() != instant.id());
        left.requested_again().into_iter().for_each(|plan| timeline.insert(plan));
    }

    /// L4: removes a savepoint or a plan, after a note that outlasts its files. Nothing else would show that one which
    /// returns is void.
    pub fn withdraw(&mut self, timeline: &mut Timeline, instant: &Instant) {
        let decisive = if instant.action == Action::Savepoint { State::Completed } else { State::Requested };
        // Hudi could make its savepoint again under the same name, and no put of ours can bring that back.
        let is_hudis = timeline.layout == Layout::Old && instant.lacks_completion_time();
        if let Some(name) = instant.file(decisive).filter(|_| !is_hudis) {
            self.create(format!("{WITHDRAWN}/{name}"), C::default());
        }
        self.remove(timeline, instant, State::Requested);
    }

    /// S3: removes instants that the history has by now, and all leftovers. Completed files go last, and oldest first
    /// unless an instant `is_spent`, so that no reader needs a file of it. Otherwise Hudi would take a commit for failed,
    /// or the files of one for uncommitted.
    pub fn archive(&mut self, timeline: &mut Timeline, chosen: &[Instant], is_spent: impl Fn(&Instant) -> bool) {
        let mut gone = std::mem::take(&mut timeline.leftovers);
        gone.extend_from_slice(chosen);
        gone.sort_by_key(Instant::id);
        let pending = |one| [State::Inflight, State::Requested].map(|state| path_of(timeline, one, state));
        self.delete(gone.iter().flat_map(pending).flatten());
        let (spent, in_order): (Vec<_>, Vec<_>) = gone.iter().partition(|instant| is_spent(instant));
        self.delete(spent.into_iter().filter_map(|instant| path_of(timeline, instant, State::Completed)));
        in_order.into_iter().for_each(|instant| self.delete(path_of(timeline, instant, State::Completed)));
        let strays = take_notes(timeline, |timeline, name| {
            timeline.find(name.time, name.action).is_none_or(Instant::is_completed)
        });
        self.delete(gone.iter().filter_map(|instant| note_path(timeline, instant)).chain(strays));
        timeline.retain(|instant| !chosen.contains(instant));
    }

    /// S5: takes the commit at `time` off the timeline for a restore, and its savepoint before it.
    pub fn restore_away(&mut self, timeline: &mut Timeline, time: InstantTime) {
        if let Some(savepoint) = timeline.find(time, Action::Savepoint).cloned() {
            self.withdraw(timeline, &savepoint);
        }
        if let Some(commit) = timeline.writer_of(time).cloned() {
            self.remove(timeline, &commit, State::Requested);
        }
    }
}
