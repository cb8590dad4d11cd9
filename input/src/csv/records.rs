//! Splits delimited text into records.
//!
//! The `csv` crate does not say which fields were quoted, and reads past a quote that is left open.
//! The first decides between null and empty text, and the second would swallow rows in silence.

use std::io::BufRead;

use crate::scanner::{Scanner, is_line_end};
use crate::source::not_utf8;
use crate::{Result, invalid};

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub line: u64,
    text: String,
    /// Where each field ends in `text`, and whether it was quoted.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn is_quoted(&self, index: usize) -> bool {
        self.ends.get(index).is_some_and(|&(_, quoted)| quoted)
    }

    /// A field's text, empty beyond the record's end. Only quotes keep the spaces around a value.
    pub fn field(&self, index: usize) -> &str {
        let Some(&(end, quoted)) = self.ends.get(index) else { return "" };
        let text = &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before].0)..end];
        if quoted { text } else { text.trim_ascii() }
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.field(index))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.fields().filter(|field| !field.is_empty())
    }

    pub fn is_all_quoted(&self) -> bool {
        self.ends.iter().all(|&(_, quoted)| quoted)
    }

    /// Whether it holds nothing: spaces, bare delimiters, or the fence of a Markdown code block.
    fn is_blank(&self) -> bool {
        self.filled().next().is_none() || self.width() == 1 && !self.is_quoted(0) && self.text.starts_with("```")
    }
}

pub struct Records<R> {
    scanner: Scanner<R>,
    delimiter: u8,
}

impl<R: BufRead> Records<R> {
    pub fn new(reader: R, delimiter: u8) -> Self {
        Self { scanner: Scanner::new(reader), delimiter }
    }

    pub fn offset(&self) -> u64 {
        self.scanner.offset
    }

    /// Moves to the start of `line`, whatever quotes lie before it.
    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        while self.scanner.start_row() < line && self.scanner.take()?.is_some() {}
        Ok(())
    }

    /// Reads the next record that is not blank into `record`. False at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            while self.scanner.take_if(is_line_end)? {
                self.scanner.start_row();
            }
            if self.scanner.peek()?.is_none() {
                return Ok(false);
            }
            self.read_fields(record)?;
            if !record.is_blank() {
                return Ok(true);
            }
        }
    }

    fn read_fields(&mut self, record: &mut Record) -> Result<()> {
        let delimiter = self.delimiter;
        let is_padding = |byte| byte == b' ' && byte != delimiter;
        let mut bytes = std::mem::take(&mut record.text).into_bytes();
        bytes.clear();
        record.ends.clear();
        record.line = self.scanner.start_row();
        loop {
            while self.scanner.take_if(is_padding)? {}
            let mut quoted = self.scanner.take_if(|byte| byte == b'"')?;
            if quoted {
                let (start, start_line) = (bytes.len(), self.scanner.line);
                self.read_quoted(&mut bytes)?;
                let close = bytes.len();
                self.scanner.take_until(|byte| byte == delimiter, &mut bytes)?;
                if bytes[close..].trim_ascii().is_empty() {
                    bytes.truncate(close);
                } else if delimiter == b'\t' && self.scanner.line == start_line {
                    // Most TSV has no quoting, so a field may just begin with a quotation.
                    bytes.insert(close, b'"');
                    bytes.insert(start, b'"');
                    quoted = false;
                } else {
                    let advice = "text follows a closing quote; a quote inside quotes is written twice";
                    return Err(invalid(format!("line {start_line}, field {}: {advice}", record.width() + 1)));
                }
            } else {
                self.scanner.take_until(|byte| byte == delimiter, &mut bytes)?;
            }
            record.ends.push((bytes.len(), quoted));
            if !self.scanner.take_if(|byte| byte == delimiter)? {
                break;
            }
        }
        record.text = String::from_utf8(bytes).map_err(|_| not_utf8(record.line))?;
        // Two broken halves on either side of a delimiter can add up to one character.
        let is_whole = record.ends.iter().all(|&(end, _)| record.text.is_char_boundary(end));
        if is_whole { Ok(()) } else { Err(not_utf8(record.line)) }
    }

    fn read_quoted(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let line = self.scanner.line;
        loop {
            self.scanner.take_until(|byte| byte == b'"', bytes)?;
            match self.scanner.take()? {
                None => return Err(invalid(format!("line {line}: a quote is opened and never closed"))),
                Some(b'"') if !self.scanner.take_if(|byte| byte == b'"')? => return Ok(()),
                Some(byte) => bytes.push(byte),
            }
        }
    }
}
