//! Reads that want less than whole rows, or their changes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{InputRow, Read};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub read: Read,
    /// Whether it asks for the changes in the range of an incremental read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub of_changes: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Predicate>,
    /// If empty, all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Predicate {
    /// `column` may be a dotted path. It is compared with its cells in the two rows; most tests take only the first.
    Test {
        column: String,
        test: Test,
        like: [InputRow; 2],
    },
    And(Box<[Predicate; 2]>),
    Or(Box<[Predicate; 2]>),
    Not(Box<Predicate>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Equal,
    Unequal,
    Below,
    AtMost,
    Above,
    AtLeast,
    In,
    Between,
    IsNull,
    IsNotNull,
    StartsLike,
    EndsLike,
    /// These two compare with a number that lies between two values of the column.
    BelowFraction,
    AboveFraction,
    /// Compares the column with another.
    BelowValue,
}

impl Predicate {
    pub(crate) fn parts(&self) -> &[Self] {
        match self {
            Self::Test { .. } => &[],
            Self::And(both) | Self::Or(both) => both.as_slice(),
            Self::Not(one) => std::slice::from_ref(one),
        }
    }

    pub(crate) fn names(&self, wanted: &str) -> bool {
        matches!(self, Self::Test { column, .. } if column.ends_with(wanted))
            || self.parts().iter().any(|part| part.names(wanted))
    }
}

impl Question {
    /// For all data columns of all rows.
    pub(crate) fn whole(read: Read) -> Self {
        Self { read, of_changes: false, filter: None, columns: Vec::new(), counts: false, limit: None }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wanted = match (self.counts, self.columns.as_slice()) {
            (true, _) => "the number".to_owned(),
            (false, []) => "all columns".to_owned(),
            (false, columns) => columns.join(", "),
        };
        write!(f, "{}, for {wanted} of {}", self.read, if self.of_changes { "the changes" } else { "the rows" })?;
        self.filter.iter().try_for_each(|filter| write!(f, " where {filter}"))?;
        self.limit.iter().try_for_each(|limit| write!(f, ", up to {limit}"))
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Test { column, test, like: [one, other] } => {
                let verb = match test {
                    Test::IsNull => return write!(f, "{column} is null"),
                    Test::IsNotNull => return write!(f, "{column} is not null"),
                    Test::In => return write!(f, "{column} is that of {one} or {other}"),
                    Test::Between => return write!(f, "{column} is between those of {one} and {other}"),
                    Test::Equal => "is",
                    Test::Unequal => "is not",
                    Test::Below => "is below",
                    Test::AtMost => "is at most",
                    Test::Above => "is above",
                    Test::AtLeast => "is at least",
                    Test::StartsLike => "starts like",
                    Test::EndsLike => "ends like",
                    Test::BelowFraction => "is below a little more than",
                    Test::AboveFraction => "is above a little more than",
                    Test::BelowValue => return write!(f, "{column} is below the row's value"),
                };
                write!(f, "{column} {verb} that of {one}")
            }
            Self::And(both) => write!(f, "({} and {})", both[0], both[1]),
            Self::Or(both) => write!(f, "({} or {})", both[0], both[1]),
            Self::Not(one) => write!(f, "not ({one})"),
        }
    }
}
