//! One write, which a table commits at once and a transaction adds to its others.

use std::collections::BTreeMap;

use drawstring::{Assignments, Commit, Filter, Merge, Operation, Result, Rows, Table, Transaction};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::error::{exception, invalid};
use crate::input;

pub enum Change {
    Write(Operation, Rows),
    Delete(Filter),
    Update(Assignments, Option<Filter>),
    Merge(Merge, Rows),
    DropPartitions(Vec<String>),
}

impl Change {
    pub fn of(kind: &str, given: &Arguments<'_>) -> PyResult<Self> {
        let rows = || input::rows(&given.get::<Bound<'_, PyAny>>("data")?);
        Ok(match kind {
            "write" => Self::Write(given.get::<String>("operation")?.parse().map_err(exception)?, rows()?),
            "delete" => Self::Delete(Filter::parse(&given.get::<String>("predicate")?).map_err(exception)?),
            "update" => Self::Update(assignments(given)?, given.filter("predicate")?),
            "merge" => {
                let merge = given.get::<Vec<Arguments<'_>>>("clauses")?.iter().try_fold(Merge::new(), with_clause)?;
                Self::Merge(if given.flag("in_any_partition")? { merge.in_any_partition() } else { merge }, rows()?)
            }
            "drop_partitions" => Self::DropPartitions(given.get("paths")?),
            _ => return Err(exception(invalid(format!("there is no write {kind:?}")))),
        })
    }

    pub async fn commit_to(self, table: &Table) -> Result<Commit> {
        match self {
            Self::Write(operation, rows) => table.write(operation, rows).await,
            Self::Delete(filter) => table.delete_where(filter).await,
            Self::Update(values, filter) => table.update(values, filter).await,
            Self::Merge(merge, rows) => table.merge(&merge, rows).await,
            Self::DropPartitions(paths) => table.drop_partitions(paths).await,
        }
    }

    pub async fn add_to(self, transaction: &mut Transaction) -> Result<()> {
        match self {
            Self::Write(operation, rows) => transaction.write(operation, rows).await,
            Self::Delete(filter) => transaction.delete_where(filter).await,
            Self::Update(values, filter) => transaction.update(values, filter).await,
            Self::Merge(merge, rows) => transaction.merge(&merge, rows).await,
            Self::DropPartitions(paths) => transaction.drop_partitions(paths).await,
        }
    }
}

fn assignments(given: &Arguments<'_>) -> PyResult<Assignments> {
    let updates: BTreeMap<String, String> = given.get("updates")?;
    updates.iter().try_fold(Assignments::new(), |all, (column, value)| all.set_to(column, value)).map_err(exception)
}

fn with_clause(merge: Merge, clause: &Arguments<'_>) -> PyResult<Merge> {
    let condition = clause.filter("predicate")?;
    Ok(match clause.get::<String>("when")?.as_str() {
        "matched_update" => merge.when_matched_update(condition, assignments(clause)?),
        "matched_update_all" => merge.when_matched_update_all(condition),
        "matched_delete" => merge.when_matched_delete(condition),
        "not_matched_insert" => merge.when_not_matched_insert(condition, assignments(clause)?),
        "not_matched_insert_all" => merge.when_not_matched_insert_all(condition),
        "not_matched_by_source_update" => merge.when_not_matched_by_source_update(condition, assignments(clause)?),
        "not_matched_by_source_delete" => merge.when_not_matched_by_source_delete(condition),
        other => return Err(exception(invalid(format!("there is no merge clause {other:?}")))),
    })
}
