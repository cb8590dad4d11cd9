//! Finds the row of a record key without copying any key.

use arrow::array::{Array, StringArray};

use crate::keys::KeyIndex;

/// One row for each distinct key of a column.
pub(crate) struct KeyTable {
    keys: StringArray,
    rows: KeyIndex<u32>,
}

impl KeyTable {
    /// Where a key repeats, `replaces(earlier, later)` says whether the later row takes over.
    pub fn new(keys: StringArray, mut replaces: impl FnMut(usize, usize) -> bool) -> Self {
        let mut rows = KeyIndex::with_capacity(keys.len());
        for row in 0..keys.len() {
            if let Some(earlier) = rows.add(row as u32, |row| keys.value(row as usize))
                && replaces(*earlier as usize, row)
            {
                *earlier = row as u32;
            }
        }
        Self { keys, rows }
    }

    pub fn find(&self, key: &str) -> Option<u32> {
        self.rows.find(key, |row| self.key(row))
    }

    /// The positions in `keys` of those that are here, in order, each with its row.
    pub fn find_all(&self, keys: &StringArray) -> Vec<(usize, u32)> {
        self.rows.find_all(keys, |row| self.key(row))
    }

    pub fn key(&self, row: u32) -> &str {
        self.keys.value(row as usize)
    }

    /// The number of distinct keys.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The row of each distinct key, in ascending order.
    pub fn rows(&self) -> Vec<u32> {
        if self.len() == self.keys.len() {
            return (0..self.len() as u32).collect();
        }
        let mut rows: Vec<u32> = self.rows.places().collect();
        rows.sort_unstable();
        rows
    }

    /// Every key of the column, repeats included.
    pub fn keys(&self) -> &StringArray {
        &self.keys
    }
}
