//! Finds a file's delimiter and header from its first lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Read;

use super::records::{Record, Records};
use drawstring::format::moment::Moment;

use crate::names::{NameIndex, quoted};
use crate::numbers::Number;
use crate::options::{InputFormat, InputOptions};
use crate::source::{Source, unreadable};
use crate::{Result, invalid};

const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_LINES: u64 = 200;

#[derive(Clone, Debug)]
pub struct Layout {
    pub delimiter: u8,
    /// The header's line, or without one the first line of data.
    pub first_line: u64,
    /// One name a field; empty where the header has none.
    pub names: Vec<String>,
    /// If so, `""` is how the file writes a null. Otherwise it is empty text.
    pub quotes_everything: bool,
}

/// The first records, as one delimiter splits them.
struct Reading {
    delimiter: u8,
    records: Vec<Record>,
}

fn looks_like_value(field: &str) -> bool {
    Number::parse(field).is_some() || Moment::parse(field).is_some()
}

fn is_rule(record: &Record) -> bool {
    let is_dashes = |field: &str| field.contains("--") && field.trim().bytes().all(|byte| b"-+:".contains(&byte));
    record.filled().next().is_some() && record.filled().all(is_dashes)
}

impl Reading {
    fn new(sample: &str, delimiter: u8, from_line: u64) -> Self {
        let (mut records, mut record, mut line) = (Vec::new(), Record::default(), from_line);
        // A title may misuse quotes, so reading starts again below a line that fails.
        while line < from_line.saturating_add(SAMPLE_LINES) {
            let mut reader = Records::new(sample.as_bytes(), delimiter);
            let mut outcome = reader.skip_to(line).and_then(|()| reader.read(&mut record));
            while matches!(outcome, Ok(true)) && record.line < from_line + SAMPLE_LINES {
                records.push(record.clone());
                outcome = reader.read(&mut record);
            }
            if outcome.is_ok() {
                break;
            }
            line = record.line.max(line) + 1;
        }
        Self { delimiter, records }
    }

    /// The commonest number of fields, and how many records have it.
    fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        for record in &self.records {
            *counts.entry(record.width()).or_insert(0) += 1;
        }
        counts.into_iter().max_by_key(|&(width, count)| (width > 1, count)).unwrap_or((0, 0))
    }

    /// The first record with the most names that are known, and how many it has.
    fn best_known(&self, known: &NameIndex) -> Option<(usize, usize)> {
        let matches = |record: &Record| {
            let mut found: Vec<usize> = record.filled().filter_map(|field| known.find(field)).collect();
            found.sort_unstable();
            found.dedup();
            found.len()
        };
        let counts = self.records.iter().map(matches).enumerate().filter(|&(_, count)| count > 0);
        counts.max_by_key(|&(position, count)| (count, Reverse(position)))
    }

    /// The first record that is as wide as the data and mostly filled, which a title is not.
    fn first_full(&self) -> usize {
        let (width, _) = self.usual_width();
        let fullest = self.records.iter().map(|record| record.filled().count()).max().unwrap_or(0);
        // One field short is a header without the delimiter that ends each row, or a fault to report.
        let is_full = |record: &Record| record.width() + 1 >= width && record.filled().count() * 2 > fullest;
        self.records.iter().position(is_full).unwrap_or(0)
    }

    fn plausibility(&self, known: &NameIndex) -> impl Ord + use<> {
        let (width, count) = self.usual_width();
        let splits = width > 1 && count * 2 >= self.records.len();
        let header = self.best_known(known);
        let splits_header = header.is_some_and(|(position, _)| self.records[position].width() > 1);
        let splits = splits_header || splits && header.is_none();
        (header.map(|(_, matches)| matches), splits, splits.then_some((count, width)))
    }
}

/// Excel's `sep=;` line.
fn declared_delimiter(sample: &str) -> Option<u8> {
    match sample.split(['\r', '\n']).next()?.trim_matches('"').strip_prefix("sep=")?.as_bytes() {
        [delimiter] => Some(*delimiter),
        _ => None,
    }
}

impl Layout {
    /// `known` has the names that the header is expected to hold. None if the file has no records.
    pub fn detect(source: &Source, options: &InputOptions, known: &NameIndex) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        source.open_text()?.take(SAMPLE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        let sample = String::from_utf8_lossy(&bytes);
        let declared = declared_delimiter(&sample);
        let from_line = options.header_line.unwrap_or(1 + u64::from(declared.is_some()));
        let candidates = match (options.delimiter.or(declared), source.format) {
            (Some(delimiter), _) => vec![delimiter],
            (None, InputFormat::Tsv) => b"\t,;|".to_vec(),
            (None, _) => b",\t;|".to_vec(),
        };
        let readings = candidates.into_iter().map(|delimiter| Reading::new(&sample, delimiter, from_line));
        let Some(reading) = readings.min_by_key(|reading| Reverse(reading.plausibility(known))) else {
            return Ok(None);
        };
        let position = match options.header_line.is_some() || !options.header.is_empty() {
            true => 0,
            false => find_header(&reading, known)?,
        };
        let first_line = if position == 0 { from_line } else { reading.records[position].line };
        if position > 0 {
            let (name, title) = (&source.name, quoted(reading.records[0].filled().next().unwrap_or("")));
            log::warn!("{name}: the header is on line {first_line}; {title} above it is left out (see --header-line)");
        }

        let below =
            reading.records.get(position + 1).filter(|_| options.skip_rows.is_none() && options.header.is_empty());
        if let Some(Record { line, .. }) = below.filter(|record| is_rule(record)) {
            return Err(invalid(format!(
                "line {line} underlines the header, as in a table that is drawn for people; save the rows as CSV, or pass \
                 --skip-rows 1 to leave that line out, or 0 to keep it"
            )));
        }

        // The sample's text is lossy, so the names come from the file itself.
        let (mut records, mut first) = (Records::new(source.open_text()?, reading.delimiter), Record::default());
        records.skip_to(first_line)?;
        if !records.read(&mut first)? {
            return Ok(None);
        }
        let names = match options.header.as_slice() {
            [] => first.fields().map(|name| name.trim().to_owned()).collect(),
            given => given.to_vec(),
        };
        let quotes_everything = reading.records.iter().skip(position).all(Record::is_all_quoted);
        Ok(Some(Self { delimiter: reading.delimiter, first_line, names, quotes_everything }))
    }
}

fn find_header(reading: &Reading, known: &NameIndex) -> Result<usize> {
    let first_full = reading.first_full();
    let position = reading.best_known(known).map_or(first_full, |(position, _)| position);
    let is_data = |record: &Record| record.filled().any(looks_like_value);
    // Rows of data above the header would be lost, and data taken for a header would be lost too.
    let doubtful = match reading.best_known(known) {
        Some(_) => reading.records[..position].iter().find(|record| {
            record.filled().count() > 2 && record.width() == reading.records[position].width() && is_data(record)
        }),
        None => reading.records.get(position).filter(|record| is_data(record)),
    };
    match doubtful {
        Some(record) => Err(invalid(format!(
            "line {} looks like data, not like column names; pass --header NAME,.. if the file has no header, \
             or --header-line N to say where it is",
            record.line
        ))),
        None => Ok(position),
    }
}
