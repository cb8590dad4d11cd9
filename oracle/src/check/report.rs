//! What `check` returns.

use std::fmt;

use drawstring_model::{Invariant, Time, Violation};
use serde::Serialize;

use super::causes::{Cause, Severity};

/// How many findings of one cause, and files of one finding, the text shows.
const SHOWN: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub severity: Severity,
    pub cause: Cause,
    /// The rule of `docs/spec.md`.
    pub rule: &'static str,
    pub invariant: Option<Invariant>,
    pub message: String,
    /// Paths within the table.
    pub files: Vec<String>,
    pub instants: Vec<String>,
    pub remedy: &'static str,
}

impl Finding {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        let (severity, rule, remedy, message) = (cause.severity(), cause.rule(), cause.remedy(), message.into());
        Self { severity, cause, rule, invariant: None, message, files: Vec::new(), instants: Vec::new(), remedy }
    }

    pub(super) fn of(cause: Cause, violation: Violation) -> Self {
        Self { invariant: Some(violation.invariant), ..Self::new(cause, violation.detail) }
    }

    pub(super) fn in_files(mut self, files: impl IntoIterator<Item = impl ToString>) -> Self {
        self.files.extend(files.into_iter().map(|file| file.to_string()));
        self
    }

    pub(super) fn at(mut self, instants: impl IntoIterator<Item = Time>) -> Self {
        self.instants.extend(instants.into_iter().map(|time| format!("{time:017}")));
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Absent if the properties cannot be read.
    pub table_version: Option<u32>,
    /// Active and archived.
    pub instants: usize,
    pub data_files: usize,
    /// The live rows that were read. Absent after a quick check.
    pub rows: Option<usize>,
    /// Violations first.
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub skipped: Vec<String>,
}

impl Report {
    pub fn violations(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Violation)
    }

    /// Adds what `Table::check_metadata` found. The oracle itself reads no record of the metadata table.
    pub fn add_metadata_differences(&mut self, differences: Vec<String>) {
        let findings = differences.into_iter().map(|line| Finding::new(Cause::MetadataTableDisagrees, line));
        self.findings.splice(0..0, findings);
    }

    /// Adds why the files that the table was bootstrapped from cannot be read.
    pub fn add_source_damage(&mut self, why: String) {
        self.findings.insert(0, Finding::new(Cause::UnreadableFile, why));
    }

    /// Whether there is no violation. There may be warnings.
    pub fn is_healthy(&self) -> bool {
        self.violations().next().is_none()
    }
}

/// Keys and paths come from the table, and must not drive a terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Violation { "violation" } else { "warning" };
        let invariant = self.invariant.map(|invariant| format!(", {invariant}")).unwrap_or_default();
        writeln!(f, "{severity}: {} (rule {}{invariant})", self.cause.name(), self.rule)?;
        writeln!(f, "  {}", printable(&self.message))?;
        for file in self.files.iter().take(SHOWN) {
            writeln!(f, "  file: {}", printable(file))?;
        }
        if self.files.len() > SHOWN {
            writeln!(f, "  and {}", counted(self.files.len() - SHOWN, "more file"))?;
        }
        writeln!(f, "  remedy: {}", self.remedy)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for alike in self.findings.chunk_by(|a, b| a.cause == b.cause) {
            for finding in alike.iter().take(SHOWN) {
                writeln!(f, "{finding}")?;
            }
            if alike.len() > SHOWN {
                writeln!(f, "and {} more of {}, which --json lists\n", alike.len() - SHOWN, alike[0].cause.name())?;
            }
        }
        for skipped in &self.skipped {
            writeln!(f, "not checked: {}", printable(skipped))?;
        }
        let violations = self.violations().count();
        let rows = self.rows.map(|rows| format!(", {}", counted(rows, "row"))).unwrap_or_default();
        write!(f, "Checked {}, {}{rows}: ", counted(self.instants, "instant"), counted(self.data_files, "data file"))?;
        write!(f, "{}, {}.", counted(violations, "violation"), counted(self.findings.len() - violations, "warning"))
    }
}
