//! What a write records, demands and guards against.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow_pyarrow::PyArrowType;
use drawstring::{Error, WriteOptions};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::error::{exception, invalid};

pub fn write_options(terms: &Arguments<'_>) -> PyResult<WriteOptions> {
    let metadata: Option<BTreeMap<String, String>> = terms.get("custom_metadata")?;
    let mut options = metadata.into_iter().flatten().fold(WriteOptions::new(), |all, (key, it)| all.metadata(key, it));
    options = match (terms.text("app_id")?, terms.get("app_version")?) {
        (Some(id), Some(version)) => options.app_version(id, version),
        (None, None) => options,
        _ => return Err(exception(invalid("`app_id` and `app_version` go together"))),
    };
    options = terms.filter("require")?.into_iter().fold(options, WriteOptions::require);
    options = terms.text("if_unchanged_since")?.into_iter().fold(options, WriteOptions::if_unchanged_since);
    options = if terms.flag("serializable")? { options.serializable() } else { options };
    let Some(receive) = terms.get::<Option<Py<PyAny>>>("quarantine")? else { return Ok(options) };
    Ok(options
        .quarantine(move |row: &RecordBatch, reason: &Error| set_aside(&receive, PyArrowType(row.clone()), reason)))
}

pub fn set_aside(receive: &Py<PyAny>, row: impl for<'py> IntoPyObject<'py>, reason: &Error) -> drawstring::Result<()> {
    Python::attach(|py| match receive.call1(py, (row, reason.to_string())) {
        Ok(_) => Ok(()),
        Err(cause) => Err(invalid(format!("the quarantine failed: {cause}"))),
    })
}
