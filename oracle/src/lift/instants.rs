//! Timeline files and history, decoded into instants.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use drawstring::Result;
use drawstring::env::join;
use drawstring::format::file_name::split_path;
use drawstring::format::history::{self, Manifest};
use drawstring::format::instant::{self as names, InstantName};
use drawstring::format::payload::{
    CleanMetadata, CleanerPlan, CommitMetadata, CompactionPlan, Payload, RequestedReplaceMetadata, RestorePlan,
    RollbackMetadata, RollbackPlan, SavepointMetadata,
};
use drawstring_model::Time;
use drawstring_model::stored::{Action, Detail, Group, Instant, Name, State, Timeline, Written};

use super::settings::Settings;
use super::{Damage, DamageKind, is_same, name_of, time_of};
use crate::damaged;

/// A file of an instant: its path, or that of the history file that holds it, and its content.
type Source<'a> = (&'a str, &'a Bytes);

/// The files of one instant.
struct Files<'a> {
    /// The most telling name among them: a compaction completes as a commit.
    action: names::Action,
    state: State,
    requested: Option<Source<'a>>,
    has_inflight: bool,
    completed: Option<Source<'a>>,
    /// Any one of them, to name in a message.
    path: &'a str,
}

struct Decoded {
    sources: [Option<Bytes>; 2],
    instant: Instant,
    damage: Vec<Damage>,
}

#[derive(Default)]
pub(super) struct TimelineDecoder {
    active: HashMap<(Time, names::Action), Decoded>,
    history: HashMap<String, (Bytes, Vec<Instant>, Vec<Damage>)>,
    /// The newest time of a manifest that `_version_` did not name yet.
    unpointed: Time,
}

impl TimelineDecoder {
    pub fn decode(
        &mut self,
        settings: &Settings,
        files: &BTreeMap<&str, &Bytes>,
        damage: &mut Vec<Damage>,
    ) -> Timeline {
        let mut timeline: Timeline = self.archived(settings, files, damage).into_iter().collect();
        let mut partly_there = BTreeMap::new();
        for ((requested, _), files) in group_active(settings, files, damage) {
            if let Some((path, _)) = files.completed.filter(|_| files.requested.is_none() || !files.has_inflight) {
                partly_there.insert(requested, path);
            }
            let sources = [files.requested, files.completed].map(|source| source.map(|(_, bytes)| bytes));
            let is_current = |known: &Decoded| {
                known.sources.iter().zip(sources).all(|pair| match pair {
                    (Some(known), Some(bytes)) => is_same(known, bytes),
                    (known, bytes) => known.is_none() && bytes.is_none(),
                })
            };
            let key = (requested, files.action);
            if !self.active.get(&key).is_some_and(is_current) {
                let mut damage = Vec::new();
                let instant = decode_instant(requested, &files, &mut damage);
                self.active.insert(key, Decoded { sources: sources.map(Option::<&Bytes>::cloned), instant, damage });
            }
            let decoded = &self.active[&key];
            // Archival copies an instant before it deletes its files, and until then the copy knows more.
            match timeline
                .get(requested)
                .filter(|known| known.is_archived && decoded.instant.action != Action::Savepoint)
            {
                Some(_) if files.completed.is_none() => {}
                Some(archived) => timeline.put(Instant { is_archived: false, ..archived.clone() }),
                None => {
                    damage.extend(decoded.damage.iter().cloned());
                    timeline.put(Instant { state: files.state, ..decoded.instant.clone() });
                }
            }
        }
        // A process whose lease has ended can put back files of an instant that a restore removed. The restore stands.
        let restores = timeline.of(Action::Restore).filter(|restore| !restore.is_pending());
        let undone: Vec<_> = restores.filter_map(|it| Some(it.detail.target? + 1..it.requested)).collect();
        timeline.retain(|instant| {
            let is_undone = undone.iter().any(|span| span.contains(&instant.requested));
            if !is_undone || !instant.action.is_commit() {
                return true;
            }
            let returned = partly_there.get(&instant.requested);
            damage.extend(returned.map(|path| DamageKind::Returned.at(path, "a restore has undone this commit")));
            returned.is_none() && !instant.is_pending()
        });
        timeline
    }

    pub fn newest_in_history(&self) -> Time {
        self.history
            .values()
            .flat_map(|(_, instants, _)| instants)
            .map(|it| it.requested)
            .fold(self.unpointed, Time::max)
    }

    fn archived(
        &mut self,
        settings: &Settings,
        files: &BTreeMap<&str, &Bytes>,
        damage: &mut Vec<Damage>,
    ) -> Vec<Instant> {
        let in_history = |name: &str| join(&settings.history_folder, name);
        let pointed =
            files.get(in_history(history::VERSION_FILE).as_str()).and_then(|b| history::decode_version(b).ok());
        let names = files.keys().map(|path| split_path(path)).filter(|(folder, _)| *folder == settings.history_folder);
        let highest = names.filter_map(|(_, name)| history::manifest_version(name)).max();
        let Some(version) = pointed.or(highest) else { return Vec::new() };
        let find = |path: &str| files.get(path).copied().ok_or_else(|| damaged("it is missing"));
        if let Some(highest) = highest.filter(|highest| *highest > version)
            && let Ok(next) = find(&in_history(&history::manifest_name(highest))).and_then(|it| Manifest::decode(it))
        {
            let names = next.files.iter().filter_map(|file| history::HistoryFileName::parse(&file.file_name));
            self.unpointed = names.filter_map(|name| time_of(&name.max_time)).fold(self.unpointed, Time::max);
        }
        let manifest_path = in_history(&history::manifest_name(version));
        let kind = if files.contains_key(manifest_path.as_str()) { DamageKind::History } else { DamageKind::Pruned };
        let manifest = find(&manifest_path).and_then(|bytes| Manifest::decode(bytes));
        let manifest = manifest.inspect_err(|why| damage.push(kind.at(&manifest_path, why)));
        let mut instants = BTreeMap::new();
        for path in manifest.iter().flat_map(|manifest| &manifest.files).map(|file| in_history(&file.file_name)) {
            let Ok(bytes) = find(&path).inspect_err(|why| damage.push(DamageKind::Pruned.at(&path, why))) else {
                continue;
            };
            if !self.history.get(&path).is_some_and(|(known, ..)| is_same(known, bytes)) {
                let mut damage = Vec::new();
                let decoded = decode_history(&path, bytes, &mut damage);
                self.history.insert(path.clone(), (bytes.clone(), decoded, damage));
            }
            let (_, decoded, found) = &self.history[&path];
            instants.extend(decoded.iter().map(|instant| (instant.requested, instant.clone())));
            damage.extend(found.iter().cloned());
        }
        instants.into_values().collect()
    }
}

fn group_active<'a>(
    settings: &Settings,
    files: &BTreeMap<&'a str, &'a Bytes>,
    damage: &mut Vec<Damage>,
) -> BTreeMap<(Time, names::Action), Files<'a>> {
    let mut instants = BTreeMap::new();
    let notes = files.keys().filter_map(|path| names::noted(path.strip_prefix(".hoodie/")?));
    let notes: BTreeMap<_, _> = notes.map(|note| ((note.time, note.action), note.completion)).collect();
    for (&path, &bytes) in files {
        let (folder, name) = split_path(path);
        let Some(name) = (folder == settings.timeline_folder).then(|| InstantName::parse(name)).flatten() else {
            continue;
        };
        let Some(time) = time_of(&name.time) else { continue };
        let (action, state) = (name.action, State::Requested);
        let empty = Files { action, state, requested: None, has_inflight: false, completed: None, path };
        let instant = instants.entry((time, name.action.completes_as())).or_insert(empty);
        if name.action.reorganises() {
            instant.action = name.action;
        }
        match name.state {
            names::State::Requested => instant.requested = Some((path, bytes)),
            names::State::Completed => {
                // The builds of a metadata table's indexes differ only in digits after the usual seventeen.
                let is_same = |(other, _): &(&str, _)| split_path(other).1.split(['_', '.']).next() == Some(&name.time);
                if let Some((other, _)) = instant.completed.replace((path, bytes)).filter(is_same) {
                    let (paths, why) = (vec![other.to_owned(), path.to_owned()], "it has two completed files".into());
                    damage.push(Damage { kind: DamageKind::CompletedTwice, paths, why });
                }
                let completion = name.completion.or_else(|| *notes.get(&(name.time, name.action))?);
                instant.state = State::Completed(completion.as_deref().and_then(time_of).unwrap_or(time));
            }
            _ => (instant.state, instant.has_inflight) = (instant.state.max(State::Inflight), true),
        }
    }
    instants
}

fn decode_history(path: &str, bytes: &Bytes, damage: &mut Vec<Damage>) -> Vec<Instant> {
    let rows = history::decode_rows(bytes.clone(), None, true);
    let rows = rows.inspect_err(|why| damage.push(DamageKind::History.at(path, why))).unwrap_or_default();
    let instant = |row: &history::HistoryRow| {
        let (requested, action) = (time_of(&row.instant_time)?, names::Action::parse(&row.action)?);
        let files = Files {
            // The history names only the completed action, but a commit with a plan was a compaction.
            action: match (action, &row.plan) {
                (names::Action::Commit, Some(_)) => names::Action::Compaction,
                (names::Action::DeltaCommit, Some(_)) => names::Action::LogCompaction,
                _ => action,
            },
            state: State::Completed(time_of(&row.completion_time).unwrap_or(requested)),
            requested: row.plan.as_ref().map(|plan| (path, plan)),
            has_inflight: false,
            completed: row.metadata.as_ref().map(|metadata| (path, metadata)),
            path,
        };
        Some(Instant { is_archived: true, ..decode_instant(requested, &files, damage) })
    };
    rows.iter().filter_map(instant).collect()
}

fn decode_instant(requested: Time, files: &Files, damage: &mut Vec<Damage>) -> Instant {
    let mut action = match files.action {
        names::Action::Clustering => Action::Clustering,
        names::Action::Compaction => Action::Compaction,
        names::Action::LogCompaction => Action::LogCompaction,
        names::Action::Clean => Action::Clean,
        names::Action::Rollback => Action::Rollback,
        names::Action::Restore => Action::Restore,
        names::Action::Savepoint => Action::Savepoint,
        names::Action::Indexing => Action::Indexing,
        _ => Action::Write,
    };
    let mut detail = Detail::default();
    let plan = files.requested.filter(|(_, bytes)| !bytes.is_empty());
    let planned = match plan {
        Some((_, bytes)) => read_plan(files.action, bytes, &mut action, &mut detail),
        None if action.has_plan() => Err(damaged("its plan is missing or empty")),
        None => Ok(()),
    };
    // Once an instant has completed, nothing needs its plan.
    if let (Err(why), State::Requested | State::Inflight) = (planned, files.state) {
        damage.push(DamageKind::Plan.at(files.requested.map_or(files.path, |(path, _)| path), why));
    }
    if let Some((path, bytes)) = files.completed
        && let Err(why) = read_outcome(bytes, &mut action, &mut detail)
    {
        detail.is_unreadable = action.is_commit();
        damage
            .push(DamageKind::Instant.at(path, if bytes.is_empty() { "it is empty".into() } else { why.to_string() }));
    }
    Instant { requested, action, state: files.state, is_archived: false, detail: Arc::new(detail) }
}

/// Plans hold bare names or absolute paths from wherever the table once was.
fn names_in<'a>(partition: &'a str, paths: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = Name> {
    paths.into_iter().filter_map(move |path| name_of(&join(partition, split_path(path).1)))
}

fn read_plan(named: names::Action, bytes: &[u8], action: &mut Action, detail: &mut Detail) -> Result<()> {
    let mut files = Vec::new();
    match named {
        names::Action::Compaction | names::Action::LogCompaction => {
            for slice in CompactionPlan::decode(bytes)?.operations {
                let base = slice.data_file_path.iter().filter(|_| named == names::Action::Compaction);
                let partition = slice.partition_path.as_deref().unwrap_or_default();
                files.extend(names_in(partition, base.chain(&slice.delta_file_paths)));
            }
        }
        names::Action::Clustering | names::Action::ReplaceCommit => {
            let Some(plan) = RequestedReplaceMetadata::decode(bytes)?.clustering_plan else { return Ok(()) };
            *action = Action::Clustering;
            for slice in plan.input_groups.iter().flat_map(|group| &group.slices) {
                let partition = slice.partition_path.as_deref().unwrap_or_default();
                files.extend(names_in(partition, slice.data_file_path.iter().chain(&slice.delta_file_paths)));
            }
        }
        names::Action::Clean => {
            let plan = CleanerPlan::decode(bytes)?;
            detail.target = plan.earliest_instant_to_retain.and_then(|instant| time_of(&instant.timestamp));
            for (partition, doomed) in &plan.file_paths_to_be_deleted_per_partition {
                files.extend(names_in(partition, doomed.iter().flat_map(|file| &file.file_path)));
            }
        }
        names::Action::Rollback => {
            detail.target = RollbackPlan::decode(bytes)?.instant_to_rollback.and_then(|i| time_of(&i.commit_time));
        }
        names::Action::Restore => {
            detail.target = RestorePlan::decode(bytes)?.savepoint_to_restore_timestamp.as_deref().and_then(time_of);
        }
        _ => return Ok(()),
    }
    detail.files = Some(files);
    Ok(())
}

fn read_outcome(bytes: &[u8], action: &mut Action, detail: &mut Detail) -> Result<()> {
    match *action {
        Action::Clean => {
            let clean = CleanMetadata::decode(bytes)?;
            detail.target = time_of(&clean.earliest_commit_to_retain).or(detail.target);
            let doomed =
                clean.partition_metadata.iter().flat_map(|(p, files)| names_in(p, &files.delete_path_patterns));
            detail.files.get_or_insert_with(|| doomed.collect());
        }
        Action::Rollback => {
            let undone = RollbackMetadata::decode(bytes)?.commits_rollback;
            detail.target = undone.first().and_then(|time| time_of(time)).or(detail.target);
        }
        Action::Savepoint => {
            let partitions = SavepointMetadata::decode(bytes)?.partition_metadata;
            detail.files =
                Some(partitions.iter().flat_map(|(p, kept)| names_in(p, &kept.savepoint_data_file)).collect());
        }
        Action::Restore | Action::Indexing => {}
        _ => read_commit(&CommitMetadata::decode(bytes)?, action, detail),
    }
    Ok(())
}

fn read_commit(commit: &CommitMetadata, action: &mut Action, detail: &mut Detail) {
    let operation = commit.operation_type.as_deref().unwrap_or_default();
    match operation {
        "COMPACT" => *action = Action::Compaction,
        "LOG_COMPACT" => *action = Action::LogCompaction,
        "CLUSTER" => *action = Action::Clustering,
        _ => detail.is_unchecked_insert = operation.contains("INSERT"),
    }
    detail.alters_schema = operation == "ALTER_SCHEMA";
    detail.is_overwrite = operation.contains("OVERWRITE") || operation == "DELETE_PARTITION";
    for stat in commit.write_stats() {
        let previous = time_of(&stat.prev_commit).unwrap_or(0);
        let changes = stat.cdc_stats.iter().map(|(path, size)| (path, *size));
        for (path, size) in [(&stat.path, stat.file_size_in_bytes)].into_iter().chain(changes) {
            let size = u64::try_from(size).unwrap_or(0);
            detail.written.extend(name_of(path).map(|name| Written { name, size, previous }));
        }
    }
    for (partition, ids) in &commit.partition_to_replace_file_ids {
        let group = |id: &String| Group { partition: partition.as_str().into(), id: id.as_str().into() };
        detail.replaced.extend(ids.iter().map(group));
    }
}
