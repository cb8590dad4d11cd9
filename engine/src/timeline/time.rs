//! Times as users give them.

use std::fmt;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, TimeZone, Utc};

use crate::context::Context;
use crate::format::instant::{format_time, parse_user_time};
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
    pub(crate) fn user_time(&self, text: &str) -> Result<String> {
        if let Ok(moment) = DateTime::parse_from_rfc3339(text) {
            return self.instant_time_at(moment.timestamp_millis());
        }
        let forms = "an instant (20240305060708000) nor a time (2024-03-05 06:07:08)";
        parse_user_time(text).ok_or_else(|| Error::invalid(format!("{text:?} is neither {forms}")))
    }

    fn instant_time_at(&self, epoch_ms: i64) -> Result<String> {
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
        Ok(format_time(epoch_ms + i64::from(offset) * 1000))
    }
}
