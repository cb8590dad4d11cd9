//! Lays a table out instant by instant, and asks the model what it holds.

use bytes::Bytes;
use drawstring_model::Time;
use drawstring_model::stored::{Reader, Table};

use crate::conform::generate::{assemble, expect::row_of};
use crate::conform::store::{encode, instant_time};
use crate::conform::trace::{
    Action, Allowed, Class, Feature, File, FileState, Image, Instant, InstantKind, InstantState, Query, Row, Setup,
    Step, Stored, Trace,
};
use crate::{Lifter, time_of};

/// A base file. Each row is a key and the time of its write; ordering values are all alike.
pub(super) fn base(group: u32, rows: &[(&str, i64)]) -> File {
    let rows = rows.iter().map(|(key, written)| Row(String::new(), (*key).into(), Some(2), Some(*written)));
    File { group, rows: rows.collect(), ..File::default() }
}

pub(super) fn log(group: u32, rows: &[(&str, i64)]) -> File {
    File { log: true, ..base(group, rows) }
}

/// A log whose one record has a lower ordering value than any other.
pub(super) fn late_log(group: u32, key: &str, written: i64) -> File {
    File { rows: vec![Row(String::new(), key.into(), Some(1), Some(written))], ..log(group, &[]) }
}

pub(super) fn plain_delete(group: u32, key: &str) -> File {
    File { rows: vec![Row(String::new(), key.into(), None, None)], ..log(group, &[]) }
}

pub(super) struct Story {
    setup: Setup,
    stored: Stored,
    limit: Option<&'static str>,
}

pub(super) fn story(setup: Setup) -> Story {
    Story { setup, stored: Stored { partition: "p".into(), ..Stored::default() }, limit: None }
}

impl Story {
    pub fn with(mut self, feature: Feature) -> Self {
        self.stored.features.insert(feature);
        self
    }

    pub fn in_partition(mut self, partition: &str) -> Self {
        self.stored.partition = partition.into();
        self
    }

    /// What a reader gets by listing is wrong, but within this limit of the protocol.
    pub fn at_limit(self, hazard: &'static str) -> Self {
        Self { limit: Some(hazard), ..self }
    }

    /// A file that no instant names.
    pub fn stray(mut self, t: Time, mut file: File) -> Self {
        file.rows.iter_mut().for_each(|row| row.0.clone_from(&self.stored.partition));
        if file.previous == 0 && (!file.log || self.stored.features.contains(&Feature::Version6)) {
            let is_base = |other: &&File| other.group == file.group && !other.log && other.t < t;
            file.previous = self.stored.files.iter().rfind(is_base).map_or(0, |base| base.t);
        }
        self.stored.files.push(File { t, ..file });
        self
    }

    /// It is pending without a completion time.
    pub fn instant(
        mut self,
        action: InstantKind,
        t: Time,
        c: Option<Time>,
        files: impl IntoIterator<Item = File>,
    ) -> Self {
        let first = self.stored.files.len();
        self = files.into_iter().fold(self, |story, file| story.stray(t, file));
        let wrote = (first..self.stored.files.len()).filter(|_| c.is_some()).collect();
        let state = if c.is_some() { InstantState::Completed } else { InstantState::Inflight };
        self.stored.timeline.push(Instant {
            t,
            action,
            state,
            c,
            wrote,
            names: vec![],
            replaced: vec![],
            target: None,
        });
        self
    }

    pub fn write(self, t: Time, c: Time, files: impl IntoIterator<Item = File>) -> Self {
        self.instant(InstantKind::Write, t, Some(c), files)
    }

    pub fn pending(self, t: Time, file: File) -> Self {
        self.instant(InstantKind::Write, t, None, [file])
    }

    /// Changes the instant that was added last.
    pub fn which(mut self, change: impl FnOnce(&mut Instant)) -> Self {
        self.stored.timeline.last_mut().map(change).expect("there is an instant");
        self
    }

    pub fn archived(self) -> Self {
        self.which(|instant| instant.state = InstantState::Archived)
    }

    pub fn named(self, name: &str, rules: &[&str], queries: &[Query]) -> Trace {
        let read = |query: &Query| Step { action: Action::Read { query: *query }, allowed: self.allowed(*query) };
        let store = Step { action: Action::Store(self.stored.clone()), allowed: Vec::new() };
        let steps = [store].into_iter().chain(queries.iter().map(read)).collect();
        assemble(format!("reader-{name}"), Class::Reader, self.setup, steps, rules.iter().copied())
    }

    /// The table as it was meant: with every file whole, and without the features that only change its bytes.
    fn meant(&self) -> Table {
        let mut stored = self.stored.clone();
        stored.features.retain(|feature| *feature == Feature::Version6);
        stored.files.iter_mut().for_each(|file| file.state = FileState::Whole);
        let files = encode(String::new(), self.setup, &stored).expect("a scenario is a table");
        let files: Vec<(String, Bytes)> = files.into_iter().map(|(path, bytes)| (path, bytes.into())).collect();
        Lifter::new(Some("val")).lift(files.iter().map(|(path, bytes)| (path, bytes)))
    }

    fn answer(&self, table: &Table, reader: Reader, query: Query) -> Vec<Row> {
        let sorted = |mut rows: Vec<&drawstring_model::Row>| -> Vec<Row> {
            rows.sort();
            rows.into_iter().map(row_of).map(|row| Row(self.stored.partition.clone(), row.1, row.2, row.3)).collect()
        };
        let as_of = |time: Option<Time>| {
            let time = time.and_then(|time| time_of(&instant_time(time))).unwrap_or(Time::MAX);
            sorted(table.rows(reader, time).expect("every file is whole").iter().collect())
        };
        let is_after = |row: &Row, since| {
            self.stored.timeline.iter().any(|write| row.3 == Some(write.t as i64) && write.c > Some(since))
        };
        let minus = |rows: Vec<Row>, others: Vec<Row>| rows.into_iter().filter(|row| !others.contains(row)).collect();
        match query {
            Query::Snapshot => as_of(None),
            Query::AsOf(time) => as_of(Some(time)),
            Query::ReadOptimized => {
                let slices = table.slices(reader, Time::MAX);
                sorted(slices.values().flat_map(|slice| table.base_rows(slice).expect("every file is whole")).collect())
            }
            Query::Incremental { since, until: None } => {
                as_of(None).into_iter().filter(|row| is_after(row, since)).collect()
            }
            // These hold where one write follows `since`.
            Query::Changes { since, image: Image::Before } => minus(as_of(Some(since)), as_of(None)),
            Query::Changes { since, image: Image::After } => minus(as_of(None), as_of(Some(since))),
            other => unreachable!("no scenario asks {other:?}"),
        }
    }

    fn allowed(&self, query: Query) -> Vec<Allowed> {
        let table = self.meant();
        let is_pending_by = |time| {
            let pending = table.timeline.earliest_pending_write();
            pending.is_some() && pending <= time_of(&instant_time(time))
        };
        if matches!(query, Query::AsOf(time) if is_pending_by(time)) {
            return vec![Allowed::default()];
        }
        let outcome = |reader| Allowed { rows: Some(self.answer(&table, reader, query)), ..Allowed::default() };
        let mut committed = self.stored.timeline.iter().flat_map(|instant| &instant.wrote);
        let may_fail = committed.any(|position| self.stored.files[*position].state != FileState::Whole);
        let limit = self.limit.map(|hazard| Allowed { limit: Some(hazard.into()), ..outcome(Reader::Listing) });
        [outcome(Reader::Named)].into_iter().chain(may_fail.then(Allowed::default)).chain(limit).collect()
    }
}
