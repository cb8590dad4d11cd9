//! Queries: plan file slices, prune them, and merge each into a stream of Arrow batches.

mod adapt;
mod base;
mod blend;
mod blocks;
mod bootstrap;
mod carry;
mod cdc;
mod changelog;
mod columns;
mod defaults;
mod deletes;
mod diff;
mod distributed;
mod explain;
mod follow;
mod gather;
mod log_buffer;
mod merge;
mod ordering;
mod output;
mod partition;
mod past_slices;
mod plan;
mod promote;
mod pruned;
mod query;
mod renames;
mod restored;
mod row_groups;
mod schema;
mod shape;
mod slice;
mod spill;
mod stream;

use std::ops::Range;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::stream::BoxStream;

pub(crate) use self::base::OpenBase;
pub(crate) use self::blend::{Blend, Stack};
pub(crate) use self::bootstrap::{OpenSource, source_of};
pub(crate) use self::changelog::is_changelog;
pub use self::distributed::ReadTask;
pub use self::explain::{Explanation, Extent};
pub use self::follow::Follow;
pub(crate) use self::merge::Tombstones;
pub(crate) use self::ordering::OrderingValues;
pub(crate) use self::partition::{as_shown, is_printed};
pub(crate) use self::pruned::has_pruned_commit_after;
pub(crate) use self::pruned::{refuse_if_behind_clean, refuse_if_unknown};
pub use self::query::Read;
pub(crate) use self::query::ReadLog;
pub(crate) use self::renames::struct_within;
pub(crate) use self::restored::{LOSES_FROM, RESTORED_TO, UNDOES_FROM};
pub(crate) use self::schema::{ReadSchema, data_schema, input_schema};
pub(crate) use self::slice::SliceReader;
pub use self::stream::BatchStream;
use crate::env::StoreError;
use crate::view::Snapshot;
use crate::{Error, Result};

/// Large enough to spread the cost of a batch, and small enough to stay in a core's cache.
const BATCH_ROWS: usize = 8192;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// [`fetch`], for what the next query or write is likely to need too: a footer, or a small file.
async fn fetch_and_keep(snapshot: &Snapshot, path: &str, range: Range<u64>) -> Result<Bytes> {
    let context = &snapshot.context;
    if !context.keeps((range.end - range.start) as usize) {
        return fetch(snapshot, path, range).await;
    }
    if let Some(bytes) = context.kept_range(path, &range) {
        return Ok(bytes);
    }
    fetch(snapshot, path, range.clone()).await.inspect(|bytes| context.keep_range(path, range.start, bytes))
}

/// Exactly the bytes `range` of a committed file.
async fn fetch(snapshot: &Snapshot, path: &str, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let env = &snapshot.context.env;
    let fetched = match &snapshot.context.disk_cache {
        Some(cache) => Box::pin(cache.get_range(env, path, range.clone())).await,
        None => env.store.get_range(path, range.clone()).await,
    };
    match fetched {
        Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
        Ok(_) => Err(match env.store.find_info(path).await? {
            Some(file) if file.size >= range.end => Error::short_reply(path),
            Some(_) => Error::damaged(format!("{path}: it ends before offset {}", range.end)),
            None => snapshot.explain_missing(path).await,
        }),
        Err(StoreError::NotFound(_)) => Err(snapshot.explain_missing(path).await),
        Err(error) => Err(error.into()),
    }
}
