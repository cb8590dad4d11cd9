//! The framing of log blocks.

use std::ops::Range;

use bytes::Bytes;
use serde::Serialize;

use super::Header;
use crate::format::cursor::Cursor;
use crate::{Error, Result};

/// The bytes that start every block.
pub const MAGIC: &[u8] = b"#HUDI#";
const FORMAT_VERSION: i32 = 1;
const CHECKSUM_PREFIX: &str = "crc32:";
/// The magic and the length that follows it.
pub const PREFIX_LENGTH: usize = MAGIC.len() + 8;

/// What a block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockKind {
    /// Nothing: the header is the command.
    Command = 0,
    /// Keys to delete.
    Delete = 1,
    /// Avro records.
    Avro = 3,
    /// An HFile of Avro records.
    #[serde(rename = "hfile")]
    HFile = 4,
    /// A Parquet file.
    Parquet = 5,
    /// Avro records of a change log.
    Cdc = 6,
}

impl BlockKind {
    fn of(code: i32) -> Result<Self> {
        let kinds = [Self::Command, Self::Delete, Self::Avro, Self::HFile, Self::Parquet, Self::Cdc];
        let kind = kinds.into_iter().find(|kind| *kind as i32 == code);
        kind.ok_or_else(|| Error::damaged(format!("unknown block type {code}")))
    }
}

/// One block of a log file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// What the content is.
    pub kind: BlockKind,
    /// What the block says about it.
    pub header: Header,
    /// The content, undecoded.
    pub content: Bytes,
}

impl Block {
    /// This data or delete block with a checksum of its kind, header and content.
    ///
    /// Hudi fails on a header key that it does not know, and reads the command type of commands alone. So there it goes.
    pub(crate) fn sealed(mut self) -> Result<Self> {
        self.header.command_type = Some(self.checksum()?);
        Ok(self)
    }

    fn checksum(&self) -> Result<String> {
        let mut start = vec![self.kind as u8];
        Header { command_type: None, ..self.header.clone() }.encode(&mut start)?;
        let mut crc = crc32fast::Hasher::new();
        crc.update(&start);
        crc.update(&self.content);
        Ok(format!("{CHECKSUM_PREFIX}{:08x}", crc.finalize()))
    }

    /// Appends the framed block to a log file's bytes.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let mut header = Vec::new();
        self.header.encode(&mut header)?;
        let length = 4 + 4 + header.len() + 8 + self.content.len() + 4 + 8;
        out.reserve(PREFIX_LENGTH + length);
        out.extend_from_slice(MAGIC);
        out.extend((length as u64).to_be_bytes());
        out.extend(FORMAT_VERSION.to_be_bytes());
        out.extend((self.kind as i32).to_be_bytes());
        out.extend_from_slice(&header);
        out.extend((self.content.len() as u64).to_be_bytes());
        out.extend_from_slice(&self.content);
        out.extend(0i32.to_be_bytes());
        out.extend(((length + MAGIC.len()) as u64).to_be_bytes());
        Ok(())
    }

    /// The whole length that a block declares in its first [`PREFIX_LENGTH`] bytes.
    pub fn declared_length(prefix: &[u8]) -> Result<usize> {
        let mut cursor = Cursor::new(prefix.strip_prefix(MAGIC).ok_or_else(|| Error::damaged("no block starts here"))?);
        Ok(cursor.size64("the block")?.saturating_add(PREFIX_LENGTH))
    }

    /// Reads one framed block that fills `bytes`.
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        if framed_length(bytes)? != bytes.len() {
            return Err(Error::damaged("stray bytes follow the block"));
        }
        Self::decode(bytes)
    }

    /// The kind, the header and the place of the content of the block that starts `bytes`, which may end early.
    pub fn parse_start(bytes: &[u8]) -> Result<(BlockKind, Header, Range<usize>)> {
        let mut cursor = Cursor::new(bytes);
        cursor.take(PREFIX_LENGTH, "the block")?;
        let version = cursor.i32("the log format version")?;
        if version != FORMAT_VERSION {
            return Err(Error::damaged(format!("unknown log format version {version}")));
        }
        let kind = BlockKind::of(cursor.i32("the block type")?)?;
        let header = Header::decode(&mut cursor)?;
        let length = cursor.size64("the content")?;
        let start = bytes.len() - cursor.rest().len();
        Ok((kind, header, start..start.saturating_add(length)))
    }

    /// Reads a block whose frame is intact.
    fn decode(framed: &Bytes) -> Result<Self> {
        let body = &framed[..framed.len() - 8];
        let (kind, header, place) = Self::parse_start(body)?;
        let mut cursor = Cursor::new(&body[place.start..]);
        let content = framed.slice_ref(cursor.take(place.len(), "the content")?);
        Header::decode(&mut cursor).map_err(|error| error.context("footer"))?;
        if !cursor.rest().is_empty() {
            return Err(Error::damaged("the block is longer than its parts"));
        }
        let block = Self { kind, header, content };
        match block.header.command_type.as_ref().filter(|text| text.starts_with(CHECKSUM_PREFIX)) {
            Some(stored) if *stored != block.checksum()? => {
                Err(Error::damaged("the block does not match its checksum"))
            }
            _ => Ok(block),
        }
    }
}

/// A span of a log file.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Where it starts in the file.
    pub offset: usize,
    /// Its length in bytes.
    pub length: usize,
    /// The block, or why the span is corrupt.
    pub block: Result<Block>,
}

/// The spans of a log file, in order. Contents share `file`'s memory.
pub fn scan(file: Bytes) -> impl Iterator<Item = Entry> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let rest = &file[offset..];
        // Hudi takes a tail too short for the magic as the end.
        if rest.len() < MAGIC.len() {
            return None;
        }
        let (length, block) = match framed_length(rest) {
            Ok(length) => (length, Block::decode(&file.slice(offset..offset + length))),
            Err(error) => (memchr::memmem::find(&rest[1..], MAGIC).map_or(rest.len(), |found| found + 1), Err(error)),
        };
        let entry = Entry { offset, length, block };
        offset += length;
        Some(entry)
    })
}

/// The whole length of the block that starts `bytes`, if its frame is intact.
fn framed_length(bytes: &[u8]) -> Result<usize> {
    let length = Block::declared_length(bytes)?;
    let mut cursor = Cursor::new(bytes);
    let closing =
        cursor.take(length, "the block")?[PREFIX_LENGTH..].last_chunk().map(|closing| u64::from_be_bytes(*closing));
    if closing != Some(length as u64 - 8) {
        return Err(Error::damaged("the block's two lengths disagree"));
    }
    // Hudi also wants a magic to follow, and so loses a whole block when the next write dies within six bytes.
    Ok(length)
}
