//! The merge rule of a run, and the columns that show where a row has its values from.

use drawstring_model::Value;
use drawstring_model::meaning::MergeMode;

use super::cell::{Cell, Cells};
use super::shape::ADDED;
use crate::schedule::{Setup, Type};

pub(crate) const PAYLOAD: &str = "hoodie.compaction.payload.class";
pub(crate) const PARTIAL_UPDATE_MODE: &str = "hoodie.table.partial.update.mode";
pub(crate) const UNAVAILABLE_VALUE: &str = "hoodie.write.partial.update.unavailable.value";
/// The options by which `D` in the column `op` marks a delete.
pub(crate) const DELETE_MARKER: [&str; 2] = ["hoodie.payload.delete.field", "hoodie.payload.delete.marker"];

/// A column that has its row's value, or a gap in a third of the rows.
const SPARSE: &str = "sparse";
/// A second one, so that partial upserts can differ in what they leave out.
const SPARSER: &str = "sparser";
/// Starts the name of a column that has its row's value where a drawn column is not null.
const SOURCE_OF: &str = "source_of_";

#[derive(Clone)]
pub(crate) struct Merging {
    pub mode: MergeMode,
    /// The column in which `D` marks a delete.
    pub marker: Option<&'static str>,
    pub ignores_nulls: bool,
    gap: Cell,
    /// Whether the only gaps are those of partial upserts.
    is_omitted: bool,
    /// Those in which the model follows gaps. Empty unless the rule blends.
    pub fillable: Vec<String>,
}

impl Merging {
    pub fn of(setup: &Setup) -> Self {
        let class = setup.option(PAYLOAD).and_then(|class| class.rsplit('.').next());
        let is_omitted = setup.content.has_omitted_column;
        let (mode, marker, ignores_nulls) = match class {
            Some("AWSDmsAvroPayload") => (MergeMode::SortedWrites, Some("Op"), false),
            Some("OverwriteNonDefaultsWithLatestAvroPayload") => (MergeMode::SortedWrites, None, true),
            Some("PartialUpdateAvroPayload") => (MergeMode::EventTime, None, true),
            Some("FirstValueAvroPayload") => (MergeMode::FirstValue, None, false),
            _ if is_omitted && setup.merge_mode.is_ordered() => (MergeMode::EventTimeDroppingLate, None, false),
            _ => (setup.merge_mode, None, setup.option(PARTIAL_UPDATE_MODE) == Some("IGNORE_DEFAULTS")),
        };
        let unavailable = setup.option(UNAVAILABLE_VALUE);
        let mut fillable =
            Vec::from_iter((is_omitted || ignores_nulls || unavailable.is_some()).then(|| SPARSE.to_owned()));
        fillable.extend(is_omitted.then(|| SPARSER.to_owned()));
        if ignores_nulls {
            fillable.extend((0..setup.content.columns.len()).map(|at| format!("{SOURCE_OF}c{at}")));
            fillable.push(ADDED.to_owned());
        }
        Self {
            mode,
            marker: marker.or(DELETE_MARKER.iter().all(|key| setup.option(key).is_some()).then_some("op")),
            gap: unavailable.map_or(Cell::Null, |text| Cell::Text(text.to_owned())),
            ignores_nulls,
            is_omitted,
            fillable,
        }
    }

    pub fn blends(&self) -> bool {
        !self.fillable.is_empty()
    }

    /// The columns that it adds to the `others` of the row with `value`.
    pub(super) fn columns(&self, value: u32, others: &[(String, (Type, Cell))]) -> Vec<(String, (Type, Cell))> {
        let column = |name: &String| {
            let is_gap = match name.strip_prefix(SOURCE_OF) {
                Some(drawn) => others.iter().any(|(name, (_, cell))| name == drawn && *cell == Cell::Null),
                None => !self.is_omitted && value.is_multiple_of(3),
            };
            (name.clone(), (Type::Text, if is_gap { self.gap.clone() } else { Cell::Text(value.to_string()) }))
        };
        self.fillable.iter().filter(|name| *name != ADDED).map(column).collect()
    }

    /// What the model has of a row's fillable columns.
    pub(super) fn values(&self, cells: &Cells) -> Vec<Value> {
        let value = |name: &String| match Cell::at(cells, name) {
            cell if *cell == self.gap => Value::Null,
            Cell::Text(text) => text.as_str().into(),
            Cell::Number(number) => Value::Int(*number as i64),
            _ => Value::Null,
        };
        self.fillable.iter().map(value).collect()
    }

    /// Fills the gaps of a winning record as the model's `values` say. `given` has the cells of the input with a value.
    pub fn fill(&self, mut cells: Cells, values: &[Value], given: impl Fn(u32) -> Option<Cells>) -> Cells {
        for (name, value) in self.fillable.iter().zip(values) {
            let source = value.to_string().parse().ok().and_then(&given).unwrap_or_default();
            let names = [Some(name.as_str()), name.strip_prefix(SOURCE_OF)].into_iter().flatten();
            cells.extend(names.filter_map(|name| Some((name.to_owned(), source.get(name)?.clone()))));
        }
        cells
    }
}
