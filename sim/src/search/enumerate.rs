//! Every interleaving of two operations of the real engine.
//!
//! The search is depth first, and replays a run from its start to reach a branch. Two interleavings that leave the same
//! storage, clock and lock, and have shown each process the same things, have the same futures, so only one goes on.
//! Where two requests commute, only one of their orders is run.

use std::collections::HashMap;

use drawstring_model::meaning::{MergeMode, TableType};

use crate::Executor;
use crate::Rule;
use crate::run::{Fidelity, Going, Record, Run, Stop, Tally};
use crate::schedule::{InputRow, Operation, Read, Service, Setup, Step, Write, WriteKind};
use crate::world::{Lane, Request};

/// Two operations that start together on a prepared table.
#[derive(Clone, Debug)]
pub struct Enumeration {
    pub name: &'static str,
    setup: Setup,
    /// Run one after another by the first actor.
    before: Vec<Operation>,
    pair: [Operation; 2],
}

/// What an enumeration covered.
#[derive(Debug, Default)]
pub struct Coverage {
    pub states: usize,
    /// The number of paths through those states.
    pub interleavings: u128,
    pub tally: Tally,
    pub failure: Option<Record>,
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

#[derive(Default)]
struct Search {
    /// Where each actor's next action leads from each state.
    edges: HashMap<u64, [Option<Edge>; 2]>,
    /// The choices that lead to each branch not taken yet.
    branches: Vec<Vec<usize>>,
    root: u64,
}

#[derive(Clone, Copy)]
enum Edge {
    To(u64),
    /// An action of the left actor that commutes with the right one's action out of this earlier state.
    AsFrom(u64),
}

impl Enumeration {
    /// The pairs that the command line enumerates.
    pub fn standard() -> Vec<Self> {
        let write = |kind, key, value| {
            let row = InputRow { key, partition: 0, ordering: 0, value, deleted: false };
            Operation::Write(Write::new(kind, vec![row]))
        };
        let (upsert, service) = (|key, value| write(WriteKind::Upsert, key, value), Operation::Service);
        let (copied, merged) = (TableType::CopyOnWrite, TableType::MergeOnRead);
        let scene = |name, table_type, before: &[Operation], pair| {
            let setup = Setup { table_type, merge_mode: MergeMode::CommitTime, ..Setup::plain(&["left", "right"]) };
            Self { name, setup, before: before.to_vec(), pair }
        };
        let planned = [upsert(0, 1), upsert(0, 2), service(Service::ScheduleCompaction)];
        let twice = &planned[..2];
        vec![
            scene("update against update", copied, &twice[..1], [upsert(0, 8), upsert(0, 9)]),
            scene("insert against insert", copied, &[], [upsert(0, 8), upsert(0, 9)]),
            scene("update against overwrite", copied, &twice[..1], [upsert(0, 8), write(WriteKind::Overwrite, 1, 9)]),
            scene("update against read", merged, twice, [upsert(0, 8), Operation::Read(Read::Snapshot)]),
            scene(
                "update against compaction plan",
                merged,
                twice,
                [upsert(0, 8), service(Service::ScheduleCompaction)],
            ),
            scene("update against compaction", merged, &planned, [upsert(0, 8), service(Service::RunCompaction)]),
            scene("compaction run twice", merged, &planned, [Service::RunCompaction; 2].map(service)),
        ]
    }

    /// Explores until every interleaving is covered or one fails.
    pub fn run(&self, executor: Executor, without: &[Rule]) -> Coverage {
        let (mut search, mut coverage) =
            (Search { branches: vec![Vec::new()], ..Search::default() }, Coverage::default());
        while let Some(choices) = search.branches.pop().filter(|_| coverage.failure.is_none()) {
            let record = Run::play(executor, &self.setup, without, async |run| {
                self.prepare(run).await?;
                search.explore(run, choices).await
            });
            coverage.tally += &record.tally;
            coverage.failure = record.failure().is_some().then_some(record);
        }
        Coverage {
            states: search.edges.len(),
            interleavings: search.paths(search.root, &mut HashMap::new()),
            ..coverage
        }
    }

    async fn prepare(&self, run: &mut Run) -> Going {
        let actor = &self.setup.actors[0].name;
        let step = |operation: &Operation| Step::Run {
            actor: actor.clone(),
            start: Some(operation.clone()),
            through: None,
            fault: None,
        };
        run.follow(&self.before.iter().map(step).collect::<Vec<_>>(), Fidelity::Exact).await?;
        run.keep_fingerprint();
        for (actor, operation) in self.pair.iter().enumerate() {
            run.start(actor, operation.clone()).await?;
        }
        Ok(())
    }
}

impl Search {
    /// Makes `choices`, then goes on with the right actor where it can move, noting each alternative.
    async fn explore(&mut self, run: &mut Run, mut choices: Vec<usize>) -> Going {
        let Some((&last, known)) = choices.split_last() else {
            self.root = run.fingerprint();
            return self.descend(run, self.root, &mut choices).await;
        };
        for actor in known {
            run.step(*actor, Lane::Main, None).await?;
        }
        let state = self.follow_edge(run, run.fingerprint(), last).await?;
        self.descend(run, state, &mut choices).await
    }

    async fn descend(&mut self, run: &mut Run, mut state: u64, choices: &mut Vec<usize>) -> Going {
        let mut inferred = None;
        loop {
            if self.edges.contains_key(&state) {
                return Err(Stop::Seen);
            }
            self.edges.insert(state, [inferred, None]);
            let [left, right] = [LEFT, RIGHT].map(|actor| run.peek(actor, Lane::Main, Request::clone));
            let (mover, commutes) = match (left, right) {
                (None, None) => return Ok(()),
                (Some(_), None) => (LEFT, false),
                (None, Some(_)) => (RIGHT, false),
                (Some(left), Some(right)) => {
                    self.branches.extend(inferred.is_none().then(|| [choices.as_slice(), &[LEFT]].concat()));
                    (RIGHT, commute(&left, &right))
                }
            };
            inferred = commutes.then_some(Edge::AsFrom(state));
            choices.push(mover);
            state = self.follow_edge(run, state, mover).await?;
        }
    }

    async fn follow_edge(&mut self, run: &mut Run, from: u64, actor: usize) -> Going<u64> {
        run.step(actor, Lane::Main, None).await?;
        let to = run.fingerprint();
        self.edges.entry(from).or_default()[actor] = Some(Edge::To(to));
        Ok(to)
    }

    fn successor(&self, from: u64, actor: usize) -> Option<u64> {
        match self.edges.get(&from)?[actor]? {
            Edge::To(state) => Some(state),
            Edge::AsFrom(earlier) => self.successor(self.successor(earlier, LEFT)?, RIGHT),
        }
    }

    fn paths(&self, from: u64, known: &mut HashMap<u64, u128>) -> u128 {
        if let Some(paths) = known.get(&from) {
            return *paths;
        }
        let next = [LEFT, RIGHT].into_iter().filter_map(|actor| self.successor(from, actor));
        let paths = next.map(|state| self.paths(state, known)).fold(0, u128::saturating_add).max(1);
        known.insert(from, paths);
        paths
    }
}

/// Whether both orders of two requests give the same replies and leave the same world.
fn commute(a: &Request, b: &Request) -> bool {
    let disturbs = |one: &Request, other: &Request| match (one, other) {
        // It moves the clock, which anyone may read.
        (Request::Sleep { .. }, _) => true,
        (Request::Lock { .. } | Request::Unlock, Request::Lock { .. } | Request::Unlock) => true,
        (Request::Put { path, .. } | Request::Delete { path }, _) => {
            other.path().is_some_and(|it| path.starts_with(it))
        }
        _ => false,
    };
    !disturbs(a, b) && !disturbs(b, a)
}
