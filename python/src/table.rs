//! A handle on a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow_pyarrow::PyArrowType;
use drawstring::env::Env;
use drawstring::{Alteration, Filter, MetadataIndex, Options, Service, SyncOptions, TableSpec, TableType};
use drawstring_oracle::check;
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::change::Change;
use crate::error::{exception, invalid};
use crate::query::Query;
use crate::runtime::wait;
use crate::transaction::Transaction;
use crate::validator::Callback;
use crate::{reports, terms};

type Pairs = BTreeMap<String, String>;

#[pyclass(frozen)]
pub struct Table(pub drawstring::Table);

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

fn with_column_change(alteration: Alteration, change: &Arguments<'_>) -> PyResult<Alteration> {
    let path: String = change.get("column")?;
    let data_type = || change.get::<PyArrowType<DataType>>("type").map(|given| given.0);
    Ok(match change.get::<String>("action")?.as_str() {
        "add" => alteration.add_column(path, data_type()?),
        "rename" => alteration.rename_column(path, change.get::<String>("name")?),
        "retype" => alteration.column_type(path, data_type()?),
        "drop" => alteration.drop_column(path),
        other => return Err(exception(invalid(format!("there is no column change {other:?}")))),
    })
}

fn index(given: &Arguments<'_>) -> PyResult<MetadataIndex> {
    let kind: String = given.get("kind")?;
    Ok(match (kind.as_str(), given.text("name")?, given.text("column")?, given.text("function")?) {
        ("files", None, None, None) => MetadataIndex::Files,
        ("column_stats", None, None, None) => MetadataIndex::ColumnStats,
        ("partition_stats", None, None, None) => MetadataIndex::PartitionStats,
        ("bloom_filters", None, None, None) => MetadataIndex::BloomFilters,
        ("record_index", None, None, None) => MetadataIndex::Record,
        ("secondary", Some(name), Some(column), None) => MetadataIndex::Secondary { name, column },
        ("expression", Some(name), Some(column), Some(function)) => {
            MetadataIndex::Expression { name, function, column }
        }
        _ => {
            return Err(exception(invalid(format!(
                "no index is {kind:?} with these arguments: files, column_stats, partition_stats, bloom_filters and \
                 record_index take none, secondary takes a column, and expression a column and a function"
            ))));
        }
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
        layout: Arguments<'_>,
        pairs: Pairs,
        validators: Vec<Py<PyAny>>,
    ) -> PyResult<Self> {
        let table_type = if layout.flag("is_merge_on_read")? { TableType::MergeOnRead } else { TableType::CopyOnWrite };
        let spec = TableSpec::new(layout.get::<String>("name")?).table_type(table_type);
        let spec = spec.key(layout.get::<Vec<String>>("key")?).partition_by(layout.get::<Vec<String>>("partition_by")?);
        let spec = layout.text("ordering")?.into_iter().fold(spec, TableSpec::ordering);
        let options = options(pairs, validators);
        match layout.flag("exist_ok")? {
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

    /// The key columns and the partition columns.
    fn layout(&self) -> (Vec<String>, Vec<String>) {
        let partitions = self.0.partition_fields().iter().map(|field| drawstring_input::column_of(field).to_owned());
        (self.0.key_fields().to_vec(), partitions.collect())
    }

    fn with_terms(&self, terms: Arguments<'_>) -> PyResult<Self> {
        Ok(Self(self.0.with(terms::write_options(&terms)?)))
    }

    fn alter_columns(&self, py: Python<'_>, changes: Vec<Arguments<'_>>) -> PyResult<()> {
        wait(py, self.0.alter(&changes.iter().try_fold(Alteration::new(), with_column_change)?))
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

    fn change(&self, py: Python<'_>, kind: &str, given: Arguments<'_>) -> PyResult<String> {
        wait(py, Change::of(kind, &given)?.commit_to(&self.0)).map(reports::commit)
    }

    fn ingest(&self, py: Python<'_>, source: &Self, name: &str) -> PyResult<Option<String>> {
        Ok(wait(py, self.0.ingest(name).load_table(&source.0))?.map(reports::commit))
    }

    fn app_version(&self, py: Python<'_>, app_id: &str) -> PyResult<Option<u64>> {
        wait(py, self.0.app_version(app_id))
    }

    fn erase(&self, py: Python<'_>, predicate: &str, dry_run: bool) -> PyResult<String> {
        let filter = Filter::parse(predicate).map_err(exception)?;
        let erased = if dry_run { wait(py, self.0.preview_erase(filter)) } else { wait(py, self.0.erase(filter)) };
        reports::to_json(&erased?)
    }

    fn sync(&self, py: Python<'_>, to: Vec<String>, full: bool) -> PyResult<Vec<String>> {
        let options = to.into_iter().fold(SyncOptions::new().full(full), SyncOptions::to);
        wait(py, self.0.sync(&options))?.iter().map(reports::to_json).collect()
    }

    fn repair(&self, py: Python<'_>, dry_run: bool) -> PyResult<Vec<String>> {
        let remedies = if dry_run { wait(py, self.0.preview_repair()) } else { wait(py, self.0.repair()) };
        remedies?.iter().map(reports::to_json).collect()
    }

    fn indexes(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(wait(py, self.0.indexes())?.into_iter().map(reports::index).collect())
    }

    fn create_index(&self, py: Python<'_>, given: Arguments<'_>) -> PyResult<Vec<String>> {
        wait(py, self.0.create_index(&index(&given)?))
    }

    fn drop_index(&self, py: Python<'_>, name: &str) -> PyResult<Vec<String>> {
        wait(py, self.0.drop_index(name))
    }

    /// The newest first, so that a limit spares reading the others.
    fn history(&self, py: Python<'_>, given: Arguments<'_>) -> PyResult<Vec<String>> {
        let limit = given.get::<Option<usize>>("limit")?.unwrap_or(usize::MAX);
        wait(py, async {
            let mut entries = Vec::new();
            for instant in self.0.history().await?.iter().rev() {
                if entries.len() == limit {
                    break;
                }
                entries.extend(self.0.summary(instant).await?.map(|summary| reports::history_entry(instant, &summary)));
            }
            Ok(entries)
        })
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
        let done = match (step, &service) {
            ("preview", Service::Restore(target)) => vec![wait(py, self.0.preview_restore(target))?],
            ("run", Service::Restore(target)) => vec![wait(py, self.0.restore(target))?],
            ("schedule", _) => Vec::from_iter(wait(py, self.0.schedule(&service))?),
            ("preview", _) => Vec::from_iter(wait(py, self.0.preview(&service))?),
            ("execute", _) => wait(py, self.0.execute(&service))?,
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
        let mut report = check::check(&*Env::find(location, &options).await?.store, &scope).await?;
        if report.is_healthy() && !quick {
            report.add_metadata_differences(drawstring::Table::open(location, options).await?.check_metadata().await?);
        }
        Ok(report)
    })?;
    Ok((reports::to_json(&report)?, report.is_healthy()))
}
