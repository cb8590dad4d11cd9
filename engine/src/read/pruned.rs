//! Queries of the past, on a table whose history has been pruned.

use std::collections::BTreeSet;

use crate::env::{at_once, join};
use crate::format::file_name::PARTITION_METADATA;
use crate::format::properties::PartitionMetadata;
use crate::timeline::{Action, History, InstantTime, Meaning, Timeline};
use crate::view::{Partitions, Snapshot, Undone};
use crate::{Error, ErrorKind, Result, metadata};

/// Only its commit shows that a file of `past` is gone. So where commits are missing, a query cannot reach before the
/// first that is known, nor before a clean that has no boundary to say what it spared.
pub(crate) async fn refuse_if_unknown(latest: &Snapshot, past: &Snapshot, time: InstantTime) -> Result<()> {
    // As Hudi has it, its archive of version 6 leaves the past to the cleaner's boundary alone.
    if past.horizon.is_none()
        || latest.context.has_hudi_archived_after(&latest.timeline, InstantTime::default()).await?
    {
        return Ok(());
    }
    let is_before_all = past.timeline.commits().next().is_none();
    if is_before_all && has_partition_of_unknown_commit(latest, time).await? {
        return Err(unknown(time));
    }
    let is_in_doubt =
        is_before_all || (latest.clean_boundary().await?.is_none() && may_be_cleaned(latest, time).await?);
    if is_in_doubt { refuse_if_pruned(latest, time).await } else { Ok(()) }
}

/// The same for the changes from the commit at `first` on, which may reach behind a clean's boundary.
pub(super) async fn refuse_unknown_changes(latest: &Snapshot, since: InstantTime, first: InstantTime) -> Result<()> {
    refuse_if_behind_clean(latest, first).await?;
    refuse_if_unknown(latest, &latest.until(since).await?, first).await
}

/// Behind a clean's boundary the past may be whole, but only its commits can show that.
pub(crate) async fn refuse_if_behind_clean(latest: &Snapshot, time: InstantTime) -> Result<()> {
    let is_cleaned = |boundary| latest.context.protocol().is_cleaned(time, boundary);
    if latest.clean_boundary().await?.is_some_and(is_cleaned) { refuse_if_pruned(latest, time).await } else { Ok(()) }
}

async fn refuse_if_pruned(latest: &Snapshot, time: InstantTime) -> Result<()> {
    if has_pruned_commit_after(latest, InstantTime::default()).await? { Err(unknown(time)) } else { Ok(()) }
}

fn unknown(time: InstantTime) -> Error {
    Error::new(ErrorKind::Cleaned, format!("the table at {time} is not known: its history has been pruned"))
}

/// A partition names the write that made it. That may be all that is left of commits up to `time` which Hudi archived.
async fn has_partition_of_unknown_commit(latest: &Snapshot, time: InstantTime) -> Result<bool> {
    let context = &latest.context;
    let maker = async |partition: String| {
        let file = context.env.store.find(&join(&partition, PARTITION_METADATA)).await?;
        Ok(file.and_then(|bytes| InstantTime::parse(&PartitionMetadata::commit_time_in(&bytes)?)))
    };
    let makers: Vec<_> = latest.view(Partitions::All).await?.partitions.into_iter().map(maker).collect();
    let makers = at_once(context.env.io_parallelism(), makers).await?.into_iter().flatten();
    let whole = latest.with_history().await?;
    let is_unknown =
        |made: &InstantTime| *made <= time && whole.writer_of(*made).or(latest.loaded.writer_of(*made)).is_none();
    let makers: BTreeSet<_> = makers.filter(is_unknown).collect();
    let undone = Undone::ever(context, &latest.loaded, &makers).await?;
    Ok(makers.into_iter().any(|made| !undone.names(made)))
}

/// For a table whose active timeline has no clean with a boundary.
async fn may_be_cleaned(latest: &Snapshot, time: InstantTime) -> Result<bool> {
    let later = Timeline::new([latest.completed_after(time).await?.as_slice(), latest.loaded.all()].concat());
    if later.last_time_of(Action::Clean) <= time {
        return Ok(false);
    }
    let boundary = latest.clean_boundary_for(time).await?;
    Ok(boundary.is_none_or(|boundary| latest.context.protocol().is_cleaned(time, boundary)))
}

/// Whether a commit that completed after `since` may be in neither timeline, going by the marks that such commits leave.
pub(crate) async fn has_pruned_commit_after(latest: &Snapshot, since: InstantTime) -> Result<bool> {
    let context = &latest.context;
    let mut landmarks = Meaning::Archived.signs(context).await?;
    landmarks.retain(|it| latest.timeline.starts_after(it.time) && latest.loaded.writer_of(it.time).is_none());
    let overlapping: Vec<_> = landmarks.iter().filter(|it| it.completion > Some(since)).map(|it| it.time).collect();
    if !overlapping.is_empty() && History::rows(context, Some(&overlapping), false).await?.len() < overlapping.len() {
        return Ok(true);
    }
    if !latest.timeline.starts_after(since) {
        return Ok(false);
    }
    let (listed, whole) = (History::load(context).await?.pruned_files(context).await?, latest.with_history().await?);
    let next_known = |time: InstantTime| whole.commits().map(|commit| commit.time).find(|next| *next > time);
    if listed.iter().any(|file| next_known(file.max_time).is_none_or(|next| since < next)) {
        return Ok(true);
    }
    // Without a manifest that says where the gap ends, any mark of it may hide later commits that have left none.
    let is_before_all = next_known(InstantTime::default()) > Some(since);
    let since = if listed.is_empty() && is_before_all { InstantTime::default() } else { since };
    let is_pruned =
        |time: InstantTime| since < time && Some(time) < latest.timeline.start() && whole.writer_of(time).is_none();
    if landmarks.iter().any(|landmark| is_pruned(landmark.time)) {
        return Ok(true);
    }
    let later: Vec<_> = whole.commits().filter(|commit| commit.time > since).collect();
    let known = context.commit_metadata_of(&later).await?;
    let mut rewrites = known.iter().flat_map(|commit| commit.write_stats()).filter(|stat| !stat.path.contains(".log."));
    if rewrites.any(|stat| is_pruned(InstantTime::of(&stat.prev_commit))) {
        return Ok(true);
    }
    let written: BTreeSet<_> = known.iter().flat_map(|commit| commit.write_stats()).map(|stat| &stat.file_id).collect();
    let mut replaced = known.iter().flat_map(|commit| commit.partition_to_replace_file_ids.values().flatten());
    if is_before_all && listed.is_empty() && replaced.any(|file_id| !written.contains(file_id)) {
        return Ok(true);
    }
    let groups = metadata::listed_view(latest, Partitions::All).await?.groups;
    Ok(groups.iter().flat_map(|group| group.files()).any(|file| is_pruned(file.time())))
}
