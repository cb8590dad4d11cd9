//! What the options, or other values of a column, settle about a date.

use arrow::array::timezone::Tz;
use chrono::{NaiveDate, NaiveDateTime, TimeZone};
use clap::ValueEnum;
use drawstring::format::moment::Moment;

pub const ORDER_NEEDED: &str = "could have the day or the month first; pass --date-order dmy or --date-order mdy";

/// How to read a date like `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

/// The one order in which this is a date, as `31/01/2024` has.
pub fn proven_order(moment: &Moment) -> Option<DateOrder> {
    match (moment.day_first, moment.month_first) {
        _ if moment.short_year => None,
        (Some(_), None) => Some(DateOrder::Dmy),
        (None, Some(_)) => Some(DateOrder::Mdy),
        _ => None,
    }
}

pub fn date_in(moment: &Moment, order: Option<DateOrder>) -> Result<NaiveDate, &'static str> {
    match order {
        None if moment.needs_order() => Err(ORDER_NEEDED),
        Some(DateOrder::Mdy) => moment.month_first.ok_or("is not a date with the month first (see --date-order)"),
        _ => moment.day_first.ok_or("is not a date with the day first (see --date-order)"),
    }
}

/// One without an offset is in `zone`, or in UTC already.
pub fn utc_of(moment: &Moment, order: Option<DateOrder>, zone: Option<Tz>) -> Result<NaiveDateTime, &'static str> {
    let local = date_in(moment, order)?.and_time(moment.time.unwrap_or_default());
    let utc = match (moment.offset, zone) {
        (Some(offset), _) => local.checked_sub_offset(offset),
        (None, Some(zone)) => zone.from_local_datetime(&local).single().map(|time| time.naive_utc()),
        (None, None) => Some(local),
    };
    utc.ok_or("is skipped or repeated by a clock change in that --timezone; write it with its offset")
}
