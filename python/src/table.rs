//! A handle on a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use drawstring::env::Env;
use drawstring::{Alteration, Filter, Options, Service, TableSpec, TableType};
use drawstring_oracle::check;
use pyo3::prelude::*;

use crate::error::{exception, invalid};
use crate::query::Query;
use crate::runtime::wait;
use crate::transaction::Transaction;
use crate::validator::Callback;
use crate::{input, reports};

type Pairs = BTreeMap<String, String>;

#[pyclass(frozen)]
pub struct Table(pub drawstring::Table);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Layout {
    name: String,
    is_merge_on_read: bool,
    key: Vec<String>,
    partition_by: Vec<String>,
    ordering: Option<String>,
    exist_ok: bool,
}

fn options(pairs: Pairs, validators: Vec<Py<PyAny>>) -> Options {
    let add = |options: Options, function| options.validator(Arc::new(Callback(Arc::new(function))));
    validators.into_iter().fold(pairs.into_iter().collect(), add)
}

fn service(name: &str, instant: Option<String>, comment: String) -> drawstring::Result<Service> {
    Ok(match (name, instant) {
        ("compaction", _) => Service::Compaction,
        ("log_compaction", _) => Service::LogCompaction,
        ("clustering", _) => Service::Clustering,
        ("clean", _) => Service::Clean,
        ("archive", _) => Service::Archive,
        ("savepoint", instant) => Service::Savepoint { instant, comment },
        ("delete_savepoint", Some(instant)) => Service::DeleteSavepoint(instant),
        ("restore", Some(instant)) => Service::Restore(instant),
        ("rollback", instant) => Service::Rollback(instant),
        _ => return Err(invalid(format!("there is no service {name:?}"))),
    })
}

#[pymethods]
impl Table {
    #[staticmethod]
    fn open(py: Python<'_>, location: &str, pairs: Pairs, validators: Vec<Py<PyAny>>) -> PyResult<Self> {
        wait(py, drawstring::Table::open(location, options(pairs, validators))).map(Self)
    }

    #[staticmethod]
    fn create(
        py: Python<'_>,
        location: &str,
        layout: Layout,
        pairs: Pairs,
        validators: Vec<Py<PyAny>>,
    ) -> PyResult<Self> {
        let table_type = if layout.is_merge_on_read { TableType::MergeOnRead } else { TableType::CopyOnWrite };
        let spec = TableSpec::new(layout.name).table_type(table_type).key(layout.key).partition_by(layout.partition_by);
        let (spec, options) = (layout.ordering.into_iter().fold(spec, TableSpec::ordering), options(pairs, validators));
        match layout.exist_ok {
            true => wait(py, drawstring::Table::open_or_create(location, &spec, options)).map(Self),
            false => wait(py, drawstring::Table::create(location, &spec, options)).map(Self),
        }
    }

    fn location(&self) -> &str {
        self.0.location()
    }

    fn properties(&self) -> Pairs {
        self.0.properties().clone()
    }

    fn alter(&self, py: Python<'_>, set: Pairs, unset: Vec<String>) -> PyResult<()> {
        let alteration = set.into_iter().fold(Alteration::new(), |alteration, (key, value)| alteration.set(key, value));
        wait(py, self.0.alter(&unset.into_iter().fold(alteration, Alteration::unset)))
    }

    fn describe(&self, py: Python<'_>) -> PyResult<String> {
        reports::to_json(&wait(py, self.0.describe())?)
    }

    fn query(&self) -> Query {
        Query(self.0.read())
    }

    fn write(&self, py: Python<'_>, operation: &str, data: &Bound<'_, PyAny>) -> PyResult<String> {
        let operation = operation.parse().map_err(exception)?;
        wait(py, self.0.write(operation, input::rows(data)?)).map(reports::commit)
    }

    fn delete_where(&self, py: Python<'_>, filter: &str) -> PyResult<String> {
        wait(py, self.0.delete_where(Filter::parse(filter).map_err(exception)?)).map(reports::commit)
    }

    fn drop_partitions(&self, py: Python<'_>, paths: Vec<String>) -> PyResult<String> {
        wait(py, self.0.drop_partitions(paths)).map(reports::commit)
    }

    fn begin(&self, py: Python<'_>) -> PyResult<Transaction> {
        wait(py, self.0.begin()).map(Transaction::new)
    }

    /// `step` is `run`, `schedule`, `execute` or `preview`.
    fn service(
        &self,
        py: Python<'_>,
        step: &str,
        name: &str,
        instant: Option<String>,
        comment: String,
    ) -> PyResult<Vec<String>> {
        let service = service(name, instant, comment).map_err(exception)?;
        let done = match step {
            "schedule" => Vec::from_iter(wait(py, self.0.schedule(&service))?),
            "preview" => Vec::from_iter(wait(py, self.0.preview(&service))?),
            "execute" => wait(py, self.0.execute(&service))?,
            _ => wait(py, self.0.run(&service))?,
        };
        Ok(done.into_iter().map(reports::service).collect())
    }

    fn wait_for_services(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, async {
            self.0.wait_for_services().await;
            Ok(())
        })
    }

    fn savepoints(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(wait(py, self.0.savepoints())?.into_iter().map(reports::savepoint).collect())
    }

    fn timeline(&self, py: Python<'_>, archived: bool) -> PyResult<Vec<String>> {
        let instants = if archived { wait(py, self.0.history())? } else { wait(py, self.0.timeline())? };
        Ok(instants.into_iter().map(reports::instant).collect())
    }
}

/// The report, and whether it finds the table healthy.
#[pyfunction]
#[pyo3(name = "check")]
pub fn audit(py: Python<'_>, location: &str, pairs: Pairs, quick: bool, global_keys: bool) -> PyResult<(String, bool)> {
    let (options, mut scope) = (options(pairs, Vec::new()), check::Options::default());
    (scope.quick, scope.global_keys) = (quick, global_keys);
    let report = wait(py, async {
        let mut report = check::check(&*Env::connect(location, &options)?.store, &scope).await?;
        if report.is_healthy() && !quick {
            report.add_metadata_differences(drawstring::Table::open(location, options).await?.check_metadata().await?);
        }
        Ok(report)
    })?;
    Ok((reports::to_json(&report)?, report.is_healthy()))
}
