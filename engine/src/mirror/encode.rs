//! The bytes of the metadata table's base files and logs.

use arrow::array::StringArray;

use super::entries::Sorted;
use crate::Result;
use crate::env::Env;
use crate::format::bloom::{self, BloomFilter};
use crate::format::hfile::{self, HFileWriter};
use crate::format::log::{Block, BlockKind, Deletes, Header, OrderingValue};
use crate::metadata::record::Codec;
use crate::timeline::InstantTime;

/// A point look-up reads one block of this size.
const BLOCK_BYTES: usize = 16 << 10;
/// Below this many bytes, setting up gzip costs more than it saves.
const COMPRESS_FROM_BYTES: usize = 64 << 10;
/// A log block must fit Java's arrays, and the reader's memory.
const LOG_BLOCK_KEYS: usize = 1 << 20;
/// Hudi asks a base file's filter only if told to, so it gets a cheap one.
const FALSE_POSITIVE_RATE: f64 = 0.05;
const FILTER_BATCH_KEYS: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    block_bytes: usize,
    compress_from_bytes: usize,
    log_block_keys: usize,
}

impl Sizes {
    pub(super) fn of(env: &Env) -> Self {
        Self {
            block_bytes: env.size(BLOCK_BYTES, 100),
            compress_from_bytes: env.size(COMPRESS_FROM_BYTES, 1000),
            log_block_keys: env.size(LOG_BLOCK_KEYS, 7),
        }
    }

    fn writer_for(self, bytes: usize) -> HFileWriter {
        let codec = if bytes < self.compress_from_bytes { hfile::Codec::None } else { hfile::Codec::Gzip };
        HFileWriter::new(codec, self.block_bytes)
    }
}

/// The content of one file.
pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    pub records: usize,
    pub deletes: usize,
}

/// A log of the deltacommit at `time`.
pub(super) fn log_file(
    codec: &Codec,
    entries: &Sorted,
    partition: &str,
    time: InstantTime,
    sizes: Sizes,
) -> Result<Encoded> {
    let (cells, deleted, mut bytes) = (entries.cells(), entries.deleted(), Vec::new());
    for first in (0..cells.len()).step_by(sizes.log_block_keys) {
        let mut of_block = cells.clone().skip(first).take(sizes.log_block_keys);
        let mut block = sizes.writer_for(size_up_to_threshold(of_block.clone()));
        of_block.try_for_each(|(key, value)| block.push(key, value))?;
        let content = block.finish(&[(hfile::SCHEMA_INFO, codec.text.as_bytes())], &[])?.into();
        Block { kind: BlockKind::HFile, header: Header::new(time, &codec.text), content }.encode(&mut bytes)?;
    }
    for block in deleted.chunks(sizes.log_block_keys) {
        let keys = StringArray::from_iter_values(block);
        let deletes = Deletes::new(keys, partition, vec![OrderingValue::Plain; block.len()]);
        deletes.to_block(Header::new(time, &codec.text))?.encode(&mut bytes)?;
    }
    Ok(Encoded { bytes, records: cells.len(), deletes: deleted.len() })
}

/// A base file that has no earlier one to merge with.
pub(super) fn base_file(codec: &Codec, entries: &Sorted, sizes: Sizes) -> Result<Encoded> {
    let mut file = BaseFile::new(entries.cells().len(), size_up_to_threshold(entries.cells()), sizes);
    entries.cells().try_for_each(|(key, value)| file.push(key, value))?;
    file.finish(codec)
}

/// Builds a base file from cells in order of key.
pub(super) struct BaseFile<K> {
    writer: HFileWriter,
    filter: BloomFilter,
    first_key: Option<Vec<u8>>,
    /// Keys that the filter has yet to take. The last key is always among them.
    recent_keys: Vec<K>,
    records: usize,
}

impl<K: AsRef<[u8]>> BaseFile<K> {
    /// For at most about `cells`, which take at least about `bytes`.
    pub(super) fn new(cells: usize, bytes: usize, sizes: Sizes) -> Self {
        let filter = BloomFilter::quick(cells, FALSE_POSITIVE_RATE);
        Self { writer: sizes.writer_for(bytes), filter, first_key: None, recent_keys: Vec::new(), records: 0 }
    }

    pub(super) fn push(&mut self, key: K, value: &[u8]) -> Result<()> {
        self.writer.push(key.as_ref(), value)?;
        self.first_key.get_or_insert_with(|| key.as_ref().to_vec());
        if self.recent_keys.len() == FILTER_BATCH_KEYS {
            self.filter.extend(self.recent_keys.drain(..));
        }
        self.recent_keys.push(key);
        self.records += 1;
        Ok(())
    }

    pub(super) fn finish(mut self, codec: &Codec) -> Result<Encoded> {
        self.filter.extend(&self.recent_keys);
        let info = [
            (hfile::SCHEMA_INFO, codec.text.as_bytes()),
            (hfile::MIN_KEY_INFO, self.first_key.as_deref().unwrap_or_default()),
            (hfile::MAX_KEY_INFO, self.recent_keys.last().map_or(&[], K::as_ref)),
            (hfile::BLOOM_TYPE_INFO, bloom::TYPE_CODE.as_bytes()),
        ];
        let bytes = self.writer.finish(&info, &[(hfile::BLOOM_FILTER_BLOCK, self.filter.encode().as_bytes())])?;
        Ok(Encoded { bytes, records: self.records, deletes: 0 })
    }
}

/// The size of `cells`, as far as it decides whether they are compressed.
fn size_up_to_threshold<'a>(mut cells: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> usize {
    let mut size = 0;
    while size < COMPRESS_FROM_BYTES
        && let Some((key, value)) = cells.next()
    {
        size += key.len() + value.len();
    }
    size
}
