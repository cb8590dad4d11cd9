//! Queries, and their results as Arrow C streams.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_pyarrow::PyArrowType;
use drawstring::{BatchStream, Read};
use futures::TryStreamExt;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arguments::Arguments;
use crate::reports::to_json;
use crate::runtime::{Slot, attach_from_outside, wait};

#[pyclass(frozen)]
pub struct Query(pub Read);

#[pymethods]
impl Query {
    /// The narrower query, on the table as it is now unless this one has a snapshot.
    fn narrow(&self, py: Python<'_>, choices: Arguments<'_>) -> PyResult<Self> {
        let mut query = choices.filter("where")?.into_iter().fold(self.0.clone(), Read::filter);
        query = choices.get::<Option<Vec<String>>>("columns")?.into_iter().fold(query, Read::columns);
        query = choices.get::<Option<usize>>("limit")?.into_iter().fold(query, Read::limit);
        query = choices.text("as_of")?.into_iter().fold(query, Read::as_of);
        query = choices.text("since")?.into_iter().fold(query, Read::since);
        query = choices.text("until")?.into_iter().fold(query, Read::until);
        query = if choices.flag("read_optimized")? { query.read_optimized() } else { query };
        query = if choices.flag("cdc")? { query.cdc() } else { query };
        query = if choices.flag("meta")? { query.with_meta_columns() } else { query };
        wait(py, query.pin()).map(Self)
    }

    fn schema(&self, py: Python<'_>) -> PyResult<PyArrowType<Schema>> {
        Ok(PyArrowType(Arc::unwrap_or_clone(wait(py, self.0.schema())?)))
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        wait(py, self.0.clone().count())
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        to_json(&wait(py, self.0.clone().explain())?)
    }

    fn stream(&self, py: Python<'_>) -> PyResult<Stream> {
        wait(py, self.0.clone().stream()).map(Stream::new)
    }

    /// Each task with the bytes that it reads.
    fn tasks(&self, py: Python<'_>) -> PyResult<Vec<(String, u64)>> {
        wait(py, self.0.clone().tasks())?.1.iter().map(|task| Ok((to_json(task)?, task.bytes))).collect()
    }
}

/// One run of a query.
#[pyclass(frozen)]
pub struct Stream {
    rows: Slot<BatchStream>,
    #[pyo3(get)]
    checkpoint: Option<String>,
    /// The C interface keeps only an error's text.
    failure: Arc<Slot<PyErr>>,
}

impl Stream {
    pub fn new(rows: BatchStream) -> Self {
        Self { checkpoint: rows.checkpoint().map(str::to_owned), rows: Slot::new(rows), failure: Arc::default() }
    }
}

#[pymethods]
impl Stream {
    /// The interface lets a producer ignore the requested schema.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader = Reader { rows: self.rows.expect("the stream")?, failure: Arc::downgrade(&self.failure) };
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }

    /// Raises what ended the stream, if anything did.
    fn raise_failure(&self) -> PyResult<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

struct Reader {
    rows: BatchStream,
    failure: std::sync::Weak<Slot<PyErr>>,
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        attach_from_outside(|py| {
            let next = wait(py, self.rows.try_next()).transpose()?;
            Some(next.map_err(|error| {
                // The text becomes a C string.
                let text = error.to_string().replace('\0', "\\0");
                match self.failure.upgrade() {
                    Some(failure) => failure.put(error),
                    // Another library is reading, and will raise an error of its own. Python raises this one next.
                    None if error.is_instance_of::<PyKeyboardInterrupt>(py) => {
                        _ = py.import("_thread").and_then(|threads| threads.call_method0("interrupt_main"));
                    }
                    None => {}
                }
                ArrowError::ExternalError(text.into())
            }))
        })
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }
}
