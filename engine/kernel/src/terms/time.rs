//! Instant times: the digits of a wall clock, down to milliseconds, which compare as text.

use std::fmt;
use std::ops::Deref;

use chrono::{DateTime, Datelike, NaiveDate, Timelike};
use serde::{Deserialize, Serialize};

const MOST_DIGITS: usize = 24;

/// A time on the timeline, such as `20240305060708000`. The default has no digits, and precedes every other.
///
/// Not all are dates: the metadata table starts at `00000000000000000`, and gives some times three more digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct InstantTime([u8; MOST_DIGITS]);

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl InstantTime {
    pub fn parse(text: &str) -> Option<Self> {
        let mut digits = [0; MOST_DIGITS];
        digits.get_mut(..text.len()).filter(|_| is_digits(text))?.copy_from_slice(text.as_bytes());
        Some(Self(digits))
    }

    /// For a field of a plan or a header. Text that is no time, such as `null`, gives the default, which no instant has.
    pub fn of(text: &str) -> Self {
        Self::parse(text).unwrap_or_default()
    }

    /// What a wall clock shows, given as milliseconds since its 1970.
    pub fn at(wall_ms: i64) -> Self {
        let at = DateTime::from_timestamp_millis(wall_ms).unwrap_or_default();
        let date = (at.year().clamp(0, 9999) as u32 * 100 + at.month()) * 100 + at.day();
        let clock = ((at.hour() * 100 + at.minute()) * 100 + at.second()) * 1000 + at.timestamp_subsec_millis();
        Self::of(&format!("{date:08}{clock:09}"))
    }

    /// The inverse of [`Self::at`]. Fourteen digits mean the end of that second, and digits after 17 are ignored.
    pub fn wall_ms(self) -> Option<i64> {
        let text = self.as_str();
        let part = |from: usize, to: usize| text.get(from..to)?.parse::<u32>().ok();
        let millis = if text.len() == 14 { 999 } else { part(14, 17)? };
        let date = NaiveDate::from_ymd_opt(part(0, 4)? as i32, part(4, 6)?, part(6, 8)?)?;
        Some(date.and_hms_milli_opt(part(8, 10)?, part(10, 12)?, part(12, 14)?, millis)?.and_utc().timestamp_millis())
    }

    /// The clock, unless that is not above `newest`. So a clock that lags costs no safety.
    pub fn above(newest: Option<Self>, clock_ms: i64) -> Self {
        let newest = newest.and_then(Self::wall_ms);
        Self::at(newest.map_or(clock_ms, |newest| clock_ms.max(newest + 1)))
    }

    pub fn as_str(&self) -> &str {
        let length = self.0.iter().position(|digit| *digit == 0).unwrap_or(MOST_DIGITS);
        str::from_utf8(&self.0[..length]).unwrap_or_default()
    }
}

impl Deref for InstantTime {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for InstantTime {
    fn as_ref(&self) -> &str {
        self
    }
}

impl fmt::Display for InstantTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for InstantTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl From<InstantTime> for String {
    fn from(time: InstantTime) -> Self {
        time.as_str().to_owned()
    }
}

impl From<String> for InstantTime {
    fn from(text: String) -> Self {
        Self::of(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_convert_both_ways() {
        assert_eq!(InstantTime::at(1_709_618_828_007).as_str(), "20240305060708007");
        assert_eq!(InstantTime::of("20240305060708007").wall_ms(), Some(1_709_618_828_007));
        assert_eq!(InstantTime::of("20240305060708").wall_ms(), Some(1_709_618_828_999));
        assert_eq!(InstantTime::of("00000000000000000").wall_ms(), None);
    }

    #[test]
    fn times_compare_as_their_text_does() {
        let texts = ["0", "00000000000000000", "20240305060708", "20240305060708007", "20240305060708007001", "3"];
        assert!(texts.map(InstantTime::of).is_sorted_by(|a, b| a < b));
        assert!(InstantTime::of("null") < InstantTime::of("0"));
        assert_eq!(InstantTime::parse(&"1".repeat(MOST_DIGITS + 1)), None);
    }
}
