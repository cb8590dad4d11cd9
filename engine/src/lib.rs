//! Reads, writes and maintains Apache Hudi tables.

mod config;
mod context;
#[doc(hidden)]
pub mod env;
mod error;
mod expr;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod rules;
#[doc(hidden)]
pub mod fuzzing;
mod index;
mod inspect;
mod keys;
mod metadata;
mod options;
mod read;
mod services;
mod table;
mod timeline;
mod txn;
mod view;
mod write;

pub use error::{Error, ErrorKind, Result};
pub use expr::Filter;
pub use index::Index;
pub use inspect::{inspect, inspect_records};
pub use keys::KeyGenerator;
pub use config::{TableSpec, TableType};
pub use metadata::{IndexInfo, MetadataIndex};
pub use options::Options;
pub use read::{BatchStream, Follow, Read};
pub use services::{Savepoint, Service, ServiceReport};
pub use table::{CommitSummary, Table};
pub use timeline::{Action, Instant, State};
pub use view::{DataFile, FileGroup, FileSlice};
pub use write::{Commit, Operation, Transaction};
