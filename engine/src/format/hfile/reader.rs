//! Finding cells through an HFile's index.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use prost::Message;

use super::{CELL_VERSION_INFO, Codec, INFO_MAGIC, InfoMessage, Keys, LAST_KEY_INFO, Trailer, block};
use crate::format::cursor::{Cursor, non_negative};
use crate::{Error, Result};

/// A key and its value, sharing their block's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    /// The record key.
    pub key: Bytes,
    /// A bare Avro datum, in Hudi's files.
    pub value: Bytes,
}

#[derive(Clone, Debug)]
struct IndexEntry {
    place: Range<u64>,
    /// No key of the block is less. In the meta index, the block's name.
    key: Bytes,
}

/// The part of a file that every look-up needs.
#[derive(Clone, Debug)]
pub struct HFile {
    trailer: Trailer,
    root: Vec<IndexEntry>,
    meta: Vec<IndexEntry>,
    info: BTreeMap<String, Vec<u8>>,
}

impl HFile {
    /// Opens a file from the bytes at [`Trailer::index_range`].
    pub fn new(trailer: Trailer, mut index: Bytes) -> Result<Self> {
        let place = format_args!("HFile index at offset {}", trailer.message.root_index_offset);
        let mut next = |magic| block::take(&mut index, magic, trailer.codec).map_err(|error| error.context(place));
        let mut root = root_entries(&next(block::ROOT_INDEX)?, trailer.message.root_entries)?;
        for entry in &mut root {
            entry.key = entry.key.slice_ref(record_key(&entry.key)?);
        }
        let meta = root_entries(&next(block::ROOT_INDEX)?, trailer.message.meta_entries)?;
        let info = file_info(&next(block::FILE_INFO)?)?;
        Ok(Self { trailer, root, meta, info })
    }

    /// Opens a file that is all in memory.
    pub fn open(file: &Bytes) -> Result<Self> {
        let trailer = Trailer::decode(file, file.len() as u64)?;
        let index = slice(file, &trailer.index_range())?;
        Self::new(trailer, index)
    }

    /// The file's trailer.
    pub fn trailer(&self) -> &Trailer {
        &self.trailer
    }

    /// The file info.
    pub fn info(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.info
    }

    /// The record key that the file info gives as the last. Hudi's search ends there.
    pub fn last_key(&self) -> Result<Option<&[u8]>> {
        self.info.get(LAST_KEY_INFO).map(|key| record_key(key)).transpose()
    }

    /// The content of the meta block `name` of a file that is all in memory.
    pub fn meta_block(&self, file: &Bytes, name: &str) -> Result<Option<Bytes>> {
        let entry = self.meta.iter().find(|entry| entry.key == name);
        entry.map(|entry| block::take(&mut slice(file, &entry.place)?, block::META, self.trailer.codec)).transpose()
    }

    /// Starts a search for `keys`.
    pub fn lookup<'a>(&self, keys: &'a Keys<'a>) -> Result<Lookup<'a>> {
        let mut lookup = Lookup {
            keys,
            codec: self.trailer.codec,
            cells_have_versions: self.info.get(CELL_VERSION_INFO).is_some_and(|version| version[..] == [0, 0, 0, 1]),
            end_of_blocks: self.trailer.message.root_index_offset,
            index_levels_left: self.trailer.message.index_levels - 1,
            wanted: Vec::new(),
        };
        if self.trailer.cells() > 0 {
            lookup.select(&self.root, None)?;
        }
        Ok(lookup)
    }

    /// The cells with `keys`, in order, of a file that is all in memory.
    pub fn cells(&self, file: &Bytes, keys: &Keys<'_>) -> Result<Vec<Cell>> {
        let mut lookup = self.lookup(keys)?;
        loop {
            let blocks = lookup.ranges().iter().map(|range| slice(file, range)).collect::<Result<_>>()?;
            if let Some(cells) = lookup.advance(blocks)? {
                return Ok(cells);
            }
        }
    }

    /// Every cell of a file that is all in memory, checked against the trailer's count.
    pub fn all_cells(&self, file: &Bytes) -> Result<Vec<Cell>> {
        let cells = self.cells(file, &Keys::all())?;
        if cells.len() as u64 != self.trailer.cells() {
            return Err(Error::damaged(format!("the HFile has {} of its {} cells", cells.len(), self.trailer.cells())));
        }
        Ok(cells)
    }
}

/// A search that descends one level of the index at a time.
pub struct Lookup<'a> {
    keys: &'a Keys<'a>,
    codec: Codec,
    cells_have_versions: bool,
    end_of_blocks: u64,
    index_levels_left: u32,
    /// Blocks of one level, each with a key that none of its own exceeds.
    wanted: Vec<(Range<u64>, Option<Bytes>)>,
}

impl Lookup<'_> {
    /// The blocks that the next step needs, in file order. There may be none.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.wanted.iter().map(|(place, _)| place.clone()).collect()
    }

    /// Takes the bytes of [`Lookup::ranges`]. Returns the cells found, in order, or `None` if it needs more.
    pub fn advance(&mut self, blocks: Vec<Bytes>) -> Result<Option<Vec<Cell>>> {
        self.advance_unpacked(self.unpacker()(blocks)?)
    }

    /// The costly half of [`Lookup::advance`], which can run on another thread: it checks and inflates the blocks.
    pub fn unpacker(&self) -> impl FnOnce(Vec<Bytes>) -> Result<Vec<Bytes>> + Send + use<> {
        let magic = match self.index_levels_left {
            0 => block::DATA,
            1 => block::LEAF_INDEX,
            _ => block::INTERMEDIATE_INDEX,
        };
        let (places, codec) = (self.ranges(), self.codec);
        move |blocks| {
            if blocks.len() != places.len() {
                let (asked, got) = (places.len(), blocks.len());
                return Err(Error::storage(format!("asked for {asked} HFile blocks and got {got}")));
            }
            let unpack = |(mut bytes, place)| block::take(&mut bytes, magic, codec).map_err(in_block(place));
            blocks.into_iter().zip(places).map(unpack).collect()
        }
    }

    /// The other half, which takes what [`Lookup::unpacker`] gives.
    pub fn advance_unpacked(&mut self, payloads: Vec<Bytes>) -> Result<Option<Vec<Cell>>> {
        let mut cells = Vec::new();
        for ((place, high), payload) in std::mem::take(&mut self.wanted).into_iter().zip(payloads) {
            let read = match self.index_levels_left {
                0 => read_cells(&payload, self.cells_have_versions, |key| self.keys.contains(key), &mut cells),
                _ => inner_entries(&payload).and_then(|entries| self.select(&entries, high)),
            };
            read.map_err(in_block(place))?;
        }
        self.index_levels_left = self.index_levels_left.saturating_sub(1);
        Ok(self.wanted.is_empty().then_some(cells))
    }

    fn select(&mut self, entries: &[IndexEntry], high: Option<Bytes>) -> Result<()> {
        for (index, entry) in entries.iter().enumerate() {
            // Copies of one key can run on into the next block, so its first key is a bound that can be reached.
            let high = entries.get(index + 1).map(|next| &next.key).or(high.as_ref());
            if !self.keys.meets(&entry.key, high.map(|key| &key[..])) {
                continue;
            }
            // With no overlaps, a search reads each byte at most once on each level.
            let start_of_rest = self.wanted.last().map_or(0, |(place, _)| place.end);
            if entry.place.start < start_of_rest || entry.place.end > self.end_of_blocks || entry.place.is_empty() {
                return Err(Error::damaged(format!("the HFile index puts a block at bytes {:?}", entry.place)));
            }
            self.wanted.push((entry.place.clone(), high.cloned()));
        }
        Ok(())
    }

    /// Whether [`Lookup::ranges`] are blocks of cells, and no longer of the index.
    pub fn has_reached_cells(&self) -> bool {
        self.index_levels_left == 0
    }

    /// Takes the bytes of those blocks, and gives all their cells. Only one block is inflated at a time.
    pub fn every_cell(&self, blocks: Vec<Bytes>) -> impl Iterator<Item = Result<Cell>> + Send + use<> {
        let (codec, have_versions) = (self.codec, self.cells_have_versions);
        blocks.into_iter().zip(self.ranges()).flat_map(move |(mut bytes, place)| {
            let mut cells = Vec::new();
            let read = block::take(&mut bytes, block::DATA, codec)
                .and_then(|block| read_cells(&block, have_versions, |_| true, &mut cells));
            cells.into_iter().map(Ok).chain(read.map_err(in_block(place)).err().map(Err))
        })
    }
}

fn read_cells(
    block: &Bytes,
    have_versions: bool,
    is_wanted: impl Fn(&[u8]) -> bool,
    cells: &mut Vec<Cell>,
) -> Result<()> {
    let mut cursor = Cursor::new(block);
    while !cursor.rest().is_empty() {
        let (key_length, value_length) = (cursor.size32("a key")?, cursor.size32("a value")?);
        let key = record_key(cursor.take(key_length, "a key")?)?;
        let value = cursor.take(value_length, "a value")?;
        if have_versions {
            hadoop_size(&mut cursor)?;
        }
        if is_wanted(key) {
            cells.push(Cell { key: block.slice_ref(key), value: block.slice_ref(value) });
        }
    }
    Ok(())
}

fn in_block(place: Range<u64>) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("HFile block at offset {}", place.start))
}

fn slice(file: &Bytes, range: &Range<u64>) -> Result<Bytes> {
    if range.end > file.len() as u64 {
        return Err(Error::damaged(format!("bytes {range:?} lie outside the HFile")));
    }
    Ok(file.slice(range.start as usize..range.end as usize))
}

/// The record key inside an HBase key, which may go on with a column, a time and a type.
fn record_key(key: &[u8]) -> Result<&[u8]> {
    let mut cursor = Cursor::new(key);
    let length = u16::from_be_bytes(cursor.array("a key's length")?);
    cursor.take(length.into(), "a record key")
}

/// Hadoop's variable-length integer, where it cannot be negative.
fn hadoop_size(cursor: &mut Cursor<'_>) -> Result<usize> {
    let value = match i8::from_be_bytes(cursor.array("a size")?) {
        first @ -120..=-113 => {
            cursor.take((-112 - first) as usize, "a size")?.iter().fold(0, |value, byte| value << 8 | i64::from(*byte))
        }
        small => small.into(),
    };
    non_negative(value, "a key")
}

fn place(cursor: &mut Cursor<'_>) -> Result<Range<u64>> {
    let offset = cursor.size64("a block's offset")? as u64;
    Ok(offset..offset + cursor.size32("a block")? as u64)
}

fn root_entries(block: &Bytes, count: u32) -> Result<Vec<IndexEntry>> {
    let mut cursor = Cursor::new(block);
    let entry = |_| {
        let place = place(&mut cursor)?;
        let length = hadoop_size(&mut cursor)?;
        Ok(IndexEntry { place, key: block.slice_ref(cursor.take(length, "an index key")?) })
    };
    (0..count).map(entry).collect()
}

fn inner_entries(block: &Bytes) -> Result<Vec<IndexEntry>> {
    let mut offsets = Cursor::new(block);
    let count = offsets.size32("an index block")?;
    let mut entries = Cursor::new(offsets.rest());
    entries.take((count + 1).saturating_mul(4), "the offsets of an index block")?;
    let mut start = offsets.size32("an index entry")?;
    let entry = |_| {
        let end = offsets.size32("an index entry")?;
        let mut entry = Cursor::new(entries.take(end.wrapping_sub(start), "an index entry")?);
        start = end;
        Ok(IndexEntry { place: place(&mut entry)?, key: block.slice_ref(record_key(entry.rest())?) })
    };
    (0..count).map(entry).collect()
}

fn file_info(block: &[u8]) -> Result<BTreeMap<String, Vec<u8>>> {
    let message = block.strip_prefix(INFO_MAGIC).ok_or_else(|| Error::damaged("the HFile info is not a protobuf"))?;
    let info = InfoMessage::decode_length_delimited(message)
        .map_err(|error| Error::damaged(format!("bad HFile info: {error}")))?;
    Ok(info.entries.into_iter().map(|entry| (String::from_utf8_lossy(&entry.key).into_owned(), entry.value)).collect())
}
