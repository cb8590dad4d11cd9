//! The driver's and the workers' sides of distributed work. Tasks cross as JSON, and rows and results as bytes.

use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use drawstring::distributed::{self, CompactionTask, DistributedWrite, ReadTask, WriteJob, WriteTask};
use futures::{FutureExt, StreamExt, stream};
use pyo3::prelude::*;

use crate::error::exception;
use crate::query::Stream;
use crate::reports::{self, from_json, to_json};
use crate::runtime::{Slot, wait};
use crate::{input, table::Table};

/// A task, with the shard and the number of each parcel that it needs.
type PlannedTask = (String, Vec<(usize, usize)>);

#[pyclass(frozen)]
pub struct Write {
    write: Slot<DistributedWrite>,
}

#[pymethods]
impl Write {
    #[new]
    fn begin(
        py: Python<'_>,
        table: &Table,
        operation: &str,
        input: PyArrowType<Schema>,
        shards: usize,
    ) -> PyResult<Self> {
        let operation = operation.parse().map_err(exception)?;
        let write = wait(py, DistributedWrite::begin(&table.0, operation, &input.0, shards))?;
        Ok(Self { write: Slot::new(write) })
    }

    /// What every task knows, for input that is like the `samples`.
    fn job(&self, py: Python<'_>, samples: Vec<Bound<'_, PyAny>>) -> PyResult<String> {
        let mut batches = Vec::new();
        for sample in &samples {
            batches.extend(wait(py, input::rows(sample)?.collect::<Vec<_>>().map(Ok))?);
        }
        let mut write = self.write.expect("the write")?;
        wait(py, write.spread_like(stream::iter(batches)).map(Ok))?;
        let job = to_json(write.job());
        self.write.put(write);
        job
    }

    fn plan(&self, py: Python<'_>, routings: Vec<String>) -> PyResult<Vec<PlannedTask>> {
        let routings = routings.iter().map(|routing| from_json(routing)).collect::<PyResult<_>>()?;
        let mut write = self.write.expect("the write")?;
        let tasks = wait(py, write.plan(routings));
        self.write.put(write);
        tasks?.into_iter().map(|task| Ok((to_json(&task)?, task.parcels))).collect()
    }

    fn commit(&self, py: Python<'_>, results: Vec<Vec<u8>>) -> PyResult<String> {
        wait(py, self.write.expect("the write")?.commit(&results)).map(reports::commit)
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        self.write.take().map_or(Ok(()), |write| wait(py, write.abort().map(Ok)))
    }
}

#[pyclass(frozen)]
pub struct Compaction {
    compaction: Slot<distributed::Compaction>,
    #[pyo3(get)]
    tasks: Vec<String>,
}

#[pymethods]
impl Compaction {
    #[staticmethod]
    fn begin(py: Python<'_>, table: &Table) -> PyResult<Option<Self>> {
        let Some(compaction) = wait(py, distributed::Compaction::begin(&table.0))? else { return Ok(None) };
        let tasks = compaction.tasks().iter().map(to_json).collect::<PyResult<_>>()?;
        Ok(Some(Self { compaction: Slot::new(compaction), tasks }))
    }

    fn commit(&self, py: Python<'_>, results: Vec<Vec<u8>>) -> PyResult<String> {
        wait(py, self.compaction.expect("the compaction")?.commit(&results)).map(reports::service)
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        self.compaction.take().map_or(Ok(()), |compaction| wait(py, compaction.abort().map(Ok)))
    }
}

#[pyclass(frozen)]
pub struct Parcel(distributed::Parcel);

#[pymethods]
impl Parcel {
    fn encode(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.encode()).map_err(exception)
    }
}

/// Runs tasks on a table.
#[pyclass(frozen)]
pub struct Worker(drawstring::Table);

#[pymethods]
impl Worker {
    #[new]
    fn new(table: &Table) -> Self {
        Self(table.0.clone())
    }

    fn read(&self, py: Python<'_>, task: &str) -> PyResult<Stream> {
        wait(py, from_json::<ReadTask>(task)?.run(&self.0)).map(Stream::new)
    }

    fn split(&self, py: Python<'_>, job: &str, block: usize, data: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
        wait(py, from_json::<WriteJob>(job)?.split(&self.0, block, input::rows(data)?))
    }

    fn route(&self, py: Python<'_>, job: &str, parts: &Bound<'_, PyAny>) -> PyResult<(String, Vec<Parcel>)> {
        let (routing, parcels) = wait(py, from_json::<WriteJob>(job)?.route(&self.0, input::byte_strings(parts)?))?;
        Ok((to_json(&routing)?, parcels.into_iter().map(Parcel).collect()))
    }

    fn write(&self, py: Python<'_>, task: &str, parcels: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
        wait(py, from_json::<WriteTask>(task)?.run(&self.0, input::byte_strings(parcels)?))
    }

    fn compact(&self, py: Python<'_>, task: &str) -> PyResult<Vec<u8>> {
        wait(py, from_json::<CompactionTask>(task)?.run(&self.0))
    }
}
