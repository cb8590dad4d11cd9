//! Reads, writes and maintains Apache Hudi tables. Start at [`Table`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use drawstring::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
//! use drawstring::{Filter, Operation, Options, Table, TableSpec};
//! use futures::{TryStreamExt, stream};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let location = folder.path().to_str().unwrap();
//! let table = Table::create(location, &TableSpec::new("orders").key(["id"]), Options::new()).await?;
//! let rows = RecordBatch::try_from_iter([
//!     ("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef),
//!     ("price", Arc::new(Float64Array::from(vec![39.9, 3.5]))),
//! ])?;
//! table.write(Operation::Upsert, stream::iter([Ok(rows)])).await?;
//!
//! let dear = table.read().filter(Filter::parse("price > 10")?).stream().await?;
//! let batches: Vec<RecordBatch> = dear.try_collect().await?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok(())
//! # }
//! ```

mod alter;
mod change;
mod config;
mod context;
mod delete_files;
mod describe;
#[doc(hidden)]
pub mod distributed;
#[doc(hidden)]
pub mod env;
mod erase;
mod error;
mod expr;
mod files;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod fuzzing;
mod index;
mod ingest;
mod inspect;
mod keys;
mod ledger;
mod locked;
mod metadata;
mod mirror;
mod options;
mod read;
mod repair;
mod restore;
mod rows;
mod services;
mod spool;
mod sync;
mod table;
mod takeover;
mod timeline;
mod txn;
mod upgrade;
mod view;
mod wire;
mod write;
mod zone;

/// Makes an `async fn` return a boxed future. Otherwise every crate that awaits it compiles it anew, with all that it
/// awaits in turn, so the large functions behind the public ones have this.
use async_recursion::async_recursion as boxed;

pub use alter::Alteration;
/// The version of Arrow whose batches the engine takes and returns.
pub use arrow;
pub use config::{RecordMerger, TableSpec, TableType};
pub use describe::{Description, Origin, PendingWork, Setting};
pub use erase::Erasure;
pub use error::{Error, ErrorKind, Reason, Result};
pub use expr::{Assignments, Computed, Filter, FilterColumn, Merge, Value};
pub use index::Index;
pub use ingest::{Flatten, Ingest, Ingested, Rows, Transform};
pub use inspect::{inspect, inspect_records};
pub use keys::KeyGenerator;
pub use ledger::SourceFile;
pub use mirror::{IndexInfo, MetadataIndex};
/// The version of the crate that [`Options::object_store`] takes.
#[cfg(feature = "cloud")]
pub use object_store;
pub use options::{Options, option_names};
pub use read::{BatchStream, Explanation, Extent, Follow, Read};
pub use repair::Remedy;
pub use services::{Savepoint, Service, ServiceReport};
pub use sync::{SyncOptions, Synced};
pub use table::{CommitSummary, Table, WriteOptions};
pub use timeline::{Action, State, Time};
pub use txn::Validator;
pub use upgrade::UpgradeStep;
pub use view::public::{DataFile, FileGroup, FileSlice, Instant};
#[doc(hidden)]
pub use write::assigned;
pub use write::{ABSENT_COLUMN, Commit, Operation, Transaction};
