//! The header, compression and checksums that every HFile block has.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use flate2::{Compress, Compression, FlushCompress, Status};

use super::Codec;
use crate::format::cursor::{Cursor, put_size32};
use crate::{Error, Result};

pub(super) type Magic = &'static [u8; 8];
pub(super) const DATA: Magic = b"DATABLK*";
pub(super) const META: Magic = b"METABLKc";
pub(super) const ROOT_INDEX: Magic = b"IDXROOT2";
pub(super) const INTERMEDIATE_INDEX: Magic = b"IDXINTE2";
pub(super) const LEAF_INDEX: Magic = b"IDXLEAF2";
pub(super) const FILE_INFO: Magic = b"FILEINF2";

pub(super) const HEADER_LENGTH: usize = 33;
/// Deflate, no flags, no time, the fastest level, and an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 4, 255];
const BYTES_PER_CHECKSUM: usize = 16384;
const CRC32: u8 = 1;
const CRC32C: u8 = 2;
/// A block ends after the cell that fills it, so only a huge cell comes near this.
const MAX_UNCOMPRESSED_LENGTH: usize = 512 << 20;

/// Takes the block that starts `bytes` off them, and returns its uncompressed payload.
pub(super) fn take(bytes: &mut Bytes, magic: Magic, codec: Codec) -> Result<Bytes> {
    let mut cursor = Cursor::new(bytes);
    if cursor.take(magic.len(), "a block's magic")? != magic {
        return Err(Error::damaged(format!("no {} block starts here", magic.escape_ascii())));
    }
    let stored_length = cursor.size32("a block")?;
    let uncompressed_length = cursor.size32("an uncompressed block")?;
    let [.., checksum_type] = cursor.array::<9>("a block's header")?;
    let bytes_per_checksum = cursor.size32("a checksum's span")?;
    let checked_length = cursor.size32("a block's payload")?;
    let stored = cursor.take(stored_length, "a block")?;
    let split = checked_length.checked_sub(HEADER_LENGTH).and_then(|length| stored.split_at_checked(length));
    let (payload, checksums) = split.ok_or_else(|| Error::damaged("a block's payload lies outside it"))?;
    verify(&bytes[..checked_length], checksum_type, bytes_per_checksum, checksums)?;
    let payload = match codec {
        Codec::Gzip => inflate(payload, uncompressed_length)?,
        // A writer may count the checksums into the payload; the declared length decides.
        Codec::None => bytes.slice_ref(&payload[..payload.len().min(uncompressed_length)]),
    };
    if payload.len() != uncompressed_length {
        return Err(Error::damaged(format!("a block does not hold the {uncompressed_length} bytes it declares")));
    }
    *bytes = cursor.rest_of(bytes);
    Ok(payload)
}

fn verify(checked: &[u8], checksum_type: u8, bytes_per_checksum: usize, checksums: &[u8]) -> Result<()> {
    let checksum: fn(&[u8]) -> u32 = match checksum_type {
        0 => return Ok(()),
        // hudi-rs names a type and writes zeros, which Hudi, checking nothing, reads.
        CRC32C if !checksums.is_empty() && checksums.iter().all(|byte| *byte == 0) => return Ok(()),
        CRC32 => crc32fast::hash,
        CRC32C => crc32c::crc32c,
        other => return Err(Error::damaged(format!("unknown checksum type {other}"))),
    };
    let computed = checked.chunks(bytes_per_checksum.max(1)).flat_map(|chunk| checksum(chunk).to_be_bytes());
    if computed.eq(checksums.iter().copied()) { Ok(()) } else { Err(Error::damaged("a block's checksum is wrong")) }
}

/// The buffer grows with what is really there, not with the declared length.
fn inflate(compressed: &[u8], declared_length: usize) -> Result<Bytes> {
    if declared_length > MAX_UNCOMPRESSED_LENGTH {
        return Err(Error::unsupported(format!("an HFile block of over {MAX_UNCOMPRESSED_LENGTH} bytes")));
    }
    let mut payload = Vec::with_capacity(declared_length.min(compressed.len().saturating_mul(16)) + 1);
    match GzDecoder::new(compressed).take(declared_length as u64 + 1).read_to_end(&mut payload) {
        Ok(_) => Ok(payload.into()),
        Err(error) => Err(Error::damaged(format!("a block does not decompress: {error}"))),
    }
}

/// Compresses the blocks of one file. Setting that up takes longer than a small block does.
pub(super) struct Gzip {
    deflate: Compress,
    member: Vec<u8>,
}

impl Gzip {
    pub(super) fn new() -> Self {
        Self { deflate: Compress::new(Compression::fast(), false), member: Vec::new() }
    }

    fn compress(&mut self, payload: &[u8]) -> Result<&[u8]> {
        self.deflate.reset();
        self.member.clear();
        self.member.extend(GZIP_HEADER);
        loop {
            self.member.reserve(payload.len() / 2 + 64);
            let rest = &payload[self.deflate.total_in() as usize..];
            let status = self.deflate.compress_vec(rest, &mut self.member, FlushCompress::Finish);
            if status.map_err(Error::invalid)? == Status::StreamEnd {
                break;
            }
        }
        self.member.extend([crc32fast::hash(payload), payload.len() as u32].map(u32::to_le_bytes).as_flattened());
        Ok(&self.member)
    }
}

/// Appends a block. `previous` is the offset of the last block with the same magic.
pub(super) fn append(
    file: &mut Vec<u8>,
    magic: Magic,
    payload: &[u8],
    previous: Option<u64>,
    gzip: Option<&mut Gzip>,
) -> Result<()> {
    if payload.len() > MAX_UNCOMPRESSED_LENGTH {
        return Err(Error::invalid(format!("an HFile block cannot exceed {MAX_UNCOMPRESSED_LENGTH} bytes")));
    }
    let stored = gzip.map_or(Ok(payload), |gzip| gzip.compress(payload))?;
    let start = file.len();
    let checked_length = HEADER_LENGTH + stored.len();
    file.extend(magic);
    put_size32(file, stored.len() + 4 * checked_length.div_ceil(BYTES_PER_CHECKSUM))?;
    put_size32(file, payload.len())?;
    file.extend(previous.unwrap_or(u64::MAX).to_be_bytes());
    file.push(CRC32C);
    put_size32(file, BYTES_PER_CHECKSUM)?;
    put_size32(file, checked_length)?;
    file.extend_from_slice(stored);
    let checksums: Vec<u32> = file[start..].chunks(BYTES_PER_CHECKSUM).map(crc32c::crc32c).collect();
    file.extend(checksums.into_iter().flat_map(u32::to_be_bytes));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_of_zeros_is_absent_and_any_other_must_be_right() {
        let with_checksum = |checksum: [u8; 4]| {
            let mut block = Vec::new();
            append(&mut block, DATA, b"cells", None, None).unwrap();
            *block.last_chunk_mut().unwrap() = checksum;
            take(&mut block.into(), DATA, Codec::None)
        };
        assert_eq!(with_checksum([0; 4]).unwrap(), "cells");
        assert!(with_checksum([0, 0, 0, 1]).is_err());
    }
}
