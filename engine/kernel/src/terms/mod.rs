//! What the rules speak of: instants on a timeline, and data files in slices.

mod action;
pub mod file_name;
mod instant;
mod slice;
mod time;
mod timeline;

pub use self::action::{Action, InstantName, State};
pub use self::instant::Instant;
pub use self::slice::{DataFile, FileGroup, FileSlice, GroupId, Written};
pub use self::time::{InstantTime, is_digits};
pub use self::timeline::Timeline;
