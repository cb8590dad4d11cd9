//! Ways to choose schedules: at random, at every crash point, exhaustively, and ever smaller.

mod campaign;
mod dense;
mod enumerate;
mod everyday;
mod hazards;
mod hudi;
mod marks;
mod mix;
mod old_logs;
mod options;
mod questions;
mod random;
mod shrink;
mod swarm;
mod sweep;
mod workload;

pub use campaign::{Campaign, Summary};
pub use enumerate::{Coverage, Enumeration};
pub use hazards::{HAZARDS, Hazard, Hunt};
pub use marks::MARKS;
pub use old_logs::{Misread, OLD_LOG_HAZARDS};
pub use shrink::shrink;
pub use sweep::Sweep;
