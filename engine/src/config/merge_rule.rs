//! How the versions of a record become one row.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use drawstring_kernel::merging::Tie;

use super::Properties;
use super::payload::{
    COMMIT_TIME_PAYLOAD, COMMIT_TIME_STRATEGY, EVENT_TIME_PAYLOADS, EVENT_TIME_STRATEGY, LEGACY_PAYLOAD, OLD_STRATEGY,
    PAYLOAD_STRATEGY, Payload, STRATEGY,
};
use crate::options::property::{
    DELETE_FIELD, DELETE_MARKER, MERGE_MODE, PARTIAL_UPDATE_MODE, PAYLOAD, UNAVAILABLE_VALUE,
};
use crate::options::split_list;
use crate::{Error, Options, Result};

/// Merges two versions of a record in place of a table's Java payload class or merger. Given to [`Options::merger`].
///
/// Versions meet in the order of their writes, but not all at once, so the merge must be associative. A delete always
/// wins over what came before it, and is not shown to the merger.
pub trait RecordMerger: Send + Sync {
    /// The payload class or merge strategy id that the table names. A new table gets it as its payload class.
    fn name(&self) -> &str;

    /// One row for each pair of rows. All three batches have the table's data columns.
    fn merge(&self, earlier: &RecordBatch, later: &RecordBatch) -> Result<RecordBatch>;
}

impl Options {
    /// Merges records with a merger of one's own. Whoever else writes the table, or reads its logs, needs the same.
    #[must_use]
    pub fn merger(self, merger: Arc<dyn RecordMerger>) -> Self {
        self.with_extension(merger)
    }

    pub(crate) fn own_merger(&self) -> Option<&Arc<dyn RecordMerger>> {
        self.extension()
    }
}

/// Which of two versions of a record wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MergeMode {
    EventTime,
    CommitTime,
    /// Decided by the Java class or strategy of this name.
    Custom(String),
}

/// How ordering values compare.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ranking {
    pub tie: Tie,
    /// Whether a value is a file number and an offset of MySQL's binary log, as in `000003.154`.
    pub is_binlog_position: bool,
}

/// The values of a winning record that yield to the loser's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Gaps {
    Nulls,
    /// A column's Avro default, or null if it has none.
    Defaults,
    /// This text, in a column of text or bytes.
    Unavailable(String),
}

#[derive(Clone, Debug)]
pub(crate) struct MergeRule {
    pub mode: MergeMode,
    /// Whether the table does not state it, and each of its writers may be told another.
    pub is_unknown: bool,
    /// The columns whose greater values win between two writes. Without any, the later write does.
    pub ordering: Vec<String>,
    /// The same between two log records. Up to version 6 these go by the ordering field under any payload class.
    pub ordering_in_logs: Vec<String>,
    /// The same between two rows of one write.
    pub ordering_in_write: Vec<String>,
    pub ranking: Ranking,
    /// False if `ordering` is not the table's ordering field, whose values are those that Hudi puts in delete blocks.
    pub ranks_delete_blocks: bool,
    pub gaps: Option<Gaps>,
    /// Whether a record fills the gaps of an earlier write that it loses to.
    pub late_records_fill: bool,
    /// The column, besides `_hoodie_is_deleted`, that makes a row a delete, and the texts that it then prints as.
    pub delete_marker: Option<(String, Vec<String>)>,
}

impl MergeRule {
    /// `declared` are the table's ordering fields.
    pub(super) fn of(given: &Properties<'_>, declared: &[String], version: u32) -> Self {
        let (mut mode, payload) = mode_and_payload(given);
        // So that a write finds the late records, on which the usual classes differ.
        let is_unstated = version <= 6 && [PAYLOAD, MERGE_MODE].iter().all(|key| given.get(key).is_none());
        let is_unknown = is_unstated && given.get("hoodie.table.type") != Some("MERGE_ON_READ");
        if is_unknown && mode == MergeMode::CommitTime && !declared.is_empty() {
            mode = MergeMode::EventTime;
        }
        let property =
            |name: &str| given.get(name).or(given.get(name.trim_start_matches("hoodie.record.merge.property.")));
        let gaps = match given.get(PARTIAL_UPDATE_MODE) {
            None | Some("NONE") => payload.and_then(Payload::gaps),
            Some("IGNORE_DEFAULTS") => Some(Gaps::Defaults),
            Some("FILL_UNAVAILABLE") => property(UNAVAILABLE_VALUE).map(|text| Gaps::Unavailable(text.to_owned())),
            Some(other) => {
                mode = MergeMode::Custom(format!("{PARTIAL_UPDATE_MODE}={other}"));
                None
            }
        };
        let fields = payload.and_then(|payload| payload.ordering()).map_or_else(|| declared.to_vec(), split_list);
        let ordering = if mode == MergeMode::EventTime { fields.clone() } else { Vec::new() };
        let origin = payload.or(given.get(LEGACY_PAYLOAD).and_then(Payload::named));
        // A payload class takes its letter in either case.
        let of_payload = payload.and_then(Payload::delete_marker);
        let of_payload = of_payload.map(|(column, text)| (column, vec![text.to_uppercase(), text.to_lowercase()]));
        let stated = property(DELETE_FIELD).zip(property(DELETE_MARKER).map(|text| vec![text.to_owned()]));
        Self {
            is_unknown,
            ranks_delete_blocks: fields == declared,
            late_records_fill: payload != Some(Payload::PostgresDebezium),
            ordering_in_logs: if version <= 6 && mode == MergeMode::CommitTime {
                fields.clone()
            } else {
                ordering.clone()
            },
            ordering_in_write: if origin.is_some() || version <= 6 { fields } else { ordering.clone() },
            ranking: payload.map(Payload::ranking).unwrap_or_default(),
            delete_marker: of_payload.or(stated).map(|(column, texts)| (column.to_owned(), texts)),
            mode,
            ordering,
            gaps,
        }
    }

    /// Whether a row can have values of several records.
    pub(crate) fn blends(&self) -> bool {
        self.gaps.is_some() || self.is_custom()
    }

    /// The column that marks deletes, besides `_hoodie_is_deleted`.
    pub(crate) fn marker_column(&self) -> Option<&str> {
        self.delete_marker.as_ref().map(|(column, _)| column.as_str())
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.mode, MergeMode::Custom(_))
    }

    /// Refuses Java code that `options` have no merger for, and a merger that is not the table's.
    pub(crate) fn check_known(&self, options: &Options) -> Result<()> {
        match (&self.mode, options.own_merger().map(|merger| merger.name())) {
            (MergeMode::Custom(name), own) if own != Some(name) => {
                let known = Payload::resembling(name).map(|class| format!("; Hudi's own class is {class}"));
                let known = known.unwrap_or_default();
                Err(Error::unsupported(format!("the table merges records with custom Java code ({name}){known}")))
            }
            (MergeMode::EventTime | MergeMode::CommitTime, Some(own)) => {
                Err(Error::invalid(format!("the table does not merge records with {own}")))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for MergeRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.mode {
            MergeMode::Custom(name) => write!(out, "by {name}")?,
            _ if self.ordering.is_empty() => write!(out, "the later write wins")?,
            _ => write!(out, "the greater {} wins", self.ordering.join(", "))?,
        }
        if let Some((column, texts)) = &self.delete_marker {
            write!(out, "; {} in {column} deletes", texts.join(" or "))?;
        }
        match &self.gaps {
            Some(Gaps::Nulls) => write!(out, "; nulls take the loser's values"),
            Some(Gaps::Defaults) => write!(out, "; defaults and nulls take the loser's values"),
            Some(Gaps::Unavailable(text)) => write!(out, "; {text} takes the loser's value"),
            None => Ok(()),
        }
    }
}

/// A stated mode other than `CUSTOM` overrules the payload class.
pub(super) fn mode_and_payload(given: &Properties<'_>) -> (MergeMode, Option<Payload>) {
    let class = given.get(PAYLOAD);
    let by_class = || match (class, class.and_then(Payload::named)) {
        (_, Some(payload)) => (payload.mode(), Some(payload)),
        (None | Some(COMMIT_TIME_PAYLOAD), _) => (MergeMode::CommitTime, None),
        (Some(class), _) if EVENT_TIME_PAYLOADS.contains(&class) => (MergeMode::EventTime, None),
        (Some(class), _) => (MergeMode::Custom(class.to_owned()), None),
    };
    match (given.get(MERGE_MODE), given.get(STRATEGY).or(given.get(OLD_STRATEGY))) {
        (Some("EVENT_TIME_ORDERING"), _) => (MergeMode::EventTime, None),
        (Some("COMMIT_TIME_ORDERING"), _) => (MergeMode::CommitTime, None),
        (None, None | Some(EVENT_TIME_STRATEGY | COMMIT_TIME_STRATEGY)) => by_class(),
        (_, None | Some(PAYLOAD_STRATEGY)) if class.is_some() => by_class(),
        (mode, strategy) => (MergeMode::Custom(strategy.or(mode).unwrap_or_default().to_owned()), None),
    }
}
