//! The columnar merge of a slice's log records with its base rows.
//!
//! Log records merge among themselves in slice order, and each key's survivor then meets the base row. Rows are never
//! copied while they compete: a version is a pair of numbers, and the result is gathered once per column.
//!
//! Every input batch has the output columns, then the text that identifies a record, then the ordering columns. Without
//! ordering columns, the later write wins.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, interleave, interleave_record_batch, take_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
pub(super) use drawstring_kernel::merging::Kind;
use drawstring_kernel::merging::{shows_through, survives};
use foldhash::fast::FixedState;

use super::adapt::batch_of;
use super::blend::{Blend, Stack};
use super::columns::MergeColumns;
use super::ordering::OrderingValues;
use crate::config::Ranking;
use crate::context::TASK_BYTES_MAX;
use crate::keys::KeyIndex;
use crate::spool::batch_bytes;
use crate::timeline::InstantTime;
use crate::{Error, Result};

/// Keys whose last word in a slice's logs is a delete.
pub(crate) struct Tombstones {
    pub(crate) keys: StringArray,
    /// The ordering columns; none under commit-time ordering.
    pub(crate) ordering: Vec<ArrayRef>,
    /// Whether each is a plain delete, which has no ordering value.
    pub(crate) is_plain: Vec<bool>,
    /// The reader's columns, of which a delete block's entry has none. Empty unless records can be marked as deletes.
    pub(crate) columns: Vec<ArrayRef>,
}

/// Consecutive records of one log block.
#[derive(Clone)]
pub(super) struct LogRows {
    pub(super) batch: RecordBatch,
    /// One a row; `None` if all are records.
    pub(super) kinds: Option<Vec<Kind>>,
    /// For a partial update, whether it assigns each column.
    pub(super) assigned: Option<Arc<[bool]>>,
    /// When the write completed, if its log has no other writer.
    pub(super) completion: Option<InstantTime>,
}

/// A row of one source. The base batch is the source after the last log source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Version {
    source: u32,
    row: u32,
}

struct Source {
    rows: LogRows,
    keys: StringArray,
    /// `None` without ordering columns, or if a partial update leaves them out.
    ordering: Option<OrderingValues>,
    /// Whether each row is a surviving record that no base row has met yet.
    unmet: Vec<AtomicBool>,
}

/// The log records of a slice, indexed by key.
pub(super) struct Merger {
    output: SchemaRef,
    sources: Vec<Source>,
    survivors: KeyIndex<Version>,
    ranking: Ranking,
    ranks_base: bool,
    blend: Option<Blend>,
    /// Whether a row may have columns of several versions.
    has_layers: bool,
    /// If so, what lies beneath each survivor that has met another version.
    beneath: hashbrown::HashMap<Version, Beneath, FixedState>,
}

struct Beneath {
    stack: Stack<Version>,
    /// The delete that the first of those records replaced.
    delete: Option<Version>,
}

impl Merger {
    /// `logs` are in the order in which they apply.
    pub(super) fn new(columns: &MergeColumns, logs: Vec<LogRows>) -> Result<Self> {
        let (output, ranking, ranks_base) = (columns.output.clone(), columns.ranking, columns.ranks_base);
        let blend = columns.blend.clone().filter(|_| !output.fields().is_empty());
        let has_layers = blend.is_some() || logs.iter().any(|rows| rows.assigned.is_some());
        let mut survivors = KeyIndex::with_capacity(logs.iter().map(|rows| rows.batch.num_rows()).sum());
        let sources = logs.into_iter().map(|rows| Source::new(&output, ranking, rows)).collect::<Result<Vec<_>>>()?;
        let (none_yet, beneath) = (KeyIndex::with_capacity(0), <_>::default());
        let mut merger = Self { output, sources, survivors: none_yet, ranking, ranks_base, blend, has_layers, beneath };
        for source in 0..merger.sources.len() as u32 {
            for row in 0..merger.sources[source as usize].keys.len() as u32 {
                let new = Version { source, row };
                let survivor = match survivors.add(new, |version| merger.key(version)) {
                    None => new,
                    Some(survivor) => {
                        merger.set_unmet(*survivor, false);
                        *survivor = merger.contest(*survivor, new);
                        *survivor
                    }
                };
                merger.set_unmet(survivor, merger.kind(survivor) == Kind::Record);
            }
        }
        Ok(Self { survivors, ..merger })
    }

    /// The rows of `base` after the logs, in their order. Every base row with a logged key is merged, duplicates too.
    pub(super) fn merge_base(&self, base: &RecordBatch) -> Result<RecordBatch> {
        let met = self.survivors.find_all(keys_of(&self.output, base), |version| self.key(version));
        if met.is_empty() {
            return self.output_columns(base);
        }
        let base_ordering = if self.ranks_base { ordering_of(&self.output, self.ranking, base)? } else { None };
        let holds_off = |row: usize, logged: Version| {
            self.ranking.holds_off(base_ordering.as_ref().map(|values| values.get(row)), self.ordering(logged))
        };
        // In a loop of its own the processor overlaps the cache misses.
        let verdicts: Vec<bool> = met.iter().map(|&(row, logged)| holds_off(row, logged)).collect();
        let mut met = met.into_iter().zip(verdicts).peekable();
        let source = self.sources.len() as u32;
        let mut picks = Picks::with_capacity(base.num_rows());
        for row in 0..base.num_rows() {
            let stored = Version { source, row: row as u32 };
            let Some(((_, logged), base_is_newer)) = met.next_if(|((at, _), _)| *at == row) else {
                picks.push(stored);
                continue;
            };
            self.set_unmet(logged, false);
            let kind = self.kind(logged);
            let base_wins = kind != Kind::PlainDelete && base_is_newer;
            match (kind, base_wins) {
                (Kind::Record, _) if self.has_layers && (!base_wins || self.takes_late()) => {
                    let mut stack = self.stack(logged);
                    let delete = self.beneath.get(&logged).and_then(|beneath| beneath.delete);
                    if base_wins {
                        stack.versions.push_front(stored);
                    } else if shows_through(delete.map(|it| self.kind(it)), || {
                        delete.is_some_and(|it| holds_off(row, it))
                    }) {
                        stack.versions.push_back(stored);
                    }
                    picks.push_layered(stack);
                }
                (_, true) => picks.push(stored),
                (Kind::Record, false) => picks.push(logged),
                (_, false) => {}
            }
        }
        self.gather(&picks, Some(base))
    }

    pub(super) fn source_count(&self) -> usize {
        self.sources.len()
    }

    /// The surviving records of one log source that met no base row. Call it after the last base batch.
    pub(super) fn unmet_rows(&self, source: usize) -> Result<RecordBatch> {
        let Source { rows, unmet, .. } = &self.sources[source];
        let unmet = BooleanBuffer::collect_bool(unmet.len(), |row| unmet[row].load(Relaxed));
        if !self.has_layers {
            let keep = BooleanArray::from(unmet);
            // Deletes are null in required columns, so they go first.
            return self.output_columns(&filter_record_batch(&rows.batch, &keep).map_err(Error::damaged)?);
        }
        let mut picks = Picks::with_capacity(unmet.count_set_bits());
        for row in unmet.set_indices() {
            let version = Version { source: source as u32, row: row as u32 };
            picks.push_layered(self.stack(version));
        }
        self.gather(&picks, None)
    }

    /// The last word on each key. `None` if earlier ones matter too, or if they are too many.
    pub(super) fn surviving_rows(&self) -> Result<Option<LogRows>> {
        let batches: Vec<_> = self.sources.iter().map(|source| &source.rows.batch).collect();
        let bytes: usize = batches.iter().map(|batch| batch_bytes(batch)).sum();
        if self.has_layers || batches.is_empty() || bytes > TASK_BYTES_MAX {
            return Ok(None);
        }
        let versions = (0..)
            .zip(&batches)
            .flat_map(|(source, it)| (0..it.num_rows() as u32).map(move |row| Version { source, row }));
        let (places, kinds): (Vec<_>, _) =
            versions.filter(|it| self.survives(*it)).map(|it| (it.indices(), self.kind(it))).unzip();
        let batch = interleave_record_batch(&batches, &places).map_err(Error::damaged)?;
        Ok(Some(LogRows { batch, kinds: Some(kinds), assigned: None, completion: None }))
    }

    fn survives(&self, version: Version) -> bool {
        self.survivors.find(self.key(version), |it| self.key(it)) == Some(version)
    }

    /// The deletes that no later record has replaced, by log source. `is_whole` keeps their output columns.
    pub(super) fn tombstones(&self, is_whole: bool) -> Result<Vec<Tombstones>> {
        let (key, mut found) = (self.output.fields().len(), Vec::new());
        for (source, Source { rows: logged, .. }) in (0..).zip(&self.sources) {
            let deletes = (0..)
                .zip(logged.kinds.iter().flatten())
                .filter(|&(row, kind)| *kind != Kind::Record && self.survives(Version { source, row }));
            let (rows, is_plain): (Vec<u32>, _) = deletes.map(|(row, kind)| (row, *kind == Kind::PlainDelete)).unzip();
            if !rows.is_empty() {
                let batch = take_record_batch(&logged.batch, &UInt32Array::from(rows)).map_err(Error::damaged)?;
                let (keys, ordering) = (keys_of(&self.output, &batch).clone(), batch.columns()[key + 1..].to_vec());
                let columns = batch.columns()[..if is_whole { key } else { 0 }].to_vec();
                found.push(Tombstones { keys, ordering, is_plain, columns });
            }
        }
        Ok(found)
    }

    /// Decides between two log versions of a key, and returns the survivor.
    fn contest(&mut self, old: Version, new: Version) -> Version {
        let by_value = || self.ranking.holds_off(self.ordering(old), self.ordering(new));
        let old_wins = survives(self.kind(old), self.kind(new), by_value);
        let winner = if old_wins { old } else { new };
        if self.has_layers {
            let mut beneath =
                self.beneath.remove(&old).unwrap_or_else(|| Beneath { stack: Stack::of(old), delete: None });
            match (self.kind(old), self.kind(new)) {
                (_, Kind::Record) if old_wins && !self.takes_late() => {}
                (Kind::Record, Kind::Record) => {
                    let latest = beneath.stack.latest;
                    beneath.stack.add(new, !old_wins);
                    if self.completion(latest).zip(self.completion(new)).is_some_and(|(old, new)| old > new) {
                        beneath.stack.latest = latest;
                    }
                }
                (_, Kind::Record) => beneath = Beneath { stack: Stack::of(new), delete: Some(old) },
                _ => {}
            }
            if self.kind(winner) == Kind::Record {
                self.beneath.insert(winner, beneath);
            }
        }
        winner
    }

    fn takes_late(&self) -> bool {
        self.blend.as_ref().is_none_or(|blend| blend.takes_late)
    }

    /// A surviving record, with those that show through it.
    fn stack(&self, survivor: Version) -> Stack<Version> {
        self.beneath.get(&survivor).map_or_else(|| Stack::of(survivor), |beneath| beneath.stack.clone())
    }

    fn gather(&self, picks: &Picks, base: Option<&RecordBatch>) -> Result<RecordBatch> {
        let batches: Vec<&RecordBatch> = self.sources.iter().map(|source| &source.rows.batch).chain(base).collect();
        let layered = picks.layered.iter().copied().zip(&picks.stacks);
        let rows = self.overlay(&batches, &picks.tops, &Vec::from_iter(layered), 0)?;
        let Some(blend) = self.blend.as_ref().filter(|_| !picks.stacks.is_empty()) else { return Ok(rows) };
        let blended = blend.rows(&picks.stacks, |stacks, depth| {
            let tops: Vec<_> = stacks.iter().map(|stack| stack.versions[depth].indices()).collect();
            self.overlay(&batches, &tops, &Vec::from_iter(stacks.iter().copied().enumerate()), depth)
        })?;
        let mut places: Vec<_> = (0..rows.num_rows()).map(|row| (0, row)).collect();
        picks.layered.iter().enumerate().for_each(|(row, &position)| places[position] = (1, row));
        interleave_record_batch(&[&rows, &blended], &places).map_err(Error::damaged)
    }

    /// The rows `tops`. Where one is a partial update at `depth` of a stack, the other columns come from beneath it.
    fn overlay(
        &self,
        batches: &[&RecordBatch],
        tops: &[(usize, usize)],
        stacks: &[(usize, &Stack<Version>)],
        depth: usize,
    ) -> Result<RecordBatch> {
        let gather_column = |column: usize| -> Result<ArrayRef> {
            let arrays: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(column).as_ref()).collect();
            let is_given = |&(source, _): &(usize, usize)| {
                let assigned = self.sources.get(source).and_then(|source| source.rows.assigned.as_ref());
                assigned.is_none_or(|assigned| assigned[column])
            };
            let mut tops = std::borrow::Cow::Borrowed(tops);
            for (position, stack) in stacks {
                if !is_given(&tops[*position])
                    && let Some(given) = stack.versions.range(depth..).map(|version| version.indices()).find(is_given)
                {
                    tops.to_mut()[*position] = given;
                }
            }
            interleave(&arrays, &tops).map_err(Error::damaged)
        };
        let columns = (0..self.output.fields().len()).map(gather_column).collect::<Result<_>>()?;
        batch_of(&self.output, columns, tops.len())
    }

    fn output_columns(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        batch_of(&self.output, batch.columns()[..self.output.fields().len()].to_vec(), batch.num_rows())
    }

    fn key(&self, version: Version) -> &str {
        self.sources[version.source as usize].keys.value(version.row as usize)
    }

    fn kind(&self, version: Version) -> Kind {
        let kinds = self.sources[version.source as usize].rows.kinds.as_ref();
        kinds.map_or(Kind::Record, |kinds| kinds[version.row as usize])
    }

    fn completion(&self, version: Version) -> Option<InstantTime> {
        self.sources[version.source as usize].rows.completion
    }

    fn ordering(&self, version: Version) -> Option<&[u8]> {
        let own =
            |v: Version| self.sources[v.source as usize].ordering.as_ref().map(|values| values.get(v.row as usize));
        own(version).or_else(|| self.beneath.get(&version)?.stack.versions.iter().copied().find_map(own))
    }

    fn set_unmet(&self, version: Version, unmet: bool) {
        self.sources[version.source as usize].unmet[version.row as usize].store(unmet, Relaxed);
    }
}

impl Source {
    fn new(output: &Schema, ranking: Ranking, rows: LogRows) -> Result<Self> {
        let has_ordering = rows.assigned.as_ref().is_none_or(|it| !it[output.fields().len() + 1..].contains(&false));
        Ok(Self {
            keys: keys_of(output, &rows.batch).clone(),
            ordering: if has_ordering { ordering_of(output, ranking, &rows.batch)? } else { None },
            unmet: (0..rows.batch.num_rows()).map(|_| AtomicBool::new(false)).collect(),
            rows,
        })
    }
}

impl Version {
    fn indices(self) -> (usize, usize) {
        (self.source as usize, self.row as usize)
    }
}

/// The versions that make up a result, row by row.
struct Picks {
    tops: Vec<(usize, usize)>,
    /// The positions in `tops` whose rows have several versions, and those versions.
    layered: Vec<usize>,
    stacks: Vec<Stack<Version>>,
}

impl Picks {
    fn with_capacity(rows: usize) -> Self {
        Self { tops: Vec::with_capacity(rows), layered: Vec::new(), stacks: Vec::new() }
    }

    fn push(&mut self, version: Version) {
        self.tops.push(version.indices());
    }

    fn push_layered(&mut self, stack: Stack<Version>) {
        self.push(stack.winner());
        if stack.versions.len() > 1 {
            self.layered.push(self.tops.len() - 1);
            self.stacks.push(stack);
        }
    }
}

pub(super) fn keys_of<'a>(output: &Schema, batch: &'a RecordBatch) -> &'a StringArray {
    batch.column(output.fields().len()).as_string()
}

fn ordering_of(output: &Schema, ranking: Ranking, batch: &RecordBatch) -> Result<Option<OrderingValues>> {
    ranking.values(&batch.columns()[output.fields().len() + 1..])
}
