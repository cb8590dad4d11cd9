//! Decides which file group each staged row goes to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use drawstring_kernel::writes::{Change, Fate, Intent, meet_live_row, needs_new_slice};
use serde::{Deserialize, Serialize};

use super::Operation;
use super::deciding::{Deciding, Input};
use super::reduce::Reducer;
use super::stage::{Role, Staged};
use crate::config::Gaps;
use crate::context::{Context, TASK_BYTES_MAX};
use crate::env::at_once;
use crate::error::{Error, Result};
use crate::index::{Buckets, Found, KeyTable, Locator, Query, Stored};
use crate::rows::precedence::Precedence;
use crate::rows::ranges::{Loaded, windows};
use crate::spool::{Chunk, Spool, total_bytes, total_rows};
use crate::takeover::find_merge_rule;
use crate::view::FileSlice;

/// Copying less than this is not worth a thread of its own.
const WINDOW_BYTES_MIN: usize = 4 << 20;

/// Where rows go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Target {
    /// The file group with this id.
    Group(String),
    /// The group of a bucket, which may not exist yet.
    Bucket(u32),
    /// Any group of the partition that has room.
    Anywhere,
}

/// What a write brings to one target: the rows themselves, or their numbers.
#[derive(Clone, Default)]
pub(super) struct Load<R = Vec<Chunk>> {
    /// Rows that compete with the stored ones, those marked as deleted included.
    pub updates: R,
    /// Keys that are deleted whatever is stored.
    pub deletes: R,
    /// Rows of new keys. If the write looked nothing up, they need not be new.
    pub inserts: R,
    /// Ordered deletes of keys that have no row. They hold off older rows that are still to come.
    pub tombstones: R,
    /// Whether a key cannot be logged: mostly it is to replace a tombstone in the group's logs.
    pub starts_slice: bool,
}

/// Loads by partition and target.
pub(super) type Routes = BTreeMap<(String, Target), Load>;

impl<T> Load<Vec<T>> {
    pub fn is_empty(&self) -> bool {
        [&self.updates, &self.deletes, &self.inserts, &self.tombstones].iter().all(|chunks| chunks.is_empty())
    }

    pub fn absorb(&mut self, later: Self) {
        self.updates.extend(later.updates);
        self.deletes.extend(later.deletes);
        self.inserts.extend(later.inserts);
        self.tombstones.extend(later.tombstones);
        self.starts_slice |= later.starts_slice;
    }
}

fn keys_of_rows_with(text: &str, chunks: &[Chunk]) -> Result<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    for chunk in chunks {
        let rows = chunk.load()?;
        let has_text = |row: &usize| {
            rows.columns().iter().any(|column| {
                column.as_string_opt::<i32>().is_some_and(|it| it.value(*row) == text)
                    || column.as_binary_opt::<i32>().is_some_and(|it| it.value(*row) == text.as_bytes())
            })
        };
        let key_of = |row| rows.column(0).as_string::<i32>().value(row).to_owned();
        keys.extend((0..rows.num_rows()).filter(has_text).map(key_of));
    }
    Ok(keys)
}

pub(super) struct Router<'a> {
    pub context: &'a Context,
    pub staged: &'a Staged,
    pub precedence: &'a Precedence,
    pub reducer: Option<Reducer>,
    /// Absent if there is nothing to look up.
    pub locator: Option<&'a Locator>,
    /// By partition; empty without the bucket index.
    pub buckets: &'a BTreeMap<String, Buckets>,
    pub is_changelog: bool,
}

impl Router<'_> {
    /// Routes the rows of one scope, whose keys can only be in `slices`.
    pub async fn route(&self, scope: &str, chunks: &[Chunk], slices: &[&FileSlice]) -> Result<Routes> {
        let (env, staged) = (&self.context.env, self.staged);
        let buckets = self.buckets.get(scope);
        if chunks.is_empty() {
            return Ok(Routes::new());
        }
        if !staged.deduplicates && buckets.is_none() {
            let load = Load { inserts: chunks.to_vec(), ..Load::default() };
            return Ok(Routes::from([((scope.to_owned(), Target::Anywhere), load)]));
        }
        let deciding = Deciding { precedence: self.precedence.clone(), has_paths: staged.has_path_column() };
        let window_bytes = self.context.task_budget() / 2;
        // Each range takes a search of the table, so there are as few as the budget allows.
        let idle_tasks = if staged.scopes.len() == 1 { env.parallelism() } else { 1 };
        let limit = (self.context.task_budget() * idle_tasks).min(TASK_BYTES_MAX);
        let (spool, mut chunks, columns, reducer) =
            (staged.spool.clone(), chunks.to_vec(), deciding.clone(), self.reducer.clone());
        let cut = move || {
            if let Some(reducer) = reducer {
                chunks = reducer.reduce(&spool, chunks, window_bytes)?;
            }
            columns.ranges(&spool, chunks, limit, window_bytes)
        };
        let ranges = env.compute(cut).await?;
        let mut routes = Routes::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let (deciding, chunks, buckets) = (deciding.clone(), range.clone(), buckets.cloned());
            let input = env.compute(move || deciding.load(&chunks, buckets, window_bytes)).await?;
            if staged.role != Role::Records {
                refuse_repeats(&input.query.keys)?;
            }
            let found = match self.locator {
                Some(locator) => locator.locate(&input.query, slices).await?,
                None => Vec::new(),
            };
            if staged.names_rows && found.iter().map(|group| group.live.len()).sum::<usize>() > total_rows(&range) {
                return Err(Error::conflict_for(crate::Reason::SharedKey, "a key also has a row that is to stay"));
            }
            if let Some(late) = found.iter().flat_map(|group| &group.live).find(|stored| !stored.is_beaten) {
                let doubt =
                    format!("key {:?} comes with a lower ordering value than it has", input.query.keys.key(late.row));
                find_merge_rule(self.context, &doubt).settled(self.context)?;
            }
            let sorter = Sorter {
                scope: scope.to_owned(),
                is_delete: staged.operation == Operation::Delete,
                is_blind: !staged.operation.looks_up(self.context),
                deduplicates: staged.deduplicates,
                keeps_deletes: self.context.keeps_ordered_deletes(),
                moves_records: staged.keying.index.moves_records() && staged.role == Role::Records,
                is_changelog: self.is_changelog,
                input,
            };
            if sorter.moves_records && (self.context.config.rule.blends() || staged.omits_columns()) {
                let rule = &self.context.config.rule;
                let gapped = match &rule.gaps {
                    Some(Gaps::Unavailable(text)) if !rule.is_custom() && !staged.omits_columns() => {
                        Some(keys_of_rows_with(text, &range)?)
                    }
                    _ => None,
                };
                sorter.refuse_moves(&found, gapped.as_ref())?;
            }
            let sorted = env.compute(move || Ok(Arc::new(sorter.sort(&found)))).await?;
            for loads in self.copy_rows(&range, &sorted, idle_tasks).await? {
                for ((target, _), load) in sorted.iter().zip(loads) {
                    routes.entry(target.clone()).or_default().absorb(load);
                }
            }
        }
        Ok(routes)
    }

    /// For each window of `range`, one load for each of `sorted`.
    async fn copy_rows(&self, range: &[Chunk], sorted: &Arc<Sorted>, width: usize) -> Result<Vec<Vec<Load>>> {
        let share = total_bytes(range).div_ceil(width).max(self.context.env.size(WINDOW_BYTES_MIN, 1));
        let mut next_row = 0;
        let copy = |window: &[Chunk]| {
            let (window, first_row, sorted) = (window.to_vec(), next_row, sorted.clone());
            let (spool, has_paths) = (self.staged.spool.clone(), self.staged.has_path_column());
            next_row += total_rows(&window) as u32;
            self.context.env.compute(move || {
                let mut loaded = Loaded::new(&window)?;
                if has_paths {
                    loaded = loaded.project(&(0..loaded.columns() - 1).collect::<Vec<_>>())?;
                }
                sorted.iter().map(|(_, rows)| rows.load(&spool, &loaded, first_row)).collect()
            })
        };
        at_once(width, windows(range, share.min(self.context.task_budget() / 2)).map(copy).collect()).await
    }
}

fn refuse_repeats(keys: &KeyTable) -> Result<()> {
    let count = keys.keys().len() as u32;
    let is_repeated = |row: &u32| keys.find(keys.key(*row)) != Some(*row);
    let repeated = (0..count).take_while(|_| keys.len() < count as usize).find(is_repeated);
    repeated.map_or(Ok(()), |row| {
        Err(Error::invalid(format!("the input of the merge has key {:?} more than once", keys.key(row))))
    })
}

/// Sorts the rows of one range among their targets.
struct Sorter {
    scope: String,
    is_delete: bool,
    is_blind: bool,
    deduplicates: bool,
    keeps_deletes: bool,
    moves_records: bool,
    is_changelog: bool,
    input: Input,
}

/// The rows for each partition and target.
type Sorted = Vec<((String, Target), Rows)>;

type Rows = Load<Vec<u32>>;

impl Sorter {
    fn sort(&self, found: &[Found]) -> Sorted {
        let Query { keys, contenders, buckets } = self.input.query.as_ref();
        let mut fates = vec![Fate::Unmatched; keys.keys().len()];
        let mut groups: Vec<Rows> = found.iter().map(|group| self.meet_live_rows(group, &mut fates)).collect();
        if self.is_changelog {
            self.fold_deletes_of_copies(&mut groups);
        }
        let is_put = |row: usize| !self.is_delete && !contenders.is_delete(row);
        let is_kept = |row: usize| self.keeps_deletes && contenders.is_delete(row) && contenders.value(row).is_some();
        let needs_place =
            |fate: Fate, row: usize| fate == Fate::Moving || (fate == Fate::Unmatched && (is_put(row) || is_kept(row)));

        for tombstone in found.iter().flat_map(|group| &group.tombstones).filter(|tombstone| !tombstone.is_beaten) {
            let fate = &mut fates[tombstone.row as usize];
            *fate = (*fate).max(Fate::Lost);
        }
        // The key stays with the group that has its tombstone: Hudi's indexes would find it there, and in a new one too.
        for (group, rows) in found.iter().zip(&mut groups).rev() {
            for &Stored { row, is_ordered_delete, is_plain_delete, .. } in &group.tombstones {
                let fate = &mut fates[row as usize];
                if needs_place(*fate, row as usize) && self.partition(row) == group.partition {
                    let is_logged_as_row = self.is_changelog && !is_plain_delete;
                    rows.starts_slice |= !is_logged_as_row && needs_new_slice(is_put(row as usize), is_ordered_delete);
                    if is_put(row as usize) { &mut rows.inserts } else { &mut rows.tombstones }.push(row);
                    *fate = Fate::Placed;
                }
            }
        }

        let mut unplaced: BTreeMap<(&str, Option<u32>), Vec<u32>> = BTreeMap::new();
        let mut rest = if self.deduplicates { keys.rows() } else { (0..fates.len() as u32).collect() };
        rest.retain(|&row| self.is_blind || needs_place(fates[row as usize], row as usize));
        let place = |row: u32| (self.partition(row), buckets.as_ref().map(|buckets| buckets.of_key(keys.key(row))));
        if buckets.is_some() || self.input.paths.is_some() {
            rest.into_iter().for_each(|row| unplaced.entry(place(row)).or_default().push(row));
        } else if !rest.is_empty() {
            unplaced.insert((&self.scope, None), rest);
        }

        let mut sorted = Sorted::new();
        for (group, rows) in found.iter().zip(groups) {
            if rows.starts_slice || !rows.is_empty() {
                sorted.push(((group.partition.clone(), Target::Group(group.file_id.clone())), rows.in_order()));
            }
        }
        for ((partition, bucket), rows) in unplaced {
            let (tombstones, rows) = rows.into_iter().partition(|&row| !self.is_blind && !is_put(row as usize));
            let (deletes, inserts) = if self.is_delete { (rows, Vec::new()) } else { (Vec::new(), rows) };
            let target = bucket.map_or(Target::Anywhere, Target::Bucket);
            sorted.push(((partition.to_owned(), target), Rows { deletes, inserts, tombstones, ..Rows::default() }));
        }
        sorted
    }

    /// A changelog logs the row that follows a delete too, and it would bring back every copy that the base file has.
    /// Copies in other groups go the same way, or one of them alone would hold off late records.
    fn fold_deletes_of_copies(&self, groups: &mut [Rows]) {
        let deletes = |rows: &Rows| {
            let ordered = rows.updates.iter().filter(|row| self.input.query.contenders.is_delete(**row as usize));
            Vec::from_iter(rows.deletes.iter().chain(ordered).copied())
        };
        let mut met = BTreeSet::new();
        let repeated: BTreeSet<_> = groups.iter().flat_map(deletes).filter(|row| !met.insert(*row)).collect();
        groups.iter_mut().for_each(|rows| rows.starts_slice = deletes(rows).iter().any(|row| repeated.contains(row)));
    }

    fn meet_live_rows(&self, group: &Found, fates: &mut [Fate]) -> Rows {
        let mut rows = Rows::default();
        // A delete takes every copy of its key from the group, so a row that moves has to beat them all.
        let losers = group.live.iter().filter(|stored| self.moves_records && !stored.is_beaten);
        let losers: BTreeSet<u32> = losers.map(|stored| stored.row).collect();
        for &Stored { row, .. } in &group.live {
            let (change, fate) = meet_live_row(match self.moves(row, group) {
                _ if self.is_delete => Intent::Delete,
                true => Intent::Move { beats_every_copy: !losers.contains(&row) },
                false => Intent::Merge,
            });
            rows.updates.extend((change == Some(Change::Update)).then_some(row));
            rows.deletes.extend((change == Some(Change::Delete)).then_some(row));
            fates[row as usize] = fates[row as usize].max(fate);
        }
        rows
    }

    fn moves(&self, row: u32, from: &Found) -> bool {
        self.moves_records
            && !self.is_delete
            && !self.input.query.contenders.is_delete(row as usize)
            && self.partition(row) != from.partition
    }

    /// A moving row would not meet the stored one, and so lose the values that it is to take from it. If it is
    /// known which keys have gaps, the others may move.
    fn refuse_moves(&self, found: &[Found], gapped: Option<&BTreeSet<String>>) -> Result<()> {
        let has_gaps = |row| gapped.is_none_or(|keys| keys.contains(self.input.query.keys.key(row)));
        let mut stored = found.iter().flat_map(|group| group.live.iter().map(move |stored| (stored.row, group)));
        stored.find(|(row, group)| self.moves(*row, group) && has_gaps(*row)).map_or(Ok(()), |(row, group)| {
            Err(Error::unsupported(format!(
                "key {:?} would move from partition {:?} to {:?}, which is not supported where a row takes values from \
                 the stored one; delete the row first",
                self.input.query.keys.key(row),
                group.partition,
                self.partition(row)
            )))
        })
    }

    fn partition(&self, row: u32) -> &str {
        self.input.paths.as_ref().map_or(&self.scope, |paths| paths.value(row as usize))
    }
}

impl Rows {
    /// A key that a group holds twice was found twice.
    fn in_order(mut self) -> Self {
        for rows in [&mut self.updates, &mut self.deletes, &mut self.inserts, &mut self.tombstones] {
            rows.sort_unstable();
            rows.dedup();
        }
        self
    }

    /// Copies those that are in `window`, whose first row is number `first_row`.
    fn load(&self, spool: &Spool, window: &Loaded, first_row: u32) -> Result<Load> {
        let all = [&self.updates, &self.deletes, &self.inserts, &self.tombstones];
        let [updates, deletes, inserts, tombstones] = all.map(|rows| {
            let [start, end] = [0, window.len() as u32].map(|at| rows.partition_point(|row| *row < first_row + at));
            rows[start..end].iter().map(|row| row - first_row).collect::<Vec<_>>()
        });
        Ok(Load {
            updates: window.keep(spool, &updates)?,
            deletes: if deletes.is_empty() { Vec::new() } else { window.project(&[0])?.keep(spool, &deletes)? },
            inserts: window.keep(spool, &inserts)?,
            tombstones: window.keep(spool, &tombstones)?,
            starts_slice: self.starts_slice,
        })
    }
}
