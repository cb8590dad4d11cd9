//! Merging: the order in which the records of a slice apply, and which of two versions of a row wins.

use std::collections::BTreeMap;

use crate::Protocol;
use crate::terms::file_name::FileKind;
use crate::terms::{DataFile, InstantTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Record,
    /// A delete that competes by its ordering value.
    OrderedDelete,
    /// A delete that wins over every earlier version.
    PlainDelete,
}

/// M1: who wins between equal ordering values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tie {
    #[default]
    ToLater,
    ToEarlier,
}

/// One block of a log file.
pub enum Block {
    /// Records or deletes that the instant at `time` wrote. Those of a log compaction supersede other instants' blocks.
    Changes { time: InstantTime, supersedes: Vec<InstantTime> },
    /// Table version 6 undoes a write by appending this.
    Rollback { target: InstantTime },
}

pub trait Merging {
    /// M3: a delete that has an ordering value competes like an update. A stale one must not remove a newer row.
    fn delete_with_value(&self) -> Kind {
        Kind::OrderedDelete
    }

    /// M4: logs apply in order of *requested* time, for readers and compaction alike. In version 6 their numbers say that.
    fn log_order<'a>(&self, log: &'a DataFile) -> (InstantTime, u32, &'a str) {
        let version = if let FileKind::Log { version } = log.name.kind { version } else { 0 };
        (log.name.slice_time(), version, &log.name.write_token)
    }

    /// R3: a rollback cancels every one of the `earlier` blocks of its target, since others may lie between them.
    /// Each is given by its position and its time.
    fn cancel(&self, earlier: &mut Vec<(usize, InstantTime)>, target: InstantTime) {
        earlier.retain(|(_, time)| *time != target);
    }
}

/// M1 and M2: whether an `earlier` version holds off a `later` one, given their ordering values as bytes that compare.
/// Under commit-time ordering, or for a plain delete, there is none, and the later write wins.
#[inline]
pub fn holds_off(tie: Tie, earlier: Option<&[u8]>, later: Option<&[u8]>) -> bool {
    earlier.zip(later).is_some_and(|(earlier, later)| earlier > later || (tie == Tie::ToEarlier && earlier == later))
}

/// M1: whether a base row may fill the gaps of a logged record, which has replaced a delete of the kind `replaced`. The
/// values of a deleted row must not come back, as they do in Hudi. `by_value` is [`holds_off`] for the row and the delete.
pub fn shows_through(replaced: Option<Kind>, by_value: impl FnOnce() -> bool) -> bool {
    replaced.is_none_or(|delete| delete == Kind::OrderedDelete && by_value())
}

/// M3: whether the `earlier` of two logged versions survives. `by_value` is [`holds_off`] for them.
#[inline]
pub fn survives(earlier: Kind, later: Kind, by_value: impl FnOnce() -> bool) -> bool {
    match (earlier, later) {
        // Giving way to a weaker delete could bring the base row back.
        (Kind::PlainDelete, Kind::OrderedDelete) => true,
        (Kind::PlainDelete, _) | (_, Kind::PlainDelete) => false,
        _ => by_value(),
    }
}

/// M4: the positions of the `blocks` of a slice that count, in the order in which they apply.
pub fn block_order(protocol: &dyn Protocol, blocks: &[Block], is_visible: &dyn Fn(InstantTime) -> bool) -> Vec<usize> {
    let mut kept = Vec::new();
    for (position, block) in blocks.iter().enumerate() {
        match *block {
            // It counts whatever its own time: the write that it cancels is void in every snapshot.
            Block::Rollback { target } => protocol.cancel(&mut kept, target),
            Block::Changes { time, .. } => kept.push((position, time)),
        }
    }
    kept.retain(|(_, time)| is_visible(*time));
    let superseded_by = |position: usize| match &blocks[position] {
        Block::Changes { supersedes, .. } => supersedes.as_slice(),
        Block::Rollback { .. } => &[],
    };

    // Going backwards resolves a log compaction of log compactions to the outermost one.
    let mut successors: BTreeMap<InstantTime, InstantTime> = BTreeMap::new();
    for &(position, time) in kept.iter().rev() {
        let outermost = successors.get(&time).copied().unwrap_or(time);
        let superseded = superseded_by(position).iter().filter(|time| **time != outermost);
        successors.extend(superseded.map(|time| (*time, outermost)));
    }
    // Its blocks take the place of the last block that they supersede, and so stay beneath later writes.
    let originals = kept.iter().filter(|(position, _)| superseded_by(*position).is_empty());
    let places: BTreeMap<InstantTime, usize> =
        originals.filter_map(|(position, time)| Some((*successors.get(time)?, *position))).collect();
    kept.retain(|(_, time)| !successors.contains_key(time));
    kept.sort_by_key(|(position, time)| places.get(time).copied().unwrap_or(*position));
    kept.into_iter().map(|(position, _)| position).collect()
}

/// How the records of a slice may show through each other, with those that a write is about to log.
#[derive(Clone, Copy, Debug)]
pub struct Layers {
    /// Whether the write has only some of the columns.
    pub is_partial: bool,
    /// Whether the merge rule, or a partial update in the logs, leaves values to the record beneath.
    pub fills_gaps: bool,
    /// Whether the logs have whole records, of which one may have lost to its base row.
    pub may_hide_loser: bool,
}

impl Layers {
    pub fn matter(self) -> bool {
        self.is_partial || self.fills_gaps
    }
}

/// What a log gets of a write's updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogForm {
    Whole,
    Partial,
    /// They are merged into a new base file.
    None,
}

/// M6. Logs merge among themselves before they meet the base row, so a logged loser would show through the next record
/// in place of that row. `is_late` says whether an update loses to its row.
pub fn log_form(layers: Layers, is_late: bool) -> LogForm {
    match layers.is_partial {
        _ if is_late && layers.matter() => LogForm::None,
        true if layers.may_hide_loser => LogForm::None,
        true => LogForm::Partial,
        false => LogForm::Whole,
    }
}
