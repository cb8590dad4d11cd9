//! Dates and times as people write them: in input files, in filters and as the times of queries.

use chrono::{FixedOffset, Month, NaiveDate, NaiveDateTime, NaiveTime};

/// A date, perhaps with a time and an offset, whose day and month may still be open.
#[derive(Debug)]
pub struct Moment {
    pub day_first: Option<NaiveDate>,
    pub month_first: Option<NaiveDate>,
    /// With a two-digit year, the first number could be the year too.
    pub short_year: bool,
    pub time: Option<NaiveTime>,
    pub offset: Option<FixedOffset>,
}

/// A cursor over the text being parsed.
struct Parts<'a>(&'a str);

impl<'a> Parts<'a> {
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take_while(wanted).count());
        self.0 = rest;
        taken
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn date_part(&mut self) -> &'a str {
        let digits = self.take(u8::is_ascii_digit);
        if digits.is_empty() { self.take(u8::is_ascii_alphabetic) } else { digits }
    }

    fn date_separator(&mut self) -> &'a str {
        self.take(|byte| b"-/., ".contains(byte))
    }

    fn small_number(&mut self) -> Option<u32> {
        Some(self.take(u8::is_ascii_digit)).filter(|digits| digits.len() <= 2)?.parse().ok()
    }

    fn time(&mut self) -> Option<NaiveTime> {
        let mut hour = self.small_number()?;
        let minute = self.skip(":").then(|| self.small_number())??;
        let second = if self.skip(":") { self.small_number()? } else { 0 };
        let mut nanos = 0;
        if self.skip(".") || self.skip(",") {
            let digits = self.take(u8::is_ascii_digit);
            nanos = digits.parse::<u32>().ok()? * 10u32.pow(9usize.checked_sub(digits.len())? as u32);
        }
        self.0 = self.0.trim_start();
        for (word, hours) in [("AM", 0), ("am", 0), ("PM", 12), ("pm", 12)] {
            if (1..=12).contains(&hour) && self.skip(word) {
                hour = hour % 12 + hours;
            }
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)
    }
}

fn parse_offset(text: &str) -> Option<FixedOffset> {
    match text {
        "Z" | "z" | "UTC" | "GMT" => FixedOffset::east_opt(0),
        _ if text.len() == 3 => format!("{text}:00").parse().ok(),
        _ if text.len() <= 6 => text.parse().ok(),
        _ => None,
    }
}

pub fn parse_time(text: &str) -> Option<NaiveTime> {
    let mut parts = Parts(text);
    parts.time().filter(|_| parts.0.is_empty())
}

fn date(year: &str, month: &str, day: &str) -> Option<NaiveDate> {
    let year = match (year.len(), year.parse().ok()?) {
        (4, year) => year,
        (2, year @ 69..) => 1900 + year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    if day.len() > 2 {
        return None;
    }
    let month = if month.len() <= 2 { month.parse().ok()? } else { month.parse::<Month>().ok()?.number_from_month() };
    NaiveDate::from_ymd_opt(year, month, day.parse().ok()?)
}

impl Moment {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = Parts(text);
        let (first, separator) = (parts.date_part(), parts.date_separator());
        let (second, other_separator, third) = (parts.date_part(), parts.date_separator(), parts.date_part());
        let is_word = |part: &str| part.starts_with(|c: char| c.is_ascii_alphabetic());
        let has_name = is_word(first) || is_word(second);
        let short_year = first.len() != 4 && third.len() == 2;
        // `1.2.24` and `10-11-12` are more often versions and codes than dates.
        let separators: &[&str] = if short_year { &["/"] } else { &["/", "-", "."] };
        if !(has_name || separator == other_separator && separators.contains(&separator)) {
            return None;
        }
        let (day_first, month_first) = match (first.len() == 4 && !is_word(first), has_name) {
            (true, _) => (date(first, second, third), date(first, second, third)),
            (_, false) => (date(third, second, first), date(third, first, second)),
            (_, true) => {
                let only = date(third, second, first).or(date(third, first, second));
                (only, only)
            }
        };
        day_first.or(month_first)?;
        let mut moment = Self { day_first, month_first, short_year, time: None, offset: None };
        if !parts.0.is_empty() {
            if parts.take(|byte| b"Tt, ".contains(byte)).is_empty() {
                return None;
            }
            moment.time = Some(parts.time()?);
            if !parts.0.is_empty() {
                moment.offset = Some(parse_offset(parts.0.trim_start())?);
            }
        }
        Some(moment)
    }

    pub fn needs_order(&self) -> bool {
        self.short_year || self.day_first != self.month_first
    }

    /// The date and time as written, unless the order of day and month is open.
    pub fn local(&self) -> Option<NaiveDateTime> {
        Some(self.day_first.filter(|_| !self.needs_order())?.and_time(self.time.unwrap_or_default()))
    }

    /// One without an offset is in UTC already.
    pub fn utc(&self) -> Option<NaiveDateTime> {
        self.offset.map_or(self.local(), |offset| self.local()?.checked_sub_offset(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utc(text: &str) -> Option<String> {
        Some(Moment::parse(text)?.utc()?.to_string())
    }

    #[test]
    fn spellings_of_one_moment_agree() {
        for text in [
            "2024-03-05T18:07:00Z",
            "2024-03-05 18:07",
            "2024/3/5 6:07 PM",
            "5 Mar 2024 18:07:00 UTC",
            "March 5, 2024, 6:07:00.000 pm",
            "2024-03-05T23:37:00+05:30",
            "2024-03-05T19:07:00+0100",
            "2024-03-05 13:07:00-05",
        ] {
            assert_eq!(utc(text).as_deref(), Some("2024-03-05 18:07:00"), "{text}");
        }
        assert_eq!(Moment::parse("05.03.2024").unwrap().day_first, Moment::parse("3/5/24").unwrap().month_first);
    }

    #[test]
    fn open_and_impossible_dates_are_refused() {
        for text in ["05/03/2024", "13/01/24", "2024-02-30", "1.2.24", "2024-03-05 25:00", "2024-03-05 1:00 EST", ""] {
            assert_eq!(utc(text), None, "{text}");
        }
    }
}
