//! Deciding which listed files are committed, and which committed files are not listed.

use std::collections::{BTreeMap, BTreeSet};

use drawstring_kernel::files::{GroupFacts, Unnamed, slice_group};

use super::copies::namesakes;
use super::listing::{Listed, ListedPartition, Source};
use super::unexplained::FileIndex;
use super::{DataFile, FileSlice, OtherFile, Partitions, Snapshot, View, Written};
use crate::Result;
use crate::env::join;
use crate::format::file_name::{FileKind, FileName, split_path};
use crate::format::payload::{CommitMetadata, WriteStat};
use crate::timeline::{Action, GroupId, History, Instant, InstantTime, Meaning};

/// What commits say about files, by path.
#[derive(Default)]
struct Named(BTreeMap<String, (Option<InstantTime>, Option<Written>)>);

impl Named {
    fn add(&mut self, commit: &Instant, metadata: &CommitMetadata, wanted: impl Fn(&str) -> bool) {
        for stat in metadata.write_stats() {
            let partition = split_path(&stat.path).0;
            // A stat may also list the older logs of its slice; those have stats of their own.
            let own_logs =
                stat.log_files.iter().filter(|log| FileName::parse(log).is_some_and(|log| log.time == commit.time));
            for path in own_logs.map(|log| join(partition, log)).chain(stat.cdc_stats.keys().cloned()) {
                if wanted(&path) {
                    self.0.entry(path).or_insert_with(|| (commit.completion, None));
                }
            }
            if wanted(&stat.path) {
                self.0.insert(stat.path.clone(), (commit.completion, Some(written(stat))));
            }
        }
    }
}

/// Every file that a commit names as its own.
pub(crate) fn files_of_commit(commit: &Instant, metadata: &CommitMetadata) -> impl Iterator<Item = String> + use<> {
    let mut named = Named::default();
    named.add(commit, metadata, |_| true);
    named.0.into_keys()
}

/// A data file that storage has, or should have.
pub(super) struct Found {
    pub name: FileName,
    /// Absent if storage lacks it.
    pub size: Option<u64>,
    /// Whether its folder is marked as a partition.
    pub in_partition: bool,
    pub source: Source,
    /// Whether the metadata table, a commit or a clean says that it was committed.
    pub is_vouched_for: bool,
}

fn written(stat: &WriteStat) -> Written {
    let count = |number: i64| u64::try_from(number).unwrap_or_default();
    Written {
        size: count(stat.file_size_in_bytes),
        rows: count(stat.num_writes),
        inserts: count(stat.num_inserts),
        deletes: count(stat.num_deletes),
        may_be_partial: !stat.is_plain(),
    }
}

/// Our logs of version 6 that one of Hudi's follows. Hudi undoes such a log by a command in its own, and goes on listing it.
fn followed_by_hudi(files: &BTreeMap<String, Found>) -> BTreeSet<String> {
    let mut last_of_hudi: BTreeMap<_, u32> = BTreeMap::new();
    let mut ours = Vec::new();
    for (path, Found { name, .. }) in files {
        let FileKind::Log { version } = name.kind else { continue };
        let slice = (split_path(path).0, &name.file_id, name.slice_time());
        match name.slice {
            Some(_) => ours.push((path, slice, version)),
            None => _ = last_of_hudi.entry(slice).and_modify(|last| *last = version.max(*last)).or_insert(version),
        }
    }
    ours.into_iter()
        .filter(|(_, slice, version)| last_of_hudi.get(slice) >= Some(version))
        .map(|it| it.0.clone())
        .collect()
}

/// The instants behind listed files that are not on the snapshot's timeline.
#[derive(Default)]
struct Elsewhere {
    /// Completion times of those found in the history, or noted beside it.
    archived: BTreeMap<InstantTime, Option<InstantTime>>,
    /// Those found there that came after a snapshot of the past.
    cut_off: BTreeSet<InstantTime>,
    /// Those of the archived past that the history lacks.
    unexplained: BTreeSet<InstantTime>,
}

impl Snapshot {
    /// `expected` are the paths of files that storage must have. `is_in_step` says that those, or the listed ones, are
    /// from the metadata table as it was at this snapshot, so that no later clean can have hidden one.
    #[crate::boxed]
    pub(crate) async fn assemble_expecting<'a>(
        &'a self,
        listed: Listed,
        expected: BTreeSet<String>,
        is_in_step: bool,
        partitions: Partitions<'a>,
        index: FileIndex,
    ) -> Result<View> {
        let Some(abridged) = &self.abridged else {
            return self.sort_files(listed, expected, is_in_step, partitions, index).await;
        };
        let removed = abridged.removed.iter().filter(|path| partitions.contains(split_path(path).0));
        let all = expected.iter().chain(removed).cloned().collect();
        let view = self.sort_files(listed.clone(), all, is_in_step, partitions, index).await?;
        let is_whole = |slice: &FileSlice| slice.files().all(|file| file.present);
        if self.horizon.is_none() || view.groups.iter().flat_map(|group| &group.current).all(is_whole) {
            self.context.env.mark("past-read-without-early-history");
            return Ok(view);
        }
        // A commit that was left out may have replaced that group.
        self.unabridged().await?.sort_files(listed, expected, is_in_step, partitions, index).await
    }

    #[crate::boxed]
    async fn sort_files<'a>(
        &'a self,
        listed: Listed,
        mut expected: BTreeSet<String>,
        is_in_step: bool,
        partitions: Partitions<'a>,
        index: FileIndex,
    ) -> Result<View> {
        let context = &self.context;
        let mut view = View::default();
        let mut files = BTreeMap::new();
        for (partition, ListedPartition { has_metadata_file: in_partition, files: in_folder, source }) in listed {
            let is_vouched_for = source == Source::Index;
            for file in in_folder {
                let Some(name) = FileName::parse(&file.name) else { continue };
                let found = Found { name, size: Some(file.size), in_partition, source, is_vouched_for };
                files.insert(join(&partition, &file.name), found);
            }
            if matches!(source, Source::Link | Source::OtherTable) {
                view.foreign.insert(partition.clone());
            }
            if in_partition {
                view.partitions.push(partition);
            }
        }

        let mut groups: BTreeMap<GroupId, GroupFacts> = BTreeMap::new();
        let mut replaced = BTreeMap::new();
        let mut named = Named::default();
        let commits: Vec<_> = self.timeline.commits().collect();
        for (commit, metadata) in commits.iter().zip(context.commit_metadata_of(&commits).await?) {
            named.add(commit, &metadata, |path| partitions.contains(split_path(path).0));
            for (partition, ids) in &metadata.partition_to_replace_file_ids {
                replaced.extend(ids.iter().map(|id| ((partition.clone(), id.clone()), commit.time)));
            }
        }
        expected.extend(named.0.keys().cloned());
        if !is_in_step {
            expected.extend(self.removed_since(partitions).await?);
        }
        for path in expected {
            if let Some(file) = files.get_mut(&path) {
                file.is_vouched_for = true;
            } else if let Some(name) = FileName::in_path(&path) {
                let lost = Found { name, size: None, in_partition: true, source: Source::Index, is_vouched_for: true };
                files.insert(path, lost);
            }
        }
        let elsewhere = self.look_up(&files, &mut named).await?;
        let namesakes =
            namesakes(files.iter().filter_map(|(path, file)| Some((path.as_str(), &file.name, file.size?))));
        let is_known = |path: &str| named.0.contains_key(path) || files[path].is_vouched_for;
        let copies = namesakes.iter().filter(|paths| paths.iter().any(|path| is_known(path))).flatten();
        view.foreign.extend(copies.filter(|path| !is_known(path)).map(|path| split_path(path).0.to_owned()));
        let adopted = self.adopt(&files, &elsewhere.unexplained, &namesakes, &view.foreign, index).await?;

        let protocol = context.protocol();
        let followed = if context.config.has_old_timeline() { followed_by_hudi(&files) } else { BTreeSet::new() };
        for (path, Found { name, size, in_partition, .. }) in files {
            let (partition, time) = (split_path(&path).0.to_owned(), name.time);
            let is_log = matches!(name.kind, FileKind::Log { .. });
            let writer = self.timeline.writer_of(time);
            let is_shared_log = is_log && name.slice.is_none() && context.config.has_old_timeline();
            let unnamed = || Unnamed {
                writer,
                is_shared_log,
                is_cut_off: elsewhere.cut_off.contains(&time),
                is_old: self.loaded.writer_of(time).is_none() && self.is_before_start(time),
                may_be_pruned: adopted.contains(&path),
            };
            let counted = named.0.remove(&path).or_else(|| {
                let is_undone = self.loaded.writer_of(time).is_none() && !elsewhere.cut_off.contains(&time);
                // Such a log has the time of its slice, and later commits have written it. Its blocks are judged one by one.
                let is_of_archived_slice = is_shared_log && elsewhere.archived.contains_key(&time);
                let counts = (is_undone && followed.contains(&path))
                    || is_of_archived_slice
                    || protocol.counts(unnamed(), context.settings.is_strict());
                let counts = counts && in_partition;
                counts.then(|| (elsewhere.archived.get(&time).copied().flatten(), None))
            });
            let id = (partition, name.file_id.clone());
            match counted {
                Some((recorded, written)) if !matches!(name.kind, FileKind::Cdc { .. }) => {
                    let file = DataFile::new(path, name, size, protocol.completion_of(writer, recorded), written);
                    groups.entry(id).or_default().files.extend(protocol.takes_part(&file).then_some(file));
                }
                _ if size.is_none() => {}
                _ => {
                    let (committed, is_unexplained) = (counted.is_some(), elsewhere.unexplained.contains(&time));
                    groups.entry(id.clone()).or_default().uncommitted_logs.extend(is_log.then_some(time));
                    view.others.push(OtherFile { partition: id.0, name, committed, is_unexplained });
                }
            }
        }

        for compaction in self.timeline.pending_of(Action::Compaction) {
            for id in context.planned_groups(compaction).await? {
                if let Some(group) = groups.get_mut(&id) {
                    group.pending_compaction = Some(compaction.time);
                }
            }
        }
        for (id, mut facts) in groups.into_iter().filter(|(_, facts)| !facts.files.is_empty()) {
            facts.replaced_by = replaced.get(&id).copied();
            if context.config.has_old_timeline() {
                // A restore since this snapshot may have taken the plan away.
                let is_planned =
                    |time: &InstantTime| self.timeline.pending_of(Action::Compaction).any(|it| it.time == *time);
                let awaited = facts.awaited_base().filter(|time| self.horizon.is_some() || is_planned(time));
                facts.pending_compaction = facts.pending_compaction.or(awaited);
            }
            view.groups.push(slice_group(protocol, id, facts, context.config.layout()));
        }
        // One copied file does not make a copy of a partition that commits have written to.
        view.foreign.retain(|folder| view.groups.binary_search_by(|group| group.partition.cmp(folder)).is_err());
        view.replaced = replaced.into_keys().collect();
        Ok(view)
    }

    /// Asks the history about files whose instant is not on the timeline.
    async fn look_up(&self, files: &BTreeMap<String, Found>, named: &mut Named) -> Result<Elsewhere> {
        let newest = self.loaded.newest_time().into_iter().chain(self.horizon).min().unwrap_or_default();
        let is_unknown = |&time: &InstantTime| {
            time <= newest && self.timeline.writer_of(time).is_none() && self.loaded.writer_of(time).is_none()
        };
        let times: BTreeSet<_> = files.values().map(|file| file.name.time).filter(is_unknown).collect();
        let mut elsewhere = Elsewhere::default();
        if times.is_empty() {
            return Ok(elsewhere);
        }
        let times = Vec::from_iter(times);
        let found = History::commits(&self.context, Some(&times)).await?;
        for (commit, metadata) in found.values() {
            // A snapshot of the past already has the archived commits that belong to it, unless they are too old.
            if self.horizon.is_some() && !self.is_abridged_away(commit) {
                elsewhere.cut_off.insert(commit.time);
            } else if self.loaded.follows(commit) {
                self.context.env.mark("file-of-archived-commit");
                named.add(commit, metadata, |path| files.contains_key(path));
                elsewhere.archived.insert(commit.time, commit.completion);
            }
        }
        let is_unnamed_log = |(path, file): (&String, &Found)| {
            !file.name.is_base() && elsewhere.archived.contains_key(&file.name.time) && !named.0.contains_key(path)
        };
        // After an upgrade, only its writer tells a log of version 6 from a stray one.
        let config = &self.context.config;
        if config.may_share_logs() && !config.has_old_timeline() && files.iter().any(is_unnamed_log) {
            let all = History::commits(&self.context, None).await?;
            for (commit, metadata) in
                all.values().filter(|(commit, _)| self.horizon.is_none() && self.loaded.follows(commit))
            {
                named.add(commit, metadata, |path| files.contains_key(path));
            }
        }
        let rest = times.into_iter().filter(|time| !found.contains_key(time) && self.is_before_start(*time));
        elsewhere.unexplained = rest.collect();
        if files.values().any(|file| !file.name.is_base() && elsewhere.unexplained.contains(&file.name.time)) {
            let straddles = Meaning::Straddled.signs(&self.context).await?;
            elsewhere.archived.extend(straddles.iter().map(|write| (write.time, write.completion)));
        }
        Ok(elsewhere)
    }
}
