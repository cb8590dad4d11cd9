//! Finds the row of a record key without copying any key.

use std::hash::BuildHasher;

use arrow::array::{Array, StringArray};
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// One row for each distinct key of a column.
pub(crate) struct KeyTable {
    keys: StringArray,
    rows: HashTable<u32>,
}

fn hash(key: &str) -> u64 {
    FixedState::default().hash_one(key)
}

impl KeyTable {
    /// Where a key repeats, `replaces(earlier, later)` says whether the later row takes over.
    pub fn new(keys: StringArray, mut replaces: impl FnMut(usize, usize) -> bool) -> Self {
        let mut rows = HashTable::<u32>::with_capacity(keys.len());
        let key_of = |row: &u32| keys.value(*row as usize);
        for row in 0..keys.len() {
            let key = keys.value(row);
            match rows.entry(hash(key), |other| key_of(other) == key, |other| hash(key_of(other))) {
                Entry::Occupied(mut entry) if replaces(*entry.get() as usize, row) => *entry.get_mut() = row as u32,
                Entry::Occupied(_) => {}
                Entry::Vacant(entry) => drop(entry.insert(row as u32)),
            }
        }
        Self { keys, rows }
    }

    pub fn find(&self, key: &str) -> Option<u32> {
        self.rows.find(hash(key), |&row| self.key(row) == key).copied()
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
        let mut rows: Vec<u32> = self.rows.iter().copied().collect();
        rows.sort_unstable();
        rows
    }

    /// Every key of the column, repeats included.
    pub fn keys(&self) -> &StringArray {
        &self.keys
    }
}
