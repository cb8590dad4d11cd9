//! Times as users give them.

use std::fmt;
use std::time::SystemTime;

use chrono::{DateTime, NaiveDate, SecondsFormat, TimeZone, Utc};

use super::InstantTime;
use crate::context::Context;
use crate::format::instant::is_digits;
use crate::format::moment::Moment;
use crate::options::{TIMELINE_ZONE, alter_line};
use crate::{Error, Result};

/// A moment, for [`Read::as_of`](crate::Read::as_of) and its like. It means the same whatever zone the timeline is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(DateTime<Utc>);

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(time.into())
    }
}

impl<Z: TimeZone> From<DateTime<Z>> for Time {
    fn from(time: DateTime<Z>) -> Self {
        Self(time.to_utc())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl Context {
    /// The instant time that `text` stands for.
    pub(crate) fn user_time(&self, text: &str) -> Result<InstantTime> {
        if let Some(utc) = Moment::parse(text).filter(|moment| moment.offset.is_some()).and_then(|moment| moment.utc())
        {
            return self.instant_time_at(utc.and_utc().timestamp_millis());
        }
        let forms = "an instant (20240305060708000) nor a time (2024-03-05 06:07:08)";
        parse_user_time(text).ok_or_else(|| Error::invalid(format!("{text:?} is neither {forms}")))
    }

    /// `None` if the zone of the timeline is not known.
    pub(crate) fn moment_of(&self, time: InstantTime) -> Option<SystemTime> {
        let wall = DateTime::from_timestamp_millis(time.wall_ms()?)?;
        if self.config.utc_timeline {
            return Some(wall.into());
        }
        Some((wall - self.settings.timeline_zone?.offset_of(&wall.naive_utc())?).into())
    }

    fn instant_time_at(&self, epoch_ms: i64) -> Result<InstantTime> {
        let offset = match self.settings.timeline_zone {
            _ if self.config.utc_timeline => 0,
            Some(zone) => zone.offset_at(epoch_ms),
            None => {
                return Err(Error::invalid(format!(
                    "the table does not say which time ZONE its timeline is in. Give a time on that clock, without an \
                     offset, or run:\n  {}",
                    alter_line(self.env.store.location(), [(TIMELINE_ZONE, "ZONE")].into_iter())
                )));
            }
        };
        Ok(InstantTime::at(epoch_ms + i64::from(offset) * 1000))
    }
}

/// Reads an instant time, a date, or a date and time on the timeline's clock.
pub(crate) fn parse_user_time(text: &str) -> Option<InstantTime> {
    let local = match text.len() {
        _ if !is_digits(text) => Moment::parse(text)?.local()?,
        8 => NaiveDate::parse_from_str(text, "%Y%m%d").ok()?.into(),
        14 => return InstantTime::parse(&format!("{text}999")),
        length => return InstantTime::parse(text).filter(|_| length >= 17 || text.bytes().all(|digit| digit == b'0')),
    };
    Some(InstantTime::at(local.and_utc().timestamp_millis()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_may_give_dates() {
        assert_eq!(parse_user_time("2024-03-05").as_deref(), Some("20240305000000000"));
        assert_eq!(parse_user_time("2024-03-05 06:07:08.5").as_deref(), Some("20240305060708500"));
        assert_eq!(parse_user_time("1709618828"), None);
    }
}
