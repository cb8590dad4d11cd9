//! Writing an HFile with one level of index.

use std::collections::BTreeMap;

use prost::Message;

use super::trailer::TrailerMessage;
use super::{CELL_VERSION_INFO, Codec, INFO_MAGIC, InfoEntry, InfoMessage, LAST_KEY_INFO, TRAILER_LENGTH, block};
use crate::format::cursor::put_size32;
use crate::{Error, Result};

/// An empty column family, the latest time, and the type "put".
const KEY_SUFFIX: [u8; 10] = [0, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 4];
const COMPARATOR: &str = "org.apache.hudi.io.storage.HoodieHBaseKVComparator";

/// Builds a file in memory from cells in key order.
#[derive(Default)]
pub struct HFileWriter {
    gzip: Option<block::Gzip>,
    block_length: usize,
    file: Vec<u8>,
    uncompressed_bytes: usize,
    /// The cells of the unfinished block.
    block: Vec<u8>,
    block_key: Vec<u8>,
    last_key: Vec<u8>,
    index: Index,
    cells: usize,
    key_bytes: usize,
    value_bytes: usize,
}

#[derive(Default)]
struct Index {
    payload: Vec<u8>,
    entries: u32,
    last_offset: Option<u64>,
}

impl HFileWriter {
    /// A writer that ends a block once it holds `block_length` bytes. A look-up reads whole blocks.
    pub fn new(codec: Codec, block_length: usize) -> Self {
        Self { gzip: (codec == Codec::Gzip).then(block::Gzip::new), block_length, ..Self::default() }
    }

    /// Adds a cell, whose key must be greater than the last.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let length = i16::try_from(key.len());
        let length =
            length.map_err(|_| Error::invalid(format!("a key of {} bytes is too long to index", key.len())))?;
        if self.cells > 0 && key <= &self.last_key[2..self.last_key.len() - KEY_SUFFIX.len()] {
            return Err(Error::invalid(format!("the HFile key {} is out of order", key.escape_ascii())));
        }
        self.last_key.clear();
        for part in [&length.to_be_bytes(), key, &KEY_SUFFIX] {
            self.last_key.extend_from_slice(part);
        }
        if self.block.is_empty() {
            self.block_key.clone_from(&self.last_key);
        }
        put_size32(&mut self.block, self.last_key.len())?;
        put_size32(&mut self.block, value.len())?;
        for part in [&self.last_key, value, &[0]] {
            self.block.extend_from_slice(part);
        }
        self.cells += 1;
        self.key_bytes += self.last_key.len();
        self.value_bytes += value.len();
        if self.block.len() >= self.block_length { self.end_block() } else { Ok(()) }
    }

    /// The whole file, with more entries of file info, and with meta blocks in order of name.
    pub fn finish(mut self, info: &[(&str, &[u8])], meta_blocks: &[(&str, &[u8])]) -> Result<Vec<u8>> {
        self.end_block()?;
        let mut meta_index = Index::default();
        for (name, content) in meta_blocks {
            let offset = self.append(block::META, content, meta_index.last_offset)?;
            meta_index.push(offset, self.file.len(), name.as_bytes())?;
        }
        let index = std::mem::take(&mut self.index);
        let root_index_offset = self.append(block::ROOT_INDEX, &index.payload, None)?;
        self.append(block::ROOT_INDEX, &meta_index.payload, Some(root_index_offset))?;
        let file_info_offset = self.append(block::FILE_INFO, &self.file_info(info), None)?;
        let trailer = TrailerMessage {
            file_info_offset,
            root_index_offset,
            uncompressed_index_size: index.payload.len() as u64,
            total_uncompressed_bytes: (self.uncompressed_bytes + TRAILER_LENGTH) as u64,
            root_entries: index.entries,
            meta_entries: meta_index.entries,
            cells: self.cells as u64,
            index_levels: 1,
            first_data_offset: index.last_offset.map_or(u64::MAX, |_| 0),
            last_data_offset: index.last_offset.unwrap_or(u64::MAX),
            comparator: COMPARATOR.to_owned(),
            codec: Some(if self.gzip.is_some() { Codec::Gzip } else { Codec::None } as u32),
        };
        trailer.append_to(&mut self.file);
        Ok(self.file)
    }

    fn end_block(&mut self) -> Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        let mut cells = std::mem::take(&mut self.block);
        let offset = self.append(block::DATA, &cells, self.index.last_offset)?;
        cells.clear();
        self.block = cells;
        self.index.push(offset, self.file.len(), &self.block_key)
    }

    fn append(&mut self, magic: block::Magic, payload: &[u8], previous: Option<u64>) -> Result<u64> {
        let offset = self.file.len() as u64;
        self.uncompressed_bytes += block::HEADER_LENGTH + payload.len();
        block::append(&mut self.file, magic, payload, previous, self.gzip.as_mut()).map(|()| offset)
    }

    fn file_info(&self, more: &[(&str, &[u8])]) -> Vec<u8> {
        let average = |total: usize| (total.checked_div(self.cells).unwrap_or(0) as u32).to_be_bytes().to_vec();
        let mut info = BTreeMap::from([
            (CELL_VERSION_INFO, 1i32.to_be_bytes().to_vec()),
            ("MAX_MEMSTORE_TS_KEY", vec![0; 8]),
            ("hfile.AVG_KEY_LEN", average(self.key_bytes)),
            ("hfile.AVG_VALUE_LEN", average(self.value_bytes)),
            ("hfile.CREATE_TIME_TS", vec![0; 8]),
        ]);
        info.extend((self.cells > 0).then(|| (LAST_KEY_INFO, self.last_key.clone())));
        info.extend(more.iter().map(|(key, value)| (*key, value.to_vec())));
        let entries = info.into_iter().map(|(key, value)| InfoEntry { key: key.into(), value }).collect();
        [INFO_MAGIC, &InfoMessage { entries }.encode_length_delimited_to_vec()].concat()
    }
}

impl Index {
    fn push(&mut self, offset: u64, end: usize, key: &[u8]) -> Result<()> {
        self.payload.extend(offset.to_be_bytes());
        put_size32(&mut self.payload, end - offset as usize)?;
        // Hadoop's variable-length integer. No key is longer than 16 bits can say.
        match (key.len() as u16).to_be_bytes() {
            [0, low @ ..128] => self.payload.push(low),
            [0, low] => self.payload.extend([0x8f, low]),
            [high, low] => self.payload.extend([0x8e, high, low]),
        }
        self.payload.extend_from_slice(key);
        self.entries += 1;
        self.last_offset = Some(offset);
        Ok(())
    }
}
