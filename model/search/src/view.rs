//! What an actor makes of storage, by asking the kernel: the timeline, file groups and rows.

use std::collections::{BTreeMap, BTreeSet};

use drawstring_kernel::files::{GroupFacts, Unnamed, slice_group};
use drawstring_kernel::layout::Layout;
use drawstring_kernel::merging::{self, Kind, Tie, block_order, holds_off, survives};
use drawstring_kernel::queries::unsettled_write;
use drawstring_kernel::returns::{self, WITHDRAWN};
use drawstring_kernel::terms::file_name::{BaseFormat, FileKind, FileName};
use drawstring_kernel::terms::{
    Action, DataFile, FileGroup, FileSlice, GroupId, Instant, InstantTime, State, Timeline,
};
use drawstring_model::meaning::{MergeMode, Refusal};
use drawstring_model::merge::Version;
use drawstring_model::stored::{self, Block, Group, Name};
use drawstring_model::{Invariant, Row, RowId, Value, Violation};

use crate::scope::Scope;
use crate::storage::{Content, Storage, TIMELINE, instant_time, model_time};

/// The active timeline, as the engine loads it.
pub(crate) fn load(storage: &Storage) -> Timeline {
    let names = storage.names(TIMELINE);
    let mut timeline = Timeline::of_files(TIMELINE, names.clone());
    if returns::may_have_withdrawn(&timeline) {
        timeline = returns::without_withdrawn(timeline, &names, &storage.names(WITHDRAWN));
    }
    let history = || storage.history().iter().map(|(instant, _)| instant);
    let suspects = returns::perhaps_archived(&timeline, history().map(|one| one.time).max().unwrap_or_default());
    let archived: Vec<_> = history().filter(|one| suspects.contains(&one.time)).cloned().collect();
    returns::set_aside_archived(&mut timeline, &archived);
    for restore in Vec::from_iter(timeline.of(Action::Restore).filter(|one| one.is_completed()).cloned()) {
        let plan = storage.content(TIMELINE, &restore, State::Requested).cloned().unwrap_or_default();
        let savepoint = instant_time(plan.detail.target.unwrap_or_default());
        returns::set_aside_restored(&mut timeline, restore.time, savepoint, &plan.undone);
    }
    timeline
}

pub(crate) fn group_id(group: &Group) -> GroupId {
    (String::new(), group.id.to_string())
}

pub(crate) fn group(id: &str) -> Group {
    Group { partition: "".into(), id: id.into() }
}

fn file_name(name: &Name) -> FileName {
    let kind = if name.is_log() { FileKind::Log { version: 1 } } else { FileKind::Base(BaseFormat::Parquet) };
    let write_token = if let Value::Int(run) = name.path { run.to_string() } else { String::new() };
    FileName { file_id: name.group.id.to_string(), time: instant_time(name.time), slice: None, write_token, kind }
}

pub(crate) fn name_of(file: &DataFile) -> Name {
    let kind = if file.name.is_base() { stored::Kind::Base } else { stored::Kind::Log { version: 1 } };
    let path = file.name.write_token.parse().map_or(Value::Null, Value::Int);
    Name { group: group(&file.name.file_id), time: model_time(file.time()), kind, path, slice: None }
}

/// A table at one moment, or as of a time.
#[derive(Clone)]
pub(crate) struct View<'a> {
    pub scope: &'a Scope,
    pub storage: &'a Storage,
    pub loaded: &'a Timeline,
    /// The instants that count.
    pub timeline: Timeline,
    horizon: Option<InstantTime>,
}

impl<'a> View<'a> {
    /// A restore takes effect when its plan appears.
    pub fn new(scope: &'a Scope, storage: &'a Storage, loaded: &'a Timeline) -> Self {
        let mut view = Self { scope, storage, loaded, timeline: loaded.clone(), horizon: None };
        for restore in loaded.pending_of(Action::Restore) {
            let plan = view.plan(restore);
            view.timeline.retain(|instant| !plan.undone.contains(&instant.time));
        }
        view
    }

    pub fn plan(&self, instant: &Instant) -> Content {
        self.storage.content(TIMELINE, instant, State::Requested).cloned().unwrap_or_default()
    }

    /// The content of an instant's completed file, wherever that is by now.
    pub fn result(&self, instant: &Instant) -> Content {
        let archived = || self.storage.history().iter().find(|(old, _)| old.id() == instant.id()).map(|(_, it)| it);
        self.storage.content(TIMELINE, instant, State::Completed).or_else(archived).cloned().unwrap_or_default()
    }

    pub fn with_history(&self) -> Timeline {
        let archived = self.storage.history().iter().map(|(old, _)| old).filter(|old| self.loaded.follows(old));
        Timeline::new(self.timeline.all().iter().chain(archived).cloned().collect())
    }

    pub fn clean_boundary(&self) -> Option<InstantTime> {
        let whole = self.with_history();
        let last = whole.of(Action::Clean).next_back()?;
        if last.archived { self.result(last) } else { self.plan(last) }.detail.target.map(instant_time)
    }

    pub fn as_of(&self, time: InstantTime) -> Result<Self, Refusal> {
        if unsettled_write(&self.timeline, time).is_some() {
            return Err(Refusal::PendingWrite);
        }
        match self.clean_boundary() {
            Some(boundary) if self.scope.protocol.is_cleaned(time, boundary) => Err(Refusal::Cleaned),
            _ => Ok(self.cut(time)),
        }
    }

    pub fn cut(&self, time: InstantTime) -> Self {
        let mut timeline = self.with_history();
        timeline.retain(|instant| instant.time <= time);
        Self { timeline, horizon: Some(time), ..self.clone() }
    }

    /// The groups that the commits which count have replaced, and when.
    pub fn replaced(&self) -> BTreeMap<GroupId, InstantTime> {
        let of = |commit: &Instant| {
            self.result(commit).detail.replaced.iter().map(|it| (group_id(it), commit.time)).collect::<Vec<_>>()
        };
        self.timeline.commits().flat_map(of).collect()
    }

    pub fn groups(&self) -> Vec<FileGroup> {
        let (protocol, data) = (self.scope.protocol.as_ref(), &self.storage.data);
        let whole = if self.horizon.is_some() { self.timeline.clone() } else { self.with_history() };
        let mut named = BTreeMap::new();
        for commit in whole.commits() {
            // An archived commit is looked up only for a file that is listed.
            let is_active = self.timeline.writer_of(commit.time).is_some();
            let result = self.result(commit);
            let files = result.detail.written.iter().filter(|file| is_active || data.contains_key(&file.name));
            named.extend(files.map(|file| (file.name.clone(), commit.completion)));
        }
        let mut groups: BTreeMap<GroupId, GroupFacts> = BTreeMap::new();
        for name in data.keys().chain(named.keys()).collect::<BTreeSet<_>>() {
            let (parsed, facts) = (file_name(name), groups.entry(group_id(&name.group)).or_default());
            let (time, writer) = (parsed.time, self.timeline.writer_of(parsed.time));
            let is_cut_off = self.horizon.is_some_and(|horizon| time > horizon);
            let is_old = self.loaded.writer_of(time).is_none() && self.loaded.starts_after(time);
            let unnamed = Unnamed { writer, is_shared_log: false, is_cut_off, is_old, may_be_pruned: false };
            if let Some(recorded) = named.get(name).copied().or(protocol.counts(unnamed, true).then_some(None)) {
                let (size, completion) =
                    (data.contains_key(name).then_some(0), protocol.completion_of(writer, recorded));
                let file = DataFile::new(parsed.to_string(), parsed, size, completion, None);
                facts.files.extend(protocol.takes_part(&file).then_some(file));
            } else {
                facts.uncommitted_logs.extend(name.is_log().then_some(time));
            }
        }
        for compaction in self.timeline.pending_of(Action::Compaction) {
            for name in self.plan(compaction).detail.files.iter().flatten() {
                groups.entry(group_id(&name.group)).or_default().pending_compaction = Some(compaction.time);
            }
        }
        let replaced = self.replaced();
        let sliced = |(id, facts): (GroupId, GroupFacts)| {
            let facts = GroupFacts { replaced_by: replaced.get(&id).copied(), ..facts };
            (!facts.files.is_empty()).then(|| slice_group(protocol, id, facts, Layout::New))
        };
        groups.into_iter().filter_map(sliced).collect()
    }

    pub fn slices(&self) -> Vec<FileSlice> {
        self.groups().into_iter().filter_map(|group| group.current).collect()
    }

    /// What is left of each key in these files of one group, which are in the order of a slice.
    pub fn merge(&self, files: &[Name]) -> Result<Vec<(RowId, Version)>, Violation> {
        let (mut base, mut blocks, mut records): (&[Row], _, _) = (&[], Vec::new(), Vec::new());
        for name in files {
            match self.storage.data.get(name).map(|file| file.content.as_ref()) {
                Some(stored::Content::Rows(rows)) => base = rows,
                Some(stored::Content::Blocks(stored)) => {
                    for block in stored {
                        let Block::Records { instant, supersedes, records: own } = block else { continue };
                        let supersedes = supersedes.iter().copied().map(instant_time).collect();
                        blocks.push(merging::Block::Changes { time: instant_time(*instant), supersedes });
                        records.push(own);
                    }
                }
                _ => return Err(Invariant::Present.broken(format!("a reader needs {name}, but it is missing"))),
            }
        }
        let mut logged: BTreeMap<&RowId, &Version> = BTreeMap::new();
        let order = block_order(self.scope.protocol.as_ref(), &blocks, &|_| true);
        for (id, later) in order.into_iter().flat_map(|position| records[position]) {
            let earlier = logged.entry(id).or_insert(later);
            if !survives(self.kind(earlier), self.kind(later), || self.holds_off(earlier, later)) {
                *earlier = later;
            }
        }
        let meet = |row: &Row| {
            let stored = Version::Live(row.clone());
            let winner = logged.get(&row.id).filter(|later| !self.holds_off(&stored, later));
            (row.id.clone(), winner.map_or(stored, |later| Version::clone(later)))
        };
        let unmatched = logged.iter().filter(|(id, _)| base.iter().all(|row| row.id != ***id));
        Ok(base.iter().map(meet).chain(unmatched.map(|(id, it)| (RowId::clone(id), Version::clone(it)))).collect())
    }

    fn kind(&self, version: &Version) -> Kind {
        match version {
            Version::Live(_) => Kind::Record,
            Version::Tombstone(Some(_)) if self.scope.config.merge_mode == MergeMode::EventTime => {
                self.scope.protocol.delete_with_value()
            }
            Version::Tombstone(_) => Kind::PlainDelete,
        }
    }

    pub fn holds_off(&self, earlier: &Version, later: &Version) -> bool {
        let bytes = |version: &Version| match version {
            _ if self.scope.config.merge_mode == MergeMode::CommitTime || self.kind(version) == Kind::PlainDelete => {
                None
            }
            Version::Live(Row { ordering: Value::Int(value), .. }) | Version::Tombstone(Some(Value::Int(value))) => {
                Some(value.to_be_bytes())
            }
            _ => None,
        };
        holds_off(Tie::ToLater, bytes(earlier).as_ref().map(|it| &it[..]), bytes(later).as_ref().map(|it| &it[..]))
    }

    pub fn live_rows(&self, files: &[Name]) -> Result<Vec<Row>, Violation> {
        Ok(self.merge(files)?.iter().filter_map(|(_, version)| version.row().cloned()).collect())
    }

    /// The live rows, sorted.
    pub fn rows(&self, is_read_optimized: bool) -> Result<Vec<Row>, Violation> {
        let mut rows = Vec::new();
        for slice in self.slices() {
            let files = slice.files().filter(|file| file.name.is_base() || !is_read_optimized);
            rows.extend(self.live_rows(&Vec::from_iter(files.map(name_of)))?);
        }
        rows.sort();
        Ok(rows)
    }
}

pub(crate) fn names_of(slice: &FileSlice) -> Vec<Name> {
    slice.files().map(name_of).collect()
}
