//! Which files a table has loaded, as its commits record it.
//!
//! Names are recorded, and not a time: a file that is moved into a folder can be older than those loaded before it.
//! Commits of one source conflict with each other, so their order of requested time is their order of completion.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Files, archived, offsets};
use crate::context::Context;
use crate::format::payload::CommitMetadata;
use crate::format::streamer;
use crate::read::has_pruned_commit_after;
use crate::timeline::{Instant, InstantTime};
use crate::txn::CHECKPOINT_PREFIX;
use crate::view::Snapshot;
use crate::{Error, Result};

/// How many archived commits are decoded at a time.
const PAGE_COMMITS: usize = 256;

/// What one commit records.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// Whether the files of all earlier commits are here too, so that nobody needs to look further back.
    all: bool,
    #[serde(flatten)]
    pub files: Files,
}

impl Checkpoint {
    /// The keys of the sources that a commit has loaded from.
    pub(super) fn keys_in(metadata: &CommitMetadata) -> impl Iterator<Item = String> {
        let own = metadata.extra_metadata.keys().filter(|key| key.starts_with(CHECKPOINT_PREFIX)).cloned();
        own.chain(streamer::source_in(&metadata.extra_metadata).map(|source| format!("{CHECKPOINT_PREFIX}{source}")))
    }

    /// What `commit` records of the source with this key, in our form or in Hudi Streamer's.
    pub(super) fn find(key: &str, commit: &Instant, metadata: &CommitMetadata) -> Result<Option<Self>> {
        let damaged = |error| Error::damaged(format!("{key} of commit {}: {error}", commit.time));
        if let Some(text) = metadata.extra_metadata.get(key) {
            return serde_json::from_str(text).map(Some).map_err(damaged);
        }
        // A service of Hudi's may repeat a checkpoint that is out of date.
        let files = offsets::as_files(&key[CHECKPOINT_PREFIX.len()..], &metadata.extra_metadata);
        Ok(files.filter(|_| commit.is_write()).map(|files| Self { all: true, files: Files::of(&files) }))
    }
}

/// The files of one source that a snapshot has loaded.
#[derive(Default)]
pub(crate) struct Loaded {
    key: String,
    pub files: Files,
    /// The requested time of the source's newest commit.
    newest: Option<InstantTime>,
    /// Its commits since the last that named all files.
    partial_commits: usize,
    /// Whether `files` has those of another source, which no commit of this one names yet.
    has_inherited: bool,
    /// The commits of the snapshot that it last caught up with. An idle poll then need not read the history again.
    seen: Vec<InstantTime>,
}

/// The name of every source that a snapshot has loaded files of.
pub(crate) async fn sources(snapshot: &Snapshot) -> Result<BTreeSet<String>> {
    let context = &snapshot.context;
    let archived = archived::load(context).await?;
    let timeline =
        if archived.is_some() { snapshot.timeline.clone() } else { Arc::new(snapshot.with_history().await?) };
    let mut keys: Vec<_> = archived.unwrap_or_default().into_keys().collect();
    for page in timeline.commits().collect::<Vec<_>>().chunks(context.env.size(PAGE_COMMITS, 1)) {
        keys.extend(context.commit_metadata_of(page).await?.iter().flat_map(|it| it.extra_metadata.keys().cloned()));
    }
    Ok(keys.iter().filter_map(|key| key.strip_prefix(CHECKPOINT_PREFIX)).map(str::to_owned).collect())
}

/// The entries of commit metadata that put each source of the `undone` commits back to where the `kept` ones left it.
pub(crate) async fn as_after(
    snapshot: &Snapshot,
    kept: &[&Instant],
    undone: &[&CommitMetadata],
) -> Result<BTreeMap<String, String>> {
    let mut entries = BTreeMap::new();
    for key in BTreeSet::from_iter(undone.iter().flat_map(|commit| Checkpoint::keys_in(commit))) {
        let (mut then, mut search) = (Loaded { key, ..Loaded::default() }, Search::default());
        let is_whole = then.search(snapshot, kept.iter().rev().copied().collect(), &mut search).await?;
        let was_begun = !search.found.is_empty();
        search.found.into_iter().rev().for_each(|(_, checkpoint)| then.files.extend(checkpoint.files));
        // A position is whole in each commit. Files that were taken for not loaded would be loaded twice.
        if !is_whole && then.position().is_none() && (was_begun || then.may_have_been_pruned(snapshot).await?) {
            return Err(Error::unsupported(format!(
                "cannot restore to a commit that archival has passed: those that say what had been loaded from {} by \
                 then were pruned from the history",
                then.source()
            )));
        }
        entries.extend(match then.position() {
            Some(position) => then.entries_at(&position, &snapshot.context)?,
            None => vec![then.checkpoint_with(Files::default(), &snapshot.context)?],
        });
    }
    Ok(entries)
}

/// A search back through the commits.
#[derive(Default)]
struct Search {
    /// Newest first, with their requested times.
    found: Vec<(InstantTime, Checkpoint)>,
    has_met_known: bool,
}

impl Loaded {
    pub(crate) fn new(source: &str) -> Self {
        Self { key: format!("{CHECKPOINT_PREFIX}{source}"), ..Self::default() }
    }

    #[crate::boxed]
    pub(crate) async fn catch_up(&mut self, snapshot: &Snapshot) -> Result<()> {
        let commits = Vec::from_iter(snapshot.timeline.commits().map(|commit| commit.time));
        if self.newest.is_some() && self.seen == commits {
            return Ok(());
        }
        let (mut search, start) = (Search::default(), snapshot.timeline.start().unwrap_or_default());
        let is_recent = |commit: &&Instant| commit.time >= start;
        let recent = snapshot.timeline.commits().rev().filter(is_recent).collect();
        let mut pruned = None;
        if !self.search(snapshot, recent, &mut search).await? {
            let whole = snapshot.with_history().await?;
            let older = whole.commits().rev().filter(|commit| !is_recent(commit)).collect();
            // Commits may also be missing from between those that are found.
            pruned = archived::load(&snapshot.context).await?.and_then(|mut sources| sources.remove(&self.key));
            // That record may have an earlier version of a file than is known, so what is known is worked out again.
            self.newest.take_if(|_| pruned.is_some());
            let is_whole = self.search(snapshot, older, &mut search).await?;
            if !is_whole && pruned.is_none() && !search.found.is_empty() {
                return Err(self.pruned());
            }
        }
        // If the commit that was newest is not met, a restore may have undone it.
        if !search.has_met_known {
            *self = Self { key: std::mem::take(&mut self.key), ..Self::default() };
        }
        self.files.extend(pruned.unwrap_or_default());
        for (time, Checkpoint { all, files }) in search.found.into_iter().rev() {
            self.files.extend(files);
            self.newest = Some(time);
            self.has_inherited = false;
            self.partial_commits = if all { 0 } else { self.partial_commits + 1 };
        }
        self.seen = commits;
        Ok(())
    }

    async fn may_have_been_pruned(&self, snapshot: &Snapshot) -> Result<bool> {
        let was_archived = archived::load(&snapshot.context).await?.is_some_and(|all| all.contains_key(&self.key));
        Ok(was_archived && has_pruned_commit_after(snapshot, InstantTime::default()).await?)
    }

    fn pruned(&self) -> Error {
        Error::damaged(format!(
            "the commits that name the first files loaded from {} have been pruned from the history; move the loaded files \
             away, and go on under another source name",
            self.source()
        ))
    }

    pub(super) fn source(&self) -> &str {
        &self.key[CHECKPOINT_PREFIX.len()..]
    }

    /// Whether the source's newest commit is on the active timeline.
    pub(super) fn is_active_in(&self, snapshot: &Snapshot) -> bool {
        snapshot.timeline.commits().any(|commit| Some(commit.time) == self.newest)
    }

    /// Whether it has loaded files more recently than `other`, which may thus lack some.
    pub(crate) fn is_ahead_of(&self, other: &Self) -> bool {
        other.files.is_empty() || self.newest > other.newest
    }

    pub(crate) fn inherit(&mut self, former: &Self) {
        if former.is_ahead_of(self) {
            self.files.extend(former.files.clone());
            self.has_inherited = true;
        }
    }

    /// Says whether it has gone back far enough.
    async fn search(&self, snapshot: &Snapshot, commits: Vec<&Instant>, search: &mut Search) -> Result<bool> {
        for page in commits.chunks(snapshot.context.env.size(PAGE_COMMITS, 1)) {
            for (commit, metadata) in page.iter().zip(snapshot.context.commit_metadata_of(page).await?) {
                search.has_met_known = self.newest == Some(commit.time);
                if search.has_met_known {
                    return Ok(true);
                }
                let Some(checkpoint) = Checkpoint::find(&self.key, commit, &metadata)? else { continue };
                let has_all = checkpoint.all;
                search.found.push((commit.time, checkpoint));
                if has_all {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The entry of commit metadata that adds `new`.
    pub(crate) fn checkpoint_with(&self, new: Files, context: &Context) -> Result<(String, String)> {
        let all = self.newest.is_none()
            || self.has_inherited
            || self.partial_commits + 1 >= context.settings.ingest_checkpoint_commits;
        let mut files = if all { self.files.clone() } else { Files::default() };
        files.extend(Files::of(self.notes_file().as_slice()));
        files.extend(new);
        Ok((self.key.clone(), serde_json::to_string(&Checkpoint { all, files }).map_err(Error::invalid)?))
    }
}
