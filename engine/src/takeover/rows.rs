//! The stored rows, as witnesses of how their keys were made and placed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::format::schema::{RECORD_KEY, arrow_with_meta_columns};
use crate::read::SliceReader;
use crate::timeline::GroupId;
use crate::view::{FileSlice, Partitions, Snapshot};
use crate::{Result, metadata};

/// A sample has this many of the newest slices, and as many of the oldest.
const SAMPLED_AT_EACH_END: usize = 4;

/// Batches that have rows, each with its file group.
pub(super) type StoredRows = BoxStream<'static, Result<(GroupId, RecordBatch)>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// The first rows of a few slices. They can refute a setting, and never prove one.
    Sample,
    Whole,
}

/// The record keys, and the columns that keys and paths are made of. `schema` is as the files have it.
pub(super) async fn stored_rows(snapshot: &Snapshot, schema: &Schema, extent: Extent) -> Result<StoredRows> {
    let config = &snapshot.context.config;
    let is_needed = |name: &str| {
        let mut paths = config.key_fields.iter().chain(&config.partition_fields);
        (name == RECORD_KEY && config.populate_meta_fields) || paths.any(|path| path.split('.').next() == Some(name))
    };
    let all = arrow_with_meta_columns(schema);
    let needed: Vec<_> = all.fields().iter().filter(|field| is_needed(field.name())).cloned().collect();
    let reader = SliceReader::new(snapshot, Arc::new(Schema::new(needed))).await?;
    let groups = metadata::listed_view(snapshot, Partitions::All).await?.groups;
    let mut slices: Vec<_> = groups.into_iter().filter_map(|group| group.current).collect();
    if extent == Extent::Sample && slices.len() > 2 * SAMPLED_AT_EACH_END {
        slices.sort_by_cached_key(|slice| slice.files().map(|file| file.time()).max());
        slices.drain(SAMPLED_AT_EACH_END..slices.len() - SAMPLED_AT_EACH_END);
    }
    let batches_of_each = if extent == Extent::Sample { 1 } else { usize::MAX };
    let read = move |slice: FileSlice| {
        let filled = reader.read(&slice).try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        filled.take(batches_of_each).map_ok(move |rows| ((slice.partition.clone(), slice.file_id.clone()), rows))
    };
    Ok(stream::iter(snapshot.readable(slices).await?).flat_map(read).boxed())
}
