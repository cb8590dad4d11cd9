//! The table's lock, who else is at work, and the changes to the timeline that only the lock's holder makes.

mod glimpse;
mod heartbeat;
mod history;
mod hold;
mod look;
mod owner;

pub(crate) use self::glimpse::Glimpse;
pub(crate) use self::heartbeat::{HEARTBEAT_FOLDER, Heartbeat};
pub(crate) use self::history::add_to_history;
pub(crate) use self::hold::{Locked, Release};
pub(crate) use self::look::Purpose;
pub(crate) use self::owner::{Owner, PlanFor, is_for_automatic_runs};
