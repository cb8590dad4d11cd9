//! The entries of the record index and of secondary indexes.
//!
//! The keys of each changed group are compared before and after, so that what the merge decides is what is indexed.

use std::collections::BTreeMap;

use arrow::array::{Array, StringArray};
use foldhash::fast::FixedState;
use futures::TryStreamExt;
use hashbrown::HashMap;

use super::catalog::RECORD_INDEX;
use super::derive::Change;
use super::entries::{Entries, ValueId, key_spool, spool_keys};
use super::record::{Location, Record};
use crate::Result;
use crate::format::instant::parse_time;
use crate::format::schema::IS_DELETED;
use crate::options::IndexType;
use crate::view::{DataFile, FileSlice};
use crate::write::spool::{Chunk, Spool};

/// A group's slice before and after.
type Slices<'a> = [Option<&'a FileSlice>; 2];

impl Change<'_> {
    pub(super) async fn key_changes(&self, name: &str) -> Result<Entries> {
        let column = self.definitions.columns(name).first().filter(|_| name != RECORD_INDEX);
        let secondary = column.map(|column| (column.as_str(), self.definitions.is_v2(name)));
        let mut groups: BTreeMap<(&str, &str), Slices<'_>> = BTreeMap::new();
        for (side, state) in [self.before, Some(self.after)].into_iter().enumerate() {
            for slice in state.into_iter().flat_map(|state| &state.slices) {
                groups.entry((&slice.partition, &slice.file_id)).or_default()[side] = Some(slice);
            }
        }
        groups.retain(|_, [before, after]| {
            before.zip(*after).is_none_or(|(before, after)| self.may_differ(before, after, secondary.is_some()))
        });
        let (mut entries, spool) = (Entries::default(), key_spool(&self.after.snapshot.context));
        entries.is_grouped_by_prefix = secondary.is_some_and(|(_, is_v2)| is_v2);
        let mut tasks = Vec::new();
        for ((partition, file_id), slices @ [_, after]) in groups {
            let time = self.time.or(after.map(|slice| slice.base_time.as_str())).and_then(parse_time).unwrap_or(0);
            let location = Location { partition: partition.to_owned(), file_id: file_id.to_owned(), time_ms: time };
            let value = entries.value(if secondary.is_some() { Record::Secondary } else { Record::Location(location) });
            tasks.push(self.entries_of_group(name, slices, secondary, value, spool.clone()));
        }
        entries.extend(self.in_order(tasks).try_concat().await?);
        Ok(entries)
    }

    fn may_differ(&self, before: &FileSlice, after: &FileSlice, by_value: bool) -> bool {
        let mut new_files = after.files().filter(|file| !before.files().any(|old| old.path == file.path)).peekable();
        if new_files.peek().is_none() || by_value {
            return new_files.peek().is_some();
        }
        // A bucket's log counts every row as an update, and so does a row that is marked as a delete.
        let context = &self.after.snapshot.context;
        let counts_hold = context.settings.index_type != IndexType::Bucket
            && self.after.schema.index_of(IS_DELETED).is_err()
            && !context.config.properties.keys().any(|key| key.ends_with("hoodie.payload.delete.field"));
        let rows = |slice: &FileSlice| slice.base.as_ref()?.written.map(|written| written.rows);
        let only_updates =
            |file: &DataFile| file.written.is_some_and(|written| written.inserts == 0 && written.deletes == 0);
        let keeps_rows = rows(before).is_some() && rows(before) == rows(after) && before.logs.iter().all(only_updates);
        !(counts_hold && keeps_rows && new_files.all(only_updates))
    }

    /// Deletes the keys that only the first slice has, and gives `value` to those that only the second has.
    async fn entries_of_group(
        &self,
        name: &str,
        slices: Slices<'_>,
        secondary: Option<(&str, bool)>,
        value: ValueId,
        spool: Spool,
    ) -> Result<Vec<Chunk>> {
        let mut sides = [Vec::new(), Vec::new()];
        for ((keys, state), slice) in sides.iter_mut().zip([self.before, Some(self.after)]).zip(slices) {
            let (Some(state), Some(slice)) = (state, slice) else { continue };
            *keys = self.memo.keys(name, slice, state.index_keys(slice, secondary)).await?;
        }
        let compare = move || {
            let [removed, added] = if sides.iter().any(Vec::is_empty) { sides } else { difference(&sides) };
            let removed = removed.into_iter().map(|keys| (keys, ValueId::DELETED));
            let all = removed.chain(added.into_iter().map(|keys| (keys, value))).filter(|(keys, _)| !keys.is_empty());
            all.map(|(keys, value)| spool_keys(&spool, keys, value)).collect()
        };
        self.after.snapshot.context.env.compute(compare).await
    }
}

/// The keys that only the first side has, and those that only the second has.
fn difference(sides: &[Vec<StringArray>; 2]) -> [Vec<StringArray>; 2] {
    const BOTH: u8 = 0b11;
    let keys = |side: usize| sides[side].iter().flatten().flatten();
    // A rewrite keeps the order of its rows, so only what follows its first delete or insert needs a table.
    let alike = keys(0).zip(keys(1)).take_while(|(before, after)| before == after).count();
    let mut holders: HashMap<&str, u8, FixedState> = HashMap::default();
    for side in [0, 1] {
        keys(side).skip(alike).for_each(|key| *holders.entry(key).or_default() |= 1 << side);
    }
    for key in keys(0).take(if holders.is_empty() { 0 } else { alike }) {
        holders.get_mut(key).into_iter().for_each(|held| *held = BOTH);
    }
    [0, 1].map(|side| vec![keys(side).skip(alike).filter(|key| holders[key] != BOTH).map(Some).collect()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_repeats_one_of_the_shared_start_is_neither_added_nor_removed() {
        let side = |keys: &[&str]| vec![StringArray::from(keys.to_vec())];
        let found = difference(&[side(&["a", "b", "a", "c", "d"]), side(&["a", "b", "d", "b", "e"])]);
        assert_eq!(found, [side(&["c"]), side(&["e"])]);
    }
}
