//! The entries of the record index and of secondary indexes.
//!
//! The keys of each changed group are compared before and after, so that what the merge decides is what is indexed.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, StringArray};
use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::derive::Change;
use super::entries::{Entries, ValueId, key_spool, spool_keys};
use crate::Result;
use crate::metadata::catalog::RECORD_INDEX;
use crate::metadata::record::{Location, Record};
use crate::options::IndexType;
use crate::spool::{Chunk, Spool, total_rows};
use crate::timeline::InstantTime;
use crate::view::{DataFile, FileSlice};

/// A group's slice before and after.
type Slices<'a> = [Option<&'a FileSlice>; 2];

impl Change<'_> {
    pub(super) async fn key_changes(&self, name: &str) -> Result<Entries> {
        let spool = key_spool(&self.after.snapshot.context);
        if name != RECORD_INDEX || !self.definitions.has_partitioned_keys() {
            return self.key_changes_in(name, None, &spool).await;
        }
        let tasks =
            self.partitions.iter().map(|partition| self.key_changes_in(name, Some(partition), &spool)).collect();
        let mut entries = Entries::default();
        entries.by_partition = Some(self.partitions.iter().cloned().zip(self.run_all(tasks).await?).collect());
        Ok(entries)
    }

    async fn key_changes_in(&self, name: &str, partition: Option<&String>, spool: &Spool) -> Result<Entries> {
        let secondary = self.definitions.secondary(name);
        let mut groups: BTreeMap<(&str, &str), Slices<'_>> = BTreeMap::new();
        for (side, state) in [self.before, Some(self.after)].into_iter().enumerate() {
            for slice in state
                .into_iter()
                .flat_map(|state| &state.slices)
                .filter(|it| partition.is_none_or(|name| it.partition == *name))
            {
                groups.entry((&slice.partition, &slice.file_id)).or_default()[side] = Some(slice);
            }
        }
        groups.retain(|_, [before, after]| {
            before.zip(*after).is_none_or(|(before, after)| self.may_differ(before, after, secondary.is_some()))
        });
        let mut entries = Entries::default();
        entries.is_grouped_by_prefix = secondary.is_some_and(|(_, is_v2)| is_v2);
        let mut tasks = Vec::new();
        for ((partition, file_id), slices @ [_, after]) in groups {
            let time = self.time.or(after.map(|slice| slice.base_time)).and_then(InstantTime::wall_ms).unwrap_or(0);
            let location = Location { partition: partition.to_owned(), file_id: file_id.to_owned(), time_ms: time };
            let value = entries.value(if secondary.is_some() { Record::Secondary } else { Record::Location(location) });
            tasks.push(self.entries_of_group(name, slices, secondary, value, spool.clone()));
        }
        entries.spooled = self.run_all(tasks).await?.concat();
        Ok(entries)
    }

    fn may_differ(&self, before: &FileSlice, after: &FileSlice, by_value: bool) -> bool {
        let mut new_files = after.files().filter(|file| !before.files().any(|old| old.path == file.path)).peekable();
        if new_files.peek().is_none() || by_value {
            return new_files.peek().is_some();
        }
        let keeps_rows = self.live_rows(before).is_some_and(|rows| Some(rows) == base_rows(after));
        !(keeps_rows && new_files.all(only_updates))
    }

    /// The number of rows in a slice, if its commits tell.
    fn live_rows(&self, slice: &FileSlice) -> Option<u64> {
        // A bucket's log counts every row as an update, and so does a row that is marked as a delete.
        let context = &self.after.snapshot.context;
        let counts_hold =
            context.settings.index_type != IndexType::Bucket && !context.can_mark_deletes(&self.after.schema);
        base_rows(slice).filter(|_| counts_hold && slice.logs.iter().all(only_updates))
    }

    /// The rows that the writer has added to a group, if it still has them and has removed none.
    fn added_rows(&self, [before, after]: Slices<'_>) -> Option<&Vec<Chunk>> {
        let after = after.filter(|slice| slice.logs.is_empty())?;
        let added = self.held.added.get(&after.base.as_ref()?.path)?;
        let kept = before.map_or(Some(0), |before| self.live_rows(before))?;
        (kept + total_rows(added) as u64 == base_rows(after)?).then_some(added)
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
        let env = &self.after.snapshot.context.env;
        if let Some(rows) = self.added_rows(slices).filter(|_| secondary.is_none()).cloned() {
            let keys = move |rows: &Chunk| spool_keys(&spool, rows.load()?.column(0).as_string().clone(), value);
            return env.compute(move || rows.iter().map(keys).collect()).await;
        }
        let mut sides = [Vec::new(), Vec::new()];
        for ((keys, state), slice) in sides.iter_mut().zip([self.before, Some(self.after)]).zip(slices) {
            let (Some(state), Some(slice)) = (state, slice) else { continue };
            let id = (name.to_owned(), slice.files().map(|file| file.path.clone()).collect());
            *keys = self.memo.recall(&self.memo.keys, id, state.index_keys(slice, secondary)).await?;
        }
        let compare = move || {
            let [removed, added] = if sides.iter().any(Vec::is_empty) { sides } else { difference(&sides) };
            let removed = removed.into_iter().map(|keys| (keys, ValueId::DELETED));
            let all = removed.chain(added.into_iter().map(|keys| (keys, value))).filter(|(keys, _)| !keys.is_empty());
            all.map(|(keys, value)| spool_keys(&spool, keys, value)).collect()
        };
        env.compute(compare).await
    }
}

fn base_rows(slice: &FileSlice) -> Option<u64> {
    slice.base.as_ref()?.written.map(|written| written.rows)
}

fn only_updates(file: &DataFile) -> bool {
    file.written.is_some_and(|written| written.inserts == 0 && written.deletes == 0)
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
