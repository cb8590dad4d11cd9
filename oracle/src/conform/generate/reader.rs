//! Reader traces: states that a walk through the protocol's state graph ends in.

use std::collections::BTreeSet;

use drawstring_model::meaning::{Control, Expected, MergeMode, Moment, Query, TableType};
use drawstring_model::merge::Version;
use drawstring_model::stored::{self, Action as Kind, Block, Content, Name, Reader, State, Table};
use drawstring_model::{self as model, Time, Value};
use drawstring_search::{Scope, Service, Visit, Write, walk};
use fastrand::Rng;

use super::{one_in, pick};
use crate::conform::trace::{
    Action, Allowed, File, FileState, Instant, InstantKind, InstantState, Row, Setup, Step, Stored,
};

#[derive(Clone, Debug)]
pub(super) struct Walk {
    scope: Scope,
    choices: Vec<u16>,
    partition: &'static str,
    /// Whether the files of pending instants are cut short, and the last archival too.
    is_torn: bool,
    /// Whether a committed log that the snapshot needs is cut short.
    is_damaged: bool,
    /// Picks the query after the snapshot, if there is to be one.
    query_seed: Option<u64>,
}

impl Walk {
    pub fn random(setup: Setup, rng: &mut Rng) -> Self {
        use {Service::*, Write::*};
        let mut services = vec![Clean, Archival, Archival];
        if setup.table_type == TableType::MergeOnRead {
            services.extend([Compaction, Compaction, Compaction, LogCompaction]);
        }
        if setup.control == Control::Optimistic {
            services.push(Clustering);
        }
        let mut services: Vec<Service> = (0..rng.u8(..4)).map(|_| pick(rng, &services)).collect();
        if one_in(rng, 12) {
            services = vec![Savepoint, Restore];
        }
        let mut writes = vec![UpsertFirst, UpsertFirst, UpsertSecond, UpsertSecond, LateUpsertFirst, DeleteFirst];
        writes.push(pick(rng, &[FillWithSecond, StaleDeleteFirst, OrderedDeleteFirst, OverwriteWithSecond]));
        // The bucket of the second key starts without a file, so its first log can be one that fails.
        if setup.control == Control::NonBlocking && one_in(rng, 3) {
            writes = vec![UpsertSecond];
        }
        let scope = Scope::new(setup.config(), rng.u8(2..6), &writes, &services, rng.u8(..3));
        Self {
            scope,
            choices: (0..rng.u8(12..100)).map(|_| rng.u16(..)).collect(),
            partition: if one_in(rng, 15) { "09:30" } else { "p" },
            is_torn: rng.bool(),
            is_damaged: one_in(rng, 25),
            query_seed: (!one_in(rng, 3)).then(|| rng.u64(..)),
        }
    }

    pub fn smaller(&self) -> Vec<Self> {
        let with = |choices: &[u16]| Self { choices: choices.into(), ..self.clone() };
        let simpler = [
            self.query_seed.map(|_| Self { query_seed: None, ..self.clone() }),
            self.is_torn.then(|| Self { is_torn: false, ..self.clone() }),
        ];
        simpler
            .into_iter()
            .flatten()
            .chain((0..self.choices.len()).map(|length| with(&self.choices[..length])))
            .collect()
    }

    pub fn steps(&self) -> (Vec<Step>, BTreeSet<&'static str>) {
        // Half-way through a restore a table has no defined answers.
        let mut visits = (0..=self.choices.len()).rev().map(|length| walk(&self.scope, &self.choices[..length]));
        let visit =
            visits.find(|visit| visit.table.timeline.restoring_to().is_none()).expect("the first state will do");
        assert_eq!(visit.violations, [], "the protocol broke the model on {self:?}");
        let stored = self.stored(&visit.table);
        let queries: Vec<Query> = [Query::Snapshot].into_iter().chain(self.second_query(&visit.table)).collect();
        let rules = rules(&visit.table, &stored, &queries);
        let reads = queries.into_iter().filter_map(|query| self.read(&visit, query));
        ([Step { action: Action::Store(stored), allowed: Vec::new() }].into_iter().chain(reads).collect(), rules)
    }

    fn damaged_log<'a>(&self, table: &'a Table) -> Option<&'a Name> {
        table
            .slices(Reader::Named, Time::MAX)
            .values()
            .find_map(|slice| slice.logs.last().copied())
            .filter(|_| self.is_damaged)
    }

    fn second_query(&self, table: &Table) -> Option<Query> {
        let rng = &mut Rng::with_seed(self.query_seed.filter(|_| !self.is_damaged)?);
        let requested: Vec<Time> =
            table.timeline.iter().filter(|i| i.action.is_commit()).map(|i| i.requested).collect();
        let completed: Vec<Time> = table.timeline.commits().filter_map(stored::Instant::completed).collect();
        let (one, other) = (pick(rng, &completed), pick(rng, &completed));
        Some(match rng.u8(..5) {
            0 if table.config.table_type == TableType::MergeOnRead => Query::ReadOptimized,
            ..=2 => Query::AsOf(pick(rng, &requested)),
            _ => Query::Incremental { since: one.min(other), until: (one != other).then_some(one.max(other)) },
        })
    }

    fn read(&self, visit: &Visit, query: Query) -> Option<Step> {
        let timeline = &visit.table.timeline;
        let is_cleaning = query != Query::Snapshot && timeline.of(Kind::Clean).any(stored::Instant::is_pending);
        let moment = Moment { pending_write: timeline.earliest_pending_write(), is_cleaning, ..Moment::LATEST };
        let Expected { answer, may_be_cleaned, open } = visit.history.answer(query, moment);
        let outcome = |rows: &Vec<model::Row>| {
            let mut rows: Vec<Row> = rows.iter().map(|row| self.row(row)).collect();
            rows.sort();
            Allowed { rows: Some(rows), ..Allowed::default() }
        };
        let mut allowed: Vec<Allowed> = answer.iter().map(outcome).collect();
        allowed.extend(
            (answer.is_err() || may_be_cleaned || self.damaged_log(&visit.table).is_some()).then(Allowed::default),
        );
        // With every rule on, only a file that landed after its rollback can mislead a reader that lists.
        let as_of = if let Query::AsOf(time) = query { time } else { Time::MAX };
        let [named, listed] = [Reader::Named, Reader::Listing].map(|reader| visit.table.rows(reader, as_of));
        if let (Ok(_), Ok(rows)) = (&answer, &listed)
            && listed != named
        {
            matches!(query, Query::Snapshot | Query::AsOf(_)).then_some(())?;
            allowed.push(Allowed { limit: Some("orphan-outlives-rollback".into()), ..outcome(rows) });
        }
        open.is_empty().then_some(Step { action: Action::Read { query: query.into() }, allowed })
    }

    fn row(&self, row: &model::Row) -> Row {
        Row(self.partition.into(), row.id.key.to_string(), ordering(&row.ordering), Some(row.written as i64))
    }

    fn stored(&self, table: &Table) -> Stored {
        let written = || table.timeline.iter().flat_map(|instant| &instant.detail.written);
        let mentioned = written().map(|file| &file.name).chain(table.timeline.iter().flat_map(stored::Instant::files));
        let mut names: Vec<&Name> = table.files.keys().chain(mentioned).collect::<BTreeSet<_>>().into_iter().collect();
        names.sort_by_key(|name| name.time);
        let position = |name: &Name| names.iter().position(|known| *known == name);
        // Groups are numbered by their first file.
        let number =
            |group: &stored::Group| names.iter().position(|name| name.group == *group).map(|first| first as u32);
        let file = |name: &&Name| {
            let is_pending = table.timeline.get(name.time).is_some_and(stored::Instant::is_pending);
            let mut file = File {
                group: number(&name.group).unwrap_or(0),
                t: name.time,
                log: name.is_log(),
                attempt: if let Value::Int(attempt) = name.path { attempt as u32 } else { 0 },
                previous: written().find(|file| file.name == **name).map_or(0, |file| file.previous),
                state: if (self.is_torn && is_pending) || self.damaged_log(table) == Some(name) {
                    FileState::Torn
                } else {
                    FileState::Whole
                },
                ..File::default()
            };
            self.fill(&mut file, table.files.get(name).map(|file| file.content.as_ref()));
            file
        };
        let last_archived = table.timeline.iter().rfind(|instant| instant.is_archived).map(|instant| instant.requested);
        let instant = |instant: &stored::Instant| Instant {
            t: instant.requested,
            action: kind(instant.action),
            state: match instant.state {
                _ if self.is_torn && instant.is_archived && last_archived == Some(instant.requested) => {
                    InstantState::HalfArchived
                }
                _ if instant.is_archived => InstantState::Archived,
                State::Requested => InstantState::Requested,
                State::Inflight => InstantState::Inflight,
                State::Completed(_) => InstantState::Completed,
            },
            c: instant.completed(),
            wrote: instant.detail.written.iter().filter_map(|file| position(&file.name)).collect(),
            names: instant.files().iter().filter_map(position).collect(),
            replaced: instant.detail.replaced.iter().filter_map(number).collect(),
            target: instant.detail.target,
        };
        let (timeline, files) = (table.timeline.iter().map(instant).collect(), names.iter().map(file).collect());
        Stored { partition: self.partition.into(), features: BTreeSet::new(), timeline, files }
    }

    fn fill(&self, file: &mut File, content: Option<&Content>) {
        match content {
            Some(Content::Rows(rows)) => file.rows = rows.iter().map(|row| self.row(row)).collect(),
            Some(Content::Blocks(blocks)) => {
                let [Block::Records { supersedes, records, .. }] = blocks.as_slice() else { return };
                let record = |(id, version): &(model::RowId, Version)| match version {
                    Version::Live(row) => self.row(row),
                    Version::Tombstone(at) => {
                        Row(self.partition.into(), id.key.to_string(), at.as_ref().and_then(ordering), None)
                    }
                };
                (file.supersedes, file.rows) = (supersedes.clone(), records.iter().map(record).collect());
            }
            _ => file.state = FileState::Deleted,
        }
    }
}

/// Hudi takes the int 0 for "no ordering value", so the model's values move up.
fn ordering(value: &Value) -> Option<i64> {
    if let Value::Int(value) = value { Some(value + 1) } else { None }
}

fn kind(action: Kind) -> InstantKind {
    match action {
        Kind::Write | Kind::Indexing => InstantKind::Write,
        Kind::Compaction => InstantKind::Compaction,
        Kind::LogCompaction => InstantKind::LogCompaction,
        Kind::Clustering => InstantKind::Clustering,
        Kind::Clean => InstantKind::Clean,
        Kind::Rollback => InstantKind::Rollback,
        Kind::Restore => InstantKind::Restore,
        Kind::Savepoint => InstantKind::Savepoint,
    }
}

/// The rules that a reader must follow to get this table right.
fn rules(table: &Table, stored: &Stored, queries: &[Query]) -> BTreeSet<&'static str> {
    let (timeline, slices) = (&table.timeline, table.slices(Reader::Named, Time::MAX));
    let is_uncommitted = |name: &Name| timeline.get(name.time).is_none_or(stored::Instant::is_pending);
    let any_slice = |test: &dyn Fn(&stored::Slice) -> bool| slices.values().any(test);
    let merges = any_slice(&|slice| slice.files().count() > 1);
    let has_archive = timeline.iter().any(|instant| instant.is_archived);
    let has_replace = timeline.commits().any(|commit| !commit.detail.replaced.is_empty());
    let first_files = || {
        slices.iter().filter(|(_, s)| s.base.is_none()).flat_map(|(g, _)| table.files.keys().find(|n| n.group == **g))
    };
    let is_retried = |rollback: &stored::Instant| {
        rollback.detail.target.and_then(|t| timeline.get(t)).is_some_and(|i| i.action.has_plan())
    };
    let query_rule = |query: &Query| match query {
        Query::Snapshot => "Q1",
        Query::AsOf(_) => "Q2",
        Query::ReadOptimized => "Q3",
        Query::Incremental { .. } => "Q4",
    };
    let features = [
        ("T3", timeline.pending().next().is_some()),
        ("F1", table.files.keys().any(is_uncommitted)),
        ("F2", any_slice(&|slice| slice.base.is_some_and(|base| slice.logs.iter().any(|log| log.time < base.time)))),
        ("F3", timeline.of(Kind::Compaction).any(stored::Instant::is_pending)),
        ("F4", has_replace),
        ("F5", first_files().any(is_uncommitted)),
        ("F6", stored.files.iter().any(|file| file.state == FileState::Torn)),
        ("F7", has_archive),
        ("F8", stored.partition != "p"),
        ("M1", merges && table.config.merge_mode == MergeMode::EventTime),
        ("M2", merges && table.config.merge_mode == MergeMode::CommitTime),
        ("M3", stored.files.iter().flat_map(|file| &file.rows).any(|row| row.3.is_none())),
        ("M4", any_slice(&|slice| !slice.logs.is_sorted_by_key(|log| table.log_place(log)))),
        (
            "R3",
            timeline.of(Kind::Rollback).any(stored::Instant::is_pending)
                || table.files.keys().any(|n| timeline.get(n.time).is_none()),
        ),
        ("R4", timeline.of(Kind::Rollback).any(is_retried)),
        ("S1", timeline.of(Kind::LogCompaction).next().is_some()),
        ("S2", timeline.of(Kind::Clean).any(|clean| !clean.files().is_empty())),
        ("S3", has_archive && timeline.pending().any(|instant| instant.action.is_commit())),
        ("S4", has_archive && has_replace),
        ("S5", timeline.of(Kind::Restore).next().is_some()),
    ];
    features
        .into_iter()
        .filter(|(_, applies)| *applies)
        .map(|(rule, _)| rule)
        .chain(queries.iter().map(query_rule))
        .collect()
}
