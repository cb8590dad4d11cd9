//! Stored rows as a writer needs them: always with their record keys.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use crate::config::TableConfig;
use crate::error::{Error, Result};
use crate::format::schema::RECORD_KEY;
use crate::keys::{BuiltinKeys, KeyGenerator};
use crate::read::{Batches, SliceReader};
use crate::view::{FileSlice, Snapshot};

/// Reads the slices of one snapshot into one choice of columns.
pub(crate) struct Source {
    pub reader: SliceReader,
    /// Makes the keys of a table that does not store them.
    virtual_keys: Option<Arc<dyn KeyGenerator>>,
    pub snapshot: Snapshot,
}

impl Source {
    /// `columns` are among `rows`, which is `FileLayout::rows`. Batches start with them, and may have more.
    /// `generator` reads the top-level columns `key_roots`.
    #[crate::boxed]
    pub async fn new(
        snapshot: &Snapshot,
        generator: &Arc<dyn KeyGenerator>,
        key_roots: Vec<String>,
        rows: &Schema,
        columns: &SchemaRef,
    ) -> Result<Self> {
        let virtual_keys = (!snapshot.context.config.populate_meta_fields).then(|| generator.clone());
        let mut columns = columns.clone();
        if virtual_keys.is_some() {
            let is_added = |name: &str| key_roots.iter().any(|root| root == name) && columns.index_of(name).is_err();
            let added = rows.fields().iter().filter(|field| is_added(field.name()));
            columns = Arc::new(Schema::new(columns.fields().iter().chain(added).cloned().collect::<Vec<_>>()));
        }
        Ok(Self { reader: SliceReader::new(snapshot, columns).await?, virtual_keys, snapshot: snapshot.clone() })
    }

    /// The merged rows of `slice`.
    pub fn rows(&self, slice: &FileSlice) -> Batches {
        self.keyed(self.reader.read(slice))
    }

    pub fn keyed(&self, batches: Batches) -> Batches {
        let Some(generator) = self.virtual_keys.clone() else { return batches.and_then(has_keys).boxed() };
        let env = self.snapshot.context.env.clone();
        let add_keys = move |batch: RecordBatch| {
            let (env, generator) = (env.clone(), generator.clone());
            async move { env.compute(move || with_keys(batch, generator.as_ref())).await }
        };
        batches.and_then(add_keys).boxed()
    }
}

async fn has_keys(batch: RecordBatch) -> Result<RecordBatch> {
    match batch.column_by_name(RECORD_KEY) {
        Some(keys) if keys.null_count() == 0 => Ok(batch),
        _ => Err(Error::damaged("a stored row has no record key")),
    }
}

fn with_keys(batch: RecordBatch, generator: &dyn KeyGenerator) -> Result<RecordBatch> {
    let keys = generator.record_keys(&batch).map_err(Error::damaged)?;
    let (schema, mut columns, _) = batch.into_parts();
    columns[schema.index_of(RECORD_KEY).map_err(Error::damaged)?] = Arc::new(keys);
    RecordBatch::try_new(schema, columns).map_err(Error::damaged)
}

/// The record keys of rows that were read from the table, whether or not it stores them.
pub(crate) fn stored_keys(config: &TableConfig, rows: &RecordBatch) -> Result<StringArray> {
    if !config.populate_meta_fields {
        return BuiltinKeys::new(&|key| config.get(key).map(str::to_owned))?.record_keys(rows);
    }
    let keys = rows.column_by_name(RECORD_KEY).and_then(|keys| keys.as_string_opt()).cloned();
    keys.ok_or_else(|| Error::damaged("the rows have no record keys"))
}
