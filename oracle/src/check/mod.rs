//! An audit of any Hudi table. It only reads, takes no lock, and is safe beside live writers.

mod blocks;
mod causes;
mod claims;
mod columns;
mod commits;
mod files;
mod meta_columns;
mod metadata_table;
mod properties;
mod report;
mod rows;
mod timeline;

use std::collections::BTreeMap;

use drawstring::env::Store;
use drawstring::{Error, ErrorKind, Result};
use drawstring_model::Time;
use drawstring_model::stored::Table;

pub use self::causes::{Cause, Severity};
pub(crate) use self::commits::Commit;
pub use self::report::{Finding, Report};
use crate::lift::{Fetched, Lifter, PROPERTIES, Settings, fetch};
use crate::unsupported;

/// How often a finding must be seen while the table keeps changing.
const PASSES: usize = 3;
const BATCH_ROWS: usize = 8192;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Opens no data file, and so finds neither damaged content nor duplicate keys.
    pub quick: bool,
    /// Keys must be unique across partitions. A table does not record whether its index is global.
    pub global_keys: bool,
}

/// One look at a table.
struct Audit<'a> {
    store: &'a dyn Store,
    settings: Settings,
    properties: BTreeMap<String, String>,
    fetched: Fetched,
    commits: BTreeMap<Time, Commit>,
    table: Table,
    report: Report,
}

/// The first fault of each cause in one file, in words that follow its name.
#[derive(Default)]
struct Faults(BTreeMap<Cause, String>);

impl Faults {
    fn add(&mut self, cause: Cause, why: Option<String>) {
        if let Some(why) = why {
            self.0.entry(cause).or_insert(why);
        }
    }
}

/// Audits the table in `store`.
///
/// # Errors
/// If there is no table, its version is 7 or above 9, or storage fails. Damage is not an error but a finding.
pub async fn check(store: &dyn Store, options: &Options) -> Result<Report> {
    let (mut report, mut seen) = audit(store, options).await?;
    // Timeline and files are read at different moments, so beside a writer only what persists is real.
    for _ in 1..PASSES {
        if report.findings.is_empty() || fetch(store, "", false).await?.contents == seen.contents {
            break;
        }
        let earlier = report.findings;
        (report, seen) = audit(store, options).await?;
        let identity = |finding: &Finding| (finding.cause, finding.instants.clone(), finding.files.first().cloned());
        let earlier: std::collections::BTreeSet<_> = earlier.iter().map(identity).collect();
        report.findings.retain(|finding| earlier.contains(&identity(finding)));
    }
    report.findings.sort_by_key(|finding| (finding.severity, finding.cause));
    Ok(report)
}

async fn audit(store: &dyn Store, options: &Options) -> Result<(Report, Fetched)> {
    let fetched = fetch(store, "", true).await?;
    let (mut table, damage) = Lifter::default().lift_metadata(&fetched.borrowed());
    let mut report = Report { instants: table.timeline.iter().count(), ..Report::default() };
    for damage in damage {
        let message = format!("{} cannot be used: {}", damage.paths[0], damage.why);
        report.findings.push(Finding::new(damage.kind.into(), message).in_files(damage.paths));
    }
    let Ok(settings) = Settings::find(&fetched.borrowed()) else {
        let (inside, beside) = (store.list(".hoodie").await?, store.list("").await?);
        // A creator that was killed leaves only empty folders.
        let is_bare = report.instants == 0 && beside.files.is_empty() && beside.folders == [".hoodie"];
        if inside.files.is_empty() && (inside.folders.is_empty() || is_bare) {
            return Err(Error::new(
                ErrorKind::TableNotFound,
                format!("{} is not a Hudi table: it has no {PROPERTIES}", store.location()),
            ));
        }
        report.skipped.push("everything else, for want of the table's properties".into());
        return Ok((report, fetched));
    };
    if !matches!(settings.version, 0..=6 | 8 | 9) {
        return Err(unsupported(format!("table version {}: check knows 0 to 6, 8 and 9", settings.version)));
    }
    table.files = fetched.unread_files();
    (report.table_version, report.data_files) = (Some(settings.version), table.files.len());

    let properties = fetched.contents.get(PROPERTIES).and_then(|it| drawstring::format::properties::parse(it).ok());
    let (properties, commits) = (properties.unwrap_or_default(), Commit::all_active(&settings, &fetched));
    let mut audit = Audit { store, settings, properties, fetched, commits, table, report };
    audit.note_pruned_history();
    if !options.quick {
        audit.check_rows(options).await?;
        audit.check_partition_metadata().await?;
    }
    audit.check_model_defects();
    audit.check_timeline().await?;
    audit.check_commits();
    audit.check_properties();
    audit.check_files();
    audit.check_metadata_table(options).await?;
    Ok((audit.report, audit.fetched))
}

impl Audit<'_> {
    fn check_model_defects(&mut self) {
        for defect in self.table.defects() {
            let instant_files = defect.instants.iter().flat_map(|time| self.files_of_instant(*time));
            let instant_files: Vec<&str> = instant_files.filter(|_| defect.files.is_empty()).collect();
            let finding = Finding::of(defect.flaw.into(), defect.violation.clone()).at(defect.instants.iter().copied());
            self.report.findings.push(finding.in_files(&defect.files).in_files(instant_files));
        }
    }

    /// Whether the list of committed files is known to have gaps, so that a file outside it proves nothing.
    fn has_lost_history(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.cause == Cause::DamagedHistory)
    }
}
