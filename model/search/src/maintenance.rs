//! Cleaning, archival, savepoints and the incremental reader.

use std::sync::Arc;

use drawstring_kernel::returns::{WITHDRAWN, newest_withdrawn};
use drawstring_kernel::services::{Retention, Window, archived_with, commits_to_archive, doomed_files};
use drawstring_kernel::terms::{Action, Instant, InstantTime};
use drawstring_kernel::timing::Now;
use drawstring_model::stored::{Detail, Name};
use drawstring_model::{Invariant, invariant};

use crate::shared::Shared;
use crate::storage::{HISTORY, Payload, instant_time, model_time};
use crate::view::{View, name_of, names_of};
use crate::world::{Decision, World};
use crate::{index, recovery};

/// Under the lock: dooms what only snapshots before the boundary need, unless a savepoint or a pending plan names it.
pub(crate) fn plan_clean(view: &View, keeps_from: InstantTime) -> Option<Decision> {
    let (protocol, timeline) = (&view.scope.protocol, &view.timeline);
    let boundary =
        Some(protocol.clean_boundary(timeline, Window::After(keeps_from))?.time).max(view.clean_boundary())?;
    let holders: Vec<_> = timeline.all().iter().filter(|instant| protocol.protects_files(instant)).collect();
    let savepoints: Vec<_> = holders.iter().filter(|one| one.action == Action::Savepoint).map(|one| one.time).collect();
    let held: Vec<_> =
        holders.iter().map(|one| if one.is_completed() { view.result(one) } else { view.plan(one) }).collect();
    let mut doomed: Vec<Name> = Vec::new();
    for group in &view.groups() {
        let obsolete = protocol.obsolete_slices(group, Retention::Since(boundary));
        doomed.extend(doomed_files(group, obsolete, &savepoints).into_iter().map(name_of));
    }
    doomed.retain(|name| !held.iter().any(|holder| holder.detail.files.iter().flatten().any(|kept| kept == name)));
    let detail = Arc::new(Detail { files: Some(doomed), target: Some(model_time(boundary)), ..Detail::default() });
    Some(recovery::announce(view, Action::Clean, |_| Payload { detail, ..Payload::default() }, false))
}

/// Under the lock: moves all that may go to the history.
pub(crate) fn archive(view: &View) -> Option<Decision> {
    let (protocol, timeline) = (view.scope.protocol.as_ref(), view.loaded);
    let commits: Vec<_> = timeline.commits().collect();
    let count = protocol.archivable(&commits, commits_to_archive(protocol, timeline, 1, None), &view.groups());
    let chosen: Vec<_> = archived_with(timeline, commits[..count].last()?).cloned().collect();
    if index::holds_back(view, &chosen) {
        return None;
    }
    let rows = chosen
        .iter()
        .filter(|one| one.is_completed())
        .map(|one| (Instant::in_history(one.time, one.action, one.completion.unwrap_or_default()), view.result(one)));
    let archived = view.storage.history().iter().cloned().chain(rows).collect();
    let (mut decision, version) = (Decision::on(view), view.storage.in_folder(HISTORY).count());
    decision.change.create(format!("{HISTORY}/{version}"), Shared::new(Payload { archived, ..Payload::default() }));
    decision.change.archive(&mut decision.timeline, &chosen, |one| !one.action.writes_files());
    Some(decision)
}

/// Under the lock: lists the files of the newest snapshot that no pending write can still change.
pub(crate) fn savepoint(view: &View) -> Option<Decision> {
    let (time, past) = view.timeline.commits().rev().find_map(|it| Some((it.time, view.as_of(it.time).ok()?)))?;
    let files: Vec<_> = past.slices().iter().flat_map(names_of).collect();
    let dooms = |clean| view.plan(clean).detail.files.iter().flatten().any(|name| files.contains(name));
    let earlier = view.loaded.find(time, Action::Savepoint);
    if view.loaded.pending_of(Action::Clean).any(dooms) || earlier.is_some_and(Instant::is_completed) {
        return None;
    }
    let mut decision = Decision::on(view);
    let completion = Now { floor: newest_withdrawn(&view.storage.names(WITHDRAWN)), ..decision.now() }.next_time();
    let Decision { change, timeline, .. } = &mut decision;
    let instant =
        earlier.cloned().unwrap_or_else(|| change.request(timeline, time, Action::Savepoint, Shared::default()));
    change.complete(
        timeline,
        &instant,
        completion,
        Payload::of(Detail { files: Some(files), ..Detail::default() }, None),
    );
    Some(decision)
}

pub(crate) fn delete_savepoint(view: &View) -> Option<Decision> {
    let mut decision = Decision::on(view);
    decision.change.withdraw(&mut decision.timeline, view.loaded.of(Action::Savepoint).next()?);
    Some(decision)
}

/// An incremental read: the rows of the writes that completed since the checkpoint, which then moves on.
pub(crate) fn consume(view: &View, world: &mut World) -> Decision {
    let (protocol, whole) = (&view.scope.protocol, view.with_history());
    world.feed.edit(|(checkpoint, delivered)| {
        let is_new = |time| whole.writer_of(time).is_some_and(|commit| protocol.is_in_increment(commit, *checkpoint));
        delivered
            .extend(view.rows(false).unwrap_or_default().into_iter().filter(|row| is_new(instant_time(row.written))));
        *checkpoint = protocol.checkpoint(&view.timeline).unwrap_or_default();
    });
    let delivered = &world.feed.1;
    let repeated = (1..delivered.len()).find(|index| delivered[..*index].contains(&delivered[*index]));
    world.misstep = invariant::feed(&world.history, 0, world.history.newest(), delivered)
        .or(repeated.map(|index| Invariant::Feed.broken(format!("a consumer got {} twice", delivered[index]))));
    Decision::default()
}
