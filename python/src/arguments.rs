//! Named arguments that cross as a dict. PyO3's derived conversions would name Rust's types when they fail.

use drawstring::Filter;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{exception, invalid};

#[derive(FromPyObject)]
pub struct Arguments<'py>(Bound<'py, PyDict>);

impl<'py> Arguments<'py> {
    /// One that is absent counts as `None`.
    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        let py = self.0.py();
        let value = self.0.get_item(name)?.unwrap_or_else(|| py.None().into_bound(py));
        value.extract::<T>().map_err(|error| {
            let error: PyErr = error.into();
            let message = format!("`{name}` cannot be {value:?}");
            match error.is_instance_of::<PyTypeError>(py) {
                true => PyTypeError::new_err(message),
                false => exception(invalid(message)),
            }
        })
    }

    pub fn text(&self, name: &str) -> PyResult<Option<String>> {
        self.get(name)
    }

    pub fn flag(&self, name: &str) -> PyResult<bool> {
        self.0.get_item(name)?.map_or(Ok(false), |value| value.is_truthy())
    }

    pub fn filter(&self, name: &str) -> PyResult<Option<Filter>> {
        self.text(name)?.as_deref().map(Filter::parse).transpose().map_err(exception)
    }
}
