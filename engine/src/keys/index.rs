//! A hash table of record keys that stay in their columns.

use std::hash::BuildHasher;

use arrow::array::{Array, StringArray};
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// Holds the place of each key. Every call takes `key_at`, which gives the key in a place.
pub(crate) struct KeyIndex<P>(HashTable<(Tag, P)>);

/// A key's hash. It tells most keys apart without a look at them, which would miss the cache twice.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Tag(u32);

impl Tag {
    fn of(key: &str) -> Self {
        Self(FixedState::default().hash_one(key.as_bytes()) as u32)
    }

    /// The table uses both ends of a hash.
    fn spread(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

impl<P: Copy> KeyIndex<P> {
    pub fn with_capacity(keys: usize) -> Self {
        Self(HashTable::with_capacity(keys))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn places(&self) -> impl Iterator<Item = P> {
        self.0.iter().map(|(_, place)| *place)
    }

    /// Adds the key in `place`. If it is there already, returns its earlier place, for the caller to keep or change.
    pub fn add<'k>(&mut self, place: P, key_at: impl Fn(P) -> &'k str) -> Option<&mut P> {
        let key = key_at(place);
        let tag = Tag::of(key);
        let is_same = |other: &(Tag, P)| other.0 == tag && key_at(other.1) == key;
        match self.0.entry(tag.spread(), is_same, |other| other.0.spread()) {
            Entry::Occupied(earlier) => Some(&mut earlier.into_mut().1),
            Entry::Vacant(free) => {
                free.insert((tag, place));
                None
            }
        }
    }

    pub fn find<'k>(&self, key: &str, key_at: impl Fn(P) -> &'k str) -> Option<P> {
        let tag = Tag::of(key);
        self.0.find(tag.spread(), |other| other.0 == tag && key_at(other.1) == key).map(|found| found.1)
    }

    /// The rows of `keys` that are here, in order, each with its place.
    pub fn find_all<'k>(&self, keys: &StringArray, key_at: impl Fn(P) -> &'k str) -> Vec<(usize, P)> {
        // Each step has a loop of its own, in which the processor overlaps the cache misses.
        let tags: Vec<_> = (0..keys.len()).map(|row| Tag::of(keys.value(row))).collect();
        let by_tag = |(row, tag): (usize, Tag)| Some((row, self.0.find(tag.spread(), |other| other.0 == tag)?.1));
        let likely: Vec<_> = tags.into_iter().enumerate().filter_map(by_tag).collect();
        let theirs: Vec<_> = likely.iter().map(|(_, place)| key_at(*place)).collect();
        let confirm = |((row, place), theirs): ((usize, P), &str)| match keys.value(row) {
            key if key == theirs => Some((row, place)),
            key => Some((row, self.find(key, &key_at)?)),
        };
        likely.into_iter().zip(theirs).filter_map(confirm).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_with_one_tag_are_told_apart() {
        let mut seen = std::collections::BTreeMap::new();
        let twins = (0..).map(|n: u64| format!("key-{n}")).find_map(|key| {
            let earlier = seen.insert(Tag::of(&key).0, key.clone())?;
            Some([earlier, key])
        });
        let (twins, mut index) = (twins.unwrap(), KeyIndex::with_capacity(0));
        let (keys, key_at) = (StringArray::from(twins.to_vec()), |place: usize| twins[place].as_str());
        assert!(index.add(0, key_at).is_none());
        assert_eq!(index.find_all(&keys, key_at), [(0, 0)]);
        assert!(index.add(1, key_at).is_none());
        assert_eq!(index.find_all(&keys, key_at), [(0, 0), (1, 1)]);
        assert_eq!(index.add(1, key_at), Some(&mut 1));
    }
}
