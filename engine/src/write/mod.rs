//! The write path.
//!
//! | Step | Module | Result |
//! |---|---|---|
//! | Check, cast and key the input | `stage`, `intake` | chunks of rows by partition, in memory or spilled |
//! | Deduplicate and locate | `route`, `deciding`, `crate::index` | rows by file group |
//! | Size files | `plan`, `sizing` | one task a file group |
//! | Write | `tasks`, `logging`, `rewrite`, `append`, `crate::files` | files and their statistics |
//! | Commit | `pending`, `crate::txn` | an instant |
//!
//! An update or a merge is bound in `edit`, planned in `editing` and applied to stored rows in `editor`.
//!
//! `shuffle` and `distributed` take the same steps in several processes.

mod absent;
mod append;
mod avro_text;
mod bootstrap;
mod calls;
mod cdc;
mod changelog;
mod conform;
mod constraints;
mod deciding;
mod distributed;
mod edit;
mod editing;
mod editor;
mod evolve;
mod intake;
mod keying;
mod last_checks;
mod late;
mod logging;
mod nesting;
mod net_changes;
mod new_keys;
mod operation;
mod partial;
mod pending;
mod plan;
mod read_set;
mod reduce;
mod rewrite;
mod route;
mod scope;
mod shuffle;
mod sizing;
mod source_files;
mod stage;
mod table_schema;
mod tasks;
mod tidy_deletes;
mod tombstones;
mod transaction;
mod windows;

pub use self::absent::ABSENT_COLUMN;
pub(crate) use self::avro_text::avro_text;
pub(crate) use self::calls::Replacement;
pub(crate) use self::conform::conform;
pub use self::distributed::{DistributedWrite, WriteTask};
pub use self::edit::assigned;
pub(crate) use self::evolve::check_names;
pub(crate) use self::keying::check_settings_fit_rows;
pub(crate) use self::logging::may_be_partial;
pub use self::operation::{Commit, Operation};
pub(crate) use self::pending::action_of;
pub use self::shuffle::{Parcel, Routing, WriteJob};
pub(crate) use self::table_schema::{history_files, history_with};
pub use self::transaction::Transaction;
