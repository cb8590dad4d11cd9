//! Rows and bytes that come from Python.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use drawstring::{Error, ErrorKind, Result, Rows};
use drawstring_input::{Input, InputOptions, Target, find_sources};
use futures::channel::mpsc;
use futures::executor::block_on;
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, stream};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::error::{exception, invalid};
use crate::runtime::wait;
use crate::table::Table;
use crate::terms::set_aside;

const BATCHES_AHEAD: usize = 2;

/// Files whose columns have been settled for one table.
#[pyclass(frozen)]
pub struct Files(Input);

#[pymethods]
impl Files {
    #[new]
    fn survey(
        py: Python<'_>,
        table: &Table,
        operation: &str,
        paths: Vec<PathBuf>,
        flags: Vec<String>,
        quarantine: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let options = InputOptions::from_flags(flags).map_err(exception)?;
        let target = wait(py, Target::of(&table.0, operation.parse().map_err(exception)?))?;
        let input =
            py.detach(|| Input::survey(&find_sources(&paths, &options)?, &options, &target)).map_err(exception)?;
        let Some(receive) = quarantine else { return Ok(Self(input)) };
        Ok(Self(input.quarantine(move |row, reason| set_aside(&receive, row.to_string(), reason))))
    }
}

/// The batches of [`Files`], of an object with `__arrow_c_stream__`, or of an iterator of those. They are pulled on a thread of
/// their own, so that a slow producer cannot keep Ctrl-C waiting.
pub fn rows(data: &Bound<'_, PyAny>) -> PyResult<Rows> {
    if let Ok(files) = data.cast::<Files>() {
        return Ok(files.get().0.stream().boxed());
    }
    let readers: Box<dyn Iterator<Item = PyResult<RecordBatchStreamReader>> + Send> =
        match data.hasattr("__arrow_c_stream__")? {
            true => Box::new(std::iter::once(Ok(RecordBatchStreamReader::from_pyarrow_bound(data)?))),
            false => Box::new(items_of(data, RecordBatchStreamReader::from_pyarrow_bound)?),
        };
    let (mut sender, receiver) = mpsc::channel(BATCHES_AHEAD);
    std::thread::Builder::new().spawn(move || {
        let mut send = |item| block_on(sender.send(item)).is_ok();
        let pull = || readers.flat_map(batches_of).all(&mut send);
        // A stream that merely ended would be committed, so even a panic must arrive as an error.
        if catch_unwind(AssertUnwindSafe(pull)).is_err() {
            send(Err(unreadable("it is malformed")));
        }
    })?;
    Ok(receiver.boxed())
}

fn batches_of(reader: PyResult<RecordBatchStreamReader>) -> impl Iterator<Item = Result<RecordBatch>> {
    // Input without rows still has columns.
    let columns = reader.as_ref().map(|reader| RecordBatch::new_empty(reader.schema())).map_err(unreadable);
    let batches = reader.into_iter().flatten().map(|batch| batch.and_then(validated).map_err(unreadable));
    std::iter::once(columns).chain(batches)
}

/// Arrow takes the buffers of another library on trust.
fn validated(batch: RecordBatch) -> Result<RecordBatch, arrow::error::ArrowError> {
    batch.columns().iter().try_for_each(|column| column.to_data().validate_full())?;
    Ok(batch)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    invalid(format!("the input cannot be read: {cause}"))
}

/// What `convert` makes of each item of an iterable, fetched one at a time on any thread.
fn items_of<T>(
    items: &Bound<'_, PyAny>,
    convert: fn(&Bound<'_, PyAny>) -> PyResult<T>,
) -> PyResult<impl Iterator<Item = PyResult<T>> + Send + use<T>> {
    let items: Py<PyIterator> = items.try_iter()?.unbind();
    let next = move |py: Python<'_>| Some(items.bind(py).clone().next()?.and_then(|item| convert(&item)));
    Ok(std::iter::from_fn(move || Python::attach(&next)))
}

/// The items of an iterable of `bytes`.
pub fn byte_strings(items: &Bound<'_, PyAny>) -> PyResult<BoxStream<'static, Result<Vec<u8>>>> {
    let lost = |error| Error::new(ErrorKind::Storage, format!("a task's input is lost: {error}"));
    let items = items_of(items, |item| Ok(item.extract::<&[u8]>()?.to_vec()))?;
    Ok(stream::iter(items.map(move |bytes| bytes.map_err(lost))).boxed())
}
