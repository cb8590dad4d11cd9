//! Reads and writes on one snapshot.

use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::change::Change;
use crate::error::exception;
use crate::query::Query;
use crate::reports;
use crate::runtime::{Slot, wait};

const NAME: &str = "the transaction";

#[pyclass(frozen)]
pub struct Transaction(Slot<drawstring::Transaction>);

impl Transaction {
    pub fn new(transaction: drawstring::Transaction) -> Self {
        Self(Slot::new(transaction))
    }

    fn with<T>(&self, work: impl FnOnce(&mut drawstring::Transaction) -> PyResult<T>) -> PyResult<T> {
        let mut transaction = self.0.expect(NAME)?;
        let result = work(&mut transaction);
        self.0.put(transaction);
        result
    }
}

#[pymethods]
impl Transaction {
    fn query(&self) -> PyResult<Query> {
        self.with(|transaction| Ok(Query(transaction.read())))
    }

    fn if_unchanged_since(&self, time: &str) -> PyResult<()> {
        self.with(|transaction| transaction.if_unchanged_since(time).map_err(exception))
    }

    fn set_metadata(&self, key: &str, value: &str) -> PyResult<()> {
        self.with(|transaction| transaction.set_metadata(key, value).map_err(exception))
    }

    fn change(&self, py: Python<'_>, kind: &str, given: Arguments<'_>) -> PyResult<()> {
        self.with(|transaction| wait(py, Change::of(kind, &given)?.add_to(transaction)))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<String> {
        wait(py, self.0.expect(NAME)?.commit()).map(reports::commit)
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        let Some(transaction) = self.0.take() else { return Ok(()) };
        wait(py, async {
            transaction.abort().await;
            Ok(())
        })
    }
}
