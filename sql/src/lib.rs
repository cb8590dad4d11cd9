//! Apache Hudi tables in DataFusion, with validators and transforms written in SQL.
//!
//! [`Session`] runs statements on named tables. [`HudiTable`] is the provider, for a DataFusion context of one's own.

mod clause;
mod dialect;
mod error;
mod frames;
mod insert;
mod matching;
mod merge;
mod planner;
mod provider;
mod push_down;
mod scope;
mod session;
mod sink;
mod subqueries;
mod sums;
mod target;
mod time_travel;
mod transform;
mod update;
mod validator;

/// The version of DataFusion that the provider is for.
pub use datafusion;

pub use self::provider::HudiTable;
pub use self::session::Session;
pub use self::transform::SqlTransform;
pub use self::validator::SqlValidator;
