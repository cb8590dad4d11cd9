//! Findings that need the content of data files. One file group is in memory at a time, and one partition's keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use drawstring::Result;
use drawstring_model::meaning::KeyScope;
use drawstring_model::stored::{Block, Content, Group, Instant, Name, Reader, Slice};
use drawstring_model::{Invariant, Row, RowId, Time, Value, invariant};

use super::{Audit, Cause, Faults, Finding, Options};
use crate::lift::DataDecoder;

/// The files of one group that something needs, and among them those of its latest slice.
#[derive(Default)]
struct Work {
    needed: Vec<Name>,
    base: Option<Name>,
    logs: Vec<Name>,
}

/// Live rows whose keys must differ, each with the first file of its slice.
type Scope = Vec<(Row, Arc<Name>)>;

impl Audit<'_> {
    pub(super) async fn check_rows(&mut self, options: &Options) -> Result<()> {
        let key_scope = if options.global_keys { KeyScope::GlobalMoving } else { KeyScope::Partition };
        let mut decoder = DataDecoder::new(&self.settings, None, &[], true);
        let (mut scope, mut partition, mut count, mut unread) = (Scope::new(), Value::Null, 0, 0);
        for (group, work) in self.work() {
            if !options.global_keys && group.partition != partition {
                self.check_keys(&std::mem::take(&mut scope), key_scope);
                partition = group.partition;
            }
            for name in &work.needed {
                let Some((bytes, file)) = self.store.find(&name.to_string()).await?.zip(self.table.files.get_mut(name))
                else {
                    self.table.files.remove(name);
                    continue;
                };
                file.content = Arc::new(decoder.decode(name, bytes.clone()));
                let is_decoded = matches!(*file.content, Content::Rows(_) | Content::Blocks(_));
                if is_decoded && (work.base.as_ref() == Some(name) || work.logs.contains(name)) {
                    self.check_live_file(name, bytes, work.base.as_ref());
                }
            }
            // A slice that does not merge has a defect, which the model reports.
            let slice = Slice { base: work.base.as_ref(), logs: work.logs.iter().collect() };
            if let (Ok(rows), Some(first)) = (self.table.merge(&slice, Time::MAX), slice.files().next()) {
                self.check_committed(&rows, &slice);
                count += rows.len();
                let first = Arc::new(first.clone());
                scope.extend(rows.into_iter().map(|row| (row, first.clone())));
            }
            for name in &work.needed {
                if let Some(file) = self.table.files.get_mut(name) {
                    unread += usize::from(*file.content == Content::Unread);
                    file.content = Arc::new(without_rows(&file.content));
                }
            }
        }
        self.check_keys(&scope, key_scope);
        self.report.rows = Some(count);
        if unread > 0 {
            self.report.skipped.push(format!("the content of {unread} files in a format that we do not read"));
        }
        Ok(())
    }

    fn check_live_file(&mut self, name: &Name, bytes: Bytes, base: Option<&Name>) {
        let mut faults = Faults::default();
        let checked = match name.is_log() {
            true => self.check_log(name, bytes, base, &mut faults),
            false => self.check_base_file(name, bytes, &mut faults),
        };
        faults.add(Cause::UnreadableFile, checked.err().map(|error| format!("does not decode: {error}")));
        let finding = |(cause, why)| Finding::new(cause, format!("{name} {why}")).in_files([name]);
        self.report.findings.extend(faults.0.into_iter().map(finding));
    }

    fn work(&self) -> BTreeMap<Group, Work> {
        let mut work: BTreeMap<Group, Work> = BTreeMap::new();
        for name in self.table.needed().into_keys() {
            work.entry(name.group.clone()).or_default().needed.push(name.clone());
        }
        for (group, slice) in self.table.slices(Reader::Named, self.table.timeline.restoring_to().unwrap_or(Time::MAX))
        {
            let work = work.entry(group.clone()).or_default();
            (work.base, work.logs) = (slice.base.cloned(), slice.logs.into_iter().cloned().collect());
        }
        work
    }

    fn check_committed(&mut self, rows: &[Row], slice: &Slice) {
        let first_active = self.table.timeline.first_active();
        let times: BTreeSet<Time> = rows.iter().map(|row| row.written).collect();
        let committed = times.into_iter().filter(|time| self.table.looks_committed(*time, first_active)).collect();
        if let Some(violation) = invariant::no_dirty(rows, &committed) {
            self.report.findings.push(Finding::of(Cause::UncommittedRows, violation).in_files(slice.files()));
        }
    }

    /// One finding for each set of slices that share keys.
    fn check_keys(&mut self, rows: &Scope, scope: KeyScope) {
        let repeated = invariant::repeated(rows.iter().map(|(row, _)| &row.id), scope);
        let mut copies: BTreeMap<RowId, Vec<(&Row, &Name)>> = BTreeMap::new();
        for (row, file) in rows.iter().filter(|(row, _)| repeated.contains(&scope.identity(&row.id))) {
            copies.entry(scope.identity(&row.id)).or_default().push((row, file));
        }
        let mut alike: BTreeMap<(Cause, BTreeSet<&Name>), Vec<RowId>> = BTreeMap::new();
        for (id, copies) in copies {
            let cause = if self.may_be_inserted(&copies) { Cause::InsertedDuplicate } else { Cause::DuplicateKey };
            alike.entry((cause, copies.iter().map(|(_, file)| *file).collect())).or_default().push(id);
        }
        for ((cause, files), ids) in alike {
            let others = if ids.len() > 1 { format!(", as have {} more keys", ids.len() - 1) } else { String::new() };
            let violation = Invariant::Unique.broken(format!("{} has more than one row{others}", ids[0]));
            self.report.findings.push(Finding::of(cause, violation).in_files(files));
        }
    }

    /// Whether an insert, which may duplicate keys, explains these copies. An update stamps every copy that it beats.
    fn may_be_inserted(&self, copies: &[(&Row, &Name)]) -> bool {
        let is_insert = |instant: &Instant| instant.detail.is_unchecked_insert;
        let Some((newest, _)) = copies.iter().max_by_key(|(row, _)| row.written) else { return false };
        let is_stamped = |row: &Row| row.written == newest.written;
        let is_one_update = copies.iter().filter(|(row, _)| is_stamped(row)).count() > 1
            || copies.iter().all(|(row, _)| is_stamped(row) || row.ordering > newest.ordering);
        self.table.timeline.get(newest.written).is_none_or(is_insert)
            || (is_one_update && self.table.timeline.iter().any(is_insert))
    }
}

/// What the model needs of a file to tell whether it is damaged.
fn without_rows(content: &Content) -> Content {
    let emptied = |block: &Block| match block {
        Block::Records { instant, .. } => Block::Records { instant: *instant, supersedes: vec![], records: vec![] },
        other => other.clone(),
    };
    match content {
        Content::Rows(_) => Content::Rows(Vec::new()),
        Content::Blocks(blocks) => Content::Blocks(blocks.iter().map(emptied).collect()),
        other => other.clone(),
    }
}
