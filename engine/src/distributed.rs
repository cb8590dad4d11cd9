//! Work that other processes do: a driver plans tasks, they run anywhere, and the driver commits what they return.
//!
//! A task is plain data, and may run any number of times, also at once. Every run writes files of its own, and the
//! commit names those of one run. Driver and workers must be one release, with the same options.

pub use crate::read::ReadTask;
pub use crate::services::{Compaction, CompactionTask};
pub use crate::write::{DistributedWrite, Parcel, Routing, WriteJob, WriteTask};
