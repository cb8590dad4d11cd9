//! Cutting a failing schedule down to the steps that matter.
//!
//! Each candidate is replayed loosely, and what is kept is the record of the steps really taken. So the result always
//! replays exactly.

use drawstring_model::meaning::MergeMode;

use crate::Executor;
use crate::check::Check;
use crate::run::{Fidelity, Record};
use crate::schedule::{Keys, Operation, Predicate, Question, Schedule, Step, Way, Write, WriteKind};

/// Bounds the work on a schedule that gives way only slowly.
const MOST_REPLAYS: u32 = 3000;

struct Shrinker {
    best: Record,
    check: Check,
    /// Whether the failure shows a wrong read, which it must then keep.
    shows_harm: bool,
    executor: Executor,
    replays: u32,
}

/// The smallest run found that fails `check`, as `record` does.
pub fn shrink(record: Record, check: Check, executor: Executor) -> Record {
    let shows_harm = record.shows_harm();
    let mut shrinker = Shrinker { best: record, check, shows_harm, executor, replays: 0 };
    loop {
        let before = size(&shrinker.best.schedule);
        shrinker.drop_operations();
        shrinker.drop_steps();
        shrinker.each_step(simpler_steps);
        shrinker.each_step(joined_steps);
        shrinker.simplify_setup();
        if size(&shrinker.best.schedule) == before {
            return shrinker.best;
        }
    }
}

/// Fewer steps first, then fewer stops at actions that nobody else can see, then less text.
fn size(schedule: &Schedule) -> (usize, usize, usize) {
    let is_obscure =
        |step: &&Step| matches!(step, Step::Run { through: Some(point), .. } if !point.action.is_visible());
    (schedule.steps.len(), schedule.steps.iter().filter(is_obscure).count(), schedule.to_json().len())
}

impl Shrinker {
    fn steps(&self) -> &[Step] {
        &self.best.schedule.steps
    }

    fn attempt(&mut self, edit: impl FnOnce(&mut Schedule)) -> bool {
        let mut candidate = self.best.schedule.clone();
        edit(&mut candidate);
        if candidate == self.best.schedule || candidate.steps.is_empty() || self.replays >= MOST_REPLAYS {
            return false;
        }
        self.replays += 1;
        // A run without steps failed to create its table, because an option went that another needs.
        let is_better = |record: &Record| {
            !record.schedule.steps.is_empty()
                && record.failure().map(|failure| failure.error) == self.best.failure().map(|failure| failure.error)
                && record.failure().is_some_and(|failure| failure.breaks(self.check))
                && (record.shows_harm() || !self.shows_harm)
                && size(&record.schedule) < size(&self.best.schedule)
        };
        let better = candidate.replay(self.executor, Fidelity::Loose).ok().filter(is_better);
        better.map(|record| self.best = record).is_some()
    }

    /// Drops each operation with all of its steps, the last first.
    fn drop_operations(&mut self) {
        for first in (0..self.steps().len()).rev() {
            if matches!(self.steps().get(first), Some(Step::Run { start: Some(_), .. })) {
                self.attempt(|schedule| {
                    for index in steps_of_operation(&schedule.steps, first).into_iter().rev() {
                        schedule.steps.remove(index);
                    }
                });
            }
        }
    }

    /// Keeps only the steps that begin operations within a stretch, for ever shorter stretches; then drops single steps.
    fn drop_steps(&mut self) {
        let mut length = self.steps().len();
        while length > 0 {
            for start in (0..self.steps().len()).step_by(length).rev() {
                self.attempt(|schedule| {
                    let mut indexes = 0..;
                    schedule.steps.retain(|step| {
                        let is_inside = indexes.next().is_some_and(|index| (start..start + length).contains(&index));
                        !is_inside || (length > 1 && matches!(step, Step::Run { start: Some(_), .. }))
                    });
                });
            }
            length /= 2;
        }
    }

    /// Tries the variants that `edits` makes around each step.
    fn each_step(&mut self, edits: fn(&Record, usize) -> Vec<Vec<Step>>) {
        for index in (0..self.steps().len()).rev() {
            while index < self.steps().len()
                && edits(&self.best, index).into_iter().any(|steps| self.attempt(|schedule| schedule.steps = steps))
            {
            }
        }
    }

    fn simplify_setup(&mut self) {
        let edits: [fn(&mut Schedule); 21] = [
            |schedule| schedule.setup.stores_nothing = false,
            |schedule| schedule.setup.has_tiny_sizes = false,
            |schedule| schedule.setup.content = <_>::default(),
            |schedule| schedule.setup.content.keys = <_>::default(),
            |schedule| schedule.setup.content.partitions = <_>::default(),
            |schedule| schedule.setup.content.ordering = <_>::default(),
            |schedule| schedule.setup.content.varies_form = false,
            |schedule| schedule.setup.content.lacks_delete_mark = false,
            |schedule| schedule.setup.content.has_required_columns = false,
            |schedule| schedule.setup.content.is_declared = false,
            |schedule| _ = schedule.setup.content.columns.pop(),
            |schedule| schedule.setup.reopens = false,
            |schedule| schedule.setup.acquires_by_deciding = false,
            |schedule| schedule.setup.page_size = None,
            |schedule| schedule.setup.actors.iter_mut().for_each(|actor| actor.skew_ms = 0),
            |schedule| schedule.setup.keys = Keys::Simple,
            |schedule| schedule.setup.merge_mode = MergeMode::EventTime,
            |schedule| schedule.setup.hive_style = false,
            |schedule| schedule.setup.repeats_tasks = false,
            |schedule| schedule.setup.parallelism = 1,
            |Schedule { setup, steps, .. }| {
                // The first actor recovers the table, which Hudi is not to do.
                let first = setup.has_hudi().then(|| setup.actors[0].name.clone());
                let acts =
                    |name: &str| first.as_deref() == Some(name) || steps.iter().any(|it| it.actor() == Some(name));
                setup.actors.retain(|actor| acts(&actor.name));
            },
        ];
        for edit in edits {
            self.attempt(edit);
        }
        // With no retention either given or stored, every run would fail at its last clean.
        let setup = self.best.schedule.setup.clone();
        for key in setup.options.keys().filter(|key| !(setup.stores_nothing && key.ends_with(".retained"))) {
            self.attempt(|schedule| drop(schedule.setup.options.remove(key)));
        }
    }
}

/// The indexes of the step at `first` and of those that carry its operation on.
fn steps_of_operation(steps: &[Step], first: usize) -> Vec<usize> {
    let own = steps.iter().enumerate().skip(first + 1).filter(|(_, step)| step.actor() == steps[first].actor());
    let rest = own.take_while(|(_, step)| !matches!(step, Step::Run { start: Some(_), .. }));
    let runs = rest.filter(|(_, step)| matches!(step, Step::Run { .. })).map(|(index, _)| index);
    std::iter::once(first).chain(runs).collect()
}

fn simpler_steps(record: &Record, index: usize) -> Vec<Vec<Step>> {
    let steps = &record.schedule.steps;
    let mut variants = Vec::new();
    match &steps[index] {
        Step::Run { actor, start, through, fault } => {
            let run = |start, through, fault| Step::Run { actor: actor.clone(), start, through, fault };
            variants.push(run(start.clone(), None, None));
            variants.push(run(start.clone(), through.clone(), None));
            if fault.is_none() && through.as_ref().is_some_and(|point| !point.action.is_visible()) {
                let nearest = record.visible_points_around(index);
                variants.extend(nearest.into_iter().map(|point| run(start.clone(), Some(point), None)));
            }
            let simpler = start.iter().flat_map(simpler_operations);
            variants.extend(simpler.map(|operation| run(Some(operation), through.clone(), *fault)));
        }
        Step::Pause { millis, .. } => variants.push(Step::Wait { millis: *millis }),
        Step::Background { .. } | Step::Wait { .. } | Step::Land { .. } | Step::Chore { .. } => {}
    }
    variants.into_iter().map(|step| [&steps[..index], &[step], &steps[index + 1..]].concat()).collect()
}

fn simpler_operations(operation: &Operation) -> Vec<Operation> {
    match operation {
        Operation::Write(write) => simpler_writes(write),
        Operation::Question(question) => {
            let parts = question.filter.iter().flat_map(Predicate::parts).cloned().map(Some);
            let filtered = [None].into_iter().chain(parts).map(|filter| Question { filter, ..question.clone() });
            let whole = Question { columns: Vec::new(), counts: false, limit: None, ..question.clone() };
            filtered.chain([whole]).map(Operation::Question).collect()
        }
        Operation::Read(_) | Operation::Service(_) => Vec::new(),
    }
}

fn simpler_writes(write: &Write) -> Vec<Operation> {
    let mut variants = vec![write.clone(); 15];
    variants[0].reads_first = false;
    variants[1].retries = false;
    variants[2].adds_column = false;
    variants[3].kind = WriteKind::Upsert;
    variants[4].way = Way::Direct;
    variants[5].verdict = None;
    variants[6].widens = false;
    variants[7].unchanged_since = None;
    variants[8].aborts = false;
    variants[9].is_partial = false;
    variants[10].in_steps = false;
    variants[11].depends_on = None;
    variants[12].erases = false;
    variants[13].version = None;
    variants[14].quarantines = false;
    for index in (0..write.rows.len()).filter(|_| write.rows.len() > 1) {
        variants.push(write.clone());
        variants.last_mut().into_iter().for_each(|variant| _ = variant.rows.remove(index));
    }
    variants.into_iter().map(Operation::Write).collect()
}

/// The step at `index` and the next one of its operation, taken together at the place of either.
fn joined_steps(record: &Record, index: usize) -> Vec<Vec<Step>> {
    let steps = &record.schedule.steps;
    let (Step::Run { .. }, Some(&next)) = (&steps[index], steps_of_operation(steps, index).get(1)) else {
        return Vec::new();
    };
    let (mut early, mut late) = (steps.clone(), steps.clone());
    early[index + 1..=next].rotate_right(1);
    late[index..next].rotate_left(1);
    vec![early, late]
}
