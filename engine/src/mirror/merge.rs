//! Merging all files of one group into a base file, a block at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use bytes::Bytes;

use super::encode::{BaseFile, Encoded, Sizes};
use crate::Result;
use crate::format::hfile::Cell;
use crate::metadata::record::Codec;
use crate::metadata::source::{self, Run, Version};

/// The next cell of a run, as the heap orders it: its key, the run's number, and its value.
type Head = Reverse<(Bytes, usize, Bytes)>;

impl Run {
    fn head(&mut self, number: usize) -> Result<Option<Head>> {
        Ok(self.cells.next().transpose()?.map(|Cell { key, value }| Reverse((key, number, value))))
    }
}

/// `runs` are in the order in which they apply.
pub(super) fn merged_file(mut runs: Vec<Run>, codec: &Arc<Codec>, sizes: Sizes) -> Result<Encoded> {
    let bytes = runs.iter().map(|run| run.bytes).sum();
    // A damaged count must not size the filter, and no cell takes less than a byte.
    let mut file = BaseFile::new(runs.iter().map(|run| run.count.min(run.bytes)).sum(), bytes, sizes);
    let mut heads = BinaryHeap::new();
    for (number, run) in runs.iter_mut().enumerate() {
        heads.extend(run.head(number)?);
    }
    let is_ours = |run: &Run| run.codec.as_ref().is_some_and(|theirs| Arc::ptr_eq(theirs, codec));
    let mut versions = Vec::new();
    while let Some((key, number, value)) = take(&mut heads, &mut runs)? {
        let is_last = heads.peek().is_none_or(|Reverse((next, ..))| *next != key);
        // Most keys of a large index have one version, which we wrote, and so need no decoding.
        if is_last && versions.is_empty() && is_ours(&runs[number]) {
            file.push(key, &value)?;
            continue;
        }
        versions.push(Version { key: key.clone(), value: runs[number].codec.clone().map(|codec| (codec, value)) });
        if is_last && let Some(record) = source::merge(&std::mem::take(&mut versions))? {
            file.push(key, &codec.encode(&record)?)?;
        }
    }
    file.finish(codec)
}

fn take(heads: &mut BinaryHeap<Head>, runs: &mut [Run]) -> Result<Option<(Bytes, usize, Bytes)>> {
    let Some(mut least) = heads.peek_mut() else { return Ok(None) };
    let number = least.0.1;
    Ok(Some(match runs[number].head(number)? {
        Some(next) => std::mem::replace(&mut *least, next).0,
        None => PeekMut::pop(least).0,
    }))
}
