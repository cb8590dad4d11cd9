//! The metadata table's own rollback, compaction, cleaning and archival.

use drawstring_kernel::mirror;
use futures::future::join;

use super::bypass::remove_if_bypassed;
use super::commit::{Mirrored, locked_reader};
use super::encode::Sizes;
use super::merge::merged_file;
use super::publish::Commit;
use crate::Result;
use crate::format::file_name::FileName;
use crate::format::payload::{CompactionOperation, CompactionPlan, Payload, WriteStat};
use crate::locked::{Locked, add_to_history, is_for_automatic_runs};
use crate::metadata::FOLDER;
use crate::metadata::catalog::{Catalog, FILES};
use crate::metadata::inner::{Group, Inner, Reader, is_build};
use crate::timeline::{Action, Instant, InstantTime, State};

/// Marks a compaction plan that was run within one hold of the lock, so that one found pending has died.
const RUN_UNDER_LOCK: &str = "drawstring.under.lock";

/// Adds to the change of a rollback that the mirror of its `target` goes.
pub(crate) async fn roll_back(locked: &mut Locked, target: &Instant) -> Result<()> {
    let catalog = Catalog::load(&locked.context).await?;
    if !catalog.has(FILES) {
        return Ok(());
    }
    let inner = Inner::of(&locked.context, &catalog)?;
    let mut timeline = inner.timeline().await?;
    let Some(own) = timeline.find(target.time, Action::DeltaCommit).cloned() else { return Ok(()) };
    locked.context.env.mark("metadata-commit-rolled-back");
    locked.change.delete(files_of(&inner, &catalog, &[&own]).await?);
    // The next run of a plan reuses the names of the pending files, so those wait until the plan has ended.
    let down_to = if target.action.reorganises() { State::Completed } else { State::Requested };
    locked.change.remove(&mut timeline, &own, down_to);
    Ok(())
}

async fn files_of(inner: &Inner, catalog: &Catalog, instants: &[&Instant]) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for partition in &catalog.ready {
        let names = inner.context.env.store.list(partition).await?.files.into_iter().map(|file| file.name);
        let is_theirs =
            |name: &String| FileName::parse(name).is_some_and(|name| instants.iter().any(|one| one.time == name.time));
        paths.extend(names.filter(is_theirs).map(|name| format!("{FOLDER}/{partition}/{name}")));
    }
    Ok(paths)
}

/// Whether to compact, once the deltacommit under way has completed.
pub(super) fn is_due(reader: &Reader) -> bool {
    let since = mirror::last_compaction(reader.timeline());
    let logged =
        reader.timeline().commits().filter(|one| one.action == Action::DeltaCommit && one.completed_after(since));
    logged.count() + 1 >= reader.inner.context.settings.metadata_compact_after_commits
}

/// Compacts, cleans and archives if that is due. The table's instant has just completed, and stands whatever happens.
pub(crate) async fn after_commit(locked: &mut Locked, mirrored: Mirrored) {
    if mirrored.needs_upkeep
        && let Err(error) = keep_up(locked).await
    {
        locked.context.env.tolerate("the metadata table is left to be compacted after a later commit", &error);
    }
}

/// False if the compaction has to wait.
#[crate::boxed]
async fn keep_up(locked: &mut Locked) -> Result<bool> {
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
        return Ok(false);
    };
    compact(locked, &reader, time).await?;
    let reader = locked_reader(locked, locked.opening().await?).await?;
    let groups = reader.all_groups().await?;
    let obsolete: Vec<_> = groups.iter().flat_map(|groups| groups.iter()).flat_map(|it| it.obsolete.clone()).collect();
    let (deleted, archived) = join(reader.inner.context.delete_all(obsolete), archive(locked, &reader)).await;
    deleted.and(archived).map(|()| true)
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

async fn compact(locked: &mut Locked, reader: &Reader, time: InstantTime) -> Result<()> {
    locked.context.env.mark("metadata-compacted");
    let mut logged = Vec::new();
    for (partition, groups) in reader.catalog.ready.iter().zip(reader.all_groups().await?) {
        logged.extend(groups.iter().map(|group| (operation(partition, group), partition, group.clone())));
    }
    logged.retain(|(operation, ..)| !operation.delta_file_paths.is_empty());
    let plan = CompactionPlan {
        operations: logged.iter().map(|(operation, ..)| operation.clone()).collect(),
        extra_metadata: [(RUN_UNDER_LOCK.to_owned(), "true".to_owned())].into(),
        version: Some(2),
        ..CompactionPlan::default()
    };
    let commit = Commit::start_own(locked, &reader.inner, time, Action::Compaction, "COMPACT", plan.encode()?).await?;
    let tasks = logged.iter().map(|(_, partition, group)| compact_group(&commit, reader, partition, group)).collect();
    let files = commit.run(tasks, logged.iter().map(|(.., group)| group.size()).max().unwrap_or(0)).await?;
    commit.complete(locked, reader.timeline(), files)?;
    locked.apply("that the metadata table was compacted").await
}

async fn compact_group(commit: &Commit, reader: &Reader, partition: &str, group: &Group) -> Result<WriteStat> {
    let (runs, codec, sizes) = (reader.runs(group).await?, commit.codec.clone(), Sizes::of(&commit.context.env));
    let file = reader.inner.context.env.compute(move || merged_file(runs, &codec, sizes)).await?;
    let previous = group.files.first().map(|file| file.time()).unwrap_or_default();
    commit.put((partition, &group.file_id), None, &previous, file).await
}

fn operation(partition: &str, group: &Group) -> CompactionOperation {
    let (base, logs): (Vec<_>, Vec<_>) = group.files.iter().partition(|file| file.name.is_base());
    CompactionOperation {
        base_instant_time: group.files.first().map(|file| file.name.slice_time().into()),
        delta_file_paths: logs.iter().map(|log| log.file_name().to_owned()).collect(),
        data_file_path: base.first().map(|base| base.file_name().to_owned()),
        file_id: Some(group.file_id.clone()),
        partition_path: Some(partition.to_owned()),
        ..CompactionOperation::default()
    }
}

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
    Ok(!mirror::holds_back(&timeline, instants) || keep_up(locked).await?)
}
