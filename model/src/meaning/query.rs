//! What each query must answer.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cells::Effect;
use super::event::{Change, Control, Event, TableType};
use super::history::History;
use crate::{Row, RowId, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Snapshot,
    /// The table without the instants requested after this time.
    AsOf(Time),
    /// Base files only.
    ReadOptimized,
    /// The rows last changed by writes with `since < completion time <= until`.
    Incremental {
        since: Time,
        until: Option<Time>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// A write requested at or before that time is pending, so the answer could still change.
    PendingWrite,
    /// Cleaning has taken files that the answer needs.
    Cleaned,
}

/// Rows in any order, or a named error.
pub type Answer = Result<Vec<Row>, Refusal>;

/// The timeline as a reader saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Moment {
    /// It saw the events that had completed by this time.
    pub completed: Time,
    /// The requested time of the earliest write that was pending. Services do not count.
    pub pending_write: Option<Time>,
    /// Whether a clean was under way at any point of the read.
    pub is_cleaning: bool,
}

impl Moment {
    /// Everything has completed and nothing is under way.
    pub const LATEST: Self = Self::at(Time::MAX);

    pub const fn at(completed: Time) -> Self {
        Self { completed, pending_write: None, is_cleaning: false }
    }
}

/// The answer to a query, with the little latitude that the format leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    /// Rows are sorted.
    pub answer: Answer,
    /// Whether [`Refusal::Cleaned`] is right too, depending on which files a clean happened to take.
    pub may_be_cleaned: bool,
    /// Keys about which nothing is said: duplicated ones, where the answer depends on which copy is in which file.
    pub open: BTreeSet<RowId>,
}

impl Expected {
    fn exactly(answer: Answer) -> Self {
        Self { answer, may_be_cleaned: false, open: BTreeSet::new() }
    }

    pub fn allows(&self, observed: &Answer) -> bool {
        match (observed, &self.answer) {
            (Err(Refusal::Cleaned), _) if self.may_be_cleaned => true,
            (Ok(rows), Ok(_)) => self.differences(rows) == (Vec::new(), Vec::new()),
            (observed, answer) => observed == answer,
        }
    }

    /// The rows that `observed` lacks, and those that it has too many.
    pub fn differences<'a>(&'a self, observed: &'a [Row]) -> (Vec<&'a Row>, Vec<&'a Row>) {
        let mut balance: BTreeMap<&Row, isize> = BTreeMap::new();
        self.answer.iter().flatten().for_each(|row| *balance.entry(row).or_default() -= 1);
        observed.iter().for_each(|row| *balance.entry(row).or_default() += 1);
        balance.retain(|row, count| *count != 0 && !self.open.contains(&row.id));
        let with_sign = |sign| balance.iter().filter(|(_, n)| n.signum() == sign).map(|(row, _)| *row).collect();
        (with_sign(-1), with_sign(1))
    }
}

impl History {
    pub fn answer(&self, query: Query, moment: Moment) -> Expected {
        let mut expected = match query {
            Query::Snapshot => Expected::exactly(Ok(self.snapshot_at(moment.completed))),
            Query::ReadOptimized => self.read_optimized(moment),
            Query::AsOf(time) => self.as_of(time, moment),
            Query::Incremental { since, until } => self.incremental(since, until, moment),
        };
        // A reader that is slower than the cleaner may fail, but may not lie.
        expected.may_be_cleaned |= moment.is_cleaning;
        expected
    }

    /// As [`answer`](Self::answer), for a reader that tells a follower when a restore has undone what it has read (Q6).
    pub fn answer_minding_restores(&self, query: Query, moment: Moment) -> Expected {
        let mut expected = self.answer(query, moment);
        let Query::Incremental { since, until } = query else { return expected };
        let until = until.unwrap_or(Time::MAX).min(moment.completed);
        if self.reinstates_across(since, until, &self.committed(moment.completed)) {
            expected.answer = Err(Refusal::Cleaned);
        }
        for (to, restore) in self.restores_across(since, moment) {
            // What it undid may only have been pending then.
            expected.may_be_cleaned = true;
            if self.committed(since).intersection(&self.committed(restore - 1)).any(|write| *write > to) {
                expected.answer = Err(Refusal::Cleaned);
            }
        }
        expected
    }

    /// The target and the time of each restore after `since` that went back to before it.
    pub fn restores_across(&self, since: Time, moment: Moment) -> impl Iterator<Item = (Time, Time)> {
        self.prefix(moment.completed).iter().filter_map(move |entry| match entry.event.change {
            Change::Restore { to } if to < since && since < entry.event.requested => Some((to, entry.event.completed)),
            _ => None,
        })
    }

    fn read_optimized(&self, moment: Moment) -> Expected {
        let cells = self.cells_at(moment.completed);
        let mut rows: Vec<Row> = cells.0.values().filter_map(|cell| cell.base.clone()).collect();
        rows.sort();
        Expected { open: self.duplicated(moment), ..Expected::exactly(Ok(rows)) }
    }

    fn as_of(&self, time: Time, moment: Moment) -> Expected {
        let boundaries = self.clean_boundaries(moment);
        // A restore that undoes the boundary puts its target in that place.
        let restored = |kept: Time, event: &Event| match event.change {
            Change::Restore { to } if event.requested > kept => kept.min(to),
            _ => kept,
        };
        let events = self.prefix(moment.completed).iter().map(|entry| &entry.event);
        let is_before_boundary =
            boundaries.last().copied().flatten().is_some_and(|last| time < events.fold(last, restored));
        let answer = if moment.pending_write.is_some_and(|pending| pending <= time) {
            Err(Refusal::PendingWrite)
        } else if is_before_boundary {
            Err(Refusal::Cleaned)
        } else {
            let cells = self.replay(self.prefix(moment.completed), |event| event.requested <= time);
            Ok(cells.rows(self.config().merge_mode))
        };
        let is_past = self.prefix(moment.completed).iter().any(|entry| entry.event.requested > time);
        let may_be_cleaned = boundaries.iter().any(|boundary| boundary.map_or(is_past, |boundary| time < boundary));
        Expected { may_be_cleaned, ..Expected::exactly(answer) }
    }

    fn incremental(&self, since: Time, until: Option<Time>, moment: Moment) -> Expected {
        let mode = self.config().merge_mode;
        let until = until.unwrap_or(Time::MAX).min(moment.completed);
        let events = || self.prefix(until).iter().map(|entry| &entry.event).filter(|event| event.completed > since);
        // A savepoint goes by the time of an older commit.
        let is_own_time = |event: &&Event| !matches!(event.change, Change::Savepoint { .. });
        let in_range: BTreeSet<Time> = events().filter(is_own_time).map(|event| event.requested).collect();
        let is_new = |row: &Row| in_range.contains(&row.written);
        let cells = self.replay(self.prefix(moment.completed), |event| event.completed <= until);
        let rows = cells.rows(mode).into_iter().filter(is_new).collect();
        // A boundary goes by requested time, so it does not spare the files that a compaction was still folding when
        // the range ended. Only a record that an older row could defeat or fill makes the answer depend on them.
        let blends = || self.events().any(Event::blends);
        let can_lose = mode.is_ordered() || blends() || self.config().control == Control::NonBlocking;
        let needs_older_logs = can_lose && cells.0.values().any(|cell| !cell.logs.is_empty());
        let is_unfinished = |event: &&Event| {
            needs_older_logs && matches!(event.change, Change::Compact { .. }) && event.completed > until
        };
        let unfinished = self.prefix(moment.completed).iter().map(|entry| &entry.event).filter(is_unfinished);
        let oldest_needed =
            in_range.first().map(|first| unfinished.map(|event| event.requested).fold(*first, Time::min));
        let is_cleaned = |boundary: &Option<Time>| oldest_needed.is_some_and(|t| boundary.is_none_or(|b| t < b));
        Expected {
            answer: Ok(rows),
            may_be_cleaned: self.clean_boundaries(moment).iter().any(is_cleaned),
            open: self.duplicated(moment),
        }
    }

    /// In the order of their plans, which is how readers find the last.
    pub(super) fn clean_boundaries(&self, moment: Moment) -> Vec<Option<Time>> {
        let boundary = |change: &Change| if let Change::Clean { boundary } = change { Some(*boundary) } else { None };
        let events = self.prefix(moment.completed).iter().map(|entry| &entry.event);
        let cleans: BTreeMap<_, _> = events.filter_map(|it| Some((it.requested, boundary(&it.change)?))).collect();
        cleans.into_values().collect()
    }

    /// The keys of a merge-on-read table that have had two copies at once, live or not.
    fn duplicated(&self, moment: Moment) -> BTreeSet<RowId> {
        let mut keys = BTreeSet::new();
        if self.config().table_type == TableType::MergeOnRead {
            for entry in self.prefix(moment.completed) {
                // Folding goes by key, so an insert that writes a base file seems to fold away the key's other copy.
                let folded = entry.resolved.effects.iter().filter(|(_, effect)| matches!(effect, Effect::Fold(_)));
                let copies: BTreeSet<_> = entry.after.0.keys().chain(folded.map(|(id, _)| id)).collect();
                let ids = || copies.iter().map(|id| &id.row);
                keys.extend(ids().zip(ids().skip(1)).filter(|(a, b)| a == b).map(|(id, _)| id.clone()));
            }
        }
        keys
    }
}
