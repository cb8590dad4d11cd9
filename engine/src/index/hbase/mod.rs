//! The HBase index: one row for each record key, in the cells that Hudi gives it.
//!
//! A put can fail, or land at any later time, so what an entry says is only a hint. We never remove an entry or a mark
//! of copies, so their presence can be relied on: a key without an entry is new, and one without the mark is in at most
//! one file group. That holds for the instants that the [`Head`] names; the others raise [`Doubts`].

mod doubts;
mod head;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use self::doubts::Doubts;
pub(crate) use self::head::Head;
use super::KeyTable;
use crate::context::Context;
use crate::env::{HBaseRows, HBaseScan, HBaseTable, at_once};
use crate::options::{HBASE_TABLE, HBASE_URL, IndexType};
use crate::timeline::{GroupId, InstantTime};
use crate::view::Snapshot;
use crate::{Error, Result};

const COMMIT: &str = "commit_ts";
const FILE_ID: &str = "file_name";
const PARTITION: &str = "partition_path";
const HAS_COPIES: &str = "drawstring_copies";
/// Starts the commit time of a key that is gone. It sorts after every time, so Hudi takes the key for new.
const DELETED: &str = "deleted-";

/// What one request may take, where a key counts a few bytes more. Keys travel in the URL, which is limited to 64 KiB.
const BATCH_BYTES: usize = 32 << 10;
const BYTES_AROUND_KEY: usize = 6;
const REQUESTS_IN_FLIGHT: usize = 8;
const PAGE_ROWS: usize = 10_000;
/// An instant time is in a zone of its own, and HBase has its own clock.
const CLOCK_MARGIN_MS: i64 = 24 * 3_600_000;

/// What the index says of one key.
pub(crate) struct Entry {
    pub commit: InstantTime,
    /// Absent if the key has been deleted.
    pub group: Option<GroupId>,
    /// Whether the key has ever been in several groups at once. A put never takes that back.
    pub has_copies: bool,
}

impl Entry {
    fn of(mut cells: BTreeMap<String, String>) -> Option<Self> {
        let (commit, has_copies) = (cells.remove(COMMIT)?, cells.contains_key(HAS_COPIES));
        let group = cells.remove(PARTITION).zip(cells.remove(FILE_ID)).filter(|_| !commit.starts_with(DELETED));
        Some(Self { commit: InstantTime::of(commit.trim_start_matches(DELETED)), group, has_copies })
    }

    fn cells(&self) -> BTreeMap<String, String> {
        let commit = format!("{}{}", if self.group.is_none() { DELETED } else { "" }, self.commit);
        // Hudi reads all three before it looks at the commit.
        let (partition, file_id) = self.group.clone().unwrap_or_default();
        let cells = [(COMMIT, commit), (FILE_ID, file_id), (PARTITION, partition)].into_iter();
        let mark = self.has_copies.then(|| (HAS_COPIES, "true".to_owned()));
        cells.chain(mark).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// Where to look first for some keys.
#[derive(Default)]
pub(super) struct Hints {
    pub groups: BTreeSet<GroupId>,
    /// The rows whose keys have an entry. One that is in none of `groups` may be anywhere.
    pub known: Vec<u32>,
}

pub(crate) struct HBaseIndex {
    context: Arc<Context>,
    table: Arc<dyn HBaseTable>,
}

impl HBaseIndex {
    /// `None` if the table has another index.
    pub fn of(context: &Arc<Context>) -> Result<Option<Self>> {
        Ok(Self::table_of(context)?.map(|table| Self { context: context.clone(), table }))
    }

    pub(super) fn table_of(context: &Context) -> Result<Option<Arc<dyn HBaseTable>>> {
        let settings = &context.settings;
        match (settings.index_type, &settings.hbase_url, &settings.hbase_table) {
            (IndexType::HBase, Some(url), Some(name)) => context.env.hbase.table(url, name).map(Some),
            (IndexType::HBase, ..) => Err(Error::invalid(format!(
                "the HBase index needs {HBASE_URL}, the address of HBase's REST server, and {HBASE_TABLE}"
            ))),
            _ => Ok(None),
        }
    }

    /// `None` if the index cannot narrow the search.
    pub(super) async fn hints(&self, snapshot: &Snapshot, keys: &KeyTable) -> Result<Option<Hints>> {
        // A transaction's own writes raise its checkpoint past commits that it has not seen.
        let is_for_snapshot =
            |head: &Head| head.mended <= snapshot.timeline.checkpoint().min(snapshot.loaded.checkpoint());
        let Some(head) = self.head().await?.filter(is_for_snapshot) else { return Ok(None) };
        let doubts = Doubts::since(&head, snapshot).await?;
        if doubts.is_total || doubts.may_lose_entries {
            return Ok(None);
        }
        let mut hints = Hints { groups: doubts.groups(), known: Vec::new() };
        for rows in keys.rows().chunks(PAGE_ROWS * REQUESTS_IN_FLIGHT) {
            for (key, entry) in self.get(&Vec::from_iter(rows.iter().map(|row| keys.key(*row)))).await? {
                if entry.has_copies {
                    return Ok(None);
                }
                hints.known.extend(keys.find(&key));
                hints.groups.extend(entry.group);
            }
        }
        Ok(Some(hints))
    }

    /// The entries of those of `keys` that have one.
    pub async fn get(&self, keys: &[&str]) -> Result<BTreeMap<String, Entry>> {
        let get = async |batch: &[&str]| {
            // The server answers some failures as it does a lack of rows, so each request asks for one that exists.
            let rows = self.table.get(&[batch, &[head::ROW]].concat()).await?;
            self.head_among(&rows)?.ok_or_else(|| Error::storage("the HBase index was emptied while it was in use"))?;
            Ok(rows)
        };
        let found = at_once(REQUESTS_IN_FLIGHT, self.batches(keys, |key| key).into_iter().map(get).collect()).await?;
        Ok(entries(found.into_iter().flatten()))
    }

    pub async fn put(&self, entries: &[(&str, Entry)]) -> Result<()> {
        let put = async |batch: &[(&str, Entry)]| {
            self.table.put(&batch.iter().map(|(key, entry)| ((*key).to_owned(), entry.cells())).collect()).await
        };
        let puts = self.batches(entries, |(key, _)| key).into_iter().map(put).collect();
        at_once(REQUESTS_IN_FLIGHT, puts).await.map(drop)
    }

    /// Some of the keys whose entries one of `instants` has put: the next in order `after` a key.
    pub async fn keys_put_by(&self, instants: &BTreeSet<InstantTime>, after: Option<&str>) -> Result<Vec<String>> {
        let Some(first) = instants.first() else { return Ok(Vec::new()) };
        let since_ms = first.wall_ms().map_or(0, |time| time - CLOCK_MARGIN_MS);
        let containing: Vec<String> = instants.iter().map(InstantTime::to_string).collect();
        let limit = self.context.env.size(PAGE_ROWS, 1);
        let scan = HBaseScan { cell: COMMIT, containing: &containing, since_ms, after, limit };
        Ok(self.table.scan(scan).await?.into_keys().collect())
    }

    fn batches<'a, T>(&self, mut items: &'a [T], key: fn(&T) -> &str) -> Vec<&'a [T]> {
        let (mut batches, limit) = (Vec::new(), self.context.env.size(BATCH_BYTES, 10));
        while !items.is_empty() {
            let mut bytes = 0;
            let fits = |item: &&T| {
                bytes += key(item).len() + BYTES_AROUND_KEY;
                bytes <= limit
            };
            let (batch, rest) = items.split_at(items.iter().take_while(fits).count().max(1));
            batches.push(batch);
            items = rest;
        }
        batches
    }
}

fn entries(rows: impl IntoIterator<Item = <HBaseRows as IntoIterator>::Item>) -> BTreeMap<String, Entry> {
    rows.into_iter().filter_map(|(key, cells)| Some((key, Entry::of(cells)?))).collect()
}
