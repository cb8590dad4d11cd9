//! The first base files of a bootstrapped table. Each has the meta columns for the rows of a Parquet file elsewhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::adapt::batch_of;
use super::base::{OpenBase, Selector, Transform};
use super::shape::Shape;
use super::{Batches, partition};
use crate::config::TableConfig;
use crate::context::{Context, Stored};
use crate::env::{Env, StoreError, is_same_service};
use crate::format::bootstrap::{self, INDEX_PATH, SKELETON_TIME, SourceFile, is_skeleton};
use crate::format::file_name::split_path;
use crate::format::pandas::{self, RangeIndex};
use crate::format::schema::{RECORD_KEY, is_meta_column};
use crate::keys::{BuiltinKeys, TimestampText, column_at, java_text};
use crate::view::{DataFile, FileSlice, Snapshot};
use crate::{Error, Result};

/// Where the rows of `file` are, if it is a skeleton.
pub(super) fn source_folder<'a>(context: &'a Context, file: &DataFile) -> Option<&'a str> {
    context.config.bootstrap_folder().filter(|_| *file.time() == *SKELETON_TIME)
}

/// [`super::base::scan`] for a skeleton whose rows are in `folder`.
#[crate::boxed]
pub(super) async fn scan<'a>(
    snapshot: &'a Snapshot,
    folder: &'a str,
    file: &'a DataFile,
    mut shape: Shape,
    wanted: Selector<'a>,
    transform: Transform,
) -> Result<Batches> {
    let (config, partition) = (&snapshot.context.config, split_path(&file.path).0);
    let in_source = |error: Error| error.context(format!("the table's source {folder}"));
    let SourceFile { path, size } = listed_source(&snapshot.context, file).await.map_err(in_source)?;
    let OpenSource(source) = OpenSource::open(snapshot, &path, Some(size)).await.map_err(in_source)?;
    let skeleton = OpenBase::open(snapshot, file).await?;
    if source.rows() != skeleton.rows() {
        return Err(in_source(Error::damaged(format!(
            "it no longer has the {} rows of {}",
            skeleton.rows(),
            file.path
        ))));
    }
    // A partitioned folder has its partition columns in its paths alone.
    let is_in_path =
        |name: &String| config.partition_fields.contains(name) && source.parquet().schema().index_of(name).is_err();
    let in_path = shape.target.fields().iter().filter(|field| is_in_path(field.name()));
    shape.constants = in_path
        .map(|field| Ok((field.name().clone(), partition::value(config, partition, field)?)))
        .collect::<Result<_>>()?;

    let meta: Vec<_> = shape.target.fields().iter().filter(|field| is_meta_column(field.name())).cloned().collect();
    if meta.is_empty() {
        return source.scan(shape, wanted, transform);
    }
    // A source that was saved again can have its old size and other rows. The keys show it.
    let (target, own) = (shape.target.clone(), source.parquet().schema().clone());
    let are_checked = target.index_of(RECORD_KEY).is_ok() && has_builtin_keys(config);
    let key_fields = if are_checked { config.key_fields.clone() } else { Vec::new() };
    let is_needed = |name: &str| {
        target.index_of(name).is_err() && key_fields.iter().any(|path| path.split('.').next() == Some(name))
    };
    let fields = target.fields().iter().chain(own.fields().iter().filter(|field| is_needed(field.name())));
    shape.target = Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()));
    let changed = in_source(changed(&path));
    let whole = |file: OpenBase, shape| file.scan(shape, &|_| true, Arc::new(|rows, _| Ok(rows)));
    let meta = whole(skeleton, Shape { target: Arc::new(Schema::new(meta)), ..shape.clone() })?;
    let pairs = stream::try_unfold([(whole(source, shape)?, None), (meta, None)], next_pair);
    let (env, mut next_row) = (snapshot.context.env.clone(), 0);
    let stitch = move |[data, meta]: [RecordBatch; 2]| {
        let (env, transform, first_row) = (env.clone(), transform.clone(), next_row);
        next_row += data.num_rows() as u64;
        let fields = target.fields().iter().zip(data.columns());
        let columns = fields.map(|(field, own)| meta.column_by_name(field.name()).unwrap_or(own).clone()).collect();
        let rows = match key_fields.iter().all(|field| is_in_keys(field, &data, &meta)) {
            true => batch_of(&target, columns, data.num_rows()),
            false => Err(changed.clone()),
        };
        async move { env.compute(move || transform(rows?, first_row)).await }
    };
    Ok(pairs.and_then(stitch).boxed())
}

fn has_builtin_keys(config: &TableConfig) -> bool {
    BuiltinKeys::new(&|key| config.get(key).map(str::to_owned)).is_ok()
}

/// Whether each record key in `meta` has its row's value of `field`. Only text and integers print one way.
fn is_in_keys(field: &str, data: &RecordBatch, meta: &RecordBatch) -> bool {
    let column = column_at(data, field).ok().filter(|it| it.data_type().is_integer() || it.data_type().is_string());
    let values = column.and_then(|column| java_text(&column, TimestampText::Number).ok());
    let keys = meta.column_by_name(RECORD_KEY).and_then(|keys| keys.as_string_opt::<i32>());
    let Some((keys, values)) = keys.zip(values) else { return true };
    keys.iter().zip(&values).all(|pair| match pair {
        (Some(key), Some(value)) if !value.is_empty() && key != value => {
            format!(",{key},").contains(&format!(",{field}:{value},"))
        }
        _ => true,
    })
}

fn changed(path: &str) -> Error {
    Error::damaged(format!("{path} has changed since the table was bootstrapped"))
}

/// Two streams of as many rows, each with what is left of its last batch.
type Sides = [(Batches, Option<RecordBatch>); 2];

/// The next rows of both, which may cut their batches in other places.
async fn next_pair(mut sides: Sides) -> Result<Option<([RecordBatch; 2], Sides)>> {
    for (batches, rest) in &mut sides {
        if rest.as_ref().is_none_or(|rows| rows.num_rows() == 0) {
            *rest = batches.try_next().await?;
        }
    }
    let [(_, Some(data)), (_, Some(meta))] = &mut sides else { return Ok(None) };
    let count = data.num_rows().min(meta.num_rows());
    let take =
        |rows: &mut RecordBatch| std::mem::replace(rows, rows.slice(count, rows.num_rows() - count)).slice(0, count);
    Ok(Some(([take(data), take(meta)], sides)))
}

/// A file in the folder that a table is bootstrapped from.
pub(crate) struct OpenSource(OpenBase);

impl OpenSource {
    /// `size` is the one that it must have.
    pub(crate) async fn open(snapshot: &Snapshot, path: &str, size: Option<u64>) -> Result<Self> {
        let mut there = snapshot.clone();
        there.context =
            source_context(&snapshot.context, snapshot.context.config.bootstrap_folder().unwrap_or_default())?;
        match there.context.env.store.head(path).await {
            Ok(found) if size.is_none_or(|size| found.size == size) => {
                OpenBase::at(&there, path, found.size).await.map(Self)
            }
            Ok(_) => Err(changed(path)),
            Err(StoreError::NotFound(_)) => Err(Error::damaged(format!("{path} is gone"))),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.size
    }

    pub(crate) fn rows(&self) -> u64 {
        self.0.rows()
    }

    pub(crate) fn columns(&self) -> SchemaRef {
        let fields = self.0.parquet().schema().fields().iter().filter(|field| field.name() != pandas::ROW_NUMBERS);
        Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()))
    }

    /// The index that pandas has saved in place of a column.
    pub(crate) fn range_index(&self) -> Option<RangeIndex> {
        let notes = self.0.parquet().metadata().file_metadata().key_value_metadata()?;
        let index = RangeIndex::of(notes.iter().find(|note| note.key == pandas::NOTE)?.value.as_ref()?)?;
        self.columns().index_of(&index.name).is_err().then_some(index)
    }

    /// Its rows in `target`. `in_path` gives the one value of each column that it lacks.
    pub(crate) fn read(self, target: SchemaRef, in_path: impl Fn(&Field) -> Result<ArrayRef>) -> Result<Batches> {
        let own = self.columns();
        let lacking = target.fields().iter().filter(|field| own.index_of(field.name()).is_err());
        let constants = lacking.map(|field| Ok((field.name().clone(), in_path(field)?))).collect::<Result<_>>()?;
        self.0.scan(Shape { target, renames: Arc::default(), constants }, &|_| true, Arc::new(|rows, _| Ok(rows)))
    }
}

/// Where Hudi finds the rows of `slice`, if its base file is a skeleton.
pub(crate) async fn source_of(context: &Context, slice: &FileSlice) -> Result<Option<String>> {
    match context.config.bootstrap_folder().zip(slice.base.as_ref()).filter(|_| is_skeleton(slice)) {
        Some((folder, skeleton)) => Ok(Some(listed_source(context, skeleton).await?.uri(folder))),
        None => Ok(None),
    }
}

async fn listed_source(context: &Context, skeleton: &DataFile) -> Result<SourceFile> {
    let sources = sources_of(context, split_path(&skeleton.path).0).await?;
    let unlisted = || Error::damaged(format!("{INDEX_PATH} names no file for {}", skeleton.path));
    sources.get(&skeleton.name.file_id).cloned().ok_or_else(unlisted)
}

async fn sources_of(context: &Context, partition: &str) -> Result<Arc<BTreeMap<String, SourceFile>>> {
    if let Some(known) = context.cache.recent(partition) {
        return Ok(known);
    }
    let index = match context.cache.recent::<Bytes>(INDEX_PATH) {
        Some(index) => index,
        None => Arc::new(
            context
                .env
                .store
                .find(INDEX_PATH)
                .await?
                .ok_or_else(|| Error::damaged(format!("{INDEX_PATH} is missing")))?,
        ),
    };
    context.cache.add_recent(INDEX_PATH.to_owned(), index.clone(), index.len());
    let sources = Arc::new(bootstrap::sources(&index, partition).map_err(|error| error.context(INDEX_PATH))?);
    let size = sources.iter().map(|(file_id, source)| file_id.len() + source.path.len()).sum();
    context.cache.add_recent(partition.to_owned(), sources.clone(), size);
    Ok(sources)
}

/// The table's context, but on the store of `folder`.
fn source_context(context: &Context, folder: &str) -> Result<Arc<Context>> {
    if let Some(known) = context.cache.recent(folder) {
        return Ok(known);
    }
    // A table must not lead its reader to the reader's own disk, or send its credentials to a host that it has not named.
    if !is_same_service(folder, context.env.store.location()) {
        return Err(Error::unsupported("it lies on other storage than the table"));
    }
    let env = Env { store: Env::connect(folder, &context.given)?.store, ..context.env.clone() };
    let source = Arc::new(Context::new(env, context.config.clone(), Stored::default(), context.given.of_this_run())?);
    context.cache.add_recent(folder.to_owned(), source.clone(), size_of::<Context>());
    Ok(source)
}
