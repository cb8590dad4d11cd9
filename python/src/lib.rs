//! `drawstring._native`. The package beside it adds defaults, types and documentation; reports cross as JSON.

mod arguments;
mod change;
mod distributed;
mod error;
mod input;
mod query;
mod reports;
mod runtime;
mod table;
mod terms;
mod transaction;
mod validator;

use log::LevelFilter;
use pyo3::prelude::*;
use pyo3_log::{Caching, Logger};

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Libraries can log URLs and headers, which may hold secrets.
    let logger = Logger::new(module.py(), Caching::Loggers)?.filter(LevelFilter::Off);
    let show = |logger: Logger, ours: &str| logger.filter_target(ours.to_owned(), LevelFilter::Info);
    _ = ["drawstring", "drawstring_input"].into_iter().fold(logger, show).install();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(table::audit, module)?)?;
    module.add_class::<input::Files>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<transaction::Transaction>()?;
    module.add_class::<query::Query>()?;
    module.add_class::<query::Stream>()?;
    module.add_class::<distributed::Write>()?;
    module.add_class::<distributed::Compaction>()?;
    module.add_class::<distributed::Parcel>()?;
    module.add_class::<distributed::Worker>()
}
