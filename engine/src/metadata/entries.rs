//! Changes to one partition of the metadata table, and the files that hold them.

use arrow::array::StringArray;

use super::keys;
use super::record::{Codec, Record};
use crate::Result;
use crate::format::bloom::{self, BloomFilter};
use crate::format::hfile::{self, HFileWriter};
use crate::format::log::{Block, BlockKind, Deletes, Header, OrderingValue};

/// A point look-up reads one block of this size.
const BLOCK_BYTES: usize = 64 << 10;
/// Below this many bytes, setting up gzip costs more than it saves.
const COMPRESS_FROM_BYTES: usize = 64 << 10;
/// A log block must fit Java's arrays, and the reader's memory.
const LOG_BLOCK_KEYS: usize = 1 << 20;
/// Hudi asks a base file's filter only if told to, so it gets a cheap one.
const FALSE_POSITIVE_RATE: f64 = 0.05;

/// Names a value that several keys can share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ValueId(u32);

impl ValueId {
    pub(super) const DELETED: Self = Self(u32::MAX);
}

#[derive(Clone, Copy)]
struct Entry {
    start: usize,
    length: u32,
    value: ValueId,
}

/// Keys with their new values. They lie in one buffer, since a bulk load brings millions.
#[derive(Default)]
pub(super) struct Entries {
    keys: String,
    entries: Vec<Entry>,
    values: Vec<Record>,
    /// A secondary index of version 2 keeps the keys of one value in one group.
    pub is_grouped_by_prefix: bool,
}

impl Entries {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn value(&mut self, record: Record) -> ValueId {
        self.values.push(record);
        ValueId(self.values.len() as u32 - 1)
    }

    /// A value wins over a delete of its key, in whichever order they come.
    pub(super) fn push(&mut self, key: &str, value: ValueId) {
        self.entries.push(Entry { start: self.keys.len(), length: key.len() as u32, value });
        self.keys.push_str(key);
    }

    pub(super) fn put(&mut self, key: &str, record: Record) {
        let value = self.value(record);
        self.push(key, value);
    }

    pub(super) fn delete(&mut self, key: &str) {
        self.push(key, ValueId::DELETED);
    }

    fn key(&self, entry: &Entry) -> &str {
        &self.keys[entry.start..][..entry.length as usize]
    }

    /// Each key with all that was pushed for it. The entries must be sorted.
    pub(super) fn by_key(&self) -> impl Iterator<Item = (&str, impl DoubleEndedIterator<Item = ValueId> + Clone)> {
        let runs = self.entries.chunk_by(|a, b| self.key(a) == self.key(b));
        runs.map(|run| (self.key(&run[0]), run.iter().map(|entry| entry.value)))
    }

    /// Sorts by key, with a key's values before its deletes. The order of the files follows from this.
    pub(super) fn sort(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.sort_unstable_by_key(|entry| (self.key(entry), entry.value.0));
        self.entries = entries;
    }

    /// The entries of each of `count` groups, sorted and with one for each key.
    fn shard(&mut self, count: usize) -> Vec<Vec<Entry>> {
        self.sort();
        let mut shards = vec![Vec::new(); count];
        for same_key in self.entries.chunk_by(|a, b| self.key(a) == self.key(b)) {
            let key = self.key(&same_key[0]);
            let hashed = if self.is_grouped_by_prefix { keys::split_secondary(key).0 } else { key };
            shards[keys::group_of(hashed, count)].push(same_key[0]);
        }
        self.entries = Vec::new();
        shards
    }

    /// A file for each of `count` groups: base files, or the logs of the deltacommit `log_time`. An empty log is left out.
    pub(super) fn encode(
        mut self,
        codec: &Codec,
        count: usize,
        partition: &str,
        log_time: Option<&str>,
    ) -> Result<Vec<Option<Encoded>>> {
        let values = self.values.iter().map(|record| codec.encode(record)).collect::<Result<Vec<_>>>()?;
        let encode = |shard: Vec<Entry>, all: &Self| {
            let (deleted, kept): (Vec<_>, Vec<_>) =
                shard.into_iter().partition(|entry| entry.value == ValueId::DELETED);
            let cell = |entry: &Entry| (all.key(entry).as_bytes(), &values[entry.value.0 as usize][..]);
            let Some(time) = log_time else { return base_file(codec, kept.iter().map(cell)).map(Some) };
            let mut bytes = Vec::new();
            for block in kept.chunks(LOG_BLOCK_KEYS) {
                let content =
                    write_cells(block.iter().map(cell))?.finish(&[(hfile::SCHEMA_INFO, codec.text.as_bytes())], &[])?;
                Block { kind: BlockKind::HFile, header: Header::new(time, &codec.text), content: content.into() }
                    .encode(&mut bytes)?;
            }
            for block in deleted.chunks(LOG_BLOCK_KEYS) {
                let keys = StringArray::from_iter_values(block.iter().map(|entry| all.key(entry)));
                let deletes = Deletes::new(keys, partition, vec![OrderingValue::Plain; block.len()]);
                deletes.to_block(Header::new(time, &codec.text))?.encode(&mut bytes)?;
            }
            Ok((!bytes.is_empty()).then_some(Encoded { bytes, records: kept.len(), deletes: deleted.len() }))
        };
        self.shard(count).into_iter().map(|shard| encode(shard, &self)).collect()
    }
}

/// The content of one file.
pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    pub records: usize,
    pub deletes: usize,
}

/// A base file of `cells`, which are in order of key.
pub(super) fn base_file<'a>(
    codec: &Codec,
    cells: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone,
) -> Result<Encoded> {
    let keys = || cells.clone().map(|(key, _)| key);
    let mut filter = BloomFilter::new(cells.len(), FALSE_POSITIVE_RATE);
    filter.extend(keys());
    let info = [
        (hfile::SCHEMA_INFO, codec.text.as_bytes()),
        (hfile::MIN_KEY_INFO, keys().next().unwrap_or_default()),
        (hfile::MAX_KEY_INFO, keys().last().unwrap_or_default()),
        (hfile::BLOOM_TYPE_INFO, bloom::TYPE_CODE.as_bytes()),
    ];
    let bytes =
        write_cells(cells.clone())?.finish(&info, &[(hfile::BLOOM_FILTER_BLOCK, filter.encode().as_bytes())])?;
    Ok(Encoded { bytes, records: cells.len(), deletes: 0 })
}

fn write_cells<'a>(mut cells: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone) -> Result<HFileWriter> {
    let size: usize = cells.clone().map(|(key, value)| key.len() + value.len()).sum();
    let codec = if size < COMPRESS_FROM_BYTES { hfile::Codec::None } else { hfile::Codec::Gzip };
    let mut writer = HFileWriter::new(codec, BLOCK_BYTES);
    cells.try_for_each(|(key, value)| writer.push(key, value))?;
    Ok(writer)
}
