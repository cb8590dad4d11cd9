//! One commit protocol for writes and services: markers, conflicts, validation, the commit and rollback.

mod attempt;
mod claim;
mod conflict;
mod marker_lists;
mod markers;
pub(crate) mod outer_folders;
mod output;
pub(crate) mod rollback;
pub(crate) mod shared_logs;
mod validate;

pub(crate) use self::attempt::{Attempt, Committed, Outlook, begin, complete_commit};
pub(crate) use self::claim::Claim;
pub(crate) use self::conflict::{CHECKPOINT_PREFIX, Checks, Concurrent, ConcurrentCheck, refuse_if_restored};
pub(crate) use self::markers::{MARKER_FOLDER, Markers};
pub(crate) use self::output::{Output, Ticket};
pub use self::validate::Validator;
