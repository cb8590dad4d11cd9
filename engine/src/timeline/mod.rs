//! The timeline in storage: listing it, and reading what its instants hold.

mod archive;
mod history;
mod load;
mod payloads;
mod signature;
mod signs;
mod time;

pub use drawstring_kernel::terms::{Action, State};
pub(crate) use drawstring_kernel::terms::{GroupId, Instant, InstantTime, Timeline};

pub(crate) use self::history::History;
pub(crate) use self::load::DOWNGRADED;
pub(crate) use self::payloads::{action_of, cleaned_files};
pub(crate) use self::signature::{PLANNED_FOR, SIGNATURE, request_signature};
pub(crate) use self::signs::{Meaning, Sign};
pub use self::time::Time;
pub(crate) use self::time::parse_user_time;
