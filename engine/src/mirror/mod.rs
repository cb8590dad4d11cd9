//! Writing the metadata table, and the [`hbase`] index.
//!
//! The metadata table changes only under the table's lock. Each commit and clean is mirrored by a deltacommit with the same requested
//! time, which completes first and counts only once the table's own instant has.

mod api;
mod audit;
mod build;
mod bypass;
mod commit;
mod compact;
mod derive;
mod encode;
mod entries;
mod expressions;
pub(crate) mod hbase;
mod held;
mod key_changes;
mod maintain;
mod merge;
mod publish;
mod stats;

pub use self::api::{IndexInfo, MetadataIndex};
pub(crate) use self::build::{check_rebuildable, suspend, suspend_for};
pub(crate) use self::commit::{build_ahead, list_ahead, mirror_clean, mirror_commit, resume};
pub(crate) use self::held::HeldRows;
pub(crate) use self::maintain::{after_commit, lets_archive, roll_back};
