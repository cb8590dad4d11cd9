//! The timeline in storage: listing it, and reading what its instants hold.

mod cache;
mod history;
mod load;
mod payloads;

pub use drawstring_kernel::terms::{Action, Instant, State};
pub(crate) use drawstring_kernel::terms::{GroupId, Timeline};

pub(crate) use self::cache::Cache;
pub(crate) use self::history::History;
pub(crate) use self::payloads::{action_of, cleaned_files};
use crate::format::instant::parse_user_time;
use crate::{Error, Result};

/// Turns a time as a user gives it into an instant time.
pub(crate) fn user_time(text: &str) -> Result<String> {
    parse_user_time(text).ok_or_else(|| {
        Error::invalid(format!("{text:?} is neither an instant (20240305060708000) nor a time (2024-03-05 06:07:08)"))
    })
}
