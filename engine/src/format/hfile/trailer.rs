//! The fixed-size end of an HFile.

use std::ops::Range;

use prost::Message;

use crate::{Error, Result};

/// The size of the trailer.
pub const TRAILER_LENGTH: usize = 4096;
const MAGIC: &[u8] = b"TRABLK\"$";
/// Minor version 3, then major version 3.
const VERSION: [u8; 4] = [3, 0, 0, 3];
/// With HBase's fan-out, three levels already index terabytes.
const MAX_INDEX_LEVELS: u32 = 16;

/// How every block of a file is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// Compressed with gzip.
    Gzip = 1,
    /// As it is.
    None = 2,
}

#[derive(Clone, Message)]
pub(super) struct TrailerMessage {
    #[prost(uint64, required, tag = "1")]
    pub(super) file_info_offset: u64,
    #[prost(uint64, required, tag = "2")]
    pub(super) root_index_offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub(super) uncompressed_index_size: u64,
    #[prost(uint64, required, tag = "4")]
    pub(super) total_uncompressed_bytes: u64,
    #[prost(uint32, required, tag = "5")]
    pub(super) root_entries: u32,
    #[prost(uint32, required, tag = "6")]
    pub(super) meta_entries: u32,
    #[prost(uint64, required, tag = "7")]
    pub(super) cells: u64,
    #[prost(uint32, required, tag = "8")]
    pub(super) index_levels: u32,
    #[prost(uint64, required, tag = "9")]
    pub(super) first_data_offset: u64,
    #[prost(uint64, required, tag = "10")]
    pub(super) last_data_offset: u64,
    #[prost(string, required, tag = "11")]
    pub(super) comparator: String,
    #[prost(uint32, optional, tag = "12")]
    pub(super) codec: Option<u32>,
}

impl TrailerMessage {
    pub(super) fn append_to(&self, file: &mut Vec<u8>) {
        let end = file.len() + TRAILER_LENGTH;
        file.extend_from_slice(MAGIC);
        file.extend(self.encode_length_delimited_to_vec());
        file.resize(end - VERSION.len(), 0);
        file.extend(VERSION);
    }
}

/// What the end of a file says about the rest.
#[derive(Clone, Debug)]
pub struct Trailer {
    pub(super) message: TrailerMessage,
    pub(super) codec: Codec,
    offset: u64,
}

impl Trailer {
    /// Reads the trailer from `tail`, at least the last [`TRAILER_LENGTH`] bytes of a file of `file_size` bytes.
    pub fn decode(tail: &[u8], file_size: u64) -> Result<Self> {
        let trailer = tail.last_chunk::<TRAILER_LENGTH>().and_then(|trailer| trailer.strip_prefix(MAGIC));
        let (trailer, offset) = trailer
            .zip(file_size.checked_sub(TRAILER_LENGTH as u64))
            .ok_or_else(|| Error::damaged("no HFile trailer ends the file"))?;
        let message = TrailerMessage::decode_length_delimited(trailer)
            .map_err(|error| Error::damaged(format!("bad HFile trailer: {error}")))?;
        let codec = match message.codec {
            Some(1) => Codec::Gzip,
            Some(2) | None => Codec::None,
            Some(other) => return Err(Error::unsupported(format!("HFile codec {other}"))),
        };
        if message.root_index_offset >= offset || !(1..=MAX_INDEX_LEVELS).contains(&message.index_levels) {
            return Err(Error::damaged("bad HFile trailer: the index's place or depth is impossible"));
        }
        Ok(Self { message, codec, offset })
    }

    /// The bytes that [`super::HFile::new`] needs: the root indexes and the file info.
    pub fn index_range(&self) -> Range<u64> {
        self.message.root_index_offset..self.offset
    }

    /// The number of cells that the file declares.
    pub fn cells(&self) -> u64 {
        self.message.cells
    }

    /// The depth of the index, counting its root.
    pub fn index_levels(&self) -> u32 {
        self.message.index_levels
    }

    /// How the blocks are stored.
    pub fn codec(&self) -> Codec {
        self.codec
    }
}
