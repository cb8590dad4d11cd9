//! Which files a clean deletes.

use std::collections::{BTreeMap, BTreeSet};

use drawstring_kernel::services::{Retention, Window, doomed_files};
use futures::future::try_join;

use super::is_thorough;
use super::reach::Reach;
use crate::Result;
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::split_path;
use crate::format::payload::{ActionInstant, CleanFileInfo, CleanerPlan, CommitMetadata, Payload, WriteStat};
use crate::options::CleanPolicy;
use crate::services::rewrite::planned_slices;
use crate::services::{Cause, Draft, savepoint, texts};
use crate::timeline::{Action, Instant, InstantTime, cleaned_files};
use crate::view::{Partitions, Snapshot, View};

/// The time at which the window of `KEEP_LATEST_BY_HOURS` starts.
pub(in crate::services) fn hours_ago(context: &Context) -> InstantTime {
    InstantTime::at(context.wall_clock_ms() - i64::from(context.settings.clean_hours) * 3_600_000)
}

/// The earliest commit whose snapshot stays readable. `None` if the policy has no such thing, or keeps them all.
fn boundary(snapshot: &Snapshot) -> Option<&Instant> {
    let (context, timeline) = (&snapshot.context, &snapshot.timeline);
    let window = match context.settings.clean_policy {
        CleanPolicy::FileVersions => return None,
        CleanPolicy::Hours => Window::After(hours_ago(context)),
        CleanPolicy::Commits => Window::Commits(context.settings.clean_commits),
    };
    context.protocol().clean_boundary(timeline, window)
}

/// The base files of a commit that supersede a slice.
pub(super) fn rewrites(commit: &CommitMetadata) -> impl Iterator<Item = &WriteStat> {
    commit.write_stats().filter(|stat| stat.prev_commit != "null" && !stat.path.contains(".log."))
}

/// The partitions where a commit that the last clean did not consider has made a slice obsolete.
pub(super) async fn recently_superseded(snapshot: &Snapshot) -> Result<BTreeSet<String>> {
    let timeline = &snapshot.timeline;
    let commits: Vec<_> = if snapshot.context.settings.clean_policy == CleanPolicy::FileVersions {
        let last = timeline.last_time_of(Action::Clean);
        timeline.commits().filter(|commit| commit.completed_after(last)).collect()
    } else if let Some(boundary) = boundary(snapshot) {
        let last = snapshot.clean_boundary().await?.unwrap_or_default();
        timeline.commits().filter(|commit| last <= commit.time && commit.time < boundary.time).collect()
    } else {
        Vec::new()
    };
    let mut partitions = BTreeSet::new();
    for metadata in snapshot.context.commit_metadata_of(&commits).await? {
        let replaces = metadata.partition_to_replace_file_ids.iter().filter(|(_, ids)| !ids.is_empty());
        let rewritten = rewrites(&metadata).map(|stat| &stat.partition_path);
        partitions.extend(rewritten.chain(replaces.map(|(name, _)| name)).cloned());
    }
    Ok(partitions)
}

/// What a clean must keep.
struct Kept {
    boundary: Option<InstantTime>,
    savepoints: Vec<InstantTime>,
    /// Paths that savepoints and pending plans name.
    spared: BTreeSet<String>,
}

impl Kept {
    async fn of(snapshot: &Snapshot, boundary: Option<&Instant>) -> Result<Self> {
        let (context, timeline) = (&snapshot.context, &snapshot.timeline);
        let mut kept = Self { boundary: None, savepoints: Vec::new(), spared: BTreeSet::new() };
        // Readers go by the last clean's boundary alone, so it must not move back.
        if let Some(commit) = boundary {
            kept.boundary = Some(commit.time).max(snapshot.clean_boundary().await?);
        }
        for instant in timeline.all() {
            let protects = context.protocol().protects_files(instant);
            if protects && instant.action == Action::Savepoint {
                kept.savepoints.push(instant.time);
                kept.spared.extend(savepoint::load(context, instant).await?.files);
            } else if protects {
                kept.spared.extend(planned_slices(context, instant).await?.iter().flat_map(|slice| slice.paths()));
            } else if instant.action == Action::Clean && !instant.is_completed() {
                // Another clean is about to delete these.
                let plan = context.plan::<CleanerPlan>(instant).await?.unwrap_or_default();
                kept.spared.extend(cleaned_files(&plan).map(|(partition, name)| join(partition, name)));
            }
        }
        Ok(kept)
    }

    fn doomed(&self, context: &Context, view: &View) -> Vec<String> {
        let retention = self.boundary.map_or(Retention::Versions(context.settings.clean_versions), Retention::Since);
        let mut paths = Vec::new();
        let mut kept_from = BTreeMap::new();
        for group in &view.groups {
            let count = context.protocol().obsolete_slices(group, retention);
            paths.extend(doomed_files(group, count, &self.savepoints).into_iter().map(|file| file.path.clone()));
            kept_from.extend(group.slices.get(count).map(|slice| (group.id(), slice.base_time)));
        }
        for change_log in view.others.iter().filter(|file| file.committed) {
            let from = kept_from.get(&(change_log.partition.clone(), change_log.name.file_id.clone()));
            paths.extend(from.is_none_or(|from| change_log.name.time < *from).then(|| change_log.path()));
        }
        paths.retain(|path| !self.spared.contains(path));
        paths
    }
}

/// As if the uncommitted files `gone` had been deleted.
pub(in crate::services) async fn plan(
    snapshot: &Snapshot,
    cause: Cause,
    gone: &BTreeSet<String>,
) -> Result<Option<Draft>> {
    let (context, timeline) = (&snapshot.context, &snapshot.timeline);
    if !context.has_retention() {
        return Ok(None);
    }
    let boundary = boundary(snapshot);
    if boundary.is_none() && context.settings.clean_policy != CleanPolicy::FileVersions {
        return Ok(None);
    }
    let view = async {
        match is_thorough(snapshot, cause) {
            true => snapshot.checked_view(Reach::of(snapshot, cause, &[]).await?.partitions()).await,
            false => snapshot.checked_view(Partitions::These(&recently_superseded(snapshot).await?)).await,
        }
    };
    let (kept, mut view) = try_join(Kept::of(snapshot, boundary), view).await?;
    view.others.retain(|file| !gone.contains(&file.path()));
    let files = kept.doomed(context, &view);
    if files.is_empty() {
        return Ok(None);
    }
    let is_written = timeline.pending().any(|instant| instant.action.writes_files());
    let mut plan = CleanerPlan {
        earliest_instant_to_retain: kept.boundary.map(|timestamp| ActionInstant {
            action: timeline.writer_of(timestamp).map_or(Action::Commit, |one| one.action.completes_as()).to_string(),
            timestamp: timestamp.into(),
            state: "COMPLETED".to_owned(),
        }),
        partitions_to_be_deleted: if is_written { Vec::new() } else { emptied_partitions(&view, &files) },
        ..of_files(snapshot, &files, context.settings.clean_policy)
    };
    if !kept.savepoints.is_empty() {
        plan.extra_metadata.insert("savepointed_timestamps".to_owned(), texts(kept.savepoints).join(","));
    }
    Ok(Some(Draft { content: plan.encode()?, files }))
}

pub(super) fn of_files(snapshot: &Snapshot, files: &[String], policy: CleanPolicy) -> CleanerPlan {
    let last_commit = snapshot.timeline.commits().next_back().map(|last| last.time);
    let mut plan = CleanerPlan {
        last_completed_commit_timestamp: last_commit.unwrap_or_default().into(),
        policy: policy.to_string(),
        version: Some(2),
        ..Default::default()
    };
    for path in files {
        let file = CleanFileInfo { file_path: Some(snapshot.context.absolute(path)), is_bootstrap_base_file: false };
        plan.file_paths_to_be_deleted_per_partition.entry(split_path(path).0.to_owned()).or_default().push(file);
    }
    plan
}

/// Hudi deletes such a folder with all that is below it, so one that holds another partition is left out.
fn emptied_partitions(view: &View, doomed: &[String]) -> Vec<String> {
    let doomed: BTreeSet<_> = doomed.iter().collect();
    let files = view.groups.iter().flat_map(|group| group.files());
    let paths = files
        .filter(|file| file.present)
        .map(|file| file.path.clone())
        .chain(view.others.iter().map(|file| file.path()))
        .chain(view.foreign.iter().map(|folder| format!("{folder}/")));
    let staying: Vec<_> = paths.filter(|path| !doomed.contains(path)).collect();
    let occupied: BTreeSet<_> =
        staying.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end])).collect();
    let is_emptied = |partition: &&String| !partition.is_empty() && !occupied.contains(partition.as_str());
    view.partitions.iter().filter(is_emptied).cloned().collect()
}
