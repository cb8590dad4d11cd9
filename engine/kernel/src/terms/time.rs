//! Instant times: the digits of a wall clock, down to milliseconds, which compare as text.

use chrono::{DateTime, NaiveDate, NaiveDateTime};

/// Whether `text` can be an instant time. Not all are dates: the metadata table starts at `00000000000000000`.
pub fn is_time(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The instant time that a wall clock shows, given as milliseconds since its 1970.
pub fn format_time(wall_ms: i64) -> String {
    DateTime::from_timestamp_millis(wall_ms).unwrap_or_default().format("%Y%m%d%H%M%S%3f").to_string()
}

/// The inverse of [`format_time`]. Fourteen digits mean the end of that second, and digits after 17 are ignored.
pub fn parse_time(time: &str) -> Option<i64> {
    let part = |from: usize, to: usize| time.get(from..to).filter(|digits| is_time(digits))?.parse::<u32>().ok();
    let millis = if time.len() == 14 { 999 } else { part(14, 17)? };
    let date = NaiveDate::from_ymd_opt(part(0, 4)? as i32, part(4, 6)?, part(6, 8)?)?;
    Some(date.and_hms_milli_opt(part(8, 10)?, part(10, 12)?, part(12, 14)?, millis)?.and_utc().timestamp_millis())
}

/// Reads a time as a user gives it: an instant time, a date, or a date and time on the timeline's clock.
pub fn parse_user_time(text: &str) -> Option<String> {
    if is_time(text) && text.len() != 8 {
        return match text.len() {
            14 => Some(format!("{text}999")),
            17.. => Some(text.to_owned()),
            _ => text.bytes().all(|digit| digit == b'0').then(|| text.to_owned()),
        };
    }
    let with_time = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]
        .iter()
        .find_map(|pattern| NaiveDateTime::parse_from_str(text, pattern).ok());
    let midnight = || {
        ["%Y-%m-%d", "%Y%m%d"].iter().find_map(|pattern| NaiveDate::parse_from_str(text, pattern).ok()).map(Into::into)
    };
    Some(format_time(with_time.or_else(midnight)?.and_utc().timestamp_millis()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_convert_both_ways() {
        assert_eq!(format_time(1_709_618_828_007), "20240305060708007");
        assert_eq!(parse_time("20240305060708007"), Some(1_709_618_828_007));
        assert_eq!(parse_time("20240305060708"), Some(1_709_618_828_999));
        assert_eq!(parse_time("00000000000000000"), None);
    }

    #[test]
    fn users_may_give_dates() {
        assert_eq!(parse_user_time("2024-03-05").as_deref(), Some("20240305000000000"));
        assert_eq!(parse_user_time("2024-03-05 06:07:08.5").as_deref(), Some("20240305060708500"));
        assert_eq!(parse_user_time("1709618828"), None);
    }
}
