//! The order in which Java compares record keys.

use std::cmp::Ordering;

/// `String.compareTo`, by UTF-16 units. It differs from the order of bytes only where a character beyond U+FFFF
/// meets one from U+E000 to U+FFFF.
pub(crate) fn java_order(a: &str, b: &str) -> Ordering {
    // UTF-8 leads the former with 0xF0 or more, and the latter with 0xEE or 0xEF.
    let rank = |byte: u8| if matches!(byte, 0xEE | 0xEF) { byte + 0x10 } else { byte };
    match a.bytes().zip(b.bytes()).find(|(a, b)| a != b) {
        Some((a, b)) => rank(a).cmp(&rank(b)),
        None => a.len().cmp(&b.len()),
    }
}

/// `String.hashCode`, which runs over UTF-16.
pub(crate) fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_comparing_utf16() {
        let keys = [
            "",
            "a",
            "ab",
            "b",
            "é",
            "\u{d7ff}",
            "\u{e000}",
            "\u{ffff}",
            "\u{10000}",
            "a😀",
            "a\u{ff21}",
            "\u{10ffff}",
        ];
        for a in keys {
            for b in keys {
                assert_eq!(java_order(a, b), a.encode_utf16().cmp(b.encode_utf16()), "{a:?} {b:?}");
            }
        }
    }
}
