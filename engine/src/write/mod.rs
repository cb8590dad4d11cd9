//! The write path.
//!
//! | Step | Module | Result |
//! |---|---|---|
//! | Check, cast and key the input | `stage`, `intake` | chunks of rows by partition, in memory or spilled |
//! | Deduplicate and locate | `route`, `deciding`, `crate::index` | rows by file group |
//! | Size files | `plan`, `sizing` | one task a file group |
//! | Write | `tasks`, `rewrite`, `append` | files and their statistics |
//! | Commit | `pending`, `crate::txn` | an instant |
//!
//! `shuffle` and `distributed` take the same steps in several processes.

mod absent;
mod append;
mod avro_text;
mod base_writer;
mod cdc;
mod conform;
mod constraints;
mod deciding;
mod distributed;
mod evolve;
mod intake;
mod keying;
mod layout;
mod log_writer;
mod nesting;
mod new_keys;
mod offload;
mod operation;
mod output;
mod parquet_encoder;
mod parquet_schema;
mod pending;
mod plan;
mod precedence;
pub(crate) mod ranges;
mod rewrite;
mod route;
mod scope;
mod shuffle;
mod sizing;
mod source;
pub(crate) mod spool;
mod stage;
mod table_schema;
mod tasks;
mod tombstones;
mod transaction;
mod windows;

pub use self::absent::ABSENT_COLUMN;
pub(crate) use self::base_writer::{BaseWriter, RollingWriter};
pub use self::distributed::{DistributedWrite, WriteTask};
pub(crate) use self::keying::check_settings_fit_rows;
pub(crate) use self::layout::FileLayout;
pub(crate) use self::log_writer::LogWriter;
pub use self::operation::{Commit, Operation};
pub(crate) use self::output::{LIGHT_TASK_BYTES, TaskOutput, new_file_id_prefix};
pub(crate) use self::precedence::{Contenders, Precedence};
pub use self::shuffle::{Parcel, Routing, WriteJob};
pub(crate) use self::source::Source;
pub(crate) use self::table_schema::file_columns;
pub use self::transaction::Transaction;
use crate::context::Context;

impl Context {
    /// What one of the tasks that run at once may hold of its rows. The spool has the other half of the budget.
    pub(crate) fn task_budget(&self) -> usize {
        (self.settings.memory_budget / 2 / self.env.parallelism()).clamp(1, TASK_BYTES_MAX)
    }
}

/// Rows are joined into arrays with 32-bit offsets.
const TASK_BYTES_MAX: usize = 512 << 20;
