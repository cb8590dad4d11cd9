//! Traces from seeds and from scenarios. The model computes every expected outcome; no implementation takes part.

pub(super) mod expect;
mod forms;
mod reader;
mod scenarios;
mod typed;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

use drawstring_model::meaning::{Control, KeyScope, MergeMode, TableType};
use fastrand::Rng;

use super::form::Form;
use super::trace::{Action, Class, OrderingType, Query, Setup, Step, Trace, VERSION, VERSION_WITH_FORM, word};

/// How many traces of each class the corpus has from seeds.
const CORPUS: [(Class, usize); 3] = [(Class::Reader, 140), (Class::Writer, 65), (Class::Concurrent, 60)];
/// Each is the most novel of this many candidates.
const CANDIDATES: usize = 8;

/// What a trace is made from. Unlike a trace it can be cut down, since its outcomes are not fixed yet.
#[derive(Clone, Debug)]
pub struct Recipe {
    class: Class,
    setup: Setup,
    plan: Plan,
    form: Option<Form>,
}

#[derive(Clone, Debug)]
enum Plan {
    Walk(reader::Walk),
    Script(Vec<Action>),
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize].clone()
}

fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}

impl Recipe {
    pub fn random(class: Class, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (cow, mor) = (TableType::CopyOnWrite, TableType::MergeOnRead);
        let optimistic = [(cow, Control::Optimistic), (mor, Control::Optimistic)];
        let (table_type, control) = pick(rng, &[&optimistic[..], &optimistic, &[(mor, Control::NonBlocking)]].concat());
        let may_be_global = class == Class::Writer && control == Control::Optimistic;
        let setup = Setup {
            table_type,
            control,
            merge_mode: if one_in(rng, 4) { MergeMode::CommitTime } else { MergeMode::EventTime },
            key_scope: match may_be_global && one_in(rng, 4) {
                true => pick(rng, &[KeyScope::GlobalMoving, KeyScope::GlobalStaying]),
                false => KeyScope::Partition,
            },
            ordering_type: if class != Class::Concurrent && one_in(rng, 3) {
                OrderingType::Long
            } else {
                OrderingType::Int
            },
            metadata_table: class == Class::Writer && one_in(rng, 10),
        };
        let plan = match class {
            Class::Reader => Plan::Walk(reader::Walk::random(setup, rng)),
            Class::Writer => Plan::Script(writer::serial_script(setup, rng)),
            Class::Concurrent => Plan::Script(writer::concurrent_script(setup, rng)),
        };
        Self { class, setup, plan, form: None }
    }

    /// That of a trace that writes. A reader's table does not tell how it was made.
    pub fn of(trace: &Trace) -> Option<Self> {
        let plan = Plan::Script(trace.steps.iter().map(|step| step.action.clone()).collect());
        let recipe = Self { class: trace.class, setup: trace.table, plan, form: trace.form.clone() };
        let is_request = |step: &Step| !matches!(step.action, Action::Store(_) | Action::Read { .. });
        trace.steps.iter().all(is_request).then_some(recipe)
    }

    pub fn trace(&self, id: String) -> Trace {
        let (steps, rules) = match &self.plan {
            Plan::Walk(walk) => walk.steps(),
            Plan::Script(script) => (expect::steps(self.setup, script), writer::rules(self.setup, script)),
        };
        let mut trace = assemble(id, self.class, self.setup, steps, rules);
        if self.form.is_some() {
            (trace.version, trace.form) = (VERSION_WITH_FORM, self.form.clone());
            trace.needs.insert("any_schema".into());
            trace.rules.insert("F8".into());
        }
        trace
    }

    /// A recipe from which nothing more can be cut while `still_fails` holds of its trace.
    pub fn shrink(mut self, id: &str, mut still_fails: impl FnMut(&Trace) -> bool) -> Trace {
        let mut tried = BTreeSet::new();
        loop {
            let plans: Vec<Plan> = match &self.plan {
                Plan::Walk(walk) => walk.smaller().into_iter().map(Plan::Walk).collect(),
                Plan::Script(script) => writer::smaller(script).into_iter().map(Plan::Script).collect(),
            };
            let current = self.trace(id.into());
            let is_better = |recipe: &Self| {
                let trace = recipe.trace(id.into());
                trace == current || (tried.insert(json(&trace.steps)) && still_fails(&trace))
            };
            match plans.into_iter().map(|plan| Self { plan, ..self.clone() }).find(is_better) {
                Some(smaller) => self = smaller,
                None => return current,
            }
        }
    }
}

fn assemble<'a>(
    id: String,
    class: Class,
    table: Setup,
    steps: Vec<Step>,
    rules: impl IntoIterator<Item = &'a str>,
) -> Trace {
    let rules = rules.into_iter().map(str::to_owned).collect();
    Trace { version: VERSION, id, class, needs: needs(table, &steps), rules, table, form: None, steps }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

fn needs(setup: Setup, steps: &[Step]) -> BTreeSet<String> {
    let needs = |step: &Step| {
        let name = match &step.action {
            Action::Store(stored) => return stored.features.iter().map(word).collect(),
            Action::Write { operation, .. } => return vec![word(operation)],
            Action::Finish => return Vec::new(),
            Action::Read { query: Query::Snapshot } => "snapshot",
            Action::Read { query: Query::AsOf(_) } => "as_of",
            Action::Read { query: Query::ReadOptimized } => "read_optimized",
            Action::Read { query: Query::Incremental { .. } } => "incremental",
            Action::Read { query: Query::Changes { .. } } => "change_capture",
            Action::ChooseTime { .. } | Action::Begin { .. } | Action::Commit { .. } => "transactions",
            Action::ScheduleCompaction | Action::StartCompaction | Action::Compact => "compaction",
            Action::CompactLogs => "log_compaction",
            Action::StartClustering | Action::Cluster => "clustering",
            Action::Clean => "clean",
            Action::Archive => "archive",
            Action::Savepoint | Action::Restore => "restore",
        };
        vec![name.to_owned()]
    };
    let writes = steps.iter().any(|step| matches!(step.action, Action::Write { .. }));
    let options = [
        (setup.control == Control::NonBlocking, "non_blocking"),
        (setup.key_scope != KeyScope::Partition, "global_index"),
        (setup.metadata_table, "metadata_table"),
    ];
    let options = options.into_iter().filter(|(is_set, _)| *is_set && writes).map(|(_, name)| name.to_owned());
    steps.iter().flat_map(needs).chain(options).chain([word(setup.table_type)]).collect()
}

/// What is left of a trace once keys, values and times are renamed. It forgets more than that, and so errs towards
/// taking two traces for alike.
fn shape(trace: &Trace) -> String {
    let step = |step: &Step| match &step.action {
        Action::Store(stored) => {
            let files: Vec<_> = stored.files.iter().map(|file| (file.log, file.state, file.rows.len())).collect();
            json(&(stored.timeline.iter().map(|instant| (instant.action, instant.state)).collect::<Vec<_>>(), files))
        }
        Action::Read { .. } => String::new(),
        Action::Write { operation, rows, txn } => json(&(operation, rows.len(), txn.is_some())),
        Action::Begin { .. } => "begin".into(),
        Action::Commit { .. } => "commit".into(),
        service => json(service),
    };
    json(&trace.table.config()) + &trace.steps.iter().map(step).collect::<String>()
}

/// The scenarios, then traces from seeds: each of a new shape, and preferably one that tests a rarely tested rule.
fn corpus() -> Vec<Trace> {
    let mut traces = scenarios::all();
    let mut shapes: BTreeSet<String> = traces.iter().map(shape).collect();
    for (class, count) in CORPUS {
        let mut tested: BTreeMap<String, u64> = BTreeMap::new();
        let mut seeds = 0..;
        for number in 1..=count {
            let candidate = |seed| Recipe::random(class, seed).trace(format!("{}-{number:03}", class.name()));
            let novel = seeds.by_ref().map(candidate).filter(|trace| shapes.insert(shape(trace))).take(CANDIDATES);
            let rarest = |trace: &Trace| trace.rules.iter().map(|rule| tested.get(rule).copied().unwrap_or(0)).min();
            let best = novel.min_by_key(rarest).expect("there are endless seeds");
            best.rules.iter().for_each(|rule| *tested.entry(rule.clone()).or_default() += 1);
            traces.push(best);
        }
    }
    traces
}

/// The files of `spec-traces/`, by name: one for each class and one for version 2, with one trace a line.
pub fn corpus_files() -> Vec<(String, String)> {
    let traces = corpus();
    let lines = |class| traces.iter().filter(|trace| trace.class == class).map(|trace| json(trace) + "\n").collect();
    let typed = ("typed.jsonl".to_owned(), typed::all().iter().map(|trace| json(trace) + "\n").collect());
    Class::ALL.into_iter().map(|class| (format!("{}.jsonl", class.name()), lines(class))).chain([typed]).collect()
}
