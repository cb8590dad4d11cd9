//! The metadata table, with the one index that lists the files. The entries of an instant lie in its completed file.

use std::collections::{BTreeMap, BTreeSet};

use drawstring_kernel::changes::Effect;
use drawstring_kernel::failure::lowest_state_undone;
use drawstring_kernel::mirror;
use drawstring_kernel::terms::{Action, Instant, InstantTime, State, Timeline};
use drawstring_model::stored::{Detail, Name};

use crate::shared::Shared;
use crate::storage::{CLOCK_MS, Content, Payload};
use crate::view::{View, name_of};
use crate::world::{Decision, Task};

const TIMELINE: &str = ".hoodie/metadata/timeline";
const PROPERTIES: &str = ".hoodie/hoodie.properties";

fn properties(view: &View) -> Content {
    view.storage.files.get(PROPERTIES).cloned().unwrap_or_default()
}

fn set_properties(decision: &mut Decision, view: &View, is_whole: bool, last_build: InstantTime) {
    let content = Payload { is_whole, last_build, generation: properties(view).generation + 1, ..Payload::default() };
    let (path, version) = (PROPERTIES.to_owned(), view.storage.version_of(PROPERTIES));
    decision.change.then([Effect::Replace { path, version, content: Shared::new(content) }]);
}

fn stored_timeline(view: &View) -> Timeline {
    let mut inner = Timeline::of_files(TIMELINE, view.storage.names(TIMELINE));
    mirror::set_aside_returned(&mut inner);
    inner
}

/// `None` unless the properties list the metadata table.
fn timeline(view: &View) -> Option<Timeline> {
    properties(view).is_whole.then(|| stored_timeline(view))
}

/// The files that it lists, if it is there.
pub(crate) fn listing(view: &View) -> Option<BTreeSet<Name>> {
    let inner = timeline(view)?;
    let content = |one: &Instant| view.storage.content(TIMELINE, one, State::Completed).cloned().unwrap_or_default();
    let Some(base) = inner.commits().rfind(|one| content(one).is_whole) else { return Some(BTreeSet::new()) };
    let counts = |one: &&Instant| mirror::counts(view.scope.protocol.as_ref(), view.loaded, one.time, true);
    let mut logs: Vec<_> = inner
        .commits()
        .filter(|one| !content(one).is_whole && one.completion >= Some(base.time))
        .filter(counts)
        .collect();
    logs.sort_by_key(|log| log.completion);
    let entries: BTreeMap<_, _> = [base].into_iter().chain(logs).flat_map(|one| content(one).entries.clone()).collect();
    Some(entries.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| name).collect())
}

/// Returns the mirror's completion time. Its requested file is no part of the change, and means nothing by itself.
fn mirror(
    decision: &mut Decision,
    view: &View,
    time: InstantTime,
    entries: BTreeMap<Name, bool>,
) -> Option<InstantTime> {
    let mut inner = timeline(view)?;
    if let Some(done) = inner.find(time, Action::DeltaCommit).and_then(|earlier| earlier.completion) {
        return Some(done);
    }
    let completion = mirror::completion_time(view.loaded, &inner, CLOCK_MS);
    let instant = decision.scratch.request(&mut inner, time, Action::DeltaCommit, Shared::default());
    decision.change.complete(&mut inner, &instant, completion, Shared::new(Payload { entries, ..Payload::default() }));
    Some(completion)
}

pub(crate) fn mirror_commit(
    decision: &mut Decision,
    view: &View,
    time: InstantTime,
    commit: &Detail,
) -> Option<InstantTime> {
    mirror(decision, view, time, commit.written.iter().map(|file| (file.name.clone(), true)).collect())
}

pub(crate) fn mirror_clean(
    decision: &mut Decision,
    view: &View,
    time: InstantTime,
    clean: &Detail,
) -> Option<InstantTime> {
    mirror(decision, view, time, clean.files.iter().flatten().map(|name| (name.clone(), false)).collect())
}

pub(crate) fn roll_back(decision: &mut Decision, view: &View, target: &Instant) {
    let Some(mut inner) = timeline(view) else { return };
    if let Some(own) = inner.find(target.time, Action::DeltaCommit).cloned() {
        let is_run_again = lowest_state_undone(target.action) != State::Requested;
        decision.change.remove(&mut inner, &own, if is_run_again { State::Completed } else { State::Requested });
    }
}

pub(crate) fn holds_back(view: &View, chosen: &[Instant]) -> bool {
    timeline(view).is_some_and(|inner| mirror::holds_back(&inner, chosen))
}

fn delete_all(decision: &mut Decision, view: &View) {
    let names = view.storage.names(TIMELINE).into_iter().filter(|name| mirror::may_delete(view.loaded, name));
    decision.change.delete(names.map(|name| format!("{TIMELINE}/{name}")));
}

pub(crate) fn remove(mut decision: Decision, view: &View) -> Decision {
    if properties(view).is_whole {
        set_properties(&mut decision, view, false, properties(view).last_build);
        delete_all(&mut decision, view);
    }
    decision
}

fn start(mut decision: Decision, view: &View, time: InstantTime, action: Action, files: BTreeSet<Name>) -> Decision {
    let instant = decision.change.request(&mut stored_timeline(view), time, action, Shared::default());
    let entries = files.into_iter().map(|name| (name, true)).collect();
    decision.then(Task::CompleteIndex(instant, Shared::new(Payload { entries, is_whole: true, ..Payload::default() })))
}

pub(crate) fn build(view: &View) -> Option<Decision> {
    let (mut decision, names) = (Decision::on(view), view.storage.names(TIMELINE));
    let last = Some(properties(view)).filter(|properties| !properties.is_whole)?.last_build;
    let time = mirror::build_time(view.loaded, last, |time| names.iter().any(|name| name.contains(time.as_str())));
    set_properties(&mut decision, view, false, time);
    delete_all(&mut decision, view);
    let files = view.groups().iter().flat_map(|group| group.files()).filter(|file| file.present).map(name_of).collect();
    Some(start(decision, view, time, Action::DeltaCommit, files))
}

pub(crate) fn compact(view: &View) -> Option<Decision> {
    let time = mirror::compaction_time(view.scope.protocol.as_ref(), view.loaded, &timeline(view)?)?;
    Some(start(Decision::on(view), view, time, Action::Compaction, listing(view)?))
}

/// A compaction whose files are written without the lock, with what it was planned on.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Merged {
    time: InstantTime,
    files: BTreeSet<Name>,
    timeline: BTreeSet<String>,
    properties: Content,
}

pub(crate) fn merge(view: &View) -> Option<Decision> {
    let time = mirror::compaction_time(view.scope.protocol.as_ref(), view.loaded, &timeline(view)?)?;
    let (files, timeline) = (listing(view)?, view.storage.names(TIMELINE));
    let merged = Merged { time, files, timeline, properties: properties(view) };
    Some(Decision::on(view).then(Task::PublishIndex(Shared::new(merged))))
}

pub(crate) fn publish(view: &View, merged: &Merged) -> Decision {
    let then = Timeline::of_files(TIMELINE, merged.timeline.clone());
    match properties(view) == merged.properties && mirror::may_compact_late(&then, &stored_timeline(view), merged.time)
    {
        true => start(Decision::on(view), view, merged.time, Action::Compaction, merged.files.clone()),
        false => Decision::default(),
    }
}

/// Whether a commit's mirror has completed between a compaction's time and its completion.
pub(crate) fn was_compacted_beside_a_commit(view: &View) -> bool {
    let inner = stored_timeline(view);
    let mut compactions = inner.of(Action::Compaction).filter(|one| one.is_completed());
    compactions.any(|one| inner.commits().any(|it| it.completed_after(one.time) && it.completion < one.completion))
}

pub(crate) fn complete(view: &View, instant: &Instant, content: &Content) -> Decision {
    let (mut decision, mut inner) = (Decision::on(view), stored_timeline(view));
    let completion = mirror::completion_time(view.loaded, &inner, CLOCK_MS);
    decision.change.complete(&mut inner, instant, completion, content.clone());
    if instant.action == Action::DeltaCommit {
        set_properties(&mut decision, view, true, instant.time);
    }
    decision
}
