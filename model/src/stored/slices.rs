//! Which files a query reads, and how they merge.

use std::collections::{BTreeMap, BTreeSet};

use super::Table;
use super::files::{Block, Content, Group, Kind, Name};
use super::timeline::{Action, Instant};
use crate::merge::Version;
use crate::{Invariant, Row, RowId, Time, Violation};

/// How a reader tells committed files from the others. On a healthy table both ways agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    /// It opens the files that completed commits name.
    Named,
    /// Hudi's way: it lists folders, and knows only the active timeline and the completion times of history.
    Listing,
}

/// The newest committed base file of a group, and the committed logs that it does not hold, in the order they apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Slice<'a> {
    pub base: Option<&'a Name>,
    pub logs: Vec<&'a Name>,
}

impl<'a> Slice<'a> {
    pub fn files(&self) -> impl Iterator<Item = &'a Name> {
        self.base.into_iter().chain(self.logs.iter().copied())
    }
}

impl Table {
    /// Whether a listing reader takes what `time` wrote for committed.
    pub fn looks_committed(&self, time: Time, first_active: Option<Time>) -> bool {
        first_active.is_some_and(|first| time < first)
            || self.timeline.get(time).is_some_and(|instant| instant.action.is_commit() && !instant.is_pending())
    }

    /// Whether an unknown instant may be a commit that was pruned, or is in Hudi's archive. A rollback shows that it is not.
    fn may_be_pruned(&self, time: Time) -> bool {
        (self.is_pruned || self.is_version_6) && self.timeline.rollbacks_of(time).next().is_none()
    }

    /// The base files and logs that `reader` takes for committed, by group and in order.
    pub fn committed_files(&self, reader: Reader) -> BTreeMap<&Group, BTreeSet<&Name>> {
        let first_active = self.timeline.first_active();
        // Where no commit metadata survives, only the listing can tell.
        let is_listed = |name: &Name| match self.timeline.get(name.time) {
            _ if self.is_version_6 && name.is_log() && name.slice.is_none() => true,
            _ if reader == Reader::Listing => self.looks_committed(name.time, first_active),
            Some(instant) => instant.detail.is_unreadable && !instant.is_pending(),
            None => self.may_be_pruned(name.time) && self.looks_committed(name.time, first_active),
        };
        let commits = self.timeline.commits().filter(|_| reader == Reader::Named);
        let named = commits.flat_map(|commit| &commit.detail.written).map(|file| &file.name);
        let mut groups: BTreeMap<&Group, BTreeSet<&Name>> = BTreeMap::new();
        for name in named.chain(self.files.keys().filter(|name| is_listed(name))) {
            if name.kind != Kind::Changes {
                groups.entry(&name.group).or_default().insert(name);
            }
        }
        groups
    }

    /// When each replaced group was replaced, by requested time.
    pub fn replaced(&self, reader: Reader) -> BTreeMap<&Group, Time> {
        let known = self.timeline.commits().rev().filter(|commit| reader == Reader::Named || !commit.is_archived);
        known.flat_map(|commit| commit.detail.replaced.iter().map(|group| (group, commit.requested))).collect()
    }

    /// The time that places a log: it belongs to the slice with the greatest base time at or before this.
    pub fn log_place(&self, log: &Name) -> Time {
        let completed = self.timeline.get(log.time).and_then(Instant::completed);
        completed.filter(|_| !self.is_version_6).unwrap_or(log.slice_time())
    }

    /// The slice of `files`, one group's, without the instants requested after `as_of`.
    ///
    /// A pending compaction has no committed base file, so the logs on both sides of it fall to the old one.
    pub fn slice<'a>(&self, files: &BTreeSet<&'a Name>, as_of: Time) -> Slice<'a> {
        let files = || files.iter().copied().filter(|name| name.time <= as_of);
        let base = files().rfind(|name| name.kind == Kind::Base);
        let follows_base = |log: &Name| base.is_none_or(|base| self.log_place(log) >= base.time);
        let mut logs: Vec<_> = files().filter(|name| name.is_log() && follows_base(name)).collect();
        logs.sort_by_key(|log| (log.slice_time(), log.kind, &log.path));
        Slice { base, logs }
    }

    /// The slice of each live group, without the instants requested after `as_of`.
    pub fn slices(&self, reader: Reader, as_of: Time) -> BTreeMap<&Group, Slice<'_>> {
        let replaced = self.replaced(reader);
        let mut groups = self.committed_files(reader);
        groups.retain(|group, _| replaced.get(group).is_none_or(|time| *time > as_of));
        let slices = groups.into_iter().map(|(group, files)| (group, self.slice(&files, as_of)));
        slices.filter(|(_, slice)| *slice != Slice::default()).collect()
    }

    fn content(&self, name: &Name) -> Result<&Content, Violation> {
        let fault = |what: &str| Err(Invariant::Present.broken(format!("a reader needs {name}, but {what}")));
        match self.files.get(name).map(|file| file.content.as_ref()) {
            None => fault("it is missing"),
            Some(Content::Unread) => fault("it was not read"),
            Some(Content::Unreadable(why)) => fault(&format!("it does not decode: {why}")),
            Some(content) => Ok(content),
        }
    }

    pub fn base_rows(&self, slice: &Slice) -> Result<&[Row], Violation> {
        match slice.base.map(|base| self.content(base)).transpose()? {
            Some(Content::Rows(rows)) => Ok(rows),
            _ => Ok(&[]),
        }
    }

    /// The records in the logs of a slice, by row and in the order they apply.
    pub fn log_records(&self, slice: &Slice, as_of: Time) -> Result<BTreeMap<&RowId, Vec<&Version>>, Violation> {
        let first_active = self.timeline.first_active();
        let mut applied: Vec<(Time, &[(RowId, Version)])> = Vec::new();
        // Where the blocks of each log compaction go: in the place of the latest block that they supersede.
        let mut places: BTreeMap<Time, Time> = BTreeMap::new();
        for log in &slice.logs {
            let Content::Blocks(blocks) = self.content(log)? else { continue };
            for block in blocks {
                match block {
                    Block::Rollback { target } => applied.retain(|(instant, _)| instant != target),
                    Block::Records { instant, supersedes, records } => {
                        if *instant > as_of || !self.looks_committed(*instant, first_active) {
                            continue;
                        }
                        if let Some(latest) = supersedes.iter().map(|time| *places.get(time).unwrap_or(time)).max() {
                            places.insert(*instant, latest);
                        }
                        applied.retain(|(earlier, _)| !supersedes.contains(earlier));
                        applied.push((*instant, records));
                    }
                    Block::Torn { .. } => {}
                }
            }
        }
        if !places.is_empty() {
            applied.sort_by_key(|(instant, _)| *places.get(instant).unwrap_or(instant));
        }
        let mut records: BTreeMap<&RowId, Vec<&Version>> = BTreeMap::new();
        for (id, version) in applied.into_iter().flat_map(|(_, records)| records) {
            records.entry(id).or_default().push(version);
        }
        Ok(records)
    }

    /// The live rows of a slice. The log records of a key meet each base row that has it.
    pub fn merge(&self, slice: &Slice, as_of: Time) -> Result<Vec<Row>, Violation> {
        self.merge_onto(self.base_rows(slice)?, slice, as_of)
    }

    fn merge_onto(&self, base: &[Row], slice: &Slice, as_of: Time) -> Result<Vec<Row>, Violation> {
        let mode = self.config.merge_mode;
        let mut logs = self.log_records(slice, as_of)?;
        let completion = &|time| self.timeline.get(time)?.completed().filter(|_| !self.is_version_6);
        let updated = |row: &Row| mode.visible(Some(row), logs.get(&row.id).into_iter().flatten().copied(), completion);
        let mut rows: Vec<Row> = base.iter().filter_map(updated).collect();
        base.iter().for_each(|row| _ = logs.remove(&row.id));
        rows.extend(logs.into_values().filter_map(|versions| mode.visible(None, versions, completion)));
        Ok(rows)
    }

    /// The live rows, sorted, without the instants requested after `as_of`.
    pub fn rows(&self, reader: Reader, as_of: Time) -> Result<Vec<Row>, Violation> {
        let mut rows = Vec::new();
        for slice in self.slices(reader, as_of).values() {
            rows.extend(self.merge(slice, as_of)?);
        }
        rows.sort();
        Ok(rows)
    }

    /// What stands of each row in each group, tombstones included.
    pub fn versions(&self, reader: Reader, as_of: Time) -> Result<Vec<(RowId, Version)>, Violation> {
        let (mode, mut versions) = (self.config.merge_mode, Vec::new());
        for slice in self.slices(reader, as_of).values() {
            let (base, logs) = (self.base_rows(slice)?, self.log_records(slice, as_of)?);
            let only_logged = logs.keys().filter(|id| base.iter().all(|row| row.id != ***id)).map(|id| (*id, None));
            for (id, row) in base.iter().map(|row| (&row.id, Some(row))).chain(only_logged) {
                let merged = mode.merge(row, logs.get(id).into_iter().flatten().copied(), &|_| None);
                versions.extend(merged.map(|version| (id.clone(), version)));
            }
        }
        Ok(versions)
    }

    /// The live rows, sorted.
    pub fn snapshot(&self) -> Result<Vec<Row>, Violation> {
        self.rows(Reader::Named, Time::MAX)
    }

    /// The live rows, sorted, once a repair has done without the `damaged` file. In place of a base file come the
    /// rows of the slice before it, if that is whole.
    pub fn salvaged(&self, damaged: &Name) -> Result<Vec<Row>, Violation> {
        let (mut groups, mut rows) = (self.committed_files(Reader::Named), Vec::new());
        for (group, mut slice) in self.slices(Reader::Named, Time::MAX) {
            slice.logs.retain(|log| *log != damaged);
            if slice.base.take_if(|base| *base == damaged).is_some() {
                let mut files = groups.remove(group).unwrap_or_default();
                files.retain(|file| *file != damaged && !slice.logs.contains(file));
                let earlier = self.slice(&files, Time::MAX);
                if earlier.files().all(|file| self.files.contains_key(file)) {
                    rows.extend(self.merge_onto(&self.merge(&earlier, Time::MAX)?, &slice, Time::MAX)?);
                    continue;
                }
            }
            rows.extend(self.merge(&slice, Time::MAX)?);
        }
        rows.sort();
        Ok(rows)
    }

    /// The keys that the commit requested at `time` folded, as [`crate::meaning::Event::folding`] wants them.
    /// A write has seen what completed up to `snapshot`. Ask before a clean takes the files that it read.
    pub fn folded(&self, time: Time, snapshot: Time) -> BTreeSet<RowId> {
        let Some(commit) = self.timeline.get(time) else { return BTreeSet::new() };
        let groups = self.committed_files(Reader::Named);
        let is_folding = |name: &&Name| name.kind == Kind::Base || commit.action == Action::LogCompaction;
        let mut read: Vec<&Name> = commit.files().iter().collect();
        for name in commit.detail.written.iter().map(|file| &file.name).filter(is_folding) {
            read.push(name);
            if let Some(files) = groups.get(&name.group).filter(|_| commit.action == Action::Write) {
                let is_seen = |file: &&Name| {
                    self.timeline.get(file.time).and_then(Instant::completed).is_none_or(|at| at <= snapshot)
                };
                let seen = files.iter().copied().filter(is_seen).collect();
                read.extend(self.slice(&seen, time.saturating_sub(1)).files());
            }
        }
        read.into_iter().filter_map(|name| self.content(name).ok()).flat_map(Content::ids).cloned().collect()
    }
}
