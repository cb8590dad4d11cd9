//! Judging every cell of a result. The model says which rows there are, and a row's value which cells it was given.

use std::collections::BTreeMap;

use drawstring::env::join;
use drawstring::format::schema::{COMMIT_SEQNO, COMMIT_TIME, FILE_NAME, PARTITION_PATH, RECORD_KEY};
use drawstring_model::meaning::{Moment, Query, Refusal, RowChange};
use drawstring_model::stored::Content;
use drawstring_model::{Invariant, Row, Time, Value, Violation};

use super::reads::candidates;
use super::{Call, Judge};
use crate::client::Reading;
use crate::rows::{Cell, Cells, Shifted, show};
use crate::run::Going;
use crate::schedule::{Question, Write, WriteKind};

const META_COLUMNS: [&str; 5] = [COMMIT_TIME, COMMIT_SEQNO, RECORD_KEY, PARTITION_PATH, FILE_NAME];
const CHANGED_AT: &str = "ts_ms";

/// An answer that would be right, and whether to be refused as cleaned would be too.
type Wanted = (Result<Vec<Cells>, Refusal>, bool);

/// By value and write, since a file that is ingested again after a restore gives its values a second time.
type Shifts = BTreeMap<(u32, Time), Shifted>;

fn text(value: impl ToString) -> Cell {
    Cell::Text(value.to_string())
}

fn are_among(some: &[Cells], mut all: Vec<Cells>) -> bool {
    some.iter().all(|row| all.iter().position(|other| other == row).map(|at| all.swap_remove(at)).is_some())
}

impl Judge {
    /// Their requested times, in the order of their completion.
    pub(super) fn standing_writes(&self, moment: Moment) -> Vec<Time> {
        let standing = self.history.committed(moment.completed);
        let writes = self.history.events().filter(|event| event.is_write() && standing.contains(&event.requested));
        writes.map(|event| event.requested).collect()
    }

    /// Sorted.
    pub(super) fn model_rows(&self, rows: &[Cells]) -> Vec<Row> {
        self.stamped(rows.iter().map(|cells| self.shape.model_row(cells)).collect())
    }

    /// Sorts rows. Under virtual keys they have no commit time, and get that of the write which was given them.
    pub(super) fn stamped(&self, mut rows: Vec<Row>) -> Vec<Row> {
        for row in rows.iter_mut().filter(|_| !self.shape.has_meta_columns) {
            let has_row = |time: &Time| {
                let write = self.attempts.get(time).map(|attempt| &attempt.write).filter(|it| it.kind.has_rows());
                write.is_some_and(|write| write.rows.iter().any(|input| row.payload == i64::from(input.value).into()))
            };
            let writes = self.history.events().filter(|event| event.is_write());
            row.written = writes.map(|event| event.requested).find(has_row).unwrap_or(0);
        }
        rows.sort();
        rows
    }

    /// The requested times of the shifts of columns that stand at `moment`.
    pub(super) fn standing_shifts(&self, moment: Moment) -> impl Iterator<Item = Time> {
        self.standing_writes(moment).into_iter().filter(|requested| !self.attempts.contains_key(requested))
    }

    /// For the value of each row, how the columns that `query` has at `moment` have shifted since it was written.
    fn shifts(&self, query: Query, moment: Moment) -> Shifts {
        if !self.setup.content.has_shifting_columns {
            return Shifts::new();
        }
        let times = Vec::from_iter(self.standing_shifts(moment));
        let as_of = |(start, passed): (Shifted, usize), last: Time| {
            start.by(times[passed..].iter().filter(|time| **time <= last).count())
        };
        let (mut written, mut passed) = (BTreeMap::new(), 0);
        for requested in self.standing_writes(moment) {
            match self.attempts.get(&requested).map(|attempt| &attempt.write) {
                Some(Write { kind: WriteKind::Reinstate { to, .. }, .. }) => {
                    let later = times[..passed].iter().filter(|time| *time > to).count();
                    let reinstated = |then| self.setup.content.reinstated(then, passed - later, later);
                    let returning = written.iter().filter(|((_, time), _)| time <= to);
                    let again = returning.map(|(&(value, _), &it)| ((value, requested), as_of(it, *to)));
                    written.extend(Vec::from_iter(again.map(|(key, then)| (key, (reinstated(then), passed)))));
                }
                Some(write) if write.kind.has_rows() => {
                    written.extend(write.rows.iter().map(|row| ((row.value, requested), (Shifted::default(), passed))));
                }
                Some(_) => {}
                None => passed += 1,
            }
        }
        let last = if let Query::AsOf(time) = query { time } else { Time::MAX };
        written.into_iter().map(|(key, it)| (key, as_of(it, last))).collect()
    }

    /// The data columns that a row must have. A schedule that is written out may give several rows one value.
    fn data_of(&self, row: &Row, shifts: &Shifts) -> impl Iterator<Item = Cells> {
        let value = if let Value::Int(value) = row.payload { u32::try_from(value).ok() } else { None };
        let given = move |value: u32| {
            let inputs = self.inputs.get(&value).into_iter().flatten();
            inputs.map(|(input, evolution)| self.shape.stored(input, *evolution, &row.id.partition))
        };
        let fill = move |cells| self.shape.merging.fill(cells, &row.fillable, |value| given(value).next());
        let givers = |last: Time| value.into_iter().flat_map(move |value| shifts.range((value, 0)..=(value, last)));
        // A row that was read under virtual keys has no commit time.
        let mut counts = match givers(row.written).next_back() {
            Some((_, count)) => vec![*count],
            None => givers(Time::MAX).map(|(_, count)| *count).collect(),
        };
        counts.resize(counts.len().max(1), Shifted::default());
        let shifted =
            move |cells: Cells| Vec::from_iter(counts.iter().map(|it| self.shape.content.shifted(cells.clone(), *it)));
        value.into_iter().flat_map(given).map(fill).flat_map(shifted)
    }

    /// For whole rows, which the model has accepted.
    pub(super) fn check_cells(&mut self, rows: &[Cells], query: Query, moments: &[Moment]) -> Going {
        let mut shifts: Vec<_> = moments.iter().map(|moment| self.shifts(query, *moment)).collect();
        shifts.dedup();
        let faults: Option<Vec<_>> = shifts.iter().map(|shifts| self.wrong_cell(rows, shifts)).collect();
        faults.and_then(|mut all| all.pop()).map_or(Ok(()), |violation| self.fail(violation, self.stray))
    }

    fn wrong_cell(&self, rows: &[Cells], shifts: &Shifts) -> Option<Violation> {
        let mut numbered = BTreeMap::new();
        let mut fault = |cells: &Cells| {
            let (row, mut data) = (self.shape.model_row(cells), cells.clone());
            let [time, number, _, _, file] = META_COLUMNS.map(|name| match data.remove(name) {
                Some(Cell::Text(text)) => text,
                _ => String::new(),
            });
            if !self.data_of(&row, shifts).any(|written| written == data) {
                let written = self.data_of(&row, shifts).next().unwrap_or_default();
                let has_lost_column = written.keys().any(|name| !data.contains_key(name));
                let broken = if has_lost_column { Invariant::Durable } else { Invariant::Model };
                return Some(broken.broken(format!(
                    "{} was read as {}, but written as {}",
                    row.id,
                    show(&data),
                    show(&written)
                )));
            }
            if !self.shape.has_meta_columns {
                return None;
            }
            // The copies of a repeated key share the number of the record that wrote to them, or that blended with them.
            let origin = (row.id.clone(), (!self.shape.merging.blends()).then(|| row.payload.clone()));
            let is_shared = numbered.insert(number.clone(), origin.clone()).is_some_and(|it| it != origin);
            if is_shared || !number.starts_with(&format!("{time}_")) {
                return Some(
                    Invariant::Model.broken(format!("{row} has the sequence number {number:?}, which is not its own")),
                );
            }
            (!self.may_lie_in(&row, &file))
                .then(|| Invariant::Model.broken(format!("{row} is said to lie in {file:?}, but does not")))
        };
        rows.iter().find_map(&mut fault)
    }

    /// A row of a base file names that, and a row of a log its file group.
    fn may_lie_in(&self, row: &Row, file_name: &str) -> bool {
        let path = Value::from(join(&row.id.partition.to_string(), file_name));
        self.table.files.iter().chain(&self.deleted).any(|(name, file)| match file.content.as_ref() {
            Content::Rows(rows) => name.path == path && rows.iter().any(|stored| stored.payload == row.payload),
            _ => name.group.partition == row.id.partition && name.group.id == file_name.into(),
        })
    }

    pub(super) fn check_question(&mut self, call: &Call, question: &Question, query: Query, got: &Reading) -> Going {
        let condition = question.filter.as_ref().map(|filter| self.shape.condition(filter));
        let asked = |mut rows: Vec<Cells>| {
            rows.retain(|row| condition.as_ref().is_none_or(|condition| condition.passes(row)));
            let is_asked = |name: &str| match question.columns.as_slice() {
                [] => !question.counts && !META_COLUMNS.contains(&name),
                names => !question.counts && names.iter().any(|asked| asked == name),
            };
            rows.iter_mut().for_each(|row| row.retain(|name, _| is_asked(name)));
            self.comparable(rows, question)
        };
        let observed = got.rows.clone().map(|rows| self.comparable(rows, question));
        let wanted = || candidates(&call.moments).flat_map(|moment| self.wanted(call, question, query, moment));
        let allows = |(rows, may_be_cleaned): Wanted| match (rows.map(asked), &observed, question.limit) {
            (_, Err(Refusal::Cleaned), _) if may_be_cleaned => true,
            (Ok(all), Ok(some), Some(limit)) => some.len() == all.len().min(limit.into()) && are_among(some, all),
            (right, ..) => right == observed,
        };
        let has_columns = got.names.is_empty() || question.columns.is_empty() || got.names == question.columns;
        if has_columns && wanted().any(allows) {
            return Ok(());
        }
        let tell = |answer: Result<Vec<Cells>, Refusal>| match answer {
            Ok(rows) if question.counts => format!("{} rows", rows.len()),
            Ok(rows) => format!("[{}]", rows.iter().map(show).collect::<Vec<_>>().join(", ")),
            Err(refusal) => format!("the error {refusal:?}"),
        };
        let right = wanted().next().map(|(rows, _)| tell(rows.map(asked))).unwrap_or_default();
        let filter = condition.map(|condition| format!(" where {condition}")).unwrap_or_default();
        let detail = format!("{query:?}{filter} gave {} in the columns {:?}, not {right}", tell(observed), got.names);
        self.fail(Invariant::Model.broken(detail), self.stray)
    }

    /// Rows come in no order, but the changes of one commit come before those of the next. Which copy of a repeated key
    /// became which is not defined.
    fn comparable(&self, mut rows: Vec<Cells>, question: &Question) -> Vec<Cells> {
        if question.of_changes && self.has_repeats {
            let only = |row: &Cells, side: &str| {
                let cells = [CHANGED_AT, side].map(|name| (name.to_owned(), Cell::at(row, name).clone()));
                row.contains_key(side).then(|| cells.into())
            };
            rows = rows.iter().flat_map(|row| [only(row, "before"), only(row, "after")]).flatten().collect();
        }
        rows.chunk_by_mut(|one, next| one.get(CHANGED_AT) == next.get(CHANGED_AT)).for_each(<[Cells]>::sort);
        rows
    }

    /// Every column of every row that a question is about.
    fn wanted(&self, call: &Call, question: &Question, query: Query, moment: Moment) -> Vec<Wanted> {
        let shifts = self.shifts(query, moment);
        let data = |row: &Row| self.data_of(row, &shifts).next().unwrap_or_default();
        if let (true, Query::Incremental { since, until }) = (question.of_changes, query) {
            let change = |RowChange { commit, before, after }| {
                let op = if before.is_none() {
                    "i"
                } else if after.is_none() {
                    "d"
                } else {
                    "u"
                };
                let images =
                    [("before", before), ("after", after)].map(|(side, row)| Some((side, Cell::Struct(data(&row?)))));
                let cells =
                    [("op", text(op)), (CHANGED_AT, text(commit))].into_iter().chain(images.into_iter().flatten());
                cells.map(|(name, cell)| (name.to_owned(), cell)).collect()
            };
            let changes = self.history.changes(since, until, moment).into_iter().map(change).collect();
            let was_undone = self.history.restores_across(since, moment).next().is_some();
            return vec![(Ok(changes), was_undone || self.history.may_have_cleaned_changes(since, moment))];
        }
        let whole = |row: &Row| {
            let meta = [
                (COMMIT_TIME, text(row.written)),
                (RECORD_KEY, text(&row.id.key)),
                (PARTITION_PATH, text(&row.id.partition)),
            ];
            data(row).into_iter().chain(meta.map(|(name, cell)| (name.to_owned(), cell))).collect()
        };
        let expected = self.expected(call, query, moment).into_iter();
        expected.map(|it| (it.answer.map(|rows| rows.iter().map(whole).collect()), it.may_be_cleaned)).collect()
    }
}
