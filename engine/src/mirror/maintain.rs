//! The metadata table's own rollback, compaction, cleaning and archival.

use drawstring_kernel::mirror;
use futures::future::join;

use super::bypass::remove_if_bypassed;
use super::commit::{Mirrored, locked_reader};
use super::compact::{Compaction, RUN_UNDER_LOCK};
use crate::Result;
use crate::format::file_name::FileName;
use crate::format::payload::CompactionPlan;
use crate::locked::{Locked, add_to_history, is_for_automatic_runs};
use crate::metadata::FOLDER;
use crate::metadata::catalog::{Catalog, FILES};
use crate::metadata::inner::{Inner, Reader, is_build};
use crate::timeline::{Action, Instant, State};
use crate::view::{Partitions, list_storage};

/// Adds to the change of a rollback that the mirror of its `target` goes.
pub(crate) async fn roll_back(locked: &mut Locked, target: &Instant) -> Result<()> {
    let catalog = Catalog::load(&locked.context).await?;
    if !catalog.has(FILES) {
        return Ok(());
    }
    let inner = Inner::of(&locked.context, &catalog)?;
    let mut timeline = inner.timeline().await?;
    let Some(own) = timeline.find(target.time, Action::DeltaCommit).cloned() else {
        // On an object store the logs of a write go beside its pending files, and can land without them.
        if target.is_write() && !locked.context.env.store.is_file_system() {
            locked.change.delete(files_of(&inner, &catalog, &[target]).await?);
        }
        return Ok(());
    };
    locked.context.env.mark("metadata-commit-rolled-back");
    locked.change.delete(files_of(&inner, &catalog, &[&own]).await?);
    // The next run of a plan reuses the names of the pending files, so those wait until the plan has ended.
    let down_to = if target.action.reorganises() { State::Completed } else { State::Requested };
    locked.change.remove(&mut timeline, &own, down_to);
    Ok(())
}

async fn files_of(inner: &Inner, catalog: &Catalog, instants: &[&Instant]) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for (partition, listed) in
        list_storage(&inner.context, Partitions::These(&catalog.ready.iter().cloned().collect())).await?
    {
        let names = listed.files.into_iter().map(|file| file.name);
        let is_theirs =
            |name: &String| FileName::parse(name).is_some_and(|name| instants.iter().any(|one| one.time == name.time));
        paths.extend(names.filter(is_theirs).map(|name| format!("{FOLDER}/{partition}/{name}")));
    }
    Ok(paths)
}

const LEFT: &str = "the metadata table is left to be compacted after a later commit";

fn uncompacted_commits(reader: &Reader) -> usize {
    let since = mirror::last_compaction(reader.timeline());
    reader.timeline().commits().filter(|one| one.action == Action::DeltaCommit && one.completed_after(since)).count()
}

/// Whether to compact, once the deltacommit under way has completed.
pub(super) fn is_due(reader: &Reader) -> bool {
    uncompacted_commits(reader) + 1 >= reader.inner.context.settings.metadata_compact_after_commits
}

/// Compacts, cleans and archives if that is due. The table's instant has just completed, and stands whatever happens.
pub(crate) async fn after_commit(locked: &mut Locked, mirrored: Mirrored) {
    if mirrored.needs_upkeep
        && let Err(error) = keep_up(locked).await
    {
        locked.tolerate(LEFT, error).await;
    }
}

#[crate::boxed]
async fn keep_up(locked: &mut Locked) -> Result<()> {
    let Some((compaction, uncompacted)) = plan(locked).await? else { return Ok(()) };
    if !compaction.should_leave_lock() {
        compaction.run_under(locked).await?;
        return trim(locked).await;
    }
    // The commits that come while one process merges must not each start the same work.
    if uncompacted.is_multiple_of(locked.context.settings.metadata_compact_after_commits.max(1)) {
        let context = locked.context.clone();
        locked.after_release(Box::pin(async move {
            if let Err(error) = compaction.run_beside_writers(&context, async |locked| trim(locked).await).await {
                context.env.tolerate(LEFT, &error);
            }
        }));
    }
    Ok(())
}

/// The compaction, and how many commits it folds in. `None` if it has to wait.
#[crate::boxed]
async fn plan(locked: &mut Locked) -> Result<Option<(Compaction, usize)>> {
    let opening = locked.opening().await?;
    let definitions = opening.definitions(&locked.context).await?;
    let mut reader = locked_reader(locked, opening).await?;
    if sweep(&reader, locked).await? {
        reader = locked_reader(locked, locked.opening().await?).await?;
    }
    let time = mirror::compaction_time(locked.context.protocol(), &locked.timeline, reader.timeline());
    let time = if may_hudi_roll_back(locked).await? { None } else { time };
    let Some(time) = time.filter(|_| reader.catalog.ready.iter().all(|name| definitions.is_understood(name))) else {
        locked.context.env.mark("metadata-compaction-put-off");
        return Ok(None);
    };
    let uncompacted = uncompacted_commits(&reader);
    Ok(Some((Compaction::plan(reader, time).await?, uncompacted)))
}

/// Deletes and archives what a compaction has made needless.
#[crate::boxed]
async fn trim(locked: &mut Locked) -> Result<()> {
    let reader = locked_reader(locked, locked.opening().await?).await?;
    let groups = reader.all_groups().await?;
    let obsolete: Vec<_> = groups.iter().flat_map(|groups| groups.iter()).flat_map(|it| it.obsolete.clone()).collect();
    let (deleted, archived) = join(reader.inner.context.delete_all(obsolete), archive(locked, &reader)).await;
    deleted.and(archived)
}

/// In version 6 Hudi refuses to roll back an instant that is older than the metadata table's last compaction.
async fn may_hudi_roll_back(locked: &Locked) -> Result<bool> {
    let context = &locked.context;
    for pending in
        locked.timeline.pending().filter(|one| one.action.writes_files() && context.config.has_old_timeline())
    {
        if context.shares_lock_with_hudi()
            || (pending.is_pending_plan() && !is_for_automatic_runs(context, pending).await?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Archives instants that the last compaction has folded in, and that the table has archived too.
async fn archive(locked: &mut Locked, reader: &Reader) -> Result<()> {
    let (timeline, settings) = (reader.timeline(), &locked.context.settings);
    let (count, compacted) = (timeline.commits().count(), mirror::last_compaction(timeline));
    let start = locked.timeline.start().unwrap_or_default();
    let is_done = |one: &&Instant| one.completion.is_some_and(|time| time < compacted) && one.time < start;
    let excess = count.saturating_sub(settings.keep_min_commits);
    let chosen: Vec<_> = timeline.all().iter().take_while(is_done).take(excess).cloned().collect();
    if count <= settings.keep_max_commits || chosen.is_empty() {
        return Ok(());
    }
    locked.context.env.mark("metadata-archived");
    add_to_history(locked, &reader.inner.context, &chosen).await?;
    // The compaction has folded in the logs of every mirror.
    let commits: Vec<_> = chosen.iter().filter(|one| one.action == Action::DeltaCommit).collect();
    let mut mirrors = reader.inner.context.with_metadata(&commits).await?;
    mirrors.retain(|(_, wrote)| !is_build(wrote));
    locked.change.archive(&mut timeline.clone(), &chosen, |one| mirrors.iter().any(|(it, _)| it.time == one.time));
    locked.apply("that instants of the metadata table were archived").await
}

/// Whether a dead compaction cannot wait for the next one. In version 6 the next logs would be named after it, and Hudi
/// cannot run one that a late put has left without its plan.
pub(super) fn has_urgent_leftovers(reader: &Reader) -> bool {
    let (timeline, is_old) = (reader.timeline(), reader.inner.context.config.has_old_timeline());
    let lacks_plan = |one: &Instant| one.action.reorganises() && one.file(State::Requested).is_none();
    timeline.pending().any(|one| is_old && one.is_pending_plan())
        || timeline.pending().chain(&timeline.leftovers).any(|one| !one.is_completed() && lacks_plan(one))
}

/// Removes instants that can no longer complete. Returns whether there were any.
pub(super) async fn sweep(reader: &Reader, locked: &mut Locked) -> Result<bool> {
    let (inner, timeline, outer) = (&reader.inner, reader.timeline(), locked.context.clone());
    let mut dead = Vec::new();
    for instant in timeline.pending().filter(|one| one.action.writes_files() && reader.has_ended(one.time)) {
        let is_alive = instant.action.reorganises() && {
            // Hudi compacts outside the lock, and without a heartbeat.
            let plan = inner.context.plan::<CompactionPlan>(instant).await?;
            let age_ms = outer.wall_clock_ms() - instant.time.wall_ms().unwrap_or(0);
            // In version 6 logs may be named after it by now.
            let may_go = age_ms >= HUDI_COMPACTION_MS && !outer.config.has_old_timeline();
            plan.is_some_and(|plan| !plan.extra_metadata.contains_key(RUN_UNDER_LOCK)) && !may_go
        };
        dead.extend((!is_alive).then_some(instant));
    }
    // Archived leftovers, which are older than the timeline's start, keep their files.
    let late = timeline.leftovers.iter().filter(|one| timeline.start().is_some_and(|start| one.time > start));
    dead.extend(late.filter(|one| reader.has_ended(one.time)));
    if dead.is_empty() {
        return Ok(false);
    }
    outer.env.mark("metadata-leftovers-swept");
    locked.change.delete(files_of(inner, &reader.catalog, &dead).await?);
    let mut rest = timeline.clone();
    dead.iter().for_each(|instant| locked.change.remove(&mut rest, instant, State::Requested));
    locked.apply("that leftovers of the metadata table were removed").await.map(|()| true)
}

/// A compaction that Hudi planned this long ago is taken for dead.
const HUDI_COMPACTION_MS: i64 = 3_600_000;

/// Whether the table may archive `instants`. The metadata table is compacted first if that is what it takes.
///
/// Hudi trusts a log of the metadata table only while its instant is on an active timeline.
pub(crate) async fn lets_archive(locked: &mut Locked, instants: &[Instant]) -> Result<bool> {
    if instants.is_empty() {
        return Ok(true);
    }
    let opening = locked.opening().await?;
    if !opening.catalog.has(FILES) || Box::pin(remove_if_bypassed(locked, &opening)).await? {
        return Ok(true);
    }
    let timeline = opening.timeline(&locked.context).await?;
    if !mirror::holds_back(&timeline, instants) {
        return Ok(true);
    }
    let Some((compaction, _)) = plan(locked).await? else { return Ok(false) };
    compaction.run_under(locked).await?;
    trim(locked).await.map(|()| true)
}
