//! The bloom index: key ranges in an interval tree, then each file's filter.

use std::sync::Arc;

use arrow::array::Array;
use futures::{StreamExt, TryStreamExt, stream};

use super::interval_tree::IntervalTree;
use super::{KeyTable, Query};
use crate::error::Result;
use crate::format::bloom::{BloomFilter, FILTER_KEY, MAX_RECORD_KEY, MIN_RECORD_KEY, OLD_FILTER_KEY, TYPE_CODE_KEY};
use crate::read::OpenBase;
use crate::view::{DataFile, Snapshot};

/// A footer is taken to be at most this share of its file; filters are most of it.
const FOOTER_SHARE: u64 = 8;
/// With this many times more keys to probe than a file has rows, reading the file's keys is cheaper.
const PROBES_PER_ROW_MAX: u64 = 4;
/// The metadata table's filters come without key ranges, so every key is put to every file.
const METADATA_PROBES_MAX: usize = 10_000_000;
/// Fewer footers than this cost less than opening the statistics.
const MANY_FILES: usize = 32;

/// For each of `files`, whether it may hold one of the query's keys.
pub(super) async fn may_hold(snapshot: &Snapshot, query: &Arc<Query>, files: &[&DataFile]) -> Result<Vec<bool>> {
    let probes = query.keys.keys().len().saturating_mul(files.len());
    if !snapshot.context.settings.bloom_index_uses_metadata || probes > METADATA_PROBES_MAX {
        let in_range = by_statistics(snapshot, query, files).await?;
        let left: Vec<_> = files.iter().zip(&in_range).filter_map(|(file, is_in)| is_in.then_some(*file)).collect();
        let mut verdicts = by_footers(snapshot, query, &left).await?.into_iter();
        return Ok(in_range.into_iter().map(|is_in| is_in && verdicts.next() == Some(true)).collect());
    }
    let (filters, query) = (crate::metadata::bloom_filters(snapshot, files).await?, query.clone());
    let ask = move |filter: &BloomFilter| query.keys.keys().iter().flatten().any(|key| filter.may_contain(key));
    let ask_all = move || Ok(filters.iter().map(|filter| filter.as_ref().is_none_or(&ask)).collect());
    snapshot.context.env.compute(ask_all).await
}

/// Whether a key lies in the range of each file, as far as the metadata table can spare us reading footers.
async fn by_statistics(snapshot: &Snapshot, query: &Arc<Query>, files: &[&DataFile]) -> Result<Vec<bool>> {
    let env = &snapshot.context.env;
    if files.len() < env.size(MANY_FILES, 1) {
        return Ok(vec![true; files.len()]);
    }
    let (ranges, query) = (crate::metadata::key_ranges(snapshot, files).await?, query.clone());
    env.compute(move || {
        let mut keys = Vec::from_iter(query.keys.keys().iter().flatten());
        keys.sort_unstable();
        let has_key = |(least, greatest): &(String, String)| {
            keys.get(keys.partition_point(|key| *key < least.as_str())).is_some_and(|key| *key <= greatest.as_str())
        };
        Ok(ranges.iter().map(|range| range.as_ref().is_none_or(has_key)).collect())
    })
    .await
}

async fn by_footers(snapshot: &Snapshot, query: &Arc<Query>, files: &[&DataFile]) -> Result<Vec<bool>> {
    let (context, env) = (&snapshot.context, &snapshot.context.env);
    let mut answers = Vec::with_capacity(files.len());
    while answers.len() < files.len() {
        let mut footer_bytes = 0;
        let fits = |file: &&&DataFile| {
            footer_bytes += file.size / FOOTER_SHARE;
            footer_bytes <= context.task_budget() as u64
        };
        let rest = &files[answers.len()..];
        let window = &rest[..rest.iter().take_while(fits).count().max(1)];
        let opening: Vec<_> = window.iter().map(|file| OpenBase::open(snapshot, file)).collect();
        let footers: Vec<_> = stream::iter(opening).buffered(env.io_parallelism()).try_collect().await?;
        let query = query.clone();
        answers.extend(env.compute(move || Ok(probe(&query.keys, &footers))).await?);
    }
    Ok(answers)
}

enum Verdict {
    /// No key has been in its range yet, so its filter is still text.
    Unasked,
    Asking {
        filter: BloomFilter,
        probes_left: u64,
    },
    MayHold,
}

fn probe(keys: &KeyTable, footers: &[OpenBase]) -> Vec<bool> {
    let range =
        |id: usize| Some((footers[id].footer_value(MIN_RECORD_KEY)?, footers[id].footer_value(MAX_RECORD_KEY)?, id));
    let filled = || (0..footers.len()).filter(|&id| footers[id].rows() > 0);
    let tree = IntervalTree::new(filled().filter_map(range));
    let rangeless: Vec<usize> = filled().filter(|&id| range(id).is_none()).collect();

    let mut verdicts: Vec<_> = footers.iter().map(|_| Verdict::Unasked).collect();
    let mut undecided = filled().count();
    for key in keys.keys().iter().flatten() {
        if undecided == 0 {
            break;
        }
        let mut ask = |id: usize| undecided -= usize::from(verdicts[id].ask(&footers[id], key));
        // From U+E000 on, Hudi's writers disagree on the order of keys, so a range says nothing.
        if key.bytes().any(|byte| byte >= 0xEE) {
            filled().for_each(&mut ask);
        } else {
            rangeless.iter().copied().for_each(&mut ask);
            tree.stab(key, &mut ask);
        }
    }
    verdicts.iter().map(|verdict| matches!(verdict, Verdict::MayHold)).collect()
}

impl Verdict {
    /// Returns whether this key settled the matter.
    fn ask(&mut self, footer: &OpenBase, key: &str) -> bool {
        if let Self::Unasked = self {
            // The keys themselves stand in for a filter that is missing or damaged.
            let text = footer.footer_value(FILTER_KEY).or_else(|| footer.footer_value(OLD_FILTER_KEY));
            let Some(Ok(filter)) = text.map(|text| BloomFilter::decode(text, footer.footer_value(TYPE_CODE_KEY)))
            else {
                *self = Self::MayHold;
                return true;
            };
            *self = Self::Asking { filter, probes_left: footer.rows().saturating_mul(PROBES_PER_ROW_MAX) };
        }
        let Self::Asking { filter, probes_left } = self else { return false };
        *probes_left -= 1;
        let settles = *probes_left == 0 || filter.may_contain(key);
        if settles {
            *self = Self::MayHold;
        }
        settles
    }
}
