//! A Python function as a validator.

use std::sync::Arc;

use async_trait::async_trait;
use drawstring::{Error, ErrorKind, Read, Result, Validator};
use pyo3::prelude::*;

use crate::error::kind_named;
use crate::query::Query;

/// Takes two queries, and returns nothing or else the kind and the text of an error.
#[derive(Debug)]
pub struct Callback(pub Arc<Py<PyAny>>);

#[async_trait]
impl Validator for Callback {
    async fn validate(&self, before: Read, after: Read) -> Result<()> {
        let function = self.0.clone();
        let call = move |py: Python<'_>| -> PyResult<Option<(String, String)>> {
            function.bind(py).call1((Query(before), Query(after)))?.extract()
        };
        // It waits for its own queries, which a thread of the runtime must not.
        let called = tokio::task::spawn_blocking(|| Python::attach(|py| call(py).map_err(|it| it.to_string()))).await;
        match called.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(None) => Ok(()),
            Ok(Some((kind, message))) => Err(Error::new(kind_named(&kind), message)),
            Err(cause) => Err(Error::new(ErrorKind::Rejected, format!("a validator failed: {cause}"))),
        }
    }
}
