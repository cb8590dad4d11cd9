//! The functions of Hudi's expression indexes, which are Spark's.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringArray};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{DataType, Date32Type, TimeUnit};

use super::scalar::Scalar;

/// Days since 1970 of 0001-01-01 and 9999-12-31, between which Spark's dates lie.
const DAYS: (i32, i32) = (-719_162, 2_932_896);
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// What one index holds for each data file.
#[derive(Clone, PartialEq)]
pub(crate) struct Expression {
    pub column: String,
    /// Otherwise it has statistics.
    pub has_bloom_filters: bool,
    pub function: String,
    pub(super) options: BTreeMap<String, String>,
}

impl Expression {
    /// The type of its values for a column of the type `given`. `None` for an unknown function.
    pub(crate) fn data_type(&self, given: &DataType) -> Option<DataType> {
        Some(match self.function.as_str() {
            "identity" => given.clone(),
            "lower" | "upper" | "trim" | "ltrim" | "rtrim" | "substring" => DataType::Utf8,
            "regexp_replace" | "regexp_extract" | "date_format" | "from_unixtime" => DataType::Utf8,
            "length" | "year" | "month" | "day" | "hour" => DataType::Int32,
            "unix_timestamp" => DataType::Int64,
            "to_date" | "date_add" | "date_sub" => DataType::Date32,
            "to_timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => return None,
        })
    }

    /// `None` where the answer depends on Spark's session: its time zone, or its Java's formats and letter cases.
    pub(crate) fn values(&self, column: &ArrayRef) -> Option<ArrayRef> {
        match (self.function.as_str(), column.data_type()) {
            ("identity", _) | ("to_date", DataType::Date32) => Some(column.clone()),
            (_, DataType::Utf8) => self.of_texts(column.as_string()),
            ("year", DataType::Date32) => date_part(column, DatePart::Year).ok(),
            ("month", DataType::Date32) => date_part(column, DatePart::Month).ok(),
            ("day", DataType::Date32) => date_part(column, DatePart::Day).ok(),
            (name @ ("date_add" | "date_sub"), DataType::Date32) => {
                let days = self.number("days")?.checked_mul(if name == "date_add" { 1 } else { -1 })?;
                Some(Arc::new(column.as_primitive::<Date32Type>().unary::<_, Date32Type>(|day| day.wrapping_add(days))))
            }
            _ => None,
        }
    }

    fn of_texts(&self, texts: &StringArray) -> Option<ArrayRef> {
        let each = |change: &dyn Fn(&str) -> String| {
            Some(Arc::new(texts.iter().map(|text| text.map(change)).collect::<StringArray>()) as ArrayRef)
        };
        let is_trimmed =
            |letter: char| self.options.get("trimString").map_or(letter == ' ', |all| all.contains(letter));
        match self.function.as_str() {
            "lower" if texts.is_ascii() => each(&str::to_ascii_lowercase),
            "upper" if texts.is_ascii() => each(&str::to_ascii_uppercase),
            "trim" => each(&|text| text.trim_matches(is_trimmed).to_owned()),
            "ltrim" => each(&|text| text.trim_start_matches(is_trimmed).to_owned()),
            "rtrim" => each(&|text| text.trim_end_matches(is_trimmed).to_owned()),
            "substring" => {
                let [first, length] = ["pos", "len"].map(|name| usize::try_from(self.number(name)?).ok());
                let (skipped, length) = (first?.saturating_sub(1), length?);
                each(&|text| text.chars().skip(skipped).take(length).collect())
            }
            "length" => Some(Arc::new(
                texts.iter().map(|text| text.map(|it| it.chars().count() as i32)).collect::<Int32Array>(),
            )),
            _ => None,
        }
    }

    fn number(&self, option: &str) -> Option<i32> {
        self.options.get(option)?.parse().ok()
    }
}

/// Bounds that rule out no value of a function.
pub(crate) fn widest_bounds(data_type: &DataType) -> Option<(Scalar, Scalar)> {
    Some(match data_type {
        DataType::Utf8 => (Scalar::Text(String::new()), Scalar::Text(char::MAX.to_string().repeat(2))),
        DataType::Int32 => (Scalar::Int(i32::MIN), Scalar::Int(i32::MAX)),
        DataType::Int64 => (Scalar::Long(i64::MIN), Scalar::Long(i64::MAX)),
        DataType::Date32 => (Scalar::Date(DAYS.0), Scalar::Date(DAYS.1)),
        DataType::Timestamp(..) => {
            (Scalar::Long(i64::from(DAYS.0) * MICROS_PER_DAY), Scalar::Long(i64::from(DAYS.1 + 1) * MICROS_PER_DAY - 1))
        }
        _ => return None,
    })
}
