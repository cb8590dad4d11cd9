//! Adding instants to the history, and merging its files.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::future::{OptionFuture, try_join4};

use super::Locked;
use crate::context::Context;
use crate::env::{at_once, join};
use crate::format::history::{self, HistoryFileName, HistoryRow, Manifest, ManifestEntry};
use crate::format::payload;
use crate::timeline::{Action, History, Instant, InstantTime, Meaning, Sign, State};
use crate::{Error, Reason, Result};

/// Readers may still be using the manifests before the newest.
const MANIFESTS_KEPT: u64 = 3;
/// A merge holds its rows in memory, at many times their compressed size.
const MERGE_LIMIT_BYTES: u64 = 8 << 20;

/// Adds to the change that the history of `context` gets the completed ones of `chosen`, for Hudi's readers too.
pub(crate) async fn add_to_history(locked: &mut Locked, context: &Context, chosen: &[Instant]) -> Result<()> {
    let in_table = |name: &str| join(context.folder, &path_of(context, name));
    let fetches: Vec<_> = chosen.iter().filter(|one| one.is_completed()).map(|one| row(context, one)).collect();
    let rows = at_once(context.env.io_parallelism(), fetches);
    let landmarks =
        async { if context.folder.is_empty() { Meaning::Archived.signs(context).await } else { Ok(Vec::new()) } };
    let (history, rows, pointer, landmarks) =
        try_join4(History::load(context), rows, History::pointer(context), landmarks).await?;

    let (mut manifest, mut version) = (history.manifest.clone(), history.version);
    let pruned = history.pruned_files(context).await?;
    // An entry among the others stays, as the only sign of the gap.
    let oldest_left = history.files().into_iter().find(|file| !pruned.contains(file));
    let is_before_all = |file: &HistoryFileName| oldest_left.as_ref().is_none_or(|oldest| file < oldest);
    manifest.files.retain(|file| HistoryFileName::parse(&file.file_name).is_none_or(|file| !is_before_all(&file)));
    let mut stored: BTreeSet<_> = history.folder.into_iter().map(|file| file.name).collect();
    version += u64::from(!rows.is_empty());
    let write = async {
        if rows.is_empty() {
            return Ok(());
        }
        // Should the change not be made, Hudi finds these instants twice, as after a crash of its own.
        if context.config.has_old_timeline() {
            let (path, bytes) = context.next_archive_file(&rows).await?;
            context.put(&path, bytes).await?;
        }
        manifest.files.push(write_file(context, rows, 0).await?);
        stored.extend(manifest.files.iter().map(|file| file.file_name.clone()));
        merge_levels(context, &mut manifest, &mut stored, &pruned).await
    };
    let (path, text) = (in_table(history::VERSION_FILE), history::encode_version(version).into());
    let pointing = OptionFuture::from((pointer < version).then(|| locked.replacement(&path, text)));
    let (written, pointing) = futures::future::join(write, pointing).await;
    let pointing = written.and(pointing.transpose())?;
    if version > history.version {
        if context.folder.is_empty() {
            set_landmarks(locked, chosen, history.version == 0);
        }
        locked.change.create(in_table(&history::manifest_name(version)), manifest.encode().into());
    }
    locked.change.then(pointing.flatten());
    if version > history.version {
        let unused = unused(context, version, &manifest, stored).await?;
        let passed = landmarks.into_iter().filter(|landmark| lies_within_a_file(*landmark, &manifest));
        locked.change.delete(unused.iter().map(|name| in_table(name)).chain(passed.map(Sign::path)));
    }
    Ok(())
}

fn set_landmarks(locked: &mut Locked, chosen: &[Instant], is_first: bool) {
    let commits = chosen.iter().filter(|one| one.action.writes_files());
    let next = commits.clone().next_back().and_then(|last| locked.timeline.commits().find(|it| it.time > last.time));
    let last_to_end = commits.clone().max_by_key(|commit| commit.completion);
    let overlapping = last_to_end.filter(|commit| next.is_some_and(|next| commit.completed_after(next.time)));
    let beginning = commits.clone().next().filter(|_| is_first).map(|first| Meaning::Archived.at(first.time));
    let landmarks = beginning.into_iter().chain(overlapping.map(|write| Meaning::Archived.of(write)));
    locked.change.then(landmarks.map(Sign::creation));
}

/// Then the write cannot be pruned without all that it overlapped.
fn lies_within_a_file(Sign { time, completion, .. }: Sign, manifest: &Manifest) -> bool {
    let mut files = manifest.files.iter().filter_map(|file| HistoryFileName::parse(&file.file_name));
    files.any(|file| file.min_time <= time && completion.is_some_and(|completion| completion <= file.max_time))
}

fn path_of(context: &Context, name: &str) -> String {
    join(&context.config.history_folder, name)
}

async fn row(context: &Context, instant: &Instant) -> Result<HistoryRow> {
    let plan_states: &[State] = match instant.action {
        Action::ReplaceCommit | Action::Clustering => &[State::Inflight, State::Requested],
        Action::Clean | Action::Compaction | Action::LogCompaction => &[State::Requested],
        _ => &[],
    };
    let mut plan = None;
    for state in plan_states {
        if plan.is_none() {
            plan = content(context, instant, *state).await?;
        }
    }
    Ok(HistoryRow {
        instant_time: instant.time,
        completion_time: instant.completion.unwrap_or_default(),
        action: instant.action.completes_as().to_string(),
        metadata: content(context, instant, State::Completed).await?,
        plan,
    })
}

async fn content(context: &Context, instant: &Instant, state: State) -> Result<Option<Bytes>> {
    let Some(name) = instant.file(state) else { return Ok(None) };
    let path = context.timeline_path(name);
    match context.env.store.find(&path).await? {
        Some(bytes) if bytes.is_empty() => Ok(None),
        // The original is about to be deleted.
        Some(bytes) => payload::check_whole(&bytes).map(|()| Some(bytes)).map_err(|error| error.context(&path)),
        None => Err(Error::conflict_for(Reason::LockLost, format!("another process archived {name} meanwhile"))),
    }
}

async fn write_file(context: &Context, mut rows: Vec<HistoryRow>, level: u32) -> Result<ManifestEntry> {
    rows.sort_by_key(|row| row.instant_time);
    let time = |row: Option<&HistoryRow>| row.map_or(InstantTime::of("0"), |row| row.instant_time);
    let file_name = HistoryFileName { min_time: time(rows.first()), max_time: time(rows.last()), level }.to_string();
    let bytes = context.env.compute(move || history::encode_rows(&rows)).await?;
    let file_len = bytes.len() as u64;
    context.put(&path_of(context, &file_name), bytes).await?;
    Ok(ManifestEntry { file_name, file_len })
}

/// Merges each level that has filled up into one file of the next.
async fn merge_levels(
    context: &Context,
    manifest: &mut Manifest,
    stored: &mut BTreeSet<String>,
    pruned: &[HistoryFileName],
) -> Result<()> {
    for level in 0.. {
        let name_on_level = |file: &ManifestEntry| {
            HistoryFileName::parse(&file.file_name).filter(|name| name.level == level && !pruned.contains(name))
        };
        let names: Vec<_> = manifest.files.iter().filter_map(name_on_level).collect();
        let size: u64 =
            manifest.files.iter().filter(|file| name_on_level(file).is_some()).map(|file| file.file_len).sum();
        if names.len() < context.settings.history_merge_size || (level > 0 && size > MERGE_LIMIT_BYTES) {
            break;
        }
        context.env.mark("history-level-merged");
        let merged = write_file(context, History::read_files(context, names, None, true).await?, level + 1).await?;
        manifest.files.retain(|file| name_on_level(file).is_none());
        stored.insert(merged.file_name.clone());
        manifest.files.push(merged);
    }
    Ok(())
}

/// Those of the `stored` names that no reader needs.
async fn unused(
    context: &Context,
    version: u64,
    manifest: &Manifest,
    mut stored: BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let oldest_kept = version.saturating_sub(MANIFESTS_KEPT - 1).max(1);
    // One that no live file covers may be all that is left of a history whose manifests were pruned.
    let live: Vec<_> = manifest.files.iter().filter_map(|file| HistoryFileName::parse(&file.file_name)).collect();
    let is_superseded = |name: &str| {
        let covers =
            |old: HistoryFileName| live.iter().any(|it| it.min_time <= old.max_time && old.min_time <= it.max_time);
        HistoryFileName::parse(name).is_some_and(covers)
    };
    stored.retain(|name| match history::manifest_version(name) {
        Some(number) => number < oldest_kept,
        None => manifest.files.iter().all(|file| file.file_name != *name) && is_superseded(name),
    });
    for earlier in oldest_kept..version {
        if stored.iter().any(|name| HistoryFileName::parse(name).is_some())
            && let Some(bytes) = context.env.store.find(&path_of(context, &history::manifest_name(earlier))).await?
        {
            Manifest::decode(&bytes)?.files.iter().for_each(|file| _ = stored.remove(&file.file_name));
        }
    }
    Ok(stored)
}
