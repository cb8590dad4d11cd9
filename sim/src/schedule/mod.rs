//! A run as plain data: the table's setup and every decision of the scheduler, the workload among them.

mod action;
mod content;
mod operation;
mod question;
mod setup;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::action::{Action, Point, Verb};
pub use self::content::{Content, KeyValues, OrderingValues, PartitionValues, Type};
pub use self::operation::{Clauses, Condition, InputRow, Operation, Read, Service, Verdict, Way, Write, WriteKind};
pub use self::question::{Predicate, Question, Test};
pub use self::setup::{Actor, Concurrency, Index, Keys, Lock, Setup, Storage, Timing};
pub(crate) use self::setup::{BUCKET_ENGINE, FILLS_COLUMNS, HudiZone, KEY_GENERATOR, TIMELINE_ZONE};
use crate::Error;

/// Raised whenever an old file would mean another run.
const VERSION: u32 = 1;

/// All that decides a history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    version: u32,
    /// The names of the rules that are switched off.
    pub without: Vec<String>,
    pub setup: Setup,
    pub steps: Vec<Step>,
}

impl Schedule {
    pub(crate) fn new(setup: Setup, without: Vec<String>, steps: Vec<Step>) -> Self {
        Self { version: VERSION, without, setup, steps }
    }

    /// Reads what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let invalid = |error| Error::Invalid(format!("not a schedule: {error}"));
        let Head { version } = serde_json::from_str(text).map_err(invalid)?;
        if version != VERSION {
            return Err(Error::Invalid(format!("the schedule has version {version}, and this build reads {VERSION}")));
        }
        let schedule: Self = serde_json::from_str(text).map_err(invalid)?;
        schedule.setup.validate()?;
        Ok(schedule)
    }

    /// JSON with one step a line.
    pub fn to_json(&self) -> String {
        fn json(value: &impl Serialize) -> String {
            serde_json::to_string(value).expect("a schedule has only string keys")
        }
        let steps: Vec<String> = self.steps.iter().map(json).collect();
        format!(
            "{{\n  \"version\": {},\n  \"without\": {},\n  \"setup\": {},\n  \"steps\": [\n    {}\n  ]\n}}\n",
            self.version,
            json(&self.without),
            json(&self.setup),
            steps.join(",\n    ")
        )
    }
}

/// One decision of the scheduler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// An actor works alone for a while.
    Run {
        actor: String,
        /// The operation that it begins. Otherwise it carries on with the one that it has.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        start: Option<Operation>,
        /// Its last action in this step. Otherwise it goes on to the end of the operation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        through: Option<Point>,
        /// What goes wrong with that last action.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fault: Option<Fault>,
    },
    /// One action of a task that an actor has in the background, such as its heartbeat.
    Background {
        actor: String,
        action: Action,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fault: Option<Fault>,
    },
    /// A whole process freezes while time passes, and stays frozen until a step names it.
    Pause { actor: String, millis: u64 },
    /// Time passes. Background tasks keep up with it.
    Wait { millis: u64 },
    /// The oldest of an actor's delayed puts takes effect.
    Land { actor: String },
    /// Somebody handles the table's files without the engine.
    Chore { chore: Chore },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Leaves stray notes and exports in the table's folders, and a copy of the whole table in a subfolder.
    Litter,
    /// Kills every process, and moves the table to another place.
    Move,
    /// Deletes the archived timeline.
    Prune,
}

impl Step {
    /// Who acts, if anyone does.
    pub fn actor(&self) -> Option<&str> {
        match self {
            Self::Run { actor, .. }
            | Self::Background { actor, .. }
            | Self::Pause { actor, .. }
            | Self::Land { actor } => Some(actor),
            Self::Wait { .. } | Self::Chore { .. } => None,
        }
    }
}

/// What can go wrong with one action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The process dies just before the action.
    Crash,
    /// The request fails and has no effect.
    Error,
    /// The request has its effect, and reports failure.
    LostReply,
    /// A put reports failure, and may take effect at any later time.
    LatePut,
    /// The process dies with half of a data file written.
    TornFile,
    /// The task that writes a data file also runs a second time, which leaves a stub whenever it gets that far.
    DuplicateTask,
    /// This write and the next few, by anyone, find no space.
    FullDisk,
    /// A read returns damaged bytes.
    Corruption,
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::Crash,
        Self::Error,
        Self::LostReply,
        Self::LatePut,
        Self::TornFile,
        Self::DuplicateTask,
        Self::FullDisk,
        Self::Corruption,
    ];

    pub(crate) fn kills(self) -> bool {
        matches!(self, Self::Crash | Self::TornFile)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Crash => "crash",
            Self::Error => "failed request",
            Self::LostReply => "lost reply",
            Self::LatePut => "late put",
            Self::TornFile => "torn file",
            Self::DuplicateTask => "duplicated task",
            Self::FullDisk => "full disk",
            Self::Corruption => "corrupted read",
        })
    }
}

pub(crate) const PARTITIONED_KEYS: &str = "hoodie.metadata.record.level.index.enable";
pub(crate) const CHANGELOG: &str = "hoodie.allow.operation.metadata.field";
