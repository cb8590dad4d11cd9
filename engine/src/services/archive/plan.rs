//! How much of the timeline can be archived.

use std::collections::BTreeSet;

use drawstring_kernel::layout::noted;
use drawstring_kernel::services::{Window, archived_with, commits_to_archive};

use crate::options::{CleanPolicy, Settings};
use crate::services::clean::hours_ago;
use crate::timeline::{Action, Instant, InstantTime, Timeline};
use crate::view::{Partitions, Snapshot};
use crate::{Result, metadata};

/// The least and the greatest number of active commits, raised so that one before the cleaner's boundary stays.
fn commits_to_keep(settings: &Settings) -> (usize, usize) {
    let for_cleaner =
        if settings.clean_policy == CleanPolicy::Commits { settings.clean_commits.saturating_add(1) } else { 0 };
    let raise = for_cleaner.saturating_sub(settings.keep_min_commits);
    (settings.keep_min_commits + raise, settings.keep_max_commits.saturating_add(raise))
}

pub(in crate::services) fn most_commits(context: &crate::context::Context) -> usize {
    commits_to_keep(&context.settings).1
}

pub(in crate::services) fn is_due(snapshot: &Snapshot) -> bool {
    let context = &snapshot.context;
    (context.has_retention() && snapshot.timeline.commits().count() > most_commits(context))
        || has_litter(&snapshot.loaded)
}

/// Files of instants that are gone, and the notes that stay behind when Hudi archives ours.
pub(super) fn has_litter(timeline: &Timeline) -> bool {
    let mut noted = timeline.stray_notes.iter().filter_map(|note| noted(note));
    !timeline.leftovers.is_empty()
        || noted.any(|name| timeline.starts_after(name.time) && timeline.find(name.time, name.action).is_none())
}

/// An unbroken run of the oldest commits, with the cleans and rollbacks among them.
pub(super) async fn plan(snapshot: &Snapshot) -> Result<Vec<Instant>> {
    let timeline = &snapshot.timeline;
    let commits: Vec<_> = timeline.commits().collect();
    let (least, most) = commits_to_keep(&snapshot.context.settings);
    if commits.len() <= most || !snapshot.context.has_retention() {
        return Ok(Vec::new());
    }
    let count = commits_to_archive(snapshot.context.protocol(), timeline, least, first_needed(snapshot));
    let count = keep_replacements_in_force(snapshot, &commits, count).await?;
    let Some(last) = commits[..count].last() else { return Ok(Vec::new()) };
    refuse_to_hide_loss(snapshot, &commits[..count]).await?;
    Ok(archived_with(timeline, last).cloned().collect())
}

/// Without a metadata table, only an active commit shows a reader that one of its files is lost.
async fn refuse_to_hide_loss(snapshot: &Snapshot, commits: &[&Instant]) -> Result<()> {
    if metadata::indexed_files(snapshot, Partitions::These(&BTreeSet::new())).await?.is_some() {
        return Ok(());
    }
    let wrote = snapshot.context.commit_metadata_of(commits).await?;
    let partitions: BTreeSet<_> = wrote.iter().flat_map(|one| one.partition_to_write_stats.keys().cloned()).collect();
    snapshot.slices(Partitions::These(&partitions)).await.map(drop)
}

/// The earliest time that the cleaner or the compaction trigger still needs on the active timeline.
fn first_needed(snapshot: &Snapshot) -> Option<InstantTime> {
    let (context, timeline) = (&snapshot.context, &snapshot.timeline);
    let settings = &context.settings;
    let mut needed: Vec<&Instant> = Vec::new();
    if settings.clean_policy == CleanPolicy::Hours
        && let Some(boundary) = Window::After(hours_ago(context)).first(timeline)
    {
        needed.push(timeline.commit_before(boundary.time).unwrap_or(boundary));
    }
    if settings.compact_inline || settings.compact_schedule_inline {
        let since = timeline.last_time_of(Action::Compaction);
        let uncompacted = timeline.of(Action::DeltaCommit).filter(|write| write.completed_after(since));
        needed.extend(uncompacted.rev().take(settings.compact_after_commits).last());
    }
    needed.into_iter().map(|instant| instant.time).min()
}

/// How many of the first `count` commits can go without bringing a replaced group back.
async fn keep_replacements_in_force(snapshot: &Snapshot, commits: &[&Instant], count: usize) -> Result<usize> {
    let replacing: Vec<_> =
        commits[..count].iter().copied().filter(|one| one.action.completes_as() == Action::ReplaceCommit).collect();
    let metadata = snapshot.context.commit_metadata_of(&replacing).await?;
    let partitions: BTreeSet<_> =
        metadata.iter().flat_map(|one| one.partition_to_replace_file_ids.keys().cloned()).collect();
    if partitions.is_empty() {
        return Ok(count);
    }
    let view = snapshot.view(Partitions::These(&partitions)).await?;
    // Once its commit is pruned, a file that a pending clean is to delete counts for us no more, and for Hudi it does.
    let is_cleaning = snapshot.loaded.pending_of(Action::Clean).next().is_some();
    let first = commits.iter().position(|commit| replacing.contains(commit));
    let limit = first.filter(|_| is_cleaning && view.others.iter().any(|file| file.is_unexplained)).unwrap_or(count);
    let archivable = snapshot.context.protocol().archivable(commits, limit, &view.groups);
    if archivable < count {
        snapshot.context.env.mark("archival-held-by-replacecommit");
    }
    Ok(archivable)
}
