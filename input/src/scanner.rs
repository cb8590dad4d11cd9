//! A byte cursor that counts lines, under the CSV and JSON parsers.

use std::io::BufRead;

use super::source::unreadable;
use crate::{Result, invalid};

/// The most that one row may take, so that a stray quote or bracket cannot fill the memory.
const ROW_BYTES_MAX: u64 = 256 << 20;

pub struct Scanner<R> {
    reader: R,
    /// The line of the next byte, from 1.
    pub line: u64,
    /// How many bytes have been taken.
    pub offset: u64,
    after_carriage_return: bool,
    row_start: u64,
    row_offset: u64,
}

pub fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

impl<R: BufRead> Scanner<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: 1, offset: 0, after_carriage_return: false, row_start: 1, row_offset: 0 }
    }

    /// Starts counting towards the limit on a row's size, and gives the row's line.
    pub fn start_row(&mut self) -> u64 {
        (self.row_start, self.row_offset) = (self.line, self.offset);
        self.line
    }

    pub fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.reader.fill_buf().map_err(unreadable)?.first().copied())
    }

    /// Takes one byte. LF, CRLF and a lone CR each end one line.
    pub fn take(&mut self) -> Result<Option<u8>> {
        let byte = self.peek()?;
        if let Some(byte) = byte {
            self.advance(1)?;
            self.line += u64::from(byte == b'\r' || byte == b'\n' && !self.after_carriage_return);
            self.after_carriage_return = byte == b'\r';
        }
        Ok(byte)
    }

    pub fn take_if(&mut self, wanted: impl Fn(u8) -> bool) -> Result<bool> {
        Ok(self.peek()?.is_some_and(wanted) && self.take()?.is_some())
    }

    /// Appends to `out` all that comes before the first byte that `stops`, or before the line's end.
    pub fn take_until(&mut self, stops: impl Fn(u8) -> bool, out: &mut Vec<u8>) -> Result<()> {
        loop {
            let buffer = self.reader.fill_buf().map_err(unreadable)?;
            let stop = buffer.iter().position(|&byte| stops(byte) || is_line_end(byte));
            let length = stop.unwrap_or(buffer.len());
            out.extend_from_slice(&buffer[..length]);
            self.after_carriage_return &= length == 0;
            self.advance(length)?;
            if stop.is_some() || length == 0 {
                return Ok(());
            }
        }
    }

    fn advance(&mut self, length: usize) -> Result<()> {
        self.reader.consume(length);
        self.offset += length as u64;
        if self.offset - self.row_offset > ROW_BYTES_MAX {
            let (line, limit) = (self.row_start, ROW_BYTES_MAX >> 20);
            return Err(invalid(format!("line {line}: the row is over {limit} MiB; is a quote left open?")));
        }
        Ok(())
    }
}
