//! The keys of the metadata table's records.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use super::expression::Expression;

/// The key of the record that lists the partitions.
pub(crate) const ALL_PARTITIONS: &str = "__all_partitions__";
/// Java sign-extends the 32-bit seed.
const SEED: u64 = 0xffff_ffff_daba_daba;

/// How keys and lists spell a partition: an unpartitioned table has one, named `.`.
pub(crate) fn partition_id(partition: &str) -> &str {
    if partition.is_empty() { "." } else { partition }
}

pub(crate) fn partition_path(id: &str) -> &str {
    if id == "." { "" } else { id }
}

fn short_hash(text: &str) -> String {
    BASE64_STANDARD.encode(xxhash_rust::xxh64::xxh64(text.as_bytes(), SEED).to_be_bytes())
}

/// The key of a partition's statistics, and the start of the keys of its files' statistics.
pub(crate) fn partition_stats(column: &str, partition: &str) -> String {
    short_hash(column) + &short_hash(partition_id(partition))
}

pub(crate) fn column_stats(column: &str, partition: &str, file: &str) -> String {
    partition_stats(column, partition) + &BASE64_STANDARD.encode(Md5::digest(file))
}

/// [`column_stats`] for several columns of one file.
pub(crate) fn column_stats_of(columns: &[String], partition: &str, file: &str) -> Vec<String> {
    let ending = bloom_filter(partition, file);
    columns.iter().map(|column| short_hash(column) + &ending).collect()
}

pub(crate) fn bloom_filter(partition: &str, file: &str) -> String {
    short_hash(partition_id(partition)) + &BASE64_STANDARD.encode(Md5::digest(file))
}

/// The key of a file's entry in an expression index.
pub(crate) fn of_expression(expression: &Expression, partition: &str, file: &str) -> String {
    if expression.has_bloom_filters {
        bloom_filter(partition, file)
    } else {
        column_stats(&expression.column, partition, file)
    }
}

pub(crate) fn expression_partition_stats(column: &str, partition: &str) -> String {
    partition_stats(column, "__partition_stat__") + &short_hash(partition_id(partition))
}

/// How the ids begin of the groups that a partitioned record index has for one of the table's partitions.
pub(crate) fn record_group_prefix(partition: &str) -> String {
    let mut escaped = String::new();
    crate::keys::escape(&mut escaped, partition);
    format!("record-index-{}-", escaped.replace('_', "%5F").replace('-', "%2D"))
}

fn push_escaped(text: &str, escapes_zero: bool, key: &mut String) {
    for character in text.chars() {
        if matches!(character, '\\' | '$') || (character == '\0' && escapes_zero) {
            key.push('\\');
        }
        key.push(character);
    }
}

/// The start of the secondary keys of one value. Only version 2 has keys for null.
pub(crate) fn secondary_prefix(value: Option<&str>, is_v2: bool) -> String {
    let mut prefix = String::new();
    match value {
        Some(value) => push_escaped(value, is_v2, &mut prefix),
        None => prefix.push('\0'),
    }
    prefix + "$"
}

pub(crate) fn secondary(value: Option<&str>, record_key: &str, is_v2: bool) -> String {
    let mut key = secondary_prefix(value, is_v2);
    push_escaped(record_key, is_v2, &mut key);
    key
}

/// Splits a secondary key after the `$` that ends its value.
pub(crate) fn split_secondary(key: &str) -> (&str, &str) {
    let mut escaped = false;
    let ends_value = |byte: u8| {
        let ends = byte == b'$' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    };
    key.split_at(key.bytes().position(ends_value).map_or(key.len(), |end| end + 1))
}

pub(crate) fn record_key_of_secondary(key: &str) -> String {
    let mut characters = split_secondary(key).1.chars();
    std::iter::from_fn(|| characters.next().and_then(|next| if next == '\\' { characters.next() } else { Some(next) }))
        .collect()
}

/// Which of a partition's file groups, in order of id, holds `key`.
pub(crate) fn group_of(key: &str, groups: usize) -> usize {
    crate::keys::java_hash(key).unsigned_abs() as usize % groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_hudis() {
        assert_eq!(short_hash("ts"), "oyTjviKHuhI=");
    }

    #[test]
    fn a_secondary_key_splits_at_the_first_unescaped_dollar() {
        let key = secondary(Some(r"a$\"), r"$k\", false);
        assert_eq!(key, r"a\$\\$\$k\\");
        assert_eq!(split_secondary(&key).0, secondary_prefix(Some(r"a$\"), false));
        assert_eq!(record_key_of_secondary(&key), r"$k\");
    }
}
