//! Java properties files: `hoodie.properties` and `.hoodie_partition_metadata`.
//!
//! The `java-properties` crate is not used: it rejects surrogate pairs and writes `\u` escapes that Java cannot read.

use std::collections::BTreeMap;
use std::fmt::Write;

use chrono::{DateTime, NaiveDateTime};

use crate::{Error, Result};

pub(crate) const PROPERTIES_PATH: &str = ".hoodie/hoodie.properties";

/// Reads a file as `java.util.Properties.load` does: Latin-1, with `\uXXXX` for other characters.
pub fn parse(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
    let mut properties = BTreeMap::new();
    let mut lines = natural_lines(bytes).map(skip_blanks).enumerate();
    while let Some((index, first)) = lines.next() {
        if matches!(first.first(), None | Some(b'#' | b'!')) {
            continue;
        }
        let mut line = first.to_vec();
        let mut last = first;
        while last.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
            line.pop();
            last = lines.next().map_or(&[], |(_, next)| next);
            line.extend_from_slice(last);
        }
        let (key, value) = split_entry(&line);
        let unescaped = |text| unescape(text).map_err(|error| error.context(format!("line {}", index + 1)));
        properties.insert(unescaped(key)?, unescaped(value)?);
    }
    Ok(properties)
}

/// Writes entries in key order, in ASCII, with no date comment.
pub fn write(properties: &BTreeMap<String, String>) -> Vec<u8> {
    let mut out = String::new();
    for (key, value) in properties {
        escape(key, true, &mut out);
        out.push('=');
        escape(value, false, &mut out);
        out.push('\n');
    }
    out.into_bytes()
}

/// The value of `hoodie.table.checksum`. `database` is empty if the table has none.
pub fn checksum(database: &str, table: &str) -> u32 {
    crc32fast::hash(format!("{database}.{table}").as_bytes())
}

/// When and in which zone Hudi saved a file: it notes the time in UTC, and then Java does so in the JVM's zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedAt {
    pub epoch_ms: i64,
    /// Seconds by which the JVM's zone was ahead of UTC.
    pub offset: i32,
    /// Such as `PDT`.
    pub zone_name: String,
    /// The two comments.
    pub lines: String,
}

impl SavedAt {
    pub fn find(bytes: &[u8]) -> Option<Self> {
        let mut lines = natural_lines(bytes).map(|line| str::from_utf8(line).ok()?.strip_prefix('#'));
        let (first, second) = (lines.next()??, lines.next()??);
        let utc = DateTime::parse_from_rfc3339(first.rsplit(' ').next()?).ok()?;
        let words: Vec<_> = second.split(' ').collect();
        let [_, month, day, time, zone_name, year] = words.as_slice() else { return None };
        let local = NaiveDateTime::parse_from_str(&format!("{year} {month} {day} {time}"), "%Y %b %d %T").ok()?;
        Some(Self {
            epoch_ms: utc.timestamp_millis(),
            offset: zone_offset(local.and_utc().timestamp_millis(), utc.timestamp_millis())?,
            zone_name: (*zone_name).to_owned(),
            lines: format!("#{first}\n#{second}\n"),
        })
    }
}

/// The offset, in seconds, of a zone whose clocks showed `wall_ms` shortly before `epoch_ms`. `None` if no zone's did.
pub fn zone_offset(wall_ms: i64, epoch_ms: i64) -> Option<i32> {
    const QUARTER_MS: i64 = 15 * 60_000;
    let quarters = (wall_ms.checked_sub(epoch_ms)?.checked_add(QUARTER_MS / 2)?).div_euclid(QUARTER_MS);
    let is_real = (-12 * 4..=14 * 4).contains(&quarters);
    (is_real && (-10_000..=45_000).contains(&(epoch_ms - wall_ms + quarters * QUARTER_MS)))
        .then(|| (quarters * QUARTER_MS / 1000) as i32)
}

/// The file that makes a folder a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionMetadata {
    /// The requested time of the write that made the partition.
    pub commit_time: String,
    /// Folders below the table's own; 0 if the table is unpartitioned.
    pub depth: usize,
}

impl PartitionMetadata {
    /// The metadata of the partition at the relative path `partition`.
    pub fn new(commit_time: impl Into<String>, partition: &str) -> Self {
        Self { commit_time: commit_time.into(), depth: partition.split('/').filter(|part| !part.is_empty()).count() }
    }

    /// The commit time that such a file gives, if it is sound.
    pub(crate) fn commit_time_in(file: &[u8]) -> Option<String> {
        parse(file).ok()?.remove("commitTime")
    }

    /// The file's content.
    pub fn encode(&self) -> Vec<u8> {
        let entries =
            [("commitTime".into(), self.commit_time.clone()), ("partitionDepth".into(), self.depth.to_string())];
        [b"#partition metadata\n".to_vec(), write(&entries.into())].concat()
    }
}

fn natural_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|&byte| byte == b'\n')
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\x0c')
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_blank(byte)).count()..]
}

/// Splits at the first unescaped `=`, `:` or blank.
fn split_entry(line: &[u8]) -> (&[u8], &[u8]) {
    let mut escaped = false;
    let is_separator = |&byte: &u8| {
        let separates = !escaped && (byte == b'=' || byte == b':' || is_blank(byte));
        escaped = !escaped && byte == b'\\';
        separates
    };
    let (key, rest) = line.split_at(line.iter().position(is_separator).unwrap_or(line.len()));
    match skip_blanks(rest) {
        [b'=' | b':', value @ ..] => (key, skip_blanks(value)),
        value => (key, value),
    }
}

fn unescape(text: &[u8]) -> Result<String> {
    let mut units = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            units.push(byte.into());
            continue;
        }
        units.push(match bytes.next() {
            Some(b't') => 0x09,
            Some(b'n') => 0x0a,
            Some(b'f') => 0x0c,
            Some(b'r') => 0x0d,
            Some(b'u') => (0..4)
                .try_fold(0, |unit, _| Some(unit << 4 | char::from(bytes.next()?).to_digit(16)? as u16))
                .ok_or_else(|| Error::damaged("\\u needs four hex digits"))?,
            Some(other) => other.into(),
            None => break,
        });
    }
    String::from_utf16(&units).map_err(|_| Error::damaged("a \\u escape is half of a surrogate pair"))
}

fn escape(text: &str, is_key: bool, out: &mut String) {
    for (index, unit) in text.encode_utf16().enumerate() {
        match u8::try_from(unit).map(char::from) {
            Ok(' ') if is_key || index == 0 => out.push_str("\\ "),
            Ok(special @ ('\\' | '=' | ':' | '#' | '!')) => out.extend(['\\', special]),
            Ok(plain @ ' '..='~') => out.push(plain),
            _ => write!(out, "\\u{unit:04X}").expect("writing to a string cannot fail"),
        }
    }
}
