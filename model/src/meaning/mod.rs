//! The meaning of a table: a sequence of events, and one answer or one named error for each query.
//!
//! A write decides what to do from the snapshot that it began with, and takes effect when it completes. Services
//! change no snapshot, except that folding logs into a base file forgets their tombstones and fixes their order.
//!
//! ```
//! use drawstring_model::meaning::{Config, Event, History, Operation};
//! use drawstring_model::{Record, RowId};
//!
//! let upsert = |ordering, payload| Operation::Upsert(vec![Record::put(RowId::new("", "k"), ordering, payload)]);
//! let mut history = History::new(Config::default());
//! history.record(Event::write(0, 1, 2, upsert(50, "new")));
//! history.record(Event::write(2, 3, 4, upsert(40, "late")));
//! assert_eq!(history.snapshot()[0].payload, "new".into());
//! ```

mod cells;
mod changes;
mod columns;
mod event;
mod history;
mod query;
mod reinstated;
mod remembered;
mod resolve;
#[cfg(test)]
mod tests;

pub use changes::RowChange;
pub use columns::{ColumnChange, renamed};
pub use event::{Change, Clause, Config, Control, Event, Filter, Isolation, KeyScope, Operation, TableType};
pub use history::{Anomaly, History, Race};
pub use query::{Answer, Expected, Moment, Query, Refusal};

pub use crate::merge::MergeMode;
