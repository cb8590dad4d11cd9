//! Stored rows as a writer needs them: always with their record keys.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use super::keying::Keying;
use super::layout::FileLayout;
use super::sizing::{Task, TaskKind};
use crate::error::{Error, Result};
use crate::format::schema::RECORD_KEY;
use crate::keys::KeyGenerator;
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
    #[crate::boxed]
    pub(super) async fn new(snapshot: &Snapshot, keying: &Keying, rows: &Schema, columns: &SchemaRef) -> Result<Self> {
        let virtual_keys = (!snapshot.context.config.populate_meta_fields).then(|| keying.generator.clone());
        let mut columns = columns.clone();
        if virtual_keys.is_some() {
            let is_added = |name: &str| keying.key_roots().any(|root| root == name) && columns.index_of(name).is_err();
            let added = rows.fields().iter().filter(|field| is_added(field.name()));
            columns = Arc::new(Schema::new(columns.fields().iter().chain(added).cloned().collect::<Vec<_>>()));
        }
        Ok(Self { reader: SliceReader::new(snapshot, columns).await?, virtual_keys, snapshot: snapshot.clone() })
    }

    /// Reads whole rows, if one of `tasks` rewrites a slice.
    pub(super) async fn for_tasks(
        snapshot: &Snapshot,
        keying: &Keying,
        layout: &FileLayout,
        tasks: &[Task],
    ) -> Result<Option<Self>> {
        if !tasks.iter().any(|task| matches!(task.kind, TaskKind::Rewrite(_))) {
            return Ok(None);
        }
        Self::new(snapshot, keying, &layout.rows, &layout.rows).await.map(Some)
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
