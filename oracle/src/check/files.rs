//! Findings about which files exist.

use std::collections::BTreeSet;

use drawstring::env::join;
use drawstring::format::file_name::{PARTITION_METADATA, split_path};
use drawstring_model::stored::{Kind, Name, Reader};
use drawstring_model::{Invariant, Time};

use super::{Audit, Cause, Finding};

impl Audit<'_> {
    /// A history that is gone whole leaves no sign but files that are older than every commit.
    pub(super) fn note_pruned_history(&mut self) {
        let timeline = &self.table.timeline;
        let oldest = timeline.iter().filter(|it| it.action.is_commit()).map(|instant| instant.requested).min();
        let is_older = |name: &&Name| Some(name.time) < oldest && timeline.rollbacks_of(name.time).next().is_none();
        self.table.is_pruned = self.report.findings.iter().any(|finding| finding.cause == Cause::PrunedHistory);
        if let Some(name) =
            self.table.files.keys().find(is_older).filter(|_| !self.table.is_version_6 && !self.table.is_pruned)
        {
            let finding = Finding::new(Cause::PrunedHistory, format!("{name} is older than the history"));
            self.report.findings.push(finding.in_files([name]));
            self.table.is_pruned = true;
        }
    }

    pub(super) fn check_files(&mut self) {
        let mut findings = self.unmarked_partitions();
        if !self.has_lost_history() {
            findings.extend(self.unnamed_files());
        }
        self.report.findings.extend(findings);
    }

    /// Files that no commit names and that no pending instant is writing.
    fn unnamed_files(&self) -> Vec<Finding> {
        let (table, first_active) = (&self.table, self.table.timeline.first_active());
        let named: BTreeSet<&Name> = table.committed_files(Reader::Named).into_values().flatten().collect();
        let replaced = table.replaced(Reader::Listing);
        let is_pending = |name: &Name| table.timeline.get(name.time).is_some_and(|instant| instant.is_pending());
        let slices = table.slices(Reader::Listing, Time::MAX);
        // Of two base files of one instant, a reader may pick either.
        let is_read = |name: &Name| {
            let slice = slices.get(&name.group).filter(|_| table.looks_committed(name.time, first_active));
            slice.is_some_and(|s| s.logs.contains(&name) || s.base.is_some_and(|base| base.time == name.time))
        };
        let finding = |name: &Name| {
            let finding = if is_read(name) && !replaced.contains_key(&name.group) {
                let detail = format!("no commit names {name}, but its time makes it pass for committed");
                Finding::of(Cause::StrayFile, Invariant::NoDirty.broken(detail))
            } else {
                Finding::new(Cause::OrphanFile, format!("{name} belongs to no commit and no pending instant"))
            };
            finding.at([name.time]).in_files([name])
        };
        let unnamed = table.files.keys().filter(|name| name.kind != Kind::Changes && !named.contains(name));
        unnamed.filter(|name| !is_pending(name)).map(finding).collect()
    }

    fn unmarked_partitions(&self) -> Vec<Finding> {
        let paths = self.fetched.data.keys().map(|path| split_path(path));
        let marked: BTreeSet<&str> =
            paths.filter(|(_, name)| name.starts_with(PARTITION_METADATA)).map(|(folder, _)| folder).collect();
        let slices = self.table.slices(Reader::Named, Time::MAX);
        let existing =
            slices.values().flat_map(|slice| slice.files()).filter(|name| self.table.files.contains_key(name));
        let live: BTreeSet<String> = existing.map(|name| name.group.partition.to_string()).collect();
        let finding = |partition: &String| {
            let detail = format!("the folder {partition:?} has committed files but is not marked as a partition");
            let finding = Finding::of(Cause::MissingPartitionMetadata, Invariant::Durable.broken(detail));
            finding.in_files([join(partition, PARTITION_METADATA)])
        };
        live.iter().filter(|partition| !marked.contains(partition.as_str())).map(finding).collect()
    }
}
