//! Whether the metadata table is in step with its table.

use drawstring::Result;
use drawstring_model::stored::{Action, Instant, Table};
use drawstring_model::{Invariant, Time};

use super::{Audit, Cause, Finding, Options};
use crate::lift::{Lifter, fetch};

const ROOT: &str = ".hoodie/metadata";
/// The instants that initialise a metadata table count up from zero, far below any date.
const FIRST_DATE: Time = 10_000_000_000_000_000;

impl Audit<'_> {
    pub(super) async fn check_metadata_table(&mut self, options: &Options) -> Result<()> {
        if self.settings.metadata_partitions.is_empty() {
            return Ok(());
        }
        let fetched = fetch(self.store, ROOT, !options.quick).await?;
        let (index, damage) = Lifter::default().lift_metadata(&fetched.borrowed());
        for damage in &damage {
            let path = format!("{ROOT}/{}", damage.paths[0]);
            let message = format!("the table has a metadata table, but {path} cannot be used: {}", damage.why);
            self.report.findings.push(Finding::new(Cause::MetadataTableBehind, message).in_files([path]));
        }
        if damage.is_empty() {
            let findings = self.commits_missing_from(&index);
            self.report.findings.extend(findings);
        }
        Ok(())
    }

    /// Each commit completes on the metadata table first, under the same requested time.
    fn commits_missing_from(&self, index: &Table) -> Vec<Finding> {
        let first = index.timeline.of(Action::Write).filter(|write| !write.is_archived).find_map(|write| {
            let since = if write.requested < FIRST_DATE { write.completed()? } else { write.requested };
            (since >= FIRST_DATE).then_some(since)
        });
        let is_due = |commit: &&Instant| !commit.is_archived && first.is_some_and(|first| commit.requested > first);
        let is_missing = |commit: &&Instant| index.timeline.get(commit.requested).is_none_or(Instant::is_pending);
        let finding = |commit: &Instant| {
            let detail = format!("the metadata table lacks {commit}, so readers that trust it miss its files");
            let finding = Finding::of(Cause::MetadataTableBehind, Invariant::Durable.broken(detail));
            finding.at([commit.requested]).in_files(self.files_of_instant(commit.requested))
        };
        let is_restoring = self.table.timeline.restoring_to().is_some();
        self.table.timeline.commits().filter(is_due).filter(is_missing).filter(|_| !is_restoring).map(finding).collect()
    }
}
