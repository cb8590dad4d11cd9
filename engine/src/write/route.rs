//! Decides which file group each staged row goes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use serde::{Deserialize, Serialize};

use super::Operation;
use super::precedence::{Contenders, Precedence};
use super::ranges::{self, KeyRange, Loaded};
use super::spool::{Chunk, Spool, total_bytes};
use super::stage::Staged;
use crate::context::Context;
use crate::error::Result;
use crate::index::{Buckets, Found, KeyTable, Locator, Query, Stored};
use crate::view::FileSlice;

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

/// What a write brings to one target.
#[derive(Clone, Default)]
pub(super) struct Load {
    /// Changes to stored rows, by ascending range of keys.
    pub pieces: Vec<Piece>,
    /// Rows of new keys. If the write looked nothing up, they need not be new.
    pub inserts: Vec<Chunk>,
    /// Whether a key met a tombstone in the group's logs.
    pub meets_tombstone: bool,
}

#[derive(Clone, Default)]
pub(super) struct Piece {
    /// Rows that compete with the stored ones, those marked as deleted included.
    pub updates: Vec<Chunk>,
    /// Keys that are deleted whatever is stored.
    pub deletes: Vec<Chunk>,
    /// As in [`KeyRange`].
    pub upper_bound: Option<Vec<u8>>,
}

impl Piece {
    pub fn joined(pieces: Vec<Self>) -> Self {
        let (updates, deletes): (Vec<_>, Vec<_>) = pieces.into_iter().map(|it| (it.updates, it.deletes)).unzip();
        Self { updates: updates.concat(), deletes: deletes.concat(), upper_bound: None }
    }

    /// Cuts changes to any keys into ascending ranges of about `limit_bytes`. It may block.
    pub fn split(self, spool: &Spool, limit_bytes: usize) -> Result<Vec<Self>> {
        let all = [self.updates.as_slice(), &self.deletes].concat();
        let count = total_bytes(&all).div_ceil(limit_bytes.max(1));
        if count <= 1 {
            return Ok(vec![self]);
        }
        let bounds = ranges::sample_bounds(&all, &[0], count)?;
        let [updates, deletes] =
            [self.updates, self.deletes].map(|chunks| ranges::split_at(spool, &chunks, &[0], &bounds, limit_bytes));
        let piece = |(updates, deletes): (KeyRange, KeyRange)| Self {
            updates: updates.chunks,
            deletes: deletes.chunks,
            upper_bound: updates.upper_bound,
        };
        Ok(updates?.into_iter().zip(deletes?).map(piece).collect())
    }
}

/// Loads by partition and target.
pub(super) type Routes = BTreeMap<(String, Target), Load>;

impl Load {
    pub fn absorb(&mut self, later: Self) {
        self.pieces.extend(later.pieces);
        self.inserts.extend(later.inserts);
        self.meets_tombstone |= later.meets_tombstone;
    }
}

pub(super) struct Router<'a> {
    pub context: &'a Context,
    pub staged: &'a Staged,
    pub precedence: &'a Precedence,
    /// Absent if there is nothing to look up.
    pub locator: Option<&'a Locator>,
    /// By partition; empty without the bucket index.
    pub buckets: &'a BTreeMap<String, Buckets>,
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
        // A range is in memory with its keys, their table and a copy of its rows.
        let (spool, chunks, limit) = (staged.spool.clone(), chunks.to_vec(), self.context.task_budget());
        let ranges = env.compute(move || ranges::split(&spool, chunks, &[0], limit)).await?;
        let mut routes = Routes::new();
        for range in ranges.into_iter().filter(|range| !range.chunks.is_empty()) {
            let (precedence, has_paths, buckets) =
                (self.precedence.clone(), staged.has_path_column(), buckets.cloned());
            let input = env.compute(move || Input::load(range, &precedence, has_paths, buckets)).await?;
            let found = match self.locator {
                Some(locator) => locator.locate(&input.query, slices).await?,
                None => Vec::new(),
            };
            let sorter = Sorter {
                scope: scope.to_owned(),
                is_delete: staged.operation == Operation::Delete,
                is_blind: !staged.operation.looks_up(self.context),
                deduplicates: staged.deduplicates,
                moves_records: staged.keying.index.moves_records(),
                spool: staged.spool.clone(),
                input,
            };
            for (target, load) in env.compute(move || sorter.sort(&found)).await? {
                routes.entry(target).or_default().absorb(load);
            }
        }
        Ok(routes)
    }
}

/// One range of keys, in memory.
struct Input {
    rows: Loaded,
    query: Arc<Query>,
    paths: Option<StringArray>,
    upper_bound: Option<Vec<u8>>,
}

impl Input {
    fn load(range: KeyRange, precedence: &Precedence, has_paths: bool, buckets: Option<Buckets>) -> Result<Self> {
        let mut rows = Loaded::new(&range.chunks)?;
        let text =
            |index: usize| rows.column(|batch| Ok(batch.column(index).clone())).map(|all| all.as_string().clone());
        let contenders: Contenders = precedence.contenders(&rows)?;
        let keys = KeyTable::new(text(0)?, |earlier, later| contenders.replaces(contenders.value(earlier), later));
        let last = rows.columns() - 1;
        let paths = has_paths.then(|| text(last)).transpose()?;
        if has_paths {
            rows = rows.project(&(0..last).collect::<Vec<_>>())?;
        }
        Ok(Self { rows, query: Arc::new(Query { keys, contenders, buckets }), paths, upper_bound: range.upper_bound })
    }
}

/// Sorts the rows of one range among their targets.
struct Sorter {
    scope: String,
    is_delete: bool,
    is_blind: bool,
    deduplicates: bool,
    moves_records: bool,
    spool: Spool,
    input: Input,
}

#[derive(Default)]
struct Rows {
    updates: Vec<u32>,
    deletes: Vec<u32>,
    inserts: Vec<u32>,
    meets_tombstone: bool,
}

/// What has been settled about a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// No live row has its key.
    Unmatched,
    /// It lost to a row in another partition.
    Lost,
    /// It beat a row in another partition, and needs a place in its own.
    Moving,
    Placed,
}

impl Sorter {
    fn sort(&self, found: &[Found]) -> Result<Routes> {
        let Query { keys, contenders, buckets } = self.input.query.as_ref();
        let mut fates = vec![Fate::Unmatched; self.input.rows.len()];
        let mut groups: Vec<Rows> = found.iter().map(|group| self.meet_live_rows(group, &mut fates)).collect();
        let is_put = |row: usize| !self.is_delete && !contenders.is_delete(row);
        let needs_place = |fate: Fate, row: usize| fate == Fate::Moving || (fate == Fate::Unmatched && is_put(row));

        // The key stays with the group that has its tombstone: Hudi's indexes would find it there, and in a new one too.
        for (group, rows) in found.iter().zip(&mut groups).rev() {
            for &Stored { row, is_beaten } in &group.tombstones {
                let fate = &mut fates[row as usize];
                if needs_place(*fate, row as usize) && self.partition(row) == group.partition {
                    rows.meets_tombstone = true;
                    rows.inserts.extend((is_beaten || *fate == Fate::Moving).then_some(row));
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

        let mut routes = Routes::new();
        for (group, rows) in found.iter().zip(groups) {
            if rows.meets_tombstone || !rows.updates.is_empty() || !rows.deletes.is_empty() {
                routes.insert((group.partition.clone(), Target::Group(group.file_id.clone())), self.load(rows)?);
            }
        }
        for ((partition, bucket), rows) in unplaced {
            let (deletes, inserts) = if self.is_delete { (rows, Vec::new()) } else { (Vec::new(), rows) };
            let load = self.load(Rows { deletes, inserts, ..Rows::default() })?;
            routes.insert((partition.to_owned(), bucket.map_or(Target::Anywhere, Target::Bucket)), load);
        }
        Ok(routes)
    }

    fn meet_live_rows(&self, group: &Found, fates: &mut [Fate]) -> Rows {
        let mut rows = Rows::default();
        for &Stored { row, is_beaten } in &group.live {
            let moves = self.moves_records
                && !self.input.query.contenders.is_delete(row as usize)
                && self.partition(row) != group.partition;
            let (list, fate) = match (self.is_delete, moves, is_beaten) {
                (true, ..) => (Some(&mut rows.deletes), Fate::Placed),
                (_, false, _) => (Some(&mut rows.updates), Fate::Placed),
                (_, true, true) => (Some(&mut rows.deletes), Fate::Moving),
                (_, true, false) => (None, Fate::Lost),
            };
            list.into_iter().for_each(|list| list.push(row));
            fates[row as usize] = fates[row as usize].max(fate);
        }
        rows
    }

    fn partition(&self, row: u32) -> &str {
        self.input.paths.as_ref().map_or(&self.scope, |paths| paths.value(row as usize))
    }

    fn load(&self, rows: Rows) -> Result<Load> {
        // A key that a group holds twice was found twice.
        let keep = |source: &Loaded, mut rows: Vec<u32>| {
            rows.sort_unstable();
            rows.dedup();
            source.keep(&self.spool, &rows)
        };
        let all = &self.input.rows;
        let deletes = if rows.deletes.is_empty() { Vec::new() } else { keep(&all.project(&[0])?, rows.deletes)? };
        let piece = Piece { updates: keep(all, rows.updates)?, deletes, upper_bound: self.input.upper_bound.clone() };
        let pieces = if piece.updates.is_empty() && piece.deletes.is_empty() { Vec::new() } else { vec![piece] };
        Ok(Load { pieces, inserts: keep(all, rows.inserts)?, meets_tombstone: rows.meets_tombstone })
    }
}
