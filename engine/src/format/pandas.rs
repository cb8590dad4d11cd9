//! What pandas notes in a Parquet or Arrow file about the index of its frame.

use serde::Deserialize;
use serde_json::Value;

/// The key of the note in a file's metadata.
pub const NOTE: &str = "pandas";
/// The column of an index without a name: the row numbers that a filter or a sort has left.
pub const ROW_NUMBERS: &str = "__index_level_0__";

/// A named index of evenly spaced integers, which pandas saves in place of its column.
#[derive(Debug, Deserialize)]
pub struct RangeIndex {
    /// The name of the column.
    pub name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// The one that `note` tells of.
    pub fn of(note: &str) -> Option<Self> {
        Self::deserialize(serde_json::from_str::<Value>(note).ok()?.pointer("/index_columns/0")?).ok()
    }

    /// Its values, unless the file has only some of the frame's rows.
    pub fn values(&self, rows: u64) -> Option<impl Iterator<Item = i64> + use<>> {
        let [start, stop, step] = [self.start, self.stop, self.step].map(i128::from);
        let length = (stop - start + step - step.signum()).checked_div(step)?.max(0);
        (length == rows.into()).then(|| (0..length).map(move |row| (start + row * step) as i64))
    }
}
