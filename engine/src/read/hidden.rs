//! Tells whether some logs of a slice can be merged without the others.
//!
//! A delete with an ordering value defeats a later record that has a lower one. After a plain delete it has no effect,
//! and that record is live. So logs that hold such a pair cannot tell the key's fate by themselves.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Schema};
use futures::TryStreamExt;

use super::slice::SliceReader;
use crate::Result;
use crate::format::schema::RECORD_KEY;
use crate::view::{FileSlice, Snapshot};

/// Whether any of `slices` ends a key with an ordered delete, though a record of that key follows such a delete.
#[crate::boxed]
pub(super) async fn delete_hides_record(snapshot: &Snapshot, slices: &[FileSlice]) -> Result<bool> {
    snapshot.context.env.mark("increment-lacks-older-logs");
    let keys_only = Arc::new(Schema::new(vec![Field::new(RECORD_KEY, DataType::Utf8, true)]));
    let reader = SliceReader::new(snapshot, keys_only).await?;
    for slice in slices.iter().filter(|slice| slice.logs.len() > 1) {
        let ends_deleted = ordered_deletes(&reader, slice).await?;
        if ends_deleted.is_empty() {
            continue;
        }
        let mut deleted_earlier: HashSet<String> = HashSet::new();
        let alone = |log| FileSlice { base: None, logs: vec![log], ..slice.clone() };
        for [earlier, log] in slice.logs.array_windows() {
            let deleted = ordered_deletes(&reader, &alone(earlier.clone())).await?;
            deleted_earlier.extend(deleted.into_iter().filter(|key| ends_deleted.contains(key)));
            if deleted_earlier.is_empty() {
                continue;
            }
            let mut records = reader.read(&alone(log.clone()));
            while let Some(batch) = records.try_next().await? {
                if batch.column(0).as_string::<i32>().iter().flatten().any(|key| deleted_earlier.contains(key)) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// The keys whose last word in the logs of `slice` is a delete with an ordering value.
async fn ordered_deletes(reader: &SliceReader, slice: &FileSlice) -> Result<HashSet<String>> {
    let tombstones = reader.tombstones(slice).await?;
    let ordered = tombstones.iter().filter(|found| !found.ordering.is_empty());
    let keys = ordered.flat_map(|found| found.keys.iter().zip(&found.is_plain));
    Ok(keys.filter_map(|(key, is_plain)| key.filter(|_| !is_plain)).map(str::to_owned).collect())
}
