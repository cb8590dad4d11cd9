//! Numbers as people write them.

use std::borrow::Cow;

/// Every number of this many digits survives in a double, and no double needs more than the second.
pub const DOUBLE_DIGITS: (usize, usize) = (15, 17);
pub const FLOAT_DIGITS: (usize, usize) = (6, 9);

/// The character before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// A number in programmers' notation, split into its parts.
#[derive(Debug)]
pub struct Number<'a> {
    pub negative: bool,
    pub whole: &'a str,
    pub fraction: Option<&'a str>,
    pub exponent: Option<i32>,
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let split_digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = match rest.strip_prefix('.').map(split_digits) {
            Some((fraction, rest)) => (Some(fraction), rest),
            None => (None, rest),
        };
        let exponent = if rest.is_empty() { None } else { Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?) };
        let has_digits = !whole.is_empty() || fraction.is_some_and(|digits| !digits.is_empty());
        has_digits.then_some(Self { negative: text.starts_with('-'), whole, fraction, exponent })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.unwrap_or("").bytes()).map(|byte| byte - b'0')
    }

    pub fn scale(&self) -> usize {
        self.fraction.map_or(0, str::len)
    }

    /// How many digits there are from the first that is not zero to the last.
    pub fn significant_digits(&self) -> usize {
        let trailing_zeros = self.digits().rev().take_while(|&digit| digit == 0).count();
        self.digits().skip_while(|&digit| digit == 0).count().saturating_sub(trailing_zeros)
    }

    /// Whether `nearest` has all of its digits. In a fraction the last that its type can print may differ.
    pub fn is_held_by(&self, nearest: f64, (safe, printed): (usize, usize)) -> bool {
        let count = self.significant_digits();
        if count <= safe || (count <= printed && self.scaled(0).is_none()) {
            return true;
        }
        let shown = format!("{nearest:.*e}", count - 1);
        Number::parse(&shown)
            .is_some_and(|shown| shown.digits().eq(self.digits().skip_while(|&digit| digit == 0).take(count)))
    }

    /// The value times ten to the `scale`, if that is a whole number that fits.
    pub fn scaled(&self, scale: i8) -> Option<i128> {
        let shift = i64::from(scale) + i64::from(self.exponent.unwrap_or(0)) - self.scale() as i64;
        let kept = (self.whole.len() + self.scale()).saturating_sub((-shift).max(0) as usize);
        if self.digits().skip(kept).any(|digit| digit != 0) {
            return None;
        }
        let value = self.digits().take(kept).try_fold(0i128, |sum, d| sum.checked_mul(10)?.checked_add(d.into()))?;
        let value = value.checked_mul(10i128.checked_pow(shift.max(0).try_into().ok()?)?)?;
        Some(if self.negative { -value } else { value })
    }

    /// Whether this could as well be a whole number with a thousands point, like `1.234`.
    pub fn could_be_grouped(&self) -> bool {
        self.scale() == 3 && self.exponent.is_none() && is_first_group(self.whole)
    }
}

fn is_first_group(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}

pub fn is_nan_or_infinity(text: &str) -> bool {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Rewrites `text` in programmers' notation. Without a `mark`, only that notation is a number.
pub fn normalize(text: &str, mark: Option<DecimalMark>) -> Option<Cow<'_, str>> {
    if mark != Some(DecimalMark::Comma) && Number::parse(text).is_some() {
        return Some(Cow::Borrowed(text));
    }
    delocalize(text, mark?).map(Cow::Owned)
}

/// Whether a decimal mark would make a number of `text`.
pub fn is_local(text: &str) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| delocalize(text, mark).is_some())
}

/// Whether `text` is a number with a currency or percent sign.
pub fn is_amount(text: &str) -> bool {
    const SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
    text.contains(SIGNS) && is_local(text.replacen(SIGNS, "", 1).trim())
}

/// Undoes digit groups, full-width digits, and the minus signs of typesetters and accountants.
fn delocalize(text: &str, mark: DecimalMark) -> Option<String> {
    if text.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E')) {
        return None;
    }
    let narrowed: String = text.chars().map(narrow).collect();
    let negated = (narrowed.strip_prefix('-'))
        .or_else(|| narrowed.strip_suffix('-'))
        .or_else(|| narrowed.strip_prefix('(')?.strip_suffix(')'));
    let (sign, body) = negated.map_or(("", narrowed.as_str()), |body| ("-", body));
    let (decimal, thousands) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = body.split_once(decimal).map_or((body, None), |(whole, rest)| (whole, Some(rest)));

    let groups: Vec<&str> = whole.split([thousands, ' ', '\'']).collect();
    if let [first, middle @ .., last] = groups.as_slice() {
        // India groups by two above the first thousand.
        let even = [2, 3].iter().any(|&size| middle.iter().all(|group| group.len() == size));
        if !(is_first_group(first) && even && last.len() == 3 && groups.iter().all(|group| all_digits(group))) {
            return None;
        }
    }
    let point = if fraction.is_some() { "." } else { "" };
    let plain = format!("{sign}{}{point}{}", groups.concat(), fraction.unwrap_or(""));
    Number::parse(&plain).is_some().then_some(plain)
}

fn narrow(c: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = 0xfee0;
    match c {
        '\u{2212}' | '\u{2013}' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '\u{2019}' => '\'',
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - FULL_WIDTH_OFFSET).unwrap_or(c),
        _ => c,
    }
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::*;

    #[test]
    fn scaling_is_exact_or_refused() {
        let scaled = |text, scale| Number::parse(text).unwrap().scaled(scale);
        assert_eq!(scaled("-7.25", 4), Some(-72500));
        assert_eq!(scaled("1.2E+03", 0), Some(1200));
        assert_eq!(scaled("12.000", 0), Some(12));
        assert_eq!(scaled("12.5", 0), None);
        assert_eq!(scaled("1e-9", 2), None);
        assert_eq!(scaled("1e2147483647", 2), None);
    }

    #[test]
    fn local_notations_need_their_mark() {
        for (text, mark, plain) in [
            ("1,234.5", Point, Some("1234.5")),
            ("12,34,567", Point, Some("1234567")),
            ("1.234,5", Comma, Some("1234.5")),
            ("1\u{a0}234,5", Comma, Some("1234.5")),
            ("(12.0)", Point, Some("-12.0")),
            ("12-", Point, Some("-12")),
            ("−３.５", Point, Some("-3.5")),
            ("12,5", Point, None),
            ("12.5", Comma, None),
            ("--1", Point, None),
        ] {
            assert_eq!(normalize(text, Some(mark)).as_deref(), plain, "{text}");
        }
        assert_eq!(normalize("1,234", None), None);
    }
}
