//! The rows of a CSV or TSV file.

mod layout;
mod records;

use std::collections::VecDeque;

pub use layout::Layout;
use records::{Record, Records};

use super::names::quoted;
use super::options::InputOptions;
use super::source::{Source, Text};
use crate::{Result, invalid};

/// Yields the records that are data, each checked against the header.
pub struct Rows {
    records: Records<Text>,
    layout: Layout,
    nulls: Vec<String>,
    /// How many fields reach up to the last named one.
    named_width: usize,
    /// Records read ahead, so that the last ones are known for what they are.
    ahead: VecDeque<Record>,
    footer: Option<usize>,
    current: Record,
}

impl Rows {
    pub fn open(source: &Source, layout: &Layout, options: &InputOptions) -> Result<Self> {
        let (mut records, mut current) = (Records::new(source.open_text()?, layout.delimiter), Record::default());
        records.skip_to(layout.first_line)?;
        let skipped = options.skip_rows.unwrap_or(0).saturating_add(usize::from(options.header.is_empty()));
        for _ in 0..skipped {
            if !records.read(&mut current)? {
                break;
            }
        }
        Ok(Self {
            records,
            layout: layout.clone(),
            nulls: options.null.clone(),
            named_width: layout.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            ahead: VecDeque::new(),
            footer: options.skip_footer,
            current,
        })
    }

    pub fn offset(&self) -> u64 {
        self.records.offset()
    }

    /// Moves to the next row, and gives its line.
    pub fn advance(&mut self) -> Result<Option<u64>> {
        let footer = self.footer.unwrap_or(0);
        while self.ahead.len() <= footer.max(1) {
            let mut record = std::mem::take(&mut self.current);
            if !self.records.read(&mut record)? {
                break;
            }
            // Files joined with `cat` repeat their header.
            if self.named_width < 2 || !record.fields().eq(self.layout.names.iter().map(String::as_str)) {
                self.ahead.push_back(record);
            }
        }
        if self.ahead.len() <= footer {
            return Ok(None);
        }
        self.current = self.ahead.pop_front().unwrap_or_default();
        self.check().map_err(|problem| invalid(format!("line {}: {problem}", self.current.line)))?;
        Ok(Some(self.current.line))
    }

    /// The current row's value in a field, or None for a null.
    pub fn value(&self, index: usize) -> Option<&str> {
        let text = self.current.field(index);
        let is_null = match self.current.is_quoted(index) && !self.layout.quotes_everything {
            true => false,
            false => text.is_empty() || self.nulls.iter().any(|null| null == text),
        };
        (!is_null).then_some(text)
    }

    fn check(&self) -> Result<(), String> {
        let (record, names) = (&self.current, &self.layout.names);
        let is_last = self.ahead.is_empty() && self.footer.is_none();
        if is_last && is_totals(record) {
            let advice = "pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it";
            return Err(format!("the last row looks like a row of totals; {advice}"));
        }
        let is_unnamed = |index: usize| names.get(index).is_none_or(String::is_empty);
        let stray = (0..record.width()).find(|&index| is_unnamed(index) && !record.field(index).is_empty());
        let widths = || format!("the row has {} fields and the header {}", record.width(), self.named_width);
        match stray {
            Some(index) if index < self.named_width => Err(format!(
                "field {} holds {}, but the header gives it no name; add one, or pass --header NAME,.. --skip-rows 1",
                index + 1,
                quoted(record.field(index))
            )),
            Some(_) => {
                Err(format!("{}; put quotes around a value that holds the delimiter (see --delimiter)", widths()))
            }
            None if record.width() >= self.named_width => Ok(()),
            None if is_last => {
                Err(format!("{}; if it is a note and not a row cut short, pass --skip-footer 1", widths()))
            }
            None => Err(widths()),
        }
    }
}

/// A label like `Total`, and after it only numbers.
fn is_totals(record: &Record) -> bool {
    const LABELS: [&str; 9] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "итого", "合计"];
    let mut filled = record.filled();
    let is_label = |field: &str| LABELS.contains(&field.trim_end_matches(':').to_lowercase().as_str());
    record.width() > 1
        && filled.next().is_some_and(is_label)
        && filled.all(|field| !field.contains(char::is_alphabetic))
}
