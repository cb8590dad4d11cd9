//! A table as storage holds it: a timeline and data files.
//!
//! The oracle lifts real bytes into a [`Table`], and the exhaustive search its own storage. Slicing and merging then say
//! what it contains, [`Table::defects`] what is wrong with it, and [`illegal_step`] how its timeline may change.

mod defects;
mod files;
mod slices;
mod steps;
mod timeline;
mod upkeep;

use std::collections::BTreeMap;

pub use defects::{Defect, Flaw};
pub use files::{Block, Content, DataFile, Group, Kind, Name};
pub use slices::{Reader, Slice};
pub use steps::illegal_step;
pub use timeline::{Action, Detail, Instant, State, Timeline, Written};
pub use upkeep::{Keep, Retention};

use crate::meaning::Config;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Table {
    pub config: Config,
    /// Table version 6: a log is named after its slice, and no completion time or history is known.
    pub is_version_6: bool,
    /// Whether commits have been pruned from the history, so that nothing names their files any more.
    pub is_pruned: bool,
    pub timeline: Timeline,
    pub files: BTreeMap<Name, DataFile>,
}
