//! Bounds-checked reading of big-endian fields.

use bytes::Bytes;

use crate::{Error, Result};

/// A position in bytes that we did not write. Every read fails rather than runs past the end.
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(crate) fn take(&mut self, length: usize, what: &str) -> Result<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return Err(Error::damaged(format!("{what} needs {length} bytes, but {} are left", self.rest.len())));
        };
        self.rest = rest;
        Ok(taken)
    }

    pub(crate) fn array<const N: usize>(&mut self, what: &str) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N, what)?);
        Ok(array)
    }

    pub(crate) fn i32(&mut self, what: &str) -> Result<i32> {
        self.array(what).map(i32::from_be_bytes)
    }

    /// A 32-bit length or count.
    pub(crate) fn size32(&mut self, what: &str) -> Result<usize> {
        non_negative(self.i32(what)?.into(), what)
    }

    /// A 64-bit length or offset.
    pub(crate) fn size64(&mut self, what: &str) -> Result<usize> {
        non_negative(i64::from_be_bytes(self.array(what)?), what)
    }

    /// Bytes that follow their 32-bit length.
    pub(crate) fn sized(&mut self, what: &str) -> Result<&'a [u8]> {
        let length = self.size32(what)?;
        self.take(length, what)
    }

    /// The unread part of `whole`, the buffer that the cursor was made from, without a copy.
    pub(crate) fn rest_of(&self, whole: &Bytes) -> Bytes {
        whole.slice_ref(self.rest)
    }
}

pub(crate) fn non_negative(value: i64, what: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::damaged(format!("{what} has the size {value}")))
}

pub(crate) fn utf8<'a>(bytes: &'a [u8], what: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| Error::damaged(format!("{what} is not UTF-8")))
}

/// Appends a 32-bit length or count, which Java reads as signed.
pub(crate) fn put_size32(out: &mut Vec<u8>, size: usize) -> Result<()> {
    let size = i32::try_from(size).map_err(|_| Error::invalid(format!("{size} exceeds the format's limit of 2^31")))?;
    out.extend(size.to_be_bytes());
    Ok(())
}

/// Appends bytes after their 32-bit length.
pub(crate) fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    put_size32(out, bytes.len())?;
    out.extend_from_slice(bytes);
    Ok(())
}
