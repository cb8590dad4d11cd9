//! Key generators, as what they mean for row identity: two inputs are one row exactly when they get one [`RowId`].

use std::collections::BTreeMap;

use crate::{RowId, Time, Value};

const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const SECONDS_A_DAY: i64 = 86_400;

/// One level of the partition path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PartitionField {
    /// The field's value.
    Simple(String),
    /// The UTC day, as `yyyy-MM-dd`, of a field that holds seconds since the epoch.
    Day(String),
}

/// Every generator of Hudi is a case of this: simple (one key field and one level), complex (several),
/// non-partitioned (no level), timestamp and custom ([`PartitionField::Day`] levels) and keyless (no key field).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyGenerator {
    pub key_fields: Vec<String>,
    pub partition_fields: Vec<PartitionField>,
    pub hive_style: bool,
    /// Whether a partition value has Hive's escapes.
    pub is_escaped: bool,
}

impl KeyGenerator {
    /// The identity of the row at `position` in the input of the write requested at `requested`.
    /// `None` means that the write must be refused, since every key field is null or empty.
    pub fn identify(&self, fields: &BTreeMap<String, Value>, requested: Time, position: usize) -> Option<RowId> {
        let value = |name: &String| fields.get(name).unwrap_or(&Value::Null);
        let key = match self.key_fields.as_slice() {
            [] => format!("{requested}_0_{position}"),
            names if names.iter().all(|name| is_blank(value(name))) => return None,
            [name] => value(name).to_string(),
            names => names.iter().map(|name| key_part(name, value(name))).collect::<Vec<_>>().join(","),
        };
        let levels = self.partition_fields.iter().map(|field| {
            let (name, text) = match field {
                PartitionField::Simple(name) if is_blank(value(name)) => (name, DEFAULT_PARTITION.to_owned()),
                PartitionField::Simple(name) if self.is_escaped => (name, escaped(&value(name).to_string())),
                PartitionField::Simple(name) => (name, value(name).to_string()),
                PartitionField::Day(name) => (name, day(if let Value::Int(at) = value(name) { *at } else { 0 })),
            };
            if self.hive_style { format!("{name}={text}") } else { text }
        });
        Some(RowId::new(levels.collect::<Vec<_>>().join("/"), key))
    }
}

fn is_blank(value: &Value) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Text(text) if text.is_empty())
}

fn escaped(text: &str) -> String {
    let is_special = |letter: char| letter.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(letter);
    text.chars().map(|it| if is_special(it) { format!("%{:02X}", u32::from(it)) } else { it.to_string() }).collect()
}

/// One field of a composite key.
pub fn key_part(name: &str, value: &Value) -> String {
    match value {
        Value::Null => format!("{name}:__null__"),
        _ if is_blank(value) => format!("{name}:__empty__"),
        _ => format!("{name}:{value}"),
    }
}

/// Counts the calendar off year by year: slow, and plainly right.
fn day(seconds: i64) -> String {
    let is_leap = |year: i64| year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let year_length = |year| 365 + i64::from(is_leap(year));
    let (mut year, mut days) = (1970, seconds.div_euclid(SECONDS_A_DAY));
    while days < 0 {
        year -= 1;
        days += year_length(year);
    }
    while days >= year_length(year) {
        days -= year_length(year);
        year += 1;
    }
    let lengths = [31, 28 + i64::from(is_leap(year)), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let mut month = 0;
    while days >= lengths[month] {
        days -= lengths[month];
        month += 1;
    }
    format!("{year:04}-{:02}-{:02}", month + 1, days + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(pairs: &[(&str, Value)]) -> BTreeMap<String, Value> {
        pairs.iter().map(|(name, value)| (name.to_string(), value.clone())).collect()
    }

    #[test]
    fn a_composite_key_needs_only_one_part() {
        let generator = KeyGenerator {
            key_fields: vec!["a".into(), "b".into()],
            partition_fields: vec![PartitionField::Simple("p".into()), PartitionField::Day("at".into())],
            hive_style: true,
            is_escaped: false,
        };
        let row = fields(&[("a", 1.into()), ("at", 1_709_618_828.into())]);
        let expected = RowId::new("p=__HIVE_DEFAULT_PARTITION__/at=2024-03-05", "a:1,b:__null__");
        assert_eq!(generator.identify(&row, 1, 0), Some(expected));
        assert_eq!(generator.identify(&fields(&[("a", "".into())]), 1, 0), None);
    }

    #[test]
    fn keyless_rows_are_all_distinct() {
        let generator = KeyGenerator::default();
        assert_ne!(generator.identify(&fields(&[]), 1, 0), generator.identify(&fields(&[]), 1, 1));
    }

    #[test]
    fn days_before_the_epoch_count_backwards() {
        assert_eq!(day(-1), "1969-12-31");
    }
}
