//! Changing rows on their way into a table.

use std::collections::BTreeSet;
use std::fmt::Debug;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{is_null, nullif};
use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::{Error, Result};

/// A stream of batches.
pub type Rows = BoxStream<'static, Result<RecordBatch>>;

/// A step between the files of an [`Ingest`](crate::Ingest) and its table.
#[async_trait]
pub trait Transform: Debug + Send + Sync {
    /// Takes the rows of one commit. It may be called again for the same rows.
    async fn apply(&self, rows: Rows) -> Result<Rows>;
}

/// Makes each field of a struct a column: `address.city` becomes `address_city`. Lists and maps stay whole.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Flatten;

impl Flatten {
    /// The transform.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Transform for Flatten {
    async fn apply(&self, rows: Rows) -> Result<Rows> {
        Ok(rows.map(|batch| flatten(&batch?)).boxed())
    }
}

type Column = (String, ArrayRef, bool);

fn flatten(batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        push_leaves((field.name().clone(), values.clone(), field.is_nullable()), &mut columns)?;
    }
    let mut names = BTreeSet::new();
    if let Some((name, ..)) = columns.iter().find(|(name, ..)| !names.insert(name)) {
        return Err(Error::invalid(format!("flattening gives two columns the name `{name}`")));
    }
    RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::invalid)
}

fn push_leaves((name, values, is_nullable): Column, leaves: &mut Vec<Column>) -> Result<()> {
    let Some(parent) = values.as_struct_opt() else {
        leaves.push((name, values, is_nullable));
        return Ok(());
    };
    for (field, child) in parent.fields().iter().zip(parent.columns()) {
        // A field of a null struct holds anything.
        let child = match parent.null_count() {
            0 => child.clone(),
            _ => is_null(parent).and_then(|absent| nullif(child, &absent)).map_err(Error::invalid)?,
        };
        push_leaves((format!("{name}_{}", field.name()), child, is_nullable || field.is_nullable()), leaves)?;
    }
    Ok(())
}
