//! Working on a table that does not say all that its writers have agreed on, as those of Spark and Flink do not.
//!
//! What storage proves is used. Where it proves nothing and the outcome depends on it, the work is refused with the
//! one command that stores the answer.

mod buckets;
mod clock;
mod encoding;
mod merge_rule;
mod question;
mod rows;

pub(crate) use self::buckets::{check_buckets, find_buckets};
pub(crate) use self::clock::{check_zone, find_clock, timeline_ahead};
pub(crate) use self::encoding::find_encoding;
pub(crate) use self::merge_rule::{find_delete_marker, find_merge_rule};
pub(crate) use self::question::Question;
pub(crate) use self::rows::Extent;
use crate::context::Context;
use crate::options::{CLEAN_COMMITS, is_retention};

impl Context {
    /// Whether the table or this run says how much history to keep.
    pub(crate) fn has_retention(&self) -> bool {
        self.options.iter().any(|(key, value)| is_retention(key) && !value.is_empty())
    }
}

pub(crate) fn find_retention(context: &Context) -> Question {
    if context.has_retention() {
        return Question::default();
    }
    Question::new(
        "the table does not say how much history to keep, so it is not cleaned or archived (Hudi's default is 10 \
         commits; hoodie.clean.hours.retained keeps by time)",
        [(CLEAN_COMMITS, "10")],
    )
}
