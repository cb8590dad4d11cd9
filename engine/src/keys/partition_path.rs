//! Escaping of partition values, and the check that a path stays inside its table.

use std::fmt::Write;

use crate::error::{Error, Result};

/// The folder of null and empty values.
pub(crate) const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// The longest folder name on common file systems.
const NAME_BYTES_MAX: usize = 255;

/// Appends `value` with Hive's escapes.
pub(crate) fn escape(out: &mut String, value: &str) {
    for letter in value.chars() {
        if letter.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(letter) {
            let _ = write!(out, "%{:02X}", letter as u8);
        } else {
            out.push(letter);
        }
    }
}

/// Refuses a path that is not a plain chain of folders below the table's own.
pub(crate) fn check_partition_path(path: &str) -> Result<()> {
    const ENCODE: &str = "; a table created with hoodie.datasource.write.partitionpath.urlencode=true can hold it";
    const HIVE_STYLE: &str = "; a table created with hoodie.datasource.write.hive_style_partitioning=true and \
                              hoodie.datasource.write.partitionpath.urlencode=true can hold it";
    if path.is_empty() {
        return Ok(());
    }
    for folder in path.split('/') {
        let (fault, remedy) = match folder {
            "" => ("has a slash at an end, or two in a row", ENCODE),
            "." | ".." => ("would leave its folder", HIVE_STYLE),
            _ if folder.get(..7).is_some_and(|start| start.eq_ignore_ascii_case(".hoodie")) => {
                ("uses a name that Hudi keeps for itself", HIVE_STYLE)
            }
            _ if folder.contains(|letter: char| letter.is_ascii_control() || letter == '\\') => {
                ("holds a control character or a backslash", ENCODE)
            }
            _ if folder.len() > NAME_BYTES_MAX => ("has a folder name longer than 255 bytes", ""),
            _ => continue,
        };
        return Err(Error::invalid(format!("the partition path {path:?} {fault}{remedy}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_hives() {
        let mut out = String::new();
        escape(&mut out, "x%2F/=: +}é\n");
        assert_eq!(out, "x%252F%2F%3D%3A +}é%0A");
    }

    #[test]
    fn only_plain_folder_chains_pass() {
        for path in ["", "a", "2024/01/15", "09:30", "a..b", ".x", "k=.."] {
            assert!(check_partition_path(path).is_ok(), "{path}");
        }
        let long = "x".repeat(256);
        for path in
            ["..", "../x", "a/../b", "/abs", "ops/", "a//b", ".", ".hoodie", "a/.HOODIE_x", "a\\b", "a\0", &long]
        {
            assert!(check_partition_path(path).is_err(), "{path}");
        }
    }
}
